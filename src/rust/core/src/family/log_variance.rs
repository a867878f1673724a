//! Squared residuals, whose mean is `exp(eta)`. They are gamma variables of known shape: the weight,
//! which is half their degrees of freedom.

use super::{Curvature, Data, Datum, Family, Gamma, Row, Shape};

/// Minus the mean logarithm of chi-squared on one degree of freedom.
const LOG_SHORTFALL: f64 = 1.27;

pub struct LogVariance;

impl Family for LogVariance {
    fn row(&self, datum: Datum, eta: f64, shape: Shape) -> Row {
        Gamma.row(datum, eta, shape)
    }

    /// Nothing that is estimated depends on it.
    fn saturated(&self, _: Datum, _: Shape) -> f64 {
        0.0
    }

    /// Halfway to a typical variance, since the logarithm of one square is far too noisy.
    fn start(&self, data: &Data) -> (Vec<f64>, Shape) {
        let typical = (data.weighted_mean(|row| data.y[row].ln()) + LOG_SHORTFALL).exp();
        let eta = data.y.iter().map(|y| (0.5 * (y + typical)).ln());
        (eta.collect(), Shape::PLAIN)
    }

    fn curvature(&self) -> Curvature {
        Curvature::Observed
    }
}
