//! A quicker route for the commonest case: order 2, without covariates.
//!
//! The process is the same backwards, so two filters start from the two ends, on two threads, and
//! meet in the middle. Residuals come from the disturbance smoother (de Jong 1989).

mod state;

pub use state::Meeting;

use super::lanes::{Lanes, Register};
use crate::error::Result;
use crate::runtime;
use pulp::{Simd, WithSimd};
use state::{meet, FirstKnot, Gain, State};
use std::ops::Range;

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

/// The rows on one side of the middle, counted from their end of the data.
#[derive(Clone, Copy)]
struct Half<'a> {
    cubic: &'a Cubic<'a>,
    backwards: bool,
}

impl Half<'_> {
    fn rows(&self) -> Range<usize> {
        match self.backwards {
            false => 0..self.cubic.middle,
            true => self.cubic.middle..self.cubic.times.len(),
        }
    }

    #[inline(always)]
    fn row(&self, count: usize) -> usize {
        match self.backwards {
            false => count,
            true => self.cubic.times.len() - 1 - count,
        }
    }

    #[inline(always)]
    fn distance(&self, from: f64, to: f64) -> f64 {
        (to - from).abs() * self.cubic.scale
    }

    #[inline(always)]
    fn weight(&self, row: usize) -> f64 {
        self.cubic.weights.get(row).copied().unwrap_or(1.0)
    }

    #[inline(always)]
    fn per_weight(&self, value: f64, row: usize) -> f64 {
        self.cubic
            .weights
            .get(row)
            .map_or(value, |weight| value / weight)
    }

    /// From the last row to where the filters meet.
    fn last_gap(&self) -> f64 {
        let Cubic { times, middle, .. } = *self.cubic;
        0.5 * self.distance(times[middle - 1], times[middle])
    }

    /// Runs `G` registers of lanes over the rows. If `SMOOTH`, keeps the gains of the first lane.
    /// Unless `MIXED`, every lane filters the response itself.
    #[inline(always)]
    fn filter<L: Lanes, const G: usize, const SMOOTH: bool, const MIXED: bool>(
        &self,
        zero: L,
        (response, lanes): (&[f64], &[Lane]),
        (ends, gains): (&mut Vec<State<f64>>, &mut Vec<Gain<f64>>),
    ) {
        let times = self.cubic.times;
        let (mut ratios, mut mixes) = ([zero; G], [[zero; 3]; G]);
        for group in 0..G {
            let at = |lane: usize| &lanes[(group * L::WIDTH + lane).min(lanes.len() - 1)];
            ratios[group] = zero.splat(1.0) / zero.gather(|lane| at(lane).lambda);
            mixes[group] = [
                zero.gather(|lane| at(lane).response),
                zero.gather(|lane| at(lane).constant),
                zero.gather(|lane| at(lane).trend),
            ];
        }
        let (mut last, mut count) = (times[self.row(0)], 0);
        // The first knot gives the level, and the next row the slope.
        let mut firsts = [FirstKnot {
            weight: 0.0,
            mean: zero,
            rss: zero,
        }; G];
        while times[self.row(count)] == last {
            for (group, first) in firsts.iter_mut().enumerate() {
                let value = self.value::<L, MIXED>(response, count, count == 0, &mixes[group]);
                let gain = first.update(value, self.weight(self.row(count)));
                if SMOOTH && group == 0 {
                    gains.push(gain.first_lane());
                }
            }
            count += 1;
        }
        let (time, weight) = (times[self.row(count)], self.weight(self.row(count)));
        let gap = self.distance(last, time);
        let mut states = [State::start(firsts[0], zero, weight, gap, zero); G];
        for (group, state) in states.iter_mut().enumerate() {
            let value = self.value::<L, MIXED>(response, count, true, &mixes[group]);
            *state = State::start(firsts[group], value, weight, gap, ratios[group]);
        }
        if SMOOTH {
            gains.push(Gain {
                score: 0.0,
                retained: 0.0,
                slope: 1.0 / gap,
            });
        }
        last = time;
        for count in count + 1..self.rows().len() {
            let row = self.row(count);
            let (gap, weight) = (self.distance(last, times[row]), self.weight(row));
            last = times[row];
            for (group, state) in states.iter_mut().enumerate() {
                state.predict(gap, ratios[group]);
                let value = self.value::<L, MIXED>(response, count, gap > 0.0, &mixes[group]);
                let gain = state.update(value, weight);
                if SMOOTH && group == 0 {
                    gains.push(gain.first_lane());
                }
            }
            if count % 2 == 0 {
                for state in &mut states {
                    state.product.normalise();
                }
            }
        }
        for (group, (mut state, lanes)) in
            states.into_iter().zip(lanes.chunks(L::WIDTH)).enumerate()
        {
            state.predict(self.last_gap(), ratios[group]);
            state.product.normalise();
            for lane in 0..lanes.len() {
                ends.push(state.lane(lane));
            }
        }
    }

    #[inline(always)]
    fn value<L: Lanes, const MIXED: bool>(
        &self,
        response: &[f64],
        count: usize,
        opens_knot: bool,
        [own, constant, trend]: &[L; 3],
    ) -> L {
        let (row, times) = (self.row(count), self.cubic.times);
        let value = own.splat(response[row]);
        if !MIXED {
            return value;
        }
        let line = constant.plus(*trend, own.splat(self.distance(times[0], times[row])));
        let share = self.per_weight(f64::from(u8::from(opens_knot)), row);
        (*own * value).plus(line, own.splat(share))
    }

    /// Subtracts the residuals from this half's `values`, from the middle outwards.
    fn smooth(&self, gains: &[Gain<f64>], [mut level, mut slope]: [f64; 2], values: &mut [f64]) {
        let (times, first) = (self.cubic.times, self.rows().start);
        let mut later = times[self.row(gains.len() - 1)];
        slope += self.last_gap() * level;
        for (count, gain) in gains.iter().enumerate().rev() {
            let row = self.row(count);
            let gap = self.distance(times[row], later);
            let next =
                (gain.score - gain.slope * slope) + (gain.retained - gain.slope * gap) * level;
            values[row - first] -= self.per_weight(next - level, row);
            (level, slope, later) = (next, slope + gap * level, times[row]);
        }
    }
}

