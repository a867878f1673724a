//! The restricted likelihood at given parameters, from the QR factor of
//!
//! ```text
//! [ Z Lambda   X   y ]
//! [    D       0   0 ]
//! ```
//!
//! With `C` the cross-product of all but the last column and `m = n - rank(X)`, the deviance is
//! `log det C - log det D'D + log det R + m log(rss)`, less a constant.

use super::derivatives::Derivatives;
use crate::error::{Error, Result};
use crate::linalg::multifrontal::{Accumulator, Triangular};
use crate::mixed::design::columns::{Content, Scaling};
use crate::mixed::design::residual::Whitening;
use crate::mixed::design::spec::{Smoothness, Term};
use crate::mixed::model::Model;
use crate::numeric::simd::Element;
use nalgebra::DMatrix;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// A scale this many times its balance leaves the penalty below rounding error.
pub const TOP: f64 = 1e9;

#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    /// Standard deviations relative to the residual's: `1 / sqrt(lambda)`.
    pub scales: Vec<f64>,
    /// Lower-triangular relative covariance factors.
    pub factors: Vec<DMatrix<f64>>,
    /// See [`crate::mixed::design::residual`].
    pub residual: Vec<f64>,
}

/// The rows of `[Z X y]`, whitened and compressed.
pub struct Whitened {
    residual: Vec<f64>,
    pub whitening: Whitening,
    pub rows: Triangular,
    log_determinant: f64,
}

#[derive(Clone)]
pub struct Evaluation {
    pub parameters: Parameters,
    pub data: Rc<Whitened>,
    pub factor: Rc<Triangular>,
    /// The deviance's determinants, which grow with every variance.
    pub log_determinant: f64,
    /// The penalised sum of squares of the scaled response, which falls with every variance.
    pub rss: f64,
    pub deviance: f64,
    pub derivatives: OnceCell<Rc<Derivatives>>,
}

/// A model with one response.
pub struct Equations<'a> {
    pub model: &'a Model<'a>,
    pub y: &'a [f64],
    pub scaling: Scaling,
    /// The response column by raw columns, and the raw coefficients that it leaves out of y.
    pub response: Vec<f64>,
    pub shift: Vec<f64>,
    /// For each scale, the value at which data and penalty weigh the same in a typical column.
    pub balance: Vec<f64>,
    /// For each column, its sum of squares in the data.
    pub column_squares: Vec<f64>,
    /// `m`, and the effects that `lambda = 0` has made fixed, with their term in the deviance.
    pub contrasts: f64,
    pub flat_rank: usize,
    flat_determinant: f64,
    /// A sum of squares that is no more than the rounding error of y.
    pub rounding: f64,
    latest: RefCell<Option<Rc<Whitened>>>,
    /// The evaluation with every variance zero, which a fit and a lone scale's scan both need.
    pub without_penalised: OnceCell<Evaluation>,
}

impl<'a> Equations<'a> {
    pub fn new(model: &'a Model<'a>, y: &'a [f64]) -> Result<Self> {
        let design = model.design;
        let known = model.reference_for.filter(|known| std::ptr::eq(known.0, y));
        let scaling = known.map_or_else(|| Scaling::of(y), |known| known.1);
        let (mut response, mut shift) = (vec![0.0; design.ncols()], vec![0.0; design.ncols()]);
        if model.fixed.constant.is_some() {
            shift[design.constant()] = scaling.centre;
        } else {
            response[design.constant()] = scaling.centre / scaling.spread;
        }
        // A curve's offset belongs to its first term.
        let mut seen = vec![false; design.spec.curves.len()];
        for block in &design.blocks {
            let Content::Basis { curve, .. } = block.content else {
                continue;
            };
            let offset = design.spec.curves[curve].0.offset.as_ref();
            if let Some(offset) = offset.filter(|_| !std::mem::replace(&mut seen[curve], true)) {
                for raw in 0..block.levels * block.size {
                    shift[block.start + raw] = offset[raw % block.size];
                    response[block.start + raw] = -offset[raw % block.size] / scaling.spread;
                }
            }
        }
        response[design.ncols() - 1] = 1.0;
        let total_weight = design
            .spec
            .weights
            .map_or(y.len() as f64, |w| w.iter().sum());
        let mut equations = Self {
            model,
            y,
            scaling,
            response,
            shift,
            balance: Vec::new(),
            column_squares: vec![0.0; model.ncols()],
            contrasts: y.len() as f64 - model.fixed.rank() as f64,
            flat_rank: 0,
            flat_determinant: 0.0,
            rounding: total_weight
                * (1e-15 * (20.0 + scaling.centre.abs() / scaling.spread)).powi(2),
            latest: RefCell::new(None),
            without_penalised: OnceCell::new(),
        };
        equations.weigh()?;
        equations.count_flat_effects()?;
        Ok(equations)
    }

