//! Fitted curves and their derivatives.
//!
//! A curve is the smoother's posterior for a series, plus the solution for its doses. Between
//! observations the posterior mean `x` and its costate `r` obey
//!
//! ```text
//! dx/dt = M x + b b'r,        dr/dt = -M'r,
//! ```
//!
//! which is equation (10) of Prvan and Osborne, so any derivative of `g'x` is linear in the two.
//! One that involves `r` has a mean but no finite variance.

use super::observations::Observations;
use super::problem::{Output, Problem};
use super::solution::Regimen;
use crate::error::Result;
use crate::linalg::vector::dot;
use crate::process::observability::next_row;
use crate::process::System;
use crate::smoother::{Posterior, Series, Spread, StateQuery, Target};
use nalgebra::{DMatrix, DVector};

/// A series of the fit, perhaps under another regimen, or a new one.
pub struct Case {
    /// The series whose rows inform it.
    pub parent: Option<usize>,
    pub coordinates: Vec<f64>,
    pub origin: f64,
    /// The initial amounts, beyond those that the parent has.
    pub added: Vec<f64>,
    pub regimen: Regimen,
}

/// The quantities wanted: the `deriv`-th derivative of `outputs[target]` in a case at a time.
pub struct Request<'a> {
    pub cases: &'a [Case],
    pub series: &'a [usize],
    pub times: &'a [f64],
    pub targets: &'a [usize],
    pub outputs: &'a [Output],
    pub deriv: usize,
    /// A row of coefficients for each quantity, which makes it a sum of derivatives up to `deriv`.
    pub mix: Option<&'a DMatrix<f64>>,
    /// Takes the costate in place of the state, so that the vector `b` gives the forcing.
    pub costate: bool,
}

/// `problem` has the rates alone, and `data` the working rows.
pub struct Curves<'a> {
    pub problem: &'a Problem<'a>,
    pub data: &'a Observations,
    pub pinned: &'a [Vec<usize>],
    /// Whether all series have the same rates.
    pub shared: bool,
}

/// The quantities that one smoother serves.
pub(super) struct Group<'a> {
    pub data: Observations,
    /// The same, with the amounts that the constraint holds at zero as known.
    pub pinned: Option<Observations>,
    pub point: &'a [f64],
    pub members: Vec<usize>,
    pub informed: bool,
}

