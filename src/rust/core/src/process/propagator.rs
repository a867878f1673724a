//! The transitions of a system at given rates, whether or not it varies with time.

use super::exponential::exponentials;
use super::flow::{Flow, Transition};
use super::system::System;
use super::varying::Integrator;
use crate::error::Result;
use crate::numeric::runtime::check_interrupt;
use nalgebra::{DMatrix, DVector};

pub enum Propagator<'a> {
    Constant(Flow),
    Varying(Integrator<'a>),
}

impl<'a> Propagator<'a> {
    /// `range` holds the times of the data, and `tolerance` is that of the `Integrator`.
    pub fn new(
        dynamics: &'a System<'a>,
        rates: &'a [f64],
        b: &'a DVector<f64>,
        range: [f64; 2],
        tolerance: f64,
    ) -> Result<Self> {
        if dynamics.is_varying() {
            return Integrator::new(dynamics, rates, b, range, tolerance).map(Self::Varying);
        }
        Flow::new(&dynamics.matrix(rates, range[0])?, b, range[1] - range[0]).map(Self::Constant)
    }

    /// The matrices alone, by columns, over each interval in turn. They need no forcing.
    pub fn matrices(
        dynamics: &System,
        rates: &[f64],
        intervals: &[(f64, f64)],
        tolerance: f64,
    ) -> Result<Vec<f64>> {
        let (Some(first), Some(last)) = (intervals.first(), intervals.last()) else {
            return Ok(Vec::new());
        };
        let m = dynamics.matrix(rates, first.1)?;
        if !dynamics.is_varying() {
            return exponentials(&m, intervals.iter().map(|(from, to)| to - from));
        }
        let (none, mut all) = (DVector::zeros(m.nrows()), Vec::new());
        Propagator::new(dynamics, rates, &none, [first.0, last.1], tolerance)?
            .each(intervals, |step| all.extend(&step.matrix))?;
        Ok(all)
    }

    pub fn transition(&self, from: f64, to: f64) -> Result<Transition> {
        match self {
            Self::Constant(flow) => flow.transition(to - from),
            Self::Varying(integrator) => integrator.transition(from, to),
        }
    }

    /// Shows `visit` the transition over each interval in turn.
    pub fn each(&self, intervals: &[(f64, f64)], mut visit: impl FnMut(&Transition)) -> Result<()> {
        let Self::Constant(flow) = self else {
            return intervals
                .iter()
                .try_for_each(|&(from, to)| self.transition(from, to).map(|t| visit(&t)));
        };
        let (size, area) = (flow.size(), flow.size().pow(2));
        let mut step = Transition {
            matrix: DMatrix::zeros(size, size),
            noise: DMatrix::zeros(size, size),
        };
        for block in intervals.chunks(256) {
            check_interrupt()?;
            let gaps: Vec<f64> = block.iter().map(|(from, to)| to - from).collect();
            for both in flow.transitions(&gaps)?.chunks_exact(2 * area) {
                step.matrix.as_mut_slice().copy_from_slice(&both[..area]);
                step.noise.as_mut_slice().copy_from_slice(&both[area..]);
                visit(&step);
            }
        }
        Ok(())
    }
}
