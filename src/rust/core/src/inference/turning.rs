//! The maxima and minima of a curve on a grid, and how sure each one is.
//!
//! Only the curve's values are used, so its derivative need not have a posterior. A maximum exists
//! if the curve is lower somewhere on each side, and its location is the highest point between.

use crate::error::Result;
use crate::linalg::dense::Eigen;
use crate::numeric::random::{normals, seeded};
use nalgebra::{DMatrix, DVector};

const DRAWS: usize = 4000;

/// Places on the grid.
pub struct Turn {
    pub at: usize,
    pub maximum: bool,
    /// The stretch in which no other turn of this kind competes.
    pub window: [usize; 2],
}

/// The alternating extremes, both ends included, between which `values` move more than `noise`.
fn extremes(values: &[f64], noise: f64) -> Vec<usize> {
    let (mut found, mut last, mut direction) = (vec![0], 0, 0.0);
    for (index, value) in values.iter().enumerate() {
        let change = value - values[last];
        if change * direction > 0.0 {
            last = index;
        } else if change.abs() > noise {
            found.extend((direction != 0.0).then_some(last));
            (last, direction) = (index, change.signum());
        }
    }
    found.push(values.len().saturating_sub(1));
    found
}

pub fn turns(values: &[f64], noise: f64) -> Vec<Turn> {
    let extremes = extremes(values, noise);
    let turn = |index: usize| {
        let at = extremes[index];
        let sign = (values[at] - values[extremes[index - 1]]).signum();
        let drop = |place: usize| sign * (values[at] - values[place]);
        // A shallow dip does not end the window, so the higher of twin peaks stands for both.
        let edge = |outwards: &mut dyn Iterator<Item = &usize>| {
            let lower: Vec<usize> = outwards.copied().take_while(|&i| drop(i) > 0.0).collect();
            let deepest = lower.iter().map(|&i| drop(i)).fold(0.0, f64::max);
            let deep = lower.into_iter().find(|&i| drop(i) >= 0.5 * deepest);
            deep.unwrap_or(at)
        };
        Turn {
            at,
            maximum: sign > 0.0,
            window: [
                edge(&mut extremes[..index].iter().rev()),
                edge(&mut extremes[index + 1..].iter()),
            ],
        }
    };
    (1..extremes.len() - 1).map(turn).collect()
}

/// Where the highest of `values` lies, by a parabola through its neighbours.
pub fn summit(x: &[f64], values: &[f64]) -> f64 {
    let higher = |best: usize, i: usize| if values[i] > values[best] { i } else { best };
    let top = (1..values.len()).fold(0, higher);
    if top == 0 || top + 1 == values.len() {
        return x[top];
    }
    let (before, after) = (x[top] - x[top - 1], x[top + 1] - x[top]);
    let (rise, fall) = (values[top] - values[top - 1], values[top] - values[top + 1]);
    let shift = (rise * after * after - fall * before * before) / (rise * after + fall * before);
    x[top] + if shift.is_finite() { 0.5 * shift } else { 0.0 }
}

/// The same standard normal values in every call: a column for each draw and its mirror image.
pub fn fixed_normals(size: usize) -> DMatrix<f64> {
    DMatrix::from_vec(size, DRAWS / 2, normals(&mut seeded(0), size * DRAWS / 2))
}

pub struct Certainty {
    /// On each side, by how many standard errors the curve is lower where it most surely is.
    pub drops: [f64; 2],
    pub interval: [f64; 2],
}

/// For a maximum at the middle of an odd number of `x`, with the posterior of the curve there.
pub fn certainty(
    x: &[f64],
    (mean, covariance): (&[f64], &DMatrix<f64>),
    normals: &DMatrix<f64>,
    level: f64,
) -> Result<Certainty> {
    let (size, middle) = (x.len(), x.len() / 2);
    let relative = DMatrix::from_fn(size, size, |i, j| {
        (covariance[(i, j)] - covariance[(i, middle)])
            - (covariance[(middle, j)] - covariance[(middle, middle)])
    });
    let height = DVector::from_fn(size, |i, _| mean[i] - mean[middle]);
    // On each side, the point that is most surely lower.
    let score = |i: &usize| height[*i] / relative[(*i, *i)].max(f64::MIN_POSITIVE).sqrt();
    let surest = |side: std::ops::Range<usize>| side.min_by(|a, b| score(a).total_cmp(&score(b)));
    let [left, right] = [0..middle, middle + 1..size].map(|side| surest(side).unwrap_or(middle));

    // The symmetric root is unique, so equal fits get equal draws.
    let deviations = Eigen::of(&relative)?.map(|value| value.max(0.0).sqrt()) * normals;
    let mut summits = Vec::with_capacity(DRAWS);
    let mut draw = height.clone();
    for deviation in deviations.column_iter() {
        for sign in [1.0, -1.0] {
            draw.copy_from(&height);
            draw.axpy(sign, &deviation, 1.0);
            summits.push(summit(&x[left..=right], &draw.as_slice()[left..=right]));
        }
    }
    summits.sort_by(f64::total_cmp);
    let tail = (0.5 * (1.0 - level) * DRAWS as f64) as usize;
    Ok(Certainty {
        drops: [left, right].map(|side| -score(&side)),
        interval: [
            summits[tail].min(x[middle]),
            summits[DRAWS - 1 - tail].max(x[middle]),
        ],
    })
}
