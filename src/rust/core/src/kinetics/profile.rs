//! Profile likelihoods of the rates, and the intervals that they give.
//!
//! With `f` residual degrees of freedom, the profile of a rate is the signed root of
//!
//! ```text
//! tau^2 = f (D(rate) / D(estimate) - 1),
//! ```
//!
//! where `D(rate)` is minimised over the other rates and lambda. Without forcing this is the
//! profile t statistic of nonlinear least squares (Bates and Watts 1988).

use super::marginal::Marginal;
use super::newton::{moved, Minimum, Point};
use super::starts::{with_last, FINE, SPACING};
use crate::error::Result;

/// How far log(lambda) may fall from one point of a profile's start, which keeps it from sliding
/// to interpolation.
const LEEWAY: f64 = 4.0;

pub struct Profiler<'a> {
    marginal: Marginal<'a>,
    /// Local minima, best first.
    minima: Vec<Minimum>,
}

impl<'a> Profiler<'a> {
    /// `points` are the estimate and then any other local minima.
    pub fn new(marginal: Marginal<'a>, points: Vec<Point>) -> Result<Self> {
        let values = marginal.values(&points)?;
        let minima = points
            .into_iter()
            .zip(values)
            .map(|(point, value)| Minimum {
                point,
                value,
                converged: true,
            });
        Ok(Self {
            marginal,
            minima: minima.collect(),
        })
    }

    fn tau(&self, at: &Minimum) -> f64 {
        let excess = (at.value / self.minima[0].value - 1.0).max(0.0);
        (self.marginal.freedom() * excess).sqrt()
    }

    /// The best point near `from` at which the rate has the coordinate `z`.
    fn hold(&self, rate: usize, z: f64, from: &[f64], home: &Minimum) -> Result<Minimum> {
        let (marginal, last) = (&self.marginal, from.len() - 1);
        let descend = |mut start: Point, lowest: f64| {
            start[rate] = z;
            let mut bounds = marginal.bounds(&start);
            bounds[rate] = [z; 2];
            if start[last].is_finite() {
                bounds[last][0] = lowest.min(start[last]);
            }
            marginal.descend(start, &bounds, FINE, &[])
        };
        let lowest = home.point[last] - LEEWAY;
        let mut best = descend(from.to_vec(), lowest)?;
        if marginal.problem.lambda.is_none() && from[last].is_infinite() {
            let scan = marginal.scan(&best.point, SPACING)?;
            if let Some(dip) = scan.and_then(|scan| Some(scan.best_dip()?.position)) {
                let forced = descend(with_last(&best.point, dip), dip - LEEWAY)?;
                if forced.value < best.value && marginal.is_proper(&forced)? {
                    best = forced;
                }
            }
        }
        Ok(best)
    }

    /// Walks from `home` down (`side` 0) or up (1) until tau passes `limit`. Gives the last point
    /// inside and the first outside, or `None` on reaching the bound of the rate.
    fn walk(
        &self,
        rate: usize,
        side: usize,
        limit: f64,
        home: &Minimum,
    ) -> Result<Option<[Minimum; 2]>> {
        let bounds = self.marginal.problem.rates[rate].bounds;
        let (mut inside, mut step) = (home.clone(), 0.1 * (2.0 * side as f64 - 1.0));
        while inside.point[rate] != bounds[side] {
            let z = (inside.point[rate] + step).clamp(bounds[0], bounds[1]);
            let next = self.hold(rate, z, &inside.point, home)?;
            if self.tau(&next) > limit {
                return Ok(Some([inside, next]));
            }
            inside = next;
            step = (2.0 * step).clamp(-3.0, 3.0);
        }
        Ok(None)
    }

    /// The point at which tau equals `limit`, by false position with the Illinois rule.
    fn cross(
        &self,
        rate: usize,
        limit: f64,
        mut ends: [Minimum; 2],
        home: &Minimum,
    ) -> Result<Minimum> {
        let mut misses = [0, 1].map(|k| (self.tau(&ends[k]) - limit).min(1e6));
        let (mut zs, mut last_side) = ([0, 1].map(|k| ends[k].point[rate]), None);

        for _ in 0..40 {
            let z = zs[0] + (zs[1] - zs[0]) * misses[0] / (misses[0] - misses[1]);
            let next = self.hold(rate, z, &ends[0].point, home)?;
            let miss = (self.tau(&next) - limit).min(1e6);
            if miss.abs() < 1e-5 {
                return Ok(next);
            }
            let side = usize::from(miss > 0.0);
            if last_side.replace(side) == Some(side) {
                misses[1 - side] *= 0.5;
            }
            (zs[side], misses[side], ends[side]) = (z, miss, next);
        }
        Ok(ends[1].clone())
    }

