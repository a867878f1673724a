//! The ingredients of the small-sample inference of Kenward and Roger (1997).
//!
//! The fixed effects are estimated by `A' y`, with covariance `Phi`. Let `V_m` be combinations of
//! the derivatives of `V` whose coefficients have uncorrelated estimates of variance one. Then
//!
//! ```text
//! dPhi_m = A' V_m A,        adjusted = Phi + 2 sum_m (V_m A)' P (V_m A).
//! ```
//!
//! The term in second derivatives of `V` is left out: it is zero for variance components, and for
//! other parameters depends on how they are written. Values of curves are treated alike, with `Phi`
//! the covariance of their prediction errors. Each parameter costs a few solves for each estimate,
//! and a residual parameter as many passes over the rows. The levels of a crowd need no solves.

use super::information::{expected_information, Direction, ExpectedInformation};
use super::residual_information::rows_times;
use super::shape_information::add_moved_effects;
use crate::error::Result;
use crate::linalg::dense::{cross_product, Eigen};
use crate::mixed::design::residual::Whitening;
use crate::mixed::design::rows::Rows;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::report::coefficients::functional_covariance;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use nalgebra::{DMatrix, DVector, DVectorViewMut};

/// A parameter is redundant if earlier ones leave less than this share of its information.
const REDUNDANT: f64 = 2e-6;
/// The share of a level's greatest effect on the estimates below which another is left out.
const FAINT: f64 = 1e-8;

pub struct KenwardRoger {
    pub covariance: DMatrix<f64>,
    pub adjusted: DMatrix<f64>,
    /// `dPhi_m`.
    pub slopes: Vec<DMatrix<f64>>,
    /// For each level of a crowd, a `B` of few columns with `dPhi_m = B B'`.
    pub slope_roots: Vec<DMatrix<f64>>,
}

/// Gram-Schmidt in the inner product `information / 2`. Those of a crowd come first, and so stay
/// as they are.
pub fn uncorrelated(information: &ExpectedInformation) -> Vec<DVector<f64>> {
    let (half, mut basis) = (&information.matrix / 2.0, Vec::<DVector<f64>>::new());
    let after = information.crowd.len() + 1;
    for j in (1..after).chain([0]).chain(after..half.nrows()) {
        let column = half.column(j);
        let (mut vector, mut left) = (DVector::zeros(half.nrows()), column[j]);
        vector[j] = 1.0;
        for earlier in basis.iter().filter(|_| !(1..after).contains(&j)) {
            let share = earlier.dot(&column);
            vector.axpy(-share, earlier, 1.0);
            left -= share * share;
        }
        if column[j] > 0.0 && left > REDUNDANT * column[j] {
            basis.push(vector / left.sqrt());
        }
    }
    basis
}

/// A matrix with the image of each column of `matrix`.
fn map_columns(
    matrix: &DMatrix<f64>,
    mut image: impl FnMut(&[f64]) -> Result<Vec<f64>>,
) -> Result<DMatrix<f64>> {
    let mut values = Vec::new();
    for column in matrix.as_slice().chunks(matrix.nrows()) {
        check_interrupt()?;
        let image = image(column)?;
        values.reserve_exact(image.len() * matrix.ncols() - values.len());
        values.extend(image);
    }
    let ncols = matrix.ncols();
    Ok(DMatrix::from_vec(values.len() / ncols, ncols, values))
}

/// `Z' A`, for the reported `Z`, from a column of `C^-1 Lambda' functionals`.
fn effect_scores(at: &Evaluation, solution: &[f64]) -> Vec<f64> {
    let (model, prior) = (at.model, &at.prior.rows);
    let mut scores = prior.transpose_times(&prior.times(solution));
    for (scale, value) in model.scales.iter().zip(&at.parameters.scales) {
        scores[scale.columns.clone()]
            .iter_mut()
            .for_each(|s| *s /= -value);
    }
    for (component, factor) in model.unstructured_components().zip(&at.parameters.factors) {
        let negated = -factor;
        for level in scores[component.columns()].chunks_mut(component.size) {
            negated.tr_solve_lower_triangular_mut(&mut DVectorViewMut::from(level));
        }
    }
    scores
}

