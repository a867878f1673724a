//! Random draws for simulations too long to make in R, and the loop that repeats a statistic.
//!
//! Callers take the seed from R's own stream, so that `set.seed()` governs the result.

use super::runtime::{self, report_progress, require_memory, FEWER_RESULTS};
use crate::error::Result;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

pub type Generator = rand::rngs::SmallRng;

pub fn seeded(seed: u64) -> Generator {
    Generator::seed_from_u64(seed)
}

pub fn normals(generator: &mut Generator, count: usize) -> Vec<f64> {
    (0..count)
        .map(|_| generator.sample(StandardNormal))
        .collect()
}

/// One or minus one.
pub fn sign(generator: &mut Generator) -> f64 {
    if generator.random() {
        1.0
    } else {
        -1.0
    }
}

/// `count` values of a statistic, drawn in batches that each have a stream of their own.
#[derive(Clone, Copy)]
pub struct Replication {
    pub count: usize,
    pub seed: u64,
}

impl Replication {
    /// The first draw and the seed of each batch.
    fn batches(self, size: usize) -> Result<Vec<(usize, u64)>> {
        require_memory(&[(self.count, 32)], FEWER_RESULTS)?;
        let (mut seeds, firsts) = (seeded(self.seed), (0..self.count).step_by(size));
        Ok(firsts.map(|first| (first, seeds.random())).collect())
    }

    fn batch(
        self,
        size: usize,
        (first, seed): (usize, u64),
        mut draw: impl FnMut(&mut Generator) -> Result<f64>,
    ) -> Result<Vec<f64>> {
        report_progress(&format!("Simulated {first} of {} statistics.", self.count));
        let (mut generator, draws) = (seeded(seed), first..self.count.min(first + size));
        draws.map(|_| draw(&mut generator)).collect()
    }

    /// On several threads. `prepare` makes the function that draws one batch of this `size`.
    pub fn in_parallel<D: FnMut(&mut Generator) -> Result<f64>>(
        self,
        size: usize,
        prepare: impl Fn() -> Result<D> + Sync,
    ) -> Result<Vec<f64>> {
        let batches = runtime::map(self.batches(size)?, |batch| {
            self.batch(size, batch, prepare()?)
        })?;
        Ok(batches.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    /// For a statistic that may call the host, and so must stay on its thread.
    pub fn in_turn(self, mut draw: impl FnMut(&mut Generator) -> Result<f64>) -> Result<Vec<f64>> {
        let batches = self
            .batches(1)?
            .into_iter()
            .map(|batch| self.batch(1, batch, &mut draw));
        Ok(batches.collect::<Result<Vec<_>>>()?.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_loops_draw_the_same_distinct_values() {
        let replication = Replication { count: 25, seed: 3 };
        let draw = |generator: &mut Generator| Ok(normals(generator, 1)[0]);
        let mut values = replication.in_turn(draw).unwrap();
        assert_eq!(values, replication.in_parallel(1, || Ok(draw)).unwrap());
        values.sort_by(f64::total_cmp);
        values.dedup();
        assert_eq!(values.len(), 25);
        assert_eq!(replication.in_parallel(10, || Ok(draw)).unwrap().len(), 25);
    }
}
