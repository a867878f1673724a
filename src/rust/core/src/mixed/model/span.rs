//! The span of a growing set of columns, by a Cholesky factor of their cross-product.
//!
//! A column that meets many others, such as the intercept, would fill the factor. A few of those
//! form a border, which is eliminated last whenever it came. Levels that share nothing else then
//! cost in proportion to their number; crossed ones cost its cube.

use crate::error::Result;
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::SparseSum;
use crate::linalg::vector::{add_multiple, dot};
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS};
use nalgebra::{Cholesky, DMatrix, DVector, Dyn};
use std::collections::HashMap;

/// A column is aliased if earlier ones leave less than this share of its sum of squares.
const ALIASED: f64 = 1e-11;
/// A column joins the border if it meets more raw columns than this, and there is room.
const SOCIABLE: usize = 64;
const WIDEST_BORDER: usize = 32;

/// (index, weight) pairs.
pub type Combination = Vec<(usize, f64)>;

/// A column of the lower-triangular factor. Those of the border have a pivot of zero.
struct Lower {
    pivot: f64,
    /// Below the pivot: runs of entries, each with its first row.
    runs: Vec<(usize, Vec<f64>)>,
    /// In the rows of the border.
    border: Vec<f64>,
}

/// What a column outside the span would add to the factor.
pub struct Extension {
    row: Combination,
    /// What the inner columns leave of its products with the border, and of its own square.
    border: DVector<f64>,
    square: f64,
    sociable: bool,
}

pub struct Span {
    pub columns: Vec<Combination>,
    /// The cross-product of the raw columns that are used, and the columns that use each.
    products: SparseRows,
    users: Vec<Combination>,
    known: HashMap<Vec<(usize, u64)>, usize>,
    lower: Vec<Lower>,
    entries: usize,
    /// The columns of the border, and what the inner ones leave of their cross-product.
    border: Vec<usize>,
    left: DMatrix<f64>,
    left_factor: Option<Cholesky<f64, Dyn>>,
    /// For each column, the length that the earlier ones left of it.
    lengths: Vec<f64>,
    image: SparseSum,
}

fn key(column: &Combination) -> Vec<(usize, u64)> {
    column
        .iter()
        .map(|&(raw, value)| (raw, value.to_bits()))
        .collect()
}

impl Span {
    pub fn new(all_products: &SparseRows, used: impl Iterator<Item = usize>) -> Self {
        let size = all_products.ncols();
        let (mut is_used, mut products) = (vec![false; size], SparseRows::new(size));
        used.for_each(|raw| is_used[raw] = true);
        for raw in 0..size {
            products.push_row(
                all_products
                    .row(raw)
                    .take_while(|_| is_used[raw])
                    .filter(|entry| is_used[entry.0]),
            );
        }
        Self {
            columns: Vec::new(),
            products,
            users: vec![Vec::new(); size],
            known: HashMap::new(),
            lower: Vec::new(),
            entries: 0,
            border: Vec::new(),
            left: DMatrix::zeros(0, 0),
            left_factor: None,
            lengths: Vec::new(),
            image: SparseSum::new(size),
        }
    }

    /// Solves with the inner columns' factor, and returns the non-zeros of that solution and what
    /// it leaves in the border.
    fn forward(&self, vector: &mut [f64]) -> (Combination, DVector<f64>) {
        let mut rest: Vec<f64> = self
            .border
            .iter()
            .map(|&i| std::mem::take(&mut vector[i]))
            .collect();
        let (mut solved, mut i) = (Vec::new(), 0);
        while let Some(skipped) = vector[i..].iter().position(|&value| value != 0.0) {
            i += skipped;
            let lower = &self.lower[i];
            let value = std::mem::take(&mut vector[i]) / lower.pivot;
            for (first, run) in &lower.runs {
                add_multiple(&mut vector[*first..], -value, run);
            }
            add_multiple(&mut rest, -value, &lower.border);
            solved.push((i, value));
        }
        (solved, rest.into())
    }

    fn solve_border(&self, rest: &DVector<f64>) -> DVector<f64> {
        self.left_factor
            .as_ref()
            .map_or(rest * 0.0, |factor| factor.solve(rest))
    }

