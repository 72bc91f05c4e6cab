//! Finds folders and files that are copies of each other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Two files of one name are the same picture if their squared difference is below this share of
/// their variance. JPEG noise comes to a few per cent at most, and another drawing to about one.
const NOISE: f64 = 0.1;

/// A decoded image.
pub(super) struct Picture {
    /// The file's name in lower case, without its extension.
    pub stem: String,
    pub source: Source,
    pub pixels: Box<[u8]>,
}

/// How a picture was stored. The better of two copies is the lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Source {
    pub lossy: bool,
    pub size: Reverse<[usize; 2]>,
}

/// Pools folders that are copies under the first of their names, and drops repeated files.
pub(super) fn merge(
    folders: BTreeMap<String, Vec<Picture>>,
) -> impl Iterator<Item = (String, Vec<Picture>)> {
    let folders: Vec<_> = folders.into_iter().collect();
    let originals = originals(&folders);
    let mut classes = BTreeMap::new();
    for ((name, pictures), original) in folders.into_iter().zip(originals) {
        let (_, pooled) = classes.entry(original).or_insert((name, Vec::new()));
        pooled.extend(pictures);
    }
    classes.into_values().map(|(name, pictures)| (name, distinct(pictures)))
}

/// For each folder, the first that it is a copy of, directly or through others; or itself.
///
/// Two folders are copies if over half of one's pictures are in the other. One picture filed under
/// two classes is a mistake in the labels, and does not join them.
fn originals(folders: &[(String, Vec<Picture>)]) -> Vec<usize> {
    let mut by_pixels = HashMap::<&[u8], BTreeSet<usize>>::new();
    let mut by_name = HashMap::<(&str, &str), Vec<(usize, &Picture)>>::new();
    for (index, (name, pictures)) in folders.iter().enumerate() {
        for picture in pictures.iter().filter(|picture| !picture.is_blank()) {
            by_pixels.entry(&picture.pixels).or_default().insert(index);
            by_name.entry((own_name(name), &picture.stem)).or_default().push((index, picture));
        }
    }

    let mut parents: Vec<usize> = (0..folders.len()).collect();
    for (index, (name, pictures)) in folders.iter().enumerate() {
        let mut shared = BTreeMap::<usize, usize>::new();
        for picture in pictures.iter().filter(|picture| !picture.is_blank()) {
            let mut holders = by_pixels[&*picture.pixels].clone();
            for &(other, namesake) in &by_name[&(own_name(name), picture.stem.as_str())] {
                if !holders.contains(&other) && picture.resembles(namesake) {
                    holders.insert(other);
                }
            }
            holders.into_iter().for_each(|other| *shared.entry(other).or_default() += 1);
        }
        for (other, _) in shared.into_iter().filter(|(_, count)| 2 * count > pictures.len()) {
            let (a, b) = (root(&parents, index), root(&parents, other));
            parents[a.max(b)] = a.min(b);
        }
    }
    (0..folders.len()).map(|index| root(&parents, index)).collect()
}

fn root(parents: &[usize], mut index: usize) -> usize {
    while parents[index] != index {
        index = parents[index];
    }
    index
}

/// A folder's own name, less what a file manager adds to a duplicate's.
fn own_name(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    let added = [" - Copy", " copy", " ("].into_iter().filter_map(|mark| name.find(mark)).min();
    &name[..added.unwrap_or(name.len())]
}

/// Orders pictures by name and drops copies, keeping the best of each.
fn distinct(mut pictures: Vec<Picture>) -> Vec<Picture> {
    pictures.sort_by(|a, b| (&a.stem, a.source, &a.pixels).cmp(&(&b.stem, b.source, &b.pixels)));
    let mut kept = Vec::<Picture>::new();
    for picture in pictures {
        let named = |stem: &str| {
            let first = kept.partition_point(|other| other.stem.as_str() < stem);
            &kept[first..first + kept[first..].partition_point(|other| other.stem == stem)]
        };
        // File managers name a duplicate of "a" "a copy", "a - Copy" or "a (1)".
        let mut origins = picture.stem.match_indices(' ').map(|(end, _)| &picture.stem[..end]);
        let repeated = named(&picture.stem).iter().any(|other| picture.resembles(other))
            || origins.any(|stem| named(stem).iter().any(|other| other.pixels == picture.pixels));
        if !repeated {
            kept.push(picture);
        }
    }
    kept
}

impl Picture {
    fn is_blank(&self) -> bool {
        self.pixels.iter().all(|&pixel| pixel == self.pixels[0])
    }

    /// Whether the two are equal, or differ by no more than a lossy encoding or resizing explains.
    fn resembles(&self, other: &Self) -> bool {
        if self.source == other.source && !self.source.lossy {
            return self.pixels == other.pixels;
        }
        let values = || self.pixels.iter().map(|&pixel| f64::from(pixel));
        let mean = values().sum::<f64>() / self.pixels.len() as f64;
        let spread: f64 = values().map(|value| (value - mean).powi(2)).sum();
        let difference: f64 =
            values().zip(&other.pixels).map(|(a, &b)| (a - f64::from(b)).powi(2)).sum();
        difference <= NOISE * spread
    }
}
