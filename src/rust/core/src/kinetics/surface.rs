//! A likelihood as a quantity `D` to minimise: with `c` contrasts it is `-c log(D) / 2`.

use super::newton::{distance, Descent, Minimum, Misfit, Point};
use super::problem::Problem;
use crate::error::{Error, Result};
use crate::linalg::dense::Eigen;
use nalgebra::DMatrix;

/// Gains in log-likelihood below which a descent takes its last step.
pub const ROUGH: f64 = 1e-3;
pub const FINE: f64 = 1e-6;
/// The step in log(lambda) of a scan.
pub const SPACING: f64 = 2.0;
/// The standard deviation of a coordinate about which the data say nothing.
pub const FLAT: f64 = 100.0;
/// A maximum that leaves fewer residual degrees of freedom belongs to the spike at interpolation.
const FEWEST_LEFT: f64 = 2.0;

/// A point where the system overflows has no value, and is no reason to end a search.
pub fn unless_overflow<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Numerical(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// The covariance from an information matrix that may be singular.
pub fn invert(mut information: DMatrix<f64>) -> Result<DMatrix<f64>> {
    if information.is_empty() {
        return Ok(information);
    }
    information.apply(|v| *v = if v.is_finite() { *v } else { 0.0 });
    let eigen = Eigen::of(&information)?;
    // Differences cannot tell a curvature this far below the largest from none.
    let least = (1e-9 * eigen.values.max()).max(FLAT.powi(-2));
    Ok(eigen.map(|v| if v > least { 1.0 / v } else { FLAT * FLAT }))
}

pub trait Surface: Misfit {
    fn problem(&self) -> &Problem<'_>;

    fn contrasts(&self) -> f64;

    /// The coordinate of lambda's best interior maximum, with the other parameters as in `point`.
    fn dip(&self, point: &[f64]) -> Result<Option<f64>>;

    /// `D` at a `step` to each side in lambda, and the degrees of freedom that the forcing and any
    /// random rates take.
    fn around(&self, point: &[f64], step: f64) -> Result<([f64; 2], f64)>;

    /// Whether a state is about to decay beyond recovery before the first row.
    fn is_losing_a_state(&self, _point: &[f64], _rate: usize) -> Result<bool> {
        Ok(false)
    }

    /// The least gain in log-likelihood that can be told from none.
    fn resolution(&self) -> f64 {
        FINE
    }

    /// The residual degrees of freedom of the fit without forcing.
    fn freedom(&self) -> f64 {
        self.contrasts() - self.problem().free_coefficients().len() as f64
    }

    /// How much higher the log-likelihood is at the value `to` than at `from`.
    fn gain(&self, from: f64, to: f64) -> f64 {
        0.5 * self.contrasts() * (from / to).ln()
    }

    /// The box for a descent from `point`, which keeps an infinite lambda infinite.
    fn bounds(&self, point: &[f64]) -> Vec<[f64; 2]> {
        let last = point[point.len() - 1];
        let lambda = if last.is_finite() {
            [last - 25.0, 0.0]
        } else {
            [last; 2]
        };
        let parameters = self.problem().parameters.iter();
        parameters
            .map(|parameter| parameter.bounds)
            .chain([lambda])
            .collect()
    }

    /// Stops at a step that gains less than `gain` in log-likelihood, or on nearing a known minimum.
    fn descend(
        &self,
        start: Point,
        bounds: &[[f64; 2]],
        gain: f64,
        known: &[Minimum],
    ) -> Result<Minimum> {
        let last = start.len() - 1;
        let receded = start[last] + 1.5;
        let descent = Descent {
            objective: self,
            bounds,
            tolerance: 2.0 * gain / self.contrasts(),
            abandon: &|point, value| {
                let near = |found: &Minimum| {
                    // A lambda that keeps rising is on its way to infinity.
                    let joins = found.point[last].is_infinite() && point[last] > receded;
                    distance(&found.point[..last + usize::from(!joins)], point) < 0.1
                };
                known
                    .iter()
                    .any(|found| found.value <= value && near(found))
            },
        };
        descent.from(start)
    }

    /// The minimum below `start`, as closely as it can be found.
    fn settle(&self, start: Point) -> Result<Minimum> {
        let bounds = self.bounds(&start);
        self.descend(start, &bounds, self.resolution(), &[])
    }

    /// Whether lambda is infinite, or at a maximum that leaves some residuals.
    fn is_proper(&self, found: &Minimum) -> Result<bool> {
        if !found.point[found.point.len() - 1].is_finite() || !found.value.is_finite() {
            return Ok(found.value.is_finite());
        }
        let (around, taken) = self.around(&found.point, 0.3)?;
        let peaks = around
            .iter()
            .all(|&value| self.gain(value, found.value) > 1e-7);
        Ok(peaks && self.freedom() - taken >= FEWEST_LEFT)
    }
}
