//! Residual variances that follow a function, for any solver.
//!
//! With `eta_i` the log variance of row i, `e` the residuals, `R` their covariance and `H` the hat
//! matrix, the restricted log-likelihood has the derivative
//!
//! ```text
//! d l / d eta_i = (e_i (R^-1 e)_i - (1 - H_ii)) / 2.
//! ```
//!
//! For independent rows that is the score of a squared residual on `1 - H_ii` degrees of freedom.
//! `power` fits a power of the mean to such squares, and `family::LogVariance` any mixed model.
//! The mean and the variance are fitted in turn. `ascent` chooses the steps of a curve, and
//! `acceleration` those of a power, which also follows the mean and so climbs no one function.

mod acceleration;
mod ascent;
mod power;

pub use acceleration::accelerated;
pub use ascent::{uphill, Visit};
pub use power::{MeanPower, PowerFit, Squares};
