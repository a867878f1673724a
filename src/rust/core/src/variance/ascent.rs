//! The limited-memory quasi-Newton direction of Nocedal (1980), from Fisher's scoring.
//!
//! Each point has its gradient `g` and its scoring step `H g`, so `H` itself is never needed. Points
//! and steps may be longer than the gradients: the further entries are carried along.

use crate::linalg::vector::{add_multiple, dot};

pub struct Visit<'a> {
    pub point: &'a [f64],
    pub step: &'a [f64],
    pub gradient: &'a [f64],
}

pub(super) fn difference(one: &[f64], other: &[f64]) -> Vec<f64> {
    one.iter().zip(other).map(|(a, b)| a - b).collect()
}

/// Uphill from the last of the `visits`. Where they show no curvature, it is `scale` times its step.
pub fn uphill(visits: &[Visit], mut scale: f64) -> Vec<f64> {
    let last = &visits[visits.len() - 1];
    let inner = |long: &[f64], short: &[f64]| dot(&long[..short.len()], short);
    let (mut gradient, mut direction) = (last.gradient.to_vec(), last.step.to_vec());
    let mut pairs = Vec::new();
    for pair in visits.windows(2).rev() {
        let moved = difference(pair[1].point, pair[0].point);
        let fall = difference(pair[0].gradient, pair[1].gradient);
        let scaled_fall = difference(pair[0].step, pair[1].step);
        let (curvature, size) = (inner(&moved, &fall), inner(&scaled_fall, &fall));
        if curvature > 0.0 && size > 0.0 {
            if pairs.is_empty() {
                scale = curvature / size;
            }
            let share = inner(&moved, &gradient) / curvature;
            add_multiple(&mut gradient, -share, &fall);
            add_multiple(&mut direction, -share, &scaled_fall);
            pairs.push((moved, fall, curvature, share));
        }
    }
    direction.iter_mut().for_each(|entry| *entry *= scale);
    for (moved, fall, curvature, share) in pairs.iter().rev() {
        let back = inner(&direction, fall) / curvature;
        add_multiple(&mut direction, share - back, moved);
    }
    direction
}

#[cfg(test)]
mod tests {
    use super::{uphill, Visit};

    #[test]
    fn two_points_on_a_parabola_give_its_top() {
        let visit = |point, step, gradient| Visit {
            point,
            step,
            gradient,
        };
        let first = visit(&[0.0, 0.0], &[1.2, 2.4], &[12.0]);
        let second = visit(&[1.0, 2.0], &[0.9, 1.8], &[9.0]);
        let direction = uphill(&[first, second], 1.0);
        assert!((direction[0] - 3.0).abs() + (direction[1] - 6.0).abs() < 1e-12);
    }
}
