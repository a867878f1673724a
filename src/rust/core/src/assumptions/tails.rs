//! Heavy tails and skew, by the normal approximations to the kurtosis (Anscombe and Glynn 1983) and
//! the skewness (D'Agostino 1970) of a normal sample.

use super::errors::Errors;
use super::{Departure, Finding, CLEAR};
use crate::numeric::tails::log_normal;

const FEWEST_ROWS: f64 = 8.0;
/// The shares of the level for heavy tails, and for each direction of skew.
const SHARES: (f64, f64) = (0.6, 0.17);

fn kurtosis_score(kurtosis: f64, n: f64) -> f64 {
    let mean = 3.0 * (n - 1.0) / (n + 1.0);
    let variance = 24.0 * n * (n - 2.0) * (n - 3.0) / ((n + 1.0).powi(2) * (n + 3.0) * (n + 5.0));
    let skew = 6.0 * (n * n - 5.0 * n + 2.0) / ((n + 7.0) * (n + 9.0))
        * (6.0 * (n + 3.0) * (n + 5.0) / (n * (n - 2.0) * (n - 3.0))).sqrt();
    let df = 6.0 + 8.0 / skew * (2.0 / skew + (1.0 + 4.0 / (skew * skew)).sqrt());
    let scaled = 1.0 + (kurtosis - mean) * (2.0 / (variance * (df - 4.0))).sqrt();
    let spread = 2.0 / (9.0 * df);
    (1.0 - spread - ((1.0 - 2.0 / df) / scaled.max(1e-9)).cbrt()) / spread.sqrt()
}

fn skewness_score(skewness: f64, n: f64) -> f64 {
    let scaled = skewness * ((n + 1.0) * (n + 3.0) / (6.0 * (n - 2.0))).sqrt();
    let kurtosis = 3.0 * (n * n + 27.0 * n - 70.0) * (n + 1.0) * (n + 3.0)
        / ((n - 2.0) * (n + 5.0) * (n + 7.0) * (n + 9.0));
    let square = (2.0 * (kurtosis - 1.0)).sqrt() - 1.0;
    (scaled * (0.5 * (square - 1.0)).sqrt()).asinh() / (0.5 * square.ln()).sqrt()
}

fn shape(errors: &Errors, redundancy: f64) -> Option<Finding> {
    let mut sums = [0.0; 5];
    for (t, worth) in errors.standardised() {
        let (first, square) = (worth * t, t * t);
        let terms = [worth, first, first * t, first * square, first * t * square];
        sums.iter_mut()
            .zip(terms)
            .for_each(|(sum, term)| *sum += term);
    }
    let (n, [_, mean, two, three, four]) = (sums[0] / redundancy, sums.map(|sum| sum / sums[0]));
    let variance = two - mean * mean;
    if n < FEWEST_ROWS || variance < 1e-10 {
        return None;
    }
    let third = three - 3.0 * mean * two + 2.0 * mean.powi(3);
    let fourth = four - 4.0 * mean * three + 6.0 * mean * mean * two - 3.0 * mean.powi(4);
    let heavy = kurtosis_score(fourth / (variance * variance), n);
    let skew = skewness_score(third / variance.powf(1.5), n);
    let log_p = (log_normal(heavy) - SHARES.0.ln()).min(log_normal(skew.abs()) - SHARES.1.ln());
    // A few outliers on one side give skew too, but leave the bulk symmetric.
    let is_skewed = skew > heavy && is_lopsided(errors);
    let departure = if is_skewed {
        Departure::Skew
    } else {
        Departure::Tails
    };
    Some(Finding {
        log_p: log_p.min(0.0),
        alternative: departure as usize,
    })
}

/// Whether the residuals that are not outlying are skewed to the right.
fn is_lopsided(errors: &Errors) -> bool {
    let bulk = || {
        errors
            .standardised()
            .filter(|row| row.0.abs() < 2.5)
            .map(|row| row.0)
    };
    let count = bulk().count() as f64;
    let mean = bulk().sum::<f64>() / count;
    let moment = |power| bulk().map(|t| (t - mean).powi(power)).sum::<f64>() / count;
    moment(3) > 0.15 * moment(2).powf(1.5)
}

/// `counts` is the test that the response is one, which has the rest of the level.
pub fn test(errors: &Errors, redundancy: f64, counts: Option<Finding>) -> Option<Finding> {
    let rest = (1.0 - SHARES.0 - 2.0 * SHARES.1).ln();
    let counts = counts.map(|own| Finding {
        log_p: (own.log_p - rest).min(0.0),
        ..own
    });
    match (shape(errors, redundancy), counts) {
        (Some(shape), Some(counts)) => Some(Finding {
            log_p: shape.log_p.min(counts.log_p),
            ..if counts.log_p < shape.log_p.max(CLEAR) {
                counts
            } else {
                shape
            }
        }),
        (shape, counts) => shape.or(counts),
    }
}
