//! Linear algebra: vectors, sparse rows, and the multifrontal factor with its inverse.

pub mod multifrontal;
pub mod sparse;
pub mod sparse_algebra;
pub mod vector;
