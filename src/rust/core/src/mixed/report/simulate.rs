//! New responses from a fitted model. The caller supplies the standard normal draws.

use super::coefficients::unpenalised_share;
use crate::error::Result;
use crate::mixed::design::rows::Rows;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::numeric::runtime::check_interrupt;

/// Overwrites each column of `noise`, n long, with a response. The random effects are those
/// estimated, unless `draws` holds new values for each column: for all of them, or for the last
/// few, such as those that are a part of the errors.
pub fn simulate(at: &Evaluation, noise: &mut [f64], draws: Option<&[f64]>) -> Result<()> {
    let (model, rows) = (at.model, Rows::plain(at.model.design));
    let (sigma, random) = (at.sigma(), model.first_fixed());
    let estimated = at.effects();
    let mut mean = vec![0.0; rows.len];
    at.write_fitted(&estimated, &mut mean)?;
    let count = draws.map_or(0, |draws| draws.len() / (noise.len() / rows.len));
    let kept = random - count;
    for (index, response) in noise.chunks_mut(rows.len).enumerate() {
        check_interrupt()?;
        at.data.whitening.solve(response);
        response
            .iter_mut()
            .zip(&mean)
            .for_each(|(y, mean)| *y = mean + sigma * *y);
        let Some(draws) = draws else {
            continue;
        };
        let mut change = [&vec![0.0; kept], &draws[index * count..][..count]].concat();
        change.resize(model.ncols(), 0.0);
        for (component, root) in model.components.iter().zip(&at.prior.roots) {
            root.solve(&mut change[component.columns()]);
        }
        // Swap the estimated effects for the drawn ones, both in the orthogonal form.
        let mut change = at.parameters.times(model, change, false);
        for (change, old) in change.iter_mut().zip(&estimated[..random]).skip(kept) {
            *change = sigma * *change - at.response.scaling.spread * old;
        }
        for scale in model
            .scales
            .iter()
            .filter(|s| s.smoothness == Smoothness::Lambda(0.0))
        {
            change[scale.columns.clone()].fill(0.0);
        }
        let mut raw = model.map.times(&change);
        raw.iter_mut()
            .zip(unpenalised_share(model, &change))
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
