//! Working vectors: the changes in the response that a change of the variances would explain.

use super::evaluation::Evaluation;
use crate::error::Result;
use crate::linalg::vector::dot;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use crate::numeric::simd::Element;

/// A working vector `q = Z b` with the model regressed out.
pub struct Working {
    /// `b` less its fitted effects.
    pub effects: Vec<f64>,
    /// `[Z X y]' P q`.
    pub scores: Vec<f64>,
    /// The residuals in the rows of `D`.
    pub penalties: Vec<f64>,
}

impl Working {
    /// `q' P q_other` as an inner product of residuals, which suffers no cancellation.
    pub fn inner(&self, other: &Self) -> f64 {
        dot(&self.effects, &other.scores) + dot(&self.penalties, &other.penalties)
    }
}

impl Evaluation<'_> {
    /// The working vectors of several `b`, each given by its first column and its values from there.
    pub fn working(&self, parts: &[(usize, Vec<f64>)]) -> Result<Vec<Working>> {
        require_memory(&[(parts.len() + 8, 40 * self.model.ncols())], FEWER_EFFECTS)?;
        let mut working = Vec::new();
        for parts in parts.chunks(8) {
            check_interrupt()?;
            working.extend(match parts.len() {
                1 => self.working_lanes::<f64>(parts)?,
                2..=4 => self.working_lanes::<[f64; 4]>(parts)?,
                _ => self.working_lanes::<[f64; 8]>(parts)?,
            });
        }
        Ok(working)
    }

    fn working_lanes<T: Element>(&self, parts: &[(usize, Vec<f64>)]) -> Result<Vec<Working>> {
        let mut effects = vec![T::ZERO; self.model.ncols()];
        for (lane, (first, values)) in parts.iter().enumerate() {
            effects[*first..]
                .iter_mut()
                .zip(values)
                .for_each(|(out, &value)| out.lanes_mut()[lane] = value);
        }
        let solution = self.regress(self.cross(&effects)?);
        let penalties = self.prior.rows.times(&solution);
        let fitted = self.parameters.times(self.model, solution, false);
        effects
            .iter_mut()
            .zip(fitted)
            .for_each(|(effect, fitted)| *effect = effect.plus(-1.0, fitted));
        let scores = self.cross(&effects)?;
        let lane = |lane: usize| {
            let [effects, scores, penalties] = [&effects, &scores, &penalties]
                .map(|all| all.iter().map(|all| all.lanes()[lane]).collect());
            Working {
                effects,
                scores,
                penalties,
            }
        };
        Ok((0..parts.len()).map(lane).collect())
    }
}
