//! Intervals for variances and correlations, from the profile of the restricted likelihood.
//!
//! A quantity is forced to a value by a change of the parameters that leaves the others free, and
//! the deviance is then minimised over all of them and the residual variance. Each limit takes
//! about five such minima, so the whole costs some hundred evaluations times the square of the
//! number of parameters. A level of a crowd moves alone with the residual variance, in closed form.

use super::quantity::{quantities, Quantity, State};
use crate::error::{Error, Result};
use crate::family::{Data, Family, Laplace, Observations, Shape, TailRange};
use crate::linalg::dense::{lower_triangle, widened};
use crate::mixed::likelihood::reweighting::{Reweighting, WorkingModels};
use crate::mixed::likelihood::spectra::Spectra;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::Role;
use crate::mixed::model::Model;
use crate::numeric::brent::root;
use crate::numeric::descent::Descent;
use crate::numeric::runtime::{self, check_interrupt, report_progress};
use crate::search::Dispersion;
use nalgebra::{DMatrix, DVector};
use std::cell::RefCell;
use std::rc::Rc;

/// How far from the estimate, in a logarithm or in Fisher's z, a limit is taken to be infinite.
const FARTHEST_VARIANCE: f64 = 25.0;
const FARTHEST_CORRELATION: f64 = 7.0;

/// Coordinates without bounds. A standard deviation is `unit * sinh(x)`, in units that do not
/// follow the residual variance, whose logarithm comes last.
struct Space<'a> {
    model: &'a Model<'a>,
    estimates: &'a State,
    /// The scales that move, with their units.
    scales: Vec<(usize, f64)>,
    factor_units: Vec<f64>,
    bounds: Vec<(f64, f64)>,
    is_profiled: bool,
    /// The tail of a family, and its range if it is estimated. Its coordinate then comes first.
    tail: (f64, Option<TailRange>),
}

/// A part of the estimate of a scale or, if that is zero, about the size at which it would tell.
fn scale_unit(likelihood: &Likelihood, estimates: &Parameters, k: usize) -> Result<f64> {
    if estimates.scales[k] > 0.0 {
        return Ok(0.3 * estimates.scales[k]);
    }
    let (least, mut unit) = (
        likelihood.evaluate(estimates.clone())?.deviance,
        likelihood.balance.scales[k],
    );
    while unit > 1e-30 * likelihood.balance.scales[k]
        && likelihood.evaluate(estimates.with_scale(k, unit))?.deviance > least + 1.0
    {
        unit /= 3.0;
    }
    Ok(unit)
}

fn shape_bounds(model: &Model, index: usize) -> (f64, f64) {
    match model.shapes[index].role {
        Role::Correlation { bounds } => bounds,
        _ => (-60.0, 60.0),
    }
}

impl Space<'_> {
    fn shapes(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.model.shapes.len()).filter(|&index| self.model.shapes[index].is_estimated())
    }

    /// The estimates, moved off any boundary, at which differences would see no slope.
    fn start(&self) -> DVector<f64> {
        let at = &self.estimates.0;
        let scales = self.scales.iter();
        let tail = self.tail.1.map(|range| {
            (self.tail.0.min(0.9 * range.most) / range.unit)
                .sqrt()
                .asinh()
                .max(0.3)
        });
        let scales = scales.map(|&(k, unit)| (at.scales[k] / unit).asinh().max(0.5));
        let mut point: Vec<f64> = tail.into_iter().chain(scales).collect();
        for (factor, unit) in at.factors.iter().zip(&self.factor_units) {
            let wider = widened(
                factor,
                &(DMatrix::identity(factor.nrows(), factor.nrows()) * 0.5 * *unit),
            );
            point.extend(lower_triangle(factor.nrows()).map(|entry| (wider[entry] / unit).asinh()));
        }
        point.extend(
            self.shapes()
                .map(|index| at.shapes[index].clamp(-12.0, 12.0)),
        );
        point.extend(at.residual.iter().map(|x| x.clamp(-4.0, 8.0)));
        point.extend(self.is_profiled.then_some(0.0));
        point.into()
    }

    fn tail(&self, point: &DVector<f64>) -> f64 {
        let moved = |range: TailRange| (range.unit * point[0].sinh().powi(2)).min(range.most);
        self.tail.1.map_or(self.tail.0, moved)
    }

    /// The number of coordinates that come before the scales.
    fn lead(&self) -> usize {
        usize::from(self.tail.1.is_some())
    }

    fn state(&self, point: &DVector<f64>) -> State {
        let (mut at, variance) = self.estimates.clone();
        let growth = if self.is_profiled {
            point[point.len() - 1].exp()
        } else {
            1.0
        };
        let mut values = point.iter().copied().skip(self.lead());
        for (&(k, unit), x) in self.scales.iter().zip(&mut values) {
            at.scales[k] = unit * x.sinh().abs().max(1e-9) / growth.sqrt();
        }
        for (factor, unit) in at.factors.iter_mut().zip(&self.factor_units) {
            for (entry, x) in lower_triangle(factor.nrows()).zip(&mut values) {
                factor[entry] = unit * x.sinh() / growth.sqrt();
            }
        }
        for (index, x) in self.shapes().zip(&mut values) {
            let (low, high) = shape_bounds(self.model, index);
            at.shapes[index] = x.clamp(low, high);
        }
        for ((own, bounds), x) in at.residual.iter_mut().zip(&self.bounds).zip(values) {
            *own = x.clamp(bounds.0, bounds.1);
        }
        (at, variance * growth)
    }
}

