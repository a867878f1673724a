//! The global search for the rates and lambda.
//!
//! The likelihood has several maxima. A low-discrepancy sample of rates picks starting points, from
//! which Newton's method climbs with lambda infinite and with lambda free. Many rows are searched
//! as a coarse copy, whose best maxima are then refined on all the rows.
//!
//! The likelihood can grow without limit towards interpolation, so only maxima with positive sigma
//! count: those at a finite lambda, and the best at infinity.

use super::marginal::Marginal;
use super::newton::{distance, with_last, Minimum, Misfit, Point};
use super::problem::Problem;
use super::squares::Squares;
use super::surface::{Surface, FINE, ROUGH, SPACING};
use crate::error::Result;
use crate::numeric::runtime::report_progress;
use crate::process::System;

/// Maxima this far below the best on a coarse copy are not refined.
const HOPELESS: f64 = 8.0;
/// Very many rows are refined first in about this many bins.
const FINER: usize = 1000;

/// The `index`-th point of the additive recurrence on the generalised golden ratio, in the box of
/// likely rates.
fn sample(problem: &Problem, free: &[usize], index: usize) -> Point {
    let root = (0..30).fold(2.0_f64, |x, _| {
        (1.0 + x).powf(1.0 / (free.len() + 1) as f64)
    });
    let mut point = problem.guess();
    for (power, &j) in (1..).zip(free) {
        let [low, high] = problem.parameters[j].likely;
        point[j] = low + (high - low) * (0.5 + index as f64 / root.powi(power)).fract();
    }
    point
}

/// The best `count` of the points that are not near a better one.
fn spread_out(mut points: Vec<(f64, Point)>, count: usize, rates: usize) -> Vec<Point> {
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut chosen: Vec<Point> = Vec::new();
    for (value, point) in points {
        let apart = |other: &Point| distance(&other[..rates], &point) > 1.0;
        if chosen.len() < count && value.is_finite() && chosen.iter().all(apart) {
            chosen.push(point);
        }
    }
    chosen
}

