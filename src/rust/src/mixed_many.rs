//! The mixed solver's entry points for a matrix of responses.

use crate::fields::Fields;
use crate::host::respond;
use crate::mixed_fit::r_fit;
use crate::mixed_input::{read_design, read_method, read_model, read_parameters, PROBLEM};
use crate::mixed_query::{columns_for, with_query, QUERY};
use crate::output::{filled, r_matrix};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::mixed::{fit_many, posterior_many, MixedFit, Parameters};
use mixspline_core::numeric::runtime::{require_memory, FEWER_RESULTS};
use nalgebra::DMatrix;

/// A column of values for each fit, NaN for those that failed. `first` gives their number.
fn gather(fits: &[Result<MixedFit>], first: &MixedFit, values: fn(&MixedFit) -> Vec<f64>) -> Robj {
    let count = values(first).len();
    let column =
        |fit: &Result<MixedFit>| fit.as_ref().map_or_else(|_| vec![f64::NAN; count], values);
    r_matrix(&DMatrix::from_iterator(
        count,
        fits.len(),
        fits.iter().flat_map(column),
    ))
}

fn flatten(parameters: &Parameters) -> Vec<f64> {
    let factors = parameters.factors.iter().flatten();
    let all = parameters.scales.iter().chain(factors);
    all.chain(&parameters.shapes)
        .chain(&parameters.residual)
        .copied()
        .collect()
}

fn unflatten(shape: &Parameters, values: &[f64]) -> Parameters {
    let mut parameters = shape.clone();
    let factors = parameters.factors.iter_mut().flatten();
    let places = parameters.scales.iter_mut().chain(factors);
    let places = places
        .chain(&mut parameters.shapes)
        .chain(&mut parameters.residual);
    places
        .zip(values)
        .for_each(|(place, value)| *place = *value);
    parameters
}

/// `shape` is what `rust_mixed_fit` gives for some column. `values` has a matrix for each of its
/// elements, whose columns are that element unlisted.
#[extendr]
fn rust_many_fit(problem: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        let (design, y) = (read_design(&problem)?, problem.reals("y")?);
        let method = read_method(&problem)?;
        let each = 1200 + 32 * (design.spec.fixed.len() + design.effect_count());
        require_memory(
            &[(y.len(), 8), (y.len() / design.spec.frame.nrows, each)],
            FEWER_RESULTS,
        )?;
        let (fitted, fits) = filled(y.len(), |out| fit_many(&design, y, method, out))?;
        let found = fits.iter().find(|fit| fit.is_ok()).unwrap_or(&fits[0]);
        let first = found.as_ref().map_err(Clone::clone)?;
        let each = |values| gather(&fits, first, values);
        let values = list!(
            parameters = each(|fit| flatten(&fit.parameters)),
            orthogonal = each(|fit| vec![fit.orthogonal.into()]),
            converged = each(|fit| vec![fit.converged.into()]),
            loglik = each(|fit| vec![fit.log_likelihood]),
            sigma = each(|fit| vec![fit.sigma]),
            edf = each(|fit| vec![fit.edf]),
            rank = each(|fit| vec![fit.rank as f64]),
            coefficients = each(|fit| fit.coefficients.clone()),
            variance = each(|fit| fit.variances().map(|estimate| estimate.0).collect()),
            variance_se = each(|fit| fit.variances().map(|estimate| estimate.1).collect()),
            lambda = each(|fit| fit.terms.iter().flat_map(|t| &t.lambdas).copied().collect()),
            term_edf = each(|fit| fit.terms.iter().flat_map(|t| &t.edf).copied().collect()),
            effects = each(|fit| {
                let terms = fit.terms.iter();
                let both = terms.flat_map(|term| term.covariance.iter().chain(&term.effects));
                both.copied().collect()
            }),
            phi = each(|fit| fit.phi.iter().flat_map(|phi| [phi.0, phi.1]).collect())
        );
        Ok(list!(
            shape = r_fit(first, ().into()),
            values = values,
            fitted = fitted
        ))
    })
}

/// The problem has the `parameters` of some column, and the `estimates` of all, unlisted. The
/// result has each column's means, followed by its variances if `spread` asks for them.
#[extendr]
fn rust_many_posterior(problem: Robj, query: Robj) -> Robj {
    respond(|| {
        let (problem, asked) = (
            Fields::new(&problem, &PROBLEM)?,
            Fields::new(&query, &QUERY)?,
        );
        let (design, y) = (read_design(&problem)?, problem.reals("y")?);
        let shape = read_parameters(problem.element("parameters")?)?;
        let estimates = problem.matrix("estimates")?;
        let columns = estimates.column_iter();
        let parameters: Vec<_> = columns
            .map(|own| unflatten(&shape, own.as_slice()))
            .collect();
        with_query(&design, &asked, |query, layout| {
            let columns = columns_for(&design, query, &asked)?;
            let model = read_model(&problem, &design, (layout, columns))?;
            let share = query.rows.len * (1 + usize::from(layout.is_some()));
            let (output, ()) = filled(share * parameters.len(), |out| {
                posterior_many(&model, (y, &parameters), (query, layout), out)
            })?;
            Ok(output)
        })
    })
}

extendr_module! {
    mod mixed_many;
    fn rust_many_fit;
    fn rust_many_posterior;
}
