//! The passes of the cubic filter and smoother over the rows on one side of the middle.

use super::state::{FirstKnot, Gain, State};
use super::{Cubic, Lane};
use crate::smoother::lanes::{Lanes, Register};
use pulp::{Simd, WithSimd};
use std::ops::Range;

/// Not a power of two, so that neighbouring blocks do not share their places in the cache.
const BLOCK: usize = 360;

/// What a filter leaves for the smoother. Rerunning it block by block is quicker than first
/// touching the memory that all the gains would need.
#[derive(Default)]
pub struct Trail {
    /// The gains up to the first row of the second knot.
    head: Vec<Gain<f64>>,
    /// The state before each whole block that follows.
    saved: Vec<State<f64>>,
    /// Where the whole blocks end, and the gains from there on.
    last: usize,
    gains: Vec<Gain<f64>>,
}

/// The rows on one side of the middle, counted from their end of the data.
#[derive(Clone, Copy)]
pub struct Half<'a> {
    pub cubic: &'a Cubic<'a>,
    pub backwards: bool,
}

impl Half<'_> {
    fn rows(&self) -> Range<usize> {
        match self.backwards {
            false => 0..self.cubic.middle,
            true => self.cubic.middle..self.cubic.times.len(),
        }
    }

    #[inline(always)]
    pub(super) fn row(&self, count: usize) -> usize {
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

    /// From the last row to where the filters meet.
    fn last_gap(&self) -> f64 {
        let Cubic { times, middle, .. } = *self.cubic;
        0.5 * self.distance(times[middle - 1], times[middle])
    }

    /// Runs `G` registers of lanes over the rows. If `SMOOTH`, leaves the first lane's trail.
    /// Unless `MIXED`, every lane filters the response itself.
    #[inline(always)]
    fn filter<L: Lanes, const G: usize, const SMOOTH: bool, const MIXED: bool>(
        &self,
        zero: L,
        (response, lanes): (&[f64], &[Lane]),
        trail: &mut Trail,
    ) -> [State<L>; G] {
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
                    trail.head.push(gain.lane(0));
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
            trail.head.push(Gain {
                residual: 0.0,
                retained: 0.0,
                level: 1.0 / weight,
                slope: 1.0 / (weight * gap),
            });
        }
        last = time;
        let head = count + 1;
        let mut next_block = head;
        if SMOOTH {
            let rest = (self.rows().len() - head) % BLOCK;
            trail.last = self.rows().len() - rest;
            trail.gains.reserve(rest);
        }
        for count in head..self.rows().len() {
            if SMOOTH && count == next_block && count < trail.last {
                trail.saved.push(states[0].first_lane());
                next_block += BLOCK;
            }
            let row = self.row(count);
            let (gap, weight) = (self.distance(last, times[row]), self.weight(row));
            last = times[row];
            for (group, state) in states.iter_mut().enumerate() {
                state.predict(zero.splat(gap), ratios[group]);
                let value = self.value::<L, MIXED>(response, count, gap > 0.0, &mixes[group]);
                let gain = state.update(value, zero.splat(weight));
                if SMOOTH && group == 0 && count >= trail.last {
                    trail.gains.push(gain.lane(0));
                }
            }
            if count % 2 == 0 {
                for state in &mut states {
                    state.product.normalise();
                }
            }
        }
        for (state, ratio) in states.iter_mut().zip(ratios) {
            state.predict(zero.splat(self.last_gap()), ratio);
            state.product.normalise();
        }
        states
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
        let share = f64::from(u8::from(opens_knot));
        let share = self
            .cubic
            .weights
            .get(row)
            .map_or(share, |weight| share / weight);
        (*own * value).plus(line, own.splat(share))
    }

    /// Subtracts the residuals from this half's `values` at the rows that have these gains, the last
    /// first. `pull` weighs the state's covariance into its smooth, and `later` is its time.
    #[inline(always)]
    fn unwind(
        &self,
        (counts, gain): (Range<usize>, impl Fn(usize) -> Gain<f64>),
        pull: &mut [f64; 2],
        later: &mut f64,
        values: &mut [f64],
    ) {
        let (times, offset, [mut level, mut slope]) = (self.cubic.times, self.rows().start, *pull);
        for (k, count) in counts.enumerate().rev() {
            let (row, gain) = (self.row(count), gain(k));
            let gap = self.distance(times[row], *later);
            let weight = self.weight(row);
            let (rest, carried) = (gain.residual - gain.slope * slope, gain.slope * gap);
            values[row - offset] -= rest - (gain.level + carried) * level;
            let next = weight * rest + (gain.retained - weight * carried) * level;
            (level, slope, *later) = (next, slope + gap * level, times[row]);
        }
        *pull = [level, slope];
    }
}

