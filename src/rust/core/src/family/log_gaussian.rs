//! Gaussian errors about a positive mean, with the log link.
//!
//! The observed weight is `mu^2 (2 - y / mu)`, which is negative for a response over twice its mean.
//! So the second factor leaves its line just before zero, along a positive hyperbola.

use super::{Curvature, Data, Datum, Family, Row, Scale, Shape};
use std::f64::consts::TAU;

const BEND: f64 = 0.05;

pub struct LogGaussian;

/// The factor times the mean, and the derivative of that.
fn positive_factor(y: f64, mean: f64) -> (f64, f64) {
    let line = 2.0 * mean - y;
    if line >= BEND * mean {
        return (line, 2.0 * mean);
    }
    let share = BEND * mean / (2.0 * BEND * mean - line);
    let factor = BEND * mean * share;
    (factor, factor + share * share * y)
}

impl Family for LogGaussian {
    fn row(&self, Datum { y, weight }: Datum, eta: f64, _: Shape) -> Row {
        let mean = eta.exp().max(f64::MIN_POSITIVE);
        let (information, (factor, change)) = (weight * mean * mean, positive_factor(y, mean));
        Row {
            deviance: weight * (y - mean).powi(2),
            score: weight * (y - mean) * mean,
            weight: weight * mean * factor,
            slope: weight * mean * (factor + change),
            information,
        }
    }

    fn saturated(&self, Datum { weight, .. }: Datum, shape: Shape) -> f64 {
        (TAU * shape.dispersion / weight).ln()
    }

    fn start(&self, data: &Data) -> (Vec<f64>, Shape) {
        let size = data.weighted_mean(|row| data.y[row].abs());
        let eta = data.y.iter().map(|y| y.max(0.1 * size).ln()).collect();
        let dispersion = data.mean_weight() * size * size;
        (
            eta,
            Shape {
                dispersion,
                ..Shape::PLAIN
            },
        )
    }

    fn curvature(&self) -> Curvature {
        Curvature::Observed
    }

    fn scale(&self) -> Scale {
        Scale::Likelihood
    }

    fn surplus(&self, Datum { y, weight }: Datum, eta: f64) -> f64 {
        let mean = eta.exp().max(f64::MIN_POSITIVE);
        weight * mean * (positive_factor(y, mean).0 - (2.0 * mean - y))
    }

    fn edge(&self, y: f64) -> f64 {
        f64::from(y <= 0.0)
    }
}
