//! Checks what the kernels take on trust. It walks a plan once, as a run would, and finds out
//! whether
//!
//! - every view lies inside its buffer, on every trip of the loops around it;
//! - every buffer lies inside the arena, and nothing else is put there while it is in use;
//! - every buffer is written in full before it is read, and every result before the end.

mod coverage;
mod occupancy;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

use self::coverage::Coverage;
use self::occupancy::Occupancy;
use crate::Plan;
use crate::ir::{Block, BufferId, Cursor, Func, Home, Instr, Loop, Other, Scratch, Write};
use crate::place::Place;
use crate::view::{Dim, View};

type Verdict = Result<(), String>;

impl Plan {
    /// Checks the plan's views, places and order. Debug builds check every plan as it is made.
    ///
    /// # Errors
    ///
    /// Describes the first fault, which is a bug in the planner.
    pub fn verify(&self) -> Result<(), String> {
        // Such an arena is never allocated, and its places mean nothing.
        if isize::try_from(self.arena_bytes).is_err() {
            return Ok(());
        }
        let mut walk = Walk {
            plan: self,
            written: self.buffers.iter().map(Coverage::new).collect(),
            arena: Occupancy::new(self.arena_bytes),
            scratch: None,
            cursors: FxHashMap::default(),
        };
        walk.block(&self.block, 0)?;
        let unfinished = self.buffers.iter().zip(&walk.written).find_map(|(buffer, written)| {
            let Home::Output(index) = buffer.home else { return None };
            (!written.is_full()).then_some(index)
        });
        unfinished.map_or(Ok(()), |index| Err(format!("result {index} is not written in full")))
    }
}

/// All the elements of a table that indices along `axis` can reach.
fn along(table: &View, axis: Dim) -> View {
    table.with_dims(table.dims.iter().copied().chain([axis]))
}

struct Walk<'a> {
    plan: &'a Plan,
    written: Vec<Coverage>,
    arena: Occupancy,
    /// One thread's scratch, while the walk is inside tiles.
    scratch: Option<Occupancy>,
    /// For each cursor, every element that it will point at.
    cursors: FxHashMap<BufferId, View>,
}

