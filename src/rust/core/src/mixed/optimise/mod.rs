//! The parameters at which the likelihood is greatest, or that GCV or a given `df` asks for.

mod boundary;
mod chart;
mod crowd;
pub mod family;
mod newton;
mod restarts;
mod rivalry;
mod scan;
mod shapes;

use super::design::spec::Smoothness;
use super::likelihood::evaluation::Evaluation;
use super::likelihood::Likelihood;
use super::model::parameters::Parameters;
use crate::error::{Error, Result};
use crate::linalg::dense::widened;
use crate::search::Dispersion;
use boundary::snap;
use chart::Free;
use newton::{ascend, Optimum};
use restarts::Restarts;
use scan::Line;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Reml,
    /// Smoothing parameters by generalised cross-validation, and other variances by REML.
    Gcv,
}

/// Knows more about some curves than their columns show, as when few knots stand in for many.
pub trait Scout {
    /// Where to start, if not in balance.
    fn start(&self) -> Option<&Parameters> {
        None
    }

    /// The gain in deviance below which a step is not worth taking.
    fn tolerance(&self) -> f64 {
        0.0
    }

    /// Whether it should see a rough maximum, before work is spent on a precise one.
    fn is_eager(&self) -> bool {
        false
    }

    /// Whether the start is known to be beside the global maximum.
    fn is_settled(&self) -> bool {
        false
    }

    /// Whether `propose` looks along the scales of this component.
    fn covers(&self, _component: usize) -> bool {
        false
    }

    /// Starts near other maxima that may come near the deviance `best`.
    fn propose(&self, _at: &Evaluation, _best: f64) -> Result<Vec<Parameters>> {
        Ok(Vec::new())
    }

    /// Is shown each local maximum that the search meets.
    fn notice(&self, _at: &Evaluation) {}

    /// Whether it has found that the model must be built again, which makes more search idle.
    fn has_stopped(&self) -> bool {
        false
    }
}

/// For a model whose columns are all there is.
impl Scout for () {}

pub struct Estimates<'a> {
    pub at: Evaluation<'a>,
    pub converged: bool,
    /// Whether the fixed effects leave nothing to explain, so that every estimated variance is zero.
    pub exact: bool,
}

fn require_contrasts(likelihood: &Likelihood) -> Result<()> {
    let (model, response) = (likelihood.model, &likelihood.response);
    if likelihood.contrasts < 1.0 && response.dispersion == Dispersion::Profiled {
        return Err(Error::input(format!(
            "There are {} rows for {} fixed effects, which leaves none to estimate the error.",
            model.nrows(),
            model.fixed.rank()
        )));
    }
    Ok(())
}

pub fn estimate<'a>(
    likelihood: &Likelihood<'a>,
    method: Method,
    scout: &dyn Scout,
) -> Result<Estimates<'a>> {
    require_contrasts(likelihood)?;
    let (model, response) = (likelihood.model, &likelihood.response);
    let zero = likelihood.without_variances(|given| given == Smoothness::Lambda(0.0));
    let is_noisy = model.squares
        && zero.scales.iter().all(|&scale| scale == 0.0)
        && likelihood.is_plainly_noisy();
    let zero = (!is_noisy).then(|| likelihood.evaluate(zero)).transpose()?;
    let exact = zero
        .as_ref()
        .is_some_and(|zero| zero.rss <= response.rounding);
    if !exact || response.dispersion != Dispersion::Profiled {
        let Optimum { at, converged } = optimise(likelihood, method, scout, zero.as_ref())?;
        return Ok(Estimates {
            at,
            converged,
            exact: false,
        });
    }
    let mut parameters = likelihood.without_variances(|given| given != Smoothness::Estimated);
    for (index, scale) in model.scales.iter().enumerate() {
        if let Smoothness::Df(df) = scale.smoothness {
            let line = Line {
                likelihood,
                parameters: &parameters,
                index,
            };
            parameters.scales[index] = line.scale_for_df(df)?;
        }
    }
    Ok(Estimates {
        at: likelihood.evaluate(parameters)?,
        converged: true,
        exact: true,
    })
}

