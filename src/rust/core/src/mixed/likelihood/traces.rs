//! The traces in the gradient, which are effective degrees of freedom, from the selected inverse.
//!
//! For the columns of one term, `edf = tr(A'A C^-1) = size - tr(D'D C^-1)`, with `A` the rows of
//! data. The second form is far cheaper, and exact for a term that is hardly shrunk. The first
//! keeps its digits for a term that is nearly zero, or whose penalty has very heavy rows.

use super::diagonal_blocks::DiagonalBlocks;
use super::evaluation::Evaluation;
use crate::error::Result;
use crate::linalg::panel::Panel;
use crate::linalg::vector::{add_multiple, dot};
use crate::mixed::model::parameters::Parameters;
use crate::numeric::simd::Element;
use nalgebra::DMatrix;

/// The relative rounding error that a trace may have.
const ACCURATE: f64 = 1e-8;

pub struct Traces {
    /// The effective degrees of freedom of each scale's columns, and of the whole model.
    pub edf: Vec<f64>,
    pub total_edf: f64,
    /// For each block of the prior, `tr(D_b'D_b C^-1)`.
    pub blocks: Vec<f64>,
    /// For each factor, `sum Z' P Z Lambda` over its levels.
    pub unstructured: Vec<DMatrix<f64>>,
}

impl Traces {
    fn zero(parameters: &Parameters) -> Self {
        Self {
            edf: vec![0.0; parameters.scales.len()],
            total_edf: 0.0,
            blocks: vec![0.0; parameters.blocks.len()],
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
        if self.squaring_error.is_some() {
            return self.traces_from_products();
        }
        let (model, parameters) = (self.model, &self.parameters);
        let (mut traces, errors) = self.traces_from_prior()?;
        let mut doubtful = vec![false; errors.len()];
        for (k, edf) in traces.edf.iter_mut().enumerate() {
            if parameters.scales[k] == 0.0 {
                *edf = 0.0;
            } else {
                doubtful[k] = errors[k] > ACCURATE * *edf;
            }
        }
        // From I - var(u), which is Lambda' Z' P Z Lambda, unless it is nearly singular.
        let mut singular = false;
        let levels = model
            .unstructured_components()
            .map(|component| component.levels as f64);
        for ((trace, factor), levels) in traces
            .unstructured
            .iter_mut()
            .zip(&parameters.factors)
            .zip(levels)
        {
            let floor = DMatrix::identity(trace.nrows(), trace.ncols()) * (1e-6 * levels);
            singular |= (&*trace - floor).cholesky().is_none()
                || !factor.tr_solve_lower_triangular_mut(trace);
        }
        if singular || doubtful.contains(&true) {
            let from_data = self.traces_from_data()?;
            (0..errors.len())
                .filter(|&k| doubtful[k])
                .for_each(|k| traces.edf[k] = from_data.edf[k]);
            return Ok(Traces {
                edf: traces.edf,
                blocks: traces.blocks,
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
        let (mut image, mut sizes) = (Vec::new(), Vec::new());
        self.factor.visit_inverse(&model.structure, |index, root| {
            let (front, prior) = (&model.structure.fronts[index], &self.prior.by_front[index]);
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
            for (trace, block) in traces.blocks.iter_mut().zip(&self.prior.blocks) {
                for row in 0..block.by_front[index].nrows() {
                    root.combine_rows(block.by_front[index].row(row), &mut image);
                    *trace += dot(&image, &image);
                }
            }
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
        Ok((traces, errors))
    }

    /// The diagonal blocks of `A'A Lambda C^-1`, entry by entry.
    fn traces_from_products(&self) -> Result<Traces> {
        let (model, parameters, products) = (self.model, &self.parameters, self.data.products()?);
        let prior = &*self.prior;
        let start = || {
            (
                Traces::zero(parameters),
                DiagonalBlocks::new(model, parameters),
            )
        };
        let visit = |(traces, blocks): &mut (Traces, DiagonalBlocks),
                     index: usize,
                     covariance: &Panel| {
            blocks.add_front(index, products, covariance, traces);
            for (trace, block) in traces.blocks.iter_mut().zip(&prior.blocks) {
                let rows = &block.by_front[index];
                for row in 0..rows.nrows() {
                    let image = |(i, weight): (usize, f64)| {
                        weight * f64::gather(rows.values(row), rows.columns(row), covariance.row(i))
                    };
                    *trace += rows.row(row).map(image).sum::<f64>();
                }
            }
        };
        let mut traces = Traces::zero(parameters);
        for (part, _) in self
            .factor
            .fold_covariance(&model.structure, start, visit)?
        {
            add_multiple(&mut traces.edf, 1.0, &part.edf);
            add_multiple(&mut traces.blocks, 1.0, &part.blocks);
            let sums = traces.unstructured.iter_mut().zip(part.unstructured);
            sums.for_each(|(sum, part)| *sum += part);
        }
        Ok(self.with_total(traces))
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
