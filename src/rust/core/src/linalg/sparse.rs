//! A sparse matrix stored by rows.

use crate::numeric::simd::Element;
use nalgebra::DMatrix;

#[derive(Clone, Debug)]
pub struct SparseRows {
    ncols: usize,
    starts: Vec<usize>,
    columns: Vec<usize>,
    values: Vec<f64>,
}

impl SparseRows {
    /// A matrix with no rows yet.
    pub fn new(ncols: usize) -> Self {
        Self {
            ncols,
            starts: vec![0],
            columns: Vec::new(),
            values: Vec::new(),
        }
    }

    pub fn from_dense(matrix: &DMatrix<f64>) -> Self {
        let mut sparse = Self::new(matrix.ncols());
        for row in matrix.row_iter() {
            sparse.push_row(row.iter().copied().enumerate());
        }
        sparse
    }

    /// From (row, column, value) in any order. Values at one place are added.
    pub fn from_entries(nrows: usize, ncols: usize, mut entries: Vec<(usize, usize, f64)>) -> Self {
        entries.sort_by_key(|entry| (entry.0, entry.1));
        let (mut sparse, mut rest) = (Self::new(ncols), &entries[..]);
        for row in 0..nrows {
            let (own, later) =
                rest.split_at(rest.iter().take_while(|entry| entry.0 == row).count());
            let places = own.chunk_by(|a, b| a.1 == b.1);
            sparse.push_row(places.map(|same| (same[0].1, same.iter().map(|entry| entry.2).sum())));
            rest = later;
        }
        sparse
    }

    /// Appends a row of (column, value) pairs with distinct columns. Zeros are left out.
    pub fn push_row(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        for (column, value) in entries.into_iter().filter(|entry| entry.1 != 0.0) {
            self.columns.push(column);
            self.values.push(value);
        }
        self.starts.push(self.columns.len());
    }

    pub fn nrows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn ncols(&self) -> usize {
        self.ncols
    }

    pub fn entry_count(&self) -> usize {
        self.values.len()
    }

    pub fn columns(&self, row: usize) -> &[usize] {
        &self.columns[self.starts[row]..self.starts[row + 1]]
    }

    pub fn values(&self, row: usize) -> &[f64] {
        &self.values[self.starts[row]..self.starts[row + 1]]
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone + '_ {
        let columns = self.columns(row).iter().copied();
        columns.zip(self.values(row).iter().copied())
    }

    /// The product with a vector.
    pub fn times<T: Element>(&self, vector: &[T]) -> Vec<T> {
        let product = |row| T::gather(self.values(row), self.columns(row), vector);
        (0..self.nrows()).map(product).collect()
    }

    pub fn transpose_times(&self, vector: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; self.ncols];
        for (row, weight) in vector.iter().enumerate() {
            self.row(row)
                .for_each(|(j, value)| product[j] += weight * value);
        }
        product
    }

    pub fn to_dense(&self) -> DMatrix<f64> {
        let mut dense = DMatrix::zeros(self.nrows(), self.ncols);
        for row in 0..self.nrows() {
            for (column, value) in self.row(row) {
                dense[(row, column)] = value;
            }
        }
        dense
    }
}
