//! From a design and a response to estimates, in the user's units.

use crate::error::{Error, Result};
use crate::linalg::vector::dot;
use crate::mixed::design::columns::Design;
use crate::mixed::design::rows::Rows;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::derivatives::{lower_triangle, Derivatives};
use crate::mixed::likelihood::equations::{Equations, Evaluation, Parameters};
use crate::mixed::model::components::Variance;
use crate::mixed::model::Model;
use crate::mixed::optimise::restarts::{Method, Optimum};
use nalgebra::{DMatrix, DVector};

/// An estimate with its standard error, which is NaN on a boundary or for a given value.
pub type Estimate = (f64, f64);

/// The variance parameters of one term.
pub struct TermFit {
    /// One for each scale, or for each column of an unstructured term.
    pub variances: Vec<Estimate>,
    pub lambdas: Vec<f64>,
    pub edf: Vec<f64>,
    /// Of the effects of one level; empty for a curve.
    pub covariance: DMatrix<f64>,
    /// A column for each level; empty for a curve.
    pub effects: DMatrix<f64>,
}

pub struct MixedFit {
    pub parameters: Parameters,
    /// Later calls must compress the data in the same way.
    pub orthogonal: bool,
    pub converged: bool,
    pub log_likelihood: f64,
    /// Zero if the fit passes through the data.
    pub sigma: f64,
    pub edf: f64,
    /// Estimable fixed effects, those made by `lambda = 0` included.
    pub rank: usize,
    /// NaN where aliased.
    pub coefficients: Vec<f64>,
    pub terms: Vec<TermFit>,
    /// One for each level of the variance group.
    pub residual_variances: Vec<Estimate>,
    pub phi: Option<Estimate>,
}

/// Fits `y` and writes the fitted values.
pub fn fit(design: &Design, y: &[f64], method: Method, fitted: &mut [f64]) -> Result<MixedFit> {
    let model = Model::new(design, y, false, None)?;
    let (fit, accurate) = Equations::new(&model, y)?.fit(method, fitted)?;
    if accurate {
        return Ok(fit);
    }
    let model = Model::new(design, y, true, None)?;
    Ok(Equations::new(&model, y)?.fit(method, fitted)?.0)
}

