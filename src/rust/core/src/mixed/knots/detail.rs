//! Detail that a curve whose knots follow a rule of their own has too few to follow.

use super::pilot::pilot;
use super::spots::spot_knots;
use super::term::{OpenTerm, Residuals};
use super::RESOLVED;
use crate::error::Result;
use crate::numeric::sort::sort;
use crate::spline::knots::Placement;

/// Where a cubic spline would need knots to follow what the `residuals` of a fit still show along x,
/// and the deviance that it would gain. Last come the knots that an adaptive one would want for peaks.
pub fn unresolved_detail(
    x: &[f64],
    residuals: &[f64],
    weights: Option<&[f64]>,
    (levels, by): (Option<&[i32]>, Option<&[f64]>),
    is_adaptive: bool,
) -> Result<(Vec<f64>, f64, Vec<f64>)> {
    let level_count = levels
        .and_then(|levels| levels.iter().max())
        .map_or(1, |&last| last as usize);
    let term = OpenTerm {
        component: 0,
        scales: 0..1,
        levels,
        level_count,
        by,
        local: None,
    };
    let weights = weights.map_or(vec![1.0; x.len()], <[f64]>::to_vec);
    let scores = residuals
        .iter()
        .zip(&weights)
        .map(|(residual, weight)| residual * weight)
        .collect();
    let (residuals, sorted) = (Residuals { weights, scores }, sort(x)?);
    let levels = term.points(&sorted, &residuals, &vec![0.0; x.len()], 0.0);
    let spots = if is_adaptive {
        spot_knots(&levels, &[])
    } else {
        Vec::new()
    };
    let outlines = pilot(&levels, (2, None), &[f64::INFINITY], 0.0)?;
    let Some(best) = outlines[0]
        .dips
        .iter()
        .find(|dip| dip.lambda > 0.0 && dip.value < 0.0)
    else {
        return Ok((Vec::new(), 0.0, spots));
    };
    let mut placement = Placement {
        x: &sorted.values,
        order: 2,
        longest: f64::INFINITY,
        demands: vec![term.demand(&sorted, &residuals, &[best.lambda.sqrt().recip()])],
        knots: vec![sorted.values[0], sorted.values[x.len() - 1]],
    };
    placement.resolve(RESOLVED * level_count as f64)?;
    Ok((placement.knots, -best.value, spots))
}
