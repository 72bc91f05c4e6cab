//! Folders of images, as people have them.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use image::{DynamicImage, GrayImage, ImageFormat, RgbImage, RgbaImage};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_meta::tasks::{Channels, Classes, EpisodesConfig, ImageFolderConfig};
use reburn_test_support::{assert_close, flex, values};
use tempfile::TempDir;

type Files = Vec<(String, Vec<u8>)>;

fn encode(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn drawing(seed: u64) -> DynamicImage {
    let mut rng = Pcg64::seed_from_u64(seed);
    GrayImage::from_fn(8, 8, |_, _| [if rng.random() { 255 } else { 0 }].into()).into()
}

fn png(path: &str, seed: u64) -> (String, Vec<u8>) {
    (path.to_owned(), encode(drawing(seed), ImageFormat::Png))
}

/// Three characters of three drawings under `top`. Their folder and file names repeat.
fn characters(top: &str, extension: &str) -> Files {
    let format = ImageFormat::from_extension(extension).unwrap();
    let file = |i: usize| {
        let class = ["Greek/one", "Greek/two", "Old Français/one"][i / 3];
        (
            format!("{top}/{class}/{}.{extension}", i % 3),
            encode(drawing(i as u64).to_rgb8(), format),
        )
    };
    (0..9).map(file).collect()
}

const CHARACTERS: [(&str, usize); 3] =
    [("Greek/one", 3), ("Greek/two", 3), ("Old Français/one", 3)];

fn zipped(path: &str, files: Files) -> (String, Vec<u8>) {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    (path.to_owned(), zip.finish().unwrap().into_inner())
}

fn folder(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    root
}

fn gray() -> ImageFolderConfig {
    ImageFolderConfig::new([8, 8]).with_channels(Channels::Gray)
}

fn listed(classes: &Classes) -> Vec<(&str, usize)> {
    classes.iter().collect()
}

/// The pixels of the support set of a task with every class.
fn sample(classes: &Classes) -> Vec<f64> {
    let episodes = EpisodesConfig::new(classes.len(), 1).init::<4>(classes, &flex()).unwrap();
    values(&episodes.batch(0, 1).get(0).support.0)
}

#[test]
fn litter_and_extra_levels_are_skipped() {
    let litter = [
        ".DS_Store",
        "set/set/Greek/one/Thumbs.db",
        "set/set/Greek/one/._0.png",
        "set/set/Greek/.ipynb_checkpoints/0.png",
        "__MACOSX/set/Greek/one/0.png",
        "set/notes.txt",
    ];
    let mut files = characters("set/set", "PNG");
    files.extend(litter.map(|name| (name.to_owned(), b"litter".to_vec())));
    files.push(png("cover.png", 99));
    let (unpacked, packed) = (folder(files.clone()), folder([zipped("Set.ZIP", files)]));
    for path in [unpacked.path(), packed.path(), &packed.path().join("Set.ZIP")] {
        assert_eq!(listed(&gray().load(path).unwrap()), CHARACTERS, "{path:?}");
    }
}

#[test]
fn copies_count_once_and_change_no_task() {
    let original = gray().load(folder(characters("set", "png")).path()).unwrap();
    let decomposed = characters("set", "png")
        .into_iter()
        .map(|(name, bytes)| (name.replace('ç', "c\u{327}").replace('/', "\\"), bytes));
    let mut files = [characters("set", "png"), characters("export", "jpg")].concat();
    files.extend(characters("set", "JPEG"));
    files.push(png("set/Greek/one/0 copy.png", 0));
    files.push(zipped("set.zip", decomposed.collect()));
    files.push(zipped("small.zip", characters("small", "png")[..5].to_vec()));
    let root = folder(files);

    let by_name = gray().with_name_depth(2).load(root.path()).unwrap();
    assert_eq!(listed(&by_name), CHARACTERS);
    let by_content = gray().load(root.path()).unwrap();
    assert_eq!(by_content.iter().map(|(_, count)| count).collect::<Vec<_>>(), [3, 3, 3]);
    assert_eq!(sample(&by_name), sample(&original));
    assert_eq!(sample(&by_content), sample(&original));
}

#[test]
fn a_renamed_copy_is_the_same_class_but_one_shared_picture_is_not() {
    let classes = [("cat", [1, 2, 3]), ("dog", [3, 4, 5]), ("kitten", [1, 2, 6])];
    let files = classes
        .iter()
        .flat_map(|(class, seeds)| seeds.map(|s| png(&format!("{class}/{s}.png"), s)));
    assert_eq!(listed(&gray().load(folder(files).path()).unwrap()), [("cat", 4), ("dog", 3)]);
}

#[test]
fn a_resized_or_duplicated_export_is_the_same_class() {
    let files = (0..3).flat_map(|seed| {
        let mut large = drawing(seed).resize(16, 16, image::imageops::Nearest).into_luma8();
        large[(0, 0)].0[0] ^= 255;
        [
            png(&format!("a/cat/{seed}.png"), seed),
            (format!("b/cat/{seed}.png"), encode(large, ImageFormat::Png)),
            (format!("a/cat copy/{seed}.jpg"), encode(drawing(seed), ImageFormat::Jpeg)),
        ]
    });
    assert_eq!(listed(&gray().load(folder(files).path()).unwrap()), [("a/cat", 3)]);
}

#[test]
fn a_name_depth_pools_folders_and_keeps_different_files_of_one_name() {
    let root = folder([png("train/cat/1.png", 1), png("test/cat/1.png", 2)]);
    assert_eq!(listed(&gray().load(root.path()).unwrap()), [("test/cat", 1), ("train/cat", 1)]);
    assert_eq!(listed(&gray().with_name_depth(1).load(root.path()).unwrap()), [("cat", 2)]);
}

#[test]
fn pixels_are_area_means_in_planes() {
    let loaded = |config: ImageFolderConfig, image: DynamicImage| {
        let bytes = encode(image, ImageFormat::Png);
        let root = folder(["a/1.png", "a/2.jpg"].map(|name| (name.to_owned(), bytes.clone())));
        sample(&config.load(root.path()).unwrap()).iter().map(|v| 255.0 * v).collect::<Vec<_>>()
    };
    // Three columns into two: the middle one is shared.
    let ramp = GrayImage::from_raw(3, 2, vec![0, 60, 240, 0, 120, 240]).unwrap();
    let halves = |channels| ImageFolderConfig::new([1, 2]).with_channels(channels);
    assert_close(&loaded(halves(Channels::Gray), ramp.clone().into()), &[30.0, 190.0], 1e-6);
    assert_close(&loaded(halves(Channels::Ink), ramp.into()), &[225.0, 65.0], 1e-6);

    let colours = RgbImage::from_raw(2, 1, vec![1, 2, 3, 4, 5, 6]).unwrap();
    let planes = [1.0, 4.0, 2.0, 5.0, 3.0, 6.0];
    assert_close(&loaded(halves(Channels::Rgb), colours.into()), &planes, 1e-6);
    let black_on_glass = RgbaImage::from_raw(2, 1, vec![0, 0, 0, 255, 0, 0, 0, 0]).unwrap();
    assert_close(&loaded(halves(Channels::Ink), black_on_glass.into()), &[255.0, 0.0], 1e-6);
}

#[test]
fn what_cannot_be_read_is_named() {
    let refusal = |path: &Path| gray().load(path).unwrap_err().to_string().replace('\\', "/");
    let cut = |(name, bytes): (String, Vec<u8>)| (name, bytes[..bytes.len() / 2].to_vec());
    for (file, words) in [
        (cut(png("a/cut.png", 0)), "a/cut.png"),
        (("a/empty.jpg".to_owned(), Vec::new()), "a/empty.jpg"),
        (zipped("set.zip", vec![cut(png("a/cut.png", 0))]), "set.zip/a/cut.png"),
        (cut(zipped("set.zip", characters("set", "png"))), "set.zip is not a readable zip archive"),
        (("a/notes.txt".to_owned(), Vec::new()), "found no images"),
    ] {
        let message = refusal(folder([file]).path());
        assert!(message.contains(words), "{message}");
    }
    assert!(refusal(&folder([]).path().join("nowhere")).contains("nowhere"));
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_circles() {
    let (data, root) = (folder(characters("set", "png")), folder([]));
    std::os::unix::fs::symlink(data.path(), root.path().join("data")).unwrap();
    std::os::unix::fs::symlink(root.path(), root.path().join("again")).unwrap();
    assert_eq!(listed(&gray().load(root.path()).unwrap()), CHARACTERS);
}
