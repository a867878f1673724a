//! The cross-product of the rows of data, in the raw columns.

use super::chunk::{Detail, Members, CHUNK};
use super::columns::DerivedColumn;
use super::compress::Placed;
use super::layout::Layout;
use super::rows::Rows;
use crate::error::Result;
use crate::linalg::multifrontal::{assemble, Gram, Triangular};
use crate::linalg::panel::Panel;
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::{add_multiple, dot};
use crate::numeric::runtime::check_interrupt;
use crate::numeric::simd::vectorised;

/// Adds the products within each row to an upper triangle, one entry at a time.
fn add_few(rows: &Rows, placed: &mut Placed, members: &[u32], place: &[usize], target: &mut Panel) {
    let (chunk, mut entries) = (&mut placed.chunk, Vec::new());
    for members in members.chunks(CHUNK) {
        rows.fill(Members::List(members), Detail::Values, chunk);
        for i in 0..members.len() {
            entries.clear();
            for (segment, first) in rows.segments.iter().zip(&chunk.first) {
                let values = chunk.values[segment.entries.clone()]
                    .iter()
                    .map(|values| values[i]);
                entries.extend(place[first[i] as usize..].iter().copied().zip(values));
            }
            // The lower triangle is not read, and filling it costs less than avoiding it.
            for &(row, value) in &entries {
                let out = target.row_mut(row);
                entries
                    .iter()
                    .for_each(|&(column, other)| out[column] += value * other);
            }
        }
    }
}

/// Fills in the rows and columns of the derived features.
fn with_derived(direct: &SparseRows, derived: &[DerivedColumn]) -> SparseRows {
    let image = |feature: &DerivedColumn| {
        let mut image = vec![0.0; direct.ncols()];
        for (raw, &share) in (feature.start..).zip(feature.coefficients) {
            direct
                .row(raw)
                .for_each(|(j, value)| image[j] += share * value);
        }
        for other in derived {
            image[other.column] = dot(other.coefficients, &image[other.start..]);
        }
        image
    };
    let images: Vec<Vec<f64>> = derived.iter().map(image).collect();
    let mut all = SparseRows::with_capacity(
        direct.ncols(),
        direct.entry_count() + 2 * images.len() * direct.ncols(),
    );
    for raw in 0..direct.nrows() {
        match derived.iter().position(|feature| feature.column == raw) {
            Some(place) => all.push_row(images[place].iter().copied().enumerate()),
            None => all.push_row(
                direct.row(raw).chain(
                    derived
                        .iter()
                        .zip(&images)
                        .map(|(feature, image)| (feature.column, image[raw])),
                ),
            ),
        }
    }
    all
}

impl Layout {
    /// `rows` must be `direct`.
    pub fn cross_products(&self, rows: &Rows) -> Result<SparseRows> {
        let fronts = &self.structure.fronts;
        let is_full = |front: usize| self.ranges[front].len() > 2 * fronts[front].columns.len();
        let square = |placed: &mut Placed, front: usize, members: &[u32], rank: &[usize]| {
            let mut gram = Gram::new(fronts[front].columns.len());
            for members in members
                .chunks(CHUNK)
                .take_while(|_| check_interrupt().is_ok())
            {
                placed.fill(rows, members, rank);
                vectorised(
                    #[inline(always)]
                    || placed.add_cross_products(&mut gram),
                );
            }
            (gram, self.places_by_rank(front, rank))
        };
        let parts = &self.map_fronts(is_full, || Placed::new(rows), square)?;
        let direct = assemble(&self.structure, || {
            let (mut placed, mut place) = (Placed::new(rows), vec![0; self.structure.ncols()]);
            move |front: usize, target: &mut Panel| {
                let own = parts[parts.partition_point(|part| part.0 < front)..].iter();
                for (_, (gram, place)) in own.take_while(|part| part.0 == front) {
                    gram.add_to(place, target);
                }
                if !is_full(front) && !self.ranges[front].is_empty() {
                    fronts[front]
                        .columns
                        .iter()
                        .enumerate()
                        .for_each(|(at, &j)| place[j] = at);
                    add_few(
                        rows,
                        &mut placed,
                        &self.order[self.ranges[front].clone()],
                        &place,
                        target,
                    );
                }
            }
        })?;
        Ok(with_derived(&direct, &rows.design.derived()))
    }

    /// The same from rows that are compressed already.
    pub fn products_of(&self, compressed: &Triangular) -> Result<SparseRows> {
        assemble(&self.structure, || {
            |front: usize, target: &mut Panel| {
                for row in compressed.rows(&self.structure, front) {
                    for (i, &value) in row.iter().enumerate().filter(|entry| *entry.1 != 0.0) {
                        add_multiple(&mut target.row_mut(i)[i..], value, &row[i..]);
                    }
                }
            }
        })
    }
}
