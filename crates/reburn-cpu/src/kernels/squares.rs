//! Moves [squares](reburn_plan::winograd) and filters to their sixteen points, and back.
//!
//! Along one axis, features `y` come from pixels `d` and a filter `g` as
//!
//! ```text
//! m = (d₀ − d₂, d₁ + d₂, d₂ − d₁, d₁ − d₃) · (g₀, (g₀ + g₁ + g₂) / 2, (g₀ − g₁ + g₂) / 2, g₂)
//! y = (m₀ + m₁ + m₂, m₁ − m₂ − m₃)
//! ```
//!
//! The filter's gradient takes the transposes of the last two maps. Vectors run along the channels.

use super::simd::Vector;

/// An image or its features, without the channels.
#[derive(Clone, Copy)]
pub struct Grid {
    pub lens: [usize; 2],
    pub strides: [isize; 2],
}

/// `N` by `N` runs of channels.
pub type Runs<T, const N: usize> = [[*mut T; N]; N];

impl Grid {
    /// The runs from `corner` on. Those that lie beyond the grid are all `outside`.
    #[inline(always)]
    pub fn runs<T, const N: usize>(
        &self,
        start: *mut T,
        corner: [isize; 2],
        outside: *mut T,
    ) -> Runs<T, N> {
        let mut runs = [[outside; N]; N];
        for (row, i) in runs.iter_mut().zip(corner[0]..) {
            for (run, j) in row.iter_mut().zip(corner[1]..) {
                if i.cast_unsigned() < self.lens[0] && j.cast_unsigned() < self.lens[1] {
                    *run = start.wrapping_offset(i * self.strides[0] + j * self.strides[1]);
                }
            }
        }
        runs
    }
}

/// A linear map along one axis.
pub trait Map<const FROM: usize, const TO: usize> {
    fn apply<V: Vector>(x: [V; FROM]) -> [V; TO];
}

/// Pixels to points.
pub struct Pixels;
/// Points to features, and its transpose.
pub struct Features;
/// A filter to points, and its transpose.
pub struct Filter;

impl Map<4, 4> for Pixels {
    #[inline(always)]
    fn apply<V: Vector>([a, b, c, d]: [V; 4]) -> [V; 4] {
        [a - c, b + c, c - b, b - d]
    }
}

impl Map<4, 2> for Features {
    #[inline(always)]
    fn apply<V: Vector>([a, b, c, d]: [V; 4]) -> [V; 2] {
        [a + b + c, b - c - d]
    }
}

impl Map<2, 4> for Features {
    #[inline(always)]
    fn apply<V: Vector>([a, b]: [V; 2]) -> [V; 4] {
        [a, a + b, a - b, b.neg()]
    }
}

impl Map<3, 4> for Filter {
    #[inline(always)]
    fn apply<V: Vector>([a, b, c]: [V; 3]) -> [V; 4] {
        [a, (a + c + b) * V::of(0.5), (a + c - b) * V::of(0.5), c]
    }
}

impl Map<4, 3> for Filter {
    #[inline(always)]
    fn apply<V: Vector>([a, b, c, d]: [V; 4]) -> [V; 3] {
        let mean = (b + c) * V::of(0.5);
        [a + mean, (b - c) * V::of(0.5), mean + d]
    }
}

/// The map along both axes.
#[inline(always)]
fn both_ways<V: Vector, M: Map<FROM, TO>, const FROM: usize, const TO: usize>(
    x: [[V; FROM]; FROM],
) -> [[V; TO]; TO] {
    let mut columns = [[x[0][0]; FROM]; TO];
    for (i, row) in x.into_iter().enumerate() {
        for (column, value) in columns.iter_mut().zip(M::apply(row)) {
            column[i] = value;
        }
    }
    let mut y = [[x[0][0]; TO]; TO];
    for (j, column) in columns.into_iter().enumerate() {
        for (row, value) in y.iter_mut().zip(M::apply(column)) {
            row[j] = value;
        }
    }
    y
}

/// Sixteen runs of whole vectors, `pitch` elements apart.
#[derive(Clone, Copy)]
pub struct Points<T> {
    pub start: *mut T,
    pub pitch: usize,
}

impl<T> Points<T> {
    /// The same, so many elements further along each run.
    #[inline(always)]
    pub fn skip(self, elements: usize) -> Self {
        Self { start: self.start.wrapping_add(elements), ..self }
    }

    #[inline(always)]
    pub fn at(&self, point: usize) -> *mut T {
        self.start.wrapping_add(point * self.pitch)
    }
}

/// Brings `len` channels to the points. The last vector is filled up with zeros.
#[inline(always)]
pub unsafe fn spread<V: Vector, M: Map<N, 4>, const N: usize>(
    from: &Runs<V::Elem, N>,
    to: Points<V::Elem>,
    len: usize,
) {
    #[inline(always)]
    unsafe fn vector<V: Vector, M: Map<N, 4>, const N: usize>(
        from: &Runs<V::Elem, N>,
        to: &Points<V::Elem>,
        (at, lanes): (usize, usize),
    ) {
        let mut x = [[V::of(0.0); N]; N];
        // SAFETY: the caller's contract.
        unsafe {
            for (x, run) in x.as_flattened_mut().iter_mut().zip(from.as_flattened()) {
                *x = load(run.add(at), lanes);
            }
            for (point, value) in both_ways::<V, M, N, 4>(x).as_flattened().iter().enumerate() {
                value.store(to.at(point).add(at));
            }
        }
    }
    // SAFETY: the caller's contract.
    unsafe {
        for index in 0..len / V::LANES {
            vector::<V, M, N>(from, &to, (index * V::LANES, V::LANES));
        }
        if !len.is_multiple_of(V::LANES) {
            vector::<V, M, N>(from, &to, (len - len % V::LANES, len % V::LANES));
        }
    }
}

/// Brings `len` channels back from the points. With `add`, they are added to what is there.
#[inline(always)]
pub unsafe fn collect<V: Vector, M: Map<4, N>, const N: usize>(
    from: Points<V::Elem>,
    to: &Runs<V::Elem, N>,
    len: usize,
    add: bool,
) {
    #[inline(always)]
    unsafe fn vector<V: Vector, M: Map<4, N>, const N: usize>(
        from: &Points<V::Elem>,
        to: &Runs<V::Elem, N>,
        (at, lanes): (usize, usize),
        add: bool,
    ) {
        let mut x = [[V::of(0.0); 4]; 4];
        // SAFETY: the caller's contract.
        unsafe {
            for (point, x) in x.as_flattened_mut().iter_mut().enumerate() {
                *x = V::load(from.at(point).add(at));
            }
            let y = both_ways::<V, M, 4, N>(x);
            for (&value, run) in y.as_flattened().iter().zip(to.as_flattened()) {
                let sum = if add { value + load(run.add(at), lanes) } else { value };
                if lanes == V::LANES {
                    sum.store(run.add(at));
                } else {
                    sum.store_part(run.add(at), lanes);
                }
            }
        }
    }
    // SAFETY: the caller's contract.
    unsafe {
        for index in 0..len / V::LANES {
            vector::<V, M, N>(&from, to, (index * V::LANES, V::LANES), add);
        }
        if !len.is_multiple_of(V::LANES) {
            vector::<V, M, N>(&from, to, (len - len % V::LANES, len % V::LANES), add);
        }
    }
}

#[inline(always)]
unsafe fn load<V: Vector>(from: *const V::Elem, lanes: usize) -> V {
    // SAFETY: the caller's contract.
    unsafe { if lanes == V::LANES { V::load(from) } else { V::load_part(from, lanes) } }
}