impl Walk<'_> {
    fn block(&mut self, block: &Block, depth: usize) -> Verdict {
        let Plan { buffers, places, .. } = self.plan;
        for (index, instr) in block.iter().enumerate() {
            // All that an instruction touches is in use from its start to its end.
            let mut used = Vec::new();
            instr.accesses(&mut |buffer| {
                used.extend((buffers[buffer].depth <= depth).then_some(buffer))
            });
            used.retain(|buffer| places[buffer.index()].is_some());
            let mut check = || {
                used.iter().try_for_each(|&buffer| self.occupy(buffer, depth))?;
                match instr {
                    Instr::Map(_) => return Err("a map is outside every loop".into()),
                    Instr::Loop(group) => self.fused(group)?,
                    Instr::Other(other) => self.other(instr, other, depth)?,
                }
                used.iter().try_for_each(|&buffer| self.occupy(buffer, depth))
            };
            check().map_err(|fault| format!("in instruction {index}, {fault}"))?;
        }
        Ok(())
    }

    fn occupy(&mut self, buffer: BufferId, depth: usize) -> Verdict {
        let described = &self.plan.buffers[buffer];
        let (space, start) = match (self.plan.places[buffer.index()], &mut self.scratch) {
            (Some(Place::Scratch(start)), Some(scratch)) => (scratch, start),
            (Some(Place::Arena(start)), scratch)
                if scratch.is_none() || described.depth < depth =>
            {
                (&mut self.arena, start)
            }
            _ => return Err(format!("{buffer:?} is on the wrong side of the tiles")),
        };
        space.keep(buffer, start, described.bytes())
    }

    /// A loop runs all its maps on one block of elements after another. So a map can read what an
    /// earlier one writes only element for element, and then it needs no place.
    fn fused(&mut self, group: &Loop) -> Verdict {
        for (index, map) in group.maps.iter().enumerate() {
            for arg in &map.args {
                let writer = group.maps.iter().rposition(|other| other.out.buffer == arg.buffer);
                match writer.map(|at| (at, &group.maps[at])) {
                    None => self.read(arg)?,
                    Some((at, own)) if at < index && own.write == Write::Set && own.out == *arg => {
                    }
                    Some(_) => return Err(format!("{arg:?} is read before it is written")),
                }
            }
            if let Func::Gather(axis) = map.func {
                self.read(&along(&map.args[1], axis))?;
            }
            if let Func::Scatter(axis) = map.func {
                self.write(&along(&map.out, axis), map.write)?;
            } else if map.write != Write::Set || !self.lacks_place(map.out.buffer) {
                self.write(&map.out, map.write)?;
            }
        }
        Ok(())
    }

    fn other(&mut self, instr: &Instr, other: &Other, depth: usize) -> Verdict {
        match other {
            Other::Check { indices, .. } => self.read(indices),
            Other::Transpose { from: x, to: out } | Other::Lines { x, out, .. } => {
                self.read(x)?;
                self.write(out, Write::Set)
            }
            Other::Product { a, b, c, write } => {
                self.read(a).and(self.read(b))?;
                self.write(c, *write)
            }
            Other::Winograd(step) => {
                step.args.iter().try_for_each(|view| self.read(view))?;
                self.write(&step.out, step.write)
            }
            Other::Index { table, axis, indices, values, scatter } => {
                let table = along(table, *axis);
                self.read(indices)?;
                match *scatter {
                    None => self.read(&table).and(self.write(values, Write::Set)),
                    Some(by) => self.read(values).and(self.write(&table, Write::Reduce(by))),
                }
            }
            Other::Numeric { args, results, .. } => {
                args.iter().try_for_each(|(view, _)| self.read(view))?;
                results.iter().try_for_each(|view| self.write(view, Write::Set))
            }
            Other::Callback { args, results, .. } => {
                args.iter().try_for_each(|(view, _)| self.read(view))?;
                results.iter().try_for_each(|(view, _)| self.write(view, Write::Set))
            }
            Other::Cond { predicate, branches } => {
                self.read(predicate)?;
                self.either(instr, branches, depth)
            }
            Other::Repeat { trips, condition, cursors, carries, body } => {
                self.point(cursors, 0, *trips, 1);
                let whole = |buffer| View::dense(buffer, &[self.plan.buffers[buffer].count], &[0]);
                let homes: Vec<_> = carries.iter().map(|carry| carry.homes.map(whole)).collect();
                for (carry, [first, spare]) in carries.iter().zip(&homes) {
                    if first.dims != spare.dims || first.buffer == spare.buffer {
                        return Err(format!("{first:?} and {spare:?} cannot trade places"));
                    }
                    let starts = [first, spare].map(|home| home.with_dims([]));
                    self.cursors.extend(carry.cursors.into_iter().zip(starts));
                }
                if let Some((test, predicate)) = condition {
                    self.block(test, depth + 1)?;
                    self.read(predicate)?;
                }
                self.block(body, depth + 1)?;
                // The next trip reads what this one wrote.
                homes.iter().flatten().try_for_each(|home| self.read(home))
            }
            Other::Tiles { count, lanes: 1, cursors, body, rest, .. } => {
                [(body, 0, *count), (rest, *count, 1)].into_iter().try_for_each(
                    |(block, first, tiles)| {
                        self.point(cursors, first, tiles, 1);
                        self.block(block, depth + 1)
                    },
                )
            }
            Other::Tiles { .. } if self.scratch.is_some() => {
                Err("a thread's tile is spread over threads".into())
            }
            Other::Tiles { count, lanes, scratch, cursors, body, rest } => {
                let Scratch { start, bytes } = *scratch;
                self.arena.overwrite(start, bytes.saturating_mul(*lanes))?;
                for (block, first, tiles) in [(body, 0, *count), (rest, *count, 1)] {
                    self.point(cursors, first, tiles, *lanes);
                    self.scratch = Some(Occupancy::new(bytes));
                    self.block(block, depth + 1)?;
                }
                self.scratch = None;
                Ok(())
            }
        }
    }

    /// Afterwards, a buffer is written only if both branches wrote it in full.
    fn either(&mut self, instr: &Instr, branches: &[Block; 2], depth: usize) -> Verdict {
        let mut before = FxHashMap::default();
        instr.accesses(&mut |buffer| {
            if self.plan.buffers[buffer].depth <= depth {
                before.insert(buffer.index(), self.written[buffer.index()].clone());
            }
        });
        self.block(&branches[0], depth + 1)?;
        before.iter_mut().for_each(|(&at, other)| std::mem::swap(&mut self.written[at], other));
        self.block(&branches[1], depth + 1)?;
        for (at, first) in before.into_iter().filter(|(_, first)| !first.is_full()) {
            self.written[at] = first;
        }
        Ok(())
    }

    /// Has the cursors stand for so many trips from `first` on, in each of the threads.
    fn point(&mut self, cursors: &[Cursor], first: usize, trips: usize, lanes: usize) {
        for Cursor { buffer, base, step, lane_step } in cursors {
            let mut starts = base.with_dims([Dim::new(lanes, *lane_step), Dim::new(trips, *step)]);
            starts.offset += first as isize * step;
            self.cursors.insert(*buffer, starts);
        }
    }

    fn lacks_place(&self, buffer: BufferId) -> bool {
        matches!(self.plan.buffers[buffer].home, Home::Arena)
            && self.plan.places[buffer.index()].is_none()
    }

    /// All the elements that a view shows over time, in a buffer that is no cursor, if there are any.
    fn locate(&self, view: &View) -> Result<Option<View>, String> {
        let mut view = view.clone();
        while let Home::Cursor = self.plan.buffers[view.buffer].home {
            let Some(starts) = self.cursors.get(&view.buffer) else {
                return Err(format!("{view:?} points nowhere"));
            };
            (view.buffer, view.offset) = (starts.buffer, starts.offset + view.offset);
            view.dims.extend_from_slice(&starts.dims);
        }
        if view.dims.iter().any(|dim| dim.len == 0) {
            return Ok(None);
        }
        let reaches = view.dims.iter().map(|dim| dim.stride as i128 * (dim.len as i128 - 1));
        let first = view.offset as i128 + reaches.clone().filter(|&by| by < 0).sum::<i128>();
        let last = view.offset as i128 + reaches.filter(|&by| by > 0).sum::<i128>();
        let count = self.plan.buffers[view.buffer].count;
        if first < 0 || last >= count as i128 {
            return Err(format!("{view:?} leaves its buffer of {count} elements"));
        }
        if self.lacks_place(view.buffer) {
            return Err(format!("{view:?} has no place"));
        }
        Ok(Some(view))
    }

    fn read(&self, view: &View) -> Verdict {
        match self.locate(view)? {
            Some(view) if !self.written[view.buffer.index()].is_full() => {
                Err(format!("{view:?} is read before it is written"))
            }
            _ => Ok(()),
        }
    }

    fn write(&mut self, view: &View, write: Write) -> Verdict {
        let Some(view) = self.locate(view)? else { return Ok(()) };
        if !matches!(self.plan.buffers[view.buffer].home, Home::Arena | Home::Output(_)) {
            return Err(format!("{view:?} is written, but is an input or a constant"));
        }
        if write != Write::Set {
            return self.read(&view);
        }
        self.written[view.buffer.index()].add(&view);
        Ok(())
    }
}
