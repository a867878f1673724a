//! The likelihood as a sum over series, each integrated over its random rates by Laplace's method.
//!
//! The deviance is `F = c log(sigma^2)` plus each series' part (`expansion.rs`), and `D` is
//! `exp(F / c - 1)`. With shared rates and plain errors its minimum over sigma is that of
//! `Marginal`, over `c`. A value or a Newton step costs time in proportion to the rows.

use super::expansion::{Expansion, Mode, PopulationPrior};
use super::mode::Evaluator;
use super::newton::{derivatives, with_last, Derivatives, Descent, Minimum, Misfit, Point};
use super::observations::Observations;
use super::problem::Problem;
use super::series::OneSeries;
use super::surface::{unless_overflow, Surface, FINE, SPACING};
use crate::error::Result;
use crate::numeric::runtime::report_progress;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// Lambda's coordinate is zero at this many factors of e above its unit.
pub const HEADROOM: f64 = 16.0;
/// A scan over lambda ends once it has lost this much log-likelihood.
const HOPELESS: f64 = 20.0;
/// How near to its mode a series is expanded: in the first steps of a descent, and otherwise.
const NEAR: [f64; 2] = [0.08, 1e-3];

pub struct Expanded {
    pub point: Point,
    pub series: Vec<Expansion>,
}

pub struct Laplace<'a> {
    pub problem: &'a Problem<'a>,
    pub data: &'a Observations,
    /// The lambda at which the forcing adds about as much variance as the errors do.
    lambda_unit: f64,
    contrasts: f64,
    near: Cell<f64>,
    /// Where each series begins its search for a mode, until there is an anchor.
    departures: &'a [Vec<f64>],
    /// The last point that a descent stepped from, which predicts the modes at the next.
    anchor: RefCell<Option<Rc<Expanded>>>,
    recent: RefCell<Vec<Rc<Expanded>>>,
}

impl<'a> Laplace<'a> {
    /// `departures` has the standardised random rates of each series, or is empty.
    pub fn new(
        problem: &'a Problem<'a>,
        data: &'a Observations,
        lambda_unit: f64,
        departures: &'a [Vec<f64>],
    ) -> Self {
        let each =
            (0..data.series.len()).map(|index| OneSeries::new(problem, data, index).contrasts());
        Self {
            problem,
            data,
            lambda_unit,
            contrasts: each.sum::<usize>() as f64,
            near: Cell::new(NEAR[1]),
            departures,
            anchor: RefCell::default(),
            recent: RefCell::default(),
        }
    }

    /// Takes up where a likelihood of the same series has reached `point`.
    pub fn following(self, other: &Laplace, point: &[f64]) -> Result<Self> {
        let near = other.expanded(point)?;
        // A given lambda changes the likelihood at the same point.
        if !self.problem.lambda.is_some_and(f64::is_finite) {
            self.recent.borrow_mut().push(near.clone());
        }
        *self.anchor.borrow_mut() = Some(near);
        Ok(self)
    }

    /// The minimum below a `start` that may be far from it.
    pub fn approach(&self, mut start: Point) -> Result<Minimum> {
        if !self.problem.spreads.is_empty() {
            self.near.set(NEAR[0]);
            let bounds = self.bounds(&start);
            let rough = self.descend(start, &bounds, 0.02 * self.data.series.len() as f64, &[])?;
            if !rough.value.is_finite() {
                return Ok(rough);
            }
            let near = self.expanded(&rough.point)?;
            // One more step on these expansions costs no solution of the equation.
            start = Descent {
                objective: &Nearby(self, &near),
                bounds: &bounds,
                tolerance: f64::INFINITY,
                abandon: &|_, _| false,
            }
            .from(rough.point)?
            .point;
            *self.anchor.borrow_mut() = Some(near);
            self.recent.take();
            self.near.set(NEAR[1]);
        }
        self.settle(start)
    }

    /// The positions that a series' likelihood depends on, the random rates first.
    pub fn local(&self, point: &[f64]) -> Vec<usize> {
        let problem = self.problem;
        let mut local: Vec<usize> = problem.spreads.iter().map(|spread| spread.rate).collect();
        let errors = &problem.errors;
        let others = (0..problem.rates)
            .chain(errors.ratios.clone())
            .chain(errors.power);
        let others = others.chain(errors.constant).chain(problem.amounts.clone());
        let others = others.filter(|at| problem.parameters[*at].is_free() && !local.contains(at));
        local.extend(others.collect::<Vec<_>>());
        local.extend(point[problem.last()].is_finite().then_some(problem.last()));
        local
    }

