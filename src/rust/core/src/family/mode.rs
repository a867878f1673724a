//! The reweighting loop: Newton's method for the effects, at given variances.
//!
//! A step `t d` lowers the working model's penalised sum of squares by at least
//! `(2t - t^2) sum w d^2`. So it lowers the penalised deviance whenever the deviance exceeds its
//! quadratic by less than that, and steps are halved until it does. The test needs no penalty, and
//! so also serves from a linear predictor that the model could not have given.

use super::{Curvature, Observations, Shape, Working};
use crate::error::Result;
use std::rc::Rc;

const MOST_STEPS: usize = 200;
const MOST_HALVINGS: i32 = 60;

/// The weights are those of the mode if the last step moved no `eta` further than this, or than
/// `slight`. The first step's are from other variances, so it must always be slight.
const SETTLED: f64 = 2e-5;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// One step that needs no halving.
    Rough,
    Full,
}

/// A working model's penalised least squares.
pub struct Solved {
    pub eta: Vec<f64>,
    /// `|D u|^2`.
    pub penalty: f64,
    /// `log det C - log det D'D`, for the reported fixed effects.
    pub log_determinant: f64,
    /// The number of fixed effects.
    pub rank: f64,
}

pub struct Mode {
    /// The model that was solved last, and the one at its solution.
    pub solved: Rc<Working>,
    pub here: Rc<Working>,
    pub penalty: f64,
    pub log_determinant: f64,
    pub rank: f64,
    pub converged: bool,
}

/// A change of `eta` that moves the likelihood by about its tolerance, if it does so in many rows.
fn slight(observations: &Observations) -> f64 {
    0.1 * observations.tolerance().sqrt()
}

impl Mode {
    /// The mode at a model with the expected weights, if its solution has left `eta` where it was.
    pub fn confirmed(
        (observations, shape): (&Observations, Shape),
        working: &Rc<Working>,
        solved: Solved,
    ) -> Result<Option<Self>> {
        let moved = Step::new(working, &solved.eta).squares / shape.dispersion;
        if moved.is_nan() || moved > 0.1 * observations.tolerance() {
            return Ok(None);
        }
        Ok(Some(Self {
            solved: Rc::clone(working),
            here: observations.observed(solved.eta, shape)?,
            penalty: solved.penalty,
            log_determinant: solved.log_determinant,
            rank: solved.rank,
            converged: true,
        }))
    }

    /// The working model at the mode. One that has been solved spares a pass over the rows.
    pub fn working(&self, observations: &Observations) -> &Rc<Working> {
        let is_near = Step::new(&self.solved, &self.here.eta).longest < slight(observations);
        match is_near && observations.family.curvature() == Curvature::Canonical {
            true => &self.solved,
            false => &self.here,
        }
    }
}

/// Sums over the rows of a step `d`.
#[derive(Default)]
struct Step {
    /// `sum w d^2`.
    squares: f64,
    /// `sum score d`.
    gain: f64,
    longest: f64,
}

impl Step {
    fn new(from: &Working, to: &[f64]) -> Self {
        let mut step = Self::default();
        let rows = from.eta.iter().zip(&from.response).zip(&from.weights);
        for (((eta, response), weight), to) in rows.zip(to) {
            let change = to - eta;
            step.squares += weight * change * change;
            step.gain += weight * (response - eta) * change;
            step.longest = step.longest.max(change.abs());
        }
        step
    }

    /// By how much the deviance at this `share` of the step exceeds its quadratic.
    fn excess(&self, from: &Working, to: &Working, share: f64) -> f64 {
        to.deviance - from.deviance - share * (share * self.squares - 2.0 * self.gain)
    }
}

/// `from` must be a working model for this `shape`.
pub fn find_mode(
    (observations, shape): (&Observations, Shape),
    mut from: Rc<Working>,
    precision: Precision,
    mut solve: impl FnMut(&Rc<Working>) -> Result<Solved>,
) -> Result<Mode> {
    let is_expected = observations.family.curvature() == Curvature::Expected;
    let unit = if is_expected {
        shape.dispersion.sqrt()
    } else {
        1.0
    };
    let settled = SETTLED.max(slight(observations));
    let (mut count, mut last) = (0, f64::INFINITY);
    loop {
        count += 1;
        let mut solved = solve(&from)?;
        let step = Step::new(&from, &solved.eta);
        let full = observations.observed(std::mem::take(&mut solved.eta), shape)?;
        let noise = 1e-12 * (from.deviance.abs() + observations.count() * shape.dispersion);
        let descends = |to: &Working, share: f64| {
            step.excess(&from, to, share) <= 0.5 * share * (2.0 - share) * step.squares + noise
        };
        // About what a further step would gain.
        let left = step.excess(&from, &full, 1.0).powi(2) / (step.squares + noise);
        let near = step.longest
            < unit
                * if count == 1 {
                    slight(observations)
                } else {
                    settled
                };
        let has_weights = is_expected || !from.slopes.is_empty();
        // Steps that have stopped shrinking, and change no digit of the deviance, are rounding error.
        let rounding = || noise.max(1e-13 * unit * unit * from.weights.iter().sum::<f64>());
        let stalled = step.squares >= 0.7 * last && step.squares < rounding();
        let converged = match precision {
            Precision::Rough => descends(&full, 1.0),
            Precision::Full => {
                has_weights
                    && (near && left < observations.tolerance() * shape.dispersion + noise
                        || stalled)
            }
        };
        if converged || count == MOST_STEPS {
            if is_expected && precision == Precision::Full {
                from = observations.expected(full.eta.clone(), shape)?;
                solved.log_determinant = solve(&from)?.log_determinant;
            }
            return Ok(Mode {
                solved: from,
                here: full,
                penalty: solved.penalty,
                log_determinant: solved.log_determinant,
                rank: solved.rank,
                converged,
            });
        }
        let mut next = Rc::clone(&full);
        for halvings in 0..MOST_HALVINGS {
            let share = 0.5_f64.powi(halvings);
            if descends(&next, share) {
                break;
            }
            let between = from
                .eta
                .iter()
                .zip(&full.eta)
                .map(|(a, b)| a + 0.5 * share * (b - a));
            next = observations.observed(between.collect(), shape)?;
        }
        (from, last) = (next, step.squares);
    }
}
