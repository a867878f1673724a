//! The restricted likelihood of series that each have a spline and autoregressive errors:
//!
//! ```text
//! root_i (y_i - f(x_i)) = e_i,    e_i = phi e_(i-1) + innovation,    D^m f = sqrt(q) dW.
//! ```
//!
//! An information filter on `s = (f, Df, ...)`. The state before is `T(-gap) s + B eta`, and modified
//! Gram-Schmidt on weighted rows removes `eta`, so neither a flat start nor `q = 0` is special.
//! Costs O(n m^3) for eight settings at once.

use super::series::{Point, Series};
use crate::numeric::simd::vectorised;
use nalgebra::DMatrix;
use std::array::from_fn;

pub const LANES: usize = 8;
pub const MOST_ORDER: usize = 4;
/// The weight of a flat prior, and the variance of a constant.
const NOTHING: f64 = 1e-60;

type Lanes = [f64; LANES];

/// Variances are relative to that of the innovations.
#[derive(Clone, Copy, Default)]
pub struct Setting {
    pub phi: f64,
    /// q
    pub variance: f64,
    /// The variance of each series' first slope, which otherwise is free.
    pub slope: Option<f64>,
    /// A window, and what multiplies q in it.
    pub raised: Option<(u32, f64)>,
}

/// The determinant is right up to a constant, for settings with the same free powers.
#[derive(Clone, Copy)]
pub struct Parts {
    pub log_determinant: f64,
    pub rss: f64,
}

impl Parts {
    /// The deviance at the best variance of the innovations.
    pub fn profiled(self, contrasts: f64) -> f64 {
        self.log_determinant + contrasts * self.rss.max(f64::MIN_POSITIVE).ln()
    }

    /// The deviance if that variance is one.
    pub fn known(self) -> f64 {
        self.log_determinant + self.rss
    }
}

pub fn evaluate(series: &Series, order: usize, settings: &[Setting]) -> Vec<Parts> {
    let mut all = Vec::with_capacity(settings.len());
    for some in settings.chunks(LANES) {
        let lanes = &from_fn(|lane| some[lane.min(some.len() - 1)]);
        let parts = match order {
            1 => pass::<1, 3>(series, lanes),
            2 => pass::<2, 5>(series, lanes),
            3 => pass::<3, 7>(series, lanes),
            _ => pass::<4, 9>(series, lanes),
        };
        all.extend(&parts[..some.len()]);
    }
    all
}

#[inline(always)]
fn each(mut value: impl FnMut(usize) -> f64) -> Lanes {
    let mut out = [0.0; LANES];
    for (lane, out) in out.iter_mut().enumerate() {
        *out = value(lane);
    }
    out
}

/// A product that neither overflows nor takes a logarithm at each step.
struct Product {
    logs: Lanes,
    factors: Lanes,
}

impl Product {
    #[inline(always)]
    fn times(&mut self, factor: Lanes) {
        self.factors = each(|l| self.factors[l] * factor[l]);
        let is_moderate = |all, factor: &f64| all & (*factor < 1e100) & (*factor > 1e-100);
        if !self.factors.iter().fold(true, is_moderate) {
            self.logs = each(|l| self.logs[l] + self.factors[l].ln());
            self.factors = [1.0; LANES];
        }
    }
}

/// What is known of the state: rows with a unit diagonal, their right sides and their weights.
struct Knowledge<const M: usize> {
    rows: [[Lanes; M]; M],
    sides: [Lanes; M],
    weights: [Lanes; M],
}

/// The root of the covariance of `(f, Df, ...)` after a unit step.
fn unit_root<const M: usize>() -> [[f64; M]; M] {
    let factorial = |k: usize| (1..=k).product::<usize>() as f64;
    let entry =
        |i, j| ((2 * M - 1 - i - j) as f64 * factorial(M - 1 - i) * factorial(M - 1 - j)).recip();
    let root = DMatrix::from_fn(M, M, entry)
        .cholesky()
        .expect("it is a covariance")
        .unpack();
    from_fn(|i| from_fn(|j| root[(i, j)]))
}

/// The state before, by `(eta, s)`.
#[inline(always)]
fn step_back<const M: usize, const N: usize>(gap: f64, root: &[[f64; M]; M]) -> [[f64; N]; M] {
    let (mut back, mut power) = ([[0.0; N]; M], 1.0);
    for i in (0..M).rev() {
        for j in 0..M {
            back[i][j] = power * root[i][j];
        }
        power *= -gap;
        let mut term = 1.0;
        for j in i..M {
            back[i][M + j] = term;
            term *= -gap / (j - i + 1) as f64;
        }
    }
    back
}

impl<const M: usize> Knowledge<M> {
    /// After the first point. `N` below is `2 M + 1`.
    #[inline(always)]
    fn first(point: &Point, phi: Lanes, slope_weights: Lanes) -> Self {
        let mut known = Self {
            rows: [[[0.0; LANES]; M]; M],
            sides: [[0.0; LANES]; M],
            weights: [slope_weights; M],
        };
        (0..M).for_each(|i| known.rows[i][i] = [1.0; LANES]);
        known.sides[0] = [point.y; LANES];
        known.weights[0] = each(|l| point.root * point.root * (1.0 - phi[l] * phi[l]));
        known
    }

