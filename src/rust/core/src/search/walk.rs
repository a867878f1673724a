//! The dips of a criterion whose values are costly and come one at a time, for a solver that
//! finishes each by its own gradient.
//!
//! Steps go outwards from a known point, and stop where the bounds show that nothing better is left.

use super::scan::{Sample, Scan};
use crate::error::Result;

/// A factor of nine in lambda.
const STRIDE: f64 = 2.197_224_577_336_219_6;
/// A sample this far above the best may still sit beside a lower point.
const MARGIN: f64 = 1.0;
const MOST_SAMPLES: usize = 400;

/// A position that was sampled, and a better guess of the minimum beside it.
pub struct Foothold {
    pub sampled: f64,
    pub guess: f64,
}

/// Where to sample between `index` and the next, with the value of the sample that leads there.
fn split(scan: &Scan, index: usize, best: f64) -> Option<(f64, f64)> {
    let (rough, smooth) = (scan.samples[index], scan.samples[index + 1]);
    let width = smooth.position - rough.position;
    if rough.bound(&smooth) >= best - 1e-3 {
        None
    } else if width < 1.01 * STRIDE {
        // Where the criterion is low and flat, a narrow dip can hide between two steps.
        let flat = rough.value().max(smooth.value()) < best + 2.0 * MARGIN;
        (flat && width > 0.75 * STRIDE)
            .then_some((best + 2.0 * MARGIN, rough.position + 0.5 * width))
    } else if index == 0 && smooth.position.is_finite() {
        Some((smooth.value(), smooth.position - STRIDE))
    } else {
        Some((rough.value(), rough.position + STRIDE))
    }
}

/// `known` has the two limits and a sample between them. Returns up to three starts, best first.
/// A limit is reached from the sample next to it.
pub fn walk(function: impl Fn(f64) -> Result<Sample>, known: &[Sample]) -> Result<Vec<Foothold>> {
    let mut scan = Scan::default();
    scan.add(known);
    let best = |scan: &Scan| {
        scan.lowest(0..scan.samples.len())
            .map_or(0.0, |s| s.value())
    };
    for _ in 0..MOST_SAMPLES {
        let best = best(&scan);
        let splits = (1..scan.samples.len()).filter_map(|next| split(&scan, next - 1, best));
        let Some((_, position)) = splits.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            break;
        };
        scan.add(&[function(position)?]);
    }
    let (value, best) = (|dip: usize| scan.samples[dip].value(), best(&scan));
    let mut dips: Vec<usize> = scan
        .dips()
        .filter(|&dip| value(dip) < best + MARGIN)
        .collect();
    dips.sort_by(|&a, &b| value(a).total_cmp(&value(b)));
    let start = |dip: usize| {
        let inner = dip
            .min(scan.samples.len().saturating_sub(2))
            .max(usize::from(scan.samples.len() > 2));
        let sampled = scan.samples[inner].position;
        let guess = if scan.is_end(dip) {
            sampled
        } else {
            scan.vertex(dip, STRIDE).0
        };
        Foothold { sampled, guess }
    };
    Ok(dips.into_iter().take(3).map(start).collect())
}
