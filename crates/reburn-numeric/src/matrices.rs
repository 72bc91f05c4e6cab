//! Slices as matrices, and the room that kernels work in.

use faer::dyn_stack::{MemBuffer, StackReq};
use faer::{MatMut, MatRef, Par};
use realfft::num_traits::Float;

/// How each matrix of an operand is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Its rows and columns.
    pub shape: [usize; 2],
    /// Whether columns are consecutive, and not rows.
    pub column_major: bool,
}

/// Matrices, one after another.
pub type Operand<'a, T> = (Layout, &'a [T]);

/// The allocator refused a kernel's scratch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    /// The size that was asked for.
    pub bytes: usize,
}

pub(crate) type Outcome = Result<(), OutOfMemory>;

pub(crate) trait Real: faer::traits::RealField + Float {}
impl Real for f32 {}
impl Real for f64 {}

impl Layout {
    pub(crate) fn len(self) -> usize {
        self.shape[0] * self.shape[1]
    }
}

/// One run of a kernel.
pub(crate) struct Call<'a, 'b, T> {
    operands: &'a [Operand<'a, T>],
    results: &'a mut [&'b mut [T]],
    /// The number of matrices in each operand and result.
    pub count: usize,
    pub par: Par,
}

impl<'a, 'b, T: Real> Call<'a, 'b, T> {
    pub fn new(
        operands: &'a [Operand<'a, T>],
        results: &'a mut [&'b mut [T]],
        threads: usize,
    ) -> Self {
        let count = operands[0].1.len() / operands[0].0.len();
        let par = if threads > 1 { Par::rayon(threads) } else { Par::Seq };
        Self { operands, results, count, par }
    }

    /// The shape of the first operand.
    pub fn shape(&self) -> [usize; 2] {
        self.operands[0].0.shape
    }

    pub fn result_count(&self) -> usize {
        self.results.len()
    }

    /// The elements of an operand's matrix, as they are stored.
    pub fn elements(&self, operand: usize, index: usize) -> &'a [T] {
        let (layout, data) = self.operands[operand];
        &data[index * layout.len()..][..layout.len()]
    }

    pub fn operand(&self, operand: usize, index: usize) -> MatRef<'a, T> {
        let (Layout { shape: [rows, columns], column_major }, _) = self.operands[operand];
        let elements = self.elements(operand, index);
        if column_major {
            MatRef::from_column_major_slice(elements, rows, columns)
        } else {
            MatRef::from_row_major_slice(elements, rows, columns)
        }
    }

    pub fn result(&mut self, result: usize, index: usize) -> &mut [T] {
        let len = self.results[result].len() / self.count;
        &mut self.results[result][index * len..][..len]
    }

    /// Makes every result of one matrix NaN.
    pub fn fail(&mut self, index: usize) {
        (0..self.results.len()).for_each(|result| self.result(result, index).fill(T::nan()));
    }
}

/// Row-major elements as a matrix with so many columns.
pub(crate) fn by_rows<T>(elements: &mut [T], columns: usize) -> MatMut<'_, T> {
    let rows = elements.len() / columns;
    MatMut::from_row_major_slice_mut(elements, rows, columns)
}

/// Visits each position of a matrix in squares, so that neither layout leaves the cache.
#[inline]
pub(crate) fn in_squares([rows, columns]: [usize; 2], mut visit: impl FnMut(usize, usize)) {
    const SIDE: usize = 16;
    for top in (0..rows).step_by(SIDE) {
        for left in (0..columns).step_by(SIDE) {
            for row in top..rows.min(top + SIDE) {
                (left..columns.min(left + SIDE)).for_each(|column| visit(row, column));
            }
        }
    }
}

/// Writes a matrix in row-major order.
pub(crate) fn copy<T: Real>(to: &mut [T], from: MatRef<'_, T>) {
    let (rows, columns) = from.shape();
    match from.try_as_row_major() {
        Some(from) => {
            let lines = to.chunks_exact_mut(columns).zip(from.row_iter());
            lines.for_each(|(to, row)| to.copy_from_slice(row.as_slice()));
        }
        None => in_squares([rows, columns], |i, j| to[i * columns + j] = from[(i, j)]),
    }
}

pub(crate) fn is_finite<T: Real>(elements: &[T]) -> bool {
    elements.iter().fold(true, |all, x| all & x.is_finite())
}

pub(crate) fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut elements = Vec::new();
    let refused = |_| OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) };
    elements.try_reserve_exact(len).map_err(refused)?;
    elements.resize(len, T::default());
    Ok(elements)
}

pub(crate) fn scratch(request: StackReq) -> Result<MemBuffer, OutOfMemory> {
    MemBuffer::try_new(request).map_err(|_| OutOfMemory { bytes: request.size_bytes() })
}
