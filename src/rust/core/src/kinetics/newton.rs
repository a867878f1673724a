//! Newton's method in a box, with a trust region and central differences.
//!
//! The function is asked for many points at once, so that it can share work between them. An
//! iteration in `k` free coordinates takes `k^2 + k` differences and usually one trial step.

use crate::error::Result;
use crate::linalg::dense::Eigen;
use nalgebra::{DMatrix, DVector};

/// Coordinates are logarithms, so this is a relative step.
pub const DIFFERENCE: f64 = 1e-4;
/// The last coordinate is lambda's, whose curvature does not grow with the rows as rounding does.
const LAST_DIFFERENCE: f64 = 5e-3;
const SETTLED: f64 = 5e-4;
const MOST_ITERATIONS: usize = 200;

pub type Point = Vec<f64>;
pub type Derivatives = (DVector<f64>, DMatrix<f64>);
/// The value at each point: positive, and infinite where there is none.
pub type PointValues<'a> = dyn Fn(&[Point]) -> Result<Vec<f64>> + 'a;

#[derive(Debug, Clone)]
pub struct Minimum {
    pub point: Point,
    pub value: f64,
    pub converged: bool,
}

pub fn moved(point: &[f64], along: usize, by: f64) -> Point {
    let mut point = point.to_vec();
    point[along] += by;
    point
}

pub fn with_last(point: &[f64], last: f64) -> Point {
    [&point[..point.len() - 1], &[last]].concat()
}

/// The largest difference in a coordinate, over those that both points have.
pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    let gaps = a
        .iter()
        .zip(b)
        .map(|(a, b)| if a == b { 0.0 } else { (a - b).abs() });
    gaps.fold(0.0, f64::max)
}

/// The gradient and Hessian in the `free` coordinates, at a point whose `value` may be known.
pub fn derivatives(
    objective: &PointValues,
    point: &[f64],
    value: Option<f64>,
    free: &[usize],
) -> Result<Derivatives> {
    let step = |i: usize| match free[i] + 1 == point.len() {
        true => LAST_DIFFERENCE,
        false => DIFFERENCE,
    };
    let mut points = vec![point.to_vec()];
    for i in 0..free.len() {
        for j in 0..=i {
            points.extend([1.0, -1.0].map(|sign| {
                let once = moved(point, free[i], sign * step(i));
                moved(&once, free[j], if i == j { 0.0 } else { sign * step(j) })
            }));
        }
    }
    let mut values = objective(&points[usize::from(value.is_some())..])?;
    values.splice(..0, value);
    let pair = |i: usize, j: usize| &values[1 + i * (i + 1) + 2 * j..][..2];
    let bend = |i, j| pair(i, j)[0] + pair(i, j)[1] - 2.0 * values[0];
    let slope = |i| (pair(i, i)[0] - pair(i, i)[1]) / (2.0 * step(i));
    let hessian = DMatrix::from_fn(free.len(), free.len(), |i, j| match i == j {
        true => bend(i, i) / step(i).powi(2),
        false => (bend(i.max(j), i.min(j)) - bend(i, i) - bend(j, j)) / (2.0 * step(i) * step(j)),
    });
    Ok((DVector::from_fn(free.len(), |i, _| slope(i)), hessian))
}

/// A positive function to minimise.
pub trait Misfit {
    fn values(&self, points: &[Point]) -> Result<Vec<f64>>;

    /// The gradient and Hessian in the `free` coordinates.
    fn derivatives(&self, at: &Minimum, free: &[usize]) -> Result<Derivatives> {
        derivatives(
            &|points| self.values(points),
            &at.point,
            Some(at.value),
            free,
        )
    }

    fn value(&self, point: &Point) -> Result<f64> {
        Ok(self.values(std::slice::from_ref(point))?[0])
    }
}

