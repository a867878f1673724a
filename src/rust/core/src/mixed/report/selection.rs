//! Which random terms a query includes, as a projection `P` of the model's effects.
//!
//! `P` is one or zero on a whole term. Unstructured effects are held in a basis of their own, with
//! reported effects `T u`, so to keep only some of those takes `T^-1 diag(kept) T` in each level.

use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::mixed::model::Model;
use nalgebra::{DMatrix, DVector};

/// `terms` has one flag for each term, or one for each of its effects.
pub fn projection(model: &Model, terms: &[Vec<bool>]) -> Result<SparseRows> {
    let mut projection = SparseRows::new(model.ncols());
    for (component, kept) in model.components.iter().zip(terms) {
        if let [whole] = kept[..] {
            component
                .columns()
                .for_each(|j| projection.push_row([(j, f64::from(whole))]));
            continue;
        }
        let reported = &component.to_reported;
        let flags = DVector::from_iterator(kept.len(), kept.iter().map(|&flag| f64::from(flag)));
        let own = reported.solve_upper_triangular(&(DMatrix::from_diagonal(&flags) * reported));
        let own = own.ok_or(Error::input("A random term repeats a column."))?;
        for first in component.columns().step_by(component.size) {
            own.row_iter()
                .for_each(|row| projection.push_row((first..).zip(row.iter().copied())));
        }
    }
    (projection.nrows()..model.ncols()).for_each(|j| projection.push_row([(j, 1.0)]));
    Ok(projection)
}