    fn weigh(&mut self) -> Result<()> {
        let model = self.model;
        let data = self.data(&model.design.spec.residual_start())?;
        for (columns, row) in data.rows.all_rows(&model.structure) {
            columns
                .iter()
                .zip(row)
                .for_each(|(&j, value)| self.column_squares[j] += value * value);
        }
        let mut prior_squares = vec![0.0; model.ncols()];
        let entries = (0..model.prior.nrows()).flat_map(|row| model.prior.row(row));
        entries.for_each(|(j, value)| prior_squares[j] += value * value);
        for scale in &model.scales {
            let data = &self.column_squares[scale.columns.clone()];
            let mean = data.iter().sum::<f64>() / data.len() as f64;
            let prior = prior_squares[scale.columns.clone()]
                .iter()
                .map(|squares| squares.ln());
            let typical = (prior.sum::<f64>() / data.len() as f64).exp();
            self.balance.push(if mean > 0.0 {
                (typical / mean).sqrt()
            } else {
                1.0
            });
        }
        Ok(())
    }

    /// `lambda = 0` is the limit of a growing variance, less the determinant that grows with it.
    /// If that leaves no contrast, the curve interpolates, and the plain limit is its likelihood.
    fn count_flat_effects(&mut self) -> Result<()> {
        let flat = |k: &usize| self.model.scales[*k].smoothness == Smoothness::Lambda(0.0);
        let flat: Vec<usize> = (0..self.balance.len()).filter(flat).collect();
        if flat.is_empty() {
            return Ok(());
        }
        let at = self.evaluate(self.start())?;
        let edf = self.traces(&at)?.edf;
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

    /// The size of an unstructured term's factor at which a typical level is half shrunk.
    pub fn factor_units(&self) -> Vec<f64> {
        let unit = |columns: std::ops::Range<usize>| {
            let squares = &self.column_squares[columns];
            (squares.len() as f64 / squares.iter().sum::<f64>().max(1e-300)).sqrt()
        };
        self.model
            .unstructured_components()
            .map(|c| unit(c.columns()))
            .collect()
    }

    /// Parameters with the given smoothness where it is given, and in balance elsewhere.
    pub fn start(&self) -> Parameters {
        let model = self.model;
        let scale = |(scale, &balance): (&crate::mixed::model::components::Scale, &f64)| match scale
            .smoothness
        {
            _ if scale.columns.is_empty() => 0.0,
            Smoothness::Lambda(0.0) => TOP * balance,
            Smoothness::Lambda(lambda) => 1.0 / lambda.sqrt(),
            _ => balance,
        };
        let factors = model.unstructured_components().zip(self.factor_units());
        Parameters {
            scales: model.scales.iter().zip(&self.balance).map(scale).collect(),
            factors: factors
                .map(|(c, unit)| DMatrix::identity(c.size, c.size) * unit)
                .collect(),
            residual: model.design.spec.residual_start(),
        }
    }

    /// The number of unpenalised functions in each curve of a scale; `None` for other effects.
    pub fn unpenalised(&self, scale: usize) -> Option<usize> {
        let spec = &self.model.design.spec;
        match &spec.terms[self.model.scales[scale].component] {
            Term::Curve(term) => Some(spec.curves[term.curve].0.null.ncols()),
            Term::Effects { .. } => None,
        }
    }

    /// Compressed again only when the residual parameters change.
    fn data(&self, residual: &[f64]) -> Result<Rc<Whitened>> {
        if let Some(data) = self
            .latest
            .borrow()
            .as_ref()
            .filter(|data| data.residual == residual)
        {
            return Ok(Rc::clone(data));
        }
        let model = self.model;
        let whitening = Whitening::new(&model.design.spec, residual);
        let rows = if model
            .reference_for
            .is_some_and(|known| std::ptr::eq(known.0, self.y))
        {
            model.carry(&model.reference, &self.response)?
        } else {
            let rows = whitening.rows(model.design, (self.y, self.scaling));
            model.carry(
                &model.layout.compress(&rows, model.orthogonal)?,
                &self.response,
            )?
        };
        let data = Rc::new(Whitened {
            residual: residual.to_vec(),
            log_determinant: whitening.log_determinant(),
            whitening,
            rows,
        });
        self.latest.replace(Some(Rc::clone(&data)));
        Ok(data)
    }

    pub fn evaluate(&self, parameters: Parameters) -> Result<Evaluation> {
        let (model, data) = (self.model, self.data(&parameters.residual)?);
        let (rows, scaling) = (&data.rows, &parameters);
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
                target.push_rows(&model.prior_by_front[front]);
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
            determinant - model.log_prior_precision + data.log_determinant - self.flat_determinant;
        // Beside a growing variance the sum of squares falls for real, far below rounding error.
        let rss = rss.max(1e-30 * self.rounding);
        Ok(Evaluation {
            deviance: log_determinant + self.contrasts * rss.ln(),
            parameters,
            data,
            factor: Rc::new(factor),
            derivatives: OnceCell::new(),
            log_determinant,
            rss,
        })
    }

    /// The REML log-likelihood, in the user's units and for the reported fixed effects.
    pub fn log_likelihood(&self, at: &Evaluation) -> f64 {
        let constant = (std::f64::consts::TAU / self.contrasts).ln() + 1.0;
        let units = self.contrasts * (constant + 2.0 * self.scaling.spread.ln());
        -0.5 * (at.deviance + units + self.model.fixed.log_determinant())
    }

    /// The residual standard deviation, in the user's units.
    pub fn sigma(&self, at: &Evaluation) -> f64 {
        self.scaling.spread * (at.rss / self.contrasts.max(1.0)).sqrt()
    }

    /// `(u, beta, -1)` for the scaled response.
    pub fn solve(&self, at: &Evaluation) -> Vec<f64> {
        let mut solution = vec![0.0; self.model.ncols()];
        solution[self.model.ncols() - 1] = -1.0;
        at.factor.solve(&self.model.structure, &mut solution);
        solution
    }

    /// `(Lambda u, beta, -1)`.
    pub fn effects(&self, at: &Evaluation) -> Vec<f64> {
        at.parameters.times(self.model, self.solve(at), false)
    }

    /// The raw coefficients of the fitted values, in the user's units.
    pub fn raw_coefficients(&self, effects: &[f64]) -> Vec<f64> {
        let mut raw = self.model.map.times(effects);
        raw.iter_mut()
            .zip(&self.shift)
            .for_each(|(raw, shift)| *raw = *raw * self.scaling.spread + shift);
        raw
    }
}

impl Parameters {
    /// The diagonal part of `Lambda` on the columns of a front.
    pub fn multipliers(&self, model: &Model, front: usize, out: &mut Vec<f64>) {
        let columns = model.structure.fronts[front].columns.iter();
        out.clear();
        out.extend(columns.map(|&j| model.scale_of[j].map_or(1.0, |k| self.scales[k])));
    }

