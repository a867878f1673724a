//! The smoothing pass: posterior means and covariances of linear functions of the state.
//!
//! Given the data the states are a Markov chain, whose links the filter leaves behind. Walking it
//! forwards only adds covariances, and inverts none. The filter is saved every `BLOCK` rows and
//! rerun from there, so the memory does not grow with the rows.

use super::filter::{Filter, Information, Link, Square};
use super::lanes::{active, Kernel, Lanes};
use super::model::Series;
use super::posterior::{Posterior, Spread, Target};
use super::rotation::Triangle;
use super::Smoother;
use nalgebra::DMatrix;

const BLOCK: usize = 256;

/// The quantities wanted, in the order of their rows.
pub trait Probes: Sync {
    fn count(&self) -> usize;
    fn row(&self, probe: usize) -> usize;
    fn target(&self, probe: usize) -> Target<'_>;
    fn covariate(&self, probe: usize, column: usize) -> f64;
}

#[inline(always)]
fn dot<L: Lanes>(a: &[L], b: &[L]) -> L {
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

impl<L: Lanes, const M: usize> Link<L, M> {
    /// The mean of x' given x.
    #[inline(always)]
    fn carry(&self, state: &[L; M], mut offset: [L; M], m: usize) -> [L; M] {
        for (value, row) in offset.iter_mut().zip(&self.previous).take(m) {
            *value = *value - dot(&row[..m], state);
        }
        solve(&self.next, &mut offset, m);
        offset
    }
}

/// The posterior of the current state, given the coefficients of the covariates.
struct Chain<L, const M: usize> {
    size: usize,
    zero: L,
    spread: Spread,
    /// The smooth of each column.
    means: Vec<[L; M]>,
    covariance: Square<L, M>,
    /// The columns of the map from the state at the last probe to the current one.
    flow: Square<L, M>,
    /// The covariance of the state at the last probe with each probe so far.
    earlier: Vec<[L; M]>,
}

impl<L: Lanes, const M: usize> Chain<L, M> {
    /// Adds `variance` times the outer product of `direction`.
    #[inline(always)]
    fn widen(&mut self, direction: &[L; M], variance: L) {
        let m = active::<M>(self.size);
        for i in 0..m {
            let scaled = variance * direction[i];
            for j in 0..m {
                self.covariance[i][j] = self.covariance[i][j].plus(scaled, direction[j]);
            }
        }
    }

    /// Starts at the origin, from a filter that has reached it.
    #[inline(always)]
    fn begin(&mut self, filter: &Filter<L, M>, series: &Series, basis: &DMatrix<f64>) {
        let (zero, rank) = (self.zero, basis.ncols());
        let expand = |mut values: [L; M]| {
            solve(&filter.information.unit, &mut values, rank);
            let mut state = [zero; M];
            for (value, row) in state.iter_mut().zip(basis.row_iter()) {
                for k in 0..rank {
                    *value = value.plus(zero.splat(row[k]), values[k]);
                }
            }
            state
        };
        self.means = filter.targets.iter().map(|&z| expand(z)).collect();
        let response = self.means.len() - 1;
        for (mean, known) in self.means[response].iter_mut().zip(&series.known) {
            *mean = *mean + zero.splat(known.unwrap_or(0.0));
        }
        self.covariance = [[zero; M]; M];
        self.flow = [[zero; M]; M];
        for k in 0..rank {
            let mut impulse = [zero; M];
            impulse[k] = zero.splat(1.0);
            self.widen(&expand(impulse), impulse[k] / filter.information.weights[k]);
        }
    }

    #[inline(always)]
    fn advance(&mut self, link: &Link<L, M>, offsets: &[[L; M]]) {
        let (m, nothing) = (active::<M>(self.size), [self.zero; M]);
        for (mean, offset) in self.means.iter_mut().zip(offsets) {
            *mean = link.carry(mean, *offset, m);
        }
        if self.spread == Spread::None {
            return;
        }
        let mut half = [nothing; M];
        for j in 0..m {
            let column = link.carry(&self.covariance[j], nothing, m);
            for i in 0..m {
                half[i][j] = column[i];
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
        if self.spread == Spread::Covariance {
            for column in &mut self.flow[..m] {
                *column = link.carry(column, nothing, m);
            }
        }
    }

    /// Moves `earlier` to the current state, and adds a probe whose covariance with it is `own`.
    #[inline(always)]
    fn remember(&mut self, own: [L; M]) {
        let (m, zero) = (active::<M>(self.size), self.zero);
        for covariance in &mut self.earlier {
            let before = std::mem::replace(covariance, [zero; M]);
            for j in 0..m {
                for i in 0..m {
                    covariance[i] = covariance[i].plus(self.flow[j][i], before[j]);
                }
            }
        }
        self.earlier.push(own);
        for j in 0..m {
            self.flow[j] = [zero; M];
            self.flow[j][j] = zero.splat(1.0);
        }
    }
}

/// g'U'D(z - U x): lambda times the costate, whose product with b is the estimated forcing.
#[inline(always)]
fn costate<L: Lanes, const M: usize>(
    information: &Information<L, M>,
    target: &[L; M],
    mean: &[L; M],
    g: &[L],
) -> L {
    let mut sum = g[0].splat(0.0);
    for i in 0..g.len() {
        let (mut misfit, mut loading) = (target[i] - mean[i], g[i]);
        for j in i + 1..g.len() {
            misfit = misfit.minus(information.unit[i][j], mean[j]);
            loading = loading.plus(information.unit[i][j], g[j]);
        }
        sum = sum.plus(information.weights[i] * misfit, loading);
    }
    sum
}

/// Collects the results, with the uncertainty of the coefficients added.
struct Report<'a, L> {
    probes: &'a dyn Probes,
    lambda: L,
    regression: Triangle<L>,
    /// R'^-1 (covariates - their smooths) for each probe that is still needed.
    loadings: Vec<L>,
    results: Vec<Posterior>,
}

impl<L: Lanes> Report<'_, L> {
    #[inline(always)]
    fn record<const M: usize>(
        &mut self,
        probe: usize,
        chain: &mut Chain<L, M>,
        information: &Information<L, M>,
        targets: &[[L; M]],
    ) {
        let (m, zero) = (active::<M>(chain.size), chain.zero);
        let (target, mut g) = (self.probes.target(probe), [zero; M]);
        for (lanes, &value) in g.iter_mut().zip(&target.vector()[..m]) {
            *lanes = zero.splat(value);
        }
        if chain.spread != Spread::Covariance {
            self.loadings.clear();
        }
        let (first, p) = (self.loadings.len(), targets.len() - 1);
        for (column, mean) in chain.means.iter().enumerate() {
            let smooth = match target {
                Target::State(_) => dot(&g[..m], mean),
                Target::Costate(_) => {
                    costate(information, &targets[column], mean, &g[..m]) / self.lambda
                }
            };
            let own = (column < p).then(|| self.probes.covariate(probe, column));
            self.loadings.push(zero.splat(own.unwrap_or(0.0)) - smooth);
        }
        self.regression
            .solve_transposed(&mut self.loadings[first..]);
        for (lane, result) in self.results.iter_mut().enumerate() {
            result.mean.push(-self.loadings[first + p].lane(lane));
        }
        if chain.spread == Spread::None {
            return;
        }
        let mut own = [zero; M];
        for (value, row) in own.iter_mut().zip(&chain.covariance).take(m) {
            *value = dot(&g[..m], row);
        }
        if chain.spread == Spread::Covariance {
            chain.remember(own);
        }
        for (other, loadings) in self.loadings.chunks(p + 1).enumerate() {
            let mut covariance = dot(&g[..m], chain.earlier.get(other).unwrap_or(&own));
            for (j, &loading) in loadings[..p].iter().enumerate() {
                let scaled = self.loadings[first + j] / self.regression.weights[j];
                covariance = covariance.plus(scaled, loading);
            }
            for (lane, result) in self.results.iter_mut().enumerate() {
                result.spread.push(covariance.lane(lane));
            }
        }
    }
}

/// Gives spreads per unit sigma^2, and a covariance as its packed upper triangle.
pub struct Sweep<'a> {
    pub smoother: &'a Smoother<'a>,
    pub lambdas: &'a [f64],
    pub probes: &'a dyn Probes,
    pub spread: Spread,
}

