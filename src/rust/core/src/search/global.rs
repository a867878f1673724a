//! The global minimum over t = log lambda of a rising function plus a falling one.
//!
//! Values at the ends of an interval bound the sum inside it from below. Intervals that could hold
//! something better than the best so far are split until they are narrower than any feature of the
//! functions. Each promising dip is then located on a polynomial through nearby values, and
//! compared with the two limits. Points go to the objective in batches, to fill its SIMD lanes.

use super::scan::{Sample, Scan};
use super::Guide;
use crate::error::Result;
use crate::numeric::runtime::check_interrupt;

/// Both functions are sums of terms that change over several units of t.
const RESOLUTION: f64 = 1.5;
const FIRST_POINTS: usize = 14;
/// The number and the spacing of the points that locate a minimum to about 1e-7.
const WIDE: (usize, f64) = (8, 0.2);
const NARROW: (usize, f64) = (4, 0.02);

#[derive(Clone, Copy, Debug)]
pub struct Dip {
    pub lambda: f64,
    pub value: f64,
}

/// The position, counted in points, and the value of the least point of the polynomial through
/// equally spaced values; `None` if it lies beyond them.
fn interpolated_minimum(samples: &[Sample]) -> Option<(f64, f64)> {
    let count = samples.len();
    let mut differences = [0.0; WIDE.0];
    for (difference, sample) in differences.iter_mut().zip(samples) {
        *difference = sample.value();
    }
    let least = (0..count).min_by(|&a, &b| differences[a].total_cmp(&differences[b]))?;
    for order in 1..count {
        let share = 1.0 / order as f64;
        for i in (order..count).rev() {
            differences[i] = (differences[i] - differences[i - 1]) * share;
        }
    }
    let mut position = least as f64;
    for _ in 0..20 {
        let (mut value, mut slope, mut curvature) = (0.0, 0.0, 0.0);
        for i in (0..count).rev() {
            let offset = position - i as f64;
            curvature = curvature * offset + 2.0 * slope;
            slope = slope * offset + value;
            value = value * offset + differences[i];
        }
        let step = (slope / curvature.abs()).clamp(-1.0, 1.0);
        position -= step;
        if !(0.0..=(count - 1) as f64).contains(&position) {
            break;
        }
        if step.abs() < 1e-6 {
            return Some((position, value));
        }
    }
    None
}

fn stencil(centre: f64, (count, spacing): (usize, f64)) -> impl Iterator<Item = f64> {
    let (first, ratio) = (centre - 0.5 * (count - 1) as f64 * spacing, spacing.exp());
    let mut next = first.exp();
    (0..count).map(move |_| {
        let lambda = next;
        next *= ratio;
        lambda
    })
}

type Samples<'a> = dyn Fn(&[f64]) -> Result<Vec<Sample>> + 'a;

pub struct Search<'a> {
    function: &'a Samples<'a>,
    range: (f64, f64),
    /// In order, from the limit at zero to that at infinity.
    pub(super) scan: Scan,
    /// Intervals that start here or later are not split.
    settled: f64,
    /// Whether the function has a finite limit at zero.
    levels_off: bool,
    /// Whether the function is a restricted deviance with sigma profiled out.
    pub(super) profiled: bool,
    /// Whether the parabola through three samples locates a dip well enough.
    pub(super) rough: bool,
}

impl<'a> Search<'a> {
    pub fn new(function: &'a Samples<'a>, (low, high): (f64, f64)) -> Self {
        Self {
            function,
            range: (low.ln(), high.ln()),
            scan: Scan {
                samples: Vec::with_capacity(2 * FIRST_POINTS + 4),
            },
            settled: high.ln() - 1e-6,
            levels_off: true,
            profiled: false,
            rough: false,
        }
    }

