//! Control flow. A body is lowered once, in place, so it reads outer values where they are.

use reburn_graph::{Control, Graph, Scan, Type, While};

use super::Lowering;
use crate::ir::{Buffer, BufferId, Carry, Cursor, Elem, Home, Other};
use crate::view::View;

/// The values that one trip of a loop hands to the next.
#[derive(Default)]
struct Carried {
    carries: Vec<Carry>,
    read: Vec<View>,
    written: Vec<View>,
    last: Vec<View>,
}

impl Lowering<'_> {
    pub(super) fn control(
        &mut self,
        control: &Control,
        mut args: Vec<View>,
        arg_types: &[Type],
        types: &[Type],
    ) -> Vec<View> {
        match control {
            Control::Checkpoint(body) => self.graph(body, args),
            Control::CustomRule(op) => self.graph(&op.body, args),
            Control::Adjoint(op) => self.graph(&op.body, args),
            Control::LinearSolve(op) => self.graph(&op.solve, args),
            Control::Scan(scan) => self.scan(scan, args, types),
            Control::While(op) => self.while_loop(op, args),
            Control::Cond(bodies) => {
                let (predicate, results) = (args.remove(0), self.alloc_all(types));
                let branches = bodies.each_ref().map(|body| {
                    self.nested(|inner| inner.graph_into(body, args.clone(), &results))
                });
                self.push(Other::Cond { predicate, branches });
                results
            }
            Control::Callback(slot) => {
                let (given, args) = (args, self.alloc_all(arg_types));
                args.iter().zip(&given).for_each(|(arg, given)| self.copy_into(arg, given));
                let results = self.alloc_all(types);
                let typed = |views: &[View], types: &[Type]| {
                    views.iter().cloned().zip(types.iter().cloned()).collect()
                };
                self.push(Other::Callback {
                    slot: *slot,
                    args: typed(&args, arg_types),
                    results: typed(&results, types),
                });
                results
            }
        }
    }

    fn scan(&mut self, scan: &Scan, mut args: Vec<View>, types: &[Type]) -> Vec<View> {
        let xs = args.split_off(scan.shared + scan.carry);
        let Carried { carries, read, mut written, mut last } =
            self.carry(&args.split_off(scan.shared));
        let ys = self.alloc_all(&types[scan.carry..]);
        let mut cursors = Vec::new();
        let mut row = |stacked: &View| {
            let (start, step) =
                if scan.reverse { (scan.length.saturating_sub(1), -1) } else { (0, 1) };
            let base = stacked.clone().sliced(0, start, step, scan.length);
            let mut row = self.moving(&base, base.dims[0].stride, 0, &mut cursors);
            row.dims.remove(0);
            row
        };
        args.extend(read.into_iter().chain(xs.iter().map(&mut row)));
        written.extend(ys.iter().map(row));
        if scan.length > 0 {
            let body = self.nested(|inner| inner.graph_into(&scan.body, args, &written));
            self.push(Other::Repeat {
                trips: scan.length,
                condition: None,
                cursors,
                carries,
                body,
            });
        }
        last.extend(ys);
        last
    }

    fn while_loop(&mut self, op: &While, mut args: Vec<View>) -> Vec<View> {
        let Carried { carries, read, written, last } = self.carry(&args.split_off(op.shared));
        args.extend(read);
        let predicate = self.alloc_all(&op.condition.types(op.condition.outputs()));
        let test = self.nested(|inner| inner.graph_into(&op.condition, args.clone(), &predicate));
        let body = self.nested(|inner| inner.graph_into(&op.body, args, &written));
        let condition = Some((test, predicate[0].clone()));
        self.push(Other::Repeat { trips: usize::MAX, condition, cursors: vec![], carries, body });
        last
    }

    fn carry(&mut self, starts: &[View]) -> Carried {
        let mut carried = Carried::default();
        for start in starts {
            let elem = self.elem(start);
            let (first, spare) = (self.copy_rows(start), self.alloc_rows(elem, &start.shape()));
            let cursors = [self.cursor(elem), self.cursor(elem)];
            carried.carries.push(Carry { homes: [first.buffer, spare.buffer], cursors });
            carried.read.push(View { buffer: cursors[0], ..first.clone() });
            carried.written.push(View { buffer: cursors[1], ..spare });
            carried.last.push(first);
        }
        carried
    }

    /// `base` as the body of a loop sees it, moving by these steps for each trip and each thread.
    pub(super) fn moving(
        &mut self,
        base: &View,
        step: isize,
        lane_step: isize,
        cursors: &mut Vec<Cursor>,
    ) -> View {
        if step == 0 && lane_step == 0 {
            return base.clone();
        }
        let buffer = self.cursor(self.elem(base));
        cursors.push(Cursor { buffer, base: base.clone(), step, lane_step });
        View { buffer, offset: 0, dims: base.dims.clone() }
    }

    /// A cursor for the block that is about to open.
    fn cursor(&mut self, elem: Elem) -> BufferId {
        self.buffers.push(Buffer {
            elem,
            count: usize::MAX,
            home: Home::Cursor,
            depth: self.depth() + 1,
        })
    }

    fn alloc_all(&mut self, types: &[Type]) -> Vec<View> {
        types.iter().map(|ty| self.alloc_rows(Elem::of(ty.dtype), &ty.shape)).collect()
    }

    fn graph_into(&mut self, graph: &Graph, args: Vec<View>, targets: &[View]) {
        for (result, target) in self.graph(graph, args).iter().zip(targets) {
            self.copy_into(target, result);
        }
    }
}
