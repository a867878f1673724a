//! The variance parameters one at a time, each with its prior, as lines along which to integrate.
//!
//! Each coordinate t is about the logarithm of a variance, so one step size suits them all.

use crate::error::Result;
use crate::mixed::design::spec::{Smoothness, Term};
use crate::mixed::likelihood::spectra::Spectra;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::components::Variance;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::Role;
use crate::mixed::model::Model;
use crate::search::quadrature::{Axis, DevianceParts, Flatness, Posterior, Resolution};

/// The scale of the logistic prior on the log of a residual variance over the pool of the others.
const POOLING: f64 = 0.7;
/// The same for a correlation. One would make it uniform, and leave a mean without a variance.
const CORRELATION_SCALE: f64 = 0.9;
/// The farthest that such a logarithm goes.
const MOST_UNEQUAL: f64 = 28.0;
/// A correlation this far out in its prior is on the way to a limit.
const OUTERMOST: f64 = 12.0;

/// In balance with its prior, a scale has fewer degrees of freedom only by rounding.
const ALIASED: f64 = 1e-7;

/// A direction with this log weight has no variance left.
const HEAVIEST: f64 = 60.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Coordinate {
    Scale(usize),
    /// The length of one column of a factor.
    Column(usize, usize),
    /// The variance of one direction of a surface, by its weight among the prior's shapes.
    Direction(usize),
    /// The residual variance of one level, with every other variance held.
    Level(usize),
    /// Any other residual parameter, such as a correlation. Those of a latent process follow.
    Shape(usize),
}

/// Whether the fixed effects span the columns of each scale, as for the curve of a level with two
/// rows. The likelihood is flat along those, and their estimate is zero.
fn aliased_scales(likelihood: &Likelihood, at: &Parameters) -> Result<Vec<bool>> {
    let mut inside = at.clone();
    for (k, scale) in likelihood.model.scales.iter().enumerate() {
        if scale.is_free() && at.scales[k] == 0.0 {
            inside.scales[k] = likelihood.balance.scales[k];
        }
    }
    if inside == *at {
        return Ok(vec![false; at.scales.len()]);
    }
    let edf = likelihood.evaluate(inside)?.traces()?.edf;
    let pairs = edf.iter().zip(&at.scales);
    Ok(pairs
        .map(|(&edf, &scale)| scale == 0.0 && edf < ALIASED)
        .collect())
}

/// The estimated parameters of the residuals, and of the components that are `included`.
pub fn coordinates(
    likelihood: &Likelihood,
    at: &Parameters,
    included: &[bool],
) -> Result<Vec<Coordinate>> {
    let (model, mut all) = (likelihood.model, Vec::new());
    let aliased = aliased_scales(likelihood, at)?;
    let components = model.components.iter().zip(included.iter().chain(&[true]));
    for (component, _) in components.filter(|(component, &kept)| kept && component.size > 0) {
        match &component.variance {
            Variance::Scales(scales) => {
                let estimated = |&k: &usize| {
                    model.scales[k].smoothness == Smoothness::Estimated
                        && !aliased[k]
                        && (at.scales[k] == 0.0 || !model.has_weights(k))
                };
                all.extend(scales.clone().filter(estimated).map(Coordinate::Scale));
            }
            Variance::Factor(k) => {
                all.extend((0..component.size).map(|j| Coordinate::Column(*k, j)))
            }
        }
        for (index, shape) in component
            .shapes
            .clone()
            .map(|index| (index, &model.shapes[index]))
        {
            match shape.role {
                _ if !shape.is_estimated() || at.scales[shape.scale] == 0.0 => (),
                Role::Weight { .. } => all.push(Coordinate::Direction(index)),
                _ => all.push(Coordinate::Shape(at.residual.len() + index)),
            }
        }
    }
    let start = model.design.spec.residual.start();
    let levels = level_parameters(likelihood, &start);
    let shapes = (0..start.len()).filter(|&index| !levels.contains(&Some(index)));
    all.extend(shapes.map(Coordinate::Shape));
    all.extend(
        (0..levels.len())
            .filter(|_| levels.len() > 1)
            .map(Coordinate::Level),
    );
    Ok(all)
}

