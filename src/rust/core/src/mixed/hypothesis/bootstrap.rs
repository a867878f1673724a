//! Parametric bootstraps: new random effects and errors from a fitted model, and a statistic of
//! each response. A draw costs one pass over the rows and a search for each model that it fits.

use crate::error::Result;
use crate::mixed::design::rows::Rows;
use crate::mixed::likelihood::equations::{Equations, Parameters};
use crate::mixed::model::Model;
use crate::mixed::optimise::restarts::Method;
use crate::numeric::random::in_batches;

/// A model with its estimates for the response `y`, and how many responses to draw from it.
pub struct Bootstrap<'a> {
    pub model: &'a Model<'a>,
    pub y: &'a [f64],
    pub parameters: Parameters,
    pub count: usize,
    pub seed: u64,
}

/// Sets of rows with the same predictors.
pub struct Replicates<'a> {
    /// The set of each row, counted from one.
    pub cells: &'a [i32],
    pub count: usize,
    pub weights: Option<&'a [f64]>,
}

impl Replicates<'_> {
    /// The sums of squares of residuals between the sets, and within them: the pure error.
    pub fn squares(&self, residuals: &[f64]) -> (f64, f64) {
        let rows = || {
            let weight = |row: usize| self.weights.map_or(1.0, |weights| weights[row]);
            let rows = self.cells.iter().zip(residuals).enumerate();
            rows.map(move |(row, (&cell, &residual))| (cell as usize - 1, weight(row), residual))
        };
        let (mut totals, mut means) = (vec![0.0; self.count], vec![0.0; self.count]);
        rows().for_each(|(cell, weight, _)| totals[cell] += weight);
        rows().for_each(|(cell, weight, residual)| means[cell] += weight / totals[cell] * residual);
        let between = totals
            .iter()
            .zip(&means)
            .map(|(total, mean)| total * mean * mean);
        let within =
            rows().map(|(cell, weight, residual)| weight * (residual - means[cell]).powi(2));
        (between.sum(), within.sum())
    }

    /// The mean square for lack of fit over that for pure error; zero if the fit leaves no room.
    pub fn ratio(&self, residuals: &[f64], edf: f64) -> f64 {
        let ((between, within), count) = (self.squares(residuals), self.count as f64);
        if count - edf < 1e-6 {
            return 0.0;
        }
        between / (count - edf) / within * (residuals.len() as f64 - count)
    }
}

impl Bootstrap<'_> {
    fn run(&self, statistic: impl Fn(&[f64]) -> Result<f64> + Sync) -> Result<Vec<f64>> {
        in_batches((self.count, 10), self.seed, |count, generator| {
            let truth = Equations::new(self.model, self.y)?;
            let at = truth.evaluate(self.parameters.clone())?;
            let mut normals = |count| (0..count).map(|_| generator.normal()).collect::<Vec<_>>();
            let draw = |_| {
                let mut response = normals(self.y.len());
                truth.simulate(&at, &mut response, Some(&normals(self.model.first_fixed())))?;
                statistic(&response)
            };
            (0..count).map(draw).collect()
        })
    }

    /// Twice the gain in restricted log-likelihood from the model `large`.
    pub fn likelihood_ratios(&self, large: &Model) -> Result<Vec<f64>> {
        self.run(|response| {
            let maximum = |model| -> Result<f64> {
                let equations = Equations::new(model, response)?;
                Ok(equations.log_likelihood(&equations.optimise(Method::Reml)?.at))
            };
            Ok(2.0 * (maximum(large)? - maximum(self.model)?))
        })
    }

    /// [`Replicates::ratio`], with the variances chosen again by `method`.
    pub fn lack_of_fit(&self, replicates: &Replicates, method: Method) -> Result<Vec<f64>> {
        self.run(|response| {
            let equations = Equations::new(self.model, response)?;
            let (at, mut residuals) = (equations.optimise(method)?.at, response.to_vec());
            let coefficients = equations.raw_coefficients(&equations.effects(&at));
            Rows::plain(self.model.design).times(&coefficients, &mut residuals)?;
            residuals
                .iter_mut()
                .zip(response)
                .for_each(|(fitted, y)| *fitted = y - *fitted);
            Ok(replicates.ratio(&residuals, equations.traces(&at)?.total_edf))
        })
    }
}
