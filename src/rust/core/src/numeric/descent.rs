//! A local minimum of a smooth function of a few variables, from its values alone: the method of
//! Broyden, Fletcher, Goldfarb and Shanno on central differences.

use crate::error::Result;
use nalgebra::{DMatrix, DVector};

/// The variables are like logarithms, and the function like a deviance.
const DIFFERENCE: f64 = 2e-3;
const LONGEST_STEP: f64 = 2.0;
const LEAST_CURVATURE: f64 = 0.2;
const LEAST_GAIN: f64 = 2e-5;
const MAX_ITERATIONS: usize = 100;

/// The point and the curvature carry over from one function to the next, which should be like it.
#[derive(Clone)]
pub struct Descent {
    pub point: DVector<f64>,
    inverse_hessian: Option<DMatrix<f64>>,
}

type Function<'a> = &'a dyn Fn(&DVector<f64>) -> Result<f64>;

impl Descent {
    pub fn from(point: DVector<f64>) -> Self {
        Self {
            point,
            inverse_hessian: None,
        }
    }

    /// The gradient, and the inverse of the curvature along each variable.
    fn differences(&self, function: Function, value: f64) -> Result<[DVector<f64>; 2]> {
        let (mut gradient, mut softness) = (self.point.clone(), self.point.clone());
        for i in 0..self.point.len() {
            let at = |step: f64| {
                let mut point = self.point.clone();
                point[i] += step;
                function(&point)
            };
            let (up, down) = (at(DIFFERENCE)?, at(-DIFFERENCE)?);
            let slope = (up - down) / (2.0 * DIFFERENCE);
            gradient[i] = if slope.is_finite() { slope } else { 0.0 };
            let curvature = (up - 2.0 * value + down) / DIFFERENCE.powi(2);
            softness[i] = curvature.abs().max(LEAST_CURVATURE).recip();
        }
        Ok([gradient, softness])
    }

    /// Moves to the minimum and returns it. The function is infinite where it has no value.
    pub fn minimise(&mut self, function: Function) -> Result<f64> {
        let mut value = function(&self.point)?;
        if !value.is_finite() {
            return Ok(value);
        }
        let [mut gradient, mut softness] = self.differences(function, value)?;
        for _ in 0..MAX_ITERATIONS {
            let fresh = self.inverse_hessian.is_none();
            let inverse =
                (self.inverse_hessian.take()).unwrap_or(DMatrix::from_diagonal(&softness));
            let mut step = -&inverse * &gradient;
            let by_axes = gradient.component_mul(&softness).dot(&gradient);
            if by_axes.max(-step.dot(&gradient)) < 2.0 * LEAST_GAIN {
                self.inverse_hessian = Some(inverse);
                break;
            }
            step *= (LONGEST_STEP / step.amax()).min(1.0);
            let mut trial = function(&(&self.point + &step))?;
            let falls =
                |trial: f64, step: &DVector<f64>| trial < value + 1e-3 * step.dot(&gradient);
            while !falls(trial, &step) && -step.dot(&gradient) > 0.1 * LEAST_GAIN {
                step *= 0.3;
                trial = function(&(&self.point + &step))?;
            }
            if !falls(trial, &step) {
                if fresh {
                    break;
                }
                continue;
            }
            (self.point, value) = (&self.point + &step, trial);
            let before = gradient;
            [gradient, softness] = self.differences(function, value)?;
            let change = &gradient - before;
            let along = step.dot(&change);
            self.inverse_hessian = Some(if along > 0.0 {
                let turn =
                    DMatrix::identity(step.len(), step.len()) - &step * change.transpose() / along;
                &turn * inverse * turn.transpose() + &step * step.transpose() / along
            } else {
                inverse * 2.0
            });
        }
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_a_curved_valley() {
        let mut descent = Descent::from(DVector::from(vec![-1.2, 1.0]));
        let valley =
            |x: &DVector<f64>| Ok(100.0 * (x[1] - x[0] * x[0]).powi(2) + (1.0 - x[0]).powi(2));
        assert!(descent.minimise(&valley).unwrap() < 1e-4);
        assert!((descent.point[0] - 1.0).abs() < 0.01);
    }
}
