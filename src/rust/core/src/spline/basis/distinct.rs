//! The distinct values of a covariate, in increasing order.

use crate::error::Result;
use crate::numeric::runtime::{require_memory, FEWER_ROWS};
use crate::numeric::sort::{extremes, sort};

/// The distinct values if there are at most `limit`, by hashing. Stops at the first one too many.
pub fn few_distinct(x: &[f64], limit: usize) -> Option<Vec<f64>> {
    // The bits of a NaN, which no finite x has.
    const EMPTY: u64 = u64::MAX;
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    let slots = (4 * limit.min(x.len()) + 2).next_power_of_two();
    let mut table = vec![EMPTY; slots];
    let mut found = Vec::new();
    for &value in x {
        // Adding zero turns -0 into 0.
        let bits = (value + 0.0).to_bits();
        let hash = (bits ^ (bits >> 32)).wrapping_mul(GOLDEN_RATIO);
        let mut slot = (hash >> (64 - slots.trailing_zeros())) as usize;
        while table[slot] != bits && table[slot] != EMPTY {
            slot = (slot + 1) & (slots - 1);
        }
        if table[slot] == EMPTY {
            if found.len() == limit {
                return None;
            }
            table[slot] = bits;
            found.push(value);
        }
    }
    found.sort_unstable_by(f64::total_cmp);
    Some(found)
}

pub fn distinct(x: &[f64]) -> Result<Vec<f64>> {
    if let Some(values) = few_distinct(x, x.len().min(8192) / 2) {
        return Ok(values);
    }
    let mut values = sort(x)?.values;
    values.dedup();
    Ok(values)
}

/// The distinct values of `x` moved by whole periods into `min(x)..min(x) + period`. Values that
/// only the rounding of that move tells apart count as one.
pub fn distinct_phases(x: &[f64], period: f64) -> Result<Vec<f64>> {
    require_memory(&[(x.len(), 8)], FEWER_ROWS)?;
    let (low, high) = extremes(x);
    let slack = 8.0 * f64::EPSILON * (low.abs().max(high.abs()) + period);
    let phase = |&x: &f64| x - ((x - low + slack) / period) as i64 as f64 * period;
    let mut phases = if high - low + slack < period {
        distinct(x)?
    } else {
        distinct(&x.iter().map(|x| phase(x).max(low)).collect::<Vec<_>>())?
    };
    phases.dedup_by(|next, kept| *next - *kept <= slack);
    Ok(phases)
}
