//! Finds the interval between knots that holds a point, in constant time for all but very
//! clustered knots, and in logarithmic time for those.

use crate::error::{Error, Result};
use nalgebra::DMatrix;

const BUCKETS_PER_INTERVAL: usize = 8;

/// The median of sorted knots, and its distance from the farther end. Powers about that point keep
/// their digits where most knots are, even if one is far away.
pub fn frame(knots: &[f64]) -> (f64, f64) {
    let last = knots.len() - 1;
    let centre = 0.5 * knots[last / 2] + 0.5 * knots[last.div_ceil(2)];
    (centre, (centre - knots[0]).max(knots[last] - centre))
}

/// Strictly increasing knots. Intervals are closed on the left, and the outer two are unbounded.
#[derive(Clone)]
pub struct Intervals {
    knots: Vec<f64>,
    /// The upper limit of each interval, and a spare.
    upper: Vec<f64>,
    /// The first interval that meets each bucket of an even grid.
    starts: Vec<u32>,
    density: f64,
}

impl Intervals {
    pub fn new(knots: &[f64]) -> Result<Self> {
        let count = knots.len().saturating_sub(1);
        if count == 0 || !knots.windows(2).all(|pair| pair[0] < pair[1]) {
            return Err(Error::input(
                "There must be at least two knots, and no two may be equal in double precision.",
            ));
        }
        let buckets = BUCKETS_PER_INTERVAL * count;
        let density = buckets as f64 / (knots[count] - knots[0]);
        if !density.is_normal() {
            return Err(Error::input(
                "The range of the knots is too wide or too narrow for double precision.",
            ));
        }
        let mut intervals = Self {
            knots: knots.to_vec(),
            upper: [&knots[1..count], &[f64::INFINITY; 2]].concat(),
            starts: vec![count as u32 - 1; buckets + 1],
            density,
        };
        let mut filled = 0;
        for (interval, &limit) in knots[1..count].iter().enumerate() {
            let end = intervals.bucket(limit) + 1;
            intervals.starts[filled..end].fill(interval as u32);
            filled = end;
        }
        Ok(intervals)
    }

    pub fn knots(&self) -> &[f64] {
        &self.knots
    }

    pub fn count(&self) -> usize {
        self.knots.len() - 1
    }

    pub fn ends(&self) -> (f64, f64) {
        (self.knots[0], self.knots[self.count()])
    }

    #[inline(always)]
    fn bucket(&self, x: f64) -> usize {
        let position = ((x - self.knots[0]) * self.density) as u32;
        (position as usize).min(self.starts.len() - 2)
    }

    #[inline(always)]
    pub fn find(&self, x: f64) -> usize {
        let bucket = self.bucket(x);
        let start = self.starts[bucket] as usize;
        let guess = start + usize::from(x >= self.upper[start]);
        if x < self.upper[guess] {
            return guess;
        }
        let candidates = &self.upper[start..self.starts[bucket + 1] as usize];
        start + candidates.partition_point(|&limit| limit <= x)
    }
}

/// The coefficients of `1, x, x^2, ...` on the powers of `(x - centre) / scale`, by column.
pub fn raw_powers(count: usize, (centre, scale): (f64, f64)) -> DMatrix<f64> {
    let mut powers = DMatrix::identity(count, count);
    for j in 1..count {
        for i in 0..=j {
            let raised = if i > 0 { powers[(i - 1, j - 1)] } else { 0.0 };
            powers[(i, j)] = centre * powers[(i, j - 1)] + scale * raised;
        }
    }
    powers
}
