//! The restricted likelihood at given parameters, from the triangular factor of
//!
//! ```text
//! [ Z Lambda   X   y ]
//! [    D       0   0 ]
//! ```
//!
//! With `C` the cross-product of all but the last column and `m = n - rank(X)`, the deviance is
//! `log det C - log det D'D + log det R + m log(rss)`, less a constant. A known dispersion
//! puts `rss / sigma^2` in place of the last term.

pub mod balance;
pub mod covariance;
pub mod crowd;
pub mod data;
pub mod derivatives;
mod diagonal_blocks;
pub mod evaluation;
pub mod face;
mod factor;
mod leverages;
mod linked;
pub mod response;
pub mod reweighting;
mod shapes;
pub mod spectra;
pub mod traces;
pub mod waves;
pub mod working;

use super::design::columns::Scaling;
use super::design::spec::Smoothness;
use super::model::parameters::Parameters;
use super::model::prior::{Prior, Role, ShapeParameter};
use super::model::Model;
use crate::error::{Error, Result};
use crate::linalg::vector::dot;
use balance::Balance;
use data::Whitened;
use evaluation::Evaluation;
use factor::Factored;
use nalgebra::DMatrix;
use response::{Response, Source};
use reweighting::Reweighting;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

/// The rounding error that squaring may put into the deviance: of a model that reflections would
/// serve cheaply, and of any other.
const TOLERATED: (f64, f64) = (1e-8, 1e-5);

/// A model with one response and its weights, as a function of the parameters.
#[derive(Clone)]
pub struct Likelihood<'a> {
    pub model: &'a Model<'a>,
    pub response: Rc<Response<'a>>,
    pub balance: Balance,
    /// `m`, and the effects that `lambda = 0` has made fixed, with their term in the deviance.
    pub contrasts: f64,
    pub flat_rank: usize,
    flat_determinant: f64,
    /// Whether this is the response that the model was built with.
    is_own: bool,
    /// The data are compressed again only when the residual parameters change.
    latest: RefCell<Rc<Whitened<'a>>>,
    /// Under a family, what makes this the Laplace likelihood. The rest then only sets its units.
    reweighting: Option<Rc<Reweighting<'a>>>,
}

impl<'a> Likelihood<'a> {
    /// For the response and weights that the model was built with.
    pub fn new(model: &'a Model<'a>) -> Result<Self> {
        let source = Source::Given(model.response.0, model.design.spec.weights);
        Self::build(model, Response::new(model, source, model.response.1), true)
    }

    /// For others. This costs one pass over the rows, whose layout and order are kept.
    pub fn reweighted(
        model: &'a Model<'a>,
        weights: Option<&'a [f64]>,
        y: &'a [f64],
    ) -> Result<Self> {
        Self::build(
            model,
            Response::new(model, Source::Given(y, weights), Scaling::of(y)),
            false,
        )
    }

    /// For another response with the design's own weights.
    pub fn of_response(model: &'a Model<'a>, y: &'a [f64]) -> Result<Self> {
        Self::reweighted(model, model.design.spec.weights, y)
    }

    fn build(model: &'a Model<'a>, response: Response<'a>, is_own: bool) -> Result<Self> {
        let response = Rc::new(response);
        let data = Whitened::new(
            model,
            &response,
            &model.design.spec.residual.start(),
            is_own && model.reference_is_whitened,
        );
        let mut likelihood = Self {
            model,
            response,
            balance: Balance::new(model, data.squares()?),
            contrasts: model.nrows() as f64 - model.fixed.rank() as f64,
            flat_rank: 0,
            is_own,
            flat_determinant: 0.0,
            latest: RefCell::new(data),
            reweighting: None,
        };
        likelihood.count_flat_effects()?;
        Ok(likelihood)
    }

    /// `lambda = 0` is the limit of a growing variance, less the determinant that grows with it.
    /// If that leaves no contrast, the curve interpolates, and the plain limit is its likelihood.
    fn count_flat_effects(&mut self) -> Result<()> {
        let flat = |k: &usize| self.model.scales[*k].smoothness == Smoothness::Lambda(0.0);
        let flat: Vec<usize> = (0..self.model.scales.len()).filter(flat).collect();
        if flat.is_empty() {
            return Ok(());
        }
        let at = self.evaluate(self.start())?;
        let edf = at.traces()?.edf;
        let rank = flat.iter().map(|&k| edf[k]).sum::<f64>().round();
        if rank < self.contrasts {
            let growth = |&k: &usize| 2.0 * edf[k] * at.parameters.scales[k].ln();
            let share = rank / flat.iter().map(|&k| edf[k]).sum::<f64>().max(0.5);
            self.flat_determinant = share * flat.iter().map(growth).sum::<f64>();
            self.flat_rank = rank as usize;
            self.contrasts -= rank;
        }
        Ok(())
    }