/// The place of the log standard deviation of each level; the first is the unit of the others.
fn level_parameters(likelihood: &Likelihood, residual: &[f64]) -> Vec<Option<usize>> {
    let ratios = likelihood
        .model
        .design
        .spec
        .residual
        .variance_ratios(residual);
    let place = |slopes: &[(usize, f64)]| slopes.first().map(|slope| slope.0);
    ratios.iter().map(|ratio| place(&ratio.1)).collect()
}

/// The centre and scale of the logistic prior of a residual parameter, and its upper bound. The
/// prior is the one under which the correlation of typical neighbours is uniform.
fn shape_prior(likelihood: &Likelihood, index: usize) -> (f64, f64, f64) {
    let residual = &likelihood.model.design.spec.residual;
    let latent = index.checked_sub(residual.parameter_count());
    let (ar, own) = match (latent, likelihood.model.process()) {
        (Some(own), Some((component, process))) => {
            (Some(&process.autoregression), own - component.shapes.start)
        }
        _ => (residual.autoregression(), index),
    };
    let Some(ar) = ar else {
        return (0.0, 1.0, f64::INFINITY);
    };
    let [low, high] = [0.5, 0.9].map(|rho| ar.unbounded_for(rho)[own]);
    let scale = (high - low) / (19.0_f64 / 3.0).ln();
    (low - scale * 3.0_f64.ln(), scale, ar.bounds()[own].1)
}

/// Rather than the departures of groups from one, which may well be absent.
fn is_whole_curve(model: &Model, scale: usize) -> bool {
    match &model.design.spec.terms[model.scales[scale].component] {
        Term::Curve(term) => !term.random && (term.group.is_none() || term.smoothness.len() > 1),
        _ => false,
    }
}

impl Coordinate {
    pub fn value(self, likelihood: &Likelihood, at: &Parameters) -> f64 {
        match self {
            Self::Scale(k) => 2.0 * at.scales[k].ln(),
            Self::Column(k, j) => at.factors[k].column(j).norm_squared().ln(),
            Self::Direction(k) => {
                2.0 * at.scales[likelihood.model.shapes[k].scale].ln() - at.shapes[k]
            }
            Self::Level(level) => {
                let residual = &likelihood.model.design.spec.residual;
                let mut ratios = residual.variance_ratios(&at.residual);
                let own = ratios.swap_remove(level).0;
                let pool = ratios.iter().map(|ratio| ratio.0).sum::<f64>() / ratios.len() as f64;
                (own / pool).ln()
            }
            Self::Shape(index) => {
                let (centre, scale, _) = shape_prior(likelihood, index);
                let value = at.residual.iter().chain(&at.shapes).nth(index);
                value.map_or(0.0, |value| (value - centre) / scale)
            }
        }
    }

    pub fn moved(self, likelihood: &Likelihood, from: &Parameters, t: f64) -> Parameters {
        let mut to = from.clone();
        match self {
            Self::Scale(k) => to.scales[k] = (0.5 * t).exp(),
            Self::Column(k, j) => {
                let mut direction = from.factors[k].column(j).into_owned();
                if direction.try_normalize_mut(0.0).is_none() {
                    direction[j] = 1.0;
                }
                to.factors[k].set_column(j, &(direction * (0.5 * t).exp()));
            }
            Self::Direction(k) => {
                to.shapes[k] = (from.shapes[k] + self.value(likelihood, from) - t).min(HEAVIEST)
            }
            Self::Level(level) => {
                raise_level(likelihood, &mut to, level, t - self.value(likelihood, from))
            }
            Self::Shape(index) => {
                let (centre, scale, _) = shape_prior(likelihood, index);
                let value = to.residual.iter_mut().chain(&mut to.shapes).nth(index);
                value
                    .into_iter()
                    .for_each(|value| *value = centre + scale * t);
            }
        }
        to
    }

