//! The curve and its derivatives at any x, in the user's units.
//!
//! Derivatives below the order m are states. The higher ones of the mean are the costate r:
//! f^(m + j) = (-1)^j r_(m - j), which is expanded from the knot on the left.

use super::lspline::LSpline;
use super::{Scatter, SortedScatter};
use crate::error::Result;
use crate::linalg::vector::add_multiple;
use crate::numeric::runtime::{require_memory, FEWER_RESULTS};
use crate::numeric::sort::{sort, Sorted};
use crate::search::Dispersion;
use crate::smoother::polynomial::factorial;
use crate::smoother::{Posterior, Spread, StateQuery, Target};

/// More queries than this are sorted first, which keeps all later work in the cache.
const SORTED_QUERIES: usize = 10_000;

#[derive(Clone, Copy)]
pub struct CurveQuery<'a> {
    pub x: &'a [f64],
    pub deriv: usize,
    /// By columns, or empty. They are added with their coefficients, whatever `deriv` is.
    pub covariates: &'a [f64],
    /// Whether to include the curve.
    pub curve: bool,
    pub spread: Spread,
}

impl SortedScatter<'_> {
    /// The covariates of each query, by rows, scaled like a derivative of the inner curve.
    fn query_covariates(&self, request: &CurveQuery, has_level: bool, unit: f64) -> Vec<f64> {
        let count = request.x.len();
        let mut values = Vec::with_capacity(count * self.kept.len());
        for row in 0..count {
            values.extend(self.kept.iter().map(|&(column, z)| {
                let value = request.covariates.get(column * count + row).unwrap_or(&0.0);
                (value - if has_level { z.centre } else { 0.0 }) / (z.scale * unit)
            }));
        }
        values
    }

    /// For each x, the knot on its left, and by rows the functions of the costate there.
    fn costates(&self, request: &CurveQuery) -> (Vec<f64>, Vec<f64>) {
        let (times, m) = (&self.grid.times, self.problem.order);
        let mut vectors = Vec::with_capacity(m * request.x.len());
        let knots = request.x.iter().map(|&x| {
            let before = times.partition_point(|&time| time <= x).checked_sub(1);
            let knot = before.map_or(x, |row| times[row]);
            // The costate is zero beyond the last knot.
            let distance = (x.min(times[times.len() - 1]) - knot) * self.polynomial.scale;
            vectors.extend((0..m).rev().map(|j| {
                let sign = if j % 2 == 0 { 1.0 } else { -1.0 };
                let power = (m + j).checked_sub(request.deriv);
                power.map_or(0.0, |power| {
                    sign * distance.powi(power as i32) / factorial(power)
                })
            }));
            knot
        });
        (knots.collect(), vectors)
    }

    /// The posterior with the spread per unit of the inner sigma^2 and in the inner units of y.
    fn inner_posterior(
        &self,
        response: Vec<f64>,
        lambdas: &[f64],
        request: &CurveQuery,
    ) -> Result<Vec<Posterior>> {
        let (m, p, polynomial) = (self.problem.order, self.kept.len(), &self.polynomial);
        let unit = polynomial.scale.powi(request.deriv.min(2 * m) as i32);
        let covariates = self.query_covariates(request, request.curve && request.deriv == 0, unit);
        let is_rough =
            request.curve && request.deriv >= m && lambdas.iter().any(|lambda| lambda.is_finite());
        let costates = is_rough.then(|| self.costates(request));
        let state = polynomial.derivative(if request.curve { request.deriv } else { m });
        let query = |(index, &time): (usize, &f64)| StateQuery {
            series: 0,
            time,
            target: match &costates {
                Some((_, vectors)) => Target::Costate(&vectors[index * m..][..m]),
                None => Target::State(state),
            },
            covariates: &covariates[index * p..][..p],
        };
        let times = costates.as_ref().map_or(request.x, |(knots, _)| knots);
        let queries: Vec<StateQuery> = times.iter().enumerate().map(query).collect();
        let transitions = |from: f64, to: f64| Ok(polynomial.transition(to - from));
        let mut results = self.curve(response).general(|smoother| {
            smoother.unit_posterior(lambdas, &queries, request.spread, &transitions)
        })?;
        for (result, lambda) in results.iter_mut().zip(lambdas) {
            result.mean.iter_mut().for_each(|mean| *mean *= unit);
            result
                .spread
                .iter_mut()
                .for_each(|spread| *spread *= unit * unit);
            if is_rough && lambda.is_infinite() {
                *result = self
                    .inner_posterior(vec![0.0; self.nobs()], &[*lambda], request)
                    .map(|mut own| Posterior {
                        spread: own.swap_remove(0).spread,
                        ..std::mem::take(result)
                    })?;
            }
        }
        Ok(results)
    }

    /// The same for an L-spline, whose higher derivatives mix the state and the costate.
    fn lspline_posterior(
        &self,
        lspline: &LSpline,
        response: Vec<f64>,
        lambdas: &[f64],
        request: &CurveQuery,
    ) -> Result<Vec<Posterior>> {
        let (process, p) = (&lspline.process, self.kept.len());
        let unit = process.scale.powi(request.deriv as i32) * f64::from(request.curve);
        let covariates = self.query_covariates(request, request.curve && request.deriv == 0, 1.0);
        let (state, costate) = process.derivative(request.deriv);
        let (state, costate) = (state * unit, costate * unit);
        let transitions = |from: f64, to: f64| {
            process
                .transition(to - from)
                .map(|step| (step.matrix, step.noise))
        };
        let curve = self.curve(response);
        let solve = |target: Target, p: usize, spread: Spread| {
            let query = |(index, &time): (usize, &f64)| StateQuery {
                series: 0,
                time,
                target,
                covariates: &covariates[index * p..][..p],
            };
            let queries: Vec<StateQuery> = request.x.iter().enumerate().map(query).collect();
            curve.general(|smoother| {
                smoother.unit_posterior(lambdas, &queries, spread, &transitions)
            })
        };
        let mut results = solve(Target::State(state.as_slice()), p, request.spread)?;
        if request.curve && request.deriv >= process.order() {
            let forced = solve(Target::Costate(costate.as_slice()), 0, Spread::None)?;
            for ((result, forced), lambda) in results.iter_mut().zip(forced).zip(lambdas) {
                if lambda.is_finite() {
                    add_multiple(&mut result.mean, 1.0, &forced.mean);
                    result.spread.fill(f64::NAN);
                }
            }
        }
        Ok(results)
    }

    /// Pairs of the user's lambda and a weight, which stand for the posterior of an estimated one.
    pub fn mixture(&self, y: &[f64], lambda: f64) -> Result<Vec<(f64, f64)>> {
        let (curve, unit) = (self.scaled(y)?.0, self.lambda_unit());
        let nodes =
            crate::search::quadrature::over_lambda(&curve, lambda / unit, self.problem.dispersion)?;
        Ok(nodes.iter().map(|node| (node.0 * unit, node.1)).collect())
    }

    /// The posterior at each of the user's lambdas, with that lambda's REML estimate of sigma^2.
    pub fn posterior(
        &self,
        y: &[f64],
        lambdas: &[f64],
        request: &CurveQuery,
    ) -> Result<Vec<Posterior>> {
        let count = request.x.len();
        let query = 160 + 24 * self.kept.len() + 8 * self.problem.order;
        let each = query + request.spread.bytes(count, lambdas.len());
        require_memory(&[(count, each)], FEWER_RESULTS)?;
        if count > SORTED_QUERIES && request.spread != Spread::Covariance && !request.x.is_sorted()
        {
            return self.posterior_by_sorting(y, lambdas, request);
        }
        // With lambda zero, replicates that differ have their own estimate of sigma^2.
        let pure_error = match lambdas.contains(&0.0) && self.knots() < self.nobs() {
            true => self.profile(y, &[0.0])?[0].sigma,
            false => 0.0,
        };
        let (response, y) = self.response(y)?;
        let inner: Vec<f64> = lambdas
            .iter()
            .map(|lambda| lambda / self.lambda_unit())
            .collect();
        let mut results = match &self.lspline {
            Some(lspline) => self.lspline_posterior(lspline, response, &inner, request)?,
            None => self.inner_posterior(response, &inner, request)?,
        };
        let centre = if request.curve && request.deriv == 0 {
            y.centre
        } else {
            0.0
        };
        for (result, &lambda) in results.iter_mut().zip(lambdas) {
            let sigma2 = match self.problem.dispersion {
                Dispersion::Known(variance) => variance / self.weight_scale,
                _ if lambda == 0.0 && pure_error > 0.0 => pure_error.powi(2) / self.weight_scale,
                Dispersion::Profiled => result.sigma2 * y.scale * y.scale,
            };
            result
                .mean
                .iter_mut()
                .for_each(|mean| *mean = centre + y.scale * *mean);
            result
                .spread
                .iter_mut()
                .for_each(|spread| *spread *= sigma2);
            result.sigma2 = sigma2 * self.weight_scale;
        }
        Ok(results)
    }

    fn posterior_by_sorting(
        &self,
        y: &[f64],
        lambdas: &[f64],
        request: &CurveQuery,
    ) -> Result<Vec<Posterior>> {
        let Sorted { values, order } = sort(request.x)?;
        let columns = request.covariates.chunks(order.len());
        let covariates = columns.flat_map(|column| order.iter().map(|&row| column[row as usize]));
        let sorted = CurveQuery {
            x: &values,
            covariates: &covariates.collect::<Vec<_>>(),
            ..*request
        };
        let mut results = self.posterior(y, lambdas, &sorted)?;
        for result in &mut results {
            for values in [&mut result.mean, &mut result.spread] {
                for (value, &row) in values.clone().into_iter().zip(&order) {
                    values[row as usize] = value;
                }
            }
        }
        Ok(results)
    }
}

/// The spread per unit q of the process, given its exact values at the distinct `knots`.
pub fn interpolation_variance(
    knots: &[f64],
    order: usize,
    request: &CurveQuery,
) -> Result<Vec<f64>> {
    let design = SortedScatter::new(Scatter {
        x: knots,
        weights: None,
        covariates: &[],
        order,
        operator: None,
        dispersion: Dispersion::Profiled,
    })?;
    require_memory(&[(request.x.len(), 64)], FEWER_RESULTS)?;
    let lambda = crate::smoother::range::positive(0.0, design.grid.range);
    let mut results = design.inner_posterior(vec![0.0; knots.len()], &[lambda], request)?;
    let spread = results.swap_remove(0).spread.into_iter();
    Ok(spread
        .map(|value| value * lambda * design.lambda_unit())
        .collect())
}
