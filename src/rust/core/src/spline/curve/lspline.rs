//! An L-spline as a `Curve` (Welham, slide 60), on the states at its knots.
//!
//! With a knot at every x the fit is the L-spline without further constraint, and all is banded.
//! With fewer, the derivatives at the knots are set to those of the smoothest curve through the
//! values there, which is a dense map that costs `O(K^3)`.

use super::split::Unsplit;
use super::Curve;
use crate::error::Result;
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::{pivot_rows, product, select, SparseTriangle};
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS};
use crate::process::Operator;
use crate::spline::basis::{support, Bridge, Kernel, LocalBasis, Metric};

/// Past this many knots the states stay free. The space then holds the L-splines, and more.
const MOST_DENSE_KNOTS: usize = 500;

/// The map from the `kept` coefficients to all of them that minimises `|root a|`, and the root of
/// that minimum.
fn minimise_others(root: &SparseRows, kept: &[usize]) -> Result<(SparseRows, SparseRows)> {
    let size = root.ncols();
    let others: Vec<usize> = (0..size)
        .filter(|j| kept.binary_search(j).is_err())
        .collect();
    let reorder = select(size, others.iter().chain(kept).copied()).transpose();
    let triangle = SparseTriangle::of(&product(root, &reorder))?;
    let (map, root) = triangle.eliminate(others.len());
    Ok((product(&reorder, &map), root))
}

/// The curve, and which of the operator's unpenalised functions the `distinct` x can see.
/// Knots that `stand_in` for one at every x keep their states free, and that curve's fixed effects.
pub fn build(
    operator: &Operator,
    (knots, stand_in): (&[f64], bool),
    distinct: &[f64],
) -> Result<(Curve, Vec<usize>)> {
    let (m, bridge) = (operator.order(), Bridge::new(knots, operator)?);
    let needs = [(knots.len(), 300 * m * m), (distinct.len(), 64 * m)];
    require_memory(&needs, FEWER_EFFECTS)?;
    let kernel = Kernel::new(operator, knots)?;
    let sampled = kernel.sample(distinct)?;
    let states = kernel.states(knots, m)?;
    let is_dense = !stand_in && knots != distinct && knots.len() <= MOST_DENSE_KNOTS;

    let close: Vec<bool> = bridge
        .close_knots()
        .iter()
        .map(|&close| close && !is_dense)
        .collect();

    // A derivative is held at zero only for a function that the values at the knots miss.
    let mut weights = support(&bridge, distinct);
    for (j, weight) in weights.iter_mut().enumerate() {
        *weight = f64::from(!close[j / m]) * if j % m == 0 { weight.max(0.01) } else { 1e-9 };
    }
    let weighted = |column: &Vec<f64>| column.iter().zip(&weights).map(|(a, w)| a * w).collect();
    let mut held = pivot_rows(states.iter().map(weighted).collect());
    let knots_suffice = !stand_in && held.iter().all(|j| j % m == 0);
    let metric = Metric::values(&bridge, if knots_suffice { knots } else { distinct })?;

    let is_free = |j: &usize| !is_dense || j % m == 0 || held.contains(j);
    let free: Vec<usize> = (0..bridge.size()).filter(is_free).collect();
    let (map, root) = match is_dense {
        true => minimise_others(&bridge.root(), &free)?,
        false => bridge.chain(&close)?,
    };
    held.iter_mut()
        .for_each(|j| *j = free.partition_point(|other| other < j));
    let kept = sampled.orthonormal.kept;
    let unsplit = Unsplit {
        null: kept.iter().map(|&j| states[j].clone()).collect(),
        has_constant: operator.polynomials() > 0,
        reported: sampled.reported,
        map,
        root,
        held,
    };
    Ok((unsplit.split(Box::new(bridge), &metric)?, kept))
}
