//! Elementwise work and reductions: each element has a thread, or a team that shares out its terms.

use reburn_graph::{Binary, Value};

use super::element::{Emitter, VECTOR};
use super::index::Index;
use super::{BUSY, Job};
use crate::shader::{GROUP, Val};

/// The threads of a small team. Side by side or interleaved with other teams, they read 64 bytes in a row.
const TEAM: usize = 16;
/// One thread gets through so many terms in about the time of a launch.
const SHORT: usize = 64;

pub struct Teams {
    /// One, [`TEAM`] or a whole workgroup.
    size: usize,
    /// Whether a team's threads are neighbours. Otherwise neighbours have neighbouring elements.
    side_by_side: bool,
    /// The elements that a thread takes at once, and the terms.
    elements: usize,
    terms: usize,
    /// The number of teams.
    count: usize,
}

impl Teams {
    pub fn new(emitter: &Emitter) -> Self {
        let (task, graph) = (emitter.task, emitter.graph);
        let (count, terms) = (task.count, task.terms);
        let is_long =
            !task.sums.is_empty() && (terms > SHORT || (terms >= 2 * TEAM && count >= BUSY));
        let side_by_side = is_long
            && emitter.prefers_second([count, terms], |probe, [position, term]| {
                for &value in &probe.task.sums {
                    let (node, sum) = probe.sum(value);
                    let point = probe.indexer.point(&position, graph.shape(value));
                    let (total, term) = (probe.arithmetic(value).zero(), term.offset as usize);
                    probe.add_term(node, &sum, &point, &Index::constant(term % sum.terms), total);
                }
            });
        let size = match side_by_side {
            _ if !is_long => 1,
            true if terms >= SHORT * TEAM && count * TEAM < BUSY => GROUP,
            false if terms >= SHORT * TEAM && count < GROUP => GROUP,
            false if count >= BUSY / 4 => 1,
            _ => TEAM,
        };
        // Vectors make a shader four times as long, so they are for work that fills a card.
        let in_vectors = |len: usize, applies: bool| {
            let fills = count.saturating_mul(terms) >= VECTOR * BUSY;
            if applies && fills && len.is_multiple_of(VECTOR) { VECTOR } else { 1 }
        };
        let all_alike = task.sums.iter().all(|&sum| emitter.sum(sum).1.terms == terms);
        let elements = in_vectors(count, task.sums.is_empty());
        let terms = in_vectors(terms, side_by_side && all_alike && terms >= VECTOR * size);
        Self { size, side_by_side, elements, terms, count: count / elements }
    }

    /// This thread's share of each sum at a position.
    fn shares<'b>(
        &self,
        emitter: &mut Emitter<'b>,
        position: &Index<'b>,
        member: Val<'b>,
    ) -> Vec<Val<'b>> {
        let s = emitter.builder;
        let sums = emitter.task.sums.iter().map(|&value| {
            let (node, sum) = emitter.sum(value);
            let total = s.variable(emitter.arithmetic(value).identity(sum.reduction));
            (node, sum, emitter.indexer.point(position, emitter.graph.shape(value)), total)
        });
        let sums: Vec<_> = sums.collect();
        emitter.in_vectors = self.terms > 1;
        // Sums of one length share a loop, and so their loads.
        for alike in sums.chunk_by(|a, b| a.1.terms == b.1.terms) {
            let steps = alike[0].1.terms / self.terms;
            s.repeat([member, s.word(steps as i64), s.count(self.size)], |step| {
                for (node, sum, point, total) in alike {
                    let add = |total, lane| {
                        let term = Index::of(step, steps).affine(self.terms as i64, lane);
                        emitter.add_term(node, sum, point, &term, total)
                    };
                    total.set((0..self.terms as i64).fold(total.get(), add));
                }
            });
        }
        emitter.in_vectors = false;
        sums.iter().map(|(.., total)| total.get()).collect()
    }

    /// The sum of a team's shares, in its first thread. The order is fixed, and so is the result.
    fn pooled<'b>(
        &self,
        emitter: &Emitter<'b>,
        value: Value,
        share: Val<'b>,
        member: Val<'b>,
    ) -> Val<'b> {
        let (s, arithmetic) = (emitter.builder, emitter.arithmetic(value));
        let reduction = emitter.sum(value).1.reduction;
        let held = |x: Val<'b>| arithmetic.for_memory(x, arithmetic.shared());
        let (shared, total) = (s.shared(arithmetic.shared(), 1, GROUP), s.variable(share));
        let apart = if self.side_by_side { 1 } else { GROUP / self.size };
        let mut left = self.size;
        while left > 1 {
            left /= TEAM;
            s.store(shared, s.thread(), &[held(total.get())]);
            s.barrier();
            s.when(member.below(left), || {
                s.repeat([1, TEAM, 1].map(|count| s.count(count)), |other| {
                    let share =
                        arithmetic.loaded(s.load(shared, s.thread() + other * (left * apart)));
                    total.set(arithmetic.combine(reduction, total.get(), share));
                });
            });
            s.barrier();
        }
        total.get()
    }
}

impl Job for Teams {
    fn groups(&self) -> usize {
        self.count.div_ceil(GROUP / self.size)
    }

    fn emit<'b>(&self, emitter: &mut Emitter<'b>, group: Val<'b>) {
        let (s, teams) = (emitter.builder, GROUP / self.size);
        let (member, team) = match self.side_by_side {
            _ if self.size == 1 => (s.count(0), s.thread()),
            true => (s.thread() % self.size, s.thread() / self.size),
            false => (s.thread() / teams, s.thread() % teams),
        };
        let (own, last) = (group * teams + team, s.word(self.count as i64 - 1));
        if self.size == 1 {
            return s.when(own.at_most(last), || {
                let finished = (0..self.elements).map(|lane| {
                    let position =
                        Index::of(own, self.count).affine(self.elements as i64, lane as i64);
                    let totals = self.shares(emitter, &position, member);
                    emitter.in_vectors = self.elements > 1;
                    let elements = emitter.finish(&position, &totals);
                    (position, elements)
                });
                let finished: Vec<_> = finished.collect();
                emitter.write(&finished);
            });
        }
        // Every thread has to reach the barriers, so those past the end repeat the last element.
        let position = Index::of(own.binary(Binary::Min, last), self.count);
        let shares = self.shares(emitter, &position, member).into_iter().zip(&emitter.task.sums);
        let totals: Vec<_> =
            shares.map(|(share, &sum)| self.pooled(emitter, sum, share, member)).collect();
        s.when(own.at_most(last) & member.equals(0), || {
            let elements = emitter.finish(&position, &totals);
            emitter.write(&[(position, elements)]);
        });
    }
}
