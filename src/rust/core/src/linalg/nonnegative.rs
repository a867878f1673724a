//! Least squares in a few unknowns that may not be negative (Lawson and Hanson 1974).

use nalgebra::{DMatrix, DVector};

/// A column with less than this share outside the span of the earlier ones is left out.
const NEGLIGIBLE: f64 = 1e-10;

/// The problem of minimising `|root a - target|^2`. A zero row is that of a column left out.
#[derive(Clone)]
pub struct RootProblem {
    pub root: DMatrix<f64>,
    pub target: DVector<f64>,
}

impl RootProblem {
    pub fn zeros(count: usize) -> Self {
        Self {
            root: DMatrix::zeros(count, count),
            target: DVector::zeros(count),
        }
    }

    /// Regresses the last column on the others by modified Gram-Schmidt, and leaves its residuals
    /// in its place.
    pub fn reduce(columns: &mut DMatrix<f64>) -> Self {
        let count = columns.ncols() - 1;
        let mut problem = Self::zeros(count);
        for j in 0..count {
            let length = columns.column(j).norm();
            if length <= NEGLIGIBLE * problem.root.column(j).norm() || length < 1e-140 {
                continue;
            }
            problem.root[(j, j)] = length;
            for k in j + 1..=count {
                let (own, mut later) = columns.columns_range_pair_mut(j, k);
                let along = own.dot(&later) / length;
                later.axpy(-along / length, &own, 1.0);
                match k == count {
                    true => problem.target[j] = along,
                    false => problem.root[(j, k)] = along,
                }
            }
        }
        problem
    }

    /// Of `root' root`, over the columns that are kept.
    pub fn log_determinant(&self) -> f64 {
        let diagonal = (0..self.target.len()).map(|j| self.root[(j, j)]);
        diagonal.filter(|r| *r > 0.0).map(|r| 2.0 * r.ln()).sum()
    }

    pub fn misfit(&self, values: &DVector<f64>) -> f64 {
        (&self.root * values - &self.target).norm_squared()
    }

    /// With zero for the columns left out.
    pub fn solve(&self) -> DVector<f64> {
        let count = self.target.len();
        let mut values = DVector::zeros(count);
        for i in (0..count).rev().filter(|&i| self.root[(i, i)] > 0.0) {
            let later: f64 = (i + 1..count).map(|j| self.root[(i, j)] * values[j]).sum();
            values[i] = (self.target[i] - later) / self.root[(i, i)];
        }
        values
    }

    fn solve_among(&self, free: &[bool]) -> DVector<f64> {
        let mut columns = DMatrix::from_fn(free.len(), free.len() + 1, |i, j| match free.get(j) {
            Some(true) => self.root[(i, j)],
            Some(false) => 0.0,
            None => self.target[i],
        });
        Self::reduce(&mut columns).solve()
    }

    /// The solution with no negative element. Those on the boundary are exactly zero.
    pub fn nonnegative(&self) -> DVector<f64> {
        let mut values = self.solve();
        if !values.iter().any(|value| *value < 0.0) {
            return values;
        }
        let count = values.len();
        let mut free = vec![false; count];
        values.fill(0.0);
        for _ in 0..3 * count {
            let residual = &self.target - &self.root * &values;
            let pull = |j: usize| self.root.column(j).dot(&residual) / self.root.column(j).norm();
            let pulls = (0..count).filter(|&j| !free[j]).map(|j| (j, pull(j)));
            let least = 1e-13 * self.target.norm();
            let pulls = pulls.filter(|(_, pull)| *pull > least);
            let Some((entering, _)) = pulls.max_by(|a, b| a.1.total_cmp(&b.1)) else {
                break;
            };
            free[entering] = true;
            loop {
                let aim = self.solve_among(&free);
                let shares = (0..count).filter(|&j| aim[j] < 0.0);
                let shares = shares.map(|j| (j, values[j] / (values[j] - aim[j])));
                let Some((leaving, share)) = shares.min_by(|a, b| a.1.total_cmp(&b.1)) else {
                    values = aim;
                    break;
                };
                values += (aim - &values) * share;
                (values[leaving], free[leaving]) = (0.0, false);
            }
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::random::{normals, seeded};

    #[test]
    fn the_solution_meets_the_conditions_of_karush_kuhn_and_tucker() {
        for seed in 0..200 {
            let columns = DMatrix::from_vec(7, 5, normals(&mut seeded(seed), 35));
            let values = RootProblem::reduce(&mut columns.clone()).nonnegative();
            let design = columns.columns(0, 4);
            let slopes = design.tr_mul(&(design * &values - columns.column(4)));
            for (value, slope) in values.iter().zip(&slopes) {
                assert!(*value >= 0.0 && *slope > -1e-10 && (value * slope).abs() < 1e-10);
            }
        }
    }
}
