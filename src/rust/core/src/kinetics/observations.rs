//! The observations, and a coarse copy of them on which a search is cheap.

use super::solution::Regimen;
use crate::smoother::{Schedule, Series};
use std::sync::Arc;

/// A series keeps at least this many rows in a coarse copy.
const FEWEST_ROWS: usize = 24;

/// Rows of positive weight, sorted by series and then time.
#[derive(Clone)]
pub struct Observations {
    pub times: Vec<f64>,
    pub weights: Vec<f64>,
    pub response: Vec<f64>,
    /// Which output each row measures.
    pub observed: Vec<usize>,
    /// Which variance each row has; empty if there is one.
    pub groups: Vec<usize>,
    pub series: Vec<Series>,
    /// One for each series.
    pub treatments: Vec<Arc<Treatment>>,
    pub schedule: Arc<Schedule>,
}

/// What sets a series apart, besides its initial amounts.
#[derive(Default)]
pub struct Treatment {
    pub regimen: Regimen,
    /// The standardised value of each covariate.
    pub covariates: Vec<f64>,
}

/// One row: its time, weight, response and output.
pub type Row = (f64, f64, f64, usize);

impl Observations {
    pub fn new(rows: &[Row], series: Vec<Series>, varying: bool) -> Self {
        let times: Vec<f64> = rows.iter().map(|row| row.0).collect();
        Self {
            schedule: Arc::new(Schedule::new(&times, &series, !varying)),
            times,
            weights: rows.iter().map(|row| row.1).collect(),
            response: rows.iter().map(|row| row.2).collect(),
            observed: rows.iter().map(|row| row.3).collect(),
            groups: Vec::new(),
            treatments: vec![Arc::default(); series.len()],
            series,
        }
    }

    /// The rows that `keep` accepts, of those `chosen` series that have any.
    pub fn select(
        &self,
        chosen: impl Iterator<Item = usize>,
        keep: impl Fn(&Series, usize) -> bool,
        varying: bool,
    ) -> Self {
        let (mut rows, mut series, mut treatments) = (Vec::new(), Vec::new(), Vec::new());
        for index in chosen {
            let (run, first) = (&self.series[index], rows.len());
            rows.extend(run.rows.clone().filter(|&row| keep(run, row)));
            if rows.len() > first {
                series.push(Series {
                    rows: first..rows.len(),
                    ..run.clone()
                });
                treatments.push(self.treatments[index].clone());
            }
        }
        let copies: Vec<Row> = rows.iter().map(|&row| self.mean(&[row])).collect();
        Self {
            groups: rows
                .iter()
                .filter_map(|&row| self.groups.get(row).copied())
                .collect(),
            treatments,
            ..Self::new(&copies, series, varying)
        }
    }

    pub fn log_weights(&self) -> f64 {
        self.weights
            .iter()
            .filter(|w| **w != 1.0)
            .map(|w| w.ln())
            .sum()
    }

    /// The root of the mean of the weighted squares.
    pub fn size(&self) -> f64 {
        let squares = self
            .response
            .iter()
            .zip(&self.weights)
            .map(|(y, w)| w * y * y);
        (squares.sum::<f64>() / self.times.len() as f64).sqrt()
    }

    pub fn with_response(&self, response: Vec<f64>) -> Self {
        Self {
            response,
            ..self.clone()
        }
    }

    /// The first and last times of all the series.
    pub fn range(&self) -> [f64; 2] {
        let widen = |[from, to]: [f64; 2], run: &Series| {
            [from.min(run.origin), to.max(self.times[run.rows.end - 1])]
        };
        self.series.iter().fold([f64::MAX, f64::MIN], widen)
    }

    /// The shortest wait for a row after an origin or a dose, and the longest series.
    pub fn time_scales(&self) -> [f64; 2] {
        let [mut shortest, mut longest] = [f64::MAX, 0.0];
        for (run, treatment) in self.series.iter().zip(&self.treatments) {
            let times = &self.times[run.rows.clone()];
            for start in treatment.regimen.times().chain([run.origin]) {
                let next = times.get(times.partition_point(|time| *time <= start));
                shortest = next.map_or(shortest, |time| shortest.min(time - start));
            }
            longest = f64::max(longest, times[times.len() - 1] - run.origin);
        }
        [shortest, longest]
    }

    /// About `budget` weighted means of neighbouring rows, from at most `runs` of the series. The
    /// bins double in size from the start of a series, where fast transients are, and end at a dose.
    pub fn coarse(&self, budget: usize, runs: usize, varying: bool) -> Self {
        let stride = self.series.len().div_ceil(runs);
        let share = (budget / self.series.len().div_ceil(stride)).max(FEWEST_ROWS);
        let kinds = self.observed.iter().max().map_or(0, |last| last + 1);
        let (mut rows, mut series) = (Vec::new(), Vec::new());
        for (run, treatment) in self.series.iter().zip(&self.treatments).step_by(stride) {
            let first = rows.len();
            for kind in 0..kinds {
                let own = run.rows.clone().filter(|&row| self.observed[row] == kind);
                let own: Vec<usize> = own.collect();
                let (mut rest, largest) = (own.as_slice(), own.len().div_ceil(share));
                while !rest.is_empty() {
                    let size = ((own.len() - rest.len()) / 2).clamp(1, largest);
                    let dose = treatment.regimen.next_after(self.times[rest[0]]);
                    let before = rest.partition_point(|&row| self.times[row] < dose);
                    let (bin, later) = rest.split_at(size.min(before));
                    rows.push(self.mean(bin));
                    rest = later;
                }
            }
            rows[first..].sort_by(|a, b| a.0.total_cmp(&b.0));
            series.push(Series {
                rows: first..rows.len(),
                ..run.clone()
            });
        }
        Self {
            treatments: self.treatments.iter().step_by(stride).cloned().collect(),
            ..Self::new(&rows, series, varying)
        }
    }

    fn mean(&self, bin: &[usize]) -> Row {
        let weight: f64 = bin.iter().map(|&row| self.weights[row]).sum();
        let mean = |values: &[f64]| {
            let shift = |&row: &usize| self.weights[row] * (values[row] - values[bin[0]]);
            values[bin[0]] + bin.iter().map(shift).sum::<f64>() / weight
        };
        let kind = self.observed[bin[0]];
        (mean(&self.times), weight, mean(&self.response), kind)
    }
}
