//! The posterior at any times.
//!
//! A query becomes a row of weight zero. One before the origin is the state at the origin carried
//! backwards, plus noise that no observation has seen.

use super::model::{Dynamics, Schedule, Series, StateSpace};
use super::sweep::Probes;
use super::Smoother;
use crate::error::Result;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_RESULTS};
use crate::numeric::sort::sort;
use crate::process::Step;
use nalgebra::{DMatrix, DVector};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    None,
    Variance,
    Covariance,
}

impl Spread {
    /// The memory that each of `count` queries takes, with its results at so many `lambdas`.
    pub fn bytes(self, count: usize, lambdas: usize) -> usize {
        let values = match self {
            Self::None => 1,
            Self::Variance => 3,
            Self::Covariance => count + 1,
        };
        80 + 8 * values * (lambdas + 2)
    }
}

#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// g'x
    State(&'a [f64]),
    /// g'r for the costate r just after the time. The mean obeys dx/dt = M x + b b'r, so g = b
    /// gives the estimated forcing. It has no spread.
    Costate(&'a [f64]),
}

impl<'a> Target<'a> {
    pub(super) fn vector(self) -> &'a [f64] {
        let (Self::State(g) | Self::Costate(g)) = self;
        g
    }
}

#[derive(Clone, Copy)]
pub struct StateQuery<'a> {
    pub series: usize,
    pub time: f64,
    pub target: Target<'a>,
    /// Added with their coefficients; any that are left out are zero.
    pub covariates: &'a [f64],
}

#[derive(Clone, Debug, Default)]
pub struct Posterior {
    /// NaN where the data cannot estimate it.
    pub mean: Vec<f64>,
    /// The variances, or the covariance matrix by columns.
    pub spread: Vec<f64>,
    /// The REML estimate at this lambda.
    pub sigma2: f64,
    /// The triangular root of the generalised cross-products of the covariates and the response.
    pub(super) regression: DMatrix<f64>,
    /// For sums of probes: their smooths of each column, and their covariance given beta.
    pub(super) sum_smooths: DMatrix<f64>,
    pub(super) sum_covariance: DMatrix<f64>,
}

/// T and Q from one time to a later one.
pub type Transitions<'a> = dyn Fn(f64, f64) -> Result<(DMatrix<f64>, DMatrix<f64>)> + 'a;

/// A query before the origin.
struct Early {
    /// g'x at the query has the mean of this function of the state at the origin.
    carried: DVector<f64>,
    /// The covariance of the unseen noise in the state with that in the query, per unit q.
    noise: DVector<f64>,
}

/// The data with the queries among them.
#[derive(Default)]
struct Merged<'a> {
    queries: &'a [StateQuery<'a>],
    /// The query and the row of each probe.
    order: Vec<usize>,
    rows: Vec<usize>,
    early: Vec<Option<Box<Early>>>,
    times: Vec<f64>,
    /// The row of the data, or `usize::MAX`.
    sources: Vec<usize>,
    series: Vec<Series>,
}

impl Probes for Merged<'_> {
    fn count(&self) -> usize {
        self.order.len()
    }

    fn row(&self, probe: usize) -> usize {
        self.rows[probe]
    }

    fn target(&self, probe: usize) -> Target<'_> {
        match &self.early[probe] {
            Some(early) => Target::State(early.carried.as_slice()),
            None => self.queries[self.order[probe]].target,
        }
    }

    fn covariate(&self, probe: usize, column: usize) -> f64 {
        let covariates = self.queries[self.order[probe]].covariates;
        covariates.get(column).copied().unwrap_or(0.0)
    }
}

/// T and Q of the process run from `to` back to `from`.
fn reversed(
    model: &StateSpace,
    transitions: &Transitions,
    (from, to): (f64, f64),
) -> Result<(DMatrix<f64>, DMatrix<f64>)> {
    if let Dynamics::Polynomial(polynomial) = model.dynamics {
        return Ok(polynomial.transition(from - to));
    }
    let (matrix, noise) = transitions(from, to)?;
    let inverse = matrix.lu().try_inverse();
    let inverse = inverse.unwrap_or_else(|| noise.map(|_| f64::NAN));
    let noise = &inverse * noise * inverse.transpose();
    Ok((inverse, noise))
}

