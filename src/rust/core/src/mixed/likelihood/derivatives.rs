//! The exact gradient of the deviance, and its average information (Gilmour, Thompson and Cullis).
//!
//! The coordinates are the log of each squared scale, the lower triangle of each `Lambda Lambda'`
//! column by column, the shapes of the prior, and the residual parameters. With
//! the working vector `q_i = V_i P y`,
//!
//! ```text
//! gradient_i = tr(P V_i) - q_i' P y / sigma^2,        information_ij = q_i' P q_j / sigma^2.
//! ```

use super::crowd::{diagonal, probe, CrowdedScale};
use super::evaluation::Evaluation;
use super::traces::Traces;
use crate::error::Result;
use crate::linalg::dense::lower_triangle;
use crate::linalg::vector::{add_multiple, dot};
use crate::mixed::design::rows::{Piece, Rows};
use crate::mixed::model::components::Variance;
use crate::numeric::runtime::check_interrupt;
use nalgebra::{DMatrix, DVector};
use std::rc::Rc;

#[derive(Clone)]
pub struct Derivatives {
    pub traces: Traces,
    /// For the factors' coordinates this is zero, and `slopes` stands in.
    pub gradient: DVector<f64>,
    /// Half the derivative with respect to each factor itself, which a singular one also has.
    pub slopes: Vec<DMatrix<f64>>,
    /// Among the `joint` coordinates, which are all but the crowded scales, and then `log sigma^2`.
    pub information: DMatrix<f64>,
    pub joint: Vec<usize>,
    pub crowd: Vec<CrowdedScale>,
}

