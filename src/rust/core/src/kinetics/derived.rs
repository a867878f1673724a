//! Profile intervals for any function `g` of the parameters and the initial amounts.
//!
//! A point that minimises the deviance plus `((h - t) / s)^2`, where `h` is `g` on a roughly
//! logarithmic scale, has the least deviance among all points with its own value of `g`. So moving
//! `t` traces the profile, with no constraint to solve, and with a penalty that need not be stiff.

use super::fit::Estimate;
use super::laplace::{Laplace, HEADROOM};
use super::newton::{derivatives, moved, Minimum, Misfit, Point};
use super::observations::Observations;
use super::parameter::Parameter;
use super::penalised::{Penalised, Penalty};
use super::population::lambda_unit;
use super::problem::Problem;
use super::profile::{Cutoff, Profiler};
use super::surface::invert;
use crate::error::Result;
use crate::linalg::vector::largest;

/// An end this many times larger or smaller than the estimate is infinite or zero.
const BEYOND: f64 = 1e5;
/// How far `t` goes.
const REACH: f64 = 30.0;

/// The initial state that a function reads.
pub struct Amounts<'a> {
    pub values: &'a [f64],
    /// The standard error of each, if they are means over series and so have no likelihood of
    /// their own. Otherwise they are those of the only series.
    pub errors: Option<&'a [f64]>,
    /// When those of the only series hold: at its origin or before.
    pub time: f64,
}

/// A function of a point of the problem, and of the initial state.
pub type Quantity<'a> = dyn Fn(&[f64], &[f64]) -> Result<f64> + 'a;

pub struct Derived<'a> {
    pub problem: &'a Problem<'a>,
    pub data: &'a Observations,
    pub estimate: &'a Estimate,
    pub amounts: Amounts<'a>,
}

/// Pairs of a state and the position of its amount in a point.
type Places = Vec<(usize, usize)>;

fn changes(from: f64, to: f64) -> bool {
    !to.is_finite() || (to - from).abs() > 1e-9 * from.abs()
}