/// The backward pass over one half, from the middle outwards.
pub struct Smoothing<'a> {
    pub half: Half<'a>,
    pub lambda: f64,
    pub trail: Trail,
    pub pull: [f64; 2],
    pub values: &'a mut [f64],
}

impl WithSimd for Smoothing<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self {
            half,
            lambda,
            trail,
            mut pull,
            values,
        } = self;
        let (zero, times, rows) = (Register::zero(simd), half.cubic.times, half.rows());
        let (ratio, mut later) = (zero.splat(1.0 / lambda), times[half.row(rows.len() - 1)]);
        pull[1] += half.last_gap() * pull[0];
        let tail = (trail.last..rows.len(), |k: usize| trail.gains[k]);
        half.unwind(tail, &mut pull, &mut later, values);
        // Each lane reruns a block.
        let (width, mut gains) = (Register::<S>::WIDTH, Vec::new());
        for (group, saved) in trail.saved.chunks(width).enumerate().rev() {
            let own = |lane: usize| lane.min(saved.len() - 1);
            let first = |lane: usize| trail.head.len() + (group * width + own(lane)) * BLOCK;
            let mut state = State::gather(zero, |lane| saved[own(lane)]);
            gains.clear();
            for k in 0..BLOCK {
                let (row, before) = (
                    |lane: usize| half.row(first(lane) + k),
                    |lane: usize| half.row(first(lane) + k - 1),
                );
                let gap = zero.gather(
                    #[inline(always)]
                    |lane| half.distance(times[before(lane)], times[row(lane)]),
                );
                state.predict(gap, ratio);
                gains.push(state.update(
                    zero.gather(
                        #[inline(always)]
                        |lane| values[row(lane) - rows.start],
                    ),
                    zero.gather(
                        #[inline(always)]
                        |lane| half.weight(row(lane)),
                    ),
                ));
            }
            for lane in (0..saved.len()).rev() {
                let block = (first(lane)..first(lane) + BLOCK, |k: usize| {
                    gains[k].lane(lane)
                });
                half.unwind(block, &mut pull, &mut later, values);
            }
        }
        let head = (0..trail.head.len(), |k: usize| trail.head[k]);
        half.unwind(head, &mut pull, &mut later, values);
    }
}

/// The forward pass over one half, as `Half::filter` takes it.
pub struct HalfPass<'a, S: Simd, const G: usize, const SMOOTH: bool, const MIXED: bool> {
    pub zero: Register<S>,
    pub half: Half<'a>,
    pub input: (&'a [f64], &'a [Lane]),
    pub trail: &'a mut Trail,
}

impl<S: Simd, const G: usize, const SMOOTH: bool, const MIXED: bool> WithSimd
    for HalfPass<'_, S, G, SMOOTH, MIXED>
{
    type Output = [State<Register<S>>; G];

    #[inline(always)]
    fn with_simd<Same: Simd>(self, _: Same) -> Self::Output {
        self.half
            .filter::<_, G, SMOOTH, MIXED>(self.zero, self.input, self.trail)
    }
}
