//! Compresses the rows of data, front by front, to at most one row for each raw column.

use super::chunk::{Chunk, Detail, Members, CHUNK};
use super::layout::Layout;
use super::rows::Rows;
use crate::error::Result;
use crate::linalg::multifrontal::{Accumulator, Gram, Triangular};
use crate::linalg::panel::Panel;
use crate::linalg::vector::dot;
use crate::numeric::runtime::check_interrupt;
use crate::numeric::simd::vectorised;
use std::ops::Range;

/// A chunk of rows, with the rank in their front of the first column of each segment.
pub struct Placed {
    pub chunk: Chunk,
    by_row: Vec<[u32; CHUNK]>,
    /// The rank if it is the same in every row; `by_row` is then not filled.
    shared: Vec<Option<usize>>,
    /// Runs of up to four entries in one segment: (segment, offset in it, first entry, length).
    quads: Vec<(usize, usize, usize, usize)>,
    /// The values of each quad, row by row and padded with zeros, and its rank in each row.
    packed: Vec<([[f64; 4]; CHUNK], [u32; CHUNK])>,
}

impl Placed {
    pub fn new(rows: &Rows) -> Self {
        let mut quads = Vec::new();
        for (index, segment) in rows.segments.iter().enumerate() {
            let Range { start, end } = segment.entries;
            quads.extend(
                (start..end)
                    .step_by(4)
                    .map(|entry| (index, entry - start, entry, 4.min(end - entry))),
            );
        }
        Self {
            chunk: rows.chunk(),
            by_row: vec![[0; CHUNK]; rows.segments.len()],
            shared: vec![None; rows.segments.len()],
            packed: Vec::new(),
            quads,
        }
    }

    pub fn fill(&mut self, rows: &Rows, members: &[u32], rank: &[usize]) {
        rows.fill(Members::List(members), Detail::Values, &mut self.chunk);
        for (index, (shared, by_row)) in self.shared.iter_mut().zip(&mut self.by_row).enumerate() {
            *shared = self.chunk.shared_first(index).map(|first| rank[first]);
            if shared.is_none() {
                let firsts = by_row
                    .iter_mut()
                    .zip(&self.chunk.first[index][..members.len()]);
                firsts.for_each(|(out, &first)| *out = rank[first as usize] as u32);
            }
        }
    }

    #[inline(always)]
    pub fn at(&self, segment: usize, row: usize) -> usize {
        self.shared[segment].unwrap_or(self.by_row[segment][row] as usize)
    }

    /// (segment, offset in it, values) for each entry.
    #[inline(always)]
    fn entries(&self) -> impl Iterator<Item = (usize, usize, &[f64])> + Clone {
        self.quads
            .iter()
            .flat_map(move |&(segment, offset, entry, len)| {
                (0..len).map(move |k| {
                    (
                        segment,
                        offset + k,
                        &self.chunk.values[entry + k][..self.chunk.len],
                    )
                })
            })
    }

    #[inline(always)]
    fn pack(&mut self) {
        let len = self.chunk.len;
        self.packed
            .resize(self.quads.len(), ([[0.0; 4]; CHUNK], [0; CHUNK]));
        for (&(segment, offset, entry, count), (values, ranks)) in
            self.quads.iter().zip(&mut self.packed)
        {
            for (k, entry) in self.chunk.values[entry..entry + count]
                .iter()
                .enumerate()
                .take(4)
            {
                values[..len]
                    .iter_mut()
                    .zip(entry)
                    .for_each(|(out, &value)| out[k] = value);
            }
            match self.shared[segment] {
                Some(rank) => ranks.fill((rank + offset) as u32),
                None => *ranks = self.by_row[segment].map(|rank| rank + offset as u32),
            }
        }
    }

    /// The product of two quads takes a step for each entry of the first.
    #[inline(always)]
    fn shorter_first(&self, a: usize, b: usize) -> (usize, usize) {
        if self.quads[a].3 <= self.quads[b].3 {
            (a, b)
        } else {
            (b, a)
        }
    }

    /// Whether all its rows have the same columns.
    pub fn is_alike(&self) -> bool {
        self.shared.iter().all(Option::is_some)
    }

    /// Adds `a' S a` for each row `a`, where `symmetric` has every entry of `S`.
    #[inline(always)]
    pub fn add_forms(&mut self, symmetric: &Gram, forms: &mut [f64]) {
        self.pack();
        let stride = symmetric.stride();
        for a in 0..self.quads.len() {
            for (a, b) in (0..=a).map(|b| self.shorter_first(a, b)) {
                let ((left, rows), (right, columns)) = (&self.packed[a], &self.packed[b]);
                let (weight, count) = (if a == b { 1.0 } else { 2.0 }, self.quads[a].3);
                for (i, form) in (0..CHUNK).zip(&mut *forms) {
                    let (corner, mut image) =
                        (rows[i] as usize * stride + columns[i] as usize, [0.0; 4]);
                    for (k, value) in left[i].iter().enumerate().take(count) {
                        let entries = &symmetric.entries[corner + k * stride..][..4];
                        image = std::array::from_fn(|lane| image[lane] + value * entries[lane]);
                    }
                    let terms: [f64; 4] = std::array::from_fn(|lane| image[lane] * right[i][lane]);
                    *form += weight * ((terms[0] + terms[2]) + (terms[1] + terms[3]));
                }
            }
        }
    }

