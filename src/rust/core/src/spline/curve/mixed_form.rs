//! A curve as the dense design matrices of `y = offset + X b + Z v + e` with independent `v`
//! (Welham, slide 27). If `R'R` is the penalty on `u`, then `v = R u`.

use super::Curve;
use crate::error::Result;
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::SparseTriangle;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use crate::spline::basis::{check_dense, design};
use nalgebra::DMatrix;

pub struct MixedForm {
    pub fixed: DMatrix<f64>,
    pub random: DMatrix<f64>,
    pub offset: Option<Vec<f64>>,
}

fn times_dense(left: &SparseRows, right: &DMatrix<f64>) -> DMatrix<f64> {
    let columns = right.as_slice().chunks(right.nrows());
    let entries = columns.flat_map(|column| left.times(column));
    DMatrix::from_iterator(left.nrows(), right.ncols(), entries)
}

impl Curve {
    /// The unpenalised functions at `x`, as the fixed effects report them.
    pub fn unpenalised(&self, x: &[f64]) -> Result<DMatrix<f64>> {
        let each = 16 * self.null.ncols() + 48 * self.basis.width();
        require_memory(&[(x.len(), each)], FEWER_EFFECTS)?;
        Ok(times_dense(&design(self.basis.as_ref(), x, 0), &self.null) * &self.reported)
    }

    /// The coefficients of the penalised part, by `v`.
    pub fn independent_effects(&self) -> Result<DMatrix<f64>> {
        let factor = SparseTriangle::of(&self.root)?.to_sparse();
        let mut effects = self.map.to_dense() - &self.null * &self.centring;
        for i in 0..factor.nrows() {
            check_interrupt()?;
            let column = effects.column(i) / factor.values(i)[0];
            for (j, value) in factor.row(i).skip(1) {
                effects.column_mut(j).axpy(-value, &column, 1.0);
            }
            effects.set_column(i, &column);
        }
        Ok(effects)
    }

    pub fn mixed_form(&self, x: &[f64]) -> Result<MixedForm> {
        check_dense(self.basis.size())?;
        let each = 16 * self.basis.size() + 48 * self.basis.width();
        require_memory(&[(x.len(), each)], FEWER_EFFECTS)?;
        let effects = self.independent_effects()?;
        let rows = design(self.basis.as_ref(), x, 0);
        Ok(MixedForm {
            fixed: self.unpenalised(x)?,
            random: times_dense(&rows, &effects),
            offset: self.offset.as_ref().map(|offset| rows.times(offset)),
        })
    }
}
