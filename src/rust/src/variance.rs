//! The entry points of variance functions.

use crate::fields::{Fields, Shape};
use crate::host::respond;
use crate::mixed_input::respond_at_estimates;
use crate::output::r_reals;
use extendr_api::prelude::*;
use extendr_api::AsTypedSlice;
use mixspline_core::error::Result;
use mixspline_core::mixed::variance_scores;
use mixspline_core::variance::{accelerated, uphill, MeanPower, PowerFit, Squares, Visit};
use nalgebra::{Matrix2, Vector2};

const SQUARES: Shape = Shape::new(
    "set of squares",
    &["log_sizes", "squares", "counts", "power", "constant"],
);
const POWER: Shape = Shape::new(
    "power of the mean",
    &["power", "log_constant", "centre", "covariance"],
);
const VISIT: Shape = Shape::new("visit", &["point", "step", "gradient"]);
const HISTORY: Shape = Shape::new("history", &["points", "steps"]);

#[extendr]
fn rust_mixed_variance_scores(problem: Robj, whole: bool) -> Robj {
    respond_at_estimates(problem, |_, at| {
        let scores = variance_scores(at, whole)?;
        Ok(list!(
            products = r_reals(&scores.products),
            squares = r_reals(&scores.squares),
            leverages = r_reals(&scores.leverages)
        ))
    })
}

#[extendr]
fn rust_fit_power(squares: Robj) -> Robj {
    respond(|| {
        let fields = Fields::new(&squares, &SQUARES)?;
        let squares = Squares {
            log_sizes: fields.reals("log_sizes")?,
            squares: fields.reals("squares")?,
            counts: fields.reals("counts")?,
        };
        let power = fields.optional("power", Fields::real)?;
        let fit = squares.fit(power, fields.flag("constant")?)?;
        Ok(list!(
            power = fit.function.power,
            log_constant = fit.function.log_constant,
            centre = fit.centre.as_slice(),
            covariance = fit.covariance.as_slice()
        ))
    })
}

/// The `mean` and `variance` of the log variance, from what `rust_fit_power` gave.
#[extendr]
fn rust_predict_power(fit: Robj, log_sizes: &[f64]) -> Robj {
    respond(|| {
        let fields = Fields::new(&fit, &POWER)?;
        let fit = PowerFit {
            function: MeanPower {
                power: fields.real("power")?,
                log_constant: fields.real("log_constant")?,
            },
            centre: Vector2::from_column_slice(fields.reals("centre")?),
            covariance: Matrix2::from_column_slice(fields.reals("covariance")?),
        };
        let (mean, variance): (Vec<f64>, Vec<f64>) =
            log_sizes.iter().map(|&size| fit.predict(size)).unzip();
        Ok(list!(mean = r_reals(&mean), variance = r_reals(&variance)))
    })
}

#[extendr]
fn rust_accelerated(history: Robj) -> Robj {
    respond(|| {
        let history = Fields::new(&history, &HISTORY)?;
        let vectors = |name| history.each(name, |value| value.as_typed_slice());
        Ok(r_reals(&accelerated(
            &vectors("points")?,
            &vectors("steps")?,
        )?))
    })
}

fn read_visit(fields: &Fields) -> Result<Visit<'_>> {
    Ok(Visit {
        point: fields.reals("point")?,
        step: fields.reals("step")?,
        gradient: fields.reals("gradient")?,
    })
}

#[extendr]
fn rust_uphill(visits: List, scale: f64) -> Robj {
    respond(|| {
        let fields = visits.values().map(|visit| Fields::new(&visit, &VISIT));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        let visits = fields.iter().map(read_visit).collect::<Result<Vec<_>>>()?;
        Ok(r_reals(&uphill(&visits, scale)))
    })
}

extendr_module! {
    mod variance;
    fn rust_mixed_variance_scores;
    fn rust_fit_power;
    fn rust_predict_power;
    fn rust_accelerated;
    fn rust_uphill;
}