impl Derived<'_> {
    /// The positions of the free rates and effects that the quantity depends on.
    fn coefficients_read(&self, quantity: &Quantity) -> Result<Vec<usize>> {
        let (point, amounts) = (&self.estimate.points[0], self.amounts.values);
        // Away from the estimate too, where an amount of zero or a minimum may hide a rate.
        let size = self.size();
        let shifted = self.unknown().fold(amounts.to_vec(), |all, state| {
            moved(&all, state, 0.1 * size)
        });
        let mut read = Vec::new();
        for at in self.problem.free_coefficients() {
            let mut depends = false;
            for (amounts, by) in [(amounts, 0.1), (&shifted[..], -1.0), (&shifted[..], 1.0)] {
                depends = depends
                    || changes(
                        quantity(point, amounts)?,
                        quantity(&moved(point, at, by), amounts)?,
                    );
            }
            read.extend(depends.then_some(at));
        }
        Ok(read)
    }

    fn unknown(&self) -> impl Iterator<Item = usize> + '_ {
        let known = &self.data.series[0].known;
        let loose = |state: usize| self.amounts.errors.is_none_or(|errors| errors[state] > 0.0);
        (0..known.len()).filter(move |&state| known[state].is_none() && loose(state))
    }

    /// The model with a parameter for each unknown amount, and its estimate.
    fn with_amounts(&self, data: &Observations) -> Result<(Problem<'_>, Estimate, Places)> {
        let (mut problem, mut estimate) = (self.problem.clone(), self.estimate.clone());
        let parameter = Parameter::amount(self.size(), problem.nonnegative);
        let places: Vec<_> = self
            .unknown()
            .map(|state| (state, problem.add(parameter)))
            .collect();
        let lone = self.amounts.errors.is_none();
        if lone {
            problem.amounts = places.iter().map(|place| place.1).collect();
            problem.add_sigma(self.data);
            estimate.points.truncate(1);
        }
        for point in &mut estimate.points {
            let mut wider = problem.guess();
            wider[..self.problem.last()].copy_from_slice(&point[..self.problem.last()]);
            for &(state, at) in &places {
                wider[at] = parameter
                    .coordinate(self.amounts.values[state])
                    .max(parameter.bounds[0]);
            }
            wider[problem.last()] = point[self.problem.last()];
            *point = wider;
        }
        if lone && self.problem.sigma.is_none() {
            let (own, mut point) = (&self.estimate.points[0], estimate.points[0].clone());
            estimate.lambda_unit = lambda_unit(self.problem, self.data, own)?;
            if own[self.problem.last()].is_finite() {
                let z = own[self.problem.last()];
                estimate.lambda_unit =
                    self.problem.with_smoother(self.data, own, |smoother, _| {
                        Ok(self.problem.lambda_at(smoother, z))
                    })?;
                point[problem.last()] = -HEADROOM;
            }
            let laplace = Laplace::new(&problem, data, estimate.lambda_unit, &[]);
            estimate.points[0] = laplace.with_best_sigma(point)?;
        }
        Ok((problem, estimate, places))
    }

    /// The estimate and its two limits. There is a cutoff for each coefficient and then one for
    /// the amounts, and of those that the quantity reads the one with least freedom holds.
    pub fn interval(&self, cutoffs: &[Cutoff], quantity: &Quantity) -> Result<[f64; 3]> {
        let (point, amounts) = (&self.estimate.points[0], self.amounts.values);
        let value = quantity(point, amounts)?;
        if !value.is_finite() {
            return Ok([value, f64::NAN, f64::NAN]);
        }
        let (active, mut reads_amounts) = (self.coefficients_read(quantity)?, false);
        for state in self.unknown() {
            reads_amounts |= changes(
                value,
                quantity(point, &moved(amounts, state, 0.1 * self.size()))?,
            );
        }
        let read = active
            .iter()
            .copied()
            .chain(reads_amounts.then_some(cutoffs.len() - 1));
        let Some(cutoff) = read
            .map(|at| cutoffs[at])
            .min_by(|a, b| a.freedom.total_cmp(&b.freedom))
        else {
            return Ok([value; 3]);
        };
        let of = |point: &[f64]| quantity(point, amounts);
        let [lower, upper] =
            match reads_amounts {
                true => self.over_amounts(quantity, active, cutoff)?,
                false => {
                    self.estimate
                        .with_profiler(self.problem, self.data, cutoff, |profiler| {
                            match active[..] {
                                [only] => profiler.range_along(only, &of),
                                _ => profiler.pulled_interval(&of, &|_| Ok(0.0), &active),
                            }
                        })?
                }
            };
        Ok([value, lower, upper])
    }

    fn size(&self) -> f64 {
        largest(self.amounts.values).max(1e-100)
    }

    fn over_amounts(
        &self,
        quantity: &Quantity,
        mut active: Vec<usize>,
        cutoff: Cutoff,
    ) -> Result<[f64; 2]> {
        let amounts = self.amounts.values;
        let mut data = self.data.clone();
        if self.amounts.errors.is_none() {
            data.series[0].origin = self.amounts.time;
            data = data.select(0..1, |_, _| true, self.problem.dynamics.is_varying());
        }
        let (problem, estimate, places) = self.with_amounts(&data)?;
        active.extend(places.iter().map(|place| place.1));
        let amounts_at = |point: &[f64]| {
            let mut all = amounts.to_vec();
            for &(state, at) in &places {
                all[state] = problem.parameters[at].value(point[at]);
            }
            all
        };
        let scatter = |point: &[f64]| {
            let (all, errors) = (amounts_at(point), self.amounts.errors.unwrap_or_default());
            let own = places.iter().filter(|_| !errors.is_empty());
            Ok(own
                .map(|&(state, _)| ((all[state] - amounts[state]) / errors[state]).powi(2))
                .sum())
        };
        estimate.with_profiler(&problem, &data, cutoff, |profiler| {
            profiler.pulled_interval(
                &|point| quantity(point, &amounts_at(point)),
                &scatter,
                &active,
            )
        })
    }
}

/// An end of an interval, or the limit that it is on its way to.
fn rounded(end: f64, estimate: f64) -> f64 {
    match end.abs() / estimate.abs() {
        ratio if ratio > BEYOND && estimate != 0.0 => end * f64::INFINITY,
        ratio if ratio < 1.0 / BEYOND => 0.0,
        _ => end,
    }
}

