//! Replaces many sparse rows by a few with the same cross-product, through that cross-product.
//!
//! This costs the square of a row's non-zeros, where reflections cost the square of the front's
//! width, but it keeps half the digits of small singular values. It is for rows of data only,
//! never for a penalty, and a fit checks afterwards that the digits sufficed.

use crate::linalg::dense::pivoted_root;
use crate::linalg::panel::Panel;

/// A pivot this far below its own diagonal entry is rounding error.
const NOISE: f64 = 1e-14;

/// Spare entries after each row, so that four can be added at any column.
const PADDING: usize = 3;

/// A cross-product in the making: entry `(i, j)` and entry `(j, i)` add up to the true one.
pub struct Gram {
    width: usize,
    pub entries: Vec<f64>,
}

impl Gram {
    pub fn new(width: usize) -> Self {
        let entries = vec![0.0; width * (width + PADDING)];
        Self { width, entries }
    }

    pub fn stride(&self) -> usize {
        self.width + PADDING
    }

    pub fn add_row(&mut self, columns: &[usize], values: &[f64]) {
        for (i, (&column, &value)) in columns.iter().zip(values).enumerate() {
            let target = &mut self.entries[column * (self.width + PADDING)..][..self.width];
            target[column] += 0.5 * value * value;
            for (&other, &other_value) in columns[i + 1..].iter().zip(&values[i + 1..]) {
                target[other] += value * other_value;
            }
        }
    }

    /// Adds it to an upper triangle, in which column `j` is `place[j]`.
    pub fn add_to(&self, place: &[usize], target: &mut Panel) {
        for (row, &i) in self.entries.chunks(self.stride()).zip(place) {
            for (value, &j) in row.iter().zip(place) {
                target.row_mut(i.min(j))[i.max(j)] += if i == j { 2.0 * value } else { *value };
            }
        }
    }

    /// Rows with this cross-product. Column `j` goes to `place[j]` in the result.
    pub fn root(&self, place: &[usize]) -> Panel {
        let (width, stride, mut source) = (self.width, self.stride(), place.to_vec());
        place.iter().enumerate().for_each(|(j, &at)| source[at] = j);
        let entry = |i: usize, j: usize| {
            self.entries[source[i] * stride + source[j]]
                + self.entries[source[j] * stride + source[i]]
        };
        pivoted_root(width, entry, NOISE).0
    }
}
