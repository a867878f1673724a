//! The likelihood ratio test of zero forcing, by parametric bootstrap.
//!
//! The statistic is twice the gain in marginal likelihood from freeing lambda, with the rates
//! estimated on both sides. Its null distribution comes from refitting data drawn about the least
//! squares fit. Many rows are first averaged in bins, as residuals, so a draw has a bounded cost.

use super::fit::fit;
use super::marginal::{Marginal, Problem};
use super::newton::Point;
use super::observations::{Observations, Row};
use super::starts::{with_last, SPACING};
use crate::error::{Error, Result};
use crate::numeric::random::{normals, Replication};
use crate::smoother::Series;

/// More rows than twice this are averaged in about this many bins.
const BINS: usize = 200;
/// Gains in log-likelihood below this make no difference to a test.
const NEGLIGIBLE: f64 = 1e-4;

pub struct ForcingTest<'a> {
    problem: Problem<'a>,
    pub data: Observations,
    pub binned: bool,
    null: Point,
    mean: Vec<f64>,
    sigma: f64,
}

/// Leaves out rows that only restate a known initial value. They are not measurements, and they
/// make the likelihood unbounded.
fn measured(problem: &Problem, data: &Observations) -> Observations {
    let (mut rows, mut series) = (Vec::<Row>::new(), Vec::new());
    for run in &data.series {
        let first = rows.len();
        for row in run.rows.clone() {
            let terms = problem.observe[data.observed[row]].iter().zip(&run.known);
            let known: Option<f64> = terms
                .filter(|(h, _)| **h != 0.0)
                .map(|(h, x)| x.map(|x| h * x))
                .sum();
            if data.times[row] > run.origin || known != Some(data.response[row]) {
                rows.push((
                    data.times[row],
                    data.weights[row],
                    data.response[row],
                    data.observed[row],
                ));
            }
        }
        series.extend((rows.len() > first).then(|| Series {
            rows: first..rows.len(),
            ..run.clone()
        }));
    }
    Observations::new(&rows, series, problem.dynamics.is_varying())
}

impl<'a> ForcingTest<'a> {
    pub fn new(problem: &Problem<'a>, data: &Observations) -> Result<Self> {
        let mut problem = Problem {
            lambda: Some(f64::INFINITY),
            ..problem.clone()
        };
        let mut data = measured(&problem, data);
        let mut null = fit(&problem, &data, false)?;
        let freedom = null
            .evaluation
            .contrasts
            .saturating_sub(problem.free().len());
        if freedom < 2 {
            return Err(Error::input(
                "There are too few observations to test the forcing.",
            ));
        }
        let (sigma, point) = (
            (null.evaluation.rss / freedom as f64).sqrt(),
            null.points.swap_remove(0),
        );
        let mut mean = null.fitted.values;
        let bin = |values: Vec<f64>| {
            let runs = data.series.len();
            data.with_response(values)
                .coarse(BINS, runs, problem.dynamics.is_varying())
        };
        let residuals = bin(data
            .response
            .iter()
            .zip(&mean)
            .map(|(y, m)| y - m)
            .collect());
        let binned = 2 * residuals.times.len() < data.times.len();
        if binned {
            // The nearest solution of the equation to the binned curve, which bends within bins.
            let curve = bin(mean);
            mean = problem.unforced(&curve, &point)?;
            data = curve.with_response(
                mean.iter()
                    .zip(&residuals.response)
                    .map(|(m, e)| m + e)
                    .collect(),
            );
        }
        (problem.lambda, problem.tolerance) = (None, 1e-5);
        Ok(Self {
            problem,
            data,
            binned,
            null: point,
            mean,
            sigma,
        })
    }

    /// The statistic for these data. The search with forcing starts from the rates without, and
    /// from any in `also`.
    pub fn statistic(&self, data: &Observations, also: Option<&[f64]>) -> Result<f64> {
        let marginal = Marginal::new(&self.problem, data)?;
        let descend = |start: Point| {
            let bounds = marginal.bounds(&start);
            marginal.descend(start, &bounds, NEGLIGIBLE, &[])
        };
        let null = descend(self.null.clone())?;
        let mut least = null.value;
        for rates in [null.point.as_slice()].into_iter().chain(also) {
            let Some(scan) = marginal.scan(rates, SPACING)? else {
                continue;
            };
            let mut starts: Vec<_> = scan
                .best_dip()
                .into_iter()
                .chain(scan.best_forced())
                .map(|sample| sample.position)
                .collect();
            starts.dedup();
            for z in starts {
                least = least.min(descend(with_last(rates, z))?.value);
            }
        }
        let gain = marginal.gain(null.value, least);
        let real = gain > 10.0 * NEGLIGIBLE && !marginal.is_noiseless(&null);
        Ok(if real { 2.0 * gain } else { 0.0 })
    }

    /// The statistic for data drawn under the null.
    pub fn simulate(&self, replication: Replication) -> Result<Vec<f64>> {
        replication.in_turn(|generator| {
            let noise = normals(generator, self.mean.len());
            let rows = self.mean.iter().zip(&self.data.weights).zip(noise);
            let response = rows.map(|((mean, weight), z)| mean + self.sigma * z / weight.sqrt());
            self.statistic(&self.data.with_response(response.collect()), None)
        })
    }
}