pub struct Descent<'a, O: ?Sized> {
    pub objective: &'a O,
    /// A coordinate whose two bounds are equal stays where it starts.
    pub bounds: &'a [[f64; 2]],
    /// The relative gain below which the next step is the last.
    pub tolerance: f64,
    /// Ends the descent at a point from which it is known to lead nowhere new.
    pub abandon: &'a dyn Fn(&[f64], f64) -> bool,
}

impl<O: Misfit + ?Sized> Descent<'_, O> {
    pub fn from(&self, point: Point) -> Result<Minimum> {
        let value = self.objective.value(&point)?;
        let mut best = Minimum {
            point,
            value,
            converged: false,
        };
        let mut radius = 1.0;
        for _ in 0..MOST_ITERATIONS {
            if best.converged || !best.value.is_finite() || (self.abandon)(&best.point, best.value)
            {
                break;
            }
            best.converged = !self.improve(&mut best, &mut radius)?;
        }
        Ok(best)
    }

    /// Takes one step, and says whether another is worth while.
    fn improve(&self, best: &mut Minimum, radius: &mut f64) -> Result<bool> {
        let movable = |i: &usize| self.bounds[*i][0] < self.bounds[*i][1];
        let free: Vec<usize> = (0..self.bounds.len()).filter(movable).collect();
        if free.is_empty() {
            return Ok(false);
        }
        let (mut gradient, mut hessian) = self.objective.derivatives(best, &free)?;
        for (k, &i) in free.iter().enumerate() {
            let pressed = best.point[i] == self.bounds[i][usize::from(gradient[k] < 0.0)];
            if pressed || !hessian[(k, k)].is_finite() {
                gradient[k] = 0.0;
                hessian.row_mut(k).fill(0.0);
                hessian.column_mut(k).fill(0.0);
            }
        }
        hessian.apply(|v| *v = if v.is_finite() { *v / best.value } else { 0.0 });
        let eigen = Eigen::of(&hessian)?;
        let slopes = eigen.vectors.tr_mul(&gradient) / best.value;
        let (start, before) = (best.point.clone(), best.value);
        while *radius > 1e-10 {
            // Along each principal axis, the least value of the quadratic within the radius.
            let lengths = slopes.zip_map(&eigen.values, |slope, bend| {
                let reach = if bend < -1e-5 {
                    *radius
                } else {
                    (slope / bend).abs()
                };
                -slope.signum() * if reach > 0.0 { reach.min(*radius) } else { 0.0 }
            });
            let bends = lengths.component_mul(&eigen.values);
            let expected = -lengths.dot(&(&slopes + bends * 0.5));
            let mut step = &eigen.vectors * &lengths;
            let accepted = self.attempt(best, &start, &free, &step)?;
            // A whole Newton step leaves an error of about its square.
            let settled = accepted && expected < 1e-4 && lengths.amax() < SETTLED.min(*radius);
            if settled || expected <= self.tolerance {
                return Ok(false);
            }
            if !accepted {
                *radius = 0.25 * lengths.amax();
                continue;
            }
            let ratio = (1.0 - best.value / before) / expected;
            if ratio > 0.5 {
                *radius = radius.max(2.0 * lengths.amax()).min(2.0);
            }
            // Towards an asymptote, Newton's steps are all about one long.
            if ratio > 1.2 {
                step *= 2.0;
                while step.amax() < 5.0 && self.attempt(best, &start, &free, &step)? {
                    step *= 2.0;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn attempt(
        &self,
        best: &mut Minimum,
        start: &[f64],
        free: &[usize],
        step: &DVector<f64>,
    ) -> Result<bool> {
        let mut point = start.to_vec();
        for (&i, length) in free.iter().zip(step) {
            point[i] = (point[i] + length).clamp(self.bounds[i][0], self.bounds[i][1]);
        }
        let value = self.objective.value(&point)?;
        let better = value < best.value;
        if better {
            (best.point, best.value) = (point, value);
        }
        Ok(better)
    }
}
