//! A quicker route for the commonest case: order 2, without covariates.
//!
//! The process is the same backwards, so two filters start from the two ends, on two threads, and
//! meet in the middle. Residuals come from the disturbance smoother (de Jong 1989).

mod half;
mod leverage;
mod state;

pub use state::Meeting;

use crate::error::Result;
use crate::numeric::runtime;
use half::{Half, HalfPass, Smoothing, Trail};
use state::meet;

const THREADED_ROWS: usize = 30_000;

/// Sorted data that this filter can handle without losing digits.
#[derive(Clone, Copy)]
pub struct Cubic<'a> {
    pub times: &'a [f64],
    /// Empty if all are one.
    pub weights: &'a [f64],
    /// Multiplies every gap.
    pub scale: f64,
    /// The first row of the second half.
    pub middle: usize,
}

/// Where to split the rows, unless a filter would start from a pair of points so close that its
/// first slope swamps the digits of the later ones.
pub fn find_middle(times: &[f64]) -> Option<usize> {
    fn starts_well(mut times: impl Iterator<Item = f64>, span: f64) -> bool {
        let (first, mut covered) = (times.next().unwrap_or(0.0), 0.0);
        for distance in times.map(|time| (time - first).abs()) {
            if covered > 0.0 && distance > 1e4 * covered {
                return false;
            }
            covered = distance;
            if 1e4 * covered >= span {
                break;
            }
        }
        covered > 0.0
    }
    let middle = times.partition_point(|&time| time < times[times.len() / 2]);
    let span = times[times.len() - 1] - times[0];
    let (left, right) = times.split_at(middle);
    let usable =
        starts_well(left.iter().copied(), span) && starts_well(right.iter().rev().copied(), span);
    usable.then_some(middle)
}

/// What one lane filters: `response` times y, plus, in one row of each knot,
/// (`constant` + `trend` t) / w, where t is the scaled distance from the first time.
#[derive(Clone, Copy)]
pub struct Lane {
    pub lambda: f64,
    pub response: f64,
    pub constant: f64,
    pub trend: f64,
}

impl Lane {
    pub fn new(lambda: f64) -> Self {
        Self {
            lambda,
            response: 1.0,
            constant: 0.0,
            trend: 0.0,
        }
    }
}

impl Cubic<'_> {
    fn on_halves<T: Send, R: Send>(
        &self,
        inputs: [T; 2],
        work: impl Fn(Half, T) -> R + Sync,
    ) -> Result<Vec<R>> {
        let tasks = [false, true].into_iter().zip(inputs);
        let work = |(backwards, input)| {
            work(
                Half {
                    cubic: self,
                    backwards,
                },
                input,
            )
        };
        if self.times.len() < THREADED_ROWS {
            return Ok(tasks.map(work).collect());
        }
        runtime::map(tasks.collect(), work)
    }

    fn filter(
        &self,
        response: &[f64],
        lanes: &[Lane],
        smooth: bool,
    ) -> Result<(Vec<Meeting>, [Trail; 2])> {
        let mut halves = self.on_halves([(), ()], |half, ()| {
            pulp::Arch::new().dispatch(HalfPass {
                half,
                response,
                lanes,
                smooth,
            })
        })?;
        let meetings = halves[0].0.iter().zip(&halves[1].0).map(meet).collect();
        Ok((
            meetings,
            [0, 1].map(|side| std::mem::take(&mut halves[side].1)),
        ))
    }

    pub fn evaluate(&self, response: &[f64], lanes: &[Lane]) -> Result<Vec<Meeting>> {
        Ok(self.filter(response, lanes, false)?.0)
    }

    /// Also replaces the response by its smooth at the first lane's lambda.
    pub fn smooth(&self, response: &mut [f64], lanes: &[Lane]) -> Result<Vec<Meeting>> {
        let (meetings, [forward, backward]) = self.filter(response, lanes, true)?;
        let ([level, slope], (left, right)) =
            (meetings[0].pull, response.split_at_mut(self.middle));
        let inputs = [
            (forward, [level, slope], left),
            (backward, [-level, slope], right),
        ];
        self.on_halves(inputs, |half, (trail, pull, values)| {
            let lambda = lanes[0].lambda;
            pulp::Arch::new().dispatch(Smoothing {
                half,
                lambda,
                trail,
                pull,
                values,
            })
        })?;
        Ok(meetings)
    }
}
