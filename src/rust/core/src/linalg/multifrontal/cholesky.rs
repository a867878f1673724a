//! The factor `R` from the cross-product `A'A`, and the selected inverse from `R`.
//!
//! This takes a quarter of the work of reflections, in blocks, but squares the condition number.
//! The caller must judge whether the digits that remain are enough.

use super::structure::{Front, Structure};
use super::triangular::Triangular;
use crate::error::Result;
use crate::linalg::blocked::{complete_inverse, eliminate};
use crate::linalg::panel::Panel;
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::{add_multiple, dot};
use crate::numeric::runtime::{self, check_interrupt, require_memory, FEWER_EFFECTS};
use crate::numeric::simd::vectorised;
use std::ops::Range;

/// For each front that has heard from a child, the upper triangle of what it has been sent.
struct Waiting<'a> {
    structure: &'a Structure,
    open: Vec<Option<Box<Panel>>>,
    /// Whether a leaf with one pivot gets only that row, whose square is taken from its parent.
    thin_leaves: bool,
}

/// Subtracts the square of a row of `R` from the upper triangle of the parent of its front.
fn subtract_square(row: &[f64], places: &[usize], target: &mut Panel) {
    for (i, (&weight, &place)) in row.iter().zip(places).enumerate() {
        let out = target.row_mut(place);
        row[i..]
            .iter()
            .zip(&places[i..])
            .for_each(|(value, &j)| out[j] -= weight * value);
    }
}

/// Writes the first row and column of a front's inverse, from its one `row` of `R`.
fn invert_leaf(row: &[f64], places: &[usize], above: &Panel, inverse: &mut Panel) {
    let (first, sums) = inverse.row_mut(0).split_at_mut(1);
    let (scale, row) = (row[0].recip(), &row[1..]);
    // Four sums at a time hide each other's latency.
    vectorised(
        #[inline(always)]
        || {
            for (sums, own) in sums.chunks_mut(4).zip(places.chunks(4)) {
                let known = [0, 1, 2, 3].map(|k| above.row(own[k.min(own.len() - 1)]));
                let mut totals = [0.0; 4];
                for (weight, &j) in row.iter().zip(places) {
                    (0..4).for_each(|k| totals[k] += weight * known[k][j]);
                }
                sums.iter_mut()
                    .zip(totals)
                    .for_each(|(sum, total)| *sum = -scale * total);
            }
        },
    );
    first[0] = scale * (scale - dot(row, sums));
    (1..inverse.width()).for_each(|j| inverse.row_mut(j)[0] = inverse.row(0)[j]);
}

/// The place from which a separator is a run of consecutive columns in the parent.
fn last_run(front: &Front) -> usize {
    let breaks = front
        .in_parent
        .windows(2)
        .rposition(|pair| pair[0] + 1 < pair[1]);
    breaks.map_or(0, |before| before + 1)
}

impl<'a> Waiting<'a> {
    fn new(structure: &'a Structure, thin_leaves: bool) -> Self {
        Self {
            thin_leaves,
            structure,
            open: structure.fronts.iter().map(|_| None).collect(),
        }
    }

