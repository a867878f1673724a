//! Positive responses with the log link: `var y = phi mu^2 / weight`.

use super::stirling::remainder;
use super::{Curvature, Data, Datum, Family, Row, Scale, Shape};
use std::f64::consts::TAU;

pub struct Gamma;

impl Family for Gamma {
    fn row(&self, Datum { y, weight }: Datum, eta: f64, _: Shape) -> Row {
        let log_ratio = y.ln() - eta;
        let (ratio, excess) = (log_ratio.exp(), log_ratio.exp_m1());
        Row {
            deviance: 2.0 * weight * (excess - log_ratio),
            score: weight * excess,
            weight: weight * ratio,
            slope: -weight * ratio,
            information: weight,
        }
    }

    fn saturated(&self, Datum { y, weight }: Datum, shape: Shape) -> f64 {
        let size = weight / shape.dispersion;
        (TAU / size).ln() + 2.0 * (y.ln() + remainder(size))
    }

    fn start(&self, data: &Data) -> (Vec<f64>, Shape) {
        let dispersion = data.mean_weight();
        let eta = data.y.iter().map(|y| y.ln()).collect();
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
}
