//! The response as the last column of the equations: standardised, and less the curves' offsets.

use crate::family::Working;
use crate::mixed::design::columns::{Content, Scaling};
use crate::mixed::model::Model;
use crate::search::Dispersion;
use std::rc::Rc;

#[derive(Clone)]
pub enum Source<'a> {
    /// Values and their weights.
    Given(&'a [f64], Option<&'a [f64]>),
    Working(Rc<Working>),
}

impl Source<'_> {
    fn parts(&self) -> (&[f64], Option<&[f64]>) {
        match self {
            Self::Given(values, weights) => (values, *weights),
            Self::Working(working) => (&working.response, Some(&working.weights)),
        }
    }
}

#[derive(Clone)]
pub struct Response<'a> {
    source: Source<'a>,
    pub scaling: Scaling,
    /// Of the standardised response.
    pub dispersion: Dispersion,
    /// The column by raw columns, and the raw coefficients that it leaves out of the values.
    pub column: Vec<f64>,
    pub shift: Vec<f64>,
    /// A sum of squares that is no more than the rounding error of the values.
    pub rounding: f64,
}

impl<'a> Response<'a> {
    pub fn values(&self) -> &[f64] {
        self.source.parts().0
    }

    pub fn weights(&self) -> Option<&[f64]> {
        self.source.parts().1
    }

    pub fn new(model: &Model, source: Source<'a>, scaling: Scaling) -> Self {
        let (design, (values, weights)) = (model.design, source.parts());
        let (mut column, mut shift) = (vec![0.0; design.ncols()], vec![0.0; design.ncols()]);
        if model.fixed.constant.is_some() {
            shift[design.constant()] = scaling.centre;
        } else {
            column[design.constant()] = scaling.centre / scaling.spread;
        }
        // A curve's offset belongs to its first term.
        let mut seen = vec![false; design.spec.curves.len()];
        for block in &design.blocks {
            let Content::Basis { curve, .. } = block.content else {
                continue;
            };
            let offset = design.spec.curves[curve].0.offset.as_ref();
            if let Some(offset) = offset.filter(|_| !std::mem::replace(&mut seen[curve], true)) {
                for raw in 0..block.levels * block.size {
                    shift[block.start + raw] = offset[raw % block.size];
                    column[block.start + raw] = -offset[raw % block.size] / scaling.spread;
                }
            }
        }
        column[design.ncols() - 1] = 1.0;
        let total_weight = weights.map_or(values.len() as f64, |w| w.iter().sum());
        Self {
            source,
            scaling,
            dispersion: design.spec.dispersion.in_units_of(scaling.spread),
            column,
            shift,
            rounding: total_weight
                * (1e-15 * (20.0 + scaling.centre.abs() / scaling.spread)).powi(2),
        }
    }
}
