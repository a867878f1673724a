//! The observations, and a coarse copy of them on which a search is cheap.

use crate::smoother::{Schedule, Series};
use std::rc::Rc;

/// A series keeps at least this many rows in a coarse copy.
const FEWEST_ROWS: usize = 24;

/// Rows of positive weight, sorted by series and then time.
#[derive(Clone)]
pub struct Observations {
    pub times: Vec<f64>,
    pub weights: Vec<f64>,
    pub response: Vec<f64>,
    /// Which vector h each row has.
    pub observed: Vec<usize>,
    pub series: Vec<Series>,
    pub schedule: Rc<Schedule>,
}

/// One row: its time, weight, response and vector h.
pub type Row = (f64, f64, f64, usize);

impl Observations {
    pub fn new(rows: &[Row], series: Vec<Series>, varying: bool) -> Self {
        let times: Vec<f64> = rows.iter().map(|row| row.0).collect();
        Self {
            schedule: Rc::new(Schedule::new(&times, &series, !varying)),
            times,
            weights: rows.iter().map(|row| row.1).collect(),
            response: rows.iter().map(|row| row.2).collect(),
            observed: rows.iter().map(|row| row.3).collect(),
            series,
        }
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

    /// The shortest wait for a first new time, in any series, and the longest series.
    pub fn time_scales(&self) -> [f64; 2] {
        let widen = |[shortest, longest]: [f64; 2], run: &Series| {
            let mut waits = self.times[run.rows.clone()].iter().map(|t| t - run.origin);
            let last = self.times[run.rows.end - 1] - run.origin;
            let first = waits.find(|wait| *wait > 0.0).unwrap_or(f64::MAX);
            [shortest.min(first), longest.max(last)]
        };
        self.series.iter().fold([f64::MAX, 0.0], widen)
    }

    /// About `budget` weighted means of neighbouring rows, from at most `runs` of the series. The
    /// bins double in size from the start of a series, where fast transients are.
    pub fn coarse(&self, budget: usize, runs: usize, varying: bool) -> Self {
        let stride = self.series.len().div_ceil(runs);
        let share = (budget / self.series.len().div_ceil(stride)).max(FEWEST_ROWS);
        let kinds = self.observed.iter().max().map_or(0, |last| last + 1);
        let (mut rows, mut series) = (Vec::new(), Vec::new());
        for run in self.series.iter().step_by(stride) {
            let first = rows.len();
            for kind in 0..kinds {
                let own = run.rows.clone().filter(|&row| self.observed[row] == kind);
                let own: Vec<usize> = own.collect();
                let (mut rest, largest) = (own.as_slice(), own.len().div_ceil(share));
                while !rest.is_empty() {
                    let size = ((own.len() - rest.len()) / 2).clamp(1, largest);
                    let (bin, later) = rest.split_at(size.min(rest.len()));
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
        Self::new(&rows, series, varying)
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
