//! A sparse matrix stored by rows.

use crate::error::Result;
use crate::numeric::runtime;
use crate::numeric::simd::{vectorised, Element};
use nalgebra::DMatrix;
use std::ops::Range;

pub(super) const ENTRIES_OF_TASK: usize = 80_000;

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
        Self::with_capacity(ncols, 0)
    }

    pub fn with_capacity(ncols: usize, entries: usize) -> Self {
        Self {
            ncols,
            starts: vec![0],
            columns: Vec::with_capacity(entries),
            values: Vec::with_capacity(entries),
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

    /// From (row, column, value) in any order, with no place repeated.
    pub fn from_distinct(
        nrows: usize,
        ncols: usize,
        entries: impl Iterator<Item = (usize, usize, f64)> + Clone,
    ) -> Self {
        let mut starts = vec![0; nrows + 2];
        entries.clone().for_each(|(row, ..)| starts[row + 2] += 1);
        (0..nrows).for_each(|row| starts[row + 2] += starts[row + 1]);
        let count = starts.pop().unwrap_or(0);
        let (mut columns, mut values) = (vec![0; count], vec![0.0; count]);
        entries.for_each(|(row, column, value)| {
            (columns[starts[row + 1]], values[starts[row + 1]]) = (column, value);
            starts[row + 1] += 1;
        });
        Self {
            ncols,
            starts,
            columns,
            values,
        }
    }

    /// A symmetric matrix from rows that hold each pair of columns once.
    pub fn from_triangle<R: Iterator<Item = (usize, f64)> + Clone>(
        size: usize,
        rows: impl Iterator<Item = (usize, R)> + Clone,
    ) -> Self {
        let given = rows.flat_map(|(i, row)| row.map(move |(j, value)| (i, j, value)));
        let mirrored = given
            .clone()
            .filter(|entry| entry.0 != entry.1)
            .map(|(i, j, value)| (j, i, value));
        Self::from_distinct(size, size, given.chain(mirrored))
    }

    pub fn transpose(&self) -> Self {
        let entries =
            (0..self.nrows()).flat_map(|i| self.row(i).map(move |(j, value)| (j, i, value)));
        Self::from_distinct(self.ncols, self.nrows(), entries)
    }

    pub fn diagonal(&self) -> Vec<f64> {
        let entry = |i: usize| {
            self.row(i)
                .find(|entry| entry.0 == i)
                .map_or(0.0, |entry| entry.1)
        };
        (0..self.nrows()).map(entry).collect()
    }

    /// Appends a row of (column, value) pairs with distinct columns. Zeros are left out.
    pub fn push_row(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        entries
            .into_iter()
            .filter(|entry| entry.1 != 0.0)
            .for_each(|(column, value)| {
                self.columns.push(column);
                self.values.push(value);
            });
        self.starts.push(self.columns.len());
    }

    /// Appends the rows of `other` times `factor`, with its columns from `first` on.
    pub fn append(&mut self, other: &Self, first: usize, factor: f64) {
        let before = self.values.len();
        self.starts
            .extend(other.starts[1..].iter().map(|start| before + start));
        self.columns.extend(other.columns.iter().map(|j| first + j));
        self.values
            .extend(other.values.iter().map(|value| factor * value));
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
        self.rows_times(0..self.nrows(), vector)
    }

    /// The same on several threads, if there are entries enough.
    pub fn shared_times<T: Element>(&self, vector: &[T]) -> Result<Vec<T>> {
        let count = (self.entry_count() / ENTRIES_OF_TASK).clamp(1, 8);
        let first = |task: usize| {
            self.starts
                .partition_point(|&start| start * count < task * self.entry_count())
        };
        let end = |task: usize| {
            if task + 1 == count {
                self.nrows()
            } else {
                first(task + 1)
            }
        };
        let tasks = (0..count).map(|task| first(task)..end(task)).collect();
        Ok(runtime::map(tasks, |rows| self.rows_times(rows, vector))?.concat())
    }

    fn rows_times<T: Element>(&self, rows: Range<usize>, vector: &[T]) -> Vec<T> {
        let mut product = Vec::with_capacity(rows.len());
        vectorised(
            #[inline(always)]
            || {
                for row in rows {
                    product.push(T::gather(self.values(row), self.columns(row), vector));
                }
            },
        );
        product
    }

    pub fn transpose_times(&self, vector: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; self.ncols];
        for (row, weight) in vector.iter().enumerate().filter(|entry| *entry.1 != 0.0) {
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
