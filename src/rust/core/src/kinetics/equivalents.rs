//! Different rates with the same fit, such as absorption and elimination exchanged.
//!
//! They are sought among the other maxima, and by exchanging rates. A volume may have to move by
//! the ratio of the two; unknown amounts follow by themselves. The solution nearest to the guesses
//! is reported, which for reactions puts the faster rate first.

use super::marginal::Marginal;
use super::newton::{distance, moved, Minimum, Misfit, Point};
use super::problem::KineticModel;
use super::surface::Surface;
use crate::error::Result;
use nalgebra::DMatrix;

/// Log-likelihoods this close are equal.
const TIE: f64 = 1e-4;
/// Coordinates this close belong to one solution.
const APART: f64 = 0.02;
const MOST_SOLUTIONS: usize = 8;
/// The variance of a coordinate that the data leave open.
const UNDETERMINED: f64 = 25.0;

#[derive(Default)]
pub struct Equivalents {
    pub others: Vec<Point>,
    /// Pairs of rates that can change places, the faster first.
    pub swaps: Vec<[usize; 2]>,
}

impl KineticModel {
    fn rate(&self, point: &[f64], at: usize) -> f64 {
        self.parameters[at].value(point[at])
    }

    fn exchanged(&self, point: &[f64], [i, j]: [usize; 2]) -> Point {
        let mut other = point.to_vec();
        for (to, from) in [(i, j), (j, i)] {
            let parameter = &self.parameters[to];
            let z = parameter.coordinate(self.rate(point, from));
            other[to] = z.clamp(parameter.bounds[0], parameter.bounds[1]);
        }
        other
    }

    /// The points at which a pair has changed places, and at most one other rate has followed.
    pub(super) fn mirror_images(&self, point: &[f64], pair: [usize; 2]) -> Vec<Point> {
        let plain = self.exchanged(point, pair);
        let ratio = (self.rate(point, pair[0]) / self.rate(point, pair[1])).ln();
        let mut images = vec![plain.clone()];
        for other in self
            .free()
            .into_iter()
            .filter(|at| *at < self.rates && !pair.contains(at))
        {
            images.extend([ratio, -ratio].map(|by| moved(&plain, other, by)));
        }
        images.retain(|image| !image.iter().any(|z| z.is_nan()));
        images
    }
}

