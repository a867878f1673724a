//! A fit row by row, as the tests of its assumptions read it. A latent process counts as a term.

use crate::error::Result;
use crate::mixed::design::rows::Rows;
use crate::mixed::likelihood::evaluation::Evaluation;

/// `y - fitted` for these `effects`, in the user's units.
pub(super) fn left_by(at: &Evaluation, effects: &[f64]) -> Result<Vec<f64>> {
    let mut residuals = vec![0.0; at.model.nrows()];
    at.write_fitted(effects, &mut residuals)?;
    let rows = residuals.iter_mut().zip(at.response.values());
    rows.for_each(|(fitted, y)| *fitted = y - *fitted);
    Ok(residuals)
}

pub struct WhitenedFit {
    /// `W (y - fitted)`, in the user's units.
    pub residuals: Vec<f64>,
    /// The diagonal of `W [Z X] C^-1 [Z X]' W'`.
    pub leverages: Vec<f64>,
    /// `W 1`.
    pub roots: Vec<f64>,
}

pub fn whitened_fit(at: &Evaluation) -> Result<WhitenedFit> {
    let (whitening, errors) = (&at.data.whitening, left_by(at, &at.effects())?);
    Ok(WhitenedFit {
        residuals: whitening.times(&errors),
        roots: whitening.times(&vec![1.0; errors.len()]),
        leverages: match at.model.design.spec.residual.is_correlated() {
            true => whitening.whitened_diagonal(&at.row_forms()?),
            false => at.leverages()?,
        },
    })
}

/// `W x`.
pub fn whitened_variable(at: &Evaluation, variable: usize) -> Vec<f64> {
    at.data
        .whitening
        .times(at.model.design.spec.frame.variables[variable])
}

/// The penalised part of a term, up to its unpenalised functions.
pub fn term_values(at: &Evaluation, term: usize, out: &mut [f64]) -> Result<()> {
    let (model, spread) = (at.model, at.response.scaling.spread);
    let (own, mut effects) = (model.components[term].columns(), at.effects());
    for (column, effect) in effects.iter_mut().enumerate() {
        *effect = if own.contains(&column) {
            *effect * spread
        } else {
            0.0
        };
    }
    Rows::plain(model.design).times(&model.map.times(&effects), out)
}
