//! The variances and correlations that a fit reports, and how to force each to a value.

use crate::linalg::dense::{lower_triangle, widened};
use crate::mixed::design::relation::Relation;
use crate::mixed::design::spec::{Smoothness, Term};
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::components::Variance;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::Role;
use crate::mixed::model::Model;
use nalgebra::DMatrix;

#[derive(Clone, Copy)]
pub enum Quantity {
    Scale(usize),
    /// The variance of one direction of a surface, by its place among the shapes.
    Direction(usize),
    /// A component with a factor, and one or two of its reported effects.
    Variance(usize, usize),
    Correlation(usize, usize, usize),
    /// The residual variance of a level, and that together with a latent process.
    Residual(usize),
    Total(usize),
    /// A correlation of the residuals, or of a latent process by its place among the shapes.
    Serial(usize),
    Latent(usize),
}

/// The parameters, and the residual variance of the scaled response.
pub type State = (Parameters, f64);

fn factor_of(model: &Model, component: usize) -> usize {
    let before = model.components[..component].iter();
    before
        .filter(|c| matches!(c.variance, Variance::Factor(_)))
        .count()
}

/// The root of the covariance of a component's reported effects.
fn reported(model: &Model, component: usize, at: &Parameters) -> DMatrix<f64> {
    &model.components[component].to_reported * &at.factors[factor_of(model, component)]
}

/// The variances and then the correlations, each in the order in which a fit reports them.
pub fn quantities(model: &Model, estimates: &Parameters) -> Vec<Quantity> {
    let (spec, mut variances, mut correlations) = (&model.design.spec, Vec::new(), Vec::new());
    for (index, (component, term)) in model.components.iter().zip(&spec.terms).enumerate() {
        match (&component.variance, term) {
            _ if matches!(spec.relation_in(term), Some(Relation::Gaps)) => (),
            (_, Term::Surface(_)) => {
                variances.extend(component.shapes.clone().map(Quantity::Direction))
            }
            (Variance::Scales(scales), _) => variances.extend(scales.clone().map(Quantity::Scale)),
            (Variance::Factor(_), _) => {
                variances.extend((0..component.size).map(|i| Quantity::Variance(index, i)));
                let pairs = lower_triangle(component.size).filter(|(i, j)| i != j);
                correlations.extend(pairs.map(|(i, j)| Quantity::Correlation(index, j, i)));
            }
        }
    }
    let levels = 0..spec.residual.variance_ratios(&estimates.residual).len();
    variances.extend(levels.clone().map(Quantity::Residual));
    correlations.extend((0..spec.residual.correlation_count()).map(Quantity::Serial));
    if let Some((component, _)) = model.process() {
        variances.extend(levels.map(Quantity::Total));
        correlations.extend(component.shapes.clone().map(Quantity::Latent));
    }
    [variances, correlations].concat()
}

/// Multiplies the standard deviation of the residuals, and with it those of the components that go
/// `along`, by `change`.
fn scale_errors(model: &Model, (at, variance): &mut State, change: f64, along: Option<usize>) {
    for (value, scale) in at.scales.iter_mut().zip(&model.scales) {
        if scale.smoothness == Smoothness::Estimated && Some(scale.component) != along {
            *value /= change;
        }
    }
    at.factors.iter_mut().for_each(|factor| *factor /= change);
    *variance *= change * change;
}

impl Quantity {
    /// On the scale of the search: a logarithm, Fisher's z, or an autoregression's own parameter.
    pub fn value(self, model: &Model, state: &State) -> f64 {
        let (at, variance) = state;
        let ratio = match self {
            Self::Scale(k) => {
                let basis = &model.components[model.scales[k].component].to_reported;
                (at.scales[k] * basis.get(0).unwrap_or(&1.0)).powi(2)
            }
            Self::Direction(k) => match model.shapes[k].role {
                Role::Weight { unit, .. } => {
                    unit * at.scales[model.shapes[k].scale].powi(2) / at.shapes[k].exp()
                }
                _ => f64::NAN,
            },
            Self::Variance(c, i) => reported(model, c, at).row(i).norm_squared(),
            Self::Residual(level) => {
                model.design.spec.residual.variance_ratios(&at.residual)[level].0
            }
            Self::Total(level) => {
                let last = model.components.len() - 1;
                let first = model.scales.partition_point(|scale| scale.component < last);
                let parts = [
                    Self::Scale((first + level).min(model.scales.len() - 1)),
                    Self::Residual(level),
                ];
                return parts
                    .iter()
                    .map(|part| part.value(model, state).exp())
                    .sum::<f64>()
                    .ln();
            }
            Self::Correlation(c, i, j) => {
                let root = reported(model, c, at);
                let cosine = root.row(i).normalize().dot(&root.row(j).normalize());
                return cosine.clamp(-1.0, 1.0).atanh();
            }
            Self::Serial(k) => return at.residual[k],
            Self::Latent(k) => return at.shapes[k],
        };
        (ratio * variance).ln()
    }

    /// By a change that leaves the other quantities free.
    pub fn force(self, model: &Model, state: &mut State, value: f64) {
        let change = (0.5 * (value - self.value(model, state))).exp();
        let at = &mut state.0;
        let (component, root) = match self {
            Self::Scale(k) => return at.scales[k] *= change,
            Self::Direction(k) => return at.shapes[k] -= 2.0 * change.ln(),
            Self::Serial(k) => return at.residual[k] = value,
            Self::Latent(k) => return at.shapes[k] = value,
            Self::Residual(_) => return scale_errors(model, state, change, None),
            Self::Total(_) => {
                return scale_errors(model, state, change, Some(model.components.len() - 1))
            }
            Self::Variance(c, i) => {
                let mut root = reported(model, c, at);
                root.row_mut(i).scale_mut(change);
                (c, root)
            }
            Self::Correlation(c, i, j) => {
                let mut root = reported(model, c, at);
                let along = root.row(i).normalize();
                let across = (root.row(j) - &along * root.row(j).dot(&along)).normalize();
                let turned = (along * value.tanh() + across / value.cosh()) * root.row(j).norm();
                root.set_row(j, &turned);
                (c, root)
            }
        };
        if let Some(own) = model.components[component]
            .to_reported
            .solve_upper_triangular(&root)
        {
            at.factors[factor_of(model, component)] = widened(&(&own * 0.0), &own);
        }
    }

    /// A value of the search in the user's terms.
    pub fn shown(self, likelihood: &Likelihood, estimates: &Parameters, value: f64) -> f64 {
        let (model, mut state) = (likelihood.model, (estimates.clone(), 1.0));
        match (self, model.process()) {
            (Self::Correlation(..), _) => value.tanh(),
            (Self::Serial(k), _) => {
                self.force(model, &mut state, value);
                model.design.spec.residual.correlations(&state.0.residual)[k].0
            }
            (Self::Latent(k), Some((component, process))) => {
                self.force(model, &mut state, value);
                let phis = process
                    .autoregression
                    .phis(&state.0.shapes[component.shapes.clone()]);
                phis[k - component.shapes.start].0
            }
            _ => value.exp() * likelihood.response.scaling.spread.powi(2),
        }
    }
}
