//! What can be seen of a system, and how smooth its spline is.
//!
//! The `j`-th derivative of the observed curve `h'x` is `c_j x`, with
//!
//! ```text
//! c_0 = h',        c_{j+1} = dc_j/dt + c_j M,
//! ```
//!
//! for as long as `c_j b` vanishes. The first `j` at which it does not is the delay of the forcing,
//! and the spline has twice that many continuous derivatives (Result 1 of Prvan and Osborne 2004).
//!
//! A sum counts as zero when it is small beside its own terms, so no decision depends on units.

use super::system::{spread, System};
use crate::error::Result;
use nalgebra::{DMatrix, DVector};

const EXACT: f64 = 1e-11;
/// For sums that hold numerical derivatives of `M`.
const DIFFERENCED: f64 = 1e-6;

fn cancelling_sum(terms: impl Iterator<Item = f64>, tolerance: f64) -> f64 {
    let (sum, size) = terms.fold((0.0, 0.0), |(s, a), v: f64| (s + v, a + v.abs()));
    if f64::abs(sum) > tolerance * size {
        sum
    } else {
        0.0
    }
}

/// A row space in reduced echelon form: each row with the position of its leading one.
#[derive(Default)]
struct RowSpace(Vec<(usize, DVector<f64>)>);

impl RowSpace {
    /// Adds a row, and returns the part of it that was new.
    fn insert(&mut self, mut row: DVector<f64>) -> Option<DVector<f64>> {
        let eliminate = |target: &mut DVector<f64>, pivot: usize, source: &DVector<f64>| {
            let factor = target[pivot];
            target.zip_apply(source, |t, s| {
                *t = cancelling_sum([*t, -factor * s].into_iter(), EXACT);
            });
        };
        for (pivot, known) in &self.0 {
            eliminate(&mut row, *pivot, known);
        }
        let pivot = row.iamax();
        if row[pivot] == 0.0 {
            return None;
        }
        row /= row[pivot];
        for (_, known) in &mut self.0 {
            eliminate(known, pivot, &row);
        }
        self.0.push((pivot, row.clone()));
        Some(row)
    }
}

/// The Taylor series of `M` at one time, or at several if it varies.
pub struct Observability(Vec<Vec<DMatrix<f64>>>);

impl Observability {
    pub fn new(dynamics: &System, rates: &[f64], range: [f64; 2]) -> Result<Self> {
        let times = spread(range, if dynamics.is_varying() { 32 } else { 1 });
        let width = (range[1] - range[0]) / 200.0;
        let series = times.iter().map(|&t| dynamics.taylor(rates, t, width));
        series.collect::<Result<_>>().map(Self)
    }

    /// The states, among those not `known`, whose starting value no amount of data would reveal.
    /// The visible directions are the smallest space that holds `observed` and is closed under `M`.
    pub fn hidden(&self, observed: &[DVector<f64>], known: &[bool]) -> Vec<usize> {
        let (mut visible, mut waiting) = (RowSpace::default(), observed.to_vec());
        while let Some(row) = waiting.pop() {
            if let Some(new) = visible.insert(row) {
                let images = self
                    .0
                    .iter()
                    .map(|series| next_row(std::slice::from_ref(&new), series));
                waiting.extend(images.map(|mut image| image.swap_remove(0)));
            }
        }
        let mut unknown = RowSpace::default();
        for (_, row) in visible.0 {
            unknown.insert(row.map_with_location(|i, _, v| if known[i] { 0.0 } else { v }));
        }
        let alone = |row: &DVector<f64>| row.iter().filter(|v| **v != 0.0).count() == 1;
        let seen = |state| unknown.0.iter().any(|(at, row)| *at == state && alone(row));
        (0..known.len())
            .filter(|&i| !known[i] && !seen(i))
            .collect()
    }

    /// `None` if the forcing never reaches the observed curve.
    pub fn delay(&self, h: &DVector<f64>, b: &DVector<f64>) -> Option<usize> {
        let at_one_time = |series: &Vec<DMatrix<f64>>| {
            let mut row = vec![DVector::zeros(h.len()); series.len()];
            row[0].copy_from(h);
            (0..h.len()).find(|_| {
                let terms = row[0].iter().zip(b).map(|(c, b)| c * b);
                let reached = cancelling_sum(terms, tolerance(series)) != 0.0;
                row = next_row(&row, series);
                reached
            })
        };
        self.0.iter().filter_map(at_one_time).min()
    }

    /// The forcing that gives the smoothest curve: that of one state, unless `M` is `settled`,
    /// with nothing to estimate and no change in time, and a combination of states does better.
    pub fn smoothest(&self, observed: &[DVector<f64>], settled: bool) -> DVector<f64> {
        let state = self.smoothest_state(observed);
        match observed {
            [h] if settled && self.delay(h, &state) != Some(h.len() - 1) => {
                self.smoothest_vector(h).unwrap_or(state)
            }
            _ => state,
        }
    }

    /// The state whose forcing reaches the most observed curves and, after that, keeps them
    /// smoothest. Ties go to the first.
    fn smoothest_state(&self, observed: &[DVector<f64>]) -> DVector<f64> {
        let size = observed[0].len();
        let unit = |state: usize| DVector::from_fn(size, |i, _| f64::from(i == state));
        let merit = |state: &usize| {
            let delays = observed.iter().filter_map(|h| self.delay(h, &unit(*state)));
            let delays: Vec<usize> = delays.collect();
            let total: usize = delays.iter().sum();
            (delays.len(), delays.into_iter().min(), total)
        };
        unit((0..size).rev().max_by_key(merit).unwrap_or(0))
    }

    /// For constant `M`, the `b` of length one with the longest possible delay, `m - 1`. There is
    /// none if the system is unobservable.
    fn smoothest_vector(&self, h: &DVector<f64>) -> Option<DVector<f64>> {
        let (mut space, mut row) = (RowSpace::default(), h.clone());
        for _ in 1..h.len() {
            row = next_row(&[space.insert(row)?], &self.0[0]).swap_remove(0);
        }
        let free = (0..h.len()).find(|i| space.0.iter().all(|(pivot, _)| pivot != i))?;
        let mut b = DVector::from_fn(h.len(), |i, _| f64::from(i == free));
        for (pivot, known) in &space.0 {
            b[*pivot] -= known[free];
        }
        space.insert(row).map(|_| b.normalize())
    }
}

fn tolerance(series: &[DMatrix<f64>]) -> f64 {
    if series.len() > 1 {
        DIFFERENCED
    } else {
        EXACT
    }
}

/// The Taylor series of `c_{j+1}` from those of `c_j` and `M`.
pub fn next_row(row: &[DVector<f64>], series: &[DMatrix<f64>]) -> Vec<DVector<f64>> {
    let size = row[0].len();
    let tolerance = if row.len() > 1 { DIFFERENCED } else { EXACT };
    let entry = |power: usize, j: usize| {
        let slope = row.get(power + 1).map(|c| (power + 1) as f64 * c[j]);
        let products =
            (0..=power).flat_map(|k| (0..size).map(move |i| row[k][i] * series[power - k][(i, j)]));
        cancelling_sum(products.chain(slope), tolerance)
    };
    let terms = (0..row.len()).map(|power| DVector::from_fn(size, |j, _| entry(power, j)));
    terms.collect()
}
