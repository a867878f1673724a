//! The global search: local ascents from well-chosen starts, then exact boundaries.

use super::{boundary::snap, chart::covariance_score, newton::ascend, scan::Line};
use crate::error::Result;
use crate::linalg::dense::widened;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use nalgebra::DMatrix;

/// Multiplications in an evaluation below which the search also tries distant starts. Several
/// maxima are a trait of small data, whose evaluations are cheap.
const CHEAP: f64 = 3e6;
/// A deviance this much lower is another maximum, not rounding error.
const BETTER: f64 = 1e-7;

pub struct Optimum<'a> {
    pub at: Evaluation<'a>,
    pub converged: bool,
}

impl<'a> Optimum<'a> {
    fn offer(&mut self, (at, converged): (Evaluation<'a>, bool)) -> bool {
        let better = at.deviance < self.at.deviance - BETTER;
        if better
            || (converged && !self.converged && at.deviance < self.at.deviance + 10.0 * BETTER)
        {
            *self = Self { at, converged };
        }
        better
    }
}

/// The global maximum over the scales in `free`, and all other parameters.
pub fn maximise<'a>(
    likelihood: &Likelihood<'a>,
    start: Parameters,
    free: &[usize],
    zero: &Evaluation,
) -> Result<Optimum<'a>> {
    let others = usize::from(start.has_others());
    let mut optimum = Optimum {
        at: likelihood.evaluate(start.clone())?,
        converged: free.len() + others == 0,
    };
    if let ([index], 0) = (free, others) {
        let line = Line {
            likelihood,
            parameters: &start,
            index: *index,
        };
        for (scale, _) in line.peaks(&optimum.at, Some(zero))? {
            optimum.offer(ascend(
                likelihood,
                likelihood.evaluate(start.with_scale(*index, scale))?,
                free,
            )?);
        }
    } else if free.len() + others > 0 {
        optimum.offer(ascend(likelihood, optimum.at.clone(), free)?);
        let rows = likelihood.model.nrows() as f64
            * if start.residual.is_empty() {
                100.0
            } else {
                500.0
            };
        let cheap = likelihood.model.structure.cost() + rows < CHEAP && free.len() <= 12;
        if cheap {
            for start in distant_starts(likelihood, &start, free) {
                optimum.offer(ascend(likelihood, likelihood.evaluate(start)?, free)?);
            }
        }
        for _ in 0..5 {
            if !leave_local_maximum(likelihood, &mut optimum, free, cheap)? {
                break;
            }
        }
    }
    optimum.at = snap(likelihood, optimum.at, free)?;
    Ok(optimum)
}

/// Starts that give the variation to each source in turn, and take it from each in turn.
fn distant_starts(likelihood: &Likelihood, start: &Parameters, free: &[usize]) -> Vec<Parameters> {
    let residual = &likelihood.model.design.spec.residual;
    let sources = free.len() + start.factors.len() + usize::from(residual.is_correlated());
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
        parameters.residual = residual.with_correlation(if strong(sources.wrapping_sub(1)) {
            0.95
        } else {
            -0.1
        });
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
fn leave_local_maximum<'a>(
    likelihood: &Likelihood<'a>,
    optimum: &mut Optimum<'a>,
    free: &[usize],
    cheap: bool,
) -> Result<bool> {
    let mut starts = Vec::new();
    let parameters = &optimum.at.parameters;
    // A variance that many levels share is well determined, and costly to scan.
    let scanned =
        |k: &&usize| cheap || (likelihood.model.scales[**k].levels < 10 && free.len() <= 12);
    for &index in free.iter().filter(scanned) {
        let peaks = Line {
            likelihood,
            parameters,
            index,
        }
        .peaks(&optimum.at, None)?;
        for (scale, _) in peaks.into_iter().filter(|peak| !peak.1) {
            starts.push(likelihood.evaluate(parameters.with_scale(index, scale))?);
        }
    }
    let units = &likelihood.balance.factors;
    let singular = |(f, unit): (&DMatrix<f64>, &f64)| f.diagonal().amin() < 1e-2 * unit;
    if parameters.factors.iter().zip(units).any(singular) {
        let slopes = &optimum.at.derivatives()?.slopes;
        for (index, factor) in parameters.factors.iter().enumerate() {
            let Some(score) = covariance_score(&slopes[index], factor) else {
                continue;
            };
            let (steepest, slope) = score.values.argmin();
            if slope * units[index].powi(2) < -1e-4 {
                let direction = score.vectors.columns(steepest, 1) * 0.1 * units[index];
                let mut moved = parameters.clone();
                moved.factors[index] = widened(factor, &direction);
                starts.push(likelihood.evaluate(moved)?);
            }
        }
    }
    let mut improved = false;
    for start in starts {
        improved |= optimum.offer(ascend(likelihood, start, free)?);
    }
    Ok(improved)
}
