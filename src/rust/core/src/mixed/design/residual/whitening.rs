//! The residual covariance `R`, as the row operation that makes residuals independent:
//!
//! ```text
//! whitened_i = own_i e_i + carried_i e_previous(i) = (p_i e_i - rho_i p_prev e_prev) / sqrt(1 - rho_i^2)
//! ```
//!
//! with `p_i` the root of a row's precision and `rho_i = phi^lag_i`.

use super::Residual;
use crate::error::Result;
use crate::linalg::vector::add_multiple;
use crate::mixed::design::columns::{Design, Scaling};
use crate::mixed::design::forms::CovarianceRoot;
use crate::mixed::design::layout::Layout;
use crate::mixed::design::rows::{Piece, Rows};

/// The entries of a symmetric n by n matrix that a whitening links: the diagonal, and those between
/// each row and the one before it.
pub struct Band {
    own: Vec<f64>,
    lagged: Vec<f64>,
}

impl Band {
    /// Of `A S A'`, for the rows `A` of the data and a covariance `S` of the raw coefficients.
    pub fn of_rows(design: &Design, layout: &Layout, roots: &[CovarianceRoot]) -> Result<Self> {
        let (pieces, nrows) = (lagged_pieces(design), design.spec.frame.nrows);
        let count = pieces.len();
        let (mut own, mut lagged) = (vec![0.0; nrows], vec![0.0; nrows * (count - 1)]);
        let mut forms = [
            ((0..1, 0..1), &mut own[..]),
            ((0..1, 1..2), &mut lagged[..]),
        ];
        layout.bilinear_forms(
            &Rows::new(design, nrows, pieces),
            roots,
            &mut forms[..count],
        )?;
        Ok(Self { own, lagged })
    }
}

/// A bidiagonal row operation `W`, or a derivative of one. `own` is empty for the identity, and
/// `carried` without autoregression.
#[derive(Clone)]
pub struct Whitening<'a> {
    residual: &'a Residual<'a>,
    own: Vec<f64>,
    carried: Vec<f64>,
}

impl<'a> Whitening<'a> {
    pub fn identity(residual: &'a Residual<'a>) -> Self {
        Self {
            residual,
            own: Vec::new(),
            carried: Vec::new(),
        }
    }

    pub fn new(design: &'a Design<'a>, weights: Option<&[f64]>, parameters: &[f64]) -> Self {
        Self::of_rows(
            &design.spec.residual,
            design.spec.frame.nrows,
            weights,
            parameters,
        )
    }

    pub fn of_rows(
        residual: &'a Residual<'a>,
        nrows: usize,
        weights: Option<&[f64]>,
        parameters: &[f64],
    ) -> Self {
        if parameters.is_empty() && weights.is_none() {
            return Self::identity(residual);
        }
        let inverse_sd: Vec<f64> = parameters.iter().map(|x| (-x).exp()).collect();
        let precision = |row: usize| {
            let weight = weights.map_or(1.0, |weights| weights[row].sqrt());
            weight
                * residual
                    .variance_parameter(row)
                    .map_or(1.0, |index| inverse_sd[index])
        };
        let mut own: Vec<f64> = (0..nrows).map(precision).collect();
        let mut carried = Vec::new();
        if let Some(ar) = &residual.autoregression {
            carried.extend(ar.previous.iter().map(|&before| own[before as usize]));
            for (row, (rho, fresh, _)) in ar.by_row(parameters[0]).enumerate() {
                let scale = 1.0 / fresh.sqrt();
                own[row] *= scale;
                carried[row] *= -rho * scale;
            }
        }
        Self {
            residual,
            own,
            carried,
        }
    }

