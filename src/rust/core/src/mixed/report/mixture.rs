//! Parameters over which to average a fit, to allow for their having been estimated.
//!
//! Each coordinate is averaged over with the others at a centre, and the changes that they make
//! add up: `E g = g(centre) + sum (E_k g - g(centre))`. So the cost is proportional to their
//! number, and the centre itself may have a negative weight.
//!
//! That would miss what the residuals and a curve can do in each other's place. So unequal residual
//! variances first move the centre from the estimates to the middle of the posterior, and a
//! correlation is averaged jointly with the curves: they are integrated out at each of its values.
//!
//! The scales of a crowd count as one coordinate. They move together, as a Latin hypercube.

use super::coordinates::{coordinates, raise_level, Coordinate};
use crate::error::Result;
use crate::linalg::vector::add_multiple;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::spectra::Spectra;
use crate::mixed::likelihood::waves::{prior_curvature, Waves};
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::components::Variance;
use crate::mixed::model::parameters::Parameters;
use crate::numeric::random::seeded;
use crate::search::quadrature::{DevianceParts, Resolution};
use rand::seq::SliceRandom;
use std::cell::RefCell;

const MAX_SWEEPS: usize = 8;
/// The centre has settled once no coordinate would move farther than this.
const SETTLED: f64 = 0.3;

/// The information on a direction of the waves, over the prior's, from which it is averaged over.
const INFORMED: f64 = 0.2;

/// The members of a crowd's hypercube. Their slices keep 99% of the variance of a normal posterior.
const SLICES: usize = 24;

pub type Members = Vec<(f64, Parameters)>;

/// Moves each of these coordinates to the middle of its posterior until they agree. All move at
/// once, so that the order of the levels plays no part.
fn settle(likelihood: &Likelihood, moving: &[Coordinate], centre: &mut Parameters) -> Result<()> {
    let is_level = |coordinate: &&Coordinate| matches!(coordinate, Coordinate::Level(_));
    let (mut levels, others): (Vec<Coordinate>, Vec<Coordinate>) =
        moving.iter().partition(|coordinate| is_level(coordinate));
    let share = 1.0 - 1.0 / levels.len() as f64;
    for _ in 0..MAX_SWEEPS {
        let (from, mut longest) = (centre.clone(), 0.0_f64);
        for level in std::mem::take(&mut levels) {
            let posterior = level.conditional(likelihood, &from, Resolution::ROUGH)?;
            if let (Some(t), Coordinate::Level(index)) = (posterior.middle(), level) {
                let change = share * (t - level.value(likelihood, &from));
                raise_level(likelihood, centre, index, change);
                longest = longest.max(change.abs());
                levels.push(level);
            }
        }
        if longest < SETTLED {
            break;
        }
        *centre = follow(likelihood, &others, centre)?.1;
    }
    Ok(())
}

/// The deviance with these coordinates integrated out, and the middle of their posterior.
fn follow(
    likelihood: &Likelihood,
    followers: &[Coordinate],
    from: &Parameters,
) -> Result<(f64, Parameters)> {
    let here = likelihood.evaluate(from.clone())?.deviance;
    let (mut deviance, mut middle) = (here, from.clone());
    for follower in followers {
        let posterior = follower.conditional(likelihood, from, Resolution::INTEGRAL)?;
        if let Some(t) = posterior.middle() {
            deviance += posterior.deviance() - here;
            middle = follower.moved(likelihood, &middle, t);
        }
    }
    Ok((deviance, middle))
}

