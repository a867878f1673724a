//! The model, and where each of its parameters lies in a point.
//!
//! The rates come first: the parameters of the matrix, and then any volumes. In series `i` a rate
//! has the coordinate
//!
//! ```text
//! typical + sum of effect * covariate[i] + spread * u[i],      u[i] standard normal.
//! ```

use super::errors::Errors;
use super::newton::Point;
use super::observations::Observations;
use super::parameter::Parameter;
use crate::error::Result;
use crate::linalg::vector::dot;
use crate::numeric::runtime::{self, check_interrupt};
use crate::process::{Propagator, Step, System};
use crate::smoother::{Dynamics, Smoother, StateSpace};
use nalgebra::DVector;

/// Series are dealt to threads in tasks of this many.
const SERIES_PER_TASK: usize = 32;

/// What a row measures: `vector'x`, over the rate at the position `volume`.
#[derive(Clone)]
pub struct Output {
    pub vector: DVector<f64>,
    pub volume: Option<usize>,
}

impl Output {
    /// `vector'x`, before any volume divides it. The `state` may go on to a regimen's sources.
    pub fn seen(&self, state: &[f64]) -> f64 {
        dot(self.vector.as_slice(), state)
    }

    pub fn scale(&self, values: &[f64]) -> f64 {
        self.volume.map_or(1.0, |at| 1.0 / values[at])
    }
}

/// The parameter at the position `at`, which acts on a `rate`.
#[derive(Clone, Copy)]
pub struct Modifier {
    pub at: usize,
    pub rate: usize,
}

/// Everything but the system, which threads may not be able to share.
#[derive(Clone, Default)]
pub struct KineticModel {
    pub outputs: Vec<Output>,
    pub forcing: Vec<f64>,
    pub parameters: Vec<Parameter>,
    /// How many of them are rates, and how many of those the matrix reads.
    pub rates: usize,
    pub matrix_rates: usize,
    /// Each with the standardised value at which its covariate is zero.
    pub effects: Vec<(Modifier, f64)>,
    pub spreads: Vec<Modifier>,
    pub errors: Errors,
    /// The position of sigma, in a model for `Laplace`.
    pub sigma: Option<usize>,
    /// The positions of the unknown initial amounts of a lone series, while they are profiled.
    pub amounts: Vec<usize>,
    pub nonnegative: bool,
    /// `None` if it is to be estimated.
    pub lambda: Option<f64>,
    /// The error allowed in a step of a time-varying system.
    pub tolerance: f64,
}

#[derive(Clone)]
pub struct Problem<'a> {
    pub dynamics: &'a System<'a>,
    model: KineticModel,
}

impl std::ops::Deref for Problem<'_> {
    type Target = KineticModel;

    fn deref(&self) -> &KineticModel {
        &self.model
    }
}

impl std::ops::DerefMut for Problem<'_> {
    fn deref_mut(&mut self) -> &mut KineticModel {
        &mut self.model
    }
}

impl KineticModel {
    /// Returns its position.
    pub fn add(&mut self, parameter: Parameter) -> usize {
        self.parameters.push(parameter);
        self.parameters.len() - 1
    }

    /// A covariate of `rate` that has been standardised by its `mean` and `sd`.
    pub fn add_effect(&mut self, rate: usize, mean: f64, sd: f64) {
        let at = self.add(Parameter::linear(1.0 / sd, 0.0, [-20.0, 20.0]));
        self.effects.push((Modifier { at, rate }, -mean / sd));
    }

    /// The likelihood is even in a spread, so zero is an ordinary value. Its unit is a step that
    /// a descent can trust.
    pub fn add_spread(&mut self, rate: usize) {
        let at = self.add(Parameter::linear(0.125, 2.4, [-40.0, 40.0]));
        self.spreads.push(Modifier { at, rate });
    }

