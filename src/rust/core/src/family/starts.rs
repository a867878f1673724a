//! Where to climb the Laplace likelihood from.
//!
//! Each value of that likelihood costs several passes over the rows, and a working model's costs
//! none or one. So the variances and the weights first move in turn, as in penalised
//! quasi-likelihood. The solver's own global search then finds the maxima of the working model.

use super::mode::{find_mode, Mode, Precision};
use super::newton::descend;
use super::search::{Search, MOST_TURNS};
use super::shape::{AlongShape, Leverages};
use super::{Curvature, Scale, Shape, Solver, Working};
use crate::error::Result;
use std::rc::Rc;

const MOST_SEARCHES: usize = 3;
/// Turns end once `eta` moves less than this in the mean square, and the shape's coordinates too.
const CALM: f64 = 0.1;
/// A working model's maximum that gains this much deviance needs weights of its own.
const ELSEWHERE: f64 = 2.0;

pub(super) struct Start<P> {
    pub parameters: P,
    pub working: Rc<Working>,
    pub shape: Shape,
    /// Whether its tail must stay as it is. It is also tried with a free one.
    pub holds_tail: bool,
}

impl<P> Start<P> {
    /// Whether the two curves are everywhere within the scale of the errors.
    fn is_near(&self, other: &Self) -> bool {
        let scale = self.shape.dispersion.min(other.shape.dispersion).sqrt();
        let rows = self.working.eta.iter().zip(&other.working.eta);
        rows.zip(&self.working.weights)
            .all(|((a, b), weight)| (a - b).abs() * weight.sqrt() < scale)
    }
}

