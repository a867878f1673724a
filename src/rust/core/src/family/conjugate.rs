//! The mode by conjugate gradients, on the factor of one working model.
//!
//! Newton's method needs a new factor for each step, and converges only linearly where stand-ins
//! replace negative weights. Here all is kept by rows: with `A` the design, the gradient of the
//! penalty is `A' pull`. A step `d = A C^-1 A' g` for the gradient `g = score - pull` changes the
//! pull by `g - W d`, and so the penalty is a known quadratic along it.

use super::{Observations, Shape, Working};
use crate::error::Result;
use crate::linalg::vector::{add_multiple, dot};
use std::rc::Rc;

const MOST_STEPS: usize = 200;
const MOST_TRIALS: usize = 30;

/// A change of `eta`, with that of the pull.
struct Direction {
    eta: Vec<f64>,
    pull: Vec<f64>,
}

/// `W (z - eta)`: the score at a working model's own `eta`, and the pull at its solution.
fn weighted_errors(working: &Working, eta: &[f64]) -> Vec<f64> {
    let rows = working.weights.iter().zip(&working.response).zip(eta);
    rows.map(|((weight, z), eta)| weight * (z - eta)).collect()
}

/// Roughly the least penalised deviance along a direction of this `slope`, and how far it is.
fn along(
    (observations, shape): (&Observations, Shape),
    (here, pull): (&Working, &[f64]),
    (direction, slope): (&Direction, f64),
) -> Result<Option<(Rc<Working>, f64)>> {
    let d = &direction.eta;
    let (linear, square) = (dot(pull, d), dot(&direction.pull, d));
    let bend: f64 = here.weights.iter().zip(d).map(|(w, d)| w * d * d).sum();
    let noise = 1e-12 * (here.deviance.abs() + observations.count() * shape.dispersion);
    let (mut length, mut found) = (slope / (bend + square), None);
    for _ in 0..MOST_TRIALS {
        let mut eta = here.eta.clone();
        add_multiple(&mut eta, length, d);
        let there = observations.observed(eta, shape)?;
        if there.deviance + length * (2.0 * linear + length * square) <= here.deviance + noise {
            let left = dot(&weighted_errors(&there, &there.eta), d) - linear - length * square;
            if found.replace((there, length)).is_some() || left.abs() < 0.05 * slope {
                break;
            }
            length *= slope / (slope - left).max(0.25 * slope);
        } else if found.is_some() {
            break;
        } else {
            length *= 0.5;
        }
    }
    Ok(found)
}

/// From the solution `eta` of the model `solved`, for which `spread` multiplies by `A C^-1 A'`.
pub fn near_mode(
    family: (&Observations, Shape),
    (solved, eta): (&Working, Vec<f64>),
    spread: impl Fn(&[f64]) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let (observations, shape) = family;
    let enough = 1e-3 * observations.tolerance() * shape.dispersion;
    let mut pull = weighted_errors(solved, &eta);
    let mut here = observations.observed(eta, shape)?;
    let mut last: Option<(Direction, Vec<f64>, f64)> = None;
    for _ in 0..MOST_STEPS {
        let mut gradient = weighted_errors(&here, &here.eta);
        add_multiple(&mut gradient, -1.0, &pull);
        let eta = spread(&gradient)?;
        let size = dot(&gradient, &eta);
        if size.is_nan() || size < enough {
            break;
        }
        let rows = gradient.iter().zip(&solved.weights).zip(&eta);
        let mut direction = Direction {
            pull: rows.map(|((g, weight), d)| g - weight * d).collect(),
            eta,
        };
        if let Some((before, old_gradient, old_size)) = last {
            // Polak and Ribiere's share, unless it would spoil the descent.
            let share = (size - dot(&old_gradient, &direction.eta)) / old_size;
            if share > 0.0 && share * dot(&gradient, &before.eta) > -0.5 * size {
                add_multiple(&mut direction.eta, share, &before.eta);
                add_multiple(&mut direction.pull, share, &before.pull);
            }
        }
        let slope = dot(&gradient, &direction.eta);
        match along(family, (&here, &pull), (&direction, slope))? {
            Some((there, length)) if there.eta != here.eta => {
                add_multiple(&mut pull, length, &direction.pull);
                (here, last) = (there, Some((direction, gradient, size)));
            }
            _ => break,
        }
    }
    Ok(here.eta.clone())
}
