//! The Laplace approximation at a mode, and how its determinant moves with that mode.
//!
//! The weights follow `eta`, so `d log det C / d eta_i` is the leverage of row i times the
//! derivative of its log weight (Wood 2011). Without this *tilt* the gradient would be that of
//! penalised quasi-likelihood, which is biased for binary data.

use super::mode::Mode;
use super::{Curvature, Observations, Shape, Working};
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
    /// To first order, what stand-ins for negative weights have added to that. The gradient leaves
    /// it out, and so is less exact.
    pub surplus: f64,
    /// Differences of the deviance below this are the error of the mode and of rounding.
    pub noise: f64,
}

impl Laplace {
    /// The sum of the squared leverages.
    pub fn crowding(&self) -> f64 {
        self.leverages.iter().map(|h| h * h).sum()
    }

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
        let (rows, Working { eta, weights, .. }) = (observations.rows(), &*mode.solved);
        let surplus = match rows.family.curvature() {
            Curvature::Observed => rows.sum(1, |i| {
                let own = rows
                    .family
                    .surplus(rows.data.datum(i), eta[i] + rows.data.offset(i));
                leverages[i] * own / weights[i]
            })?,
            _ => 0.0,
        };
        let parts = [
            (mode.here.deviance + mode.penalty) / shape.dispersion,
            observations.saturated(shape)?,
            mode.log_determinant + moved,
            -mode.rank * (TAU * shape.dispersion).ln(),
        ];
        let deviance: f64 = parts.iter().sum();
        Ok(Self {
            surplus,
            noise: 1e-9
                + (0.1 * surplus).min(0.2)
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