impl Profiler<'_> {
    /// The range of a function of one coordinate over that coordinate's interval.
    fn range_along(&self, at: usize, of: &Penalty) -> Result<[f64; 2]> {
        let (best, bounds) = (
            &self.minima[0].point,
            self.surface.problem().parameters[at].bounds,
        );
        let value = |z: f64| of(&moved(best, at, z - best[at]));
        let (mut values, mut ends) = (vec![of(best)?], [0.0; 2]);
        for side in [0, 1] {
            let end = self.end(at, side, true)?;
            ends[side] = end.clamp(bounds[0], bounds[1]);
            let (outer, inner) = (
                value(ends[side])?,
                value(ends[side] + 1.0 - 2.0 * side as f64)?,
            );
            values.push(match (end.is_infinite(), outer / inner) {
                (true, ratio) if ratio > 1.02 => outer * f64::INFINITY,
                (true, ratio) if ratio < 0.98 && ratio > 0.0 => 0.0,
                _ => outer,
            });
        }
        for k in 1..64 {
            values.push(value(ends[0] + (ends[1] - ends[0]) * f64::from(k) / 64.0)?);
        }
        Ok([f64::min, f64::max].map(|pick| values.iter().copied().fold(f64::NAN, pick)))
    }

    /// `scatter` is a further part of the deviance.
    fn pulled_interval(
        &self,
        of: &Penalty,
        scatter: &Penalty,
        active: &[usize],
    ) -> Result<[f64; 2]> {
        let (surface, best) = (self.surface, &self.minima[0]);
        let (problem, value) = (surface.problem(), of(&best.point)?);
        let whole = Penalised {
            surface,
            penalty: scatter,
            active,
        };
        let free = problem.free();
        let information =
            whole.derivatives(best, &free)?.1 * (0.5 * surface.contrasts() / best.value);
        let values = |points: &[Point]| points.iter().map(|point| of(point)).collect();
        let slopes = derivatives(&values, &best.point, None, &free)?.0;
        let error = slopes.dot(&(invert(information)? * &slopes)).sqrt();
        let error = if error.is_normal() {
            error
        } else {
            value.abs().max(1e-100)
        };
        // Logarithmic in all but a narrow gap about zero.
        let unit = 0.3
            * if value.abs() > 1e-6 * error {
                value.abs().min(error)
            } else {
                error
            };
        let height = |point: &[f64]| Ok::<_, crate::error::Error>((of(point)? / unit).asinh());
        let width = (error / unit.hypot(value)).min(0.5);
        let mut ordered = active.to_vec();
        ordered.extend(self.swaps.iter().flatten());
        let mut ends = [0.0; 2];
        for (end, sign) in ends.iter_mut().zip([-1.0, 1.0]) {
            let home = self.outermost(|point| sign * of(point).unwrap_or(f64::NAN));
            let (mut from, mut width) = (home.clone(), width);
            for _ in 0..4 {
                let path = |target: f64, from: &[f64]| {
                    let penalty = |point: &[f64]| {
                        Ok(8.0 * ((height(point)? - target) / width).powi(2)
                            + self.disorder(point)
                            + scatter(point)?)
                    };
                    let objective = &Penalised {
                        surface,
                        penalty: &penalty,
                        active: &ordered,
                    };
                    let found = self.over_lambda(from, home, |start, bounds| {
                        objective.descend(start, &bounds)
                    })?;
                    Ok(Minimum {
                        value: whole.value(&found.point)?,
                        ..found
                    })
                };
                let start = height(&from.point)?;
                let (found, before) =
                    match self.walk(&path, (start, from), 2.0 * width, start + sign * REACH)? {
                        (inside, Some(outside)) => self.cross(&path, [inside, outside])?,
                        (inside, None) => (inside.1, None),
                    };
                *end = rounded(of(&found.point)?, value);
                // Where the profile bends downwards, a weak penalty lets the minimum jump over it.
                let Some(before) = before.filter(|_| self.miss(&found) > 0.01) else {
                    break;
                };
                (from, width) = (before, 0.2 * width);
            }
        }
        Ok([ends[0].min(value), ends[1].max(value)])
    }
}
