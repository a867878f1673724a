//! The likelihood ratio test of zero forcing, by parametric bootstrap.
//!
//! The statistic is twice the gain in marginal likelihood from freeing lambda, with the rates
//! estimated on both sides. Its null distribution comes from refitting data drawn about the least
//! squares fit. Many rows are first averaged in bins, as residuals, so a draw has a bounded cost.

use super::fit::fit;
use super::laplace::Laplace;
use super::marginal::Marginal;
use super::mode::Evaluator;
use super::newton::{with_last, Point};
use super::observations::Observations;
use super::population::lambda_unit;
use super::problem::Problem;
use super::series::OneSeries;
use super::surface::{Surface, SPACING};
use crate::error::{Error, Result};
use crate::numeric::random::{normals, Replication};
use crate::smoother::Series;

/// More rows than twice this are averaged in about this many bins.
const BINS: usize = 200;
/// Gains in log-likelihood below this make no difference to a test.
const NEGLIGIBLE: f64 = 1e-4;

pub struct ForcingTest {
    pub statistic: f64,
    /// The statistic in each draw.
    pub null: Vec<f64>,
    pub binned: bool,
}

/// `estimate` is that of the fit with forcing.
pub fn test_forcing(
    problem: &Problem,
    data: &Observations,
    estimate: &[f64],
    replication: Replication,
) -> Result<ForcingTest> {
    if problem.sigma.is_some() {
        return by_series(problem, &measured(problem, data, estimate), replication);
    }
    let test = SharedTest::new(problem, measured(problem, data, estimate))?;
    Ok(ForcingTest {
        statistic: test.statistic(&test.data, Some(estimate))?,
        null: test.simulate(replication)?,
        binned: test.binned,
    })
}

/// Draws new random rates as well as new errors.
fn by_series(
    problem: &Problem,
    data: &Observations,
    replication: Replication,
) -> Result<ForcingTest> {
    let (mut unforced, mut forced) = (problem.clone(), problem.clone());
    (unforced.lambda, forced.lambda) = (Some(f64::INFINITY), None);
    let null = fit(&unforced, data, false)?;
    let point = &null.estimate.points[0];
    let unit = lambda_unit(problem, data, point)?;
    let statistic = |data: &Observations, departures: &[Vec<f64>]| {
        let laplace = Laplace::new(&forced, data, unit, departures);
        let without = laplace.settle(point.clone())?;
        let with = laplace.forced(&without)?;
        Ok(with.map_or(0.0, |with| 2.0 * laplace.gain(without.value, with.value)))
    };
    let laplace = Laplace::new(&unforced, data, unit, &[]);
    let sample = replication.in_turn(|generator| {
        let (mut response, mut departures) = (Vec::new(), Vec::new());
        for index in 0..data.series.len() {
            let series = OneSeries::new(problem, data, index);
            let expected = problem.expected(point, &data.treatments[index].covariates);
            let (standard, noise) = (
                normals(generator, problem.spreads.len()),
                normals(generator, series.rows().len()),
            );
            response.extend(laplace.with_prior(point, |prior| {
                let fitted = prior.at(&expected, &null.estimate.departures[index]);
                let amounts = Evaluator::new(series, prior).fit(&fitted)?.amounts;
                series.draw(
                    &prior.at(&expected, &standard),
                    &amounts,
                    prior.variance.sqrt(),
                    &noise,
                )
            })?);
            departures.push(standard);
        }
        statistic(&data.with_response(response), &departures)
    })?;
    Ok(ForcingTest {
        statistic: statistic(data, &null.estimate.departures)?,
        null: sample,
        binned: false,
    })
}

struct SharedTest<'a> {
    problem: Problem<'a>,
    data: Observations,
    binned: bool,
    null: Point,
    mean: Vec<f64>,
    sigma: f64,
}

/// Leaves out rows that only restate a known initial value. They are not measurements, and they
/// make the likelihood unbounded.
fn measured(problem: &Problem, data: &Observations, point: &[f64]) -> Observations {
    let values = problem.values(point);
    let informs = |run: &Series, row: usize| {
        let output = &problem.outputs[data.observed[row]];
        let terms = output
            .vector
            .iter()
            .zip(&run.known)
            .filter(|(h, _)| **h != 0.0);
        let known: Option<f64> = terms
            .map(|(h, x)| x.map(|x| h * x * output.scale(&values)))
            .sum();
        data.times[row] > run.origin || known != Some(data.response[row])
    };
    data.select(0..data.series.len(), informs, problem.dynamics.is_varying())
}

impl<'a> SharedTest<'a> {
    fn new(problem: &Problem<'a>, mut data: Observations) -> Result<Self> {
        let mut problem = problem.clone();
        problem.lambda = Some(f64::INFINITY);
        let mut null = fit(&problem, &data, false)?;
        let freedom = null.contrasts - problem.free().len() as f64;
        if freedom < 2.0 {
            return Err(Error::input(
                "There are too few observations to test the forcing.",
            ));
        }
        let (sigma, point) = (
            (null.rss / freedom).sqrt(),
            null.estimate.points.swap_remove(0),
        );
        let mut mean = null.fitted;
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
    fn statistic(&self, data: &Observations, also: Option<&[f64]>) -> Result<f64> {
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
    fn simulate(&self, replication: Replication) -> Result<Vec<f64>> {
        replication.in_turn(|generator| {
            let noise = normals(generator, self.mean.len());
            let rows = self.mean.iter().zip(&self.data.weights).zip(noise);
            let response = rows.map(|((mean, weight), z)| mean + self.sigma * z / weight.sqrt());
            self.statistic(&self.data.with_response(response.collect()), None)
        })
    }
}
