//! Zero variances, singular covariances and interpolation, which an ascent only approaches.

use crate::error::Result;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;

/// Degrees of freedom that change no result in its tenth digit.
const NEGLIGIBLE: f64 = 2e-10;

/// Puts parameters exactly on their boundary wherever that loses no likelihood.
pub fn snap<'a>(
    likelihood: &Likelihood<'a>,
    mut at: Evaluation<'a>,
    free: &[usize],
) -> Result<Evaluation<'a>> {
    let ceiling = at.deviance + 1e-9 + at.noise();
    let attempt = |at: &mut Evaluation<'a>, change: &dyn Fn(&mut Parameters)| -> Result<()> {
        let mut parameters = at.parameters.clone();
        change(&mut parameters);
        if parameters != at.parameters {
            let trial = likelihood.evaluate(parameters)?;
            if trial.deviance <= ceiling {
                *at = trial;
            }
        }
        Ok(())
    };
    if !free.is_empty() {
        let derivatives = at.derivatives()?;
        let small = free
            .iter()
            .filter(|&&index| derivatives.traces.edf[index] < 1e-2);
        let falling = small
            .clone()
            .filter(|&&index| derivatives.gradient[index] >= 0.0);
        if falling
            .clone()
            .all(|&index| derivatives.traces.edf[index] < NEGLIGIBLE)
        {
            falling.clone().for_each(|&index| at.drop_negligible(index));
        }
        attempt(&mut at, &|parameters| {
            falling
                .clone()
                .for_each(|&index| parameters.scales[index] = 0.0)
        })?;
        // A variance that is aliased with the fixed effects has no gradient to go by.
        let doubtful = |&&index: &&usize| {
            !likelihood.model.scales[index].crowded || derivatives.traces.edf[index] < 1e-12
        };
        for &index in small.filter(doubtful) {
            attempt(&mut at, &|parameters| parameters.scales[index] = 0.0)?;
        }
        // Near interpolation, all variances grow together as the residual's vanishes.
        if likelihood.model.nrows() as f64 - derivatives.traces.total_edf < 1e-3 {
            let sizes = free
                .iter()
                .map(|&k| at.parameters.scales[k] / likelihood.balance.scales[k]);
            let growth = (likelihood.balance.top / sizes.fold(1.0, f64::max)).min(1e2);
            attempt(&mut at, &|parameters| {
                free.iter().for_each(|&k| parameters.scales[k] *= growth);
                parameters
                    .factors
                    .iter_mut()
                    .for_each(|factor| *factor *= growth);
            })?;
        }
    }
    for places in likelihood.model.waves() {
        if at.parameters.scales[places.scales.clone()]
            .iter()
            .all(|&scale| scale == 0.0)
        {
            attempt(&mut at, &|parameters| places.reset(parameters, 0.0))?;
        }
    }
    for (index, unit) in likelihood.balance.factors.iter().copied().enumerate() {
        let size = at.parameters.factors[index].nrows();
        for j in (0..size).rev() {
            if at.parameters.factors[index][(j, j)].abs() < 1e-2 * unit {
                attempt(&mut at, &|p| p.factors[index][(j, j)] = 0.0)?;
                attempt(&mut at, &|p| p.factors[index].column_mut(j).fill(0.0))?;
            }
        }
        if at.parameters.factors[index].amax() < 1e-2 * unit {
            attempt(&mut at, &|parameters| parameters.factors[index].fill(0.0))?;
        }
    }
    for index in likelihood
        .model
        .design
        .spec
        .residual
        .fading(&at.parameters.residual)
    {
        attempt(&mut at, &|parameters| {
            parameters.residual[index] = f64::NEG_INFINITY
        })?;
    }
    Ok(at)
}
