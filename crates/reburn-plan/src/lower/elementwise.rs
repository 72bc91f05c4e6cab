//! Elementwise operations and reductions, and the axis orders that they run in.

use reburn_graph::{Axes, Binary, Compare, Op, Reduction, Scalar, Shape, Unary};

use super::Lowering;
use crate::ir::{Elem, Func, Home, Instr, Map, Write};
use crate::view::{View, row_major};

/// Sums of more `f32` terms than this accumulate in `f64`.
const LONG_SUM: usize = 1 << 15;

/// Whether the operation does arithmetic, which booleans do as integers.
pub fn needs_numbers(op: &Op) -> bool {
    use Op::{ArgExtreme, Contract, CumSum, Fold, Reduce, Scatter, Sort};
    match op {
        Op::Binary(op) => !matches!(op, Binary::And | Binary::Or | Binary::Xor),
        Op::Compare(_) | Fold(_) | Reduce(..) | ArgExtreme(..) | Contract(_) => true,
        _ => matches!(op, Sort { .. } | CumSum { .. } | Scatter { .. }),
    }
}

impl Lowering<'_> {
    /// A function of views of one shape. Axes along which all of them repeat are computed once.
    pub(super) fn map(&mut self, func: Func, args: Vec<View>, elem: Elem) -> View {
        let shape = args[0].shape();
        if shape.contains(&0) {
            return self.splat(Scalar::Int(0), elem, &shape);
        }
        let varies = |axis: usize| args.iter().any(|arg| arg.dims[axis].stride != 0);
        let lens: Shape = (0..shape.len()).map(|i| if varies(i) { shape[i] } else { 1 }).collect();
        let order = self.loop_order(&args, &lens);
        let args = args.iter().map(|arg| self.readable(arg.resized(&lens), &order)).collect();
        let out = self.alloc(elem, &lens, &order);
        self.push_map(func, args, &out, Write::Set, &order);
        out.resized(&shape)
    }

    pub(super) fn push_map(
        &mut self,
        func: Func,
        mut args: Vec<View>,
        out: &View,
        write: Write,
        order: &[usize],
    ) {
        if out.count() > 0 {
            args.iter_mut().for_each(|arg| *arg = arg.walked(order));
            self.push_instr(Instr::Map(Map { func, args, out: out.walked(order), write }));
        }
    }

    pub(super) fn unary(&mut self, op: Unary, x: View) -> View {
        match self.elem(&x) {
            elem if elem.is_float() && op == Unary::Neg => {
                let (x, factor) = self.scaling(&x).unwrap_or((x, 1.0));
                self.scale(x, -factor)
            }
            elem => self.map(Func::Unary(op), vec![x], elem),
        }
    }

    pub(super) fn binary(&mut self, op: Binary, args: Vec<View>) -> View {
        let elem = self.elem(&args[0]);
        match (op, self.float(&args[1])) {
            (Binary::Add, _) if elem.is_float() && args[0] == args[1] => {
                self.scale(args[0].clone(), 2.0)
            }
            (Binary::Add, _) if let Some(sum) = self.add_products(&args[0], &args[1]) => sum,
            (Binary::Max, _) if self.is_zero(&args[0]) => {
                let out = self.map(Func::Gate, vec![args[1].clone(); 2], elem);
                let depth = self.depth();
                self.scopes[depth].rectified.insert(args[1].clone(), out.clone());
                out
            }
            (Binary::Mul, Some(factor)) => self.scale(args[0].clone(), factor),
            _ => {
                let out = self.map(Func::Binary(op), args.clone(), elem);
                if op == Binary::Add {
                    self.note_sum(args, &out);
                }
                out
            }
        }
    }

    /// Doubling and negation are products too: those merge with each other, and pair up later.
    fn scale(&mut self, x: View, factor: f64) -> View {
        let elem = self.elem(&x);
        let factors = self.splat(Scalar::Float(factor), elem, &x.shape());
        let out = self.map(Func::Binary(Binary::Mul), vec![x.clone(), factors], elem);
        self.note_scaling(x, factor, &out);
        out
    }

    pub(super) fn is_zero(&self, view: &View) -> bool {
        self.float(view).is_some_and(|x| x.to_bits() == 0)
    }

    /// The float that a view holds everywhere, if it is a constant.
    fn float(&self, view: &View) -> Option<f64> {
        let elem = self.elem(view);
        match self.buffers[view.buffer].home {
            Home::Scalar(scalar) if elem.is_float() || elem.is_half() => Some(scalar.to_f64()),
            _ => None,
        }
    }

    pub(super) fn compare(&mut self, op: Compare, mut args: Vec<View>) -> View {
        // Positions that were found as floats are compared so. Rounding a large integer on the
        // other side can't carry it past one of them.
        let sides = (0..2).filter_map(|side| Some((side, self.positions(&args[side])?)));
        if let Some((side, floats)) = sides.max_by_key(|(_, floats)| floats.stored_count()) {
            args[1 - side] = self.cast(args[1 - side].clone(), self.elem(&floats));
            args[side] = floats;
        }
        let out = self.map(Func::Compare(op), args.clone(), Elem::Bool);
        if self.elem(&args[0]).is_float() {
            self.note_comparison(op, args, &out);
        }
        out
    }

    /// Comparing again is cheaper than widening a mask that was narrowed to bytes.
    pub(super) fn select(&mut self, mut args: Vec<View>) -> View {
        let elem = self.elem(&args[1]);
        match self.comparison(&args[0], elem) {
            Some((Compare::Le, compared))
                if self.is_zero(&compared[1]) && self.is_zero(&args[1]) =>
            {
                // A rectified value has the sign of its source, and is usually kept anyway.
                let rectified = self.scopes[self.depth()].rectified.get(&compared[0]);
                let tested = rectified.unwrap_or(&compared[0]).clone();
                self.map(Func::Gate, vec![tested, args.swap_remove(2)], elem)
            }
            Some((op, compared)) => {
                args.splice(..1, compared);
                self.map(Func::Choose(op), args, elem)
            }
            None => self.map(Func::Select, args, elem),
        }
    }

    pub(super) fn cast(&mut self, x: View, elem: Elem) -> View {
        let from = self.elem(&x);
        if from == elem {
            x
        } else if let Some(constant) = self.float(&x).filter(|_| from.is_half()) {
            let wide = self.splat(Scalar::Float(constant), Elem::F32, &x.shape());
            self.cast(wide, elem)
        } else if (from.is_half() || elem.is_half()) && ![from, elem].contains(&Elem::F32) {
            let wide = self.cast(x, Elem::F32);
            self.cast(wide, elem)
        } else if let Some(floats) = self.positions(&x).filter(|own| self.elem(own) == elem) {
            floats
        } else if self.comparison(&x, elem).is_some() {
            let [one, zero] = [1, 0].map(|bit| self.splat(Scalar::Int(bit), elem, &x.shape()));
            self.select(vec![x, one, zero])
        } else {
            self.map(Func::Cast, vec![x], elem)
        }
    }

    /// Reduces a function of the views along the axes that have length one in `shape`.
    pub(super) fn reduce(
        &mut self,
        reduction: Reduction,
        identity: Scalar,
        func: Func,
        mut args: Vec<View>,
        shape: &[usize],
    ) -> View {
        let (elem, full) = (self.elem(&args[0]), args[0].shape());
        let terms = args[0].count() / shape.iter().product::<usize>();
        if terms == 0 {
            return self.splat(identity, elem, shape);
        } else if terms == 1 {
            return if func == Func::Copy {
                args.swap_remove(0)
            } else {
                self.map(func, args, elem)
            };
        }
        let is_long = terms > LONG_SUM && elem == Elem::F32 && reduction == Reduction::Sum;
        let order = self.loop_order(&args, &full);
        let args = args.into_iter().map(|arg| self.readable(arg, &order)).collect();
        let out = self.alloc(if is_long { Elem::F64 } else { elem }, shape, &order);
        self.fill(&out, identity);
        self.push_map(func, args, &out.resized(&full), Write::Reduce(reduction), &order);
        self.cast(out, elem)
    }

    /// The order of the largest operand, by preference one that can't be rearranged for free.
    fn loop_order(&mut self, args: &[View], shape: &Shape) -> Axes {
        let mut order = row_major(shape.len());
        if shape.iter().filter(|&&len| len > 1).count() < 2 {
            return order;
        }
        let leader =
            args.iter().rev().max_by_key(|arg| (arg.stored_count(), !self.is_invariant(arg)));
        let leader = leader.expect("a function has an operand");
        let covers = leader.stored_count() == shape.iter().product();
        match self.habits.get(shape) {
            Some(habit) if !covers || self.is_invariant(leader) => return habit.clone(),
            _ if covers => order = leader.order(),
            _ => {
                let varies = |axis: &usize| leader.dims[*axis].stride != 0;
                let sorted = leader.order().into_iter().filter(varies);
                order
                    .iter_mut()
                    .filter(|axis| varies(axis))
                    .zip(sorted)
                    .for_each(|(at, axis)| *at = axis);
                return order;
            }
        }
        self.habits.insert(shape.clone(), order.clone());
        order
    }

    /// The view, or a copy of it if a loop in `order` would read it against the grain.
    fn readable(&mut self, view: View, order: &[usize]) -> View {
        if view.dims.len() < 2 || view.stored_count() < 32 {
            return view;
        }
        let stored = view.resized(&view.stored_shape());
        let scattered = self.is_invariant(&view)
            && view.stored_count() <= self.buffers[view.buffer].count
            && !stored.permuted(order).is_contiguous();
        if scattered || self.is_transposed(&stored, order) {
            self.rearranged(&view, order)
        } else {
            view
        }
    }
}
