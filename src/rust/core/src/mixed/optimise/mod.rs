//! The parameters at which the likelihood is greatest, or that GCV or a given `df` asks for.

mod boundary;
mod chart;
mod newton;
mod restarts;
mod scan;

use super::design::spec::Smoothness;
use super::likelihood::evaluation::Evaluation;
use super::likelihood::Likelihood;
use crate::error::{Error, Result};
use crate::search::Dispersion;
use restarts::{maximise, Optimum};
use scan::Line;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Reml,
    /// Smoothing parameters by generalised cross-validation, and other variances by REML.
    Gcv,
}

pub struct Estimates<'a> {
    pub at: Evaluation<'a>,
    pub converged: bool,
    /// Whether the fixed effects leave nothing to explain, so that every estimated variance is zero.
    pub exact: bool,
}

pub fn estimate<'a>(likelihood: &Likelihood<'a>, method: Method) -> Result<Estimates<'a>> {
    let (model, response) = (likelihood.model, &likelihood.response);
    if likelihood.contrasts < 1.0 {
        return Err(Error::input(format!(
            "There are {} rows for {} fixed effects, which leaves none to estimate the error.",
            model.nrows(),
            model.fixed.rank()
        )));
    }
    let zero = likelihood
        .evaluate(likelihood.without_variances(|given| given == Smoothness::Lambda(0.0)))?;
    if zero.rss > response.rounding || response.dispersion != Dispersion::Profiled {
        let Optimum { at, converged } = optimise(likelihood, method, &zero)?;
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
    zero: &Evaluation,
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
    let fresh = parameters.clone();
    let alone = tied.len() == 1 && free.is_empty() && !fresh.has_others();
    let mut optimum: Option<Optimum> = None;
    let mut failures = 0;
    for _ in 0..50 {
        let mut change: f64 = 0.0;
        for &k in &tied {
            let line = Line {
                likelihood,
                parameters: &parameters,
                index: k,
            };
            let scale = match scales[k].smoothness {
                Smoothness::Df(df) => line.scale_for_df(df)?,
                _ => line.scale_for_gcv()?,
            };
            let old = std::mem::replace(&mut parameters.scales[k], scale);
            change = change.max((scale - old).abs() / scale.max(old).max(f64::MIN_POSITIVE));
        }
        let mut start = fresh.clone();
        tied.iter()
            .for_each(|&k| start.scales[k] = parameters.scales[k]);
        let found = maximise(likelihood, start, &free, zero)?;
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
        at: likelihood.evaluate(parameters)?,
        converged: false,
    })
}