impl Marginal<'_> {
    fn ties(&self, a: f64, b: f64) -> bool {
        self.gain(a, b).abs() < TIE || a.max(b) < 1e14 * self.rounding
    }

    /// The solution in which a pair has changed places, if it fits as well.
    fn mirror(&self, of: &Minimum, pair: [usize; 2]) -> Result<Option<Point>> {
        let (trials, last) = (
            self.problem.mirror_images(&of.point, pair),
            self.problem.last(),
        );
        let values = self.values(&trials)?.into_iter().zip(trials);
        let Some((value, point)) = values.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Ok(None);
        };
        if self.ties(value, of.value) {
            return Ok(Some(point));
        }
        // Lambda, or a rate that is as good as infinite, may have to give a little.
        let near = if point[last].is_finite() { 2.0 } else { 0.05 };
        if self.gain(value, of.value) > near {
            return Ok(None);
        }
        let mut bounds = self.bounds(&point);
        pair.iter().for_each(|&at| bounds[at] = [point[at]; 2]);
        let found = self.descend(point.clone(), &bounds, 0.1 * TIE, &[])?;
        let same = distance(&found.point[..last], &point) < 10.0 * APART;
        Ok((same && self.ties(found.value, of.value)).then_some(found.point))
    }

    /// Puts the solution to report first among the `minima`, and drops the mirror images.
    pub fn choose_solution(&self, minima: &mut Vec<Minimum>) -> Result<Equivalents> {
        let (free, last, value) = (self.problem.free(), self.problem.last(), minima[0].value);
        let pairs = free.iter().filter(|&&j| j < self.problem.matrix_rates);
        let pairs = pairs.flat_map(|&j| free.iter().filter(move |&&i| i < j).map(move |&i| [i, j]));
        let pairs: Vec<[usize; 2]> = pairs.collect();
        let (mut solutions, mut swaps) = (Vec::<Point>::new(), Vec::new());
        let add = |solutions: &mut Vec<Point>, point: Point| {
            let new = solutions
                .iter()
                .all(|old| distance(&old[..last], &point) > APART);
            solutions.extend((new && solutions.len() < MOST_SOLUTIONS).then_some(point));
        };
        for tie in minima.iter().filter(|other| self.ties(other.value, value)) {
            add(&mut solutions, tie.point.clone());
        }
        let mut next = 0;
        while let Some(point) = solutions.get(next).cloned() {
            let own = Minimum {
                point,
                ..minima[0].clone()
            };
            for (count, &pair) in pairs.iter().enumerate() {
                if next > 0 && pairs.len() == 1 && swaps.len() == 1 {
                    break;
                }
                if let Some(mirror) = self.mirror(&own, pair)? {
                    add(&mut solutions, mirror);
                    swaps.extend((!swaps.contains(&pair)).then_some(pair));
                }
                // Two compartments change places with both of their rates.
                let disjoint = |other: &&[usize; 2]| !other.iter().any(|at| pair.contains(at));
                for &other in pairs[..count]
                    .iter()
                    .filter(disjoint)
                    .filter(|_| free.len() <= 10)
                {
                    let both = self
                        .problem
                        .exchanged(&self.problem.exchanged(&own.point, pair), other);
                    if !both.iter().any(|z| z.is_nan()) && self.ties(self.value(&both)?, value) {
                        add(&mut solutions, both);
                    }
                }
            }
            next += 1;
        }
        let guess = self.problem.guess();
        let offset = |point: &Point| {
            let gaps = (0..self.problem.matrix_rates).map(|j| (point[j] - guess[j]).powi(2));
            gaps.sum::<f64>()
        };
        solutions.sort_by(|a, b| offset(a).total_cmp(&offset(b)));
        if solutions.is_empty() {
            return Ok(Equivalents::default());
        }
        let mut best = solutions.remove(0);
        for pair in &mut swaps {
            // Rates that are all but equal are still put in order.
            let other = self.problem.exchanged(&best, *pair);
            if distance(&other, &best) <= APART && offset(&other) < offset(&best) {
                best = self
                    .mirror(
                        &Minimum {
                            point: best.clone(),
                            ..minima[0].clone()
                        },
                        *pair,
                    )?
                    .unwrap_or(best);
            }
            if self.problem.rate(&best, pair[0]) < self.problem.rate(&best, pair[1]) {
                pair.reverse();
            }
        }
        let ordered = |point: &Point| {
            swaps
                .iter()
                .all(|&[i, j]| self.problem.rate(point, i) >= self.problem.rate(point, j))
        };
        let first = Minimum {
            point: best,
            ..minima[0].clone()
        };
        minima.retain(|other| !self.ties(other.value, value) && ordered(&other.point));
        minima.insert(0, first);
        Ok(Equivalents {
            others: solutions,
            swaps,
        })
    }
}

impl Equivalents {
    /// Keeps the solutions and the pairs that differ in a rate which the data determine, given the
    /// `covariance` of the `free` coordinates. The others lie along a ridge, and are no choice.
    pub fn drop_ridges(&mut self, best: &[f64], free: &[usize], covariance: &DMatrix<f64>) {
        let firm = (0..free.len())
            .filter(|&k| covariance[(k, k)] < UNDETERMINED)
            .map(|k| free[k]);
        let firm: Vec<usize> = firm.collect();
        let mut kept = vec![best.to_vec()];
        for other in std::mem::take(&mut self.others) {
            let differs = |old: &Point| firm.iter().any(|&j| (old[j] - other[j]).abs() > APART);
            kept.extend(kept.iter().all(differs).then_some(other));
        }
        self.others = kept.split_off(1);
        self.swaps
            .retain(|pair| pair.iter().any(|j| firm.contains(j)));
    }
}