    /// Gives `work` each front's square, and sends its trailing block to the parent. Stops early
    /// and returns false if `work` does.
    fn run(
        &mut self,
        range: Range<usize>,
        mut work: impl FnMut(usize, &mut Panel) -> Result<bool>,
    ) -> Result<bool> {
        let (fronts, mut spare) = (&self.structure.fronts, Vec::<Box<Panel>>::new());
        let begin = |spare: &mut Vec<Box<Panel>>, front: usize| {
            let mut panel = spare.pop().unwrap_or_default();
            panel.reset_square(fronts[front].columns.len());
            panel
        };
        for (index, front) in range.clone().zip(&fronts[range]) {
            if index % 256 == 0 || front.columns.len() > 200 {
                check_interrupt()?;
            }
            let is_thin = self.thin_leaves && front.is_thin() && self.open[index].is_none();
            let mut panel = self.open[index].take().unwrap_or_else(|| {
                let (mut panel, width) = (spare.pop().unwrap_or_default(), front.columns.len());
                panel.reset(width);
                panel.grow(if is_thin { 1 } else { width });
                panel
            });
            if !work(index, &mut panel)? {
                return Ok(false);
            }
            if let Some(parent) = front.parent {
                let target = self.open[parent].get_or_insert_with(|| begin(&mut spare, parent));
                if is_thin {
                    subtract_square(&panel.row(0)[1..], &front.in_parent, target);
                    spare.push(panel);
                    continue;
                }
                let run = last_run(front);
                for (i, &place) in front.in_parent.iter().enumerate() {
                    let (row, out) = (
                        &panel.row(front.pivots + i)[front.pivots..],
                        target.row_mut(place),
                    );
                    let from = run.max(i);
                    for (value, &column) in row[i..from].iter().zip(&front.in_parent[i..]) {
                        out[column] += value;
                    }
                    add_multiple(&mut out[front.in_parent[from]..], 1.0, &row[from..]);
                }
            }
            spare.push(panel);
        }
        Ok(true)
    }

    fn join(&mut self, other: Self) {
        for (own, other) in self.open.iter_mut().zip(other.open) {
            match (own.as_mut(), other) {
                (Some(own), Some(other)) => {
                    (0..own.nrows()).for_each(|i| add_multiple(own.row_mut(i), 1.0, other.row(i)))
                }
                (None, other) => *own = other,
                (Some(_), None) => (),
            }
        }
    }
}

/// Runs `step` on every front, the branches on several threads, each with a `start(fronts)` of its
/// own. Returns those in the order of the fronts, or `None` if a step returned false.
fn sweep<S: Send>(
    (structure, thin_leaves): (&Structure, bool),
    start: impl Fn(Range<usize>) -> S + Sync,
    step: impl Fn(&mut S, usize, &mut Panel) -> Result<bool> + Sync,
) -> Result<Option<Vec<S>>> {
    require_memory(&[(1, structure.bytes(2))], FEWER_EFFECTS)?;
    let run = |waiting: &mut Waiting, range: Range<usize>| {
        let mut state = start(range.clone());
        let finished = waiting.run(range, |front, panel| step(&mut state, front, panel))?;
        Ok(finished.then_some(state))
    };
    let branches = runtime::map(structure.branches.clone(), |range| {
        let mut waiting = Waiting::new(structure, thin_leaves);
        (run(&mut waiting, range), waiting)
    })?;
    let (mut trunk, mut states) = (Waiting::new(structure, thin_leaves), Vec::new());
    for (state, waiting) in branches {
        states.push(state);
        trunk.join(waiting);
    }
    let first = structure.branches.last().map_or(0, |last| last.end);
    states.push(run(&mut trunk, first..structure.fronts.len()));
    states.into_iter().collect()
}

/// The whole of a symmetric matrix, of which `supplier()` adds a part to the upper triangle of
/// each front.
pub fn assemble<S: FnMut(usize, &mut Panel) + Send>(
    structure: &Structure,
    supplier: impl Fn() -> S + Sync,
) -> Result<SparseRows> {
    let start = |_| (supplier(), SparseRows::new(structure.ncols()));
    let parts = sweep((structure, false), start, |(supply, rows), index, panel| {
        supply(index, panel);
        let front = &structure.fronts[index];
        for i in 0..front.pivots {
            rows.push_row(
                front.columns[i..]
                    .iter()
                    .copied()
                    .zip(panel.row(i)[i..].iter().copied()),
            );
        }
        Ok(true)
    })?;
    let parts = parts.unwrap_or_default();
    require_memory(
        &[(parts.iter().map(|part| part.1.entry_count()).sum(), 96)],
        FEWER_EFFECTS,
    )?;
    let rows = parts
        .iter()
        .flat_map(|(_, rows)| (0..rows.nrows()).map(|i| rows.row(i)));
    let pivots = structure
        .fronts
        .iter()
        .flat_map(|front| &front.columns[..front.pivots]);
    Ok(SparseRows::from_triangle(
        structure.ncols(),
        pivots.copied().zip(rows),
    ))
}