impl Marginal<'_> {
    /// Adds the minimum below `start`, if it is proper and new.
    fn explore(&self, start: Point, gain: f64, found: &mut Vec<Minimum>) -> Result<()> {
        if found.iter().any(|old| old.point == start) {
            return Ok(());
        }
        let bounds = self.bounds(&start);
        // A time-varying system is integrated too roughly here for forward differences.
        let unforced = self
            .problem
            .lambda
            .unwrap_or(start[start.len() - 1])
            .is_infinite();
        let new = match unforced && gain >= ROUGH && !self.problem.dynamics.is_varying() {
            true => Squares(self).descend(start, gain, found)?,
            false => self.descend(start, &bounds, gain, found)?,
        };
        let repeats =
            |old: &Minimum| old.value <= new.value && distance(&old.point, &new.point) < 0.1;
        if !found.iter().any(repeats) && self.is_proper(&new)? {
            found.retain(|old| distance(&old.point, &new.point) >= 0.1);
            found.push(new);
            found.sort_by(|a, b| a.value.total_cmp(&b.value));
        }
        Ok(())
    }

    /// Whether lambda is free, and the best of the minima leaves anything for forcing to explain.
    fn needs_lambda(&self, found: &[Minimum]) -> bool {
        self.problem.lambda.is_none() && !found.first().is_some_and(|best| self.is_noiseless(best))
    }

    /// Minima from a sample of starting points, roughly located, best first.
    pub fn survey(&self) -> Result<Vec<Minimum>> {
        let (problem, free) = (self.problem, self.problem.free());
        let (rates, count) = (problem.last(), free.len());
        // A user's function may oscillate, which makes many more maxima than reactions have.
        let effort = if matches!(problem.dynamics, System::Function { varying: false, .. }) {
            4
        } else {
            1
        };
        let samples = (1..effort * (8 + 6 * count * count).min(400))
            .map(|index| sample(problem, &free, index));
        let (mut unforced, mut forced) = (Vec::new(), Vec::new());
        for point in samples.chain([problem.guess()]) {
            if problem.lambda.is_some() {
                unforced.push((self.value(&point)?, point));
            } else if let Some(scan) = self.scan(&point, 1.5 * SPACING)? {
                forced.extend(
                    scan.best_dip()
                        .map(|dip| (dip.value(), with_last(&point, dip.position))),
                );
                unforced.push((scan.unforced, point));
            }
        }
        let mut found = Vec::new();
        let starts = spread_out(unforced, 2 * count, rates);
        for start in starts.into_iter().chain([problem.guess()]) {
            report_progress("Searching for the rates.");
            self.explore(start, ROUGH, &mut found)?;
        }
        if !self.needs_lambda(&found) {
            return Ok(found);
        }
        let mut starts = spread_out(forced, 1 + count, rates);
        for point in self.contenders(&found) {
            if let Some(scan) = self.scan(&point, SPACING)? {
                let lowest = scan.best_dip().or(scan.best_forced());
                starts.extend(lowest.map(|dip| with_last(&point, dip.position)));
            }
        }
        for start in starts.into_iter().rev() {
            report_progress("Searching for the rates and lambda.");
            self.explore(start, ROUGH, &mut found)?;
        }
        // Forcing smooths the likelihood, so its best rates can lead to a maximum not yet seen.
        if let Some(best) = found.first().filter(|best| best.point[rates].is_finite()) {
            self.explore(with_last(&best.point, f64::INFINITY), ROUGH, &mut found)?;
        }
        Ok(found)
    }

    /// The minima that might be best once refined: one of each set that ties.
    pub fn contenders(&self, found: &[Minimum]) -> Vec<Point> {
        let mut kept: Vec<&Minimum> = found.iter().collect();
        kept.retain(|other| self.gain(other.value, found[0].value) < HOPELESS);
        kept.dedup_by(|later, earlier| self.gain(later.value, earlier.value) < ROUGH);
        kept.iter()
            .take(4)
            .map(|minimum| minimum.point.clone())
            .collect()
    }

    /// The minima, best first. There are none if the system overflows at all rates.
    pub fn search(&self) -> Result<Vec<Minimum>> {
        let (problem, varying) = (self.problem, self.problem.dynamics.is_varying());
        let affine = matches!(problem.dynamics, System::Affine { .. });
        let budget = if affine || varying { 32 } else { 256 };
        let coarse = self.data.coarse(budget, 16, varying);
        let mut loose = problem.clone();
        loose.tolerance = 1e-4;
        let mut rough = Marginal::new(&loose, &coarse)?;
        let thinned = 4 * coarse.times.len() < self.data.times.len() && rough.freedom() >= 8.0;
        if !thinned {
            rough = Marginal {
                problem: &loose,
                ..*self
            };
        }
        let surveyed = rough.survey()?;
        let unforced = surveyed
            .iter()
            .find(|m| m.point[problem.last()].is_infinite());
        let unforced = unforced.map_or_else(|| problem.guess(), |m| m.point.clone());
        let mut starts = rough.contenders(&surveyed);
        let mut found = Vec::new();
        if thinned {
            // Wide bins bend the curve, which counts against the fit without forcing.
            starts.retain(|start| *start != unforced);
            starts.insert(0, unforced.clone());
            starts.extend((!affine).then(|| problem.guess()));
            if self.data.times.len() > 8 * FINER {
                let finer = self.data.coarse(FINER, FINER / 10, varying);
                let finer = Marginal::new(&loose, &finer)?;
                starts = finer.contenders(&finer.refine(&starts, ROUGH)?);
            }
            found = self.refine(&starts, FINE)?;
        } else {
            // A tie may be another solution with the same fit.
            let is_twin = |other: &&Minimum| {
                let moves = other
                    .point
                    .iter()
                    .zip(&surveyed[0].point)
                    .filter(|(a, b)| (*a - *b).abs() > 0.1);
                self.gain(other.value, surveyed[0].value) < ROUGH && moves.count() > 1
            };
            let twins = surveyed
                .iter()
                .filter(is_twin)
                .take(3)
                .map(|twin| twin.point.clone());
            let twins: Vec<Point> = twins.filter(|twin| !starts.contains(twin)).collect();
            for start in starts.into_iter().chain(twins) {
                self.explore(start, FINE, &mut found)?;
            }
        }
        if found.is_empty() {
            self.explore(unforced, FINE, &mut found)?;
        }
        Ok(found)
    }

    /// The minima near rates that suit a coarser copy, whose lambda says little about these rows.
    fn refine(&self, starts: &[Point], gain: f64) -> Result<Vec<Minimum>> {
        let mut found = Vec::new();
        for start in starts {
            report_progress("Refining the rates.");
            let mut point = with_last(start, f64::INFINITY);
            if point == *start {
                self.explore(point.clone(), gain, &mut found)?;
                let nearest = found.iter().map(|minimum| &minimum.point);
                let nearest =
                    nearest.min_by(|a, b| distance(a, start).total_cmp(&distance(b, start)));
                point = nearest.cloned().unwrap_or(point);
            }
            if self.needs_lambda(&found) {
                let dip = self.scan(&point, SPACING)?.and_then(|scan| scan.best_dip());
                let forced = dip.map_or(point.clone(), |dip| with_last(&point, dip.position));
                self.explore(forced, gain, &mut found)?;
            }
        }
        Ok(found)
    }
}
