//! The traces in the gradient, which are effective degrees of freedom, from the selected inverse.
//!
//! For the columns of one term, `edf = tr(A'A C^-1) = size - tr(D'D C^-1)`, with `A` the rows of
//! data. The second form is far cheaper, and exact for a term that is hardly shrunk. The first
//! keeps its digits for a term that is nearly zero, or whose penalty has very heavy rows.

use super::diagonal_blocks::DiagonalBlocks;
use super::evaluation::Evaluation;
use super::shapes::ShapeTraces;
use crate::error::Result;
use crate::linalg::panel::Panel;
use crate::linalg::vector::{add_multiple, dot};
use crate::mixed::model::parameters::Parameters;
use nalgebra::DMatrix;

/// The relative rounding error that a trace may have.
const ACCURATE: f64 = 1e-8;

#[derive(Clone)]
pub struct Traces {
    /// The effective degrees of freedom of each scale's columns, and of the whole model.
    pub edf: Vec<f64>,
    pub total_edf: f64,
    /// For each shape parameter `tr(P V_i)`, which is `tr((C^-1 - S^-1) dS)`. For the weight of a
    /// direction it is minus the degrees of freedom of that direction.
    pub shapes: Vec<f64>,
    /// For each factor, `sum Z' P Z Lambda` over its levels.
    pub unstructured: Vec<DMatrix<f64>>,
}

impl Traces {
    fn zero(parameters: &Parameters) -> Self {
        Self {
            edf: vec![0.0; parameters.scales.len()],
            total_edf: 0.0,
            shapes: Vec::new(),
            unstructured: parameters
                .factors
                .iter()
                .map(|factor| factor * 0.0)
                .collect(),
        }
    }
}

