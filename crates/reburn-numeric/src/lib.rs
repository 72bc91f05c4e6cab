//! The factorisations and Fourier transforms behind [reburn](https://docs.rs/reburn).
//!
//! A [`Kernel`] maps matrices to matrices, and runs on any number of them that lie one after another
//! in a slice. Every engine calls the same two functions, so `faer` and `realfft` are compiled once.
//!
//! This crate is an implementation detail of `reburn-diff`, which pins its exact version.
//!
//! ```
//! use reburn_numeric::{Kernel, Layout, run_f64};
//!
//! let (layout, mut factor) = (Layout { shape: [2, 2], column_major: false }, [0.0; 4]);
//! run_f64(Kernel::Cholesky, &[(layout, &[4.0, 2.0, 2.0, 10.0])], &mut [&mut factor], 1)?;
//! assert_eq!(factor, [2.0, 1.0, 0.0, 3.0]);
//! # Ok::<(), reburn_numeric::OutOfMemory>(())
//! ```

mod fourier;
mod kernel;
mod lu;
mod matrices;
mod orthogonal;
mod triangular;

pub use kernel::{Kernel, Part};
pub use matrices::{Layout, Operand, OutOfMemory};

use self::matrices::{Call, Outcome, Real, zeros};

/// Runs a kernel on as many matrices as the operands hold, with up to `threads` threads for each.
///
/// The results are row-major, and must hold zeros beforehand.
///
/// # Errors
///
/// If the kernel's scratch cannot be allocated.
///
/// # Panics
///
/// If a matrix is empty, or the slices don't hold what [`Kernel::results`] says.
pub fn run_f64(
    kernel: Kernel,
    operands: &[Operand<'_, f64>],
    results: &mut [&mut [f64]],
    threads: usize,
) -> Outcome {
    let call = Call::new(operands, results, threads);
    match kernel {
        Kernel::Qr => orthogonal::qr(call),
        Kernel::Eigh | Kernel::Eigenvalues => orthogonal::eigh(call),
        Kernel::Svd | Kernel::SingularValues => orthogonal::svd(call),
        Kernel::Fourier => fourier::forward(call),
        Kernel::FourierTransposed(len) => fourier::transposed(call, len),
        _ => in_own_precision(kernel, call).expect("the other kernels take either precision"),
    }
}

/// [`run_f64`] in single precision. QR, the spectra and the Fourier transforms work in f64, and round once.
///
/// # Errors
///
/// If the kernel's scratch cannot be allocated.
pub fn run_f32(
    kernel: Kernel,
    operands: &[Operand<'_, f32>],
    results: &mut [&mut [f32]],
    threads: usize,
) -> Outcome {
    in_own_precision(kernel, Call::new(operands, results, threads))
        .unwrap_or_else(|| widened(kernel, operands[0], results, threads))
}

fn in_own_precision<T: Real>(kernel: Kernel, call: Call<'_, '_, T>) -> Option<Outcome> {
    Some(match kernel {
        Kernel::Cholesky => triangular::cholesky(call),
        Kernel::SolveTriangular { lower, unit } => triangular::solve(call, lower, unit),
        Kernel::Product(parts) => triangular::product(call, parts),
        Kernel::Lu => lu::factor(call),
        _ => return None,
    })
}

/// Converts a few matrices at a time.
fn widened(
    kernel: Kernel,
    (layout, data): Operand<'_, f32>,
    results: &mut [&mut [f32]],
    threads: usize,
) -> Outcome {
    /// Enough elements to pay for a kernel's scratch, and few enough to stay in cache.
    const ELEMENTS: usize = 8192;
    let count = data.len() / layout.len();
    let step = (ELEMENTS / layout.len()).clamp(1, count.max(1));
    for first in (0..count).step_by(step) {
        let end = count.min(first + step);
        let part = |len: usize| len / count * first..len / count * end;
        let mut operand = zeros(part(data.len()).len())?;
        operand.iter_mut().zip(&data[part(data.len())]).for_each(|(to, &x)| *to = f64::from(x));
        let wide = results.iter().map(|result| zeros(part(result.len()).len()));
        let mut wide = wide.collect::<Result<Vec<Vec<f64>>, _>>()?;
        let mut slices: Vec<_> = wide.iter_mut().map(Vec::as_mut_slice).collect();
        run_f64(kernel, &[(layout, &operand)], &mut slices, threads)?;
        for (result, wide) in results.iter_mut().zip(wide) {
            let part = part(result.len());
            result[part].iter_mut().zip(wide).for_each(|(to, x)| *to = x as f32);
        }
    }
    Ok(())
}
