//! The symbolic phase: an order for the columns, and the tree of dense fronts that it implies.

use super::merging::merged;
use super::ordering::{minimum_degree, Cliques, Nodes};
use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use std::collections::VecDeque;
use std::ops::Range;

/// Limits on a factorisation: stored entries (2 GB), and the width of one dense front.
pub const MAX_ENTRIES: usize = 250_000_000;
const MAX_WIDTH: usize = 12_000;
/// An order that needs fewer multiplications is not worth improving.
const CHEAP_WORK: f64 = 1e7;

pub struct Front {
    /// In order of elimination: the pivots, then the separator.
    pub columns: Vec<usize>,
    pub pivots: usize,
    pub parent: Option<usize>,
    /// Where the separator stands among the parent's columns.
    pub in_parent: Vec<usize>,
}

impl Front {
    /// Whether it has one pivot, and a separator that is not worth copying.
    pub(super) fn is_thin(&self) -> bool {
        self.pivots == 1 && (8..=200).contains(&self.in_parent.len())
    }
}

pub struct Structure {
    /// Children come before their parents.
    pub fronts: Vec<Front>,
    /// Runs of fronts, from the first on, that meet only in the fronts after the last run.
    pub branches: Vec<Range<usize>>,
    /// For each column, its place in the order of elimination and the front that eliminates it.
    pub position: Vec<usize>,
    pub front_of: Vec<usize>,
}

pub fn too_large() -> Error {
    Error::Limit(
        "The model is too large: its equations would need over 2 GB, or a dense block of over \
         12,000 effects. Give the curves fewer `knots`, or use fewer levels in crossed terms."
            .into(),
    )
}

/// A front in the making, in places of nodes: pivots `first..end`.
pub(super) struct Supernode {
    pub first: usize,
    pub end: usize,
    pub separator: VecDeque<usize>,
    pub pivot_columns: usize,
    pub separator_columns: usize,
    zeros: usize,
}

impl Supernode {
    /// Multiplications, with as many for each entry that is moved as would take that long.
    pub fn work(&self) -> f64 {
        self.work_with(0)
    }

    /// The same with `more` pivots. No front may be wider than the limit.
    pub fn work_with(&self, more: usize) -> f64 {
        if self.pivot_columns + more + self.separator_columns > MAX_WIDTH && more > 0 {
            return f64::INFINITY;
        }
        let (pivots, rest) = (
            (self.pivot_columns + more) as f64,
            self.separator_columns as f64,
        );
        pivots * (pivots * pivots / 3.0 + pivots * rest + rest * rest)
            + 40.0 * (pivots + rest).powi(2)
    }
}

/// Symbolic elimination. A node joins the front before it if that stores few extra zeros.
/// Fails once the fronts need over `most_work`.
fn supernodes(sizes: &[usize], cliques: &Cliques, most_work: f64) -> Result<Vec<Supernode>> {
    let count = sizes.len();
    let starts = (0..cliques.ends.len())
        .filter_map(|clique| Some((*cliques.get(clique).iter().min()?, clique)));
    let starting_at = Cliques::grouped(count, starts);
    let mut children: Vec<Vec<usize>> = vec![Vec::new(); count];
    let (mut fronts, mut seen) = (Vec::<Supernode>::new(), vec![usize::MAX; count]);
    let (mut entries, mut covered, mut work) = (0, 0, 0.0);
    for place in 0..count {
        let waiting = std::mem::take(&mut children[place]);
        let own = starting_at.get(place).iter().flat_map(|&c| cliques.get(c));
        // A node that brings nothing new continues the front before it.
        let is_only_child = waiting.len() == 1 && waiting[0] + 1 == fronts.len();
        let continued = fronts.last_mut().filter(|last| {
            is_only_child
                && own
                    .clone()
                    .all(|node| last.separator.binary_search(node).is_ok())
        });
        let (separator, separator_columns) = if let Some(last) = continued {
            last.separator.pop_front();
            (
                std::mem::take(&mut last.separator),
                last.separator_columns - sizes[place],
            )
        } else {
            let inherited = waiting.iter().flat_map(|&child| &fronts[child].separator);
            let is_new = |&other: &usize| {
                other > place && std::mem::replace(&mut seen[other], place) != place
            };
            let mut separator: Vec<usize> = inherited.chain(own).copied().filter(is_new).collect();
            separator.sort();
            let columns = separator.iter().map(|&other| sizes[other]).sum();
            (separator.into(), columns)
        };
        let width = sizes[place] + separator_columns;
        entries += sizes[place] * width;
        if entries > MAX_ENTRIES || width > MAX_WIDTH || work > most_work {
            return Err(too_large());
        }
        let mut front = Supernode {
            first: place,
            end: place + 1,
            separator,
            pivot_columns: sizes[place],
            separator_columns,
            zeros: 0,
        };
        if let Some(last) = fronts
            .last()
            .filter(|_| waiting.contains(&(fronts.len() - 1)))
        {
            let zeros = last.zeros + last.pivot_columns * (width - last.separator_columns);
            if zeros == last.zeros || zeros <= 48 + last.pivot_columns * width / 4 {
                front.first = last.first;
                front.pivot_columns += last.pivot_columns;
                front.zeros = zeros;
                work -= last.work();
                fronts.pop();
            }
        }
        if let Some(&next) = front.separator.front() {
            children[next].push(fronts.len());
        }
        work += front.work();
        fronts.push(front);
        if place % 1024 == 1023 {
            check_interrupt()?;
        }
        // The separators, and the lists of columns that are made from them.
        if entries > covered {
            require_memory(&[(entries, 16)], FEWER_EFFECTS)?;
            covered = entries + entries / 4;
        }
    }
    if work > most_work {
        Err(too_large())
    } else {
        Ok(fronts)
    }
}

