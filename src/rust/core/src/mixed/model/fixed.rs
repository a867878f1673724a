//! The fixed effects: which are aliased, and a well-conditioned basis for the rest.
//!
//! A column that users see, such as `g:x`, is a sum of pieces, `centre * g + spread * g:z`. Pieces
//! that earlier columns span move into a triangular `T`, so that `X_reported = X T` and nothing
//! large is ever subtracted. Columns are taken in order and dropped if earlier ones span them, as
//! `lm()` does. The cost does not depend on n.

use super::span::{Combination, Span};
use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::SparseSum;
use crate::mixed::design::columns::Design;
use crate::numeric::runtime::check_interrupt;
use nalgebra::DMatrix;

pub const MAX_FIXED: usize = 5_000;

pub struct Fixed {
    /// The reported columns that are estimable.
    pub kept: Vec<usize>,
    /// `X` by raw columns: a row for each raw column.
    pub by_raw: SparseRows,
    /// The constant as a combination of the columns of `X`, if they span it.
    pub constant: Option<Combination>,
    /// Raw coefficients that every estimable function is blind to, if any column is aliased.
    pub blind_direction: Option<Vec<f64>>,
    /// The columns of `T`, the diagonal entry last.
    transform: Vec<Combination>,
    basis: Span,
}

impl Fixed {
    /// `products` is the cross-product of the raw columns.
    pub fn new(design: &Design, products: &SparseRows) -> Result<Self> {
        let reported = &design.spec.fixed;
        if reported.len() > MAX_FIXED {
            return Err(Error::Limit(format!(
                "The model has {} fixed effects, but the limit is {MAX_FIXED}. Make the factor \
                 with most levels random, as in `(1 | g)`.",
                reported.len()
            )));
        }
        let pieces: Vec<Vec<(Combination, f64)>> = (reported.iter())
            .map(|column| {
                let (block, features) = design.expand(column.group, &column.symbols);
                let piece = |(feature, size): (usize, f64)| {
                    let raw = |&(level, value): &(usize, f64)| {
                        (block.start + level * block.size + feature, value)
                    };
                    (column.contrast.iter().map(raw).collect(), size)
                };
                features.into_iter().map(piece).collect()
            })
            .collect();
        let used = pieces
            .iter()
            .flatten()
            .flat_map(|piece| &piece.0)
            .map(|entry| entry.0);
        let mut basis = Span::new(products, used.chain([design.constant()]));
        let (mut kept, mut transform, mut blind) = (Vec::new(), Vec::new(), None);
        for (index, mut lower) in pieces.into_iter().enumerate() {
            check_interrupt()?;
            let Some((mut column, size)) = lower.pop() else {
                continue;
            };
            let mut moved = Combination::new();
            for (piece, weight) in lower.into_iter().filter(|piece| piece.1 != 0.0) {
                match basis.express(&piece) {
                    Ok(terms) => moved.extend(terms.iter().map(|&(i, value)| (i, value * weight))),
                    Err(_) => column.extend(piece.iter().map(|&(raw, v)| (raw, v * weight / size))),
                }
            }
            match basis.express(&column) {
                Ok(terms) => {
                    // Any weights do that cannot cancel by accident.
                    let weight = (index as f64 + 1.0).sin() + 2.0;
                    let blind: &mut Vec<f64> =
                        blind.get_or_insert_with(|| vec![0.0; design.ncols()]);
                    column
                        .iter()
                        .for_each(|&(raw, value)| blind[raw] += weight * value);
                    for (i, share) in terms {
                        basis.columns[i]
                            .iter()
                            .for_each(|&(raw, v)| blind[raw] -= weight * share * v);
                    }
                }
                Err(row) => {
                    moved.push((kept.len(), size));
                    transform.push(moved);
                    kept.push(index);
                    basis.push(column, row)?;
                }
            }
        }
        let constant = basis.express(&vec![(design.constant(), 1.0)]).ok();
        let entries = basis.columns.iter().enumerate();
        let entries =
            entries.flat_map(|(j, column)| column.iter().map(move |&(raw, v)| (raw, j, v)));
        Ok(Self {
            by_raw: SparseRows::from_entries(design.ncols(), kept.len(), entries.collect()),
            constant,
            blind_direction: blind,
            kept,
            transform,
            basis,
        })
    }

    pub fn rank(&self) -> usize {
        self.kept.len()
    }

    /// `log det(T'T)`: what reporting `X T` in place of `X` adds to the REML deviance.
    pub fn log_determinant(&self) -> f64 {
        let diagonal = self.transform.iter().filter_map(|column| column.last());
        diagonal.map(|entry| 2.0 * entry.1.abs().ln()).sum()
    }

    /// Overwrites coefficients of `X` with those of the reported columns.
    pub fn report(&self, coefficients: &mut [f64]) {
        for (j, column) in self.transform.iter().enumerate().rev() {
            coefficients[j] /= column[column.len() - 1].1;
            for &(i, value) in &column[..column.len() - 1] {
                coefficients[i] -= value * coefficients[j];
            }
        }
    }

    /// The raw coefficients of the projection on `X` of what has these products with the raw columns.
    pub fn projection(&self, image: &[f64]) -> Vec<f64> {
        let mut coefficients = self.by_raw.transpose_times(image);
        self.basis.solve(&mut coefficients);
        self.by_raw.times(&coefficients)
    }

    /// The coefficients in `X` of functions that it spans; `functions` has a row for each raw column.
    pub fn project(&self, products: &SparseRows, functions: &SparseRows) -> DMatrix<f64> {
        let (mut cross, functions) = (
            DMatrix::zeros(self.rank(), functions.ncols()),
            functions.transpose(),
        );
        let mut image = SparseSum::new(products.ncols());
        for (j, column) in cross
            .as_mut_slice()
            .chunks_mut(self.rank().max(1))
            .enumerate()
        {
            functions
                .row(j)
                .for_each(|(raw, weight)| image.add(weight, products.row(raw)));
            for (raw, weight) in image.drain() {
                self.by_raw
                    .row(raw)
                    .for_each(|(i, value)| column[i] += weight * value);
            }
            self.basis.solve(column);
        }
        cross
    }
}