    /// Makes this a model for `Laplace`.
    pub fn add_sigma(&mut self, data: &Observations) {
        let size = if self.errors.logarithm {
            1.0
        } else {
            data.size()
        };
        let sigma = Parameter::positive(size.max(1e-150), [-16.0, 12.0]);
        self.sigma = self.sigma.or_else(|| Some(self.add(sigma)));
    }

    /// The position of lambda's coordinate.
    pub fn last(&self) -> usize {
        self.parameters.len()
    }

    pub fn values(&self, point: &[f64]) -> Vec<f64> {
        let pairs = self.parameters.iter().zip(point);
        pairs.map(|(parameter, &z)| parameter.value(z)).collect()
    }

    /// The point of a series whose covariates are all zero.
    pub fn intercepts(&self, point: &[f64]) -> Point {
        let zero: Vec<f64> = self.effects.iter().map(|effect| effect.1).collect();
        self.expected(point, &zero)
    }

    /// The rates of that series, and then the effects.
    pub fn coefficients(&self, point: &[f64]) -> Vec<f64> {
        self.values(&self.intercepts(point)[..self.rates + self.effects.len()])
    }

    /// The point of a typical series with these covariates.
    pub fn expected(&self, point: &[f64], covariates: &[f64]) -> Point {
        let mut own = point.to_vec();
        for ((effect, _), value) in self.effects.iter().zip(covariates) {
            own[effect.rate] += point[effect.at] * value;
        }
        own
    }

    /// The positions of the parameters to estimate.
    pub fn free(&self) -> Vec<usize> {
        (0..self.last())
            .filter(|&j| self.parameters[j].is_free())
            .collect()
    }

    /// Those of them that describe the mean: rates and effects.
    pub fn free_coefficients(&self) -> Vec<usize> {
        let mut free = self.free();
        free.retain(|&j| j < self.rates + self.effects.len());
        free
    }

    /// The guessed parameters, with infinite lambda.
    pub fn guess(&self) -> Point {
        let guesses = self.parameters.iter().map(|parameter| parameter.guess);
        guesses.chain([f64::INFINITY]).collect()
    }

    pub fn lambda_at(&self, smoother: &Smoother, coordinate: f64) -> f64 {
        let moving = || smoother.lambda_range().1 * coordinate.exp();
        self.lambda.unwrap_or_else(moving)
    }
}

impl<'a> Problem<'a> {
    /// Gives a relative error of about 1e-9 in a transition.
    pub const TOLERANCE: f64 = 1e-8;

    /// Shared rates, of which the matrix reads the first `matrix_rates`, and plain errors.
    pub fn new(
        dynamics: &'a System<'a>,
        outputs: Vec<Output>,
        forcing: Vec<f64>,
        rates: Vec<Parameter>,
        matrix_rates: usize,
    ) -> Self {
        let model = KineticModel {
            outputs,
            forcing,
            rates: rates.len(),
            matrix_rates,
            parameters: rates,
            tolerance: Self::TOLERANCE,
            ..KineticModel::default()
        };
        Self { dynamics, model }
    }

    /// The equation alone, with shared rates and plain errors.
    pub fn pooled(&self) -> Self {
        let rates = self.parameters[..self.rates].to_vec();
        let (outputs, forcing) = (self.outputs.clone(), self.forcing.clone());
        let mut pooled = Self::new(self.dynamics, outputs, forcing, rates, self.matrix_rates);
        (pooled.nonnegative, pooled.lambda) = (self.nonnegative, Some(f64::INFINITY));
        pooled
    }

