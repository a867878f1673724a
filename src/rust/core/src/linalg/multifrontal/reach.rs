//! `R1'^-1 B` for a few sparse columns `B`, on the fronts that they reach: those on the way from
//! theirs to the root. For one level among many, the cost does not grow with their number.

use super::structure::Structure;
use super::triangular::Triangular;
use crate::error::Result;
use crate::linalg::vector::add_multiple;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_RESULTS};
use crate::numeric::simd::vectorised;
use nalgebra::DMatrix;

/// Scratch space for many solves on one structure.
pub struct Reach<'a> {
    structure: &'a Structure,
    seen: Vec<bool>,
    /// Where each column of a front that was reached stands in the result.
    place: Vec<usize>,
}

impl<'a> Reach<'a> {
    pub fn new(structure: &'a Structure) -> Self {
        Self {
            structure,
            seen: vec![false; structure.fronts.len()],
            place: vec![0; structure.ncols()],
        }
    }

    fn fronts(&mut self, columns: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut reached = Vec::new();
        for column in columns {
            let mut next = Some(self.structure.front_of[column]);
            while let Some(front) = next.filter(|&front| !self.seen[front]) {
                self.seen[front] = true;
                reached.push(front);
                next = self.structure.fronts[front].parent;
            }
        }
        reached.iter().for_each(|&front| self.seen[front] = false);
        reached.sort_unstable();
        reached
    }

    /// An `H` with `H H' = F (R1'R1)^-1 F'`, for the `count` rows of `F` with these entries, as
    /// (row, column, value).
    pub fn half(
        &mut self,
        factor: &Triangular,
        count: usize,
        entries: &[(usize, usize, f64)],
    ) -> Result<DMatrix<f64>> {
        let (structure, mut size) = (self.structure, 0);
        let reached = self.fronts(
            entries
                .iter()
                .map(|entry| entry.1)
                .chain([structure.ncols() - 1]),
        );
        for front in reached.iter().map(|&index| &structure.fronts[index]) {
            for &column in &front.columns[..front.pivots] {
                self.place[column] = size;
                size += 1;
            }
        }
        require_memory(&[(size, 32 * count)], FEWER_RESULTS)?;
        let (mut values, place) = (vec![0.0; size * count], &self.place);
        for &(row, column, value) in entries {
            values[place[column] * count + row] += value;
        }
        for index in reached {
            let columns = &structure.fronts[index].columns;
            for (i, row) in factor.rows(structure, index).enumerate() {
                if columns[i] + 1 == structure.ncols() {
                    break;
                }
                if row.len() * count > 10_000 {
                    check_interrupt()?;
                }
                let own = place[columns[i]];
                let (solved, later) = values[own * count..].split_at_mut(count);
                vectorised(
                    #[inline(always)]
                    || {
                        let inverse = 1.0 / row[i];
                        solved.iter_mut().for_each(|value| *value *= inverse);
                        for (&entry, &column) in row.iter().zip(columns).skip(i + 1) {
                            let first = (place[column] - own - 1) * count;
                            add_multiple(&mut later[first..first + count], -entry, solved);
                        }
                    },
                );
            }
        }
        // The response is no unknown.
        values.truncate((size - 1) * count);
        Ok(DMatrix::from_vec(count, size - 1, values))
    }
}
