//! Joins arithmetic whose result has one reader to that reader, which saves a store and a load.

use reburn_graph::Binary;
use reburn_plan::ir::{Func, Map, Pair};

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
        for map in group {
            let mut map = map.clone();
            if let Some(outer) = arithmetic(&map).filter(|_| self.elem(&map.out).is_float()) {
                let inner = |side: usize| {
                    let buffer = map.args[side].buffer;
                    let private = self.plan.is_private(buffer);
                    let index =
                        maps.iter().position(|other| private && other.out.buffer == buffer)?;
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
