//! Linear systems, as `system_for_rust()` describes them.

use crate::fields::{kind_of, unknown, Fields, Shape};
use crate::host::{call_r, respond};
use crate::output::r_reals;
use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use mixspline_core::process::observability::Observability;
use mixspline_core::process::System;
use nalgebra::{DMatrix, DVector};

const AFFINE: Shape = Shape::new("system", &["kind", "size", "constant", "slopes"]);
const FUNCTION: Shape = Shape::new("system", &["kind", "size", "callback", "varying"]);
const STRUCTURE: Shape = Shape::new(
    "request",
    &[
        "system", "rates", "range", "observed", "known", "forcing", "settled",
    ],
);

fn square_matrices(values: &[f64], size: usize) -> Vec<DMatrix<f64>> {
    let each = values.chunks_exact(size * size);
    each.map(|m| DMatrix::from_column_slice(size, size, m))
        .collect()
}

pub fn dynamics(system: &Robj) -> Result<System<'static>> {
    match kind_of(system)?.as_str() {
        "affine" => {
            let system = Fields::new(system, &AFFINE)?;
            Ok(System::Affine {
                constant: system.matrix("constant")?,
                slopes: square_matrices(system.reals("slopes")?, system.count("size")?),
            })
        }
        "function" => function_dynamics(&Fields::new(system, &FUNCTION)?),
        kind => Err(unknown(kind)),
    }
}

fn function_dynamics(system: &Fields) -> Result<System<'static>> {
    let size = system.count("size")?;
    let callback = system.function("callback")?;
    let matrices = move |rates: &[f64], times: &[f64]| {
        let value = call_r(&callback, &[r_reals(rates), r_reals(times)])?;
        match value.as_real_slice() {
            Some(values) => Ok(square_matrices(values, size)),
            None => Err(Error::input(value.as_str().unwrap_or_default())),
        }
    };
    Ok(System::Function {
        matrices: Box::new(matrices),
        varying: system.flag("varying")?,
    })
}

pub fn columns(matrix: &DMatrix<f64>) -> Vec<DVector<f64>> {
    matrix.column_iter().map(|c| c.into_owned()).collect()
}

pub fn range(fields: &Fields) -> Result<[f64; 2]> {
    let ends = fields.reals("range")?.try_into();
    ends.map_err(|_| Error::input("A range needs two ends."))
}

#[extendr]
fn rust_ode_structure(spec: Robj) -> Robj {
    respond(|| {
        let spec = Fields::new(&spec, &STRUCTURE)?;
        let dynamics = dynamics(spec.element("system")?)?;
        let structure = Observability::new(&dynamics, spec.reals("rates")?, range(&spec)?)?;
        let observed = columns(&spec.matrix("observed")?);
        let forcing = match spec.optional("forcing", Fields::reals)? {
            Some(given) => DVector::from_column_slice(given),
            None => structure.smoothest(&observed, spec.flag("settled")?),
        };
        let hidden = structure.hidden(&observed, &spec.flags("known")?);
        let delays = observed.iter().map(|h| structure.delay(h, &forcing));
        Ok(list!(
            hidden = hidden.iter().map(|i| *i as i32 + 1).collect_robj(),
            delays = delays
                .map(|d| d.map_or(f64::INFINITY, |d| d as f64))
                .collect_robj(),
            forcing = forcing.as_slice()
        ))
    })
}

extendr_module! {
    mod ode_system;
    fn rust_ode_structure;
}
