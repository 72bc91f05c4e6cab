//! The inputs and expected values that the scripts in `fixtures` wrote.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use burn::prelude::*;
use burn::tensor::DType;
use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub struct Dataset {
    pub family: String,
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
    pub expected: BTreeMap<String, Vec<Option<f64>>>,
    /// The results that TorchMetrics computed in f32.
    pub coarse: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct Array {
    pub shape: Vec<usize>,
    pub integer: bool,
    pub values: Vec<f64>,
}

pub type Datasets = BTreeMap<String, Dataset>;

pub static DATASETS: LazyLock<Datasets> = LazyLock::new(|| read("reference.json"));
/// The inputs on which libraries differ, with TorchMetrics' values.
pub static CONVENTIONS: LazyLock<Datasets> = LazyLock::new(|| read("conventions.json"));

fn read(file: &str) -> Datasets {
    #[derive(Deserialize)]
    struct File {
        datasets: Datasets,
    }
    let path = format!("{}/tests/fixtures/{file}", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str::<File>(&std::fs::read_to_string(path).unwrap()).unwrap().datasets
}

impl Dataset {
    pub fn len(&self) -> usize {
        self.arrays.first().map_or(self.texts.len(), |array| array.shape[0])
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
            family: String::new(),
            kind: String::new(),
            form: String::new(),
            classes: 0,
            ignore_index: None,
            arrays: self.arrays.iter().map(slice).collect(),
            texts: self.texts.get(samples.clone()).unwrap_or_default().to_vec(),
            expected: BTreeMap::new(),
            coarse: Vec::new(),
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
