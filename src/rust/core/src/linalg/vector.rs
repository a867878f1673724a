//! Arithmetic on slices.

/// The sum of `term` over pairs, as far as the shorter goes, in an order that SIMD can follow.
#[inline(always)]
pub fn sum_pairs(left: &[f64], right: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let len = left.len().min(right.len());
    let (left, right) = (left[..len].chunks_exact(8), right[..len].chunks_exact(8));
    let tail = left.remainder().iter().zip(right.remainder());
    let tail: f64 = tail.map(|(&a, &b)| term(a, b)).sum();
    let mut sums = [0.0; 8];
    for (a, b) in left.zip(right) {
        for lane in 0..8 {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let half: [f64; 4] = std::array::from_fn(|lane| sums[lane] + sums[lane + 4]);
    (half[0] + half[2]) + (half[1] + half[3]) + tail
}

#[inline(always)]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    sum_pairs(left, right, |a, b| a * b)
}

/// Adds `weight * source` to `target`.
#[inline(always)]
pub fn add_multiple(target: &mut [f64], weight: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += weight * source;
    }
}

pub fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}
