//! The maximum of the Laplace likelihood, on any solver: each start is climbed with the exact
//! gradient, and the best of those that have a maximum is kept.

use super::newton::{descend, Secants, Slopes};
use super::shape::{AlongShape, Leverages};
use super::starts::Start;
use super::tail::IDLE;
use super::{Curvature, Laplace, Observations, Point, Scale, Shape, Solver, Working};
use crate::error::Result;
use crate::search::Dispersion;
use nalgebra::DVector;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub(super) const MOST_TURNS: usize = 40;
/// The residual degrees of freedom at which a fit has reached interpolation.
const NONE_LEFT: f64 = 0.01;

/// The tolerance of a first climb from each of many starts, and how far behind it may leave the best.
const SCOUTING: (f64, f64) = (1e-4, 2.0);
/// The variances for a new shape may fall short by this share of what that promises.
const SLACK: f64 = 1e-4;

/// About the deviance of three events among hundreds of rows, which a spike at each would remove.
const FEW_EVENTS: f64 = 40.0;

pub struct Fitted<P> {
    pub parameters: P,
    pub shape: Shape,
    pub log_likelihood: f64,
    pub converged: bool,
    /// With the expected weights. Its posterior is the fit's, and has this `dispersion`.
    pub working: Rc<Working>,
    pub dispersion: Dispersion,
}

pub(super) struct Search<'a, S> {
    pub observations: &'a Observations<'a>,
    pub solver: &'a S,
    /// The least that Pearson's dispersion may be.
    floor: f64,
}

