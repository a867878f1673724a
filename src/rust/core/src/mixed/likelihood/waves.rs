//! What the data say of the waves `z` of an adaptive curve, as a quadratic about one point.
//!
//! Along the eigenvectors of their information `h`, the deviance is `h z^2 / 2 - b z`. Their prior
//! has the curvature `p = 2 / spread^2`, so the mode is `b / (h + p)`, and integrating them out
//! leaves `sum log(1 + h / p) - b^2 / (2 (h + p))`.

use super::evaluation::Evaluation;
use crate::error::Result;
use crate::linalg::dense::Eigen;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::WavePlaces;
use nalgebra::{DMatrix, DVector};

pub struct Waves {
    pub directions: DMatrix<f64>,
    pub information: DVector<f64>,
    pull: DVector<f64>,
}

pub fn prior_curvature(spread: f64) -> f64 {
    2.0 / (spread * spread)
}

impl Waves {
    /// Their spread must be positive.
    pub fn new(at: &Evaluation, places: &WavePlaces) -> Result<Self> {
        let (derivatives, shapes, count) =
            (at.derivatives()?, &at.parameters.shapes, places.z.len());
        let from_end = at.parameters.residual.len() + shapes.len() - places.z.start;
        let first = derivatives.joint.len() - from_end;
        let block = derivatives.information.view((first, first), (count, count));
        let gradient = derivatives
            .gradient
            .rows(derivatives.gradient.len() - from_end, count);
        let z = DVector::from_column_slice(&shapes[places.z.clone()]);
        let pull = block * &z + &z * prior_curvature(places.spread(&at.parameters)) - gradient;
        let Eigen { values, vectors } = Eigen::of(&block.into_owned())?;
        Ok(Self {
            pull: vectors.tr_mul(&pull),
            information: values.map(|value| value.max(0.0)),
            directions: vectors,
        })
    }

    fn determinant(&self, spread: f64) -> f64 {
        (&self.information / prior_curvature(spread))
            .map(f64::ln_1p)
            .sum()
    }

    fn mode(&self, spread: f64) -> DVector<f64> {
        self.pull
            .component_div(&self.information.add_scalar(prior_curvature(spread)))
    }

    /// Beyond that of a constant smoothness.
    pub fn deviance(&self, spread: f64) -> f64 {
        self.determinant(spread) - 0.5 * self.pull.dot(&self.mode(spread))
    }

    /// Gives the parameters this spread, with its mode and its determinant.
    pub fn set(&self, places: &WavePlaces, spread: f64, to: &mut Parameters) {
        let z = &self.directions * self.mode(spread);
        places.set(to, z.as_slice(), spread, self.determinant(spread));
    }
}
