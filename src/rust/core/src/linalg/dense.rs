//! Dense matrices: eigenvalues, roots and products.

use super::blocked::by_tiles;
use super::panel::Panel;
use crate::error::{Error, Result};
use faer::linalg::matmul::matmul;
use faer::linalg::solvers::DenseSolveCore;
use faer::{Accum, MatMut, MatRef, Par, Side};
use nalgebra::{DMatrix, DVector};

fn view(matrix: &DMatrix<f64>) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(matrix.as_slice(), matrix.nrows(), matrix.ncols())
}

/// A symmetric matrix as `vectors * diag(values) * vectors'`, with the values rising.
pub struct Eigen {
    pub values: DVector<f64>,
    pub vectors: DMatrix<f64>,
}

impl Eigen {
    /// Reads the lower triangle. nalgebra's routine can pair values with the wrong vectors.
    pub fn of(matrix: &DMatrix<f64>) -> Result<Self> {
        let (size, scale) = (matrix.nrows(), matrix.amax().max(f64::MIN_POSITIVE));
        let scaled = matrix / scale;
        let finite = scaled.iter().all(|value| value.is_finite());
        let found = finite.then(|| view(&scaled).self_adjoint_eigen(Side::Lower).ok());
        let found = found.flatten().ok_or_else(|| {
            Error::Numerical("A covariance is beyond double precision in these units.".into())
        })?;
        Ok(Self {
            values: DVector::from_fn(size, |i, _| found.S()[i] * scale),
            vectors: DMatrix::from_fn(size, size, |i, j| found.U()[(i, j)]),
        })
    }

    /// The matrix with the same vectors, and `function` of each value.
    pub fn map(&self, function: impl Fn(f64) -> f64) -> DMatrix<f64> {
        let values = self.values.map(function);
        self.vectors
            .map_with_location(|_, j, entry| entry * values[j])
            * self.vectors.transpose()
    }
}

/// The singular values of a matrix that is not wide, and its right singular vectors.
pub fn right_singular(matrix: &DMatrix<f64>) -> Option<(Vec<f64>, DMatrix<f64>)> {
    let (size, scale) = (matrix.ncols(), matrix.amax());
    let scaled = matrix / scale;
    let view = MatRef::from_column_major_slice(scaled.as_slice(), matrix.nrows(), size);
    let found = scaled
        .iter()
        .all(|value| value.is_finite())
        .then(|| view.thin_svd().ok())??;
    let values = (0..size).map(|i| found.S()[i] * scale).collect();
    Some((
        values,
        DMatrix::from_fn(size, size, |i, j| found.V()[(i, j)]),
    ))
}

/// `None` unless the matrix is positive definite.
pub fn positive_inverse(matrix: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    let size = matrix.nrows();
    let inverse = view(matrix).llt(Side::Lower).ok()?.inverse();
    Some(DMatrix::from_fn(size, size, |i, j| inverse[(i, j)]))
}

/// Rows whose cross-product is a semi-definite matrix, and the pivot of each, by Cholesky's method
/// with diagonal pivoting. A column is used up once less than `noise` of its diagonal is left.
/// After an interrupt the rows are incomplete.
pub fn pivoted_root(
    size: usize,
    entry: impl Fn(usize, usize) -> f64,
    noise: f64,
) -> (Panel, Vec<usize>) {
    let diagonal: Vec<f64> = (0..size).map(|i| entry(i, i)).collect();
    let mut left: Vec<f64> = diagonal.iter().map(|&d| f64::from(d > 0.0)).collect();
    let (mut root, mut pivots) = (Panel::new(size), Vec::new());
    let (mut above, mut explained) = (Vec::new(), Vec::new());
    while let Some(pivot) = (0..size).max_by(|&i, &j| left[i].total_cmp(&left[j])) {
        if left[pivot] <= noise || root.gives_up_at(root.nrows()) {
            break;
        }
        above.clear();
        above.extend((0..root.nrows()).map(|row| (row, root.row(row)[pivot])));
        above.retain(|term| term.1 != 0.0);
        root.combine_rows(above.iter().copied(), &mut explained);
        let scale = (left[pivot] * diagonal[pivot]).sqrt();
        let row = root.push(0);
        for j in 0..size {
            if left[j] != 0.0 {
                row[j] = (entry(pivot, j) - explained[j]) / scale;
                // Zero marks a pivot, so a column that is merely used up must avoid it.
                left[j] = (left[j] - row[j] * row[j] / diagonal[j]).max(f64::MIN_POSITIVE);
            }
        }
        (row[pivot], left[pivot]) = (scale, 0.0);
        pivots.push(pivot);
    }
    (root, pivots)
}

/// The lower-triangular root of `factor factor' + extra extra'`.
pub fn widened(factor: &DMatrix<f64>, extra: &DMatrix<f64>) -> DMatrix<f64> {
    let size = factor.nrows();
    let mut stacked = factor.transpose().insert_rows(size, extra.ncols(), 0.0);
    stacked.rows_mut(size, extra.ncols()).tr_copy_from(extra);
    stacked.qr().r().transpose()
}

/// The (row, column) of each coordinate of a symmetric or triangular matrix.
pub fn lower_triangle(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(move |j| (j..size).map(move |i| (i, j)))
}

/// `left' right`, in pieces between which the user can interrupt.
pub fn cross_product(left: &DMatrix<f64>, right: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    let (rows, columns) = (left.ncols(), right.ncols());
    let mut product = DMatrix::zeros(rows, columns);
    let whole = MatMut::from_column_major_slice_mut(product.as_mut_slice(), rows, columns);
    by_tiles(whole, left.len() * columns, |first, tile| {
        let right = view(right).subcols(first, tile.ncols());
        matmul(
            tile,
            Accum::Replace,
            view(left).transpose(),
            right,
            1.0,
            Par::Seq,
        );
    })?;
    Ok(product)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::random::{normals, seeded};
    use approx::assert_relative_eq;

    #[test]
    fn eigenvectors_of_graded_matrices_give_the_inverse() {
        for (seed, size) in (0..2000).zip([4, 6].into_iter().cycle()) {
            let entries =
                DMatrix::from_vec(size, 2 * size, normals(&mut seeded(seed), 2 * size * size));
            let graded = entries.map_with_location(|i, _, value| value * 0.2_f64.powi(i as i32));
            let matrix = &graded * graded.transpose();
            let found = Eigen::of(&matrix).unwrap().map(f64::recip);
            let expected = matrix.cholesky().unwrap().inverse();
            assert!((found - &expected).norm() < 1e-6 * expected.norm());
        }
    }

    #[test]
    fn the_pivoted_root_reveals_the_rank() {
        let rows = DMatrix::from_vec(7, 12, normals(&mut seeded(1), 84));
        let matrix = rows.tr_mul(&rows);
        let (root, pivots) = pivoted_root(12, |i, j| matrix[(i, j)], 1e-13);
        assert_eq!(pivots.len(), 7);
        let root = DMatrix::from_fn(7, 12, |i, j| root.row(i)[j]);
        assert_relative_eq!(root.tr_mul(&root), matrix, epsilon = 1e-12);
    }
}
