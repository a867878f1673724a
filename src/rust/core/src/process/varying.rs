//! Transitions when `M` depends on time.
//!
//! A step is two constant flows of half its length, with the matrices
//!
//! ```text
//! (3 M(start) + 4 M(middle) - M(end)) / 6    and    (-M(start) + 4 M(middle) + 3 M(end)) / 6.
//! ```
//!
//! This commutator-free Magnus method has order four, is exact for constant `M` however stiff, and
//! keeps the noise positive semi-definite. A step is halved until it agrees with its two halves,
//! which also closes in on jumps in `M`, and the two results are extrapolated to order six.

use super::flow::{rate_bound, transition, Transition};
use super::system::System;
use crate::error::{Error, Result};
use crate::numeric::runtime::check_interrupt;
use nalgebra::{DMatrix, DVector};

/// The most halvings within one gap.
const MOST_HALVINGS: usize = 20_000;
/// Each gap is first cut at the golden section, so that no cycle in `M` keeps time with the steps.
const SECTION: f64 = 0.381_966_011_250_105;

pub struct Integrator<'a> {
    dynamics: &'a System<'a>,
    rates: &'a [f64],
    b: &'a DVector<f64>,
    /// The error allowed in each entry of a step.
    allowed: Transition,
    longest_step: f64,
}

/// `M` at the start, the middle and the end of a step.
type Nodes<'a> = [&'a DMatrix<f64>; 3];

impl<'a> Integrator<'a> {
    /// `tolerance` bounds the error of a step before extrapolation, relative to the size that each
    /// entry typically has between the times in `range`.
    pub fn new(
        dynamics: &'a System<'a>,
        rates: &'a [f64],
        b: &'a DVector<f64>,
        range: [f64; 2],
        tolerance: f64,
    ) -> Result<Self> {
        let span = range[1] - range[0];
        let typical = dynamics.typical(rates, range)?;
        let step = span.min(1.0 / rate_bound(&typical));
        let sizes = transition(&typical, &b.abs(), step)?;
        Ok(Self {
            dynamics,
            rates,
            b,
            allowed: Transition {
                matrix: sizes.matrix * tolerance,
                noise: sizes.noise * tolerance,
            },
            longest_step: span / 8.0,
        })
    }

    pub fn transition(&self, from: f64, to: f64) -> Result<Transition> {
        let cut = from + SECTION * (to - from);
        let times = [from, 0.5 * (from + cut), cut, 0.5 * (cut + to), to];
        let m = self.dynamics.matrices(self.rates, &times)?;
        let mut halvings = 0;
        let mut part = |k: usize| {
            let (nodes, ends) = ([&m[k], &m[k + 1], &m[k + 2]], [times[k], times[k + 2]]);
            let whole = self.step(nodes, ends[1] - ends[0])?;
            self.refine(nodes, ends, whole, &mut halvings)
        };
        Ok(part(0)?.then(&part(2)?))
    }

    fn step(&self, [start, middle, end]: Nodes, length: f64) -> Result<Transition> {
        let half = |near: &DMatrix<f64>, far: &DMatrix<f64>| {
            let m = middle.zip_zip_map(near, far, |m, n, f| m + (3.0 * (n - m) - (f - m)) / 6.0);
            transition(&m, self.b, 0.5 * length)
        };
        Ok(half(start, end)?.then(&half(end, start)?))
    }

    fn refine(
        &self,
        nodes: Nodes,
        [from, to]: [f64; 2],
        whole: Transition,
        halvings: &mut usize,
    ) -> Result<Transition> {
        check_interrupt()?;
        *halvings += 1;
        if *halvings > MOST_HALVINGS {
            return Err(Error::Numerical(format!(
                "The system matrix changes too fast near time {from} to be integrated."
            )));
        }
        let (middle, length) = (0.5 * (from + to), to - from);
        let quarters = [from + 0.25 * length, to - 0.25 * length];
        let m = self.dynamics.matrices(self.rates, &quarters)?;
        let (early, late) = ([nodes[0], &m[0], nodes[1]], [nodes[1], &m[1], nodes[2]]);
        let first = self.step(early, middle - from)?;
        let second = self.step(late, to - middle)?;
        let halves = first.then(&second);
        let agree = |part: fn(&Transition) -> &DMatrix<f64>| {
            let entries = part(&halves).iter().zip(part(&whole));
            let mut entries = entries.zip(part(&self.allowed));
            entries.all(|((fine, coarse), allowed)| {
                (fine - coarse).abs() <= allowed + 1e-12 * fine.abs()
            })
        };
        let settled = length.abs() <= self.longest_step && agree(|t| &t.matrix);
        let indivisible = quarters[0] == from || quarters[1] == to;
        if (settled && agree(|t| &t.noise)) || indivisible {
            return Ok(Transition {
                matrix: &halves.matrix + (&halves.matrix - whole.matrix) / 15.0,
                noise: &halves.noise + (&halves.noise - whole.noise) / 15.0,
            });
        }
        let first = self.refine(early, [from, middle], first, halvings)?;
        Ok(first.then(&self.refine(late, [middle, to], second, halvings)?))
    }
}
