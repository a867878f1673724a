//! Bilinear forms `a' S b` in each of many sparse rows, where `S` is a posterior covariance.
//!
//! `S` is kept as a square root. The basis functions' derivatives can be huge beside the variance
//! of their sum, and a form through `S` itself would lose twice as many digits to that.

use super::chunk::CHUNK;
use super::compress::Placed;
use super::layout::Layout;
use super::rows::Rows;
use crate::error::Result;
use crate::linalg::dense::pivoted_root;
use crate::linalg::panel::Panel;
use crate::numeric::simd::{vectorised, Element};
use std::ops::Range;

/// The pieces whose sums are `a` and `b`, and where to write `a' S b` for each row.
pub type Form<'a> = ((Range<usize>, Range<usize>), &'a mut [f64]);

/// `S = E + P'P - N'N` on the columns of one front.
pub struct CovarianceRoot {
    positive: Panel,
    negative: Panel,
    /// The lower triangle of `E`, by rows, if anything came as entries. Its root is taken once.
    entries: Vec<f64>,
}

impl CovarianceRoot {
    pub fn for_each_front(layout: &Layout) -> Vec<Self> {
        let zero = |width: usize| Self {
            positive: Panel::new(width),
            negative: Panel::new(width),
            entries: Vec::new(),
        };
        layout
            .structure
            .fronts
            .iter()
            .map(|front| zero(front.columns.len()))
            .collect()
    }

    /// Adds `weight * v v'`.
    pub fn add(&mut self, weight: f64, vector: impl Iterator<Item = f64>) {
        let part = if weight < 0.0 {
            &mut self.negative
        } else {
            &mut self.positive
        };
        let scale = weight.abs().sqrt();
        part.push(0)
            .iter_mut()
            .zip(vector)
            .for_each(|(out, value)| *out = scale * value);
    }

    /// Adds `weight` times a symmetric matrix.
    pub fn add_entries(&mut self, weight: f64, entry: impl Fn(usize, usize) -> f64) {
        let width = self.positive.width();
        self.entries.resize(width * (width + 1) / 2, 0.0);
        for i in 0..width {
            let row = self.entries[i * (i + 1) / 2..][..=i].iter_mut().enumerate();
            row.for_each(|(j, sum)| *sum += weight * entry(i, j));
        }
    }

    /// Keeps the rows from growing with the number of additions.
    pub fn narrow(&mut self) {
        for part in [&mut self.positive, &mut self.negative] {
            if 2 * part.nrows() > 3 * part.width() {
                part.triangularise();
            }
        }
    }

    /// Eight rows at a time: their sign, and their entries by the `rank` of each of `columns`.
    fn strips(&self, columns: &[usize], rank: &[usize]) -> Vec<(f64, Vec<[f64; 8]>)> {
        let mut strips = Vec::new();
        let entry = |i: usize, j: usize| self.entries[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)];
        let size = if self.entries.is_empty() {
            0
        } else {
            columns.len()
        };
        let (root, _) = pivoted_root(size, entry, 1e-14);
        for (sign, part) in [(1.0, &root), (1.0, &self.positive), (-1.0, &self.negative)] {
            for first in (0..part.nrows()).step_by(8) {
                let mut strip = vec![[0.0; 8]; columns.len()];
                for (lane, row) in (first..part.nrows()).take(8).enumerate() {
                    columns
                        .iter()
                        .zip(part.row(row))
                        .for_each(|(&j, &value)| strip[rank[j]][lane] = value);
                }
                strips.push((sign, strip));
            }
        }
        strips
    }
}

/// Sets `images` to the products of a strip with the sum of some pieces of each row.
#[inline(always)]
fn multiply(
    rows: &Rows,
    placed: &Placed,
    pieces: &Range<usize>,
    strip: &[[f64; 8]],
    images: &mut [[f64; 8]],
) {
    images.fill([0.0; 8]);
    let segments = rows.segments.iter().enumerate();
    for (index, segment) in segments.filter(|(_, segment)| pieces.contains(&segment.piece)) {
        let entries = &placed.chunk.values[segment.entries.clone()];
        for (i, image) in (0..CHUNK).zip(&mut *images) {
            let mut sum = *image;
            for (values, &column) in entries.iter().zip(&strip[placed.at(index, i)..]) {
                sum = sum.plus(values[i], column);
            }
            *image = sum;
        }
    }
}

impl Layout {
    /// Computes all `forms` in one pass over the rows.
    pub fn bilinear_forms(
        &self,
        rows: &Rows,
        roots: &[CovarianceRoot],
        forms: &mut [Form],
    ) -> Result<()> {
        let sides: Vec<_> = forms.iter().map(|form| form.0.clone()).collect();
        let work = |placed: &mut Placed, front: usize, members: &[u32], rank: &[usize]| {
            let strips = roots[front].strips(&self.structure.fronts[front].columns, rank);
            let mut results = vec![vec![0.0; members.len()]; sides.len()];
            let mut images = vec![[0.0; 8]; 2 * CHUNK.min(members.len())];
            for (chunk, members) in members.chunks(CHUNK).enumerate() {
                placed.fill(rows, members, rank);
                let (left, right) = images[..2 * members.len()].split_at_mut(members.len());
                vectorised(
                    #[inline(always)]
                    || {
                        for (sign, strip) in &strips {
                            for (index, ((a, b), out)) in sides.iter().zip(&mut results).enumerate()
                            {
                                if index == 0 || sides[index - 1].0 != *a {
                                    multiply(rows, placed, a, strip, left);
                                }
                                if a != b {
                                    multiply(rows, placed, b, strip, right);
                                }
                                let pairs = left.iter().zip(if a == b { &*left } else { &*right });
                                for (out, (a, b)) in out[chunk * CHUNK..].iter_mut().zip(pairs) {
                                    let half: [f64; 4] =
                                        std::array::from_fn(|k| a[k] * b[k] + a[k + 4] * b[k + 4]);
                                    *out += sign * ((half[0] + half[2]) + (half[1] + half[3]));
                                }
                            }
                        }
                    },
                );
            }
            results
        };
        let parts = self.map_fronts(|_| true, || Placed::new(rows), work)?;
        for (index, (_, out)) in forms.iter_mut().enumerate() {
            for (&row, &form) in self
                .order
                .iter()
                .zip(parts.iter().flat_map(|part| &part.1[index]))
            {
                out[row as usize] = form;
            }
        }
        Ok(())
    }
}
