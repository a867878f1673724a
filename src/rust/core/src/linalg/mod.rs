//! Linear algebra: vectors, dense blocks, sparse rows, and the multifrontal factor with its inverse.

mod blocked;
pub mod dense;
pub mod least_distance;
pub mod multifrontal;
pub mod nonnegative;
pub mod panel;
pub mod sparse;
pub mod sparse_algebra;
pub mod vector;
