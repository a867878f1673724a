//! The passes of the cubic filter and smoother over the rows on one side of the middle.

use super::state::{FirstKnot, Gain, State};
use super::{Cubic, Lane};
use crate::smoother::lanes::{Lanes, Register};
use pulp::{Simd, WithSimd};
use std::ops::Range;

const BLOCK: usize = 2048;

/// What a filter leaves for the smoother. Rerunning it block by block is quicker than first
/// touching the memory that all the gains would need.
#[derive(Default)]
pub struct Trail {
    /// The gains up to the first row of the second knot.
    head: Vec<Gain<f64>>,
    /// The state before each later block, with its first row.
    saved: Vec<(usize, State<f64>)>,
    /// The gains of the last block.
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
        (ends, trail): (&mut Vec<State<f64>>, &mut Trail),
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
                    trail.head.push(gain.first_lane());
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
        for count in head..self.rows().len() {
            if SMOOTH && (count - head) % BLOCK == 0 {
                trail
                    .saved
                    .push((count, states[0].map(|value| value.lane(0))));
                trail.gains.clear();
            }
            let row = self.row(count);
            let (gap, weight) = (self.distance(last, times[row]), self.weight(row));
            last = times[row];
            for (group, state) in states.iter_mut().enumerate() {
                state.predict(gap, ratios[group]);
                let value = self.value::<L, MIXED>(response, count, gap > 0.0, &mixes[group]);
                let gain = state.update(value, weight);
                if SMOOTH && group == 0 {
                    trail.gains.push(gain.first_lane());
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
                ends.push(state.map(|value| value.lane(lane)));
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
        (first, gains): (usize, &[Gain<f64>]),
        pull: &mut [f64; 2],
        later: &mut f64,
        values: &mut [f64],
    ) {
        let (times, offset, [mut level, mut slope]) = (self.cubic.times, self.rows().start, *pull);
        for (count, gain) in (first..first + gains.len()).zip(gains).rev() {
            let row = self.row(count);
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
            mut trail,
            mut pull,
            values,
        } = self;
        let (zero, times, rows) = (Register::zero(simd), half.cubic.times, half.rows());
        let (ratio, mut later) = (zero.splat(1.0 / lambda), times[half.row(rows.len() - 1)]);
        pull[1] += half.last_gap() * pull[0];
        for &(first, saved) in trail.saved.iter().rev() {
            if trail.gains.is_empty() {
                let mut state = saved.map(
                    #[inline(always)]
                    |value| zero.splat(value),
                );
                for count in first..first + BLOCK {
                    let row = half.row(count);
                    state.predict(half.distance(times[half.row(count - 1)], times[row]), ratio);
                    let gain = state.update(zero.splat(values[row - rows.start]), half.weight(row));
                    trail.gains.push(gain.first_lane());
                }
            }
            half.unwind((first, &trail.gains), &mut pull, &mut later, values);
            trail.gains.clear();
        }
        half.unwind((0, &trail.head), &mut pull, &mut later, values);
    }
}

/// The forward pass over one half.
pub struct HalfPass<'a> {
    pub half: Half<'a>,
    pub response: &'a [f64],
    pub lanes: &'a [Lane],
    pub smooth: bool,
}

impl WithSimd for HalfPass<'_> {
    type Output = (Vec<State<f64>>, Trail);

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let (half, zero, width) = (self.half, Register::zero(simd), Register::<S>::WIDTH);
        let mut ends = Vec::with_capacity(self.lanes.len());
        let mut trail = Trail::default();
        if self.smooth {
            trail.gains.reserve(half.rows().len().min(BLOCK));
        }
        let groups = if self.lanes.len().div_ceil(width) == 3 && !self.smooth {
            3
        } else {
            2
        };
        for lanes in self.lanes.chunks(groups * width) {
            let mixed = lanes.iter().any(|lane| lane.response != 1.0);
            // Only the first lanes leave a trail that is kept.
            let own = if ends.is_empty() {
                &mut trail
            } else {
                &mut Trail::default()
            };
            let (input, output) = ((self.response, lanes), (&mut ends, own));
            match lanes.len().div_ceil(width) {
                1 if self.smooth && !mixed => half.filter::<_, 1, true, false>(zero, input, output),
                _ if self.smooth => half.filter::<_, 2, true, true>(zero, input, output),
                1 => half.filter::<_, 1, false, false>(zero, input, output),
                2 => half.filter::<_, 2, false, false>(zero, input, output),
                _ => half.filter::<_, 3, false, false>(zero, input, output),
            }
        }
        (ends, trail)
    }
}
