//! What a shape does to the degrees of freedom, the leverages and the intervals.
//!
//! Intervals come from the *projected* posterior: draws from the plain one, each moved to the
//! nearest effects that have the shape, as the estimate was. A draw can then be flat, which under
//! the posterior conditioned on the shape it never is.
//!
//! A shape tilts the estimate along a plateau, and tilts the draws the same way again. The truth is
//! then on the side where they reach less far, so both sides take the greater reach.

use super::fit::MixedFit;
use super::posterior::{query_functionals, Query};
use crate::error::Result;
use crate::linalg::vector::add_multiple;
use crate::mixed::design::inequality::Inequality;
use crate::mixed::design::rows::Rows;
use crate::mixed::design::spec::Term;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::face::Projector;
use crate::mixed::model::components::Variance;
use crate::mixed::model::conditions::Conditions;
use crate::numeric::random::seeded;
use crate::numeric::runtime::{self, check_interrupt, require_memory, FEWER_RESULTS};
use std::ops::Range;

/// Draws come in pairs of opposite sign.
const PAIRS: usize = 500;
const DRAWS: usize = 2 * PAIRS;
const ROWS_OF_TASK: usize = 256;
/// The draws at these ranks from the end give the 2.5% point, and are stretched to stand for any
/// other. Their mean is a smoother function of x than any one of them.
const TAIL: Range<usize> = DRAWS / 100..DRAWS / 22;
const TAIL_QUANTILE: f64 = 1.96;

/// Whether the effects have these shapes.
pub fn obeys(at: &Evaluation, inequalities: &[Inequality]) -> Result<bool> {
    let conditions = Conditions::new(at.model, inequalities)?;
    Ok(conditions.violations(&at.effects()).is_empty())
}

/// Takes from the degrees of freedom those that the face has lost. What the fixed effects lose goes
/// to the curve that they belong to.
pub fn keep_edf_to_face(at: &Evaluation, fit: &mut MixedFit) -> Result<()> {
    let (model, Some(conditions)) = (at.model, &at.model.conditions) else {
        return Ok(());
    };
    let mut losses = vec![[0.0; 2]; model.scales.len()];
    for (index, change) in at.forbidden() {
        check_interrupt()?;
        let scales = conditions.row(index).filter_map(|(j, _)| model.scale_of(j));
        let owner = scales.min();
        for (j, (a, b)) in change.iter().zip(at.cross(&change)?).enumerate() {
            let is_fixed = j >= model.first_fixed();
            if let Some(scale) = if is_fixed { owner } else { model.scale_of(j) } {
                losses[scale][usize::from(is_fixed)] += a * b;
            }
            fit.edf -= a * b * f64::from(!model.error_columns().contains(&j));
        }
    }
    let terms = model.design.spec.terms.iter().zip(&model.components);
    for ((term, component), own) in terms.zip(&mut fit.terms) {
        if let (Term::Curve(term), Variance::Scales(scales)) = (term, &component.variance) {
            let trends = model.design.spec.curves[term.curve].0.null.ncols().max(1) - 1;
            for (edf, [penalised, fixed]) in own.edf.iter_mut().zip(&losses[scales.clone()]) {
                let least = -fixed.clamp(0.0, trends as f64);
                *edf = (*edf - penalised - fixed).max(least);
            }
        }
    }
    Ok(())
}

/// The same for the diagonal of the hat matrix.
pub fn keep_leverages_to_face(at: &Evaluation, leverages: &mut [f64]) -> Result<()> {
    let (model, whitening) = (at.model, &at.data.whitening);
    let values = |change: &[f64]| {
        let mut out = vec![0.0; model.nrows()];
        let done = Rows::plain(model.design).times(&model.map.times(change), &mut out);
        done.map(|()| out)
    };
    for (_, mut change) in at.forbidden() {
        let weighted = whitening.transpose_times(&whitening.times(&values(&change)?));
        change[model.error_columns()].fill(0.0);
        for ((leverage, a), b) in leverages.iter_mut().zip(values(&change)?).zip(weighted) {
            *leverage = (*leverage - a * b).max(0.0);
        }
    }
    Ok(())
}

