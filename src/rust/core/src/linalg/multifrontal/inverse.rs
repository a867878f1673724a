//! The selected inverse of `R1'R1`, in square-root form.
//!
//! On the columns of a front the inverse is `F F'`. Going from the root to the leaves,
//!
//! ```text
//! F = [ R11^-1   -R11^-1 R12 G ]
//!     [   0            G       ]
//! ```
//!
//! where `G` is the separator's rows of the parent's `F`. This is Takahashi's recurrence without
//! the squaring that ruins it for high-order penalties. It costs about one factorisation.

use super::front::Accumulator;
use super::structure::Structure;
use super::triangular::Triangular;
use crate::error::Result;
use crate::linalg::panel::Panel;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use std::ops::Range;

impl Triangular {
    /// Calls `visit` with each front and its `F`. The row of the last column, `y`, is zero.
    pub fn visit_inverse(
        &self,
        structure: &Structure,
        mut visit: impl FnMut(usize, &Panel),
    ) -> Result<()> {
        let (mut narrowed, mut known) = (Accumulator::default(), Vec::new());
        structure.descend(|index, above, root| {
            let front = &structure.fronts[index];
            let (pivots, separator) = (front.pivots, front.in_parent.len());
            if above.width() > 2 * separator + 4 {
                // Only G G' matters, so replace G by a square matrix.
                narrowed.reset(separator);
                for column in 0..above.width() {
                    for (value, &row) in narrowed.push(0).iter_mut().zip(&front.in_parent) {
                        *value = above.row(row)[column];
                    }
                }
                let transposed = narrowed.finish();
                transposed.triangularise();
                root.reset(pivots + transposed.nrows());
                root.grow(pivots + separator);
                for row in 0..separator {
                    let target = &mut root.row_mut(pivots + row)[pivots..];
                    (0..target.len()).for_each(|j| target[j] = transposed.row(j)[row]);
                }
            } else {
                root.reset(pivots + above.width());
                root.grow(pivots + separator);
                for (row, &source) in front.in_parent.iter().enumerate() {
                    root.row_mut(pivots + row)[pivots..].copy_from_slice(above.row(source));
                }
            }
            for (i, row) in self.rows(structure, index).enumerate().rev() {
                if i % 64 == 63 {
                    check_interrupt()?;
                }
                if front.columns[i] + 1 < structure.ncols() {
                    root.combine(i + 1, &row[i + 1..], &mut known);
                    known[i] = -1.0;
                    let scale = -1.0 / row[i];
                    for (target, value) in root.row_mut(i).iter_mut().zip(&known) {
                        *target = scale * value;
                    }
                }
            }
            visit(index, root);
            Ok(())
        })
    }
}

/// For each front, its panel while a child still needs that.
pub(super) type Kept = Vec<Option<Box<Panel>>>;

impl Structure {
    /// Goes from the root to the leaves. `fill` makes a panel for each front from its parent's.
    pub(super) fn descend(
        &self,
        fill: impl FnMut(usize, &Panel, &mut Panel) -> Result<()>,
    ) -> Result<()> {
        self.descend_within(0..self.fronts.len(), &[], fill)
            .map(|_| ())
    }

    /// The same for a run of fronts, given what a descent of the `later` ones has kept.
    pub(super) fn descend_within(
        &self,
        range: Range<usize>,
        later: &[Option<Box<Panel>>],
        mut fill: impl FnMut(usize, &Panel, &mut Panel) -> Result<()>,
    ) -> Result<Kept> {
        if later.is_empty() {
            require_memory(&[(1, self.bytes(0))], FEWER_EFFECTS)?;
        }
        let mut children = self.child_counts();
        let mut kept: Kept = vec![None; self.fronts.len()];
        let (mut spare, orphan) = (Vec::<Box<Panel>>::new(), Panel::new(0));
        for (index, front) in range.clone().zip(&self.fronts[range]).rev() {
            if index % 256 == 255 || front.columns.len() > 100 {
                check_interrupt()?;
            }
            let above = front
                .parent
                .and_then(|parent| kept[parent].as_deref().or_else(|| later[parent].as_deref()));
            let mut panel = spare.pop().unwrap_or_default();
            fill(index, above.unwrap_or(&orphan), &mut panel)?;
            if children[index] > 0 {
                kept[index] = Some(panel);
            } else {
                spare.push(panel);
            }
            if let Some(parent) = front.parent {
                children[parent] -= 1;
                if children[parent] == 0 {
                    spare.extend(kept[parent].take());
                }
            }
        }
        Ok(kept)
    }
}
