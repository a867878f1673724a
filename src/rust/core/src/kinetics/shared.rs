//! The fit of series that share their rates and have errors of one variance.

use super::fit::{pinned_states, require_freedom, Estimate, KineticFit};
use super::marginal::Marginal;
use super::newton::{derivatives, Minimum, Misfit};
use super::observations::Observations;
use super::problem::Problem;
use super::series::OneSeries;
use super::surface::{invert, Surface, FLAT};
use crate::error::Result;
use crate::linalg::dense::Eigen;
use crate::search::{best_positive, choose, Criterion, Local};
use crate::smoother::Smoother;
use nalgebra::DMatrix;

pub fn fit(problem: &Problem, data: &Observations, gcv: bool) -> Result<KineticFit> {
    let marginal = Marginal::new(problem, data)?;
    require_freedom(marginal.freedom(), data)?;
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
    let mut equivalents = marginal.choose_solution(&mut minima)?;
    let mut fit = summarise(&marginal, &minima[0], gcv)?;
    equivalents.drop_ridges(&minima[0].point, &problem.free(), &fit.covariance);
    let rates = |point: &Vec<f64>| point[..problem.rates].to_vec();
    fit.equivalents = equivalents.others.iter().map(rates).collect();
    fit.estimate = Estimate {
        points: minima.into_iter().map(|minimum| minimum.point).collect(),
        swaps: equivalents.swaps,
        ..Estimate::default()
    };
    Ok(fit)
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
        None if gcv => choose(smoother, Criterion::Gcv),
        None if !problem.free().is_empty() => {
            Ok(problem.lambda_at(smoother, point[problem.last()]))
        }
        None if diffuse => choose(smoother, Criterion::Reml),
        None => best_positive(smoother),
    }
}

/// The information about the free rates, and then about lambda if it is free and finite.
fn information(marginal: &Marginal, best: &Minimum) -> Result<DMatrix<f64>> {
    let (mut free, last) = (marginal.problem.free(), marginal.problem.last());
    free.extend(best.point[last].is_finite().then_some(last));
    let (_, hessian) = derivatives(&|points| marginal.values(points), &best.point, None, &free)?;
    Ok(hessian * (0.5 * marginal.freedom() / best.value))
}

/// For the free rates, with lambda profiled out. Without forcing the curvature is taken at the
/// `unforced` fit, which gives the expected information, as in nonlinear least squares.
fn covariance(
    marginal: &Marginal,
    best: &Minimum,
    unforced: Option<Vec<f64>>,
) -> Result<DMatrix<f64>> {
    let count = marginal.problem.free().len();
    if count == 0 {
        return Ok(DMatrix::zeros(0, 0));
    }
    let Some(unforced) = unforced else {
        return Ok(invert(information(marginal, best)?)?.resize(count, count, 0.0));
    };
    let (mut problem, data) = (
        marginal.problem.clone(),
        &marginal.data.with_response(unforced),
    );
    problem.nonnegative = false;
    let expected = information(
        &Marginal {
            problem: &problem,
            data,
            ..*marginal
        },
        best,
    )?;
    let covariance = invert(expected.clone())?;
    if covariance.diagonal().max() < 0.1 * FLAT * FLAT {
        return Ok(covariance);
    }
    // Where two rates that can change places meet, only the residuals give any curvature.
    let (observed, axes) = (information(marginal, best)?, Eigen::of(&covariance)?);
    let mut filled = expected;
    for (axis, _) in axes
        .vectors
        .column_iter()
        .zip(&axes.values)
        .filter(|(_, v)| **v > FLAT)
    {
        let bend = axis.dot(&(&observed * axis));
        filled += axis * axis.transpose() * if bend > 0.25 { bend } else { 0.0 };
    }
    invert(filled)
}

/// Replaces the fitted values of each series in which the constraint holds an amount at zero.
fn constrain(
    marginal: &Marginal,
    point: &[f64],
    lambda: f64,
    fitted: &mut [f64],
) -> Result<Vec<Vec<usize>>> {
    let (problem, data) = (marginal.problem, marginal.data);
    let each = data.series.iter().enumerate().map(|(index, run)| {
        if !problem.nonnegative || lambda == 0.0 || run.known.iter().all(Option::is_some) {
            return Ok(Vec::new());
        }
        let fit = OneSeries::new(problem, data, index).fit_at(point, lambda)?;
        if !fit.is_constrained {
            return Ok(Vec::new());
        }
        fitted[run.rows.clone()].copy_from_slice(&fit.mean);
        Ok(pinned_states(&run.known, &fit.amounts))
    });
    each.collect()
}

fn summarise(marginal: &Marginal, best: &Minimum, gcv: bool) -> Result<KineticFit> {
    let (problem, data) = (marginal.problem, marginal.data);
    let estimated = problem.lambda.is_none() && !gcv;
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
    let mut values = problem.with_doses(data, &best.point, fitted.values)?;
    let pinned = constrain(marginal, &best.point, lambda, &mut values)?;
    // log|T'WT|, for weights scaled to a mean of one.
    let (rows, at) = (data.times.len() as f64, passes[0]);
    let mean_weight = data.weights.iter().sum::<f64>() / rows;
    let rank = rows - at.contrasts as f64;
    let log_design = passes[1].log_determinant + data.log_weights() - rank * mean_weight.ln();
    let interpolation_gain = match estimated && !marginal.is_noiseless(best) {
        true => passes[2].restricted() - at.restricted(),
        false => 0.0,
    };
    // GCV changes lambda, but not the likelihood that gave the rates.
    let likeliest = problem.lambda.unwrap_or(best.point[problem.last()]);
    let unforced = match (likeliest.is_infinite(), lambda.is_infinite()) {
        (true, true) => Some(values.clone()),
        (true, false) => Some(problem.unforced(data, &best.point)?),
        (false, _) => None,
    };
    Ok(KineticFit {
        covariance: covariance(marginal, best, unforced)?,
        converged: best.converged,
        lambda,
        rss: at.rss,
        variance: at.variance(),
        contrasts: at.contrasts as f64,
        loglik: [
            at.profile(),
            at.restricted() + 0.5 * log_design,
            at.restricted(),
        ],
        variance_errors,
        fitted: values,
        leverages: fitted.leverages,
        pinned,
        interpolation_gain,
        ..KineticFit::default()
    })
}
