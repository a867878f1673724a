//! Searches along one scale with the other parameters held: for the likelihood's peaks, for given
//! degrees of freedom, and for the least generalised cross-validation score.

use crate::error::{Error, Result};
use crate::linalg::vector::dot;
use crate::mixed::design::spec::Term;
use crate::mixed::likelihood::equations::{Equations, Evaluation, Parameters, TOP};
use crate::numeric::brent;

/// The ratio of neighbouring scales on a grid: a factor of nine in lambda.
const GRID: f64 = 3.0;
/// A grid point this far above the best deviance may still sit beside a higher peak.
const MARGIN: f64 = 1.0;

fn with_scale(parameters: &Parameters, index: usize, value: f64) -> Parameters {
    let mut parameters = parameters.clone();
    parameters.scales[index] = value;
    parameters
}

impl Equations<'_> {
    pub fn evaluate_scale(
        &self,
        from: &Parameters,
        index: usize,
        value: f64,
    ) -> Result<Evaluation> {
        let parameters = with_scale(from, index, value);
        match self.without_penalised.get() {
            Some(known) if known.parameters == parameters => Ok(known.clone()),
            _ => self.evaluate(parameters),
        }
    }

    /// The local minima of the deviance on a grid through `at`, best first: the scale of each, and
    /// a better guess from the parabola through its neighbours.
    ///
    /// The determinants rise with the scale and the sum of squares falls. So the values at one
    /// point and at an end bound the deviance between them, and the grid stops where that shows
    /// that nothing better is left.
    pub fn peaks(&self, at: &Evaluation, index: usize) -> Result<Vec<(f64, f64)>> {
        let (parameters, top) = (&at.parameters, TOP * self.balance[index]);
        let zero = self.evaluate_scale(parameters, index, 0.0)?;
        let point =
            |at: &Evaluation| (at.parameters.scales[index], at.deviance, at.log_determinant);
        let (mut grid, mut best) = (vec![point(at)], at.deviance.min(zero.deviance));
        // What no effect at all can explain bounds the sum of squares, at no cost. It is a poor
        // bound beside other penalties, or if the effects could interpolate.
        let (mut least, mut limit) = (at.data.rows.residual(&self.model.structure), None);
        if self.model.components.len() > 1 || least < 0.5 * at.rss {
            let rough = self.evaluate_scale(parameters, index, top)?;
            (least, limit) = (rough.rss, Some(rough.deviance));
        }
        for ratio in [1.0 / GRID, GRID] {
            let mut last = at.clone();
            for _ in 0..200 {
                let bound = if ratio < 1.0 {
                    zero.log_determinant + self.contrasts * last.rss.ln()
                } else {
                    last.log_determinant + self.contrasts * least.ln()
                };
                let scale = last.parameters.scales[index] * ratio;
                if bound > best - 1e-3 || scale > top {
                    break;
                }
                let next = self.evaluate_scale(parameters, index, scale)?;
                let near = |other: f64| (next.deviance - other).abs() < 1e-3;
                let arrived = ratio > 1.0 && near(last.deviance) && limit.is_some_and(near);
                grid.push(point(&next));
                (best, last) = (best.min(next.deviance), next);
                if arrived {
                    break;
                }
            }
        }
        grid.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Where the deviance is low and flat, a narrow peak can hide between two points.
        for i in (1..grid.len()).rev() {
            let (smooth, wiggly) = (grid[i - 1], grid[i]);
            let bound = smooth.2 + wiggly.1 - wiggly.2;
            if bound < best - 1e-3 && smooth.1.max(wiggly.1) < best + 2.0 * MARGIN {
                grid.insert(
                    i,
                    point(&self.evaluate_scale(parameters, index, smooth.0 * GRID.sqrt())?),
                );
            }
        }
        // Zero itself is reached from the smallest positive scale.
        let lowest = |&i: &usize| {
            let around = &grid[i.saturating_sub(1)..grid.len().min(i + 2)];
            let value = if i == 0 && zero.deviance <= best {
                best
            } else {
                grid[i].1
            };
            value < best + MARGIN && around.iter().all(|other| other.1 >= value)
        };
        let mut peaks: Vec<usize> = (0..grid.len()).filter(lowest).collect();
        peaks.sort_by(|&i, &j| grid[i].1.total_cmp(&grid[j].1));
        let vertex = |i: usize| {
            let side = |other: &(f64, f64, f64)| ((other.0 / grid[i].0).ln(), other.1 - grid[i].1);
            let ((a, rise_a), (b, rise_b)) =
                (side(grid.get(i.checked_sub(1)?)?), side(grid.get(i + 1)?));
            let step = 0.5 * (a * a * rise_b - b * b * rise_a) / (a * rise_b - b * rise_a);
            (a..b).contains(&step).then(|| grid[i].0 * step.exp())
        };
        let scales = |i: usize| (grid[i].0, vertex(i).unwrap_or(grid[i].0));
        Ok(peaks.into_iter().take(3).map(scales).collect())
    }

    /// The scale at which each of its curves has `df` degrees of freedom.
    pub fn scale_for_df(&self, parameters: &Parameters, index: usize, df: f64) -> Result<f64> {
        let (scale, unpenalised) = (
            &self.model.scales[index],
            self.unpenalised(index).unwrap_or(0) as f64,
        );
        let df_at = |log_scale: f64| -> Result<f64> {
            let at = self.evaluate_scale(parameters, index, log_scale.exp())?;
            Ok(unpenalised + self.traces(&at)?.edf[index] / scale.levels as f64)
        };
        let top = (TOP * self.balance[index]).ln();
        let most = df_at(top)?;
        if df < unpenalised || df > most + 1e-6 {
            let label = match &self.model.design.spec.terms[scale.component] {
                Term::Curve(term) => &term.label[..],
                Term::Effects { .. } => "",
            };
            return Err(Error::input(format!(
                "`df` for `{label}` is {df}, but must be between {unpenalised} and {}.",
                (most * 1e4).round() / 1e4
            )));
        }
        if df < unpenalised + 1e-10 {
            return Ok(0.0);
        } else if df > most - 1e-10 {
            return Ok(top.exp());
        }
        let start = parameters.scales[index];
        let mut near = if start > 0.0 {
            start
        } else {
            self.balance[index]
        }
        .ln();
        let (rising, mut stride) = (df_at(near)? < df, 0.5);
        loop {
            let far = if rising {
                top.min(near + stride)
            } else {
                near - stride
            };
            if (df_at(far)? < df) != rising {
                return Ok(brent::root(|x| Ok(df_at(x)? - df), near, far, 1e-11)?.exp());
            }
            (near, stride) = (far, 2.0 * stride);
        }
    }

    /// The log of `rss / (n - edf)^2`, and the effective degrees of freedom of one scale.
    fn cross_validation(&self, at: &Evaluation, index: usize) -> Result<(f64, f64)> {
        let residuals = at.data.rows.times(&self.model.structure, &self.effects(at));
        let traces = self.traces(at)?;
        let left = self.y.len() as f64 - traces.total_edf;
        // Near interpolation both parts vanish, and their ratio is lost in rounding error.
        let score = (dot(&residuals, &residuals).max(f64::MIN_POSITIVE) / (left * left)).ln();
        Ok((
            if left > 1e-5 { score } else { f64::INFINITY },
            traces.edf[index],
        ))
    }

    /// The scale with the least generalised cross-validation score.
    pub fn scale_for_gcv(&self, parameters: &Parameters, index: usize) -> Result<f64> {
        let score = |scale: f64| {
            self.cross_validation(&self.evaluate_scale(parameters, index, scale)?, index)
        };
        let (balance, ratio) = (self.balance[index], GRID.sqrt());
        let most = score(TOP * balance)?.1;
        let mut grid = Vec::new();
        for (mut scale, ratio) in [(balance / ratio, 1.0 / ratio), (balance, ratio)] {
            for _ in 0..200 {
                let (value, edf) = score(scale)?;
                grid.push((scale, value));
                if (if ratio < 1.0 { edf } else { most - edf }) < 1e-4 || scale > TOP * balance {
                    break;
                }
                scale *= ratio;
            }
        }
        let (scale, value) =
            grid.into_iter()
                .fold((0.0, f64::INFINITY), |a, b| if b.1 < a.1 { b } else { a });
        if score(0.0)?.0 <= value {
            return Ok(0.0);
        }
        let (low, high) = ((scale / ratio).ln(), (scale * ratio).ln());
        Ok(brent::minimum(|x| Ok(score(x.exp())?.0.min(value + 1.0)), low, high, 1e-8)?.exp())
    }
}