    /// Writes the solution, given the forward one and that in the border.
    fn backward(&self, solved: &Combination, border: &DVector<f64>, out: &mut [f64]) {
        solved.iter().for_each(|&(i, value)| out[i] = value);
        for (i, lower) in self
            .lower
            .iter()
            .enumerate()
            .rev()
            .filter(|entry| entry.1.pivot > 0.0)
        {
            let runs = lower
                .runs
                .iter()
                .map(|(first, run)| dot(run, &out[*first..]));
            let known = runs.sum::<f64>() + dot(&lower.border, border.as_slice());
            out[i] = (out[i] - known) / lower.pivot;
        }
        self.border
            .iter()
            .zip(border)
            .for_each(|(&i, &value)| out[i] = value);
    }

    /// Overwrites products with the columns by the coefficients of the projection.
    pub fn solve(&self, vector: &mut [f64]) {
        let (solved, rest) = self.forward(vector);
        self.backward(&solved, &self.solve_border(&rest), vector);
    }

    /// A column as a combination of those taken, if it is one.
    pub fn express(&mut self, column: &Combination) -> std::result::Result<Combination, Extension> {
        if let Some(&index) = self.known.get(&key(column)) {
            return Ok(vec![(index, 1.0)]);
        }
        column
            .iter()
            .for_each(|&(raw, weight)| self.image.add(weight, self.products.row(raw)));
        let total: f64 = column
            .iter()
            .map(|&(raw, value)| value * self.image.get(raw))
            .sum();
        let (mut cross, mut met) = (vec![0.0; self.columns.len()], 0);
        for (raw, product) in self.image.drain() {
            self.users[raw]
                .iter()
                .for_each(|&(i, value)| cross[i] += value * product);
            met += 1;
        }
        let (row, border) = self.forward(&mut cross);
        let square = total - row.iter().map(|entry| entry.1 * entry.1).sum::<f64>();
        let shares = self.solve_border(&border);
        if square - shares.dot(&border) > ALIASED * total {
            return Err(Extension {
                row,
                border,
                square,
                sociable: met > SOCIABLE,
            });
        }
        self.backward(&row, &shares, &mut cross);
        // These multiply large centres, so a rounding error in place of a zero would matter.
        let real =
            |&(i, value): &(usize, f64)| (value * self.lengths[i]).abs() > 1e-10 * total.sqrt();
        Ok(cross.into_iter().enumerate().filter(real).collect())
    }

    pub fn push(&mut self, column: Combination, extension: Extension) -> Result<()> {
        let Extension {
            row,
            border,
            square,
            sociable,
        } = extension;
        let (index, count) = (self.columns.len(), self.border.len());
        self.entries += row.len();
        if index % 256 == 255 {
            require_memory(&[(self.entries, 48)], FEWER_EFFECTS)?;
        }
        self.lengths
            .push((square - self.solve_border(&border).dot(&border)).sqrt());
        let mut lower = Lower {
            pivot: 0.0,
            runs: Vec::new(),
            border: Vec::new(),
        };
        if sociable && count < WIDEST_BORDER {
            for (i, value) in row {
                self.lower[i].border.resize(count, 0.0);
                self.lower[i].border.push(value);
            }
            self.border.push(index);
            self.left.resize_mut(count + 1, count + 1, square);
            (0..count).for_each(|i| {
                (self.left[(i, count)], self.left[(count, i)]) = (border[i], border[i])
            });
        } else {
            for (i, value) in row {
                match self.lower[i].runs.last_mut() {
                    Some((first, run)) if *first + run.len() == index => run.push(value),
                    _ => self.lower[i].runs.push((index, vec![value])),
                }
            }
            lower.pivot = square.sqrt();
            let border = border / lower.pivot;
            self.left.ger(-1.0, &border, &border, 1.0);
            lower.border = border.data.into();
        }
        self.left_factor = self.left.clone().cholesky();
        self.lower.push(lower);
        column
            .iter()
            .for_each(|&(raw, value)| self.users[raw].push((index, value)));
        self.known.insert(key(&column), index);
        self.columns.push(column);
        Ok(())
    }
}
