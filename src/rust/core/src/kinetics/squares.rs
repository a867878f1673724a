//! Gauss-Newton descent of the equation alone, for the many starts of a global search.
//!
//! A step in `k` rates takes `k` solutions of the equation, where Newton's takes `k^2 + k` passes of
//! the smoother.

use super::marginal::Marginal;
use super::newton::{distance, moved, Derivatives, Descent, Minimum, Misfit, Point};
use super::series::OneSeries;
use super::surface::{unless_overflow, Surface};
use crate::error::Result;
use crate::numeric::runtime::check_interrupt;
use nalgebra::{DMatrix, DVector};

const STEP: f64 = 1e-6;

pub struct Squares<'a>(pub &'a Marginal<'a>);

impl Squares<'_> {
    /// Weighted, and `None` where the system overflows.
    fn residuals(&self, point: &[f64]) -> Result<Option<DVector<f64>>> {
        check_interrupt()?;
        let (problem, data) = (self.0.problem, self.0.data);
        let (values, mut residuals) = (problem.values(point), Vec::with_capacity(data.times.len()));
        for index in 0..data.series.len() {
            let series = OneSeries::new(problem, data, index);
            let fit = series
                .basis(&values, false)
                .and_then(|basis| series.fit(&basis, &values, f64::INFINITY));
            let Some(fit) = unless_overflow(fit)? else {
                return Ok(None);
            };
            let rows = series.rows().zip(fit.mean);
            residuals.extend(
                rows.map(|(row, mean)| (data.response[row] - mean) * data.weights[row].sqrt()),
            );
        }
        Ok(Some(residuals.into()))
    }

    /// As `Surface::descend`, with the value that the smoother gives.
    pub fn descend(&self, start: Point, gain: f64, known: &[Minimum]) -> Result<Minimum> {
        let descent = Descent {
            objective: self,
            bounds: &self.0.bounds(&start),
            tolerance: 2.0 * gain / self.0.contrasts,
            abandon: &|point, value| {
                known
                    .iter()
                    .any(|found| found.value <= value && distance(&found.point, point) < 0.1)
            },
        };
        let found = descent.from(start)?;
        Ok(Minimum {
            value: self.0.value(&found.point)?,
            ..found
        })
    }
}

impl Misfit for Squares<'_> {
    fn values(&self, points: &[Point]) -> Result<Vec<f64>> {
        let squares = |residuals: DVector<f64>| residuals.norm_squared() + self.0.rounding;
        points
            .iter()
            .map(|point| Ok(self.residuals(point)?.map_or(f64::INFINITY, squares)))
            .collect()
    }

    fn derivatives(&self, at: &Minimum, free: &[usize]) -> Result<Derivatives> {
        let rows = self.0.data.times.len();
        let here = self
            .residuals(&at.point)?
            .unwrap_or_else(|| DVector::zeros(rows));
        let mut jacobian = DMatrix::zeros(rows, free.len());
        for (mut column, &j) in jacobian.column_iter_mut().zip(free) {
            if let Some(there) = self.residuals(&moved(&at.point, j, STEP))? {
                column.copy_from(&((there - &here) / STEP));
            }
        }
        Ok((
            jacobian.tr_mul(&here) * 2.0,
            jacobian.tr_mul(&jacobian) * 2.0,
        ))
    }
}
