//! From the data to the estimates, their covariance, and what the data leave open.

use super::marginal::{Marginal, Problem};
use super::newton::{derivatives, Minimum, Point};
use super::observations::Observations;
use crate::error::{Error, Result};
use crate::linalg::dense::Eigen;
use crate::search;
use crate::search::{best_positive, choose, AtLambda, Local};
use crate::smoother::{Fitted, Smoother};

use nalgebra::DMatrix;
use std::borrow::Cow;

/// The standard deviation of a coordinate about which the data say nothing.
const FLAT: f64 = 100.0;

pub struct KineticFit {
    /// The estimate, and then other local maxima of the likelihood.
    pub points: Vec<Point>,
    pub converged: bool,
    pub lambda: f64,
    pub evaluation: AtLambda,
    pub marginal: f64,
    /// The standard errors of the forcing and residual variances, given the rates.
    pub variance_errors: [f64; 2],
    pub fitted: Fitted,
    /// The covariance of the coordinates of the free rates.
    pub covariance: DMatrix<f64>,
    /// Pairs of rates that can change places with no change in the fit.
    pub swaps: Vec<[usize; 2]>,
    /// How much higher the likelihood is towards interpolation.
    pub interpolation_gain: f64,
}

pub fn fit(problem: &Problem, data: &Observations, gcv: bool) -> Result<KineticFit> {
    let marginal = Marginal::new(problem, data)?;
    if marginal.freedom() < 1.0 {
        let unknowns = data.times.len() as f64 - marginal.freedom();
        return Err(Error::Input(format!(
            "There are {} observations, too few for {unknowns} unknown rates and initial amounts. \
             Give some in `fixed` or `initial`.",
            data.times.len()
        )));
    }
    let mut minima = match problem.free().is_empty() {
        true => Vec::new(),
        false => marginal.search()?,
    };
    if minima.is_empty() {
        // With no rate to estimate, or none that works, the guess gives the answer or the error.
        minima.push(Minimum {
            value: marginal.value(&problem.guess())?,
            point: problem.guess(),
            converged: problem.free().is_empty(),
        });
    }
    let swaps = order_swaps(&marginal, &mut minima[0])?;
    summarise(&marginal, minima, swaps, gcv)
}

/// Lambda at the rates of `point`. With no rate to estimate and the whole initial state unknown
/// this is an ordinary spline, which may interpolate.
fn choose_lambda(
    marginal: &Marginal,
    smoother: &Smoother,
    point: &[f64],
    gcv: bool,
) -> Result<f64> {
    let problem = marginal.problem;
    let diffuse = marginal.data.series[0].known.iter().all(Option::is_none);
    match problem.lambda {
        Some(given) => Ok(given),
        None if gcv => choose(smoother, search::Criterion::Gcv),
        None if !problem.free().is_empty() => {
            Ok(problem.lambda_at(smoother, point[point.len() - 1]))
        }
        None if diffuse => choose(smoother, search::Criterion::Reml),
        None => best_positive(smoother),
    }
}

/// Finds the pairs of rates that can be swapped, and puts each in the order of its guesses.
fn order_swaps(marginal: &Marginal, best: &mut Minimum) -> Result<Vec<[usize; 2]>> {
    let (rates, free) = (&marginal.problem.rates, marginal.problem.free());
    let swapped = |point: &Point, [i, j]: [usize; 2]| {
        let mut other = point.clone();
        other[i] = rates[i].coordinate(rates[j].value(point[j]));
        other[j] = rates[j].coordinate(rates[i].value(point[i]));
        other
    };
    let mut swaps = Vec::new();
    for (count, &j) in free.iter().enumerate() {
        for &i in &free[..count] {
            // Away from the estimate, where the two may be equal, or both as good as zero.
            let mut probe = best.point.clone();
            probe[i] = probe[i].clamp(rates[i].likely[0], rates[i].likely[1]) + 0.3;
            let other = swapped(&probe, [i, j]);
            if other.iter().any(|z| z.is_nan()) {
                continue;
            }
            let values = marginal.values(&[probe, other])?;
            if (values[0] / values[1] - 1.0).abs() < 1e-7 {
                swaps.push([i, j]);
            }
        }
    }
    for &[i, j] in swaps.iter().cycle().take(swaps.len() * free.len()) {
        let guessed = rates[i].value(rates[i].guess) >= rates[j].value(rates[j].guess);
        if guessed != (rates[i].value(best.point[i]) >= rates[j].value(best.point[j])) {
            let mut other = swapped(&best.point, [i, j]);
            for k in [i, j] {
                other[k] = other[k].clamp(rates[k].bounds[0], rates[k].bounds[1]);
            }
            best.point = other;
        }
    }
    Ok(swaps)
}