impl Equations<'_> {
    /// The flag is false if cross-products lost digits that matter, which shows as a sum of
    /// squares that differs from that of the actual residuals.
    pub fn fit(&self, method: Method, fitted: &mut [f64]) -> Result<(MixedFit, bool)> {
        let (model, spec) = (self.model, &self.model.design.spec);
        if self.contrasts < 1.0 {
            return Err(Error::input(format!(
                "There are {} rows for {} fixed effects, which leaves none to estimate the error.",
                self.y.len(),
                model.fixed.rank()
            )));
        }
        let mut unpenalised = self.start();
        for (value, scale) in unpenalised.scales.iter_mut().zip(&model.scales) {
            if scale.smoothness != Smoothness::Lambda(0.0) {
                *value = 0.0;
            }
        }
        unpenalised
            .factors
            .iter_mut()
            .for_each(|factor| factor.fill(0.0));
        let mut at = self.evaluate(unpenalised)?;
        if model.scales.len() == 1 {
            self.without_penalised.get_or_init(|| at.clone());
        }
        let exact = at.rss <= self.rounding;
        let mut converged = true;
        if exact {
            // The fixed effects leave nothing to explain, so every estimated variance is zero.
            let mut parameters = self.start();
            for (k, scale) in model.scales.iter().enumerate() {
                match scale.smoothness {
                    Smoothness::Estimated => parameters.scales[k] = 0.0,
                    Smoothness::Df(df) => {
                        parameters.scales[k] = self.scale_for_df(&parameters, k, df)?
                    }
                    Smoothness::Lambda(_) => (),
                }
            }
            parameters.factors = at.parameters.factors;
            at = self.evaluate(parameters)?;
        } else {
            Optimum { at, converged } = self.optimise(method)?;
        }

        let effects = self.effects(&at);
        Rows::plain(model.design).times(&self.raw_coefficients(&effects), fitted)?;
        let accurate = model.orthogonal || {
            let compressed = at.data.rows.times(&model.structure, &effects);
            let actual = at.data.whitening.sum_of_squares(spec, self.y, fitted)
                / self.scaling.spread.powi(2);
            let drift = (actual - dot(&compressed, &compressed)).abs();
            !exact && drift < at.rss * (1e-7 / self.contrasts).max(1e-11)
        };

        let derivatives = self.derivatives(&at)?;
        let edf = derivatives.traces.total_edf;
        let interpolates = self.y.len() as f64 - edf < 1e-6;
        let variance = if exact { 0.0 } else { self.sigma(&at).powi(2) };
        let residual = if interpolates { 0.0 } else { variance };
        let uncertainty = Uncertainty::new(self, &derivatives, residual > 0.0);
        let first = derivatives.gradient.len() - at.parameters.residual.len();
        let correlated = usize::from(spec.autoregression.is_some());
        let ratios = at.parameters.residual[correlated..].iter().enumerate();
        let ratios = ratios.map(|(i, x)| {
            (
                (2.0 * x).exp(),
                vec![(first + correlated + i, 2.0 * (2.0 * x).exp())],
            )
        });
        let ratios: Vec<_> = std::iter::once((1.0, Vec::new())).chain(ratios).collect();
        let largest = ratios
            .iter()
            .fold(0.0, |largest, ratio| ratio.0.max(largest));
        let fit = MixedFit {
            orthogonal: model.orthogonal,
            converged,
            log_likelihood: if exact {
                f64::INFINITY
            } else {
                self.log_likelihood(&at)
            },
            sigma: residual.sqrt(),
            edf,
            rank: model.fixed.rank() + self.flat_rank,
            coefficients: self.coefficients(&effects),
            terms: self.term_fits(
                &at,
                &effects,
                &derivatives,
                &uncertainty,
                (variance, residual),
            ),
            residual_variances: (ratios.iter())
                .map(|(ratio, slopes)| {
                    // A level's variance only approaches zero, on the log scale.
                    let ratio = if *ratio < 1e-9 * largest { 0.0 } else { *ratio };
                    uncertainty.variance(residual, ratio, slopes)
                })
                .collect(),
            phi: spec.autoregression.as_ref().map(|ar| {
                let (phi, slope) = ar.phi(at.parameters.residual[0]);
                (phi, uncertainty.standard_error(&[(first, slope)]))
            }),
            parameters: at.parameters,
        };
        Ok((fit, accurate))
    }

    /// `variance` is sigma^2 as computed, and `residual` as reported: zero for an interpolant,
    /// whose other variances stay finite.
    fn term_fits(
        &self,
        at: &Evaluation,
        effects: &[f64],
        derivatives: &Derivatives,
        uncertainty: &Uncertainty,
        (variance, residual): (f64, f64),
    ) -> Vec<TermFit> {
        let (traces, mut first) = (&derivatives.traces, self.model.scales.len());
        let mut fits = Vec::new();
        for component in &self.model.components {
            let basis = &component.to_reported;
            let mut fit = TermFit {
                variances: Vec::new(),
                lambdas: Vec::new(),
                edf: Vec::new(),
                covariance: basis * 0.0,
                effects: basis * 0.0,
            };
            if !basis.is_empty() {
                let own = &effects[component.columns()];
                let own = DMatrix::from_column_slice(component.size, component.levels, own);
                fit.effects = basis * own * self.scaling.spread;
            }
            let mut record = |ratio: f64, slopes: &[(usize, f64)], edf: f64, given: Option<f64>| {
                let flat = given == Some(0.0) && self.flat_rank > 0;
                let estimate = uncertainty.variance(variance, ratio, slopes);
                fit.variances.push(if flat {
                    (f64::INFINITY, f64::NAN)
                } else {
                    estimate
                });
                let limit = residual < variance && ratio > 0.0;
                fit.lambdas
                    .push(given.unwrap_or(if limit { 0.0 } else { 1.0 / ratio }));
                fit.edf.push(edf.max(0.0));
            };
            match &component.variance {
                Variance::Scales(scales) => {
                    for k in scales.clone() {
                        let ratio =
                            (at.parameters.scales[k] * basis.get(0).unwrap_or(&1.0)).powi(2);
                        let given = match self.model.scales[k].smoothness {
                            Smoothness::Lambda(lambda) => Some(lambda),
                            _ => None,
                        };
                        record(ratio, &[(k, ratio)], traces.edf[k], given);
                        fit.covariance.fill(ratio * variance);
                    }
                }
                Variance::Factor(index) => {
                    let factor = basis * &at.parameters.factors[*index];
                    let covariance = &factor * factor.transpose();
                    // The trace of the hat matrix, split among the reported columns.
                    let dual = basis.transpose().lu().solve(&traces.unstructured[*index]);
                    for i in 0..component.size {
                        let slope = |(entry, (a, b)): (usize, (usize, usize))| {
                            (
                                first + entry,
                                basis[(i, a)] * basis[(i, b)] * if a == b { 1.0 } else { 2.0 },
                            )
                        };
                        let slopes: Vec<_> = lower_triangle(component.size)
                            .enumerate()
                            .map(slope)
                            .collect();
                        let edf = dual
                            .as_ref()
                            .map_or(f64::NAN, |dual| dual.row(i).dot(&factor.row(i)));
                        record(covariance[(i, i)], &slopes, edf, None);
                    }
                    fit.covariance = covariance * variance;
                    first += lower_triangle(component.size).count();
                }
            }
            fits.push(fit);
        }
        fits
    }
}

