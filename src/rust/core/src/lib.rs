//! The mathematics of mixspline, with no dependency on R.

pub mod basis;
pub mod brent;

pub mod curve;

pub mod detail;

pub mod error;

pub mod inference;
pub mod kinetics;

pub mod ode;

pub mod mixed;
pub mod penalty;

pub mod qr;

pub mod random;

pub mod runtime;

pub mod simd;

pub mod sparse;

pub mod smoother;

pub mod search;

pub mod sort;