impl Sweep<'_> {
    #[inline(always)]
    fn group<L: Lanes, const M: usize>(&self, lambdas: &[f64], zero: L) -> Vec<Posterior> {
        let (smoother, model) = (self.smoother, &self.smoother.model);
        let (lambda, columns) = (zero.padded(lambdas), model.covariates.len() + 1);
        let mut filter = Filter::<L, M>::new(model, lambda);
        let (mut saved, mut chains) = (Vec::new(), Vec::new());
        for (series, start) in model.series.iter().zip(&smoother.starts).rev() {
            filter.clear();
            for first in series.rows.clone().step_by(BLOCK).rev() {
                saved.push((filter.information, filter.targets.clone()));
                for row in (first..series.rows.end.min(first + BLOCK)).rev() {
                    filter.observe(row);
                    filter.retreat(series, row);
                }
            }
            filter.begin(series, &start.basis);
            let mut chain = Chain {
                size: model.size(),
                zero,
                spread: self.spread,
                means: Vec::new(),
                covariance: [[zero; M]; M],
                flow: [[zero; M]; M],
                earlier: Vec::new(),
            };
            chain.begin(&filter, series, &start.basis);
            chains.push(chain);
        }
        let regression = filter.regression.take();
        let regression = regression.unwrap_or_else(|| Triangle::new(columns, zero));
        let contrasts = (smoother.nobs - smoother.rank()) as f64;
        let results = (0..lambdas.len()).map(|lane| Posterior {
            mean: Vec::with_capacity(self.probes.count()),
            spread: Vec::new(),
            sigma2: regression.weights[columns - 1].lane(lane) / contrasts,
        });
        let mut report = Report {
            probes: self.probes,
            lambda,
            results: results.collect(),
            regression,
            loadings: Vec::new(),
        };
        let (mut probe, count) = (0, self.probes.count());
        let (mut records, mut targets, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
        let mut earlier = Vec::new();
        for (series, mut chain) in model.series.iter().zip(chains.into_iter().rev()) {
            chain.earlier = earlier;
            let blocks = series.rows.clone().step_by(BLOCK);
            for (first, state) in blocks.zip(std::iter::from_fn(|| saved.pop())) {
                (filter.information, filter.targets) = state;
                let rows = first..series.rows.end.min(first + BLOCK);
                records.clear();
                targets.clear();
                offsets.clear();
                for row in rows.clone().rev() {
                    filter.observe(row);
                    let information = filter.information;
                    for target in &filter.targets {
                        targets.push(*target);
                    }
                    records.push((information, filter.retreat(series, row)));
                    for offset in &filter.offsets {
                        offsets.push(*offset);
                    }
                }
                for (row, (at, (information, link))) in rows.zip(records.iter().enumerate().rev()) {
                    let own = at * columns..(at + 1) * columns;
                    if let Some(link) = link {
                        chain.advance(link, &offsets[own.clone()]);
                    }
                    while probe < count && self.probes.row(probe) == row {
                        report.record(probe, &mut chain, information, &targets[own.clone()]);
                        probe += 1;
                    }
                }
            }
            earlier = chain.earlier;
        }
        report.results
    }
}

impl Kernel for Sweep<'_> {
    type Output = Vec<Posterior>;

    #[inline(always)]
    fn run<L: Lanes, const M: usize>(self, zero: L) -> Self::Output {
        let mut results = Vec::new();
        for lambdas in self.lambdas.chunks(L::WIDTH) {
            results.extend(self.group::<L, M>(lambdas, zero));
        }
        results
    }
}
