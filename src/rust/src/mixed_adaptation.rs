//! The smoothness of an adaptive curve along x.

use crate::fields::{Fields, Shape};
use crate::host::respond;
use crate::output::r_reals;
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::mixed::Adaptation;

const ADAPTATION: Shape = Shape::new("adaptation", &["quantiles", "periodic", "waves", "places"]);

pub fn read_adaptation(adaptation: &Robj) -> Result<Adaptation> {
    let fields = Fields::new(adaptation, &ADAPTATION)?;
    Ok(Adaptation::new(
        fields.reals("quantiles")?,
        fields.flag("periodic")?,
        fields.count("waves")?,
        fields
            .optional("places", Fields::reals)?
            .unwrap_or_default(),
    ))
}

/// What multiplies the standard deviation of the curve at each `x`, given the term's `shapes`.
#[extendr]
fn rust_local_scales(adaptation: Robj, shapes: &[f64], x: &[f64]) -> Robj {
    respond(|| {
        let scales = read_adaptation(&adaptation)?.scales(shapes, x);
        Ok(r_reals(&scales.unwrap_or_else(|| vec![1.0; x.len()])))
    })
}

extendr_module! {
    mod mixed_adaptation;
    fn rust_local_scales;
}
