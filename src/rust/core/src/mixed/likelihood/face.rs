//! The effects that fit best among those that have the model's shapes.
//!
//! With `R` the factor of the equations, moving their solution by `R^-1 z` adds `|z|^2` to the
//! penalised sum of squares. So the best effects have the shortest `z` that meets the conditions.
//! The likelihood takes that greater sum and keeps its determinants. It is then continuous in the
//! data, and the plain one wherever no condition binds. Those that do bind define the *face*.

use super::evaluation::Evaluation;
use crate::error::Result;
use crate::linalg::least_distance::{LeastDistance, Normal};
use crate::linalg::vector::{add_multiple, dot};
use crate::mixed::model::conditions::Conditions;
use crate::numeric::random::{normals, Generator};
use crate::numeric::runtime::check_interrupt;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

const MOST_ROUNDS: usize = 300;
/// A condition that rounding keeps from being met may fail by this many times its tolerance.
const LENIENCE: f64 = 1e3;

pub struct Face {
    /// The solution that the equations have without the conditions.
    pub plain: Vec<f64>,
    nearest: LeastDistance,
    pub is_feasible: bool,
}

impl Face {
    /// What it adds to the penalised sum of squares.
    pub fn cost(&self) -> f64 {
        dot(&self.nearest.point, &self.nearest.point)
    }
}

/// Finds the nearest effects that meet the conditions, from any number of starts.
pub struct Projector<'a, 'b> {
    at: &'b Evaluation<'a>,
    conditions: &'b Conditions,
    normals: HashMap<usize, Rc<Normal>>,
}

impl<'a, 'b> Projector<'a, 'b> {
    pub fn new(at: &'b Evaluation<'a>, conditions: &'b Conditions) -> Self {
        Self {
            at,
            conditions,
            normals: HashMap::new(),
        }
    }

    fn normal(&mut self, index: usize) -> Rc<Normal> {
        let normal = self.normals.entry(index).or_insert_with(|| {
            let mut row = vec![0.0; self.at.model.ncols()];
            let entries = self.conditions.row(index);
            entries.for_each(|(j, value)| row[j] += value);
            Rc::new(Normal::new(&self.at.whitened(row)))
        });
        Rc::clone(normal)
    }

    /// The nearest solution to `plain`, and its face, unless it is `plain` itself.
    pub fn project(&mut self, plain: &[f64]) -> Result<Option<(Vec<f64>, Face)>> {
        let (at, model) = (self.at, self.at.model);
        let (mut nearest, mut solution) = (LeastDistance::new(plain.len()), plain.to_vec());
        let (mut hopeless, mut rounds) = (HashSet::new(), 0);
        let is_feasible = loop {
            let effects = at.parameters.times(model, solution.clone(), false);
            let mut violations = self.conditions.violations(&effects);
            let is_near = violations.iter().all(|v| v.value > -LENIENCE * v.tolerance);
            violations.retain(|violation| !hopeless.contains(&violation.index));
            if violations.is_empty() || rounds == MOST_ROUNDS {
                break is_near;
            }
            rounds += 1;
            let from = nearest.point.clone();
            for violation in violations {
                let normal = self.normal(violation.index);
                let bound = normal.dot(&from) - violation.value / normal.length;
                let shortfall = (bound - normal.dot(&nearest.point)) * normal.length;
                let is_met = shortfall <= 0.5 * violation.tolerance
                    || nearest.impose(violation.index, normal, bound);
                if !is_met {
                    hopeless.insert(violation.index);
                }
                if nearest.active.len() % 64 == 63 {
                    check_interrupt()?;
                }
            }
            let mut step = nearest.point.clone();
            add_multiple(&mut step, -1.0, &from);
            at.factor.solve(&model.structure, &mut step);
            add_multiple(&mut solution, 1.0, &step);
        };
        Ok((rounds > 0).then(|| {
            let face = Face {
                plain: plain.to_vec(),
                nearest,
                is_feasible,
            };
            (solution, face)
        }))
    }
}

impl Evaluation<'_> {
    /// The same, with the effects and the sum of squares that the model's conditions leave.
    pub(super) fn shaped(mut self, ceiling: f64) -> Result<Self> {
        let conditions = self.model.conditions.as_ref();
        let Some(conditions) = conditions.filter(|_| self.deviance <= ceiling) else {
            return Ok(self);
        };
        if let Some((solution, face)) = Projector::new(&self, conditions).project(&self.solve())? {
            self.rss += face.cost();
            let misfit = self.response.dispersion.misfit(self.rss, self.contrasts);
            self.deviance = self.log_determinant + misfit;
            (self.solution, self.face) = (solution.into(), Some(Rc::new(face)));
        }
        Ok(self)
    }

    /// A draw of the error in the solution, over sigma.
    pub fn drawn_error(&self, generator: &mut Generator) -> Vec<f64> {
        let mut error = normals(generator, self.model.ncols() - 1);
        error.push(0.0);
        self.factor.solve(&self.model.structure, &mut error);
        error
    }

    /// `R'^-1 Lambda' v`.
    fn whitened(&self, scores: Vec<f64>) -> Vec<f64> {
        let mut solved = self.parameters.times(self.model, scores, true);
        self.factor
            .solve_transposed(&self.model.structure, &mut solved);
        solved
    }

    /// Adds the binding conditions to `scores`, with these weights on their normals.
    fn add_conditions(&self, face: &Face, weights: impl Iterator<Item = f64>, scores: &mut [f64]) {
        let Some(conditions) = &self.model.conditions else {
            return;
        };
        for (own, weight) in face.nearest.active.iter().zip(weights) {
            let entries = conditions.row(own.index);
            entries.for_each(|(j, value)| scores[j] += weight * value / own.normal.length);
        }
    }

    /// Adds the pull of the conditions to the scores of the data. The prior balances their sum.
    pub(super) fn add_pull(&self, scores: &mut [f64]) {
        if let Some(face) = &self.face {
            let multipliers = face.nearest.active.iter().map(|own| own.multiplier);
            self.add_conditions(face, multipliers, scores);
        }
    }

    /// Takes from `scores` what the conditions would resist, so that they move the effects along the
    /// face.
    pub(super) fn keep_to_face(&self, scores: &mut [f64]) {
        if let Some(face) = &self.face {
            let (_, weights) = face
                .nearest
                .remove_span(&mut self.whitened(scores.to_vec()));
            self.add_conditions(face, weights.into_iter().map(|weight| -weight), scores);
        }
    }

    /// Each binding condition with a change of the effects that it forbids. The outer products of
    /// those add up to what the face takes from `Lambda C^-1 Lambda'`.
    pub fn forbidden(&self) -> impl Iterator<Item = (usize, Vec<f64>)> + '_ {
        self.face.iter().flat_map(move |face| {
            let active = face.nearest.active.iter().enumerate();
            active.map(move |(place, own)| {
                let mut change = face.nearest.direction(place);
                self.factor.solve(&self.model.structure, &mut change);
                (own.index, self.parameters.times(self.model, change, false))
            })
        })
    }
}
