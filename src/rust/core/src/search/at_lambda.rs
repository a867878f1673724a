//! The likelihoods at one value of lambda.
//!
//! y has mean T a + Z beta and covariance sigma^2 V. With X = [T Z] of rank p, the restricted
//! likelihood is -((n - p) (log(2 pi rss / (n - p)) + 1) + log|V| + log|X'V^-1 X|) / 2.

use std::f64::consts::TAU;

#[derive(Clone, Copy, Debug, Default)]
pub struct AtLambda {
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

impl AtLambda {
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
