//! Which raw columns meet in a set of rows, and the rows sorted by the front that takes them.
//!
//! The layout depends on neither the response nor the weights. It costs O(n) and 4 bytes a row.

use super::chunk::{chunks, Detail};
use super::rows::{Rows, Segment, TASK};
use crate::error::{Error, Result};
use crate::linalg::multifrontal::{Cliques, Structure};
use crate::numeric::runtime;
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS, FEWER_ROWS};
use std::ops::Range;

pub struct Layout {
    pub structure: Structure,
    /// The rows, by their first column in the order of elimination.
    pub order: Vec<u32>,
    /// For each front, its rows in `order`.
    pub ranges: Vec<Range<usize>>,
}

/// A segment whose columns differ between rows, with the first column in each row.
struct Varying<'a> {
    segment: &'a Segment<'a>,
    first: Vec<u32>,
}

impl Varying<'_> {
    fn span(&self) -> usize {
        self.segment.block.span()
    }

    /// Those of all the strips of its block.
    fn columns(&self, offset: usize) -> impl Iterator<Item = usize> + '_ {
        let block = self.segment.block;
        let firsts = block
            .strips
            .iter()
            .map(move |strip| block.start + offset + strip);
        firsts.flat_map(|first| first..first + block.width)
    }

    fn width(&self) -> usize {
        self.segment.block.width * self.segment.block.strips.len()
    }

    /// The distinct pairs of offsets in their blocks that two segments take in the same row.
    fn pairs(&self, other: &Self) -> Vec<(usize, usize)> {
        let span = other.span();
        let rows = self.first.iter().zip(&other.first);
        let keys = rows.map(|(&a, &b)| a as usize * span + b as usize);
        let distinct: Vec<usize> = if self.span() * span <= 16 * self.first.len() {
            let mut seen = vec![false; self.span() * span];
            keys.for_each(|key| seen[key] = true);
            (0..seen.len()).filter(|&key| seen[key]).collect()
        } else {
            let mut keys: Vec<usize> = keys.collect();
            keys.dedup();
            keys.sort_unstable();
            keys.dedup();
            keys
        };
        distinct
            .iter()
            .map(|key| (key / span, key % span))
            .collect()
    }
}

fn varying<'a>(rows: &'a Rows<'a>) -> Result<Vec<Varying<'a>>> {
    let varies =
        |&index: &usize| !rows.segments[index].block.whole && rows.segments[index].strip == 0;
    let indices: Vec<usize> = (0..rows.segments.len()).filter(varies).collect();
    let mut offsets: Vec<Vec<u32>> = indices.iter().map(|_| vec![0; rows.len]).collect();
    let mut tasks: Vec<(usize, Vec<&mut [u32]>)> = (0..rows.len)
        .step_by(TASK)
        .map(|start| (start, Vec::new()))
        .collect();
    for offsets in &mut offsets {
        tasks
            .iter_mut()
            .zip(offsets.chunks_mut(TASK))
            .for_each(|(task, part)| task.1.push(part));
    }
    runtime::map(tasks, |(start, mut parts)| {
        let mut chunk = rows.chunk();
        for (first, members) in chunks(start..rows.len.min(start + TASK)) {
            rows.fill(members, Detail::Columns, &mut chunk);
            for (part, &index) in parts.iter_mut().zip(&indices) {
                let block = rows.segments[index].block;
                let out = &mut part[first - start..][..chunk.len];
                let firsts = out.iter_mut().zip(&chunk.first[index]);
                firsts.for_each(|(out, first)| *out = first - block.start as u32);
                if !block.is_banded() && block.width < block.size {
                    out.iter_mut()
                        .for_each(|out| *out -= *out % block.size as u32);
                }
            }
        }
    })?;
    let segments = indices.iter().map(|&index| &rows.segments[index]);
    Ok(segments
        .zip(offsets)
        .map(|(segment, first)| Varying { segment, first })
        .collect())
}