struct Pass<'a> {
    half: Half<'a>,
    response: &'a [f64],
    lanes: &'a [Lane],
    smooth: bool,
}

impl WithSimd for Pass<'_> {
    type Output = (Vec<State<f64>>, Vec<Gain<f64>>);

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let (half, zero, width) = (self.half, Register::zero(simd), Register::<S>::WIDTH);
        let mut ends = Vec::with_capacity(self.lanes.len());
        let mut gains = Vec::with_capacity(if self.smooth { half.rows().len() } else { 0 });
        let groups = if self.lanes.len().div_ceil(width) == 3 && !self.smooth {
            3
        } else {
            2
        };
        for lanes in self.lanes.chunks(groups * width) {
            let (kept, mixed) = (gains.len(), lanes.iter().any(|lane| lane.response != 1.0));
            let (input, output) = ((self.response, lanes), (&mut ends, &mut gains));
            match lanes.len().div_ceil(width) {
                1 if self.smooth && !mixed => half.filter::<_, 1, true, false>(zero, input, output),
                _ if self.smooth => half.filter::<_, 2, true, true>(zero, input, output),
                1 => half.filter::<_, 1, false, false>(zero, input, output),
                2 => half.filter::<_, 2, false, false>(zero, input, output),
                _ => half.filter::<_, 3, false, false>(zero, input, output),
            }
            if kept > 0 {
                gains.truncate(kept);
            }
        }
        (ends, gains)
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
    ) -> Result<(Vec<Meeting>, [Vec<Gain<f64>>; 2])> {
        let mut halves = self.on_halves([(), ()], |half, ()| {
            pulp::Arch::new().dispatch(Pass {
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
        let (meetings, gains) = self.filter(response, lanes, true)?;
        let ([level, slope], (left, right)) =
            (meetings[0].pull, response.split_at_mut(self.middle));
        let inputs = [
            (&gains[0], [level, slope], left),
            (&gains[1], [-level, slope], right),
        ];
        self.on_halves(inputs, |half, (gains, pull, values)| {
            half.smooth(gains, pull, values)
        })?;
        Ok(meetings)
    }
}