    /// Takes in `now`. Returns the factor of the determinant, and the term of the sum of squares.
    #[inline(always)]
    fn advance<const N: usize>(
        &mut self,
        (before, now): (&Point, &Point),
        back: &[[f64; N]; M],
        phi: Lanes,
        variance: Lanes,
    ) -> (Lanes, Lanes) {
        // The rows are the observation, what was known, and the prior of eta.
        let (mut rows, mut weights) = ([[[0.0; LANES]; N]; N], [[1.0; LANES]; N]);
        for k in 0..N - 1 {
            let own = if k == M { now.root } else { 0.0 };
            rows[0][k] = each(|l| own - phi[l] * (before.root * back[0][k]));
        }
        rows[0][N - 1] = each(|l| now.root * now.y - phi[l] * (before.root * before.y));
        let precision = each(|l| variance[l].recip());
        for i in 0..M {
            for k in 0..N - 1 {
                let mut sum = [back[i][k]; LANES];
                for (entry, back) in self.rows[i].iter().zip(back).skip(i + 1) {
                    sum = each(|l| sum[l] + entry[l] * back[k]);
                }
                rows[1 + i][k] = sum;
            }
            (rows[1 + i][N - 1], weights[1 + i]) = (self.sides[i], self.weights[i]);
            (rows[1 + M + i][i], weights[1 + M + i]) = ([1.0; LANES], precision);
        }
        let (mut factor, mut weighted) = ([1.0; LANES], [[0.0; LANES]; N]);
        for j in 0..N {
            let (reached, mut pivot) = (N.min(M + 2 + j), [0.0; LANES]);
            for i in 0..reached {
                weighted[i] = each(|l| weights[i][l] * rows[i][j][l]);
                pivot = each(|l| pivot[l] + weighted[i][l] * rows[i][j][l]);
            }
            if j == N - 1 {
                return (factor, pivot);
            }
            let inverse = each(|l| pivot[l].recip());
            for k in j + 1..N {
                let mut share = [0.0; LANES];
                for i in 0..reached {
                    share = each(|l| share[l] + weighted[i][l] * rows[i][k][l]);
                }
                share = each(|l| share[l] * inverse[l]);
                for row in &mut rows[..reached] {
                    row[k] = each(|l| row[k][l] - share[l] * row[j][l]);
                }
                match j.checked_sub(M) {
                    Some(state) if k == N - 1 => self.sides[state] = share,
                    Some(state) => self.rows[state][k - M] = share,
                    None => {}
                }
            }
            match j.checked_sub(M) {
                Some(state) => self.weights[state] = pivot,
                None => factor = each(|l| factor[l] * (pivot[l] * variance[l])),
            }
        }
        unreachable!("the last column is the response")
    }
}

fn pass<const M: usize, const N: usize>(
    series: &Series,
    settings: &[Setting; LANES],
) -> [Parts; LANES] {
    let (phi, q) = (each(|l| settings[l].phi), each(|l| settings[l].variance));
    let slopes = each(|l| {
        settings[l]
            .slope
            .map_or(NOTHING, |own| own.max(NOTHING).recip())
    });
    let windows = settings.map(|own| own.raised.map_or(u32::MAX, |raised| raised.0));
    let raised = each(|l| q[l] * settings[l].raised.map_or(1.0, |raised| raised.1));
    let root = unit_root::<M>();
    let (mut rss, mut determinant) = (
        [0.0; LANES],
        Product {
            logs: [0.0; LANES],
            factors: [1.0; LANES],
        },
    );
    vectorised(
        #[inline(always)]
        || {
            for run in &series.runs {
                let points = &series.points[run.clone()];
                let mut known = Knowledge::<M>::first(&points[0], phi, slopes);
                for pair in points.windows(2) {
                    let (now, gap) = (&pair[1], pair[1].x - pair[0].x);
                    let own = each(|l| {
                        if windows[l] == now.window {
                            raised[l]
                        } else {
                            q[l]
                        }
                    });
                    let variance = each(|l| own[l] * (gap * now.roughness) + NOTHING);
                    let back = step_back::<M, N>(gap, &root);
                    let (factor, squares) = known.advance((&pair[0], now), &back, phi, variance);
                    determinant.times(factor);
                    rss = each(|l| rss[l] + squares[l]);
                }
                for weight in known.weights {
                    determinant.times(weight);
                }
            }
        },
    );
    from_fn(|l| {
        let prior = settings[l].slope.map_or(1.0, |_| slopes[l]) * (1.0 - phi[l] * phi[l]);
        let logs = determinant.logs[l] + determinant.factors[l].ln();
        Parts {
            log_determinant: logs - series.runs.len() as f64 * prior.ln(),
            rss: rss[l],
        }
    })
}
