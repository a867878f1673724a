//! The triangular root `R` of a sparse positive definite matrix, on its own.

use super::{Cliques, Nodes, Structure, Triangular};
use crate::error::Result;
use crate::linalg::panel::Panel;
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::dot;

/// Less than this share of a diagonal entry is what rounding leaves of a singular matrix.
const SINGULAR: f64 = 1e-12;

/// The structure has one more column, for a response that is not there.
pub struct SquareRoot {
    structure: Structure,
    factor: Triangular,
    /// Of `R'R`.
    pub log_determinant: f64,
}

impl SquareRoot {
    fn new(structure: Structure, factor: Triangular) -> Option<Self> {
        let (log_determinant, _) = factor.determinant_and_residual(&structure)?;
        Some(Self {
            structure,
            factor,
            log_determinant,
        })
    }

    /// Of `rows' rows`, with the columns in their order. `None` if that is singular.
    pub fn of_rows(rows: &SparseRows) -> Result<Option<Self>> {
        let mut cliques = Cliques::default();
        (0..rows.nrows()).for_each(|row| cliques.push(rows.columns(row).iter().copied()));
        let structure = Structure::analyse(&Nodes::single(rows.ncols() + 1), &cliques)?;
        let local = structure.distribute(rows);
        let factor = Triangular::factor(
            &structure,
            |_| false,
            |front, target| target.push_rows(&local[front]),
        )?;
        Ok(Self::new(structure, factor))
    }

    /// Of a symmetric matrix. `None` unless it is positive definite.
    pub fn of_products(products: &SparseRows) -> Result<Option<Self>> {
        let size = products.ncols();
        let (mut nodes, mut cliques) = (Nodes::single(size + 1), Cliques::default());
        if 4 * products.entry_count() > size * size {
            cliques.push(0..size);
        } else {
            nodes.separable = false;
            for row in 0..size {
                let later = products.columns(row).iter().filter(|&&column| column > row);
                later.for_each(|&column| cliques.push([row, column]));
            }
        }
        let structure = Structure::analyse(&nodes, &cliques)?;
        let supply = |index: usize, target: &mut Panel| {
            let front = &structure.fronts[index];
            for (i, &column) in front.columns[..front.pivots].iter().enumerate() {
                if column == size {
                    target.row_mut(i)[i] = 1.0;
                    continue;
                }
                let later = |entry: &(usize, f64)| {
                    structure.position[entry.0] >= structure.position[column]
                };
                for (j, value) in products.row(column).filter(later) {
                    target.row_mut(i)[structure.place_in(index, j)] += value;
                }
            }
        };
        let factor = Triangular::cholesky(&structure, || supply)?;
        let (root, diagonal) = (
            factor.and_then(|factor| Self::new(structure, factor)),
            products.diagonal(),
        );
        Ok(root.filter(|root| {
            let pivots = root.entries().map(|(columns, row)| (columns[0], row[0]));
            pivots
                .into_iter()
                .all(|(j, pivot)| pivot * pivot > SINGULAR * diagonal[j])
        }))
    }

    pub fn size(&self) -> usize {
        self.structure.ncols() - 1
    }

    /// The columns and values of each row, from the diagonal on.
    fn entries(&self) -> impl Iterator<Item = (&[usize], &[f64])> {
        let fronts = self.structure.fronts.iter().enumerate();
        let rows = fronts.flat_map(|(index, front)| {
            let rows = self.factor.rows(&self.structure, index).enumerate();
            rows.map(|(i, row)| (&front.columns[i..], &row[i..]))
        });
        rows.filter(|(columns, _)| columns[0] < self.size())
    }

    pub fn rows(&self) -> SparseRows {
        let mut rows = SparseRows::new(self.size());
        for (columns, values) in self.entries() {
            rows.push_row(columns.iter().copied().zip(values.iter().copied()));
        }
        rows
    }

    /// Sets of columns, each row being within one.
    pub fn cliques(&self) -> impl Iterator<Item = impl Iterator<Item = usize> + '_> {
        let fronts = self.structure.fronts.iter();
        fronts.map(|front| front.columns.iter().copied().filter(|&j| j < self.size()))
    }

    /// `p' (R'R)^-1 p` for each of the `rows` that it was made of.
    pub fn leverages(&self, rows: &SparseRows) -> Result<Vec<f64>> {
        let (structure, mut image) = (&self.structure, Vec::new());
        let mut taken = vec![Vec::new(); structure.fronts.len()];
        for row in 0..rows.nrows() {
            structure
                .front_for(rows.columns(row))
                .inspect(|&front| taken[front].push(row));
        }
        let mut leverages = vec![0.0; rows.nrows()];
        self.factor.visit_inverse(structure, |front, root| {
            for &row in &taken[front] {
                let placed = |(j, value)| (structure.place_in(front, j), value);
                root.combine_rows(rows.row(row).map(placed), &mut image);
                leverages[row] = dot(&image, &image);
            }
        })?;
        Ok(leverages)
    }

    /// Multiplies each of some vectors, laid end to end, by `R^-1` or its transpose.
    pub fn solve(&self, vectors: &mut [f64], transposed: bool) {
        let size = self.size();
        let mut padded = vec![0.0; size + 1];
        for vector in vectors.chunks_mut(size.max(1)) {
            padded[..size].copy_from_slice(vector);
            match transposed {
                true => self.factor.solve_transposed(&self.structure, &mut padded),
                false => self.factor.solve(&self.structure, &mut padded),
            }
            vector.copy_from_slice(&padded[..size]);
        }
    }
}
