//! The Laplace likelihood of a family, as that of the working model at its mode.
//!
//! Moving a variance moves `eta` by `(I - H) q`, with `q = Z b` its working vector and `H` the hat
//! matrix. So the tilt `c` adds `b' Z' (I - H') c` to the gradient: one solve serves every `b`.

use super::evaluation::Evaluation;
use super::response::{Response, Source};
use super::Likelihood;
use crate::error::Result;
use crate::family::{
    find_mode, near_mode, Curvature, Laplace, Mode, Observations, Precision, Shape, Solved, Working,
};
use crate::linalg::vector::{add_multiple, dot};
use crate::mixed::design::columns::Scaling;
use crate::mixed::design::rows::Rows;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::Model;
use crate::search::Dispersion;
use nalgebra::DMatrix;
use std::cell::RefCell;
use std::rc::Rc;

/// The Gaussian likelihoods of working models. The rows of the latest stay compressed.
pub struct WorkingModels<'a> {
    pub model: &'a Model<'a>,
    latest: RefCell<Option<(Rc<Working>, Likelihood<'a>)>>,
    /// An evaluation that the next solve may ask for again.
    offered: RefCell<Option<(Rc<Working>, Evaluation<'a>)>>,
}

/// A row of little weight can have a working response far from all the others.
fn weighted_scaling(working: &Working) -> Scaling {
    let rows = || {
        working
            .weights
            .iter()
            .zip(&working.response)
            .step_by((working.weights.len() / 4096) | 1)
    };
    let total: f64 = rows().map(|row| row.0).sum();
    let centre = rows().map(|(weight, z)| weight * z).sum::<f64>() / total;
    let spread = rows()
        .map(|(weight, z)| weight * (z - centre).abs())
        .sum::<f64>()
        / total;
    Scaling {
        centre,
        spread: if spread > 0.0 { spread } else { 1.0 },
    }
}

impl<'a> WorkingModels<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        Self {
            model,
            latest: RefCell::new(None),
            offered: RefCell::new(None),
        }
    }

    pub fn offer(&self, working: &Rc<Working>, at: Evaluation<'a>) {
        self.offered.replace(Some((Rc::clone(working), at)));
    }

    pub fn likelihood(
        &self,
        working: &Rc<Working>,
        dispersion: Dispersion,
    ) -> Result<Likelihood<'a>> {
        let (model, known) = (self.model, self.latest.take());
        let mut likelihood = match known.filter(|known| Rc::ptr_eq(&known.0, working)) {
            Some(known) => known.1,
            None if std::ptr::eq(model.response.0, &working.response[..]) => {
                Likelihood::new(model)?
            }
            None => {
                let response = Response::new(
                    model,
                    Source::Working(Rc::clone(working)),
                    weighted_scaling(working),
                );
                Likelihood::build(model, response, false)?
            }
        };
        self.latest
            .replace(Some((Rc::clone(working), likelihood.clone())));
        let response = Rc::make_mut(&mut likelihood.response);
        response.dispersion = dispersion.in_units_of(response.scaling.spread);
        Ok(likelihood)
    }

    pub fn solve(
        &self,
        working: &Rc<Working>,
        (parameters, dispersion): (&Parameters, f64),
    ) -> Result<(Solved, Evaluation<'a>)> {
        let (model, likelihood) = (
            self.model,
            self.likelihood(working, Dispersion::Known(dispersion))?,
        );
        let parameters = likelihood.with_own_limits(parameters);
        let offered = self.offered.take().filter(|(own, at)| {
            Rc::ptr_eq(own, working)
                && at.parameters == parameters
                && at.response.dispersion == likelihood.response.dispersion
        });
        let at = match offered {
            Some((_, at)) => at.without_derivatives(),
            None => likelihood.evaluate(parameters)?,
        };
        let (mut eta, penalties) = (vec![0.0; model.nrows()], at.prior.rows.times(&at.solve()));
        at.write_fitted(&at.effects(), &mut eta)?;
        let solved = Solved {
            eta,
            penalty: dot(&penalties, &penalties) * at.response.scaling.spread.powi(2),
            log_determinant: at.log_determinant - at.data.log_determinant
                + model.fixed.log_determinant(),
            rank: model.nrows() as f64 - at.contrasts,
        };
        Ok((solved, at))
    }
}

pub struct Reweighting<'a> {
    models: Rc<WorkingModels<'a>>,
    family: (&'a Observations<'a>, Shape),
    /// Where the search for the next mode starts.
    latest: RefCell<Rc<Working>>,
}

