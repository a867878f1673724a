//! A likelihood with a penalty added to its deviance: `D exp(penalty / c)`.

use super::newton::{derivatives, Derivatives, Descent, Minimum, Misfit, Point};
use super::surface::Surface;
use crate::error::Result;

pub type Penalty<'a> = dyn Fn(&[f64]) -> Result<f64> + 'a;

/// The penalty depends on the `active` coordinates alone.
pub struct Penalised<'a> {
    pub surface: &'a dyn Surface,
    pub penalty: &'a Penalty<'a>,
    pub active: &'a [usize],
}

impl Penalised<'_> {
    pub fn descend(&self, start: Point, bounds: &[[f64; 2]]) -> Result<Minimum> {
        Descent {
            objective: self,
            bounds,
            tolerance: 0.02 * self.surface.resolution() / self.surface.contrasts(),
            abandon: &|_, _| false,
        }
        .from(start)
    }

    fn factor(&self, point: &[f64]) -> Result<f64> {
        let factor = ((self.penalty)(point)? / self.surface.contrasts()).exp();
        Ok(if factor.is_nan() {
            f64::INFINITY
        } else {
            factor
        })
    }
}

impl Misfit for Penalised<'_> {
    fn values(&self, points: &[Point]) -> Result<Vec<f64>> {
        let values = self.surface.values(points)?.into_iter().zip(points);
        values
            .map(|(value, point)| Ok(value * self.factor(point)?))
            .collect()
    }

    /// Those of the logarithm, times the value: they differ only away from a minimum.
    fn derivatives(&self, at: &Minimum, free: &[usize]) -> Result<Derivatives> {
        let value = at.value / self.factor(&at.point)?;
        let (gradient, hessian) = self.surface.derivatives(
            &Minimum {
                value,
                ..at.clone()
            },
            free,
        )?;
        let mut gradient = gradient / value;
        let mut hessian = hessian / value - &gradient * gradient.transpose();
        let places: Vec<usize> = (0..free.len())
            .filter(|&k| self.active.contains(&free[k]))
            .collect();
        let active: Vec<usize> = places.iter().map(|&k| free[k]).collect();
        let penalties =
            |points: &[Point]| points.iter().map(|point| (self.penalty)(point)).collect();
        let (slopes, bends) = derivatives(&penalties, &at.point, None, &active)?;
        for (a, &i) in places.iter().enumerate() {
            gradient[i] += slopes[a] / self.surface.contrasts();
            for (b, &j) in places.iter().enumerate() {
                hessian[(i, j)] += bends[(a, b)] / self.surface.contrasts();
            }
        }
        Ok((gradient * at.value, hessian * at.value))
    }
}
