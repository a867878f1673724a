//! A differential operator `L = D^m + a[m-1] D^(m-1) + ... + a[0]`, and the process for which
//! `L f` is white noise.
//!
//! The state is `f` and its first `m - 1` derivatives with respect to x times `scale`. It obeys
//! `ds = M s dt + b dW`, where `M` is the companion matrix and `b` the last unit vector.

use super::{Flow, Transition, MAX_STATES};
use crate::error::{Error, Result};
use nalgebra::{DMatrix, DVector};
use std::f64::consts::TAU;

#[derive(Clone)]
pub struct Operator {
    pub coefficients: Vec<f64>,
    /// Set if `L` was built to annihilate harmonics of this period.
    pub period: Option<f64>,
}

impl Operator {
    pub fn new(coefficients: Vec<f64>, period: Option<f64>) -> Result<Self> {
        let order = coefficients.len();
        if !(1..=MAX_STATES).contains(&order) {
            return Err(Error::Limit(format!(
                "The operator has order {order}, but it must be between 1 and {MAX_STATES}."
            )));
        }
        Ok(Self {
            coefficients,
            period,
        })
    }

    /// `D^(trend + 1)` times `D^2 + (2 pi k / period)^2` for `k` from 1 to `count`.
    pub fn harmonics(period: f64, count: usize, trend: usize) -> Result<Self> {
        let mut polynomial = vec![0.0; trend + 1];
        polynomial.push(1.0);
        for k in 1..=count {
            let square = (TAU * k as f64 / period).powi(2);
            let mut raised = [&[0.0; 2], &polynomial[..]].concat();
            raised
                .iter_mut()
                .zip(&polynomial)
                .for_each(|(sum, term)| *sum += square * term);
            polynomial = raised;
        }
        polynomial.pop();
        if !polynomial
            .get(trend + 1)
            .is_none_or(|value| value.is_normal())
        {
            return Err(Error::input(
                "`period` is too long or too short for double precision.",
            ));
        }
        Self::new(polynomial, Some(period))
    }

    pub fn order(&self) -> usize {
        self.coefficients.len()
    }

    /// How many of `1, x, x^2, ...` it annihilates.
    pub fn polynomials(&self) -> usize {
        self.coefficients.iter().take_while(|&&a| a == 0.0).count()
    }

    /// The size of the largest root of the characteristic polynomial, to a small factor.
    pub fn rate(&self) -> f64 {
        let roots = self.coefficients.iter().rev().zip(1..);
        roots
            .map(|(a, k)| a.abs().powf(1.0 / f64::from(k)))
            .fold(0.0, f64::max)
    }
}

#[derive(Clone)]
pub struct Process {
    pub scale: f64,
    system: DMatrix<f64>,
    flow: Flow,
}

impl Process {
    pub fn new(operator: &Operator, scale: f64) -> Result<Self> {
        let m = operator.order();
        let system = DMatrix::from_fn(m, m, |i, j| match i + 1 == m {
            true => (j..m).fold(-operator.coefficients[j], |a, _| a / scale),
            false => f64::from(j == i + 1),
        });
        let forcing = DVector::from_fn(m, |i, _| f64::from(i + 1 == m));
        Ok(Self {
            scale,
            flow: Flow::new(&system, &forcing, 1.0)?,
            system,
        })
    }

    /// With a scale at which the states of what `L` annihilates over `range` are of like size.
    pub fn balanced(operator: &Operator, range: f64) -> Result<Self> {
        Self::new(operator, operator.rate().max(1.0 / range))
    }

    pub fn order(&self) -> usize {
        self.system.nrows()
    }

    /// Over a gap in the user's units.
    pub fn transition(&self, gap: f64) -> Result<Transition> {
        self.flow.transition(gap * self.scale)
    }

    /// As `Flow::transitions`, for gaps in the user's units.
    pub fn transitions(&self, gaps: impl Iterator<Item = f64>) -> Result<Vec<f64>> {
        self.flow
            .transitions(&gaps.map(|gap| gap * self.scale).collect::<Vec<_>>())
    }

    /// `(u, v)` such that a derivative of an L-spline, in scaled x, is `u's + v'r`. The costate `r`
    /// obeys `dr = -M'r dt` between knots and drives the state by `b b'r`.
    pub fn derivative(&self, deriv: usize) -> (DVector<f64>, DVector<f64>) {
        let m = self.order();
        let (mut state, mut costate) = (DVector::zeros(m), DVector::zeros(m));
        state[0] = 1.0;
        for _ in 0..deriv {
            costate = -&self.system * costate;
            costate[m - 1] += state[m - 1];
            state = self.system.tr_mul(&state);
        }
        (state, costate)
    }
}