impl Structure {
    /// For each row of a symmetric matrix, the entries that lie in the front that eliminates it, by
    /// their places there.
    pub fn within_fronts(&self, matrix: &SparseRows) -> SparseRows {
        let entries = (matrix.entry_count() * 2).div_ceil(3);
        let mut within = SparseRows::with_capacity(self.ncols(), entries);
        let (mut place, mut entered) = (vec![(u32::MAX, 0); self.ncols()], usize::MAX);
        for (row, &front) in self.front_of.iter().enumerate() {
            if std::mem::replace(&mut entered, front) != front {
                let columns = self.fronts[front].columns.iter().zip(0_u32..);
                columns.for_each(|(&j, at)| place[j] = (front as u32, at));
            }
            let own = matrix
                .row(row)
                .filter(|entry| place[entry.0].0 == front as u32);
            within.push_row(own.map(|(j, value)| (place[j].1 as usize, value)));
        }
        within
    }

    pub fn analyse(layout: &Nodes, cliques: &Cliques) -> Result<Self> {
        let sizes = &layout.sizes;
        let needs = [(cliques.members.len(), 24), (sizes.len(), 400)];
        require_memory(&needs, FEWER_EFFECTS)?;
        let (mut node_of, mut starts) = (Vec::new(), Vec::new());
        for (node, &size) in sizes.iter().enumerate() {
            starts.push(node_of.len());
            node_of.resize(node_of.len() + size, node);
        }
        let (mut nodes, mut seen) = (Cliques::default(), vec![usize::MAX; sizes.len()]);
        for (index, clique) in cliques.iter().enumerate() {
            let members = clique.iter().map(|&column| node_of[column]);
            nodes.push(members.filter(|&node| std::mem::replace(&mut seen[node], index) != index));
        }
        let eliminate = |order: Vec<usize>, most_work: f64| {
            let (mut place, mut placed) = (vec![0; order.len()], nodes.clone());
            (0..order.len()).for_each(|at| place[order[at]] = at);
            placed
                .members
                .iter_mut()
                .for_each(|node| *node = place[*node]);
            let ordered_sizes: Vec<usize> = order.iter().map(|&node| sizes[node]).collect();
            supernodes(&ordered_sizes, &placed, most_work).map(|supernodes| (order, supernodes))
        };
        let work = |found: &Result<(_, Vec<Supernode>)>| {
            found.as_ref().map_or(f64::INFINITY, |found| {
                found.1.iter().map(Supernode::work).sum()
            })
        };
        // If all that the blocks leave is one dense front, no order can do much better.
        let filled = || {
            let (order, count) = layout.blocks_first()?;
            eliminate(order, f64::INFINITY)
                .ok()
                .filter(|found| found.1.last().is_some_and(|last| last.first <= count))
        };
        let (order, supernodes) = if layout.separable {
            eliminate(layout.by_level(), f64::INFINITY)?
        } else if let Some(found) = filled() {
            found
        } else {
            let degrees = minimum_degree(sizes.len(), &nodes);
            // Minimum degree is blind to the sizes of nodes, and can miss a plain order by far. It
            // also lists every pair of neighbours, which a plain order has no need of.
            let plain = [layout.bands_first(), layout.levels_first()];
            if plain.iter().all(Option::is_none) {
                eliminate(degrees?, f64::INFINITY)?
            } else {
                let cheap = degrees.clone().and_then(|own| eliminate(own, CHEAP_WORK));
                cheap.or_else(|_| {
                    let mut best = Err(too_large());
                    for order in plain.into_iter().flatten().chain(degrees) {
                        best = eliminate(order, work(&best)).or(best);
                    }
                    best
                })?
            }
        };
        let (order, supernodes) = merged(order, supernodes);
        let columns_at =
            |place: usize| starts[order[place]]..starts[order[place]] + sizes[order[place]];

        let mut structure = Self {
            fronts: Vec::new(),
            branches: Vec::new(),
            position: vec![0; node_of.len()],
            front_of: vec![0; node_of.len()],
        };
        let mut position = 0;
        for (index, supernode) in supernodes.into_iter().enumerate() {
            let places = (supernode.first..supernode.end).chain(supernode.separator);
            let mut columns =
                Vec::with_capacity(supernode.pivot_columns + supernode.separator_columns);
            columns.extend(places.flat_map(columns_at));
            for &column in &columns[..supernode.pivot_columns] {
                (structure.position[column], structure.front_of[column]) = (position, index);
                position += 1;
            }
            structure.fronts.push(Front {
                columns,
                pivots: supernode.pivot_columns,
                parent: None,
                in_parent: Vec::new(),
            });
        }
        for index in 0..structure.fronts.len() {
            let front = &structure.fronts[index];
            let separator = &front.columns[front.pivots..];
            if let Some(parent) = structure.front_for(separator) {
                let in_parent = separator
                    .iter()
                    .map(|&j| structure.place_in(parent, j))
                    .collect();
                structure.fronts[index].parent = Some(parent);
                structure.fronts[index].in_parent = in_parent;
            }
        }
        structure.branches = structure.branch_out();
        Ok(structure)
    }

