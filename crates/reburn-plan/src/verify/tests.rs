//! Each check fails on a plan that is broken in its way.

use std::sync::Arc;

use reburn_graph::{Control, DType, Graph, Scan, Type, Unary, Value};

use super::*;
use crate::{Hardware, Threads};

/// The plan of a function of a matrix with so many rows.
fn plan(rows: usize, f: impl FnOnce(&mut Graph, Value) -> Value) -> Plan {
    let mut g = Graph::new();
    let x = g.input(Type::new(DType::F32, [rows, 4]));
    let y = f(&mut g, x);
    let (grain, cache_bytes, threads) = (100, 200, Threads::Exactly(2));
    let hardware = Hardware { vector_bytes: 32, loop_len: 40, grain, cache_bytes, threads };
    Plan::new(&g.finish([y]), &hardware).unwrap()
}

#[track_caller]
fn assert_caught(mut plan: Plan, damage: impl FnOnce(&mut Plan), phrase: &str) {
    assert_eq!(plan.verify(), Ok(()));
    damage(&mut plan);
    let fault = plan.verify().unwrap_err();
    assert!(fault.contains(phrase), "{fault}");
}

/// The instruction that holds blocks.
fn control(plan: &mut Plan) -> &mut Other {
    match plan.block.iter_mut().find(|instr| instr.blocks().next().is_some()) {
        Some(Instr::Other(other)) => other,
        _ => panic!("the plan has no inner blocks"),
    }
}

fn sums(g: &mut Graph, x: Value) -> Value {
    [0, 1, 0].into_iter().fold(x, |x, axis| g.cum_sum(x, axis))
}

#[test]
fn a_view_past_its_buffer() {
    for shift in [-1, 1] {
        let damage = |plan: &mut Plan| {
            let Instr::Other(other) = &mut plan.block[0] else { panic!() };
            let Other::Lines { x, .. } = &mut **other else { panic!() };
            x.offset += shift;
        };
        assert_caught(plan(5, sums), damage, "leaves its buffer of 20 elements");
    }
}

#[test]
fn buffers_that_overlap_or_leave_the_arena() {
    let stack =
        |plan: &mut Plan| plan.places.iter_mut().flatten().for_each(|at| *at = Place::Arena(0));
    assert_caught(plan(5, sums), stack, "overwritten while it is in use");
    assert_caught(plan(5, sums), |plan| plan.arena_bytes -= 64, "no lines of an arena");
    assert_caught(plan(5, sums), |plan| plan.places.fill(None), "has no place");
}

#[test]
fn a_read_before_the_write() {
    assert_caught(plan(5, sums), |plan| plan.block.swap(0, 1), "read before it is written");
    assert_caught(plan(5, sums), |plan| plan.block.truncate(2), "result 0 is not written");
    // As many elements are written, but the first row's are not.
    let joined = |g: &mut Graph, x| {
        let twice = g.concat(&[x, x], 0);
        g.cum_sum(twice, 0)
    };
    let damage = |plan: &mut Plan| {
        let Instr::Loop(group) = &mut plan.block[0] else { panic!() };
        group.maps[0].out.offset += 4;
    };
    assert_caught(plan(5, joined), damage, "read before it is written");
}

#[test]
fn a_branch_that_leaves_its_result_unwritten() {
    for branch in 0..2 {
        let plan = plan(5, |g, x| {
            let (mut body, ty) = (Graph::new(), g.ty(x).clone());
            let same = body.input(ty.clone());
            let (body, holds) =
                (Arc::new(body.finish([same])), g.input(Type::new(DType::Bool, [1])));
            g.control(Control::Cond([body.clone(), body]), &[holds, x], vec![ty])[0]
        });
        let damage = |plan: &mut Plan| {
            let Other::Cond { branches, .. } = control(plan) else { panic!() };
            branches[branch].clear();
        };
        assert_caught(plan, damage, "result 0 is not written");
    }
}

#[test]
fn a_trip_too_many_or_too_few() {
    for (count, phrase) in [(6, "leaves its buffer"), (4, "result 0 is not written")] {
        let plan = plan(5, |g, x| {
            let mut body = Graph::new();
            let row = body.input(g.ty(x).row());
            let body = Arc::new(body.finish([row]));
            g.scan(Scan { body, shared: 0, carry: 0, length: 5, reverse: true }, &[x])[0]
        });
        let damage = |plan: &mut Plan| {
            let Other::Repeat { trips, .. } = control(plan) else { panic!() };
            *trips = count;
        };
        assert_caught(plan, damage, phrase);
    }
}

#[test]
fn tiles_past_their_rows_or_their_scratch() {
    type Damage = fn(&mut usize, &mut Scratch);
    let faults: [(Damage, _); 3] = [
        (|count, _| *count += 1, "leaves its buffer"),
        (|_, scratch| scratch.bytes = 0, "no lines of an arena"),
        (|_, scratch| scratch.start = 0, "overwritten while it is in use"),
    ];
    for (fault, phrase) in faults {
        let plan = plan(401, |g, x| {
            let x = g.unary(Unary::Exp, x);
            let x = g.cum_sum(x, 1);
            g.sum(x, &[0, 1])
        });
        let damage = |plan: &mut Plan| {
            let Other::Tiles { count, scratch, .. } = control(plan) else { panic!() };
            fault(count, scratch);
        };
        assert_caught(plan, damage, phrase);
    }
}
