//! The restricted likelihood at given parameters, from the QR factor of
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
pub mod derivatives;
pub mod evaluation;
pub mod response;
pub mod traces;
pub mod working;

use super::design::columns::Scaling;
use super::design::residual::Whitening;
use super::design::spec::Smoothness;
use super::model::parameters::Parameters;
use super::model::prior::Prior;
use super::model::Model;
use crate::error::{Error, Result};
use crate::linalg::multifrontal::{Accumulator, Triangular};
use balance::{Balance, TOP};
use evaluation::{Evaluation, Whitened};
use nalgebra::DMatrix;
use response::Response;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

/// A model with one response and its weights, as a function of the parameters.
pub struct Likelihood<'a> {
    pub model: &'a Model<'a>,
    pub response: Rc<Response<'a>>,
    pub balance: Balance,
    /// `m`, and the effects that `lambda = 0` has made fixed, with their term in the deviance.
    pub contrasts: f64,
    pub flat_rank: usize,
    flat_determinant: f64,
    /// The data are compressed again only when the residual parameters change.
    latest: RefCell<Rc<Whitened<'a>>>,
}

fn whiten<'a>(
    model: &'a Model<'a>,
    response: &Response,
    residual: &[f64],
    compressed: Option<&Triangular>,
) -> Result<Rc<Whitened<'a>>> {
    let whitening = Whitening::new(model.design, response.weights, residual);
    let rows = match compressed {
        Some(compressed) => model.carry(compressed, &response.column)?,
        None => {
            let rows = whitening.rows(model.design, (response.values, response.scaling));
            model.carry(
                &model.layout.compress(&rows, model.orthogonal)?,
                &response.column,
            )?
        }
    };
    Ok(Rc::new(Whitened {
        residual: residual.to_vec(),
        log_determinant: whitening.log_determinant(),
        whitening,
        rows,
    }))
}

impl<'a> Likelihood<'a> {
    /// For the response and weights that the model was built with.
    pub fn new(model: &'a Model<'a>) -> Result<Self> {
        let response = Response::new(model, model.response, model.design.spec.weights);
        Self::build(
            model,
            response,
            model.reference_is_whitened.then_some(&model.reference),
        )
    }

    /// For others. This costs one pass over the rows, whose layout and order are kept.
    pub fn reweighted(
        model: &'a Model<'a>,
        weights: Option<&'a [f64]>,
        y: &'a [f64],
    ) -> Result<Self> {
        Self::build(
            model,
            Response::new(model, (y, Scaling::of(y)), weights),
            None,
        )
    }

    /// For another response with the design's own weights.
    pub fn of_response(model: &'a Model<'a>, y: &'a [f64]) -> Result<Self> {
        Self::reweighted(model, model.design.spec.weights, y)
    }

    fn build(
        model: &'a Model<'a>,
        response: Response<'a>,
        compressed: Option<&Triangular>,
    ) -> Result<Self> {
        let data = whiten(
            model,
            &response,
            &model.design.spec.residual.start(),
            compressed,
        )?;
        let mut likelihood = Self {
            model,
            response: Rc::new(response),
            balance: Balance::new(model, &data.rows),
            contrasts: model.nrows() as f64 - model.fixed.rank() as f64,
            flat_rank: 0,
            flat_determinant: 0.0,
            latest: RefCell::new(data),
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
            Smoothness::Lambda(0.0) => TOP * balance,
            Smoothness::Lambda(lambda) => 1.0 / lambda.sqrt(),
            _ => balance,
        });
        let factors = model.unstructured_components().zip(&self.balance.factors);
        Parameters {
            scales: scales.collect(),
            factors: factors
                .map(|(c, &unit)| DMatrix::identity(c.size, c.size) * unit)
                .collect(),
            blocks: vec![0.0; model.prior.blocks.len()],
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

    fn data(&self, residual: &[f64]) -> Result<Rc<Whitened<'a>>> {
        if self.latest.borrow().residual != residual {
            self.latest
                .replace(whiten(self.model, &self.response, residual, None)?);
        }
        Ok(Rc::clone(&self.latest.borrow()))
    }

    pub fn evaluate(&self, parameters: Parameters) -> Result<Evaluation<'a>> {
        let (model, data) = (self.model, self.data(&parameters.residual)?);
        let prior = match parameters.blocks.is_empty() {
            true => Arc::clone(&model.prior),
            false => Arc::new(Prior::new(
                &model.components,
                &model.structure,
                &parameters.blocks,
            )?),
        };
        let (rows, scaling, penalties) = (&data.rows, &parameters, &prior.by_front);
        let reach = parameters
            .factors
            .iter()
            .map(|factor| factor.nrows() - 1)
            .max();
        let supplier = || {
            let mut multipliers = Vec::new();
            move |front: usize, target: &mut Accumulator| {
                scaling.multipliers(model, front, &mut multipliers);
                for (i, row) in rows.rows(&model.structure, front).enumerate() {
                    let out = target.push(i.saturating_sub(reach.unwrap_or(0)));
                    scaling.scale_row(model, front, &multipliers, row, out);
                }
                target.push_rows(&penalties[front]);
            }
        };
        let may_square = |front: usize| model.light[front] && !model.orthogonal;
        let factor = Triangular::factor_branches(&model.structure, may_square, supplier)?;
        let (determinant, rss) = factor
            .determinant_and_residual(&model.structure)
            .ok_or_else(|| {
                Error::Numerical("The equations are singular to working precision.".into())
            })?;
        let log_determinant =
            determinant - prior.log_determinant + data.log_determinant - self.flat_determinant;
        // Beside a growing variance the sum of squares falls for real, far below rounding error.
        let rss = rss.max(1e-30 * self.response.rounding);
        Ok(Evaluation {
            model,
            response: Rc::clone(&self.response),
            contrasts: self.contrasts,
            deviance: log_determinant + self.response.dispersion.misfit(rss, self.contrasts),
            parameters,
            data,
            prior,
            factor: Rc::new(factor),
            derivatives: OnceCell::new(),
            log_determinant,
            rss,
        })
    }
}
