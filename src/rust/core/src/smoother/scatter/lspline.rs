//! What changes when the penalty is the integral of `(L f)^2` for a general operator `L`: the
//! transitions are tabulated, and the unpenalised part is the operator's kernel.

use super::grid::Grid;
use crate::error::{Error, Result};
use crate::linalg::vector::add_multiple;
use crate::numeric::runtime;
use crate::numeric::runtime::check_interrupt;
use crate::process::{Operator, Process, Step};
use crate::smoother::{Dynamics, Schedule, MAX_ORDER};
use crate::spline::basis::Kernel;
use nalgebra::{DMatrix, DVector};

pub struct Steps {
    schedule: Schedule,
    steps: Vec<Step>,
    observe: [DVector<f64>; 1],
}

impl Steps {
    pub fn dynamics(&self) -> Dynamics<'_> {
        Dynamics::General {
            schedule: &self.schedule,
            steps: &self.steps,
            observe: &self.observe,
            observed: &[],
        }
    }
}

pub struct LSpline {
    pub process: Process,
    pub rate: f64,
    knots: Vec<f64>,
    /// A basis of the kernel that is orthonormal over the knots.
    columns: Vec<Vec<f64>>,
    /// From coefficients on that basis to the fixed effects that users see.
    pub reported: DMatrix<f64>,
    /// log|det| of the map from those fixed effects to the first state.
    pub log_volume: f64,
}

impl LSpline {
    pub fn new(operator: &Operator, times: &[f64], scale: f64) -> Result<Self> {
        let mut knots = times.to_vec();
        knots.dedup();
        let kernel = Kernel::new(operator, &knots)?;
        let sampled = kernel.sample(&knots)?;
        let mut reported = sampled.orthonormal.inverse;
        if reported.nrows() < operator.order() {
            return Err(Error::input(
                "The values of x do not determine all the functions that the operator leaves \
                 unpenalised.",
            ));
        }
        sampled.reported.solve_upper_triangular_mut(&mut reported);
        let log_reported: f64 = sampled.reported.diagonal().map(f64::ln).sum();
        Ok(Self {
            process: Process::new(operator, scale)?,
            rate: operator.rate(),
            log_volume: kernel.log_wronskian(knots[0], scale)? + log_reported,
            columns: sampled.orthonormal.duals,
            knots,
            reported,
        })
    }

    pub fn steps(&self, grid: &Grid) -> Result<Steps> {
        let m = self.process.order();
        let schedule = Schedule::new(&grid.times, &grid.series, true);
        schedule.require_steps(m)?;
        let factor = |intervals: &[(f64, f64)]| {
            check_interrupt()?;
            let table = self
                .process
                .transitions(intervals.iter().map(|(from, to)| to - from))?;
            let (mut matrix, mut noise) = (DMatrix::zeros(m, m), DMatrix::zeros(m, m));
            let steps = table.chunks(2 * m * m).map(|both| {
                matrix.copy_from_slice(&both[..m * m]);
                noise.copy_from_slice(&both[m * m..]);
                Step::new(&matrix, &noise)
            });
            Ok(steps.collect::<Vec<_>>())
        };
        let mut steps = Vec::with_capacity(schedule.intervals.len());
        for part in runtime::map(schedule.intervals.chunks(4096).collect(), factor)? {
            steps.extend(part?);
        }
        Ok(Steps {
            schedule,
            steps,
            observe: [self.process.derivative(0).0],
        })
    }

    /// The weight in each orthonormal coefficient of the curve's value at a knot.
    pub fn shares(&self, time: f64, shares: &mut [f64]) {
        let knot = self.knots.partition_point(|&knot| knot < time);
        for (share, column) in shares.iter_mut().zip(&self.columns) {
            *share = column[knot];
        }
    }

    /// Those coefficients, for a curve's values at sorted `times`.
    pub fn project(&self, times: &[f64], curve: &[f64]) -> [f64; MAX_ORDER] {
        let (mut coefficients, mut shares) = ([0.0; MAX_ORDER], [0.0; MAX_ORDER]);
        for row in (0..times.len()).filter(|&row| row == 0 || times[row - 1] < times[row]) {
            self.shares(times[row], &mut shares);
            add_multiple(&mut coefficients, curve[row], &shares);
        }
        coefficients
    }
}
