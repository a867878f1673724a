//! The numeric phase: the factor `R`, with `R'R = A'A`, and solves with it.

use super::front::Accumulator;
use super::structure::Structure;
use crate::error::Result;
use crate::linalg::panel::Panel;
use crate::numeric::runtime;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use crate::numeric::simd::{vectorised, Element};
use std::ops::Range;

/// A front this wide takes rows a third as wide faster through their cross-product.
const WIDE: usize = 100;

/// The rows of `R`, front by front. A front has fewer rows than pivots where `A` lacks rank.
pub struct Triangular {
    /// The values of each branch stay where its thread wrote them.
    parts: Vec<Vec<f64>>,
    /// For each front, its part and its values there.
    spans: Vec<(usize, Range<usize>)>,
}

/// A factorisation in progress: the rows so far, and what waits for each front to come.
struct Elimination {
    factor: Triangular,
    open: Vec<Option<Box<Accumulator>>>,
}

impl Elimination {
    fn new(structure: &Structure, range: Range<usize>) -> Self {
        Self {
            factor: Triangular::with_room(structure, range),
            open: structure.fronts.iter().map(|_| None).collect(),
        }
    }

    /// Takes over the sweep of the fronts that come next.
    fn join(&mut self, next: Self) {
        self.factor.append(next.factor);
        for (own, other) in self.open.iter_mut().zip(next.open) {
            match (own.as_mut(), other) {
                (Some(own), Some(mut other)) => own.push_panel(other.finish()),
                (None, other) => *own = other,
                (Some(_), None) => (),
            }
        }
    }

    fn run(
        &mut self,
        structure: &Structure,
        range: Range<usize>,
        may_square: &dyn Fn(usize) -> bool,
        supply: &mut dyn FnMut(usize, &mut Accumulator),
    ) -> Result<()> {
        let (fronts, open) = (&structure.fronts, &mut self.open);
        let spare = &mut Vec::new();
        let begin = |spare: &mut Vec<Box<Accumulator>>, front: usize| {
            let mut accumulator = spare.pop().unwrap_or_default();
            accumulator.reset(fronts[front].columns.len());
            accumulator
        };
        for (index, front) in range.clone().zip(&fronts[range]) {
            let width = front.columns.len();
            if index % 256 == 0 || width > WIDE {
                check_interrupt()?;
            }
            let mut accumulator = open[index].take().unwrap_or_else(|| begin(spare, index));
            supply(index, &mut accumulator);
            let panel = accumulator.finish();
            let mut rank = 0;
            for first in (0..front.pivots).step_by(WIDE) {
                rank = panel.eliminate(rank, first..front.pivots.min(first + WIDE));
                if width > WIDE {
                    check_interrupt()?;
                }
            }
            self.factor.push_front(panel, rank);
            if let Some(parent) = front.parent {
                let separator = width - front.pivots;
                if panel.nrows() > rank + separator {
                    let rows = panel.eliminate(rank, front.pivots..width);
                    panel.truncate(rows);
                    check_interrupt()?;
                }
                let target = open[parent].get_or_insert_with(|| begin(spare, parent));
                let square =
                    fronts[parent].columns.len() > WIDE.max(3 * separator) && may_square(index);
                for row in rank..panel.nrows() {
                    let leading = panel.leading(row);
                    let columns = &front.in_parent[leading - front.pivots..];
                    if square {
                        target.push_squared(columns, &panel.row(row)[leading..]);
                    } else {
                        target.push_sparse(columns, &panel.row(row)[leading..]);
                    }
                }
            }
            spare.push(accumulator);
        }
        Ok(())
    }
}

impl Triangular {
    /// With room for the rows of the fronts in `range`.
    pub(super) fn with_room(structure: &Structure, range: Range<usize>) -> Self {
        let sizes = structure.fronts[range.clone()]
            .iter()
            .map(|f| f.pivots * f.columns.len());
        Self {
            parts: vec![Vec::with_capacity(sizes.sum())],
            spans: Vec::with_capacity(range.len()),
        }
    }