    /// Splits what comes before the first front with many children, if that is worth threads.
    fn branch_out(&self) -> Vec<Range<usize>> {
        let children = self.child_counts();
        let trunk = children.iter().position(|&count| count >= 100).unwrap_or(0);
        let costs: Vec<f64> = self.fronts[..trunk]
            .iter()
            .map(|front| self.cost_of(front))
            .collect();
        // Each branch fills a front of the trunk of its own, which must be cheap to merge.
        let widest = self.fronts[trunk..]
            .iter()
            .map(|front| front.columns.len())
            .max();
        let (total, merge) = (
            costs.iter().sum::<f64>(),
            4.0 * (widest.unwrap_or(0) as f64).powi(2),
        );
        let share = (total
            / [6.0, 2.0]
                .into_iter()
                .find(|count| total > count * count * merge)
                .unwrap_or(1.0))
        .max(1e6);
        let (mut branches, mut start, mut load, mut reach) = (Vec::new(), 0, 0.0, 0);
        for (index, (front, cost)) in self.fronts.iter().zip(costs).enumerate() {
            reach = reach.max(front.parent.filter(|&parent| parent < trunk).unwrap_or(0));
            load += cost;
            if reach <= index && (load >= share || index + 1 == trunk) {
                branches.push(start..index + 1);
                (start, load) = (index + 1, 0.0);
            }
        }
        branches.truncate(if branches.len() > 1 { usize::MAX } else { 0 });
        branches
    }

    pub(super) fn child_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.fronts.len()];
        let parents = self.fronts.iter().filter_map(|front| front.parent);
        parents.for_each(|parent| counts[parent] += 1);
        counts
    }

    /// The front that takes a row on the columns of a clique.
    pub fn front_for(&self, columns: &[usize]) -> Option<usize> {
        let first = columns
            .iter()
            .min_by_key(|&&column| self.position[column])?;
        Some(self.front_of[*first])
    }

    pub(super) fn place_in(&self, front: usize, column: usize) -> usize {
        let order = &self.fronts[front].columns;
        order.partition_point(|&other| self.position[other] < self.position[column])
    }

    /// For each front, the rows that it takes, in its own columns.
    pub fn distribute(&self, rows: &SparseRows) -> Vec<SparseRows> {
        let mut local: Vec<_> = self
            .fronts
            .iter()
            .map(|f| SparseRows::new(f.columns.len()))
            .collect();
        let mut entries = Vec::new();
        for row in 0..rows.nrows() {
            if let Some(front) = self.front_for(rows.columns(row)) {
                entries.extend(
                    rows.row(row)
                        .map(|(j, value)| (self.place_in(front, j), value)),
                );
                entries.sort_unstable_by_key(|entry| entry.0);
                local[front].push_row(entries.drain(..));
            }
        }
        local
    }

    pub fn ncols(&self) -> usize {
        self.position.len()
    }

    /// The bytes in `count` factors, and in the dense blocks that make or invert one.
    pub fn bytes(&self, count: usize) -> usize {
        let widths = self.fronts.iter().map(|front| front.columns.len());
        let entries = self.fronts.iter().zip(widths.clone());
        let entries: usize = entries.map(|(front, width)| front.pivots * width).sum();
        8 * count * entries + 48 * widths.max().unwrap_or(0).pow(2)
    }

    /// Roughly the multiplications in one factorisation.
    pub fn cost(&self) -> f64 {
        self.fronts.iter().map(|front| self.cost_of(front)).sum()
    }

    fn cost_of(&self, front: &Front) -> f64 {
        let parent = front
            .parent
            .map_or(0, |parent| self.fronts[parent].columns.len());
        let width = front.columns.len().max(parent.min(100)) as f64;
        2.0 * front.pivots as f64 * width * width + 500.0
    }
}
