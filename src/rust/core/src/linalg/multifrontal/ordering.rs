//! The pattern of a sparse matrix, and orders of its columns that keep the factor sparse.
//!
//! Columns come in nodes, runs that stay together. The last two nodes stay last.

use super::structure::{too_large, MAX_ENTRIES};
use crate::error::Result;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use std::ops::Range;

/// Sets of columns, each of which some row may fill.
#[derive(Default, Clone)]
pub struct Cliques {
    pub(super) ends: Vec<usize>,
    pub(super) members: Vec<usize>,
}

impl Cliques {
    pub fn push(&mut self, members: impl IntoIterator<Item = usize>) {
        self.members.extend(members);
        self.ends.push(self.members.len());
    }

    /// Makes room for `count` more cliques of `size` members.
    pub fn reserve(&mut self, count: usize, size: usize) -> Result<()> {
        let held = self.members.len() + self.ends.len();
        require_memory(&[(count, 8 * size + 8), (held, 8)], FEWER_EFFECTS)?;
        self.members.reserve_exact(count * size);
        self.ends.reserve_exact(count);
        Ok(())
    }

    pub(super) fn get(&self, clique: usize) -> &[usize] {
        let start = clique.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.members[start..self.ends[clique]]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[usize]> {
        (0..self.ends.len()).map(|clique| self.get(clique))
    }

    /// For each of `count` keys, the indices that `entries` pairs with it.
    pub(super) fn grouped(
        count: usize,
        entries: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Self {
        let mut ends = vec![0; count];
        entries.clone().for_each(|(key, _)| ends[key] += 1);
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut members = vec![0; total];
        for (key, index) in entries {
            members[ends[key]] = index;
            ends[key] += 1;
        }
        Self { ends, members }
    }
}

#[derive(Default)]
pub struct Nodes {
    pub(super) sizes: Vec<usize>,
    /// Runs of single columns, each with how many consecutive ones a row meets.
    bands: Vec<(Range<usize>, usize)>,
    /// For each node its level, or `SHARED`.
    levels: Vec<u32>,
    /// The longest run of blocks.
    most_blocks: Range<usize>,
    /// Whether levels meet only in the shared nodes, so that they can go first, one by one.
    pub separable: bool,
}

const SHARED: u32 = u32::MAX;

impl Nodes {
    /// Columns that keep their order.
    pub fn single(count: usize) -> Self {
        let mut nodes = Self {
            separable: true,
            ..Self::default()
        };
        (0..count).for_each(|_| nodes.push(None, 1));
        nodes
    }

    pub fn push(&mut self, level: Option<usize>, size: usize) {
        self.sizes.push(size);
        self.levels.push(level.map_or(SHARED, |level| level as u32));
    }

    /// One for each level that has columns.
    pub fn push_blocks(&mut self, sizes: impl Iterator<Item = usize>) {
        let first = self.sizes.len();
        for (level, size) in sizes.enumerate().filter(|block| block.1 > 0) {
            self.push(Some(level), size);
        }
        if self.sizes.len() - first > self.most_blocks.len() {
            self.most_blocks = first..self.sizes.len();
        }
    }

    pub fn push_bands(&mut self, levels: usize, size: usize, width: usize) {
        for level in 0..levels {
            self.bands
                .push((self.sizes.len()..self.sizes.len() + size, width));
            (0..size).for_each(|_| self.push(Some(level), 1));
        }
    }

    pub(super) fn by_level(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.sizes.len()).collect();
        order.sort_by_key(|&node| self.levels[node]);
        order
    }

    /// Level by level, if some are wide blocks.
    pub(super) fn levels_first(&self) -> Option<Vec<usize>> {
        let mut nodes = self.sizes.iter().zip(&self.levels);
        let is_wide = |(&size, &level): (&usize, &u32)| size > 4 && level != SHARED;
        nodes.any(is_wide).then(|| self.by_level())
    }

    /// The most numerous blocks first, and their count, if they leave few columns.
    pub(super) fn blocks_first(&self) -> Option<(Vec<usize>, usize)> {
        let rest = (0..self.sizes.len()).filter(|node| !self.most_blocks.contains(node));
        let left: usize = rest.clone().map(|node| self.sizes[node]).sum();
        let order = || {
            (
                self.most_blocks.clone().chain(rest).collect(),
                self.most_blocks.len(),
            )
        };
        (left <= self.most_blocks.len().min(4000)).then(order)
    }

    /// Pieces of the bands first, and then all else. Where many levels link distant parts of a long
    /// band, that leaves one dense block of those levels, which minimum degree can miss by far.
    pub(super) fn bands_first(&self) -> Option<Vec<usize>> {
        const PIECE: usize = 160;
        let mut early = vec![false; self.sizes.len()];
        for (band, width) in self.bands.iter().filter(|band| band.0.len() > 2 * PIECE) {
            band.clone()
                .for_each(|node| early[node] = (node - band.start) % PIECE + width <= PIECE);
        }
        let (mut order, late): (Vec<usize>, Vec<usize>) =
            (0..early.len()).partition(|&node| early[node]);
        let found = !order.is_empty();
        order.extend(late);
        found.then_some(order)
    }
}

/// Approximate minimum degree on all nodes but the last two. Any one clique may come last without
/// more fill, which spares listing the pairs of a very large one.
pub(super) fn minimum_degree(count: usize, cliques: &Cliques) -> Result<Vec<usize>> {
    const VERY_LARGE: usize = 2000;
    let (free, mut late) = (count - 2, vec![false; count]);
    let largest = cliques.iter().max_by_key(|clique| clique.len());
    for &node in largest
        .filter(|clique| clique.len() > VERY_LARGE)
        .unwrap_or_default()
    {
        late[node] = true;
    }
    let memberships = (0..cliques.ends.len())
        .flat_map(|clique| cliques.get(clique).iter().map(move |&node| (node, clique)));
    let cliques_of = Cliques::grouped(count, memberships);
    let (mut starts, mut neighbours) = (vec![0], Vec::new());
    let mut seen = vec![usize::MAX; count];
    for node in 0..free {
        // The ordering takes the pattern of A + A', so one triangle is enough.
        seen[node] = node;
        neighbours.push(node);
        for &clique in cliques_of.get(node).iter().filter(|_| !late[node]) {
            for &other in cliques.get(clique) {
                if other > node && other < free && !late[other] && seen[other] != node {
                    seen[other] = node;
                    neighbours.push(other);
                }
            }
        }
        neighbours[starts[node]..].sort_unstable();
        starts.push(neighbours.len());
        if neighbours.len() > MAX_ENTRIES / 8 {
            return Err(too_large());
        }
        if neighbours.len() + count > neighbours.capacity() {
            check_interrupt()?;
            require_memory(&[(neighbours.len() + count, 16)], FEWER_EFFECTS)?;
            neighbours.reserve(count);
        }
    }
    require_memory(&[(neighbours.len(), 32), (count, 120)], FEWER_EFFECTS)?;
    let (mut order, _, _) = amd::order(free, &starts, &neighbours, &amd::Control::default())
        .map_err(|_| too_large())?;
    order.sort_by_key(|&node| late[node]);
    order.extend(free..count);
    Ok(order)
}