/// The `b` for which the random effects' part of a column of `V_m A` is `Z b`.
fn moved_effects(
    ExpectedInformation { at, directions, .. }: &ExpectedInformation,
    weights: &[f64],
    solution: &[f64],
) -> Vec<f64> {
    let (model, scores) = (at.model, at.between_levels(&effect_scores(at, solution)));
    let mut effects = vec![0.0; model.ncols()];
    let components: Vec<_> = model.unstructured_components().collect();
    for (direction, weight) in directions.iter().zip(weights) {
        match direction {
            Direction::Scale { index, size } => {
                let multiplier = -weight * size / at.parameters.scales[*index];
                let columns = model.scales[*index].columns.clone();
                columns.for_each(|j| effects[j] = multiplier * solution[j]);
            }
            Direction::Factor { index, v } => {
                for first in components[*index].columns().step_by(v.len()) {
                    let along: f64 = v.iter().zip(&scores[first..]).map(|(v, s)| v * s).sum();
                    let level = effects[first..].iter_mut().zip(v);
                    level.for_each(|(effect, v)| *effect += weight * along * v);
                }
            }
            Direction::Shape(index) => {
                add_moved_effects(at, (*index, *weight), solution, &mut effects)
            }
            Direction::Residual(_) => (),
        }
    }
    effects
}

/// The derivative of the whitening along `-V_m`, if it has one.
fn moved_whitening<'a>(
    information: &ExpectedInformation<'a>,
    weights: &[f64],
) -> Option<Whitening<'a>> {
    let (at, mut total) = (&information.at, None);
    for (direction, &weight) in information.directions.iter().zip(weights) {
        if let (Direction::Residual(index), true) = (direction, weight != 0.0) {
            let slope = at
                .data
                .whitening
                .derivative(&at.parameters.residual, *index);
            let sum = total.unwrap_or(Whitening::identity(&at.model.design.spec.residual));
            total = Some(sum.plus(-weight, &slope));
        }
    }
    total
}

/// `A' V_m A` and `(V_m A)' P (V_m A)`, over sigma^2, where `V_m` weighs the directions.
fn sensitivity(
    information: &ExpectedInformation,
    weights: &[f64],
    solutions: &DMatrix<f64>,
) -> Result<(DMatrix<f64>, DMatrix<f64>)> {
    let (model, at) = (information.at.model, &information.at);
    let mut scores = map_columns(solutions, |column| Ok(effect_scores(at, column)))?;
    let mut left = map_columns(solutions, |c| Ok(moved_effects(information, weights, c)))?;
    let mut slope = cross_product(&scores, &left)?;
    // Their working vectors take their place, a few at a time.
    let mut penalties = DMatrix::zeros(at.prior.rows.nrows(), left.ncols());
    for first in (0..left.ncols()).step_by(8) {
        let few = left.column_iter().skip(first).take(8);
        let parts: Vec<_> = few.map(|column| (0, column.as_slice().to_vec())).collect();
        for (j, working) in (first..).zip(at.working(&parts)?) {
            left.column_mut(j).copy_from_slice(&working.effects);
            scores.column_mut(j).copy_from_slice(&working.scores);
            penalties.column_mut(j).copy_from_slice(&working.penalties);
        }
    }
    let squares = cross_product(&left, &scores)?;
    let mut inflation =
        (squares.transpose() + squares) * 0.5 + cross_product(&penalties, &penalties)?;

    if let Some(change) = moved_whitening(information, weights) {
        let whitening = &at.data.whitening;
        let images = map_columns(solutions, |column| {
            let rows = rows_times(at, column.to_vec())?;
            Ok(whitening.symmetrised(&change, &rows))
        })?;
        let unwhitened = map_columns(&images, |c| Ok(whitening.transpose_times(c)))?;
        let (unwhitened, count) = (unwhitened.transpose(), solutions.ncols());
        let mut raw = DMatrix::zeros(count, model.design.ncols());
        Rows::plain(model.design).for_each_entry(|row, column, value| {
            raw.column_mut(column)
                .axpy(value, &unwhitened.column(row), 1.0);
        });
        let cross = map_columns(&raw.transpose(), |c| Ok(model.map.transpose_times(c)))?;
        let scaled = map_columns(&cross, |c| Ok(at.parameters.times(model, c.to_vec(), true)))?;
        slope += cross_product(&scaled, solutions)?;
        let mixed = cross_product(&cross, &left)?;
        inflation += cross_product(&images, &images)? + mixed.transpose() + mixed
            - functional_covariance(at, cross)?;
    }
    Ok((slope, inflation))
}

