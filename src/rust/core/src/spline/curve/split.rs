//! The split of a curve into unpenalised and penalised parts (Welham, slide 27).
//!
//! The penalised part is the curve with `s` coefficients held at zero, which keeps it banded.
//! Orthogonality to the unpenalised part is restored afterwards, in a `Metric`. All is `O(K s^2)`
//! after one pass over the points of the metric.

use super::Curve;
use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::product;
use crate::spline::basis::LocalBasis;
use crate::spline::basis::Metric;
use nalgebra::DMatrix;

/// A curve before its split.
pub struct Unsplit {
    /// Columns of `Curve::null`.
    pub null: Vec<Vec<f64>>,
    pub has_constant: bool,
    pub reported: DMatrix<f64>,
    /// From the free coefficients to all of them.
    pub map: SparseRows,
    /// The penalty's root, on the free coefficients.
    pub root: SparseRows,
    /// The free coefficients to hold at zero. They must determine the penalty's null space.
    pub held: Vec<usize>,
}

impl Unsplit {
    pub fn split(self, basis: Box<dyn LocalBasis>, metric: &Metric) -> Result<Curve> {
        let (free, count) = (self.map.ncols(), self.null.len());
        let penalised = free - self.held.len();
        if penalised == 0 {
            return Err(Error::input(
                "The knots, penalty and constraints leave nothing to penalise.",
            ));
        }
        let mut keep = SparseRows::new(penalised);
        let mut columns = 0..;
        for j in 0..free {
            keep.push_row(
                columns
                    .by_ref()
                    .take(usize::from(!self.held.contains(&j)))
                    .map(|k| (k, 1.0)),
            );
        }
        let map = product(&self.map, &keep);
        let root = product(&self.root, &keep);
        let mut centring = metric.centring(&self.null, &map)?;
        let entries = (0..root.nrows()).flat_map(|i| root.values(i));
        if !entries.map(|value| value * value).sum::<f64>().is_normal() {
            return Err(Error::Numerical(
                "The penalty is too large or too small for double precision. Rescale the variable."
                    .into(),
            ));
        }
        // Orthogonal columns keep a solver from mistaking nearly collinear ones for aliased.
        let inverse = metric.orthonormalise(&self.null)?.inverse;
        let change = &inverse / inverse.get(0).copied().unwrap_or(1.0);
        let mut reported = self.reported;
        change.solve_upper_triangular_mut(&mut reported);
        change.solve_upper_triangular_mut(&mut centring);
        Ok(Curve {
            offset: None,
            null: DMatrix::from_vec(basis.size(), count, self.null.concat()) * change,
            has_constant: self.has_constant,
            reported,
            centring,
            basis,
            map,
            root,
        })
    }
}
