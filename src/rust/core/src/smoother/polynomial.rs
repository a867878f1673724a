//! The polynomial spline of order m as a linear system: D^m f is white noise.
//!
//! The state is f and its first m - 1 derivatives with respect to x times `scale`. The equation
//! of the state with k derivatives above it is Obreshkov's formula over the gap d,
//! sum_j c_j d^j ((-1)^j x'_j - x_j) = 0 with c_j = (2k - j)! k! / ((2k)! j! (k - j)!).
//! Its error is the kth Legendre coefficient of the noise, so the errors are independent, with
//! variances d^(2k + 1) k!^2 / ((2k)! (2k + 1)!).

use nalgebra::DMatrix;

pub const MAX_ORDER: usize = super::MAX_STATES;

pub fn factorial(n: usize) -> f64 {
    (2..=n).map(|k| k as f64).product()
}

pub struct Polynomial {
    pub order: usize,
    /// Multiplies every gap.
    pub scale: f64,
    /// c_j by k, then j.
    pub(super) coefficients: [[f64; MAX_ORDER]; MAX_ORDER],
    /// By k, for a unit gap.
    pub(super) variances: [f64; MAX_ORDER],
}

/// Every unit vector is a window on this.
static IMPULSE: [f64; 2 * MAX_ORDER] = {
    let mut values = [0.0; 2 * MAX_ORDER];
    values[MAX_ORDER] = 1.0;
    values
};

impl Polynomial {
    pub fn new(order: usize, scale: f64) -> Self {
        let mut coefficients = [[0.0; MAX_ORDER]; MAX_ORDER];
        let mut variances = [0.0; MAX_ORDER];
        for (k, row) in coefficients.iter_mut().enumerate().take(order) {
            let ratio = factorial(k) / factorial(2 * k);
            variances[k] = ratio * factorial(k) / factorial(2 * k + 1);
            for (j, value) in row.iter_mut().enumerate().take(k + 1) {
                *value = ratio * factorial(2 * k - j) / (factorial(j) * factorial(k - j));
            }
        }
        Self {
            order,
            scale,
            coefficients,
            variances,
        }
    }

    /// The vector that picks a derivative out of the state; zero from the order upwards.
    #[inline(always)]
    pub fn derivative(&self, deriv: usize) -> &'static [f64] {
        &IMPULSE[MAX_ORDER - deriv.min(MAX_ORDER)..][..self.order]
    }

    /// T and Q. A negative gap gives those of the process run backwards.
    pub fn transition(&self, gap: f64) -> (DMatrix<f64>, DMatrix<f64>) {
        let (m, gap) = (self.order, gap * self.scale);
        let taylor = |power: usize| gap.powi(power as i32) / factorial(power);
        (
            DMatrix::from_fn(m, m, |i, j| j.checked_sub(i).map_or(0.0, taylor)),
            DMatrix::from_fn(m, m, |i, j| {
                gap.abs() * taylor(m - 1 - i) * taylor(m - 1 - j) / (2 * m - 1 - i - j) as f64
            }),
        )
    }
}
