//! The restricted likelihood of series that each have a spline and autoregressive errors:
//!
//! ```text
//! root_i (y_i - f(x_i)) = e_i,    e_i = phi e_(i-1) + innovation,    D^m f = sqrt(q) dW.
//! ```
//!
//! An information filter on `s = (f, Df, ...)`. The state before is `T(-gap) s + B eta`, and modified
//! Gram-Schmidt on weighted rows removes `eta`, so neither a flat start nor `q = 0` is special.
//! Costs O(n m^3) for a register of settings at once.

use super::series::{Point, Series};
use crate::smoother::lanes::{Lanes, LogProduct, Register};
use crate::smoother::Polynomial;
use pulp::{Simd, WithSimd};
use std::array::from_fn;

pub const MOST_ORDER: usize = 4;
/// The weight of a flat prior, and the variance of a constant.
const NOTHING: f64 = 1e-60;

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

impl Setting {
    fn variance_in(&self, window: u32) -> f64 {
        let raised = self.raised.filter(|raised| raised.0 == window);
        self.variance * raised.map_or(1.0, |raised| raised.1)
    }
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

pub fn evaluate(
    series: &Series,
    order: usize,
    settings: impl Iterator<Item = Setting>,
) -> Vec<Parts> {
    let settings = &settings.collect::<Vec<_>>();
    let arch = pulp::Arch::new();
    match order {
        1 => arch.dispatch(Passes::<1, 3>(series, settings)),
        2 => arch.dispatch(Passes::<2, 5>(series, settings)),
        3 => arch.dispatch(Passes::<3, 7>(series, settings)),
        _ => arch.dispatch(Passes::<4, 9>(series, settings)),
    }
}

/// For the order `M`, with `N = 2 M + 1` columns.
struct Passes<'a, const M: usize, const N: usize>(&'a Series, &'a [Setting]);

impl<const M: usize, const N: usize> WithSimd for Passes<'_, M, N> {
    type Output = Vec<Parts>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<Parts> {
        let (mut all, root) = (Vec::with_capacity(self.1.len()), unit_root::<M>());
        for some in self.1.chunks(Register::<S>::WIDTH) {
            pass::<_, M, N>(self.0, some, &root, Register::zero(simd), &mut all);
        }
        all
    }
}

/// Runs `body` for each column. The compiler does not unroll so long a body by itself.
#[inline(always)]
fn unrolled<const N: usize>(mut body: impl FnMut(usize)) {
    macro_rules! columns {
        ($($column:literal)*) => {$(if $column < N { body($column); })*};
    }
    columns!(0 1 2 3 4 5 6 7 8);
}

/// What is known of the state: triangular rows whose unit diagonal is implied, their right sides and their weights.
struct Knowledge<L, const M: usize> {
    rows: [[L; M]; M],
    sides: [L; M],
    weights: [L; M],
}

