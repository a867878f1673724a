//! The values of lambda between which a fit changes.
//!
//! They bracket, with a wide margin, the variances per unit q that the process noise puts into
//! contrasts of the weighted rows.

use super::model::{Dynamics, StateSpace};
use super::polynomial::Polynomial;
use crate::linalg::vector::sum_pairs;
use crate::numeric::sort::extremes;
use crate::process::Step;

fn with_margin(least: f64, greatest: f64) -> (f64, f64) {
    if least <= greatest {
        ((1e-3 * least).max(1e-160), (1e3 * greatest).max(1e-150))
    } else {
        (1e-3, 1e3)
    }
}

/// Raises lambda to where the fit equals its limit at zero to the last digit.
pub fn positive(lambda: f64, range: (f64, f64)) -> f64 {
    lambda.max(1e-14 * range.0)
}

/// The least positive weight and the total; `weights` is empty if all `count` are one.
fn weight_range(weights: &[f64], count: usize) -> (f64, f64) {
    let mut least = extremes(weights).0;
    if least <= 0.0 {
        let positive = weights.iter().copied().filter(|&weight| weight > 0.0);
        least = positive.fold(f64::INFINITY, f64::min);
    }
    match least.is_finite() {
        true => (least, sum_pairs(weights, weights, |weight, _| weight)),
        false => (1.0, count as f64),
    }
}

pub fn polynomial_range(polynomial: &Polynomial, times: &[f64], weights: &[f64]) -> (f64, f64) {
    let (mut shortest, mut gaps) = (f64::INFINITY, [0.0; 256]);
    for (from, to) in times.chunks(gaps.len()).zip(times[1..].chunks(gaps.len())) {
        for (gap, (from, to)) in gaps.iter_mut().zip(from.iter().zip(to)) {
            *gap = if from < to { to - from } else { f64::INFINITY };
        }
        shortest = shortest.min(extremes(&gaps[..to.len()]).0);
    }
    let m = polynomial.order;
    let variance =
        |gap: f64| polynomial.variances[m - 1] * (polynomial.scale * gap).powi(2 * m as i32 - 1);
    let (lightest, total) = weight_range(weights, times.len());
    let span = times[times.len() - 1] - times[0];
    with_margin(variance(shortest) * lightest, variance(span) * total)
}

pub fn lambda_range(model: &StateSpace) -> (f64, f64) {
    if let Dynamics::Polynomial(polynomial) = model.dynamics {
        return polynomial_range(polynomial, model.times, model.weights);
    }
    let m = model.size();
    let (mut least, mut sum) = (f64::INFINITY, 0.0);
    let mut add = |step: &Step, h: &[f64], rows: usize| {
        let terms = h.iter().zip(step.noise_diagonal(m));
        let variance: f64 = terms.map(|(h, noise)| h * h * noise).sum();
        sum += rows as f64 * variance;
        if variance > 0.0 && variance < least {
            least = variance;
        }
    };
    if let Dynamics::General {
        schedule,
        steps,
        observe: [h],
        ..
    } = model.dynamics
    {
        for (step, &rows) in steps.iter().zip(&schedule.uses) {
            add(step, h.as_slice(), rows);
        }
    } else {
        for series in model.series {
            for row in series.rows.clone() {
                if let Some(step) = model.step(series, row) {
                    add(step, model.observation(row), 1);
                }
            }
        }
    }
    let (lightest, total) = weight_range(model.weights, model.times.len());
    let longest = model.series.iter().map(|series| series.rows.len()).max();
    // Noise that is integrated k times grows as the (2k + 1)th power of the time.
    let integrations = m as i32 - 1;
    with_margin(
        least * lightest / 16.0_f64.powi(integrations),
        sum * total * (longest.unwrap_or(1) as f64).powi(2 * integrations),
    )
}
