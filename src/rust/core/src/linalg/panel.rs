//! A dense block stored by rows, padded for SIMD, with unblocked elimination.

use crate::numeric::runtime::check_interrupt;
use crate::numeric::simd::vectorised;
use faer::MatMut;

const LANES: usize = 4;

#[derive(Clone, Default)]
pub struct Panel {
    data: Vec<f64>,
    width: usize,
    stride: usize,
    /// For each row, a column before which it is zero.
    leading: Vec<usize>,
    /// The reflector being applied: (offset of a row, its component).
    reflector: Vec<(usize, f64)>,
}

/// Columns `at..at + N` of the sum of `weight * row` over (offset of a row, weight).
#[inline(always)]
fn weighted_sum<const N: usize>(
    data: &[f64],
    at: usize,
    terms: impl Iterator<Item = (usize, f64)>,
) -> [f64; N] {
    let mut sum = [0.0; N];
    for (offset, weight) in terms {
        let row = &data[offset + at..][..N];
        for lane in 0..N {
            sum[lane] += weight * row[lane];
        }
    }
    sum
}

/// Runs `$body` on register-sized blocks that tile the columns `$from..$to`.
macro_rules! for_each_block {
    ($from:expr, $to:expr, |$at:ident, $size:ident| $body:block) => {
        let mut $at = $from;
        while $at + 16 <= $to {
            const $size: usize = 16;
            $body;
            $at += 16;
        }
        if $at + 8 <= $to {
            const $size: usize = 8;
            $body;
            $at += 8;
        }
        if $at < $to {
            const $size: usize = LANES;
            $body;
        }
    };
}

impl Panel {
    pub fn new(width: usize) -> Self {
        let mut panel = Self::default();
        panel.reset(width);
        panel
    }

    /// Empties the panel and keeps its memory.
    pub fn reset(&mut self, width: usize) {
        self.width = width;
        self.stride = width.next_multiple_of(LANES);
        self.truncate(0);
    }

    pub fn truncate(&mut self, rows: usize) {
        self.data.truncate(rows * self.stride);
        self.leading.truncate(rows);
    }

