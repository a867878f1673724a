//! A stable sort of finite numbers by distribution: O(n) unless they are very unevenly spread.
//!
//! One pass deals the values into buckets that fit in the cache. Each bucket is then dealt into
//! about as many slots as it has values, and finished by insertion.

use super::runtime;
use super::runtime::{require_memory, FEWER_ROWS};
use crate::error::Result;
use pulp::{Simd, WithSimd};

pub struct Sorted {
    pub values: Vec<f64>,
    /// Where each value came from.
    pub order: Vec<u32>,
}

const BUCKET_SIZE: usize = 4096;
const MAX_BUCKETS: usize = 1024;
const TASK_SIZE: usize = 1 << 16;
const INSERTION_SIZE: usize = 24;
/// After this many uneven deals, comparisons are quicker.
const MAX_DEPTH: usize = 4;

/// Maps a range of values onto slots, in order.
#[derive(Clone, Copy)]
struct Slots {
    lowest: f64,
    scale: f64,
    last: u32,
}

impl Slots {
    fn new((lowest, highest): (f64, f64), count: usize) -> Self {
        Self {
            lowest,
            scale: count as f64 / (highest - lowest),
            last: count as u32 - 1,
        }
    }

    #[inline(always)]
    fn of(self, value: f64) -> usize {
        (((value - self.lowest) * self.scale) as u32).min(self.last) as usize
    }
}

/// The least and the greatest value.
pub fn extremes(values: &[f64]) -> (f64, f64) {
    struct Extremes<'a>(&'a [f64]);
    impl WithSimd for Extremes<'_> {
        type Output = (f64, f64);
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> (f64, f64) {
            let (registers, rest) = S::as_simd_f64s(self.0);
            let (mut low, mut high) = (
                simd.splat_f64s(f64::INFINITY),
                simd.splat_f64s(f64::NEG_INFINITY),
            );
            for &register in registers {
                (low, high) = (simd.min_f64s(low, register), simd.max_f64s(high, register));
            }
            let range = (simd.reduce_min_f64s(low), simd.reduce_max_f64s(high));
            rest.iter().fold(range, |(low, high), &value| {
                (low.min(value), high.max(value))
            })
        }
    }
    pulp::Arch::new().dispatch(Extremes(values))
}

#[derive(Default)]
struct Scratch {
    pairs: Vec<(f64, u32)>,
    slots: Vec<u32>,
    ends: Vec<u32>,
}

fn insertion_sort(values: &mut [f64], order: &mut [u32]) {
    for next in 1..values.len() {
        let (value, source, mut at) = (values[next], order[next], next);
        if values[at - 1] > value {
            while at > 0 && values[at - 1] > value {
                (values[at], order[at]) = (values[at - 1], order[at - 1]);
                at -= 1;
            }
            (values[at], order[at]) = (value, source);
        }
    }
}

fn sort_bucket(values: &mut [f64], order: &mut [u32], scratch: &mut Scratch, depth: usize) {
    if values.len() <= INSERTION_SIZE {
        return insertion_sort(values, order);
    }
    let range = extremes(values);
    if range.0 == range.1 {
        return;
    }
    let Scratch { pairs, slots, ends } = scratch;
    pairs.clear();
    pairs.extend(values.iter().copied().zip(order.iter().copied()));
    if depth == MAX_DEPTH {
        // Adding zero makes -0 and 0 the same.
        pairs.sort_by(|a, b| (a.0 + 0.0).total_cmp(&(b.0 + 0.0)));
        for (at, &pair) in pairs.iter().enumerate() {
            (values[at], order[at]) = pair;
        }
        return;
    }
    // Spare slots leave the insertions little to do.
    let count = (4 * values.len()).min(16 * BUCKET_SIZE);
    let map = Slots::new(range, count);
    slots.clear();
    slots.extend(values.iter().map(|&value| map.of(value) as u32));
    ends.clear();
    ends.resize(count, 0);
    slots.iter().for_each(|&slot| ends[slot as usize] += 1);
    let (mut total, mut crowded) = (0, Vec::new());
    for end in ends.iter_mut() {
        let size = std::mem::replace(end, total);
        if size as usize > INSERTION_SIZE {
            crowded.push(total as usize..(total + size) as usize);
        }
        total += size;
    }
    for (&pair, &slot) in pairs.iter().zip(slots.iter()) {
        let end = &mut ends[slot as usize];
        (values[*end as usize], order[*end as usize]) = pair;
        *end += 1;
    }
    for rows in crowded {
        sort_bucket(
            &mut values[rows.clone()],
            &mut order[rows],
            scratch,
            depth + 1,
        );
    }
    insertion_sort(values, order);
}

