//! The prior of a curve whose smoothness varies: row `i` of its penalty has the weight `exp(g_i)`.
//!
//! The waves `z` of `g` are random, and are integrated out by Laplace's method (Krivobokova,
//! Crainiceanu and Kauermann 2008). So the deviance gains `|z|^2 / spread^2`, and a determinant
//! that a search holds at its value at the mode. The shapes are `z`, the spread, and that
//! determinant. A spread of zero is a constant smoothness.

use super::{Law, Levels, Role, Root, ShapeParameter, Slope};
use crate::error::Result;
use crate::linalg::multifrontal::Cliques;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::adaptation::Adaptation;
use crate::mixed::model::parameters::Parameters;
use nalgebra::DVector;
use std::ops::Range;
use std::sync::Arc;

pub struct Adaptive {
    pub levels: Levels,
    pub adaptation: Arc<Adaptation>,
}

/// Where an adaptive curve's parameters are among the shapes.
#[derive(Clone)]
pub struct WavePlaces {
    pub component: usize,
    pub scales: Range<usize>,
    pub z: Range<usize>,
}

impl WavePlaces {
    pub fn spread(&self, at: &Parameters) -> f64 {
        at.shapes[self.z.end]
    }

    pub fn set(&self, to: &mut Parameters, z: &[f64], spread: f64, determinant: f64) {
        to.shapes[self.z.clone()].copy_from_slice(z);
        to.shapes[self.z.end..][..2].copy_from_slice(&[spread, determinant]);
    }

    /// Makes the smoothness constant, but free to vary with this spread.
    pub fn reset(&self, to: &mut Parameters, spread: f64) {
        self.set(to, &vec![0.0; self.z.len()], spread, 0.0);
    }
}

/// Multiplies the rows by the factors, which repeat from level to level.
fn weighted(rows: &SparseRows, factors: &[f64]) -> SparseRows {
    let mut weighted = SparseRows::with_capacity(rows.ncols(), rows.entry_count());
    for (row, factor) in (0..rows.nrows()).zip(factors.iter().cycle()) {
        weighted.push_row(rows.row(row).map(|(j, value)| (j, value * factor)));
    }
    weighted
}

impl Law for Adaptive {
    fn shapes(&self) -> Vec<ShapeParameter> {
        let waves = std::iter::repeat_n(Role::Wave, self.adaptation.count());
        let shape = |role| ShapeParameter {
            scale: 0,
            start: 0.0,
            role,
        };
        waves.chain([Role::Spread; 2]).map(shape).collect()
    }

    fn pattern(&self, first: usize, cliques: &mut Cliques) {
        self.levels.pattern(first, cliques);
    }

    fn root(&self, shapes: &[f64]) -> Result<Root> {
        let (waves, count) = (&self.adaptation.waves, self.adaptation.count());
        let (z, spread, determinant) = (&shapes[..count], shapes[count], shapes[count + 1]);
        let factors = (waves * DVector::from_column_slice(z)).map(|g| (0.5 * g).exp());
        let penalty = weighted(&self.levels.penalty, factors.as_slice());
        let own = Levels::factorise(&penalty)?;
        let leverages = (spread > 0.0)
            .then(|| own.leverages(&penalty))
            .transpose()?;
        let mut root = self.levels.root_with(&penalty, own)?;
        if let Some(leverages) = leverages {
            let shares = waves.tr_mul(&DVector::from(leverages)) * self.levels.count as f64;
            for ((wave, share), z) in waves.column_iter().zip(&shares).zip(z) {
                root.log_determinant -= (z / spread).powi(2);
                root.slopes.push(Slope {
                    rows: root.rows.clone(),
                    change: weighted(&root.rows, (wave * 0.5).as_slice()),
                    share: share - 2.0 * z / (spread * spread),
                });
            }
            root.log_determinant -= determinant;
        }
        let none = || SparseRows::new(root.rows.ncols());
        root.slopes.resize_with(shapes.len(), || Slope {
            rows: none(),
            change: none(),
            share: 0.0,
        });
        Ok(root)
    }
}
