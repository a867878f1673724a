//! `[Z X] C^-1 [Z X]'` between neighbours on a grid, from the entries of the inverse.
//!
//! Errors on a grid link most levels, so fronts are wide, while a row has few entries. This costs
//! the square of those, where a root of each front's covariance would cost the cube of its width.

use super::evaluation::Evaluation;
use super::shapes::sparse_form;
use crate::error::Result;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::residual::Band;
use crate::mixed::design::rows::Rows;

impl Evaluation<'_> {
    /// `[Z Lambda, X]`.
    fn scaled_rows(&self) -> SparseRows {
        let (model, mut entries) = (self.model, Vec::new());
        Rows::plain(model.design).for_each_entry(|row, raw, value| {
            for (j, weight) in model.map.row(raw).filter(|_| value != 0.0) {
                self.parameters.for_row(model, j, |back, entry| {
                    entries.push((row, j - back, value * weight * entry))
                });
            }
        });
        SparseRows::from_entries(model.nrows(), model.ncols(), entries)
    }

    pub(super) fn linked_forms(&self) -> Result<Band> {
        let (model, rows) = (self.model, self.scaled_rows());
        let (layout, sources) = (&model.layout, model.design.spec.residual.sources());
        let pairs = Band::pairs(1 + sources.len());
        let mut forms = vec![vec![0.0; model.nrows()]; pairs.len()];
        let (mut place, mut linked) = (vec![0; model.ncols()], vec![Vec::new(); 1 + sources.len()]);
        self.factor
            .visit_covariance(&model.structure, |front, covariance| {
                let columns = model.structure.fronts[front].columns.iter().enumerate();
                columns.for_each(|(at, &j)| place[j] = at);
                let members = model.raw_fronts[front].iter();
                for &row in members.flat_map(|&raw| &layout.order[layout.ranges[raw].clone()]) {
                    let others = sources.iter().map(|source| source[row as usize]);
                    for (entries, source) in
                        linked.iter_mut().zip(std::iter::once(row).chain(others))
                    {
                        entries.clear();
                        entries.extend(
                            rows.row(source as usize)
                                .map(|(j, value)| (place[j], value)),
                        );
                    }
                    for (form, &(one, other)) in forms.iter_mut().zip(pairs) {
                        form[row as usize] = sparse_form(covariance, &linked[one], &linked[other]);
                    }
                }
            })?;
        Ok(Band { forms })
    }
}
