//! Entry points of the polynomial smoothing spline.

use crate::family::{read_dispersion, with_family, with_observations};
use crate::fields::{Fields, Shape};
use crate::host::respond;
use crate::mixture::{r_lambdas, read_spread};
use crate::output::{filled, r_matrix, r_reals, shaped};
use crate::spline_basis::read_operator;
use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use mixspline_core::numeric::runtime::{require_memory, FEWER_RESULTS};
use mixspline_core::smoother::scatter::{
    interpolation_variance, Choice, CurveQuery, Scatter, ScatterFit, SortedScatter,
};
use mixspline_core::smoother::{Posterior, Spread};
use mixspline_core::spline::basis::Bridge;

const PROBLEM: Shape = Shape::new(
    "smoothing problem",
    &[
        "x",
        "y",
        "weights",
        "covariates",
        "order",
        "operator",
        "lambda",
        "df",
        "method",
        "family",
        "dispersion",
    ],
);
const QUERY: Shape = Shape::new("query", &["x", "deriv", "covariates", "curve", "spread"]);
const BETWEEN_KNOTS: Shape = Shape::new(
    "query",
    &["x", "deriv", "spread", "knots", "order", "operator"],
);

/// Reads a problem, and gives it to `work` with its fields.
fn with_scatter<T: Into<Robj>>(
    problem: Robj,
    work: impl FnOnce(Scatter, &Fields) -> Result<T>,
) -> Robj {
    respond(|| {
        let fields = Fields::new(&problem, &PROBLEM)?;
        let operator = fields.optional_with("operator", read_operator)?;
        let problem = Scatter {
            dispersion: read_dispersion(&fields)?,
            x: fields.reals("x")?,
            weights: fields.optional("weights", Fields::reals)?,
            covariates: fields.optional("covariates", Fields::reals)?.unwrap_or(&[]),
            order: match &operator {
                Some(operator) => operator.order(),
                None => fields.count("order")?,
            },
            operator: operator.as_ref(),
        };
        work(problem, &fields)
    })
}

fn choice(fields: &Fields) -> Result<Choice> {
    Ok(if fields.has("lambda") {
        Choice::Lambda(fields.real("lambda")?)
    } else if fields.has("df") {
        Choice::Df(fields.real("df")?)
    } else {
        fields.choice("method", &[("REML", Choice::Reml), ("GCV", Choice::Gcv)])?
    })
}

fn request(fields: &Fields) -> Result<CurveQuery<'_>> {
    Ok(CurveQuery {
        x: fields.reals("x")?,
        deriv: fields.optional("deriv", Fields::count)?.unwrap_or(0),
        covariates: fields.optional("covariates", Fields::reals)?.unwrap_or(&[]),
        curve: fields.optional("curve", Fields::flag)?.unwrap_or(true),
        spread: read_spread(fields)?,
    })
}

/// The figures that are one number for each fit, with NaN for those that failed.
fn figures(fits: &[Result<ScatterFit>]) -> Vec<(&'static str, Robj)> {
    let each = |figure: fn(&ScatterFit) -> f64| {
        let values = fits.iter().map(|fit| fit.as_ref().map_or(f64::NAN, figure));
        r_reals(&values.collect::<Vec<_>>())
    };
    vec![
        ("lambda", each(|fit| fit.summary.lambda)),
        ("variance", each(|fit| fit.summary.variance)),
        ("sigma", each(|fit| fit.summary.sigma)),
        ("loglik", each(|fit| fit.summary.loglik)),
        ("edf", each(|fit| fit.summary.edf)),
        ("curve_edf", each(|fit| fit.curve_edf)),
        ("rank", each(|fit| fit.rank as f64)),
        ("nobs", each(|fit| fit.nobs as f64)),
        ("knots", each(|fit| fit.knots as f64)),
    ]
}

fn fit_one(design: &SortedScatter, y: &[f64], choice: Choice) -> Result<List> {
    let (fitted, fit) = filled(y.len(), |fitted| design.fit(y, choice, true, fitted))?;
    Ok(r_fit(fit, fitted))
}

fn r_fit(fit: ScatterFit, fitted: Robj) -> List {
    let rest = [
        ("fitted", fitted),
        ("coefficients", fit.coefficients.as_slice().into()),
        (
            "covariance",
            fit.covariance.as_ref().map(r_matrix).unwrap_or_default(),
        ),
        ("variance_se", fit.variance_errors.into()),
    ];
    let mut elements = figures(&[Ok(fit)]);
    elements.extend(rest);
    List::from_pairs(elements)
}

fn fit_many(problem: Scatter, y: &[f64], choice: Choice) -> Result<List> {
    let design = SortedScatter::new(problem)?;
    require_memory(
        &[(y.len(), 8), (y.len() / problem.x.len(), 800)],
        FEWER_RESULTS,
    )?;
    let (fitted, fits) = filled(y.len(), |fitted| {
        design.by_column(y, fitted, |design, _, y, fitted| {
            design.fit(y, choice, false, fitted)
        })
    })?;
    let count = problem.order + problem.covariate_count();
    let mut coefficients = vec![f64::NAN; count * fits.len()];
    // A new character vector holds empty strings.
    let mut failure = Strings::new(fits.len());
    for (index, (fit, column)) in fits.iter().zip(coefficients.chunks_mut(count)).enumerate() {
        match fit {
            Ok(fit) => column.copy_from_slice(&fit.coefficients),
            Err(error) => failure.set_elt(index, error.to_string().into()),
        }
    }
    let errors = |fit: &Result<ScatterFit>| {
        fit.as_ref()
            .map_or([f64::NAN; 2], |fit| fit.variance_errors)
    };
    let errors: Vec<f64> = fits.iter().flat_map(errors).collect();
    let mut elements = figures(&fits);
    elements.extend([
        ("fitted", shaped(fitted, problem.x.len(), fits.len())?),
        (
            "coefficients",
            shaped(r_reals(&coefficients), count, fits.len())?,
        ),
        ("variance_se", shaped(r_reals(&errors), 2, fits.len())?),
        ("failure", failure.into()),
    ]);
    Ok(List::from_pairs(elements))
}