impl<S: Solver> Search<'_, S> {
    pub(super) fn pearson(&self, working: &Working, edf: f64) -> f64 {
        let freedom = (self.observations.count() - edf).max(1e-3);
        (working.squares_about(&working.eta) / freedom).max(self.floor)
    }

    fn deviance(&self, laplace: &Laplace, crowding: f64) -> f64 {
        laplace.deviance + crowding * self.observations.family.shortfall(laplace.shape)
    }

    pub(super) fn reported(&self, point: &Point<S::Parameters>) -> f64 {
        self.deviance(&point.laplace, point.laplace.crowding())
    }

    pub(super) fn expected(&self, working: &Rc<Working>, shape: Shape) -> Result<Rc<Working>> {
        match self.observations.family.curvature() {
            Curvature::Canonical => Ok(Rc::clone(working)),
            _ => self.observations.expected(working.eta.clone(), shape),
        }
    }

    pub(super) fn start_at(
        &self,
        point: &Point<S::Parameters>,
        shape: Shape,
    ) -> Result<Start<S::Parameters>> {
        let (observations, eta) = (self.observations, point.laplace.mode.here.eta.clone());
        let ratio = match observations.family.scale() {
            Scale::Likelihood => shape.dispersion / point.laplace.shape.dispersion,
            _ => 1.0,
        };
        Ok(Start {
            parameters: self.solver.rescaled(&point.parameters, ratio),
            working: match observations.family.curvature() {
                Curvature::Expected => observations.expected(eta, shape)?,
                _ => observations.observed(eta, shape)?,
            },
            shape,
            holds_tail: false,
        })
    }

    fn climb_from(
        &self,
        point: &Point<S::Parameters>,
        shape: Shape,
        tolerance: f64,
    ) -> Result<Point<S::Parameters>> {
        let start = self.start_at(point, shape)?;
        self.solver
            .climb((&start.parameters, start.working), shape, tolerance)
    }

    /// The change of `eta` that a score equal to the tilt would make, if the gradient needs it.
    fn shifts(&self, point: &Point<S::Parameters>) -> Result<Vec<f64>> {
        let Laplace { mode, tilt, .. } = &*point.laplace;
        if self.observations.tail_range.is_none() || tilt.is_empty() {
            return Ok(Vec::new());
        }
        let rows = mode
            .solved
            .response
            .iter()
            .zip(&mode.solved.weights)
            .zip(tilt);
        let tilted = Rc::new(Working {
            response: rows.map(|((z, weight), tilt)| z + tilt / weight).collect(),
            weights: mode.solved.weights.clone(),
            ..Working::default()
        });
        let moved = self.solver.solve(&tilted, &point.parameters)?.eta;
        Ok(moved
            .iter()
            .zip(&mode.here.eta)
            .map(|(a, b)| a - b)
            .collect())
    }

    /// The slopes in the shape's coordinates `x`. The variances are at their best for each, so the
    /// gradient may take them as held. So is the crowding, whose own gradient would be too dear.
    pub(super) fn shape_slopes(
        &self,
        x: &DVector<f64>,
        point: &Point<S::Parameters>,
    ) -> Result<Slopes> {
        let (observations, laplace) = (self.observations, &*point.laplace);
        let mut slopes = AlongShape::new(
            (observations, laplace.shape),
            &laplace.mode,
            Leverages::Each(&laplace.leverages),
            laplace.crowding(),
        )
        .with_shifts(&self.shifts(point)?)
        .slopes(x)?;
        if observations.family.scale() == Scale::Likelihood {
            // Only what the effects leave tells of the dispersion.
            let share = self.freedom(point) / (observations.count() - laplace.mode.rank);
            slopes.curvature *= share.clamp(1e-6, 1.0) * share.clamp(0.3, 1.0);
        }
        // A process that has taken all the noise leaves the shape nothing to do.
        if self.solver.has_process()
            && self.interpolates(point)
            && slopes.gradient[0] > -5.0 * NONE_LEFT
        {
            slopes.gradient.fill(0.0);
        }
        Ok(slopes)
    }

    /// The maximum over the shape too.
    fn with_best_shape(
        &self,
        point: Point<S::Parameters>,
        (bounds, tolerance): (&[(f64, f64)], f64),
    ) -> Result<Point<S::Parameters>> {
        let (observations, shape) = (self.observations, point.laplace.shape);
        let x = observations.coordinates(shape);
        if x.is_empty() {
            return Ok(point);
        }
        let (secants, crowding) = (RefCell::new(Secants::default()), Cell::new(0.0));
        let slack = Cell::new(0.0_f64);
        let ((mut point, allowed), converged) = descend(
            (x, (point, tolerance)),
            (bounds, 10.0 * tolerance),
            |(point, _)| {
                (
                    self.deviance(&point.laplace, crowding.get()),
                    point.laplace.noise,
                )
            },
            |x, (point, _)| {
                let allowed = slack.get().min(SCOUTING.0).max(tolerance);
                Ok((
                    self.climb_from(point, observations.shape_at(x, shape), allowed)?,
                    allowed,
                ))
            },
            |x, (point, _)| {
                let mut slopes = self.shape_slopes(x, point)?;
                // A held tail must not teach the secants.
                for i in (0..x.len()).filter(|&i| bounds[i].0 == bounds[i].1) {
                    slopes.hold(i);
                }
                secants.borrow_mut().correct(x, &mut slopes);
                crowding.set(point.laplace.crowding());
                slack.set(SLACK * slopes.promise(x, bounds).unwrap_or(0.0));
                Ok(slopes)
            },
        )?;
        if allowed > 10.0 * tolerance {
            point = self.climb_from(&point, point.laplace.shape, tolerance)?;
        }
        point.converged &= converged;
        Ok(point)
    }

    /// A given `df` and Pearson's dispersion alternate with the rest until they settle.
    pub(super) fn maximise(
        &self,
        start: Start<S::Parameters>,
        tolerance: f64,
    ) -> Result<Point<S::Parameters>> {
        let mut bounds = self.observations.bounds();
        if let Some(tail) = bounds.last_mut().filter(|_| start.holds_tail) {
            let x = self.observations.coordinates(start.shape);
            *tail = (x[x.len() - 1], x[x.len() - 1]);
        }
        let is_quasi = self.observations.family.scale() == Scale::Pearson;
        let mut point =
            self.solver
                .climb((&start.parameters, start.working), start.shape, tolerance)?;
        let (mut last, mut stretch) = (None, 1.0_f64);
        for _ in 0..MOST_TURNS {
            point = self.with_best_shape(point, (&bounds, tolerance))?;
            let (mut shape, mut change) = (point.laplace.shape, 0.0_f64);
            if self.solver.is_tied() {
                let working = self.expected(&point.laplace.mode.here, shape)?;
                let (parameters, moved) = self.solver.tie(&working, &point.parameters)?;
                if moved > 1e-7 {
                    (point.parameters, change) = (parameters, change.max(moved));
                }
            }
            if is_quasi {
                let working = self.expected(&point.laplace.mode.here, shape)?;
                let edf = point.laplace.leverages.iter().sum();
                let dispersion = self.pearson(&working, edf);
                let (here, step) = (shape.dispersion.ln(), (dispersion / shape.dispersion).ln());
                // As a model follows every row the dispersion only falls. That has a limit, unless
                // some rows are at the edge of their range.
                let is_unbounded = self.has_edges() && !self.solver.has_process();
                if is_unbounded && dispersion < 1e-2 * start.shape.dispersion {
                    break;
                }
                if !is_unbounded && step < 0.0 && self.interpolates(&point) {
                    return Ok(point);
                }
                let secant = last
                    .replace((here, step))
                    .map(|(there, other): (f64, f64)| (here - there) / (other - step));
                // Steps that do not shrink have far to go.
                stretch = match secant {
                    Some(factor) if factor > 0.0 => factor.min(4.0 * stretch.max(2.5)),
                    Some(_) => 2.0 * stretch.max(1.0),
                    None => 1.0,
                };
                let longest = step.abs().max(1.0);
                shape.dispersion *= (step * stretch).clamp(-longest, longest).exp();
                shape.dispersion = shape.dispersion.max(self.floor);
                change = change.max(step.abs());
            }
            if change <= 1e-7 {
                return Ok(point);
            }
            point = self.climb_from(&point, shape, tolerance)?;
        }
        Ok(Point {
            converged: false,
            ..point
        })
    }

    pub(super) fn interpolates(&self, point: &Point<S::Parameters>) -> bool {
        self.freedom(point) < NONE_LEFT
    }

    /// The residual degrees of freedom.
    fn freedom(&self, point: &Point<S::Parameters>) -> f64 {
        self.observations.count() - point.laplace.leverages.iter().sum::<f64>()
    }

    fn has_edges(&self) -> bool {
        let Observations { family, data, .. } = self.observations;
        data.y.iter().any(|&y| family.edge(y) != 0.0)
    }

    /// Whether the climb to `point` has only followed a likelihood that grows without limit. A
    /// quasi-likelihood does as its dispersion collapses. Others do once a curve follows every row
    /// to the edge of its range, since the fixed effects then have ever more room.
    fn has_run_away(&self, point: &Point<S::Parameters>) -> bool {
        match self.observations.family.scale() {
            Scale::Pearson => {
                !point.converged || self.interpolates(point) && !self.solver.has_process()
            }
            Scale::One => point.laplace.mode.here.deviance < 1.0 && self.has_edges(),
            Scale::Likelihood => false,
        }
    }

    /// Whether rough climbs have ended on one summit.
    fn is_like(&self, one: &Point<S::Parameters>, other: &Point<S::Parameters>) -> bool {
        let gap = self.deviance(&one.laplace, other.laplace.crowding()) - self.reported(other);
        let (left, count) = (self.freedom(one), self.observations.count());
        gap.abs() < 0.01 && (left - self.freedom(other)).abs() < 0.1 + 0.01 * left.min(count - left)
    }

    /// Of many starts most lead to one maximum, or to a poor one, which rough climbs show.
    fn promising(&self, starts: Vec<Start<S::Parameters>>) -> Result<Vec<Start<S::Parameters>>> {
        if starts.len() < 2 || self.observations.family.scale() != Scale::Likelihood {
            return Ok(starts);
        }
        let (mut found, mut kept) = (Vec::new(), Vec::new());
        for start in starts {
            let holds_tail = start.holds_tail;
            let point = self.maximise(start, SCOUTING.0)?;
            if holds_tail {
                let released = self.start_at(&point, point.laplace.shape)?;
                found.push((self.maximise(released, SCOUTING.0)?, false));
            }
            found.push((point, holds_tail));
        }
        found.sort_by(|a, b| self.reported(&a.0).total_cmp(&self.reported(&b.0)));
        for (index, (point, holds_tail)) in found.iter().enumerate() {
            let is_like = |(other, holds): &(Point<_>, bool)| {
                holds == holds_tail && self.is_like(point, other)
            };
            let is_poor = self.reported(point) > self.reported(&found[0].0) + SCOUTING.1;
            if !is_poor && !found[..index].iter().any(is_like) {
                kept.push(Start {
                    holds_tail: *holds_tail,
                    ..self.start_at(point, point.laplace.shape)?
                });
            }
        }
        Ok(kept)
    }

    fn best(&self) -> Result<Option<Point<S::Parameters>>> {
        let mut points = Vec::new();
        for start in self.promising(self.starts()?)? {
            let point =
                self.with_best_tail(self.maximise(start, self.observations.tolerance())?)?;
            let is_free = self.observations.tail_range.is_some() && point.laplace.shape.tail > 0.0;
            let is_student = self.observations.family.curvature() == Curvature::Expected;
            if is_free && is_student && self.solver.has_process() && self.freedom(&point) < 1.0 {
                points.push(self.at_tail(
                    &point,
                    Shape {
                        tail: 0.0,
                        ..point.laplace.shape
                    },
                )?);
            }
            points.push(point);
        }
        if let Some(first) = points
            .first()
            .filter(|_| points.iter().all(|point| self.has_run_away(point)))
        {
            let working = &self.observations.start.0;
            let parameters = self.solver.smoothest(working, &first.parameters)?;
            points.push(self.maximise(self.settled(parameters)?, self.observations.tolerance())?);
        }
        // A proper maximum comes first, unless it leaves so much unexplained that the other is real.
        let is_proper = |point: &Point<_>| {
            let is_modest = point.laplace.mode.here.deviance < FEW_EVENTS;
            !self.has_run_away(point)
                && (is_modest || self.observations.family.scale() != Scale::One)
        };
        // Beside a process that has all the noise, the tail is idle.
        let toll = if self.solver.has_process() { IDLE } else { 0.0 };
        let deviance = |point: &Point<_>| {
            self.reported(point) + toll * f64::from(point.laplace.shape.tail > 0.0)
        };
        let rank = |point: &Point<_>| (!is_proper(point), deviance(point));
        Ok(points.into_iter().reduce(|best, point| {
            match self.has_run_away(&best) || self.has_run_away(&point) {
                true if rank(&point) < rank(&best) => point,
                false if deviance(&point) < deviance(&best) => point,
                _ => best,
            }
        }))
    }
}