/// The family that a working model stands for, and its `tail`.
pub type Observed<'a> = (&'a dyn Family, Data<'a>, f64);
type Deviance<'a> = &'a dyn Fn(State, f64) -> Result<f64>;

/// The deviance at this residual `variance`, in place of the best one.
fn gaussian_deviance(
    likelihood: &Likelihood,
    (log_determinant, rss): (f64, f64),
    variance: f64,
) -> f64 {
    log_determinant + rss / variance + likelihood.contrasts * variance.ln()
}

/// Gives `body` the deviance of the Laplace likelihood, for the states of a working model's.
fn with_laplace<T>(
    (working, estimates): (&Likelihood, &Parameters),
    (family, data, _): Observed,
    body: impl FnOnce(Deviance) -> Result<T>,
) -> Result<T> {
    let observations = Observations::new(family, data)?;
    let (at, mut eta) = (
        working.evaluate(estimates.clone())?,
        vec![0.0; data.y.len()],
    );
    at.write_fitted(&at.effects(), &mut eta)?;
    let (models, eta) = (
        Rc::new(WorkingModels::new(working.model)),
        RefCell::new(eta),
    );
    body(&|(parameters, variance), tail| {
        let dispersion = variance * working.response.scaling.spread.powi(2);
        let shape = Shape { dispersion, tail };
        let from = observations.observed(eta.borrow().clone(), shape)?;
        let at =
            Reweighting::likelihood(&models, (&observations, shape), from)?.evaluate(parameters)?;
        let crowding = at.laplace.as_deref().map_or(0.0, Laplace::crowding);
        if let Some(laplace) = at.laplace.filter(|laplace| laplace.mode.converged) {
            eta.replace(laplace.mode.here.eta.clone());
        }
        Ok(at.deviance + crowding * family.shortfall(shape))
    })
}

