//! The root and null space of a user's penalty matrix `S` (Welham, slide 27).
//!
//! Polynomials are tested against `S` first, and divided out as `S = D'W D`, where `D` gives the
//! coefficients of a derivative. The usual null spaces so come out exact, and `W` is far better
//! conditioned than `S`. A Cholesky decomposition of `W`, with pivoting and a unit diagonal, finds
//! the root and any other null vectors. It reveals the rank of badly scaled matrices, which
//! eigenvalues do not, in at most `O(K^3)`.

use super::{differences, FactoredPenalty};
use crate::error::{Error, Result};
use crate::linalg::dense::pivoted_root;
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::{product, select};
use crate::linalg::vector::{dot, largest};
use crate::numeric::runtime::check_interrupt;
use crate::spline::basis::{check_dense, Basis, BasisKind};
use nalgebra::{DMatrix, DVector};

/// Relative to the size of its terms, a sum below this is rounding error.
const ROUNDING: f64 = 2e-14;
/// Relative to the diagonal, asymmetry or a negative direction above this is not.
const DEFECT: f64 = 1e-7;

/// How many of `1, x, x^2, ...` the penalty leaves alone, to within the rounding that carrying
/// it over from B-splines would cause.
fn count_polynomials(basis: &Basis, matrix: &DMatrix<f64>) -> Result<usize> {
    let coordinates = basis.coordinates();
    let columns = coordinates.transpose();
    let spline_penalty = |k: usize| {
        let terms = |(i, a): (usize, f64)| columns.row(k).map(move |(j, b)| a * b * matrix[(i, j)]);
        columns.row(k).flat_map(terms).sum::<f64>().abs()
    };
    let diagonal: Vec<f64> = (0..columns.nrows()).map(spline_penalty).collect();
    let functions = basis.functions()?.transpose();
    let noise = |i: usize| -> f64 {
        let inherited: f64 = functions.row(i).map(|(k, t)| t.abs() * diagonal[k]).sum();
        match basis.family {
            // An entry that stands alone in its row was not computed from a sum.
            BasisKind::Power if matrix.column(i).lp_norm(1) == matrix[(i, i)] => 0.0,
            BasisKind::Power => inherited,
            _ => matrix.column(i).lp_norm(1),
        }
    };
    let noise: Vec<f64> = (0..basis.size()).map(noise).collect();
    let is_free = |&power: &usize| {
        let coefficients = basis.splines.unit_monomial(power);
        let image = if basis.family == BasisKind::Power {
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
        BasisKind::Natural => basis.natural_order()?,
        _ => basis.splines.degree + 1,
    };
    Ok((0..candidates).take_while(is_free).count())
}

/// Rows of `R`, each with its pivot, such that `R'R` is `matrix` with a unit or zero diagonal.
fn semidefinite_root(matrix: &DMatrix<f64>) -> Result<Vec<(usize, Vec<f64>)>> {
    let size = matrix.nrows();
    let (root, pivots) = pivoted_root(size, |i, j| matrix[(j, i)], ROUNDING * size as f64);
    check_interrupt()?;
    let rows = pivots.iter().enumerate();
    let rows: Vec<_> = rows
        .map(|(i, &pivot)| (pivot, root.row(i).to_vec()))
        .collect();
    let remaining: Vec<usize> = (0..size).filter(|j| !pivots.contains(j)).collect();
    let mut explained = Vec::new();
    let defective = |&i: &usize| {
        let column = rows.iter().map(|(_, row)| row[i]).enumerate();
        root.combine_rows(column.filter(|term| term.1 != 0.0), &mut explained);
        remaining
            .iter()
            .any(|&j| (matrix[(j, i)] - explained[j]).abs() > DEFECT)
    };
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

/// The rows and columns before `first` hold only rounding error.
fn check_symmetric(matrix: &DMatrix<f64>, first: usize) -> Result<()> {
    let size = |i: usize| matrix[(i, i)].abs().sqrt();
    let differs = |(i, j): (usize, usize)| {
        (matrix[(i, j)] - matrix[(j, i)]).abs() > DEFECT * size(i) * size(j)
    };
    match (first..matrix.nrows())
        .flat_map(|j| (first..j).map(move |i| (i, j)))
        .any(differs)
    {
        true => Err(Error::input("The penalty matrix is not symmetric.")),
        false => Ok(()),
    }
}

/// `D`, whose null space is the polynomials. Row `i` ends at column `i + polynomials`.
fn reduction(basis: &Basis, polynomials: usize) -> SparseRows {
    let size = basis.size();
    if basis.family == BasisKind::Power {
        return select(size, polynomials..size);
    }
    // With every polynomial of the degree, these are the jumps of the top derivative.
    let order = polynomials.min(basis.splines.degree);
    let mut map = basis.splines.derivative_map(order);
    if order < polynomials {
        map = product(
            &differences(1, map.nrows() - 1, map.nrows(), map.nrows()),
            &map,
        );
    }
    let outer = (map.ncols() - size) / 2;
    let inner = select(map.nrows(), (outer..).take(size - polynomials));
    product(&product(&inner, &map), &basis.coordinates().transpose())
}

/// The upper triangle of `W`, from the outermost diagonal of `S` inwards. Rounding error then stays
/// within the band, and does not pile up along it.
fn divide(matrix: &DMatrix<f64>, reduction: &SparseRows) -> Result<DMatrix<f64>> {
    let (count, columns) = (reduction.nrows(), reduction.transpose());
    let order = matrix.nrows() - count;
    let mut reduced = DMatrix::zeros(count, count);
    for l in (0..count).rev() {
        check_interrupt()?;
        for k in 0..=l {
            let (mut known, mut weight) = (0.0, 0.0);
            for (i, left) in columns.row(k) {
                for (j, right) in columns.row(l + order) {
                    known += left * reduced[(i, j)] * right;
                    weight = if (i, j) == (k, l) {
                        left * right
                    } else {
                        weight
                    };
                }
            }
            reduced[(k, l)] = (matrix[(k, l + order)] - known) / weight;
        }
    }
    Ok(reduced)
}

/// A solution of `D a = derivative`.
fn integrate(reduction: &SparseRows, derivative: &[f64]) -> Vec<f64> {
    let mut solution = vec![0.0; reduction.ncols()];
    for (i, target) in derivative.iter().enumerate() {
        let known: f64 = reduction.row(i).map(|(j, value)| value * solution[j]).sum();
        if let Some((j, value)) = reduction.row(i).last() {
            solution[j] = (target - known) / value;
        }
    }
    solution
}

pub fn factor(basis: &Basis, matrix: &DMatrix<f64>) -> Result<FactoredPenalty> {
    let size = basis.size();
    check_dense(size)?;
    if matrix.shape() != (size, size) {
        let (rows, columns) = matrix.shape();
        return Err(Error::input(format!(
            "The penalty matrix is {rows} by {columns}, but the basis has {size} functions."
        )));
    }
    let polynomials = count_polynomials(basis, matrix)?;
    check_symmetric(
        matrix,
        usize::from(basis.family == BasisKind::Power) * polynomials,
    )?;
    let reduction = reduction(basis, polynomials);
    let reduced = match basis.family {
        BasisKind::Power => matrix.view_range(polynomials.., polynomials..).into_owned(),
        _ => divide(matrix, &reduction)?,
    };
    let unit = |i: usize| Some(reduced[(i, i)].abs().sqrt()).filter(|&unit| unit > 0.0);
    let fallback = reduced.amax().sqrt().max(f64::MIN_POSITIVE);
    let count = reduced.nrows();
    let units: Vec<f64> = (0..count).map(|i| unit(i).unwrap_or(fallback)).collect();
    let scaled = DMatrix::from_fn(count, count, |i, j| {
        reduced[(i.min(j), i.max(j))] / units[i] / units[j]
    });
    let mut rows = semidefinite_root(&scaled)?;
    let mut free = vec![true; count];
    let mut root = SparseRows::new(count);
    rows.iter_mut().for_each(|(_, row)| {
        row.iter_mut()
            .zip(&units)
            .for_each(|(value, unit)| *value *= unit)
    });
    for (pivot, row) in &rows {
        free[*pivot] = false;
        root.push_row(row.iter().copied().enumerate());
    }
    let functions = basis.functions()?;
    let other = |j: usize| functions.times(&integrate(&reduction, &null_vector(&rows, j, count)));
    Ok(FactoredPenalty {
        root: product(&product(&root, &reduction), &basis.coordinates()),
        polynomials,
        others: (0..count).filter(|&j| free[j]).map(other).collect(),
    })
}
