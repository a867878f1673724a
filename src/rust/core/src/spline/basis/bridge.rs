//! A local basis for L-splines: the coefficients are the state of the process at each knot.
//!
//! At `t` into a gap `g`, with transition `X` and noise `R`, the curve is the mean of the process
//! given the states `s` and `s+` at the two ends:
//!
//! ```text
//! s(t) = X(t) s + R(t) r(t),        r(t) = X(g - t)' R(g)^-1 (s+ - X(g) s).
//! ```
//!
//! Its penalty over the gap is the squared length of `R(g)^(-1/2) (s+ - X(g) s)`. `R(g)` is
//! positive definite for any gap, so gaps that are multiples of a period need no care. Beyond the
//! end knots the curve solves `L f = 0`. A point costs two transitions and `O(m^2)`.

use super::{Intervals, LocalBasis};
use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::product;
use crate::linalg::vector::{add_multiple, dot};
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use crate::process::{Operator, Process, Step, Transition, MAX_STATES};
use nalgebra::DMatrix;

/// The limit on the number of knots times the square of the order.
const MOST_ENTRIES: usize = 10_000_000;

#[derive(Clone)]
pub struct Bridge {
    intervals: Intervals,
    process: Process,
    /// For each gap, the `m` rows of `R^(-1/2) [-X, I]`. Each involves only the derivatives from
    /// its own upwards, so its rounding error is harmless however short the gap.
    rows: Vec<f64>,
}

impl Bridge {
    pub fn new(knots: &[f64], operator: &Operator) -> Result<Self> {
        let intervals = Intervals::new(knots)?;
        let process = Process::balanced(operator, knots[knots.len() - 1] - knots[0])?;
        let m = process.order();
        if !process.scale.powi(2 * m as i32 - 1).is_normal() {
            return Err(Error::range_of_x());
        }
        let most = MOST_ENTRIES / (m * m);
        if knots.len() > most {
            return Err(Error::Limit(format!(
                "An L-spline of order {m} can have {most} knots in this model. Give fewer `knots`."
            )));
        }
        require_memory(&[(knots.len(), 16 * m * m)], FEWER_EFFECTS)?;
        let mut rows = Vec::with_capacity(intervals.count() * 2 * m * m);
        for ends in knots.windows(2) {
            check_interrupt()?;
            let Transition { matrix, noise } = process.transition(ends[1] - ends[0])?;
            let step = Step::new(&matrix, &noise);
            let (next, previous, variances) = step.equations(m);
            for (i, variance) in variances.iter().enumerate() {
                let deviation = variance.max(8.0 * f64::EPSILON * noise[(i, i)]).sqrt();
                let row = previous[i * m..][..m].iter().chain(&next[i * m..][..m]);
                rows.extend(row.map(|value| value / deviation));
            }
        }
        Ok(Self {
            intervals,
            process,
            rows,
        })
    }

