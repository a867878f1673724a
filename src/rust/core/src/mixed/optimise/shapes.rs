//! Coordinates for the shape parameters of the prior.
//!
//! A weight `w` gives its direction of a surface the standard deviation `scale exp(-w / 2)`, which
//! moves as any other does. So a direction that needs no variance is an ordinary stationary point.

use super::chart::{Free, ScaleAxis};
use crate::error::Result;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::balance::TOP;
use crate::mixed::likelihood::derivatives::Derivatives;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::waves::prior_curvature;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::components::Variance;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::Role;
use crate::mixed::model::Model;

/// A direction's degrees of freedom are a difference, with digits down to the square of this.
const FLOOR: f64 = 1e-3;
/// With fewer degrees of freedom, a process says nothing of its correlations.
const FADED: f64 = 1e-4;

/// With this information on each correlation, there is no other maximum.
const DETERMINED: f64 = 100.0;

/// The correlations in each direction, and the scale over its balance. The last two are for grids.
const OTHER_PROCESSES: [([f64; 2], f64); 5] = [
    ([0.95, 0.95], 0.3),
    ([-0.6, -0.6], 0.5),
    ([0.3, 0.3], 3.0),
    ([0.6, -0.8], 0.5),
    ([-0.8, 0.6], 0.5),
];

pub enum ShapeAxis {
    Held,
    Correlation {
        bounds: (f64, f64),
    },
    Weight(ScaleAxis),
    /// With the curvature of its prior.
    Wave(f64),
}

/// `place` is that of the shape parameter `index` in the gradient.
pub fn shape_axis(
    likelihood: &Likelihood,
    (at, derivatives): (&Parameters, &Derivatives),
    free: &Free,
    (index, place): (usize, usize),
) -> ShapeAxis {
    let (model, traces) = (likelihood.model, &derivatives.traces);
    let (shape, own) = (&model.shapes[index], model.shapes[index].scale);
    let scale = &model.scales[own];
    if let Some(places) = free.waves(model).find(|places| places.z.contains(&index)) {
        return match places.spread(at) {
            spread if spread > 0.0 => ShapeAxis::Wave(prior_curvature(spread)),
            _ => ShapeAxis::Held,
        };
    }
    if !shape.is_estimated() || free.held_component == Some(scale.component) {
        return ShapeAxis::Held;
    }
    if let Role::Correlation { bounds } = shape.role {
        return match &model.components[scale.component].variance {
            Variance::Scales(all) if traces.edf[all.clone()].iter().sum::<f64>() < FADED => {
                ShapeAxis::Held
            }
            _ => ShapeAxis::Correlation { bounds },
        };
    }
    // Where another rule ties the scale down, one direction goes with it.
    let is_tied = scale.smoothness == Smoothness::Estimated && !free.scales.contains(&own);
    let first = model
        .shapes
        .iter()
        .position(|other| other.scale == own && other.is_estimated());
    if at.scales[own] == 0.0 || (is_tied && first == Some(index)) {
        return ShapeAxis::Held;
    }
    let levels = scale.levels as f64;
    ShapeAxis::Weight(ScaleAxis::of(
        at.scales[own] * (-0.5 * at.shapes[index]).exp(),
        (
            -derivatives.gradient[place],
            (-traces.shapes[index]).max(0.1 * FLOOR * FLOOR * levels),
        ),
        levels,
        (FLOOR, TOP * likelihood.balance.scales[own]),
    ))
}

/// Makes a surface's scale the largest standard deviation of its directions, which changes no fit.
pub fn normalise(model: &Model, scale: usize, parameters: &mut Parameters) {
    let own = || {
        (0..model.shapes.len())
            .filter(|&i| model.shapes[i].scale == scale && model.shapes[i].is_estimated())
    };
    if let Some(least) = own().map(|i| parameters.shapes[i]).reduce(f64::min) {
        own().for_each(|i| parameters.shapes[i] -= least);
        parameters.scales[scale] *= (-0.5 * least).exp();
    }
}

/// Starts with other correlations in a latent process. A weak one can have several maxima: it may
/// be a slow drift, or an alternation, or take the place of the independent errors.
pub fn other_correlations(likelihood: &Likelihood, best: &Evaluation) -> Result<Vec<Parameters>> {
    let (model, fresh) = (likelihood.model, likelihood.start());
    let Some((component, process)) = model.process() else {
        return Ok(Vec::new());
    };
    let derivatives = best.derivatives()?;
    let last = derivatives.joint.len() - best.parameters.residual.len();
    if (last - component.shapes.len()..last).all(|i| derivatives.information[(i, i)] > DETERMINED) {
        return Ok(Vec::new());
    }
    let ar = &process.autoregression;
    let start = |&(rhos, size): &([f64; 2], f64)| {
        let (mut start, each) = (
            best.parameters.clone(),
            rhos.map(|rho| ar.parameters_for(rho)),
        );
        for (i, shape) in start.shapes[component.shapes.clone()]
            .iter_mut()
            .enumerate()
        {
            *shape = each[i % ar.direction_count()][i];
        }
        if let Variance::Scales(own) = &component.variance {
            own.clone()
                .for_each(|k| start.scales[k] = size * fresh.scales[k]);
        }
        start
    };
    Ok(OTHER_PROCESSES[..1 + 2 * ar.direction_count()]
        .iter()
        .map(start)
        .collect())
}
