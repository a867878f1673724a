//! The sparse algebra that building a curve needs. Rows keep their columns in increasing order.

use super::sparse::{SparseRows, ENTRIES_OF_TASK};
use super::vector::add_multiple;
use crate::error::Result;
use crate::numeric::runtime::{self, check_interrupt};
use std::ops::Range;

/// The given rows of the identity matrix.
pub fn select(size: usize, rows: impl IntoIterator<Item = usize>) -> SparseRows {
    let mut selection = SparseRows::new(size);
    rows.into_iter()
        .for_each(|j| selection.push_row([(j, 1.0)]));
    selection
}

pub fn scale(matrix: &SparseRows, factor: f64) -> SparseRows {
    let mut scaled = SparseRows::new(matrix.ncols());
    for i in 0..matrix.nrows() {
        scaled.push_row(matrix.row(i).map(|(j, value)| (j, value * factor)));
    }
    scaled
}

pub fn kronecker(left: &SparseRows, right: &SparseRows) -> SparseRows {
    let entries = left.entry_count() * right.entry_count();
    let mut result = SparseRows::with_capacity(left.ncols() * right.ncols(), entries);
    for (i, k) in (0..left.nrows()).flat_map(|i| (0..right.nrows()).map(move |k| (i, k))) {
        let block = |(j, a): (usize, f64)| {
            right
                .row(k)
                .map(move |(l, b)| (j * right.ncols() + l, a * b))
        };
        result.push_row(left.row(i).flat_map(block));
    }
    result
}

/// `left * right`. An entry that cancels to rounding error becomes an exact zero.
pub fn product(left: &SparseRows, right: &SparseRows) -> SparseRows {
    let mut result = SparseRows::new(right.ncols());
    // For each column, the sum of its terms and of their sizes.
    let mut sums: Vec<Option<(f64, f64)>> = vec![None; right.ncols()];
    let mut touched = Vec::new();
    for i in 0..left.nrows() {
        for (k, weight) in left.row(i) {
            for (j, value) in right.row(k) {
                let (sum, size) = sums[j].get_or_insert_with(|| {
                    touched.push(j);
                    (0.0, 0.0)
                });
                *sum += weight * value;
                *size += (weight * value).abs();
            }
        }
        touched.sort_unstable();
        result.push_row(touched.drain(..).filter_map(|j| {
            let (sum, size) = sums[j].take()?;
            (sum.abs() > 4.0 * f64::EPSILON * size || !size.is_finite()).then_some((j, sum))
        }));
    }
    result
}

type Row = Vec<(usize, f64)>;

/// The factor `R` of a QR decomposition, built a row at a time by Givens rotations. Banded rows
/// that arrive in order cost the square of their width each.
pub struct SparseTriangle {
    rows: Vec<Row>,
    scratch: [Row; 3],
}

impl SparseTriangle {
    pub fn new(size: usize) -> Self {
        Self {
            rows: vec![Vec::new(); size],
            scratch: Default::default(),
        }
    }

    pub fn of(matrix: &SparseRows) -> Result<Self> {
        let mut triangle = Self::new(matrix.ncols());
        for i in 0..matrix.nrows() {
            check_interrupt()?;
            triangle.add(matrix.row(i));
        }
        Ok(triangle)
    }

    pub fn add(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        let [row, kept, rest] = &mut self.scratch;
        row.clear();
        row.extend(entries.into_iter().filter(|entry| entry.1 != 0.0));
        while let Some(&(column, value)) = row.first() {
            let stored = &mut self.rows[column];
            let Some(&(_, diagonal)) = stored.first() else {
                return stored.clone_from(row);
            };
            let norm = diagonal.hypot(value);
            let (cos, sin) = (diagonal / norm, value / norm);
            kept.clear();
            rest.clear();
            let (mut upper, mut lower) = (stored.iter().peekable(), row.iter().peekable());
            while let Some(j) = [upper.peek(), lower.peek()]
                .iter()
                .flatten()
                .map(|e| e.0)
                .min()
            {
                let a = upper.next_if(|e| e.0 == j).map_or(0.0, |e| e.1);
                let b = lower.next_if(|e| e.0 == j).map_or(0.0, |e| e.1);
                kept.push((j, cos * a + sin * b));
                if j > column && cos * b != sin * a {
                    rest.push((j, cos * b - sin * a));
                }
            }
            stored.clone_from(kept);
            std::mem::swap(row, rest);
        }
    }

    pub fn to_sparse(&self) -> SparseRows {
        let mut factor = SparseRows::new(self.rows.len());
        self.rows
            .iter()
            .for_each(|row| factor.push_row(row.iter().copied()));
        factor
    }

    /// Minimises `|R a|` over the first `count` unknowns. Returns the map from the other unknowns
    /// to all of them, and the root of the minimum.
    pub fn eliminate(&self, count: usize) -> (SparseRows, SparseRows) {
        let rest = self.rows.len() - count;
        let mut solved = vec![Vec::new(); count];
        for (i, row) in self.rows[..count].iter().enumerate().rev() {
            let mut weights = vec![0.0; rest];
            for &(j, value) in row.iter().skip(1) {
                match j.checked_sub(count) {
                    Some(other) => weights[other] -= value / row[0].1,
                    None => add_multiple(&mut weights, -value / row[0].1, &solved[j]),
                }
            }
            solved[i] = weights;
        }
        let (mut map, mut root) = (SparseRows::new(rest), SparseRows::new(rest));
        solved
            .into_iter()
            .for_each(|row| map.push_row(row.into_iter().enumerate()));
        for (other, row) in self.rows[count..].iter().enumerate() {
            map.push_row([(other, 1.0)]);
            root.push_row(row.iter().map(|&(j, value)| (j - count, value)));
        }
        (map, root)
    }
}