impl Evaluation<'_> {
    /// Computed once for each evaluation.
    pub fn derivatives(&self) -> Result<Rc<Derivatives>> {
        if let Some(known) = self.derivatives.get() {
            return Ok(Rc::clone(known));
        }
        let derivatives = Rc::new(self.differentiate()?);
        Ok(Rc::clone(self.derivatives.get_or_init(|| derivatives)))
    }

    fn differentiate(&self) -> Result<Derivatives> {
        let model = self.model;
        let (traces, variance) = (self.traces()?, self.variance());
        let solution = self.solve();
        let effects = self.parameters.times(model, solution.clone(), false);

        // `explained` is q' P y for each coordinate. For a scale it is both the penalty |D u|^2 and
        // the product of its effects with the scores Z' P y. The first is exact when residuals are
        // tiny; the second when very heavy rows of D would magnify the rounding of u.
        let (mut parts, mut explained, mut noise) =
            (Vec::new(), vec![0.0; model.scales.len()], 0.0);
        for row in 0..self.prior.rows.nrows() {
            let terms = self
                .prior
                .rows
                .row(row)
                .map(|(j, value)| value * solution[j]);
            let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| {
                (sum + term, size + term.abs())
            });
            let scale = self
                .prior
                .rows
                .columns(row)
                .first()
                .and_then(|&j| model.scale_of(j));
            scale.inspect(|&scale| explained[scale] += sum * sum);
            noise += (f64::EPSILON * size).powi(2);
        }
        let stiff = noise > (1e-18 * explained.iter().sum::<f64>()).max(self.response.rounding);
        let mut scores = Vec::new();
        if stiff || !self.parameters.factors.is_empty() {
            scores = self.cross(&effects)?;
            scores.iter_mut().for_each(|score| *score = -*score);
            self.add_pull(&mut scores);
        }
        for (explained, scale) in explained.iter_mut().zip(&model.scales).filter(|_| stiff) {
            *explained = dot(
                &effects[scale.columns.clone()],
                &scores[scale.columns.clone()],
            );
        }
        let mut gradient: Vec<f64> = traces
            .edf
            .iter()
            .zip(&explained)
            .map(|(edf, sum)| edf - sum / variance)
            .collect();
        for scale in model.scales.iter().filter(|scale| !scale.crowded) {
            parts.push((scale.columns.start, effects[scale.columns.clone()].to_vec()));
        }

        let mut slopes = Vec::new();
        let related = self.between_levels(&scores);
        for (component, trace) in model.unstructured_components().zip(&traces.unstructured) {
            let by_level = |all: &[f64]| {
                DMatrix::from_column_slice(
                    component.size,
                    component.levels,
                    &all[component.columns()],
                )
            };
            let (scores, related) = (by_level(&scores), by_level(&related));
            slopes.push(trace - &scores * by_level(&solution).transpose() / variance);
            for (i, j) in lower_triangle(component.size) {
                let mut own = vec![0.0; scores.len()];
                for (level, own) in own.chunks_mut(component.size).enumerate() {
                    (own[i], own[j]) = (related[(j, level)], related[(i, level)]);
                }
                explained.push(dot(&own, scores.as_slice()));
                gradient.push(0.0);
                parts.push((component.start, own));
            }
        }
        for ((index, slope), trace) in self.prior.slopes().zip(&traces.shapes) {
            // q = -Z Lambda S^-1 dS u.
            let (columns, mut moved) =
                (model.components[index].columns(), vec![0.0; model.ncols()]);
            let mut own = slope.times(&solution[columns.clone()]);
            let penalty = dot(&own, &solution[columns.clone()]);
            self.prior.roots[index].covary(&mut own);
            add_multiple(&mut moved[columns.clone()], -1.0, &own);
            explained.push(-penalty);
            gradient.push(trace + penalty / variance);
            parts.push((
                columns.start,
                self.parameters.times(model, moved, false)[columns].to_vec(),
            ));
        }
        if let Some(tilt) = self.tilt()? {
            tilt.add_to_gradient(self, &effects, &parts, &mut gradient);
            tilt.add_to_slopes(self, (&scores, &solution), &mut slopes);
        }
        let mut crowd = CrowdedScale::all(self, &traces.edf, &explained);
        let count = parts.len();
        parts.extend(probe(self, &effects, &crowd, 0));
        let mut working = self.working(&parts)?;
        if let Some(probed) = working.drain(count..).next() {
            let own = diagonal(self, &effects, &crowd, (&probed, 0));
            crowd
                .iter_mut()
                .zip(own)
                .for_each(|(scale, own)| scale.own = own / variance);
        }

        let (random, count) = (
            working.len(),
            working.len() + self.parameters.residual.len(),
        );
        let mut information = DMatrix::zeros(count + 1, count + 1);
        for (i, j) in lower_triangle(random) {
            check_interrupt()?;
            information[(i, j)] = match stiff {
                true => dot(&parts[i].1, &working[j].scores[parts[i].0..]),
                false => working[i].inner(&working[j]),
            };
        }
        let mut scores: Vec<Vec<f64>> = Vec::new();
        let residual = self.residual_derivatives(&effects)?;
        for (index, one) in residual.iter().enumerate() {
            check_interrupt()?;
            gradient.push(one.trace - one.explained / variance);
            explained.push(one.explained);
            let fitted = self
                .parameters
                .times(model, self.regress(one.cross.clone()), false);
            for (j, other) in working.iter().enumerate() {
                information[(random + index, j)] = dot(&one.cross, &other.effects);
            }
            for (j, other) in residual[..=index].iter().enumerate() {
                information[(random + index, random + j)] =
                    dot(&one.working, &other.working) - dot(&fitted, &other.cross);
            }
            if !crowd.is_empty() {
                scores.push(
                    one.cross
                        .iter()
                        .zip(self.cross(&fitted)?)
                        .map(|(a, b)| a - b)
                        .collect(),
                );
            }
        }
        let is_joint = |&i: &usize| model.scales.get(i).is_none_or(|scale| !scale.crowded);
        let joint: Vec<usize> = (0..gradient.len()).filter(is_joint).collect();
        joint
            .iter()
            .enumerate()
            .for_each(|(j, &i)| information[(count, j)] = explained[i]);
        information[(count, count)] = self.rss;
        information.fill_upper_triangle_with_lower_triangle();
        for scale in &mut crowd {
            let columns = model.scales[scale.index].columns.clone();
            let all = working.iter().map(|one| &one.scores).chain(&scores);
            let shared = all.map(|scores| dot(&effects[columns.clone()], &scores[columns.clone()]));
            scale.with_joint = shared
                .chain([explained[scale.index]])
                .map(|sum| sum / variance)
                .collect();
        }
        Ok(Derivatives {
            traces,
            gradient: gradient.into(),
            slopes,
            information: information / variance,
            joint,
            crowd,
        })
    }

    /// Multiplies the values of each unstructured term by the relationship between its levels.
    pub fn between_levels(&self, values: &[f64]) -> Vec<f64> {
        let mut values = values.to_vec();
        for (component, root) in self.model.components.iter().zip(&self.prior.roots) {
            if component.relationship.is_some() && matches!(component.variance, Variance::Factor(_))
            {
                root.covary(&mut values[component.columns()]);
            }
        }
        values
    }

    /// With `W` the whitening and `K = dW W^-1`, the whitened working vector is `-(K + K') W e`.
    fn residual_derivatives(&self, effects: &[f64]) -> Result<Vec<ResidualTerms>> {
        let (model, parameters) = (self.model, &self.parameters.residual);
        if parameters.is_empty() {
            return Ok(Vec::new());
        }
        let (spec, whitening) = (&model.design.spec, &self.data.whitening);
        let piece = Piece {
            response: Some((self.response.values(), self.response.scaling)),
            ..Piece::plain(&spec.frame)
        };
        let rows = Rows::new(model.design, self.model.nrows(), vec![piece]);
        let mut coefficients = model.map.times(effects);
        coefficients
            .iter_mut()
            .zip(&self.response.column)
            .for_each(|(c, response)| *c = response - *c);
        let mut errors = vec![0.0; rows.len];
        rows.times(&coefficients, &mut errors)?;
        let (whitened, forms) = (whitening.times(&errors), self.row_forms()?);

        let (mut all, mut weights) = (Vec::new(), Vec::new());
        for index in 0..parameters.len() {
            check_interrupt()?;
            let slope = whitening.derivative(parameters, index);
            let own: f64 = whitening.relative_diagonal(&slope).iter().sum();
            let mut working = whitening.symmetrised(&slope, &errors);
            working.iter_mut().for_each(|q| *q = -*q);
            weights.push(whitening.transpose_times(&working));
            all.push(ResidualTerms {
                trace: 2.0 * (whitening.trace(&forms, &slope) - own),
                explained: dot(&whitened, &working),
                working,
                cross: Vec::new(),
            });
        }
        for (one, raw) in all
            .iter_mut()
            .zip(Rows::plain(model.design).transpose_times(&weights)?)
        {
            one.cross = model.map.transpose_times(&raw);
        }
        Ok(all)
    }
}

/// For a residual parameter: `tr(P V_i)`, `q' P y`, the whitened `q`, and `[Z X]' R^-1 q`.
struct ResidualTerms {
    trace: f64,
    explained: f64,
    working: Vec<f64>,
    cross: Vec<f64>,
}
