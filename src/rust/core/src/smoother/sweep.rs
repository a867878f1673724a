//! The smoothing pass: posterior means and covariances of linear functions of the state.
//!
//! The filter runs backwards and the chain forwards. The filter is saved every `BLOCK` rows and
//! rerun from there, so the memory does not grow with the rows.

use super::chain::{lanewise_dot, Chain};
use super::filter::{Filter, StateInformation};
use super::lanes::{active, add_scaled, LaneWork, Lanes};
use super::posterior::{Posterior, Spread, Target};
use super::rotation::Triangle;
use super::Smoother;
use crate::numeric::runtime::interrupted_at;
use nalgebra::DMatrix;

pub(super) const BLOCK: usize = 128;

/// The quantities wanted, in the order of their rows.
pub trait Probes: Sync {
    fn count(&self) -> usize;
    fn row(&self, probe: usize) -> usize;
    fn target(&self, probe: usize) -> Target<'_>;
    fn covariate(&self, probe: usize, column: usize) -> f64;

    /// The number of weighted sums of the probes whose joint posterior is wanted too.
    fn sums(&self) -> usize {
        0
    }

    /// The weight of a probe in each sum.
    fn shares(&self, _probe: usize, _shares: &mut [f64]) {}
}

/// g'U'D(z - U x): lambda times the costate, whose product with b is the estimated forcing.
#[inline(always)]
fn costate<L: Lanes, const M: usize>(
    information: &StateInformation<L, M>,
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
    shares: Vec<f64>,
    /// The sums' smooths of each column, then their covariances, by rows.
    sums: Vec<L>,
}

