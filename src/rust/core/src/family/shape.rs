//! The dispersion and the tail of a family: their coordinates, and the likelihood along them.
//!
//! With leverages `h`, and `v` the change of `eta` that a score equal to the tilt would make,
//!
//! ```text
//! (sum deviance + |D u|^2) / phi + sum saturated - p log phi + sum h log(weight) + sum v score
//! ```
//!
//! has, at a fixed `eta`, the gradient of the Laplace deviance in the shape. It needs no solver, so
//! its derivatives are taken by differences, and a family need not supply them.

use super::mode::Mode;
use super::newton::Slopes;
use super::{Curvature, Observations, Scale, Shape};
use crate::error::Result;
use nalgebra::{DMatrix, DVector};

const STEP: f64 = 1e-4;
/// The least dispersion, beside that at the start: the square of a rounding error.
const NOISELESS: f64 = 1e-22;

impl Shape {
    pub const PLAIN: Self = Self {
        dispersion: 1.0,
        tail: 0.0,
    };

    /// Formulas reach their limit at a tail of zero through this.
    pub(super) fn positive_tail(self) -> f64 {
        self.tail.max(1e-60)
    }
}

/// `log phi` and then `log(1 + tail / unit)`, for those that the likelihood estimates.
impl Observations<'_> {
    fn has_dispersion(&self) -> bool {
        self.family.scale() == Scale::Likelihood
    }

    pub(super) fn least_dispersion(&self) -> f64 {
        NOISELESS * self.start.1.dispersion
    }

    pub(super) fn coordinates(&self, shape: Shape) -> DVector<f64> {
        let dispersion = self.has_dispersion().then(|| shape.dispersion.ln());
        let tail = self
            .tail_range
            .map(|range| (shape.tail / range.unit).ln_1p());
        dispersion
            .into_iter()
            .chain(tail)
            .collect::<Vec<_>>()
            .into()
    }

    pub(super) fn bounds(&self) -> Vec<(f64, f64)> {
        let least = self.coordinates(Shape {
            dispersion: self.least_dispersion(),
            tail: 0.0,
        });
        let most = self.coordinates(Shape {
            dispersion: f64::MAX,
            tail: self.tail_range.map_or(0.0, |range| range.most),
        });
        least.iter().copied().zip(most.iter().copied()).collect()
    }

    pub(super) fn shape_at(&self, x: &DVector<f64>, mut shape: Shape) -> Shape {
        if self.has_dispersion() {
            shape.dispersion = x[0].exp();
        }
        if let Some(range) = self.tail_range {
            let own = x[x.len() - 1];
            shape.tail = match own < (range.most / range.unit).ln_1p() {
                true => range.unit * own.exp_m1(),
                false => range.most,
            };
        }
        shape
    }
}

pub enum Leverages<'a> {
    /// All alike, with this sum. A sample of the rows is then accurate enough.
    Even(f64),
    Each(&'a [f64]),
}

/// The function in the header, at one mode.
pub struct AlongShape<'a> {
    observations: &'a Observations<'a>,
    shape: Shape,
    mode: &'a Mode,
    leverages: Leverages<'a>,
    /// The multiple of the family's `shortfall` to add.
    crowding: f64,
    /// `v`, or empty for zeros.
    shifts: &'a [f64],
}

impl<'a> AlongShape<'a> {
    pub fn new(
        (observations, shape): (&'a Observations<'a>, Shape),
        mode: &'a Mode,
        leverages: Leverages<'a>,
        crowding: f64,
    ) -> Self {
        Self {
            observations,
            shape,
            mode,
            leverages,
            crowding,
            shifts: &[],
        }
    }

    pub fn with_shifts(self, shifts: &'a [f64]) -> Self {
        Self { shifts, ..self }
    }

    pub fn value(&self, x: &DVector<f64>) -> Result<f64> {
        let (rows, count) = (self.observations.rows(), self.observations.count());
        let shape = self.observations.shape_at(x, self.shape);
        let (step, even, each) = match self.leverages {
            Leverages::Even(edf) => (rows.data.sampling_step(), edf / count, &[][..]),
            Leverages::Each(leverages) => (1, 0.0, leverages),
        };
        let (eta, shifts, weights_move) = (
            &self.mode.here.eta,
            self.shifts,
            self.observations.tail_range.is_some(),
        );
        let is_expected = rows.family.curvature() == Curvature::Expected;
        let sum = rows.sum(step, |index| {
            let row = rows.at(index, eta[index], shape);
            let mut sum = row.deviance / shape.dispersion
                + rows.family.saturated(rows.data.datum(index), shape);
            if weights_move {
                let weight = if is_expected {
                    row.information
                } else {
                    row.weight
                };
                sum += each.get(index).unwrap_or(&even) * weight.ln();
                sum += shifts.get(index).map_or(0.0, |shift| shift * row.score);
            }
            sum
        })?;
        let share = (count / step as f64).ceil() / count;
        Ok(sum / share
            + self.crowding * rows.family.shortfall(shape)
            + self.mode.penalty / shape.dispersion
            - self.mode.rank * shape.dispersion.ln())
    }

    /// From the quadratic through points near `x` that are within the bounds.
    pub fn slopes(&self, x: &DVector<f64>) -> Result<Slopes> {
        let bounds = self.observations.bounds();
        let centre =
            x.map_with_location(|i, _, x| x.max(bounds[i].0 + STEP).min(bounds[i].1 - STEP));
        let moved = |moves: &[(usize, f64)]| {
            let mut x = centre.clone();
            moves.iter().for_each(|&(i, sign)| x[i] += sign * STEP);
            self.value(&x)
        };
        let (here, mut ups) = (moved(&[])?, Vec::new());
        let (mut gradient, mut curvature) = (x * 0.0, DMatrix::zeros(x.len(), x.len()));
        for i in 0..x.len() {
            let (up, down) = (moved(&[(i, 1.0)])? - here, moved(&[(i, -1.0)])? - here);
            (gradient[i], curvature[(i, i)]) =
                (0.5 * (up - down) / STEP, (up + down) / STEP / STEP);
            for (j, other) in ups.iter().enumerate() {
                let cross = (moved(&[(i, 1.0), (j, 1.0)])? - here - up - other) / STEP / STEP;
                (curvature[(i, j)], curvature[(j, i)]) = (cross, cross);
            }
            ups.push(up);
        }
        gradient += &curvature * (x - centre);
        Ok(Slopes {
            gradient,
            curvature,
        })
    }
}
