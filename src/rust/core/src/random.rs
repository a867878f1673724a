//! A small random number generator (SplitMix64), for simulations too long to draw in R.
//!
//! Callers take the seed from R's own stream, so that `set.seed()` governs the result.

use crate::error::Result;
use crate::runtime;

pub struct Generator {
    state: u64,
    spare: Option<f64>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            state: seed,
            spare: None,
        }
    }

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

    /// By Marsaglia's polar method, which gives two at a time.
    pub fn normal(&mut self) -> f64 {
        if let Some(spare) = self.spare.take() {
            return spare;
        }
        loop {
            let (u, v) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
            let square = u * u + v * v;
            if square < 1.0 {
                let multiplier = (-2.0 * square.ln() / square).sqrt();
                self.spare = Some(v * multiplier);
                return u * multiplier;
            }
        }
    }

    /// For `df` of one or at least two; the latter by the method of Marsaglia and Tsang.
    pub fn chi_squared(&mut self, df: f64) -> f64 {
        if df < 2.0 {
            return self.normal().powi(2);
        }
        let shape = df / 2.0 - 1.0 / 3.0;
        let spread = (9.0 * shape).sqrt().recip();
        loop {
            let z = self.normal();
            let (cube, u) = ((1.0 + spread * z).powi(3), self.uniform());
            if cube > 0.0
                && (u < 1.0 - 0.0331 * z.powi(4)
                    || u.ln() < 0.5 * z * z + shape * (1.0 - cube + cube.ln()))
            {
                return 2.0 * shape * cube;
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
    let mut seeds = Generator::new(seed);
    let tasks = (0..count).step_by(batch).map(|first| (first, seeds.bits()));
    let batches = runtime::map(tasks.collect(), |(first, seed)| {
        runtime::report_progress(&format!("Simulated {first} of {count} statistics."));
        draws(batch.min(count - first), &mut Generator::new(seed))
    })?;
    Ok(batches.into_iter().collect::<Result<Vec<_>>>()?.concat())
}
