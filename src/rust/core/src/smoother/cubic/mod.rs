//! A quicker route for the commonest case: order 2, without covariates.
//!
//! The process is the same backwards, so two filters start from the two ends, on two threads, and
//! meet in the middle. Residuals come from the disturbance smoother (de Jong 1989).

mod half;
mod leverage;
mod state;

pub use state::Meeting;

use super::lanes::{Lanes, Register};
use crate::error::{Error, Result};
use crate::numeric::runtime;
use half::{Half, HalfPass, Smoothing, Trail};
use pulp::{Simd, WithSimd};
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
        [first, second]: [T; 2],
        work: impl Fn(Half, T) -> R + Sync,
    ) -> Result<[R; 2]> {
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
            return Ok([work((false, first)), work((true, second))]);
        }
        let both = runtime::map(vec![(false, first), (true, second)], work)?;
        both.try_into().map_err(|_| Error::Interrupted)
    }

    fn filter(
        &self,
        response: &[f64],
        lanes: &[Lane],
        trails: Option<&mut [Trail; 2]>,
    ) -> Result<Vec<Meeting>> {
        pulp::Arch::new().dispatch(Forward {
            cubic: self,
            response,
            lanes,
            trails,
        })
    }

    pub fn evaluate(&self, response: &[f64], lanes: &[Lane]) -> Result<Vec<Meeting>> {
        self.filter(response, lanes, None)
    }

    /// Also replaces the response by its smooth at the first lane's lambda.
    pub fn smooth(&self, response: &mut [f64], lanes: &[Lane]) -> Result<Vec<Meeting>> {
        let mut trails = Default::default();
        let meetings = self.filter(response, lanes, Some(&mut trails))?;
        let [forward, backward] = trails;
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

/// The passes from both ends to the middle.
struct Forward<'a> {
    cubic: &'a Cubic<'a>,
    response: &'a [f64],
    lanes: &'a [Lane],
    /// Set if a smooth is to follow.
    trails: Option<&'a mut [Trail; 2]>,
}

impl Forward<'_> {
    /// Runs a `HalfPass` over each half, and lets them meet.
    #[inline(always)]
    fn run<S: Simd, const G: usize, const SMOOTH: bool, const MIXED: bool>(
        &mut self,
        simd: S,
        lanes: &[Lane],
        meetings: &mut Vec<Meeting>,
    ) -> Result<()> {
        // Only the first lanes leave a trail that is kept.
        let (mut spare, input) = (Default::default(), (self.response, lanes));
        let trails = self.trails.take().unwrap_or(&mut spare).each_mut();
        let [left, right] = &self.cubic.on_halves(trails, |half, trail| {
            simd.vectorize(HalfPass::<S, G, SMOOTH, MIXED> {
                zero: Register::zero(simd),
                half,
                input,
                trail,
            })
        })?;
        for (group, lanes) in lanes.chunks(Register::<S>::WIDTH).enumerate() {
            meet(&left[group], &right[group], lanes.len(), meetings);
        }
        Ok(())
    }
}

impl WithSimd for Forward<'_> {
    type Output = Result<Vec<Meeting>>;

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) -> Self::Output {
        let (width, smooth) = (Register::<S>::WIDTH, self.trails.is_some());
        let mut meetings = Vec::with_capacity(self.lanes.len());
        let groups = if self.lanes.len().div_ceil(width) == 3 && !smooth {
            3
        } else {
            2
        };
        for lanes in self.lanes.chunks(groups * width) {
            let (mixed, into) = (lanes.iter().any(|lane| lane.response != 1.0), &mut meetings);
            match lanes.len().div_ceil(width) {
                1 if smooth && !mixed => self.run::<S, 1, true, false>(simd, lanes, into),
                _ if smooth => self.run::<S, 2, true, true>(simd, lanes, into),
                1 => self.run::<S, 1, false, false>(simd, lanes, into),
                2 => self.run::<S, 2, false, false>(simd, lanes, into),
                _ => self.run::<S, 3, false, false>(simd, lanes, into),
            }?;
        }
        Ok(meetings)
    }
}
