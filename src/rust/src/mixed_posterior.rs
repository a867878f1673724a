//! Entry points of the mixed solver's predictions.

use crate::fields::Fields;
use crate::host::respond;
use crate::mixed_fit::r_parameters;
use crate::mixed_input::{
    read_design, read_parameters, respond_at_estimates, with_equations, Columns, PROBLEM,
};
use crate::mixed_query::{columns_for, read_included, with_query, QUERY};
use crate::output::{filled, r_matrix, r_reals, shaped};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::mixed::{
    error_strata, fixed_adjustment, mixture, posterior, prediction_errors, term_correction,
    ErrorStrata, Evaluation, Layout, Likelihood, Model, Query,
};

/// For rows that include the `terms` of `query`: the `members` and `weights` of the mixture, and
/// for the terms that are left out, the `steps` and `loadings` of their strata.
#[extendr]
fn rust_mixed_mixture(problem: Robj, query: Robj) -> Robj {
    respond_at_estimates(problem, |likelihood, at| {
        let terms = read_included(&Fields::new(&query, &QUERY)?)?;
        let included: Vec<bool> = terms.iter().map(|flags| flags.contains(&true)).collect();
        let (weights, members): (Vec<f64>, Vec<_>) =
            mixture(likelihood, at, &included)?.into_iter().unzip();
        let r_all = |all: &[_]| Robj::from(List::from_values(all.iter().map(r_parameters)));
        let mut result = Vec::new();
        if !members.is_empty() {
            result.extend([("members", r_all(&members)), ("weights", weights.into())]);
        }
        if let Some(strata) = error_strata(likelihood, &at.parameters, &included)? {
            let loadings = r_matrix(&strata.loadings);
            result.extend([("steps", r_all(&strata.steps)), ("loadings", loadings)]);
        }
        Ok(List::from_pairs(result))
    })
}

/// `query` has `pieces`, `terms` and `spread`. The `members` and `weights` of a mixture give the
/// `averaged` spread, the members' `sigmas` and `diagonals`, and each level's residual variance
/// `sigma2`. Its `steps` and `loadings`, or else `fixed_only`, give an `inflation` and `slopes`.
#[extendr]
fn rust_mixed_posterior(problem: Robj, query: Robj) -> Robj {
    respond(|| {
        let (problem, asked) = (
            Fields::new(&problem, &PROBLEM)?,
            Fields::new(&query, &QUERY)?,
        );
        let design = read_design(&problem)?;
        with_query(&design, &asked, |query, layout| {
            let columns = columns_for(&design, query, &asked)?;
            with_equations(&problem, &design, (layout, columns), |likelihood, at| {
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
    let count = query.count();
    let in_shape = |values: Robj| match layout {
        Some(_) => Ok(values),
        None => shaped(values, query.depth(layout), count),
    };
    let spread_over = |mixture: &mut dyn Iterator<Item = Result<(f64, Evaluation<'a>)>>| {
        let size = count * query.depth(layout);
        let fill = |out: &mut [f64]| posterior::spread(at, mixture, (query, layout), out);
        let (values, diagonals) = filled(size, fill)?;
        in_shape(values).map(|values| (values, diagonals))
    };
    let (mean, ()) = filled(count, |out| posterior::mean(at, query, out))?;
    let (mut result, spread) = (vec![("mean", mean)], asked.text("spread")?);
    if spread != "none" {
        let alone = &mut std::iter::once(Ok((1.0, at.clone())));
        result.push((spread, spread_over(alone)?.0));
    }
    if asked.has("members") {
        let members = asked.lists("members", read_parameters)?;
        let (mut sigmas, mut levels) = (Vec::new(), Vec::new());
        let weighted = members.into_iter().zip(asked.reals("weights")?);
        let (averaged, diagonals) = spread_over(&mut weighted.map(|(member, &weight)| {
            let member = likelihood.evaluate(member)?;
            let residual = &at.model.design.spec.residual;
            let ratios = residual.variance_ratios(&member.parameters.residual);
            levels.resize(ratios.len(), 0.0);
            for (level, ratio) in levels.iter_mut().zip(ratios) {
                *level += weight * ratio.0 * member.sigma().powi(2);
            }
            sigmas.push(member.sigma());
            Ok((weight, member))
        }))?;
        result.extend([
            ("averaged", averaged),
            ("sigmas", sigmas.into()),
            ("sigma2", levels.into()),
            ("diagonals", r_reals(&diagonals)),
        ]);
    }
    let adjustment = if asked.has("steps") {
        let strata = ErrorStrata {
            steps: asked.lists("steps", read_parameters)?,
            loadings: asked.matrix("loadings")?,
        };
        strata.adjustment(likelihood, (query, layout))?
    } else if asked.has("fixed_only") {
        fixed_adjustment(likelihood, at, (query, layout))?
    } else {
        return Ok(List::from_pairs(result));
    };
    let slopes = adjustment.slopes.iter().map(|one| in_shape(r_reals(one)));
    result.extend([
        ("inflation", in_shape(r_reals(&adjustment.inflation))?),
        (
            "slopes",
            List::from_values(slopes.collect::<Result<Vec<_>>>()?).into(),
        ),
    ]);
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
            with_equations(&problem, &design, (None, Columns::Confined), |_, at| {
                let size = query.rows.len * query.terms.len();
                Ok(filled(size, |out| posterior::parts(at, query, out))?.0)
            })
        })
    })
}

/// What turns the variances of the rows into those of one term, whose fixed columns are `own`.
#[extendr]
fn rust_term_correction(problem: Robj, query: Robj, own: &[i32]) -> Robj {
    respond(|| {
        let (problem, asked) = (
            Fields::new(&problem, &PROBLEM)?,
            Fields::new(&query, &QUERY)?,
        );
        let design = read_design(&problem)?;
        let own: Vec<bool> = own.iter().map(|&flag| flag != 0).collect();
        with_query(&design, &asked, |query, _| {
            with_equations(&problem, &design, (None, Columns::Confined), |_, at| {
                Ok(filled(query.rows.len, |out| term_correction(at, query, &own, out))?.0)
            })
        })
    })
}

/// For each term of random effects, the covariances of the prediction errors of its levels.
#[extendr]
fn rust_prediction_errors(problem: Robj) -> Robj {
    respond_at_estimates(problem, |_, at| {
        let terms = prediction_errors(at)?;
        Ok(List::from_values(terms.iter().map(|term| r_reals(term))))
    })
}

/// For each of the `wanted` fixed effects that is not aliased, a well-conditioned column that adds
/// as much to the span of the earlier ones.
#[extendr]
fn rust_chosen_columns(problem: Robj, wanted: &[i32]) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        let (design, y) = (read_design(&problem)?, problem.reals("y")?);
        let model = Model::confined(&design, y, false, None)?;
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
    fn rust_term_correction;
    fn rust_prediction_errors;
    fn rust_chosen_columns;
}