/// Cuts the first `count` elements off a slice.
fn take<'a, T>(rest: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    let (head, tail) = std::mem::take(rest).split_at_mut(count);
    *rest = tail;
    head
}

/// Deals `x` into buckets, and returns their sizes.
fn deal(x: &[f64], sorted: &mut Sorted) -> Result<Vec<usize>> {
    let count = (x.len() / BUCKET_SIZE).min(MAX_BUCKETS);
    // Values beyond the range of a sample go to the end buckets.
    let sample: Vec<f64> = x.iter().step_by(x.len() / 1024).copied().collect();
    let map = Slots::new(extremes(&sample), count);
    let length = x.len().div_ceil(8).max(TASK_SIZE);
    let counts = runtime::map(x.chunks(length).collect(), |chunk| {
        let mut counts = vec![0; count];
        chunk.iter().for_each(|&value| counts[map.of(value)] += 1);
        counts
    })?;
    let (mut values, mut order) = (&mut sorted.values[..], &mut sorted.order[..]);
    let mut shares: Vec<Vec<_>> = counts.iter().map(|_| Vec::new()).collect();
    for bucket in 0..count {
        for (share, counts) in shares.iter_mut().zip(&counts) {
            let values = take(&mut values, counts[bucket]);
            share.push(values.iter_mut().zip(take(&mut order, counts[bucket])));
        }
    }
    let tasks = x.chunks(length).zip(shares).enumerate().collect();
    runtime::map(tasks, |(task, (chunk, mut share))| {
        for (source, &value) in ((task * length) as u32..).zip(chunk) {
            if let Some(place) = share[map.of(value)].next() {
                (*place.0, *place.1) = (value, source);
            }
        }
    })?;
    let size = |bucket| counts.iter().map(|counts| counts[bucket]).sum();
    Ok((0..count).map(size).collect())
}

pub fn sort(x: &[f64]) -> Result<Sorted> {
    require_memory(&[(x.len(), 32)], FEWER_ROWS)?;
    if x.len() < TASK_SIZE || x.is_sorted() {
        let (mut values, mut order): (_, Vec<u32>) = (x.to_vec(), (0..x.len() as u32).collect());
        if !x.is_sorted() {
            sort_bucket(&mut values, &mut order, &mut Scratch::default(), 0);
        }
        return Ok(Sorted { values, order });
    }
    let mut sorted = Sorted {
        values: vec![0.0; x.len()],
        order: vec![0; x.len()],
    };
    let sizes = deal(x, &mut sorted)?;
    let (mut values, mut order) = (&mut sorted.values[..], &mut sorted.order[..]);
    let tasks = sizes.chunks(8).map(|sizes| {
        let bucket = |&size| (take(&mut values, size), take(&mut order, size));
        sizes.iter().map(bucket).collect::<Vec<_>>()
    });
    runtime::map(tasks.collect(), |buckets| {
        let mut scratch = Scratch::default();
        for (values, order) in buckets {
            sort_bucket(values, order, &mut scratch, 0);
        }
    })?;
    Ok(sorted)
}

#[cfg(test)]
mod tests {
    use super::sort;

    #[test]
    fn agrees_with_a_stable_comparison_sort() {
        let shapes: [fn(f64) -> f64; 6] = [
            |u| u,
            |u| (7.0 * u).floor() - 3.0,
            |u| (600.0 * (u - 0.5)).exp(),
            |u| if u < 0.999 { u } else { 1e9 },
            |u| (2.0 * u - 1.0) * f64::MAX,
            |u| u * 1e-320,
        ];
        for n in [0, 1, 20, 1000, 70_000] {
            for shape in shapes {
                let x: Vec<f64> = (0..n)
                    .map(|i| shape((f64::from(i).powi(2) * 0.618_033_988_7).fract()))
                    .collect();
                let mut order: Vec<u32> = (0..n).collect();
                order.sort_by(|&a, &b| x[a as usize].total_cmp(&x[b as usize]));
                let sorted = sort(&x).unwrap();
                assert_eq!(sorted.order, order);
                assert!(order.iter().map(|&i| x[i as usize]).eq(sorted.values));
            }
        }
    }
}
