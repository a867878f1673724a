//! Anderson's acceleration of the iteration `x <- x + f(x)`.
//!
//! The next point is `sum a_j (x_j + f_j)` for the `a`, of sum one, that make `sum a_j f_j` least.

use super::ascent::difference;
use crate::error::Result;
use crate::linalg::dense::Eigen;
use crate::linalg::vector::{add_multiple, dot, largest};
use nalgebra::{DMatrix, DVector};

/// No entry moves further than this from the last point.
const LONGEST: f64 = 1.5;

/// From the latest `points`, in order, and their `steps`.
pub fn accelerated(points: &[&[f64]], steps: &[&[f64]]) -> Result<Vec<f64>> {
    let count = points.len() - 1;
    let (point, step) = (points[count], steps[count]);
    let changes: Vec<_> = steps[..count].iter().map(|f| difference(f, step)).collect();
    let size = |change: &Vec<f64>| dot(change, change).sqrt().max(1e-150);
    let sizes: Vec<_> = changes.iter().map(size).collect();
    let mut shares = DVector::zeros(count);
    if count > 0 {
        let cosine = |i: usize, j: usize| dot(&changes[i], &changes[j]) / (sizes[i] * sizes[j]);
        let target = DVector::from_fn(count, |i, _| -dot(&changes[i], step) / sizes[i]);
        let eigen = Eigen::of(&DMatrix::from_fn(count, count, cosine))?;
        let pairs = eigen.values.iter().zip(eigen.vectors.column_iter());
        for (value, vector) in pairs.filter(|pair| *pair.0 > 1e-8) {
            shares += vector * (vector.dot(&target) / value);
        }
    }
    let mut moved = step.to_vec();
    for j in 0..count {
        let share = shares[j] / sizes[j];
        add_multiple(&mut moved, share, &changes[j]);
        add_multiple(&mut moved, share, &difference(points[j], point));
    }
    let longest = largest(&moved).max(LONGEST);
    let mut next = point.to_vec();
    add_multiple(&mut next, LONGEST / longest, &moved);
    Ok(next)
}

#[cfg(test)]
mod tests {
    use super::accelerated;

    #[test]
    fn solves_a_linear_iteration_that_would_diverge() {
        let step = |x: &[f64]| vec![0.3 - 3.0 * x[0] + x[1], 0.1 - 0.5 * x[1]];
        let mut points = vec![vec![0.0, 0.0]];
        for _ in 0..3 {
            let steps: Vec<_> = points.iter().map(|x| step(x)).collect();
            let [x, f] =
                [&points, &steps].map(|all| all.iter().map(|v| &v[..]).collect::<Vec<_>>());
            points.push(accelerated(&x, &f).unwrap());
        }
        assert!((points[3][0] - 0.5 / 3.0).abs() + (points[3][1] - 0.2).abs() < 1e-10);
    }
}