impl<'a> Merged<'a> {
    fn new(
        model: &StateSpace,
        queries: &'a [StateQuery],
        transitions: &Transitions,
    ) -> Result<Self> {
        let times: Vec<f64> = queries.iter().map(|query| query.time).collect();
        let mut order: Vec<usize> = sort(&times)?.order.iter().map(|&i| i as usize).collect();
        if model.series.len() > 1 {
            order.sort_by_key(|&index| queries[index].series);
        }
        let mut merged = Self {
            queries,
            ..Self::default()
        };
        let mut waiting = order.iter().map(|&index| &queries[index]).peekable();
        for (index, series) in model.series.iter().enumerate() {
            let first = merged.times.len();
            let mut rows = series.rows.clone().peekable();
            while let Some(query) = waiting.next_if(|query| query.series == index) {
                while let Some(row) = rows.next_if(|&row| model.times[row] <= query.time) {
                    merged.push(model.times[row], row);
                }
                let mut early = None;
                if query.time < series.origin {
                    let interval = (query.time, series.origin);
                    let (matrix, noise) = reversed(model, transitions, interval)?;
                    let g = match query.target {
                        Target::State(g) => DVector::from_column_slice(g),
                        Target::Costate(g) => DVector::zeros(g.len()),
                    };
                    early = Some(Box::new(Early {
                        carried: matrix.tr_mul(&g),
                        noise: noise * g,
                    }));
                }
                merged.early.push(early);
                // A state at the time of the last row is that row's. A costate is not, because
                // it has to leave out the row's own observation.
                let time = query.time.max(series.origin);
                let is_state = matches!(query.target, Target::State(_));
                if !(is_state && merged.times[first..].last() == Some(&time)) {
                    merged.push(time, usize::MAX);
                }
                merged.rows.push(merged.times.len() - 1);
            }
            rows.for_each(|row| merged.push(model.times[row], row));
            merged.series.push(Series {
                rows: first..merged.times.len(),
                ..series.clone()
            });
        }
        merged.order = order;
        Ok(merged)
    }

    fn push(&mut self, time: f64, source: usize) {
        self.times.push(time);
        self.sources.push(source);
    }

    fn spread_out<T: Copy + Default>(&self, values: &[T]) -> Vec<T> {
        let value = |&row: &usize| values.get(row).copied().unwrap_or_default();
        self.sources.iter().map(value).collect()
    }

    /// The covariance of the unseen noise in two probes, the earlier first, per unit q.
    fn unseen(
        &self,
        model: &StateSpace,
        transitions: &Transitions,
        a: usize,
        b: usize,
    ) -> Result<f64> {
        let (first, second) = (&self.queries[self.order[a]], &self.queries[self.order[b]]);
        let (Some(late), Target::State(g)) = (&self.early[b], first.target) else {
            return Ok(0.0);
        };
        let g = DVector::from_column_slice(g);
        Ok(if first.series != second.series {
            0.0
        } else if first.time == second.time {
            g.dot(&late.noise)
        } else {
            g.dot(&(reversed(model, transitions, (first.time, second.time))?.0 * &late.noise))
        })
    }
}

