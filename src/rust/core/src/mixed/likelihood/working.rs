//! Working vectors: the changes in the response that a change of the variances would explain.

use super::evaluation::Evaluation;
use crate::error::Result;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use crate::numeric::simd::Element;

/// A working vector `q = Z b` with the model regressed out, so that `q_i' P q_j` is a plain inner
/// product and suffers no cancellation.
pub struct Working {
    /// `b` less its fitted effects.
    pub effects: Vec<f64>,
    /// The residuals in the rows of data and then in the rows of `D`.
    pub residuals: Vec<f64>,
    /// `q` itself, in the rows of data.
    pub vector: Vec<f64>,
}

impl Evaluation<'_> {
    /// The working vectors of several `b`, each given by its first column and its values from there.
    pub fn working(&self, parts: &[(usize, Vec<f64>)]) -> Result<Vec<Working>> {
        require_memory(&[(parts.len() + 8, 40 * self.model.ncols())], FEWER_EFFECTS)?;
        let mut working = Vec::new();
        for parts in parts.chunks(8) {
            check_interrupt()?;
            working.extend(match parts.len() {
                1 => self.working_lanes::<f64>(parts),
                _ => self.working_lanes::<[f64; 8]>(parts),
            });
        }
        Ok(working)
    }

    fn working_lanes<T: Element>(&self, parts: &[(usize, Vec<f64>)]) -> Vec<Working> {
        let (model, rows) = (self.model, &self.data.rows);
        let mut effects = vec![T::ZERO; model.ncols()];
        for (lane, (first, values)) in parts.iter().enumerate() {
            effects[*first..]
                .iter_mut()
                .zip(values)
                .for_each(|(out, &value)| out.lanes_mut()[lane] = value);
        }
        let vector = rows.times(&model.structure, &effects);
        let solution = self.regress(rows.transpose_times(&model.structure, &vector));
        let penalties = self.prior.rows.times(&solution);
        let fitted = self.parameters.times(model, solution, false);
        effects
            .iter_mut()
            .zip(fitted)
            .for_each(|(effect, fitted)| *effect = effect.plus(-1.0, fitted));
        let residuals = rows.times(&model.structure, &effects);
        let lane = |lane: usize| Working {
            vector: vector.iter().map(|all| all.lanes()[lane]).collect(),
            effects: effects.iter().map(|all| all.lanes()[lane]).collect(),
            residuals: residuals
                .iter()
                .chain(&penalties)
                .map(|all| all.lanes()[lane])
                .collect(),
        };
        (0..parts.len()).map(lane).collect()
    }
}
