//! The likelihood of one series at parameters of its own, as a vector of residuals.
//!
//! The mean is `T a + offset` plus the effect of the forcing. A forward Kalman filter turns the
//! columns of `[T | y - offset]` into innovations (de Jong 1991), and the unknown amounts `a` are
//! their regression. Unlike the smoother's sum of squares, innovations have a Jacobian, which gives
//! the information about the rates. Errors that follow the mean are reweighted until it settles.
//! A pass costs O(n m^3).

use super::observations::Observations;
use super::problem::Problem;
use crate::error::{Error, Result};
use crate::linalg::nonnegative::RootProblem;
use crate::process::Propagator;
use nalgebra::{DMatrix, DVector};

const MOST_PASSES: usize = 200;
/// Differences of the likelihood need the mean to nearly all its digits.
const SETTLED: f64 = 1e-12;

/// What depends on the rates in the matrix alone.
pub struct Trajectories {
    /// `[T | offset]`, before any volume divides it.
    columns: DMatrix<f64>,
    /// The matrix and the noise that lead to each row, if there is forcing.
    pub steps: Vec<f64>,
}

#[derive(Default)]
pub struct SeriesFit {
    /// Independent with variance sigma^2, and free of the amounts.
    pub residuals: Vec<f64>,
    /// What the sum of squares gains because the amounts are constrained or held.
    pub excess: f64,
    /// The sum of `log v`.
    pub log_variances: f64,
    /// `log|V| + log|W|`
    pub log_forcing: f64,
    /// `log|T'V^-1 T|` and `log|T'W T|`
    pub log_information: [f64; 2],
    pub amounts: Vec<f64>,
    /// Whether some would be negative if they could.
    pub is_constrained: bool,
    pub mean: Vec<f64>,
    /// The rows as a linear model with plain errors sees them.
    pub weights: Vec<f64>,
    pub response: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct OneSeries<'a> {
    pub problem: &'a Problem<'a>,
    pub data: &'a Observations,
    pub index: usize,
}

impl<'a> OneSeries<'a> {
    pub fn new(problem: &'a Problem<'a>, data: &'a Observations, index: usize) -> Self {
        Self {
            problem,
            data,
            index,
        }
    }

    pub fn rows(&self) -> std::ops::Range<usize> {
        self.data.series[self.index].rows.clone()
    }

    /// The rows less the unknown amounts.
    pub fn contrasts(&self) -> usize {
        let unknown = self.data.series[self.index]
            .known
            .iter()
            .filter(|x| x.is_none());
        self.rows().len().saturating_sub(unknown.count())
    }

    pub fn basis(&self, values: &[f64], forced: bool) -> Result<Trajectories> {
        let (problem, data, run) = (self.problem, self.data, &self.data.series[self.index]);
        let (size, times) = (problem.forcing.len(), &data.times[self.rows()]);
        let mut starts: Vec<f64> = run.known.iter().map(|x| x.unwrap_or(0.0)).collect();
        for state in (0..size).filter(|&state| run.known[state].is_none()) {
            starts.extend((0..size).map(|i| f64::from(i == state)));
        }
        let (count, regimen) = (starts.len() / size, &data.treatments[self.index].regimen);
        let mut columns = DMatrix::zeros(times.len(), count);
        problem.solve(
            values,
            (run.origin, &starts),
            regimen,
            times,
            |row, states| {
                let h = problem.outputs[data.observed[run.rows.start + row]]
                    .vector
                    .as_slice();
                for k in 0..count {
                    let (state, mut sum) =
                        (&states[k * (size + regimen.sources.len())..][..size], 0.0);
                    for i in 0..size {
                        sum += h[i] * state[i];
                    }
                    columns[(row, if k == 0 { count - 1 } else { k - 1 })] = sum;
                }
            },
        )?;
        let mut steps = Vec::new();
        if forced {
            let before = [run.origin].into_iter().chain(times.iter().copied());
            let intervals: Vec<(f64, f64)> = before.zip(times.iter().copied()).collect();
            let (b, range) = (
                problem.forcing.clone().into(),
                [run.origin, times[times.len() - 1]],
            );
            let rates = &values[..problem.matrix_rates];
            Propagator::new(problem.dynamics, rates, &b, range, problem.tolerance)?
                .each(&intervals, |step| {
                    steps.extend(step.matrix.iter().chain(&step.noise))
                })?;
        }
        Ok(Trajectories { columns, steps })
    }

    pub fn fit_at(&self, point: &[f64], lambda: f64) -> Result<SeriesFit> {
        let values = self.problem.values(point);
        self.fit(&self.basis(&values, lambda.is_finite())?, &values, lambda)
    }

