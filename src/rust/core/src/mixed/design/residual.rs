//! The residual covariance `R`, as the row operation that makes residuals independent:
//!
//! ```text
//! whitened_i = own_i e_i + carried_i e_previous(i) = (p_i e_i - rho_i p_prev e_prev) / sqrt(1 - rho_i^2)
//! ```
//!
//! with `p_i` the root of a row's precision and `rho_i = phi^lag_i`. The parameters are, in order,
//! a transform of `phi` and the log standard deviations of all levels but the first.

use super::columns::{Design, Scaling};
use super::rows::{Piece, Rows};
use super::spec::{Autoregression, Spec};

impl Autoregression<'_> {
    /// `phi` and its derivative: `tanh(x)` on a regular grid, otherwise `exp(-exp(-x))`.
    pub fn phi(&self, x: f64) -> (f64, f64) {
        let (rho, _, slope) = self.correlation(x, 1.0);
        (rho, slope)
    }

    /// The parameter at which a typical lag has the correlation `rho`.
    pub fn parameter_for(&self, rho: f64) -> f64 {
        if !self.regular {
            return -(-rho.abs().ln()).ln();
        }
        let lags = self.lag.iter().filter(|&&lag| lag > 0.0);
        let inverse = lags.clone().map(|lag| 1.0 / lag).sum::<f64>() / lags.count() as f64;
        rho.abs().powf(inverse).atanh().copysign(rho)
    }

    /// `rho`, `1 - rho^2`, and the derivative of `rho`.
    fn correlation(&self, x: f64, lag: f64) -> (f64, f64, f64) {
        if lag == 0.0 || x == f64::NEG_INFINITY {
            (0.0, 1.0, 0.0)
        } else if self.regular {
            let phi = x.tanh();
            let lower = phi.powf(lag - 1.0);
            let rho = lower * phi;
            (rho, 1.0 - rho * rho, lag * lower * (1.0 - phi * phi))
        } else {
            let decay = lag * (-x).exp();
            let rho = (-decay).exp();
            (rho, -(-2.0 * decay).exp_m1(), rho * decay)
        }
    }

    /// `correlation` for each row. Runs of equal lags share one evaluation.
    fn by_row(&self, x: f64) -> impl Iterator<Item = (f64, f64, f64)> + '_ {
        let (start, mut last) = (self.correlation(x, 0.0), (0.0, (0.0, 1.0, 0.0)));
        self.lag.iter().map(move |&lag| {
            if lag == 0.0 {
                return start;
            }
            if lag != last.0 {
                last = (lag, self.correlation(x, lag));
            }
            last.1
        })
    }
}

impl Spec<'_> {
    /// The range of each residual parameter, far wider than data can tell apart.
    pub fn residual_bounds(&self) -> Vec<(f64, f64)> {
        let correlation = self.autoregression.iter();
        let mut bounds: Vec<_> = correlation
            .map(|ar| {
                if ar.regular {
                    (-12.0, 12.0)
                } else {
                    (-30.0, 20.0)
                }
            })
            .collect();
        bounds.resize(
            bounds.len() + self.levels_of(self.variance_group) - 1,
            (-14.0, 14.0),
        );
        bounds
    }

    pub fn residual_start(&self) -> Vec<f64> {
        let mut start = vec![0.0; self.residual_bounds().len()];
        self.autoregression
            .as_ref()
            .inspect(|ar| start[0] = ar.parameter_for(0.3));
        start
    }

    /// The parameter of a row's residual variance; the first level has none.
    fn variance_parameter(&self, row: usize) -> Option<usize> {
        let level = self.frame.groups[self.variance_group?][row] as usize;
        Some(level.checked_sub(2)? + usize::from(self.autoregression.is_some()))
    }
}

/// A bidiagonal row operation. `own` is empty for the identity, `carried` without autoregression.
#[derive(Default)]
pub struct Whitening {
    pub own: Vec<f64>,
    pub carried: Vec<f64>,
}

impl Whitening {
    pub fn new(spec: &Spec, parameters: &[f64]) -> Self {
        if parameters.is_empty() && spec.weights.is_none() {
            return Self::default();
        }
        let inverse_sd: Vec<f64> = parameters.iter().map(|x| (-x).exp()).collect();
        let precision = |row: usize| {
            let weight = spec.weights.map_or(1.0, |weights| weights[row].sqrt());
            weight
                * spec
                    .variance_parameter(row)
                    .map_or(1.0, |index| inverse_sd[index])
        };
        let mut own: Vec<f64> = (0..spec.frame.nrows).map(precision).collect();
        let mut carried = Vec::new();
        if let Some(ar) = &spec.autoregression {
            carried.extend(ar.previous.iter().map(|&before| own[before as usize]));
            for (row, (rho, fresh, _)) in ar.by_row(parameters[0]).enumerate() {
                let scale = 1.0 / fresh.sqrt();
                own[row] *= scale;
                carried[row] *= -rho * scale;
            }
        }
        Self { own, carried }
    }