impl Layout {
    pub fn new(rows: &Rows) -> Result<Self> {
        let design = rows.design;
        if u32::try_from(design.ncols()).is_err() {
            let limit = format!("The limit is {} effects. {FEWER_EFFECTS}", u32::MAX);
            return Err(Error::Limit(limit));
        }
        require_memory(&[(rows.len, 24 + 4 * rows.segments.len())], FEWER_ROWS)?;
        require_memory(&[(design.ncols(), 64)], FEWER_EFFECTS)?;
        let varying = varying(rows)?;
        let blocks = rows.segments.iter().map(|segment| segment.block);
        let shared: Vec<usize> = blocks
            .filter(|block| block.whole)
            .map(|block| block.start)
            .collect();

        let mut cliques = Cliques::default();
        cliques.push(shared.iter().copied());
        for (index, one) in varying.iter().enumerate() {
            let mut seen = vec![false; one.span()];
            one.first
                .iter()
                .for_each(|&offset| seen[offset as usize] = true);
            let width = one.width();
            let count = seen.iter().filter(|&&seen| seen).count();
            cliques.reserve(count, width + shared.len())?;
            for offset in (0..seen.len()).filter(|&offset| seen[offset]) {
                cliques.push(one.columns(offset).chain(shared.iter().copied()));
            }
            for other in &varying[..index] {
                require_memory(&[(rows.len, 24)], FEWER_ROWS)?;
                let pairs = one.pairs(other);
                cliques.reserve(pairs.len(), width + other.width())?;
                for (a, b) in pairs {
                    cliques.push(one.columns(a).chain(other.columns(b)));
                }
                runtime::check_interrupt()?;
            }
        }
        let structure = Structure::analyse(&design.nodes(), &cliques)?;

        // A counting sort on the position of each row's leading column.
        let last = design.ncols() - 1;
        let common = shared
            .iter()
            .map(|&column| structure.position[column])
            .min();
        let mut leading: Option<Vec<u32>> = None;
        // A row and the one before it in its series are mostly in the same columns or the next. With
        // the two kinds apart, whole chunks have the same columns.
        let parted: Option<Vec<bool>> = match &varying[..] {
            [one, other] if one.segment.piece != other.segment.piece => Some(
                one.first
                    .iter()
                    .zip(&other.first)
                    .map(|(a, b)| a != b)
                    .collect(),
            ),
            _ => None,
        };
        for mut one in varying {
            let earliest = |offset: usize| {
                let positions = one.columns(offset).map(|column| structure.position[column]);
                positions.fold(common.unwrap_or(last), usize::min) as u32
            };
            let reach = one.columns(0).last().unwrap_or(0) - one.segment.block.start;
            let table: Vec<u32> = (0..one.span() - reach).map(earliest).collect();
            one.first
                .iter_mut()
                .for_each(|first| *first = table[*first as usize]);
            match &mut leading {
                Some(leading) => leading
                    .iter_mut()
                    .zip(one.first)
                    .for_each(|(a, b)| *a = b.min(*a)),
                None => leading = Some(one.first),
            }
        }
        let leading = leading.unwrap_or_else(|| vec![common.unwrap_or(last) as u32; rows.len]);
        let mut next = vec![0; design.ncols() + 1];
        leading
            .iter()
            .for_each(|&position| next[position as usize + 1] += 1);
        (0..design.ncols()).for_each(|position| next[position + 1] += next[position]);
        let ranges = (structure.fronts.iter())
            .map(|front| (structure.position[front.columns[0]], front.pivots))
            .map(|(first, pivots)| next[first]..next[first + pivots])
            .collect();
        let mut order = vec![0; rows.len];
        let mut place = |row: usize| {
            let slot = &mut next[leading[row] as usize];
            order[*slot] = row as u32;
            *slot += 1;
        };
        match parted {
            None => (0..rows.len).for_each(place),
            Some(parted) => {
                let of_kind = |kind: bool| parted.iter().zip(0..).filter(move |row| *row.0 == kind);
                of_kind(false)
                    .chain(of_kind(true))
                    .for_each(|(_, row)| place(row));
            }
        }
        Ok(Self {
            structure,
            order,
            ranges,
        })
    }

    /// The place in a front of the column of each rank.
    pub fn places_by_rank(&self, front: usize, rank: &[usize]) -> Vec<usize> {
        let columns = &self.structure.fronts[front].columns;
        let mut place = vec![0; columns.len()];
        columns
            .iter()
            .enumerate()
            .for_each(|(at, &column)| place[rank[column]] = at);
        place
    }

    /// Applies `work` to (a `wanted` front, some of its rows), in parallel, and returns the results in the
    /// order of the fronts. `work` also gets the rank of each raw column among those of the front,
    /// in which order the columns of a segment stay together.
    pub fn map_fronts<S, R: Send>(
        &self,
        wanted: impl Fn(usize) -> bool,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, usize, &[u32], &[usize]) -> R + Sync,
    ) -> Result<Vec<(usize, R)>> {
        // Each front leaves at most a square of results, and each row two numbers.
        let fronts = self.structure.fronts.iter().zip(&self.ranges);
        let left = fronts.map(|(front, rows)| {
            front.columns.len() * rows.len().min(2 * front.columns.len() + 64)
        });
        let needs = [
            (left.sum(), 16),
            (self.order.len(), 16),
            (2, self.structure.bytes(0)),
        ];
        require_memory(&needs, FEWER_EFFECTS)?;
        let (mut tasks, mut load) = (vec![Vec::new()], 0);
        for (front, range) in self
            .ranges
            .iter()
            .enumerate()
            .filter(|entry| wanted(entry.0))
        {
            // Each part ends with work that is cubic in the width, so wide fronts get few parts.
            let width = self.structure.fronts[front].columns.len();
            let parts = (range.len() / TASK.max(width.pow(3) / 32)).max(1);
            for members in self.order[range.clone()].chunks(range.len().div_ceil(parts).max(1)) {
                if load >= TASK {
                    load = 0;
                    tasks.push(Vec::new());
                }
                load += members.len();
                tasks
                    .last_mut()
                    .into_iter()
                    .for_each(|task| task.push((front, members)));
            }
        }
        let results = runtime::map(tasks, |parts: Vec<(usize, &[u32])>| {
            let (mut scratch, mut place) = (scratch(), vec![0; self.structure.ncols()]);
            let run = |(front, members): (usize, &[u32])| {
                let mut columns = self.structure.fronts[front].columns.clone();
                columns.sort_unstable();
                columns
                    .iter()
                    .enumerate()
                    .for_each(|(rank, &column)| place[column] = rank);
                (front, work(&mut scratch, front, members, &place))
            };
            parts.into_iter().map(run).collect::<Vec<_>>()
        })?;
        Ok(results.into_iter().flatten().collect())
    }
}
