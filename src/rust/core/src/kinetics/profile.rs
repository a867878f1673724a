//! Profile likelihoods of the parameters, and the intervals that they give.
//!
//! With `LR` the likelihood ratio statistic of a held value, the profile is the signed root of
//!
//! ```text
//! tau^2 = f (exp(LR / s) - 1).
//! ```
//!
//! For shared rates `s` counts the contrasts and `f` the residual degrees of freedom, and without
//! forcing tau is the profile t of nonlinear least squares (Bates and Watts 1988). For a rate that
//! varies they count series, which gives the exact t of a balanced one-way layout.

use super::newton::{moved, with_last, Minimum, Point};
use super::penalised::Penalised;
use super::surface::Surface;
use crate::error::Result;

/// How far log(lambda) may fall from one point of a profile's start, which keeps it from sliding
/// to interpolation.
const LEEWAY: f64 = 4.0;
/// How hard two rates that can change places are kept in order.
const STIFFNESS: f64 = 1e4;

/// An interval ends where tau, with this `size` s and `freedom` f, reaches `limit`.
#[derive(Clone, Copy)]
pub struct Cutoff {
    pub size: f64,
    pub freedom: f64,
    pub limit: f64,
}

/// A point of a profile, and the position along the path at which it was found.
pub type Station = (f64, Minimum);
/// The best point near a given one, at a position along a path.
pub type Path<'a> = dyn Fn(f64, &[f64]) -> Result<Minimum> + 'a;

pub struct Profiler<'a> {
    pub(super) surface: &'a dyn Surface,
    /// Local minima, best first.
    pub(super) minima: Vec<Minimum>,
    /// Pairs of rates of which the first is the faster in the solution that is reported.
    pub(super) swaps: &'a [[usize; 2]],
    pub(super) cutoff: Cutoff,
}

impl<'a> Profiler<'a> {
    /// `points` are the estimate and then any other local minima.
    pub(super) fn new(
        surface: &'a dyn Surface,
        points: &[Point],
        swaps: &'a [[usize; 2]],
        cutoff: Cutoff,
    ) -> Result<Self> {
        let minima = points
            .iter()
            .zip(surface.values(points)?)
            .map(|(point, value)| Minimum {
                point: point.clone(),
                value,
                converged: true,
            });
        Ok(Self {
            surface,
            minima: minima.collect(),
            swaps,
            cutoff,
        })
    }

    /// How far tau is past its limit.
    pub(super) fn miss(&self, at: &Minimum) -> f64 {
        let ratio = 2.0 * self.surface.gain(at.value, self.minima[0].value).max(0.0);
        let tau = (self.cutoff.freedom * (ratio / self.cutoff.size).exp_m1()).sqrt();
        (tau - self.cutoff.limit).min(1e6)
    }

    /// The better of the results of `descend` from `from`, and from there with forcing. A
    /// population keeps the forcing that it was estimated with, or without.
    pub(super) fn over_lambda(
        &self,
        from: &[f64],
        home: &Minimum,
        descend: impl Fn(Point, Vec<[f64; 2]>) -> Result<Minimum>,
    ) -> Result<Minimum> {
        let (surface, problem, last) = (self.surface, self.surface.problem(), from.len() - 1);
        let descend = |start: Point, lowest: f64| {
            let mut bounds = surface.bounds(&start);
            if start[last].is_finite() {
                bounds[last][0] = bounds[last][0].max(lowest.min(start[last]));
            }
            descend(start, bounds)
        };
        let mut best = descend(from.to_vec(), home.point[last] - LEEWAY)?;
        if problem.lambda.is_none() && problem.spreads.is_empty() && from[last].is_infinite() {
            if let Some(dip) = surface.dip(&best.point)? {
                let forced = descend(with_last(&best.point, dip), dip - LEEWAY)?;
                let value = surface.value(&forced.point)?;
                if forced.value < best.value
                    && surface.is_proper(&Minimum {
                        value,
                        ..forced.clone()
                    })?
                {
                    best = forced;
                }
            }
        }
        Ok(best)
    }

