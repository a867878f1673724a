//! Errors from Student's t, with the squared scale `phi / weight` and the identity link.
//!
//! An outlier's observed weight is negative, so the determinant takes the expected ones.

use super::stirling::remainder;
use super::{Curvature, Data, Datum, Family, Row, Scale, Shape, TailRange};
use std::f64::consts::TAU;

/// Fewer degrees of freedom would reject outliers no better, and waste the rest of the data.
const FEWEST: f64 = 2.0;

/// No row is taken to be further out than this many times the spread of the rest.
const FAR: f64 = 1e3;

pub struct Student {
    /// Estimated unless it is given.
    pub df: Option<f64>,
}

impl Family for Student {
    fn row(&self, Datum { y, weight }: Datum, eta: f64, shape: Shape) -> Row {
        let (error, tail) = (y - eta, shape.positive_tail());
        let scales = error.abs() * (weight / shape.dispersion).sqrt();
        let distance = tail * scales * scales;
        let precision = weight * (1.0 + tail) / (1.0 + distance);
        Row {
            deviance: shape.dispersion * ((1.0 + tail) * distance.ln_1p() / tail),
            score: precision * error,
            weight: precision
                * ((1.0 - distance) / (1.0 + distance))
                    .max(0.1)
                    .max(scales / FAR),
            slope: 0.0,
            information: weight * (1.0 + tail) / (1.0 + 3.0 * tail),
        }
    }

    fn saturated(&self, Datum { weight, .. }: Datum, shape: Shape) -> f64 {
        let tail = shape.positive_tail();
        let remainders = remainder(0.5 / tail) - remainder(0.5 / tail + 0.5);
        (TAU * shape.dispersion / weight).ln() + (1.0 - tail.ln_1p() / tail) + 2.0 * remainders
    }

    /// The Gaussian fit comes first, and the scale shrinks from there. A start that rejected rows
    /// at once could take a narrow peak for outliers.
    fn start(&self, data: &Data) -> (Vec<f64>, Shape) {
        let mut sorted: Vec<f64> = data
            .rows()
            .map(|row| data.y[row] - data.offset(row))
            .collect();
        let quartiles = [sorted.len() / 4, 3 * sorted.len() / 4];
        let [low, high] =
            quartiles.map(|rank| *sorted.select_nth_unstable_by(rank, f64::total_cmp).1);
        let reach = if high > low {
            FAR * (high - low)
        } else {
            f64::INFINITY
        };
        let free = |row: usize| (data.y[row] - data.offset(row)).clamp(low - reach, high + reach);
        let mean = data.weighted_mean(free);
        let variance = data.weighted_mean(|row| (free(row) - mean).powi(2));
        let shape = Shape {
            dispersion: data.mean_weight() * variance,
            tail: self.df.map_or(0.2, f64::recip),
        };
        (
            data.rows()
                .map(|row| free(row) + data.offset(row))
                .collect(),
            shape,
        )
    }

    fn curvature(&self) -> Curvature {
        Curvature::Expected
    }

    /// Exact for a row that the model follows wholly, and right to first order in the tail for any
    /// leverage. Without it many small groups would pass for heavy tails.
    fn shortfall(&self, shape: Shape) -> f64 {
        let (datum, dispersion) = (
            Datum {
                y: 0.0,
                weight: 1.0,
            },
            TAU.recip(),
        );
        let shape = Shape {
            dispersion,
            ..shape
        };
        -self.saturated(datum, shape) - self.row(datum, 0.0, shape).information.ln()
    }

    fn scale(&self) -> Scale {
        Scale::Likelihood
    }

    fn tail_range(&self, _: &Data) -> Option<TailRange> {
        self.df.is_none().then_some(TailRange {
            unit: 0.25,
            most: FEWEST.recip(),
        })
    }
}
