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

pub mod lspline;
pub mod mixed_form;
pub mod polynomial;
pub mod split;

use crate::linalg::sparse::SparseRows;
use crate::spline::basis::LocalBasis;
use nalgebra::DMatrix;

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
