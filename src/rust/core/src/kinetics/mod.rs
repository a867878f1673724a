//! Generalised smoothing splines (Prvan and Osborne 2004) whose system has rates to estimate.
//!
//! A point of the search holds a coordinate for each rate (`rates.rs`) and then one for lambda
//! (`criterion.rs`).

mod bootstrap;
mod criterion;
mod curve;
mod data;
mod fit;
mod newton;
mod paths;
mod profile;
mod rates;
mod search;

pub use bootstrap::ForcingTest;
pub use criterion::{Criterion, Problem};
pub use curve::{Curves, Request};
pub use data::Data;
pub use fit::{fit, Fit};
pub use profile::Profiler;
pub use rates::Rate;
