//! Short runs of residuals of one sign, which only a curve whose smoothness varies would follow.
//!
//! A constant lambda passes over a narrow peak, and so does its pilot. Sums of the residuals over
//! windows of every width find it. They are clipped, so that one outlier is not a run.

use super::pilot::Points;

const CLIP: f64 = 3.0;
/// A run has at least so many rows, and needs so many knots.
const FEWEST: usize = 4;

/// The residuals in units of their own clipped root mean square, summed up to each row.
fn running_sums(points: &Points) -> Vec<f64> {
    let rows = points.y.iter().zip(&points.weights);
    let residuals: Vec<f64> = rows.map(|(y, weight)| y * weight.sqrt()).collect();
    let mut size = f64::INFINITY;
    for _ in 0..4 {
        let squares = residuals.iter().map(|r| r.abs().min(CLIP * size).powi(2));
        size = (squares.sum::<f64>() / residuals.len() as f64).sqrt();
    }
    let mut sums = vec![0.0];
    for (row, residual) in residuals.iter().enumerate() {
        sums.push(sums[row] + (residual / size).clamp(-CLIP, CLIP));
    }
    sums
}

/// The sorted x at which the runs in the residuals of some `levels` need knots beside those `known`.
pub fn spot_knots(levels: &[Points], known: &[f64]) -> Vec<f64> {
    let count: usize = levels.iter().map(|points| points.x.len()).sum();
    let (threshold, mut knots) = ((2.0 * (count as f64).ln()).sqrt() + 1.0, Vec::new());
    for points in levels {
        let (x, sums) = (&points.x, running_sums(points));
        let widths = (0..).map(|power| FEWEST << power);
        for width in widths.take_while(|width| 4 * width <= x.len()) {
            let step = width / FEWEST;
            for first in (0..=x.len() - width).step_by(step) {
                let before = |row: usize| known.partition_point(|&knot| knot < x[row]);
                if (sums[first + width] - sums[first]).abs() > threshold * (width as f64).sqrt()
                    && before(first + width - 1) - before(first) < FEWEST - 1
                {
                    let around = first.saturating_sub(width)..x.len().min(first + 2 * width);
                    knots.extend(around.step_by(step).map(|row| x[row]));
                }
            }
        }
    }
    knots.retain(|knot| {
        known
            .binary_search_by(|other| other.total_cmp(knot))
            .is_err()
    });
    knots.sort_by(f64::total_cmp);
    knots.dedup();
    knots
}