impl Smoother<'_> {
    /// The probes that depend on a part of the initial state that the data do not show.
    pub(super) fn inestimable(&self, probes: &dyn Probes) -> Vec<usize> {
        let (m, mut found, mut probe) = (self.model.size(), Vec::new(), 0);
        if self.starts.iter().all(|start| start.hidden.is_empty()) {
            return found;
        }
        for (series, start) in self.model.series.iter().zip(&self.starts) {
            let mut flow = DMatrix::identity(m, m);
            for row in series.rows.clone() {
                if let Some(step) = self.model.step(series, row) {
                    flow = DMatrix::from_row_slice(m, m, step.matrix(m)) * flow;
                }
                while probe < probes.count() && probes.row(probe) == row {
                    if let Target::State(g) = probes.target(probe) {
                        let loading = flow.tr_mul(&DVector::from_column_slice(g));
                        if start.hidden.tr_mul(&loading).norm() > 1e-7 * loading.norm() {
                            found.push(probe);
                        }
                    }
                    probe += 1;
                }
            }
        }
        found
    }

    /// The posterior of the queries at each lambda, with spreads per unit sigma^2.
    pub fn unit_posterior(
        &self,
        lambdas: &[f64],
        queries: &[StateQuery],
        spread: Spread,
        transitions: &Transitions,
    ) -> Result<Vec<Posterior>> {
        let is_general = matches!(self.model.dynamics, Dynamics::General { .. });
        let row = 64 + 8 * self.model.covariates.len() + 112 * usize::from(is_general);
        let rows = self.model.times.len() + queries.len();
        let needs = [
            (rows, row),
            (queries.len(), spread.bytes(queries.len(), lambdas.len())),
        ];
        require_memory(&needs, FEWER_RESULTS)?;
        let merged = Merged::new(&self.model, queries, transitions)?;
        let covariates = self.model.covariates.iter();
        let covariates: Vec<_> = covariates.map(|z| merged.spread_out(z)).collect();
        let covariates: Vec<_> = covariates.iter().map(Vec::as_slice).collect();
        let (mut dynamics, table) = (self.model.dynamics, &mut None);
        if let Dynamics::General {
            schedule,
            observe,
            observed,
            ..
        } = dynamics
        {
            let schedule = Schedule::new(&merged.times, &merged.series, schedule.homogeneous);
            schedule.require_steps(self.model.size())?;
            let steps = schedule.intervals.iter().map(|&(from, to)| {
                check_interrupt()?;
                transitions(from, to).map(|(matrix, noise)| Step::new(&matrix, &noise))
            });
            let steps = steps.collect::<Result<Vec<_>>>()?;
            let (schedule, steps, observed) =
                table.insert((schedule, steps, merged.spread_out(observed)));
            dynamics = Dynamics::General {
                schedule,
                steps,
                observe,
                observed,
            };
        }
        let smoother = Smoother {
            model: StateSpace {
                times: &merged.times,
                weights: &merged.spread_out(self.model.weights),
                response: &merged.spread_out(self.model.response),
                covariates: &covariates,
                series: &merged.series,
                dynamics,
            },
            starts: self.starts.clone(),
            ..*self
        };
        let mut results = smoother.sweep(lambdas, &merged, spread)?;
        let mut lost = vec![false; queries.len()];
        for probe in smoother.inestimable(&merged) {
            lost[probe] = true;
        }
        let (count, order) = (queries.len(), &merged.order);
        let partners = |b: usize| match spread {
            Spread::None => 0..0,
            Spread::Variance => b..b + 1,
            Spread::Covariance => 0..b + 1,
        };
        let pairs = || (0..count).flat_map(|b| partners(b).map(move |a| (a, b)));
        let missing = |a: usize| lost[a] || matches!(merged.target(a), Target::Costate(_));
        let unseen = pairs().map(|(a, b)| match missing(a) || missing(b) {
            true => Ok(f64::NAN),
            false => merged.unseen(&self.model, transitions, a, b),
        });
        let unseen = unseen.collect::<Result<Vec<f64>>>()?;
        for (result, &lambda) in results.iter_mut().zip(lambdas) {
            let mut mean = vec![0.0; count];
            for (probe, &value) in result.mean.iter().enumerate() {
                mean[order[probe]] = if lost[probe] { f64::NAN } else { value };
            }
            let full = spread == Spread::Covariance;
            let mut values = vec![0.0; if full { count * count } else { unseen.len() }];
            let stride = if full { count } else { 0 };
            for (((a, b), value), noise) in pairs().zip(&result.spread).zip(&unseen) {
                let value = value + noise / self.positive(lambda);
                let value = if a == b && value < 0.0 { 0.0 } else { value };
                values[order[a] * stride + order[b]] = value;
                values[order[b] * stride + order[a]] = value;
            }
            (result.mean, result.spread) = (mean, values);
        }
        Ok(results)
    }
}
