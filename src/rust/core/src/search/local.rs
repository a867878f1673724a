//! What follows from the derivatives of the likelihood's two parts in t = log lambda.
//!
//! With s = mu / (mu + lambda), the log determinant has slope -sum s and curvature sum s (1 - s),
//! and the slope of rss is the penalty. Both parts are analytic within pi of the real line, so four
//! close values, which share one pass of the filter, give slopes to about ten digits.

use super::{AtLambda, Dispersion, Objective};
use crate::error::Result;

const STEP: f64 = 1.0 / 512.0;

#[derive(Clone, Copy, Debug)]
pub struct Local {
    pub evaluation: AtLambda,
    /// sum s: the effective degrees of freedom beyond the fixed effects.
    pub penalised_edf: f64,
    curvature: f64,
    penalty: f64,
    penalty_slope: f64,
}

impl Local {
    /// The lambdas to evaluate for `new`.
    pub fn stencil(lambda: f64) -> [f64; 4] {
        [0.0, -STEP, STEP, 2.0 * STEP].map(|step| lambda * step.exp())
    }

    pub fn new(stencil: &[AtLambda]) -> Self {
        let changes = |part: fn(&AtLambda) -> f64| {
            [1, 2, 3].map(|index| part(&stencil[index]) - part(&stencil[0]))
        };
        let slope = |[down, up, far]: [f64; 3]| (6.0 * up - 2.0 * down - far) / (6.0 * STEP);
        let determinant = changes(|evaluation| evaluation.log_determinant);
        let rss = changes(|evaluation| evaluation.rss);
        Self {
            evaluation: stencil[0],
            penalised_edf: (-slope(determinant)).max(0.0),
            curvature: (determinant[0] + determinant[1]) / (STEP * STEP),
            penalty: slope(rss),
            penalty_slope: (rss[0] + rss[1]) / (STEP * STEP),
        }
    }

    pub fn at(objective: &dyn Objective, lambdas: &[f64]) -> Result<Vec<Self>> {
        let stencils: Vec<f64> = lambdas.iter().copied().flat_map(Self::stencil).collect();
        let evaluations = objective.evaluate(&stencils)?;
        Ok(evaluations.chunks(4).map(Self::new).collect())
    }

    pub fn edf(&self) -> f64 {
        self.evaluation.rank as f64 + self.penalised_edf
    }

    /// For lambda near zero: whether the residuals vanish, as they do unless replicates differ.
    pub fn interpolates(&self) -> bool {
        self.penalty > 0.5 * self.evaluation.rss
    }

    /// The weighted sum of squared residuals, or the least that can be told from zero.
    pub(super) fn residual_squares(&self) -> f64 {
        (self.evaluation.rss - self.penalty).max(1e-9 * self.evaluation.rss)
    }

    /// The standard errors of q and sigma^2 from the average information. For their logarithms
    /// that is half the cross-product of s and 1 - s, weighted by the squared contrasts.
    pub fn variance_errors(&self) -> [f64; 2] {
        let penalty = self.penalty / self.evaluation.sigma2();
        let cross = 0.5 * (penalty - self.penalty_slope / self.evaluation.sigma2());
        let curve = penalty - cross;
        if self.evaluation.dispersion != Dispersion::Profiled {
            return [self.evaluation.variance() * (2.0 / curve).sqrt(), f64::NAN];
        }
        let residual = self.evaluation.contrasts as f64 - penalty - cross;
        let half_determinant = 0.5 * (curve * residual - cross * cross);
        [
            self.evaluation.variance() * (residual / half_determinant).sqrt(),
            self.evaluation.sigma2() * (curve / half_determinant).sqrt(),
        ]
    }
}

/// The log of the lambda, within `limits`, at which the penalised part has `wanted` degrees of
/// freedom, by Newton's method on their logarithm. `at` gives them and, if it can, minus their
/// slope; otherwise secants serve.
pub fn position_for_edf(
    at: impl Fn(f64) -> Result<(f64, Option<f64>)>,
    (wanted, tolerance): (f64, f64),
    (mut low, mut high): (f64, f64),
    mut position: f64,
) -> Result<f64> {
    let mut last = None;
    for _ in 0..100 {
        if !(low < position && position < high) {
            position = 0.5 * (low + high);
        }
        let (edf, fall) = at(position)?;
        if edf > wanted {
            low = position;
        } else {
            high = position;
        }
        if (edf - wanted).abs() <= tolerance || high - low < 1e-9 {
            break;
        }
        let secant = last
            .replace((position, edf))
            .map_or(0.5, |(before, old): (f64, f64)| {
                (old / edf).ln() / (position - before)
            });
        let step = (edf / wanted).ln() / fall.map_or(secant, |fall| fall / edf);
        position += step;
        // The error after Newton's step is of the order of its square.
        if fall.is_some() && step.abs() < 1e-5 {
            break;
        }
    }
    Ok(position)
}

/// The lambda at which the penalised part has `wanted` degrees of freedom. Starts from `first` if
/// that is in range.
pub(super) fn solve_edf(
    objective: &dyn Objective,
    wanted: f64,
    tolerance: f64,
    first: f64,
) -> Result<f64> {
    let range = objective.lambda_range();
    let limits = (range.0.ln() - 14.0, range.1.ln() + 14.0);
    let at = |position: f64| {
        let local = Local::at(objective, &[position.exp()])?[0];
        Ok((local.penalised_edf, Some(local.curvature)))
    };
    let position = position_for_edf(at, (wanted, tolerance), limits, first.ln())?;
    Ok(if position < limits.0 + 1e-6 {
        0.0
    } else {
        position.exp()
    })
}
