//! Logarithms of upper tail probabilities, which stay apart where the probabilities underflow.

use std::f64::consts::LN_2;

/// `log P(X > x)` for chi-squared: the series of the incomplete gamma function below its mode, and
/// Legendre's continued fraction above.
pub fn log_chi_squared(x: f64, df: f64) -> f64 {
    let (x, a) = (0.5 * x, 0.5 * df);
    if x <= 0.0 {
        return 0.0;
    }
    let lead = a * x.ln() - x - libm::lgamma(a);
    let terms = (60.0 + 10.0 * a.sqrt()) as usize;
    let backwards = (1..=terms).rev().map(|k| k as f64);
    if x < a + 1.0 {
        let sum = backwards.fold(1.0, |rest, k| 1.0 + rest * x / (a + k));
        return (-(lead.exp() * sum / a)).ln_1p();
    }
    let rest = backwards.fold(0.0, |rest, k| k * (k - a) / (x + 2.0 * k + 1.0 - a - rest));
    lead - (x + 1.0 - a - rest).ln()
}

/// `log P(Z > z)` for the standard normal.
pub fn log_normal(z: f64) -> f64 {
    match z < 30.0 {
        true => libm::erfc(z * std::f64::consts::FRAC_1_SQRT_2).ln() - LN_2,
        false => log_chi_squared(z * z, 1.0) - LN_2,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;

    #[test]
    fn even_degrees_of_freedom_give_a_poisson_sum() {
        for (x, half) in [
            (0.3, 1),
            (9.0, 1),
            (5.0, 6),
            (40.0, 6),
            (390.0, 200),
            (450.0, 200),
        ] {
            let mean: f64 = 0.5 * x;
            let mass =
                |k: i32| (f64::from(k) * mean.ln() - mean - libm::lgamma(f64::from(k + 1))).exp();
            let sum: f64 = (0..half).map(mass).sum();
            assert_relative_eq!(
                log_chi_squared(x, f64::from(2 * half)),
                sum.ln(),
                epsilon = 1e-10
            );
        }
        assert_relative_eq!(log_chi_squared(1e4, 2.0), -5e3, epsilon = 1e-9);
    }

    #[test]
    fn one_degree_of_freedom_is_both_normal_tails() {
        for z in [0.2, 1.7, 1.8, 6.0, 29.0] {
            assert_relative_eq!(
                log_chi_squared(z * z, 1.0),
                log_normal(z) + LN_2,
                epsilon = 1e-9
            );
        }
    }
}
