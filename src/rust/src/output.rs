//! Vectors and matrices on their way back to R.

use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use mixspline_core::numeric::runtime::{require_memory, FEWER_RESULTS};
use nalgebra::DMatrix;

pub fn r_matrix(matrix: &DMatrix<f64>) -> Robj {
    RMatrix::new_matrix(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)]).into()
}

/// A new R vector that `fill` writes in place, and what it returns.
pub fn filled<T>(length: usize, fill: impl FnOnce(&mut [f64]) -> Result<T>) -> Result<(Robj, T)> {
    require_memory(&[(length, 8)], FEWER_RESULTS)?;
    let mut vector: Robj = Doubles::new(length).into();
    let result = fill(vector.as_real_slice_mut().unwrap_or(&mut []))?;
    Ok((vector, result))
}

pub fn shaped(values: impl Into<Robj>, rows: usize, columns: usize) -> Result<Robj> {
    let mut values = values.into();
    let outcome = values
        .set_attrib(dim_symbol(), [rows as i32, columns as i32])
        .map(drop);
    outcome.map_err(|error| Error::Limit(error.to_string()))?;
    Ok(values)
}
