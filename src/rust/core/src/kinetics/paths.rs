//! Draws of what new forcing adds to the observed curves: `x' = X x + R^(1/2) z` over each gap.

use super::observations::Observations;
use super::problem::Problem;
use crate::error::Result;
use crate::linalg::dense::Eigen;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_RESULTS};
use crate::process::Propagator;
use nalgebra::{DMatrix, DVector};

/// A square root of a covariance that may be singular, and whose scales may differ widely.
fn root(noise: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    let scales = noise.diagonal().map(|v| v.max(f64::MIN_POSITIVE).sqrt());
    let correlation = noise.map_with_location(|i, j, v| v / scales[i] / scales[j]);
    let eigen = Eigen::of(&correlation)?;
    let entry = |i: usize, j: usize, v: f64| scales[i] * v * eigen.values[j].max(0.0).sqrt();
    Ok(eigen.vectors.map_with_location(entry))
}

impl Problem<'_> {
    /// A column for each draw, from the `coordinates` of the rates in each series. `normals` gives
    /// that many numbers with the forcing's variance.
    pub fn paths(
        &self,
        data: &Observations,
        coordinates: &[Vec<f64>],
        draws: usize,
        normals: &dyn Fn(usize) -> Result<Vec<f64>>,
    ) -> Result<DMatrix<f64>> {
        let (b, size) = (
            DVector::from_column_slice(&self.forcing),
            self.forcing.len(),
        );
        require_memory(&[(draws, 16 * data.times.len() + 48 * size)], FEWER_RESULTS)?;
        let (mut paths, range) = (DMatrix::zeros(data.times.len(), draws), data.range());
        for (run, point) in data.series.iter().zip(coordinates) {
            let values = self.values(point);
            let rates = &values[..self.matrix_rates];
            let propagator = Propagator::new(self.dynamics, rates, &b, range, self.tolerance)?;
            let (mut states, mut time) = (DMatrix::zeros(size, draws), run.origin);
            for row in run.rows.clone() {
                check_interrupt()?;
                let step = propagator.transition(time, data.times[row])?;
                let shocks = DMatrix::from_vec(size, draws, normals(size * draws)?);
                states = step.matrix * states + root(&step.noise)? * shocks;
                time = data.times[row];
                let output = &self.outputs[data.observed[row]];
                paths.set_row(
                    row,
                    &(output.vector.tr_mul(&states) * output.scale(&values)),
                );
            }
        }
        Ok(paths)
    }
}
