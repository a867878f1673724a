//! The covariance filter for the level and the slope of a cubic spline, in units of sigma^2.
//!
//! It carries the determinant of the covariance too, which leaves the covariance's updates without
//! a subtraction. The diffuse start is in closed form. A row costs one division.

use crate::smoother::lanes::{Lanes, LogProduct};

#[derive(Clone, Copy)]
pub struct State<L> {
    level: L,
    slope: L,
    level_variance: L,
    covariance: L,
    slope_variance: L,
    determinant: L,
    /// After an update, the four above have yet to be multiplied by this. Leaving that to the
    /// prediction lets most of its arithmetic overlap the division.
    shrinkage: L,
    rss: L,
    /// Of the innovations' variances times their weights.
    pub product: LogProduct<L>,
}

/// What the backward pass needs of a row.
#[derive(Clone, Copy)]
pub struct Gain<L> {
    /// The row's value less the filtered level.
    pub residual: L,
    /// One minus the gain of the level.
    pub retained: L,
    /// The filtered level's covariances with the level and the slope.
    pub level: L,
    pub slope: L,
}

impl<L: Lanes> Gain<L> {
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> Gain<f64> {
        Gain {
            residual: self.residual.lane(lane),
            level: self.level.lane(lane),
            retained: self.retained.lane(lane),
            slope: self.slope.lane(lane),
        }
    }
}

/// The rows at the first time, which say nothing about the slope.
#[derive(Clone, Copy)]
pub struct FirstKnot<L> {
    pub weight: f64,
    pub mean: L,
    pub rss: L,
}

impl<L: Lanes> FirstKnot<L> {
    #[inline(always)]
    pub fn update(&mut self, value: L, weight: f64) -> Gain<L> {
        let retained = value.splat(self.weight / (self.weight + weight));
        let innovation = value - self.mean;
        let score = value.splat(weight) * innovation * retained;
        self.weight += weight;
        self.mean = value.minus(innovation, retained);
        self.rss = self.rss.plus(innovation, score);
        Gain {
            residual: innovation * retained,
            retained,
            level: value.splat(1.0 / self.weight),
            slope: value.splat(0.0),
        }
    }
}

impl<L: Lanes> State<L> {
    /// After the first row of the second knot, which fixes the slope.
    #[inline(always)]
    pub fn start(first: FirstKnot<L>, value: L, weight: f64, gap: f64, ratio: L) -> Self {
        let (variance, steepness) = (value.splat(1.0 / weight), value.splat(1.0 / gap));
        let earlier = value.splat(1.0 / first.weight) * steepness * steepness;
        let earlier = earlier.plus(ratio, value.splat(gap * (1.0 / 3.0)));
        Self {
            level: value,
            slope: (value - first.mean) * steepness,
            level_variance: variance,
            covariance: variance * steepness,
            slope_variance: earlier.plus(variance * steepness, steepness),
            determinant: earlier * variance,
            shrinkage: value.splat(1.0),
            rss: first.rss,
            product: LogProduct::new(value.splat(first.weight * weight * gap * gap)),
        }
    }

    /// `ratio` is 1 / lambda.
    #[inline(always)]
    pub fn predict(&mut self, step: L, ratio: L) {
        let square = step * step * ratio.splat(1.0 / 3.0);
        let (noise, shrinkage) = (ratio * step, self.shrinkage);
        let level_noise = noise * square;
        let growth = self.level_variance.plus(step, self.covariance);
        let covariance = self.covariance.plus(step, self.slope_variance);
        let determinant = self
            .determinant
            .plus(noise, growth.plus(square, self.slope_variance));
        self.determinant = (level_noise * noise * ratio.splat(0.25)).plus(shrinkage, determinant);
        self.level_variance = level_noise.plus(shrinkage, growth.plus(step, covariance));
        self.covariance = (noise * (ratio.splat(0.5) * step)).plus(shrinkage, covariance);
        self.slope_variance = noise.plus(shrinkage, self.slope_variance);
        self.level = self.level.plus(step, self.slope);
    }

    #[inline(always)]
    pub fn update(&mut self, value: L, weight: L) -> Gain<L> {
        let one = value.splat(1.0);
        let variance = one.plus(weight, self.level_variance);
        let retained = one / variance;
        let innovation = value - self.level;
        let precision = weight * retained;
        let score = precision * innovation;
        self.level = value.minus(innovation, retained);
        self.slope = self.slope.plus(self.covariance, score);
        self.rss = self.rss.plus(innovation, score);
        self.product.mantissa = self.product.mantissa * variance;
        self.slope_variance = self.slope_variance.plus(weight, self.determinant);
        self.shrinkage = retained;
        Gain {
            residual: innovation * retained,
            retained,
            level: retained * self.level_variance,
            slope: retained * self.covariance,
        }
    }
}

impl<T: Copy> State<T> {
    /// Each number is what `convert` makes of a function that reads it from a state.
    #[inline(always)]
    fn build<L>(convert: impl Fn(fn(&Self) -> T) -> L) -> State<L> {
        State {
            level: convert(|state| state.level),
            slope: convert(|state| state.slope),
            level_variance: convert(|state| state.level_variance),
            covariance: convert(|state| state.covariance),
            slope_variance: convert(|state| state.slope_variance),
            determinant: convert(|state| state.determinant),
            shrinkage: convert(|state| state.shrinkage),
            rss: convert(|state| state.rss),
            product: LogProduct {
                mantissa: convert(|state| state.product.mantissa),
                exponent: convert(|state| state.product.exponent),
            },
        }
    }
}

impl<L: Lanes> State<L> {
    #[inline(always)]
    pub fn first_lane(&self) -> State<f64> {
        Self::build(
            #[inline(always)]
            |read| read(self).lane(0),
        )
    }

    /// From the state of each lane.
    #[inline(always)]
    pub fn gather(zero: L, own: impl Fn(usize) -> State<f64>) -> Self {
        State::build(
            #[inline(always)]
            |read| zero.gather(|lane| read(&own(lane))),
        )
    }
}

/// The two filters together.
pub struct Meeting {
    pub rss: f64,
    /// log|V| + log|X'V^-1 X| + sum log w
    pub log_determinant: f64,
    /// The difference between their states, divided by its covariance.
    pub(super) pull: [f64; 2],
}

/// Adds the meetings of the first `count` lanes. Both states are predictions. The second filter's
/// slope has the opposite sign.
#[inline(always)]
pub fn meet<L: Lanes>(left: &State<L>, right: &State<L>, count: usize, into: &mut Vec<Meeting>) {
    let determinant = left.determinant
        + right.determinant
        + left.level_variance * right.slope_variance
        + left.slope_variance * right.level_variance
        + (left.covariance + left.covariance) * right.covariance;
    let level = right.level - left.level;
    let slope = level.splat(0.0) - right.slope - left.slope;
    let covariance = left.covariance - right.covariance;
    let pull = [
        ((left.slope_variance + right.slope_variance) * level - covariance * slope) / determinant,
        ((left.level_variance + right.level_variance) * slope - covariance * level) / determinant,
    ];
    let rss = left.rss + right.rss + level * pull[0] + slope * pull[1];
    let product = LogProduct {
        mantissa: determinant * left.product.mantissa * right.product.mantissa,
        exponent: left.product.exponent + right.product.exponent,
    };
    into.extend((0..count).map(|lane| Meeting {
        rss: rss.lane(lane),
        log_determinant: product.ln(lane),
        pull: [pull[0].lane(lane), pull[1].lane(lane)],
    }));
}