impl Triangular {
    /// `supplier()` adds to each front its pivots' rows of `A'A`, from the diagonal on. `None` if
    /// that is not positive definite to working precision.
    pub fn cholesky<S: FnMut(usize, &mut Panel) + Send>(
        structure: &Structure,
        supplier: impl Fn() -> S + Sync,
    ) -> Result<Option<Self>> {
        let start = |fronts| (supplier(), Self::with_room(structure, fronts));
        let parts = sweep(
            (structure, true),
            start,
            |(supply, factor), index, panel| {
                let pivots = structure.fronts[index].pivots;
                supply(index, panel);
                let positive = eliminate(panel, pivots)?;
                (0..pivots).for_each(|i| panel.row_mut(i)[..i].fill(0.0));
                factor.push_front(panel, pivots);
                Ok(positive)
            },
        )?;
        Ok(parts
            .into_iter()
            .flatten()
            .map(|part| part.1)
            .reduce(|mut factor, next| {
                factor.append(next);
                factor
            }))
    }

    /// Calls `visit` with each front and `(R1'R1)^-1` on its columns, which is zero for the last
    /// column, `y`. Unlike `visit_inverse`, this loses the digits that squaring does.
    pub fn visit_covariance(
        &self,
        structure: &Structure,
        mut visit: impl FnMut(usize, &Panel),
    ) -> Result<()> {
        structure.descend(|index, above, inverse| {
            self.invert_front(structure, index, above, inverse)?;
            visit(index, inverse);
            Ok(())
        })
    }

    /// The same with the branches on several threads, each with a `start()` of its own. Unless a front
    /// is wanted `whole`, only the rows and columns of its pivots may be read.
    pub fn fold_covariance<S: Send>(
        &self,
        (structure, whole): (&Structure, impl Fn(usize) -> bool + Sync),
        start: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, usize, &Panel) + Sync,
    ) -> Result<Vec<S>> {
        let children = structure.child_counts();
        let run = |range: Range<usize>, later: &[_]| {
            let mut state = start();
            let kept = structure.descend_within(range, later, |index, above, inverse| {
                let front = &structure.fronts[index];
                if children[index] == 0 && front.is_thin() && !whole(index) {
                    inverse.reshape_square(front.columns.len());
                    invert_leaf(self.front(index), &front.in_parent, above, inverse);
                } else {
                    self.invert_front(structure, index, above, inverse)?;
                }
                visit(&mut state, index, inverse);
                Ok(())
            })?;
            Ok((state, kept))
        };
        let first = structure.branches.last().map_or(0, |last| last.end);
        let (trunk, kept) = run(first..structure.fronts.len(), &[])?;
        let branches = runtime::map(structure.branches.clone(), |range| {
            run(range, &kept).map(|done| done.0)
        })?;
        branches.into_iter().chain([Ok(trunk)]).collect()
    }

    fn invert_front(
        &self,
        structure: &Structure,
        index: usize,
        above: &Panel,
        inverse: &mut Panel,
    ) -> Result<()> {
        let front = &structure.fronts[index];
        let is_last = index + 1 == structure.fronts.len();
        if is_last {
            inverse.reset_square(front.columns.len());
        } else {
            inverse.reshape_square(front.columns.len());
        }
        let run = last_run(front);
        for (i, &place) in front.in_parent.iter().enumerate() {
            let (row, out) = (
                above.row(place),
                &mut inverse.row_mut(front.pivots + i)[front.pivots..],
            );
            let (scattered, together) = out.split_at_mut(run);
            scattered
                .iter_mut()
                .zip(&front.in_parent)
                .for_each(|(out, &j)| *out = row[j]);
            together.copy_from_slice(&row[front.in_parent[run]..][..together.len()]);
        }
        let pivots = front.pivots - usize::from(is_last);
        complete_inverse(inverse, &self.front(index)[..pivots * front.columns.len()])
    }
}
