//! A local maximum of the restricted likelihood, by trust-region steps on the average information.
//! Secant updates make the last steps superlinear.

use super::chart::Chart;
use crate::error::Result;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::numeric::runtime::{check_interrupt, report_progress};
use nalgebra::{DMatrix, DVector};

const MAX_ITERATIONS: usize = 300;
const MAX_STEP: f64 = 2.5;
/// Moves the scales in `free`, and all other parameters. The flag says whether it converged.
pub fn ascend<'a>(
    likelihood: &Likelihood<'a>,
    mut at: Evaluation<'a>,
    free: &[usize],
) -> Result<(Evaluation<'a>, bool)> {
    if free.is_empty() && !at.parameters.has_others() {
        return Ok((at, true));
    }
    let (mut radius, mut stalls) = (MAX_STEP, 0);
    let mut last: Option<(DVector<f64>, DVector<f64>)> = None;
    let mut secant: Option<DMatrix<f64>> = None;
    for iteration in 1..=MAX_ITERATIONS {
        check_interrupt()?;
        let reached = at.log_likelihood();
        report_progress(&format!(
            "REML iteration {iteration}: log-likelihood {reached:.4}"
        ));
        let chart = Chart::new(likelihood, &at.parameters, &*at.derivatives()?, free);
        secant = last
            .take()
            .filter(|(step, _)| step.amax() < 0.5)
            .map(|(step, gradient)| {
                let known = secant.take().unwrap_or_else(|| &chart.hessian * 0.0);
                let missed = &chart.gradient - gradient - (&chart.hessian + &known) * &step;
                let along = missed.dot(&step);
                if along.abs() > 1e-3 * missed.norm() * step.norm() {
                    known + &missed * missed.transpose() / along
                } else {
                    known
                }
            });
        // Below this, differences of the deviance are rounding error.
        let noise =
            1e-14 * (at.log_determinant.abs() + likelihood.contrasts * (10.0 + at.rss.ln().abs()));
        loop {
            let corrected = secant.as_ref().map(|secant| &chart.hessian + secant);
            let hessian = corrected.as_ref().unwrap_or(&chart.hessian);
            let Some(step) = chart.step(hessian, radius, corrected.is_some()) else {
                if secant.take().is_some() {
                    continue;
                }
                return Ok((at, false));
            };
            let promised = -step.dot(&(&chart.gradient + hessian * &step * 0.5));
            // The last step would move fitted values by sigma * sqrt(2 * promised / n).
            if promised.abs() < (1e-13 * likelihood.contrasts).min(1e-7)
                && likelihood.contrasts > 5e3
            {
                return Ok((at, true));
            }
            let trial = likelihood.evaluate(chart.moved(&at.parameters, &step))?;
            let gained = at.deviance - trial.deviance;
            if gained > 0.05 * promised.abs() || (promised.abs() < noise && gained > -noise) {
                stalls = if gained.max(promised) < noise.max(1e-10) {
                    stalls + 1
                } else {
                    0
                };
                if promised.abs() < 1e-12 || stalls == 3 {
                    return Ok((trial, true));
                }
                if gained > 0.5 * promised {
                    radius = (2.0 * radius).min(MAX_STEP);
                }
                (at, last) = (trial, Some((step, chart.gradient)));
                break;
            }
            if secant.take().is_none() {
                radius = 0.3 * radius.min(step.amax());
            }
            if radius < 1e-7 || promised.abs() < noise {
                // No step helps: a maximum, to the precision that the deviance has.
                let full = chart.step(&chart.hessian, 0.1, false);
                return Ok((
                    at,
                    full.is_some_and(|step| -step.dot(&chart.gradient) < 1e-3),
                ));
            }
        }
    }
    Ok((at, false))
}
