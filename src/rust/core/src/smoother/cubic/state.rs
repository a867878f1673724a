//! The covariance filter for the level and the slope of a cubic spline, in units of sigma^2.
//!
//! It carries the determinant of the covariance too, which leaves the covariance's updates without
//! a subtraction. The diffuse start is in closed form. A row costs one division.

use crate::smoother::lanes::{Lanes, LogProduct};
use std::f64::consts::LN_2;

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
    pub fn first_lane(&self) -> Gain<f64> {
        Gain {
            residual: self.residual.lane(0),
            level: self.level.lane(0),
            retained: self.retained.lane(0),
            slope: self.slope.lane(0),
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
    pub fn predict(&mut self, gap: f64, ratio: L) {
        let (step, square) = (ratio.splat(gap), ratio.splat(gap * gap * (1.0 / 3.0)));
        let (noise, shrinkage) = (ratio * step, self.shrinkage);
        let level_noise = noise * square;
        let growth = self.level_variance.plus(step, self.covariance);
        let covariance = self.covariance.plus(step, self.slope_variance);
        let determinant = self
            .determinant
            .plus(noise, growth.plus(square, self.slope_variance));
        self.determinant = (level_noise * noise * ratio.splat(0.25)).plus(shrinkage, determinant);
        self.level_variance = level_noise.plus(shrinkage, growth.plus(step, covariance));
        self.covariance = (noise * ratio.splat(0.5 * gap)).plus(shrinkage, covariance);
        self.slope_variance = noise.plus(shrinkage, self.slope_variance);
        self.level = self.level.plus(step, self.slope);
    }

    #[inline(always)]
    pub fn update(&mut self, value: L, weight: f64) -> Gain<L> {
        let (one, weight) = (value.splat(1.0), value.splat(weight));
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

impl<L: Copy> State<L> {
    #[inline(always)]
    pub fn map<T>(&self, convert: impl Fn(L) -> T) -> State<T> {
        State {
            level: convert(self.level),
            slope: convert(self.slope),
            level_variance: convert(self.level_variance),
            covariance: convert(self.covariance),
            slope_variance: convert(self.slope_variance),
            determinant: convert(self.determinant),
            shrinkage: convert(self.shrinkage),
            rss: convert(self.rss),
            product: LogProduct {
                mantissa: convert(self.product.mantissa),
                exponent: convert(self.product.exponent),
            },
        }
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

/// Both states are predictions. The second filter's slope has the opposite sign.
pub fn meet((left, right): (&State<f64>, &State<f64>)) -> Meeting {
    let determinant = left.determinant
        + right.determinant
        + left.level_variance * right.slope_variance
        + left.slope_variance * right.level_variance
        + 2.0 * left.covariance * right.covariance;
    let (level, slope) = (right.level - left.level, -right.slope - left.slope);
    let covariance = left.covariance - right.covariance;
    let pull = [
        (left.slope_variance + right.slope_variance) * level - covariance * slope,
        (left.level_variance + right.level_variance) * slope - covariance * level,
    ]
    .map(|value| value / determinant);
    Meeting {
        rss: left.rss + right.rss + level * pull[0] + slope * pull[1],
        log_determinant: (determinant * left.product.mantissa * right.product.mantissa).ln()
            + LN_2 * (left.product.exponent + right.product.exponent),
        pull,
    }
}
