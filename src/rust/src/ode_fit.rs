//! Fits of differential equations. `model` is the list that `call_ode()` builds.

use crate::fields::{Fields, Shape};
use crate::host::respond;
use crate::mixture::{r_lambdas, read_spread};
use crate::ode_system::{columns, dynamics, flags};
use crate::output::r_matrix;
use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use mixspline_core::kinetics::{
    fit, Curves, ForcingTest, Marginal, Observations, Problem, Profiler, Rate, Request,
};
use mixspline_core::numeric::random::Replication;
use mixspline_core::numeric::runtime::{require_memory, FEWER_RESULTS, FEWER_ROWS};
use mixspline_core::search::quadrature::over_lambda;
use mixspline_core::smoother::{Series, Spread};
use nalgebra::{DMatrix, DVector};

const MODEL: Shape = Shape::new(
    "model",
    &[
        "times",
        "weights",
        "response",
        "observed",
        "known",
        "origins",
        "counts",
        "observe",
        "forcing",
        "fixed",
        "start",
        "signed",
        "held_lambda",
        "points",
        "lambda",
    ],
);
const REQUEST: Shape = Shape::new(
    "request",
    &[
        "series", "times", "targets", "vectors", "deriv", "costate", "spread", "lambdas",
    ],
);

/// R's positions, which count from one.
fn positions(fields: &Fields, name: &str) -> Result<Vec<usize>> {
    Ok(fields
        .integers(name)?
        .iter()
        .map(|&i| i as usize - 1)
        .collect())
}

fn data(model: &Fields, varying: bool) -> Result<Observations> {
    let (times, weights) = (model.reals("times")?, model.reals("weights")?);
    require_memory(&[(times.len(), 200)], FEWER_ROWS)?;
    let (response, observed) = (model.reals("response")?, positions(model, "observed")?);
    let rows = (0..times.len()).map(|i| (times[i], weights[i], response[i], observed[i]));
    let (known, origins, mut first) = (model.matrix("known")?, model.reals("origins")?, 0);
    let series = model
        .integers("counts")?
        .iter()
        .enumerate()
        .map(|(k, &count)| {
            first += count as usize;
            Series {
                rows: first - count as usize..first,
                origin: origins[k],
                known: known
                    .column(k)
                    .iter()
                    .map(|&v| v.is_finite().then_some(v))
                    .collect(),
            }
        });
    Ok(Observations::new(
        &rows.collect::<Vec<_>>(),
        series.collect(),
        varying,
    ))
}

fn rates(model: &Fields, data: &Observations) -> Result<Vec<Rate>> {
    let (scales, start) = (data.time_scales(), model.optional("start", Fields::reals)?);
    let signed = flags(model, "signed")?;
    let rate = |(j, &fixed): (usize, &f64)| match start {
        _ if fixed.is_finite() => Rate::fixed(fixed),
        Some(start) => Rate::near(start[j], signed[j], scales[1]),
        None => Rate::reaction(j, scales),
    };
    Ok(model.reals("fixed")?.iter().enumerate().map(rate).collect())
}

/// Reads the system and the model, and gives them to `work`.
fn with_problem<T: Into<Robj>>(
    system: Robj,
    model: Robj,
    work: impl FnOnce(&Problem, &Observations, &Fields) -> Result<T>,
) -> Robj {
    respond(|| {
        let (dynamics, model) = (dynamics(&system)?, Fields::new(&model, &MODEL)?);
        let data = data(&model, dynamics.is_varying())?;
        let problem = Problem {
            dynamics: &dynamics,
            observe: columns(&model.matrix("observe")?),
            forcing: DVector::from_column_slice(model.reals("forcing")?),
            rates: rates(&model, &data)?,
            lambda: model.optional("held_lambda", Fields::real)?,
            tolerance: Problem::TOLERANCE,
        };
        work(&problem, &data, &model)
    })
}

/// The estimate, and then the other local maxima.
fn points(model: &Fields) -> Result<Vec<Vec<f64>>> {
    let points = columns(&model.matrix("points")?).into_iter();
    Ok(points.map(|point| point.data.into()).collect())
}