    /// A penalty on the deviance for each pair of rates that is not in the order of the solution.
    pub(super) fn disorder(&self, point: &[f64]) -> f64 {
        let rate = |at: usize| self.surface.problem().parameters[at].value(point[at]);
        let gaps = self
            .swaps
            .iter()
            .map(|&[i, j]| (rate(j) - rate(i)) / (rate(i).abs() + rate(j).abs()));
        STIFFNESS * gaps.map(|gap| gap.max(0.0).powi(2)).sum::<f64>()
    }

    /// The best point near `from` at which the parameter has the coordinate `z`.
    fn hold(&self, rate: usize, z: f64, from: &[f64], home: &Minimum) -> Result<Minimum> {
        let parameters = &self.surface.problem().parameters;
        self.over_lambda(from, home, |mut start, mut bounds| {
            (start[rate], bounds[rate]) = (z, [z; 2]);
            // A rate does not pass one that it could change places with.
            for pair in self.swaps {
                if let Some(side) = pair.iter().position(|own| *own == rate) {
                    let other = pair[1 - side];
                    let level = parameters[other].coordinate(parameters[rate].value(z));
                    let rising = parameters[other].slope(0.0) > 0.0;
                    let level = level.clamp(bounds[other][0], bounds[other][1]);
                    bounds[other][usize::from((side == 0) == rising)] = level;
                    start[other] = start[other].max(bounds[other][0]).min(bounds[other][1]);
                }
            }
            let surface = self.surface;
            let found = surface.descend(start.clone(), &bounds, surface.resolution(), &[])?;
            if self.disorder(&found.point) < surface.resolution() {
                return Ok(found);
            }
            // Nor does a held volume push a pair past each other, into the other solution.
            let ordered = Penalised {
                surface,
                penalty: &|point| Ok(self.disorder(point)),
                active: self.swaps.as_flattened(),
            };
            ordered.descend(start, &bounds)
        })
    }

    /// Walks from `inside` towards the position `end`, in steps that double, until tau passes its
    /// limit. Gives the last point inside, and the first outside if there is one.
    pub(super) fn walk(
        &self,
        path: &Path,
        mut inside: Station,
        mut step: f64,
        end: f64,
    ) -> Result<(Station, Option<Station>)> {
        while inside.0 != end {
            let left = end - inside.0;
            let z = if left.abs() > step {
                inside.0 + step.copysign(left)
            } else {
                end
            };
            let next = (z, path(z, &inside.1.point)?);
            if self.miss(&next.1) > 0.0 {
                return Ok((inside, Some(next)));
            }
            (inside, step) = (next, (2.0 * step).min(3.0));
        }
        Ok((inside, None))
    }

    /// The point at which tau equals its limit, by false position with the Illinois rule. If
    /// tau jumps past it, the point beyond the jump, and then also the last one before.
    pub(super) fn cross(
        &self,
        path: &Path,
        mut ends: [Station; 2],
    ) -> Result<(Minimum, Option<Minimum>)> {
        let (mut misses, mut last_side) = ([0, 1].map(|k| self.miss(&ends[k].1)), None);
        let narrowest = 1e-7 * (ends[1].0 - ends[0].0).abs();
        for _ in 0..40 {
            if (ends[1].0 - ends[0].0).abs() < narrowest {
                break;
            }
            // A far overshoot says little about where the crossing is.
            let share = misses[0] / (misses[0] - misses[1].min(10.0 * self.cutoff.limit));
            let z = ends[0].0 + (ends[1].0 - ends[0].0) * share;
            let next = path(z, &ends[0].1.point)?;
            let miss = self.miss(&next);
            if miss.abs() < (10.0 * self.surface.resolution()).min(0.01) {
                return Ok((next, None));
            }
            let side = usize::from(miss > 0.0);
            if last_side.replace(side) == Some(side) {
                misses[1 - side] *= 0.5;
            }
            (misses[side], ends[side]) = (miss, (z, next));
        }
        let [inside, outside] = ends;
        Ok((outside.1, Some(inside.1)))
    }

