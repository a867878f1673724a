//! The parameters at which the likelihood is greatest, or that GCV or a given `df` asks for.

mod adaptation;
mod alternation;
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
use adaptation::adapt;
use alternation::Alternation;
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
            .map(|((&own, &given), shape)| if shape.is_given() { given } else { own })
            .collect(),
            residual: residual
                .map(|(own, bounds)| own.clamp(bounds.0, bounds.1))
                .collect(),
        };
    }
    if tied.is_empty() {
        return maximise(likelihood, parameters, &free, scout, zero);
    }
    let mut waves = likelihood.model.waves();
    if waves.any(|places| tied.contains(&places.scales.start)) {
        let all = [&free[..], &tied].concat();
        let by_reml = maximise(likelihood, parameters.clone(), &all, &(), zero)?;
        parameters.shapes = by_reml.at.parameters.shapes;
    }
    Alternation {
        likelihood,
        tied: &tied,
        free: &free,
        by_gcv: method == Method::Gcv,
    }
    .settle(parameters, scout, zero)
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
        _ if likelihood.model.is_adapted(&start) => (),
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
    if scout.has_stopped() {
        return Ok(search.best);
    }
    let Optimum { at, converged } = adapt(likelihood, search.best, free, scout.tolerance())?;
    let at = snap(likelihood, at, scales)?;
    Ok(Optimum { at, converged })
}

/// Roughly the maximum above `start`, over all that is estimated.
pub fn nearby_maximum<'a>(
    likelihood: &Likelihood<'a>,
    start: Parameters,
) -> Result<Evaluation<'a>> {
    let scales = likelihood.model.scales.iter().enumerate();
    let estimated = scales.filter(|(_, scale)| scale.is_free());
    let free = Free::all(estimated.map(|(index, _)| index).collect());
    Ok(ascend(
        likelihood,
        likelihood.evaluate(start)?,
        &free,
        &|_, promised| Ok(promised < 1.0),
    )?
    .at)
}
