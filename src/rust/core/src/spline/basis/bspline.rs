//! B-splines of degree `p` on any knots, by the recurrence of de Boor (1972).
//!
//! `n` intervals carry `n + p` functions, of which numbers `i` to `i + p` are non-zero on
//! interval `i`. Function `j` lives on `t[j]..t[j + p + 1]`, where `t` is the knots, in internal
//! units, with `p` more at each end. Evaluation costs `O(p^2)` a point, with no division.

use super::{frame, Intervals, LocalBasis};
use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::numeric::simd::{vectorised, Element};

pub const MAX_DEGREE: usize = 15;

/// Where the knots beyond the range go. This changes the functions, but not their span.
#[derive(Clone, Copy, PartialEq)]
pub enum Padding {
    /// On the end knots, which is best conditioned.
    Repeated,
    /// At the end spacing, as in Eilers and Marx (1996).
    Spaced,
    /// One period on, so that function `j + n` is function `j` shifted by a period.
    Periodic,
}

/// What a curve does beyond the end knots.
#[derive(Clone, Copy, PartialEq)]
pub enum Beyond {
    /// It follows its Taylor polynomial of this degree.
    Taylor(usize),
    Wrap,
}

#[derive(Clone)]
pub struct BSplines {
    intervals: Intervals,
    pub degree: usize,
    pub padding: Padding,
    pub beyond: Beyond,
    /// Whether `t` is equally spaced.
    pub uniform: bool,
    /// Internal units are `(x - origin) * factor`.
    origin: f64,
    pub factor: f64,
    t: Vec<f64>,
    /// `1 / (t[j + l] - t[j])` at `j * p + l - 1`.
    reciprocals: Vec<f64>,
    /// For cubics on few and fairly even knots, the Taylor coefficients of the four functions at
    /// the start of each interval; otherwise empty.
    cubics: Vec<[[f64; 4]; 4]>,
    /// With those, their values at the last knot.
    at_end: [f64; 4],
}

/// Whether the knots are equally spaced but for rounding.
fn equally_spaced(knots: &[f64]) -> bool {
    let (low, high) = (knots[0], knots[knots.len() - 1]);
    let step = (high - low) / (knots.len() - 1) as f64;
    let slack = 4.0 * f64::EPSILON * low.abs().max(high.abs()) + 1e-10 * step;
    let mut knots = knots.iter().enumerate();
    knots.all(|(i, knot)| (knot - low - step * i as f64).abs() <= slack)
}

fn pad(inner: &[f64], degree: usize, padding: Padding) -> Vec<f64> {
    let n = inner.len() as isize - 1;
    let at = |i: isize| inner[i as usize];
    let knot = |i: isize| match padding {
        _ if (0..=n).contains(&i) => at(i),
        Padding::Repeated => at(i.clamp(0, n)),
        Padding::Spaced if i < 0 => at(0) + i as f64 * (at(1) - at(0)),
        Padding::Spaced => at(n) + (i - n) as f64 * (at(n) - at(n - 1)),
        Padding::Periodic => at(i.rem_euclid(n)) + i.div_euclid(n) as f64 * (at(n) - at(0)),
    };
    (-(degree as isize)..=n + degree as isize)
        .map(knot)
        .collect()
}

impl BSplines {
    pub fn new(knots: &[f64], degree: usize, padding: Padding, beyond: Beyond) -> Result<Self> {
        if degree > MAX_DEGREE {
            return Err(Error::Limit(format!(
                "The degree is {degree}, but the limit is {MAX_DEGREE}."
            )));
        }
        let intervals = Intervals::new(knots)?;
        let (low, high) = intervals.ends();
        let range = high - low;
        let uniform = padding != Padding::Repeated && equally_spaced(knots);
        let (origin, factor, inner): (f64, f64, Vec<f64>) = if uniform {
            let steps = (0..knots.len()).map(|i| i as f64).collect();
            (low, intervals.count() as f64 / range, steps)
        } else {
            // Both operations are exact, so nearly tied knots keep their gaps.
            let origin = if low.abs() > 2.0 * range { low } else { 0.0 };
            let factor = (-range.log2().round()).exp2();
            let scaled = knots.iter().map(|knot| (knot - origin) * factor);
            (origin, factor, scaled.collect())
        };
        let t = pad(&inner, degree, padding);
        let mut reciprocals = Vec::with_capacity(t.len() * degree);
        for window in t.windows(degree + 1) {
            reciprocals.extend(window[1..].iter().map(|knot| 1.0 / (knot - window[0])));
        }
        let mut splines = Self {
            cubics: Vec::new(),
            at_end: [0.0; 4],
            intervals,
            degree,
            padding,
            beyond,
            uniform,
            origin,
            factor,
            t,
            reciprocals,
        };
        // Horner's rule is three times as quick as the recurrence, but its errors are absolute.
        // Those matter only beside the huge coefficients of a very long interval.
        let gaps: Vec<f64> = inner.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let (shortest, longest) = crate::numeric::sort::extremes(&gaps);
        if degree == 3
            && gaps.len() <= 2000
            && longest <= 100.0 * shortest
            && factor.powi(3).is_normal()
        {
            splines.cubics = (0..gaps.len()).map(|i| splines.taylor_cubics(i)).collect();
            let mut at_end = [0.0; 4];
            splines.extrapolate(high, gaps.len() - 1, 0, &mut at_end);
            splines.at_end = at_end;
        }
        Ok(splines)
    }

