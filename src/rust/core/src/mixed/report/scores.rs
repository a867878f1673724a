//! What each row says of its own variance: the parts of the score in `crate::variance`.

use super::errors::leverages;
use super::residuals::left_by;
use crate::error::Result;
use crate::mixed::likelihood::evaluation::Evaluation;

/// With `e` the residuals and `W'W = R^-1`. None is divided by `sigma^2`.
pub struct VarianceScores {
    /// `e_i (R^-1 e)_i`.
    pub products: Vec<f64>,
    /// `(W e)_i^2`, which have the same sum but are nearly independent. Of the nugget, if any.
    pub squares: Vec<f64>,
    pub leverages: Vec<f64>,
}

/// The variance is also that of any latent process if `whole`, and otherwise only the nugget's.
pub fn variance_scores(at: &Evaluation, whole: bool) -> Result<VarianceScores> {
    let mut effects = at.effects();
    let mut residuals = left_by(at, &effects)?;
    let whitened = at.data.whitening.times(&residuals);
    let weighted = at.data.whitening.transpose_times(&whitened);
    if whole && at.model.process().is_some() {
        effects[at.model.error_columns()].fill(0.0);
        residuals = left_by(at, &effects)?;
    }
    Ok(VarianceScores {
        products: weighted
            .iter()
            .zip(&residuals)
            .map(|(a, b)| a * b)
            .collect(),
        squares: whitened.iter().map(|value| value * value).collect(),
        leverages: if whole {
            leverages(at)?
        } else {
            at.leverages()?
        },
    })
}
