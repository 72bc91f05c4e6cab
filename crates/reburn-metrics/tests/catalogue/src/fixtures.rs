//! The inputs and expected values that the scripts in `fixtures` wrote.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::Convention;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::domains;
use crate::subject::Numbers;

/// The samples are along the first axis of each array, and one in each text or record.
#[derive(Clone, Deserialize)]
pub struct Dataset {
    #[serde(skip)]
    pub domain: &'static str,
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    pub form: String,
    #[serde(default)]
    pub classes: usize,
    pub ignore_index: Option<i64>,
    pub arrays: Vec<Array>,
    #[serde(default)]
    pub texts: Vec<(String, Vec<String>)>,
    /// Samples of any form, such as an image's boxes.
    #[serde(default)]
    pub records: Vec<Value>,
    #[serde(deserialize_with = "results")]
    pub expected: BTreeMap<String, Numbers>,
    /// The results that TorchMetrics computed in f32.
    pub coarse: Vec<String>,
    /// The results for which the peer has a precision of its own.
    #[serde(default)]
    pub tolerances: BTreeMap<String, f64>,
    #[serde(flatten)]
    settings: BTreeMap<String, Value>,
}

#[derive(Clone, Deserialize)]
pub struct Array {
    pub shape: Vec<usize>,
    pub integer: bool,
    #[serde(deserialize_with = "numbers")]
    pub values: Vec<f64>,
}

/// Every domain's datasets, whose names are distinct.
pub static DATASETS: LazyLock<BTreeMap<String, Dataset>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        datasets: BTreeMap<String, Dataset>,
    }
    let mut all = BTreeMap::new();
    for &(domain, _) in domains::ALL {
        let path = format!("{}/../fixtures/{domain}.json", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(&path).expect(&path);
        for (name, data) in serde_json::from_str::<File>(&text).expect(&path).datasets {
            let taken = all.insert(name.clone(), Dataset { domain, ..data });
            assert!(taken.is_none(), "two domains have a dataset {name:?}");
        }
    }
    all
});

/// A number, or the spelling of one that JSON lacks.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| Some(value.as_str()?.parse().unwrap()))
}

fn numbers<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<f64>, D::Error> {
    Ok(Vec::<Value>::deserialize(json)?.iter().map(|value| number(value).unwrap()).collect())
}

fn results<'de, D: Deserializer<'de>>(json: D) -> Result<BTreeMap<String, Numbers>, D::Error> {
    let results = BTreeMap::<String, Vec<Value>>::deserialize(json)?.into_iter();
    Ok(results.map(|(name, values)| (name, values.iter().map(number).collect())).collect())
}

impl Dataset {
    pub fn samples(&self) -> usize {
        let listed = self.texts.len().max(self.records.len());
        self.arrays.first().map_or(listed, |array| array.shape[0])
    }

    /// A further setting that the script gave the dataset.
    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.settings.get(name).map(|value| T::deserialize(value).expect(name))
    }

    pub fn convention(&self) -> Convention {
        let theirs = self.setting::<String>("convention").is_some_and(|it| it == "TorchMetrics");
        if theirs { Convention::TorchMetrics } else { Convention::Standard }
    }

    /// The inputs of some of the samples.
    pub fn slice(&self, samples: Range<usize>) -> Self {
        let slice = |array: &Array| {
            let width = array.values.len() / array.shape[0];
            Array {
                shape: [&[samples.len()], &array.shape[1..]].concat(),
                values: array.values[samples.start * width..samples.end * width].to_vec(),
                integer: array.integer,
            }
        };
        Self {
            kind: self.kind.clone(),
            form: self.form.clone(),
            arrays: self.arrays.iter().map(slice).collect(),
            texts: self.texts.get(samples.clone()).unwrap_or_default().to_vec(),
            records: self.records.get(samples.clone()).unwrap_or_default().to_vec(),
            expected: BTreeMap::new(),
            coarse: Vec::new(),
            tolerances: BTreeMap::new(),
            settings: self.settings.clone(),
            ..*self
        }
    }
}

impl Array {
    pub fn floats<const D: usize>(&self, (device, dtype): (&Device, DType)) -> Tensor<D> {
        Tensor::from_data(TensorData::new(self.values.clone(), self.shape.clone()), (device, dtype))
    }

    pub fn labels<const D: usize>(&self, device: &Device) -> Tensor<D, Int> {
        let labels: Vec<i32> = self.values.iter().map(|&label| label as i32).collect();
        Tensor::from_data(TensorData::new(labels, self.shape.clone()), device)
    }
}

/// Evaluates `$body` with `$rank` as a constant that holds the array's rank.
macro_rules! with_rank {
    ($array:expr, $rank:ident => $body:expr) => {
        with_rank!($array, $rank => $body, 1 2 3 4)
    };
    ($array:expr, $rank:ident => $body:expr, $($known:literal)+) => {
        match $array.shape.len() {
            $($known => {
                const $rank: usize = $known;
                $body
            })+
            rank => panic!("no fixture has rank {rank}"),
        }
    };
}
pub(crate) use with_rank;
