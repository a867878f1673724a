//! The marginal likelihood of rates that all series share, and of lambda.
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

use super::newton::{moved, Minimum, Misfit, Point};
use super::observations::Observations;
use super::problem::Problem;
use super::surface::{unless_overflow, Surface, SPACING};
use crate::error::Result;
use crate::process::Propagator;
use crate::search::{AtLambda, Sample, Scan};
use crate::smoother::Smoother;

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

    pub fn is_noiseless(&self, at: &Minimum) -> bool {
        at.value < 1e8 * self.rounding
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

impl Misfit for Marginal<'_> {
    /// `D` at each point. Points with the same rates share a pass.
    fn values(&self, points: &[Point]) -> Result<Vec<f64>> {
        let last = self.problem.last();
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
}

impl Surface for Marginal<'_> {
    fn problem(&self) -> &Problem<'_> {
        self.problem
    }

    fn contrasts(&self) -> f64 {
        self.contrasts
    }

    fn dip(&self, point: &[f64]) -> Result<Option<f64>> {
        let scan = self.scan(point, SPACING)?;
        Ok(scan.and_then(|scan| Some(scan.best_dip()?.position)))
    }

    fn around(&self, point: &[f64], step: f64) -> Result<([f64; 2], f64)> {
        let z = point[self.problem.last()];
        let pass =
            |smoother: &Smoother, _: &Propagator| self.evaluate(smoother, &[z - step, z + step]);
        let all = self.problem.with_smoother(self.data, point, pass)?;
        let taken = (all[0].log_determinant - all[1].log_determinant) / (2.0 * step);
        Ok(([0, 1].map(|k| self.deviance(&all[k], &all[2])), taken))
    }

    fn is_losing_a_state(&self, point: &[f64], rate: usize) -> Result<bool> {
        Ok(self.contrasts_at(&moved(point, rate, 0.1))? > Some(self.contrasts))
    }
}
