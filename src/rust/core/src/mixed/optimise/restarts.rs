//! The global search: local ascents from well-chosen starts, then exact boundaries.

use super::newton::covariance_score;
use crate::error::Result;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::equations::{Equations, Evaluation, Parameters, TOP};
use nalgebra::DMatrix;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Reml,
    /// Smoothing parameters by generalised cross-validation, and other variances by REML.
    Gcv,
}

/// Multiplications in an evaluation below which the search also tries distant starts. Several
/// maxima are a trait of small data, whose evaluations are cheap.
const CHEAP: f64 = 3e6;
/// A deviance this much lower is another maximum, not rounding error.
const BETTER: f64 = 1e-7;

pub struct Optimum {
    pub at: Evaluation,
    pub converged: bool,
}

impl Optimum {
    fn offer(&mut self, (at, converged): (Evaluation, bool)) -> bool {
        let better = at.deviance < self.at.deviance - BETTER;
        if better
            || (converged && !self.converged && at.deviance < self.at.deviance + 10.0 * BETTER)
        {
            *self = Self { at, converged };
        }
        better
    }
}

impl Equations<'_> {
    pub fn optimise(&self, method: Method) -> Result<Optimum> {
        let scales = &self.model.scales;
        let having = |test: &dyn Fn(usize, Smoothness) -> bool| -> Vec<usize> {
            let chosen =
                |&k: &usize| !scales[k].columns.is_empty() && test(k, scales[k].smoothness);
            (0..scales.len()).filter(chosen).collect()
        };
        let by_gcv = |k: usize| method == Method::Gcv && self.unpenalised(k).is_some();
        let free = having(&|k, smoothness| smoothness == Smoothness::Estimated && !by_gcv(k));
        let tied = having(&|k, smoothness| match smoothness {
            Smoothness::Estimated => by_gcv(k),
            other => matches!(other, Smoothness::Df(_)),
        });

        // Scales that another rule ties down alternate with the rest until they settle.
        let mut parameters = self.start();
        let fresh = parameters.clone();
        let alone = tied.len() == 1 && free.len() + fresh.factors.len() + fresh.residual.len() == 0;
        let mut optimum: Option<Optimum> = None;
        let mut failures = 0;
        for _ in 0..50 {
            let mut change: f64 = 0.0;
            for &k in &tied {
                let scale = match scales[k].smoothness {
                    Smoothness::Df(df) => self.scale_for_df(&parameters, k, df)?,
                    _ => self.scale_for_gcv(&parameters, k)?,
                };
                let old = std::mem::replace(&mut parameters.scales[k], scale);
                change = change.max((scale - old).abs() / scale.max(old).max(f64::MIN_POSITIVE));
            }
            let mut start = fresh.clone();
            tied.iter()
                .for_each(|&k| start.scales[k] = parameters.scales[k]);
            let found = self.maximise(start, &free)?;
            let settled = change < if method == Method::Gcv { 1e-5 } else { 1e-7 };
            if tied.is_empty() || alone || (settled && optimum.is_some()) {
                return Ok(found);
            }
            parameters = found.at.parameters.clone();
            // Rounds cannot settle on a search that keeps failing, and each takes its longest.
            failures += usize::from(!found.converged);
            if failures == 3 {
                break;
            }
            optimum = Some(found);
        }
        Ok(Optimum {
            at: self.evaluate(parameters)?,
            converged: false,
        })
    }

    /// The global maximum over the scales in `free`, the factors and the residual parameters.
    pub fn maximise(&self, start: Parameters, free: &[usize]) -> Result<Optimum> {
        let others = start.factors.len() + start.residual.len();
        let mut optimum = Optimum {
            at: self.evaluate(start.clone())?,
            converged: free.len() + others == 0,
        };
        if let ([index], 0) = (free, others) {
            for (_, scale) in self.peaks(&optimum.at, *index)? {
                optimum.offer(self.ascend(self.evaluate_scale(&start, *index, scale)?, free)?);
            }
        } else if free.len() + others > 0 {
            optimum.offer(self.ascend(optimum.at.clone(), free)?);
            let rows = self.y.len() as f64
                * if start.residual.is_empty() {
                    100.0
                } else {
                    500.0
                };
            let cheap = self.model.structure.cost() + rows < CHEAP && free.len() <= 12;
            if cheap {
                for start in self.distant_starts(&start, free) {
                    optimum.offer(self.ascend(self.evaluate(start)?, free)?);
                }
            }
            for _ in 0..5 {
                if !self.leave_local_maximum(&mut optimum, free, cheap)? {
                    break;
                }
            }
        }
        optimum.at = self.snap(optimum.at, free)?;
        Ok(optimum)
    }

    /// Starts that give the variation to each source in turn, and take it from each in turn.
    fn distant_starts(&self, start: &Parameters, free: &[usize]) -> Vec<Parameters> {
        let correlated = self.model.design.spec.autoregression.is_some();
        let sources = free.len() + start.factors.len() + usize::from(correlated);
        let build = |strong: &dyn Fn(usize) -> bool| {
            let size = |source: usize| if strong(source) { 5.0 } else { 0.02 };
            let mut parameters = start.clone();
            free.iter()
                .enumerate()
                .for_each(|(i, &k)| parameters.scales[k] *= size(i));
            parameters
                .factors
                .iter_mut()
                .enumerate()
                .for_each(|(i, f)| *f *= size(free.len() + i));
            if let Some(ar) = &self.model.design.spec.autoregression {
                parameters.residual[0] =
                    ar.parameter_for(if strong(sources - 1) { 0.95 } else { -0.1 });
            }
            parameters
        };
        let mut starts = vec![build(&|_| true), build(&|_| false)];
        for chosen in 0..sources {
            starts.extend((sources > 1).then(|| build(&|source| source == chosen)));
            starts.extend((sources > 2).then(|| build(&|source| source != chosen)));
        }
        starts
    }

    /// Looks along each scale for another peak, and in each factor for a direction in which the
    /// covariance should grow but its parametrisation is flat. True if that found a better point.
    fn leave_local_maximum(
        &self,
        optimum: &mut Optimum,
        free: &[usize],
        cheap: bool,
    ) -> Result<bool> {
        let mut starts = Vec::new();
        let parameters = &optimum.at.parameters;
        // A variance that many levels share is well determined, and costly to scan.
        let scanned =
            |k: &&usize| cheap || (self.model.scales[**k].levels < 10 && free.len() <= 12);
        for &index in free.iter().filter(scanned) {
            let mut peaks = self.peaks(&optimum.at, index)?;
            peaks.retain(|peak| peak.0 != parameters.scales[index]);
            for (_, scale) in peaks {
                starts.push(self.evaluate_scale(parameters, index, scale)?);
            }
        }
        let units = self.factor_units();
        let singular = |(f, unit): (&DMatrix<f64>, &f64)| f.diagonal().amin() < 1e-2 * unit;
        if parameters.factors.iter().zip(&units).any(singular) {
            let slopes = &self.derivatives(&optimum.at)?.slopes;
            for (index, factor) in parameters.factors.iter().enumerate() {
                let Some(score) = covariance_score(&slopes[index], factor) else {
                    continue;
                };
                let (steepest, slope) = score.eigenvalues.argmin();
                if slope * units[index].powi(2) < -1e-4 {
                    let mut wider = factor.clone().insert_column(factor.ncols(), 0.0);
                    let direction = score.eigenvectors.column(steepest) * 0.1 * units[index];
                    wider.set_column(factor.ncols(), &direction);
                    let mut moved = parameters.clone();
                    moved.factors[index] = wider.transpose().qr().r().transpose();
                    starts.push(self.evaluate(moved)?);
                }
            }
        }
        let mut improved = false;
        for start in starts {
            improved |= optimum.offer(self.ascend(start, free)?);
        }
        Ok(improved)
    }

    /// Puts parameters exactly on their boundary wherever that loses no likelihood.
    fn snap(&self, mut at: Evaluation, free: &[usize]) -> Result<Evaluation> {
        let ceiling = at.deviance + 1e-9 + 1e-14 * at.deviance.abs();
        let attempt = |at: &mut Evaluation, change: &dyn Fn(&mut Parameters)| -> Result<()> {
            let mut parameters = at.parameters.clone();
            change(&mut parameters);
            let trial = self.evaluate(parameters)?;
            if trial.deviance <= ceiling {
                *at = trial;
            }
            Ok(())
        };
        if !free.is_empty() {
            let derivatives = self.derivatives(&at)?;
            for &index in free
                .iter()
                .filter(|&&index| derivatives.traces.edf[index] < 1e-2)
            {
                attempt(&mut at, &|parameters| parameters.scales[index] = 0.0)?;
            }
            // Near interpolation, all variances grow together as the residual's vanishes.
            if self.y.len() as f64 - derivatives.traces.total_edf < 1e-3 {
                let sizes = free
                    .iter()
                    .map(|&k| at.parameters.scales[k] / self.balance[k]);
                let growth = (TOP / sizes.fold(1.0, f64::max)).min(1e2);
                attempt(&mut at, &|parameters| {
                    free.iter().for_each(|&k| parameters.scales[k] *= growth);
                    parameters
                        .factors
                        .iter_mut()
                        .for_each(|factor| *factor *= growth);
                })?;
            }
        }
        for (index, unit) in self.factor_units().into_iter().enumerate() {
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
        let irregular = self
            .model
            .design
            .spec
            .autoregression
            .as_ref()
            .is_some_and(|ar| !ar.regular);
        if irregular && at.parameters.residual[0] < -1.0 {
            attempt(&mut at, &|parameters| {
                parameters.residual[0] = f64::NEG_INFINITY
            })?;
        }
        Ok(at)
    }
}
