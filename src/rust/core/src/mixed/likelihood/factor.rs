//! Two routes to the factor of the equations. The normal equations are tried first where they are
//! quicker, and kept only if the digits that they lose do not matter.

use super::data::Whitened;
use crate::error::Result;
use crate::linalg::multifrontal::{Accumulator, Triangular};
use crate::linalg::panel::Panel;
use crate::linalg::vector::{dot, sum_pairs};
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::Prior;
use crate::mixed::model::Model;
use crate::numeric::random::seeded;
use rand::Rng;
use std::cell::OnceCell;

pub struct Factored {
    pub factor: Triangular,
    pub solution: OnceCell<Vec<f64>>,
    pub squaring_error: Option<f64>,
}

/// The Cholesky factor of `Lambda' A'A Lambda + D'D` with the rounding error of its deviance,
/// unless that is over `tolerated`.
pub fn squared(
    model: &Model,
    data: &Whitened,
    prior: &Prior,
    parameters: &Parameters,
    tolerated: f64,
) -> Result<Option<Factored>> {
    let (products, penalties) = (
        data.products_in_fronts()?,
        prior.products(&model.structure)?,
    );
    let factor = Triangular::cholesky(&model.structure, || {
        let mut scales = Vec::new();
        move |front: usize, target: &mut Panel| {
            let (columns, pivots) = (
                &model.structure.fronts[front].columns,
                model.structure.fronts[front].pivots,
            );
            parameters.lone_entries(model, front, &mut scales);
            for (i, &column) in columns[..pivots].iter().enumerate() {
                let out = target.row_mut(i);
                penalties
                    .row(column)
                    .for_each(|(at, value)| out[at] += value);
                for (source, weight) in parameters.column(model, column) {
                    for (at, value) in products.row(source) {
                        if !scales[at].is_nan() {
                            out[at] += weight * value * scales[at];
                            continue;
                        }
                        parameters.for_row(model, columns[at], |back, entry| {
                            out[at - back] += weight * value * entry
                        });
                    }
                }
            }
        }
    })?;
    let Some(factor) = factor else {
        return Ok(None);
    };
    let (squares, prior_squares) = (data.squares()?, &prior.squares);
    let entry = |j: usize| {
        prior_squares[j]
            + parameters
                .column(model, j)
                .map(|(i, weight)| weight * weight * squares[i])
                .sum::<f64>()
    };
    let solution = factor.least_squares(&model.structure);
    let error = squaring_error(
        model,
        &factor,
        &(0..model.ncols()).map(entry).collect::<Vec<_>>(),
        &solution,
    );
    Ok((error <= tolerated).then(|| Factored {
        factor,
        solution: solution.into(),
        squaring_error: Some(error),
    }))
}

/// Rounding moves each entry of `C` by about `eps sqrt(C_ii C_jj)`. That moves its log determinant
/// by about `eps sum C_jj (C^-1)_jj`, which four probes estimate, and the sum of squares by terms of
/// the size `eps C_jj u_j^2`. The pivots alone can hide both, by many orders, along a band.
fn squaring_error(model: &Model, factor: &Triangular, diagonal: &[f64], solution: &[f64]) -> f64 {
    let (structure, mut signs) = (&model.structure, seeded(0));
    let probe = |entry: &f64| {
        let (bits, size): (u64, _) = (signs.random(), entry.sqrt());
        [0, 1, 2, 3].map(|lane| if bits >> lane & 1 == 1 { size } else { -size })
    };
    let mut probes: Vec<[f64; 4]> = diagonal.iter().map(probe).collect();
    factor.solve_transposed(structure, &mut probes);
    let determinant = dot(probes.as_flattened(), probes.as_flattened()) / 4.0;
    let terms = sum_pairs(diagonal, solution, |entry, u| (entry * u * u).powi(2));
    let rss = factor
        .determinant_and_residual(structure)
        .map_or(0.0, |found| found.1);
    f64::EPSILON * (determinant + 2.0 * terms.sqrt() * model.nrows() as f64 / rss)
}

pub fn reflected(
    model: &Model,
    data: &Whitened,
    prior: &Prior,
    parameters: &Parameters,
) -> Result<Factored> {
    let (rows, reach) = (
        data.rows()?,
        parameters
            .factors
            .iter()
            .map(|factor| factor.nrows() - 1)
            .max(),
    );
    let by_front = prior.by_front(&model.structure);
    let supplier = || {
        let mut multipliers = Vec::new();
        move |front: usize, target: &mut Accumulator| {
            parameters.multipliers(model, front, &mut multipliers);
            for (i, row) in rows.rows(&model.structure, front).enumerate() {
                let out = target.push(i.saturating_sub(reach.unwrap_or(0)));
                parameters.scale_row(model, front, &multipliers, row, out);
            }
            target.push_rows(&by_front[front]);
        }
    };
    let may_square = |front: usize| model.light[front] && !model.orthogonal;
    let factor = Triangular::factor_branches(&model.structure, may_square, supplier)?;
    Ok(Factored {
        factor,
        solution: OnceCell::new(),
        squaring_error: None,
    })
}