    pub fn with_prior<R>(&self, point: &[f64], work: impl FnOnce(&PopulationPrior) -> R) -> R {
        let (errors, values) = (&self.problem.errors, self.problem.values(point));
        let (given, unit) = (self.problem.lambda, self.lambda_unit);
        let sigma = self.problem.sigma.map_or(1.0, |at| values[at]);
        work(&PopulationPrior {
            point,
            local: &self.local(point),
            spreads: self
                .problem
                .spreads
                .iter()
                .map(|spread| values[spread.at])
                .collect(),
            variance: sigma * sigma / errors.unit(&values),
            near: self.near.get(),
            lambda: &|values, z| given.unwrap_or(unit * (z + HEADROOM).exp() / errors.unit(values)),
        })
    }

    /// Every series at its mode.
    pub fn expanded(&self, point: &[f64]) -> Result<Rc<Expanded>> {
        let (anchor, recent) = (self.anchor.borrow().clone(), self.recent.borrow().clone());
        if let Some(known) = recent.iter().find(|known| known.point == point) {
            return Ok(known.clone());
        }
        report_progress("Fitting each series.");
        let (data, departures, near) = (self.data, self.departures, anchor.as_deref());
        let alike = near.is_some_and(|near| self.local(&near.point) == self.local(point));
        let series = self.with_prior(point, |prior| {
            self.problem
                .map_series(data.series.len(), |problem, index| {
                    let expected = problem.expected(point, &data.treatments[index].covariates);
                    let starts = match near {
                        Some(near) => near.series[index].starts(problem, prior, &expected, alike),
                        None => vec![departures
                            .get(index)
                            .cloned()
                            .unwrap_or_else(|| vec![0.0; prior.spreads.len()])],
                    };
                    Evaluator::new(OneSeries::new(problem, data, index), prior).at_mode(
                        &expected,
                        starts,
                        near.is_none() && departures.is_empty(),
                    )
                })
        })?;
        let found = Rc::new(Expanded {
            point: point.to_vec(),
            series,
        });
        // A descent steps from the last point that it tried, from the one before, or from its anchor.
        let is_anchor =
            |old: &Rc<Expanded>| anchor.as_ref().is_some_and(|own| Rc::ptr_eq(own, old));
        let kept = recent
            .iter()
            .enumerate()
            .filter(|(k, old)| k + 1 == recent.len() || is_anchor(old));
        *self.recent.borrow_mut() = kept.map(|(_, old)| old).chain([&found]).cloned().collect();
        Ok(found)
    }

    /// The standardised random rates of each series.
    pub fn departures(&self, point: &[f64]) -> Result<Vec<Vec<f64>>> {
        let near = self.expanded(point)?;
        Ok(self.with_prior(point, |prior| {
            let each = near
                .series
                .iter()
                .zip(&self.data.treatments)
                .map(|(series, treatment)| {
                    let (expected, mut mode) = (
                        self.problem.expected(point, &treatment.covariates),
                        Mode::new(prior),
                    );
                    series.deviance(prior, &expected, true, &mut mode);
                    mode.standard
                });
            each.collect()
        }))
    }

    /// `F` at a point near that of the expansions.
    pub fn deviance(&self, near: &Expanded, point: &[f64], curvature: bool) -> f64 {
        self.with_prior(point, |prior| {
            let (mut mode, mut expected) = (Mode::new(prior), prior.point.to_vec());
            let parts = near
                .series
                .iter()
                .zip(&self.data.treatments)
                .map(|(series, treatment)| {
                    if !treatment.covariates.is_empty() {
                        expected = self.problem.expected(point, &treatment.covariates);
                    }
                    series.deviance(prior, &expected, curvature, &mut mode)
                });
            parts.sum::<f64>() + self.contrasts * prior.variance.ln()
        })
    }

    /// The gradient and Hessian of `F` in the `free` coordinates.
    pub fn deviance_derivatives(
        &self,
        near: &Expanded,
        (point, free): (&[f64], &[usize]),
        curvature: bool,
    ) -> Result<Derivatives> {
        let deviance = |point: &Point| self.deviance(near, point, curvature);
        let deviances = |points: &[Point]| Ok(points.iter().map(deviance).collect());
        derivatives(&deviances, point, None, free)
    }

    fn value_near(&self, near: &Expanded, point: &[f64]) -> f64 {
        let value = (self.deviance(near, point, true) / self.contrasts - 1.0).exp();
        if value.is_nan() {
            f64::INFINITY
        } else {
            value
        }
    }

    /// The best sigma for the other parameters of `point`, where no rate is random.
    pub fn with_best_sigma(&self, mut point: Point) -> Result<Point> {
        let (Some(at), Some(near)) = (self.problem.sigma, unless_overflow(self.expanded(&point))?)
        else {
            return Ok(point);
        };
        let squares: f64 = near.series.iter().map(|series| series.squares.value).sum();
        let ratio = self.with_prior(&point, |prior| squares / self.contrasts / prior.variance);
        let [low, high] = self.problem.parameters[at].bounds;
        point[at] = (point[at] + 0.5 * ratio.ln()).clamp(low, high);
        Ok(point)
    }

