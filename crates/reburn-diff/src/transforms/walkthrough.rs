//! Keeps the worked example of `docs/architecture.md` true.

use burn::prelude::*;
use burn_ir::{OperationIr, TensorIr};
use reburn_plan::{Hardware, Plan, Threads};

use crate::trace::marker::Marker;
use crate::trace::recording::{Recording, number, with_markers};
use crate::tree::flat::{Flat, Methods};
use crate::{Settings, build, grad, trace};

fn text(recording: &Recording) -> String {
    let line = |(operation, marker): (&OperationIr, Option<&Marker>)| {
        let list = |tensors: &mut dyn Iterator<Item = &TensorIr>| {
            tensors.map(|tensor| format!("t{}", number(tensor))).collect::<Vec<_>>().join(", ")
        };
        // burn's operations print as `Family(F32, Name(..))`, or without the type.
        let full = marker.map_or_else(|| format!("{operation:?}"), |it| format!("({:?}", it.kind));
        let words = full.split(|c: char| !c.is_alphanumeric());
        let name = words.skip(1).find(|word| !matches!(*word, "" | "F32")).unwrap();
        let name = if marker.is_some() { format!("<{name}>") } else { name.to_owned() };
        let outputs = list(&mut operation.outputs());
        let assigns = if outputs.is_empty() { "" } else { " = " };
        format!("{outputs}{assigns}{name} {}", list(&mut operation.inputs())).trim_end().to_owned()
            + "\n"
    };
    with_markers(&recording.operations, &recording.markers).map(line).collect()
}

#[test]
fn the_page_shows_what_each_stage_gives() {
    let x = Tensor::<1>::ones([1000], &reburn_test_support::flex());
    let call = || grad(|x| (x.clone().sin() * x).sum(), &x);

    let traced =
        trace::record("grad", Settings::new(), &Flat::of(&x).tensors(), Methods::new(), call);
    let recording = traced.unwrap().0.recording;
    let facts = build::Facts {
        tracked: None,
        zeros: &[],
        kernels: &|_, _| false,
        fusion: reburn_plan::Fusion::Fused,
        hardware: None,
    };
    let graph = build::graph("grad", &recording, &facts, &mut Default::default()).unwrap().graph;
    let hardware = Hardware {
        vector_bytes: 32,
        loop_len: 40,
        grain: 150_000,
        cache_bytes: 300_000,
        threads: Threads::Exactly(1),
    };
    let plan = Plan::new(&graph, &hardware).unwrap();

    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/architecture.md");
    let page = std::fs::read_to_string(page).unwrap();
    let stages = [text(&recording), graph.to_string(), plan.to_string()];
    let is_shown = |stage: &String| page.contains(&format!("```text\n{stage}```"));
    assert!(stages.iter().all(is_shown), "the page should show:\n\n{}", stages.join("\n"));
}
