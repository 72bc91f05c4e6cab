//! Reads a module's plain fields, to which burn gives no access but its `Debug` text.

use std::fmt::Debug;

use burn::backend::TensorMetadata;
use burn::tensor::DType;
use burn_ir::{NumericOperationIr, OperationIr};

use super::capture::{self, Loan};
use super::module::AnyModule;
use super::raw::{self, Raw};
use super::walk::Field;

/// How burn starts to print a parameter or a flag. It ends at the next closing brace.
const PARAM: &str = "Param: ";
/// How burn starts to print a running statistic.
const CELL: &str = "RunningState {";
/// A tensor, whose values are never printed, and the ways in which `Debug` says that there is more.
const OMISSIONS: [&str; 5] = ["BridgeTensor {", "...", ".. }", "..)", "..]"];

/// Appends a value's text without its parameters, flags and running statistics. Returns their number,
/// unless the rest omits something.
pub(crate) fn settings(value: &dyn Debug, text: &mut String) -> Option<usize> {
    let (start, mut count) = (text.len(), 0);
    for (i, part) in format!("{value:?}").split(CELL).enumerate() {
        let part = if i == 0 { part } else { after_braces(part) };
        for (j, part) in part.split(PARAM).enumerate() {
            text.push_str(part.split_once('}').filter(|_| j > 0).map_or(part, |(_, rest)| rest));
            count += usize::from(j > 0);
        }
        count += usize::from(i > 0);
    }
    (!OMISSIONS.iter().any(|omission| text[start..].contains(omission))).then_some(count)
}

/// What follows the braces that are open at the start of `text`.
fn after_braces(text: &str) -> &str {
    let mut depth = 1;
    let closes = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    };
    text.split_once(closes).map_or(text, |(_, rest)| rest)
}

/// What tells a leaf of burn's tape from any other.
pub(crate) fn tape_node(leaf: &Raw) -> String {
    let text = format!("{leaf:?}");
    let id = text.split_once("id: NodeId").and_then(|(_, rest)| rest.split_once('}'));
    id.expect("a tracked tensor prints its node").0.to_owned()
}

/// The rate of each `Dropout`.
pub(super) fn dropout_rates(module: &AnyModule) -> Vec<f64> {
    let rate = |rest: &str| rest.split_once(',')?.0.parse().ok();
    format!("{module:?}").split("Dropout { prob: ").skip(1).filter_map(rate).collect()
}

/// The scale of each LoRA adapter of a real module. Nothing prints it, but merging multiplies by it.
///
/// `bases` are the positions of the adapted tensors, each of which its two factors follow.
pub(crate) fn lora_scales(module: AnyModule, bases: &[usize]) -> Vec<f64> {
    let mut first = None;
    module.visit(&mut |field| {
        if let Field::Tensor(param) = field {
            first.get_or_insert_with(|| param.tensor());
        }
    });
    let Some(real) = first.filter(|tensor| !capture::is_traced(tensor)) else { return Vec::new() };
    let loan = Loan::like(&raw::device(&real).without_autodiff());
    let merged = loan.device.capture_scope(|scope| {
        // The scale depends on no size, so one element stands for every matrix.
        let one = |rank| capture::empty(&loan.device, vec![1; rank].into(), DType::F32);
        let matrix = one(2);
        let mut stand_in = |position: usize, old: Raw| {
            let base = bases[..bases.partition_point(|&base| base <= position)].last();
            match base.is_some_and(|base| position - base <= 2) {
                true if old.rank() == 2 => matrix.clone(),
                true => one(old.rank()),
                false => old,
            }
        };
        module.map(&mut stand_in, &[]).materialize();
        scope.complete([], [])
    });
    let scale = |operation| match operation {
        OperationIr::NumericFloat(_, NumericOperationIr::MulScalar(scaled)) => {
            Some(scaled.rhs.elem())
        }
        _ => None,
    };
    let merged = merged.expect("a lent capture device opens a scope");
    merged.graph.operations.into_iter().filter_map(scale).collect()
}
