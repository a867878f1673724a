//! Responses that are not Gaussian, for any solver.
//!
//! With `eta` the linear predictor, `phi` the dispersion, and `u` the effects at their mode, the
//! Laplace approximation to minus twice the restricted log-likelihood is
//!
//! ```text
//! (sum deviance + |D u|^2) / phi + sum saturated + log det C - log det D'D - p log(2 pi phi),
//! ```
//!
//! where `C` is the matrix of a Gaussian model with the *working* weights, and `p` counts the fixed
//! effects. A [`Family`] describes one row, `observations` all of them, `mode` reweights until the
//! effects settle, `laplace` evaluates the sum above, and `search` maximises it from the `starts`.

mod binomial;
mod conjugate;
mod gamma;
mod laplace;
mod log_gaussian;
mod log_variance;
mod mode;
mod negative_binomial;
mod newton;
mod observations;
mod poisson;
mod search;
mod shape;
mod solver;
mod starts;
mod stirling;
mod student;
mod tail;

pub use binomial::{Binomial, Link};
pub use conjugate::near_mode;
pub use gamma::Gamma;
pub use laplace::Laplace;
pub use log_gaussian::LogGaussian;
pub use log_variance::LogVariance;
pub use mode::{find_mode, Mode, Precision, Solved};
pub use negative_binomial::NegativeBinomial;
pub use newton::{descend, Slopes};
pub use observations::{Data, Observations, Working};
pub use poisson::Poisson;
pub use search::{estimate, Fitted};
pub use solver::{Maxima, Point, Solver};
pub use student::Student;

/// One observation. Its weight is a precision where there is a dispersion, and otherwise a count.
#[derive(Clone, Copy)]
pub struct Datum {
    pub y: f64,
    pub weight: f64,
}

/// The parameters of a family besides its mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub dispersion: f64,
    /// One over `theta`, or over the degrees of freedom. Zero is the Poisson or Gaussian limit.
    pub tail: f64,
}

/// The likelihood of one row near a value of `eta`. All are times the dispersion.
#[derive(Clone, Copy)]
pub struct Row {
    pub deviance: f64,
    /// The derivative of the log-likelihood.
    pub score: f64,
    /// Minus the second derivative or, where that is negative, a stand-in that is not.
    pub weight: f64,
    /// The derivative of the weight.
    pub slope: f64,
    /// The expected weight.
    pub information: f64,
}

/// The weights in the determinant of the Laplace approximation.
#[derive(Clone, Copy, PartialEq)]
pub enum Curvature {
    /// Observed and expected are the same.
    Canonical,
    Observed,
    /// They must not depend on `eta`, which is then in the units of the response.
    Expected,
}

/// How the dispersion is found.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    One,
    Likelihood,
    /// From Pearson's statistic, for a quasi-likelihood.
    Pearson,
}

/// For an estimated tail: a value that is neither negligible nor dominant, and the greatest.
#[derive(Clone, Copy)]
pub struct TailRange {
    pub unit: f64,
    pub most: f64,
}

pub trait Family: Sync {
    fn row(&self, datum: Datum, eta: f64, shape: Shape) -> Row;

    /// Minus twice the log-likelihood of a row whose deviance is zero.
    fn saturated(&self, datum: Datum, shape: Shape) -> f64;

    /// A linear predictor near the data, and the shape that goes with it.
    fn start(&self, data: &Data) -> (Vec<f64>, Shape);

    fn curvature(&self) -> Curvature;

    /// What the Laplace deviance lacks, on average, for each squared leverage.
    fn shortfall(&self, _: Shape) -> f64 {
        0.0
    }

    fn scale(&self) -> Scale {
        Scale::One
    }

    fn tail_range(&self, _data: &Data) -> Option<TailRange> {
        None
    }

    /// Where the weight of a row is a stand-in, what it exceeds the observed one by.
    fn surplus(&self, _datum: Datum, _eta: f64) -> f64 {
        0.0
    }

    /// One if this response is likeliest at `eta = -inf`, minus one if at `+inf`, and otherwise zero.
    fn edge(&self, _y: f64) -> f64 {
        0.0
    }
}

#[cfg(test)]
mod tests;
