//! The model: dx = M(t) x dt + sqrt(q) b dW, y = h'x + z'beta + e, var e = sigma^2 / w.
//!
//! The filter reads each transition as a [`Step`]. lambda is sigma^2 / q.

use super::polynomial::Polynomial;
use crate::error::Result;
use crate::numeric::runtime::{require_memory, FEWER_ROWS};
use crate::process::Step;
use nalgebra::DVector;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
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

/// Hashes the bits of a time with one multiplication, whose two halves are folded together.
#[derive(Default)]
struct BitsHasher(u64);

impl Hasher for BitsHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, bits: u64) {
        let product = u128::from(self.0 ^ bits) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product >> 64) as u64 ^ product as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// The intervals that need a transition, and the one that leads to each row.
pub struct Schedule {
    pub intervals: Vec<(f64, f64)>,
    pub(super) homogeneous: bool,
    /// Not read for a row at the same time as the one before.
    pub(super) index: Vec<usize>,
    /// How many rows each interval leads to.
    pub(super) uses: Vec<usize>,
}

impl Schedule {
    /// In a `homogeneous` system, whose M is constant, equal gaps share one interval.
    pub fn new(times: &[f64], series: &[Series], homogeneous: bool) -> Self {
        let (mut intervals, mut uses) = (Vec::new(), Vec::new());
        let mut index = vec![0; times.len()];
        let mut seen = HashMap::<_, _, BuildHasherDefault<BitsHasher>>::default();
        for run in series {
            for row in run.rows.clone() {
                let (from, to) = (run.before(times, row), times[row]);
                if from < to {
                    let offset = if homogeneous { from } else { 0.0 };
                    let key = ((from - offset).to_bits(), (to - offset).to_bits());
                    index[row] = *seen.entry(key).or_insert_with(|| {
                        intervals.push((from, to));
                        uses.push(0);
                        intervals.len() - 1
                    });
                    uses[index[row]] += 1;
                }
            }
        }
        Self {
            intervals,
            homogeneous,
            index,
            uses,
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
pub struct StateSpace<'a> {
    pub times: &'a [f64],
    pub weights: &'a [f64],
    pub response: &'a [f64],
    /// Columns that are independent of each other and of the initial states.
    pub covariates: &'a [&'a [f64]],
    pub series: &'a [Series],
    pub dynamics: Dynamics<'a>,
}

impl StateSpace<'_> {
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
