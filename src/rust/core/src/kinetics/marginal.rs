//! The marginal likelihood of the rates and lambda, as a quantity to minimise.
//!
//! With `c` contrasts, weights `W` and `T` the rows `h'X(t, origin)`, the marginal likelihood with
//! sigma profiled out is `-c log(D) / 2` plus a constant, where
//!
//! ```text
//! D = rss * (|V| |W| |T'V^-1 T| / |T'W T|)^(1 / c).
//! ```
//!
//! At infinite lambda `D` is the weighted residual sum of squares. Unlike its logarithm it is
//! nearly quadratic about its minimum, even for noiseless data.
//!
//! The last coordinate of a point is log(lambda) less the log of the top of the smoother's range,
//! which moves with the rates as lambda must to keep the same smoothness. A point costs O(n m^3).

use super::newton::{Minimum, Point};
use super::observations::Observations;
use super::rates::Rate;
use crate::error::{Error, Result};
use crate::numeric::runtime::check_interrupt;
use crate::process::{Propagator, Step, System};
use crate::search::{AtLambda, Sample, Scan};
use crate::smoother;
use crate::smoother::{Smoother, StateSpace};
use nalgebra::DVector;

#[derive(Clone)]
pub struct Problem<'a> {
    pub dynamics: &'a System<'a>,
    pub observe: Vec<DVector<f64>>,
    pub forcing: DVector<f64>,
    pub rates: Vec<Rate>,
    /// `None` if it is to be estimated.
    pub lambda: Option<f64>,
    /// The error allowed in a step of a time-varying system.
    pub tolerance: f64,
}

impl Problem<'_> {
    /// Gives a relative error of about 1e-9 in a transition.
    pub const TOLERANCE: f64 = 1e-8;

    pub fn values(&self, point: &[f64]) -> Vec<f64> {
        let pairs = self.rates.iter().zip(point);
        pairs.map(|(rate, &z)| rate.value(z)).collect()
    }

    /// The positions of the rates to estimate.
    pub fn free(&self) -> Vec<usize> {
        let all = 0..self.rates.len();
        all.filter(|&j| self.rates[j].is_free()).collect()
    }

    /// The guessed rates, with infinite lambda.
    pub fn guess(&self) -> Point {
        let guesses = self.rates.iter().map(|rate| rate.guess);
        guesses.chain([f64::INFINITY]).collect()
    }

    pub fn lambda_at(&self, smoother: &Smoother, coordinate: f64) -> f64 {
        let moving = || smoother.lambda_range().1 * coordinate.exp();
        self.lambda.unwrap_or_else(moving)
    }

    /// The least squares solution of the equation, at each row.
    pub fn unforced(&self, data: &Observations, point: &[f64]) -> Result<Vec<f64>> {
        self.with_smoother(data, point, |smoother, _| {
            Ok(smoother.fitted(f64::INFINITY)?.values)
        })
    }

    /// Runs `work` on the smoother that has the rates of `point`.
    pub fn with_smoother<R>(
        &self,
        data: &Observations,
        point: &[f64],
        work: impl FnOnce(&Smoother, &Propagator) -> Result<R>,
    ) -> Result<R> {
        check_interrupt()?;
        let (rates, range) = (self.values(point), data.range());
        let propagator =
            Propagator::new(self.dynamics, &rates, &self.forcing, range, self.tolerance)?;
        data.schedule.require_steps(self.forcing.len())?;
        let mut steps = Vec::with_capacity(data.schedule.intervals.len());
        propagator.each(&data.schedule.intervals, |step| {
            steps.push(Step::new(&step.matrix, &step.noise));
        })?;
        let smoother = Smoother::new(StateSpace {
            times: &data.times,
            weights: &data.weights,
            response: &data.response,
            covariates: &[],
            series: &data.series,
            dynamics: smoother::Dynamics::General {
                schedule: &data.schedule,
                steps: &steps,
                observe: &self.observe,
                observed: &data.observed,
            },
        })?;
        work(&smoother, &propagator)
    }
}

/// `c log(D)` over a grid of lambda's coordinate, at one set of rates. Its falling part is the log of
/// the ratio of determinants in `D`: about the degrees of freedom of the forcing.
pub struct AlongLambda {
    scan: Scan,
    pub unforced: f64,
}

impl AlongLambda {
    pub fn best_dip(&self) -> Option<Sample> {
        let proper = |&dip: &usize| !self.scan.is_end(dip) && !self.scan.is_ripple(dip);
        self.scan.lowest(self.scan.dips().filter(proper))
    }

    /// The lowest point at which the forcing is large enough to move the rates.
    pub fn best_forced(&self) -> Option<Sample> {
        let samples = &self.scan.samples;
        self.scan
            .lowest((0..samples.len()).filter(|&k| samples[k].falling > 0.5))
    }
}

#[derive(Clone, Copy)]
pub struct Marginal<'a> {
    pub problem: &'a Problem<'a>,
    pub data: &'a Observations,
    /// Held fixed, so that `D` does not jump at rates that hide a state.
    pub contrasts: f64,
    /// The size of the rounding error in a residual sum of squares.
    pub rounding: f64,
}

