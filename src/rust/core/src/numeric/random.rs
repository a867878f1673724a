//! A small random number generator (SplitMix64), for simulations too long to draw in R.
//!
//! Callers take the seed from R's own stream, so that `set.seed()` governs the result.

use super::runtime;
use super::runtime::{require_memory, FEWER_RESULTS};
use crate::error::Result;
use std::sync::LazyLock;

/// The normal density is covered by this many layers of equal `AREA`; the lowest has the tail.
const LAYERS: usize = 256;
const TAIL: f64 = 3.654_152_885_361_009;
const AREA: f64 = 4.928_673_233_99e-3;

fn bell(x: f64) -> f64 {
    (-0.5 * x * x).exp()
}

/// The half-width of each layer, from the lowest up.
static EDGES: LazyLock<[f64; LAYERS + 1]> = LazyLock::new(|| {
    let mut edges = [0.0; LAYERS + 1];
    (edges[0], edges[1]) = (AREA / bell(TAIL), TAIL);
    for layer in 2..LAYERS {
        let below = edges[layer - 1];
        edges[layer] = (-2.0 * (bell(below) + AREA / below).ln()).sqrt();
    }
    edges
});

pub struct Generator {
    state: u64,
    edges: &'static [f64; LAYERS + 1],
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            state: seed,
            edges: &EDGES,
        }
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Strictly between zero and one.
    pub fn uniform(&mut self) -> f64 {
        ((self.bits() >> 12) as i64 as f64 + 0.5) * f64::EPSILON
    }

    /// By the ziggurat method of Marsaglia and Tsang (2000).
    #[inline]
    pub fn normal(&mut self) -> f64 {
        loop {
            let bits = self.bits();
            let layer = bits as usize % LAYERS;
            let x = (bits as i64 >> 11) as f64 * f64::EPSILON * self.edges[layer];
            if x.abs() < self.edges[layer + 1] {
                return x;
            }
            if layer == 0 {
                return self.tail().copysign(x);
            }
            let (low, high) = (bell(self.edges[layer]), bell(self.edges[layer + 1]));
            if low + self.uniform() * (high - low) < bell(x) {
                return x;
            }
        }
    }

    /// A normal variable beyond `TAIL`.
    #[cold]
    fn tail(&mut self) -> f64 {
        loop {
            let excess = -self.uniform().ln() / TAIL;
            if -2.0 * self.uniform().ln() > excess * excess {
                return TAIL + excess;
            }
        }
    }

    /// For `df` of one or at least two.
    #[inline]
    pub fn chi_squared(&mut self, df: f64) -> f64 {
        if df < 2.0 {
            self.normal().powi(2)
        } else {
            2.0 * self.gamma(df / 2.0)
        }
    }

    /// By the method of Marsaglia and Tsang, for a shape of at least one.
    fn gamma(&mut self, shape: f64) -> f64 {
        let shape = shape - 1.0 / 3.0;
        let spread = (9.0 * shape).sqrt().recip();
        loop {
            let z = self.normal();
            let (cube, u) = ((1.0 + spread * z).powi(3), self.uniform());
            if cube > 0.0
                && (u < 1.0 - 0.0331 * z.powi(4)
                    || u.ln() < 0.5 * z * z + shape * (1.0 - cube + cube.ln()))
            {
                return shape * cube;
            }
        }
    }
}

/// Runs `draws` on batches of at most `batch`, each with its own stream.
pub fn in_batches(
    (count, batch): (usize, usize),
    seed: u64,
    draws: impl Fn(usize, &mut Generator) -> Result<Vec<f64>> + Sync,
) -> Result<Vec<f64>> {
    require_memory(&[(count, 32)], FEWER_RESULTS)?;
    let mut seeds = Generator::new(seed);
    let tasks = (0..count).step_by(batch).map(|first| (first, seeds.bits()));
    let batches = runtime::map(tasks.collect(), |(first, seed)| {
        runtime::report_progress(&format!("Simulated {first} of {count} statistics."));
        draws(batch.min(count - first), &mut Generator::new(seed))
    })?;
    Ok(batches.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_have_the_tabulated_tail_probabilities() {
        let (mut generator, count) = (Generator::new(1), 400_000.0);
        let mut check = |draw: &dyn Fn(&mut Generator) -> f64, point: f64, p: f64| {
            let above = (0..count as usize).filter(|_| draw(&mut generator) > point);
            let error = above.count() as f64 / count - p;
            assert!(
                error.abs() < 4.0 * (p * (1.0 - p) / count).sqrt(),
                "{point}"
            );
        };
        for (point, p) in [
            (0.0, 0.5),
            (-1.0, 0.841345),
            (2.326348, 0.01),
            (3.719016, 1e-4),
        ] {
            check(&Generator::normal, point, p);
        }
        for (df, point) in [(1.0, 3.841459), (2.0, 5.991465), (100.0, 124.3421)] {
            check(&|generator| generator.chi_squared(df), point, 0.05);
        }
    }
}
