//! The exact gradient of the deviance, and its average information (Gilmour, Thompson and Cullis).
//!
//! The coordinates are the log of each squared scale, the lower triangle of each `Lambda Lambda'`
//! column by column, and the residual parameters. With the working vector `q_i = V_i P y`,
//!
//! ```text
//! gradient_i = tr(P V_i) - q_i' P y / sigma^2,        information_ij = q_i' P q_j / sigma^2.
//! ```

use super::equations::{Equations, Evaluation};
use super::traces::Traces;
use crate::error::Result;
use crate::linalg::vector::dot;
use crate::mixed::design::forms::CovarianceRoot;
use crate::mixed::design::residual::lagged_pieces;
use crate::mixed::design::rows::{Piece, Rows};
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use crate::numeric::simd::Element;
use nalgebra::{DMatrix, DVector};
use std::rc::Rc;

pub struct Derivatives {
    pub traces: Traces,
    /// For the factors' coordinates this is zero, and `slopes` stands in.
    pub gradient: DVector<f64>,
    /// Half the derivative with respect to each factor itself, which a singular one also has.
    pub slopes: Vec<DMatrix<f64>>,
    /// With one more coordinate, the last, for `log sigma^2`.
    pub information: DMatrix<f64>,
}

/// The (row, column) of each coordinate of a symmetric or triangular matrix.
pub fn lower_triangle(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(move |j| (j..size).map(move |i| (i, j)))
}

/// A working vector `q = Z b` with the model regressed out, so that `q_i' P q_j` is a plain inner
/// product and suffers no cancellation.
pub struct Working {
    /// `b` less its fitted effects.
    pub effects: Vec<f64>,
    /// The residuals in the rows of data and then in the rows of `D`.
    pub residuals: Vec<f64>,
    /// `q` itself, in the rows of data.
    pub vector: Vec<f64>,
}

