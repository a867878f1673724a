//! From a design and a response to estimates, in the user's units.

use super::coefficients::coefficients;
use super::shaped::keep_edf_to_face;
use super::shapes::{direction_fits, process_correlations};
use super::uncertainty::{Estimate, Uncertainty};
use crate::error::{Error, Result};
use crate::linalg::dense::lower_triangle;
use crate::mixed::design::columns::Design;
use crate::mixed::design::relation::Relation;
use crate::mixed::design::spec::{Smoothness, Term};
use crate::mixed::knots::{Round, Stage, Verdict};
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::components::Variance;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::Model;
use crate::mixed::optimise::{estimate, Estimates, Method};
use crate::search::Dispersion;
use nalgebra::DMatrix;

/// The variance parameters of one term.
#[derive(Default)]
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
    /// A latent process comes last.
    pub terms: Vec<TermFit>,
    /// One for each level of the variance group.
    pub residual_variances: Vec<Estimate>,
    /// Of the errors, or of a latent process among them.
    pub phi: Vec<Estimate>,
}

impl MixedFit {
    /// Those of the terms, and then those of the residuals.
    pub fn variances(&self) -> impl Iterator<Item = &Estimate> {
        let terms = self.terms.iter().flat_map(|term| &term.variances);
        terms.chain(&self.residual_variances)
    }
}

/// Fits `y` on the knots that the curves have, and writes the fitted values.
pub fn fit(design: &Design, y: &[f64], method: Method, fitted: &mut [f64]) -> Result<MixedFit> {
    let round = Round::new(&design.spec, Vec::new(), (None, Stage::Open))?;
    let outcome = fit_round(design, y, (method, &round), fitted)?;
    outcome.map_err(|_| Error::Numerical("Knots that are given cannot grow.".into()))
}

/// The same, unless the open curves of the `round` turn out to need more knots.
pub fn fit_round(
    design: &Design,
    y: &[f64],
    (method, round): (Method, &Round),
    fitted: &mut [f64],
) -> Result<std::result::Result<MixedFit, Verdict>> {
    let mut orthogonal = false;
    loop {
        let model = Model::confined(design, y, orthogonal, None)?;
        let likelihood = Likelihood::new(&model)?;
        let estimates = estimate(&likelihood, method, round)?;
        if let Some(verdict) = round.verdict(&estimates.at)?.filter(|_| !estimates.exact) {
            return Ok(Err(verdict));
        }
        let (fit, accurate) = report(&likelihood, estimates, fitted)?;
        if accurate || std::mem::replace(&mut orthogonal, true) {
            return Ok(Ok(fit));
        }
    }
}