    fn whitened(&self, interval: usize) -> std::slice::Chunks<'_, f64> {
        let m = self.process.order();
        self.rows[interval * 2 * m * m..][..2 * m * m].chunks(2 * m)
    }

    /// The root of the integral of `(L f)^2`, in the user's units.
    pub fn root(&self) -> SparseRows {
        let m = self.process.order();
        let units = self.process.scale.powf(m as f64 - 0.5);
        let mut root = SparseRows::new(self.size());
        for interval in 0..self.intervals.count() {
            for row in self.whitened(interval) {
                root.push_row((interval * m..).zip(row.iter().map(|value| value * units)));
            }
        }
        root
    }

    /// Whether each knot is so close to the last that `chain` should tie it on. A solver's rounding
    /// error grows as the gap to the power `1 - m`.
    pub fn close_knots(&self) -> Vec<bool> {
        const LONGEST_CHAIN: usize = 64;
        let (low, high) = self.intervals.ends();
        let usual = (high - low) / self.intervals.count() as f64;
        let fraction = 1e-6_f64.powf(1.0 / (self.process.order() - 1).max(1) as f64);
        let limit = (fraction * usual).min(1.0 / self.process.scale);
        let links = self.intervals.knots().windows(2).scan(0, |length, ends| {
            let is_close = ends[1] - ends[0] < limit && *length < LONGEST_CHAIN;
            *length = if is_close { *length + 1 } else { 0 };
            Some(is_close)
        });
        [false].into_iter().chain(links).collect()
    }

    /// The map to the states, and the root, when the coefficients of each `close` knot are its
    /// innovation `s+ - X s`. The huge weight of a tiny gap then multiplies no difference.
    pub fn chain(&self, close: &[bool]) -> Result<(SparseRows, SparseRows)> {
        let (m, knots) = (self.process.order(), self.intervals.knots());
        let (mut map, mut block) = (SparseRows::new(self.size()), DMatrix::zeros(m, 0));
        for (knot, &is_close) in close.iter().enumerate() {
            block = match is_close {
                true => {
                    self.process
                        .transition(knots[knot] - knots[knot - 1])?
                        .matrix
                        * block
                }
                false => DMatrix::zeros(m, 0),
            };
            let carried = block.ncols();
            block.resize_horizontally_mut(carried + m, 0.0);
            block.columns_mut(carried, m).fill_diagonal(1.0);
            for row in block.row_iter() {
                map.push_row((knot * m - carried..).zip(row.iter().copied()));
            }
        }
        let states = self.root();
        let (mapped, mut root) = (product(&states, &map), SparseRows::new(self.size()));
        for row in 0..states.nrows() {
            let knot = row / m + 1;
            match close[knot] {
                true => root.push_row(states.row(row).filter(|entry| entry.0 >= knot * m)),
                false => root.push_row(mapped.row(row)),
            }
        }
        Ok((map, root))
    }

    /// The knot from which the process reaches `x`.
    fn origin(&self, x: f64, interval: usize) -> usize {
        interval + usize::from(x > self.intervals.ends().1)
    }

    fn is_inside(&self, x: f64) -> bool {
        let (low, high) = self.intervals.ends();
        low <= x && x <= high
    }

    /// `R(g)^(-1/2) X(g - t) (R(t) u + v)`: what `u's(t) + v'r(t)` gains from each whitened row.
    fn loadings(
        &self,
        interval: usize,
        steps: &[f64],
        (u, v): (&[f64], &[f64]),
    ) -> [f64; MAX_STATES] {
        let m = u.len();
        let (noise, onward) = (&steps[m * m..2 * m * m], &steps[2 * m * m..3 * m * m]);
        let (mut carried, mut loadings) = ([0.0; MAX_STATES], [0.0; MAX_STATES]);
        for ((noise, onward), v) in noise.chunks(m).zip(onward.chunks(m)).zip(v) {
            add_multiple(&mut carried, dot(noise, u) + v, onward);
        }
        for (loading, row) in loadings.iter_mut().zip(self.whitened(interval)) {
            *loading = dot(&row[m..], &carried);
        }
        loadings
    }

    /// The transitions from the origin to `x`, and on to the next knot if there is one.
    fn steps(&self, x: f64, interval: usize) -> Result<Vec<f64>> {
        let knots = self.intervals.knots();
        let onward = if self.is_inside(x) {
            knots[interval + 1] - x
        } else {
            0.0
        };
        self.process
            .transitions([x - knots[self.origin(x, interval)], onward].into_iter())
    }

    /// The covariance, per unit of the process's variance, that its derivatives of order below `m`
    /// keep at `x` given the states at the knots: the diagonal, or the whole matrix.
    pub fn residual_covariance(&self, x: &[f64], deriv: usize, whole: bool) -> Result<Vec<f64>> {
        let (m, knots) = (self.process.order(), self.intervals.knots());
        let (u, v) = self.process.derivative(deriv);
        let units = self.process.scale.powi(2 * deriv as i32 + 1 - 2 * m as i32);
        let point = |&x: &f64| {
            check_interrupt()?;
            let interval = self.intervals.find(x);
            let steps = self.steps(x, interval)?;
            let loadings = self.loadings(interval, &steps, (u.as_slice(), v.as_slice()));
            let noise: Vec<f64> = steps[m * m..2 * m * m]
                .chunks(m)
                .map(|r| dot(r, u.as_slice()))
                .collect();
            let origin = self.origin(x, interval);
            Ok((x, origin, x - knots[origin], noise, loadings))
        };
        type Point = (f64, usize, f64, Vec<f64>, [f64; MAX_STATES]);
        let covariance = |a: &Point, b: &Point| {
            let (near, far) = if a.2.abs() <= b.2.abs() {
                (a, b)
            } else {
                (b, a)
            };
            if deriv >= m {
                return Ok(f64::NAN);
            }
            if near.1 != far.1 || near.2 * far.2 <= 0.0 {
                return Ok(0.0);
            }
            let onward = self.process.transition(far.0 - near.0)?.matrix.tr_mul(&u);
            let free = near.2.signum() * dot(onward.as_slice(), &near.3);
            let explained = if self.is_inside(far.0) {
                dot(&near.4, &far.4)
            } else {
                0.0
            };
            let left = units * (free - explained);
            Ok(if a.0 == b.0 { left.max(0.0) } else { left })
        };
        if !whole {
            return x
                .iter()
                .map(|x| point(x).and_then(|a| covariance(&a, &a)))
                .collect();
        }
        let points = x.iter().map(point).collect::<Result<Vec<Point>>>()?;
        points
            .iter()
            .flat_map(|a| points.iter().map(|b| covariance(a, b)))
            .collect()
    }
}

impl LocalBasis for Bridge {
    fn size(&self) -> usize {
        self.intervals.knots().len() * self.process.order()
    }

    fn width(&self) -> usize {
        2 * self.process.order()
    }

    fn locate(&self, x: &[f64], first: &mut [u32]) {
        for (&x, first) in x.iter().zip(first) {
            *first = (self.intervals.find(x) * self.process.order()) as u32;
        }
    }

    fn evaluate(&self, x: &[f64], first: &[u32], deriv: usize, values: &mut [f64]) {
        let (m, knots) = (self.process.order(), self.intervals.knots());
        let (u, v) = self.process.derivative(deriv);
        let units = self.process.scale.powi(deriv as i32);
        let (u, v) = (u * units, v * units);
        values.fill(0.0);
        for ((&x, &first), values) in x.iter().zip(first).zip(values.chunks_exact_mut(2 * m)) {
            let interval = first as usize / m;
            if let Some(end) = (0..2).find(|end| deriv < m && x == knots[interval + end]) {
                values[end * m + deriv] = units;
                continue;
            }
            // Only a solution that overflows far beyond the knots fails.
            let Ok(steps) = self.steps(x, interval) else {
                values.fill(f64::NAN);
                continue;
            };
            let own = &mut values[(self.origin(x, interval) - interval) * m..][..m];
            for (value, column) in own.iter_mut().zip(steps.chunks(m)) {
                *value = dot(column, u.as_slice());
            }
            if self.is_inside(x) {
                let loadings = self.loadings(interval, &steps, (u.as_slice(), v.as_slice()));
                for (loading, row) in loadings.iter().zip(self.whitened(interval)) {
                    add_multiple(values, *loading, row);
                }
            }
        }
    }
}
