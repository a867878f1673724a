//! The shapes of a model as linear conditions `B F (Lambda u, beta) >= 0`.
//!
//! `F` gives the Taylor coefficients of the pieces of the mean, and `B` the conditions on those.

use super::Model;
use crate::error::Result;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::inequality::Inequality;
use crate::mixed::design::spec::Term;
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS};

/// A condition holds to this, in the spread of the response and the range of x, and to the
/// rounding error of its terms.
const SLACK: f64 = 1e-11;
const ROUNDING: f64 = 2e-14;

pub struct Conditions {
    taylor: SparseRows,
    combinations: SparseRows,
    tolerances: Vec<f64>,
}

/// A condition that fails: its `value` is below `-tolerance`.
pub struct Violation {
    pub index: usize,
    pub value: f64,
    pub tolerance: f64,
}

fn absolute_times(matrix: &SparseRows, weight: impl Fn(usize) -> f64) -> Vec<f64> {
    let sum = |i| matrix.row(i).map(|(j, a)| a.abs() * weight(j)).sum();
    (0..matrix.nrows()).map(sum).collect()
}

fn counted_columns(model: &Model, inequality: &Inequality) -> Vec<bool> {
    let mut counted = vec![true; model.ncols()];
    for (term, component) in model.design.spec.terms.iter().zip(&model.components) {
        let is_random = !matches!(term, Term::Curve(curve) if !curve.random);
        counted[component.columns()].fill(inequality.random || !is_random);
    }
    counted
}

impl Conditions {
    pub fn new(model: &Model, inequalities: &[Inequality]) -> Result<Self> {
        let (mut entries, mut blocks, mut count) = (Vec::new(), Vec::new(), 0);
        for inequality in inequalities {
            let pieces = inequality.cells() * inequality.breaks.len();
            require_memory(
                &[(pieces, 1000 * (inequality.degree + 1).pow(2))],
                FEWER_EFFECTS,
            )?;
            let counted = counted_columns(model, inequality);
            let block = inequality.expand(model.design, |row, raw, value| {
                let own = model.map.row(raw).filter(|entry| counted[entry.0]);
                let own = own.filter(|_| value != 0.0);
                entries.extend(own.map(|(j, weight)| (count + row, j, value * weight)));
            });
            count += inequality.cells() * block.ncols();
            blocks.push((block, inequality.cells()));
        }
        let taylor = SparseRows::from_entries(count, model.ncols(), entries);
        let (mut combinations, mut first) = (SparseRows::new(count), 0);
        for (block, cells) in blocks {
            for _ in 0..cells {
                combinations.append(&block, first, 1.0);
                first += block.ncols();
            }
        }
        let sizes = absolute_times(&taylor, |_| 1.0);
        let sizes = absolute_times(&combinations, |j| sizes[j]);
        Ok(Self {
            tolerances: sizes.iter().map(|size| SLACK + ROUNDING * size).collect(),
            taylor,
            combinations,
        })
    }

    /// The entries of one condition. A column may come more than once.
    pub fn row(&self, index: usize) -> impl Iterator<Item = (usize, f64)> + '_ {
        let parts = self.combinations.row(index);
        parts.flat_map(|(i, weight)| self.taylor.row(i).map(move |(j, a)| (j, weight * a)))
    }

    /// Those that fail more than their neighbours along x do, the worst first.
    pub fn violations(&self, effects: &[f64]) -> Vec<Violation> {
        let values = self.combinations.times(&self.taylor.times(effects));
        let fails = |i: usize| values.get(i).is_some_and(|v| *v < -self.tolerances[i]);
        let is_lower = |other: usize, i: usize| fails(other) && values[other] < values[i];
        let mut found: Vec<_> = (0..values.len())
            .filter(|&i| fails(i) && !is_lower(i.wrapping_sub(1), i) && !is_lower(i + 1, i))
            .map(|index| Violation {
                index,
                value: values[index],
                tolerance: self.tolerances[index],
            })
            .collect();
        found.sort_by(|a, b| a.value.total_cmp(&b.value));
        found
    }
}
