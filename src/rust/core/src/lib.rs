//! The mathematics of mixspline, with no dependency on R.
//!
//! A folder uses only those that come before it here.

pub mod error;

pub mod numeric;

pub mod linalg;

pub mod process;

pub mod spline;

pub mod search;

pub mod family;

pub mod variance;

pub mod smoother;

pub mod mixed;

pub mod kinetics;

pub mod inference;

pub mod assumptions;
