//! Collects the rows of one front in memory that does not grow with their number.

use super::gram::Gram;
use crate::linalg::panel::Panel;
use crate::linalg::sparse::SparseRows;
use nalgebra::DMatrix;

/// Rows taken between reductions: enough to pay for a sweep, few enough to stay in cache.
const BATCH: usize = 64;

#[derive(Default)]
pub struct Accumulator {
    panel: Panel,
    gram: Option<Gram>,
}

impl Accumulator {
    pub fn new(width: usize) -> Self {
        Self {
            panel: Panel::new(width),
            gram: None,
        }
    }

    pub fn reset(&mut self, width: usize) {
        self.panel.reset(width);
    }

    /// Appends a row of zeros, to be filled from column `leading` on.
    #[inline]
    pub fn push(&mut self, leading: usize) -> &mut [f64] {
        if self.panel.nrows() >= self.panel.width() + BATCH {
            self.panel.triangularise();
        }
        self.panel.push(leading)
    }

    /// Appends a row whose `columns` increase.
    #[inline]
    pub fn push_sparse(&mut self, columns: &[usize], values: &[f64]) {
        if let Some(&leading) = columns.first() {
            let row = self.push(leading);
            for (&column, &value) in columns.iter().zip(values) {
                row[column] = value;
            }
        }
    }

    pub fn push_rows(&mut self, rows: &SparseRows) {
        (0..rows.nrows()).for_each(|row| self.push_sparse(rows.columns(row), rows.values(row)));
    }

    pub fn push_panel(&mut self, rows: &Panel) {
        for row in 0..rows.nrows() {
            self.push(rows.leading(row)).copy_from_slice(rows.row(row));
        }
    }

    /// Like `push_sparse`, through the cross-product: see [`Gram`].
    pub fn push_squared(&mut self, columns: &[usize], values: &[f64]) {
        let width = self.panel.width();
        let gram = self.gram.get_or_insert_with(|| Gram::new(width));
        gram.add_row(columns, values);
    }

    /// Rows with the same cross-product as all that was pushed.
    pub fn finish(&mut self) -> &mut Panel {
        if let Some(gram) = self.gram.take() {
            self.push_panel(&gram.root(&Vec::from_iter(0..self.panel.width())));
        }
        &mut self.panel
    }

    /// Those rows as a square matrix in echelon form.
    pub fn triangle(mut self) -> DMatrix<f64> {
        let panel = self.finish();
        panel.triangularise();
        panel.grow(panel.width());
        DMatrix::from_fn(panel.width(), panel.width(), |i, j| panel.row(i)[j])
    }
}
