//! The root and null space of a user's penalty matrix `S` (Welham, slide 27).
//!
//! Polynomials are tested against `S` first, so that the usual null spaces come out exact. A
//! Cholesky decomposition with pivoting and unit diagonal then finds the root and any other null
//! vectors. It reveals the rank of badly scaled matrices, which eigenvalues do not, in `O(K^3)`.

use super::Factored;
use crate::basis::{check_dense, Basis, Family};
use crate::curve::algebra::{add_multiple, dot, largest, pivot_rows, product, transpose};
use crate::error::{Error, Result};
use crate::runtime::check_interrupt;
use crate::sparse::SparseRows;
use nalgebra::{DMatrix, DVector};

/// Relative to the size of its terms, a sum below this is rounding error.
const ROUNDING: f64 = 2e-14;
/// Relative to the diagonal, asymmetry or a negative direction above this is not.
const DEFECT: f64 = 1e-7;

/// How many of `1, x, x^2, ...` the penalty leaves alone, to within the rounding that carrying
/// it over from B-splines would cause.
fn count_polynomials(basis: &Basis, matrix: &DMatrix<f64>) -> Result<usize> {
    let coordinates = basis.coordinates();
    let columns = transpose(&coordinates);
    let spline_penalty = |k: usize| {
        let terms = |(i, a): (usize, f64)| columns.row(k).map(move |(j, b)| a * b * matrix[(i, j)]);
        columns.row(k).flat_map(terms).sum::<f64>().abs()
    };
    let diagonal: Vec<f64> = (0..columns.nrows()).map(spline_penalty).collect();
    let functions = transpose(&basis.functions()?);
    let noise = |i: usize| -> f64 {
        let inherited: f64 = functions.row(i).map(|(k, t)| t.abs() * diagonal[k]).sum();
        match basis.family {
            // An entry that stands alone in its row was not computed from a sum.
            Family::Power if matrix.column(i).lp_norm(1) == matrix[(i, i)] => 0.0,
            Family::Power => inherited,
            _ => matrix.column(i).lp_norm(1),
        }
    };
    let noise: Vec<f64> = (0..basis.size()).map(noise).collect();
    let is_free = |&power: &usize| {
        let coefficients = basis.splines.unit_monomial(power);
        let image = if basis.family == Family::Power {
            matrix.column(power) / basis.splines.frame().1.powi(power as i32)
        } else {
            matrix * DVector::from_vec(coordinates.times(&coefficients))
        };
        let limit = ROUNDING * largest(&coefficients);
        image
            .iter()
            .zip(&noise)
            .all(|(value, noise)| value.abs() <= limit * noise)
    };
    let candidates = match basis.family {
        Family::Natural => basis.natural_order()?,
        _ => basis.splines.degree + 1,
    };
    Ok((0..candidates).take_while(is_free).count())
}

/// Rows of `R`, each with its pivot, such that `R'R` is `matrix` with a unit or zero diagonal.
fn pivoted_cholesky(mut matrix: DMatrix<f64>, most: usize) -> Result<Vec<(usize, Vec<f64>)>> {
    let size = matrix.nrows();
    let mut remaining: Vec<usize> = (0..size).collect();
    let mut rows = Vec::new();
    while rows.len() < most {
        check_interrupt()?;
        let diagonal = |at: &usize| matrix[(remaining[*at], remaining[*at])];
        let best = (0..remaining.len()).max_by(|a, b| diagonal(a).total_cmp(&diagonal(b)));
        let Some(best) = best.filter(|at| diagonal(at) > 4.0 * size as f64 * f64::EPSILON) else {
            break;
        };
        let (pivot, norm) = (remaining[best], diagonal(&best).sqrt());
        let mut row = vec![0.0; size];
        remaining
            .iter()
            .for_each(|&j| row[j] = matrix[(j, pivot)] / norm);
        remaining.remove(best);
        for &j in remaining.iter().filter(|&&j| row[j] != 0.0) {
            add_multiple(
                &mut matrix.as_mut_slice()[j * size..][..size],
                -row[j],
                &row,
            );
        }
        rows.push((pivot, row));
    }
    let defective = |&i: &usize| remaining.iter().any(|&j| matrix[(i, j)].abs() > DEFECT);
    if remaining.iter().any(defective) {
        return Err(Error::input(
            "The penalty matrix is indefinite: it gives some curves a negative penalty.",
        ));
    }
    Ok(rows)
}

/// The vector that the rows annihilate, with a one at `free` and zeros off the other pivots.
fn null_vector(rows: &[(usize, Vec<f64>)], free: usize, size: usize) -> Vec<f64> {
    let mut vector = vec![0.0; size];
    vector[free] = 1.0;
    for (pivot, row) in rows.iter().rev() {
        vector[*pivot] = -dot(row, &vector) / row[*pivot];
    }
    vector
}

pub fn factor(basis: &Basis, matrix: &DMatrix<f64>) -> Result<Factored> {
    let size = basis.size();
    check_dense(size)?;
    if matrix.shape() != (size, size) {
        let (rows, columns) = matrix.shape();
        return Err(Error::input(format!(
            "The penalty matrix is {rows} by {columns}, but the basis has {size} functions."
        )));
    }
    let polynomials = count_polynomials(basis, matrix)?;
    // In a power basis the rows and columns of unpenalised powers hold only rounding error.
    let blank = usize::from(basis.family == Family::Power) * polynomials;
    let unit = |i: usize| Some(matrix[(i, i)].abs().sqrt()).filter(|&unit| unit > 0.0);
    let fallback = matrix.amax().sqrt().max(f64::MIN_POSITIVE);
    let units: Vec<f64> = (0..size).map(|i| unit(i).unwrap_or(fallback)).collect();
    let scaled = DMatrix::from_fn(size, size, |i, j| match i.min(j) < blank {
        true => 0.0,
        false => matrix[(i, j)] / units[i] / units[j],
    });
    if (&scaled - scaled.transpose()).amax() > DEFECT {
        return Err(Error::input("The penalty matrix is not symmetric."));
    }
    let mut rows = pivoted_cholesky((&scaled + scaled.transpose()) * 0.5, size - polynomials)?;
    let mut free = vec![true; size];
    let mut root = SparseRows::new(size);
    for (pivot, row) in &mut rows {
        free[*pivot] = false;
        row.iter_mut()
            .zip(&units)
            .for_each(|(value, unit)| *value *= unit);
        root.push_row(row.iter().copied().enumerate());
    }

    // The polynomials stand for the free coefficients that determine them best.
    let coordinates = basis.coordinates();
    let free: Vec<usize> = (0..size).filter(|&j| free[j]).collect();
    let at_free = |power: usize| {
        let coefficients = coordinates.times(&basis.splines.unit_monomial(power));
        free.iter().map(|&j| coefficients[j]).collect()
    };
    let taken = match basis.family {
        Family::Power => (0..polynomials).collect(),
        _ => pivot_rows((0..polynomials).map(at_free).collect()),
    };
    let functions = basis.functions()?;
    let others = (0..free.len()).filter(|at| !taken.contains(at));
    Ok(Factored {
        root: product(&root, &coordinates),
        polynomials,
        others: others
            .map(|at| functions.times(&null_vector(&rows, free[at], size)))
            .collect(),
    })
}
