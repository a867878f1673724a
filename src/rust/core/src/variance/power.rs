//! A variance `m^(2 p) + exp(a)`, where `m` is the size of the mean over a typical one.
//!
//! For squares `d` on `k` degrees of freedom, `K` in all, and `eta` the logarithm of that variance,
//! the deviance with the scale profiled out is `sum k eta + K log sum d exp(-eta)`.

use crate::error::Result;
use crate::family::{descend, Slopes};
use crate::linalg::vector::largest;
use nalgebra::{DMatrix, DVector, Matrix2, Vector2};

const MOST_POWER: f64 = 3.0;
/// How far `a` may pass the logarithms of the other part, where one of the two no longer counts.
const MARGIN: f64 = 20.0;
/// A parameter with less information than this is not determined.
const LEAST_INFORMATION: f64 = 1e-4;

pub struct Squares<'a> {
    /// `log m`.
    pub log_sizes: &'a [f64],
    pub squares: &'a [f64],
    pub counts: &'a [f64],
}

#[derive(Clone, Copy)]
pub struct MeanPower {
    pub power: f64,
    /// Minus infinity without a constant.
    pub log_constant: f64,
}

pub struct PowerFit {
    pub function: MeanPower,
    /// The mean derivative of `eta` by `p` and `a`, which the scale takes up.
    pub centre: Vector2<f64>,
    /// Zero for a parameter that is given, or that the data do not determine.
    pub covariance: Matrix2<f64>,
}

/// The deviance, with its gradient and expected curvature.
struct Point {
    function: MeanPower,
    deviance: f64,
    gradient: Vector2<f64>,
    curvature: Matrix2<f64>,
    centre: Vector2<f64>,
}

impl MeanPower {
    /// `eta`, and its derivatives by `p` and `a`.
    pub fn at(&self, log_size: f64) -> (f64, Vector2<f64>) {
        let varying = 2.0 * self.power * log_size;
        if self.log_constant == f64::NEG_INFINITY {
            return (varying, Vector2::new(2.0 * log_size, 0.0));
        }
        let gap = varying - self.log_constant;
        let lesser = (-gap.abs()).exp();
        let share = if gap > 0.0 { lesser } else { 1.0 } / (1.0 + lesser);
        (
            varying.max(self.log_constant) + lesser.ln_1p(),
            Vector2::new(2.0 * log_size * (1.0 - share), share),
        )
    }
}

impl Squares<'_> {
    fn evaluate(&self, function: MeanPower) -> Point {
        let (mut total, mut logs, mut scaled) = (0.0, 0.0, 0.0);
        let (mut centre, mut pull) = (Vector2::zeros(), Vector2::zeros());
        let mut products = Matrix2::zeros();
        for ((&size, square), &count) in self.log_sizes.iter().zip(self.squares).zip(self.counts) {
            let (eta, slopes) = function.at(size);
            let own = square * (-eta).exp();
            (total, logs, scaled) = (total + count, logs + count * eta, scaled + own);
            centre += slopes * count;
            pull += slopes * own;
            products += slopes * slopes.transpose() * count;
        }
        centre /= total;
        Point {
            function,
            deviance: logs + total * scaled.ln(),
            gradient: (centre - pull / scaled) * total,
            curvature: products - centre * centre.transpose() * total,
            centre,
        }
    }

    /// The nearest maximum among the parameters that are `free`.
    fn climb(&self, from: MeanPower, free: &[usize], reach: f64) -> Result<Point> {
        let start = Vector2::new(from.power, from.log_constant);
        let limits = [(0.0, MOST_POWER), (-reach, reach)];
        let bounds: Vec<_> = free.iter().map(|&i| limits[i]).collect();
        let evaluate = |x: &DVector<f64>, _: &Point| {
            let mut all = start;
            free.iter().zip(x).for_each(|(&i, &x)| all[i] = x);
            Ok(self.evaluate(MeanPower {
                power: all[0],
                log_constant: all[1],
            }))
        };
        let count = free.len();
        let slopes = |_: &DVector<f64>, at: &Point| {
            let entry = |i: usize, j: usize| at.curvature[(free[i], free[j])];
            Ok(Slopes {
                gradient: DVector::from_fn(count, |i, _| at.gradient[free[i]]),
                curvature: DMatrix::from_fn(count, count, entry)
                    + DMatrix::identity(count, count) * 1e-12,
            })
        };
        let noise = 1e-13 * self.counts.len() as f64;
        let first = DVector::from_fn(count, |i, _| start[free[i]]);
        let found = descend(
            (first, self.evaluate(from)),
            (&bounds, 1e-11),
            |at| (at.deviance, noise),
            evaluate,
            slopes,
        );
        Ok(found?.0)
    }

    /// `power` is `None` if it is estimated. A constant that gains nothing is exactly zero.
    pub fn fit(&self, power: Option<f64>, constant: bool) -> Result<PowerFit> {
        let reach = 2.0 * MOST_POWER * largest(self.log_sizes) + MARGIN;
        let mut free = Vec::from_iter(power.is_none().then_some(0));
        let start = |log_constant| MeanPower {
            power: power.unwrap_or(1.0),
            log_constant,
        };
        let mut best = self.climb(start(f64::NEG_INFINITY), &free, reach)?;
        if constant {
            free.push(1);
            for log_constant in [-4.0, 0.0] {
                let found = self.climb(start(log_constant), &free, reach)?;
                if found.deviance < best.deviance - 1e-7 {
                    best = found;
                }
            }
        }
        let mut information = Matrix2::identity();
        free.retain(|&i| best.curvature[(i, i)] > LEAST_INFORMATION);
        let pairs = || free.iter().flat_map(|&i| free.iter().map(move |&j| (i, j)));
        pairs().for_each(|at| information[at] = best.curvature[at] / 2.0);
        let inverse = information.try_inverse().unwrap_or_default();
        let mut covariance = Matrix2::zeros();
        pairs().for_each(|at| covariance[at] = inverse[at]);
        Ok(PowerFit {
            function: best.function,
            centre: best.centre,
            covariance,
        })
    }
}

impl PowerFit {
    /// `eta`, and the variance that it has from `p` and `a`.
    pub fn predict(&self, log_size: f64) -> (f64, f64) {
        let (eta, slopes) = self.function.at(log_size);
        let apart = slopes - self.centre;
        (eta, apart.dot(&(self.covariance * apart)))
    }
}

#[cfg(test)]
mod tests {
    use super::Squares;

    #[test]
    fn squares_at_their_expectation_give_the_truth() {
        let log_sizes: Vec<f64> = (-20..=20).map(|i| f64::from(i) / 8.0).collect();
        for constant in [0.0, 0.3] {
            let variance = |size: &f64| 7.0 * ((1.6 * size).exp() + constant);
            let squares = Squares {
                log_sizes: &log_sizes,
                squares: &log_sizes.iter().map(variance).collect::<Vec<_>>(),
                counts: &[1.0; 41],
            };
            let found = squares.fit(None, true).unwrap().function;
            assert!((found.power - 0.8).abs() < 1e-5);
            assert!((found.log_constant.exp() - constant).abs() <= 1e-4 * constant);
        }
    }
}
