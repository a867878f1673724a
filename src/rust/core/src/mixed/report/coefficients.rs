//! The fixed effects as users see them.
//!
//! The equations use whichever penalised part keeps them sparse. The reported one is orthogonal to
//! the unpenalised part, and the difference, `null * centring * u`, moves to the fixed effects.

use crate::error::Result;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::spec::Term;
use crate::mixed::likelihood::equations::{Equations, Evaluation};
use crate::mixed::model::components::Component;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use crate::spline::curve::Curve;
use nalgebra::{DMatrix, DVectorView};

/// `left' right`, in pieces between which the user can interrupt.
pub fn cross_product(left: &DMatrix<f64>, right: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    const PIECE: usize = 64;
    let mut product = DMatrix::zeros(left.ncols(), right.ncols());
    for first in (0..left.ncols()).step_by(PIECE) {
        check_interrupt()?;
        let count = PIECE.min(left.ncols() - first);
        let piece = left.columns(first, count).transpose() * right;
        product.rows_mut(first, count).copy_from(&piece);
    }
    Ok(product)
}

impl Equations<'_> {
    /// Each level of each curve whose unpenalised part is fixed: its first column and raw column.
    fn fixed_curves(&self) -> impl Iterator<Item = (&Curve, usize, usize)> {
        let spec = &self.model.design.spec;
        let terms = spec.terms.iter().zip(&self.model.components);
        let curves = terms.filter_map(|(term, component)| match term {
            Term::Curve(term) if !term.random => Some((&spec.curves[term.curve].0, component)),
            _ => None,
        });
        curves.flat_map(|(curve, component): (&Curve, &Component)| {
            (0..component.levels).map(move |level| {
                let raw = component.raw_start + level * curve.basis.size();
                (curve, component.start + level * component.size, raw)
            })
        })
    }

    /// The raw coefficients of what the curves' `effects` hold of their unpenalised parts.
    pub fn unpenalised_share(&self, effects: &[f64]) -> Vec<f64> {
        let mut share = vec![0.0; self.model.design.ncols()];
        for (curve, start, raw) in self.fixed_curves() {
            let own = DVectorView::from(&effects[start..start + curve.map.ncols()]);
            let own = &curve.null * (&curve.centring * own);
            share[raw..raw + own.len()].copy_from_slice(own.as_slice());
        }
        share
    }

    fn project(&self, count: usize, entries: Vec<(usize, usize, f64)>) -> DMatrix<f64> {
        let model = self.model;
        let functions = SparseRows::from_entries(model.design.ncols(), count, entries);
        model
            .fixed
            .project(&model.layout.structure, &model.reference, &functions)
    }

    /// One value for each reported column, NaN where it is aliased.
    pub fn coefficients(&self, effects: &[f64]) -> Vec<f64> {
        let (model, fixed) = (self.model, &self.model.fixed);
        let share = self.unpenalised_share(effects).into_iter().enumerate();
        let share = self.project(1, share.map(|(raw, value)| (raw, 0, value)).collect());
        let own = effects[model.first_fixed()..].iter().zip(&share);
        let mut estimates: Vec<f64> = own.map(|(a, b)| (a + b) * self.scaling.spread).collect();
        for &(j, value) in fixed.constant.iter().flatten() {
            estimates[j] += value * self.scaling.centre;
        }
        fixed.report(&mut estimates);
        let mut all = vec![f64::NAN; model.design.spec.fixed.len()];
        fixed
            .kept
            .iter()
            .zip(estimates)
            .for_each(|(&j, estimate)| all[j] = estimate);
        all
    }

    /// Fails unless there is room for `copies` of `count` dense functionals.
    pub fn require_functionals(&self, count: usize, copies: usize) -> Result<()> {
        require_memory(&[(count * copies, 8 * self.model.ncols())], FEWER_EFFECTS)
    }

    /// The estimable fixed effects as functionals of `(Lambda u, beta, y)`, a column for each.
    /// With `reported` false they are the coefficients of the well-conditioned columns.
    pub fn coefficient_functionals(&self, reported: bool) -> DMatrix<f64> {
        let (model, rank) = (self.model, self.model.fixed.rank());
        let (mut entries, mut count) = (Vec::new(), 0);
        for (curve, _, raw) in self.fixed_curves() {
            for function in curve.null.column_iter() {
                entries.extend(
                    function
                        .iter()
                        .enumerate()
                        .map(|(i, &value)| (raw + i, count, value)),
                );
                count += 1;
            }
        }
        let (images, mut first) = (self.project(count, entries), 0);
        let mut functionals = DMatrix::zeros(rank, model.ncols());
        functionals
            .columns_mut(model.first_fixed(), rank)
            .fill_with_identity();
        for (curve, start, _) in self.fixed_curves() {
            let own = images.columns(first, curve.null.ncols()) * &curve.centring;
            functionals.columns_mut(start, own.ncols()).copy_from(&own);
            first += curve.null.ncols();
        }
        if reported {
            functionals
                .as_mut_slice()
                .chunks_mut(rank.max(1))
                .for_each(|column| model.fixed.report(column));
        }
        functionals.transpose()
    }

    /// The posterior covariance, over sigma^2, of functionals of `(Lambda u, beta, y)`.
    pub fn functional_covariance(
        &self,
        at: &Evaluation,
        mut functionals: DMatrix<f64>,
    ) -> Result<DMatrix<f64>> {
        for column in functionals.as_mut_slice().chunks_mut(self.model.ncols()) {
            check_interrupt()?;
            let mut half = at.parameters.times(self.model, column.to_vec(), true);
            at.factor.solve_transposed(&self.model.structure, &mut half);
            column.copy_from_slice(&half);
        }
        cross_product(&functionals, &functionals)
    }

    /// The covariance of the reported fixed effects, NaN where they are aliased.
    pub fn coefficient_covariance(&self, at: &Evaluation) -> Result<DMatrix<f64>> {
        let (kept, count) = (&self.model.fixed.kept, self.model.design.spec.fixed.len());
        self.require_functionals(kept.len(), 4)?;
        let covariance = self.functional_covariance(at, self.coefficient_functionals(true))?;
        let (mut all, variance) = (
            DMatrix::from_element(count, count, f64::NAN),
            self.sigma(at).powi(2),
        );
        for (j, &column) in kept.iter().enumerate() {
            kept.iter()
                .enumerate()
                .for_each(|(i, &row)| all[(row, column)] = variance * covariance[(i, j)]);
        }
        Ok(all)
    }
}
