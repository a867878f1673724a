//! Typed, copy-free access to the elements of an R list, and the way back for matrices.

use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use mixspline_core::numeric::runtime::{require_memory, FEWER_RESULTS};
use nalgebra::DMatrix;

/// A named R list. `NULL` elements count as absent.
pub struct Fields(Vec<(&'static str, Robj)>);

fn malformed(name: &str) -> Error {
    Error::input(format!(
        "The element `{name}` of this object is missing or has the wrong type."
    ))
}

impl Fields {
    pub fn new(list: &Robj) -> Result<Self> {
        let list = list.as_list().ok_or_else(|| malformed("list"))?;
        Ok(Self(list.iter().filter(|e| !e.1.is_null()).collect()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|element| element.0 == name)
    }

    fn read<'a, T>(&'a self, name: &str, view: impl Fn(&'a Robj) -> Option<T>) -> Result<T> {
        let element = self.0.iter().find(|element| element.0 == name);
        element
            .and_then(|element| view(&element.1))
            .ok_or_else(|| malformed(name))
    }

    /// `fields.optional("weights", Fields::reals)` is `None` if the element is absent.
    pub fn optional<'a, T>(
        &'a self,
        name: &str,
        getter: impl Fn(&'a Self, &str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.has(name).then(|| getter(self, name)).transpose()
    }

    pub fn reals(&self, name: &str) -> Result<&[f64]> {
        self.read(name, |value| value.as_real_slice())
    }

    pub fn integers(&self, name: &str) -> Result<&[i32]> {
        self.read(name, |value| value.as_integer_slice())
    }

    pub fn is_matrix(&self, name: &str) -> bool {
        self.read(name, Some).is_ok_and(|value| value.is_matrix())
    }

    /// One double or integer.
    pub fn real(&self, name: &str) -> Result<f64> {
        self.read(name, |value| {
            value.as_real().or(value.as_integer().map(f64::from))
        })
    }

    pub fn count(&self, name: &str) -> Result<usize> {
        Ok(self.real(name)? as usize)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.read(name, |value| value.as_bool())
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.read(name, |value| value.as_str())
    }

    pub fn function(&self, name: &str) -> Result<Function> {
        self.read(name, |value| value.as_function())
    }

    pub fn matrix(&self, name: &str) -> Result<DMatrix<f64>> {
        self.read(name, |value| {
            let values = value.as_real_slice().filter(|_| value.is_matrix())?;
            Some(DMatrix::from_column_slice(
                value.nrows(),
                value.ncols(),
                values,
            ))
        })
    }

    pub fn list(&self, name: &str) -> Result<Self> {
        Self::new(self.read(name, Some)?)
    }

    /// A list of vectors, each read by `view`.
    pub fn each<'a, T>(
        &'a self,
        name: &str,
        view: impl Fn(&Robj) -> Option<&'a [T]>,
    ) -> Result<Vec<&'a [T]>> {
        let list = self.read(name, |value| value.as_list())?;
        list.values()
            .map(|value| view(&value).ok_or_else(|| malformed(name)))
            .collect()
    }

    /// A list of lists.
    pub fn lists(&self, name: &str) -> Result<Vec<Self>> {
        let list = self.read(name, |value| value.as_list())?;
        list.values().map(|value| Self::new(&value)).collect()
    }
}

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
