//! The Fourier transform of real signals along an axis, and its inverse.

use reburn_numeric::Kernel;

use crate::{Compare, Graph, Value, rely};

impl Graph {
    /// The real and the imaginary parts of the first `len / 2 + 1` bins. The signal is first cut or
    /// padded to `len`, which is one or more.
    pub fn rfft(&mut self, x: Value, axis: usize, len: usize) -> [Value; 2] {
        let (dtype, rank) = (self.dtype(x), self.ty(x).rank());
        let signal = self.as_last(x, axis, len);
        let signal = self.insert_axis(signal, rank - 1);
        let pairs = self.numeric(Kernel::Fourier, &[signal])[0];
        let shape = [&self.shape(pairs)[..rank - 1], &[len / 2 + 1, 2]].concat();
        let pairs = self.reshape(pairs, &shape);
        [0, 1].map(|part| {
            let part = self.narrow(pairs, rank, part..part + 1);
            let part = self.remove_axis(part, rank);
            let part = self.move_axis(part, rank - 1, axis);
            self.cast(part, dtype)
        })
    }

    /// The signal of `len` numbers with these bins, which are first cut or padded to `len / 2 + 1`.
    /// The imaginary part of a bin that is its own mirror image is ignored.
    pub fn irfft(&mut self, parts: [Value; 2], axis: usize, len: usize) -> Value {
        let (dtype, rank, bins) = (self.dtype(parts[0]), self.ty(parts[0]).rank(), len / 2 + 1);
        let parts = parts.map(|part| {
            let part = self.as_last(part, axis, bins);
            self.insert_axis(part, rank)
        });
        let pairs = self.concat(&parts, rank);
        let shape = [&self.shape(pairs)[..rank - 1], &[1, 2 * bins]].concat();
        let pairs = self.reshape(pairs, &shape);

        // Each bin stands for its mirror image too.
        let at = self.positions(1, [1, 2 * bins], pairs);
        let (is_first, is_inner) = (
            self.is(at, Compare::Lt, 2.0),
            self.is(at, Compare::Lt, len.next_multiple_of(2) as f64),
        );
        let once = self.fill(1.0 / len as f64, self.single([1, 2 * bins], pairs));
        let weights = self.mask_fill(once, is_inner, 2.0 / len as f64);
        let weights = self.select(is_first, once, weights);
        let pairs = self.mul(pairs, weights);
        let signal = self.numeric(Kernel::FourierTransposed(len), &[pairs])[0];
        let signal = self.remove_axis(signal, rank - 1);
        let signal = self.move_axis(signal, rank - 1, axis);
        self.cast(signal, dtype)
    }

    /// `x` in full precision, with one axis moved to the end, and cut or padded to `len`.
    fn as_last(&mut self, x: Value, axis: usize, len: usize) -> Value {
        rely::on_lengths([self.shape(x)[axis], len]);
        let kept = self.shape(x)[axis].min(len);
        let x = self.narrow(x, axis, 0..kept);
        let x = self.widened(x);
        let x = self.pad_axis(x, axis, 0, len - kept);
        self.move_axis(x, axis, self.ty(x).rank() - 1)
    }
}
