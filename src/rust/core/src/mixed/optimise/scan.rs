//! Searches along one scale with the other parameters held: for the likelihood's peaks, for given
//! degrees of freedom, and for the least generalised cross-validation score.

use crate::error::{Error, Result};
use crate::mixed::design::spec::Term;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::spectra::Spectra;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::search::{position_for_edf, walk, Sample, Search};

/// A sample whose deviance is this far above a known one is not near a peak.
const HOPELESS: f64 = 10.0;

/// One scale, at positions `t = log lambda`.
pub struct Line<'a, 'b> {
    pub likelihood: &'b Likelihood<'a>,
    pub parameters: &'b Parameters,
    pub index: usize,
}

fn scale_at(position: f64) -> f64 {
    (-0.5 * position).exp()
}

fn position_of(scale: f64) -> f64 {
    -2.0 * scale.ln()
}

/// From a log determinant and a sum of squares, in the model of `at`.
fn sample_of(at: &Evaluation, position: f64, (falling, rss): (f64, f64)) -> Sample {
    let dispersion = at.response.dispersion;
    Sample {
        position,
        rising: dispersion.misfit(rss, at.contrasts),
        falling,
        steepest: at
            .contrasts
            .max(rss / dispersion.variance(rss, at.contrasts.max(1.0))),
    }
}

impl<'a> Line<'a, '_> {
    fn evaluate(&self, position: f64) -> Result<Evaluation<'a>> {
        self.likelihood
            .evaluate(self.parameters.with_scale(self.index, scale_at(position)))
    }

    fn balance(&self) -> f64 {
        position_of(self.likelihood.balance.scales[self.index])
    }

    fn roughest(&self) -> f64 {
        self.balance() + position_of(self.likelihood.balance.top)
    }

    fn sample(&self, at: &Evaluation) -> Sample {
        let position = position_of(at.parameters.scales[self.index]);
        Sample {
            rising: at.deviance - at.log_determinant,
            ..sample_of(at, position, (at.log_determinant, at.rss))
        }
    }

    /// Scales from which to climb to the peaks of the likelihood, best first. The flag marks the
    /// peak on which `at` stands. `zero` may have the evaluation without this scale.
    pub fn peaks(&self, at: &Evaluation, zero: Option<&Evaluation>) -> Result<Vec<(f64, bool)>> {
        let spectra = Spectra::of_small(at, self.index)?;
        let sample = |position: f64| {
            if let Some(spectra) = &spectra {
                let parts = spectra.along(&spectra.levels[0], scale_at(position));
                return Ok(sample_of(at, position, parts));
            }
            let parameters = self.parameters.with_scale(self.index, scale_at(position));
            Ok(self.sample(&self.likelihood.evaluate_below(
                parameters,
                1e-4,
                at.deviance + HOPELESS,
            )?))
        };
        // Squaring bears only columns of like weight, and all those have lost their penalty sooner.
        let roughest = match at.squaring_error {
            Some(_) => (self.balance() + position_of(3e3))
                .min(position_of(at.parameters.scales[self.index]) - 3.0),
            None => self.roughest(),
        };
        let zero =
            zero.filter(|zero| zero.parameters == self.parameters.with_scale(self.index, 0.0));
        let smoothest = zero.map_or_else(|| sample(f64::INFINITY), |zero| Ok(self.sample(zero)))?;
        let here = self.sample(at);
        let starts = walk(sample, &[sample(roughest)?, here, smoothest])?;
        Ok(starts
            .iter()
            .map(|start| (scale_at(start.guess), start.sampled == here.position))
            .collect())
    }

    /// The effective degrees of freedom of the scale's columns.
    fn edf(&self, position: f64) -> Result<f64> {
        Ok(self.evaluate(position)?.traces()?.edf[self.index])
    }

    fn position_for(&self, edf: f64, tolerance: f64) -> Result<f64> {
        let scale = self.parameters.scales[self.index];
        let first = if scale > 0.0 {
            position_of(scale)
        } else {
            self.balance()
        };
        let limits = (self.roughest(), self.balance() + 200.0);
        position_for_edf(
            |position| Ok((self.edf(position)?, None)),
            (edf, tolerance),
            limits,
            first,
        )
    }

    /// The scale at which each of its curves has `df` degrees of freedom.
    pub fn scale_for_df(&self, df: f64) -> Result<f64> {
        let model = self.likelihood.model;
        let scale = &model.scales[self.index];
        let (unpenalised, levels) = (scale.unpenalised.unwrap_or(0) as f64, scale.levels as f64);
        let most = unpenalised + self.edf(self.roughest())? / levels;
        if df < unpenalised || df > most + 1e-6 {
            let label = match &model.design.spec.terms[scale.component] {
                Term::Curve(term) => &term.label[..],
                _ => "",
            };
            return Err(Error::input(format!(
                "`df` for `{label}` is {df}, but must be between {unpenalised} and {}.",
                (most * 1e4).round() / 1e4
            )));
        }
        let wanted = (df - unpenalised) * levels;
        Ok(if df < unpenalised + 1e-10 {
            0.0
        } else if df > most - 1e-10 {
            scale_at(self.roughest())
        } else {
            scale_at(self.position_for(wanted, 1e-11 * wanted)?)
        })
    }

    /// The scale with the least generalised cross-validation score.
    pub fn scale_for_gcv(&self) -> Result<f64> {
        let model = self.likelihood.model;
        let (mut lowest, rough) = (self.roughest(), self.evaluate(self.roughest())?.traces()?);
        let most = rough.edf[self.index];
        if most < 1e-3 {
            return Ok(0.0);
        }
        // Closer to interpolation, both parts of the score are lost in rounding.
        let interpolates = model.nrows() as f64 - rough.total_edf < 1e-4;
        let low = self.position_for(most - 1e-4, 1e-5)?;
        if interpolates {
            lowest = low;
        }
        let sample = |lambda: &f64| self.cross_validation(lambda.ln().max(lowest));
        let samples = |lambdas: &[f64]| lambdas.iter().map(sample).collect();
        let range = (low.exp(), self.position_for(1e-4, 1e-5)?.exp());
        Ok(scale_at(
            Search::new(&samples, range)
                .minimise(true)?
                .ln()
                .max(lowest),
        ))
    }

    /// One Newton step towards the nearest minimum of GCV. Where there is none, the scale stays.
    pub fn step_for_gcv(&self) -> Result<f64> {
        const STEP: f64 = 3e-3;
        let scale = self.parameters.scales[self.index];
        let position = position_of(scale);
        if scale == 0.0 || position <= self.roughest() {
            return Ok(scale);
        }
        let score = |shift: f64| self.cross_validation(position + shift).map(|at| at.value());
        let (below, here, above) = (score(-STEP)?, score(0.0)?, score(STEP)?);
        let (slope, bend) = (0.5 * (above - below), above - 2.0 * here + below);
        Ok(match bend > 1e-13 * here.abs() {
            true => scale_at(position - (STEP * slope / bend).clamp(-0.5, 0.5)),
            false => scale,
        })
    }

    fn cross_validation(&self, position: f64) -> Result<Sample> {
        let at = self.evaluate(position)?;
        let squares = at.squares(&at.effects())?.max(f64::MIN_POSITIVE);
        let freedom = at.model.nrows() as f64 - at.traces()?.total_edf;
        Ok(Sample::cross_validation(
            position,
            (squares, freedom),
            at.contrasts,
        ))
    }
}
