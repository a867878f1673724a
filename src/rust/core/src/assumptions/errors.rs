//! Residuals on a scale on which the errors have variance one.
//!
//! With the leverage `h`, each `t = residual / sqrt(1 - h)` is standard normal. The squared
//! correlations of one with all sum to at most `1 / (1 - h)`, so for even functions of `t` a row
//! is worth at least `1 - h` independent ones.

use super::Study;
use crate::linalg::vector::{dot, largest, sum_pairs};
use std::borrow::Cow;

/// Beside a spline that interpolates those squared correlations still sum to under three.
const LEAST_WORTH: f64 = 1.0 / 3.0;
/// A row with less than this share of its error left has no residual.
const LEAST_LEFT: f64 = 1e-7;
/// In standard deviations.
const OUTLYING: f64 = 3.5;
/// The mean of `|t|`.
const MEAN_SIZE: f64 = 0.797_884_560_802_865_4;

#[derive(Clone)]
pub struct Errors<'a> {
    /// Whitened, and then divided by `unit`.
    pub values: Vec<f64>,
    /// The roots of the weights, of order one. Correlation can make some negative.
    pub roots: Option<Vec<f64>>,
    pub leverages: Cow<'a, [f64]>,
    /// The standard deviation of a row of weight one, in the units of the curves.
    pub unit: f64,
}

/// What a row with this leverage counts for.
#[inline(always)]
pub fn worth(leverage: f64) -> f64 {
    match 1.0 - leverage > LEAST_LEFT {
        true => (1.0 - leverage).max(LEAST_WORTH),
        false => 0.0,
    }
}

#[inline(always)]
pub fn standardised(residual: f64, leverage: f64) -> f64 {
    residual / (1.0 - leverage).max(LEAST_LEFT).sqrt()
}

impl<'a> Errors<'a> {
    pub fn new(study: &Study<'a>) -> Self {
        let mut errors = Self {
            values: study.residuals.to_vec(),
            roots: study.roots.map(<[f64]>::to_vec),
            leverages: study.leverages.into(),
            unit: 1.0,
        };
        errors.normalise();
        if errors.df() == 0.0 {
            // An interpolant has only its own size.
            let curves = study.curves.iter().map(|curve| largest(curve));
            errors.unit = curves.fold(f64::MIN_POSITIVE, f64::max);
        }
        errors
    }

    /// The residual degrees of freedom.
    pub fn df(&self) -> f64 {
        let left = |h: f64, _| if 1.0 - h > LEAST_LEFT { 1.0 - h } else { 0.0 };
        sum_pairs(&self.leverages, &self.leverages, left)
    }

    pub fn normalise(&mut self) {
        let sd = (dot(&self.values, &self.values) / self.df()).sqrt();
        if sd.is_normal() {
            let inverse = sd.recip();
            self.values.iter_mut().for_each(|value| *value *= inverse);
            self.unit *= sd;
        }
        if let Some(roots) = &mut self.roots {
            let size = (dot(roots, roots) / roots.len() as f64).sqrt();
            roots
                .iter_mut()
                .for_each(|root| *root = (root.abs() / size).max(1e-8).copysign(*root));
            self.unit /= size;
        }
    }

    #[inline(always)]
    pub fn root(&self, row: usize) -> f64 {
        self.roots.as_ref().map_or(1.0, |roots| roots[row])
    }

    /// `(t, worth)` for each row.
    pub fn standardised(&self) -> impl Iterator<Item = (f64, f64)> + '_ {
        let rows = self.values.iter().zip(self.leverages.iter());
        rows.map(|(&value, &h)| (standardised(value, h), worth(h)))
    }

    /// The same where each row's standard deviation is multiplied by `scale(row)`.
    pub fn rescaled(&self, scale: impl Fn(usize) -> f64) -> Self {
        let rows = || 0..self.values.len();
        let mut errors = Self {
            values: rows().map(|row| self.values[row] / scale(row)).collect(),
            roots: Some(rows().map(|row| self.root(row) / scale(row)).collect()),
            leverages: self.leverages.clone(),
            unit: self.unit,
        };
        errors.normalise();
        errors
    }

    /// With the largest residuals drawn in, if the tails are heavier than the normal's.
    pub fn without_outliers(&self) -> Option<Self> {
        let within = |limit: f64| {
            let add = |(sizes, count, beyond), (t, worth): (f64, f64)| {
                let beyond: f64 = beyond + worth * (t * t - limit * limit).max(0.0);
                (sizes + worth * t.abs().min(limit), count + worth, beyond)
            };
            let (sizes, count, beyond) = self.standardised().fold((0.0, 0.0, 0.0), add);
            (OUTLYING * sizes / count / MEAN_SIZE, beyond / count)
        };
        // Normal errors have 0.1% of their variance beyond the limit.
        let (mut limit, share) = within(OUTLYING);
        if share.is_nan() || share < 0.003 {
            return None;
        }
        limit = within(within(limit).0).0;
        let mut errors = self.clone();
        for (value, &h) in errors.values.iter_mut().zip(self.leverages.iter()) {
            *value *= (limit / standardised(*value, h).abs()).min(1.0);
        }
        errors.normalise();
        Some(errors)
    }
}
