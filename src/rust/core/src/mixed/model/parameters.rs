//! The variance parameters, and the matrix `Lambda` that they make.

use super::components::{Component, Scale, Variance};
use super::Model;
use crate::numeric::simd::Element;
use nalgebra::DMatrix;

#[derive(Clone, Copy)]
pub enum Multiplier {
    One,
    Scale(u32),
    /// A factor, and the column's place in its level.
    Factor(u32, u16),
}

/// For each of the model's columns, what multiplies it in `Lambda`.
pub(super) fn multipliers(
    components: &[Component],
    scales: &[Scale],
    ncols: usize,
) -> Vec<Multiplier> {
    let mut all = vec![Multiplier::One; ncols];
    for (index, scale) in scales.iter().enumerate() {
        all[scale.columns.clone()].fill(Multiplier::Scale(index as u32));
    }
    for component in components {
        if let Variance::Factor(factor) = component.variance {
            for (j, within) in component.columns().zip((0..component.size as u16).cycle()) {
                all[j] = Multiplier::Factor(factor as u32, within);
            }
        }
    }
    all
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    /// Standard deviations relative to the residual's: `1 / sqrt(lambda)`.
    pub scales: Vec<f64>,
    /// Lower-triangular relative covariance factors.
    pub factors: Vec<DMatrix<f64>>,
    /// Those of the prior's root, as `Model::shapes` describes them.
    pub shapes: Vec<f64>,
    /// As the residual structure defines them.
    pub residual: Vec<f64>,
}

impl Parameters {
    pub fn with_scale(&self, index: usize, value: f64) -> Self {
        let mut parameters = self.clone();
        parameters.scales[index] = value;
        parameters
    }

    /// Whether there is any parameter other than the scales.
    pub fn has_others(&self) -> bool {
        self.factors.len() + self.shapes.len() + self.residual.len() > 0
    }

    /// The entries of a column of `Lambda`, with their rows.
    #[inline(always)]
    pub fn column(&self, model: &Model, column: usize) -> impl Iterator<Item = (usize, f64)> + '_ {
        let entries: &[f64] = match model.multiplier_of[column] {
            Multiplier::One => &[1.0],
            Multiplier::Scale(index) => std::slice::from_ref(&self.scales[index as usize]),
            Multiplier::Factor(index, within) => {
                let (factor, within) = (&self.factors[index as usize], usize::from(within));
                &factor.as_slice()[within * factor.nrows()..][within..factor.nrows()]
            }
        };
        (column..).zip(entries.iter().copied())
    }

    /// Calls `visit` with each entry of a row of `Lambda`, and how far it is left of the diagonal.
    #[inline(always)]
    pub fn for_row(&self, model: &Model, row: usize, mut visit: impl FnMut(usize, f64)) {
        match model.multiplier_of[row] {
            Multiplier::One => visit(0, 1.0),
            Multiplier::Scale(index) => visit(0, self.scales[index as usize]),
            Multiplier::Factor(index, within) => {
                let (factor, within) = (&self.factors[index as usize], usize::from(within));
                (0..=within).for_each(|back| visit(back, factor[(within, within - back)]));
            }
        }
    }

    /// The diagonal part of `Lambda` on the columns of a front.
    pub fn multipliers(&self, model: &Model, front: usize, out: &mut Vec<f64>) {
        let columns = model.structure.fronts[front].columns.iter();
        out.clear();
        out.extend(columns.map(|&j| model.scale_of(j).map_or(1.0, |k| self.scales[k])));
    }

    /// The same, with NaN for the columns of a factor.
    pub fn lone_entries(&self, model: &Model, front: usize, out: &mut Vec<f64>) {
        self.multipliers(model, front, out);
        for &(at, factor) in &model.unstructured[front] {
            out[at..at + self.factors[factor].nrows()].fill(f64::NAN);
        }
    }

    /// Sets `out` to `row Lambda`.
    #[inline]
    pub fn scale_row(
        &self,
        model: &Model,
        front: usize,
        multipliers: &[f64],
        row: &[f64],
        out: &mut [f64],
    ) {
        for ((out, value), multiplier) in out.iter_mut().zip(row).zip(multipliers) {
            *out = value * multiplier;
        }
        for &(at, factor) in &model.unstructured[front] {
            let (size, factor) = (
                self.factors[factor].nrows(),
                self.factors[factor].as_slice(),
            );
            for (j, out) in out[at..at + size].iter_mut().enumerate() {
                *out = (j..size).map(|i| row[at + i] * factor[j * size + i]).sum();
            }
        }
    }

    /// `Lambda x`, or `Lambda' x` if `transposed`.
    pub fn times<T: Element>(&self, model: &Model, mut x: Vec<T>, transposed: bool) -> Vec<T> {
        for (scale, &value) in model.scales.iter().zip(&self.scales) {
            x[scale.columns.clone()]
                .iter_mut()
                .for_each(|x| *x = x.scaled(value));
        }
        for (component, factor) in model.unstructured_components().zip(&self.factors) {
            let size = component.size;
            for level in x[component.columns()].chunks_exact_mut(size) {
                for step in 0..size {
                    if transposed {
                        level[step] = (step..size)
                            .fold(T::ZERO, |sum, i| sum.plus(factor[(i, step)], level[i]));
                    } else {
                        let i = size - 1 - step;
                        level[i] =
                            (0..=i).fold(T::ZERO, |sum, j| sum.plus(factor[(i, j)], level[j]));
                    }
                }
            }
        }
        x
    }
}
