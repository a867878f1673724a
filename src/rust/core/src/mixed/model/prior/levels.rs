//! The prior of levels that share one penalty: `S = Q (x) P'P`, with `P` the penalty's root, and `Q`
//! the identity or the precision of a known relationship.

use super::{Law, Root};
use crate::error::{Error, Result};
use crate::linalg::multifrontal::{Cliques, SquareRoot};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::{kronecker, sandwich, select};
use crate::mixed::design::relation::Relationship;
use std::sync::Arc;

pub struct Levels {
    pub count: usize,
    pub penalty: SparseRows,
    /// Whether the columns of a level are one node, so that they meet anyway.
    pub dense: bool,
    pub relationship: Option<Arc<Relationship>>,
}

impl Levels {
    /// So many effects of unit variance.
    pub fn independent(count: usize) -> Self {
        Self {
            count,
            penalty: select(1, [0]),
            dense: true,
            relationship: None,
        }
    }

    pub(super) fn factorise(penalty: &SparseRows) -> Result<SquareRoot> {
        SquareRoot::of_rows(penalty)?
            .ok_or_else(|| Error::Numerical("A penalty is singular on its penalised part.".into()))
    }

    /// With this `penalty` in place of its own, and that penalty's factor.
    pub(super) fn root_with(&self, penalty: &SparseRows, own: SquareRoot) -> Result<Root> {
        let (size, determinant) = (own.size(), self.count as f64 * own.log_determinant);
        let Some(relationship) = self.relationship.clone() else {
            let rows = kronecker(&select(self.count, 0..self.count), penalty);
            let solver = move |effects: &mut [f64], transposed| own.solve(effects, transposed);
            return Ok(Root::new(rows, determinant, Vec::new(), Box::new(solver)));
        };
        let rows = kronecker(&relationship.root.rows(), penalty);
        let products = kronecker(&relationship.precision, &sandwich(penalty, None)?);
        let determinant = determinant + size as f64 * relationship.root.log_determinant;
        let solver = move |effects: &mut [f64], transposed| {
            own.solve(effects, transposed);
            for within in 0..size {
                let mut across: Vec<f64> =
                    effects[within..].iter().step_by(size).copied().collect();
                relationship.root.solve(&mut across, transposed);
                let places = effects[within..].iter_mut().step_by(size);
                places
                    .zip(across)
                    .for_each(|(effect, value)| *effect = value);
            }
        };
        Ok(Root {
            products: Ok(products).into(),
            ..Root::new(rows, determinant, Vec::new(), Box::new(solver))
        })
    }
}

impl Law for Levels {
    fn pattern(&self, first: usize, cliques: &mut Cliques) {
        let (penalty, size) = (&self.penalty, self.penalty.ncols());
        if let Some(relationship) = &self.relationship {
            for levels in relationship.root.cliques() {
                cliques.push(levels.map(|level| first + level * size));
            }
        }
        for level in (0..self.count).filter(|_| !self.dense) {
            for row in 0..penalty.nrows() {
                cliques.push(
                    penalty
                        .columns(row)
                        .iter()
                        .map(|j| first + level * size + j),
                );
            }
        }
    }

    fn root(&self, _: &[f64]) -> Result<Root> {
        self.root_with(&self.penalty, Self::factorise(&self.penalty)?)
    }
}
