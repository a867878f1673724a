//! The likelihoods, from one pass of the filter.
//!
//! y has mean T a + Z beta and covariance sigma^2 V. With X = [T Z] of rank p, the restricted
//! likelihood is -((n - p) (log(2 pi rss / (n - p)) + 1) + log|V| + log|X'V^-1 X|) / 2.

use super::filter::Filter;
use super::lanes::{Kernel, Lanes};
use super::Smoother;
use crate::runtime::interrupted_at;
use std::f64::consts::TAU;

#[derive(Clone, Copy, Debug, Default)]
pub struct Evaluation {
    /// Positive: zero is replaced by a value at which the limit has been reached.
    pub lambda: f64,
    /// The generalised residual sum of squares: weighted squared residuals plus the penalty.
    pub rss: f64,
    /// log|V| + log|X'V^-1 X|
    pub log_determinant: f64,
    /// n - p
    pub contrasts: usize,
    pub(crate) rank: usize,
    /// log|X'V^-1 X|
    pub(crate) log_information: f64,
    /// log|T'T|
    pub(crate) log_design: f64,
}

fn gaussian(rss: f64, count: usize, log_determinant: f64) -> f64 {
    let count = count as f64;
    -0.5 * (count * ((TAU * rss / count).ln() + 1.0) + log_determinant)
}

impl Evaluation {
    pub fn restricted(&self) -> f64 {
        gaussian(self.rss, self.contrasts, self.log_determinant)
    }

    /// Unlike the restricted likelihood, this does not depend on how the initial state is
    /// parametrised (Francke, Koopman and de Vos 2010).
    pub fn marginal(&self) -> f64 {
        self.restricted() + 0.5 * self.log_design
    }

    /// With the initial state and the coefficients as parameters.
    pub fn profile(&self) -> f64 {
        let log_determinant = self.log_determinant - self.log_information;
        gaussian(self.rss, self.contrasts + self.rank, log_determinant)
    }

    /// The REML estimate.
    pub fn sigma2(&self) -> f64 {
        self.rss / self.contrasts as f64
    }

    /// q
    pub fn variance(&self) -> f64 {
        self.sigma2() / self.lambda
    }
}

pub(super) struct Pass<'a> {
    pub smoother: &'a Smoother<'a>,
    pub lambdas: &'a [f64],
}

impl Kernel for Pass<'_> {
    type Output = Vec<Evaluation>;

    #[inline(always)]
    fn run<L: Lanes, const M: usize>(self, zero: L) -> Self::Output {
        let (smoother, model) = (self.smoother, &self.smoother.model);
        let mut results = Vec::with_capacity(self.lambdas.len());
        for lambdas in self.lambdas.chunks(L::WIDTH) {
            let mut filter = Filter::<L, M>::new(smoother, zero.padded(lambdas));
            let mut pivots = Vec::new();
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
            }
            let determinant = filter.determinant;
            pivots.extend(filter.regression.into_iter().flat_map(|fit| fit.weights));
            let rss = pivots.pop().unwrap_or(zero);
            for (lane, &lambda) in lambdas.iter().enumerate() {
                let log_information = pivots.iter().map(|d| d.lane(lane).ln()).sum();
                results.push(Evaluation {
                    lambda,
                    rss: rss.lane(lane),
                    log_determinant: determinant.ln(lane) - smoother.log_weights + log_information,
                    contrasts: smoother.nobs - pivots.len(),
                    rank: pivots.len(),
                    log_information,
                    log_design: smoother.log_design,
                });
            }
        }
        results
    }
}