    /// Those that the amounts and the forcing give the rows of a `fit`.
    pub fn leverages(&self, fit: &SeriesFit, point: &[f64], lambda: f64) -> Result<DVector<f64>> {
        if fit.amounts.is_empty() && lambda.is_infinite() {
            return Ok(DVector::zeros(fit.mean.len()));
        }
        let varying = self.problem.dynamics.is_varying();
        let mut data = self
            .data
            .select([self.index].into_iter(), |_, _| true, varying);
        data.weights.clone_from(&fit.weights);
        let fitted = self
            .problem
            .with_smoother(&data, point, |smoother, _| smoother.fitted(lambda))?;
        Ok(fitted.leverages.into())
    }

    /// The sum over rows of the variance from the forcing over that of the error, at lambda one.
    pub fn forcing_variance(&self, point: &[f64]) -> Result<f64> {
        // Forcing this slight is not filtered, so each innovation has the variance of its row.
        const SLIGHT: f64 = 1e150;
        let values = self.problem.values(point);
        let basis = self.basis(&values, true)?;
        let weights = self.fit(&basis, &values, f64::INFINITY)?.weights;
        let gains = self.filter(
            &basis,
            &values,
            SLIGHT,
            &weights,
            &mut DMatrix::zeros(weights.len(), 0),
        );
        Ok(SLIGHT
            * gains
                .loadings
                .iter()
                .zip(&gains.gains)
                .map(|(h, gain)| h * gain)
                .sum::<f64>())
    }

    /// A response from the equation alone with these `amounts`, and standard normal `noise`.
    pub fn draw(
        &self,
        point: &[f64],
        amounts: &[f64],
        sigma: f64,
        noise: &[f64],
    ) -> Result<Vec<f64>> {
        let (values, logarithm) = (self.problem.values(point), self.problem.errors.logarithm);
        let basis = self.basis(&values, false)?;
        let sums = &basis.columns * DVector::from_vec([amounts, &[1.0]].concat());
        let mean = sums
            .iter()
            .enumerate()
            .map(|(k, sum)| sum * self.scale(&values, k));
        let mut fit = SeriesFit {
            mean: mean.collect(),
            ..SeriesFit::default()
        };
        self.reweight(&basis, &values, &mut fit);
        let rows = fit.mean.iter().zip(&fit.weights).zip(noise);
        let draws = rows.map(
            |((mean, weight), z)| match (logarithm, sigma * z / weight.sqrt()) {
                (true, error) => mean.ln() + error / mean,
                (false, error) => mean + error,
            },
        );
        Ok(draws.collect())
    }

