//! The estimates, likelihoods and covariances at a minimum of `Laplace`.

use super::expansion::Mode;
use super::fit::{pinned_states, KineticFit, OwnRates};
use super::laplace::{Expanded, Laplace, HEADROOM};
use super::mode::Evaluator;
use super::newton::{derivatives, Minimum, Point};
use super::series::OneSeries;
use super::surface::{invert, Surface};
use crate::error::Result;
use crate::linalg::vector::dot;
use nalgebra::DMatrix;
use std::f64::consts::TAU;

/// The information about the coordinates at `free`, from the deviance with or without `curvature`.
fn information(
    laplace: &Laplace,
    near: &Expanded,
    free: &[usize],
    curvature: bool,
) -> Result<DMatrix<f64>> {
    let (_, hessian) = laplace.deviance_derivatives(near, (&near.point, free), curvature)?;
    Ok(hessian * 0.5)
}

/// For the free rates and effects. With forcing its determinant informs them too, so the observed
/// information is taken. That lacks the bend of Laplace's determinant, and so may be indefinite at
/// a maximum, which the expected information cannot be.
fn covariance(laplace: &Laplace, near: &Expanded, forced: bool) -> Result<DMatrix<f64>> {
    let free = laplace.problem.free_coefficients();
    if forced {
        let observed = information(laplace, near, &free, true)?;
        if observed.clone().cholesky().is_some() {
            return invert(observed);
        }
    }
    invert(information(laplace, near, &free, false)?)
}

pub fn summarise(laplace: &Laplace, best: &Minimum) -> Result<KineticFit> {
    let (problem, data, point) = (laplace.problem, laplace.data, &best.point);
    let (near, last) = (laplace.expanded(point)?, problem.last());
    let free: Vec<usize> = problem
        .free()
        .into_iter()
        .filter(|&j| j < problem.rates)
        .collect();
    let (lambda, variance, each) = laplace.with_prior(point, |prior| {
        let (lambda, expansions) = (
            (prior.lambda)(&problem.values(point), point[last]),
            &near.series,
        );
        let each = problem.map_series(data.series.len(), |problem, index| {
            let (series, expansion) = (OneSeries::new(problem, data, index), &expansions[index]);
            let (expected, mut mode) = (
                problem.expected(point, &data.treatments[index].covariates),
                Mode::new(prior),
            );
            expansion.deviance(prior, &expected, true, &mut mode);
            let own = prior.at(&expected, &mode.standard);
            let fit = Evaluator::new(series, prior).fit(&own)?;
            let leverages = expansion.leverages(prior) + series.leverages(&fit, &own, lambda)?;
            let place = |rate: usize| {
                prior
                    .local
                    .iter()
                    .position(|at| *at == free[rate])
                    .unwrap_or(0)
            };
            let size = prior.local.len();
            let spread = expansion.conditional(prior).resize(size, size, 0.0);
            let carry =
                DMatrix::identity(size, size) - &spread * &expansion.information / prior.variance;
            let in_order = |m: &DMatrix<f64>| {
                DMatrix::from_fn(free.len(), free.len(), |i, j| m[(place(i), place(j))])
            };
            let rates = OwnRates {
                coordinates: own[..problem.rates].to_vec(),
                carry: in_order(&carry),
                covariance: in_order(&spread),
            };
            Ok((fit, leverages, rates, dot(&mode.standard, &mode.standard)))
        });
        (lambda, prior.variance, each)
    });
    let (contrasts, rows) = (laplace.contrasts(), data.times.len() as f64);
    let deviance = laplace.deviance(&near, point, true);
    let mut fit = KineticFit {
        converged: best.converged,
        lambda,
        contrasts,
        ..KineticFit::default()
    };
    let (mut weights, mut response) = (Vec::new(), Vec::new());
    // The penalised sum of squares, log|T'WT| for errors of typical variance, and the rest of the
    // deviance with the amounts as parameters.
    let (mut squares, mut log_design) = (0.0, 0.0);
    let mut rest = deviance - contrasts * variance.ln() - data.log_weights();
    for ((own, leverages, rates, prior), run) in each?.into_iter().zip(&data.series) {
        let (count, unknown) = (
            run.rows.len() as f64,
            own.amounts.len().min(run.rows.len()) as f64,
        );
        squares += dot(&own.residuals, &own.residuals) + own.excess + prior * variance;
        let unweighted = unknown / count * own.log_variances;
        rest += unweighted - own.log_information[0] + own.log_information[1];
        log_design += unweighted + own.log_information[1];
        fit.pinned.push(if own.is_constrained {
            pinned_states(&run.known, &own.amounts)
        } else {
            Vec::new()
        });
        fit.fitted.extend(own.mean);
        fit.leverages.extend(&leverages);
        weights.extend(own.weights);
        response.extend(own.response);
        fit.own.push(rates);
    }
    rest -= squares / variance;
    let log_mean_weight = (data.weights.iter().sum::<f64>() / rows).ln();
    let restricted = -0.5 * (deviance - data.log_weights() + contrasts * TAU.ln() + log_design);
    fit.loglik = [
        -0.5 * (rows * ((TAU * squares / rows).ln() + 1.0) + rest),
        restricted + 0.5 * (log_design - (rows - contrasts) * log_mean_weight),
        restricted,
    ];
    // Random rates take their degrees of freedom by themselves.
    let fixed = problem.free_coefficients().len() - problem.spreads.len();
    let unbiased = contrasts / (contrasts - fixed as f64);
    fit.rss = variance * unbiased * laplace.freedom();
    fit.variance = fit.rss / contrasts / lambda;
    fit.covariance = covariance(laplace, &near, lambda.is_finite())? * unbiased;
    fit.working = (!problem.errors.are_plain()).then_some([weights, response]);
    if problem.spreads.is_empty() && problem.effects.is_empty() {
        fit.own.clear();
    }
    variance_errors(laplace, &near, variance, &mut fit)?;
    Ok(fit)
}

fn variance_errors(
    laplace: &Laplace,
    near: &Expanded,
    variance: f64,
    fit: &mut KineticFit,
) -> Result<()> {
    let (problem, point) = (laplace.problem, &near.point);
    let mut free = problem.free();
    free.extend(point[problem.last()].is_finite().then_some(problem.last()));
    let all = invert(information(laplace, near, &free, true)?)?;
    let error = |of: &dyn Fn(&[f64]) -> f64| -> Result<f64> {
        let values = |points: &[Point]| Ok(points.iter().map(|p| of(p)).collect());
        let slope = derivatives(&values, point, None, &free)?.0;
        Ok(slope.dot(&(&all * &slope)).sqrt())
    };
    let residual = |point: &[f64]| laplace.with_prior(point, |prior| prior.variance.ln());
    let forcing = |point: &[f64]| {
        let sigma = problem.sigma.map_or(0.0, |at| point[at]);
        2.0 * sigma - point[problem.last()] - HEADROOM
    };
    fit.variance_errors = [
        fit.variance * error(&forcing)?,
        variance * error(&residual)?,
    ];
    let spreads = problem
        .spreads
        .iter()
        .map(|spread| error(&|point| problem.parameters[spread.at].value(point[spread.at])));
    fit.spread_errors = spreads.collect::<Result<_>>()?;
    Ok(())
}
