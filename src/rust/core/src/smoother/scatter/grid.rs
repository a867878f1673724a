//! Sorted, scaled rows without their response, and the means of runs of them.

use super::lspline::{LSpline, Steps};
use crate::error::Result;
use crate::linalg::multifrontal::Accumulator;
use crate::linalg::vector::sum_pairs;
use crate::numeric::sort::extremes;
use crate::smoother::cubic::{find_middle, Cubic};
use crate::smoother::range::{lambda_range, polynomial_range};
use crate::smoother::{Polynomial, Series, StateSpace};
use nalgebra::DMatrix;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

pub struct Grid<'a> {
    pub times: Cow<'a, [f64]>,
    /// Positive; empty if all are one.
    pub weights: Vec<f64>,
    pub covariates: Vec<Vec<f64>>,
    pub series: [Series; 1],
    pub range: (f64, f64),
    /// Set for an L-spline.
    pub steps: Option<Steps>,
    /// Set if the cubic filter applies.
    middle: Option<usize>,
    ones: OnceLock<Vec<f64>>,
}

impl<'a> Grid<'a> {
    pub fn new(
        polynomial: &Polynomial,
        times: Cow<'a, [f64]>,
        weights: Vec<f64>,
        covariates: Vec<Vec<f64>>,
    ) -> Self {
        let range = polynomial_range(polynomial, &times, &weights);
        let (lightest, heaviest) = extremes(&weights);
        let unevenness =
            sum_pairs(&weights, &weights, |w, _| w) * sum_pairs(&weights, &weights, |w, _| 1.0 / w);
        let last = times.len() - 1;
        let outer_knots = [
            0,
            times.partition_point(|&time| time <= times[0]),
            times
                .partition_point(|&time| time < times[last])
                .wrapping_sub(1),
            last,
        ];
        let mut outer_weights = outer_knots.iter().filter_map(|&row| weights.get(row));
        // Beyond these limits the cubic filter could overflow, or lose more than five digits.
        let is_cubic = polynomial.order == 2
            && covariates.is_empty()
            && range.0 > 1e-70
            && outer_weights.all(|weight| heaviest <= 1e4 * weight)
            && heaviest <= 1e10 * lightest
            && unevenness <= 1e5 * (weights.len() as f64).powi(2);
        Self {
            series: [Series::diffuse(&times, polynomial.order)],
            middle: is_cubic.then(|| find_middle(&times)).flatten(),
            range,
            times,
            weights,
            covariates,
            steps: None,
            ones: OnceLock::new(),
        }
    }

    /// Swaps the polynomial's dynamics for an L-spline's.
    pub fn follow(&mut self, lspline: &LSpline) -> Result<()> {
        let steps = lspline.steps(self)?;
        self.range = lambda_range(&StateSpace {
            times: &self.times,
            weights: self.full_weights(),
            response: &[],
            covariates: &[],
            series: &self.series,
            dynamics: steps.dynamics(),
        });
        (self.steps, self.middle) = (Some(steps), None);
        Ok(())
    }

    pub fn cubic(&self, polynomial: &Polynomial) -> Option<Cubic<'_>> {
        self.middle.map(|middle| Cubic {
            times: &self.times,
            weights: &self.weights,
            scale: polynomial.scale,
            middle,
        })
    }

    pub fn full_weights(&self) -> &[f64] {
        if self.weights.is_empty() {
            self.ones.get_or_init(|| vec![1.0; self.times.len()])
        } else {
            &self.weights
        }
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.get(row).copied().unwrap_or(1.0)
    }

    /// Whether this is the first row at its time.
    #[inline(always)]
    pub fn opens_knot(&self, row: usize) -> bool {
        row == 0 || self.times[row - 1] < self.times[row]
    }

    /// The sum over some rows of `term` of their values, with their weights.
    fn total(&self, values: &[f64], rows: Range<usize>, term: impl Fn(f64) -> f64) -> f64 {
        let values = &values[rows.clone()];
        match self.weights.get(rows) {
            Some(weights) => sum_pairs(values, weights, |value, weight| weight * term(value)),
            None => sum_pairs(values, values, |value, _| term(value)),
        }
    }
}

/// Runs of rows treated as replicates at their mean time. This is exact if they are ties.
pub struct Pool {
    pub grid: Grid<'static>,
    pub runs: Vec<Range<usize>>,
}

fn means(source: &Grid, runs: &[Range<usize>], weights: &[f64], values: &[f64]) -> Vec<f64> {
    let mean = |(run, weight): (&Range<usize>, &f64)| {
        let first = values[run.start];
        first + source.total(values, run.clone(), |value| value - first) / weight
    };
    runs.iter().zip(weights).map(mean).collect()
}

impl Pool {
    /// Runs of at most `count` rows that span at most `width`, except that ties stay together.
    pub fn new(polynomial: &Polynomial, source: &Grid, count: usize, width: f64) -> Self {
        let (times, mut runs, mut start) = (&source.times, Vec::new(), 0);
        while start < times.len() {
            let window = &times[start..times.len().min(start + count)];
            let fits = |time: &f64| *time <= times[start] + width;
            let all_fit = window.last().is_some_and(fits);
            let mut end = start
                + if all_fit {
                    window.len()
                } else {
                    window.partition_point(fits)
                };
            while end < times.len() && !source.opens_knot(end) {
                end += 1;
            }
            runs.push(start..end);
            start = end;
        }
        let weight = |run: &Range<usize>| source.total(times, run.clone(), |_| 1.0);
        let weights: Vec<f64> = runs.iter().map(weight).collect();
        let pooled = |values: &[f64]| means(source, &runs, &weights, values);
        let covariates = source.covariates.iter().map(|z| pooled(z)).collect();
        let grid = Grid::new(polynomial, pooled(times).into(), weights, covariates);
        Self { grid, runs }
    }

    /// The means of the response, and a root of the cross-products within the runs of the
    /// covariates and the response.
    pub fn summarise(&self, source: &Grid, response: &[f64]) -> (Vec<f64>, DMatrix<f64>) {
        let means = means(source, &self.runs, &self.grid.weights, response);
        let p = source.covariates.len();
        if p == 0 {
            let squares = self.runs.iter().zip(&means).map(|(run, mean)| {
                source.total(response, run.clone(), |value| (value - mean).powi(2))
            });
            let root = DMatrix::from_element(1, 1, squares.sum::<f64>().sqrt());
            return (means, root);
        }
        let mut within = Accumulator::new(p + 1);
        for (index, run) in self.runs.iter().enumerate() {
            for row in run.clone() {
                let (root, out) = (source.weight(row).sqrt(), within.push(0));
                let columns = source.covariates.iter().zip(&self.grid.covariates);
                for (out, (z, pooled)) in out.iter_mut().zip(columns) {
                    *out = root * (z[row] - pooled[index]);
                }
                out[p] = root * (response[row] - means[index]);
            }
        }
        (means, within.triangle())
    }
}
