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
use crate::linalg::vector::add_multiple;
use crate::numeric::simd::{vectorised, Element};
use std::ops::Range;

/// The pieces whose sums are `a` and `b`, and where to write `a' S b` for each row.
pub type Form<'a> = (Sides, &'a mut [f64]);
type Sides = (Range<usize>, Range<usize>);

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

/// The same for one `lane` of the strip, where all rows have the same columns.
#[inline(always)]
fn multiply_alike(
    (rows, placed): (&Rows, &Placed),
    pieces: &Range<usize>,
    (strip, lane): (&[[f64; 8]], usize),
    images: &mut [f64; CHUNK],
) {
    images.fill(0.0);
    let segments = rows.segments.iter().enumerate();
    for (index, segment) in segments.filter(|(_, segment)| pieces.contains(&segment.piece)) {
        let entries = placed.chunk.values[segment.entries.clone()].iter();
        for (values, column) in entries.zip(&strip[placed.at(index, 0)..]) {
            if column[lane] != 0.0 {
                add_multiple(images, column[lane], values);
            }
        }
    }
}

/// Adds what one strip has of each form, for a chunk that starts at `first` among the `results`.
#[inline(always)]
fn add_strip(
    (rows, placed): (&Rows, &Placed),
    (sign, strip): &(f64, Vec<[f64; 8]>),
    sides: &[Sides],
    (results, first): (&mut [Vec<f64>], usize),
    images: &mut [[f64; 8]],
) {
    let len = placed.chunk.len;
    let is_new = |index: usize| index == 0 || sides[index - 1].0 != sides[index].0;
    if 2 * len > CHUNK && placed.is_alike() {
        let (mut left, mut right) = ([0.0; CHUNK], [0.0; CHUNK]);
        for lane in (0..8).filter(|&lane| strip.iter().any(|column| column[lane] != 0.0)) {
            for (index, ((a, b), out)) in sides.iter().zip(&mut *results).enumerate() {
                if is_new(index) {
                    multiply_alike((rows, placed), a, (strip, lane), &mut left);
                }
                if a != b {
                    multiply_alike((rows, placed), b, (strip, lane), &mut right);
                }
                let pairs = left.iter().zip(if a == b { &left } else { &right });
                let outs = out[first..first + len].iter_mut().zip(pairs);
                outs.for_each(|(out, (a, b))| *out += sign * a * b);
            }
        }
        return;
    }
    let (left, right) = images[..2 * len].split_at_mut(len);
    for (index, ((a, b), out)) in sides.iter().zip(results).enumerate() {
        if is_new(index) {
            multiply(rows, placed, a, strip, left);
        }
        if a != b {
            multiply(rows, placed, b, strip, right);
        }
        let pairs = left.iter().zip(if a == b { &*left } else { &*right });
        for (out, (a, b)) in out[first..].iter_mut().zip(pairs) {
            let half: [f64; 4] = std::array::from_fn(|k| a[k] * b[k] + a[k + 4] * b[k + 4]);
            *out += sign * ((half[0] + half[2]) + (half[1] + half[3]));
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
                vectorised(
                    #[inline(always)]
                    || {
                        for strip in &strips {
                            let target = (&mut results[..], chunk * CHUNK);
                            add_strip((rows, placed), strip, &sides, target, &mut images);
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