    /// Pads with rows of zeros.
    pub fn grow(&mut self, rows: usize) {
        self.data.resize(rows * self.stride, 0.0);
        self.leading.resize(rows, 0);
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn nrows(&self) -> usize {
        self.leading.len()
    }

    pub fn leading(&self, row: usize) -> usize {
        self.leading[row]
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.data[row * self.stride..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.data[row * self.stride..][..self.width]
    }

    /// Appends a row of zeros, to be filled from column `leading` on.
    #[inline]
    pub fn push(&mut self, leading: usize) -> &mut [f64] {
        self.data.resize(self.data.len() + self.stride, 0.0);
        self.leading.push(leading);
        self.row_mut(self.nrows() - 1)
    }

    /// Sets `out` to the sum of `weights[i]` times row `first + i`.
    pub fn combine(&self, first: usize, weights: &[f64], out: &mut Vec<f64>) {
        self.combine_rows((first..).zip(weights.iter().copied()), out);
    }

    /// The same for pairs of a row and its weight.
    #[inline]
    pub fn combine_rows(
        &self,
        terms: impl Iterator<Item = (usize, f64)> + Clone,
        out: &mut Vec<f64>,
    ) {
        out.resize(self.stride, 0.0);
        vectorised(
            #[inline(always)]
            || {
                for_each_block!(0, self.stride, |at, SIZE| {
                    let terms = terms
                        .clone()
                        .map(|(row, weight)| (row * self.stride, weight));
                    out[at..at + SIZE]
                        .copy_from_slice(&weighted_sum::<SIZE>(&self.data, at, terms));
                });
            },
        );
        out.truncate(self.width);
    }

    /// The same as `combine`, but only from column `first` on.
    pub(super) fn combine_after(&self, first: usize, weights: &[f64], out: &mut Vec<f64>) {
        out.resize(self.stride, 0.0);
        let terms = weights
            .iter()
            .enumerate()
            .map(|(i, &weight)| ((first + i) * self.stride, weight));
        vectorised(
            #[inline(always)]
            || {
                for_each_block!(first - first % LANES, self.stride, |at, SIZE| {
                    out[at..at + SIZE].copy_from_slice(&weighted_sum::<SIZE>(
                        &self.data,
                        at,
                        terms.clone(),
                    ));
                });
            },
        );
    }

    /// Cholesky's method on the upper triangle, for the first `pivots` rows. The entries just left
    /// of the diagonal are spoilt. False if a pivot is not positive.
    pub(super) fn eliminate_symmetric(&mut self, pivots: usize) -> bool {
        let stride = self.stride;
        vectorised(
            #[inline(always)]
            || {
                for i in 0..self.leading.len() {
                    let (above, row) = self.data.split_at_mut(i * stride);
                    self.reflector.clear();
                    let column = (0..pivots.min(i)).map(|k| (k * stride, above[k * stride + i]));
                    self.reflector.extend(column.filter(|term| term.1 != 0.0));
                    for_each_block!(i - i % LANES, stride, |at, SIZE| {
                        let sum = weighted_sum::<SIZE>(above, at, self.reflector.iter().copied());
                        let row = &mut row[at..at + SIZE];
                        (0..SIZE).for_each(|lane| row[lane] -= sum[lane]);
                    });
                    if i < pivots {
                        let scale = row[i].sqrt().recip();
                        if !scale.is_finite() {
                            return false;
                        }
                        row[i..stride].iter_mut().for_each(|value| *value *= scale);
                    }
                }
                true
            },
        )
    }

    pub(super) fn transposed_mut(&mut self) -> MatMut<'_, f64> {
        let nrows = self.nrows();
        MatMut::from_column_major_slice_with_stride_mut(
            &mut self.data,
            self.width,
            nrows,
            self.stride,
        )
    }

    /// Makes it a square of whatever its memory holds.
    pub(super) fn reshape_square(&mut self, width: usize) {
        (self.width, self.stride) = (width, width.next_multiple_of(LANES));
        self.data
            .resize(self.data.len().max(width * self.stride), 0.0);
        self.leading.resize(width, 0);
    }

    /// Makes it a square of zeros, and keeps its memory.
    pub fn reset_square(&mut self, width: usize) {
        self.reset(width);
        self.grow(width);
    }

    /// Sets `out` to the product of the first `out.len()` rows with `vector`.
    pub fn times(&self, vector: &[f64], out: &mut [f64]) {
        let whole = self.width - self.width % LANES;
        let mut last = [0.0; LANES];
        last[..self.width - whole].copy_from_slice(&vector[whole..]);
        vectorised(
            #[inline(always)]
            || {
                // Four rows at a time share the loads of `vector`, and hide each other's latency.
                for (group, out) in out.chunks_mut(4).enumerate() {
                    let row = |i: usize| {
                        &self.data[(4 * group + i.min(out.len() - 1)) * self.stride..]
                            [..self.stride]
                    };
                    let (rows, mut sums) = ([row(0), row(1), row(2), row(3)], [[0.0; LANES]; 4]);
                    for at in (0..self.stride).step_by(LANES) {
                        let part = if at < whole {
                            &vector[at..at + LANES]
                        } else {
                            &last[..]
                        };
                        for (sum, row) in sums.iter_mut().zip(rows) {
                            let row = &row[at..at + LANES];
                            for lane in 0..LANES {
                                sum[lane] += row[lane] * part[lane];
                            }
                        }
                    }
                    for (out, sum) in out.iter_mut().zip(sums) {
                        *out = (sum[0] + sum[2]) + (sum[1] + sum[3]);
                    }
                }
            },
        );
    }

    /// Reduces the rows from `rank` on to echelon form in `columns`, and returns the new rank.
    ///
    /// Each reflection pivots on the largest entry of its column (Powell and Reid), so that rows
    /// of very different weight keep their own digits, and touches only rows that are non-zero
    /// there, so that bands and triangles cost no more than they should.
    pub fn eliminate(&mut self, mut rank: usize, columns: std::ops::Range<usize>) -> usize {
        vectorised(
            #[inline(always)]
            || {
                for column in columns {
                    if self.gives_up_at(column) {
                        break;
                    }
                    rank += usize::from(self.reflect(rank, column));
                }
                rank
            },
        )
    }

    /// Whether the user has interrupted work on a wide panel, which is then left unfinished.
    #[inline(always)]
    pub(super) fn gives_up_at(&self, step: usize) -> bool {
        self.width > 256 && step % 8 == 7 && check_interrupt().is_err()
    }

    /// Moves all of a column, below `rank`, into row `rank`. False if there was nothing.
    #[inline(always)]
    fn reflect(&mut self, rank: usize, column: usize) -> bool {
        let stride = self.stride;
        let (mut pivot, mut pivot_row) = (0.0_f64, rank);
        self.reflector.clear();
        for row in rank..self.leading.len() {
            if self.leading[row] <= column {
                self.leading[row] = column + 1;
                let value = self.data[row * stride + column];
                if value != 0.0 {
                    self.reflector.push((row * stride, value));
                    if value.abs() > pivot.abs() {
                        (pivot, pivot_row) = (value, row);
                    }
                }
            }
        }
        if pivot.abs() < f64::MIN_POSITIVE {
            return false;
        }
        let from = column - column % LANES;
        if self.reflector.len() > 1 {
            // v = x / pivot + |x / pivot| e, and H = I - v v' / (norm (1 + norm)).
            let (inverse, mut squares) = (1.0 / pivot, 0.0);
            for entry in &mut self.reflector {
                entry.1 *= inverse;
                squares += entry.1 * entry.1;
            }
            let norm = squares.sqrt();
            for entry in &mut self.reflector {
                if entry.0 == pivot_row * stride {
                    entry.1 = 1.0 + norm;
                }
            }
            let factor = 1.0 / (norm * (1.0 + norm));
            for_each_block!(from, stride, |at, SIZE| {
                let sum = weighted_sum::<SIZE>(&self.data, at, self.reflector.iter().copied());
                for &(offset, component) in &self.reflector {
                    let (row, weight) = (&mut self.data[offset + at..][..SIZE], component * factor);
                    for lane in 0..SIZE {
                        row[lane] -= weight * sum[lane];
                    }
                }
            });
            for &(offset, _) in &self.reflector {
                self.data[offset + column] = 0.0;
            }
            self.data[pivot_row * stride + column] = -norm * pivot;
        }
        if pivot_row != rank {
            let (above, below) = self.data.split_at_mut(pivot_row * stride);
            above[rank * stride..][from..stride].swap_with_slice(&mut below[from..stride]);
            self.leading[pivot_row] = self.leading[rank];
        }
        self.leading[rank] = column;
        true
    }

    /// Replaces the rows by at most `width` rows with the same cross-product.
    pub fn triangularise(&mut self) {
        let rank = self.eliminate(0, 0..self.width);
        self.truncate(rank);
    }
}