    /// The minimum with tau below `limit` at which the rate is lowest or highest.
    fn outermost(&self, rate: usize, side: usize, limit: f64) -> &Minimum {
        let reach = |m: &Minimum| m.point[rate] * (2.0 * side as f64 - 1.0);
        let inside = self.minima.iter().filter(|m| self.tau(m) < limit);
        let found = inside.max_by(|a, b| reach(a).total_cmp(&reach(b)));
        found.unwrap_or(&self.minima[0])
    }

    /// Whether something other than the data keeps the likelihood down here: the bound of another
    /// rate, or a state that is about to decay beyond recovery before the first row.
    fn is_hemmed_in(&self, rate: usize, at: &Minimum) -> Result<bool> {
        let problem = self.marginal.problem;
        if self.marginal.contrasts_at(&moved(&at.point, rate, 0.1))? > Some(self.marginal.contrasts)
        {
            return Ok(true);
        }
        let inward = |other: usize| {
            let mut bounds = problem.rates[other].bounds.into_iter();
            let side = bounds.position(|bound| other != rate && bound == at.point[other])?;
            Some(moved(&at.point, other, 1.0 - 2.0 * side as f64))
        };
        let points: Vec<Point> = problem.free().into_iter().filter_map(inward).collect();
        let values = self.marginal.values(&points)?;
        Ok(values
            .iter()
            .any(|&value| self.marginal.gain(value, at.value) > 0.1))
    }

    /// The coordinate of one end of the interval, infinite if the data set none. Unless it is
    /// wanted `exactly`, any finite end may stand for another.
    fn end(&self, rate: usize, side: usize, limit: f64, exactly: bool) -> Result<f64> {
        let (home, open) = (
            self.outermost(rate, side, limit),
            f64::INFINITY * (side as f64 - 0.5),
        );
        let Some(ends) = self.walk(rate, side, limit, home)? else {
            return Ok(open);
        };
        if !exactly && !self.is_hemmed_in(rate, &ends[1])? {
            return Ok(ends[1].point[rate]);
        }
        let end = self.cross(rate, limit, ends, home)?;
        Ok(if self.is_hemmed_in(rate, &end)? {
            open
        } else {
            end.point[rate]
        })
    }

    /// Whether tau stays below `limit` all the way to either limit of the rate.
    pub fn is_unbounded(&self, rate: usize, limit: f64) -> Result<bool> {
        let open = |side| self.end(rate, side, limit, false).map(f64::is_infinite);
        Ok(open(0)? || open(1)?)
    }

    /// The values of the rate between which lie all those with tau below `limit`.
    pub fn interval(&self, rate: usize, limit: f64) -> Result<[f64; 2]> {
        let scale = &self.marginal.problem.rates[rate];
        let end = |side| self.end(rate, side, limit, true).map(|z| scale.value(z));
        let (a, b) = (end(0)?, end(1)?);
        Ok([a.min(b), a.max(b)])
    }

    /// The profile log-likelihood, less its maximum, at increasing or decreasing values of a rate.
    pub fn curve(&self, rate: usize, values: &[f64]) -> Result<Vec<f64>> {
        let scale = &self.marginal.problem.rates[rate];
        let zs: Vec<f64> = values.iter().map(|&v| scale.coordinate(v)).collect();
        let mut lowest = vec![f64::INFINITY; zs.len()];
        for home in &self.minima {
            let mut order: Vec<usize> = (0..zs.len()).filter(|&k| zs[k].is_finite()).collect();
            let offset = |k: usize| zs[k] - home.point[rate];
            order.sort_by(|&a, &b| offset(a).abs().total_cmp(&offset(b).abs()));
            let mut fronts = [home.point.clone(), home.point.clone()];
            for k in order {
                let front = &mut fronts[usize::from(offset(k) > 0.0)];
                let next = self.hold(rate, zs[k], front, home)?;
                if !self.is_hemmed_in(rate, &next)? {
                    lowest[k] = lowest[k].min(next.value);
                }
                *front = next.point;
            }
        }
        let gain = |&value: &f64| self.marginal.gain(self.minima[0].value, value);
        Ok(lowest.iter().map(gain).collect())
    }
}
