//! Parameters over which to average a fit, to allow for their having been estimated.
//!
//! Each estimated scale, and the size of each column of a factor, is averaged over with the others
//! held. The changes that they make add up: `E g = g(estimate) + sum (E_k g - g(estimate))`. So the
//! cost is proportional to their number, and the estimate itself may have a negative weight.

use crate::error::Result;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::balance::TOP;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::search::quadrature::{Axis, DevianceParts, Flatness};

/// The members along one standard deviation, which `set` replaces.
fn along(
    likelihood: &Likelihood,
    at: &Evaluation,
    (estimate, balance): (f64, f64),
    prior: Flatness,
    set: &dyn Fn(&mut Parameters, f64),
) -> Result<Vec<(f64, Parameters)>> {
    let moved = |t: f64| {
        let mut parameters = at.parameters.clone();
        set(&mut parameters, (0.5 * t).exp());
        parameters
    };
    let sample = |&t: &f64| {
        likelihood.evaluate(moved(t)).map(|at| DevianceParts {
            log_determinant: at.log_determinant,
            deviance: at.deviance,
        })
    };
    let axis = Axis {
        profile: &|points| points.iter().map(sample).collect(),
        batch: 1,
        estimate: 2.0 * estimate.ln(),
        inside: 2.0 * balance.ln() - 4.0,
        top: 2.0 * (TOP * balance).ln(),
        contrasts: likelihood.contrasts,
        prior,
    };
    let nodes = axis.nodes()?.into_iter();
    Ok(nodes.map(|(t, weight)| (weight, moved(t))).collect())
}

/// Weighted parameters, or none if the estimates alone will do.
pub fn mixture(likelihood: &Likelihood, at: &Evaluation) -> Result<Vec<(f64, Parameters)>> {
    let mut members = Vec::new();
    for (k, scale) in likelihood.model.scales.iter().enumerate() {
        if scale.smoothness == Smoothness::Estimated && !scale.columns.is_empty() {
            let prior = match scale.unpenalised {
                Some(_) => Flatness::DegreesOfFreedom,
                None => Flatness::LogDeterminant,
            };
            let sizes = (at.parameters.scales[k], likelihood.balance.scales[k]);
            members.extend(along(likelihood, at, sizes, prior, &|p, size| {
                p.scales[k] = size
            })?);
        }
    }
    for (k, unit) in likelihood.balance.factors.iter().copied().enumerate() {
        for (j, column) in at.parameters.factors[k].column_iter().enumerate() {
            let (length, mut direction) = (column.norm(), column.into_owned());
            if direction.try_normalize_mut(0.0).is_none() {
                direction[j] = 1.0;
            }
            let set = |p: &mut Parameters, size| p.factors[k].set_column(j, &(&direction * size));
            members.extend(along(
                likelihood,
                at,
                (length, unit),
                Flatness::LogDeterminant,
                &set,
            )?);
        }
    }
    let rest = (1.0 - members.iter().map(|member| member.0).sum::<f64>()).round();
    members.extend((rest < 0.0).then(|| (rest, at.parameters.clone())));
    Ok(members)
}
