//! Counts that vary more than their family allows, and counts that were given as Gaussian.

use super::errors::{standardised, worth, Errors};
use super::{Departure, Finding, Study};
use crate::linalg::vector::dot;
use crate::numeric::sort::extremes;
use crate::numeric::tails::{log_chi_squared, log_normal};
use std::f64::consts::TAU;

/// What the fit takes the distribution to be.
pub enum Law<'a> {
    /// With the response, if it could be a count.
    Gaussian { response: Option<&'a [f64]> },
    /// Poisson, or binomial proportions of some trials. The residuals are Pearson's.
    Counts {
        means: &'a [f64],
        trials: Option<&'a [f64]>,
        /// How many times each row counts in the likelihood.
        copies: Option<&'a [f64]>,
    },
    /// One that is not tested.
    Other,
}

/// The score for an effect in each row (Dean 1992): a sum of `t^2 - skewness t - 1`, which is
/// uncorrelated with `t`. Its null is the chi-squared distribution with the same three moments.
pub fn overdispersion(
    study: &Study,
    means: &[f64],
    trials: Option<&[f64]>,
    copies: Option<&[f64]>,
) -> Option<Finding> {
    let [mut score, mut variance, mut third] = [0.0; 3];
    for (row, (&mean, &leverage)) in means.iter().zip(study.leverages).enumerate() {
        let (information, tilt, several) = match trials.map(|trials| trials[row]) {
            Some(size) => (
                size * mean * (1.0 - mean),
                1.0 - 2.0 * mean,
                1.0 - 1.0 / size.max(1.0),
            ),
            None => (mean, 1.0, 1.0),
        };
        if information < 1e-8 || several == 0.0 {
            continue;
        }
        let copies = copies.map_or(1.0, |copies| copies[row]);
        let (residual, leverage) = (
            study.residuals[row] / copies.sqrt(),
            leverage / copies.max(1.0),
        );
        let (t, worth) = (standardised(residual, leverage), worth(leverage));
        // A row's own fit takes up its skew as it does its variance.
        let skewness = tilt / information.sqrt() * (1.0 - leverage).max(0.0).sqrt();
        let weight = copies * information / (1.0 + information);
        score += worth * weight * (t * t - skewness * t - 1.0);
        variance += worth * weight.powi(2) * 2.0 * several;
        third += worth * weight.powi(3) * several * (8.0 + 4.0 * tilt * tilt / information);
    }
    (variance > 0.0).then(|| {
        let (df, z) = (
            8.0 * variance.powi(3) / (third * third),
            score / variance.sqrt(),
        );
        Finding {
            log_p: if df < 1e6 {
                log_chi_squared(df + z * (2.0 * df).sqrt(), df)
            } else {
                log_normal(z)
            },
            alternative: Departure::Overdispersion as usize,
        }
    })
}

/// The errors with an effect in each row, which adds most to those of the greatest weight.
pub fn with_extra_variance<'a>(study: &Study, errors: &Errors<'a>) -> Errors<'a> {
    let excess = (dot(study.residuals, study.residuals) / errors.df() - 1.0).max(0.0);
    errors.rescaled(|row| (1.0 + excess * errors.root(row).powi(2)).sqrt())
}

/// The sum over the rows of `log Gamma(y + theta) - log y!`.
fn log_arrangements(y: &[f64], theta: f64, most: f64) -> f64 {
    let term = |count: f64| libm::lgamma(count + theta) - libm::lgamma(count + 1.0);
    if most >= y.len() as f64 {
        return y.iter().map(|&count| term(count)).sum();
    }
    let mut tally = vec![0.0; most as usize + 1];
    y.iter().for_each(|&count| tally[count as usize] += 1.0);
    tally
        .iter()
        .enumerate()
        .map(|(count, rows)| rows * term(count as f64))
        .sum()
}

/// Compares the fit's likelihood with the negative binomial's at the same means. Under the fit
/// their ratio has a mean of one, so its reciprocal bounds the p-value (Markov's inequality).
pub fn given_as_gaussian(study: &Study, y: &[f64], errors: &Errors) -> Option<Finding> {
    if !y
        .iter()
        .all(|&value| (0.0..1e9).contains(&value) && f64::from(value as u32) == value)
    {
        return None;
    }
    let (most, n) = (extremes(y).1, y.len() as f64);
    if most == 1.0 {
        return Some(Finding {
            log_p: f64::NEG_INFINITY,
            alternative: Departure::Binary as usize,
        });
    }
    let least = (0.02 * y.iter().sum::<f64>() / n).min(0.5);
    let residual = |row: usize| study.residuals[row] / study.roots.map_or(1.0, |roots| roots[row]);
    let mean = |row: usize| (y[row] - residual(row)).max(least);
    let (mut excess, mut size) = (0.0, 0.0);
    for (row, count) in y.iter().enumerate() {
        let (own, weight) = (mean(row), (1.0 + mean(row)).powi(-2));
        excess += weight * ((count - own).powi(2) - own);
        size += weight * own * own;
    }
    let theta = (size / excess.max(0.0)).min(1e4 * most);
    let mut ratio = log_arrangements(y, theta, most) - n * libm::lgamma(theta);
    for (row, &count) in y.iter().enumerate() {
        let odds = mean(row) / theta;
        ratio += count * odds.ln() - (count + theta) * odds.ln_1p();
    }
    // Each likelihood has the variance that suits these residuals best.
    let roots = errors
        .roots
        .iter()
        .flatten()
        .map(|root| root.abs().ln())
        .sum::<f64>();
    ratio += 0.5 * n * ((TAU * errors.df() / n).ln() + 1.0) + n * errors.unit.ln() - roots;
    ratio.is_finite().then_some(Finding {
        log_p: -ratio.max(0.0),
        alternative: Departure::Counts as usize,
    })
}
