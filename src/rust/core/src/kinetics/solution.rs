//! The solution of the equation without forcing, under a regimen of doses.
//!
//! A bolus is a jump in a state. An infusion is a constant state that flows into another, and
//! jumps when the infusion starts and ends. So every step is an exact transition. A time that
//! equals that of a dose comes just after it.

use super::problem::Problem;
use crate::error::Result;
use crate::process::Propagator;

#[derive(Clone, Copy)]
pub struct Dose {
    pub time: f64,
    pub amount: f64,
    pub into: usize,
    /// Zero for a bolus.
    pub duration: f64,
}

#[derive(Clone, Copy)]
pub struct Jump {
    pub time: f64,
    state: usize,
    by: f64,
}

#[derive(Clone, Default)]
pub struct Regimen {
    doses: Vec<Dose>,
    /// In order of time.
    pub jumps: Vec<Jump>,
    /// The states that are infused, each from a constant state after those of the system.
    pub sources: Vec<usize>,
}

impl Jump {
    /// `state` begins with those of the system, and goes on to the sources.
    pub fn apply(&self, state: &mut [f64]) {
        let sum = state[self.state] + self.by;
        // Infusions that overlap must leave no trickle of rounding error.
        state[self.state] = if sum.abs() < 1e-13 * self.by.abs() {
            0.0
        } else {
            sum
        };
    }
}

impl Regimen {
    /// For a system with `size` states.
    pub fn new(doses: Vec<Dose>, size: usize) -> Self {
        let (mut jumps, mut sources) = (Vec::new(), Vec::new());
        for dose in &doses {
            let (time, end) = (dose.time, dose.time + dose.duration);
            if end == time {
                jumps.push(Jump {
                    time,
                    state: dose.into,
                    by: dose.amount,
                });
                continue;
            }
            let source = sources.iter().position(|into| *into == dose.into);
            let state = size + source.unwrap_or(sources.len());
            sources.extend(source.is_none().then_some(dose.into));
            let by = dose.amount / (end - time);
            jumps.extend([
                Jump { time, state, by },
                Jump {
                    time: end,
                    state,
                    by: -by,
                },
            ]);
        }
        jumps.sort_by(|a, b| a.time.total_cmp(&b.time));
        Self {
            doses,
            jumps,
            sources,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.jumps.is_empty()
    }

    /// All that each state is given: its initial amount and its doses.
    pub fn total(&self, amounts: &[f64]) -> Vec<f64> {
        let mut total = amounts.to_vec();
        for dose in &self.doses {
            total[dose.into] += dose.amount;
        }
        total
    }

    pub fn times(&self) -> impl Iterator<Item = f64> + '_ {
        self.jumps.iter().map(|jump| jump.time)
    }

    /// The time of the first jump after `time`, or infinity.
    pub fn next_after(&self, time: f64) -> f64 {
        let next = self.jumps.partition_point(|jump| jump.time <= time);
        self.jumps.get(next).map_or(f64::INFINITY, |jump| jump.time)
    }
}

impl Problem<'_> {
    /// Shows `visit` the states at each of the increasing `times` from the origin on. `starts` are
    /// one or more initial states, end to end, and the first of them gets the doses. Each state
    /// that is shown goes on to the regimen's sources.
    pub fn solve(
        &self,
        values: &[f64],
        (origin, starts): (f64, &[f64]),
        regimen: &Regimen,
        times: &[f64],
        mut visit: impl FnMut(usize, &[f64]),
    ) -> Result<()> {
        let own = self.forcing.len();
        let size = own + regimen.sources.len();
        let first = times.partition_point(|time| *time < origin);
        let (mut intervals, mut now) = (Vec::with_capacity(times.len()), origin);
        for &time in &times[first..] {
            while now < time {
                intervals.push((now, time.min(regimen.next_after(now))));
                now = intervals[intervals.len() - 1].1;
            }
        }
        let infused = (size > own).then(|| self.dynamics.with_sources(&regimen.sources));
        let dynamics = infused.as_ref().unwrap_or(self.dynamics);
        let rates = &values[..self.matrix_rates];
        let matrices = Propagator::matrices(dynamics, rates, &intervals, self.tolerance)?;
        let mut steps = matrices.chunks_exact(size * size).zip(&intervals);
        let length = starts.len() / own * size;
        let mut both = vec![0.0; 2 * length];
        let (mut states, mut next) = both.split_at_mut(length);
        for (state, start) in states.chunks_exact_mut(size).zip(starts.chunks_exact(own)) {
            state[..own].copy_from_slice(start);
        }
        let (mut jumps, mut now) = (regimen.jumps.iter().peekable(), origin);
        for (index, &time) in times.iter().enumerate().skip(first) {
            loop {
                while let Some(jump) = jumps.next_if(|jump| jump.time <= now) {
                    jump.apply(states);
                }
                let Some((matrix, interval)) = (now < time).then(|| steps.next()).flatten() else {
                    break;
                };
                multiply(size, matrix, states, next);
                std::mem::swap(&mut states, &mut next);
                now = interval.1;
            }
            visit(index, states);
        }
        Ok(())
    }
}

/// A square `matrix` times some `columns`, all stored by column.
#[inline]
pub fn multiply(size: usize, matrix: &[f64], columns: &[f64], product: &mut [f64]) {
    #[inline(always)]
    fn sized(size: usize, matrix: &[f64], columns: &[f64], product: &mut [f64]) {
        let matrix = &matrix[..size * size];
        for j in 0..columns.len() / size {
            let (from, to) = (
                &columns[j * size..][..size],
                &mut product[j * size..][..size],
            );
            for i in 0..size {
                let mut sum = 0.0;
                for k in 0..size {
                    sum += matrix[i + size * k] * from[k];
                }
                to[i] = sum;
            }
        }
    }
    // A literal size lets the compiler unroll the loops of small systems.
    match size {
        1 => sized(1, matrix, columns, product),
        2 => sized(2, matrix, columns, product),
        3 => sized(3, matrix, columns, product),
        _ => sized(size, matrix, columns, product),
    }
}
