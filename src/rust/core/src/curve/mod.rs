//! Welham's general spline model (slides 26 and 27), in the form that the mixed solver takes.
//!
//! A curve is `f(x) = B(x) a`, with `B` a local basis of `K` functions and
//!
//! ```text
//! a = offset + null b + map u,        penalty = |root u|^2,
//! ```
//!
//! where `b` (length `s`) is unpenalised and `u` (length `r`) is penalised. `map` is chosen to
//! keep the equations banded. The penalised part that users see, which is orthogonal to the
//! unpenalised part, is `(map - null centring) u`.

pub mod algebra;
pub mod lspline;
pub mod mixed_form;
pub mod polynomial;
pub mod split;

use crate::sparse::SparseRows;
use nalgebra::DMatrix;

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

pub struct Curve {
    pub basis: Box<dyn LocalBasis>,
    /// `K` coefficients of the smoothest curve that meets constraints with non-zero values.
    pub offset: Option<Vec<f64>>,
    /// `K` by `s`: well-conditioned unpenalised functions of size about one. If the constant is
    /// among them it comes first and equals one.
    pub null: DMatrix<f64>,
    pub has_constant: bool,
    /// `s` by `s`, upper triangular: the fixed effects that users see (raw powers of x, say) have
    /// the coefficients `null * reported`.
    pub reported: DMatrix<f64>,
    /// `K` by `r`.
    pub map: SparseRows,
    /// At least `r` rows by `r`, of full column rank, in the units of the user's x.
    pub root: SparseRows,
    /// `s` by `r`.
    pub centring: DMatrix<f64>,
}
