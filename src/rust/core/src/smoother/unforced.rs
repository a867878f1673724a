//! The likelihood at infinite lambda, which is least squares on the solutions of the equation.
//!
//! The rows h'X(t, origin) of T are carried forwards, and Householder reflections fold each block
//! of them into a triangle. That takes a tenth of the filter's time. It loses the digits of a
//! solution that another outgrows, as the filter does not, so it serves only where none is lost.

use super::lanes::{active, LaneWork, Lanes};
use super::model::{Series, StateSpace};
use crate::linalg::nonnegative::RootProblem;
use crate::linalg::vector::{add_multiple, dot};
use crate::numeric::runtime::interrupted_at;

const BLOCK: usize = 128;
/// The least volume of T's weighted columns, at unit length. It bounds their condition number.
const CLEAR: f64 = 1e-4;

/// The regression of one series on its unknown initial states.
#[derive(Clone)]
pub struct Unforced {
    pub problem: RootProblem,
    pub rss: f64,
}

impl Unforced {
    /// What the sum of squares gains if none of the states is negative.
    pub fn cost_of_signs(&self) -> f64 {
        match self.problem.solve().iter().any(|value| *value < 0.0) {
            true => self.problem.misfit(&self.problem.nonnegative()),
            false => 0.0,
        }
    }

    /// Folds in more rows: the `columns` of the states that are `free`, and their `target`.
    #[inline(always)]
    fn absorb(&mut self, columns: &mut [[f64; BLOCK]], free: &[usize], target: &mut [f64]) {
        let (problem, rows) = (&mut self.problem, target.len());
        for (j, &state) in free.iter().enumerate() {
            let (earlier, later) = columns.split_at_mut(state + 1);
            let (own, pivot) = (&earlier[state][..rows], problem.root[(j, j)]);
            let length = (pivot * pivot + dot(own, own)).sqrt();
            if length == 0.0 {
                continue;
            }
            problem.root[(j, j)] = length;
            for k in j + 1..=free.len() {
                let (above, other) = match free.get(k) {
                    Some(next) => (
                        &mut problem.root[(j, k)],
                        &mut later[next - state - 1][..rows],
                    ),
                    None => (&mut problem.target[j], &mut *target),
                };
                let along = (pivot * *above + dot(own, other)) / length;
                add_multiple(other, -(along + *above) / (pivot + length), own);
                *above = along;
            }
        }
        self.rss += dot(target, target);
    }

    /// Whether neither the states nor what is known of them cancel each other, in a response with
    /// this sum of `squares`.
    fn is_clear(&self, squares: f64) -> bool {
        let RootProblem { root, target } = &self.problem;
        let shares = (0..target.len()).map(|j| root[(j, j)] / root.column(j).norm());
        shares.product::<f64>() > CLEAR
            && CLEAR * target.norm_squared() <= squares + self.rss
            && self.rss.is_finite()
    }
}

/// Replaces X by `matrix` X. Both are by rows.
#[inline(always)]
pub fn advance<const M: usize>(flow: &mut [[f64; M]; M], matrix: &[f64], m: usize) {
    let (before, matrix) = (*flow, &matrix[..m * m]);
    for (i, row) in flow.iter_mut().enumerate().take(m) {
        *row = combination(&matrix[i * m..][..m], &before);
    }
}

/// The sum of the first `rows`, each times its factor.
#[inline(always)]
pub fn combination<const M: usize>(factors: &[f64], rows: &[[f64; M]; M]) -> [f64; M] {
    let mut sum = rows[0];
    for value in &mut sum {
        *value *= factors[0];
    }
    for k in 1..factors.len() {
        for j in 0..M {
            sum[j] += factors[k] * rows[k][j];
        }
    }
    sum
}

pub struct UnforcedPass<'a> {
    pub model: &'a StateSpace<'a>,
    pub series: &'a Series,
    /// The unknown states, in order.
    pub free: &'a [usize],
}

impl LaneWork for UnforcedPass<'_> {
    /// The regression, if it is accurate. Then, for each state, the length that its column of T has
    /// if it is seen at all well. The process noise relates the units of the states; a state
    /// without noise gets zero.
    type Output = (Option<Unforced>, Vec<f64>);

    #[inline(always)]
    fn run<L: Lanes, const M: usize>(self, _: L) -> Self::Output {
        let (model, series, m) = (self.model, self.series, active::<M>(self.model.size()));
        let mut fit = Unforced {
            problem: RootProblem::zeros(self.free.len()),
            rss: 0.0,
        };
        let mut flow: [[f64; M]; M] =
            std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j)));
        let (mut noise, mut seen, mut squares) = ([0.0; M], [0.0; M], 0.0);
        let (mut columns, mut target) = ([[0.0; BLOCK]; M], [0.0; BLOCK]);
        for first in series.rows.clone().step_by(BLOCK) {
            let rows = first..series.rows.end.min(first + BLOCK);
            let target = &mut target[..rows.len()];
            for (k, row) in rows.enumerate() {
                if interrupted_at(row) {
                    return (None, Vec::new());
                }
                if let Some(step) = model.step(series, row) {
                    advance(&mut flow, step.matrix(m), m);
                    add_multiple(&mut noise[..m], 1.0, &step.noise_diagonal(m)[..m]);
                }
                let (h, root) = (&model.observation(row)[..m], model.weights[row].sqrt());
                let equation = combination(h, &flow);
                for j in 0..m {
                    columns[j][k] = root * equation[j];
                    seen[j] += h[j] * h[j];
                }
                target[k] = root * model.response[row];
            }
            squares += dot(target, target);
            for (column, known) in columns.iter().zip(&series.known) {
                if let Some(known) = known {
                    add_multiple(target, -known, column);
                }
            }
            fit.absorb(&mut columns, self.free, target);
        }
        let signal = dot(&seen, &noise);
        let natural = |&own: &f64| match own > 0.0 {
            true => (signal / own).sqrt(),
            false => 0.0,
        };
        (
            fit.is_clear(squares).then_some(fit),
            noise[..m].iter().map(natural).collect(),
        )
    }
}