#[extendr]
fn rust_ode_fit(system: Robj, model: Robj, gcv: bool) -> Robj {
    with_problem(system, model, |problem, data, _| {
        let fit = fit(problem, data, gcv)?;
        let (best, evaluation) = (&fit.points[0], fit.evaluation);
        let points = DMatrix::from_vec(best.len(), fit.points.len(), fit.points.concat());
        let slopes = problem
            .rates
            .iter()
            .zip(best)
            .map(|(rate, &z)| rate.slope(z));
        let swaps = fit.swaps.iter().flatten().map(|&j| j as i32 + 1);
        Ok(list!(
            points = r_matrix(&points),
            rates = problem.values(best),
            slopes = slopes.collect::<Vec<_>>(),
            covariance = r_matrix(&fit.covariance),
            swaps = swaps.collect::<Vec<_>>(),
            converged = fit.converged,
            interpolation_gain = fit.interpolation_gain,
            lambda = fit.lambda,
            rss = evaluation.rss,
            variance = evaluation.variance(),
            variance_errors = fit.variance_errors,
            contrasts = evaluation.contrasts as f64,
            loglik = [evaluation.profile(), fit.marginal, evaluation.restricted()],
            fitted = fit.fitted.values,
            leverages = fit.fitted.leverages
        ))
    })
}

#[extendr]
fn rust_ode_mixture(system: Robj, model: Robj) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let (point, lambda) = (&points(model)?[0], model.real("lambda")?);
        let nodes = problem.with_smoother(data, point, |smoother, _| over_lambda(smoother, lambda));
        Ok(r_lambdas(nodes?))
    })
}

#[extendr]
fn rust_ode_curves(system: Robj, model: Robj, request: Robj) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let (fields, point) = (Fields::new(&request, &REQUEST)?, &points(model)?[0]);
        require_memory(&[(fields.reals("times")?.len(), 300)], FEWER_RESULTS)?;
        let request = Request {
            series: &positions(&fields, "series")?,
            times: fields.reals("times")?,
            targets: &positions(&fields, "targets")?,
            vectors: &columns(&fields.matrix("vectors")?),
            deriv: fields.count("deriv")?,
            costate: fields.flag("costate")?,
        };
        let spread = read_spread(&fields)?;
        let (curves, lambdas) = (
            Curves {
                problem,
                data,
                point,
            },
            fields.reals("lambdas")?,
        );
        let posteriors = curves.posterior(&request, lambdas, spread)?.into_iter();
        let posteriors =
            posteriors.map(|p| list!(mean = p.mean, spread = p.spread, sigma2 = p.sigma2));
        let sensitivity =
            (spread != Spread::None).then(|| curves.sensitivity(&request, lambdas[0]));
        Ok(list!(
            posteriors = List::from_values(posteriors.collect::<Vec<_>>()),
            sensitivity = sensitivity
                .transpose()?
                .map_or(Robj::from(()), |m| r_matrix(&m))
        ))
    })
}

/// For each of the `rates`, the ends of its interval; or, if only `open` matters, whether it
/// reaches a bound.
#[extendr]
fn rust_ode_intervals(system: Robj, model: Robj, rates: &[i32], limit: f64, open: bool) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let profiler = Profiler::new(Marginal::new(problem, data)?, points(model)?)?;
        let rates = rates.iter().map(|&rate| rate as usize - 1);
        Ok(if open {
            let open = rates.map(|rate| profiler.is_unbounded(rate, limit));
            Robj::from(open.collect::<Result<Vec<_>>>()?)
        } else {
            let ends = rates.map(|rate| profiler.interval(rate, limit));
            Robj::from(ends.collect::<Result<Vec<_>>>()?.concat())
        })
    })
}

#[extendr]
fn rust_ode_profile(system: Robj, model: Robj, rate: i32, values: &[f64]) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let profiler = Profiler::new(Marginal::new(problem, data)?, points(model)?)?;
        profiler.curve(rate as usize - 1, values)
    })
}

/// Calls an R function that gives `count` random numbers.
fn draw(normals: &Function, count: usize) -> Result<Vec<f64>> {
    let drawn = normals.call(pairlist!(count as f64)).ok();
    drawn
        .and_then(|drawn| drawn.as_real_vector())
        .ok_or(Error::Interrupted)
}

#[extendr]
fn rust_ode_paths(system: Robj, model: Robj, nsim: i32, normals: Function) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let point = &points(model)?[0];
        let curves = Curves {
            problem,
            data,
            point,
        };
        let paths = curves.paths(model.real("lambda")?, nsim as usize, &|count| {
            draw(&normals, count)
        })?;
        Ok(r_matrix(&paths))
    })
}
#[extendr]
fn rust_ode_test(system: Robj, model: Robj, nsim: i32, seed: f64) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let test = ForcingTest::new(problem, data)?;
        let statistic = test.statistic(&test.data, Some(&points(model)?[0]))?;
        let null = test.simulate(Replication {
            count: nsim as usize,
            seed: seed as u64,
        })?;
        Ok(list!(
            statistic = statistic,
            null = null,
            binned = test.binned
        ))
    })
}

extendr_module! {
    mod ode_fit;
    fn rust_ode_fit;
    fn rust_ode_mixture;
    fn rust_ode_curves;
    fn rust_ode_intervals;
    fn rust_ode_profile;
    fn rust_ode_paths;
    fn rust_ode_test;
}