    /// The derivative with respect to one parameter.
    pub fn derivative(&self, spec: &Spec, parameters: &[f64], index: usize) -> Self {
        let (mut own, mut carried) = (self.own.clone(), self.carried.clone());
        let member = |row: usize| f64::from(spec.variance_parameter(row) == Some(index));
        match &spec.autoregression {
            Some(ar) if index == 0 => {
                let correlations: Vec<_> = ar.by_row(parameters[0]).collect();
                for (row, &(rho, fresh, slope)) in correlations.iter().enumerate() {
                    let before = ar.previous[row] as usize;
                    let precision = self.own[before] * correlations[before].1.sqrt();
                    own[row] *= rho * slope / fresh;
                    carried[row] = -precision * slope / (fresh * fresh.sqrt());
                }
            }
            ar => {
                own.iter_mut()
                    .enumerate()
                    .for_each(|(row, own)| *own *= -member(row));
                let previous = ar.iter().flat_map(|ar| &ar.previous);
                carried
                    .iter_mut()
                    .zip(previous)
                    .for_each(|(c, &row)| *c *= -member(row as usize));
            }
        }
        Self { own, carried }
    }

    /// `log det R`.
    pub fn log_determinant(&self) -> f64 {
        let product = |few: &[f64]| few.iter().product::<f64>().ln();
        -2.0 * self.own.chunks(4).map(product).sum::<f64>()
    }

    /// The whitened rows of the data and the response.
    pub fn rows<'a>(&'a self, design: &'a Design<'a>, response: (&'a [f64], Scaling)) -> Rows<'a> {
        let mut pieces = lagged_pieces(&design.spec);
        pieces.truncate(1 + usize::from(!self.carried.is_empty()));
        for (piece, scale) in pieces.iter_mut().zip([&self.own, &self.carried]) {
            piece.scale = (!scale.is_empty()).then_some(scale);
            piece.response = Some(response);
        }
        Rows::new(design, design.spec.frame.nrows, pieces).direct()
    }

    /// (row, the row before it, carried).
    pub fn links<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = (usize, usize, f64)> + 'a {
        let previous = spec.autoregression.iter().flat_map(|ar| &ar.previous);
        let links = previous.zip(&self.carried).enumerate();
        links.map(|(row, (&before, &carried))| (row, before as usize, carried))
    }

    fn scaled(&self, vector: &[f64]) -> Vec<f64> {
        let mut out = vector.to_vec();
        out.iter_mut()
            .zip(&self.own)
            .for_each(|(out, own)| *out *= own);
        out
    }

    pub fn times(&self, spec: &Spec, vector: &[f64]) -> Vec<f64> {
        let mut out = self.scaled(vector);
        self.links(spec)
            .for_each(|(row, before, carried)| out[row] += carried * vector[before]);
        out
    }

    /// Of the whitened differences between `y` and `fitted`.
    pub fn sum_of_squares(&self, spec: &Spec, y: &[f64], fitted: &[f64]) -> f64 {
        let before = |row: usize| {
            spec.autoregression
                .as_ref()
                .map(|ar| ar.previous[row] as usize)
        };
        let square = |row: usize| {
            let own = self.own.get(row).unwrap_or(&1.0) * (y[row] - fitted[row]);
            let carried = before(row).map_or(0.0, |i| self.carried[row] * (y[i] - fitted[i]));
            (own + carried).powi(2)
        };
        let part = |start: usize| (start..y.len().min(start + 256)).map(square).sum::<f64>();
        (0..y.len()).step_by(256).map(part).sum()
    }

    pub fn transpose_times(&self, spec: &Spec, vector: &[f64]) -> Vec<f64> {
        let mut out = self.scaled(vector);
        self.links(spec)
            .for_each(|(row, before, carried)| out[before] += carried * vector[row]);
        out
    }

    /// Overwrites independent noise with noise of covariance `R`.
    pub fn solve(&self, spec: &Spec, vector: &mut [f64]) {
        let Some(ar) = &spec.autoregression else {
            return vector
                .iter_mut()
                .zip(&self.own)
                .for_each(|(value, own)| *value /= own);
        };
        for row in ar.order.iter().map(|&row| row as usize) {
            let before = vector[ar.previous[row] as usize];
            vector[row] = (vector[row] - self.carried[row] * before) / self.own[row];
        }
    }

    pub fn solve_transposed(&self, spec: &Spec, vector: &mut [f64]) {
        let Some(ar) = &spec.autoregression else {
            return self.solve(spec, vector);
        };
        for row in ar.order.iter().rev().map(|&row| row as usize) {
            vector[row] /= self.own[row];
            vector[ar.previous[row] as usize] -= self.carried[row] * vector[row];
        }
    }
}

/// Each row and, under autoregression, the row before it.
pub fn lagged_pieces<'a>(spec: &'a Spec<'a>) -> Vec<Piece<'a>> {
    let before = spec.autoregression.iter().map(|ar| Piece {
        source: Some(&ar.previous),
        ..Piece::plain(&spec.frame)
    });
    std::iter::once(Piece::plain(&spec.frame))
        .chain(before)
        .collect()
}