impl<L: Lanes> Report<'_, L> {
    /// Adds g'x, whose covariance with the state is `own`, to the sums.
    #[inline(always)]
    fn accumulate<const M: usize>(&mut self, g: &[L], own: &[L; M], chain: &mut Chain<L, M>) {
        let (zero, columns, count) = (chain.zero, chain.means.len(), self.shares.len());
        let half_variance = lanewise_dot(g, own) * zero.splat(0.5);
        for (j, &share) in self.shares.iter().enumerate() {
            let share = zero.splat(share);
            let sums = &mut self.sums[j * (columns + count)..];
            for (sum, mean) in sums.iter_mut().zip(&chain.means) {
                *sum = sum.plus(share, lanewise_dot(g, mean));
            }
            // Half of the covariance; its transpose is added at the end.
            let cross = lanewise_dot(g, &chain.with_sums[j]).plus(share, half_variance);
            for (sum, &other) in sums[columns..].iter_mut().zip(&self.shares) {
                *sum = sum.plus(cross, zero.splat(other));
            }
            add_scaled(&mut chain.with_sums[j], share, own, g.len());
        }
    }

    #[inline(always)]
    fn finish(mut self) -> Vec<Posterior> {
        let (columns, count) = (self.regression.weights.len(), self.shares.len());
        for (lane, result) in self.results.iter_mut().enumerate() {
            let sum = |j: usize, k: usize| self.sums[j * (columns + count) + k].lane(lane);
            result.regression = self.regression.root(lane);
            result.sum_smooths = DMatrix::from_fn(count, columns, sum);
            result.sum_covariance = DMatrix::from_fn(count, count, |j, k| {
                sum(j, columns + k) + sum(k, columns + j)
            });
        }
        self.results
    }

    #[inline(always)]
    fn record<const M: usize>(
        &mut self,
        probe: usize,
        chain: &mut Chain<L, M>,
        informations: &mut Vec<(StateInformation<L, M>, Vec<[L; M]>)>,
    ) {
        let (m, zero) = (active::<M>(chain.size), chain.zero);
        let (target, mut g) = (self.probes.target(probe), [zero; M]);
        for (lanes, &value) in g.iter_mut().zip(&target.vector()[..m]) {
            *lanes = zero.splat(value);
        }
        if chain.spread != Spread::Covariance {
            self.loadings.clear();
        }
        let (first, p) = (self.loadings.len(), chain.means.len() - 1);
        let is_costate = matches!(target, Target::Costate(_));
        for (column, mean) in chain.means.iter().enumerate() {
            let smooth = match informations.last().filter(|_| is_costate) {
                None => lanewise_dot(&g[..m], mean),
                Some((information, targets)) => {
                    costate(information, &targets[column], mean, &g[..m]) / self.lambda
                }
            };
            let own = (column < p).then(|| self.probes.covariate(probe, column));
            self.loadings.push(zero.splat(own.unwrap_or(0.0)) - smooth);
        }
        informations.truncate(informations.len() - usize::from(is_costate));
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
            *value = lanewise_dot(&g[..m], row);
        }
        if !self.shares.is_empty() {
            self.probes.shares(probe, &mut self.shares);
            self.accumulate(&g[..m], &own, chain);
        }
        if chain.spread == Spread::Covariance {
            chain.remember(own);
        }
        for (other, loadings) in self.loadings.chunks(p + 1).enumerate() {
            let mut covariance = lanewise_dot(&g[..m], chain.earlier.get(other).unwrap_or(&own));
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
        let mut filter = Filter::<L, M>::new(smoother, lambda);
        let (mut saved, mut chains, sums) = (Vec::new(), Vec::new(), self.probes.sums());
        for (series, start) in model.series.iter().zip(&smoother.starts).rev() {
            filter.clear();
            for first in series.rows.clone().step_by(BLOCK).rev() {
                saved.push((filter.information, filter.targets.clone()));
                for row in (first..series.rows.end.min(first + BLOCK)).rev() {
                    if interrupted_at(row) {
                        return Vec::new();
                    }
                    filter.observe(row);
                    filter.retreat(series, row, |_| ());
                }
            }
            filter.begin(series, &start.basis);
            let mut chain = Chain::new(model.size(), zero, self.spread, sums);
            chain.begin(&filter, series, &start.basis);
            chains.push(chain);
        }
        let regression = filter.regression.take();
        let regression = regression.unwrap_or_else(|| Triangle::new(columns, zero));
        let contrasts = (smoother.nobs - smoother.rank()) as f64;
        let results = (0..lambdas.len()).map(|lane| Posterior {
            mean: Vec::with_capacity(self.probes.count()),
            sigma2: regression.weights[columns - 1].lane(lane) / contrasts,
            ..Posterior::default()
        });
        let mut report = Report {
            probes: self.probes,
            lambda,
            results: results.collect(),
            regression,
            loadings: Vec::new(),
            shares: vec![0.0; sums],
            sums: vec![zero; sums * (columns + sums)],
        };
        let (mut probe, count) = (0, self.probes.count());
        let (mut links, mut offsets, mut informations) = (Vec::new(), Vec::new(), Vec::new());
        let mut earlier = Vec::new();
        for (series, mut chain) in model.series.iter().zip(chains.into_iter().rev()) {
            chain.earlier = earlier;
            let blocks = series.rows.clone().step_by(BLOCK);
            for (first, state) in blocks.zip(std::iter::from_fn(|| saved.pop())) {
                if probe == count {
                    break;
                }
                (filter.information, filter.targets) = state;
                let rows = first..series.rows.end.min(first + BLOCK);
                // All three are stacks, which the filter fills and the chain empties.
                let mut last = probe;
                while last < count && self.probes.row(last) < rows.end {
                    last += 1;
                }
                for row in rows.clone().rev() {
                    filter.observe(row);
                    while last > probe && self.probes.row(last - 1) == row {
                        last -= 1;
                        if let Target::Costate(_) = self.probes.target(last) {
                            informations.push((filter.information, filter.targets.clone()));
                        }
                    }
                    filter.retreat(
                        series,
                        row,
                        #[inline(always)]
                        |link| links.push(*link),
                    );
                    if links.len() * columns > offsets.len() {
                        for offset in &filter.offsets {
                            offsets.push(*offset);
                        }
                    }
                }
                for row in rows {
                    if interrupted_at(row) {
                        return Vec::new();
                    }
                    let has_gap = series.before(model.times, row) < model.times[row];
                    if let Some(link) = links.last().filter(|_| has_gap) {
                        let remaining = links.len() - 1;
                        chain.advance(link, &offsets[remaining * columns..]);
                        links.truncate(remaining);
                        offsets.truncate(remaining * columns);
                    }
                    while probe < count && self.probes.row(probe) == row {
                        report.record(probe, &mut chain, &mut informations);
                        probe += 1;
                    }
                }
            }
            earlier = chain.earlier;
        }
        report.finish()
    }
}

impl LaneWork for Sweep<'_> {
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
