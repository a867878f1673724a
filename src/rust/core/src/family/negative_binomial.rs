//! Overdispersed counts with the log link: `var y = mu + mu^2 / theta`.

use super::poisson::{shrunk_counts, LARGE};
use super::stirling::{remainder, saturated_count};
use super::{Curvature, Data, Datum, Family, Row, Shape, TailRange};

pub struct NegativeBinomial {
    /// Estimated unless it is given.
    pub theta: Option<f64>,
}

impl Family for NegativeBinomial {
    fn row(&self, Datum { y, weight }: Datum, eta: f64, shape: Shape) -> Row {
        let (mean, tail) = (eta.exp(), shape.positive_tail());
        let inflation = 1.0 + tail * mean;
        // The logarithm of (1 + tail y) / inflation, in whichever form keeps its digits.
        let change = tail * (y - mean) / inflation;
        let ratio = match change > -0.5 {
            true => change.ln_1p(),
            false => ((1.0 + tail * y) / inflation).ln(),
        };
        let surprise = match (y - mean) / (mean * (1.0 + tail * y)) {
            _ if y == 0.0 => 0.0,
            change if y > LARGE && change > -0.5 => y * change.ln_1p(),
            _ => y * (y.ln() - eta - ratio),
        };
        let information = weight * mean / inflation;
        let observed = information * (1.0 + tail * y) / inflation;
        Row {
            deviance: 2.0 * weight * (surprise - ratio / tail),
            score: weight * (y - mean) / inflation,
            weight: observed,
            slope: observed * (1.0 - tail * mean) / inflation,
            information,
        }
    }

    fn saturated(&self, Datum { y, weight }: Datum, shape: Shape) -> f64 {
        if y == 0.0 {
            return 0.0;
        }
        let theta = shape.positive_tail().recip();
        let remainders = remainder(theta) - remainder(y + theta);
        weight * (saturated_count(y) + (y / theta).ln_1p() + 2.0 * remainders)
    }

    fn start(&self, data: &Data) -> (Vec<f64>, Shape) {
        let (eta, spread) = shrunk_counts(data);
        let tail = self.theta.map_or(0.5 * spread, f64::recip);
        (
            eta,
            Shape {
                tail,
                ..Shape::PLAIN
            },
        )
    }

    fn curvature(&self) -> Curvature {
        Curvature::Observed
    }

    fn tail_range(&self, data: &Data) -> Option<TailRange> {
        let moment = |power: i32| data.weighted_mean(|row| data.y[row].powi(power));
        self.theta.is_none().then(|| TailRange {
            unit: moment(1) / moment(2),
            most: 1e6,
        })
    }

    fn edge(&self, y: f64) -> f64 {
        f64::from(y == 0.0)
    }
}
