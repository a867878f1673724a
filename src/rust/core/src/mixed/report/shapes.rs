//! The shape parameters as users see them: a variance for each direction of a surface, and the
//! correlations of a latent process.

use super::fit::TermFit;
use super::uncertainty::{Estimate, Uncertainty};
use crate::mixed::likelihood::derivatives::Derivatives;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::model::components::Component;
use crate::mixed::model::prior::Role;

/// A direction with fewer degrees of freedom in each level has no variance.
const VANISHED: f64 = 1e-5;

/// The place of the first shape parameter in the gradient.
fn first_shape(at: &Evaluation, derivatives: &Derivatives) -> usize {
    derivatives.gradient.len() - at.parameters.residual.len() - at.parameters.shapes.len()
}

/// Whether a shape parameter is given or random, or acts on effects that have no variance.
pub fn is_idle(at: &Evaluation, derivatives: &Derivatives, index: usize) -> bool {
    let shape = &at.model.shapes[index];
    let (levels, place) = (
        at.model.scales[shape.scale].levels as f64,
        first_shape(at, derivatives) + index,
    );
    let place = derivatives.joint.partition_point(|&other| other < place);
    match shape.role {
        Role::Weight { given, .. } => {
            given.is_some() || -derivatives.traces.shapes[index] < VANISHED * levels
        }
        Role::Correlation { .. } => derivatives.information[(place, place)] < VANISHED * VANISHED,
        Role::Wave | Role::Spread => true,
    }
}

/// Their places in the gradient.
pub(super) fn idle_shapes(at: &Evaluation, derivatives: &Derivatives) -> Vec<usize> {
    let idle = (0..at.model.shapes.len()).filter(|&index| is_idle(at, derivatives, index));
    idle.map(|index| first_shape(at, derivatives) + index)
        .collect()
}

/// `variance` is sigma^2.
pub(super) fn direction_fits(
    at: &Evaluation,
    derivatives: &Derivatives,
    component: &Component,
    (uncertainty, variance): (&Uncertainty, f64),
) -> TermFit {
    let mut fit = TermFit::default();
    for index in component.shapes.clone() {
        let (shape, place) = (
            &at.model.shapes[index],
            first_shape(at, derivatives) + index,
        );
        let Role::Weight { unit, given } = shape.role else {
            continue;
        };
        let ratio = match given {
            Some(lambda) => lambda.recip(),
            None if is_idle(at, derivatives, index) => 0.0,
            None => {
                unit * at.parameters.scales[shape.scale].powi(2) / at.parameters.shapes[index].exp()
            }
        };
        fit.variances
            .push(uncertainty.variance(variance, ratio, &[(place, -ratio)]));
        fit.lambdas.push(given.unwrap_or(ratio.recip()));
        fit.edf.push(if ratio > 0.0 {
            (-derivatives.traces.shapes[index]).max(0.0)
        } else {
            0.0
        });
    }
    fit
}

/// NaN for those of a process that has no variance.
pub(super) fn process_correlations(
    at: &Evaluation,
    derivatives: &Derivatives,
    uncertainty: &Uncertainty,
) -> Vec<Estimate> {
    let Some((component, process)) = at.model.process() else {
        return Vec::new();
    };
    let phis = process
        .autoregression
        .phis(&at.parameters.shapes[component.shapes.clone()]);
    let estimate =
        |(index, (phi, slope)): (usize, (f64, f64))| match is_idle(at, derivatives, index) {
            true if at.parameters.scales[at.model.shapes[index].scale] == 0.0 => {
                (f64::NAN, f64::NAN)
            }
            _ => (
                phi,
                uncertainty.standard_error(&[(first_shape(at, derivatives) + index, slope)]),
            ),
        };
    component.shapes.clone().zip(phis).map(estimate).collect()
}
