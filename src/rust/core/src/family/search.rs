//! The maximum of the Laplace likelihood, on any solver.
//!
//! Each value of that likelihood costs several passes over the rows, and a working model's costs
//! none or one. So the variances and the weights first move in turn, as in penalised
//! quasi-likelihood. The solver's own global search then finds the maxima of the working model, and
//! each that comes near the best is climbed with the exact gradient.

use super::mode::{find_mode, Precision};
use super::newton::descend;
use super::shape::{AlongShape, Leverages};
use super::{Curvature, Laplace, Observations, Point, Scale, Shape, Solver, Working};
use crate::error::Result;
use crate::search::Dispersion;
use std::rc::Rc;

const MOST_TURNS: usize = 40;
const MOST_SEARCHES: usize = 3;
/// Turns end once `eta` moves less than this in the mean square, and the shape's coordinates too.
const CALM: f64 = 0.1;
/// A working model's maximum that gains this much deviance needs weights of its own.
const ELSEWHERE: f64 = 2.0;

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

struct Start<P> {
    parameters: P,
    working: Rc<Working>,
    shape: Shape,
}

struct Search<'a, S> {
    observations: &'a Observations<'a>,
    solver: &'a S,
}

impl<S: Solver> Search<'_, S> {
    fn pearson(&self, working: &Working, edf: f64) -> f64 {
        let freedom = (self.observations.count() - edf).max(1e-3);
        (working.squares_about(&working.eta) / freedom).max(self.observations.least_dispersion())
    }

    fn deviance(&self, laplace: &Laplace, crowding: f64) -> f64 {
        laplace.deviance + crowding * self.observations.family.shortfall(laplace.shape)
    }

    fn expected(&self, working: &Rc<Working>, shape: Shape) -> Result<Rc<Working>> {
        match self.observations.family.curvature() {
            Curvature::Canonical => Ok(Rc::clone(working)),
            _ => self.observations.expected(working.eta.clone(), shape),
        }
    }

    /// Moves the variances, the weights and the shape in turn.
    fn take_turns(
        &self,
        mut from: Option<S::Parameters>,
        (mut working, mut shape): (Rc<Working>, Shape),
    ) -> Result<Start<S::Parameters>> {
        let (observations, mut turns) = (self.observations, 0);
        loop {
            turns += 1;
            let (parameters, edf) = self.solver.approach(&working, from.as_ref())?;
            let solve = |working: &Rc<Working>| self.solver.solve(working, &parameters);
            let mode = find_mode(
                (observations, shape),
                Rc::clone(&working),
                Precision::Rough,
                solve,
            )?;
            let (before, mut change) = (observations.coordinates(shape), 0.0);
            if observations.family.scale() == Scale::Pearson {
                shape.dispersion = self.pearson(&mode.here, edf);
            } else if observations.has_shape() {
                let along = AlongShape {
                    observations,
                    shape,
                    eta: &mode.here.eta,
                    penalty: mode.penalty,
                    rank: mode.rank,
                    leverages: Leverages::Even(edf),
                    crowding: edf * edf / observations.count(),
                    shifts: &[],
                };
                let ((_, x), _) = descend(
                    (before.clone(), (along.value(&before)?, before.clone())),
                    (&observations.bounds(), 1e-4 * observations.count()),
                    |state| (state.0, 0.0),
                    |x, _| Ok((along.value(x)?, x.clone())),
                    |x, _| along.slopes(x),
                )?;
                (shape, change) = (observations.shape_at(&x, shape), (x - before).amax());
            }
            let steps = working.eta.iter().zip(&mode.here.eta).zip(&working.weights);
            let squares: f64 = steps.map(|((a, b), weight)| weight * (a - b).powi(2)).sum();
            let unit = match observations.family.curvature() {
                Curvature::Expected => observations.count() * shape.dispersion,
                _ => working.weights.iter().sum(),
            };
            working = self.expected(&mode.here, shape)?;
            if (turns > 1 && (squares / unit).sqrt().max(change) < CALM) || turns == MOST_TURNS {
                return Ok(Start {
                    parameters,
                    working,
                    shape,
                });
            }
            from = Some(parameters);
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
        crowding: f64,
    ) -> Result<Point<S::Parameters>> {
        let (observations, shape) = (self.observations, point.laplace.shape);
        let x = observations.coordinates(shape);
        if x.is_empty() {
            return Ok(point);
        }
        let (mut point, converged) = descend(
            (x, point),
            (&observations.bounds(), 10.0 * self.observations.tolerance()),
            |point| (self.deviance(&point.laplace, crowding), point.laplace.noise),
            |x, point| self.climb_from(point, observations.shape_at(x, shape)),
            |x, point| {
                let Laplace {
                    mode, leverages, ..
                } = &*point.laplace;
                let along = AlongShape {
                    observations,
                    shape,
                    eta: &mode.here.eta,
                    penalty: mode.penalty,
                    rank: mode.rank,
                    leverages: Leverages::Each(leverages),
                    crowding,
                    shifts: &self.shifts(point)?,
                };
                along.slopes(x)
            },
        )?;
        point.converged &= converged;
        Ok(point)
    }

    /// A given `df`, the crowding and Pearson's dispersion alternate with the rest until they settle.
    fn maximise(&self, start: Start<S::Parameters>) -> Result<Point<S::Parameters>> {
        let is_quasi = self.observations.family.scale() == Scale::Pearson;
        let mut point = self.solver.climb(
            (&start.parameters, start.working),
            start.shape,
            self.observations.tolerance(),
        )?;
        let mut last = None;
        for _ in 0..MOST_TURNS {
            let crowding = point.laplace.crowding();
            point = self.with_best_shape(point, crowding)?;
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
                // Where the model can follow every row, the dispersion only falls.
                let can_follow = edf > 0.95 * self.observations.count() || self.has_edges();
                if can_follow && dispersion < 1e-2 * start.shape.dispersion {
                    break;
                }
                let secant = last
                    .replace((here, step))
                    .map(|(there, other): (f64, f64)| (here - there) / (other - step));
                shape.dispersion *= (step
                    * secant
                        .filter(|&factor| factor > 0.0)
                        .map_or(1.0, |factor| factor.min(10.0)))
                .exp();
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

    /// Where to climb from, or `None` if the solver has ended the search.
    fn starts(&self) -> Result<Option<Vec<Start<S::Parameters>>>> {
        let (mut start, mut starts) = (
            self.take_turns(None, self.observations.start.clone())?,
            Vec::new(),
        );
        for searches in 1..=MOST_SEARCHES {
            let Some(maxima) = self.solver.maxima(&start.working, &start.parameters)? else {
                return Ok(None);
            };
            if maxima.gain < ELSEWHERE || searches == MOST_SEARCHES {
                starts.extend(maxima.found.into_iter().map(|parameters| Start {
                    parameters,
                    working: Rc::clone(&start.working),
                    shape: start.shape,
                }));
                break;
            }
            let next = self.take_turns(
                maxima.found.into_iter().next(),
                (Rc::clone(&start.working), start.shape),
            )?;
            // The working model may have been wrong about so distant a point, unless it gains much.
            let left = std::mem::replace(&mut start, next);
            starts.extend((maxima.gain < 20.0 * ELSEWHERE).then_some(left));
        }
        Ok(Some(starts))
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
            Scale::Pearson => !point.converged,
            Scale::One => point.laplace.mode.here.deviance < 1.0 && self.has_edges(),
            Scale::Likelihood => false,
        }
    }

    fn best(&self) -> Result<Option<Point<S::Parameters>>> {
        let mut points = Vec::new();
        for start in self.starts()?.into_iter().flatten() {
            points.push(self.maximise(start)?);
        }
        if self.observations.has_shape() && !points.is_empty() {
            let (working, shape) = self.observations.start.clone();
            if let Some(split) = self.solver.even_split(&working)? {
                let turned = self.take_turns(Some(split.clone()), (Rc::clone(&working), shape))?;
                points.push(self.maximise(turned)?);
                points.push(self.maximise(self.settled(split, working, shape)?)?);
            }
        }
        if let Some(first) = points
            .first()
            .filter(|_| points.iter().all(|point| self.has_run_away(point)))
        {
            let (working, shape) = self.observations.start.clone();
            let parameters = self.solver.smoothest(&working, &first.parameters)?;
            let start = self.settled(parameters, working, shape)?;
            points.push(self.maximise(start)?);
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

    /// The start at these variances, with Pearson's dispersion if the family has any.
    fn settled(
        &self,
        parameters: S::Parameters,
        working: Rc<Working>,
        mut shape: Shape,
    ) -> Result<Start<S::Parameters>> {
        let solve = |working: &Rc<Working>| self.solver.solve(working, &parameters);
        let mode = find_mode((self.observations, shape), working, Precision::Full, solve)?;
        let working = self.expected(&mode.here, shape)?;
        if self.observations.family.scale() != Scale::One {
            shape.dispersion = self.pearson(&working, mode.rank);
        }
        Ok(Start {
            parameters,
            working,
            shape,
        })
    }
}

/// `None` if the solver has found that the model must be built again.
pub fn estimate<S: Solver>(
    observations: &Observations,
    solver: &S,
) -> Result<Option<Fitted<S::Parameters>>> {
    let search = Search {
        observations,
        solver,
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
            _ => Dispersion::Profiled,
        },
    }))
}
