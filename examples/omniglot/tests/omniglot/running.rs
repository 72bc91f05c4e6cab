//! Training and testing on data that is at hand.

use std::fs;
use std::io::{Cursor, Write};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn::meta::Method;
use serde_json::json;

use crate::program::{Example, number};

pub fn omniglot() -> Example {
    Example::new(
        env!("CARGO_BIN_EXE_omniglot"),
        "--filters 3 --tasks 2 --test-tasks 4 --test-steps 1",
    )
}

/// A zip of characters with four drawings each, which differ in one row of pixels.
pub fn archive(set: &str, characters: std::ops::Range<u64>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (character, drawer) in characters.flat_map(|c| (0..4).map(move |d| (c, d))) {
        let mut rng = Pcg64::seed_from_u64(character);
        let pixel = |_, y| [if rng.random_bool(0.3) || y == drawer { 0 } else { 255 }].into();
        let mut png = Cursor::new(Vec::new());
        image::GrayImage::from_fn(7, 7, pixel).write_to(&mut png, image::ImageFormat::Png).unwrap();
        let name =
            format!("{set}/Alphabet{}/character{}/{drawer}.png", character / 3, character % 3);
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(png.get_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The program, with nine characters in `data/set.zip`.
fn with_data() -> Example {
    let omniglot = omniglot();
    fs::create_dir(omniglot.path("data")).unwrap();
    fs::write(omniglot.path("data/set.zip"), archive("set", 0..9)).unwrap();
    omniglot
}

fn unpack(omniglot: &Example) {
    let zip = fs::File::open(omniglot.path("data/set.zip")).unwrap();
    zip::ZipArchive::new(zip).unwrap().extract(omniglot.path("data/unpacked")).unwrap();
}

#[test]
fn every_form_of_the_data_gives_the_same_run() {
    let omniglot = with_data();
    unpack(&omniglot);
    fs::write(omniglot.path("data/small.zip"), archive("small", 0..4)).unwrap();
    let runs = ["data", "data/set.zip", "data/unpacked"].map(|data| {
        let mut run = omniglot.json(&format!("--data {data} --ways 2 --steps 2"));
        assert!(number(&run["seconds"].take()) > 0.0);
        run
    });
    assert_eq!(runs[0]["characters"], json!({ "train": 5, "validation": 2, "test": 2 }));
    assert_eq!(runs[0]["steps"], 2);
    assert!((0.0..=1.0).contains(&number(&runs[0]["accuracy"])) && number(&runs[0]["ci95"]) >= 0.0);
    assert_eq!([&runs[1], &runs[2]], [&runs[0], &runs[0]]);
    omniglot.assert_drew("out/omniglot-3/adaptation.svg", "test characters");
    omniglot.assert_drew("out/omniglot-3/curve.svg", "accuracy");
}

#[test]
fn a_closed_pipe_ends_it_before_training() {
    let omniglot = with_data();
    omniglot.assert_ends_quietly("--data data --ways 2");
    assert!(!omniglot.path("out").exists());
}

#[test]
fn every_algorithm_runs() {
    let omniglot = with_data();
    for method in Method::ALL {
        let flags =
            "--data data --ways 3 --shots 1 --test-shots 2 --steps 1 --report-on validation";
        let run = omniglot.json(&format!("{flags} --inner-steps 1 --algorithm {method}"));
        assert_eq!([&run["algorithm"], &run["report_on"]], [method.name(), "validation"]);
        assert!((0.0..=1.0).contains(&number(&run["accuracy"])));
    }
}

#[test]
fn ways_may_vary_in_training_and_change_for_the_test() {
    let omniglot = with_data();
    let flags = "--data data --shots 2 --queries 1 --test-shots 1 --steps 1";
    let fewer = omniglot.json(&format!("{flags} --ways 3 --ranges --test-ways 2"));
    let more = omniglot.json(&format!("{flags} --ways 2 --test-ways 3 --algorithm r2d2"));
    assert_eq!([&fewer["test_ways"], &more["test_ways"]], [2, 3]);
    omniglot.assert_refuses(&format!("{flags} --ways 2 --test-ways 3"), "a head of 2 ways");
}

#[test]
fn a_run_is_not_resumed_on_other_characters() {
    let omniglot = with_data();
    fs::write(omniglot.path("other.zip"), archive("set", 3..12)).unwrap();
    let flags = "--ways 2 --steps 1 --out run --resume";
    omniglot.json(&format!("--data data {flags}"));
    omniglot.assert_refuses(&format!("--data other.zip {flags}"), "characters=");
}

#[test]
fn different_characters_of_one_name_are_not_pooled() {
    let omniglot = omniglot();
    for character in 0..6 {
        let mut zip =
            zip::ZipArchive::new(Cursor::new(archive("set", character..character + 1))).unwrap();
        let folder = omniglot.path(&format!("data/Alphabet{character}/images/character0"));
        fs::create_dir_all(&folder).unwrap();
        for drawer in 0..4 {
            let mut file =
                fs::File::create(folder.join(format!("{character}-{drawer}.png"))).unwrap();
            std::io::copy(&mut zip.by_index(drawer).unwrap(), &mut file).unwrap();
        }
    }
    omniglot.assert_refuses("--data data --ways 2", "ALPHABET/CHARACTER/FILE");
}

#[test]
fn unusable_data_is_explained() {
    let omniglot = with_data();
    omniglot.assert_refuses("--data nowhere", "github.com/brendenlake/omniglot");
    omniglot.assert_refuses("--data data", "5-way tasks need 15 characters");
    omniglot.assert_refuses("--data data --shots 3", "a task takes 6 drawings");
    unpack(&omniglot);
    fs::write(omniglot.path("data/unpacked/set/Alphabet1/character2/broken.png"), "text").unwrap();
    omniglot.assert_refuses("--data data --ways 2", "broken.png");
    assert!(!omniglot.path("out").exists());
}

#[test]
fn sizes_that_cannot_fit_are_refused_by_their_flag() {
    let omniglot = Example::new(env!("CARGO_BIN_EXE_omniglot"), "");
    omniglot.assert_refuses_huge(&["--tasks", "--test-tasks", "--test-steps", "--filters"]);
}
