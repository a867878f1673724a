//! The maximum of the Laplace likelihood, on any solver: each start is climbed with the exact
//! gradient, and the best of those that have a maximum is kept.

use super::newton::descend;
use super::shape::{AlongShape, Leverages};
use super::starts::Start;
use super::{Curvature, Laplace, Observations, Point, Scale, Shape, Solver, Working};
use crate::error::Result;
use crate::search::Dispersion;
use std::rc::Rc;

pub(super) const MOST_TURNS: usize = 40;
/// The residual degrees of freedom at which a fit has reached interpolation.
const NONE_LEFT: f64 = 0.01;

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

    pub(super) fn expected(&self, working: &Rc<Working>, shape: Shape) -> Result<Rc<Working>> {
        match self.observations.family.curvature() {
            Curvature::Canonical => Ok(Rc::clone(working)),
            _ => self.observations.expected(working.eta.clone(), shape),
        }
    }

    fn climb_from(
        &self,
        point: &Point<S::Parameters>,
        shape: Shape,
    ) -> Result<Point<S::Parameters>> {
        let working = self
            .observations
            .observed(point.laplace.mode.here.eta.clone(), shape)?;
        self.solver.climb(
            (&point.parameters, working),
            shape,
            self.observations.tolerance(),
        )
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

    /// The maximum over the shape too. The variances are at their best for each, so its gradient
    /// may take them as held. So is the `crowding`, whose own gradient would be too dear.
    fn with_best_shape(
        &self,
        point: Point<S::Parameters>,
        (crowding, bounds): (f64, &[(f64, f64)]),
    ) -> Result<Point<S::Parameters>> {
        let (observations, shape) = (self.observations, point.laplace.shape);
        let x = observations.coordinates(shape);
        if x.is_empty() {
            return Ok(point);
        }
        let (mut point, converged) = descend(
            (x, point),
            (bounds, 10.0 * self.observations.tolerance()),
            |point| (self.deviance(&point.laplace, crowding), point.laplace.noise),
            |x, point| self.climb_from(point, observations.shape_at(x, shape)),
            |x, point| {
                let Laplace {
                    mode, leverages, ..
                } = &*point.laplace;
                let mut slopes = AlongShape::new(
                    (observations, shape),
                    mode,
                    Leverages::Each(leverages),
                    crowding,
                )
                .with_shifts(&self.shifts(point)?)
                .slopes(x)?;
                // A process that has taken all the noise leaves the shape nothing to do.
                if self.solver.has_process() && self.interpolates(point) && slopes.gradient[0] > 0.0
                {
                    slopes.gradient.fill(0.0);
                }
                Ok(slopes)
            },
        )?;
        point.converged &= converged;
        Ok(point)
    }

    /// A given `df`, the crowding and Pearson's dispersion alternate with the rest until they settle.
    fn maximise(&self, start: Start<S::Parameters>) -> Result<Point<S::Parameters>> {
        let mut bounds = self.observations.bounds();
        if let Some(tail) = bounds.last_mut().filter(|_| start.holds_tail) {
            tail.1 = tail.0;
        }
        let is_quasi = self.observations.family.scale() == Scale::Pearson;
        let mut point = self.solver.climb(
            (&start.parameters, start.working),
            start.shape,
            self.observations.tolerance(),
        )?;
        let (mut last, mut stretch) = (None, 1.0_f64);
        for _ in 0..MOST_TURNS {
            let crowding = point.laplace.crowding();
            point = self.with_best_shape(point, (crowding, &bounds))?;
            let (mut shape, mut change) = (point.laplace.shape, 0.0_f64);
            let drift = (point.laplace.crowding() - crowding).abs();
            if self.observations.family.curvature() == Curvature::Expected
                && drift > 2e-3 * (1.0 + crowding)
            {
                change = drift;
            }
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
            point = self.climb_from(&point, shape)?;
        }
        Ok(Point {
            converged: false,
            ..point
        })
    }

    fn interpolates(&self, point: &Point<S::Parameters>) -> bool {
        self.observations.count() - point.laplace.leverages.iter().sum::<f64>() < NONE_LEFT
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

    fn best(&self) -> Result<Option<Point<S::Parameters>>> {
        let mut points = Vec::new();
        for start in self.starts()? {
            points.push(self.maximise(start)?);
        }
        if let Some(first) = points
            .first()
            .filter(|_| points.iter().all(|point| self.has_run_away(point)))
        {
            let working = &self.observations.start.0;
            let parameters = self.solver.smoothest(working, &first.parameters)?;
            points.push(self.maximise(self.settled(parameters)?)?);
        }
        // A proper maximum comes first, unless it leaves so much unexplained that the other is real.
        let is_proper = |point: &Point<_>| {
            let is_modest = point.laplace.mode.here.deviance < FEW_EVENTS;
            !self.has_run_away(point)
                && (is_modest || self.observations.family.scale() != Scale::One)
        };
        let deviance = |point: &Point<_>| self.deviance(&point.laplace, point.laplace.crowding());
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
