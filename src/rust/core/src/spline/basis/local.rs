//! What the solvers ask of a basis.

use crate::linalg::sparse::SparseRows;

/// A basis of which at most `width` consecutive functions are non-zero at any x.
///
/// Any finite x is allowed: the basis wraps or extrapolates it. Calls take thousands of x at a
/// time, so that implementations can specialise their inner loop.
pub trait LocalBasis: Send + Sync {
    /// `K`, the number of functions.
    fn size(&self) -> usize;

    fn width(&self) -> usize;

    /// The index of the first non-zero function at each x; at most `size - width`.
    fn locate(&self, x: &[f64], first: &mut [u32]);

    /// Writes `width` values for each x, one x after another: the `deriv`-th derivatives, in the
    /// user's units, of the functions from `first` on.
    fn evaluate(&self, x: &[f64], first: &[u32], deriv: usize, values: &mut [f64]);
}

/// The `deriv`-th derivatives of a local basis, a row for each x.
pub fn design(basis: &dyn LocalBasis, x: &[f64], deriv: usize) -> SparseRows {
    let mut first = vec![0; x.len()];
    let mut values = vec![0.0; x.len() * basis.width()];
    basis.locate(x, &mut first);
    basis.evaluate(x, &first, deriv, &mut values);
    let mut rows = SparseRows::new(basis.size());
    for (&first, values) in first.iter().zip(values.chunks_exact(basis.width())) {
        rows.push_row((first as usize..).zip(values.iter().copied()));
    }
    rows
}