/// The rows, one for each of these columns, that a pivoted QR decomposition of the
/// transpose takes first: those that best determine a combination of the columns.
pub fn pivot_rows(mut columns: Vec<Vec<f64>>) -> Vec<usize> {
    let mut chosen = Vec::new();
    while !columns.is_empty() {
        let size = |i: usize| columns.iter().map(|c| c[i] * c[i]).sum::<f64>();
        let sizes = (0..columns[0].len()).map(|i| (i, size(i)));
        let best = sizes.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |b| b.0);
        chosen.push(best);
        // Rotate the columns until only the last is non-zero in that row, and discard it.
        let mut last = columns.pop().unwrap_or_default();
        for column in columns.iter_mut().filter(|column| column[best] != 0.0) {
            let norm = last[best].hypot(column[best]);
            let (cos, sin) = (last[best] / norm, column[best] / norm);
            for (a, b) in last.iter_mut().zip(column.iter_mut()) {
                (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
            }
            column[best] = 0.0;
        }
    }
    chosen
}

/// A sparse vector that is being summed, in time proportional to the terms.
pub struct SparseSum {
    values: Vec<f64>,
    seen: Vec<bool>,
    touched: Vec<usize>,
    /// Consecutive entries that are all among those.
    run: Range<usize>,
}

impl SparseSum {
    pub fn new(size: usize) -> Self {
        Self {
            values: vec![0.0; size],
            seen: vec![false; size],
            touched: Vec::new(),
            run: 0..0,
        }
    }

    #[inline]
    pub fn add(&mut self, weight: f64, entries: impl Iterator<Item = (usize, f64)>) {
        for (j, value) in entries {
            if !std::mem::replace(&mut self.seen[j], true) {
                self.touched.push(j);
            }
            self.values[j] += weight * value;
        }
    }

    /// Adds a row whose columns are in increasing order. Rows of one dense block are quickest.
    #[inline]
    fn add_sorted(&mut self, weight: f64, matrix: &SparseRows, row: usize) {
        let run = match matrix.columns(row) {
            all @ [first, .., last] if last - first + 1 == all.len() => *first..last + 1,
            _ => return self.add(weight, matrix.row(row)),
        };
        if run == self.run {
            add_multiple(&mut self.values[run], weight, matrix.values(row));
        } else {
            self.add(weight, matrix.row(row));
            self.run = run;
        }
    }

    pub fn get(&self, index: usize) -> f64 {
        self.values[index]
    }

    /// Its entries in no order, after which it is zero.
    pub fn drain(&mut self) -> impl Iterator<Item = (usize, f64)> + '_ {
        self.run = 0..0;
        self.touched.drain(..).map(|j| {
            self.seen[j] = false;
            (j, std::mem::take(&mut self.values[j]))
        })
    }
}

/// `map' inner map`, or `map' map` without `inner`. The columns of a row are in no order.
pub fn sandwich(map: &SparseRows, inner: Option<&SparseRows>) -> Result<SparseRows> {
    let expected = inner.unwrap_or(map).entry_count() + map.entry_count();
    let (columns, tasks) = (map.transpose(), (expected / ENTRIES_OF_TASK).clamp(1, 8));
    let firsts =
        (0..tasks).map(|task| task * map.ncols() / tasks..(task + 1) * map.ncols() / tasks);
    let parts = runtime::map(firsts.collect(), |rows| {
        // The first part has room for the rest.
        let room = expected / if rows.start == 0 { 1 } else { tasks };
        sandwich_rows((map, &columns), inner, rows, room)
    })?;
    let mut parts = parts.into_iter();
    let mut result = parts.next().unwrap_or(Ok(SparseRows::new(map.ncols())))?;
    for part in parts {
        result.append(&part?, 0, 1.0);
    }
    Ok(result)
}

/// Some of its `rows`, given the `columns` of the map, with room for the `expected` entries.
fn sandwich_rows(
    (map, columns): (&SparseRows, &SparseRows),
    inner: Option<&SparseRows>,
    rows: Range<usize>,
    expected: usize,
) -> Result<SparseRows> {
    let mut result = SparseRows::with_capacity(map.ncols(), expected);
    let (mut half, mut whole) = (SparseSum::new(map.nrows()), SparseSum::new(map.ncols()));
    for j in rows {
        if j % 256 == 255 {
            check_interrupt()?;
        }
        match (inner, columns.columns(j)) {
            (None, _) => columns
                .row(j)
                .for_each(|(i, weight)| whole.add(weight, map.row(i))),
            (Some(inner), &[only]) => {
                let weight = columns.values(j)[0];
                inner
                    .row(only)
                    .for_each(|(i, value)| whole.add_sorted(weight * value, map, i));
            }
            (Some(inner), _) => {
                columns
                    .row(j)
                    .for_each(|(i, weight)| half.add(weight, inner.row(i)));
                half.drain()
                    .for_each(|(i, weight)| whole.add_sorted(weight, map, i));
            }
        }
        result.push_row(whole.drain());
    }
    Ok(result)
}