/// The inverse of the average information, over the coordinates that were estimated.
struct Uncertainty {
    estimated: Vec<usize>,
    last: usize,
    covariance: Option<DMatrix<f64>>,
}

impl Uncertainty {
    fn new(equations: &Equations, derivatives: &Derivatives, noisy: bool) -> Self {
        let information = &derivatives.information;
        let free = |&i: &usize| {
            let scale = equations.model.scales.get(i);
            information[(i, i)] > 0.0 && scale.is_none_or(|s| s.smoothness == Smoothness::Estimated)
        };
        let estimated: Vec<usize> = (0..information.nrows()).filter(free).collect();
        let information = information
            .select_rows(&estimated)
            .select_columns(&estimated);
        Self {
            last: derivatives.gradient.len(),
            covariance: information
                .cholesky()
                .filter(|_| noisy)
                .map(|factor| factor.inverse() * 2.0),
            estimated,
        }
    }

    /// By the delta method, from (coordinate, derivative) pairs.
    fn standard_error(&self, slopes: &[(usize, f64)]) -> f64 {
        let mut direction = DVector::zeros(self.estimated.len());
        for (coordinate, slope) in slopes {
            let Ok(at) = self.estimated.binary_search(coordinate) else {
                return f64::NAN;
            };
            direction[at] = *slope;
        }
        self.covariance
            .as_ref()
            .map_or(f64::NAN, |c| direction.dot(&(c * &direction)).sqrt())
    }

    /// `sigma^2 * ratio`, where `slopes` are the derivatives of the ratio.
    fn variance(&self, sigma_squared: f64, ratio: f64, slopes: &[(usize, f64)]) -> Estimate {
        let slopes: Vec<_> = slopes.iter().copied().chain([(self.last, ratio)]).collect();
        let error = if ratio > 0.0 {
            self.standard_error(&slopes)
        } else {
            f64::NAN
        };
        (sigma_squared * ratio, sigma_squared * error)
    }
}
