//! Entry points of the search for turning points.

use crate::fields::{Fields, Shape};
use crate::host::respond;
use extendr_api::prelude::*;
use mixspline_core::inference::turning::{certainty, fixed_normals, summit, turns};

const REQUEST: Shape = Shape::new("request", &["peaks", "size", "level"]);
const PEAK: Shape = Shape::new("peak", &["x", "mean", "covariance"]);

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

/// Each of `peaks` has `x`, `mean` and `covariance`, and gives its two drops and its interval.
#[extendr]
fn rust_certainty(request: Robj) -> Robj {
    respond(|| {
        let request = Fields::new(&request, &REQUEST)?;
        let (normals, mut all) = (fixed_normals(request.count("size")?), Vec::new());
        for peak in request.lists("peaks", |peak| Fields::new(peak, &PEAK))? {
            let posterior = (peak.reals("mean")?, &peak.matrix("covariance")?);
            let found = certainty(
                peak.reals("x")?,
                posterior,
                &normals,
                request.real("level")?,
            )?;
            all.extend([found.drops, found.interval].concat());
            mixspline_core::numeric::runtime::check_interrupt()?;
        }
        Ok(all)
    })
}

extendr_module! {
    mod turning_points;
    fn rust_turns;
    fn rust_summits;
    fn rust_certainty;
}
