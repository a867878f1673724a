//! One term of a curve, row by row: what its pilot smooths, and what it asks of the knots.

use super::pilot::Points;
use crate::error::Result;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::traces::Traces;
use crate::numeric::sort::Sorted;
use crate::spline::knots::{Demand, FittedCells};
use std::ops::Range;

/// The weight of each row and its weighted residual, for the scaled response.
pub struct Residuals {
    pub weights: Vec<f64>,
    pub scores: Vec<f64>,
}

impl Residuals {
    pub fn new(at: &Evaluation, effects: &[f64]) -> Result<Self> {
        let (whitening, mut errors) = (&at.data.whitening, vec![0.0; at.model.nrows()]);
        at.write_fitted(effects, &mut errors)?;
        let rows = errors.iter_mut().zip(at.response.values());
        rows.for_each(|(error, y)| *error = (y - *error) / at.response.scaling.spread);
        Ok(Self {
            weights: whitening.precisions(errors.len()),
            scores: whitening.transpose_times(&whitening.times(&errors)),
        })
    }
}

/// One term of an open curve.
pub struct OpenTerm<'a> {
    pub component: usize,
    pub scales: Range<usize>,
    pub levels: Option<&'a [i32]>,
    pub level_count: usize,
    pub by: Option<&'a [f64]>,
    /// What multiplies its scale at each row, if that varies.
    pub local: Option<Vec<f64>>,
}

impl OpenTerm<'_> {
    fn level(&self, row: usize) -> usize {
        self.levels.map_or(0, |levels| levels[row] as usize - 1)
    }

    fn multiplier(&self, row: usize) -> f64 {
        self.by.map_or(1.0, |by| by[row])
    }

    /// `absorbed` is the share of a row that other terms take, and `own` the term's fitted values.
    pub fn points(
        &self,
        sorted: &Sorted,
        residuals: &Residuals,
        own: &[f64],
        absorbed: f64,
    ) -> Vec<Points> {
        let mut levels = vec![Points::default(); self.level_count];
        for (&x, row) in sorted
            .values
            .iter()
            .zip(sorted.order.iter().map(|&row| row as usize))
        {
            let (multiplier, weight) = (
                self.multiplier(row),
                residuals.weights[row] * (1.0 - absorbed),
            );
            if multiplier * multiplier * weight > 0.0 {
                let points = &mut levels[self.level(row)];
                points.x.push(x);
                points
                    .y
                    .push((own[row] + residuals.scores[row] / weight) / multiplier);
                points.weights.push(multiplier * multiplier * weight);
            }
        }
        levels
    }

    /// The share of a row that the other terms take.
    pub fn absorbed(&self, traces: &Traces, (order, rows): (usize, usize)) -> f64 {
        let own =
            traces.edf[self.scales.clone()].iter().sum::<f64>() + (order * self.level_count) as f64;
        ((traces.total_edf - own) / (rows as f64 - own).max(1.0)).clamp(0.0, 0.9)
    }

    fn size(&self, scales: &[f64], row: usize) -> f64 {
        self.multiplier(row)
            * self.local.as_ref().map_or(1.0, |local| local[row])
            * scales[self.scales.start + self.level(row).min(self.scales.len() - 1)]
    }

    pub fn demand(&self, sorted: &Sorted, residuals: &Residuals, scales: &[f64]) -> Demand {
        let rows = sorted.order.iter().map(|&row| row as usize);
        Demand {
            levels: self.levels.map_or(Vec::new(), |_| {
                rows.clone().map(|row| self.level(row) as u32).collect()
            }),
            level_count: self.level_count,
            strengths: rows
                .map(|row| self.size(scales, row).powi(2) * residuals.weights[row])
                .collect(),
            fitted: None,
        }
    }

    pub fn fitted(
        &self,
        at: &Evaluation,
        sorted: &Sorted,
        residuals: &Residuals,
        order: usize,
    ) -> Result<FittedCells> {
        let (traces, sigma) = (&at.derivatives()?.traces, at.variance().sqrt());
        let score = |&row: &u32| {
            self.size(&at.parameters.scales, row as usize) * residuals.scores[row as usize] / sigma
        };
        let mut counts = vec![0.0; self.level_count];
        (0..sorted.order.len()).for_each(|row| counts[self.level(row)] += 1.0);
        let edf = &traces.edf[self.scales.clone()];
        let leverage = |(level, count): (usize, &f64)| {
            let own = edf[level.min(edf.len() - 1)] * edf.len() as f64 / self.level_count as f64;
            ((own + order as f64) / count).min(1.0)
        };
        Ok(FittedCells {
            scores: sorted.order.iter().map(score).collect(),
            absorbed: self.absorbed(traces, (order, sorted.order.len())),
            leverages: counts.iter().enumerate().map(leverage).collect(),
        })
    }
}
