//! The diagonal blocks of `A'A Lambda C^-1`, from the entries of the inverse on each front.
//!
//! A front meets each entry of `A'A` that lies in a row of its pivots. One in a column of the
//! separator stands for its mirror image too.

use super::traces::Traces;
use crate::linalg::panel::Panel;
use crate::linalg::sparse::SparseRows;
use crate::mixed::model::parameters::{Multiplier, Parameters};
use crate::mixed::model::Model;

pub struct DiagonalBlocks<'a> {
    model: &'a Model<'a>,
    parameters: &'a Parameters,
    /// The size of the largest factor.
    reach: usize,
    /// For each column of the front, its entries of the block from its level's first column on.
    sums: Vec<f64>,
    /// For each column of the front, its entry of `Lambda`, or NaN if it belongs to a factor.
    scales: Vec<f64>,
}

impl<'a> DiagonalBlocks<'a> {
    pub fn new(model: &'a Model<'a>, parameters: &'a Parameters) -> Self {
        let sizes = parameters.factors.iter().map(|factor| factor.nrows());
        Self {
            model,
            parameters,
            reach: sizes.max().unwrap_or(1),
            sums: Vec::new(),
            scales: Vec::new(),
        }
    }

    pub fn add_front(
        &mut self,
        index: usize,
        products: &SparseRows,
        covariance: &Panel,
        traces: &mut Traces,
    ) {
        let (model, parameters, reach) = (self.model, self.parameters, self.reach);
        let (front, sums, scales) = (
            &model.structure.fronts[index],
            &mut self.sums,
            &mut self.scales,
        );
        sums.clear();
        sums.resize(front.columns.len() * reach, 0.0);
        parameters.lone_entries(model, index, scales);
        // Adds the part that an entry in row `own` and column `other` has in that row of its block.
        let add = |sums: &mut [f64], own: usize, other: usize, value: f64| {
            let (within, size) = match model.multiplier_of[front.columns[own]] {
                Multiplier::Factor(k, within) => {
                    (usize::from(within), parameters.factors[k as usize].nrows())
                }
                _ => (0, 1),
            };
            parameters.for_row(model, front.columns[other], |back, entry| {
                let row = &covariance.row(other - back)[own - within..][..size];
                for (sum, inverse) in sums[own * reach..].iter_mut().zip(row) {
                    *sum += value * entry * inverse;
                }
            });
        };
        for (i, &column) in front.columns[..front.pivots].iter().enumerate() {
            let (row, scale, mut own) = (covariance.row(i), scales[i], 0.0);
            for (at, value) in products.row(column) {
                let is_mirrored = at >= front.pivots;
                if (scale + scales[at]).is_nan() {
                    add(sums, i, at, value);
                    if is_mirrored {
                        add(sums, at, i, value);
                    }
                    continue;
                }
                own += value * row[at] * scales[at];
                if is_mirrored {
                    sums[at * reach] += value * row[at] * scale;
                }
            }
            sums[i * reach] += own;
        }
        for (&column, block) in front.columns.iter().zip(sums.chunks(reach)) {
            match model.multiplier_of[column] {
                Multiplier::One => (),
                Multiplier::Scale(k) => {
                    traces.edf[k as usize] += parameters.scales[k as usize] * block[0]
                }
                Multiplier::Factor(k, within) => {
                    let trace = &mut traces.unstructured[k as usize];
                    (0..trace.ncols()).for_each(|j| trace[(usize::from(within), j)] += block[j]);
                }
            }
        }
    }
}
