//! Posterior means, variances and covariances of linear functions of the effects, and leverages.
//!
//! Variances cost one selected inverse and one pass over the rows asked for.

use crate::error::Result;
use crate::linalg::multifrontal::Panel;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::forms::CovarianceRoot;
use crate::mixed::design::layout::Layout;
use crate::mixed::design::rows::Rows;
use crate::mixed::likelihood::equations::{Equations, Evaluation};
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_RESULTS};
use nalgebra::{DMatrix, DVector};

/// The rows to predict, and which terms they include.
pub struct Query<'a> {
    pub rows: &'a Rows<'a>,
    pub terms: &'a [bool],
}

impl Equations<'_> {
    fn included_columns(&self, query: &Query) -> Vec<bool> {
        let mut included = vec![true; self.model.ncols()];
        for (component, &wanted) in self.model.components.iter().zip(query.terms) {
            included[component.columns()].fill(wanted);
        }
        included
    }

    /// The rows as functionals of `(Lambda u, beta, y)`.
    pub fn query_functionals(&self, query: &Query) -> SparseRows {
        let (included, mut entries) = (self.included_columns(query), Vec::new());
        query.rows.for_each_entry(|row, raw, value| {
            let own = self.model.map.row(raw).filter(|entry| included[entry.0]);
            entries.extend(own.map(|(j, weight)| (row, j, value * weight)));
        });
        SparseRows::from_entries(query.rows.len, self.model.ncols(), entries)
    }

    fn query_coefficients(&self, at: &Evaluation, included: &[bool]) -> Vec<f64> {
        let mut effects = self.effects(at);
        effects
            .iter_mut()
            .zip(included)
            .for_each(|(effect, &wanted)| *effect *= f64::from(wanted));
        self.raw_coefficients(&effects)
    }

    /// Writes the means, and NaN where a row depends on an aliased fixed effect.
    pub fn mean(&self, at: &Evaluation, query: &Query, out: &mut [f64]) -> Result<()> {
        query.rows.times(
            &self.query_coefficients(at, &self.included_columns(query)),
            out,
        )?;
        if let Some(direction) = &self.model.fixed.blind_direction {
            let (mut sum, mut size) = (vec![0.0; out.len()], vec![0.0; out.len()]);
            query.rows.for_each_entry(|row, raw, value| {
                sum[row] += value * direction[raw];
                size[row] += direction[raw].abs() * value.abs().max(1e-6 * f64::from(value != 0.0));
            });
            let seen = out
                .iter_mut()
                .zip(sum.iter().zip(size))
                .filter(|(_, (sum, size))| sum.abs() > 1e-4 * size);
            seen.for_each(|(out, _)| *out = f64::NAN);
        }
        Ok(())
    }

    /// Adds `weight` times the covariance, over sigma^2, of the raw coefficients on each front of
    /// a layout. Only the `included` columns of the model count.
    pub fn add_covariances(
        &self,
        at: &Evaluation,
        (layout, included): (&Layout, &[bool]),
        weight: f64,
        roots: &mut [CovarianceRoot],
    ) -> Result<()> {
        let (model, parameters) = (self.model, &at.parameters);
        let assigned = model.assign(layout);

        let (mut place, mut half) = (vec![0; model.ncols()], Panel::default());
        let (mut multipliers, mut scaled, mut combined) = (Vec::new(), Vec::new(), Vec::new());
        at.factor.visit_inverse(&model.structure, |front, root| {
            let columns = &model.structure.fronts[front].columns;
            columns
                .iter()
                .enumerate()
                .for_each(|(index, &column)| place[column] = index);
            parameters.multipliers(model, front, &mut multipliers);
            scaled.resize(columns.len(), 0.0);
            let used = assigned[front]
                .iter()
                .filter(|&&raw| !layout.ranges[raw].is_empty());
            for &raw_front in used {
                let raw_columns = &layout.structure.fronts[raw_front].columns;
                half.reset(root.width());
                for &raw in raw_columns {
                    let mut row = vec![0.0; columns.len()];
                    model
                        .map
                        .row(raw)
                        .filter(|e| included[e.0])
                        .for_each(|(j, value)| row[place[j]] = value);
                    parameters.scale_row(model, front, &multipliers, &row, &mut scaled);
                    let first = scaled.iter().position(|&value| value != 0.0).unwrap_or(0);
                    let end = scaled
                        .iter()
                        .rposition(|&value| value != 0.0)
                        .map_or(0, |last| last + 1);
                    root.combine(first, &scaled[first..end], &mut combined);
                    half.push(0).copy_from_slice(&combined);
                }
                for j in 0..half.width() {
                    roots[raw_front].add(weight, (0..half.nrows()).map(|i| half.row(i)[j]));
                }
                roots[raw_front].narrow();
            }
        })
    }

    /// Writes the mean squared error about the means at `centre`, averaged over weighted values of
    /// the parameters. `layout` is that of the query, for which the model must have made room.
    pub fn variance(
        &self,
        centre: &Evaluation,
        mixture: impl Iterator<Item = Result<(f64, Evaluation)>>,
        (query, layout): (&Query, &Layout),
        out: &mut [f64],
    ) -> Result<()> {
        let included = self.included_columns(query);
        let middle = self.query_coefficients(centre, &included);
        let mut total = CovarianceRoot::for_each_front(layout);
        for member in mixture {
            let (weight, at) = member?;
            let mean = self.query_coefficients(&at, &included);
            if mean != middle {
                for (root, front) in total.iter_mut().zip(&layout.structure.fronts) {
                    root.add(
                        weight,
                        front.columns.iter().map(|&raw| mean[raw] - middle[raw]),
                    );
                }
            }
            self.add_covariances(
                &at,
                (layout, &included),
                weight * self.sigma(&at).powi(2),
                &mut total,
            )?;
        }
        layout.bilinear_forms(
            query.rows,
            &total,
            &mut [((0..usize::MAX, 0..usize::MAX), out)],
        )?;
        out.iter_mut()
            .for_each(|variance| *variance = variance.max(0.0));
        Ok(())
    }

    /// For a few rows, the matrix whose diagonal `variance` gives. Appends the variances under
    /// each member to `diagonals`.
    pub fn covariance(
        &self,
        centre: &Evaluation,
        mixture: impl Iterator<Item = Result<(f64, Evaluation)>>,
        query: &Query,
        diagonals: &mut Vec<f64>,
    ) -> Result<DMatrix<f64>> {
        require_memory(&[(query.rows.len, 32 * query.rows.len)], FEWER_RESULTS)?;
        let (functionals, count) = (self.query_functionals(query), query.rows.len);
        let means = |at: &Evaluation| DVector::from(functionals.times(&self.effects(at)));
        let (middle, mut total) = (means(centre), DMatrix::zeros(count, count));
        for member in mixture {
            let (weight, at) = member?;
            let (half, shift) = (self.half(&at, &functionals)?, means(&at) - &middle);
            let own = &half * half.transpose() * self.sigma(&at).powi(2);
            diagonals.extend(own.diagonal().iter());
            total += own * weight;
            total.ger(weight * self.scaling.spread.powi(2), &shift, &shift, 1.0);
        }
        Ok(total)
    }

    /// `F Lambda R^-1` without its columns of zeros, which are most of them if there are many levels.
    fn half(&self, at: &Evaluation, functionals: &SparseRows) -> Result<DMatrix<f64>> {
        let (model, count) = (self.model, functionals.nrows());
        let (mut place, mut values) = (vec![None; model.ncols()], Vec::new());
        for row in 0..count {
            check_interrupt()?;
            let mut dense = vec![0.0; model.ncols()];
            functionals.row(row).for_each(|(j, value)| dense[j] = value);
            let mut solved = at.parameters.times(model, dense, true);
            at.factor.solve_transposed(&model.structure, &mut solved);
            let new = solved
                .iter()
                .zip(&place)
                .filter(|entry| *entry.0 != 0.0 && entry.1.is_none());
            let size = values.len() + count * new.count();
            if size > values.capacity() {
                require_memory(&[(size, 32)], FEWER_RESULTS)?;
            }
            for (j, &value) in solved.iter().enumerate().filter(|entry| *entry.1 != 0.0) {
                let first = *place[j].get_or_insert_with(|| {
                    values.resize(values.len() + count, 0.0);
                    values.len() - count
                });
                values[first + row] = value;
            }
        }
        Ok(DMatrix::from_vec(
            count,
            values.len() / count.max(1),
            values,
        ))
    }

    /// The diagonal of the hat matrix `[Z X] C^-1 [Z X]' R^-1`.
    pub fn leverages(&self, at: &Evaluation) -> Result<Vec<f64>> {
        let (whitening, (own, lagged)) = (&at.data.whitening, self.row_forms(at)?);
        let mut leverages = own.clone();
        leverages
            .iter_mut()
            .zip(&whitening.own)
            .for_each(|(leverage, s)| *leverage *= s * s);
        for (row, before, carried) in whitening.links(&self.model.design.spec) {
            let shared = whitening.own[row] * carried * lagged[row];
            leverages[row] += shared;
            leverages[before] += shared + carried * carried * own[before];
        }
        Ok(leverages)
    }
}