    /// Sets `out` to `row Lambda`.
    #[inline]
    pub fn scale_row(
        &self,
        model: &Model,
        front: usize,
        multipliers: &[f64],
        row: &[f64],
        out: &mut [f64],
    ) {
        for ((out, value), multiplier) in out.iter_mut().zip(row).zip(multipliers) {
            *out = value * multiplier;
        }
        for &(at, factor) in &model.unstructured[front] {
            let (size, factor) = (
                self.factors[factor].nrows(),
                self.factors[factor].as_slice(),
            );
            for (j, out) in out[at..at + size].iter_mut().enumerate() {
                *out = (j..size).map(|i| row[at + i] * factor[j * size + i]).sum();
            }
        }
    }

    /// `Lambda x`, or `Lambda' x` if `transposed`.
    pub fn times<T: Element>(&self, model: &Model, mut x: Vec<T>, transposed: bool) -> Vec<T> {
        for (scale, &value) in model.scales.iter().zip(&self.scales) {
            x[scale.columns.clone()]
                .iter_mut()
                .for_each(|x| *x = x.scaled(value));
        }
        for (component, factor) in model.unstructured_components().zip(&self.factors) {
            let size = component.size;
            for level in x[component.columns()].chunks_exact_mut(size) {
                for step in 0..size {
                    if transposed {
                        level[step] = (step..size)
                            .fold(T::ZERO, |sum, i| sum.plus(factor[(i, step)], level[i]));
                    } else {
                        let i = size - 1 - step;
                        level[i] =
                            (0..=i).fold(T::ZERO, |sum, j| sum.plus(factor[(i, j)], level[j]));
                    }
                }
            }
        }
        x
    }
}