    fn taylor_cubics(&self, interval: usize) -> [[f64; 4]; 4] {
        let mut scale = 1.0;
        std::array::from_fn(|deriv| {
            let mut values = [0.0; 4];
            self.recur(3, interval, (self.t[interval + 3], 0.0), deriv, &mut values);
            let coefficients = values.map(|value| value * scale);
            scale /= self.factor * (deriv + 1) as f64;
            coefficients
        })
    }

    #[inline(always)]
    fn fill_cubics(&self, x: &[f64], first: &[u32], values: &mut [f64]) {
        let ((low, high), place) = (self.intervals.ends(), self.placement());
        for ((&x, &first), values) in x.iter().zip(first).zip(values.chunks_exact_mut(4)) {
            let (x, first) = (place(x), first as usize);
            if low <= x && x < high {
                let (u, [a, b, c, d]) = (self.scaled(x) - self.t[first + 3], self.cubics[first]);
                values.copy_from_slice(&a.plus(u, b.plus(u, c.plus(u, d))));
            } else if x == high {
                values.copy_from_slice(&self.at_end);
            } else {
                self.extrapolate(x, first, 0, values);
            }
        }
    }

    /// On equally spaced knots the interval is the whole part of the scaled `x`. False if any `x` is
    /// so near a knot that rounding could matter, or outside them.
    #[inline(always)]
    fn locate_evenly(&self, x: &[f64], first: &mut [u32]) -> bool {
        // Adding this leaves the nearest integer in the low bits.
        const SHIFT: f64 = 1.5 / f64::EPSILON;
        let (low, high) = self.intervals.ends();
        let margin = 1e-8 + 16.0 * f64::EPSILON * low.abs().max(high.abs()) * self.factor;
        let mut clear = true;
        for (&x, first) in x.iter().zip(first) {
            let position = self.scaled(x) - 0.5;
            let rounded = position + SHIFT;
            *first = rounded.to_bits() as u32;
            clear &= ((rounded - SHIFT - position).abs() < 0.5 - margin) & (low < x) & (x < high);
        }
        clear
    }

    pub(crate) fn intervals(&self) -> &Intervals {
        &self.intervals
    }

    /// The knots of the range, in internal units.
    pub fn scaled_knots(&self) -> &[f64] {
        &self.t[self.degree..self.t.len() - self.degree]
    }

    #[inline(always)]
    pub fn scaled(&self, x: f64) -> f64 {
        (x - self.origin) * self.factor
    }

    /// The knots at which the blossom of a polynomial piece equals coefficient `j`.
    pub fn blossom_knots(&self, j: usize) -> &[f64] {
        &self.t[j + 1..=j + self.degree]
    }

    /// The `deriv`-th derivatives, in the user's units, of the B-splines of degree
    /// `values.len() - 1` as polynomials on `interval`, at `anchor + offset` in internal units.
    #[inline(always)]
    fn recur(&self, p: usize, interval: usize, at: (f64, f64), deriv: usize, values: &mut [f64]) {
        let (anchor, offset) = at;
        let t = &self.t[interval + 1..][..2 * p];
        let reciprocals = &self.reciprocals[(interval + 1) * p..][..p * p];
        let top = values.len() - 1;
        values[0] = 1.0;
        for level in 1..top + 1 {
            let mut carried = 0.0;
            for r in 0..level {
                let j = p + r - level;
                let share = values[r] * reciprocals[j * p + level - 1];
                let (falling, rising) = if level + deriv > top {
                    (-(level as f64) * self.factor, level as f64 * self.factor)
                } else {
                    ((t[p + r] - anchor) - offset, offset - (t[j] - anchor))
                };
                values[r] = carried + falling * share;
                carried = rising * share;
            }
            values[level] = carried;
        }
    }

    /// As `recur`, for any length up to `p + 1` and any derivative.
    pub fn piece(&self, interval: usize, at: (f64, f64), deriv: usize, values: &mut [f64]) {
        if deriv >= values.len() {
            return values.fill(0.0);
        }
        self.recur(self.degree, interval, at, deriv, values);
    }

