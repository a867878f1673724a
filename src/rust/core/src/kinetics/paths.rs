//! Draws of the observed curve under new forcing, from the estimated initial state:
//! `x' = X x + R^(1/2) z` over each gap.

use super::curve::{Curves, Request};
use crate::error::Result;
use crate::linalg::dense::Eigen;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_RESULTS};
use crate::smoother::Spread;
use nalgebra::{DMatrix, DVector};

/// A square root of a covariance that may be singular, and whose scales may differ widely.
fn root(noise: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    let scales = noise.diagonal().map(|v| v.max(f64::MIN_POSITIVE).sqrt());
    let correlation = noise.map_with_location(|i, j, v| v / scales[i] / scales[j]);
    let eigen = Eigen::of(&correlation)?;
    let entry = |i: usize, j: usize, v: f64| scales[i] * v * eigen.values[j].max(0.0).sqrt();
    Ok(eigen.vectors.map_with_location(entry))
}

impl Curves<'_> {
    /// A column for each draw. `normals` gives that many numbers with the forcing's variance.
    pub fn paths(
        &self,
        lambda: f64,
        draws: usize,
        normals: &dyn Fn(usize) -> Result<Vec<f64>>,
    ) -> Result<DMatrix<f64>> {
        let (data, size) = (self.data, self.problem.forcing.len());
        require_memory(&[(draws, 16 * data.times.len() + 48 * size)], FEWER_RESULTS)?;
        let all = 0..size * data.series.len();
        let unit = |state| DVector::from_fn(size, |i, _| f64::from(i == state));
        let request = Request {
            series: &all.clone().map(|k| k / size).collect::<Vec<_>>(),
            times: &all
                .clone()
                .map(|k| data.series[k / size].origin)
                .collect::<Vec<_>>(),
            targets: &all.map(|k| k % size).collect::<Vec<_>>(),
            vectors: &(0..size).map(unit).collect::<Vec<_>>(),
            deriv: 0,
            costate: false,
        };
        let starts = self
            .posterior(&request, &[lambda], Spread::None)?
            .swap_remove(0)
            .mean;
        self.problem
            .with_smoother(data, self.point, |_, propagator| {
                let mut paths = DMatrix::zeros(data.times.len(), draws);
                for (run, start) in data.series.iter().zip(starts.chunks(size)) {
                    // A state that the rows do not show can start anywhere.
                    let start = |i: usize, _| if start[i].is_nan() { 0.0 } else { start[i] };
                    let (mut states, mut time) = (DMatrix::from_fn(size, draws, start), run.origin);
                    for row in run.rows.clone() {
                        check_interrupt()?;
                        let step = propagator.transition(time, data.times[row])?;
                        let shocks = DMatrix::from_vec(size, draws, normals(size * draws)?);
                        states = step.matrix * states + root(&step.noise)? * shocks;
                        time = data.times[row];
                        paths.set_row(
                            row,
                            &self.problem.observe[data.observed[row]].tr_mul(&states),
                        );
                    }
                }
                Ok(paths)
            })
    }
}