    /// Parameters with the given smoothness where it is given, and in balance elsewhere.
    pub fn start(&self) -> Parameters {
        let model = self.model;
        let scales = model.scales.iter().zip(&self.balance.scales);
        let scales = scales.map(|(scale, &balance)| match scale.smoothness {
            _ if scale.columns.is_empty() => 0.0,
            Smoothness::Lambda(0.0) => self.balance.top * balance,
            Smoothness::Lambda(lambda) => 1.0 / lambda.sqrt(),
            _ => balance,
        });
        let factors = model.unstructured_components().zip(&self.balance.factors);
        let scales: Vec<f64> = scales.collect();
        // Where a given lambda sets the scale of a surface, its other directions are in balance.
        let shape = |shape: &ShapeParameter| match shape.role {
            Role::Weight { given: None, .. } if scales[shape.scale] > 0.0 => {
                2.0 * (scales[shape.scale] / self.balance.scales[shape.scale]).ln()
            }
            _ => shape.start,
        };
        Parameters {
            shapes: model.shapes.iter().map(shape).collect(),
            scales,
            factors: factors
                .map(|(c, &unit)| DMatrix::identity(c.size, c.size) * unit)
                .collect(),
            residual: model.design.spec.residual.start(),
        }
    }

    /// The start with every variance zero, except for the scales that `keep` picks.
    pub fn without_variances(&self, keep: impl Fn(Smoothness) -> bool) -> Parameters {
        let mut parameters = self.start();
        for (value, scale) in parameters.scales.iter_mut().zip(&self.model.scales) {
            *value *= f64::from(keep(scale.smoothness));
        }
        parameters
            .factors
            .iter_mut()
            .for_each(|factor| factor.fill(0.0));
        parameters
    }

    /// Whether the fixed effects leave so much of the response that cross-products can tell.
    pub fn is_plainly_noisy(&self) -> bool {
        let (model, column) = (self.model, &self.response.column);
        let image = model.products.transpose_times(column);
        let (total, explained) = (
            dot(column, &image),
            dot(&model.fixed.projection(&image), &image),
        );
        self.is_own && total - explained > 1e-4 * total + 1e6 * self.response.rounding
    }

    fn data(&self, residual: &[f64]) -> Rc<Whitened<'a>> {
        if self.latest.borrow().residual != residual {
            self.latest
                .replace(Whitened::new(self.model, &self.response, residual, false));
        }
        Rc::clone(&self.latest.borrow())
    }

    pub fn evaluate(&self, parameters: Parameters) -> Result<Evaluation<'a>> {
        self.evaluate_within(
            parameters,
            if self.model.orthogonal {
                TOLERATED.0
            } else {
                TOLERATED.1
            },
        )
    }

    /// With a rounding error from squaring of at most `tolerated`.
    pub fn evaluate_within(
        &self,
        parameters: Parameters,
        tolerated: f64,
    ) -> Result<Evaluation<'a>> {
        self.evaluate_below(parameters, tolerated, f64::INFINITY)
    }

    /// A shape can only raise the deviance. So it is left out of one that is above the `ceiling`
    /// already, which is then a lower bound.
    pub fn evaluate_below(
        &self,
        parameters: Parameters,
        tolerated: f64,
        ceiling: f64,
    ) -> Result<Evaluation<'a>> {
        if let Some(reweighting) = &self.reweighting {
            return reweighting.evaluate(&parameters);
        }
        let (model, data) = (self.model, self.data(&parameters.residual));
        let prior = match parameters.shapes.is_empty() {
            true => Arc::clone(&model.prior),
            false => Arc::new(Prior::new(
                &model.components,
                model.ncols(),
                &parameters.shapes,
                Some(&model.prior),
            )?),
        };
        let squared = model
            .squares
            .then(|| factor::squared(model, &data, &prior, &parameters, tolerated));
        let reflected = || factor::reflected(model, &data, &prior, &parameters);
        let Factored {
            factor,
            solution,
            squaring_error,
        } = squared.transpose()?.flatten().map_or_else(reflected, Ok)?;
        let (determinant, rss) = factor
            .determinant_and_residual(&model.structure)
            .ok_or_else(|| {
                Error::Numerical("The equations are singular to working precision.".into())
            })?;
        let log_determinant =
            determinant - prior.log_determinant + data.log_determinant - self.flat_determinant;
        // Beside a growing variance the sum of squares falls for real, far below rounding error.
        let rss = rss.max(1e-30 * self.response.rounding);
        Evaluation {
            model,
            response: Rc::clone(&self.response),
            contrasts: self.contrasts,
            deviance: log_determinant + self.response.dispersion.misfit(rss, self.contrasts),
            parameters,
            data,
            prior,
            factor: Rc::new(factor),
            solution,
            squaring_error,
            derivatives: OnceCell::new(),
            laplace: None,
            face: None,
            log_determinant,
            rss,
        }
        .shaped(ceiling)
    }
}
