//! Copies blocks of a product's factors to where the cache holds them whole, in the order in which
//! register tiles read them.

use super::simd::{Isa, Vector};
use super::transpose::{SIDE, square};

/// A band whose rows are neighbours in memory keeps this many side by side: one register tile's.
pub const GROUP: usize = 6;

/// Terms that lie a page apart share a set of the first-level cache, which has this many ways.
const AT_ONCE: usize = 8;

/// Whether these offsets on one side of a table count up by one.
#[inline(always)]
fn is_run(offsets: &[[isize; 2]], side: usize) -> bool {
    offsets.windows(2).all(|pair| pair[1][side] == pair[0][side] + 1)
}

/// Copies these rows and terms of `a` to `band`, each row to its offset in `packed`.
pub unsafe fn rows<T: Copy>(a: *const T, [rows, terms, packed]: [&[[isize; 2]]; 3], band: *mut T) {
    // SAFETY: the caller's contract, and a band has so few rows that they fit its room.
    unsafe {
        if is_run(terms, 0) {
            for (&[from, _], &[to, _]) in rows.iter().zip(packed) {
                band.offset(to).copy_from_nonoverlapping(a.offset(from + terms[0][0]), terms.len());
            }
            return;
        }
        for (index, terms) in terms.chunks(AT_ONCE).enumerate() {
            for (&[from, _], &[to, _]) in rows.iter().zip(packed) {
                let (from, to) = (a.offset(from), band.offset(to).add(index * AT_ONCE));
                for (place, &[term, _]) in terms.iter().enumerate() {
                    *to.add(place) = *from.offset(term);
                }
            }
        }
    }
}

/// Like [`rows`], but each [`GROUP`] of rows has its elements of one term side by side.
pub unsafe fn groups<T: Copy>(
    a: *const T,
    [rows, terms, packed]: [&[[isize; 2]]; 3],
    band: *mut T,
) {
    let whole = is_run(rows, 0);
    for (index, terms) in terms.chunks(AT_ONCE).enumerate() {
        for (rows, packed) in rows.chunks(GROUP).zip(packed.chunks(GROUP)) {
            // SAFETY: the caller's contract, and the band's room holds a whole last group.
            unsafe {
                let to = band.offset(packed[0][0]).add(index * AT_ONCE * GROUP);
                if rows.len() == GROUP && (whole || is_run(rows, 0)) {
                    for (place, &[term, _]) in terms.iter().enumerate() {
                        let from = a.offset(rows[0][0] + term).cast::<[T; GROUP]>();
                        *to.cast::<[T; GROUP]>().add(place) = *from;
                    }
                    continue;
                }
                for (row, &[from, _]) in rows.iter().enumerate() {
                    for (place, &[term, _]) in terms.iter().enumerate() {
                        *to.add(place * GROUP + row) = *a.offset(from + term);
                    }
                }
            }
        }
    }
}

/// Some terms of some columns of `b`, and their room. The last vector in it ends with the last
/// column, so it may repeat some of the one before. A lone one is filled up with zeros.
#[derive(Clone, Copy)]
pub struct Panel<'a, T> {
    pub b: *const T,
    /// The second of each pair is an offset in `b`.
    pub terms: &'a [[isize; 2]],
    pub width: usize,
    pub room: *mut T,
    /// The elements from one term to the next in the room.
    pub pitch: usize,
}

/// Copies a panel whose columns are neighbours.
pub unsafe fn columns<V: Vector>(panel: Panel<V::Elem>) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract.
        move || unsafe {
            let Panel { b, terms, width, room, pitch } = panel;
            let whole = (width - 1) / V::LANES;
            for (index, &[_, from]) in terms.iter().enumerate() {
                let (from, to) = (b.offset(from), room.add(index * pitch));
                for vector in (0..3).filter(|&vector| vector < whole) {
                    V::load(from.add(vector * V::LANES)).store(to.add(vector * V::LANES));
                }
                let end = if width < V::LANES {
                    V::load_part(from, width)
                } else {
                    V::load(from.add(width - V::LANES))
                };
                end.store(to.add(whole * V::LANES));
            }
        },
    );
}

/// Copies a panel whose columns lie `stride` apart, in squares wherever its terms are neighbours.
pub unsafe fn transposed<V: Vector>(panel: Panel<V::Elem>, stride: isize) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract. The last square along an axis steps back to end with it.
        move || unsafe {
            let Panel { b, terms, width, room, pitch } = panel;
            if width < V::LANES {
                (0..terms.len()).for_each(|term| V::of(0.0).store(room.add(term * pitch)));
            }
            // Each run of columns, with its place in the room.
            let whole = width - width % V::LANES;
            let last = if whole == width { width } else { width.saturating_sub(V::LANES) };
            let neighbours = is_run(terms, 1);
            for (columns, place) in [(0..whole, 0), (last..width, whole)] {
                let (from, count) =
                    (b.wrapping_offset(columns.start as isize * stride), columns.len());
                let (across, along) = (count.min(SIDE), terms.len().min(SIDE));
                for column in (0..count).step_by(SIDE) {
                    let column = column.min(count - across);
                    let from = from.offset(column as isize * stride);
                    for term in (0..terms.len()).step_by(SIDE) {
                        let term = term.min(terms.len() - along);
                        let (own, to) =
                            (&terms[term..term + along], room.add(term * pitch + place + column));
                        if across == SIDE && along == SIDE && (neighbours || is_run(own, 1)) {
                            square::<V>(from.offset(own[0][1]), stride, to, pitch as isize);
                            continue;
                        }
                        for (j, &[_, offset]) in own.iter().enumerate() {
                            for i in 0..across {
                                *to.add(j * pitch + i) = *from.offset(i as isize * stride + offset);
                            }
                        }
                    }
                }
            }
        },
    );
}