#[extendr]
fn rust_smoother_fit(problem: Robj) -> Robj {
    with_scatter(problem, |problem, fields| {
        let y = fields.reals("y")?;
        if fields.has("family") {
            let (design, choice) = (SortedScatter::new(problem)?, choice(fields)?);
            with_observations(fields, |observations| {
                let (fitted, (fit, found)) =
                    filled(y.len(), |out| design.fit_family(observations, choice, out))?;
                Ok(with_family(r_fit(fit, fitted), &found))
            })
        } else if fields.is_matrix("y") {
            fit_many(problem, y, choice(fields)?)
        } else {
            fit_one(&SortedScatter::new(problem)?, y, choice(fields)?)
        }
    })
}

#[extendr]
fn rust_smoother_leverage(problem: Robj, lambda: f64) -> Robj {
    with_scatter(problem, |problem, _| {
        let design = SortedScatter::new(problem)?;
        Ok(filled(problem.x.len(), |values| design.leverages(lambda, values))?.0)
    })
}

#[extendr]
fn rust_smoother_mixture(problem: Robj, lambda: f64) -> Robj {
    with_scatter(problem, |problem, fields| {
        let design = SortedScatter::new(problem)?;
        Ok(r_lambdas(design.mixture(fields.reals("y")?, lambda)?))
    })
}

fn r_spread(values: Vec<f64>, request: &CurveQuery) -> Result<Robj> {
    match request.spread {
        Spread::Covariance => shaped(r_reals(&values), request.x.len(), request.x.len()),
        _ => Ok(r_reals(&values)),
    }
}

fn r_posterior(posterior: Posterior, request: &CurveQuery) -> Result<List> {
    let (mean, spread) = (
        r_reals(&posterior.mean),
        r_spread(posterior.spread, request)?,
    );
    Ok(match request.spread {
        Spread::None => list!(mean = mean),
        Spread::Variance => list!(mean = mean, variance = spread, sigma2 = posterior.sigma2),
        Spread::Covariance => list!(mean = mean, covariance = spread, sigma2 = posterior.sigma2),
    })
}

/// Each column at its own lambda. One that was not fitted has a lambda of NaN, and gives NaN.
fn posterior_many(
    design: &SortedScatter,
    y: &[f64],
    lambdas: &[f64],
    request: &CurveQuery,
) -> Result<List> {
    let count = request.x.len();
    let copies = if request.spread == Spread::Variance {
        5
    } else {
        1
    };
    require_memory(&[(count * lambdas.len(), 8 * copies)], FEWER_RESULTS)?;
    let (mean, spreads) = filled(count * lambdas.len(), |means| {
        design.by_column(y, means, |design, index, y, mean| {
            if lambdas[index].is_nan() {
                return Err(Error::input("The column was not fitted."));
            }
            let posterior = design
                .posterior(y, &lambdas[index..=index], request)?
                .swap_remove(0);
            mean.copy_from_slice(&posterior.mean);
            Ok(posterior.spread)
        })
    })?;
    let mean = shaped(mean, count, lambdas.len())?;
    if request.spread != Spread::Variance {
        return Ok(list!(mean = mean));
    }
    let column = |spread: Result<Vec<f64>>| spread.unwrap_or_else(|_| vec![f64::NAN; count]);
    let variance: Vec<f64> = spreads.into_iter().flat_map(column).collect();
    Ok(list!(
        mean = mean,
        variance = shaped(r_reals(&variance), count, lambdas.len())?
    ))
}

#[extendr]
fn rust_smoother_posterior(problem: Robj, lambdas: &[f64], query: Robj) -> Robj {
    with_scatter(problem, |problem, fields| {
        let query = Fields::new(&query, &QUERY)?;
        let (design, y) = (SortedScatter::new(problem)?, fields.reals("y")?);
        let request = request(&query)?;
        if fields.is_matrix("y") {
            return posterior_many(&design, y, lambdas, &request);
        }
        let results = design.posterior(y, lambdas, &request)?.into_iter();
        let results = results.map(|posterior| r_posterior(posterior, &request));
        Ok(List::from_values(results.collect::<Result<Vec<_>>>()?))
    })
}

#[extendr]
fn rust_interpolation_variance(query: Robj) -> Robj {
    respond(|| {
        let query = Fields::new(&query, &BETWEEN_KNOTS)?;
        let request = CurveQuery {
            x: query.reals("x")?,
            deriv: query.count("deriv")?,
            covariates: &[],
            curve: true,
            spread: read_spread(&query)?,
        };
        let knots = query.reals("knots")?;
        let whole = request.spread == Spread::Covariance;
        let spread = match query.optional_with("operator", read_operator)? {
            Some(operator) => Bridge::new(knots, &operator)?.residual_covariance(
                request.x,
                request.deriv,
                whole,
            )?,
            None => interpolation_variance(knots, query.count("order")?, &request)?,
        };
        r_spread(spread, &request)
    })
}

extendr_module! {
    mod smoother;
    fn rust_smoother_fit;
    fn rust_smoother_leverage;
    fn rust_smoother_mixture;
    fn rust_smoother_posterior;
    fn rust_interpolation_variance;
}
