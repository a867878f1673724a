//! The state-space smoother: one curve with a knot at every time, in O(n) time and memory.

mod chain;
mod cubic;
mod filter;
pub(crate) mod lanes;
mod likelihood;
mod model;
mod polynomial;
mod posterior;
mod range;
mod rotation;
pub mod scatter;
mod start;
mod sweep;
mod unforced;

pub use model::{Dynamics, Schedule, Series, StateSpace};
pub use polynomial::{Polynomial, MAX_ORDER};
pub use posterior::{Posterior, Spread, StateQuery, Target, Transitions};

use crate::error::{Error, Result};
use crate::numeric::runtime;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_ROWS};
use crate::process::MAX_STATES;
use crate::search::{AtLambda, Dispersion, Objective};
use lanes::dispatch;
use nalgebra::DMatrix;
use range::{lambda_range, positive};
use start::Start;
use sweep::{Probes, Sweep};

/// Below this many rows a second thread costs more than it saves.
const THREADED_ROWS: usize = 10_000;

/// Cuts the lambdas into tasks of a register's worth, if the rows make that pay.
fn in_groups<R: Send>(
    rows: usize,
    lambdas: &[f64],
    work: impl Fn(&[f64]) -> Vec<R> + Sync,
) -> Result<Vec<R>> {
    if rows < THREADED_ROWS {
        let results = work(lambdas);
        return check_interrupt().map(|()| results);
    }
    let groups = runtime::map(lambdas.chunks(4).collect(), work)?;
    Ok(groups.into_iter().flatten().collect())
}

pub struct Fitted {
    pub values: Vec<f64>,
    pub leverages: Vec<f64>,
}

pub struct Smoother<'a> {
    model: StateSpace<'a>,
    starts: Vec<Start>,
    nobs: usize,
    log_weights: f64,
    range: (f64, f64),
    dispersion: Dispersion,
    /// Whether likelihoods take the best unknown initial states that are not negative.
    pub nonnegative: bool,
    /// If rows are means of replicates, the root of the columns' cross-products within them.
    within: Option<&'a DMatrix<f64>>,
}

/// The mean of each row.
impl Probes for StateSpace<'_> {
    fn count(&self) -> usize {
        self.times.len()
    }

    fn row(&self, probe: usize) -> usize {
        probe
    }

    fn target(&self, probe: usize) -> Target<'_> {
        Target::State(self.observation(probe))
    }

    fn covariate(&self, probe: usize, column: usize) -> f64 {
        self.covariates[column][probe]
    }
}

impl<'a> Smoother<'a> {
    pub fn new(model: StateSpace<'a>) -> Result<Self> {
        if model.size() > MAX_STATES {
            return Err(Error::Limit(format!(
                "The system has {} states, and the limit is {MAX_STATES}.",
                model.size()
            )));
        }
        let each = 24 * model.size().pow(2) + 400;
        require_memory(&[(model.series.len(), each)], FEWER_ROWS)?;
        let starts = model.series.iter().map(|run| Start::new(&model, run));
        let starts = starts.collect::<Result<Vec<_>>>()?;
        let positive = || model.weights.iter().filter(|&&weight| weight > 0.0);
        Ok(Self {
            model,
            nobs: positive().count(),
            log_weights: positive().filter(|&&w| w != 1.0).map(|w| w.ln()).sum(),
            starts,
            range: lambda_range(&model),
            dispersion: Dispersion::Profiled,
            nonnegative: false,
            within: None,
        })
    }

    /// The number of rows of positive weight.
    pub fn nobs(&self) -> usize {
        self.nobs
    }

    /// The number of estimable initial states and covariates.
    pub fn rank(&self) -> usize {
        let states: usize = self.starts.iter().map(|start| start.basis.ncols()).sum();
        states + self.model.covariates.len()
    }

    /// Outside this range the fit is close to its limit at zero or infinity.
    pub fn lambda_range(&self) -> (f64, f64) {
        self.range
    }

    pub(crate) fn positive(&self, lambda: f64) -> f64 {
        positive(lambda, self.range)
    }

    pub fn evaluate(&self, lambdas: &[f64]) -> Result<Vec<AtLambda>> {
        if lambdas.iter().all(|lambda| *lambda == f64::INFINITY) {
            if let Some(limit) = self.unforced() {
                return Ok(vec![limit; lambdas.len()]);
            }
        }
        let lambdas: Vec<f64> = lambdas.iter().map(|&value| self.positive(value)).collect();
        in_groups(self.model.times.len(), &lambdas, |lambdas| {
            let smoother = self;
            dispatch(
                self.model.size(),
                likelihood::LikelihoodPass { smoother, lambdas },
            )
        })
    }

    fn sweep(
        &self,
        lambdas: &[f64],
        probes: &dyn Probes,
        spread: Spread,
    ) -> Result<Vec<Posterior>> {
        // The filter is saved at each block of rows, and a chain for each series.
        let (model, size) = (&self.model, self.model.size().next_power_of_two());
        let saved = model.times.len() / sweep::BLOCK + 3 * model.series.len();
        let state =
            64 * size * (size + model.covariates.len() + 3) * lambdas.len().min(8).div_ceil(4);
        require_memory(
            &[(saved, state), (probes.count(), 24 * lambdas.len())],
            FEWER_ROWS,
        )?;
        let lambdas: Vec<f64> = lambdas.iter().map(|&value| self.positive(value)).collect();
        in_groups(self.model.times.len(), &lambdas, |lambdas| {
            let sweep = Sweep {
                smoother: self,
                lambdas,
                probes,
                spread,
            };
            dispatch(self.model.size(), sweep)
        })
    }

    pub fn fitted(&self, lambda: f64) -> Result<Fitted> {
        let mut results = self.sweep(&[lambda], &self.model, Spread::Variance)?;
        let Posterior {
            mean: mut values,
            spread: mut leverages,
            ..
        } = results.swap_remove(0);
        for (leverage, weight) in leverages.iter_mut().zip(self.model.weights) {
            *leverage *= weight;
        }
        for row in self.inestimable(&self.model) {
            if self.model.weights[row] == 0.0 {
                values[row] = f64::NAN;
            }
        }
        Ok(Fitted { values, leverages })
    }
}

impl Objective for Smoother<'_> {
    fn evaluate(&self, lambdas: &[f64]) -> Result<Vec<AtLambda>> {
        Smoother::evaluate(self, lambdas)
    }

    fn lambda_range(&self) -> (f64, f64) {
        self.range
    }
}