/// For each of the `columns`, its draws less its estimate: `PAIRS` plain ones, whose opposites are
/// implied, and then `DRAWS` projected ones.
fn draws(
    at: &Evaluation,
    conditions: &Conditions,
    (columns, sd): (&[usize], f64),
) -> Result<Vec<Vec<f64>>> {
    require_memory(&[(columns.len(), 8 * (PAIRS + DRAWS))], FEWER_RESULTS)?;
    let (model, estimates) = (at.model, at.effects());
    let centre = at
        .face
        .as_ref()
        .map_or_else(|| at.solve(), |face| face.plain.clone());
    let (mut projector, mut generator) = (Projector::new(at, conditions), seeded(0));
    let mut all = vec![vec![0.0; PAIRS + DRAWS]; columns.len()];
    for pair in 0..PAIRS {
        check_interrupt()?;
        let error = at.drawn_error(&mut generator);
        for (side, sign) in [1.0, -1.0].into_iter().enumerate() {
            let mut drawn = centre.clone();
            add_multiple(&mut drawn, sign * sd, &error);
            let shaped = projector.project(&drawn)?.map_or(drawn, |found| found.0);
            let effects = at.parameters.times(model, shaped, false);
            for (own, &j) in all.iter_mut().zip(columns) {
                own[(1 + side) * PAIRS + pair] = effects[j] - estimates[j];
            }
        }
        let error = at.parameters.times(model, error, false);
        for (own, &j) in all.iter_mut().zip(columns) {
            own[pair] = sd * error[j];
        }
    }
    Ok(all)
}

fn upper_tail(values: &mut [f64]) -> f64 {
    let descending = |a: &f64, b: &f64| b.total_cmp(a);
    values.select_nth_unstable_by(TAIL.end, descending);
    values[..TAIL.end].select_nth_unstable_by(TAIL.start, descending);
    values[TAIL].iter().sum::<f64>() / TAIL.len() as f64
}

/// Writes for each row how far its interval reaches from the estimate, as a share of the plain
/// interval of `critical` standard errors. Both come from the same draws, so the share is one where
/// the shape moves none.
pub fn interval_shares(
    at: &Evaluation,
    query: &Query,
    critical: f64,
    out: &mut [f64],
) -> Result<()> {
    out.fill(1.0);
    let Some(conditions) = &at.model.conditions else {
        return Ok(());
    };
    let functionals = query_functionals(at.model, query)?;
    let mut columns: Vec<usize> = (0..functionals.nrows())
        .flat_map(|row| functionals.columns(row).iter().copied())
        .collect();
    columns.sort_unstable();
    columns.dedup();
    let sd = at.variance().sqrt() * critical / TAIL_QUANTILE;
    let draws = draws(at, conditions, (&columns, sd))?;
    let tasks = out.chunks_mut(ROWS_OF_TASK).enumerate().collect();
    runtime::map(tasks, |(task, out): (usize, &mut [f64])| {
        for (row, out) in (task * ROWS_OF_TASK..).zip(out) {
            let mut values = [0.0; PAIRS + DRAWS];
            for (j, weight) in functionals.row(row) {
                let place = columns.partition_point(|&column| column < j);
                add_multiple(&mut values, weight, &draws[place]);
            }
            let (plain, shaped) = values.split_at_mut(PAIRS);
            plain.iter_mut().for_each(|value| *value = value.abs());
            let reach = upper_tail(plain);
            if reach > 0.0 {
                let above = upper_tail(shaped);
                shaped.iter_mut().for_each(|value| *value = -*value);
                *out = above.max(upper_tail(shaped)) / reach;
            }
        }
    })?;
    Ok(())
}
