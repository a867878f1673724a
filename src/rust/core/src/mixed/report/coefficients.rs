//! The fixed effects as users see them.
//!
//! The equations use whichever penalised part keeps them sparse. The reported one is orthogonal to
//! the unpenalised part, and the difference, `null * centring * u`, moves to the fixed effects.

use crate::error::Result;
use crate::linalg::dense::cross_product;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::spec::Term;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::model::Model;
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS};
use nalgebra::{DMatrix, DVectorView};

/// One level of a curve or surface whose unpenalised part is fixed.
struct Split<'a> {
    null: &'a DMatrix<f64>,
    centring: &'a DMatrix<f64>,
    /// Its first column and raw column.
    start: usize,
    raw: usize,
}

fn fixed_curves<'a>(model: &'a Model) -> impl Iterator<Item = Split<'a>> {
    let spec = &model.design.spec;
    let terms = spec.terms.iter().zip(&model.components);
    let curves = terms.filter_map(|(term, component)| match term {
        Term::Curve(term) if !term.random => {
            let curve = &spec.curves[term.curve].0;
            Some((&curve.null, &curve.centring, component))
        }
        Term::Surface(term) => Some((&term.surface.null, &term.surface.centring, component)),
        _ => None,
    });
    curves.flat_map(|(null, centring, component)| {
        (0..component.levels).map(move |level| Split {
            null,
            centring,
            start: component.start + level * component.size,
            raw: component.raw_start + level * null.nrows(),
        })
    })
}

/// The raw coefficients of what the curves' `effects` hold of their unpenalised parts.
pub fn unpenalised_share(model: &Model, effects: &[f64]) -> Vec<f64> {
    let mut share = vec![0.0; model.design.ncols()];
    for curve in fixed_curves(model) {
        let own = DVectorView::from(&effects[curve.start..][..curve.centring.ncols()]);
        let own = curve.null * (curve.centring * own);
        share[curve.raw..][..own.len()].copy_from_slice(own.as_slice());
    }
    share
}

fn project(model: &Model, count: usize, entries: Vec<(usize, usize, f64)>) -> DMatrix<f64> {
    let functions = SparseRows::from_entries(model.design.ncols(), count, entries);
    model.fixed.project(&model.products, &functions)
}

/// One value for each reported column, NaN where it is aliased.
pub fn coefficients(at: &Evaluation, effects: &[f64]) -> Vec<f64> {
    let (model, fixed) = (at.model, &at.model.fixed);
    let share = unpenalised_share(at.model, effects).into_iter().enumerate();
    let share = project(
        at.model,
        1,
        share.map(|(raw, value)| (raw, 0, value)).collect(),
    );
    let own = effects[model.first_fixed()..].iter().zip(&share);
    let mut estimates: Vec<f64> = own
        .map(|(a, b)| (a + b) * at.response.scaling.spread)
        .collect();
    for &(j, value) in fixed.constant.iter().flatten() {
        estimates[j] += value * at.response.scaling.centre;
    }
    fixed.report(&mut estimates);
    let mut all = vec![f64::NAN; model.design.spec.fixed.len()];
    fixed
        .kept
        .iter()
        .zip(estimates)
        .for_each(|(&j, estimate)| all[j] = estimate);
    all
}

/// Fails unless there is room for `copies` of `count` dense functionals.
pub fn require_functionals(model: &Model, count: usize, copies: usize) -> Result<()> {
    require_memory(&[(count * copies, 8 * model.ncols())], FEWER_EFFECTS)
}

/// The estimable fixed effects as functionals of `(Lambda u, beta, y)`, a column for each.
/// With `reported` false they are the coefficients of the well-conditioned columns.
pub fn coefficient_functionals(model: &Model, reported: bool) -> DMatrix<f64> {
    let rank = model.fixed.rank();
    let (mut entries, mut count) = (Vec::new(), 0);
    for curve in fixed_curves(model) {
        for function in curve.null.column_iter() {
            entries.extend(
                function
                    .iter()
                    .enumerate()
                    .map(|(i, &value)| (curve.raw + i, count, value)),
            );
            count += 1;
        }
    }
    let (images, mut first) = (project(model, count, entries), 0);
    let mut functionals = DMatrix::zeros(rank, model.ncols());
    functionals
        .columns_mut(model.first_fixed(), rank)
        .fill_with_identity();
    for curve in fixed_curves(model) {
        let own = images.columns(first, curve.null.ncols()) * curve.centring;
        functionals
            .columns_mut(curve.start, own.ncols())
            .copy_from(&own);
        first += curve.null.ncols();
    }
    if reported {
        functionals
            .as_mut_slice()
            .chunks_mut(rank.max(1))
            .for_each(|column| model.fixed.report(column));
    }
    functionals.transpose()
}

/// The posterior covariance, over sigma^2, of functionals of `(Lambda u, beta, y)`.
pub fn functional_covariance(at: &Evaluation, functionals: DMatrix<f64>) -> Result<DMatrix<f64>> {
    let halves = at.solve_columns(functionals, false)?;
    cross_product(&halves, &halves)
}

/// The covariance of the reported fixed effects, NaN where they are aliased.
pub fn coefficient_covariance(at: &Evaluation) -> Result<DMatrix<f64>> {
    let (kept, count) = (&at.model.fixed.kept, at.model.design.spec.fixed.len());
    require_functionals(at.model, kept.len(), 4)?;
    let covariance = functional_covariance(at, coefficient_functionals(at.model, true))?;
    let (mut all, variance) = (
        DMatrix::from_element(count, count, f64::NAN),
        at.sigma().powi(2),
    );
    for (j, &column) in kept.iter().enumerate() {
        kept.iter()
            .enumerate()
            .for_each(|(i, &row)| all[(row, column)] = variance * covariance[(i, j)]);
    }
    Ok(all)
}
