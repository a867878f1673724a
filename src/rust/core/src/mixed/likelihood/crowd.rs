//! The average information of many scales, one for each level of a curve, at the cost of one.
//!
//! Its entries are `b_k' Z' P Z b_l`, with `b_k` the effects of level `k`. One working vector, of
//! all the `b_l` with random signs, gives the diagonal: exactly if the levels are independent, and
//! otherwise well enough to step by.

use super::evaluation::Evaluation;
use super::working::Working;
use crate::error::Result;
use crate::linalg::vector::dot;
use crate::numeric::random::{seeded, sign};
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS};
use nalgebra::DMatrix;

#[derive(Clone)]
pub struct CrowdedScale {
    pub index: usize,
    /// About the root of its information, by which the probe evens out the levels.
    size: f64,
    /// Its information, and that shared with each joint coordinate and with `log sigma^2`.
    pub own: f64,
    pub with_joint: Vec<f64>,
}

impl CrowdedScale {
    /// Those that explain anything, with their information yet to be filled in.
    pub(super) fn all(at: &Evaluation, edf: &[f64], explained: &[f64]) -> Vec<Self> {
        let crowded = (0..edf.len()).filter(|&index| at.model.scales[index].crowded);
        let scales = crowded.map(|index| Self {
            index,
            size: (explained[index] * edf[index] / (1.0 + edf[index])).sqrt(),
            own: 0.0,
            with_joint: Vec::new(),
        });
        scales.filter(|scale| scale.size > 0.0).collect()
    }
}

fn weights(crowd: &[CrowdedScale], seed: u64) -> impl Iterator<Item = (usize, f64)> + '_ {
    let mut signs = seeded(seed);
    crowd
        .iter()
        .map(move |scale| (scale.index, sign(&mut signs) / scale.size))
}

pub(super) fn probe(
    at: &Evaluation,
    effects: &[f64],
    crowd: &[CrowdedScale],
    seed: u64,
) -> Option<(usize, Vec<f64>)> {
    let mut probe = crowd.first().map(|_| vec![0.0; effects.len()])?;
    for (index, weight) in weights(crowd, seed) {
        at.model.scales[index]
            .columns
            .clone()
            .for_each(|j| probe[j] = weight * effects[j]);
    }
    Some((0, probe))
}

fn product(at: &Evaluation, effects: &[f64], index: usize, working: &Working) -> f64 {
    let columns = at.model.scales[index].columns.clone();
    dot(&effects[columns.clone()], &working.scores[columns])
}

pub(super) fn diagonal(
    at: &Evaluation,
    effects: &[f64],
    crowd: &[CrowdedScale],
    (probed, seed): (&Working, u64),
) -> Vec<f64> {
    let own =
        weights(crowd, seed).map(|(index, weight)| product(at, effects, index, probed) / weight);
    own.zip(crowd)
        .map(|(own, scale)| own.max(0.01 * scale.size * scale.size))
        .collect()
}

/// The information among the crowd, or `None` if it is diagonal, as other signs then confirm.
pub fn linked_information(at: &Evaluation, crowd: &[CrowdedScale]) -> Result<Option<DMatrix<f64>>> {
    let (effects, variance) = (at.effects(), at.variance());
    let probes: Vec<_> = (1..=4)
        .filter_map(|seed| probe(at, &effects, crowd, seed))
        .collect();
    let confirms = |(probed, seed): (&Working, u64)| {
        let found = weights(crowd, seed)
            .map(|(index, weight)| product(at, &effects, index, probed) / weight);
        found
            .zip(crowd)
            .all(|(own, scale)| (own / variance - scale.own).abs() < 1e-6 * scale.own)
    };
    if at.working(&probes)?.iter().zip(1..).all(confirms) {
        return Ok(None);
    }
    require_memory(&[(crowd.len() * crowd.len(), 40)], FEWER_EFFECTS)?;
    let mut entries = Vec::new();
    for few in crowd.chunks(8) {
        let columns = few
            .iter()
            .map(|scale| at.model.scales[scale.index].columns.clone());
        let parts: Vec<_> = columns
            .map(|own| (own.start, effects[own].to_vec()))
            .collect();
        for working in at.working(&parts)? {
            entries.extend(
                crowd
                    .iter()
                    .map(|scale| product(at, &effects, scale.index, &working) / variance),
            );
        }
    }
    Ok(Some(DMatrix::from_vec(crowd.len(), crowd.len(), entries)))
}
