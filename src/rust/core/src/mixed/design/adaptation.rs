//! A smoothness that varies along x: `log lambda(x) = log lambda + g(x)`.
//!
//! `g` is Brownian motion less its mean, in the first terms of its expansion
//!
//! ```text
//! g(x) = sum_j z_j cos(j pi u(x)) / j,        z_j ~ N(0, spread^2),
//! ```
//!
//! where `u` goes from zero to one over the data. It is the mean of the share of the range and the
//! share of the distinct x, so `g` can follow both a crowded end and a sparse tail. On a periodic
//! curve the waves are the sines and cosines that repeat.

use nalgebra::{Complex, DMatrix};
use std::f64::consts::PI;

pub struct Adaptation {
    /// Equally spaced quantiles of the distinct x, or the two ends of a period.
    quantiles: Vec<f64>,
    periodic: bool,
    /// Each wave at each row of the penalty's root.
    pub waves: DMatrix<f64>,
}

impl Adaptation {
    /// For `count` waves, and a root whose rows act at the x in `places`.
    pub fn new(quantiles: &[f64], periodic: bool, count: usize, places: &[f64]) -> Self {
        let mut all = Self {
            quantiles: quantiles.to_vec(),
            periodic,
            waves: DMatrix::zeros(0, count),
        };
        let values = places.iter().flat_map(|&x| all.waves_at(x).take(count));
        all.waves = DMatrix::from_row_iterator(places.len(), count, values);
        all
    }

    pub fn count(&self) -> usize {
        self.waves.ncols()
    }

    /// `u(x)`. Beyond the data it stays at its value at their end.
    fn share(&self, x: f64) -> f64 {
        let (breaks, last) = (&self.quantiles, self.quantiles.len() - 1);
        let linear = (x - breaks[0]) / (breaks[last] - breaks[0]);
        if self.periodic {
            return linear;
        }
        let below = breaks[1..last].partition_point(|&other| other <= x);
        let within = (x - breaks[below]) / (breaks[below + 1] - breaks[below]);
        (0.5 * (linear + (below as f64 + within) / last as f64)).clamp(0.0, 1.0)
    }

    fn waves_at(&self, x: f64) -> impl Iterator<Item = f64> + '_ {
        let step = if self.periodic { 2.0 } else { 1.0 };
        let turn = Complex::from_polar(1.0, step * PI * self.share(x));
        let turns = std::iter::successors(Some(turn), move |last| Some(last * turn));
        turns.zip(1..).flat_map(move |(turn, j)| {
            let parts = [turn.re, turn.im].map(|part| part / (step * f64::from(j)));
            parts.into_iter().take(step as usize)
        })
    }

    /// `exp(-g / 2)` at each x, for `shapes` that start with `z`. `None` if it is one throughout.
    pub fn scales(&self, shapes: &[f64], x: &[f64]) -> Option<Vec<f64>> {
        let z = &shapes[..self.count()];
        let g = |x: f64| -> f64 { self.waves_at(x).zip(z).map(|(wave, z)| wave * z).sum() };
        let varies = z.iter().any(|&z| z != 0.0);
        varies.then(|| x.iter().map(|&x| (-0.5 * g(x)).exp()).collect())
    }
}
