//! The entry points that choose default knots.

use crate::family::fit_mixed;
use crate::fields::{Fields, Shape};
use crate::host::respond;
use crate::mixed_fit::{r_fit, r_parameters};
use crate::mixed_input::{read_design, read_method, read_parameters, PROBLEM};
use crate::output::filled;
use crate::spline_basis::read_operator;
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::mixed::{fit_round, unresolved_detail, OpenCurve, Round, Spec, Stage, Verdict};
use mixspline_core::spline::knots::spread;

const ROUND: Shape = Shape::new("round", &["curves", "start", "stage"]);
const STAGES: [(&str, Stage); 3] = [
    ("open", Stage::Open),
    ("scouted", Stage::Scouted),
    ("settled", Stage::Settled),
];
const OPEN_CURVE: Shape = Shape::new(
    "open curve",
    &["index", "order", "operator", "periodic", "knots"],
);
const RESIDUALS: Shape = Shape::new(
    "set of residuals",
    &["x", "residuals", "weights", "levels", "by", "adaptive"],
);

fn read_open_curve(curve: &Fields) -> Result<OpenCurve<'_>> {
    Ok(OpenCurve {
        index: curve.index("index")?,
        order: curve.count("order")?,
        operator: curve.optional_with("operator", read_operator)?,
        periodic: curve.flag("periodic")?,
        knots: curve.reals("knots")?,
    })
}

/// Gives `body` the round that R describes.
pub fn with_round<T>(
    spec: &Spec,
    round: &Robj,
    body: impl FnOnce(&Round) -> Result<T>,
) -> Result<T> {
    let round = Fields::new(round, &ROUND)?;
    let curves = round.lists("curves", |curve| Fields::new(curve, &OPEN_CURVE))?;
    let start = round.optional_with("start", read_parameters)?;
    let curves = curves.iter().map(read_open_curve).collect::<Result<_>>()?;
    body(&Round::new(
        spec,
        curves,
        (start, round.choice("stage", &STAGES)?),
    )?)
}

pub fn r_verdict(
    Verdict {
        knots,
        start,
        stage,
    }: Verdict,
) -> List {
    list!(
        knots = List::from_values(knots),
        start = r_parameters(&start),
        stage = STAGES
            .iter()
            .find(|named| named.1 == stage)
            .map_or("", |named| named.0)
    )
}

/// What `rust_mixed_fit` gives, or else the `knots` and the `start` of the next round.
#[extendr]
fn rust_mixed_round(problem: Robj, round: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        if problem.has("family") {
            return fit_mixed(&problem, Some(&round));
        }
        let (design, y) = (read_design(&problem)?, problem.reals("y")?);
        with_round(&design.spec, &round, |round| {
            let plan = (read_method(&problem)?, round);
            let (fitted, outcome) = filled(y.len(), |out| fit_round(&design, y, plan, out))?;
            Ok(outcome.map_or_else(r_verdict, |fit| r_fit(&fit, fitted)))
        })
    })
}

#[extendr]
fn rust_spread_knots(values: &[f64], order: i32, count: i32) -> Vec<f64> {
    spread(values, order as usize, count as usize)
}

#[extendr]
fn rust_unresolved_detail(data: Robj) -> Robj {
    respond(|| {
        let data = Fields::new(&data, &RESIDUALS)?;
        let copies = (
            data.optional("levels", Fields::integers)?,
            data.optional("by", Fields::reals)?,
        );
        let weights = data.optional("weights", Fields::reals)?;
        let (knots, gain, spots) = unresolved_detail(
            data.reals("x")?,
            data.reals("residuals")?,
            weights,
            copies,
            data.flag("adaptive")?,
        )?;
        Ok(list!(knots = knots, gain = gain, spots = spots))
    })
}

extendr_module! {
    mod mixed_knots;
    fn rust_mixed_round;
    fn rust_spread_knots;
    fn rust_unresolved_detail;
}
