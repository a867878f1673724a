//! Counts with the log link: `var y = mu`, or a multiple of it for the quasi-likelihood.

use super::stirling::saturated_count;
use super::{Curvature, Data, Datum, Family, Row, Scale, Shape};

/// The deviance of a count above this needs a slower form, which keeps its digits.
pub(super) const LARGE: f64 = 1e4;

pub struct Poisson {
    pub quasi: bool,
}

/// The counts shrunk towards their common rate, by as much as their variance is that of chance.
/// With them comes the variance of the rates over their squared mean.
pub(super) fn shrunk_counts(data: &Data) -> (Vec<f64>, f64) {
    let exposure = |row: usize| data.offset.map_or(1.0, |offset| offset[row].exp());
    let rate = data.weighted_mean(|row| data.y[row]) / data.weighted_mean(exposure);
    let expected = |row: usize| rate * exposure(row);
    let excess = data.weighted_mean(|row| (data.y[row] - expected(row)).powi(2) - expected(row));
    let spread = (excess / data.weighted_mean(|row| expected(row).powi(2))).clamp(1e-3, 10.0);
    let shrunk = |row: usize| (1.0 + spread * data.y[row]) / (spread + expected(row).recip());
    (data.rows().map(|row| shrunk(row).ln()).collect(), spread)
}

impl Family for Poisson {
    fn row(&self, Datum { y, weight }: Datum, eta: f64, _: Shape) -> Row {
        let mean = eta.exp();
        let gap = if y > 0.0 { y.ln() - eta } else { 0.0 };
        let excess = if y > LARGE {
            -y * (-gap).exp_m1()
        } else {
            y - mean
        };
        Row {
            deviance: 2.0 * weight * (y * gap - excess),
            score: weight * (y - mean),
            weight: weight * mean,
            slope: weight * mean,
            information: weight * mean,
        }
    }

    fn saturated(&self, Datum { y, weight }: Datum, _: Shape) -> f64 {
        weight * saturated_count(y)
    }

    fn start(&self, data: &Data) -> (Vec<f64>, Shape) {
        (shrunk_counts(data).0, Shape::PLAIN)
    }

    fn curvature(&self) -> Curvature {
        Curvature::Canonical
    }

    fn scale(&self) -> Scale {
        if self.quasi {
            Scale::Pearson
        } else {
            Scale::One
        }
    }

    fn edge(&self, y: f64) -> f64 {
        f64::from(y == 0.0)
    }
}
