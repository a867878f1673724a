//! The posterior covariance of the raw coefficients, front by front, from the selected inverse.

use super::evaluation::Evaluation;
use crate::error::Result;
use crate::linalg::panel::Panel;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::forms::CovarianceRoot;
use crate::mixed::design::layout::Layout;
use crate::mixed::design::residual::Band;
use crate::numeric::simd::Element;

impl Evaluation<'_> {
    /// Adds `weight` times the covariance, over sigma^2, of the raw coefficients on each front of
    /// a layout. `map` is the model's, for the effects that count.
    pub fn add_covariances(
        &self,
        (layout, map): (&Layout, &SparseRows),
        weight: f64,
        roots: &mut [CovarianceRoot],
    ) -> Result<()> {
        let (model, parameters) = (self.model, &self.parameters);
        let assigned = model.assign(layout);
        if self.squaring_error.is_some() {
            return self.add_from_entries((layout, map), &assigned, weight, roots);
        }

        let (mut place, mut half) = (vec![0; model.ncols()], Panel::default());
        let (mut multipliers, mut scaled, mut combined) = (Vec::new(), Vec::new(), Vec::new());
        self.factor.visit_inverse(&model.structure, |front, root| {
            let columns = &model.structure.fronts[front].columns;
            columns
                .iter()
                .enumerate()
                .for_each(|(index, &column)| place[column] = index);
            parameters.multipliers(model, front, &mut multipliers);
            scaled.resize(columns.len(), 0.0);
            let used = assigned[front]
                .iter()
                .filter(|&&raw| !layout.ranges[raw].is_empty());
            for &raw_front in used {
                let raw_columns = &layout.structure.fronts[raw_front].columns;
                half.reset(root.width());
                for &raw in raw_columns {
                    let mut row = vec![0.0; columns.len()];
                    map.row(raw).for_each(|(j, value)| row[place[j]] = value);
                    parameters.scale_row(model, front, &multipliers, &row, &mut scaled);
                    let first = scaled.iter().position(|&value| value != 0.0).unwrap_or(0);
                    let end = scaled
                        .iter()
                        .rposition(|&value| value != 0.0)
                        .map_or(0, |last| last + 1);
                    root.combine(first, &scaled[first..end], &mut combined);
                    half.push(0).copy_from_slice(&combined);
                }
                for j in 0..half.width() {
                    roots[raw_front].add(weight, (0..half.nrows()).map(|i| half.row(i)[j]));
                }
                roots[raw_front].narrow();
            }
        })
    }

    /// The same from the entries of the inverse, which the normal equations have to enough digits.
    fn add_from_entries(
        &self,
        (layout, map): (&Layout, &SparseRows),
        assigned: &[Vec<usize>],
        weight: f64,
        roots: &mut [CovarianceRoot],
    ) -> Result<()> {
        let model = self.model;
        let (mut place, mut half, mut combined) =
            (vec![0; model.ncols()], Panel::default(), Vec::new());
        self.factor
            .visit_covariance(&model.structure, |front, covariance| {
                let columns = &model.structure.fronts[front].columns;
                columns
                    .iter()
                    .enumerate()
                    .for_each(|(index, &column)| place[column] = index);
                for &raw_front in assigned[front]
                    .iter()
                    .filter(|&&raw| !layout.ranges[raw].is_empty())
                {
                    let (mut loadings, mut entries) = (SparseRows::new(columns.len()), Vec::new());
                    half.reset(columns.len());
                    for &raw in &layout.structure.fronts[raw_front].columns {
                        for (j, value) in map.row(raw) {
                            self.parameters.for_row(model, j, |back, entry| {
                                entries.push((place[j] - back, value * entry))
                            });
                        }
                        covariance.combine_rows(entries.iter().copied(), &mut combined);
                        half.push(0).copy_from_slice(&combined);
                        loadings.push_row(entries.drain(..));
                    }
                    let entry = |i: usize, j: usize| {
                        f64::gather(loadings.values(j), loadings.columns(j), half.row(i))
                    };
                    roots[raw_front].add_entries(weight, entry);
                }
            })
    }

    /// Of `[Z X] C^-1 [Z X]'`.
    pub fn row_forms(&self) -> Result<Band> {
        let model = self.model;
        if self.squaring_error.is_some() && model.design.spec.residual.direction_count() > 1 {
            return self.linked_forms();
        }
        let mut roots = CovarianceRoot::for_each_front(&model.layout);
        self.add_covariances((&model.layout, &model.map), 1.0, &mut roots)?;
        Band::of_rows(model.design, &model.layout, &roots)
    }
}
