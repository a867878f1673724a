//! The natural size of each standard deviation, which makes the search blind to units.

use crate::mixed::model::components::{Component, Scale};
use crate::mixed::model::Model;
use crate::numeric::sort::extremes;

/// A scale this many times its balance leaves the penalty below rounding error.
pub const TOP: f64 = 1e9;
/// Under a shape the penalty must keep some digits, since only it tells some conditions apart.
const SHAPED_TOP: f64 = 1e5;

#[derive(Clone)]
pub struct Balance {
    /// For each scale, the value at which data and penalty weigh the same in a typical column.
    pub scales: Vec<f64>,
    /// For each factor, the size at which a typical level is half shrunk.
    pub factors: Vec<f64>,
    /// How many times its balance a scale can be.
    pub top: f64,
}

impl Balance {
    pub fn new(model: &Model, squares: &[f64]) -> Self {
        let prior_squares = &model.prior.squares;
        let scale = |scale: &Scale| {
            let data = &squares[scale.columns.clone()];
            // The columns of a confined curve are graded, from its smoothest function to its roughest.
            let mean = if model.components[scale.component].confined.is_empty() {
                data.iter().sum::<f64>() / data.len() as f64
            } else {
                let least = 1e-12 * extremes(data).1;
                let seen = data.iter().filter(|&&squares| squares > least);
                (seen.clone().map(|squares| squares.ln()).sum::<f64>() / seen.count() as f64).exp()
            };
            let prior = prior_squares[scale.columns.clone()]
                .iter()
                .map(|squares| squares.ln());
            let typical = (prior.sum::<f64>() / data.len() as f64).exp();
            if mean > 0.0 {
                (typical / mean).sqrt()
            } else {
                1.0
            }
        };
        let factor = |component: &Component| {
            let data = &squares[component.columns()];
            (data.len() as f64 / data.iter().sum::<f64>().max(1e-300)).sqrt()
        };
        Self {
            top: if model.conditions.is_some() {
                SHAPED_TOP
            } else {
                TOP
            },
            scales: model.scales.iter().map(scale).collect(),
            factors: model.unstructured_components().map(factor).collect(),
        }
    }
}
