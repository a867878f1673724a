//! The functions that an operator annihilates: an L-spline's unpenalised part, on either solver.
//!
//! Powers come first, then cosines and sines in closed form, or else solutions of `L f = 0` from
//! unit states at one point. Users see raw powers, those cosines and sines, and any others made
//! orthonormal over the distinct x. A function that those x cannot tell from the earlier ones, such
//! as a sine that is zero at them all, is left out, as `lm()` leaves out an aliased column.

use super::{frame, raw_powers, Metric, Orthonormal};
use crate::error::{Error, Result};
use crate::linalg::vector::largest;
use crate::process::{Operator, Process};
use nalgebra::DMatrix;
use std::f64::consts::TAU;

/// Relative to its size, what is left of an aliased function.
const ALIASED: f64 = 1e-8;
/// Solutions that grow by more than this swamp the others.
const MOST_GROWTH: f64 = 1e11;

pub struct Kernel<'a> {
    operator: &'a Operator,
    process: Process,
    /// The centre and scale of the powers.
    frame: (f64, f64),
    /// Where the solutions without a closed form have unit states.
    anchor: f64,
}

/// The kernel over the distinct x.
pub struct Sampled {
    pub orthonormal: Orthonormal,
    /// The weights on the kept functions of those that users see. Upper triangular.
    pub reported: DMatrix<f64>,
}

impl<'a> Kernel<'a> {
    pub fn new(operator: &'a Operator, knots: &[f64]) -> Result<Self> {
        let (low, high) = (knots[0], knots[knots.len() - 1]);
        let process = Process::balanced(operator, high - low)?;
        let size = |gap: f64| {
            process
                .transition(gap)
                .map_or(f64::INFINITY, |t| t.matrix.amax())
        };
        let growths =
            [0.5 * low + 0.5 * high, low, high].map(|at| (size(low - at).max(size(high - at)), at));
        let least = growths
            .into_iter()
            .reduce(|a, b| if b.0 < 0.1 * a.0 { b } else { a });
        let usable = least.filter(|least| least.0 < MOST_GROWTH || operator.period.is_some());
        let Some((_, anchor)) = usable else {
            return Err(Error::Numerical(
                "The operator has solutions that grow and others that decay by too much over the \
                 range of the variable for double precision."
                    .into(),
            ));
        };
        Ok(Self {
            operator,
            process,
            frame: frame(knots),
            anchor,
        })
    }

    /// For each function, the first `depth` entries of its balanced state at one x after another.
    pub fn states(&self, x: &[f64], depth: usize) -> Result<Vec<Vec<f64>>> {
        let (m, powers) = (self.operator.order(), self.operator.polynomials());
        let ((centre, half), scale) = (self.frame, self.process.scale);
        let mut columns: Vec<_> = (0..m)
            .map(|_| Vec::with_capacity(x.len() * depth))
            .collect();
        for (power, column) in columns[..powers].iter_mut().enumerate() {
            for x in x {
                let mut factor = 1.0;
                for deriv in 0..depth {
                    let rest = power.saturating_sub(deriv);
                    column.push(factor * ((x - centre) / half).powi(rest as i32));
                    factor *= rest as f64 / (half * scale);
                }
            }
        }
        if let Some(period) = self.operator.period {
            for (pair, k) in columns[powers..].chunks_mut(2).zip(1..) {
                let frequency = TAU * f64::from(k) / period;
                for x in x {
                    let (mut sin, mut cos) = (frequency * (x % period)).sin_cos();
                    for _ in 0..depth {
                        pair[0].push(cos);
                        pair[1].push(sin);
                        (cos, sin) = (-sin * frequency / scale, cos * frequency / scale);
                    }
                }
            }
        } else if powers < m {
            for x in x.chunks(1024) {
                let steps = self
                    .process
                    .transitions(x.iter().map(|x| x - self.anchor))?;
                for step in steps.chunks(2 * m * m) {
                    (powers..m).for_each(|j| columns[j].extend(&step[j * m..][..depth]));
                }
            }
        }
        Ok(columns)
    }

    pub fn sample(&self, distinct: &[f64]) -> Result<Sampled> {
        let (values, powers) = (self.states(distinct, 1)?, self.operator.polynomials());
        // Only an oscillation that turns half a cycle within the range can be aliased.
        let turns = 2.0 * self.frame.1 * self.process.scale > 3.0;
        let floor = |j: usize| match turns && j >= powers {
            true => ALIASED * largest(&values[j]).max(1.0) * (distinct.len() as f64).sqrt(),
            false => 0.0,
        };
        let orthonormal = Metric::coefficients(distinct.len(), distinct.len()).sift(&values, floor);
        let count = orthonormal.kept.len();
        if orthonormal.kept.iter().filter(|&&j| j < powers).count() < powers {
            return Err(Metric::undetermined());
        }
        let mut reported = match self.operator.period {
            Some(_) => DMatrix::identity(count, count),
            None => orthonormal.inverse.clone(),
        };
        reported
            .view_mut((0, 0), (powers, powers))
            .copy_from(&raw_powers(powers, self.frame));
        Ok(Sampled {
            orthonormal,
            reported,
        })
    }

    /// The log of the absolute Wronskian of the functions at `x`, with respect to x times `scale`.
    pub fn log_wronskian(&self, x: f64, scale: f64) -> Result<f64> {
        let m = self.operator.order();
        let states = DMatrix::from_vec(m, m, self.states(&[self.anchor], m)?.concat());
        let pivots = states.lu().u().diagonal();
        // Abel's identity carries it from the anchor.
        Ok(pivots.iter().map(|pivot| pivot.abs().ln()).sum::<f64>()
            + (m * (m - 1) / 2) as f64 * (self.process.scale / scale).ln()
            - self.operator.coefficients[m - 1] * (x - self.anchor))
    }
}
