//! The remainder of Stirling's formula. Saturated likelihoods written in it suffer no cancellation
//! for large counts or shapes (Loader 2000).

use std::f64::consts::TAU;

/// `log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2`, for positive `x`.
pub fn remainder(x: f64) -> f64 {
    if x < 15.0 {
        return libm::lgamma(x) - (x - 0.5) * x.ln() + x - 0.5 * TAU.ln();
    }
    let series = [
        1.0 / 12.0,
        -1.0 / 360.0,
        1.0 / 1260.0,
        -1.0 / 1680.0,
        1.0 / 1188.0,
    ];
    let square = (x * x).recip();
    series.iter().rfold(0.0, |sum, term| term + square * sum) / x
}

/// `2 (log k! - k log k + k)`: minus twice the log of the chance of `k` events where `k` are expected.
pub fn saturated_count(count: f64) -> f64 {
    if count > 0.0 {
        (TAU * count).ln() + 2.0 * remainder(count)
    } else {
        0.0
    }
}