/// Without forcing, curvature and sensitivities are taken at zero residuals. That gives the
/// expected information, as in nonlinear least squares.
pub(super) fn linearised<'a>(
    problem: &Problem,
    data: &'a Observations,
    point: &[f64],
    lambda: f64,
) -> Result<Cow<'a, Observations>> {
    Ok(match lambda.is_infinite() && !problem.free().is_empty() {
        true => Cow::Owned(data.with_response(problem.unforced(data, point)?)),
        false => Cow::Borrowed(data),
    })
}

/// The inverse of the information, with lambda profiled out, for the free rates.
fn covariance(marginal: &Marginal, best: &Minimum, data: &Observations) -> Result<DMatrix<f64>> {
    let mut free = marginal.problem.free();
    let (count, last) = (free.len(), best.point.len() - 1);
    if count == 0 {
        return Ok(DMatrix::zeros(0, 0));
    }
    free.extend(best.point[last].is_finite().then_some(last));
    let local = Marginal { data, ..*marginal };
    let (_, mut hessian) = derivatives(&|points| local.values(points), &best.point, None, &free)?;
    hessian.apply(|v| {
        *v = if v.is_finite() {
            *v * 0.5 * marginal.freedom() / best.value
        } else {
            0.0
        }
    });
    let eigen = Eigen::of(&hessian)?;
    // Differences cannot tell a curvature this far below the largest from none.
    let least = 1e-9 * eigen.values.max();
    let invert = |v: f64| {
        if v > least.max(FLAT.powi(-2)) {
            1.0 / v
        } else {
            FLAT * FLAT
        }
    };
    Ok(eigen.map(invert).view((0, 0), (count, count)).into_owned())
}

fn summarise(
    marginal: &Marginal,
    minima: Vec<Minimum>,
    swaps: Vec<[usize; 2]>,
    gcv: bool,
) -> Result<KineticFit> {
    let estimated = marginal.problem.lambda.is_none() && !gcv;
    let (problem, data, best) = (marginal.problem, marginal.data, &minima[0]);
    let (lambda, passes, fitted, variance_errors) =
        problem.with_smoother(data, &best.point, |smoother, _| {
            let lambda = choose_lambda(marginal, smoother, &best.point, gcv)?;
            let passes = smoother.evaluate(&[lambda, f64::INFINITY, smoother.lambda_range().0])?;
            let errors = match estimated && lambda > 0.0 && lambda.is_finite() {
                true => Local::at(smoother, &[lambda])?[0].variance_errors(),
                false => [
                    f64::NAN,
                    passes[0].sigma2() * (2.0 / passes[0].contrasts as f64).sqrt(),
                ],
            };
            Ok((lambda, passes, smoother.fitted(lambda)?, errors))
        })?;
    // log|T'WT|, for weights scaled to a mean of one.
    let rows = data.times.len() as f64;
    let mean_weight = data.weights.iter().sum::<f64>() / rows;
    let log_weights: f64 = data
        .weights
        .iter()
        .filter(|w| **w != 1.0)
        .map(|w| w.ln())
        .sum();
    let rank = rows - passes[0].contrasts as f64;
    let log_design = passes[1].log_determinant + log_weights - rank * mean_weight.ln();
    let interpolation_gain = match estimated && !marginal.is_noiseless(best) {
        true => passes[2].restricted() - passes[0].restricted(),
        false => 0.0,
    };
    // GCV changes lambda, but not the likelihood that gave the rates.
    let likeliest = problem.lambda.unwrap_or(best.point[problem.rates.len()]);
    let linear = linearised(problem, data, &best.point, likeliest)?;
    Ok(KineticFit {
        covariance: covariance(marginal, best, &linear)?,
        converged: best.converged,
        points: minima.into_iter().map(|minimum| minimum.point).collect(),
        lambda,
        marginal: passes[0].restricted() + 0.5 * log_design,
        variance_errors,
        evaluation: passes[0],
        fitted,
        swaps,
        interpolation_gain,
    })
}
