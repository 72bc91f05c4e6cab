//! Tokenizing, packing and embedding, against `transformers`.

use reburn_test_support::{assert_close, backends, flex};

use crate::tiny::{self, FIXTURE, flattened, matrix};

#[test]
fn embeddings_are_those_of_transformers() {
    for (_, device) in backends() {
        let model = tiny::model(&device);
        let sentences = tiny::sentences(&model);
        let embeddings = model.embed(&model.adapters(2).unwrap(), &Vec::from_iter(&sentences));
        assert_close(&flattened(embeddings.unwrap()), &matrix(&FIXTURE["embeddings"]), 1e-5);
    }
}

#[test]
fn an_embedding_does_not_depend_on_its_company() {
    let model = tiny::model(&flex());
    let (adapters, sentences) = (model.adapters(2).unwrap(), tiny::sentences(&model));
    let expected = &FIXTURE["embeddings"];
    // One alone, rows of the usual width, a row that is exactly full, and more than one call's worth.
    let many = Vec::from_iter((0..70).map(|n| [7, 2, 0][n % 3]));
    for chosen in [&[7][..], &[6, 5, 4, 3, 2, 1, 0], &[2, 7], &many] {
        let batch = Vec::from_iter(chosen.iter().map(|&n| &sentences[n]));
        let expected = matrix(&chosen.iter().map(|&n| expected[n].clone()).collect());
        assert_close(&flattened(model.embed(&adapters, &batch).unwrap()), &expected, 1e-5);
    }
    assert!(model.embed(&adapters, &[]).unwrap().is_empty());
}

#[test]
fn a_sentence_is_whole_or_refused() {
    let model = tiny::model(&flex());
    let longest = model.tokenize(&"card ".repeat(78)).unwrap();
    assert_eq!((longest.ids().len(), model.limit()), (80, 80));
    model.embed(&model.adapters(1).unwrap(), &[&longest]).unwrap();
    for text in ["card ".repeat(79), "?".repeat(79), "card ".repeat(1_000_000)] {
        let message = model.tokenize(&text).unwrap_err().to_string();
        assert!(message.contains("limit of 80 tokens") && message.len() < 200, "{message}");
    }
}