    /// The minimum inside the limit that has the greatest `reach`.
    pub(super) fn outermost(&self, reach: impl Fn(&[f64]) -> f64) -> &Minimum {
        let inside = self.minima.iter().filter(|m| self.miss(m) < 0.0);
        let found = inside.max_by(|a, b| reach(&a.point).total_cmp(&reach(&b.point)));
        found.unwrap_or(&self.minima[0])
    }

    /// Whether something other than the data keeps the likelihood down here: the bound of another
    /// rate, or a state that is about to decay beyond recovery before the first row.
    fn is_hemmed_in(&self, rate: usize, at: &Minimum) -> Result<bool> {
        let problem = self.surface.problem();
        if self.surface.is_losing_a_state(&at.point, rate)? {
            return Ok(true);
        }
        let inward = |other: usize| {
            let mut bounds = problem.parameters[other].bounds.into_iter();
            let side = bounds.position(|bound| other != rate && bound == at.point[other])?;
            Some(moved(&at.point, other, 1.0 - 2.0 * side as f64))
        };
        let points: Vec<Point> = problem
            .free_coefficients()
            .into_iter()
            .filter_map(inward)
            .collect();
        let values = self.surface.values(&points)?;
        Ok(values
            .iter()
            .any(|&value| self.surface.gain(value, at.value) > 0.1))
    }

    /// The coordinate of one end of the interval, infinite if the data set none. Unless it is
    /// wanted `exactly`, any finite end may stand for another.
    pub(super) fn end(&self, rate: usize, side: usize, exactly: bool) -> Result<f64> {
        let sign = 2.0 * side as f64 - 1.0;
        let (home, open) = (
            self.outermost(|point| sign * point[rate]),
            sign * f64::INFINITY,
        );
        let path = |z: f64, from: &[f64]| self.hold(rate, z, from, home);
        let bound = self.surface.problem().parameters[rate].bounds[side];
        // Short first steps only serve to bracket the end closely.
        let step = if exactly { 0.1 } else { 1.0 };
        let (inside, Some(outside)) =
            self.walk(&path, (home.point[rate], home.clone()), step, bound)?
        else {
            return Ok(open);
        };
        if !exactly && !self.is_hemmed_in(rate, &outside.1)? {
            return Ok(outside.0);
        }
        let end = self.cross(&path, [inside, outside])?.0;
        Ok(if self.is_hemmed_in(rate, &end)? {
            open
        } else {
            end.point[rate]
        })
    }

    /// Whether tau stays below its limit all the way to either bound of the rate.
    pub fn is_unbounded(&self, rate: usize) -> Result<bool> {
        let open = |side| self.end(rate, side, false).map(f64::is_infinite);
        Ok(open(0)? || open(1)?)
    }

    /// The values of the parameter between which lie all those with tau below its limit.
    pub fn interval(&self, rate: usize) -> Result<[f64; 2]> {
        let scale = &self.surface.problem().parameters[rate];
        let end = |side| self.end(rate, side, true).map(|z| scale.value(z));
        let (a, b) = (end(0)?, end(1)?);
        Ok([a.min(b), a.max(b)])
    }

    /// The profile log-likelihood, less its maximum, at increasing or decreasing values of a rate.
    pub fn curve(&self, rate: usize, values: &[f64]) -> Result<Vec<f64>> {
        let scale = &self.surface.problem().parameters[rate];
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
        let gain = |&value: &f64| self.surface.gain(self.minima[0].value, value);
        Ok(lowest.iter().map(gain).collect())
    }
}