    /// Applies `work` to each index below `count`: in parallel, unless the matrix is a function.
    pub fn map_series<R: Send>(
        &self,
        count: usize,
        work: impl Fn(&Problem, usize) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let each = |problem: &Problem, indices: std::ops::Range<usize>| -> Result<Vec<R>> {
            indices
                .map(|index| check_interrupt().and_then(|()| work(problem, index)))
                .collect()
        };
        let (System::Affine { constant, slopes }, model) = (self.dynamics, &self.model) else {
            return each(self, 0..count);
        };
        let tasks = (0..count).step_by(SERIES_PER_TASK).collect();
        let results = runtime::map(tasks, |first: usize| {
            let dynamics = &System::Affine {
                constant: constant.clone(),
                slopes: slopes.clone(),
            };
            let model = model.clone();
            each(
                &Problem { dynamics, model },
                first..count.min(first + SERIES_PER_TASK),
            )
        })?;
        let results = results.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(results.into_iter().flatten().collect())
    }

    /// What the doses alone put into each row, if there are any.
    fn dosed(&self, data: &Observations, values: &[f64]) -> Result<Option<Vec<f64>>> {
        if data
            .treatments
            .iter()
            .all(|treatment| treatment.regimen.is_empty())
        {
            return Ok(None);
        }
        let mut dosed = Vec::with_capacity(data.times.len());
        for (run, treatment) in data.series.iter().zip(&data.treatments) {
            let (times, none) = (&data.times[run.rows.clone()], vec![0.0; self.forcing.len()]);
            self.solve(
                values,
                (run.origin, &none),
                &treatment.regimen,
                times,
                |_, state| {
                    let output = &self.outputs[data.observed[dosed.len()]];
                    dosed.push(output.seen(state) * output.scale(values));
                },
            )?;
        }
        Ok(Some(dosed))
    }

    /// Adds what the doses give to the smoother's `fitted` values.
    pub fn with_doses(
        &self,
        data: &Observations,
        point: &[f64],
        mut fitted: Vec<f64>,
    ) -> Result<Vec<f64>> {
        let dosed = self.dosed(data, &self.values(point))?;
        fitted
            .iter_mut()
            .zip(dosed.iter().flatten())
            .for_each(|(value, dosed)| *value += dosed);
        Ok(fitted)
    }

    /// The least squares solution of the equation at each row, with no constraint on the amounts.
    pub fn unforced(&self, data: &Observations, point: &[f64]) -> Result<Vec<f64>> {
        let fitted =
            self.with_smoother(data, point, |smoother, _| smoother.fitted(f64::INFINITY))?;
        self.with_doses(data, point, fitted.values)
    }

    /// Runs `work` on the smoother that has the rates of `point`. The system is linear, so that
    /// smoother needs only what the doses leave of the response.
    pub fn with_smoother<R>(
        &self,
        data: &Observations,
        point: &[f64],
        work: impl FnOnce(&Smoother, &Propagator) -> Result<R>,
    ) -> Result<R> {
        check_interrupt()?;
        let (values, forcing) = (
            self.values(point),
            DVector::from_column_slice(&self.forcing),
        );
        let rates = &values[..self.matrix_rates];
        let propagator =
            Propagator::new(self.dynamics, rates, &forcing, data.range(), self.tolerance)?;
        data.schedule.require_steps(self.forcing.len())?;
        let mut steps = Vec::with_capacity(data.schedule.intervals.len());
        propagator.each(&data.schedule.intervals, |step| {
            steps.push(Step::new(&step.matrix, &step.noise));
        })?;
        let observe = self
            .outputs
            .iter()
            .map(|output| &output.vector * output.scale(&values));
        let observe: Vec<_> = observe.collect();
        let mut undosed = self.dosed(data, &values)?;
        for (value, y) in undosed.iter_mut().flatten().zip(&data.response) {
            *value = y - *value;
        }
        let mut smoother = Smoother::new(StateSpace {
            times: &data.times,
            weights: &data.weights,
            response: undosed.as_ref().unwrap_or(&data.response),
            covariates: &[],
            series: &data.series,
            dynamics: Dynamics::General {
                schedule: &data.schedule,
                steps: &steps,
                observe: &observe,
                observed: &data.observed,
            },
        })?;
        smoother.nonnegative = self.nonnegative;
        work(&smoother, &propagator)
    }
}
