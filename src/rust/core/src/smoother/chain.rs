//! The posterior of the state, carried forwards.
//!
//! Given the data the states are a Markov chain, whose links the filter leaves behind. Walking it
//! only adds covariances, and inverts none. A step costs O(m^3) for m states.

use super::filter::{Filter, Link, Square};
use super::lanes::{active, add_scaled, Lanes};
use super::model::Series;
use super::posterior::Spread;
use nalgebra::DMatrix;

#[inline(always)]
pub fn lanewise_dot<L: Lanes>(a: &[L], b: &[L]) -> L {
    let mut sum = a[0] * b[0];
    for j in 1..a.len() {
        sum = sum.plus(a[j], b[j]);
    }
    sum
}

/// Solves a unit upper triangular system in place.
#[inline(always)]
fn solve<L: Lanes, const M: usize>(unit: &Square<L, M>, values: &mut [L; M], m: usize) {
    for i in (0..m).rev() {
        for j in i + 1..m {
            values[i] = values[i].minus(unit[i][j], values[j]);
        }
    }
}

/// `basis` times the solution of a unit upper triangular system.
#[inline(always)]
fn expand<L: Lanes, const M: usize>(
    unit: &Square<L, M>,
    basis: &DMatrix<f64>,
    mut values: [L; M],
) -> [L; M] {
    solve(unit, &mut values, basis.ncols());
    let mut state = [values[0].splat(0.0); M];
    for (value, row) in state.iter_mut().zip(basis.row_iter()) {
        for (&loading, &coordinate) in row.iter().zip(&values) {
            *value = value.plus(coordinate.splat(loading), coordinate);
        }
    }
    state
}

impl<L: Lanes, const M: usize> Link<L, M> {
    /// The mean of x' given x.
    #[inline(always)]
    fn carry(&self, state: &[L; M], mut offset: [L; M], m: usize) -> [L; M] {
        for (value, row) in offset.iter_mut().zip(&self.previous).take(m) {
            *value = *value - lanewise_dot(&row[..m], state);
        }
        solve(&self.next, &mut offset, m);
        offset
    }
}

/// The posterior of the current state, given the coefficients of the covariates.
pub struct Chain<L, const M: usize> {
    pub size: usize,
    pub zero: L,
    pub spread: Spread,
    /// The smooth of each column.
    pub means: Vec<[L; M]>,
    pub covariance: Square<L, M>,
    /// The columns of the map from the state at the last probe to the current one.
    flow: Square<L, M>,
    /// The covariance of the state at the last probe with each probe so far.
    pub earlier: Vec<[L; M]>,
    /// The covariance of the current state with each running sum of probes.
    pub with_sums: Vec<[L; M]>,
}

impl<L: Lanes, const M: usize> Chain<L, M> {
    #[inline(always)]
    pub fn new(size: usize, zero: L, spread: Spread, sums: usize) -> Self {
        Self {
            size,
            zero,
            spread,
            means: Vec::new(),
            covariance: [[zero; M]; M],
            flow: [[zero; M]; M],
            earlier: Vec::new(),
            with_sums: vec![[zero; M]; sums],
        }
    }

    /// Adds `variance` times the outer product of `direction`.
    #[inline(always)]
    fn widen(&mut self, direction: &[L; M], variance: L) {
        let m = active::<M>(self.size);
        for i in 0..m {
            add_scaled(
                &mut self.covariance[i],
                variance * direction[i],
                direction,
                m,
            );
        }
    }

    /// Starts at the origin, from a filter that has reached it.
    #[inline(always)]
    pub fn begin(&mut self, filter: &Filter<L, M>, series: &Series, basis: &DMatrix<f64>) {
        let (zero, rank) = (self.zero, basis.ncols());
        for &target in &filter.targets {
            self.means
                .push(expand(&filter.information.unit, basis, target));
        }
        let response = self.means.len() - 1;
        for (mean, known) in self.means[response].iter_mut().zip(&series.known) {
            *mean = *mean + zero.splat(known.unwrap_or(0.0));
        }
        for k in 0..rank {
            let mut impulse = [zero; M];
            impulse[k] = zero.splat(1.0);
            self.widen(
                &expand(&filter.information.unit, basis, impulse),
                impulse[k] / filter.information.weights[k],
            );
        }
    }

    #[inline(always)]
    pub fn advance(&mut self, link: &Link<L, M>, offsets: &[[L; M]]) {
        let (m, nothing) = (active::<M>(self.size), [self.zero; M]);
        for (mean, offset) in self.means.iter_mut().zip(offsets) {
            *mean = link.carry(mean, *offset, m);
        }
        if self.spread == Spread::None {
            return;
        }
        let mut half = [nothing; M];
        for (j, row) in self.covariance.iter().enumerate().take(m) {
            for (target, value) in half.iter_mut().zip(link.carry(row, nothing, m)).take(m) {
                target[j] = value;
            }
        }
        for (row, half) in self.covariance.iter_mut().zip(&half).take(m) {
            *row = link.carry(half, nothing, m);
        }
        for k in 0..m {
            let mut direction = nothing;
            direction[k] = self.zero.splat(1.0);
            solve(&link.next, &mut direction, k + 1);
            self.widen(&direction, link.variances[k]);
        }
        for covariance in &mut self.with_sums {
            *covariance = link.carry(covariance, nothing, m);
        }
        if self.spread == Spread::Covariance {
            for column in &mut self.flow[..m] {
                *column = link.carry(column, nothing, m);
            }
        }
    }

    /// Moves `earlier` to the current state, and adds a probe whose covariance with it is `own`.
    #[inline(always)]
    pub fn remember(&mut self, own: [L; M]) {
        let (m, zero) = (active::<M>(self.size), self.zero);
        for covariance in &mut self.earlier {
            let before = std::mem::replace(covariance, [zero; M]);
            for (column, &factor) in self.flow.iter().zip(&before).take(m) {
                add_scaled(covariance, factor, column, m);
            }
        }
        self.earlier.push(own);
        for j in 0..m {
            self.flow[j] = [zero; M];
            self.flow[j][j] = zero.splat(1.0);
        }
    }
}