/// For each level of the crowd a root of `A' V_m A`, and the sum of `(V_m A)' P (V_m A)`.
fn crowd_sensitivity(
    information: &ExpectedInformation,
    solutions: &DMatrix<f64>,
) -> Result<(Vec<DMatrix<f64>>, DMatrix<f64>)> {
    let (at, mut roots, mut inflating) = (&information.at, Vec::new(), Vec::new());
    for (j, level) in information.crowd.iter().enumerate() {
        check_interrupt()?;
        let weight = information.directions[j].relative_size(at)
            * (2.0 / information.matrix[(j + 1, j + 1)]).sqrt();
        let columns = at.model.scales[level.index].columns.clone();
        let parts = &level.to_parts * solutions.rows_range(columns) * weight.sqrt();
        let eigen = Eigen::of(&(&parts * parts.transpose()))?;
        let rank = eigen
            .values
            .iter()
            .filter(|&&value| value > FAINT * eigen.values.max());
        let rank = rank.count();
        let axes = eigen.vectors.columns(parts.nrows() - rank, rank);
        let root = parts.tr_mul(&axes);
        let within = axes.transpose() * DMatrix::from_diagonal(&level.freedom) * axes * weight;
        let half = &root * Eigen::of(&within)?.map(|value| value.max(0.0).sqrt());
        inflating.extend_from_slice(half.as_slice());
        roots.push(root);
    }
    let count = solutions.ncols();
    let halves = DMatrix::from_vec(count, inflating.len() / count, inflating).transpose();
    Ok((roots, cross_product(&halves, &halves)?))
}

/// For at least one functional of `(Lambda u, beta, y)`, a column for each.
pub fn kenward_roger(
    likelihood: &Likelihood,
    at: &Evaluation,
    functionals: DMatrix<f64>,
) -> Result<KenwardRoger> {
    let variance = at.sigma().powi(2);
    let information = expected_information(likelihood, &at.parameters, |_| true)?;
    let (count, crowd) = (functionals.ncols(), information.crowd.len());
    let slopes = information.directions.len() - crowd;
    let rows = likelihood.model.nrows() * usize::from(!at.parameters.residual.is_empty());
    let each = 64 * likelihood.model.ncols() + 48 * rows + 16 * count * (slopes + 4);
    require_memory(&[(count, each)], FEWER_EFFECTS)?;
    let solutions = information.at.solve_columns(functionals.clone(), true)?;
    let covariance = functional_covariance(at, functionals)? * variance;
    let (mut slope_roots, inflation) = crowd_sensitivity(&information, &solutions)?;
    slope_roots.iter_mut().for_each(|root| *root *= at.sigma());
    let (mut adjusted, mut slopes) = (&covariance + inflation * (2.0 * variance), Vec::new());
    for weights in uncorrelated(&information).into_iter().skip(crowd) {
        // Along V itself the estimates do not change.
        let (mut slope, others) = (&covariance * weights[0], &weights.as_slice()[1..]);
        if others.iter().any(|&weight| weight != 0.0) {
            let (change, inflation) = sensitivity(&information, others, &solutions)?;
            slope += change * variance;
            adjusted += inflation * (2.0 * variance);
        }
        slopes.push(slope);
    }
    Ok(KenwardRoger {
        covariance,
        adjusted,
        slopes,
        slope_roots,
    })
}

/// The estimates of `coefficient_functionals(false)`, in the user's units.
pub fn conditioned_estimates(at: &Evaluation, functionals: &DMatrix<f64>) -> Vec<f64> {
    let mut estimates =
        functionals.tr_mul(&DVector::from(at.effects())) * at.response.scaling.spread;
    for &(j, value) in at.model.fixed.constant.iter().flatten() {
        estimates[j] += value * at.response.scaling.centre;
    }
    estimates.data.into()
}
