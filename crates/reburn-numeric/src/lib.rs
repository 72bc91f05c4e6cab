//! Factorisations and Fourier transforms of slices, for the engines of reburn.
