//! Plans gathers and scatters. Indices that repeat along the other axes select whole slices.

use burn::backend::Dispatch as D;
use burn::backend::ops::{FloatTensorOps, IntTensorOps};
use burn::tensor::IndexingUpdateOp as Update;
use reburn_graph::{Axes, Binary, Compare, DType, Reduction, Shape, Type, Unary, scalar};

use super::bounds::Check;
use super::plan::{Boundary, Lazy, Planner};
use super::reduce::countable;
use super::script::{Action, Slot};
use super::target::MAX_RANK;
use super::tensor;

impl Planner<'_> {
    pub(super) fn gather(&mut self, x: &Lazy, indices: &Lazy, axis: usize) -> Lazy {
        if x.ty.dtype == DType::Bool {
            // flex gives gathered booleans the element type of bytes.
            let numbers = self.cast(x, DType::I32);
            let picked = self.gather(&numbers, indices, axis);
            return self.cast(&picked, DType::Bool);
        }
        let ty = indices.ty.with_dtype(x.ty.dtype);
        let (indices, bad) = self.checked(indices, &x.ty, axis);
        let table = x.core();
        let mut held = indices.core().ty.with_dtype(ty.dtype);
        for other in (0..ty.rank()).filter(|&other| other != axis) {
            held.shape[other] = held.shape[other].max(table.ty.shape[other]);
        }
        if table.ty.shape[axis] == 1 {
            return self.spoil(table.repeated(&ty.shape), bad);
        }
        let access = Access::new(&table.ty, &indices.compact(), &held, axis);
        let (source, at) = (self.permute(&table, &access.order), access.axis);
        let args = [self.tensor(&source, &access.table), self.index_tensor(&indices, &access)];
        let call = if access.whole_slices { tensor::select } else { tensor::gather };
        let picked = self.call(args, &access.picked, move |[x, indices]| call(x, at, indices));
        let picked = self.restore(picked, &held, &access).repeated(&ty.shape);
        self.spoil(picked, bad)
    }

    pub(super) fn scatter(
        &mut self,
        reduction: Reduction,
        updates: &Lazy,
        indices: &Lazy,
        axis: usize,
        ty: &Type,
    ) -> Lazy {
        if updates.ty.count() == 0 {
            return Lazy::fill(scalar::identity(reduction, ty.dtype), ty.clone());
        }
        let (indices, bad) = self.checked(indices, ty, axis);
        let sums = reduction == Reduction::Sum;
        let wide = if sums { self.target.summable(ty.dtype) } else { countable(ty.dtype) };
        let updates = self.cast(updates, wide);
        let (updates, wide) = (self.spoil(updates, bad), ty.with_dtype(wide));
        let result = if sums || !ty.dtype.is_float() {
            self.combine(reduction, &updates, &indices, axis, &wide)
        } else {
            self.scatter_extreme(reduction, &updates, &indices, axis, &wide)
        };
        if sums || wide.dtype == ty.dtype {
            return self.cast(&result, ty.dtype);
        }
        let identity = result.filled(scalar::identity(reduction, ty.dtype).to_i64());
        let result = self.binary(reduction.binary(), &result, &identity);
        self.cast(&result, ty.dtype)
    }

    /// burn's scatter, on indices that are in range.
    fn combine(
        &mut self,
        reduction: Reduction,
        updates: &Lazy,
        indices: &Lazy,
        axis: usize,
        ty: &Type,
    ) -> Lazy {
        let access = Access::new(ty, &indices.compact(), &updates.ty, axis);
        let start = self.full(scalar::identity(reduction, ty.dtype), ty.dtype, &access.table);
        let updates = self.permute(updates, &access.order);
        let args =
            [start, self.index_tensor(indices, &access), self.tensor(&updates, &access.picked)];
        let update = match reduction {
            Reduction::Sum => Update::Add,
            Reduction::Max => Update::Max,
            Reduction::Min => Update::Min,
        };
        let (at, kind) = (access.axis, (access.whole_slices, ty.dtype.is_float()));
        let result = self.call(args, &access.table, move |[x, indices, updates]| match kind {
            (true, true) => D::float_select_assign(x, at, indices, updates, update),
            (true, false) => D::int_select_assign(x, at, indices, updates, update),
            (false, true) => D::float_scatter(at, x, indices, updates, update),
            (false, false) => D::int_scatter(at, x, indices, updates, update),
        });
        self.restore(result, ty, &access)
    }

    /// Finds the first update that wins each element, and gathers it: burn's own scatter may drop
    /// NaN, and its backward pass credits updates that lost to another.
    fn scatter_extreme(
        &mut self,
        reduction: Reduction,
        updates: &Lazy,
        indices: &Lazy,
        axis: usize,
        ty: &Type,
    ) -> Lazy {
        let fixed = self.stop_gradient(updates);
        let best = self.combine(reduction, &fixed, indices, axis, ty);
        let (rival, nan) = (self.gather(&best, indices, axis), self.is_nan(&fixed));
        let level = self.compare(Compare::Eq, &fixed, &rival);
        let (count, ranks) = (updates.ty.count() as i64, ty.with_dtype(DType::I32));
        let flat = self.iota(0, &Type::new(DType::I32, [updates.ty.count()]));
        let position = self.reshape(&flat, &updates.ty.shape);
        // NaN ranks before every number.
        let early = self.binary(Binary::Sub, &position, &position.filled(count));
        let rank = self.select(&level, &position, &position.filled(count));
        let rank = self.select(&nan, &early, &rank);
        let first = self.combine(Reduction::Min, &rank, indices, axis, &ranks);
        let won = self.compare(Compare::Lt, &first, &first.filled(count));
        let lost = self.unary(Unary::Not, &won);
        let first = self.select(&lost, &first.filled(0.0), &first);
        let winner = self.binary(Binary::Rem, &first, &first.filled(count));
        self.assume_below(&winner, updates.ty.count());
        let [updates, winner] = [updates, &winner].map(|x| self.reshape(x, &[x.ty.count()]));
        let values = self.gather(&updates, &winner, 0);
        let values = self.reshape(&values, &ty.shape);
        self.select(&lost, &values.filled(scalar::identity(reduction, ty.dtype)), &values)
    }

    /// Indices that are safe to use on an axis of `table`, and where they were not, unless a bad one
    /// stops the run before it is used.
    fn checked(&mut self, indices: &Lazy, table: &Type, axis: usize) -> (Lazy, Option<Lazy>) {
        let len = table.shape[axis];
        let indices = self.cast(indices, countable(indices.ty.dtype));
        if self.is_below(&indices, len) {
            return (indices, None);
        }
        let core = indices.core();
        let slot = self.tensor(&core, &Boundary::Portable.shape(&core.ty));
        self.line(Action::Check(Check { len, shows: table.dtype.is_float() }), &[slot], &[]);
        if self.target.is_host {
            self.assume_below(&indices, len);
            return (indices, None);
        }
        let zero = indices.filled(0.0);
        let low = self.compare(Compare::Lt, &indices, &zero);
        let high = self.compare(Compare::Le, &indices.filled(len as i64), &indices);
        let bad = self.binary(Binary::Or, &low, &high);
        let safe = self.select(&bad, &zero, &indices);
        self.assume_below(&safe, len);
        (safe, Some(bad))
    }

    /// Floats become NaN where their index was bad. Multiplying makes their derivatives NaN too.
    fn spoil(&mut self, x: Lazy, bad: Option<Lazy>) -> Lazy {
        let Some(bad) = bad.filter(|_| x.ty.dtype.is_float()) else { return x };
        let factor = self.select(&bad, &x.filled(f64::NAN), &x.filled(1.0));
        self.binary(Binary::Mul, &x, &factor)
    }

    fn index_tensor(&mut self, indices: &Lazy, access: &Access) -> Slot {
        let indices = self.permute(&indices.repeated(&access.indices), &access.order);
        let flat = [indices.ty.count()];
        self.tensor(&indices, if access.whole_slices { &flat } else { &access.picked })
    }

    /// The value of type `ty` that a call left in `slot`, with its axes in the order of `access`.
    fn restore(&mut self, slot: Slot, ty: &Type, access: &Access) -> Lazy {
        let shape: Shape = access.order.iter().map(|&axis| ty.shape[axis]).collect();
        self.unpermute(&Lazy::dense(slot, Type::new(ty.dtype, shape)), &access.order)
    }
}

