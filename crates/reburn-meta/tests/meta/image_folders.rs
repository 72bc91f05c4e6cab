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

use crate::common::assert_mentions;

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

fn refusal(path: &Path) -> String {
    gray().load(path).unwrap_err().to_string().replace('\\', "/")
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
    let mut files = characters("set", "png");
    files.push(("set/Greek/one/0 copy.png".to_owned(), files[0].1.clone()));
    files.push(zipped("set.zip", decomposed.collect()));
    files.push(zipped("small.zip", characters("small", "png")[..6].to_vec()));
    let root = folder(files);

    let by_name = gray().with_name_depth(2).load(root.path()).unwrap();
    assert_eq!(listed(&by_name), CHARACTERS);
    let by_content = gray().load(root.path()).unwrap();
    assert_eq!(by_content.iter().map(|(_, count)| count).collect::<Vec<_>>(), [3, 3, 3]);
    assert_eq!(sample(&by_name), sample(&original));
    assert_eq!(sample(&by_content), sample(&original));
}

fn classes_of(classes: &[(&str, &[u64])]) -> TempDir {
    let files = |&(class, seeds): &(&str, &[u64])| -> Files {
        seeds.iter().map(|&seed| png(&format!("{class}/{seed}.png"), seed)).collect()
    };
    folder(classes.iter().flat_map(files))
}

#[test]
fn a_folder_that_is_mostly_in_another_is_refused_and_one_shared_picture_is_not() {
    let (cat, dog, fox): (&[u64], &[u64], &[u64]) = (&[1, 2, 3], &[3, 4, 5], &[6, 7, 8]);
    let all: Vec<u64> = (1..9).collect();
    let animals = [("cat", cat), ("dog", dog), ("fox", fox)];
    let loaded = gray().load(classes_of(&animals).path()).unwrap();
    assert_eq!(listed(&loaded), [("cat", 3), ("dog", 3), ("fox", 3)]);

    for copy in
        [("unsorted", &all[..]), ("kitten", &[1, 2, 9]), ("cat copy", cat), ("old/cat", &[1, 2])]
    {
        let root = classes_of(&[&animals[..], &[copy]].concat());
        assert_mentions(refusal(root.path()), &["/cat", copy.0, "are also in"]);
    }
}

#[test]
fn similar_pictures_under_the_same_names_stay_apart() {
    // The defect is one pixel of 4,096, and doesn't survive resizing.
    for format in [ImageFormat::Png, ImageFormat::Jpeg] {
        let files = (0..3).flat_map(|seed| {
            let good = drawing(seed).resize(64, 64, image::imageops::Nearest).into_luma8();
            let mut defect = good.clone();
            defect[(0, 0)].0[0] ^= 31;
            [("good", good), ("defect", defect)].map(|(class, image)| {
                (
                    format!("{class}/images/{seed}.{}", format.extensions_str()[0]),
                    encode(image, format),
                )
            })
        });
        let loaded = gray().load(folder(files).path()).unwrap();
        assert_eq!(listed(&loaded), [("defect/images", 3), ("good/images", 3)]);
    }
}

#[test]
fn an_export_to_another_format_is_refused() {
    for top in ["export", "set"] {
        let root = folder([characters("set", "png"), characters(top, "jpg")].concat());
        assert_mentions(refusal(root.path()), &["set/Greek/one", top, "another format"]);
    }
}

#[test]
fn loose_images_that_may_be_a_class_are_refused() {
    let root = classes_of(&[("cat", &[1, 2]), ("dog", &[3, 4, 5]), (".", &[6, 7])]);
    assert_mentions(refusal(root.path()), &["2 loose images", "6.png"]);
}

