//! A local maximum of the restricted likelihood, by trust-region steps on the average information.
//!
//! Secant updates make the last steps superlinear.

use super::chart::{Chart, Free};
use super::crowd::{CrowdChart, Footprint};
use crate::error::{Error, Result};
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::numeric::runtime::{check_interrupt, report_progress};
use nalgebra::{DMatrix, DVector};

const MAX_ITERATIONS: usize = 300;
const MAX_STEP: f64 = 2.5;
/// A shorter step changes no estimate in its third digit, so its gain counts for a thousandth.
const SLIGHT_STEP: f64 = 1.5e-3;
pub const SLIGHT_WORTH: f64 = 1e-3;

#[derive(Clone)]
pub struct Optimum<'a> {
    pub at: Evaluation<'a>,
    pub converged: bool,
}

/// Says whether to stop at a point, given the gain in deviance that the next step promises.
pub type Enough<'a> = &'a dyn Fn(&Evaluation, f64) -> Result<bool>;

/// The symmetric rank-one update of what `hessian` is known to lack.
fn secant_update(
    known: DMatrix<f64>,
    hessian: &DMatrix<f64>,
    step: &DVector<f64>,
    change: DVector<f64>,
) -> DMatrix<f64> {
    let missed = change - (hessian + &known) * step;
    let along = missed.dot(step);
    if along.abs() > 1e-3 * missed.norm() * step.norm() {
        known + &missed * missed.transpose() / along
    } else {
        known
    }
}

/// Climbs until there is `enough`, or else to full precision.
pub fn ascend<'a>(
    likelihood: &Likelihood<'a>,
    mut at: Evaluation<'a>,
    free: &Free,
    enough: Enough,
) -> Result<Optimum<'a>> {
    let end = |at, converged| Ok(Optimum { at, converged });
    if free.scales.is_empty() && !at.parameters.has_others() {
        return end(at, true);
    }
    let (mut radius, mut stalls, mut footprint) = (MAX_STEP, 0, None);
    let mut last: Option<(DVector<f64>, DVector<f64>)> = None;
    let mut secant: Option<DMatrix<f64>> = None;
    for iteration in 1..=MAX_ITERATIONS {
        check_interrupt()?;
        let reached = at.log_likelihood();
        report_progress(&format!(
            "REML iteration {iteration}: log-likelihood {reached:.4}"
        ));
        let derivatives = at.derivatives()?;
        let chart = Chart::new(likelihood, &at.parameters, &derivatives, free);
        let crowd = CrowdChart::new(likelihood, (&at, &derivatives), free, footprint.as_ref());
        footprint = (!derivatives.crowd.is_empty()).then(|| Footprint::new(&at, &derivatives));
        secant = last
            .take()
            .filter(|(step, _)| step.amax() < 0.5)
            .map(|(step, gradient)| {
                let known = secant.take().unwrap_or_else(|| &chart.hessian * 0.0);
                secant_update(known, &chart.hessian, &step, &chart.gradient - gradient)
            });
        let noise = at.noise();
        loop {
            let corrected = secant.as_ref().map(|secant| &chart.hessian + secant);
            let hessian = corrected.as_ref().unwrap_or(&chart.hessian);
            let Some(step) = chart.step(hessian, radius, corrected.is_some()) else {
                if secant.take().is_some() {
                    continue;
                }
                return end(at, false);
            };
            let mut moved = chart.moved(&at.parameters, &step);
            let (of_crowd, longest) = crowd.step(radius, &mut moved);
            let promised = of_crowd - step.dot(&(&chart.gradient + hessian * &step * 0.5));
            let (longest, shortened) = (longest.max(step.amax()), radius < MAX_STEP);
            let worth = promised.abs()
                * if longest < SLIGHT_STEP && at.laplace.is_none() {
                    SLIGHT_WORTH
                } else {
                    1.0
                };
            if !(shortened && longest > 0.5 * radius) && enough(&at, worth)? {
                return end(at, true);
            }
            let trial = match likelihood.evaluate(moved) {
                Err(Error::Numerical(_)) if longest > SLIGHT_STEP => {
                    radius = 0.3 * radius.min(longest);
                    continue;
                }
                trial => trial?,
            };
            let gained = at.deviance - trial.deviance;
            if gained > 0.05 * promised.abs() || (promised.abs() < noise && gained > -noise) {
                stalls = if gained.max(promised) < noise.max(1e-10) {
                    stalls + 1
                } else {
                    0
                };
                // That step moved fitted values by sigma * sqrt(2 * promised / n).
                if promised.abs() < (1e-14 * at.contrasts).max(1e-12) || stalls == 3 {
                    return end(trial, true);
                }
                if gained > 0.5 * promised {
                    radius = (2.0 * radius).min(MAX_STEP);
                }
                (at, last) = (trial, Some((step, chart.gradient)));
                break;
            }
            if secant.take().is_none() {
                radius = 0.3 * radius.min(longest);
            }
            if radius < 1e-7 || promised.abs() < noise {
                // No step helps: a maximum, to the precision that the deviance has.
                let full = chart.step(&chart.hessian, 0.1, false);
                let of_crowd = crowd.step(0.1, &mut at.parameters.clone()).0;
                return end(
                    at,
                    full.is_some_and(|step| of_crowd - step.dot(&chart.gradient) < 1e-3),
                );
            }
        }
    }
    end(at, false)
}