    /// The minimum with forcing that improves on one without, if there is such.
    pub fn forced(&self, unforced: &Minimum) -> Result<Option<Minimum>> {
        let Some(dip) = self.dip(&unforced.point)? else {
            return Ok(None);
        };
        let mut start = with_last(&unforced.point, dip);
        if self.problem.spreads.is_empty() {
            start = self.with_best_sigma(start)?;
        }
        let bounds = self.bounds(&start);
        let found = self.descend(
            start,
            &bounds,
            self.resolution(),
            std::slice::from_ref(unforced),
        )?;
        let better = self.gain(unforced.value, found.value) > 10.0 * self.resolution();
        Ok((better && self.is_proper(&found)?).then_some(found))
    }
}

/// The likelihood as some expansions give it.
struct Nearby<'a>(&'a Laplace<'a>, &'a Expanded);

impl Misfit for Nearby<'_> {
    fn values(&self, points: &[Point]) -> Result<Vec<f64>> {
        Ok(points
            .iter()
            .map(|point| self.0.value_near(self.1, point))
            .collect())
    }

    /// Through `F`, which is quadratic in the typical rates however precise the series are.
    fn derivatives(&self, at: &Minimum, free: &[usize]) -> Result<Derivatives> {
        let (slopes, bends) = self
            .0
            .deviance_derivatives(self.1, (&at.point, free), true)?;
        let (slopes, bends) = (slopes / self.0.contrasts, bends / self.0.contrasts);
        let hessian = (bends + &slopes * slopes.transpose()) * at.value;
        Ok((slopes * at.value, hessian))
    }
}

impl Misfit for Laplace<'_> {
    fn values(&self, points: &[Point]) -> Result<Vec<f64>> {
        let value = |point: &Point| {
            let near = unless_overflow(self.expanded(point))?;
            Ok(near.map_or(f64::INFINITY, |near| self.value_near(&near, point)))
        };
        points.iter().map(value).collect()
    }

    fn derivatives(&self, at: &Minimum, free: &[usize]) -> Result<Derivatives> {
        let near = self.expanded(&at.point)?;
        *self.anchor.borrow_mut() = Some(near.clone());
        Nearby(self, &near).derivatives(at, free)
    }
}

impl Surface for Laplace<'_> {
    fn problem(&self) -> &Problem<'_> {
        self.problem
    }

    fn contrasts(&self) -> f64 {
        self.contrasts
    }

    /// Each series that is expanded beside its mode adds an error.
    fn resolution(&self) -> f64 {
        match self.problem.spreads.is_empty() {
            true => FINE,
            false => (NEAR[1].powi(2) * self.data.series.len() as f64).max(1e-4),
        }
    }

    /// Walks down from a forcing too small to matter.
    fn dip(&self, point: &[f64]) -> Result<Option<f64>> {
        let value = |z: f64| match self.problem.spreads.is_empty() {
            true => {
                let point = with_last(point, z);
                let near = unless_overflow(self.expanded(&point))?;
                let best = self.with_best_sigma(point)?;
                Ok(near.map_or(f64::INFINITY, |near| self.value_near(&near, &best)))
            }
            false => self.value(&with_last(point, z)),
        };
        let top = 1.0 + 0.5 * self.contrasts.ln() - HEADROOM;
        let (mut values, mut best) = (vec![value(f64::INFINITY)?], None::<(f64, f64)>);
        for k in 0..12 {
            let z = top - SPACING * f64::from(k);
            values.push(value(z)?);
            if let [.., above, middle, below] = values[..] {
                let dips = middle < above && self.gain(below, middle) > 1e-6;
                if dips && best.is_none_or(|best| middle < best.1) {
                    best = Some((z + SPACING, middle));
                }
            }
            if self.gain(values[values.len() - 1], values[0]) > HOPELESS {
                break;
            }
        }
        Ok(best.map(|best| best.0))
    }

    fn around(&self, point: &[f64], step: f64) -> Result<([f64; 2], f64)> {
        let (z, mut determinants) = (point[self.problem.last()], [0.0; 2]);
        let mut values = [f64::INFINITY; 2];
        for (k, beside) in [z - step, z + step]
            .map(|z| with_last(point, z))
            .iter()
            .enumerate()
        {
            if let Some(near) = unless_overflow(self.expanded(beside))? {
                values[k] = self.value_near(&near, beside);
                determinants[k] = near
                    .series
                    .iter()
                    .map(|series| series.determinant.value)
                    .sum();
            }
        }
        let near = self.expanded(point)?;
        let random = self.with_prior(point, |prior| {
            near.series
                .iter()
                .map(|series| series.leverages(prior).sum())
                .sum::<f64>()
        });
        Ok((
            values,
            random + (determinants[0] - determinants[1]) / (2.0 * step),
        ))
    }
}