/// The nodes of a residual `shape`, with the `curves` integrated out. Moves the centre to its middle.
fn joint_nodes(
    likelihood: &Likelihood,
    (shape, curves): (Coordinate, &[Coordinate]),
    centre: &mut Parameters,
) -> Result<Vec<(f64, f64)>> {
    let mut posterior = shape.conditional(likelihood, centre, Resolution::ROUGH)?;
    if posterior.middle().is_none() {
        return Ok(Vec::new());
    }
    // Each value starts from the nearest that is known, so that the curves have little way to go.
    let known = RefCell::new(vec![(f64::MAX, centre.clone())]);
    let marginal = |t: f64| {
        let distance = |one: &(f64, Parameters)| (one.0 - t).abs();
        let mut known = known.borrow_mut();
        let nearest = known
            .iter()
            .min_by(|a, b| distance(a).total_cmp(&distance(b)));
        let start = shape.moved(likelihood, nearest.map_or(centre, |one| &one.1), t);
        let found = follow(likelihood, curves, &start)?;
        known.push((t, found.1.clone()));
        Ok(found)
    };
    if !curves.is_empty() {
        let resolution = Resolution {
            first_step: (1.5 * posterior.step()).min(1.0),
            negligible: 1e-3,
            sharp: 0.0,
        };
        posterior = shape.explore(likelihood, centre, resolution, &|t| {
            marginal(t).map(|found| DevianceParts {
                log_determinant: 0.0,
                deviance: found.0,
            })
        })?;
    }
    if let Some(t) = posterior.middle() {
        *centre = marginal(t)?.1;
    }
    Ok(posterior.nodes())
}

/// Members in which the `crowd` takes each slice of each of its posteriors once.
fn hypercube(likelihood: &Likelihood, crowd: &[usize], centre: &Parameters) -> Result<Members> {
    let spectra = Spectra::new(likelihood, centre, |k| crowd.binary_search(&k).is_ok())?;
    let mut levels = Vec::new();
    for &index in crowd {
        let (coordinate, resolution) = (Coordinate::Scale(index), Resolution::FINE);
        let posterior = match spectra
            .as_ref()
            .and_then(|all| all.level(index).zip(Some(all)))
        {
            Some((level, all)) => coordinate.explore(likelihood, centre, resolution, &|t| {
                Ok(all.deviance(level, (0.5 * t).exp()))
            })?,
            None => coordinate.conditional(likelihood, centre, resolution)?,
        };
        levels.extend(posterior.slices(SLICES).map(|slices| (index, slices)));
    }
    // So the order of the levels plays no part in which slices meet.
    let total = |slices: &[f64]| slices.iter().sum::<f64>();
    levels.sort_by(|a, b| total(&a.1).total_cmp(&total(&b.1)));
    let (mut members, mut generator) = (Members::new(), seeded(0));
    for (index, mut slices) in levels {
        members.resize_with(SLICES, || (1.0 / SLICES as f64, centre.clone()));
        slices.shuffle(&mut generator);
        for (member, t) in members.iter_mut().zip(slices) {
            member.1.scales[index] = (0.5 * t).exp();
        }
    }
    Ok(members)
}

/// Members whose weights add up to one, as the changes that `coordinates` make about `centre`.
fn additive(
    likelihood: &Likelihood,
    coordinates: &[Coordinate],
    centre: &Parameters,
) -> Result<Members> {
    // The residual variance that is profiled out is one of the levels' dimensions already.
    let levels = coordinates
        .iter()
        .filter(|c| matches!(c, Coordinate::Level(_)));
    let (share, mut members) = (1.0 - 1.0 / levels.count() as f64, Members::new());
    let mut crowd = Vec::new();
    for coordinate in coordinates {
        let share = match *coordinate {
            Coordinate::Scale(k) if likelihood.model.scales[k].crowded => {
                crowd.push(k);
                continue;
            }
            Coordinate::Level(_) => share,
            _ => 1.0,
        };
        let nodes = coordinate
            .conditional(likelihood, centre, Resolution::FINE)?
            .nodes();
        let member =
            |(t, weight): (f64, f64)| (share * weight, coordinate.moved(likelihood, centre, t));
        members.extend(nodes.into_iter().map(member));
    }
    members.extend(hypercube(likelihood, &crowd, centre)?);
    Ok(with_rest(members, centre))
}

fn with_rest(mut members: Members, centre: &Parameters) -> Members {
    let rest = 1.0 - members.iter().map(|member| member.0).sum::<f64>();
    members.extend((rest.abs() > 1e-9).then(|| (rest, centre.clone())));
    members
}