    #[cold]
    fn extrapolate(&self, x: f64, interval: usize, deriv: usize, values: &mut [f64]) {
        let (low, high) = self.intervals.ends();
        let end = x.clamp(low, high);
        let degree = match self.beyond {
            Beyond::Taylor(degree) => degree,
            Beyond::Wrap => deriv,
        };
        let term = &mut [0.0; MAX_DEGREE + 1][..values.len()];
        let mut weight = 1.0;
        values.fill(0.0);
        for order in deriv..=degree {
            self.piece(interval, (self.scaled(end), 0.0), order, term);
            for (value, term) in values.iter_mut().zip(&*term) {
                *value += weight * term;
            }
            weight *= (x - end) / (order - deriv + 1) as f64;
        }
    }

    /// `x`, moved into the range by whole periods if the curve wraps.
    #[inline(always)]
    fn placement(&self) -> impl Fn(f64) -> f64 {
        let (low, high) = self.intervals.ends();
        let (wraps, period) = (self.beyond == Beyond::Wrap, high - low);
        let frequency = 1.0 / period;
        move |x| {
            if !wraps || (low <= x && x < high) {
                return x;
            }
            let turns = ((x - low) * frequency) as i64 as f64 - f64::from(u8::from(x < low));
            x - turns * period
        }
    }

    #[inline(always)]
    fn fill(&self, p: usize, x: &[f64], first: &[u32], deriv: usize, values: &mut [f64]) {
        let (low, high) = self.intervals.ends();
        let place = self.placement();
        for ((&x, &first), values) in x.iter().zip(first).zip(values.chunks_exact_mut(p + 1)) {
            let x = place(x);
            if low <= x && x <= high {
                self.recur(p, first as usize, (0.0, self.scaled(x)), deriv, values);
            } else {
                self.extrapolate(x, first as usize, deriv, values);
            }
        }
    }

    /// The map from a spline's coefficients to those of its `order`-th derivative, in internal
    /// units. Row `j` involves coefficients `j` to `j + order`.
    pub fn derivative_map(&self, order: usize) -> SparseRows {
        let (p, size) = (self.degree, self.size());
        let mut map = SparseRows::new(size);
        for j in 0..size - order {
            let mut row = [0.0; MAX_DEGREE + 1];
            row[0] = 1.0;
            for step in (1..=order).rev() {
                let level = p + 1 - step;
                for i in (0..=order - step).rev() {
                    let reciprocal = self.reciprocals[(j + i + step) * p + level - 1];
                    let share = row[i] * level as f64 * reciprocal;
                    row[i] = -share;
                    row[i + 1] += share;
                }
            }
            map.push_row((j..).zip(row));
        }
        map
    }

    /// The coefficients of `((x - centre) / scale)^power`, by Marsden's identity.
    pub fn monomial(&self, centre: f64, scale: f64, power: usize) -> Vec<f64> {
        let (centre, shrink) = (self.scaled(centre), 1.0 / (scale * self.factor));
        let symmetric_sum = |arguments: &mut dyn Iterator<Item = f64>| {
            let mut sums = [0.0; MAX_DEGREE + 1];
            sums[0] = 1.0;
            for argument in arguments {
                (0..power)
                    .rev()
                    .for_each(|k| sums[k + 1] += argument * sums[k]);
            }
            sums[power]
        };
        let terms = symmetric_sum(&mut std::iter::repeat_n(1.0, self.degree));
        let coefficient = |j| {
            let knots = self.blossom_knots(j).iter();
            symmetric_sum(&mut knots.map(|knot| (knot - centre) * shrink)) / terms
        };
        (0..self.size()).map(coefficient).collect()
    }

    pub fn frame(&self) -> (f64, f64) {
        frame(self.intervals.knots())
    }

    /// The coefficients of a power of x, with the range mapped into [-1, 1].
    pub fn unit_monomial(&self, power: usize) -> Vec<f64> {
        let (centre, scale) = self.frame();
        self.monomial(centre, scale, power)
    }
}

impl LocalBasis for BSplines {
    fn size(&self) -> usize {
        self.intervals.count() + self.degree
    }

    fn width(&self) -> usize {
        self.degree + 1
    }

    fn locate(&self, x: &[f64], first: &mut [u32]) {
        let place = self.placement();
        if self.uniform
            && vectorised(
                #[inline(always)]
                || self.locate_evenly(x, first),
            )
        {
            return;
        }
        for (&x, first) in x.iter().zip(first) {
            *first = self.intervals.find(place(x)) as u32;
        }
    }

    fn evaluate(&self, x: &[f64], first: &[u32], deriv: usize, values: &mut [f64]) {
        // Constant arguments unroll the recurrence for the usual degrees.
        match (self.degree, deriv) {
            (1, 0) => self.fill(1, x, first, 0, values),
            (2, 0) => self.fill(2, x, first, 0, values),
            (3, 0) if !self.cubics.is_empty() => vectorised(
                #[inline(always)]
                || self.fill_cubics(x, first, values),
            ),
            (3, 0) => self.fill(3, x, first, 0, values),
            (5, 0) => self.fill(5, x, first, 0, values),
            (p, _) if deriv > p => values.fill(0.0),
            (p, _) => self.fill(p, x, first, deriv, values),
        }
    }
}