/// The flag is false if cross-products lost digits that matter, which shows as a sum of squares
/// that differs from that of the actual residuals.
pub fn report(
    likelihood: &Likelihood,
    Estimates {
        at,
        converged,
        exact,
    }: Estimates,
    fitted: &mut [f64],
) -> Result<(MixedFit, bool)> {
    let (model, response) = (likelihood.model, &likelihood.response);
    let effects = at.effects();
    at.write_fitted(&effects, fitted)?;
    let accurate = (model.orthogonal && at.squaring_error.is_none()) || {
        let actual = at.data.whitening.sum_of_squares(response.values(), fitted)
            / response.scaling.spread.powi(2);
        let drift = (actual - at.squares(&effects)?).abs();
        !exact && drift < at.rss * (1e-7 / at.contrasts).max(1e-11)
    };

    let errors = model.error_columns();
    if !errors.is_empty() {
        let mut mean = effects.clone();
        mean[errors.clone()].fill(0.0);
        at.write_fitted(&mean, fitted)?;
    }

    let derivatives = at.derivatives()?;
    let of_errors = model.scales.iter().zip(&derivatives.traces.edf);
    let of_errors: f64 = of_errors
        .filter(|own| errors.contains(&own.0.columns.start))
        .map(|own| own.1)
        .sum();
    let gaps = if model.process().is_some() {
        0
    } else {
        of_errors.round() as usize
    };
    let edf = derivatives.traces.total_edf;
    let interpolates = model.nrows() as f64 - edf < 1e-6
        && at.face.is_none()
        && response.dispersion == Dispersion::Profiled;
    let variance = if exact { 0.0 } else { at.sigma().powi(2) };
    let residual = if interpolates { 0.0 } else { variance };
    let uncertainty = Uncertainty::new(&at, &derivatives, residual > 0.0)?;
    let (structure, parameters) = (&model.design.spec.residual, &at.parameters.residual);
    let first = derivatives.gradient.len() - parameters.len();
    let placed = |slopes: Vec<(usize, f64)>| -> Vec<_> {
        slopes
            .iter()
            .map(|&(i, slope)| (first + i, slope))
            .collect()
    };
    let ratios = structure.variance_ratios(parameters);
    let largest = ratios
        .iter()
        .fold(0.0, |largest, ratio| ratio.0.max(largest));
    let residual_variances = ratios.into_iter().map(|(ratio, slopes)| {
        // A level's variance only approaches zero, on the log scale.
        let ratio = if ratio < 1e-9 * largest { 0.0 } else { ratio };
        uncertainty.variance(residual, ratio, &placed(slopes))
    });
    let phi = structure.correlations(parameters).into_iter();
    let phi = phi.map(|(phi, slopes)| (phi, uncertainty.standard_error(&placed(slopes))));
    let mut fit = MixedFit {
        orthogonal: model.orthogonal,
        converged: converged && at.face.as_ref().is_none_or(|face| face.is_feasible),
        log_likelihood: if exact {
            f64::INFINITY
        } else {
            at.log_likelihood()
        },
        sigma: residual.sqrt(),
        edf: edf - of_errors,
        rank: model.fixed.rank() + likelihood.flat_rank.saturating_sub(gaps),
        coefficients: coefficients(&at, &effects),
        terms: term_fits(&at, &effects, &uncertainty, (variance, residual))?,
        residual_variances: residual_variances.collect(),
        phi: phi
            .chain(process_correlations(&at, &derivatives, &uncertainty))
            .collect(),
        parameters: at.parameters.clone(),
    };
    keep_edf_to_face(&at, &mut fit)?;
    Ok((fit, accurate))
}

/// `variance` is sigma^2 as computed, and `residual` as reported: zero for an interpolant,
/// whose other variances stay finite.
fn term_fits(
    at: &Evaluation,
    effects: &[f64],
    uncertainty: &Uncertainty,
    (variance, residual): (f64, f64),
) -> Result<Vec<TermFit>> {
    let derivatives = at.derivatives()?;
    let has_flat_effects = at.contrasts < (at.model.nrows() - at.model.fixed.rank()) as f64;
    let (traces, mut first) = (&derivatives.traces, at.model.scales.len());
    let mut fits = Vec::new();
    let (spec, none) = (&at.model.design.spec, DMatrix::zeros(0, 0));
    for (component, term) in at.model.components.iter().zip(&spec.terms) {
        match (spec.relation_in(term), term) {
            (Some(Relation::Gaps), _) => continue,
            (_, Term::Surface(_)) => {
                fits.push(direction_fits(
                    at,
                    &derivatives,
                    component,
                    (uncertainty, variance),
                ));
                continue;
            }
            _ => (),
        }
        let basis = if spec.is_error(term) {
            &none
        } else {
            &component.to_reported
        };
        let mut fit = TermFit {
            covariance: basis * 0.0,
            effects: basis * 0.0,
            ..TermFit::default()
        };
        if !basis.is_empty() {
            let own = &effects[component.columns()];
            let mut own = DMatrix::from_column_slice(component.size, component.levels, own);
            if let Some(loadings) = component.loadings() {
                let entry = |i, level| {
                    loadings
                        .row(level)
                        .map(|(j, value)| value * own[(i, j)])
                        .sum()
                };
                own = DMatrix::from_fn(component.size, loadings.nrows(), entry);
            }
            fit.effects = basis * own * at.response.scaling.spread;
        }
        let mut record = |ratio: f64, slopes: &[(usize, f64)], edf: f64, given: Option<f64>| {
            let flat = given == Some(0.0) && has_flat_effects;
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
                    let ratio = (at.parameters.scales[k] * basis.get(0).unwrap_or(&1.0)).powi(2);
                    let given = match at.model.scales[k].smoothness {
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
    Ok(fits)
}