/// Members on each side of the `centre`, along each direction of the waves that the data determine.
/// Their posterior is taken to be normal, with Gauss's rule of three points.
fn wave_members(estimates: &Evaluation, included: &[bool], centre: &Parameters) -> Result<Members> {
    let (model, mut members) = (estimates.model, Members::new());
    for places in model.waves() {
        let spread = places.spread(centre);
        if spread == 0.0 || !included[places.component] {
            continue;
        }
        let (waves, prior) = (Waves::new(estimates, &places)?, prior_curvature(spread));
        let all = waves.directions.column_iter().zip(&waves.information);
        for (direction, information) in all.filter(|one| *one.1 > INFORMED * prior) {
            for side in [-1.0, 1.0] {
                let (mut member, step) = (centre.clone(), (6.0 / (information + prior)).sqrt());
                add_multiple(
                    &mut member.shapes[places.z.clone()],
                    side * step,
                    direction.as_slice(),
                );
                members.push((1.0 / 6.0, member));
            }
        }
    }
    Ok(members)
}

/// Variances are relative to the residual one, which differs between members. This keeps those of
/// the components that are not `included` at their estimates.
fn hold_others(
    likelihood: &Likelihood,
    (estimates, included): (&Evaluation, &[bool]),
    member: &mut Parameters,
) -> Result<()> {
    let change = estimates.sigma() / likelihood.evaluate(member.clone())?.sigma();
    let components = likelihood.model.components.iter().zip(included);
    for (component, _) in components.filter(|(_, &kept)| !kept) {
        match &component.variance {
            Variance::Scales(scales) => scales
                .clone()
                .for_each(|k| member.scales[k] = change * estimates.parameters.scales[k]),
            Variance::Factor(k) => member.factors[*k] = change * &estimates.parameters.factors[*k],
        }
    }
    Ok(())
}

/// Weighted values of the parameters of the residuals and of the components that are `included`, or
/// none if the `estimates` alone will do.
pub fn mixture(
    likelihood: &Likelihood,
    estimates: &Evaluation,
    included: &[bool],
) -> Result<Members> {
    let (shapes, mut rest): (Vec<_>, Vec<_>) =
        coordinates(likelihood, &estimates.parameters, included)?
            .into_iter()
            .partition(|coordinate| matches!(coordinate, Coordinate::Shape(_)));
    let scales = &likelihood.model.scales;
    let is_curve = |coordinate: &Coordinate| match *coordinate {
        Coordinate::Scale(k) => likelihood.model.is_smooth(k) && !scales[k].crowded,
        Coordinate::Direction(_) => true,
        _ => false,
    };
    let curves: Vec<Coordinate> = rest.iter().copied().filter(is_curve).collect();
    let mut centre = estimates.parameters.clone();
    settle(likelihood, &rest, &mut centre)?;

    let mut uncertain = Vec::new();
    for shape in shapes {
        let nodes = joint_nodes(likelihood, (shape, &curves), &mut centre)?;
        uncertain.extend((!nodes.is_empty()).then_some((shape, nodes)));
    }
    let mut members = Members::new();
    for (index, (shape, nodes)) in uncertain.iter().enumerate() {
        for &(t, weight) in nodes {
            let middle = follow(likelihood, &curves, &shape.moved(likelihood, &centre, t))?.1;
            // The curves' own spread must count once.
            let within = additive(likelihood, if index == 0 { &curves } else { &[] }, &middle)?;
            members.extend(within.into_iter().map(|(own, at)| (weight * own, at)));
        }
    }
    rest.retain(|coordinate| uncertain.is_empty() || !is_curve(coordinate));
    members.extend(additive(likelihood, &rest, &centre)?);
    members.extend(wave_members(estimates, included, &centre)?);
    members.retain(|member| member.1 != centre);
    if members.is_empty() && centre == estimates.parameters {
        return Ok(members);
    }
    let mut members = with_rest(members, &centre);
    for member in members.iter_mut().filter(|_| included.contains(&false)) {
        hold_others(likelihood, (estimates, included), &mut member.1)?;
    }
    Ok(members)
}
