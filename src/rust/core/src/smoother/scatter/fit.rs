//! Fitting one response or many, and reporting in the user's units.
//!
//! The likelihood takes raw powers of x as the curve's fixed effects. Their coefficients are the
//! projection of the curve on the polynomials over the distinct x.

use super::curve::Smooth;
use super::{standardise, CurveQuery, SortedScatter, Units};
use crate::error::{Error, Result};
use crate::numeric::runtime::{map_responses, require_memory, FEWER_ROWS};
use crate::search::{Criterion, Dispersion, Local, Objective};
use crate::smoother::polynomial::factorial;
use crate::smoother::range::positive;
use crate::smoother::Spread;
use nalgebra::{DMatrix, DVector};

/// Values in a task for one thread, when there are many responses.
const TASK_VALUES: usize = 8192;

#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Reml,
    Gcv,
    Lambda(f64),
    /// The degrees of freedom of the curve, its polynomial included.
    Df(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub lambda: f64,
    /// q
    pub variance: f64,
    pub sigma: f64,
    pub loglik: f64,
    pub edf: f64,
}

#[derive(Debug)]
pub struct ScatterFit {
    pub summary: Summary,
    pub curve_edf: f64,
    pub rank: usize,
    pub nobs: usize,
    pub knots: usize,
    /// The powers of x, then the covariates; NaN for those that are aliased.
    pub coefficients: Vec<f64>,
    pub covariance: Option<DMatrix<f64>>,
    /// The standard errors of q and sigma^2; NaN unless REML estimated both to be positive.
    pub variance_errors: [f64; 2],
}

