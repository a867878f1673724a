//! The residual covariance `R`, as the row operation that makes residuals independent:
//!
//! ```text
//! whitened_i = own_i e_i + carried_i e_previous(i) = (p_i e_i - rho_i p_prev e_prev) / sqrt(1 - rho_i^2)
//! ```
//!
//! with `p_i` the root of a row's precision and `rho_i = phi^lag_i`. On a grid a row carries three.

use super::band::{linked_pieces, Band};
use super::Residual;
use crate::linalg::vector::add_multiple;
use crate::mixed::design::columns::{Design, Scaling};
use crate::mixed::design::rows::Rows;

/// A triangular row operation `W`, or a derivative of one. `own` is empty for the identity, and
/// `carried` has the entries of each link to another row.
#[derive(Clone)]
pub struct Whitening<'a> {
    residual: &'a Residual<'a>,
    own: Vec<f64>,
    carried: Vec<Vec<f64>>,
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
        Self::of_precisions(
            residual,
            (0..nrows).map(precision).collect(),
            parameters,
            None,
        )
    }

    /// From the `p_i`. With `moving` it is the derivative by that correlation.
    fn of_precisions(
        residual: &'a Residual<'a>,
        mut own: Vec<f64>,
        parameters: &[f64],
        moving: Option<usize>,
    ) -> Self {
        let mut carried = Vec::new();
        if let Some(ar) = &residual.autoregression {
            carried = ar.coefficients(parameters, moving);
            let first = carried.remove(0);
            for (values, source) in carried.iter_mut().zip(&ar.sources) {
                values
                    .iter_mut()
                    .zip(source)
                    .for_each(|(value, &row)| *value *= own[row as usize]);
            }
            own.iter_mut()
                .zip(first)
                .for_each(|(own, value)| *own *= value);
        }
        Self {
            residual,
            own,
            carried,
        }
    }

    /// The `p_i`.
    fn roots_of_precisions(&self, parameters: &[f64]) -> Vec<f64> {
        let mut roots = self.own.clone();
        if let Some(ar) = &self.residual.autoregression {
            for direction in 0..ar.direction_count() {
                let steps = roots.iter_mut().zip(ar.steps(parameters, direction));
                steps.for_each(|(root, step)| *root /= step.1);
            }
        }
        roots
    }

    /// The derivative with respect to one parameter.
    pub fn derivative(&self, parameters: &[f64], index: usize) -> Self {
        if index < self.residual.correlation_count() {
            let roots = self.roots_of_precisions(parameters);
            return Self::of_precisions(self.residual, roots, parameters, Some(index));
        }
        let mut slope = self.clone();
        let member = |row: usize| f64::from(self.residual.variance_parameter(row) == Some(index));
        slope
            .own
            .iter_mut()
            .enumerate()
            .for_each(|(row, own)| *own *= -member(row));
        for (values, source) in slope.carried.iter_mut().zip(self.residual.sources()) {
            values
                .iter_mut()
                .zip(source)
                .for_each(|(value, &row)| *value *= -member(row as usize));
        }
        slope
    }

    /// `log det R`.
    pub fn log_determinant(&self) -> f64 {
        let product = |few: &[f64]| few.iter().product::<f64>().ln();
        let part = |many: &[f64]| match product(many) {
            whole if whole.abs() < 300.0 => whole,
            _ => many.chunks(4).map(product).sum(),
        };
        -2.0 * self.own.chunks(16).map(part).sum::<f64>()
    }

    /// The whitened rows of the data and the response.
    pub fn rows<'b>(&'b self, design: &'b Design<'b>, response: (&'b [f64], Scaling)) -> Rows<'b> {
        let mut pieces = linked_pieces(design);
        pieces.truncate(1 + self.carried.len());
        for (piece, scale) in pieces.iter_mut().zip(self.by_link()) {
            piece.scale = (!scale.is_empty()).then_some(scale);
            piece.response = Some(response);
        }
        Rows::new(design, design.spec.frame.nrows, pieces).direct()
    }

    fn by_link(&self) -> impl Iterator<Item = &Vec<f64>> {
        std::iter::once(&self.own).chain(&self.carried)
    }

    /// (row, a row before it, carried).
    fn links(&self) -> impl Iterator<Item = (usize, usize, f64)> + '_ {
        let all = self.residual.sources().iter().zip(&self.carried);
        let links = all.flat_map(|(source, values)| source.iter().zip(values).enumerate());
        links.map(|(row, (&before, &carried))| (row, before as usize, carried))
    }

    /// (a row before it, carried) for one row.
    #[inline(always)]
    fn links_of(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + '_ {
        let all = self.residual.sources().iter().zip(&self.carried);
        all.map(move |(source, values)| (source[row] as usize, values[row]))
    }

    /// The row that `link` leads to.
    #[inline(always)]
    fn source(&self, link: usize, row: usize) -> usize {
        link.checked_sub(1)
            .map_or(row, |link| self.residual.sources()[link][row] as usize)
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
        let size = rows.len().max(1);
        for (values, out) in values.chunks(size).zip(out.chunks_mut(size)) {
            for (i, &row) in rows.iter().enumerate() {
                out[i] = self.own.get(row).unwrap_or(&1.0) * values[i];
                for (before, carried) in self.links_of(row).filter(|link| link.1 != 0.0) {
                    out[i] += carried * place[before].map_or(f64::NAN, |j| values[j]);
                }
            }
        }
    }

    /// Of the whitened differences between `y` and `fitted`.
    pub fn sum_of_squares(&self, y: &[f64], fitted: &[f64]) -> f64 {
        let square = |row: usize| {
            let own = self.own.get(row).unwrap_or(&1.0) * (y[row] - fitted[row]);
            let carried: f64 = self
                .links_of(row)
                .map(|(i, carried)| carried * (y[i] - fitted[i]))
                .sum();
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
            let known: f64 = self
                .links_of(row)
                .map(|(i, carried)| carried * vector[i])
                .sum();
            vector[row] = (vector[row] - known) / self.own[row];
        }
    }

    pub fn solve_transposed(&self, vector: &mut [f64]) {
        let Some(ar) = &self.residual.autoregression else {
            return self.solve(vector);
        };
        for row in ar.order.iter().rev().map(|&row| row as usize) {
            // The next row need not wait for a division.
            let (value, inverse) = (vector[row], self.own[row].recip());
            vector[row] = value * inverse;
            self.links_of(row)
                .for_each(|(i, carried)| vector[i] -= carried * inverse * value);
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
        self.carried.resize(other.carried.len(), Vec::new());
        for (sum, part) in std::iter::once(&mut self.own)
            .chain(&mut self.carried)
            .zip(other.by_link())
        {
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

    /// Calls `visit` with (a row, a link, the terms of `self M other'` in that row and that link).
    #[inline(always)]
    fn for_terms(&self, band: &Band, other: &Self, mut visit: impl FnMut(usize, usize, f64)) {
        for (one, left) in self.by_link().enumerate() {
            for (two, right) in other.by_link().enumerate() {
                let (form, shared) = band.between(one, two);
                for (row, (a, b)) in left.iter().zip(right).enumerate() {
                    visit(row, one, a * b * form[self.source(shared, row)]);
                }
            }
        }
    }

    /// `tr(self M other')`.
    pub fn trace(&self, band: &Band, other: &Self) -> f64 {
        let mut sum = 0.0;
        self.for_terms(band, other, |_, _, term| sum += term);
        sum
    }

    /// The diagonal of `M W'W`.
    pub fn weighted_diagonal(&self, band: &Band) -> Vec<f64> {
        if self.carried.is_empty() {
            return self.scaled(&self.scaled(&band.forms[0]));
        }
        let mut diagonal = vec![0.0; self.own.len()];
        self.for_terms(band, self, |row, link, term| {
            diagonal[self.source(link, row)] += term
        });
        diagonal
    }

    /// The diagonal of `W M W'`.
    pub fn whitened_diagonal(&self, band: &Band) -> Vec<f64> {
        let mut diagonal = vec![0.0; self.own.len()];
        self.for_terms(band, self, |row, _, term| diagonal[row] += term);
        diagonal
    }

    /// The diagonal of `R^-1`.
    pub fn precisions(&self, nrows: usize) -> Vec<f64> {
        let mut diagonal = self.scaled(&self.scaled(&vec![1.0; nrows]));
        self.links()
            .for_each(|(_, before, carried)| diagonal[before] += carried * carried);
        diagonal
    }

    /// Of `R` itself.
    pub fn covariance(&self, parameters: &[f64]) -> Band {
        let roots = self.roots_of_precisions(parameters);
        let form = |&(one, other): &(usize, usize)| {
            let entry = |row| 1.0 / (roots[self.source(one, row)] * roots[self.source(other, row)]);
            let mut form: Vec<f64> = (0..roots.len()).map(entry).collect();
            if let Some(ar) = &self.residual.autoregression {
                for direction in (0..ar.direction_count()).filter(|k| (one | other) >> k & 1 == 1) {
                    let steps = form.iter_mut().zip(ar.steps(parameters, direction));
                    steps.for_each(|(entry, step)| *entry *= step.0);
                }
            }
            form
        };
        Band {
            forms: Band::pairs(1 + self.carried.len())
                .iter()
                .map(form)
                .collect(),
        }
    }
}
