//! The R binding: conversion only.

use extendr_api::prelude::*;

mod bands;

mod basis;

mod curve;

mod fields;

mod host;

mod hypothesis;
mod many;

mod mixed;
mod ode;
mod smoother;

mod ode_fit;

mod mixed_spec;

/// The position, from one, of the first infinite value, or zero. R would allocate to find it.
#[extendr]
fn rust_first_infinite(values: &[f64]) -> f64 {
    let position = values.iter().position(|value| value.is_infinite());
    position.map_or(0.0, |index| index as f64 + 1.0)
}

extendr_module! {
    mod mixspline;
    fn rust_first_infinite;
    use bands;
    use basis;
    use curve;
    use host;
    use hypothesis;
    use many;
    use smoother;
    use mixed;
    use ode;
    use ode_fit;
}