impl Curves<'_> {
    pub(super) fn groups<'b>(&self, request: &Request<'b>) -> Vec<Group<'b>> {
        let (varying, cases) = (self.problem.dynamics.is_varying(), request.cases);
        let mut members = vec![Vec::new(); cases.len()];
        let common = cases
            .iter()
            .position(|case| self.shared && case.parent.is_some());
        for (k, &case) in request.series.iter().enumerate() {
            members[common
                .filter(|_| cases[case].parent.is_some())
                .unwrap_or(case)]
            .push(k);
        }
        let group = |(members, case): (Vec<usize>, &'b Case)| {
            let (data, pins) = match case.parent {
                Some(_) if self.shared => (self.data.clone(), self.pinned),
                Some(own) => {
                    let data = self.data.select([own].into_iter(), |_, _| true, varying);
                    (data, self.pinned.get(own..=own).unwrap_or_default())
                }
                None => {
                    let known = vec![Some(0.0); self.problem.forcing.len()];
                    let run = Series {
                        rows: 0..1,
                        origin: case.origin,
                        known,
                    };
                    let end = members
                        .iter()
                        .fold(case.origin, |end, &k| request.times[k].max(end));
                    (
                        Observations::new(&[(end, 0.0, 0.0, 0)], vec![run], varying),
                        &self.pinned[..0],
                    )
                }
            };
            let pinned = pins.iter().any(|states| !states.is_empty()).then(|| {
                let mut pinned = data.clone();
                for (run, states) in pinned.series.iter_mut().zip(pins) {
                    states
                        .iter()
                        .for_each(|&state| run.known[state] = Some(0.0));
                }
                pinned
            });
            Group {
                data,
                pinned,
                point: &case.coordinates,
                members,
                informed: case.parent.is_some(),
            }
        };
        members
            .into_iter()
            .zip(cases)
            .filter(|(members, _)| !members.is_empty())
            .map(group)
            .collect()
    }

    /// For each of the `members`, the coefficients of its quantity in a state of `size` elements
    /// that follows `dynamics`, once `widen` has been applied to each term of its Taylor series.
    fn rows(
        &self,
        (request, members): (&Request, &[usize]),
        (dynamics, values): (&System, &[f64]),
        (size, offset): (usize, usize),
        widen: impl Fn(usize, &mut DMatrix<f64>),
    ) -> Result<DistinctRows> {
        let [from, to] = self.data.range();
        let row = |target: usize, time: f64, weight: &dyn Fn(usize) -> f64| {
            let (output, mut first) = (&request.outputs[target], DVector::zeros(size));
            first.rows_mut(offset, output.vector.len()).axpy(
                output.scale(values),
                &output.vector,
                0.0,
            );
            let mut sum = &first * weight(0);
            if request.deriv > 0 {
                let width = (to - from).copysign(0.5 * (from + to) - time) / 200.0;
                let mut series =
                    dynamics.taylor(&values[..self.problem.matrix_rates], time, width)?;
                series
                    .iter_mut()
                    .enumerate()
                    .for_each(|(power, m)| widen(power, m));
                let mut row = vec![DVector::zeros(size); series.len()];
                row[0] = first;
                for order in 1..=request.deriv {
                    row = next_row(&row, &series);
                    sum += &row[0] * weight(order);
                }
            }
            Ok(sum)
        };
        let plain = |order: usize| f64::from(order == request.deriv);
        if request.mix.is_none() && (request.deriv == 0 || !dynamics.is_varying()) {
            let distinct = (0..request.outputs.len()).map(|target| row(target, from, &plain));
            let index = members.iter().map(|&k| request.targets[k]).collect();
            return Ok(DistinctRows {
                distinct: distinct.collect::<Result<_>>()?,
                index,
            });
        }
        let each = members.iter().map(|&k| {
            let weight = |order: usize| request.mix.map_or(plain(order), |mix| mix[(k, order)]);
            row(request.targets[k], request.times[k], &weight)
        });
        Ok(DistinctRows {
            distinct: each.collect::<Result<_>>()?,
            index: (0..members.len()).collect(),
        })
    }

    /// What the doses and the added amounts give to each of the `members`.
    pub(super) fn given(
        &self,
        request: &Request,
        members: &[usize],
        point: &[f64],
    ) -> Result<Vec<f64>> {
        let (values, mut sums) = (self.problem.values(point), vec![0.0; members.len()]);
        let case = |place: usize| request.series[members[place]];
        let idle = |case: &Case| case.regimen.is_empty() && case.added.iter().all(|x| *x == 0.0);
        let order =
            (0..members.len()).filter(|&k| !request.costate && !idle(&request.cases[case(k)]));
        let mut order: Vec<usize> = order.collect();
        let time = |place: usize| request.times[members[place]];
        order.sort_by(|&a, &b| case(a).cmp(&case(b)).then(time(a).total_cmp(&time(b))));
        for places in order.chunk_by(|&a, &b| case(a) == case(b)) {
            let own = &request.cases[case(places[0])];
            let dynamics = self.problem.dynamics.with_sources(&own.regimen.sources);
            let size = own.added.len() + own.regimen.sources.len();
            let chosen: Vec<usize> = places.iter().map(|&place| members[place]).collect();
            let rows = self.rows(
                (request, &chosen),
                (&dynamics, &values),
                (size, 0),
                |_, _| (),
            )?;
            let times: Vec<f64> = places.iter().map(|&place| time(place)).collect();
            self.problem.solve(
                &values,
                (own.origin, &own.added),
                &own.regimen,
                &times,
                |k, state| {
                    sums[places[k]] = dot(rows.get(k), state);
                },
            )?;
        }
        Ok(sums)
    }

    /// The smoother's part of a group's quantities at each lambda, with spreads per unit sigma^2.
    pub(super) fn smoothed(
        &self,
        (request, members): (&Request, &[usize]),
        (data, point): (&Observations, &[f64]),
        lambdas: &[f64],
        spread: Spread,
    ) -> Result<Vec<Posterior>> {
        let (b, count) = (
            DVector::from_column_slice(&self.problem.forcing),
            members.len(),
        );
        let (size, forced) = (b.len(), lambdas.iter().any(|lambda| lambda.is_finite()));
        let widen = |power: usize, m: &mut DMatrix<f64>| {
            let adjoint = -m.transpose();
            m.resize_mut(2 * size, 2 * size, 0.0);
            m.view_mut((size, size), (size, size)).copy_from(&adjoint);
            if forced && power == 0 {
                m.view_mut((0, size), (size, size))
                    .copy_from(&(&b * b.transpose()));
            }
        };
        let shape = (2 * size, if request.costate { size } else { 0 });
        let values = self.problem.values(point);
        let rows = self.rows(
            (request, members),
            (self.problem.dynamics, &values),
            shape,
            widen,
        )?;
        let query = |k: usize, target| StateQuery {
            series: request.cases[request.series[members[k]]]
                .parent
                .filter(|_| self.shared)
                .unwrap_or(0),
            time: request.times[members[k]],
            target,
            covariates: &[],
        };
        let states: Vec<_> = (0..count)
            .map(|k| query(k, Target::State(&rows.get(k)[..size])))
            .collect();
        let rough = (0..count).filter(|&k| rows.get(k)[size..].iter().any(|v| *v != 0.0));
        let rough: Vec<usize> = rough.collect();
        self.problem
            .with_smoother(data, point, |smoother, propagator| {
                let transitions =
                    |from, to| propagator.transition(from, to).map(|t| (t.matrix, t.noise));
                let mut results =
                    smoother.unit_posterior(lambdas, &states, spread, &transitions)?;
                if rough.is_empty() {
                    return Ok(results);
                }
                let costates = rough
                    .iter()
                    .map(|&k| query(k, Target::Costate(&rows.get(k)[size..])));
                let costates: Vec<StateQuery> = costates.collect();
                let pulls =
                    smoother.unit_posterior(lambdas, &costates, Spread::None, &transitions)?;
                let stride = if spread == Spread::Covariance {
                    count + 1
                } else {
                    1
                };
                for (result, pull) in results.iter_mut().zip(pulls) {
                    for (&k, value) in rough.iter().zip(pull.mean) {
                        result.mean[k] += value;
                        if let Some(variance) = result.spread.get_mut(k * stride) {
                            *variance = f64::NAN;
                        }
                    }
                }
                Ok(results)
            })
    }

    /// The posterior at each lambda, given the rates, with spreads per unit sigma^2. An amount that
    /// is held at zero keeps the spread that it would have if it were free.
    pub fn posterior(
        &self,
        request: &Request,
        lambdas: &[f64],
        spread: Spread,
    ) -> Result<Vec<Posterior>> {
        let (count, mut blank) = (request.times.len(), Posterior::default());
        let stride = if spread == Spread::Covariance {
            count
        } else {
            0
        };
        blank.spread = vec![
            0.0;
            if spread == Spread::None {
                0
            } else {
                count * stride.max(1)
            }
        ];
        (blank.mean, blank.sigma2) = (vec![0.0; count], 1.0);
        let mut results = vec![blank; lambdas.len()];
        for group in self.groups(request) {
            let (members, point) = (&group.members[..], group.point);
            let pass =
                |data, spread| self.smoothed((request, members), (data, point), lambdas, spread);
            let means = group
                .pinned
                .as_ref()
                .map(|data| pass(data, Spread::None))
                .transpose()?;
            let found = match (&means, spread) {
                (Some(means), Spread::None) => means.clone(),
                _ => pass(&group.data, spread)?,
            };
            let given = self.given(request, members, point)?;
            for (at, (result, own)) in results.iter_mut().zip(&found).enumerate() {
                let mean = &means.as_ref().map_or(own, |means| &means[at]).mean;
                for (place, &k) in members.iter().enumerate() {
                    result.mean[k] = mean[place] + given[place];
                }
                for (place, value) in own.spread.iter().enumerate() {
                    result.spread[members[place % members.len()]
                        + stride * members[place / members.len()]] = *value;
                }
                if self.shared && group.informed {
                    result.sigma2 = own.sigma2;
                }
            }
        }
        Ok(results)
    }
}

struct DistinctRows {
    distinct: Vec<DVector<f64>>,
    index: Vec<usize>,
}

impl DistinctRows {
    fn get(&self, k: usize) -> &[f64] {
        self.distinct[self.index[k]].as_slice()
    }
}
