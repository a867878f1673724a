//! The global search: a local ascent, then further ones wherever another maximum could be.
//!
//! What is tried depends on the model and the data alone, and never on what it would cost.

use super::chart::{covariance_score, Free};
use super::crowd::better_peaks;
use super::newton::{ascend, Optimum, SLIGHT_WORTH};
use super::rivalry::{rivalries, Rivalry, STRONG_CORRELATION};
use super::scan::Line;
use super::shapes::other_correlations;
use super::Scout;
use crate::error::Result;
use crate::linalg::dense::widened;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::components::Variance;
use crate::mixed::model::parameters::Parameters;
use nalgebra::DMatrix;

/// A deviance this much lower is another maximum, not rounding error.
const BETTER: f64 = 1e-7;
/// An ascent cannot be expected to gain over this many times what its next step promises: with
/// few contrasts, where the deviance is far from quadratic, and otherwise.
const OPTIMISM: (f64, f64) = (40.0, 8.0);
/// A model without some term is searched further if it comes this near in deviance.
const NEAR: f64 = 6.0;
/// A term has a rival if others could take this share of its signal.
const CONTESTED: f64 = 0.2;
/// With this information on its logarithm, a variance of plain effects has one peak.
const DETERMINED: f64 = 20.0;

/// A curve with more degrees of freedom has detail that another could follow.
const ROUGH: f64 = 8.0;

/// With fewer residual degrees of freedom, terms trade with each other and with the errors in ways
/// that their rivalries do not show, so every exchange is tried.
const FEW_CONTRASTS: f64 = 600.0;

pub struct Restarts<'a, 'b> {
    pub likelihood: &'b Likelihood<'a>,
    pub free: &'b Free,
    pub scout: &'b dyn Scout,
    pub best: Optimum<'a>,
}

/// Whether every term and the errors explain about as much in both.
fn is_alike(one: &Evaluation, other: &Evaluation) -> Result<bool> {
    let (a, b) = (one.derivatives()?, other.derivatives()?);
    let edf = a
        .traces
        .edf
        .iter()
        .zip(&b.traces.edf)
        .chain([(&a.traces.total_edf, &b.traces.total_edf)]);
    let mut residual = one
        .parameters
        .residual
        .iter()
        .zip(&other.parameters.residual);
    Ok(edf
        .into_iter()
        .all(|(a, b)| (a - b).abs() < 0.02 + 0.05 * b)
        && residual.all(|(a, b)| (a - b).abs() < 0.1))
}

fn freedom(at: &Evaluation) -> Result<f64> {
    Ok(at.model.nrows() as f64 - at.derivatives()?.traces.total_edf)
}

/// Whether the climb to `found` has left errors only to a few repeated rows that agree exactly. The
/// likelihood grows without bound that way, and has no maximum there.
fn is_degenerate(found: &Evaluation, best: &Evaluation) -> Result<bool> {
    Ok(found.variance() < 1e-10 * best.variance()
        && (0.5..0.5 * found.contrasts).contains(&freedom(found)?))
}