impl Equations<'_> {
    /// `C^-1 Lambda' v`.
    pub fn regress<T: Element>(&self, at: &Evaluation, cross: Vec<T>) -> Vec<T> {
        let mut solution = at.parameters.times(self.model, cross, true);
        at.factor
            .solve_transposed(&self.model.structure, &mut solution);
        at.factor.solve(&self.model.structure, &mut solution);
        solution
    }

    /// The working vectors of several `b`, each given by its first column and its values from there.
    pub fn working(&self, at: &Evaluation, parts: &[(usize, Vec<f64>)]) -> Result<Vec<Working>> {
        require_memory(&[(parts.len() + 8, 40 * self.model.ncols())], FEWER_EFFECTS)?;
        let mut working = Vec::new();
        for parts in parts.chunks(8) {
            check_interrupt()?;
            working.extend(match parts.len() {
                1 => self.working_lanes::<f64>(at, parts),
                _ => self.working_lanes::<[f64; 8]>(at, parts),
            });
        }
        Ok(working)
    }

    fn working_lanes<T: Element>(
        &self,
        at: &Evaluation,
        parts: &[(usize, Vec<f64>)],
    ) -> Vec<Working> {
        let (model, rows) = (self.model, &at.data.rows);
        let mut effects = vec![T::ZERO; model.ncols()];
        for (lane, (first, values)) in parts.iter().enumerate() {
            effects[*first..]
                .iter_mut()
                .zip(values)
                .for_each(|(out, &value)| out.lanes_mut()[lane] = value);
        }
        let vector = rows.times(&model.structure, &effects);
        let solution = self.regress(at, rows.transpose_times(&model.structure, &vector));
        let penalties = model.prior.times(&solution);
        let fitted = at.parameters.times(model, solution, false);
        effects
            .iter_mut()
            .zip(fitted)
            .for_each(|(effect, fitted)| *effect = effect.plus(-1.0, fitted));
        let residuals = rows.times(&model.structure, &effects);
        let lane = |lane: usize| Working {
            vector: vector.iter().map(|all| all.lanes()[lane]).collect(),
            effects: effects.iter().map(|all| all.lanes()[lane]).collect(),
            residuals: residuals
                .iter()
                .chain(&penalties)
                .map(|all| all.lanes()[lane])
                .collect(),
        };
        (0..parts.len()).map(lane).collect()
    }

    /// Computed once for each evaluation.
    pub fn derivatives(&self, at: &Evaluation) -> Result<Rc<Derivatives>> {
        if let Some(known) = at.derivatives.get() {
            return Ok(Rc::clone(known));
        }
        let derivatives = Rc::new(self.differentiate(at)?);
        Ok(Rc::clone(at.derivatives.get_or_init(|| derivatives)))
    }

    fn differentiate(&self, at: &Evaluation) -> Result<Derivatives> {
        let (model, rows) = (self.model, &at.data.rows);
        let (traces, variance) = (self.traces(at)?, at.rss / self.contrasts);
        let solution = self.solve(at);
        let effects = at.parameters.times(model, solution.clone(), false);

        // `explained` is q' P y for each coordinate. For a scale it is both the penalty |D u|^2 and
        // the product of its effects with the scores Z' P y. The first is exact when residuals are
        // tiny; the second when very heavy rows of D would magnify the rounding of u.
        let (mut parts, mut explained, mut noise) =
            (Vec::new(), vec![0.0; model.scales.len()], 0.0);
        for row in 0..model.prior.nrows() {
            let terms = model.prior.row(row).map(|(j, value)| value * solution[j]);
            let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| {
                (sum + term, size + term.abs())
            });
            let scale = model
                .prior
                .columns(row)
                .first()
                .and_then(|&j| model.scale_of[j]);
            scale.inspect(|&scale| explained[scale] += sum * sum);
            noise += (f64::EPSILON * size).powi(2);
        }
        let stiff = noise > (1e-18 * explained.iter().sum::<f64>()).max(self.rounding);
        let mut scores = Vec::new();
        if stiff || !at.parameters.factors.is_empty() {
            scores =
                rows.transpose_times(&model.structure, &rows.times(&model.structure, &effects));
            scores.iter_mut().for_each(|score| *score = -*score);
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
        for scale in &model.scales {
            parts.push((scale.columns.start, effects[scale.columns.clone()].to_vec()));
        }

        let mut slopes = Vec::new();
        for (component, trace) in model.unstructured_components().zip(&traces.unstructured) {
            let by_level = |all: &[f64]| {
                DMatrix::from_column_slice(
                    component.size,
                    component.levels,
                    &all[component.columns()],
                )
            };
            let scores = by_level(&scores);
            slopes.push(trace - &scores * by_level(&solution).transpose() / variance);
            for (i, j) in lower_triangle(component.size) {
                let mut own = vec![0.0; scores.len()];
                for (level, own) in own.chunks_mut(component.size).enumerate() {
                    (own[i], own[j]) = (scores[(j, level)], scores[(i, level)]);
                }
                explained.push(dot(&own, scores.as_slice()));
                gradient.push(0.0);
                parts.push((component.start, own));
            }
        }
        let working = self.working(at, &parts)?;

        let (random, count) = (working.len(), working.len() + at.parameters.residual.len());
        let mut information = DMatrix::zeros(count + 1, count + 1);
        for (i, j) in lower_triangle(random) {
            check_interrupt()?;
            let left = if stiff {
                &working[i].vector
            } else {
                &working[i].residuals
            };
            information[(i, j)] = dot(left, &working[j].residuals);
        }
        let residual = self.residual_derivatives(at, &effects)?;
        for (index, one) in residual.iter().enumerate() {
            check_interrupt()?;
            gradient.push(one.trace - one.explained / variance);
            explained.push(one.explained);
            let fitted = at
                .parameters
                .times(model, self.regress(at, one.cross.clone()), false);
            for (j, other) in working.iter().enumerate() {
                information[(random + index, j)] = dot(&one.cross, &other.effects);
            }
            for (j, other) in residual[..=index].iter().enumerate() {
                information[(random + index, random + j)] =
                    dot(&one.working, &other.working) - dot(&fitted, &other.cross);
            }
        }
        explained
            .iter()
            .enumerate()
            .for_each(|(j, &sum)| information[(count, j)] = sum);
        information[(count, count)] = at.rss;
        information.fill_upper_triangle_with_lower_triangle();
        Ok(Derivatives {
            traces,
            gradient: gradient.into(),
            slopes,
            information: information / variance,
        })
    }

    /// For each row `a`, `a' C^-1 a`; then, under autoregression, `a' C^-1 a_previous`.
    pub fn row_forms(&self, at: &Evaluation) -> Result<(Vec<f64>, Vec<f64>)> {
        let (model, nrows) = (self.model, self.y.len());
        let all = vec![true; model.ncols()];
        let mut roots = CovarianceRoot::for_each_front(&model.layout);
        self.add_covariances(at, (&model.layout, &all), 1.0, &mut roots)?;
        let rows = Rows::new(model.design, nrows, lagged_pieces(&model.design.spec));
        let lagged = if model.design.spec.autoregression.is_some() {
            nrows
        } else {
            0
        };
        let (mut own, mut lagged) = (vec![0.0; nrows], vec![0.0; lagged]);
        let mut forms = [
            ((0..1, 0..1), &mut own[..]),
            ((0..1, 1..2), &mut lagged[..]),
        ];
        let count = forms.iter().filter(|form| !form.1.is_empty()).count();
        model
            .layout
            .bilinear_forms(&rows, &roots, &mut forms[..count])?;
        Ok((own, lagged))
    }

    /// With `W` the whitening and `K = dW W^-1`, the whitened working vector is `-(K + K') W e`.
    fn residual_derivatives(&self, at: &Evaluation, effects: &[f64]) -> Result<Vec<Residual>> {
        let (model, parameters) = (self.model, &at.parameters.residual);
        if parameters.is_empty() {
            return Ok(Vec::new());
        }
        let (spec, whitening) = (&model.design.spec, &at.data.whitening);
        let piece = Piece {
            response: Some((self.y, self.scaling)),
            ..Piece::plain(&spec.frame)
        };
        let rows = Rows::new(model.design, self.y.len(), vec![piece]);
        let mut coefficients = model.map.times(effects);
        coefficients
            .iter_mut()
            .zip(&self.response)
            .for_each(|(c, response)| *c = response - *c);
        let mut errors = vec![0.0; rows.len];
        rows.times(&coefficients, &mut errors)?;
        let (whitened, (own, lagged)) = (whitening.times(spec, &errors), self.row_forms(at)?);

        let (mut all, mut weights) = (Vec::new(), Vec::new());
        for index in 0..parameters.len() {
            check_interrupt()?;
            let slope = whitening.derivative(spec, parameters, index);
            let diagonal = whitening.own.iter().zip(&slope.own).zip(&own);
            let mut trace: f64 = diagonal
                .map(|((s, ds), form)| ds * (s * form - 1.0 / s))
                .sum();
            for (row, before, carried) in whitening.links(spec) {
                let cross = whitening.own[row] * slope.carried[row] + carried * slope.own[row];
                trace += cross * lagged[row] + carried * slope.carried[row] * own[before];
            }
            let forward = slope.times(spec, &errors);
            let mut working = slope.transpose_times(spec, &whitened);
            whitening.solve_transposed(spec, &mut working);
            working
                .iter_mut()
                .zip(&forward)
                .for_each(|(q, forward)| *q = -(*q + forward));
            weights.push(whitening.transpose_times(spec, &working));
            all.push(Residual {
                trace: 2.0 * trace,
                explained: -2.0 * dot(&whitened, &forward),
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
struct Residual {
    trace: f64,
    explained: f64,
    working: Vec<f64>,
    cross: Vec<f64>,
}
