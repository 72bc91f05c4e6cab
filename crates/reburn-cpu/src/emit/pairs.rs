//! Joins arithmetic whose result has one reader to that reader, which saves a store and a load.

use reburn_graph::Binary;
use reburn_plan::ir::{BufferId, Func, Map, Pair};

use super::Emitter;

fn arithmetic(map: &Map) -> Option<Binary> {
    match map.func {
        Func::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul)) => Some(op),
        _ => None,
    }
}

impl Emitter<'_> {
    /// The same loop in fewer instructions. Each rounding stays, so no result changes.
    pub(super) fn paired(&self, group: &[Map]) -> Vec<Map> {
        let mut maps = Vec::<Map>::with_capacity(group.len());
        let mut repeated = Vec::<(BufferId, BufferId)>::new();
        for map in group {
            let mut map = map.clone();
            for arg in &mut map.args {
                let same = repeated.iter().find(|(buffer, _)| *buffer == arg.buffer);
                arg.buffer = same.map_or(arg.buffer, |(_, first)| *first);
            }
            // Each reader of a half float widens it, and within a loop once is enough.
            if map.func == Func::Cast && self.is_local(map.out.buffer) {
                let is_same = |other: &&Map| {
                    (other.func, &other.args) == (map.func, &map.args)
                        && self.elem(&other.out) == self.elem(&map.out)
                        && self.is_local(other.out.buffer)
                };
                if let Some(first) = maps.iter().find(is_same) {
                    repeated.push((map.out.buffer, first.out.buffer));
                    continue;
                }
            }
            if let Some(outer) = arithmetic(&map).filter(|_| self.elem(&map.out).is_float()) {
                // Kernels take a scalar as the second operand.
                if outer != Binary::Sub && map.args[0].dims.iter().all(|dim| dim.stride == 0) {
                    map.args.swap(0, 1);
                }
                let inner = |side: usize| {
                    let buffer = map.args[side].buffer;
                    let private = self.plan.is_private(buffer);
                    let index =
                        maps.iter().rposition(|other| private && other.out.buffer == buffer)?;
                    Some((index, arithmetic(&maps[index])?))
                };
                let pair = match (inner(0), inner(1)) {
                    (Some((left, Binary::Mul)), Some((right, Binary::Mul)))
                        if outer != Binary::Mul =>
                    {
                        map.args = [&maps[left].args[..], &maps[right].args].concat();
                        maps.remove(left.max(right));
                        Some((left.min(right), Pair::Products(outer)))
                    }
                    (Some((index, inner)), _) => {
                        map.args.splice(..1, maps[index].args.iter().cloned());
                        Some((index, Pair::Left(inner, outer)))
                    }
                    (None, Some((index, inner))) => {
                        map.args = [&maps[index].args[..], &map.args[..1]].concat();
                        let from = outer == Binary::Sub;
                        Some((
                            index,
                            if from { Pair::From(inner) } else { Pair::Left(inner, outer) },
                        ))
                    }
                    (None, None) => None,
                };
                if let Some((index, pair)) = pair {
                    maps.remove(index);
                    map.func = Func::Pair(pair);
                }
            }
            maps.push(map);
        }
        maps
    }
}
