//! Profile intervals for a fitted differential equation. A cutoff is three numbers: its size, its
//! degrees of freedom and its limit.

use crate::fields::{Fields, Shape};
use crate::host::call_r;
use crate::ode_input::{estimate, outputs, regimens, with_problem};
use crate::output::r_reals;
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::kinetics::{Amounts, Course, Cutoff, Derived, Endpoint};

#[rustfmt::skip]
const QUANTITY: Shape = Shape::new("quantity", &[
    "amounts", "errors", "time", "cutoffs", "callback", "endpoint", "outputs", "doses", "origin", "span",
    "covariates",
]);
const ENDPOINTS: [(&str, Endpoint); 6] = [
    ("DT50", Endpoint::Disappearance(0.5)),
    ("DT90", Endpoint::Disappearance(0.1)),
    ("AUC", Endpoint::Area),
    ("peak", Endpoint::Peak),
    ("peak time", Endpoint::PeakTime),
    ("formation fraction", Endpoint::FormationFraction),
];

fn cutoff(cutoffs: &[f64], at: usize) -> Cutoff {
    let own = &cutoffs[3 * at..];
    Cutoff {
        size: own[0],
        freedom: own[1],
        limit: own[2],
    }
}

/// The ends of a coefficient's interval; or, if only `open` matters, whether it reaches a bound.
#[extendr]
fn rust_ode_interval(system: Robj, model: Robj, at: i32, cutoffs: &[f64], open: bool) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let at = at as usize - 1;
        estimate(model)?.with_profiler(problem, data, cutoff(cutoffs, at), |profiler| match open {
            true => profiler.is_unbounded(at).map(Robj::from),
            false => profiler.interval(at).map(Robj::from),
        })
    })
}

#[extendr]
fn rust_ode_profile(system: Robj, model: Robj, at: i32, cutoffs: &[f64], values: &[f64]) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let at = at as usize - 1;
        estimate(model)?.with_profiler(problem, data, cutoff(cutoffs, at), |profiler| {
            profiler.curve(at, values)
        })
    })
}

/// The estimate and the interval of an endpoint, or of an R function of the coefficients and the
/// amounts.
#[extendr]
fn rust_ode_derived(system: Robj, model: Robj, quantity: Robj) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let (fields, estimate) = (Fields::new(&quantity, &QUANTITY)?, &estimate(model)?);
        let (values, errors) = (
            fields.reals("amounts")?,
            fields.optional("errors", Fields::reals)?,
        );
        let derived = Derived {
            problem,
            data,
            estimate,
            amounts: Amounts {
                values,
                errors,
                time: fields.real("time")?,
            },
        };
        let cutoffs = fields.reals("cutoffs")?;
        let cutoffs: Vec<Cutoff> = (0..cutoffs.len() / 3)
            .map(|at| cutoff(cutoffs, at))
            .collect();
        if let Some(callback) = fields.optional("callback", Fields::function)? {
            return derived.interval(&cutoffs, &|point, amounts| {
                let arguments = [r_reals(&problem.coefficients(point)), r_reals(amounts)];
                Ok(call_r(&callback, &arguments)?.as_real().unwrap_or(f64::NAN))
            });
        }
        let course = Course {
            problem,
            output: &outputs(&fields)?[0],
            origin: fields.real("origin")?,
            span: fields.real("span")?,
            regimen: &regimens(&fields, 1, values.len())?[0],
        };
        let (which, covariates) = (
            fields.choice("endpoint", &ENDPOINTS)?,
            fields.reals("covariates")?,
        );
        derived.interval(&cutoffs, &|point, amounts| -> Result<f64> {
            course.endpoint(
                which,
                &problem.values(&problem.expected(point, covariates)),
                amounts,
            )
        })
    })
}

extendr_module! {
    mod ode_intervals;
    fn rust_ode_interval;
    fn rust_ode_profile;
    fn rust_ode_derived;
}
