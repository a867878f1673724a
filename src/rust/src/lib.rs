//! The R binding: conversion only.

use extendr_api::prelude::*;
use mixspline_core::linalg::vector::dot;

mod assumptions;
mod family;
mod fields;
mod host;
mod mixed_adaptation;
mod mixed_fit;
mod mixed_hypothesis;
mod mixed_input;
mod mixed_knots;
mod mixed_many;
mod mixed_posterior;
mod mixed_query;
mod mixed_relations;
mod mixed_shapes;
mod mixture;
mod ode_curves;
mod ode_fit;
mod ode_input;
mod ode_intervals;
mod ode_system;
mod output;
mod pages;
mod smoother;
mod spline_basis;
mod spline_curve;
mod turning_points;
mod variance;

/// The position, from one, of the first infinite value, or zero. R would allocate to find it.
#[extendr]
fn rust_first_infinite(values: &[f64]) -> f64 {
    // A sum is quicker than a search, and is finite if all its terms are.
    if dot(values, values).is_finite() {
        return 0.0;
    }
    let position = values.iter().position(|value| value.is_infinite());
    position.map_or(0.0, |index| index as f64 + 1.0)
}

#[extendr]
fn rust_copy(values: &[f64]) -> Robj {
    host::respond(|| Ok(output::r_reals(values)))
}

extendr_module! {
    mod mixspline;
    fn rust_first_infinite;
    fn rust_copy;
    use assumptions;
    use host;
    use mixed_adaptation;
    use mixed_fit;
    use mixed_hypothesis;
    use mixed_knots;
    use mixed_many;
    use mixed_posterior;
    use mixed_shapes;
    use mixture;
    use ode_fit;
    use ode_curves;
    use ode_intervals;
    use ode_system;
    use smoother;
    use spline_basis;
    use spline_curve;
    use turning_points;
    use variance;
}
