//! The Kalman filter of one series, forwards and in covariance form, on several columns at once.

use super::series::{OneSeries, Trajectories};
use super::solution::multiply;
use nalgebra::DMatrix;

impl OneSeries<'_> {
    /// Replaces weighted columns by their standardised innovations.
    pub fn filter(
        &self,
        basis: &Trajectories,
        values: &[f64],
        lambda: f64,
        weights: &[f64],
        columns: &mut DMatrix<f64>,
    ) -> Gains {
        let size = self.problem.forcing.len();
        let (area, mut gains) = (
            size * size,
            Gains {
                size,
                ..Gains::default()
            },
        );
        // The covariance of the state, and then its mean for each column.
        let mut state = vec![0.0; area + size * columns.ncols()];
        let (mut moved, mut pull) = (state.clone(), vec![0.0; size]);
        for (k, step) in basis.steps.chunks_exact(2 * area).enumerate() {
            multiply(size, step, &state, &mut moved);
            state[area..].copy_from_slice(&moved[area..]);
            for (i, j) in (0..size).flat_map(|j| (0..=j).map(move |i| (i, j))) {
                let sum: f64 = (0..size)
                    .map(|l| moved[i + size * l] * step[j + size * l])
                    .sum();
                state[i + size * j] = sum + step[area + i + size * j] / lambda;
                state[j + size * i] = state[i + size * j];
            }
            let output = &self.problem.outputs[self.data.observed[self.rows().start + k]];
            let scale = output.scale(values) * weights[k].sqrt();
            gains
                .loadings
                .extend(output.vector.iter().map(|h| h * scale));
            let h = &gains.loadings[k * size..];
            let seen = |x: &[f64]| h.iter().zip(x).map(|(h, x)| h * x).sum::<f64>();
            multiply(size, &state[..area], h, &mut pull);
            let variance = 1.0 + seen(&pull).max(0.0);
            for (j, column) in state.chunks_exact_mut(size).enumerate() {
                let surprise = match j.checked_sub(size) {
                    None => -pull[j],
                    Some(j) => {
                        let surprise = columns[(k, j)] - seen(column);
                        columns[(k, j)] = surprise / variance.sqrt();
                        surprise
                    }
                };
                column
                    .iter_mut()
                    .zip(&pull)
                    .for_each(|(x, p)| *x += p * surprise / variance);
            }
            gains.gains.extend(pull.iter().map(|p| p / variance));
            gains.variances.push(variance);
        }
        gains
    }
}

/// For each row: its weighted `h`, the filter's gain, and the variance of its innovation.
#[derive(Default)]
pub struct Gains {
    size: usize,
    pub loadings: Vec<f64>,
    pub gains: Vec<f64>,
    pub variances: Vec<f64>,
}

impl Gains {
    /// Turns standardised innovations into the weighted residuals of the smoothed curve.
    pub fn smooth(&self, basis: &Trajectories, innovations: &mut [f64]) {
        let size = self.size;
        let (mut costate, mut later) = (vec![0.0; size], vec![0.0; size]);
        for (k, step) in basis.steps.chunks_exact(2 * size * size).enumerate().rev() {
            let explained: f64 = (0..size)
                .map(|i| self.gains[k * size + i] * costate[i])
                .sum();
            innovations[k] = innovations[k] / self.variances[k].sqrt() - explained;
            for i in 0..size {
                later[i] = costate[i] + self.loadings[k * size + i] * innovations[k];
            }
            for (j, value) in costate.iter_mut().enumerate() {
                *value = (0..size).map(|i| step[i + size * j] * later[i]).sum();
            }
        }
    }
}
