//! New responses from a fitted model. The caller supplies the standard normal draws.

use crate::error::Result;
use crate::mixed::design::rows::Rows;
use crate::mixed::likelihood::equations::{Equations, Evaluation};

impl Equations<'_> {
    /// Overwrites each column of `noise`, n long, with a response. The random effects are those
    /// estimated, unless `draws` holds a new set of `first_fixed()` values for each column.
    pub fn simulate(
        &self,
        at: &Evaluation,
        noise: &mut [f64],
        draws: Option<&[f64]>,
    ) -> Result<()> {
        let (model, rows) = (self.model, Rows::plain(self.model.design));
        let (sigma, random) = (self.sigma(at), model.first_fixed());
        let estimated = self.effects(at);
        let mut mean = vec![0.0; rows.len];
        rows.times(&self.raw_coefficients(&estimated), &mut mean)?;
        let roots = model
            .components
            .iter()
            .map(|component| component.factor_root());
        let roots = roots.collect::<Result<Vec<_>>>()?;
        for (index, response) in noise.chunks_mut(rows.len).enumerate() {
            crate::numeric::runtime::check_interrupt()?;
            at.data.whitening.solve(&model.design.spec, response);
            response
                .iter_mut()
                .zip(&mean)
                .for_each(|(y, mean)| *y = mean + sigma * *y);
            let Some(draws) = draws else {
                continue;
            };
            let mut change = draws[index * random..][..random].to_vec();
            change.resize(model.ncols(), 0.0);
            for (component, (structure, root)) in model.components.iter().zip(&roots) {
                for level in change[component.columns()].chunks_mut(component.size.max(1)) {
                    let mut solved: Vec<f64> = level.iter().copied().chain([0.0]).collect();
                    root.solve(structure, &mut solved);
                    level.copy_from_slice(&solved[..level.len()]);
                }
            }
            // Swap the estimated effects for the drawn ones, both in the orthogonal form.
            let mut change = at.parameters.times(model, change, false);
            for (change, old) in change.iter_mut().zip(&estimated[..random]) {
                *change = sigma * *change - self.scaling.spread * old;
            }
            for scale in model
                .scales
                .iter()
                .filter(|s| s.smoothness == crate::mixed::Smoothness::Lambda(0.0))
            {
                change[scale.columns.clone()].fill(0.0);
            }
            let mut raw = model.map.times(&change);
            raw.iter_mut()
                .zip(self.unpenalised_share(&change))
                .for_each(|(raw, share)| *raw -= share);
            let mut shift = vec![0.0; rows.len];
            rows.times(&raw, &mut shift)?;
            response
                .iter_mut()
                .zip(shift)
                .for_each(|(y, shift)| *y += shift);
        }
        Ok(())
    }
}