/// A point where the system overflows has no value, and is no reason to end a search.
fn unless_overflow<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Numerical(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl<'a> Marginal<'a> {
    pub fn new(problem: &'a Problem<'a>, data: &'a Observations) -> Result<Self> {
        // Guesses may be equal, and equal rates can hide a state.
        let mut point = problem.guess();
        for j in problem.free() {
            point[j] += 0.01 * ((j + 2) as f64).sqrt();
        }
        let unknown = data.series.iter().flat_map(|run| &run.known);
        let unknown = unknown.filter(|value| value.is_none()).count();
        let squares = data.response.iter().zip(&data.weights);
        let mut marginal = Self {
            problem,
            data,
            contrasts: data.times.len() as f64 - unknown as f64,
            rounding: 1e-26 * squares.map(|(y, w)| w * y * y).sum::<f64>() + f64::MIN_POSITIVE,
        };
        marginal.contrasts = marginal.contrasts_at(&point)?.unwrap_or(marginal.contrasts);
        Ok(marginal)
    }

    /// The rows less the initial amounts that they can estimate at these rates.
    pub fn contrasts_at(&self, point: &[f64]) -> Result<Option<f64>> {
        let count =
            |smoother: &Smoother, _: &Propagator| Ok((smoother.nobs() - smoother.rank()) as f64);
        unless_overflow(self.problem.with_smoother(self.data, point, count))
    }

    /// The residual degrees of freedom of the fit without forcing.
    pub fn freedom(&self) -> f64 {
        self.contrasts - self.problem.free().len() as f64
    }

    pub fn is_noiseless(&self, at: &Minimum) -> bool {
        at.value < 1e8 * self.rounding
    }

    /// How much higher the log-likelihood is at the value `to` than at `from`.
    pub fn gain(&self, from: f64, to: f64) -> f64 {
        0.5 * self.contrasts * (from / to).ln()
    }

    fn deviance(&self, at: &AtLambda, unforced: &AtLambda) -> f64 {
        let excess = at.log_determinant - unforced.log_determinant;
        let value = at.rss * (excess / self.contrasts).exp() + self.rounding;
        if value.is_nan() {
            f64::INFINITY
        } else {
            value
        }
    }

    /// The evaluation at each coordinate of lambda, and then at infinity.
    fn evaluate(&self, smoother: &Smoother, coordinates: &[f64]) -> Result<Vec<AtLambda>> {
        let lambdas = coordinates
            .iter()
            .map(|&z| self.problem.lambda_at(smoother, z));
        smoother.evaluate(&lambdas.chain([f64::INFINITY]).collect::<Vec<_>>())
    }

    /// `D` at each point. Points with the same rates share a pass.
    pub fn values(&self, points: &[Point]) -> Result<Vec<f64>> {
        let last = self.problem.rates.len();
        let mut order: Vec<usize> = (0..points.len()).collect();
        let rates = |index: &usize| points[*index][..last].iter().map(|z| z.to_bits());
        order.sort_by(|a, b| rates(a).cmp(rates(b)));
        let mut values = vec![f64::INFINITY; points.len()];
        for group in order.chunk_by(|a, b| rates(a).eq(rates(b))) {
            let coordinates: Vec<f64> = group.iter().map(|&index| points[index][last]).collect();
            let pass = |smoother: &Smoother, _: &Propagator| self.evaluate(smoother, &coordinates);
            let all = self
                .problem
                .with_smoother(self.data, &points[group[0]], pass);
            if let Some(all) = unless_overflow(all)? {
                for (&index, at) in group.iter().zip(&all) {
                    values[index] = self.deviance(at, &all[group.len()]);
                }
            }
        }
        Ok(values)
    }

    pub fn value(&self, point: &Point) -> Result<f64> {
        Ok(self.values(std::slice::from_ref(point))?[0])
    }

    /// Covers the smoother's range of lambda, upwards, in steps of about `spacing`.
    pub fn scan(&self, point: &[f64], spacing: f64) -> Result<Option<AlongLambda>> {
        let scan = self.problem.with_smoother(self.data, point, |smoother, _| {
            let (low, high) = smoother.lambda_range();
            let width = (high.ln() - low.ln()).min(600.0);
            // One short of whole groups of four, for the pass at infinity.
            let count = 4 * (width / spacing / 4.0).ceil().max(1.0) as usize - 1;
            let coordinate = |k: usize| width * (k as f64 / count as f64 - 1.0);
            let coordinates: Vec<f64> = (0..count).map(coordinate).collect();
            let all = self.evaluate(smoother, &coordinates)?;
            let (mut scan, unforced) = (Scan::default(), &all[count]);
            let sample = |(at, position): (&AtLambda, f64)| {
                let falling = at.log_determinant - unforced.log_determinant;
                let rising = self.contrasts * self.deviance(at, unforced).ln() - falling;
                Sample {
                    position,
                    rising,
                    falling,
                    steepest: self.contrasts,
                }
            };
            scan.add(&all.iter().zip(coordinates).map(sample).collect::<Vec<_>>());
            Ok(AlongLambda {
                scan,
                unforced: self.deviance(unforced, unforced),
            })
        });
        unless_overflow(scan)
    }
}
