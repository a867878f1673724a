//! Tools that know nothing of statistics: roots, minima, tail areas, sorting, draws and threads.

pub mod brent;
pub mod descent;
pub mod random;
pub mod runtime;
pub mod simd;
pub mod sort;
pub mod tails;
