//! Entry points of the mixed solver's predictions.

use crate::fields::Fields;
use crate::host::respond;
use crate::mixed_fit::{r_parameters, with_query};
use crate::mixed_input::{read_design, read_parameters, with_estimates, PROBLEM, QUERY};
use crate::output::{filled, r_matrix, r_reals};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::mixed::{mixture, posterior, Evaluation, Layout, Likelihood, Model, Query};

#[extendr]
fn rust_mixed_mixture(problem: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        with_estimates(&problem, &read_design(&problem)?, None, |likelihood, at| {
            let (weights, members): (Vec<f64>, Vec<_>) =
                mixture(likelihood, at)?.into_iter().unzip();
            let members = List::from_values(members.iter().map(r_parameters));
            Ok(list!(members = members, weights = weights))
        })
    })
}

/// `query` has `pieces`, `terms`, `spread`, and optionally the `members` and `weights` of a
/// mixture. These give the `averaged` spread, and the members' `sigmas` and `diagonals`.
#[extendr]
fn rust_mixed_posterior(problem: Robj, query: Robj) -> Robj {
    respond(|| {
        let (problem, asked) = (
            Fields::new(&problem, &PROBLEM)?,
            Fields::new(&query, &QUERY)?,
        );
        let design = read_design(&problem)?;
        with_query(&design, &asked, |query, layout| {
            with_estimates(&problem, &design, layout, |likelihood, at| {
                r_posterior(likelihood, at, (query, layout), &asked)
            })
        })
    })
}

fn r_posterior<'a>(
    likelihood: &Likelihood<'a>,
    at: &Evaluation<'a>,
    (query, layout): (&Query, Option<&Layout>),
    asked: &Fields,
) -> Result<List> {
    let mut diagonals = Vec::new();
    let mut spread_over = |mixture: &mut dyn Iterator<Item = Result<(f64, Evaluation<'a>)>>| {
        let Some(layout) = layout else {
            diagonals.clear();
            let covariance = posterior::covariance(at, mixture, query, &mut diagonals)?;
            return Ok(r_matrix(&covariance));
        };
        let fill = |out: &mut [f64]| posterior::variance(at, mixture, (query, layout), out);
        filled(query.rows.len, fill).map(|filled| filled.0)
    };
    let (mean, ()) = filled(query.rows.len, |out| posterior::mean(at, query, out))?;
    let (mut result, spread) = (vec![("mean", mean)], asked.text("spread")?);
    if spread != "none" {
        result.push((
            spread,
            spread_over(&mut std::iter::once(Ok((1.0, at.clone()))))?,
        ));
    }
    if asked.has("members") {
        let members = asked.lists("members", read_parameters)?;
        let mut sigmas = Vec::new();
        let weighted = members.into_iter().zip(asked.reals("weights")?);
        let averaged = spread_over(&mut weighted.map(|(member, &weight)| {
            let member = likelihood.evaluate(member)?;
            sigmas.push(member.sigma());
            Ok((weight, member))
        }))?;
        result.extend([
            ("averaged", averaged),
            ("sigmas", sigmas.into()),
            ("diagonals", r_reals(&diagonals)),
        ]);
    }
    Ok(List::from_pairs(result))
}

/// What each included term adds to the means, besides the fixed effects.
#[extendr]
fn rust_mixed_parts(problem: Robj, query: Robj) -> Robj {
    respond(|| {
        let (problem, asked) = (
            Fields::new(&problem, &PROBLEM)?,
            Fields::new(&query, &QUERY)?,
        );
        let design = read_design(&problem)?;
        with_query(&design, &asked, |query, _| {
            with_estimates(&problem, &design, None, |_, at| {
                let size = query.rows.len * query.terms.len();
                Ok(filled(size, |out| posterior::parts(at, query, out))?.0)
            })
        })
    })
}

/// For each of the `wanted` fixed effects that is not aliased, a well-conditioned column that adds
/// as much to the span of the earlier ones.
#[extendr]
fn rust_chosen_columns(problem: Robj, wanted: &[i32]) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        let (design, y) = (read_design(&problem)?, problem.reals("y")?);
        let model = Model::new(&design, y, false, None)?;
        let column = |&index: &i32| {
            let Ok(place) = model.fixed.kept.binary_search(&(index as usize - 1)) else {
                return Ok(Robj::from(()));
            };
            Ok(filled(y.len(), |out| model.fixed_column(place, out))?.0)
        };
        let columns = wanted.iter().map(column).collect::<Result<Vec<_>>>()?;
        Ok(List::from_values(columns))
    })
}

extendr_module! {
    mod mixed_posterior;
    fn rust_mixed_mixture;
    fn rust_mixed_posterior;
    fn rust_mixed_parts;
    fn rust_chosen_columns;
}
