//! Vectors and matrices on their way back to R. Whatever grows with the data is allocated here, so
//! that Rust frees its own memory if R cannot supply any.

use crate::host::{abandon, guarded};
use crate::pages::advised;
use extendr_api::prelude::*;
use extendr_api::SEXP;
use mixspline_core::error::{Error, Result};
use mixspline_core::numeric::runtime::{require_memory, FEWER_RESULTS};
use nalgebra::DMatrix;

// The lint takes `SEXP` for more than an opaque pointer.
#[allow(improper_ctypes)]
extern "C" {
    fn Rf_allocVector(kind: u32, length: isize) -> SEXP;
}

const INTEGERS: u32 = 13;
const DOUBLES: u32 = 14;

fn allocate(kind: u32, length: usize) -> Robj {
    // SAFETY: runs on R's thread, and the vector is protected before R allocates again.
    match guarded(|| unsafe { Rf_allocVector(kind, length as isize) }) {
        Ok(vector) => unsafe { Robj::from_sexp(vector) },
        Err(error) => abandon(error),
    }
}

fn allocate_reals(length: usize) -> Robj {
    let mut vector = allocate(DOUBLES, length);
    let values = vector.as_real_slice_mut().unwrap_or(&mut []);
    advised(values.as_mut_ptr().cast(), size_of_val(values));
    vector
}

pub fn r_reals(values: &[f64]) -> Robj {
    let mut vector = allocate_reals(values.len());
    vector
        .as_real_slice_mut()
        .unwrap_or(&mut [])
        .copy_from_slice(values);
    vector
}

pub fn r_integers(values: &[i32]) -> Robj {
    let mut vector = allocate(INTEGERS, values.len());
    vector
        .as_integer_slice_mut()
        .unwrap_or(&mut [])
        .copy_from_slice(values);
    vector
}

pub fn r_matrix(matrix: &DMatrix<f64>) -> Robj {
    shaped(r_reals(matrix.as_slice()), matrix.nrows(), matrix.ncols())
        .unwrap_or_else(|error| abandon(error))
}

/// A new R vector of zeros that `fill` writes in place, and what it returns.
pub fn filled<T>(length: usize, fill: impl FnOnce(&mut [f64]) -> Result<T>) -> Result<(Robj, T)> {
    require_memory(&[(length, 8)], FEWER_RESULTS)?;
    let mut vector = allocate_reals(length);
    let values = vector.as_real_slice_mut().unwrap_or(&mut []);
    values.fill(0.0);
    let result = fill(values)?;
    Ok((vector, result))
}

pub fn shaped(mut values: Robj, rows: usize, columns: usize) -> Result<Robj> {
    let outcome = values
        .set_attrib(dim_symbol(), [rows as i32, columns as i32])
        .map(drop);
    outcome.map_err(|error| Error::Limit(error.to_string()))?;
    Ok(values)
}