impl Evaluation<'_> {
    pub fn traces(&self) -> Result<Traces> {
        if self.squaring_error.is_some() && !self.is_well_seen()? {
            return self.traces_from_products();
        }
        let (model, parameters) = (self.model, &self.parameters);
        let (mut traces, errors) = match self.squaring_error {
            Some(error) => (
                self.traces_from_penalties()?,
                vec![error; model.scales.len()],
            ),
            None => self.traces_from_prior()?,
        };
        let mut doubtful = vec![false; errors.len()];
        for (k, edf) in traces.edf.iter_mut().enumerate() {
            if parameters.scales[k] == 0.0 {
                *edf = 0.0;
            } else {
                doubtful[k] = errors[k] > ACCURATE * *edf;
            }
        }
        // From I - var(u), which is Lambda' Z' P Z Lambda, unless it is nearly singular or the levels
        // are related.
        let mut singular = model
            .unstructured_components()
            .any(|own| own.relationship.is_some());
        let levels = model
            .unstructured_components()
            .map(|component| component.levels as f64);
        for ((trace, factor), levels) in traces
            .unstructured
            .iter_mut()
            .zip(&parameters.factors)
            .zip(levels)
        {
            let least = (1e-6 * levels).max(self.squaring_error.unwrap_or(0.0) / ACCURATE);
            let floor = DMatrix::identity(trace.nrows(), trace.ncols()) * least;
            singular |= (&*trace - floor).cholesky().is_none()
                || !factor.tr_solve_lower_triangular_mut(trace);
        }
        if singular || doubtful.contains(&true) {
            if self.squaring_error.is_some() {
                return self.traces_from_products();
            }
            let from_data = self.traces_from_data()?;
            (0..errors.len())
                .filter(|&k| doubtful[k])
                .for_each(|k| traces.edf[k] = from_data.edf[k]);
            return Ok(Traces {
                edf: traces.edf,
                shapes: traces.shapes,
                unstructured: if singular {
                    from_data.unstructured
                } else {
                    traces.unstructured
                },
                total_edf: from_data.total_edf,
            });
        }
        Ok(self.with_total(traces))
    }

    /// With a bound on each scale's rounding error. For a factor this gives `sum (I - var(u))`.
    fn traces_from_prior(&self) -> Result<(Traces, Vec<f64>)> {
        let model = self.model;
        let (mut traces, mut errors) = (
            Traces::zero(&self.parameters),
            vec![0.0; model.scales.len()],
        );
        let (mut image, mut sizes, mut shapes) = (Vec::new(), Vec::new(), ShapeTraces::new(self));
        let by_front = self.prior.by_front(&model.structure);
        self.factor.visit_inverse(&model.structure, |index, root| {
            let (front, prior) = (&model.structure.fronts[index], &by_front[index]);
            for &column in &front.columns[..front.pivots] {
                model
                    .scale_of(column)
                    .inspect(|&scale| traces.edf[scale] += 1.0);
            }
            sizes.clear();
            for row in 0..prior.nrows() {
                let Some(scale) = model.scale_of(front.columns[prior.columns(row)[0]]) else {
                    continue;
                };
                image.clear();
                image.resize(root.width(), 0.0);
                let mut size = 0.0;
                for (j, value) in prior.row(row) {
                    while sizes.len() <= j {
                        sizes.push(dot(root.row(sizes.len()), root.row(sizes.len())).sqrt());
                    }
                    size += value.abs() * sizes[j];
                    image
                        .iter_mut()
                        .zip(root.row(j))
                        .for_each(|(sum, entry)| *sum += value * entry);
                }
                traces.edf[scale] -= dot(&image, &image);
                errors[scale] += f64::EPSILON * (size + 1.0);
            }
            shapes.add_root(index, root);
            for &(start, factor) in model.unstructured[index]
                .iter()
                .filter(|run| run.0 < front.pivots)
            {
                let trace = &mut traces.unstructured[factor];
                for j in 0..trace.ncols() {
                    for i in 0..trace.nrows() {
                        trace[(i, j)] +=
                            f64::from(i == j) - dot(root.row(start + i), root.row(start + j));
                    }
                }
            }
        })?;
        traces.shapes = shapes.finish();
        Ok((traces, errors))
    }

    /// Whether the diagonal of the equations promises that the prior gives every trace its digits.
    fn is_well_seen(&self) -> Result<bool> {
        let (model, squares) = (self.model, self.data.squares()?);
        let least = 10.0 * self.squaring_error.unwrap_or(0.0) / ACCURATE;
        let seen = |columns: &mut dyn Iterator<Item = usize>, scale: f64| {
            let share =
                |j: usize| 1.0 / (1.0 + self.prior.squares[j] / (scale * scale * squares[j]));
            columns.map(share).sum::<f64>() > least
        };
        let mut scales = model.scales.iter().zip(&self.parameters.scales);
        let mut factors = model
            .unstructured_components()
            .zip(&self.parameters.factors);
        Ok(
            scales.all(|(own, &scale)| scale == 0.0 || seen(&mut own.columns.clone(), scale))
                && factors.all(|(own, factor)| {
                    let effect = |i: usize| own.columns().skip(i).step_by(own.size);
                    own.relationship.is_none()
                        && (0..own.size).all(|i| seen(&mut effect(i), factor[(i, i)]))
                }),
        )
    }

    /// As `traces_from_prior`, from the entries of the inverse.
    fn traces_from_penalties(&self) -> Result<Traces> {
        let (model, penalties) = (self.model, self.prior.products(&self.model.structure)?);
        self.summed_traces(
            || (),
            |_, index, covariance, traces| {
                let front = &model.structure.fronts[index];
                for (i, &column) in front.columns[..front.pivots].iter().enumerate() {
                    let Some(scale) = model.scale_of(column) else {
                        continue;
                    };
                    traces.edf[scale] += 1.0;
                    for (at, value) in penalties.row(column) {
                        let term = value * covariance.row(i)[at];
                        traces.edf[scale] -= term;
                        // An entry in a column of the separator stands for its mirror image too.
                        let mirror = model
                            .scale_of(front.columns[at])
                            .filter(|_| at >= front.pivots);
                        mirror.inspect(|&other| traces.edf[other] -= term);
                    }
                }
                for &(start, factor) in &model.unstructured[index] {
                    let trace = &mut traces.unstructured[factor];
                    for i in (0..trace.nrows()).filter(|_| start < front.pivots) {
                        let row = &covariance.row(start + i)[start..];
                        (0..trace.ncols())
                            .for_each(|j| trace[(i, j)] += f64::from(i == j) - row[j]);
                    }
                }
            },
        )
    }

    /// The diagonal blocks of `A'A Lambda C^-1`, entry by entry.
    fn traces_from_products(&self) -> Result<Traces> {
        let (model, parameters) = (self.model, &self.parameters);
        let products = self.data.products_in_fronts()?;
        let traces = self.summed_traces(
            || DiagonalBlocks::new(model, parameters),
            |blocks, index, covariance, traces| {
                blocks.add_front(index, products, covariance, traces)
            },
        )?;
        Ok(self.with_total(traces))
    }

    /// The sum of what `add` finds in the inverse on each front, with a `scratch()` for each thread.
    fn summed_traces<S: Send>(
        &self,
        scratch: impl Fn() -> S + Sync,
        add: impl Fn(&mut S, usize, &Panel, &mut Traces) + Sync,
    ) -> Result<Traces> {
        let (parameters, mut shapes) = (&self.parameters, ShapeTraces::new(self));
        let parts = self.factor.fold_covariance(
            (&self.model.structure, |front| shapes.reads(front)),
            || (Traces::zero(parameters), scratch(), shapes.clone()),
            |(traces, scratch, shapes), index, covariance| {
                add(scratch, index, covariance, traces);
                shapes.add_covariance(index, covariance);
            },
        )?;
        let mut traces = Traces::zero(parameters);
        for (part, _, own) in parts {
            add_multiple(&mut traces.edf, 1.0, &part.edf);
            add_multiple(&mut shapes.sums, 1.0, &own.sums);
            let sums = traces.unstructured.iter_mut().zip(part.unstructured);
            sums.for_each(|(sum, part)| *sum += part);
        }
        traces.shapes = shapes.finish();
        Ok(traces)
    }

    fn with_total(&self, mut traces: Traces) -> Traces {
        let factors = traces.unstructured.iter().zip(&self.parameters.factors);
        let random = factors
            .map(|(trace, factor)| trace.dot(factor))
            .chain(traces.edf.iter().copied());
        traces.total_edf = self.model.fixed.rank() as f64 + random.sum::<f64>();
        traces
    }

    fn traces_from_data(&self) -> Result<Traces> {
        let (model, parameters) = (self.model, &self.parameters);
        let mut traces = Traces::zero(parameters);
        let (mut multipliers, mut scaled, mut half) = (Vec::new(), Vec::new(), Vec::new());
        let (mut solved, mut sums, rows) = (Vec::new(), Vec::new(), self.data.rows()?);
        self.factor.visit_inverse(&model.structure, |front, root| {
            let columns = &model.structure.fronts[front].columns;
            parameters.multipliers(model, front, &mut multipliers);
            scaled.resize(columns.len(), 0.0);
            solved.resize(columns.len(), 0.0);
            sums.clear();
            sums.resize(columns.len(), 0.0);
            for row in rows.rows(&model.structure, front) {
                parameters.scale_row(model, front, &multipliers, row, &mut scaled);
                let first = scaled.iter().position(|&value| value != 0.0).unwrap_or(0);
                root.combine(first, &scaled[first..], &mut half);
                root.times(&half, &mut solved);
                traces.total_edf += dot(&half, &half);
                sums.iter_mut()
                    .zip(&scaled)
                    .zip(&solved)
                    .for_each(|((sum, a), b)| *sum += a * b);
                for &(start, factor) in &model.unstructured[front] {
                    let trace = &mut traces.unstructured[factor];
                    for j in 0..trace.ncols() {
                        (0..trace.nrows())
                            .for_each(|i| trace[(i, j)] += row[start + i] * solved[start + j]);
                    }
                }
            }
            for (&column, sum) in columns.iter().zip(&sums) {
                model
                    .scale_of(column)
                    .inspect(|&scale| traces.edf[scale] += sum);
            }
        })?;
        Ok(traces)
    }
}