/// How one burn call relates a table to the elements that indices pick from it.
struct Access {
    /// The order into which all three are permuted.
    order: Axes,
    /// The shapes in which burn sees the table and the picked elements, and their indexed axis.
    table: Shape,
    picked: Shape,
    axis: usize,
    /// The shape to which the indices are written out, before they are permuted.
    indices: Shape,
    /// Whether one vector of indices serves all the other axes.
    whole_slices: bool,
}

impl Access {
    /// `varying` is the compact shape of the indices.
    fn new(table: &Type, varying: &[usize], picked: &Type, axis: usize) -> Self {
        // burn cannot share a table along an axis, so such axes join the indexed one.
        let listed = |&at: &usize| at == axis || table.shape[at] < picked.shape[at];
        let all = 0..table.rank();
        let whole_slices = all.clone().all(|at| listed(&at) || varying[at] == 1);
        let indices =
            all.clone().map(|at| if whole_slices && !listed(&at) { 1 } else { picked.shape[at] });
        let list: Axes = all.clone().filter(listed).collect();
        let before: Axes = (0..axis).filter(|at| !listed(at)).collect();
        let after: Axes = (axis..table.rank()).filter(|at| !listed(at)).collect();
        let plain = list.len() == 1 && table.rank() <= MAX_RANK;
        let shape = |ty: &Type| -> Shape {
            let size = |axes: &Axes| axes.iter().map(|&at| ty.shape[at]).product();
            if plain { ty.shape.clone() } else { [&before, &list, &after].map(size)[..].into() }
        };
        Self {
            order: [&before[..], &list, &after].concat().into(),
            table: shape(table),
            picked: shape(picked),
            axis: if plain { axis } else { 1 },
            indices: indices.collect(),
            whole_slices,
        }
    }
}
