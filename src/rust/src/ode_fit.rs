//! Fits of differential equations, and the test of their forcing.

use crate::ode_input::{estimate, with_problem};
use crate::output::{r_integers, r_matrix, r_reals};
use extendr_api::prelude::*;
use mixspline_core::kinetics::{fit, test_forcing, OwnRates};
use mixspline_core::numeric::random::Replication;
use nalgebra::DMatrix;

/// A matrix with these columns, or NULL if they hold nothing.
fn r_columns<C: AsRef<[f64]>>(columns: impl IntoIterator<Item = C>) -> Robj {
    let (mut values, mut count) = (Vec::new(), 0);
    for column in columns {
        values.extend_from_slice(column.as_ref());
        count += 1;
    }
    match values.len() {
        0 => ().into(),
        length => r_matrix(&DMatrix::from_vec(length / count, count, values)),
    }
}

#[extendr]
fn rust_ode_fit(system: Robj, model: Robj, gcv: bool) -> Robj {
    with_problem(system, model, |problem, data, _| {
        let fit = fit(problem, data, gcv)?;
        let (best, size) = (&fit.estimate.points[0], problem.forcing.len());
        let (values, intercepts) = (problem.values(best), problem.intercepts(best));
        let slopes = problem
            .parameters
            .iter()
            .zip(&intercepts)
            .map(|(own, &z)| own.slope(z));
        let swaps = fit.estimate.swaps.iter().flatten().map(|&j| j as i32 + 1);
        let own = |part: fn(&OwnRates) -> &[f64]| r_columns(fit.own.iter().map(part));
        let pinned = fit.pinned.iter().enumerate();
        let pinned = pinned.flat_map(|(k, states)| {
            states
                .iter()
                .map(move |state| (k * size + state + 1) as i32)
        });
        let at = |positions: Vec<usize>| positions.iter().map(|&at| values[at]).collect_robj();
        let errors = &problem.errors;
        let working = fit
            .working
            .as_ref()
            .map(|rows| list!(weights = r_reals(&rows[0]), response = r_reals(&rows[1])));
        Ok(list!(
            points = r_columns(&fit.estimate.points),
            rates = problem.coefficients(best),
            slopes = slopes
                .take(problem.rates + problem.effects.len())
                .collect_robj(),
            covariance = r_matrix(&fit.covariance),
            swaps = swaps.collect::<Vec<_>>(),
            equivalents = r_columns(&fit.equivalents),
            equivalent_rates = r_columns(fit.equivalents.iter().map(|point| problem.values(point))),
            converged = fit.converged,
            interpolation_gain = fit.interpolation_gain,
            lambda = fit.lambda,
            lambda_unit = fit.estimate.lambda_unit,
            rss = fit.rss,
            variance = fit.variance,
            variance_errors = fit.variance_errors,
            contrasts = fit.contrasts,
            loglik = fit.loglik,
            fitted = r_reals(&fit.fitted),
            leverages = r_reals(&fit.leverages),
            pinned = r_integers(&pinned.collect::<Vec<_>>()),
            working = working.map_or(Robj::from(()), Robj::from),
            spreads = at(problem.spreads.iter().map(|spread| spread.at).collect()),
            spread_errors = &fit.spread_errors,
            departures = r_columns(&fit.estimate.departures),
            coordinates = own(|own| &own.coordinates),
            carry = own(|own| own.carry.as_slice()),
            own_covariance = own(|own| own.covariance.as_slice()),
            ratios = at(errors.ratios.clone()),
            exponent = at(errors.power.into_iter().collect()),
            constant_ratio = errors
                .constant
                .map_or(0.0, |at| values[at].powi(2) * errors.unit(&values))
        ))
    })
}

#[extendr]
fn rust_ode_test(system: Robj, model: Robj, nsim: i32, seed: f64) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let replication = Replication {
            count: nsim as usize,
            seed: seed as u64,
        };
        let test = test_forcing(problem, data, &estimate(model)?.points[0], replication)?;
        Ok(list!(
            statistic = test.statistic,
            null = r_reals(&test.null),
            binned = test.binned
        ))
    })
}

extendr_module! {
    mod ode_fit;
    fn rust_ode_fit;
    fn rust_ode_test;
}
