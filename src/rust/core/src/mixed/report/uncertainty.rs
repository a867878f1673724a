//! Standard errors of variances, by the delta method on the average information.

use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::derivatives::Derivatives;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::search::Dispersion;
use nalgebra::{DMatrix, DVector};

/// An estimate with its standard error, which is NaN on a boundary or for a given value.
pub type Estimate = (f64, f64);

/// The inverse of the average information, over the coordinates that were estimated.
pub struct Uncertainty {
    estimated: Vec<usize>,
    /// That of `log sigma^2`, unless it is known.
    last: Option<usize>,
    covariance: Option<DMatrix<f64>>,
}

impl Uncertainty {
    pub fn new(at: &Evaluation, derivatives: &Derivatives, noisy: bool) -> Self {
        let information = &derivatives.information;
        let profiled = at.response.dispersion == Dispersion::Profiled;
        let last = profiled.then_some(derivatives.gradient.len());
        let free = |&i: &usize| {
            let scale = at.model.scales.get(i);
            information[(i, i)] > 0.0 && scale.is_none_or(|s| s.smoothness == Smoothness::Estimated)
        };
        let estimated: Vec<usize> = (0..derivatives.gradient.len())
            .chain(last)
            .filter(free)
            .collect();
        let information = information
            .select_rows(&estimated)
            .select_columns(&estimated);
        Self {
            last,
            covariance: information
                .cholesky()
                .filter(|_| noisy)
                .map(|factor| factor.inverse() * 2.0),
            estimated,
        }
    }

    /// By the delta method, from (coordinate, derivative) pairs.
    pub fn standard_error(&self, slopes: &[(usize, f64)]) -> f64 {
        let mut direction = DVector::zeros(self.estimated.len());
        for (coordinate, slope) in slopes {
            let Ok(at) = self.estimated.binary_search(coordinate) else {
                return f64::NAN;
            };
            direction[at] = *slope;
        }
        self.covariance
            .as_ref()
            .map_or(f64::NAN, |c| direction.dot(&(c * &direction)).sqrt())
    }

    /// `sigma^2 * ratio`, where `slopes` are the derivatives of the ratio.
    pub fn variance(&self, sigma_squared: f64, ratio: f64, slopes: &[(usize, f64)]) -> Estimate {
        let slopes: Vec<_> = slopes
            .iter()
            .copied()
            .chain(self.last.map(|last| (last, ratio)))
            .collect();
        let error = if ratio > 0.0 && !slopes.is_empty() {
            self.standard_error(&slopes)
        } else {
            f64::NAN
        };
        (sigma_squared * ratio, sigma_squared * error)
    }
}