    /// The posterior along this coordinate, whose deviance at each t `profile` gives.
    pub fn explore(
        self,
        likelihood: &Likelihood,
        from: &Parameters,
        resolution: Resolution,
        profile: &dyn Fn(f64) -> Result<DevianceParts>,
    ) -> Result<Posterior> {
        let (model, estimate) = (likelihood.model, self.value(likelihood, from));
        let variance = |balance: f64, prior| {
            let top = 2.0 * (likelihood.balance.top * balance).ln();
            (2.0 * balance.ln() - 4.0, (f64::NEG_INFINITY, top), prior)
        };
        let (inside, range, prior) = match self {
            Self::Scale(k) if is_whole_curve(model, k) => variance(
                likelihood.balance.scales[k],
                Flatness::of_curve(likelihood.response.dispersion),
            ),
            Self::Scale(k) if model.is_smooth(k) => {
                variance(likelihood.balance.scales[k], Flatness::DegreesOfFreedom)
            }
            Self::Scale(k) => variance(likelihood.balance.scales[k], Flatness::LogDeterminant),
            Self::Column(k, _) => variance(likelihood.balance.factors[k], Flatness::LogDeterminant),
            Self::Direction(k) => variance(
                likelihood.balance.scales[model.shapes[k].scale],
                Flatness::DegreesOfFreedom,
            ),
            Self::Level(_) => (
                0.0,
                (-MOST_UNEQUAL, MOST_UNEQUAL),
                Flatness::Logistic(POOLING),
            ),
            Self::Shape(index) => {
                let (centre, scale, highest) = shape_prior(likelihood, index);
                let top = ((highest - centre) / scale).min(OUTERMOST + 4.0);
                (
                    3.0_f64.copysign(estimate),
                    (-OUTERMOST - 4.0, top),
                    Flatness::Logistic(CORRELATION_SCALE),
                )
            }
        };
        let at_limit = matches!(self, Self::Shape(_)) && estimate.abs() > OUTERMOST;
        let axis = Axis {
            profile: &|points| points.iter().map(|&t| profile(t)).collect(),
            batch: 1,
            estimate: if at_limit { f64::INFINITY } else { estimate },
            inside,
            range,
            contrasts: likelihood.contrasts,
            prior,
            resolution,
        };
        axis.posterior()
    }

    /// The posterior with all else held.
    pub fn conditional(
        self,
        likelihood: &Likelihood,
        from: &Parameters,
        resolution: Resolution,
    ) -> Result<Posterior> {
        let spectra = match self {
            Self::Scale(k) if Spectra::is_small(likelihood.model, from, k) => {
                Spectra::of_small(&likelihood.evaluate(from.clone())?, k)?
            }
            _ => None,
        };
        self.explore(likelihood, from, resolution, &|t| {
            if let Some(spectra) = &spectra {
                return Ok(spectra.deviance(&spectra.levels[0], (0.5 * t).exp()));
            }
            let at = likelihood.evaluate(self.moved(likelihood, from, t))?;
            Ok(DevianceParts {
                log_determinant: at.log_determinant,
                deviance: at.deviance,
            })
        })
    }
}

/// Adds `change` to the log of one level's residual variance. The first level is the unit of every
/// other estimated variance, so those fall in its place.
pub fn raise_level(likelihood: &Likelihood, at: &mut Parameters, level: usize, change: f64) {
    let places = level_parameters(likelihood, &at.residual);
    if let Some(place) = places[level] {
        at.residual[place] += 0.5 * change;
        return;
    }
    let shrink = (-0.5 * change).exp();
    for &place in places.iter().flatten() {
        at.residual[place] -= 0.5 * change;
    }
    for (value, scale) in at.scales.iter_mut().zip(&likelihood.model.scales) {
        if scale.smoothness == Smoothness::Estimated {
            *value *= shrink;
        }
    }
    at.factors.iter_mut().for_each(|factor| *factor *= shrink);
}
