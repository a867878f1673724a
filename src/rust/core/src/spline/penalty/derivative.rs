//! The root of the integrated squared derivative, exact on any knots.
//!
//! If `D a` holds the B-spline coefficients of the derivative and `R'R` is the Gram matrix of those
//! B-splines, the root is `R D`. `R` comes from a QR decomposition of Gauss quadrature rows, which
//! integrate the squares exactly. The cost is `O(K p^3)`.

use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::{product, scale, SparseTriangle};
use crate::spline::basis::{BSplines, LocalBasis};
use std::f64::consts::PI;

/// Nodes and weights on [0, 1], by Newton's method on the Legendre polynomial.
pub fn gauss_legendre(count: usize) -> Vec<(f64, f64)> {
    let n = count as f64;
    let node = |i: usize| {
        let mut z = (PI * (i as f64 + 0.75) / (n + 0.5)).cos();
        let mut slope = 1.0;
        for _ in 0..6 {
            let (mut value, mut previous) = (1.0, 0.0);
            for k in (0..count).map(|k| k as f64) {
                (value, previous) = (
                    ((2.0 * k + 1.0) * z * value - k * previous) / (k + 1.0),
                    value,
                );
            }
            slope = n * (z * value - previous) / (z * z - 1.0);
            z -= value / slope;
        }
        (0.5 * (1.0 - z), 1.0 / ((1.0 - z * z) * slope * slope))
    };
    (0..count).map(node).collect()
}

/// With `by_interval` the rows are the quadrature's own, so that each belongs to one interval.
pub fn root(splines: &BSplines, order: usize, by_interval: bool) -> Result<SparseRows> {
    let degree = splines.degree;
    if order > degree {
        return Err(Error::input(format!(
            "A spline of degree {degree} has no derivative of order {order} to penalise."
        )));
    }
    let mut values = vec![0.0; degree - order + 1];
    let rule = gauss_legendre(values.len());
    let mut gram = SparseRows::new(splines.size() - order);
    for (interval, ends) in splines.scaled_knots().windows(2).enumerate() {
        let gap = ends[1] - ends[0];
        for (node, weight) in &rule {
            splines.piece(interval, (ends[0], gap * node), 0, &mut values);
            let weight = (gap * weight).sqrt();
            gram.push_row((interval..).zip(values.iter().map(|value| value * weight)));
        }
    }
    let units = splines.factor.powf(order as f64 - 0.5);
    if !by_interval {
        gram = SparseTriangle::of(&gram)?.to_sparse();
    }
    Ok(product(
        &scale(&gram, units),
        &splines.derivative_map(order),
    ))
}