impl<S: Solver> Search<'_, S> {
    /// Roughly the best shape at this mode, of so many degrees of freedom.
    fn shape_near(&self, mode: &Mode, mut shape: Shape, edf: f64) -> Result<Shape> {
        let observations = self.observations;
        if observations.family.scale() == Scale::Pearson {
            shape.dispersion = self.pearson(&mode.here, edf);
            return Ok(shape);
        }
        if !observations.has_shape() {
            return Ok(shape);
        }
        let crowding = edf * edf / observations.count();
        let along = AlongShape::new((observations, shape), mode, Leverages::Even(edf), crowding);
        let before = observations.coordinates(shape);
        let ((_, x), _) = descend(
            (before.clone(), (along.value(&before)?, before)),
            (&observations.bounds(), 1e-4 * observations.count()),
            |state| (state.0, 0.0),
            |x, _| Ok((along.value(x)?, x.clone())),
            |x, _| along.slopes(x),
        )?;
        Ok(observations.shape_at(&x, shape))
    }

    /// Moves the variances, the weights and the shape in turn. `next` gives the variances.
    fn alternate(
        &self,
        mut from: Option<S::Parameters>,
        (mut working, mut shape): (Rc<Working>, Shape),
        next: impl Fn(&Rc<Working>, Option<&S::Parameters>) -> Result<(S::Parameters, f64)>,
    ) -> Result<Start<S::Parameters>> {
        let (observations, mut turns) = (self.observations, 0);
        loop {
            turns += 1;
            let (parameters, edf) = next(&working, from.as_ref())?;
            let solve = |working: &Rc<Working>| self.solver.solve(working, &parameters);
            let family = (observations, shape);
            let mode = find_mode(family, Rc::clone(&working), Precision::Rough, solve)?;
            let before = observations.coordinates(shape);
            shape = self.shape_near(&mode, shape, edf)?;
            let change = (observations.coordinates(shape) - before).amax();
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
                    holds_tail: false,
                });
            }
            from = Some(parameters);
        }
    }

    pub(super) fn take_turns(
        &self,
        from: Option<S::Parameters>,
        state: (Rc<Working>, Shape),
    ) -> Result<Start<S::Parameters>> {
        self.alternate(from, state, |working, from| {
            self.solver.approach(working, from)
        })
    }

    /// The smoothest fit, with its outliers set aside. A Gaussian curve can follow a few that lie
    /// together, and then they never look like outliers.
    fn stiff_start(&self, like: &S::Parameters) -> Result<Start<S::Parameters>> {
        let state = self.observations.start.clone();
        let held = self.solver.smoothest(&state.0, like)?;
        self.alternate(None, state, |_, _| Ok((held.clone(), 0.0)))
    }

    /// The maxima of the working models near `start`, or `None` if the solver has ended the search.
    fn maxima_from(
        &self,
        mut start: Start<S::Parameters>,
    ) -> Result<Option<Vec<Start<S::Parameters>>>> {
        let mut starts = Vec::new();
        for searches in 1..=MOST_SEARCHES {
            let Some(maxima) = self.solver.maxima(&start.working, &start.parameters)? else {
                return Ok(None);
            };
            if maxima.gain < ELSEWHERE || searches == MOST_SEARCHES {
                starts.extend(maxima.found.into_iter().map(|parameters| Start {
                    parameters,
                    working: Rc::clone(&start.working),
                    shape: start.shape,
                    holds_tail: false,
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

    /// Empty if the solver has ended the search.
    pub(super) fn starts(&self) -> Result<Vec<Start<S::Parameters>>> {
        let state = || self.observations.start.clone();
        let has_outliers = self.observations.family.curvature() == Curvature::Expected;
        let is_contested = self.observations.has_shape() && self.solver.has_process();
        if is_contested && self.observations.family.scale() == Scale::Likelihood {
            if let Some(known) = self.solver.inherited(&state().0)? {
                let mut starts =
                    vec![self.alternate(None, state(), |_, _| Ok((known.clone(), 0.0)))?];
                if self.observations.tail_range.is_some() {
                    starts.push(self.gaussian_start(known)?);
                }
                return Ok(starts);
            }
        }
        let Some(mut starts) = self.maxima_from(self.take_turns(None, state())?)? else {
            return Ok(Vec::new());
        };
        if let Some(first) = starts.first().filter(|_| has_outliers) {
            let stiff = self.stiff_start(&first.parameters)?;
            let resistant = self.take_turns(None, (stiff.working, stiff.shape))?;
            if !starts.iter().any(|start| start.is_near(&resistant)) {
                let Some(others) = self.maxima_from(resistant)? else {
                    return Ok(Vec::new());
                };
                starts.extend(others);
            }
        }
        if let Some(split) = is_contested
            .then(|| self.solver.even_split(&state().0))
            .transpose()?
            .flatten()
        {
            starts.push(self.take_turns(Some(split.clone()), state())?);
            let holds_tail = has_outliers && self.observations.tail_range.is_some();
            starts.push(Start {
                holds_tail,
                ..self.settled(split.clone())?
            });
            // Outliers and a process are so alike that heavy tails may hide the Gaussian maxima.
            if has_outliers {
                let Some(maxima) = self.solver.maxima(&state().0, &split)? else {
                    return Ok(Vec::new());
                };
                for parameters in maxima.found {
                    starts.push(self.gaussian_start(parameters)?);
                }
                // And outliers may hide a slow process, which shows once they are set aside.
                let stiff = self.stiff_start(&split)?;
                let Some(maxima) = self.solver.maxima(&stiff.working, &split)? else {
                    return Ok(Vec::new());
                };
                let shape = Shape {
                    tail: state().1.tail,
                    ..stiff.shape
                };
                let working = self.expected(&stiff.working, shape)?;
                starts.extend(maxima.found.into_iter().map(|parameters| Start {
                    parameters,
                    working: Rc::clone(&working),
                    shape,
                    holds_tail,
                }));
            }
        }
        Ok(starts)
    }

    /// With the dispersion of Gaussian errors at these variances, and their tail unless one is given.
    fn gaussian_start(&self, parameters: S::Parameters) -> Result<Start<S::Parameters>> {
        let (observations, (working, mut shape)) =
            (self.observations, self.observations.start.clone());
        let solved = self.solver.solve(&working, &parameters)?;
        let squares = working.squares_about(&solved.eta) + solved.penalty;
        shape.dispersion =
            (squares / (observations.count() - solved.rank)).max(observations.least_dispersion());
        let holds_tail = observations.tail_range.is_some();
        if holds_tail {
            shape.tail = 0.0;
        }
        Ok(Start {
            parameters,
            working: observations.expected(solved.eta, shape)?,
            shape,
            holds_tail,
        })
    }

    /// The start at these variances, with Pearson's dispersion if the family has any.
    pub(super) fn settled(&self, parameters: S::Parameters) -> Result<Start<S::Parameters>> {
        let (working, mut shape) = self.observations.start.clone();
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
            holds_tail: false,
        })
    }
}