impl SortedScatter<'_> {
    pub(super) fn response(&self, y: &[f64]) -> Result<(Vec<f64>, Units)> {
        standardise(y, self.rows.as_deref(), self.problem.has_constant())
    }

    /// The greatest inner rss that rounding alone could have caused.
    pub(super) fn rounding(&self, y: Units) -> f64 {
        let n = self.nobs() as f64;
        let filter = n.sqrt() * 4.0_f64.powi(self.problem.order as i32);
        n * (f64::EPSILON * (filter + 2.0 * y.centre.abs() / y.scale.max(f64::MIN_POSITIVE)))
            .powi(2)
    }

    /// The log determinant of the map from the inner fixed effects to those that are reported.
    pub(super) fn log_volume(&self) -> f64 {
        let powers = (0..self.problem.order)
            .map(|j| factorial(j).ln() - j as f64 * self.polynomial.scale.ln());
        let volume = self
            .lspline
            .as_ref()
            .map_or(powers.sum(), |lspline| lspline.log_volume);
        let covariates = self.kept.iter().map(|(_, scaling)| scaling.scale.ln());
        volume + covariates.sum::<f64>()
    }

    /// `lambda` is in the user's units.
    fn summarise(&self, local: &Local, lambda: f64, y: Units) -> Summary {
        let evaluation = &local.evaluation;
        let contrasts = evaluation.contrasts as f64;
        let unit = y.scale * self.weight_scale.sqrt();
        let mut summary = Summary {
            lambda,
            variance: evaluation.variance() * unit / self.lambda_unit() * unit,
            sigma: evaluation.sigma2().sqrt() * unit,
            loglik: evaluation.restricted() - contrasts * y.scale.ln() - self.log_volume(),
            edf: local.edf(),
        };
        if lambda == 0.0 {
            summary.edf = summary.edf.round();
            let replicates = self.nobs() as f64 - summary.edf;
            if evaluation.dispersion != Dispersion::Profiled {
                (summary.variance, summary.loglik) = (f64::INFINITY, f64::NEG_INFINITY);
            } else if local.interpolates() {
                summary.sigma = 0.0;
                summary.loglik += if replicates > 0.0 { f64::INFINITY } else { 0.0 };
            } else {
                // Replicates that differ leave an error that no finite q can match.
                summary.sigma *= (contrasts / replicates).sqrt();
                (summary.variance, summary.loglik) = (f64::INFINITY, f64::NEG_INFINITY);
            }
        }
        summary
    }

    /// What `choice` asks of the search, or the user's lambda if it leaves nothing to search for.
    pub(super) fn resolve(&self, choice: Choice) -> Result<std::result::Result<Criterion, f64>> {
        let (least, most) = (
            self.problem.order,
            self.knots().min(self.nobs() - self.kept.len()),
        );
        Ok(match choice {
            Choice::Reml => Ok(Criterion::Reml),
            Choice::Gcv => Ok(Criterion::Gcv),
            Choice::Lambda(lambda) => Err(lambda),
            Choice::Df(df) if df == least as f64 => Err(f64::INFINITY),
            Choice::Df(df) if df == most as f64 => Err(0.0),
            Choice::Df(df) if (least as f64..most as f64).contains(&df) => {
                Ok(Criterion::Edf(df - least as f64))
            }
            Choice::Df(df) => {
                return Err(Error::input(format!(
                    "`df` must be between {least} and {most} for this curve, not {df}."
                )))
            }
        })
    }

    /// Whether the fixed effects alone fit y to within rounding.
    fn is_noiseless(&self, y: &[f64]) -> Result<bool> {
        let (curve, scaling) = self.scaled(y)?;
        let rss = curve.evaluate(&[f64::INFINITY])?[0].rss;
        Ok(rss <= self.rounding(scaling))
    }

    /// Writes the fitted values of all the user's rows. `covariance` asks for that of the
    /// coefficients.
    pub fn fit(
        &self,
        y: &[f64],
        choice: Choice,
        covariance: bool,
        fitted: &mut [f64],
    ) -> Result<ScatterFit> {
        self.fit_as(
            y,
            (choice, matches!(choice, Choice::Reml)),
            covariance,
            fitted,
        )
    }

    /// A lambda that was `estimated` by REML has a standard error, even if it is given here.
    pub(super) fn fit_as(
        &self,
        y: &[f64],
        (choice, estimated): (Choice, bool),
        covariance: bool,
        fitted: &mut [f64],
    ) -> Result<ScatterFit> {
        let (curve, scaling) = self.scaled(y)?;
        let lambda = match self.resolve(choice)? {
            Ok(criterion) => curve.choose(criterion)? * self.lambda_unit(),
            Err(lambda) => lambda,
        };
        let smooth = curve.smooth(lambda / self.lambda_unit(), covariance)?;
        let mut summary = self.summarise(&smooth.local, lambda, scaling);
        let profiled = self.problem.dispersion == Dispersion::Profiled;
        if profiled
            && smooth.local.evaluation.rss <= self.rounding(scaling)
            && self.is_noiseless(y)?
        {
            if matches!(choice, Choice::Reml | Choice::Gcv) && lambda.is_finite() {
                return self.fit(y, Choice::Lambda(f64::INFINITY), covariance, fitted);
            }
            (summary.variance, summary.sigma, summary.loglik) = (0.0, 0.0, f64::INFINITY);
        }
        self.write_fitted(&smooth, scaling, fitted);
        self.predict_unweighted(y, lambda, fitted)?;
        let (coefficients, covariance) = self.coefficients(&smooth, scaling, summary.sigma);
        let mut variance_errors = [f64::NAN; 2];
        if estimated && summary.variance * summary.sigma > 0.0 {
            let (evaluation, errors) = (smooth.local.evaluation, smooth.local.variance_errors());
            variance_errors = [
                errors[0] / evaluation.variance() * summary.variance,
                errors[1] / evaluation.sigma2() * summary.sigma.powi(2),
            ];
        } else if profiled && summary.sigma > 0.0 {
            // With lambda given or infinite, sigma^2 is a scaled chi-squared variable.
            let contrasts = smooth.local.evaluation.contrasts as f64;
            variance_errors[1] = summary.sigma.powi(2) * (2.0 / contrasts).sqrt();
        }
        Ok(ScatterFit {
            summary,
            curve_edf: summary.edf - self.kept.len() as f64,
            rank: self.rank(),
            nobs: self.nobs(),
            knots: self.knots(),
            coefficients,
            covariance,
            variance_errors,
        })
    }

    pub(super) fn write_fitted(&self, smooth: &Smooth, y: Units, fitted: &mut [f64]) {
        let values = smooth.values.iter().map(|value| y.centre + y.scale * value);
        match (&self.ties, &self.rows) {
            (Some(ties), _) => {
                for (run, value) in ties.runs.iter().zip(values) {
                    run.clone().for_each(|row| fitted[self.source(row)] = value);
                }
            }
            (None, Some(rows)) => values
                .zip(rows)
                .for_each(|(value, &row)| fitted[row as usize] = value),
            (None, None) => values
                .zip(&mut *fitted)
                .for_each(|(value, place)| *place = value),
        }
        for (&(column, z), coefficient) in self.kept.iter().zip(&smooth.coefficients) {
            let coefficient = coefficient * y.scale / z.scale;
            for (value, covariate) in fitted.iter_mut().zip(self.problem.covariate(column)) {
                *value += coefficient * (covariate - z.centre);
            }
        }
    }

    /// Fills in the rows of weight zero.
    fn predict_unweighted(&self, y: &[f64], lambda: f64, fitted: &mut [f64]) -> Result<()> {
        let Some(weights) = self.problem.weights.filter(|_| self.nobs() < y.len()) else {
            return Ok(());
        };
        let rows: Vec<usize> = (0..y.len()).filter(|&row| weights[row] == 0.0).collect();
        let pick = |values: &[f64]| rows.iter().map(|&row| values[row]).collect::<Vec<_>>();
        let request = CurveQuery {
            x: &pick(self.problem.x),
            deriv: 0,
            covariates: &self
                .problem
                .covariates
                .chunks(y.len())
                .flat_map(pick)
                .collect::<Vec<_>>(),
            curve: true,
            spread: Spread::None,
        };
        let means = self.posterior(y, &[lambda], &request)?.swap_remove(0).mean;
        rows.iter()
            .zip(means)
            .for_each(|(&row, mean)| fitted[row] = mean);
        Ok(())
    }

    fn coefficients(
        &self,
        smooth: &Smooth,
        y: Units,
        sigma: f64,
    ) -> (Vec<f64>, Option<DMatrix<f64>>) {
        let (m, rank) = (self.problem.order, self.rank());
        let count = m + self.problem.covariate_count();
        let mut map = DMatrix::zeros(count, rank);
        map.view_mut((0, 0), (m, m)).copy_from(
            self.lspline
                .as_ref()
                .map_or(&self.projection.powers, |lspline| &lspline.reported),
        );
        map.rows_mut(m, count - m).fill(f64::NAN);
        for (j, &(column, z)) in self.kept.iter().enumerate() {
            map.row_mut(m + column).fill(0.0);
            map[(m + column, m + j)] = 1.0 / z.scale;
            map[(0, m + j)] = -z.centre / z.scale;
        }
        let times = self
            .ties
            .as_ref()
            .map_or(&self.grid.times, |ties| &ties.grid.times);
        let projected = match &self.lspline {
            Some(lspline) => lspline.project(times, &smooth.values),
            None => self.projection.project(times, &smooth.values),
        };
        let inner = projected[..m].iter().chain(&smooth.coefficients).copied();
        let mut coefficients = &map * DVector::from_iterator(rank, inner) * y.scale;
        coefficients[0] += y.centre;
        let covariance = smooth.covariance.as_ref().map(|covariance| {
            let map = map * (sigma / self.weight_scale.sqrt());
            let covariance = &map * covariance * map.transpose();
            0.5 * (covariance.transpose() + covariance)
        });
        (coefficients.data.into(), covariance)
    }

    /// The fit's figures at each of the user's lambdas.
    pub fn profile(&self, y: &[f64], lambdas: &[f64]) -> Result<Vec<Summary>> {
        let (curve, scaling) = self.scaled(y)?;
        let inner = lambdas
            .iter()
            .map(|lambda| curve.raised(lambda / self.lambda_unit()));
        let locals = Local::at(&curve, &inner.collect::<Vec<_>>())?;
        let summary = |(local, &lambda)| self.summarise(local, lambda, scaling);
        Ok(locals.iter().zip(lambdas).map(summary).collect())
    }

    /// Writes the leverage of each of the user's rows.
    pub fn leverages(&self, lambda: f64, leverages: &mut [f64]) -> Result<()> {
        let lambda = positive(lambda / self.lambda_unit(), self.grid.range);
        let sorted = match self.grid.cubic(&self.polynomial) {
            Some(cubic) => {
                require_memory(&[(self.nobs(), 72)], FEWER_ROWS)?;
                cubic.leverages(lambda)?
            }
            None => {
                let curve = self.unpooled(vec![0.0; self.nobs()]);
                curve.general(|smoother| smoother.fitted(lambda))?.leverages
            }
        };
        leverages.fill(0.0);
        for (row, leverage) in sorted.into_iter().enumerate() {
            leverages[self.source(row)] = leverage.clamp(0.0, 1.0);
        }
        Ok(())
    }

    /// Applies `work` to each column of `y`, with its index and its equal share of `output`. A
    /// column with NaN gets a design without those rows. One column's failure spares the others.
    pub fn by_column<R: Send>(
        &self,
        y: &[f64],
        output: &mut [f64],
        work: impl Fn(&SortedScatter, usize, &[f64], &mut [f64]) -> Result<R> + Sync,
    ) -> Result<Vec<Result<R>>> {
        let n = self.problem.x.len();
        let column = |index: usize, y: &[f64], output: &mut [f64]| {
            if y.iter().fold(true, |all, value| all & value.is_finite()) {
                return work(self, index, y, output);
            }
            if y.iter().any(|value| value.is_infinite()) {
                return Err(Error::input("The response has infinite values."));
            }
            let given = |row: usize| self.problem.weights.map_or(1.0, |weights| weights[row]);
            let weight = |row: usize| if y[row].is_nan() { 0.0 } else { given(row) };
            let weights: Vec<f64> = (0..n).map(weight).collect();
            work(&self.reweight(&weights)?, index, y, output)
        };
        map_responses(
            (y.len() / n, TASK_VALUES.div_ceil(n)),
            output,
            |index, output| {
                column(index, &y[index * n..][..n], output).inspect_err(|_| output.fill(f64::NAN))
            },
        )
    }
}
