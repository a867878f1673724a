//! One curve term on the smoother, with a knot at every x and the rest of the model held.
//!
//! With `r` the weighted residuals and `P` the projection that the other terms leave, the term's
//! likelihood is nearly that of the response `f + r / p` with weights `p`, the diagonal of `P`. The
//! other terms are taken to absorb the same share of every row. So a pilot only proposes.

use crate::error::Result;
use crate::process::Operator;
use crate::search::{outline, Dispersion, Objective, Outline};
use crate::smoother::scatter::{Choice, Profile, Scatter, SortedScatter, Together};

/// The rows of one level, in the order of x.
#[derive(Clone, Default)]
pub struct Points {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
}

/// The order of a curve, and its operator if it is an L-spline.
type Process<'a> = (usize, Option<&'a Operator>);

fn scatter<'a>(points: &'a Points, (order, operator): Process<'a>) -> Result<SortedScatter<'a>> {
    SortedScatter::new(Scatter {
        x: &points.x,
        weights: Some(&points.weights),
        covariates: &[],
        order,
        operator,
        dispersion: Dispersion::Profiled,
    })
}

pub fn smooth(points: &Points, process: Process, lambda: f64) -> Result<Vec<f64>> {
    let mut fitted = vec![0.0; points.x.len()];
    scatter(points, process)?.fit(&points.y, Choice::Lambda(lambda), false, &mut fitted)?;
    Ok(fitted)
}

/// The outline for each of `lambdas`: one that the levels share, or one for each level. Levels with
/// too few distinct x have none. `variance` is the model's.
pub fn pilot(
    levels: &[Points],
    process: Process,
    lambdas: &[f64],
    variance: f64,
) -> Result<Vec<Outline>> {
    let sorted = levels
        .iter()
        .map(|points| scatter(points, process).ok())
        .enumerate();
    let scatters: Vec<_> = sorted
        .filter_map(|(level, scatter)| Some((level, scatter?)))
        .collect();
    let profiles = scatters
        .iter()
        .map(|(level, scatter)| scatter.likelihood(&levels[*level].y));
    let profiles: Vec<Profile> = profiles.collect::<Result<_>>()?;
    let (mut found, all) = (
        vec![Outline::default(); lambdas.len()],
        Together(&profiles, Dispersion::Profiled),
    );
    if profiles.is_empty() {
        return Ok(found);
    }
    let shared = outline(&all, lambdas[0])?;
    if lambdas.len() == 1 {
        return Ok(vec![shared]);
    }
    // Detail that all levels miss inflates the model's variance.
    let lambda = shared
        .dips
        .first()
        .map_or(f64::INFINITY, |best| best.lambda);
    let least = all.evaluate(&[lambda])?[0].sigma2();
    let known = Dispersion::Known(if lambda > 0.0 && least < 0.9 * variance {
        least
    } else {
        variance
    });
    for ((level, _), profile) in scatters.iter().zip(profiles.chunks(1)) {
        found[*level] = outline(&Together(profile, known), lambdas[*level])?;
    }
    Ok(found)
}
