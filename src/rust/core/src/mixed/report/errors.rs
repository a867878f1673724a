//! The leverages of the mean, and whitened residuals, where the errors may include a latent process.

use super::shaped::keep_leverages_to_face;
use crate::error::{Error, Result};
use crate::linalg::multifrontal::SquareRoot;
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::add_multiple;
use crate::mixed::design::forms::CovarianceRoot;
use crate::mixed::design::relation::Process;
use crate::mixed::design::rows::{Piece, Rows};
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::model::prior::Law;
use std::f64::consts::FRAC_2_PI;

/// The spacing of the quadrature in `log t`, and how far it reaches past the spectrum.
const SPACING: f64 = 0.6;
const MARGIN: f64 = 5.0;

/// The diagonal of the hat matrix of the mean, which leaves any process out.
pub fn leverages(at: &Evaluation) -> Result<Vec<f64>> {
    let mut leverages = plain_leverages(at)?;
    keep_leverages_to_face(at, &mut leverages)?;
    Ok(leverages)
}

fn plain_leverages(at: &Evaluation) -> Result<Vec<f64>> {
    if at.model.process().is_none() {
        return at.leverages();
    }
    let (model, whole) = (at.model, &at.model.design.spec.frame);
    let mut mean = whole.clone();
    mean.groups.pop();
    let rows = Rows::new(
        model.design,
        whole.nrows,
        vec![Piece::plain(&mean), Piece::plain(whole)],
    );
    let (mut roots, mut forms) = (
        CovarianceRoot::for_each_front(&model.layout),
        vec![0.0; rows.len],
    );
    at.add_covariances((&model.layout, &model.map), 1.0, &mut roots)?;
    model
        .layout
        .bilinear_forms(&rows, &roots, &mut [((0..1, 1..2), &mut forms[..])])?;
    Ok(at.data.whitening.times(&at.data.whitening.times(&forms)))
}

/// Errors of variance one: row `i` is the process at `cells[i]`, with the share `shares[i]` of that
/// variance, plus independent noise.
pub struct NoisyProcess<'a> {
    pub process: Process,
    pub parameters: &'a [f64],
    pub cells: Vec<usize>,
    pub shares: &'a [f64],
}

impl NoisyProcess<'_> {
    /// `(V + ridge I)^-1` times each column of `values`.
    fn solve(&self, precision: &SparseRows, ridge: f64, values: &[f64]) -> Result<Vec<f64>> {
        let (size, noise) = (precision.ncols(), |row: usize| {
            1.0 - self.shares[row] + ridge
        });
        let (mut added, mut system) = (vec![0.0; size], SparseRows::new(size));
        let rows = || self.cells.iter().copied().enumerate();
        rows().for_each(|(row, cell)| added[cell] += self.shares[row] / noise(row));
        for (i, added) in added.into_iter().enumerate() {
            system.push_row(
                precision
                    .row(i)
                    .map(|(j, value)| (j, if i == j { value + added } else { value })),
            );
        }
        let root = SquareRoot::of_products(&system)?
            .ok_or_else(|| Error::Numerical("The correlation of the errors is singular.".into()))?;
        let mut out = Vec::new();
        for column in values.chunks(self.cells.len()) {
            let mut field = vec![0.0; size];
            rows().for_each(|(row, cell)| {
                field[cell] += self.shares[row].sqrt() * column[row] / noise(row)
            });
            root.solve(&mut field, true);
            root.solve(&mut field, false);
            out.extend(rows().map(|(row, cell)| {
                (column[row] - self.shares[row].sqrt() * field[cell]) / noise(row)
            }));
        }
        Ok(out)
    }

    /// Adds to `out` the columns of `values` times `V^-1/2 = 2 / pi int (V + t^2)^-1 dt`. Unlike a
    /// triangular root, that needs only sparse factors. The trapezoid rule in `log t` has six digits.
    pub fn whiten(&self, values: &[f64], out: &mut [f64]) -> Result<()> {
        let root = self.process.root(self.parameters)?;
        let precision = root.products()?;
        let sum = |row| {
            precision
                .values(row)
                .iter()
                .map(|value| value.abs())
                .sum::<f64>()
        };
        let stiffest = (0..precision.nrows()).map(sum).fold(1.0, f64::max);
        let (low, high) = (
            -0.5 * stiffest.ln() - MARGIN,
            0.5 * (self.cells.len() as f64).ln() + MARGIN,
        );
        let last = ((high - low) / SPACING).ceil() as usize;
        for step in 0..=last {
            let t = (low + SPACING * step as f64).exp();
            // Past each end the terms fall geometrically.
            let tail = if step % last == 0 {
                -1.0 / (-SPACING).exp_m1()
            } else {
                1.0
            };
            add_multiple(
                out,
                FRAC_2_PI * SPACING * t * tail,
                &self.solve(precision, t * t, values)?,
            );
        }
        Ok(())
    }
}
