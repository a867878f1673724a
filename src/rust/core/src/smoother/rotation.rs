//! Givens rotations without square roots (Gentleman 1973), and least squares built from them.
//!
//! An equation is a row with a weight. A pivot is an equation whose leading coefficient is one.
//! In this form the result is accurate however much the weights differ.

use super::lanes::Lanes;
use nalgebra::DMatrix;
use std::ops::Range;

/// The weight of a pivot that holds nothing yet. Not zero, so that no rotation needs a branch,
/// and so far below any weight of the problem that adding it changes no digit.
pub const EMPTY: f64 = 1e-220;

#[derive(Clone, Copy)]
pub struct Rotation<L> {
    leading: L,
    cosine: L,
    sine: L,
}

impl<L: Lanes> Rotation<L> {
    /// A placeholder for arrays.
    #[inline(always)]
    pub fn unset(zero: L) -> Self {
        Self {
            leading: zero,
            cosine: zero,
            sine: zero,
        }
    }

    /// Clears a row's `leading` coefficient against a pivot, and updates both weights.
    #[inline(always)]
    pub fn by_weight(pivot: &mut L, weight: &mut L, leading: L) -> Self {
        let weighted = *weight * leading;
        let total = pivot.plus(weighted, leading);
        let inverse = total.splat(1.0) / total;
        let cosine = *pivot * inverse;
        *pivot = total;
        *weight = *weight * cosine;
        Self {
            leading,
            cosine,
            sine: weighted * inverse,
        }
    }

    /// The same for a pivot given by its variance, which may be zero. Multiplies `growth` by the
    /// factor by which that variance falls.
    #[inline(always)]
    pub fn by_variance(variance: &mut L, weight: &mut L, leading: L, growth: &mut L) -> Self {
        let one = leading.splat(1.0);
        let weighted = *weight * (*variance * leading);
        let total = one.plus(weighted, leading);
        let cosine = one / total;
        *growth = *growth * total;
        *variance = *variance * cosine;
        *weight = *weight * cosine;
        Self {
            leading,
            cosine,
            sine: weighted * cosine,
        }
    }

    /// Applies the rotation to these columns.
    #[inline(always)]
    pub fn apply_to(&self, pivot: &mut [L], row: &mut [L], columns: Range<usize>) {
        for column in columns {
            self.apply(&mut pivot[column], &mut row[column]);
        }
    }

    /// Applies the rotation to one more column.
    #[inline(always)]
    pub fn apply(&self, pivot: &mut L, row: &mut L) {
        let before = *row;
        *row = before.minus(self.leading, *pivot);
        *pivot = (self.cosine * *pivot).plus(self.sine, before);
    }
}

/// A cross-product matrix R'DR, with R unit upper triangular, of a size known at run time.
pub struct Triangle<L> {
    /// R by rows.
    pub unit: Vec<L>,
    pub weights: Vec<L>,
}

impl<L: Lanes> Triangle<L> {
    #[inline(always)]
    pub fn new(size: usize, zero: L) -> Self {
        Self {
            unit: vec![zero; size * size],
            weights: vec![zero.splat(EMPTY); size],
        }
    }

    /// Adds an equation, which is overwritten.
    #[inline(always)]
    pub fn absorb(&mut self, row: &mut [L], mut weight: L) {
        let last = row.len() - 1;
        for j in 0..last {
            let rotation = Rotation::by_weight(&mut self.weights[j], &mut weight, row[j]);
            let pivot = &mut self.unit[j * (last + 1)..][j + 1..=last];
            for (above, value) in pivot.iter_mut().zip(&mut row[j + 1..]) {
                rotation.apply(above, value);
            }
        }
        self.weights[last] = self.weights[last].plus(weight * row[last], row[last]);
    }

    /// D^(1/2) R
    pub fn root(&self, lane: usize) -> DMatrix<f64> {
        let size = self.weights.len();
        DMatrix::from_fn(size, size, |i, j| {
            let above = self.unit[i * size + j].lane(lane);
            self.weights[i].lane(lane).sqrt() * if i == j { 1.0 } else { above }
        })
    }

    /// Replaces `values` by R'^-1 `values`.
    #[inline(always)]
    pub fn solve_transposed(&self, values: &mut [L]) {
        let size = values.len();
        for j in 0..size {
            for k in j + 1..size {
                values[k] = values[k].minus(self.unit[j * size + k], values[j]);
            }
        }
    }
}
