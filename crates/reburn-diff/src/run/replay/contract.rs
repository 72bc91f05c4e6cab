//! Plans a product as one batched matrix product.

use burn::backend::Dispatch as D;
use burn::backend::ops::{FloatTensorOps, IntTensorOps};
use reburn_graph::{Axes, Binary, Contraction, Shape, Type};

use super::plan::{Lazy, Planner, View};
use super::script::Slot;

impl Planner<'_> {
    pub(super) fn contract(&mut self, labels: &Contraction, a: &Lazy, b: &Lazy, ty: &Type) -> Lazy {
        if a.ty.count() == 0 {
            return Lazy::fill(0.0, ty.clone());
        }
        let mut lens = vec![1; labels.fresh_label()];
        for (list, x) in [(&labels.lhs, a), (&labels.rhs, b)] {
            list.iter().zip(&x.ty.shape).for_each(|(&label, &len)| lens[label] = len);
        }
        let wide = self.target.summable(ty.dtype);
        let [a, b] = [a, b].map(|x| self.cast(x, wide));
        let (mut left, mut right) =
            (Operand { x: a, labels: &labels.lhs }, Operand { x: b, labels: &labels.rhs });
        // The operand that gives the result's last axis gives the columns.
        if labels.out.last().is_some_and(|last| !right.labels.contains(last)) {
            std::mem::swap(&mut left, &mut right);
        }
        let larger =
            if left.x.ty.count() >= right.x.ty.count() { left.labels } else { right.labels };
        let those = |list: &[usize], other: &[usize], shared: bool| -> Axes {
            list.iter().copied().filter(|label| other.contains(label) == shared).collect()
        };
        let batch = those(&those(&labels.out, left.labels, true), right.labels, true);
        let summed = those(larger, &labels.out, false);
        let (rows, columns) =
            (those(left.labels, right.labels, false), those(right.labels, left.labels, false));
        let size = |list: &[usize]| list.iter().map(|&label| lens[label]).product::<usize>();
        if size(&summed) == 1 {
            let [a, b] = [left, right].map(|operand| {
                let order = [&those(&labels.out, operand.labels, true)[..], &summed].concat();
                let x = self.arrange(&operand, &order);
                let len =
                    |label: &usize| if operand.labels.contains(label) { lens[*label] } else { 1 };
                self.reshape(&x, &labels.out.iter().map(len).collect::<Shape>()).repeated(&ty.shape)
            });
            let product = self.binary(Binary::Mul, &a, &b);
            return self.cast(&product, ty.dtype);
        }
        let args = [
            self.matrices(&left, [&batch, &rows, &summed], &size),
            self.matrices(&right, [&batch, &summed, &columns], &size),
        ];
        let call = if ty.dtype.is_float() { D::float_matmul } else { D::int_matmul };
        let product =
            self.call(args, &[size(&batch), size(&rows), size(&columns)], move |[a, b]| call(a, b));
        let order = [&batch[..], &rows, &columns].concat();
        let shape: Shape = order.iter().map(|&label| lens[label]).collect();
        let x = Lazy::dense(product, Type::new(wide, shape));
        let product = self.arrange(&Operand { x, labels: &order }, &labels.out);
        self.cast(&product, ty.dtype)
    }

    /// An operand as a batch of matrices. One that lies transposed is read so, not copied.
    fn matrices(
        &mut self,
        operand: &Operand,
        [batch, rows, columns]: [&[usize]; 3],
        size: &dyn Fn(&[usize]) -> usize,
    ) -> Slot {
        let transposed = operand.labels.last().is_some_and(|last| rows.contains(last));
        let groups = if transposed { [batch, columns, rows] } else { [batch, rows, columns] };
        let x = self.arrange(operand, &groups.concat());
        let matrices = self.tensor(&x, &groups.map(size));
        if !transposed {
            return matrices;
        }
        self.rearranged(matrices, View::Permute([0, 2, 1][..].into()))
    }

    /// An operand with its axes in the order of these labels.
    fn arrange(&mut self, operand: &Operand, order: &[usize]) -> Lazy {
        let axis = |label: &usize| operand.labels.iter().position(|other| other == label);
        self.permute(&operand.x, &order.iter().filter_map(axis).collect::<Axes>())
    }
}

struct Operand<'a> {
    x: Lazy,
    labels: &'a [usize],
}