    fn dips(&self, allow_zero: bool) -> impl Iterator<Item = usize> + '_ {
        let first = usize::from(!(allow_zero && self.levels_off));
        self.scan.dips().filter(move |&dip| dip >= first)
    }

    fn best(&self, allow_zero: bool) -> f64 {
        let lowest = self.scan.lowest(self.dips(allow_zero));
        lowest.map_or(f64::INFINITY, |sample| sample.value())
    }

    /// Whether a value below `level` is ruled out after the sample `index`. The curved bound costs
    /// as much as a pass over a thousand rows, so on fewer the interval is sampled instead.
    fn excludes(&self, index: usize, level: f64) -> bool {
        let from = &self.scan.samples[index];
        from.bound(&self.scan.samples[index + 1]) >= level
            || (self.profiled && from.steepest > 1000.0 && self.scan.curved_bound(index) >= level)
    }

    /// Splits intervals until none that is wide can hide a better value.
    fn branch(&mut self, allow_zero: bool) -> Result<()> {
        for _ in 0..40 {
            let (best, mut lambdas) = (self.best(allow_zero), Vec::with_capacity(24));
            for (index, pair) in self.scan.samples.windows(2).enumerate() {
                let (from, to) = (pair[0].position, pair[1].position.min(self.range.1));
                if from >= self.settled || self.excludes(index, best - 1e-5) {
                    continue;
                }
                if from < self.range.0 - 1e-6 {
                    lambdas.extend((to > self.range.0 + 1e-6).then(|| self.range.0.exp()));
                    continue;
                }
                let parts = ((to - from) / RESOLUTION).ceil().min(3.0) as usize;
                let width = (to - from) / parts as f64;
                lambdas.extend((1..parts).map(|part| (from + part as f64 * width).exp()));
            }
            if lambdas.is_empty() {
                break;
            }
            let samples = (self.function)(&lambdas)?;
            self.scan.add(&samples);
        }
        Ok(())
    }

    /// Walks downhill from `centre` to a minimum, unless that leads out of the range.
    fn descend(&self, mut centre: f64) -> Result<Option<Dip>> {
        for _ in 0..20 {
            let samples = (self.function)(&stencil(centre, WIDE).collect::<Vec<_>>())?;
            let (first, last) = (samples[0], samples[WIDE.0 - 1]);
            if let Some((offset, value)) = interpolated_minimum(&samples) {
                centre = first.position + offset * WIDE.1;
                if (offset - 3.5).abs() < 2.5 {
                    let lambda = centre.exp();
                    return Ok(Some(Dip { lambda, value }));
                }
            } else {
                centre += (first.value() - last.value()).signum() * 5.0 * WIDE.1;
            }
            if !(self.range.0..self.range.1).contains(&centre) {
                break;
            }
        }
        Ok(None)
    }

    /// Locates the dips that could be best, and returns them with the best first.
    fn polish(&self, allow_zero: bool) -> Result<Vec<Dip>> {
        let (best, mut minima) = (self.best(allow_zero), Vec::new());
        for dip in self.dips(allow_zero) {
            let here = self.scan.samples[dip];
            if dip == 0 || here.position == f64::INFINITY {
                // A limit wins a tie, and infinity before zero.
                let (lambda, margin) = if dip == 0 {
                    (0.0, 1.0)
                } else {
                    (f64::INFINITY, 2.0)
                };
                let value = here.value() - margin * here.noise();
                minima.push(Dip { lambda, value });
                continue;
            }
            let sampled = Dip {
                lambda: here.position.exp(),
                value: here.value(),
            };
            let near = &self.scan.samples[dip - 1..];
            if self.scan.is_end(dip)
                || self.scan.is_ripple(dip)
                || near[0].bound(&here).min(here.bound(&near[2])) > best
            {
                minima.push(sampled);
            } else if self.rough {
                let (position, value) = self.scan.vertex(dip, RESOLUTION);
                minima.push(Dip {
                    lambda: position.exp(),
                    value,
                });
            } else {
                let found = self.descend(self.scan.vertex(dip, RESOLUTION).0)?;
                let found = found.filter(|found| found.value <= here.value() + 1e3 * here.noise());
                minima.push(found.unwrap_or(sampled));
            }
        }
        minima.sort_by(|a, b| a.value.total_cmp(&b.value));
        Ok(minima)
    }

    pub fn minima(&mut self, allow_zero: bool) -> Result<Vec<Dip>> {
        check_interrupt()?;
        let spacing = (self.range.1 - self.range.0) / (FIRST_POINTS - 1) as f64;
        let grid = stencil(0.5 * (self.range.0 + self.range.1), (FIRST_POINTS, spacing));
        let lambdas: Vec<f64> = grid.chain([0.0, f64::INFINITY]).collect();
        self.scan.samples.clear();
        let samples = (self.function)(&lambdas)?;
        self.scan.add(&samples);
        // Each replicate takes one from the slope of the falling part at zero. The sum then
        // never levels off, and its minimum is as far down as the replicates are close.
        let (limit, lowest) = (samples[FIRST_POINTS], samples[0]);
        let reach = lowest.position - limit.position;
        if reach > 1.0 && limit.falling - lowest.falling < (limit.steepest - 0.5) * reach {
            (self.levels_off, self.range.0) = (false, limit.position);
        }
        self.branch(allow_zero)?;
        self.polish(allow_zero)
    }

    pub fn minimise(mut self, allow_zero: bool) -> Result<f64> {
        let otherwise = if allow_zero { 0.0 } else { f64::INFINITY };
        let minima = self.minima(allow_zero)?;
        Ok(minima.first().map_or(otherwise, |best| best.lambda))
    }

    /// The same, given the minima of a guide. If it has a clear winner where it can be trusted,
    /// one batch usually locates the minimum and rules out everything rougher.
    pub fn follow(mut self, guessed: &[Dip], guide: &Guide) -> Result<f64> {
        let clear = guessed.first().filter(|best| {
            best.lambda > guide.trusted
                && guessed
                    .get(1)
                    .is_none_or(|next| next.value > best.value + 10.0)
        });
        let Some(guess) = clear else {
            return self.minimise(true);
        };
        let mut lambdas: Vec<f64> = stencil(guess.lambda.ln(), NARROW).collect();
        if guess.lambda.is_infinite() {
            lambdas = vec![guess.lambda];
        }
        let near = lambdas.len();
        lambdas.extend(guide.rough.iter().chain(&[guide.trusted, 0.0]));
        let samples = (self.function)(&lambdas)?;
        let found = match interpolated_minimum(&samples[..near]) {
            _ if guess.lambda.is_infinite() => None,
            Some((offset, value)) => Some(Dip {
                lambda: (samples[0].position + offset * NARROW.1).exp(),
                value,
            }),
            None => self.descend(guess.lambda.ln())?,
        };
        self.scan.add(&samples);
        // Close pairs of x put interpolation far below the guide's values. One batch bridges that.
        if self.scan.samples.len() > 1 && !self.excludes(0, self.best(true)) {
            let least = self.scan.samples[1].position;
            let bridge = [2.0, 4.0, 8.0, 16.0].map(|step| (least - step).max(self.range.0).exp());
            self.scan.add(&(self.function)(&bridge)?);
        }
        self.settled = guide.trusted.ln() - 1e-6;
        self.branch(true)?;
        let rough = self
            .scan
            .samples
            .iter()
            .filter(|sample| sample.position < self.settled + 1e-3);
        let rival = rough.map(Sample::value).fold(f64::INFINITY, f64::min);
        match found {
            Some(found) if found.value < rival - 10.0 && found.lambda > guide.trusted => {
                Ok(found.lambda)
            }
            None if guess.lambda.is_infinite() && samples[0].value() < rival - 10.0 => {
                Ok(guess.lambda)
            }
            _ => {
                self.settled = self.range.1 - 1e-6;
                self.minimise(true)
            }
        }
    }
}
