//! Generalised smoothing splines (Prvan and Osborne 2004) whose system has rates to estimate.
//!
//! A point of a search holds a coordinate for each parameter of the `Problem`, and then one for
//! lambda. Two likelihoods are a `Surface` over such points. `Marginal` serves series that share
//! their rates and have errors of one variance, and is quick enough for a global search. `Laplace`
//! starts from its result, and serves every other model series by series.

mod bootstrap;
mod curve;
mod derived;
mod endpoints;
mod equivalents;
mod errors;
mod expansion;
mod fit;
mod innovations;
mod laplace;
mod marginal;
mod mode;
mod newton;
mod observations;
mod parameter;
mod paths;
mod penalised;
mod population;
mod problem;
mod profile;
mod report;
mod sensitivity;
mod series;
mod shared;
mod solution;
mod squares;
mod starts;
mod surface;

pub use bootstrap::{test_forcing, ForcingTest};
pub use curve::{Case, Curves, Request};
pub use derived::{Amounts, Derived};
pub use endpoints::{Course, Endpoint};
pub use errors::{Errors, PowerChoice};
pub use fit::{fit, Estimate, KineticFit, OwnRates};
pub use marginal::Marginal;
pub use newton::Misfit;
pub use observations::{Observations, Treatment};
pub use parameter::Parameter;
pub use problem::{Output, Problem};
pub use profile::{Cutoff, Profiler};
pub use solution::{Dose, Regimen};