    /// The derivative with respect to one parameter.
    pub fn derivative(&self, parameters: &[f64], index: usize) -> Self {
        let (mut own, mut carried) = (self.own.clone(), self.carried.clone());
        let member = |row: usize| f64::from(self.residual.variance_parameter(row) == Some(index));
        match &self.residual.autoregression {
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
        Self {
            residual: self.residual,
            own,
            carried,
        }
    }

    /// `log det R`.
    pub fn log_determinant(&self) -> f64 {
        let product = |few: &[f64]| few.iter().product::<f64>().ln();
        -2.0 * self.own.chunks(4).map(product).sum::<f64>()
    }

    /// The whitened rows of the data and the response.
    pub fn rows<'b>(&'b self, design: &'b Design<'b>, response: (&'b [f64], Scaling)) -> Rows<'b> {
        let mut pieces = lagged_pieces(design);
        pieces.truncate(1 + usize::from(!self.carried.is_empty()));
        for (piece, scale) in pieces.iter_mut().zip([&self.own, &self.carried]) {
            piece.scale = (!scale.is_empty()).then_some(scale);
            piece.response = Some(response);
        }
        Rows::new(design, design.spec.frame.nrows, pieces).direct()
    }

    /// (row, the row before it, carried).
    fn links(&self) -> impl Iterator<Item = (usize, usize, f64)> + '_ {
        let previous = self
            .residual
            .autoregression
            .iter()
            .flat_map(|ar| &ar.previous);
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

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        let mut out = self.scaled(vector);
        self.links()
            .for_each(|(row, before, carried)| out[row] += carried * vector[before]);
        out
    }

    /// `times` for each column of `values`, which has only these `rows`. A row that needs one that
    /// is not among them gives NaN.
    pub fn times_within(&self, rows: &[usize], values: &[f64], out: &mut [f64]) {
        let mut place = vec![
            None;
            rows.iter()
                .max()
                .map_or(0, |last| last + 1)
                .max(self.own.len())
        ];
        rows.iter()
            .enumerate()
            .for_each(|(i, &row)| place[row] = Some(i));
        let previous = self.residual.autoregression.as_ref().map(|ar| &ar.previous);
        let size = rows.len().max(1);
        for (values, out) in values.chunks(size).zip(out.chunks_mut(size)) {
            for (i, &row) in rows.iter().enumerate() {
                out[i] = self.own.get(row).unwrap_or(&1.0) * values[i];
                if let Some(previous) = previous.filter(|_| self.carried[row] != 0.0) {
                    let before = place[previous[row] as usize].map_or(f64::NAN, |j| values[j]);
                    out[i] += self.carried[row] * before;
                }
            }
        }
    }

    /// Of the whitened differences between `y` and `fitted`.
    pub fn sum_of_squares(&self, y: &[f64], fitted: &[f64]) -> f64 {
        let before = |row: usize| {
            self.residual
                .autoregression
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

    pub fn transpose_times(&self, vector: &[f64]) -> Vec<f64> {
        let mut out = self.scaled(vector);
        self.links()
            .for_each(|(row, before, carried)| out[before] += carried * vector[row]);
        out
    }

    /// Overwrites independent noise with noise of covariance `R`.
    pub fn solve(&self, vector: &mut [f64]) {
        let Some(ar) = &self.residual.autoregression else {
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

    pub fn solve_transposed(&self, vector: &mut [f64]) {
        let Some(ar) = &self.residual.autoregression else {
            return self.solve(vector);
        };
        for row in ar.order.iter().rev().map(|&row| row as usize) {
            vector[row] /= self.own[row];
            vector[ar.previous[row] as usize] -= self.carried[row] * vector[row];
        }
    }

    /// Whether it only scales rows, and none by over a hundred times another.
    pub fn is_even(&self) -> bool {
        let (low, high) = self
            .own
            .iter()
            .fold((f64::MAX, 0.0), |(low, high), &w| (w.min(low), w.max(high)));
        self.residual.parameter_count() == 0 && high <= 100.0 * low
    }

    /// `self + weight * other`, for derivatives. The identity stands for an empty sum.
    pub fn plus(mut self, weight: f64, other: &Self) -> Self {
        for (sum, part) in [
            (&mut self.own, &other.own),
            (&mut self.carried, &other.carried),
        ] {
            sum.resize(part.len(), 0.0);
            add_multiple(sum, weight, part);
        }
        self
    }

    /// The diagonal of `K = dW W^-1`, which is triangular.
    pub fn relative_diagonal(&self, slope: &Self) -> Vec<f64> {
        slope
            .own
            .iter()
            .zip(&self.own)
            .map(|(a, b)| a / b)
            .collect()
    }

    /// `(K + K') W v`.
    pub fn symmetrised(&self, slope: &Self, vector: &[f64]) -> Vec<f64> {
        let mut out = slope.transpose_times(&self.times(vector));
        self.solve_transposed(&mut out);
        add_multiple(&mut out, 1.0, &slope.times(vector));
        out
    }

    /// `tr(self M other')`.
    pub fn trace(&self, band: &Band, other: &Self) -> f64 {
        let diagonal = self.own.iter().zip(&other.own).zip(&band.own);
        let linked = self.links().map(|(row, before, carried)| {
            let cross = self.own[row] * other.carried[row] + carried * other.own[row];
            cross * band.lagged[row] + carried * other.carried[row] * band.own[before]
        });
        diagonal.map(|((a, b), m)| a * b * m).chain(linked).sum()
    }

    /// The diagonal of `M W'W`.
    pub fn weighted_diagonal(&self, band: &Band) -> Vec<f64> {
        let mut diagonal = self.scaled(&self.scaled(&band.own));
        for (row, before, carried) in self.links() {
            let shared = self.own[row] * carried * band.lagged[row];
            diagonal[row] += shared;
            diagonal[before] += shared + carried * carried * band.own[before];
        }
        diagonal
    }

    /// The diagonal of `R^-1`.
    pub fn precisions(&self, nrows: usize) -> Vec<f64> {
        self.weighted_diagonal(&Band {
            own: vec![1.0; nrows],
            lagged: vec![0.0; self.carried.len()],
        })
    }

    /// Of `R` itself.
    pub fn covariance(&self) -> Band {
        let mut own: Vec<f64> = self.own.iter().map(|own| own.powi(-2)).collect();
        let mut lagged = vec![0.0; self.carried.len()];
        if let Some(ar) = &self.residual.autoregression {
            for row in ar.order.iter().map(|&row| row as usize) {
                let slope = -self.carried[row] / self.own[row];
                lagged[row] = slope * own[ar.previous[row] as usize];
                own[row] += slope * lagged[row];
            }
        }
        Band { own, lagged }
    }
}

/// Each row and, under autoregression, the row before it.
fn lagged_pieces<'a>(design: &'a Design<'a>) -> Vec<Piece<'a>> {
    let spec = &design.spec;
    let before = spec.residual.autoregression.iter().map(|ar| Piece {
        source: Some(&ar.previous),
        ..Piece::plain(&spec.frame)
    });
    std::iter::once(Piece::plain(&spec.frame))
        .chain(before)
        .collect()
}
