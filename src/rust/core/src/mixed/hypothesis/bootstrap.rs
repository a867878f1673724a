//! Parametric bootstraps: new random effects and errors from a fitted model, and a statistic of
//! each response. A draw costs one pass over the rows and a search for each model that it fits.

use crate::error::Result;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::Model;
use crate::mixed::optimise::{estimate, Method};
use crate::mixed::report::simulate::simulate;
use crate::numeric::random::{normals, Generator, Replication};

/// A model with its estimates, and the responses to draw from it.
pub struct Bootstrap<'a> {
    pub model: &'a Model<'a>,
    pub parameters: Parameters,
    pub replication: Replication,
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
        let (model, statistic) = (self.model, &statistic);
        self.replication.in_parallel(10, || {
            let truth = Likelihood::new(model)?.evaluate(self.parameters.clone())?;
            Ok(move |generator: &mut Generator| {
                let mut response = normals(generator, model.nrows());
                simulate(
                    &truth,
                    &mut response,
                    Some(&normals(generator, model.first_fixed())),
                )?;
                statistic(&response)
            })
        })
    }

    /// Twice the gain in restricted log-likelihood from the model `large`.
    pub fn likelihood_ratios(&self, large: &Model) -> Result<Vec<f64>> {
        self.run(|response| {
            let maximum = |model: &Model| -> Result<f64> {
                // Rows that stand in for gaps come last, and may have any value.
                let mut response = response.to_vec();
                response.resize(model.nrows(), response[0]);
                let likelihood = Likelihood::of_response(model, &response)?;
                Ok(estimate(&likelihood, Method::Reml, &())?
                    .at
                    .log_likelihood())
            };
            Ok(2.0 * (maximum(large)? - maximum(self.model)?))
        })
    }

    /// [`Replicates::ratio`], with the variances chosen again by `method`.
    pub fn lack_of_fit(&self, replicates: &Replicates, method: Method) -> Result<Vec<f64>> {
        self.run(|response| {
            let likelihood = Likelihood::of_response(self.model, response)?;
            let (at, mut residuals) = (estimate(&likelihood, method, &())?.at, response.to_vec());
            at.write_fitted(&at.effects(), &mut residuals)?;
            residuals
                .iter_mut()
                .zip(response)
                .for_each(|(fitted, y)| *fitted = y - *fitted);
            Ok(replicates.ratio(&residuals, at.traces()?.total_edf))
        })
    }
}