fn optimise<'a>(
    likelihood: &Likelihood<'a>,
    method: Method,
    scout: &dyn Scout,
    zero: Option<&Evaluation>,
) -> Result<Optimum<'a>> {
    let scales = &likelihood.model.scales;
    let having = |test: &dyn Fn(usize, Smoothness) -> bool| -> Vec<usize> {
        let chosen = |&k: &usize| !scales[k].columns.is_empty() && test(k, scales[k].smoothness);
        (0..scales.len()).filter(chosen).collect()
    };
    let by_gcv = |k: usize| method == Method::Gcv && scales[k].unpenalised.is_some();
    let free = having(&|k, smoothness| smoothness == Smoothness::Estimated && !by_gcv(k));
    let tied = having(&|k, smoothness| match smoothness {
        Smoothness::Estimated => by_gcv(k),
        other => matches!(other, Smoothness::Df(_)),
    });

    // Scales that another rule ties down alternate with the rest until they settle.
    let mut parameters = likelihood.start();
    if let Some(start) = scout.start() {
        let mut scales = parameters.scales;
        free.iter()
            .chain(&tied)
            .for_each(|&k| scales[k] = start.scales[k].max(1e-9 * scales[k]));
        // A step cannot leave an exact boundary.
        let factors = start.factors.iter().zip(&parameters.factors);
        let residual = start
            .residual
            .iter()
            .zip(likelihood.model.design.spec.residual.bounds());
        parameters = Parameters {
            scales,
            factors: factors
                .map(|(own, balanced)| widened(own, &(balanced * 1e-6)))
                .collect(),
            shapes: (start
                .shapes
                .iter()
                .zip(&parameters.shapes)
                .zip(&likelihood.model.shapes))
            .map(|((&own, &given), shape)| if shape.is_estimated() { own } else { given })
            .collect(),
            residual: residual
                .map(|(own, bounds)| own.clamp(bounds.0, bounds.1))
                .collect(),
        };
    }
    let fresh = parameters.clone();
    let alone = tied.len() == 1 && free.is_empty() && !fresh.has_others();
    let mut optimum: Option<Optimum> = None;
    let mut failures = 0;
    // GCV looks along the whole of each line whenever local steps have settled, and at first unless
    // an earlier round has.
    let mut local_sweeps = usize::from(method == Method::Gcv && scout.start().is_some());
    // A scout knows the likelihood only, and must not move what GCV has chosen.
    let scout = if method == Method::Gcv && !tied.is_empty() {
        &()
    } else {
        scout
    };
    for _ in 0..if method == Method::Gcv { 200 } else { 50 } {
        let mut change: f64 = 0.0;
        for &k in &tied {
            let line = Line {
                likelihood,
                parameters: &parameters,
                index: k,
            };
            let scale = match scales[k].smoothness {
                Smoothness::Df(df) => line.scale_for_df(df)?,
                _ if local_sweeps > 0 => line.step_for_gcv()?,
                _ => line.scale_for_gcv()?,
            };
            let old = std::mem::replace(&mut parameters.scales[k], scale);
            change = change.max((scale - old).abs() / scale.max(old).max(f64::MIN_POSITIVE));
        }
        let mut start = fresh.clone();
        tied.iter()
            .for_each(|&k| start.scales[k] = parameters.scales[k]);
        let found = maximise(likelihood, start, &free, scout, zero)?;
        let settled = local_sweeps == 0 && change < if method == Method::Gcv { 1e-4 } else { 1e-7 };
        let goes_on = method == Method::Gcv && change > 1e-5 && local_sweeps < 25;
        local_sweeps = if goes_on { local_sweeps + 1 } else { 0 };
        if tied.is_empty() || alone || scout.has_stopped() || (settled && optimum.is_some()) {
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
        at: likelihood.evaluate(parameters)?,
        converged: false,
    })
}

/// The global maximum over some `scales`, and all other parameters.
fn maximise<'a>(
    likelihood: &Likelihood<'a>,
    start: Parameters,
    scales: &[usize],
    scout: &dyn Scout,
    zero: Option<&Evaluation>,
) -> Result<Optimum<'a>> {
    let free = &Free::all(scales.to_vec());
    let at = likelihood.evaluate(start.clone())?;
    let within = |tolerance: f64| move |_: &Evaluation, promised: f64| Ok(promised < tolerance);
    let scouted = |&k: &usize| scout.covers(likelihood.model.scales[k].component);
    let mut search = Restarts {
        likelihood,
        free,
        scout,
        best: Optimum {
            at,
            converged: false,
        },
    };
    match *scales {
        [] if !start.has_others() => search.best.converged = true,
        _ if scout.is_settled() => {
            search.best = ascend(likelihood, search.best.at, free, &within(scout.tolerance()))?
        }
        [index] if !start.has_others() && !scouted(&index) => {
            let line = Line {
                likelihood,
                parameters: &start,
                index,
            };
            for (scale, _) in line.peaks(&search.best.at, zero)? {
                search.attempt(start.with_scale(index, scale))?;
            }
        }
        _ => {
            let mut starts = Vec::new();
            if scout.is_eager() {
                let rough = within(0.1 * (scales.len() + 1) as f64);
                search.best = ascend(likelihood, search.best.at, free, &rough)?;
                starts = scout.propose(&search.best.at, search.best.at.deviance)?;
            }
            if !scout.has_stopped() {
                search.best = ascend(likelihood, search.best.at, free, &within(scout.tolerance()))?;
                search.run(starts)?;
            }
        }
    }
    let Optimum { at, converged } = search.best;
    let at = if scout.has_stopped() {
        at
    } else {
        snap(likelihood, at, scales)?
    };
    Ok(Optimum { at, converged })
}

/// Roughly the maximum above `start`, over all that is estimated.
pub fn nearby_maximum<'a>(
    likelihood: &Likelihood<'a>,
    start: Parameters,
) -> Result<Evaluation<'a>> {
    let scales = likelihood.model.scales.iter().enumerate();
    let estimated = scales.filter(|(_, scale)| {
        scale.smoothness == Smoothness::Estimated && !scale.columns.is_empty()
    });
    let free = Free::all(estimated.map(|(index, _)| index).collect());
    Ok(ascend(
        likelihood,
        likelihood.evaluate(start)?,
        &free,
        &|_, promised| Ok(promised < 1.0),
    )?
    .at)
}