/// `None` if the solver has found that the model must be built again.
pub fn estimate<S: Solver>(
    observations: &Observations,
    solver: &S,
) -> Result<Option<Fitted<S::Parameters>>> {
    // A latent process could take all the noise, and would then follow each zero without limit.
    let is_bounded = observations.family.scale() == Scale::Pearson && solver.has_process();
    let grain = if is_bounded {
        observations.grain()
    } else {
        0.0
    };
    let search = Search {
        observations,
        solver,
        floor: observations.least_dispersion().max(grain),
    };
    let Some(best) = search.best()? else {
        return Ok(None);
    };
    let Point {
        parameters,
        laplace,
        converged,
    } = solver.snap(best)?;
    let (here, shape) = (&laplace.mode.here, laplace.shape);
    Ok(Some(Fitted {
        parameters,
        shape,
        log_likelihood: -0.5
            * (search.deviance(&laplace, laplace.crowding())
                - laplace.surplus
                - observations.tethered(&here.eta) / shape.dispersion),
        converged: converged && laplace.mode.converged,
        working: search.expected(laplace.mode.working(observations), shape)?,
        dispersion: match observations.family.scale() {
            Scale::One => Dispersion::Known(1.0),
            _ if shape.dispersion <= grain * (1.0 + 1e-6) => Dispersion::Known(shape.dispersion),
            _ => Dispersion::Profiled,
        },
    }))
}
