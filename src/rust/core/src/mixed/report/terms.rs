//! The uncertainty in single terms: what each adds to the mean, and each level's random effects.

use super::coefficients::{coefficient_functionals, functional_covariance, require_functionals};
use super::posterior::{query_functionals, Query};
use super::selection::projection;
use crate::error::{Error, Result};
use crate::linalg::dense::cross_product;
use crate::linalg::sparse::SparseRows;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::model::components::Component;
use crate::mixed::model::Model;
use crate::numeric::runtime::check_interrupt;
use nalgebra::{DMatrix, DVector};

/// A row of the query is `f = (s, x)`, on the included effects and on the fixed ones. Without the
/// reported fixed effects that are not its `own`, it is `f + G x`. This is `G`.
fn fixed_change(model: &Model, terms: &[Vec<bool>], own: &[bool]) -> Result<DMatrix<f64>> {
    let (whole, reported) = (coefficient_functionals(model, false), model.to_reported());
    let mut kept = reported.clone();
    for (mut row, &column) in kept.row_iter_mut().zip(&model.fixed.kept) {
        row *= f64::from(own[column]);
    }
    let projection = reported.solve_upper_triangular(&kept);
    let projection =
        projection.ok_or(Error::Numerical("The fixed effects are singular.".into()))?;
    let mut change = cross_product(&whole.transpose(), &projection.transpose())?;
    // An included curve has already what it holds of its unpenalised part.
    let included = model
        .components
        .iter()
        .zip(terms)
        .filter(|term| term.1.contains(&true));
    let fixed = model.first_fixed()..model.ncols() - 1;
    for rows in included.map(|term| term.0.columns()).chain([fixed]) {
        let mut own = change.rows_mut(rows.start, rows.len());
        own -= whole.rows(rows.start, rows.len());
    }
    Ok(change)
}

/// Writes what turns the variances of the query's rows into those of one term of the formula. That
/// has the included effects and its `own` fixed ones, less its value at the row that is `shared`.
pub fn term_correction(
    at: &Evaluation,
    query: &Query,
    own: &[bool],
    out: &mut [f64],
) -> Result<()> {
    let (model, rank, first) = (at.model, at.model.fixed.rank(), at.model.first_fixed());
    require_functionals(model, rank + 1, 6)?;
    let change = fixed_change(model, query.terms, own)?;
    let mut centre = DVector::zeros(model.ncols());
    if let Some(shared) = query.shared {
        centre = projection(model, query.terms)?
            .transpose_times(&model.map.transpose_times(shared))
            .into();
        centre += &change * centre.rows(first, rank).into_owned();
    }
    let mut change = change.insert_column(rank, 0.0);
    change.set_column(rank, &-centre);
    let mut covariances = change.clone();
    for column in covariances.as_mut_slice().chunks_mut(model.ncols()) {
        check_interrupt()?;
        let solved = at
            .parameters
            .times(model, at.regress(column.to_vec()), false);
        column.copy_from_slice(&solved);
    }
    let among = cross_product(&change, &covariances)?;
    let functionals = query_functionals(
        model,
        &Query {
            shared: None,
            ..*query
        },
    )?;
    for (row, out) in out.iter_mut().enumerate() {
        let fixed = functionals.row(row).filter(|entry| entry.0 >= first);
        let fixed = fixed
            .map(|(j, value)| (j - first, value))
            .chain([(rank, 1.0)]);
        let along = |k: usize| {
            let cross: f64 = functionals
                .row(row)
                .map(|(j, f)| f * covariances[(j, k)])
                .sum();
            2.0 * cross + fixed.clone().map(|(i, x)| x * among[(i, k)]).sum::<f64>()
        };
        *out = at.sigma().powi(2) * fixed.clone().map(|(k, x)| x * along(k)).sum::<f64>();
    }
    Ok(())
}

/// From a level's columns to its reported effects, in the user's units.
fn level_scaling(at: &Evaluation, term: &Component) -> DMatrix<f64> {
    let mut scaling = DMatrix::zeros(term.size, term.size);
    for j in 0..term.size {
        let entries = at.parameters.column(at.model, term.start + j);
        entries.for_each(|(i, value)| scaling[(i - term.start, j)] = value);
    }
    &term.to_reported * scaling * at.sigma()
}

/// Levels with a singular relationship are combinations of the model's, and each needs a solve.
fn combined_errors(at: &Evaluation, term: &Component, loadings: &SparseRows) -> Result<Vec<f64>> {
    let mut all = Vec::new();
    for level in 0..loadings.nrows() {
        let mut functionals = DMatrix::zeros(at.model.ncols(), term.size);
        for (own, loading) in loadings.row(level) {
            let mut rows = functionals.rows_mut(term.start + own * term.size, term.size);
            rows.tr_copy_from(&(&term.to_reported * loading * at.sigma()));
        }
        all.extend(functional_covariance(at, functionals)?.iter());
    }
    Ok(all)
}

/// For each term of random effects, the covariance of the errors in predicting those of one level
/// after another.
pub fn prediction_errors(at: &Evaluation) -> Result<Vec<Vec<f64>>> {
    let (model, errors) = (at.model, at.model.error_columns());
    let terms = model.components.iter();
    let terms = terms.filter(|term| !term.to_reported.is_empty() && !errors.contains(&term.start));
    let mut all: Vec<_> = terms
        .map(|term| (term, vec![0.0; term.levels * term.size * term.size]))
        .collect();
    at.factor.visit_inverse(&model.structure, |front, root| {
        let front = &model.structure.fronts[front];
        for (place, &column) in front.columns[..front.pivots].iter().enumerate() {
            let owner = all.iter_mut().find(|own| own.0.columns().contains(&column));
            let Some((term, out)) = owner.filter(|own| (column - own.0.start) % own.0.size == 0)
            else {
                continue;
            };
            let rows = DMatrix::from_fn(term.size, root.width(), |i, j| root.row(place + i)[j]);
            let half = level_scaling(at, term) * rows;
            out[(column - term.start) * term.size..][..term.size * term.size]
                .copy_from_slice((&half * half.transpose()).as_slice());
        }
    })?;
    let finished = |(term, own): (&Component, Vec<f64>)| match term.loadings() {
        Some(loadings) => combined_errors(at, term, loadings),
        None => Ok(own),
    };
    all.into_iter().map(finished).collect()
}
