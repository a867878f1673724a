//! Fitted curves, their derivatives, and their sensitivity to the rates.
//!
//! Between observations the posterior mean `x` and its costate `r` obey
//!
//! ```text
//! dx/dt = M x + b b'r,        dr/dt = -M'r,
//! ```
//!
//! which is equation (10) of Prvan and Osborne, so any derivative of `g'x` is linear in the two.
//! One that involves `r` has a mean but no finite variance.

use super::fit::linearised;
use super::marginal::Problem;
use super::newton::{moved, DIFFERENCE};
use super::observations::Observations;
use crate::error::Result;
use crate::process::observability::next_row;
use crate::smoother::{Posterior, Spread, StateQuery, Target};
use nalgebra::{DMatrix, DVector};

/// The quantities wanted: the `deriv`-th derivative of `vectors[target]'x` in a series at a time.
pub struct Request<'a> {
    pub series: &'a [usize],
    pub times: &'a [f64],
    pub targets: &'a [usize],
    pub vectors: &'a [DVector<f64>],
    pub deriv: usize,
    /// Takes the costate in place of the state, so that the vector `b` gives the forcing.
    pub costate: bool,
}

pub struct Curves<'a> {
    pub problem: &'a Problem<'a>,
    pub data: &'a Observations,
    pub point: &'a [f64],
}

impl Curves<'_> {
    /// The coefficients of the state and then the costate in the requested derivative.
    fn row(
        &self,
        request: &Request,
        target: usize,
        time: f64,
        forced: bool,
    ) -> Result<DVector<f64>> {
        let (b, size) = (&self.problem.forcing, self.problem.forcing.len());
        let mut first = DVector::zeros(2 * size);
        let offset = if request.costate { size } else { 0 };
        first
            .rows_mut(offset, size)
            .copy_from(&request.vectors[target]);
        if request.deriv == 0 {
            return Ok(first);
        }
        let [from, to] = self.data.range();
        let width = (to - from).copysign(0.5 * (from + to) - time) / 200.0;
        let rates = self.problem.values(self.point);
        let mut series = self.problem.dynamics.taylor(&rates, time, width)?;
        for m in &mut series {
            let adjoint = -m.transpose();
            m.resize_mut(2 * size, 2 * size, 0.0);
            m.view_mut((size, size), (size, size)).copy_from(&adjoint);
        }
        if forced {
            let coupling = b * b.transpose();
            series[0]
                .view_mut((0, size), (size, size))
                .copy_from(&coupling);
        }
        let mut row = vec![DVector::zeros(2 * size); series.len()];
        row[0] = first;
        Ok((0..request.deriv)
            .fold(row, |row, _| next_row(&row, &series))
            .swap_remove(0))
    }

    /// The posterior at each lambda, given the rates, with spreads per unit sigma^2.
    pub fn posterior(
        &self,
        request: &Request,
        lambdas: &[f64],
        spread: Spread,
    ) -> Result<Vec<Posterior>> {
        let (size, count) = (self.problem.forcing.len(), request.times.len());
        let forced = lambdas.iter().any(|lambda| lambda.is_finite());
        let shared = request.deriv == 0 || !self.problem.dynamics.is_varying();
        let rows = (0..if shared { request.vectors.len() } else { count }).map(|k| match shared {
            true => self.row(request, k, 0.0, forced),
            false => self.row(request, request.targets[k], request.times[k], forced),
        });
        let rows = rows.collect::<Result<Vec<_>>>()?;
        let row = |k: usize| rows[if shared { request.targets[k] } else { k }].as_slice();
        let query = |k: usize, target| StateQuery {
            series: request.series[k],
            time: request.times[k],
            target,
            covariates: &[],
        };
        let states = (0..count).map(|k| query(k, Target::State(&row(k)[..size])));
        let rough = (0..count).filter(|&k| row(k)[size..].iter().any(|v| *v != 0.0));
        let rough: Vec<usize> = rough.collect();
        self.problem
            .with_smoother(self.data, self.point, |smoother, propagator| {
                let transitions =
                    |from, to| propagator.transition(from, to).map(|t| (t.matrix, t.noise));
                let states: Vec<StateQuery> = states.collect();
                let mut results =
                    smoother.unit_posterior(lambdas, &states, spread, &transitions)?;
                if rough.is_empty() {
                    return Ok(results);
                }
                let costates = rough
                    .iter()
                    .map(|&k| query(k, Target::Costate(&row(k)[size..])));
                let costates: Vec<StateQuery> = costates.collect();
                let pulls =
                    smoother.unit_posterior(lambdas, &costates, Spread::None, &transitions)?;
                for (result, pull) in results.iter_mut().zip(pulls) {
                    for (&k, value) in rough.iter().zip(pull.mean) {
                        result.mean[k] += value;
                        let at = if spread == Spread::Covariance {
                            k * count + k
                        } else {
                            k
                        };
                        if let Some(variance) = result.spread.get_mut(at) {
                            *variance = f64::NAN;
                        }
                    }
                }
                Ok(results)
            })
    }

    /// The derivative of each mean in the coordinate of each free rate, at constant smoothness.
    pub fn sensitivity(&self, request: &Request, lambda: f64) -> Result<DMatrix<f64>> {
        let (problem, free) = (self.problem, self.problem.free());
        let mut slopes = DMatrix::zeros(request.times.len(), free.len());
        if free.is_empty() {
            return Ok(slopes);
        }
        let data = &*linearised(problem, self.data, self.point, lambda)?;
        let top = |point: &[f64]| problem.with_smoother(data, point, |s, _| Ok(s.lambda_range().1));
        let smoothness = lambda / top(self.point)?;
        for (mut column, &rate) in slopes.column_iter_mut().zip(&free) {
            for by in [DIFFERENCE, -DIFFERENCE] {
                let point = &moved(self.point, rate, by);
                let lambda = problem
                    .lambda
                    .map_or_else(|| Ok(smoothness * top(point)?), Ok)?;
                let near = Curves {
                    problem,
                    data,
                    point,
                };
                let mean = near
                    .posterior(request, &[lambda], Spread::None)?
                    .swap_remove(0)
                    .mean;
                column += DVector::from_vec(mean) * (0.5 / by);
            }
        }
        Ok(slopes)
    }
}