#[test]
fn a_picture_is_found_whatever_its_name() {
    let files = vec![png("cat/1.png", 1), png("dog/IMG_1", 2), png("dog/2.download", 3)];
    for root in [folder(files.clone()), folder([zipped("set.zip", files)])] {
        assert_eq!(listed(&gray().load(root.path()).unwrap()), [("cat", 1), ("dog", 2)]);
    }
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

#[test]
fn a_jpeg_cut_anywhere_is_refused_and_harmless_extras_are_not() {
    let photo = drawing(1).resize(64, 64, image::imageops::Triangle);
    for image in [photo.to_rgb8().into(), photo] {
        let whole = encode(image, ImageFormat::Jpeg);
        let load = |bytes: Vec<u8>| {
            let root = folder([("photo.jpg".to_owned(), bytes)]);
            let config = ImageFolderConfig::new([64, 64]);
            config.load_images([root.path().join("photo.jpg")], &flex()).map(|it| values(&it))
        };
        for end in (0..whole.len() - 4).step_by(37) {
            assert_mentions(load(whole[..end].to_vec()).unwrap_err(), &["photo.jpg"]);
        }
        let half = &whole[..whole.len() * 2 / 3];
        for cut in [half.to_vec(), [half, b"\xff\xd9"].concat()] {
            assert_mentions(load(cut).unwrap_err(), &["photo.jpg", "cut short"]);
        }

        let decoded = image::load_from_memory(&whole).unwrap().into_rgb8();
        let planes = (0..3).flat_map(|plane| decoded.pixels().map(move |pixel| pixel[plane]));
        let expected: Vec<f64> = planes.map(|value| f64::from(value) / 255.0).collect();
        // The first header ends at byte 20. Phones put a video after the picture.
        let padded = [&whole[..20], &[0; 9], &whole[20..], b"a video"].concat();
        for bytes in [whole, padded] {
            assert_close(&load(bytes).unwrap(), &expected, 1e-6);
        }
    }
}

#[test]
fn a_class_in_a_form_that_cannot_be_read_is_named() {
    // Changes a field in both of the headers of an archive's only entry.
    let marked = |field: usize, value: u8| {
        let (name, mut bytes) = zipped("dog.zip", vec![png("1.png", 1)]);
        let central = bytes.windows(4).rposition(|start| start == b"PK\x01\x02").unwrap();
        (bytes[field], bytes[central + field + 2]) = (value, value);
        (name, bytes)
    };
    let (flags, method) = (6, 8);
    let file = |name: &str, bytes: &[u8]| (name.to_owned(), bytes.to_vec());
    for (class, words) in [
        (file("dog/1.ppm", b"P6 1 1 255\n\0\0\0"), ["dog/1.ppm", "not supported"]),
        (file("dog/1.JXL", b"\xff\x0a"), ["dog/1.JXL", "PNG or JPEG"]),
        (marked(method, 12), ["dog.zip/1.png", "compressed with bzip2"]),
        (marked(flags, 1), ["dog.zip/1.png", "encrypted"]),
        (file("dog.tar.gz", b"\x1f\x8b"), ["dog.tar.gz", "unpack it"]),
        (
            zipped("all.zip", vec![zipped("dog.zip", vec![png("1.png", 1)])]),
            ["all.zip/dog.zip", "unpack it"],
        ),
    ] {
        assert_mentions(refusal(folder([png("cat/1.png", 0), class]).path()), &words);
    }
    let unpacked = folder([png("cat/1.png", 0), file("cat.tar.gz", b"\x1f\x8b")]);
    assert_eq!(listed(&gray().load(unpacked.path()).unwrap()), [("cat", 1)]);
}

#[test]
fn a_size_that_cannot_fit_is_refused() {
    let (root, huge) = (folder([png("cat/1.png", 0)]), ImageFolderConfig::new([1 << 30; 2]));
    assert_mentions(huge.load(root.path()).unwrap_err(), &["1 images", "memory"]);
    let refusal = huge.load_images([root.path().join("cat/1.png")], &flex());
    assert_mentions(refusal.unwrap_err(), &["1 images", "memory"]);
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_circles() {
    let (data, root) = (folder(characters("set", "png")), folder([]));
    std::os::unix::fs::symlink(data.path(), root.path().join("data")).unwrap();
    std::os::unix::fs::symlink(root.path(), root.path().join("again")).unwrap();
    assert_eq!(listed(&gray().load(root.path()).unwrap()), CHARACTERS);
}