    /// Whether nothing can have reached each row.
    pub fn empty_rows<'b>(&self, basis: &'b Trajectories) -> impl Iterator<Item = bool> + 'b {
        basis
            .columns
            .row_iter()
            .map(|row| row.iter().all(|value| *value == 0.0))
    }

    /// Appends the residuals if they need no fit: no unknown amount, no forcing and plain errors.
    pub fn plain_residuals(
        &self,
        basis: &Trajectories,
        values: &[f64],
        into: &mut Vec<f64>,
    ) -> bool {
        let plain =
            basis.columns.ncols() == 1 && basis.steps.is_empty() && self.problem.errors.are_plain();
        if plain {
            let (data, solution) = (self.data, basis.columns.as_slice());
            for (k, row) in self.rows().enumerate() {
                let mean = solution[k] * self.problem.outputs[data.observed[row]].scale(values);
                into.push((data.response[row] - mean) * data.weights[row].sqrt());
            }
        }
        plain
    }

    pub fn fit(&self, basis: &Trajectories, values: &[f64], lambda: f64) -> Result<SeriesFit> {
        self.fit_from(basis, values, lambda, &[])
    }

    /// The reweighting begins at the mean `near`, unless that is empty.
    pub fn fit_from(
        &self,
        basis: &Trajectories,
        values: &[f64],
        lambda: f64,
        near: &[f64],
    ) -> Result<SeriesFit> {
        let (errors, response) = (&self.problem.errors, &self.data.response[self.rows()]);
        let settled = lambda.is_infinite() && basis.columns.ncols() == 1;
        let mut fit = SeriesFit::default();
        if errors.follow_the_mean() {
            let begin = |(k, &y): (usize, &f64)| match settled {
                true => basis.columns[(k, 0)] * self.scale(values, k),
                false => near.get(k).copied().unwrap_or_else(|| errors.first_mean(y)),
            };
            fit.mean = response.iter().enumerate().map(begin).collect();
        }
        for pass in 0..MOST_PASSES {
            self.reweight(basis, values, &mut fit);
            let before = std::mem::take(&mut fit.mean);
            self.regress(basis, values, lambda, &mut fit);
            if !(fit.residuals.iter().sum::<f64>() + fit.log_variances + fit.excess).is_finite() {
                break;
            }
            if settled || !errors.follow_the_mean() {
                return Ok(fit);
            }
            let length = |part: &dyn Fn(usize) -> f64| {
                (0..before.len())
                    .map(|k| fit.weights[k] * part(k).powi(2))
                    .sum::<f64>()
                    .sqrt()
            };
            let change = length(&|k| fit.mean[k] - before[k]) / length(&|k| before[k]);
            // Late passes are halved, which ends a cycle, and ask for less.
            let (share, enough) = if pass < 30 {
                (1.0, SETTLED)
            } else {
                (0.5, 1e3 * SETTLED)
            };
            if change < enough {
                return Ok(fit);
            }
            for (mean, before) in fit.mean.iter_mut().zip(before) {
                *mean = before + share * (*mean - before);
                if errors.logarithm {
                    *mean = mean.max(0.1 * before);
                }
            }
        }
        Err(Error::Numerical(
            "The mean of a series does not suit its errors at these rates.".into(),
        ))
    }

    fn scale(&self, values: &[f64], row: usize) -> f64 {
        let observed = self.data.observed[self.data.series[self.index].rows.start + row];
        self.problem.outputs[observed].scale(values)
    }

    /// Sets the working rows from the mean.
    fn reweight(&self, basis: &Trajectories, values: &[f64], fit: &mut SeriesFit) {
        let (errors, data, rows) = (&self.problem.errors, self.data, self.rows());
        fit.response = data.response[rows.clone()].to_vec();
        fit.weights = data.weights[rows.clone()].to_vec();
        if errors.are_plain() {
            return;
        }
        let mean = |k: usize| fit.mean.get(k).copied().unwrap_or(1.0);
        let variance = |(k, empty): (usize, bool)| {
            let exempt = empty && errors.exempts(data.response[rows.start + k]);
            (!exempt).then(|| errors.variance(values, data, rows.start + k, mean(k)))
        };
        let variances: Vec<_> = self.empty_rows(basis).enumerate().map(variance).collect();
        let logs: f64 = variances.iter().flatten().map(|v| v.ln()).sum();
        let typical = match variances.iter().flatten().count() {
            0 => errors.unit(values).ln(),
            count => logs / count as f64,
        };
        fit.log_variances = typical * rows.len() as f64;
        for (k, variance) in variances.into_iter().enumerate() {
            let (response, factor) = errors.working(fit.response[k], mean(k));
            fit.response[k] = response;
            fit.weights[k] *= factor / variance.unwrap_or_else(|| typical.exp());
        }
    }

    /// Fits the working rows.
    fn regress(&self, basis: &Trajectories, values: &[f64], lambda: f64, fit: &mut SeriesFit) {
        let (count, unknown) = (basis.columns.nrows(), basis.columns.ncols() - 1);
        let mut columns = basis.columns.clone();
        for k in 0..count {
            let (scale, root) = (self.scale(values, k), fit.weights[k].sqrt());
            for j in 0..unknown {
                columns[(k, j)] *= scale * root;
            }
            columns[(k, unknown)] = (fit.response[k] - scale * columns[(k, unknown)]) * root;
        }
        let filter = lambda.is_finite().then(|| {
            fit.log_information[1] = RootProblem::reduce(&mut columns.clone()).log_determinant();
            self.filter(basis, values, lambda, &fit.weights, &mut columns)
        });
        let whitened = (unknown > 0).then(|| columns.clone());
        let regression = RootProblem::reduce(&mut columns);
        fit.residuals = columns.as_slice()[unknown * count..].to_vec();
        fit.mean = fit.residuals.clone();
        if let Some(whitened) = whitened {
            let held = self.problem.amounts.iter().map(|&at| values[at]);
            let amounts = match (held.len(), self.problem.nonnegative) {
                (0, true) => regression.nonnegative(),
                (0, false) => regression.solve(),
                _ => DVector::from_iterator(unknown, held),
            };
            fit.is_constrained = self.problem.nonnegative && regression.solve().min() < 0.0;
            let left = whitened.column(unknown) - whitened.columns(0, unknown) * &amounts;
            (fit.excess, fit.mean) = (regression.misfit(&amounts), left.data.into());
            fit.amounts = amounts.data.into();
            fit.log_information[0] = regression.log_determinant();
        }
        match filter {
            Some(filter) => {
                fit.log_forcing = filter.variances.iter().map(|f| f.ln()).sum();
                filter.smooth(basis, &mut fit.mean);
            }
            None => fit.log_information[1] = fit.log_information[0],
        }
        for (k, mean) in fit.mean.iter_mut().enumerate() {
            *mean = fit.response[k] - *mean / fit.weights[k].sqrt();
        }
    }
}