impl<'a> Restarts<'a, '_> {
    /// Climbs from `start`, unless that turns out to lead nowhere new. True if it beats the best.
    pub fn attempt(&mut self, start: Parameters) -> Result<bool> {
        let best = &self.best;
        let is_small = freedom(&best.at)? <= FEW_CONTRASTS;
        let optimism = if is_small { OPTIMISM.0 } else { OPTIMISM.1 };
        let enough = |at: &Evaluation, promised: f64| {
            let behind = at.deviance - best.at.deviance;
            let settled = best.converged && behind > 0.0 && promised < 0.5;
            Ok(promised < self.scout.tolerance()
                || behind > NEAR + optimism * promised
                || (settled && (behind > 1e-6 + 100.0 * promised || is_alike(at, &best.at)?)))
        };
        let found = ascend(
            self.likelihood,
            self.likelihood.evaluate(start)?,
            self.free,
            &enough,
        )?;
        if best.converged && is_degenerate(&found.at, &best.at)? {
            return Ok(false);
        }
        self.scout.notice(&found.at);
        let behind = found.at.deviance - best.at.deviance;
        // A start from an earlier round can be nearer the top than an ascent is asked to get.
        let is_level = behind < 10.0 * BETTER + self.scout.tolerance() / SLIGHT_WORTH;
        if behind < -BETTER || (found.converged && !best.converged && is_level) {
            self.best = found;
        }
        Ok(behind < -BETTER - 10.0 * self.scout.tolerance())
    }

    /// Tries every start, and again from each better maximum.
    pub fn run(&mut self, mut starts: Vec<Parameters>) -> Result<()> {
        starts.extend(self.distant_starts()?);
        starts.extend(other_correlations(self.likelihood, &self.best.at)?);
        for _ in 0..5 {
            let rivalries = rivalries(&self.best.at)?;
            starts.extend(self.widened_factors()?);
            starts.extend(self.exchanges(&rivalries)?);
            starts.extend(self.handovers(&rivalries)?);
            if self.scout.has_stopped() {
                break;
            }
            starts.extend(self.other_peaks(&rivalries)?);
            let mut improved = false;
            for start in starts.drain(..).take_while(|_| !self.scout.has_stopped()) {
                improved |= self.attempt(start)?;
            }
            if !improved || self.scout.has_stopped() {
                break;
            }
            starts = self.scout.propose(&self.best.at, self.best.at.deviance)?;
        }
        Ok(())
    }

    /// Where the errors rest on few degrees of freedom, the terms together could do their work, or
    /// they that of all the terms.
    fn distant_starts(&self) -> Result<Vec<Parameters>> {
        let (model, fresh) = (self.likelihood.model, self.likelihood.start());
        if freedom(&self.best.at)? > FEW_CONTRASTS {
            return Ok(Vec::new());
        }
        let mut starts = Vec::new();
        for residual in
            std::iter::once(fresh.residual.clone()).chain(model.design.spec.residual.distant())
        {
            for size in [20.0, 0.02] {
                let mut start = Parameters {
                    residual: residual.clone(),
                    ..self.best.at.parameters.clone()
                };
                self.free
                    .scales
                    .iter()
                    .for_each(|&k| start.scales[k] = size * fresh.scales[k]);
                start.factors = fresh.factors.iter().map(|factor| factor * size).collect();
                starts.push(start);
            }
        }
        Ok(starts)
    }

    /// Looks along each scale, unless the scout has or there can be only one peak.
    fn other_peaks(&self, rivalries: &[Rivalry]) -> Result<Vec<Parameters>> {
        let (likelihood, at) = (self.likelihood, &self.best.at);
        let (derivatives, mut starts, mut crowd) = (at.derivatives()?, Vec::new(), Vec::new());
        let is_small = freedom(at)? <= FEW_CONTRASTS;
        for &index in &self.free.scales {
            let scale = &at.model.scales[index];
            let (rivalry, scouted) = (
                &rivalries[scale.component],
                self.scout.covers(scale.component),
            );
            if scale.crowded {
                crowd.extend((!scouted).then_some(index));
                continue;
            }
            let place = derivatives.joint.partition_point(|&other| other < index);
            let information = derivatives.information[(place, place)];
            let settled = match scale.unpenalised {
                None => {
                    information > DETERMINED
                        || rivalry.edf > (0.8 * scale.levels as f64).max(0.25 * DETERMINED)
                }
                Some(_) if at.model.has_weights(index) => {
                    information > 0.25 * DETERMINED && !is_small
                }
                Some(_) => {
                    let is_firm = information > 0.25 * DETERMINED && !is_small;
                    scouted && (is_firm || rivalry.taken() < CONTESTED)
                }
            };
            if !settled {
                let peaks = Line {
                    likelihood,
                    parameters: &at.parameters,
                    index,
                }
                .peaks(at, None)?;
                let others = peaks.into_iter().filter(|peak| !peak.1);
                starts.extend(others.map(|(scale, _)| at.parameters.with_scale(index, scale)));
            }
        }
        if !crowd.is_empty() {
            starts.extend(better_peaks(likelihood, at, &crowd)?);
        }
        Ok(starts)
    }

    /// Looks in each factor for a direction in which the covariance should grow, but in which its
    /// parametrisation is flat.
    fn widened_factors(&self) -> Result<Vec<Parameters>> {
        let (parameters, units) = (&self.best.at.parameters, &self.likelihood.balance.factors);
        let (slopes, mut starts) = (&self.best.at.derivatives()?.slopes, Vec::new());
        for (index, (factor, &unit)) in parameters.factors.iter().zip(units).enumerate() {
            let singular = factor.diagonal().amin() < 1e-2 * unit;
            let Some(score) = covariance_score(&slopes[index], factor).filter(|_| singular) else {
                continue;
            };
            if score.values[0] * unit * unit < -1e-4 {
                let mut moved = parameters.clone();
                moved.factors[index] = widened(factor, &(score.vectors.columns(0, 1) * 0.1 * unit));
                starts.push(moved);
            }
        }
        Ok(starts)
    }

    /// The best parameters, with each term that `wanted` picks back in balance if it had vanished.
    fn revived(&self, rivalries: &[Rivalry], wanted: impl Fn(usize) -> bool) -> Parameters {
        let (mut parameters, fresh) = (self.best.at.parameters.clone(), self.likelihood.start());
        let components = self
            .likelihood
            .model
            .components
            .iter()
            .zip(rivalries)
            .enumerate();
        for (_, (component, _)) in
            components.filter(|(index, (_, own))| own.edf < 0.1 && wanted(*index))
        {
            match &component.variance {
                Variance::Scales(own) => {
                    let free = self.free.scales.iter().filter(|k| own.contains(k));
                    free.for_each(|&k| parameters.scales[k] = fresh.scales[k]);
                }
                Variance::Factor(k) => parameters.factors[*k].copy_from(&fresh.factors[*k]),
            }
        }
        parameters
    }

    /// Takes away each source of variation that others could stand in for, and lets them. So no
    /// model that lacks one term has a higher maximum.
    fn exchanges(&self, rivalries: &[Rivalry]) -> Result<Vec<Parameters>> {
        let (model, best) = (self.likelihood.model, &self.best.at.parameters);
        let (residual, errors, mut starts) =
            (&model.design.spec.residual, rivalries.len(), Vec::new());
        let is_small = freedom(&self.best.at)? <= FEW_CONTRASTS;
        let correlations = residual.correlation_count();
        for (index, (component, own)) in model.components.iter().zip(rivalries).enumerate() {
            // Given more knots, a curve could take all the effects of levels that have one x each.
            let is_curve = component.to_reported.is_empty();
            let hides_curve = !is_curve
                && (0..errors)
                    .any(|other| self.scout.covers(other) && rivalries[other].shares[index] > 0.9);
            let contested = own.taken() > CONTESTED && (is_small || own.is_dispensable());
            if own.edf < 1e-3 || !(hides_curve || contested) || self.scout.has_stopped() {
                continue;
            }
            let rival =
                |other: usize| own.shares[other].max(rivalries[other].shares[index]) > CONTESTED;
            let (mut start, mut free) = (self.revived(rivalries, rival), self.free.clone());
            if own.shares[errors] > 0.5 {
                let strong = residual.with_correlation(0.8 * STRONG_CORRELATION);
                (0..correlations)
                    .for_each(|i| start.residual[i] = start.residual[i].max(strong[i]));
            }
            free.held_component = Some(index);
            match &component.variance {
                Variance::Scales(scales) => {
                    free.scales.retain(|k| !scales.contains(k));
                    let dropped = self.free.scales.iter().filter(|k| scales.contains(k));
                    dropped.for_each(|&k| {
                        start.scales[k] =
                            best.scales[k] * 1e-3 / (1.0 + own.signal).sqrt() / (1.0 + own.edf)
                    });
                }
                Variance::Factor(k) => {
                    free.held_factor = Some(*k);
                    start.factors[*k] = DMatrix::identity(component.size, component.size)
                        * 1e-3
                        * self.likelihood.balance.factors[*k];
                }
            }
            if start.scales != best.scales || start.factors != best.factors {
                starts.extend(self.without(start, &free, hides_curve || is_small)?);
            }
        }
        if rivalries.iter().any(|own| own.shares[errors] > CONTESTED) {
            let mut start = self.revived(rivalries, |other| {
                rivalries[other].shares[errors] > CONTESTED
            });
            start.residual[..correlations]
                .copy_from_slice(&residual.with_correlation(1e-3)[..correlations]);
            let free = Free {
                holds_correlation: true,
                ..self.free.clone()
            };
            starts.extend(self.without(start, &free, true)?);
        }
        Ok(starts)
    }

    /// Smooths each rough curve that has rivals, so that they can take its detail.
    fn handovers(&self, rivalries: &[Rivalry]) -> Result<Vec<Parameters>> {
        let (best, mut starts) = (&self.best.at, Vec::new());
        if freedom(best)? > FEW_CONTRASTS {
            return Ok(starts);
        }
        for &index in &self.free.scales {
            let scale = &best.model.scales[index];
            let (own, edf) = (
                &rivalries[scale.component],
                best.derivatives()?.traces.edf[index],
            );
            let is_rough = scale.unpenalised.is_some() && edf > ROUGH * scale.levels as f64;
            if scale.crowded || !is_rough || self.scout.has_stopped() || own.taken() < CONTESTED {
                continue;
            }
            let mut free = self.free.clone();
            free.scales.retain(|&other| other != index);
            let mut start = self.revived(rivalries, |other| own.shares[other] > CONTESTED);
            start.scales[index] *= 0.02;
            let start = self.likelihood.evaluate(start)?;
            let held = ascend(self.likelihood, start, &free, &|_, promised| {
                Ok(promised < 0.2)
            })?
            .at;
            starts.extend(self.scout.propose(&held, best.deviance)?);
            starts.push(held.parameters);
        }
        Ok(starts)
    }

    /// Starts that come of climbing with one source held near zero.
    fn without(&self, start: Parameters, free: &Free, scouts: bool) -> Result<Vec<Parameters>> {
        let best = self.best.at.deviance;
        let enough = |at: &Evaluation, promised: f64| {
            Ok(promised < 0.01 || at.deviance > best + NEAR + OPTIMISM.1 * promised)
        };
        let nested = ascend(
            self.likelihood,
            self.likelihood.evaluate(start)?,
            free,
            &enough,
        )?
        .at;
        let mut starts = if scouts {
            self.scout.propose(&nested, best)?
        } else {
            Vec::new()
        };
        starts.extend((nested.deviance < best + NEAR).then_some(nested.parameters));
        Ok(starts)
    }
}
