//! The fixed effects: which are aliased, and a well-conditioned basis for the rest.
//!
//! A column that users see, such as `g:x`, is a sum of pieces, `centre * g + spread * g:z`. Pieces
//! that earlier columns span move into a triangular `T`, so that `X_reported = X T` and nothing
//! large is ever subtracted. Columns are taken in order and dropped if earlier ones span them, as
//! `lm()` does. The cost is cubic in their number and does not depend on n.

use crate::error::{Error, Result};
use crate::linalg::multifrontal::{Structure, Triangular};
use crate::linalg::panel::Panel;
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::dot;
use crate::mixed::design::columns::Design;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use crate::numeric::simd::vectorised;
use nalgebra::DMatrix;

pub const MAX_FIXED: usize = 5_000;
/// A column is aliased if earlier ones leave less than this share of its sum of squares.
const ALIASED: f64 = 1e-11;

type Combination = Vec<(usize, f64)>;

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
    basis: Taken,
}

/// The columns taken so far, with the Cholesky factor of their cross-product.
struct Taken {
    columns: Vec<Combination>,
    factor: Vec<Vec<f64>>,
}

impl Taken {
    fn forward(&self, vector: &mut [f64]) {
        vectorised(
            #[inline(always)]
            || {
                for (i, row) in self.factor.iter().enumerate() {
                    vector[i] = (vector[i] - dot(&row[..i], vector)) / row[i];
                }
            },
        );
    }

    fn backward(&self, vector: &mut [f64]) {
        for (i, row) in self.factor.iter().enumerate().rev() {
            vector[i] /= row[i];
            let (earlier, solved) = vector.split_at_mut(i);
            earlier
                .iter_mut()
                .zip(row)
                .for_each(|(value, entry)| *value -= entry * solved[0]);
        }
    }

    /// A column as a combination of the basis, or else the row that it would add to the factor.
    fn express(
        &self,
        gram: &RawProducts,
        column: &Combination,
    ) -> std::result::Result<Combination, Vec<f64>> {
        if let Some(index) = self.columns.iter().position(|other| other == column) {
            return Ok(vec![(index, 1.0)]);
        }
        let image = gram.times(column);
        let inner = |other: &Combination| -> f64 {
            other
                .iter()
                .map(|&(raw, value)| value * image[gram.place[raw]])
                .sum()
        };
        let mut solved: Vec<f64> = self.columns.iter().map(inner).collect();
        self.forward(&mut solved);
        let (total, explained) = (inner(column), dot(&solved, &solved));
        if total - explained > ALIASED * total {
            solved.push((total - explained).sqrt());
            return Err(solved);
        }
        self.backward(&mut solved);
        // These multiply large centres, so a rounding error in place of a zero would matter.
        let real =
            |&(i, value): &(usize, f64)| (value * self.factor[i][i]).abs() > 1e-10 * total.sqrt();
        Ok(solved.into_iter().enumerate().filter(real).collect())
    }
}

/// The cross-product of the raw columns that fixed effects use.
struct RawProducts {
    place: Vec<usize>,
    entries: Panel,
}

impl RawProducts {
    fn new(
        used: impl Iterator<Item = usize>,
        structure: &Structure,
        data: &Triangular,
    ) -> Result<Self> {
        let (mut place, mut count) = (vec![usize::MAX; structure.ncols()], 0);
        for raw in used {
            if place[raw] == usize::MAX {
                place[raw] = count;
                count += 1;
            }
        }
        require_memory(&[(count * count, 14)], FEWER_EFFECTS)?;
        let (mut entries, mut present) = (Panel::new(count), Vec::new());
        entries.grow(count);
        for (columns, row) in data.all_rows(structure) {
            let row = columns
                .iter()
                .map(|&raw| place[raw])
                .zip(row.iter().copied());
            check_interrupt()?;
            present.clear();
            present.extend(row.filter(|&(at, value)| at < count && value != 0.0));
            for &(i, value) in &present {
                let target = entries.row_mut(i);
                present
                    .iter()
                    .for_each(|&(j, other)| target[j] += value * other);
            }
        }
        Ok(Self { place, entries })
    }

    fn times(&self, column: &Combination) -> Vec<f64> {
        let mut image = vec![0.0; self.entries.width()];
        for &(raw, value) in column {
            let row = self.entries.row(self.place[raw]);
            image
                .iter_mut()
                .zip(row)
                .for_each(|(out, entry)| *out += value * entry);
        }
        image
    }
}

impl Fixed {
    /// `data` is the compressed rows, on the raw `structure`.
    pub fn new(design: &Design, structure: &Structure, data: &Triangular) -> Result<Self> {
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
        let gram = RawProducts::new(used.chain([design.constant()]), structure, data)?;

        let mut basis = Taken {
            columns: Vec::new(),
            factor: Vec::new(),
        };
        let (mut kept, mut transform, mut blind) = (Vec::new(), Vec::new(), None);
        for (index, mut lower) in pieces.into_iter().enumerate() {
            check_interrupt()?;
            let Some((mut column, size)) = lower.pop() else {
                continue;
            };
            let mut moved = Combination::new();
            for (piece, weight) in lower.into_iter().filter(|piece| piece.1 != 0.0) {
                match basis.express(&gram, &piece) {
                    Ok(terms) => moved.extend(terms.iter().map(|&(i, value)| (i, value * weight))),
                    Err(_) => column.extend(piece.iter().map(|&(raw, v)| (raw, v * weight / size))),
                }
            }
            match basis.express(&gram, &column) {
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
                    basis.factor.push(row);
                    basis.columns.push(column);
                }
            }
        }
        let entries = basis.columns.iter().enumerate();
        let entries =
            entries.flat_map(|(j, column)| column.iter().map(move |&(raw, v)| (raw, j, v)));
        Ok(Self {
            by_raw: SparseRows::from_entries(design.ncols(), kept.len(), entries.collect()),
            constant: basis.express(&gram, &vec![(design.constant(), 1.0)]).ok(),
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

    /// The coefficients in `X` of functions that it spans; `functions` has a row for each raw column.
    pub fn project(
        &self,
        structure: &Structure,
        data: &Triangular,
        functions: &SparseRows,
    ) -> DMatrix<f64> {
        let mut cross = DMatrix::zeros(self.rank(), functions.ncols());
        for (columns, row) in data.all_rows(structure) {
            let through = |matrix: &SparseRows| {
                let entries = columns.iter().zip(row).filter(|entry| *entry.1 != 0.0);
                let entries =
                    entries.flat_map(|(&raw, &a)| matrix.row(raw).map(move |(j, b)| (0, j, a * b)));
                SparseRows::from_entries(1, matrix.ncols(), entries.collect())
            };
            let (left, right) = (through(&self.by_raw), through(functions));
            for (j, b) in right.row(0) {
                left.row(0).for_each(|(i, a)| cross[(i, j)] += a * b);
            }
        }
        for column in cross.as_mut_slice().chunks_mut(self.rank().max(1)) {
            self.basis.forward(column);
            self.basis.backward(column);
        }
        cross
    }
}
