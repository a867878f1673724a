//! The Laplace approximation at a mode, and how its determinant moves with that mode.
//!
//! The weights follow `eta`, so `d log det C / d eta_i` is the leverage of row i times the
//! derivative of its log weight (Wood 2011). Without this *tilt* the gradient would be that of
//! penalised quasi-likelihood, which is biased for binary data.

use super::mode::Mode;
use super::{Observations, Shape};
use crate::error::Result;
use std::f64::consts::TAU;

pub struct Laplace {
    pub mode: Mode,
    pub shape: Shape,
    pub leverages: Vec<f64>,
    /// Empty if the weights do not depend on `eta`.
    pub tilt: Vec<f64>,
    /// Minus twice the restricted log-likelihood.
    pub deviance: f64,
    /// Differences of that below this are the error of the mode and of rounding.
    pub noise: f64,
}

impl Laplace {
    /// `leverages` are those of the working model that was solved last.
    pub fn new(
        (observations, shape): (&Observations, Shape),
        mode: Mode,
        leverages: Vec<f64>,
    ) -> Result<Self> {
        let tilt: Vec<f64> = mode
            .solved
            .slopes
            .iter()
            .zip(&leverages)
            .map(|(slope, h)| slope * h)
            .collect();
        // The determinant has the weights from before the last step.
        let steps = mode.here.eta.iter().zip(&mode.solved.eta);
        let (mut moved, mut doubt) = (0.0, 0.0);
        for ((to, from), tilt) in steps.zip(&tilt) {
            moved += tilt * (to - from);
            doubt += tilt.abs() * (to - from).powi(2);
        }
        let parts = [
            (mode.here.deviance + mode.penalty) / shape.dispersion,
            observations.saturated(shape)?,
            mode.log_determinant + moved,
            -mode.rank * (TAU * shape.dispersion).ln(),
        ];
        let deviance: f64 = parts.iter().sum();
        Ok(Self {
            noise: 1e-9
                + doubt.min(1e-3)
                + 1e-13 * parts.iter().map(|part| part.abs()).sum::<f64>(),
            deviance: if deviance.is_finite() {
                deviance
            } else {
                f64::INFINITY
            },
            mode,
            shape,
            leverages,
            tilt,
        })
    }
}
