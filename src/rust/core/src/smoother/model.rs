//! The model: dx = M(t) x dt + sqrt(q) b dW, y = h'x + z'beta + e, var e = sigma^2 / w.
//!
//! Over a gap, x' = T x + noise of covariance q Q. With Q = G D G' and G unit upper triangular,
//! that is the set of independent equations G^-1 x' - G^-1 T x = 0 with variances q D, some of
//! which may be zero. This is the form that the filter reads. lambda is sigma^2 / q.

use super::polynomial::Polynomial;
use crate::error::Result;
use crate::runtime::{require_memory, FEWER_ROWS};
use nalgebra::{DMatrix, DVector};
use std::collections::HashMap;
use std::ops::Range;

/// A run of rows, sorted by time, with its own initial state.
#[derive(Clone, Debug)]
pub struct Series {
    pub rows: Range<usize>,
    /// The time of the initial state; no later than the first row.
    pub origin: f64,
    /// The initial value of each state. Those not known have a flat prior.
    pub known: Vec<Option<f64>>,
}

impl Series {
    /// All the rows, with nothing known about the start.
    pub fn diffuse(times: &[f64], size: usize) -> Self {
        Self {
            rows: 0..times.len(),
            origin: times[0],
            known: vec![None; size],
        }
    }

    /// The time from which the state moves to `row`.
    #[inline(always)]
    pub(super) fn before(&self, times: &[f64], row: usize) -> f64 {
        if row == self.rows.start {
            self.origin
        } else {
            times[row - 1]
        }
    }
}

/// The intervals that need a transition, and the one that leads to each row.
pub struct Schedule {
    pub intervals: Vec<(f64, f64)>,
    pub(super) homogeneous: bool,
    /// Not read for a row at the same time as the one before.
    pub(super) index: Vec<usize>,
}

impl Schedule {
    /// In a `homogeneous` system, whose M is constant, equal gaps share one interval.
    pub fn new(times: &[f64], series: &[Series], homogeneous: bool) -> Self {
        let mut intervals = Vec::new();
        let mut index = vec![0; times.len()];
        let mut seen = HashMap::new();
        for run in series {
            for row in run.rows.clone() {
                let (from, to) = (run.before(times, row), times[row]);
                if from < to {
                    let offset = if homogeneous { from } else { 0.0 };
                    let key = ((from - offset).to_bits(), (to - offset).to_bits());
                    index[row] = *seen.entry(key).or_insert_with(|| {
                        intervals.push((from, to));
                        intervals.len() - 1
                    });
                }
            }
        }
        Self {
            intervals,
            homogeneous,
            index,
        }
    }

    /// Fails unless there is room for a `Step` of `m` states for each interval.
    pub fn require_steps(&self, m: usize) -> Result<()> {
        require_memory(
            &[(self.intervals.len(), 24 * m * m + 16 * m + 64)],
            FEWER_ROWS,
        )
    }
}

/// One transition, factored. Holds G^-1, -G^-1 T and T by rows, then D and the diagonal of Q.
pub struct Step(Vec<f64>);

impl Step {
    pub fn new(matrix: &DMatrix<f64>, noise: &DMatrix<f64>) -> Self {
        let m = matrix.nrows();
        let mut values = vec![0.0; 3 * m * m + 2 * m];
        let (next, rest) = values.split_at_mut(m * m);
        let (previous, rest) = rest.split_at_mut(m * m);
        let (work, rest) = rest.split_at_mut(m * m);
        work.copy_from_slice(noise.as_slice());
        for i in 0..m {
            next[i * m + i] = 1.0;
            rest[m + i] = noise[(i, i)];
            for j in 0..m {
                previous[i * m + j] = -matrix[(i, j)];
            }
        }
        for j in (0..m).rev() {
            let pivot = work[j * m + j];
            // Anything smaller is the rounding error of a singular Q.
            if pivot <= 8.0 * f64::EPSILON * noise[(j, j)] + f64::MIN_POSITIVE {
                continue;
            }
            rest[j] = pivot;
            for i in 0..j {
                let factor = work[i * m + j] / pivot;
                for k in 0..m {
                    work[i * m + k] -= factor * work[j * m + k];
                    next[i * m + k] -= factor * next[j * m + k];
                    previous[i * m + k] -= factor * previous[j * m + k];
                }
            }
        }
        for (index, value) in work.iter_mut().enumerate() {
            *value = matrix[(index / m, index % m)];
        }
        Self(values)
    }

    /// G^-1 and -G^-1 T by rows, and D.
    #[inline(always)]
    pub(crate) fn equations(&self, m: usize) -> (&[f64], &[f64], &[f64]) {
        let values = &self.0[..3 * m * m + m];
        (
            &values[..m * m],
            &values[m * m..2 * m * m],
            &values[3 * m * m..],
        )
    }

    /// T by rows.
    #[inline(always)]
    pub(super) fn matrix(&self, m: usize) -> &[f64] {
        &self.0[2 * m * m..][..m * m]
    }

    pub(super) fn noise_diagonal(&self, m: usize) -> &[f64] {
        &self.0[3 * m * m + m..]
    }
}

#[derive(Clone, Copy)]
pub enum Dynamics<'a> {
    /// The state is a curve and its derivatives, and the curve is observed.
    Polynomial(&'a Polynomial),
    General {
        schedule: &'a Schedule,
        /// One for each of the schedule's intervals.
        steps: &'a [Step],
        /// The distinct vectors h.
        observe: &'a [DVector<f64>],
        /// Which of them each row has; empty if all have the first.
        observed: &'a [usize],
    },
}

#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub times: &'a [f64],
    pub weights: &'a [f64],
    pub response: &'a [f64],
    /// Columns that are independent of each other and of the initial states.
    pub covariates: &'a [&'a [f64]],
    pub series: &'a [Series],
    pub dynamics: Dynamics<'a>,
}

impl Model<'_> {
    pub fn size(&self) -> usize {
        match self.dynamics {
            Dynamics::Polynomial(polynomial) => polynomial.order,
            Dynamics::General { observe, .. } => observe[0].len(),
        }
    }

    #[inline(always)]
    pub(super) fn observation(&self, row: usize) -> &[f64] {
        match self.dynamics {
            Dynamics::Polynomial(polynomial) => polynomial.derivative(0),
            Dynamics::General {
                observe, observed, ..
            } => observe[observed.get(row).copied().unwrap_or(0)].as_slice(),
        }
    }

    /// The tabulated step that leads to `row`, if time passes.
    #[inline(always)]
    pub(super) fn step(&self, series: &Series, row: usize) -> Option<&Step> {
        match self.dynamics {
            Dynamics::General {
                schedule, steps, ..
            } if series.before(self.times, row) < self.times[row] => {
                Some(&steps[schedule.index[row]])
            }
            _ => None,
        }
    }

    /// The covariates, then the response.
    #[inline(always)]
    pub(super) fn column(&self, index: usize) -> &[f64] {
        self.covariates.get(index).unwrap_or(&self.response)
    }
}
