//! Entry points of predictions, intervals and turning points.

use crate::fields::{filled, r_matrix, Fields};
use crate::host::respond;
use crate::mixed::{r_parameters, with_query};
use crate::mixed_spec::{read_design, read_parameters, with_estimates};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::inference::turning::{certainty, fixed_normals, summit, turns};
use mixspline_core::mixed::{mixture, posterior, Evaluation, Layout, Likelihood, Model, Query};
use mixspline_core::smoother::scatter;

pub fn r_lambdas(nodes: Vec<(f64, f64)>) -> List {
    let (lambdas, weights): (Vec<f64>, Vec<f64>) = nodes.into_iter().unzip();
    list!(lambdas = lambdas, weights = weights)
}

#[extendr]
fn rust_smoother_mixture(problem: Robj, lambda: f64) -> Robj {
    respond(|| {
        let fields = Fields::new(&problem)?;
        let operator = crate::smoother::operator(&fields)?;
        let design = scatter::SortedScatter::new(crate::smoother::problem(&fields, &operator)?)?;
        Ok(r_lambdas(design.mixture(fields.reals("y")?, lambda)?))
    })
}

#[extendr]
fn rust_mixed_mixture(problem: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem)?;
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
        let (problem, asked) = (Fields::new(&problem)?, Fields::new(&query)?);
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
    if let Some(members) = asked.optional("members", Fields::lists)? {
        let mut sigmas = Vec::new();
        let weighted = members.iter().zip(asked.reals("weights")?);
        let averaged = spread_over(&mut weighted.map(|(member, &weight)| {
            let member = likelihood.evaluate(read_parameters(member)?)?;
            sigmas.push(member.sigma());
            Ok((weight, member))
        }))?;
        result.extend([
            ("averaged", averaged),
            ("sigmas", sigmas.into()),
            ("diagonals", diagonals.into()),
        ]);
    }
    Ok(List::from_pairs(result))
}

/// For each of the `wanted` fixed effects that is not aliased, a well-conditioned column that adds
/// as much to the span of the earlier ones.
#[extendr]
fn rust_chosen_columns(problem: Robj, wanted: &[i32]) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem)?;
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

/// Changes below `noise` are rounding error. Places count from one.
#[extendr]
fn rust_turns(values: &[f64], noise: f64) -> List {
    let turns = turns(values, noise);
    let place = |index: usize| index as i32 + 1;
    list!(
        at = turns.iter().map(|turn| place(turn.at)).collect_robj(),
        maximum = turns.iter().map(|turn| turn.maximum).collect_robj(),
        from = turns.iter().map(|t| place(t.window[0])).collect_robj(),
        to = turns.iter().map(|t| place(t.window[1])).collect_robj()
    )
}

/// The summit of each run of `size` values.
#[extendr]
fn rust_summits(x: &[f64], values: &[f64], size: i32) -> Vec<f64> {
    let runs = x.chunks(size as usize).zip(values.chunks(size as usize));
    runs.map(|(x, values)| summit(x, values)).collect()
}

/// Each of `peaks` has `x`, `mean` and `covariance`, and gives its probability and interval.
#[extendr]
fn rust_certainty(request: Robj) -> Robj {
    respond(|| {
        let request = Fields::new(&request)?;
        let (normals, mut all) = (fixed_normals(request.count("size")?), Vec::new());
        for peak in request.lists("peaks")? {
            let posterior = (peak.reals("mean")?, &peak.matrix("covariance")?);
            let found = certainty(
                peak.reals("x")?,
                posterior,
                &normals,
                request.real("level")?,
            )?;
            all.extend([found.probability, found.interval[0], found.interval[1]]);
            mixspline_core::numeric::runtime::check_interrupt()?;
        }
        Ok(all)
    })
}

extendr_module! {
    mod bands;
    fn rust_smoother_mixture;
    fn rust_mixed_mixture;
    fn rust_mixed_posterior;
    fn rust_chosen_columns;
    fn rust_turns;
    fn rust_summits;
    fn rust_certainty;
}