/// The two values at which the profile has risen by `cutoff`.
fn limits(
    (likelihood, deviance): (&Likelihood, Deviance),
    space: &Space,
    quantity: Quantity,
    cutoff: f64,
) -> Result<[f64; 2]> {
    // Infinite where the equations are singular.
    let deviance = |state: State, tail| match check_interrupt().and_then(|()| deviance(state, tail))
    {
        Err(Error::Numerical(_)) => Ok(f64::INFINITY),
        other => other.map(|value| value.min(f64::INFINITY)),
    };
    let (model, mut best) = (likelihood.model, Descent::from(space.start()));
    let start = quantity.value(model, &space.state(&best.point));
    let least = best.minimise(&|point| deviance(space.state(point), space.tail(point)))?;
    let least = least.min(deviance(space.estimates.clone(), space.tail.0)?);
    let farthest = match quantity {
        Quantity::Correlation(..) => [-FARTHEST_CORRELATION, FARTHEST_CORRELATION],
        Quantity::Serial(k) => space.bounds[k].into(),
        Quantity::Latent(k) => shape_bounds(model, k).into(),
        _ => [start - FARTHEST_VARIANCE, start + FARTHEST_VARIANCE],
    };
    let centre = quantity
        .value(model, &space.state(&best.point))
        .clamp(farthest[0], farthest[1]);
    let mut found = [f64::NEG_INFINITY, f64::INFINITY];
    for ((found, end), sign) in found.iter_mut().zip(farthest).zip([-1.0, 1.0]) {
        let known = RefCell::new(vec![(centre, -cutoff.sqrt(), best.clone())]);
        // The root of the rise is nearly straight.
        let excess = |value: f64| {
            let mut known = known.borrow_mut();
            let distance = |index: &usize| (known[*index].0 - value).abs();
            let nearest = (0..known.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
            let (at, excess, mut descent) = known[nearest.unwrap_or(0)].clone();
            if at == value {
                return Ok(excess);
            }
            // A variance that has gone to zero must be free to return.
            for x in descent
                .point
                .iter_mut()
                .take(space.lead() + space.scales.len())
            {
                *x = x.abs().max(0.2);
            }
            let rise = descent.minimise(&|point| {
                let mut state = space.state(point);
                quantity.force(model, &mut state, value);
                deviance(state, space.tail(point))
            })? - least;
            let excess = rise.clamp(0.0, 1e6).sqrt() - cutoff.sqrt();
            known.push((value, excess, descent));
            Ok(excess)
        };
        let (mut inner, mut step) = (centre, 0.5);
        while inner != end {
            // From a boundary, the first step is to where the quantity begins to tell.
            let outer = if sign * (start - inner) > step {
                start
            } else {
                inner + sign * step
            };
            let outer = outer.clamp(farthest[0], farthest[1]);
            if excess(outer)? > 0.0 {
                *found = root(excess, inner, outer, 1e-5)?;
                break;
            }
            (inner, step) = (outer, 2.0 * step);
        }
    }
    Ok(found.map(|value| quantity.shown(likelihood, &space.estimates.0, value)))
}

/// The lower and upper limit of each variance and then of each correlation, where the deviance has
/// risen by `cutoff`. They are NaN for what was not estimated.
pub fn profile_limits(
    likelihood: &Likelihood,
    estimates: &Parameters,
    observed: Option<Observed>,
    cutoff: f64,
) -> Result<Vec<[f64; 2]>> {
    let model = likelihood.model;
    let estimates = &(
        estimates.clone(),
        likelihood.evaluate(estimates.clone())?.variance(),
    );
    let is_free = |k: &usize| model.scales[*k].is_free();
    let free = (0..model.scales.len()).filter(is_free);
    let spectra = Spectra::new(likelihood, &estimates.0, |_| observed.is_none())?;
    let units = free.map(
        |k| match spectra.as_ref().filter(|all| all.level(k).is_some()) {
            Some(all) if estimates.0.scales[k] == 0.0 => {
                Ok((k, 10.0 * all.at.parameters.scales[k]))
            }
            _ => Ok((k, scale_unit(likelihood, &estimates.0, k)?)),
        },
    );
    let units = units.collect::<Result<Vec<_>>>()?;
    let is_profiled = likelihood.response.dispersion == Dispersion::Profiled;
    let (factor_units, bounds) = (
        &likelihood.balance.factors,
        model.design.spec.residual.bounds(),
    );
    let space = |moves: &dyn Fn(usize) -> bool| Space {
        model,
        estimates,
        scales: units.iter().copied().filter(|unit| moves(unit.0)).collect(),
        factor_units: factor_units.iter().map(|unit| 0.3 * unit).collect(),
        bounds: bounds.clone(),
        is_profiled,
        tail: observed.map_or((0.0, None), |(family, data, tail)| {
            (tail, family.tail_range(&data))
        }),
    };
    let all = quantities(model, &estimates.0);
    let (mut found, mut tasks) = (vec![[f64::NAN; 2]; all.len()], Vec::new());
    for (index, quantity) in all.into_iter().enumerate() {
        let own = match quantity {
            Quantity::Scale(k) if !is_free(&k) => continue,
            Quantity::Direction(k) if !model.shapes[k].is_estimated() => continue,
            Quantity::Residual(_) | Quantity::Total(_) if !is_profiled => continue,
            Quantity::Scale(k) => Some(k),
            _ => None,
        };
        let Some((spectra, level)) = spectra
            .as_ref()
            .zip(own)
            .and_then(|(all, k)| Some((all, all.level(k)?)))
        else {
            tasks.push((index, quantity, own));
            continue;
        };
        let deviance = |(at, variance): State, _| {
            let parts = spectra.along(level, at.scales[level.index]);
            Ok(gaussian_deviance(likelihood, parts, variance))
        };
        let space = space(&|k| k == level.index);
        found[index] = limits((likelihood, &deviance), &space, quantity, cutoff)?;
    }
    let count = found.len();
    let results = runtime::map(tasks, |(index, quantity, own)| {
        report_progress(&format!("Profile {} of {count}", index + 1));
        let likelihood = Likelihood::new(model)?;
        // The levels of a crowd tell so little about each other that the rest may be held.
        let space = space(&|k| !model.scales[k].crowded || own == Some(k));
        let find = |deviance: Deviance| limits((&likelihood, deviance), &space, quantity, cutoff);
        let ends = match observed {
            Some(observed) => with_laplace((&likelihood, &estimates.0), observed, find),
            None => find(&|(parameters, variance), _| {
                let at = likelihood.evaluate(parameters)?;
                Ok(gaussian_deviance(
                    &likelihood,
                    (at.log_determinant, at.rss),
                    variance,
                ))
            }),
        };
        Ok((index, ends?))
    })?;
    for result in results {
        result.map(|(index, ends)| found[index] = ends)?;
    }
    Ok(found)
}
