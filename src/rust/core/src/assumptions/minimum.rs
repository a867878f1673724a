//! The least deviance over a log variance and a correlation, by Newton's steps from the best of
//! some starts. One pass of the filter gives the value, the gradient and the curvature.

use std::array::from_fn;

/// The log variance, and the inverse hyperbolic tangent of the correlation.
pub type Place = [f64; 2];

const STARTS: usize = 8;
const SPACING: Place = [0.02, 0.004];
const LONGEST_STEP: Place = [3.0, 0.6];
/// The correlation stays within 0.995.
const MOST_CORRELATED: f64 = 3.0;
/// A step that promises less is not checked.
const SMALL_GAIN: f64 = 0.02;
const STENCIL: [Place; 7] = [
    [0.0, 0.0],
    [1.0, 0.0],
    [-1.0, 0.0],
    [0.0, 1.0],
    [0.0, -1.0],
    [1.0, 1.0],
    [-1.0, -1.0],
];

#[derive(Clone, Copy)]
pub struct Minimum {
    pub place: Place,
    pub value: f64,
}

/// Log variances around a guess, for one correlation.
pub fn around([guess, correlation]: Place, spacing: f64) -> [Place; STARTS] {
    from_fn(|k| [guess + spacing * (k as f64 - 3.0), correlation])
}

/// Log variances from one to another, without correlation.
pub fn spanning(low: f64, high: f64) -> [Place; STARTS] {
    from_fn(|k| [low + (high - low) * k as f64 / (STARTS - 1) as f64, 0.0])
}

/// Newton's step within the limits, and the gain that it promises.
fn newton(at: &[f64], place: Place, free: [bool; 2]) -> (Place, f64) {
    let own = |k: usize| (at[1 + 2 * k], at[2 + 2 * k], SPACING[k] / LONGEST_STEP[k]);
    let slope: Place = from_fn(|k| (own(k).0 - own(k).1) / (2.0 * own(k).2));
    let bend: Place = from_fn(|k| (own(k).0 + own(k).1 - 2.0 * at[0]) / own(k).2.powi(2));
    let cross =
        (at[5] + at[6] + 2.0 * at[0] - at[1..5].iter().sum::<f64>()) / (2.0 * own(0).2 * own(1).2);
    let is_held = place[1].abs() >= MOST_CORRELATED && slope[1] * place[1] < 0.0;
    let free = [free[0], free[1] && !is_held];
    let slope: Place = from_fn(|k| if free[k] { slope[k] } else { 0.0 });
    let bend: Place = from_fn(|k| bend[k].max(slope[k].abs()).max(1e-6));
    let limit = if free == [true; 2] {
        0.97 * (bend[0] * bend[1]).sqrt()
    } else {
        0.0
    };
    let cross = cross.max(-limit).min(limit);
    let determinant = bend[0] * bend[1] - cross * cross;
    let step: Place = from_fn(|k| (cross * slope[1 - k] - bend[1 - k] * slope[k]) / determinant);
    let shrink = step[0].abs().max(step[1].abs()).max(1.0);
    let gain = -0.5 * (slope[0] * step[0] + slope[1] * step[1]);
    (from_fn(|k| step[k] / shrink * LONGEST_STEP[k]), gain)
}

/// A coordinate that is held needs no neighbours, and they take the value at the centre.
fn on_stencil(deviance: impl Fn(&[Place]) -> Vec<f64>, place: Place, free: [bool; 2]) -> [f64; 7] {
    let is_needed = |&index: &usize| (0..2).all(|k| free[k] || STENCIL[index][k] == 0.0);
    let needed = (0..STENCIL.len()).filter(is_needed);
    let moved = |index: usize| from_fn(|k| place[k] + STENCIL[index][k] * SPACING[k]);
    let values = deviance(&needed.clone().map(moved).collect::<Vec<_>>());
    let mut all = [values[0]; 7];
    needed
        .zip(values)
        .for_each(|(index, value)| all[index] = value);
    all
}

/// Only the `free` coordinates move.
pub fn minimise(
    deviance: impl Fn(&[Place]) -> Vec<f64>,
    starts: &[Place],
    free: [bool; 2],
) -> Minimum {
    let mut place = starts[0];
    if starts.len() > 1 {
        let tried = starts
            .iter()
            .zip(deviance(starts))
            .filter(|start| !start.1.is_nan());
        place = tried
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(place, |best| *best.0);
    }
    let (mut best, mut step) = (
        Minimum {
            place,
            value: f64::INFINITY,
        },
        [0.0; 2],
    );
    for _ in 0..30 {
        place = from_fn(|k| best.place[k] + step[k]);
        place[1] = place[1].clamp(-MOST_CORRELATED, MOST_CORRELATED);
        let at = on_stencil(&deviance, place, free);
        if at[0] < best.value {
            let gain;
            (best, (step, gain)) = (
                Minimum {
                    place,
                    value: at[0],
                },
                newton(&at, place, free),
            );
            if gain < SMALL_GAIN {
                best.value -= gain;
                break;
            }
        } else if step[0].abs() + step[1].abs() > 1e-3 {
            step = step.map(|own| 0.3 * own);
        } else {
            break;
        }
    }
    best
}