    /// Entries whose columns all rows share meet in dot products. The others add four at a time.
    #[inline(always)]
    pub(super) fn add_cross_products(&mut self, gram: &mut Gram) {
        let (stride, len) = (gram.stride(), self.chunk.len);
        let shared = self
            .entries()
            .filter_map(|(segment, k, values)| Some((self.shared[segment]? + k, values)));
        let shared: Vec<(usize, &[f64])> = shared.collect();
        for (index, &(rank, values)) in shared.iter().enumerate() {
            gram.entries[rank * stride + rank] += 0.5 * dot(values, values);
            for &(other, other_values) in &shared[..index] {
                gram.entries[rank * stride + other] += dot(values, other_values);
            }
        }
        if self.is_alike() {
            return;
        }
        self.pack();
        let varies = |quad: usize| self.shared[self.quads[quad].0].is_none();
        for a in (0..self.quads.len()).filter(|&a| varies(a)) {
            for b in (0..self.quads.len()).filter(|&b| b <= a || !varies(b)) {
                let (a, b) = self.shorter_first(a, b);
                let (weight, count) = (if a == b { 0.5 } else { 1.0 }, self.quads[a].3);
                let ((left, rows), (right, columns)) = (&self.packed[a], &self.packed[b]);
                for i in 0..len.min(CHUNK) {
                    let (corner, right) =
                        (rows[i] as usize * stride + columns[i] as usize, right[i]);
                    for (k, value) in left[i].iter().enumerate().take(count) {
                        let (target, value) = (
                            &mut gram.entries[corner + k * stride..][..4],
                            weight * value,
                        );
                        let sums: [f64; 4] =
                            std::array::from_fn(|lane| target[lane] + value * right[lane]);
                        target.copy_from_slice(&sums);
                    }
                }
            }
        }
    }
}

impl Layout {
    /// The multiplications that compression by reflections alone would take.
    pub fn orthogonal_cost(&self) -> f64 {
        let fronts = self.structure.fronts.iter().zip(&self.ranges);
        fronts
            .map(|(f, rows)| 2.0 * rows.len() as f64 * (f.columns.len() as f64).powi(2))
            .sum()
    }

    /// At most one row for each raw column, with the cross-product of all `rows`.
    ///
    /// `rows` must be `direct`. Unless `orthogonal`, fronts with many rows go through that cross-product.
    pub fn compress(&self, rows: &Rows, orthogonal: bool) -> Result<Triangular> {
        let reduce = |placed: &mut Placed, front: usize, members: &[u32], rank: &[usize]| {
            let width = self.structure.fronts[front].columns.len();
            let mut gram = (!orthogonal && members.len() > 2 * width).then(|| Gram::new(width));
            let (mut reflected, place) =
                (Accumulator::new(width), self.places_by_rank(front, rank));
            for members in members.chunks(CHUNK) {
                if width > 100 && check_interrupt().is_err() {
                    break;
                }
                placed.fill(rows, members, rank);
                if let Some(gram) = &mut gram {
                    vectorised(
                        #[inline(always)]
                        || placed.add_cross_products(gram),
                    );
                    continue;
                }
                for i in 0..members.len() {
                    let row = reflected.push(0);
                    for (index, segment) in rows.segments.iter().enumerate() {
                        let entries = placed.chunk.values[segment.entries.clone()].iter();
                        entries
                            .zip(&place[placed.at(index, i)..])
                            .for_each(|(values, &at)| row[at] += values[i]);
                    }
                }
            }
            gram.map_or_else(
                || std::mem::take(reflected.finish()),
                |gram| gram.root(&place),
            )
        };
        let parts: Vec<(usize, Panel)> = self.map_fronts(|_| true, || Placed::new(rows), reduce)?;
        let supply = |front: usize, target: &mut Accumulator| {
            let own = parts[parts.partition_point(|part| part.0 < front)..].iter();
            own.take_while(|part| part.0 == front)
                .for_each(|part| target.push_panel(&part.1));
        };
        let mut compressed =
            Triangular::factor_branches(&self.structure, |_| !orthogonal, || supply)?;
        for derived in rows.design.derived() {
            for (index, front) in self.structure.fronts.iter().enumerate() {
                let share =
                    |&column: &usize| derived.coefficients.get(column.wrapping_sub(derived.start));
                let shares: Vec<f64> = front
                    .columns
                    .iter()
                    .map(|j| *share(j).unwrap_or(&0.0))
                    .collect();
                // The features without a group are eliminated last, so every front with data has them.
                if let Some(at) = front
                    .columns
                    .iter()
                    .rposition(|&column| column == derived.column)
                {
                    compressed
                        .rows_mut(&self.structure, index)
                        .for_each(|row| row[at] = dot(row, &shares));
                }
            }
        }
        Ok(compressed)
    }
}
