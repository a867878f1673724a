//! Choosing one smoothing parameter, by REML, by GCV or for given degrees of freedom.
//!
//! Everything comes from two functions of t = log lambda. With eigenvalues mu of the penalised
//! part and rotated responses z, they are rss = sum z^2 / (1 + mu / lambda) and, up to a constant,
//! the log determinant sum log(1 + mu / lambda).

mod at_lambda;
mod global;
mod local;
mod mixture;
pub mod quadrature;
mod scan;
mod walk;

pub use at_lambda::{AtLambda, Dispersion};
pub use local::{position_for_edf, Local};
pub use mixture::add_member;
pub use scan::{Sample, Scan};
pub use walk::walk;

use crate::error::Result;
pub use global::{Dip, Search};

pub trait Objective {
    /// Zero and infinity are allowed.
    fn evaluate(&self, lambdas: &[f64]) -> Result<Vec<AtLambda>>;
    /// Outside this range the fit is close to its limit at zero or infinity.
    fn lambda_range(&self) -> (f64, f64);
    /// True if sigma is profiled out, and the search may take the tighter bounds that follow.
    fn is_profiled(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Criterion {
    Reml,
    Gcv,
    /// The effective degrees of freedom beyond the fixed effects; positive.
    Edf(f64),
}

/// A cheap approximation to an objective, such as that of binned data. It only decides where the
/// objective itself is evaluated first.
pub struct Guide<'a> {
    pub objective: &'a dyn Objective,
    /// The guide is close to the objective from this lambda upwards.
    pub trusted: f64,
    /// Values below `trusted` that should be enough to rule out a rougher optimum.
    pub rough: Vec<f64>,
}

fn reml(objective: &dyn Objective, lambdas: &[f64]) -> Result<Vec<Sample>> {
    let sample = |(at, &lambda): (AtLambda, &f64)| {
        Sample::restricted(if lambda > 0.0 { lambda } else { at.lambda }.ln(), &at)
    };
    let evaluations = objective.evaluate(lambdas)?;
    Ok(evaluations.into_iter().zip(lambdas).map(sample).collect())
}

/// `lowest` stands in for zero.
fn gcv(objective: &dyn Objective, lambdas: &[f64], lowest: f64) -> Result<Vec<Sample>> {
    let lambdas: Vec<f64> = lambdas.iter().map(|lambda| lambda.max(lowest)).collect();
    let sample = |(local, lambda): (Local, f64)| {
        let contrasts = local.evaluation.contrasts as f64;
        let parts = (local.residual_squares(), contrasts - local.penalised_edf);
        Sample::cross_validation(lambda.ln(), parts, contrasts)
    };
    let locals = Local::at(objective, &lambdas)?;
    Ok(locals.into_iter().zip(lambdas).map(sample).collect())
}

fn with_search<R>(
    objective: &dyn Objective,
    criterion: Criterion,
    body: impl FnOnce(Search) -> Result<R>,
) -> Result<R> {
    let mut range = objective.lambda_range();
    if criterion != Criterion::Gcv {
        let samples = &|lambdas: &[f64]| reml(objective, lambdas);
        let mut search = Search::new(samples, range);
        search.profiled = objective.is_profiled();
        return body(search);
    }
    // Closer to interpolation, both parts of the ratio are lost in rounding.
    let limit = Local::at(objective, &[range.0])?[0];
    let contrasts = limit.evaluation.contrasts as f64;
    if limit.penalised_edf > 0.9999 * contrasts {
        range.0 = local::solve_edf(objective, 0.9999 * contrasts, 1e-5 * contrasts, range.0)?;
    } else {
        // With replicates the minimum is as far down as they are close.
        range.0 *= 1e-10;
    }
    let samples = &|lambdas: &[f64]| gcv(objective, lambdas, range.0);
    body(Search::new(samples, range))
}

/// The best lambda, zero and infinity included. Where the likelihood grows without limit towards
/// zero, as it does when replicates agree exactly, any proper maximum is preferred.
pub fn choose(objective: &dyn Objective, criterion: Criterion) -> Result<f64> {
    choose_guided(objective, criterion, None)
}

pub fn choose_guided(
    objective: &dyn Objective,
    criterion: Criterion,
    guide: Option<&Guide>,
) -> Result<f64> {
    if let Criterion::Edf(edf) = criterion {
        let first = guide.map(|guide| choose(guide.objective, criterion));
        let first = first.transpose()?.unwrap_or(0.0);
        return local::solve_edf(objective, edf, 1e-10 * (edf + 2.0), first);
    }
    let Some(guide) = guide else {
        return with_search(objective, criterion, |search| search.minimise(true));
    };
    let minima = with_search(guide.objective, criterion, |mut search| search.minima(true))?;
    with_search(objective, criterion, |search| search.follow(&minima, guide))
}

/// The best maximum of the restricted likelihood at which sigma is positive, or infinity.
pub fn best_positive(objective: &dyn Objective) -> Result<f64> {
    with_search(objective, Criterion::Reml, |search| search.minimise(false))
}

/// What a scan shows of the restricted deviance, less its value at the present lambda.
#[derive(Clone, Default)]
pub struct Outline {
    /// Roughly the local minima, best first.
    pub dips: Vec<Dip>,
    /// A much smaller lambda that costs far less than fitting noise would, with the deviance
    /// that it might reach.
    pub shoulder: Option<Dip>,
}

pub fn outline(objective: &dyn Objective, lambda: f64) -> Result<Outline> {
    let present = reml(objective, &[lambda])?[0].value();
    with_search(objective, Criterion::Reml, |mut search| {
        search.rough = true;
        let mut dips = search.minima(true)?;
        dips.iter_mut().for_each(|dip| dip.value -= present);
        Ok(Outline {
            dips,
            shoulder: search.scan.shoulder().map(|(position, value)| Dip {
                lambda: position.exp(),
                value: value - present,
            }),
        })
    })
}