impl<'a> Reweighting<'a> {
    /// The likelihood for a family of this shape. `from` is a working model for it.
    pub fn likelihood(
        models: &Rc<WorkingModels<'a>>,
        family: (&'a Observations<'a>, Shape),
        from: Rc<Working>,
    ) -> Result<Likelihood<'a>> {
        let mut likelihood = models.likelihood(&from, Dispersion::Known(family.1.dispersion))?;
        likelihood.reweighting = Some(Rc::new(Self {
            models: Rc::clone(models),
            family,
            latest: RefCell::new(from),
        }));
        Ok(likelihood)
    }

    fn mode(&self, parameters: &Parameters) -> Result<(Mode, Evaluation<'a>)> {
        let (observations, shape) = self.family;
        let solve =
            |working: &Rc<Working>| self.models.solve(working, (parameters, shape.dispersion));
        let mut from = Rc::clone(&self.latest.borrow());
        if observations.family.curvature() == Curvature::Expected && parameters.residual.is_empty()
        {
            let (solved, at) = solve(&from)?;
            if at.face.is_none() {
                let eta = near_mode(self.family, (&from, solved.eta), |v| at.spread(v))?;
                let near = observations.expected(eta, shape)?;
                let (solved, at) = solve(&near)?;
                if let Some(mode) = Mode::confirmed(self.family, &near, solved)? {
                    return Ok((mode, at));
                }
                if at.face.is_none() {
                    from = observations.observed(near.eta.clone(), shape)?;
                }
            } else {
                self.models.offer(&from, at);
            }
        }
        let mut last = None;
        let mode = find_mode(self.family, from, Precision::Full, |working| {
            let (solved, at) = solve(working)?;
            last = Some(at);
            Ok(solved)
        })?;
        Ok((mode, last.expect("a mode has been solved for")))
    }

    pub(super) fn evaluate(&self, parameters: &Parameters) -> Result<Evaluation<'a>> {
        let (mode, at) = self.mode(parameters)?;
        if mode.converged {
            self.latest.replace(Rc::clone(&mode.solved));
        }
        let leverages = at.leverages()?;
        Ok(at.with_laplace(Rc::new(Laplace::new(self.family, mode, leverages)?)))
    }
}

impl Likelihood<'_> {
    /// The scale that stands for `lambda = 0` depends on the weights.
    pub fn with_own_limits(&self, parameters: &Parameters) -> Parameters {
        let mut parameters = parameters.clone();
        for (index, scale) in self.model.scales.iter().enumerate() {
            if scale.smoothness == Smoothness::Lambda(0.0) {
                parameters.scales[index] = self.start().scales[index];
            }
        }
        parameters
    }
}

/// `[Z X]' (I - H') c`, for the scaled response.
pub struct Tilt(Vec<f64>);

impl Evaluation<'_> {
    /// Those of a working model lack the tilt.
    fn without_derivatives(mut self) -> Self {
        self.derivatives.take();
        self
    }

    /// For the working model that `laplace` solved last, before it is differentiated.
    pub fn with_laplace(mut self, laplace: Rc<Laplace>) -> Self {
        (self.deviance, self.laplace) = (laplace.deviance, Some(laplace));
        self
    }

    /// `[Z X]' v`, for the one vector `v` in `rows`.
    fn scores_of(&self, rows: &[Vec<f64>]) -> Result<Vec<f64>> {
        let raw = Rows::plain(self.model.design)
            .direct()
            .transpose_times(rows)?;
        Ok(self.model.map.transpose_times(&raw[0]))
    }

    /// The change of the fitted values that these `scores` of the rows would make.
    fn spread(&self, scores: &[f64]) -> Result<Vec<f64>> {
        let (model, mut fitted) = (self.model, vec![0.0; scores.len()]);
        let solution = self.regress(self.scores_of(&[scores.to_vec()])?);
        let effects = self.parameters.times(model, solution, false);
        Rows::plain(model.design).times(&model.map.times(&effects), &mut fitted)?;
        Ok(fitted)
    }

    pub(super) fn tilt(&self) -> Result<Option<Tilt>> {
        let Some(laplace) = self
            .laplace
            .as_ref()
            .filter(|laplace| !laplace.tilt.is_empty())
        else {
            return Ok(None);
        };
        let mut scores = self.scores_of(std::slice::from_ref(&laplace.tilt))?;
        scores
            .iter_mut()
            .for_each(|score| *score *= self.response.scaling.spread);
        self.keep_to_face(&mut scores);
        let fitted = self
            .parameters
            .times(self.model, self.regress(scores.clone()), false);
        add_multiple(&mut scores, -1.0, &self.cross(&fitted)?);
        Ok(Some(Tilt(scores)))
    }
}

impl Tilt {
    /// For the scales, and for the coordinates after the factors', whose `b` are the last of `parts`.
    pub(super) fn add_to_gradient(
        &self,
        at: &Evaluation,
        effects: &[f64],
        parts: &[(usize, Vec<f64>)],
        gradient: &mut [f64],
    ) {
        for (slope, scale) in gradient.iter_mut().zip(&at.model.scales) {
            *slope += dot(
                &effects[scale.columns.clone()],
                &self.0[scale.columns.clone()],
            );
        }
        let entries = at
            .parameters
            .factors
            .iter()
            .map(|factor| factor.nrows() * (factor.nrows() + 1) / 2);
        let later = &mut gradient[at.model.scales.len() + entries.sum::<usize>()..];
        for (slope, (first, part)) in later.iter_mut().rev().zip(parts.iter().rev()) {
            *slope += dot(part, &self.0[*first..]);
        }
    }

    /// For the factors. `solution` is `Lambda'` times the `scores`.
    pub(super) fn add_to_slopes(
        &self,
        at: &Evaluation,
        (scores, solution): (&[f64], &[f64]),
        slopes: &mut [DMatrix<f64>],
    ) {
        let terms = at
            .model
            .unstructured_components()
            .zip(&at.parameters.factors);
        let related = at.between_levels(scores);
        for ((component, factor), slope) in terms.zip(slopes) {
            let by_level = |all: &[f64]| {
                DMatrix::from_column_slice(
                    component.size,
                    component.levels,
                    &all[component.columns()],
                )
            };
            let tilt = by_level(&self.0);
            *slope += (&tilt * by_level(solution).transpose()
                + by_level(&related) * tilt.transpose() * factor)
                * 0.5;
        }
    }
}
