//! The likelihoods, from one pass of the filter or, at infinite lambda, from least squares.

use super::filter::Filter;
use super::lanes::{LaneWork, Lanes};
use super::rotation::EMPTY;
use super::Smoother;
use crate::numeric::runtime::interrupted_at;
use crate::search::AtLambda;

impl Smoother<'_> {
    /// The likelihood at infinite lambda, if it needs no filter.
    pub(super) fn unforced(&self) -> Option<AtLambda> {
        if !self.model.covariates.is_empty() {
            return None;
        }
        let (mut rss, mut log_information) = (EMPTY, 0.0);
        for start in &self.starts {
            let fit = start.unforced.as_ref()?;
            rss += fit.rss;
            if self.nonnegative {
                rss += fit.cost_of_signs();
            }
            log_information += fit.problem.log_determinant();
        }
        Some(AtLambda {
            lambda: f64::INFINITY,
            rss,
            log_determinant: log_information - self.log_weights,
            contrasts: self.nobs - self.rank(),
            rank: self.rank(),
            log_information,
            dispersion: self.dispersion,
        })
    }
}

pub(super) struct LikelihoodPass<'a> {
    pub smoother: &'a Smoother<'a>,
    pub lambdas: &'a [f64],
}

impl LaneWork for LikelihoodPass<'_> {
    type Output = Vec<AtLambda>;

    #[inline(always)]
    fn run<L: Lanes, const M: usize>(self, zero: L) -> Self::Output {
        let (smoother, model) = (self.smoother, &self.smoother.model);
        let mut results = Vec::with_capacity(self.lambdas.len());
        for lambdas in self.lambdas.chunks(L::WIDTH) {
            let mut filter = Filter::<L, M>::new(smoother, zero.padded(lambdas));
            let (mut pivots, mut excess) = (Vec::new(), vec![0.0; lambdas.len()]);
            for (series, start) in model.series.iter().zip(&smoother.starts) {
                filter.clear();
                for row in series.rows.clone().rev() {
                    if interrupted_at(row) {
                        return results;
                    }
                    filter.observe(row);
                    filter.retreat(series, row, |_| ());
                }
                filter.begin(series, &start.basis);
                pivots.extend_from_slice(&filter.information.weights[..start.basis.ncols()]);
                if smoother.nonnegative && start.hidden.is_empty() {
                    for (lane, excess) in excess.iter_mut().enumerate() {
                        *excess += filter.cost_of_signs(start.basis.ncols(), lane);
                    }
                }
            }
            let determinant = filter.determinant;
            pivots.extend(filter.regression.into_iter().flat_map(|fit| fit.weights));
            let rss = pivots.pop().unwrap_or(zero);
            for (lane, &lambda) in lambdas.iter().enumerate() {
                let log_information = pivots.iter().map(|d| d.lane(lane).ln()).sum();
                results.push(AtLambda {
                    lambda,
                    rss: rss.lane(lane) + excess[lane],
                    log_determinant: determinant.ln(lane) - smoother.log_weights + log_information,
                    contrasts: smoother.nobs - pivots.len(),
                    rank: pivots.len(),
                    log_information,
                    dispersion: smoother.dispersion,
                });
            }
        }
        results
    }
}
