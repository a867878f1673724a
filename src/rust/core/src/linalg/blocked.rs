//! Cholesky's method and the inverse on a square panel, in blocks if it is wide.
//!
//! The first `pivots` rows of a panel hold `[R11 R12]`. faer sees the transpose, so those are its
//! first columns. Tiles depend on the size alone, so that results do not depend on the threads.

use super::panel::Panel;
use super::vector::dot;
use crate::error::Result;
use crate::numeric::runtime;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};

const BLOCK: usize = 128;
/// Multiplications in a step that repay a second thread.
const THREADED: usize = 4_000_000;

fn is_narrow(pivots: usize, width: usize) -> bool {
    pivots < 8 || pivots * width * width < 100_000
}

/// Cuts a matrix into tiles of columns, and calls `work` with each and its first column.
pub(super) fn by_tiles(
    mut matrix: MatMut<f64>,
    cost: usize,
    work: impl Fn(usize, MatMut<f64>) + Sync,
) -> Result<()> {
    let (size, mut first, mut tiles) = (
        if cost < THREADED { usize::MAX } else { BLOCK },
        0,
        Vec::new(),
    );
    while matrix.ncols() > 0 {
        let count = size.min(matrix.ncols());
        let (tile, rest) = matrix.split_at_col_mut(count);
        tiles.push((first, tile));
        (matrix, first) = (rest, first + count);
    }
    runtime::map(tiles, |(first, tile)| work(first, tile)).map(|_| ())
}

/// Turns the upper triangle into `[R11 R12]` above the Schur complement. False if a pivot is not
/// positive.
pub fn eliminate(panel: &mut Panel, pivots: usize) -> Result<bool> {
    if is_narrow(pivots, panel.width()) {
        return Ok(panel.eliminate_symmetric(pivots));
    }
    let mut space = MemBuffer::new(cholesky_in_place_scratch::<f64>(
        BLOCK,
        Par::Seq,
        Default::default(),
    ));
    let mut rest = panel.transposed_mut();
    for first in (0..pivots).step_by(BLOCK) {
        let size = BLOCK.min(pivots - first);
        let (mut corner, _, mut below, mut trailing) = rest.split_at_mut(size, size);
        let stack = MemStack::new(&mut space);
        if cholesky_in_place(
            corner.rb_mut(),
            Default::default(),
            Par::Seq,
            stack,
            Default::default(),
        )
        .is_err()
        {
            return Ok(false);
        }
        let (count, corner) = (below.nrows(), corner.rb());
        by_tiles(
            below.rb_mut().transpose_mut(),
            count * size * size / 2,
            |_, tile| {
                solve_lower_triangular_in_place(corner, tile, Par::Seq);
            },
        )?;
        let below = below.rb();
        by_tiles(
            trailing.rb_mut(),
            count * count * size / 2,
            |first, tile| {
                let (own, others) = below.get(first.., ..).split_at_row(tile.ncols());
                let (square, under) = tile.get_mut(first.., ..).split_at_row_mut(own.nrows());
                let (whole, lower) = (BlockStructure::Rectangular, BlockStructure::TriangularLower);
                triangular::matmul(
                    square,
                    lower,
                    Accum::Add,
                    own,
                    whole,
                    own.transpose(),
                    whole,
                    -1.0,
                    Par::Seq,
                );
                matmul(under, Accum::Add, others, own.transpose(), -1.0, Par::Seq);
            },
        )?;
        rest = trailing;
    }
    Ok(true)
}

/// Completes `(R'R)^-1` from its trailing block, by Takahashi's recurrence. `rows` are the first
/// rows of `R`, one after another.
pub fn complete_inverse(inverse: &mut Panel, rows: &[f64]) -> Result<()> {
    let (width, pivots) = (inverse.width(), rows.len() / inverse.width());
    if is_narrow(pivots, width) {
        let mut sums = Vec::new();
        for (i, row) in rows.chunks_exact(width).enumerate().rev() {
            inverse.combine_after(i + 1, &row[i + 1..], &mut sums);
            let scale = -1.0 / row[i];
            for (j, sum) in sums[..width].iter().enumerate().skip(i + 1) {
                let value = scale * sum;
                (inverse.row_mut(i)[j], inverse.row_mut(j)[i]) = (value, value);
            }
            inverse.row_mut(i)[i] = scale * (scale + dot(&row[i + 1..], &inverse.row(i)[i + 1..]));
        }
        return Ok(());
    }
    let factor = MatRef::from_column_major_slice(rows, width, pivots);
    for first in (0..pivots).step_by(BLOCK).rev() {
        let size = BLOCK.min(pivots - first);
        let (corner, below) = factor.get(first.., first..first + size).split_at_row(size);
        let (mut root, count) = (Mat::zeros(size, size), below.nrows());
        invert_lower_triangular(root.as_mut(), corner, Par::Seq);
        let mut loadings = Mat::zeros(count, size);
        matmul(&mut loadings, Accum::Replace, below, &root, 1.0, Par::Seq);
        let whole = inverse.transposed_mut().get_mut(first.., first..);
        let (mut own, mut right, mut under, known) = whole.split_at_mut(size, size);
        let known = known.rb();
        by_tiles(right.rb_mut(), count * count * size, |first, tile| {
            let part = known.subcols(first, tile.ncols());
            matmul(
                tile,
                Accum::Replace,
                loadings.transpose(),
                part,
                -1.0,
                Par::Seq,
            );
        })?;
        under.copy_from(right.rb().transpose());
        matmul(
            own.rb_mut(),
            Accum::Replace,
            root.transpose(),
            &root,
            1.0,
            Par::Seq,
        );
        matmul(own, Accum::Add, right.rb(), &loadings, -1.0, Par::Seq);
    }
    Ok(())
}
