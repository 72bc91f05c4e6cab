//! Builder methods on the last two axes.

use crate::{Binary, Compare, DType, Graph, Shape, Type, Value};

/// The rows and columns of a shape's matrices.
pub(super) fn sides(shape: &[usize]) -> [usize; 2] {
    *shape.last_chunk().expect("matrices have two axes")
}

/// The distance from one to the next number.
pub(super) fn epsilon(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::EPSILON } else { f64::from(f32::EPSILON) }
}

/// Some elements of a matrix.
#[derive(Clone, Copy)]
pub(super) enum Band {
    Below,
    Lower,
    Diagonal,
    Upper,
    Above,
}

impl Graph {
    pub(super) fn sides(&self, x: Value) -> [usize; 2] {
        sides(self.shape(x))
    }

    /// The numbers of the axes of rows and of columns.
    pub(super) fn matrix_axes(&self, x: Value) -> [usize; 2] {
        [self.ty(x).rank() - 2, self.ty(x).rank() - 1]
    }

    /// The earlier axes that these values broadcast to.
    pub(super) fn common_batch(&self, values: &[Value]) -> Shape {
        let len = |axis| values.iter().map(|&x| self.shape(x)[axis]).find(|&len| len != 1);
        (0..self.matrix_axes(values[0])[0]).map(|axis| len(axis).unwrap_or(1)).collect()
    }

    pub(super) fn with_batch(&mut self, x: Value, batch: &[usize]) -> Value {
        self.broadcast(x, &[batch, &self.sides(x)].concat())
    }

    /// One matrix of this shape, in the rank and element type of `like`.
    pub(super) fn single(&self, sides: [usize; 2], like: Value) -> Type {
        let ones = vec![1; self.matrix_axes(like)[0]];
        Type::new(self.dtype(like), [&ones[..], &sides].concat())
    }

    pub(super) fn transposed(&mut self, x: Value) -> Value {
        let [rows, columns] = self.matrix_axes(x);
        self.move_axis(x, columns, rows)
    }

    /// `aᵀ b`.
    pub(super) fn inner(&mut self, a: Value, b: Value) -> Value {
        let a = self.transposed(a);
        self.matmul(a, b)
    }

    /// `a bᵀ`.
    pub(super) fn outer(&mut self, a: Value, b: Value) -> Value {
        let b = self.transposed(b);
        self.matmul(a, b)
    }

    /// `a - b c`.
    pub(super) fn minus_product(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.matmul(b, c);
        self.sub(a, product)
    }

    /// The symmetric part with `Add`, and the other with `Sub`.
    pub(super) fn half(&mut self, op: Binary, x: Value) -> Value {
        let mirrored = self.transposed(x);
        let twice = self.binary(op, x, mirrored);
        self.scale(twice, 0.5)
    }

    pub(super) fn block(
        &mut self,
        x: Value,
        rows: std::ops::Range<usize>,
        columns: std::ops::Range<usize>,
    ) -> Value {
        let axes = self.matrix_axes(x);
        let x = self.narrow(x, axes[0], rows);
        self.narrow(x, axes[1], columns)
    }

    /// Each element's row, or with `axis` one its column.
    pub(super) fn positions(&mut self, axis: usize, sides: [usize; 2], like: Value) -> Value {
        self.iota(self.matrix_axes(like)[axis], self.single(sides, like).with_dtype(DType::I32))
    }

    pub(super) fn mask(&mut self, band: Band, sides: [usize; 2], like: Value) -> Value {
        let [row, column] = [0, 1].map(|axis| self.positions(axis, sides, like));
        match band {
            Band::Below => self.compare(Compare::Lt, column, row),
            Band::Lower => self.compare(Compare::Le, column, row),
            Band::Diagonal => self.compare(Compare::Eq, row, column),
            Band::Upper => self.compare(Compare::Le, row, column),
            Band::Above => self.compare(Compare::Lt, row, column),
        }
    }

    /// `x` in a band, and zero elsewhere.
    pub(super) fn band(&mut self, band: Band, x: Value) -> Value {
        let mask = self.mask(band, self.sides(x), x);
        self.keep(mask, x)
    }

    pub(super) fn identity(&mut self, sides: [usize; 2], like: Value) -> Value {
        let mask = self.mask(Band::Diagonal, sides, like);
        self.cast(mask, self.dtype(like))
    }

    /// The sum of each column, as a row.
    pub(super) fn column_sums(&mut self, x: Value) -> Value {
        self.sum(x, &self.matrix_axes(x)[..1])
    }

    /// The sum of the products of two matrices' elements.
    pub(super) fn dot(&mut self, a: Value, b: Value) -> Value {
        let products = self.mul(a, b);
        self.sum(products, &self.matrix_axes(products))
    }

    /// The product of a row's elements, of which there must be at least one.
    pub(super) fn row_product(&mut self, mut row: Value) -> Value {
        let axis = self.matrix_axes(row)[1];
        // A large element meets a small one if they are in order, which keeps the products in range.
        while let len @ 2.. = self.sides(row)[1] {
            let [left, middle, right] =
                [0..len / 2, len / 2..len.div_ceil(2), len.div_ceil(2)..len]
                    .map(|range| self.narrow(row, axis, range));
            let right = self.flip(right, &[axis]);
            let pairs = self.mul(left, right);
            row = if len % 2 == 0 { pairs } else { self.concat(&[pairs, middle], axis) };
        }
        row
    }

    /// Whether `x op scalar`.
    pub(super) fn is(&mut self, x: Value, op: Compare, scalar: f64) -> Value {
        let scalar = self.fill_like(scalar, x);
        self.compare(op, x, scalar)
    }

    /// `1 / x`, or zero where the mask holds. No derivative sees the elements there.
    pub(super) fn reciprocal_unless(&mut self, mask: Value, x: Value) -> Value {
        let safe = self.mask_fill(x, mask, 1.0);
        let reciprocal = self.unary(crate::Unary::Recip, safe);
        self.mask_fill(reciprocal, mask, 0.0)
    }

    /// `x`, in f32 if it is in half precision.
    pub(super) fn widened(&mut self, x: Value) -> Value {
        if self.dtype(x) == DType::F64 { x } else { self.cast(x, DType::F32) }
    }
}
