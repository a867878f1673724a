//! The likelihood of separate splines that share lambda and sigma^2, in the user's units.

use super::curve::GridCurve;
use super::SortedScatter;
use crate::error::Result;
use crate::search::{AtLambda, Dispersion, Objective};

pub struct Profile<'a> {
    curve: GridCurve<'a>,
    lambda_unit: f64,
    /// The user's rss for an inner one of one.
    rss_unit: f64,
}

impl SortedScatter<'_> {
    pub fn likelihood(&self, y: &[f64]) -> Result<Profile<'_>> {
        let (curve, units) = self.scaled(y)?;
        Ok(Profile {
            curve,
            lambda_unit: self.lambda_unit(),
            rss_unit: units.scale.powi(2) * self.weight_scale,
        })
    }
}

/// At least one. Their determinants are right up to a constant.
pub struct Together<'a>(pub &'a [Profile<'a>], pub Dispersion);

impl Objective for Together<'_> {
    fn evaluate(&self, lambdas: &[f64]) -> Result<Vec<AtLambda>> {
        let least = 1e-14 * self.lambda_range().0;
        let empty = |lambda: &f64| AtLambda {
            lambda: lambda.max(least),
            dispersion: self.1,
            ..AtLambda::default()
        };
        let (mut sums, mut inner): (Vec<_>, _) = (lambdas.iter().map(empty).collect(), Vec::new());
        for one in self.0 {
            inner.clear();
            inner.extend(sums.iter().map(|sum| sum.lambda / one.lambda_unit));
            for ((sum, at), wanted) in sums.iter_mut().zip(one.curve.evaluate(&inner)?).zip(&inner)
            {
                // Below its own least lambda, a spline interpolates.
                let beyond = (at.lambda / wanted).max(1.0);
                let knots = one.curve.knots() as f64 - at.rank as f64;
                let replicated = (at.contrasts as f64) > knots;
                sum.rss += at.rss * one.rss_unit / if replicated { 1.0 } else { beyond };
                sum.log_determinant += at.log_determinant + knots * beyond.ln();
                sum.contrasts += at.contrasts;
            }
        }
        Ok(sums)
    }

    fn is_profiled(&self) -> bool {
        self.1 == Dispersion::Profiled
    }

    fn lambda_range(&self) -> (f64, f64) {
        self.0.iter().fold((f64::MAX, 0.0), |(low, high), one| {
            let (own, unit) = (one.curve.lambda_range(), one.lambda_unit);
            (low.min(own.0 * unit), high.max(own.1 * unit))
        })
    }
}
