//! Generalised smoothing splines (Prvan and Osborne 2004) whose system has rates to estimate.
//!
//! A point of the search holds a coordinate for each rate (`rates.rs`) and then one for lambda
//! (`marginal.rs`).

mod bootstrap;
mod curve;
mod fit;
mod marginal;
mod newton;
mod observations;
mod paths;
mod profile;
mod rates;
mod starts;

pub use bootstrap::ForcingTest;
pub use curve::{Curves, Request};
pub use fit::{fit, KineticFit};
pub use marginal::{Marginal, Problem};
pub use observations::Observations;
pub use profile::Profiler;
pub use rates::Rate;