    pub(super) fn push_front(&mut self, panel: &Panel, rank: usize) {
        let values = &mut self.parts[0];
        let first = values.len();
        (0..rank).for_each(|row| values.extend_from_slice(panel.row(row)));
        self.spans.push((0, first..values.len()));
    }

    pub(super) fn append(&mut self, next: Self) {
        let spans = next.spans.into_iter();
        self.spans
            .extend(spans.map(|(part, span)| (self.parts.len() + part, span)));
        self.parts.extend(next.parts);
    }

    /// The rows of a front, one after another.
    pub(super) fn front(&self, front: usize) -> &[f64] {
        let (part, span) = self.spans[front].clone();
        &self.parts[part][span]
    }

    /// `supply` pushes the rows of `A` that belong to a front. `may_square` says whether what is
    /// left of a front's rows may reach its parent through their cross-product.
    pub fn factor(
        structure: &Structure,
        may_square: impl Fn(usize) -> bool,
        mut supply: impl FnMut(usize, &mut Accumulator),
    ) -> Result<Self> {
        require_memory(&[(1, structure.bytes(1))], FEWER_EFFECTS)?;
        let all = 0..structure.fronts.len();
        let mut sweep = Elimination::new(structure, all.clone());
        sweep.run(structure, all, &may_square, &mut supply)?;
        Ok(sweep.factor)
    }

    /// The same with the branches of the tree on several threads, each with a `supplier()`.
    pub fn factor_branches<S: FnMut(usize, &mut Accumulator)>(
        structure: &Structure,
        may_square: impl Fn(usize) -> bool + Sync,
        supplier: impl Fn() -> S + Sync,
    ) -> Result<Self> {
        // Reflections merge branches at the cube of the trunk's width.
        let is_narrow = |last: &&Range<usize>| {
            structure.fronts[last.end..]
                .iter()
                .all(|f| f.columns.len() <= 2 * WIDE)
        };
        let Some(last) = structure.branches.last().filter(is_narrow) else {
            return Self::factor(structure, may_square, supplier());
        };
        require_memory(&[(2, structure.bytes(1))], FEWER_EFFECTS)?;
        let branches = runtime::map(structure.branches.clone(), |range| {
            let mut sweep = Elimination::new(structure, range.clone());
            sweep.run(structure, range, &may_square, &mut supplier())?;
            for accumulator in sweep.open.iter_mut().flatten() {
                accumulator.finish().triangularise();
            }
            Ok(sweep)
        })?;
        let mut trunk = Elimination::new(structure, last.end..structure.fronts.len());
        for branch in branches {
            trunk.join(branch?);
        }
        trunk.run(
            structure,
            last.end..structure.fronts.len(),
            &may_square,
            &mut supplier(),
        )?;
        Ok(trunk.factor)
    }

