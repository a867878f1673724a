//! From the data to the estimates, their covariance, and what the data leave open.

use super::laplace::Laplace;
use super::marginal::Marginal;
use super::newton::Point;
use super::observations::Observations;
use super::problem::Problem;
use super::profile::{Cutoff, Profiler};
use super::surface::Surface;
use super::{population, shared};
use crate::error::{Error, Result};
use nalgebra::DMatrix;

/// What it takes to return to a fit's likelihood.
#[derive(Clone, Default)]
pub struct Estimate {
    /// The estimate, and then other local maxima of the likelihood.
    pub points: Vec<Point>,
    /// Pairs of rates that can change places with no change in the fit, the faster first.
    pub swaps: Vec<[usize; 2]>,
    /// As `Laplace::new` takes them.
    pub lambda_unit: f64,
    pub departures: Vec<Vec<f64>>,
}

/// The rates of a series. Their error is `carry` times that of the typical rates for its
/// covariates, plus one of its own with this `covariance`. Both are over the free rates.
pub struct OwnRates {
    pub coordinates: Vec<f64>,
    pub carry: DMatrix<f64>,
    pub covariance: DMatrix<f64>,
}

#[derive(Default)]
pub struct KineticFit {
    pub estimate: Estimate,
    /// The coordinates of the rates in each other solution with the same fit.
    pub equivalents: Vec<Vec<f64>>,
    pub converged: bool,
    pub lambda: f64,
    /// The generalised residual sum of squares, and the variance of the forcing over `contrasts`.
    pub rss: f64,
    pub variance: f64,
    pub contrasts: f64,
    /// Profile, marginal and restricted.
    pub loglik: [f64; 3],
    /// The standard errors of the forcing and residual variances.
    pub variance_errors: [f64; 2],
    /// The covariance of the coordinates of the free rates and effects.
    pub covariance: DMatrix<f64>,
    /// The standard error of each spread.
    pub spread_errors: Vec<f64>,
    /// How much higher the likelihood is towards interpolation.
    pub interpolation_gain: f64,
    /// On the scale of the equation, even if the response is a logarithm.
    pub fitted: Vec<f64>,
    pub leverages: Vec<f64>,
    /// For each series, the states whose initial amounts the constraint holds at zero.
    pub pinned: Vec<Vec<usize>>,
    /// Unless the errors are plain: the weights and the response of the equivalent linear model.
    pub working: Option<[Vec<f64>; 2]>,
    /// Empty if all series share their rates.
    pub own: Vec<OwnRates>,
}

pub fn fit(problem: &Problem, data: &Observations, gcv: bool) -> Result<KineticFit> {
    match problem.sigma {
        None => shared::fit(problem, data, gcv),
        Some(_) => population::fit(problem, data),
    }
}

pub(super) fn require_freedom(freedom: f64, data: &Observations) -> Result<()> {
    if freedom >= 1.0 {
        return Ok(());
    }
    Err(Error::Input(format!(
        "There are {} observations, too few for {} unknown rates and initial amounts. \
         Give some in `fixed` or `initial`.",
        data.times.len(),
        data.times.len() as f64 - freedom
    )))
}

/// The states among those not `known` whose `amounts` are zero.
pub(super) fn pinned_states(known: &[Option<f64>], amounts: &[f64]) -> Vec<usize> {
    let unknown = (0..known.len()).filter(|&state| known[state].is_none());
    unknown
        .zip(amounts)
        .filter(|(_, amount)| **amount == 0.0)
        .map(|(state, _)| state)
        .collect()
}

impl Estimate {
    pub(super) fn with_surface<R>(
        &self,
        problem: &Problem,
        data: &Observations,
        work: impl FnOnce(&dyn Surface) -> Result<R>,
    ) -> Result<R> {
        match problem.sigma {
            None => work(&Marginal::new(problem, data)?),
            Some(_) => work(&Laplace::new(
                problem,
                data,
                self.lambda_unit,
                &self.departures,
            )),
        }
    }

    pub fn with_profiler<R>(
        &self,
        problem: &Problem,
        data: &Observations,
        cutoff: Cutoff,
        work: impl FnOnce(&Profiler) -> Result<R>,
    ) -> Result<R> {
        self.with_surface(problem, data, |surface| {
            work(&Profiler::new(surface, &self.points, &self.swaps, cutoff)?)
        })
    }
}