/// The root of the covariance of `(f, Df, ...)` after a unit step.
fn unit_root<const M: usize>() -> [[f64; M]; M] {
    let (_, noise) = Polynomial::new(M, 1.0).transition(1.0);
    let root = noise.cholesky().expect("it is a covariance").unpack();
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

impl<L: Lanes, const M: usize> Knowledge<L, M> {
    /// After the first point.
    #[inline(always)]
    fn first(point: &Point, phi: L, slope_weight: L) -> Self {
        let (zero, one) = (phi.splat(0.0), phi.splat(1.0));
        let mut known = Self {
            rows: [[zero; M]; M],
            sides: [zero; M],
            weights: [slope_weight; M],
        };
        known.sides[0] = phi.splat(point.y);
        known.weights[0] = phi.splat(point.root * point.root) * one.minus(phi, phi);
        known
    }

    /// Takes in `now`, and gives its term of the sum of squares.
    #[inline(always)]
    fn advance<const N: usize>(
        &mut self,
        (before, now): (&Point, &Point),
        back: &[[f64; N]; M],
        (phi, variance): (L, L),
        determinant: &mut LogProduct<L>,
    ) -> L {
        let (zero, one) = (phi.splat(0.0), phi.splat(1.0));
        // The rows are the observation, what was known, and the prior of eta.
        let (mut rows, mut weights) = ([[zero; N]; N], [one; N]);
        let carried = phi * phi.splat(before.root);
        for k in 0..N - 1 {
            let own = phi.splat(if k == M { now.root } else { 0.0 });
            rows[0][k] = own.minus(carried, phi.splat(back[0][k]));
        }
        rows[0][N - 1] = phi
            .splat(now.root * now.y)
            .minus(carried, phi.splat(before.y));
        let precision = one / variance;
        for i in 0..M {
            for k in 0..N - 1 {
                let mut sum = phi.splat(back[i][k]);
                for (&entry, back) in self.rows[i].iter().zip(back).skip(i + 1) {
                    sum = sum.plus(entry, phi.splat(back[k]));
                }
                rows[1 + i][k] = sum;
            }
            (rows[1 + i][N - 1], weights[1 + i]) = (self.sides[i], self.weights[i]);
            (rows[1 + M + i][i], weights[1 + M + i]) = (one, precision);
        }
        let mut squares = zero;
        unrolled::<N>(
            #[inline(always)]
            |j| {
                let (reached, mut weighted, mut pivot) = (N.min(M + 2 + j), [zero; N], zero);
                for i in 0..reached {
                    weighted[i] = weights[i] * rows[i][j];
                    pivot = pivot.plus(weighted[i], rows[i][j]);
                }
                let inverse = one / pivot;
                unrolled::<N>(
                    #[inline(always)]
                    |k| {
                        if k <= j {
                            return;
                        }
                        let mut share = zero;
                        for i in 0..reached {
                            share = share.plus(weighted[i], rows[i][k]);
                        }
                        share = share * inverse;
                        for row in &mut rows[..reached] {
                            row[k] = row[k].minus(share, row[j]);
                        }
                        match j.checked_sub(M) {
                            Some(state) if k == N - 1 => self.sides[state] = share,
                            Some(state) => self.rows[state][k - M] = share,
                            None => {}
                        }
                    },
                );
                match j.checked_sub(M) {
                    _ if j == N - 1 => squares = pivot,
                    Some(state) => self.weights[state] = pivot,
                    None => determinant.mantissa = determinant.mantissa * (pivot * variance),
                }
            },
        );
        determinant.normalise();
        squares
    }
}

/// Adds to `all` the parts for as many `settings` as there are lanes.
#[inline(always)]
fn pass<L: Lanes, const M: usize, const N: usize>(
    series: &Series,
    settings: &[Setting],
    root: &[[f64; M]; M],
    zero: L,
    all: &mut Vec<Parts>,
) {
    let setting = |lane: usize| &settings[lane.min(settings.len() - 1)];
    let phi = zero.gather(|lane| setting(lane).phi);
    let slope_weight = |own: &Setting| own.slope.map(|slope| slope.max(NOTHING).recip());
    let slope_weights = zero.gather(|lane| slope_weight(setting(lane)).unwrap_or(NOTHING));
    let variance_in = |window: u32| zero.gather(|lane| setting(lane).variance_in(window));
    let (mut window, mut q) = (0, variance_in(0));
    let (mut rss, mut determinant) = (zero, LogProduct::new(zero.splat(1.0)));
    for run in &series.runs {
        let points = &series.points[run.clone()];
        let mut known = Knowledge::<L, M>::first(&points[0], phi, slope_weights);
        for pair in points.windows(2) {
            let (now, gap) = (&pair[1], pair[1].x - pair[0].x);
            if now.window != window {
                (window, q) = (now.window, variance_in(now.window));
            }
            let variance = zero.splat(NOTHING).plus(q, zero.splat(gap * now.roughness));
            let back = step_back::<M, N>(gap, root);
            rss = rss + known.advance((&pair[0], now), &back, (phi, variance), &mut determinant);
        }
        for weight in known.weights {
            determinant.mantissa = determinant.mantissa * weight;
            determinant.normalise();
        }
    }
    for (lane, own) in settings.iter().enumerate() {
        let prior = slope_weight(own).unwrap_or(1.0) * (1.0 - own.phi * own.phi);
        all.push(Parts {
            log_determinant: determinant.ln(lane) - series.runs.len() as f64 * prior.ln(),
            rss: rss.lane(lane),
        });
    }
}