    /// The rows of a front, on its columns. Row `i` is zero before column `i`.
    pub fn rows(&self, structure: &Structure, front: usize) -> std::slice::ChunksExact<'_, f64> {
        self.front(front)
            .chunks_exact(structure.fronts[front].columns.len())
    }

    pub fn rows_mut(
        &mut self,
        structure: &Structure,
        front: usize,
    ) -> std::slice::ChunksExactMut<'_, f64> {
        let (part, span) = self.spans[front].clone();
        self.parts[part][span].chunks_exact_mut(structure.fronts[front].columns.len())
    }

    /// Every row with its columns.
    pub fn all_rows<'a>(
        &'a self,
        structure: &'a Structure,
    ) -> impl Iterator<Item = (&'a [usize], &'a [f64])> {
        structure
            .fronts
            .iter()
            .enumerate()
            .flat_map(move |(index, front)| {
                self.rows(structure, index)
                    .map(|row| (&front.columns[..], row))
            })
    }

    /// `R x`, in the order of `all_rows`.
    pub fn times<T: Element>(&self, structure: &Structure, x: &[T]) -> Vec<T> {
        let mut product = Vec::with_capacity(x.len());
        vectorised(
            #[inline(always)]
            || {
                for (index, front) in structure.fronts.iter().enumerate() {
                    for (i, row) in self.rows(structure, index).enumerate() {
                        product.push(T::gather(&row[i..], &front.columns[i..], x));
                    }
                }
            },
        );
        product
    }

    /// `R' v`, with `v` in the order of `all_rows`.
    pub fn transpose_times<T: Element>(&self, structure: &Structure, vector: &[T]) -> Vec<T> {
        let (mut product, mut weights) = (vec![T::ZERO; structure.ncols()], vector.iter());
        vectorised(
            #[inline(always)]
            || {
                for (index, front) in structure.fronts.iter().enumerate() {
                    for ((i, row), weight) in
                        self.rows(structure, index).enumerate().zip(&mut weights)
                    {
                        weight.scatter(&row[i..], &front.columns[i..], &mut product);
                    }
                }
            },
        );
        product
    }

    // What follows is for A = [A1 y], where A1 has full rank and y is the last column. It acts
    // with R1, the factor of A1, on vectors indexed by column.

    /// `log det(R1'R1)` and the residual sum of squares of `y`. `None` if `A1` lacks rank.
    pub fn determinant_and_residual(&self, structure: &Structure) -> Option<(f64, f64)> {
        let (mut log_determinant, mut product, mut count, mut residual) = (0.0, 1.0_f64, 1, 0.0);
        for (index, front) in structure.fronts.iter().enumerate() {
            for (i, row) in self.rows(structure, index).enumerate() {
                if front.columns[i] + 1 == structure.ncols() {
                    residual = row[i] * row[i];
                    continue;
                }
                count += 1;
                product *= row[i].abs();
                if !(1e-50..1e50).contains(&product) {
                    log_determinant += std::mem::replace(&mut product, 1.0).ln();
                }
            }
        }
        let log_determinant = 2.0 * (log_determinant + product.ln());
        (count == structure.ncols() && log_determinant.is_finite())
            .then_some((log_determinant, residual))
    }

    /// The coefficients of `y` on `A1`, and then minus one.
    pub fn least_squares(&self, structure: &Structure) -> Vec<f64> {
        let mut solution = vec![0.0; structure.ncols()];
        solution[structure.ncols() - 1] = -1.0;
        self.solve(structure, &mut solution);
        solution
    }

    /// Overwrites `x` with `R1^-1 (x - c r)`, where `c` is the last element of `x` and `r` the last
    /// column of `R`.
    pub fn solve<T: Element>(&self, structure: &Structure, x: &mut [T]) {
        vectorised(
            #[inline(always)]
            || {
                for (index, front) in structure.fronts.iter().enumerate().rev() {
                    for (i, row) in self.rows(structure, index).enumerate().rev() {
                        let column = front.columns[i];
                        if column + 1 < x.len() {
                            let known = T::gather(&row[i + 1..], &front.columns[i + 1..], x);
                            x[column] = x[column].plus(-1.0, known).scaled(1.0 / row[i]);
                        }
                    }
                }
            },
        );
    }

    /// Overwrites `x` with `R1'^-1 x`, and its last element with zero.
    pub fn solve_transposed<T: Element>(&self, structure: &Structure, x: &mut [T]) {
        vectorised(
            #[inline(always)]
            || {
                for (index, front) in structure.fronts.iter().enumerate() {
                    for (i, row) in self.rows(structure, index).enumerate() {
                        let column = front.columns[i];
                        if x[column] != T::ZERO {
                            x[column] = x[column].scaled(1.0 / row[i]);
                            x[column].scaled(-1.0).scatter(
                                &row[i + 1..],
                                &front.columns[i + 1..],
                                x,
                            );
                        }
                    }
                }
            },
        );
        x[structure.ncols() - 1] = T::ZERO;
    }
}
