//! Control flow for the transforms that carry derivatives forward.
//!
//! A *woven* list puts each active value's derivatives right after it. That keeps a loop's shared,
//! carried and scanned operands together.

use std::sync::Arc;

use super::activity::loop_activity;
use super::{Result, build, pick};
use crate::{Control, Graph, Scan, While};

/// The same operation on woven lists with so many `derivatives` for each active value, if it only
/// runs its bodies. `weave` makes a woven body, given the active inputs. Loops add to those.
pub(super) fn control(
    control: &Control,
    inputs: &mut Vec<bool>,
    outputs: &[bool],
    derivatives: usize,
    weave: impl Fn(&Graph, &[bool]) -> Result<Arc<Graph>>,
) -> Result<Option<Control>> {
    let are_values = |active: &[bool]| -> Vec<bool> {
        let entries = |&active: &bool| (0..=derivatives * usize::from(active)).map(|i| i == 0);
        active.iter().flat_map(entries).collect()
    };
    Ok(Some(match control {
        Control::Checkpoint(body) => Control::Checkpoint(weave(body, inputs)?),
        Control::Cond([yes, no]) => {
            Control::Cond([weave(yes, &inputs[1..])?, weave(no, &inputs[1..])?])
        }
        Control::Scan(scan) => {
            *inputs = loop_activity(&scan.body, inputs, scan.shared, scan.carry).0;
            Control::Scan(Scan {
                body: weave(&scan.body, inputs)?,
                shared: are_values(&inputs[..scan.shared]).len(),
                carry: are_values(&outputs[..scan.carry]).len(),
                ..*scan
            })
        }
        Control::While(op) => {
            *inputs = loop_activity(&op.body, inputs, op.shared, outputs.len()).0;
            let body = weave(&op.body, inputs)?;
            let condition = build(&body.types(body.inputs()), |g, woven| {
                g.inline(&op.condition, &pick(&woven, &are_values(inputs)))
            });
            let shared = are_values(&inputs[..op.shared]).len();
            Control::While(While { condition, body, shared })
        }
        Control::Callback(_)
        | Control::CustomRule(_)
        | Control::Adjoint(_)
        | Control::LinearSolve(_) => return Ok(None),
    }))
}
