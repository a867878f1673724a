//! The likelihoods at one value of lambda.
//!
//! y has mean T a + Z beta and covariance sigma^2 V. With X = [T Z] of rank p, the restricted
//! likelihood is -((n - p) (log(2 pi rss / (n - p)) + 1) + log|V| + log|X'V^-1 X|) / 2.

use std::f64::consts::TAU;

/// The residual variance `sigma^2`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dispersion {
    /// At its best value for each value of the other parameters.
    #[default]
    Profiled,
    Known(f64),
}

impl Dispersion {
    /// For a response that is measured in multiples of `unit`.
    pub fn in_units_of(self, unit: f64) -> Self {
        match self {
            Self::Known(variance) => Self::Known(variance / unit / unit),
            Self::Profiled => self,
        }
    }

    pub fn variance(self, rss: f64, contrasts: f64) -> f64 {
        match self {
            Self::Known(variance) => variance,
            Self::Profiled => rss / contrasts,
        }
    }

    /// The part of the deviance that depends on the sum of squares.
    pub fn misfit(self, rss: f64, contrasts: f64) -> f64 {
        match self {
            Self::Known(variance) => rss / variance,
            Self::Profiled => contrasts * rss.ln(),
        }
    }

    /// The part that depends on no parameter.
    pub fn constant(self, contrasts: f64) -> f64 {
        match self {
            Self::Known(variance) => contrasts * (TAU * variance).ln(),
            Self::Profiled => contrasts * ((TAU / contrasts).ln() + 1.0),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AtLambda {
    pub dispersion: Dispersion,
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
}

impl AtLambda {
    fn gaussian(&self, count: usize, log_determinant: f64) -> f64 {
        let (dispersion, count) = (self.dispersion, count as f64);
        -0.5 * (dispersion.misfit(self.rss, count) + dispersion.constant(count) + log_determinant)
    }

    pub fn restricted(&self) -> f64 {
        self.gaussian(self.contrasts, self.log_determinant)
    }

    /// With the initial state and the coefficients as parameters.
    pub fn profile(&self) -> f64 {
        let log_determinant = self.log_determinant - self.log_information;
        self.gaussian(self.contrasts + self.rank, log_determinant)
    }

    /// The REML estimate, unless it is known.
    pub fn sigma2(&self) -> f64 {
        self.dispersion.variance(self.rss, self.contrasts as f64)
    }

    /// q
    pub fn variance(&self) -> f64 {
        self.sigma2() / self.lambda
    }
}
