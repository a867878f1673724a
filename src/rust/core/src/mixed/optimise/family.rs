//! The mixed solver's side of the search under a family.

use super::boundary::snap;
use super::chart::Free;
use super::newton::ascend;
use super::scan::Line;
use super::{estimate, Method, Scout};
use crate::error::Result;
use crate::family::{Maxima, Observations, Point, Shape, Solved, Solver, Working};
use crate::linalg::dense::widened;
use crate::mixed::design::spec::{Smoothness, Term};
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::reweighting::{Reweighting, WorkingModels};
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::Role;
use crate::mixed::model::Model;
use crate::search::Dispersion;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// A working model's maximum within this deviance of its best may be the true best.
const NEAR: f64 = 3.0;
/// The gains in a working model's deviance that are not worth a step: while its weights are still
/// changing, and in the search for its maxima.
const ROUGH: (f64, f64) = (0.2, 1e-3);
const LEFT_OVER: f64 = 0.03;
/// The degrees of freedom from which an ascent can tell whether a variance should grow.
const FOOTHOLD: f64 = 1e-3;

pub struct FamilySolver<'a> {
    pub models: Rc<WorkingModels<'a>>,
    observations: &'a Observations<'a>,
    scout: &'a dyn Scout,
    /// Where the last climb ended.
    reached: RefCell<Option<Evaluation<'a>>>,
}

/// A local maximum, known by its degrees of freedom, and by the correlations that have any.
struct Summit {
    parameters: Parameters,
    deviance: f64,
    edf: Vec<f64>,
}

impl Summit {
    fn new(at: &Evaluation) -> Result<Self> {
        let traces = &at.derivatives()?.traces;
        let shapes = at
            .model
            .shapes
            .iter()
            .enumerate()
            .map(|(i, shape)| match shape.role {
                Role::Correlation { .. } => {
                    at.parameters.shapes[i].tanh() * traces.edf[shape.scale].min(2.0)
                }
                Role::Weight { .. } => -traces.shapes[i],
                Role::Wave | Role::Spread => at.parameters.shapes[i],
            });
        Ok(Self {
            parameters: at.parameters.clone(),
            deviance: at.deviance,
            edf: traces
                .edf
                .iter()
                .copied()
                .chain(shapes)
                .chain([traces.total_edf])
                .collect(),
        })
    }

    fn is_like(&self, other: &Self) -> bool {
        let mut pairs = self.edf.iter().zip(&other.edf);
        pairs.all(|(a, b)| (a - b).abs() < 0.5 + 0.2 * a.max(*b))
    }
}

/// Starts a scout from elsewhere, and keeps the maxima that it is shown.
struct Guide<'a> {
    scout: &'a dyn Scout,
    start: &'a Parameters,
    seen: RefCell<Vec<Result<Summit>>>,
}

impl Scout for Guide<'_> {
    fn start(&self) -> Option<&Parameters> {
        Some(self.start)
    }

    fn tolerance(&self) -> f64 {
        ROUGH.1
    }

    fn is_eager(&self) -> bool {
        self.scout.is_eager()
    }

    fn is_settled(&self) -> bool {
        self.scout.is_settled()
    }

    fn covers(&self, component: usize) -> bool {
        self.scout.covers(component)
    }

    fn propose(&self, at: &Evaluation, best: f64) -> Result<Vec<Parameters>> {
        self.scout.propose(at, best)
    }

    fn notice(&self, at: &Evaluation) {
        self.seen.borrow_mut().push(Summit::new(at));
    }

    fn has_stopped(&self) -> bool {
        self.scout.has_stopped()
    }
}

impl<'a> FamilySolver<'a> {
    pub fn new(
        model: &'a Model<'a>,
        observations: &'a Observations<'a>,
        scout: &'a dyn Scout,
    ) -> Self {
        Self {
            models: Rc::new(WorkingModels::new(model)),
            observations,
            scout,
            reached: RefCell::new(None),
        }
    }

    fn scales(&self, wanted: impl Fn(Smoothness) -> bool) -> Vec<usize> {
        let scales = self.models.model.scales.iter().enumerate();
        let chosen =
            scales.filter(|(_, scale)| wanted(scale.smoothness) && !scale.columns.is_empty());
        chosen.map(|(index, _)| index).collect()
    }

    fn free(&self) -> Free {
        Free::all(self.scales(|given| given == Smoothness::Estimated))
    }

    /// The same but for what is given, and just off any boundary, which a step could not leave.
    fn inside(&self, likelihood: &Likelihood, from: &Parameters) -> Result<Parameters> {
        let (mut inside, fresh) = (from.clone(), likelihood.start());
        for k in self.scales(|given| matches!(given, Smoothness::Lambda(_))) {
            inside.scales[k] = fresh.scales[k];
        }
        for (factor, balanced) in inside.factors.iter_mut().zip(&fresh.factors) {
            *factor = widened(factor, &(balanced * 1e-4));
        }
        for (own, bounds) in inside
            .residual
            .iter_mut()
            .zip(likelihood.model.design.spec.residual.bounds())
        {
            *own = own.clamp(bounds.0, bounds.1);
        }
        let mut zero = self.free().scales;
        zero.retain(|&k| inside.scales[k] == 0.0);
        if !zero.is_empty() {
            // Small degrees of freedom are proportional to the variance.
            zero.iter()
                .for_each(|&k| inside.scales[k] = 1e-12 * fresh.scales[k]);
            let edf = likelihood.evaluate(inside.clone())?.traces()?.edf;
            for k in zero {
                inside.scales[k] *= (FOOTHOLD / edf[k].abs()).sqrt().clamp(1.0, 1e10);
            }
        }
        Ok(inside)
    }

    fn tied(&self, likelihood: &Likelihood, mut parameters: Parameters) -> Result<Parameters> {
        for (index, scale) in likelihood.model.scales.iter().enumerate() {
            if let (Smoothness::Df(df), false) = (scale.smoothness, scale.columns.is_empty()) {
                let line = Line {
                    likelihood,
                    parameters: &parameters,
                    index,
                };
                parameters.scales[index] = line.scale_for_df(df)?;
            }
        }
        Ok(parameters)
    }

    fn laplace(&self, shape: Shape, from: Rc<Working>) -> Result<Likelihood<'a>> {
        Reweighting::likelihood(&self.models, (self.observations, shape), from)
    }
}

/// Whether the two are too close to be on different summits.
fn is_beside(one: &Parameters, other: &Parameters) -> bool {
    let mut scales = one.scales.iter().zip(&other.scales);
    !one.has_others() && scales.all(|(a, b)| (a - b).abs() <= 0.1 * a.max(*b))
}

fn point(at: Evaluation, converged: bool) -> Point<Parameters> {
    Point {
        parameters: at.parameters,
        laplace: at.laplace.expect("the likelihood is that of a family"),
        converged,
    }
}

impl Solver for FamilySolver<'_> {
    type Parameters = Parameters;

    fn solve(&self, working: &Rc<Working>, at: &Parameters) -> Result<Solved> {
        Ok(self.models.solve(working, (at, 1.0))?.0)
    }

    fn approach(
        &self,
        working: &Rc<Working>,
        from: Option<&Parameters>,
    ) -> Result<(Parameters, f64)> {
        let likelihood = self
            .models
            .likelihood(working, self.observations.working_dispersion())?;
        super::require_contrasts(&likelihood)?;
        let start = match from.or(self.scout.start()) {
            Some(from) => self.inside(&likelihood, from)?,
            None => likelihood.start(),
        };
        let at = likelihood.evaluate(self.tied(&likelihood, start)?)?;
        // New weights will undo more than a small share of the first step's gain.
        let first = OnceCell::new();
        let at = ascend(&likelihood, at, &self.free(), &|_, promised| {
            Ok(promised < ROUGH.0.max(LEFT_OVER * first.get_or_init(|| promised)))
        })?
        .at;
        let found = (at.parameters.clone(), at.derivatives()?.traces.total_edf);
        self.models.offer(working, at);
        Ok(found)
    }

    fn maxima(
        &self,
        working: &Rc<Working>,
        from: &Parameters,
    ) -> Result<Option<Maxima<Parameters>>> {
        let likelihood = self
            .models
            .likelihood(working, self.observations.working_dispersion())?;
        let start = self.inside(&likelihood, from)?;
        let guide = Guide {
            scout: self.scout,
            start: &start,
            seen: RefCell::default(),
        };
        let best = estimate(&likelihood, Method::Reml, &guide)?.at;
        if self.scout.has_stopped() {
            return Ok(None);
        }
        let first = match is_beside(&start, &best.parameters) {
            true => Summit::new(&best)?,
            false => Summit::new(&likelihood.evaluate(start.clone())?)?,
        };
        let mut summits = vec![Summit::new(&best)?];
        let gain = if first.is_like(&summits[0]) {
            0.0
        } else {
            first.deviance - best.deviance
        };
        for summit in guide.seen.take().into_iter().chain([Ok(first)]) {
            let summit = summit?;
            if summit.deviance < best.deviance + NEAR
                && !summits.iter().any(|other| summit.is_like(other))
            {
                summits.push(summit);
            }
        }
        self.models.offer(working, best);
        let found = summits
            .iter()
            .map(|summit| self.inside(&likelihood, &summit.parameters));
        Ok(Some(Maxima {
            found: found.collect::<Result<_>>()?,
            gain,
        }))
    }

    fn climb(
        &self,
        (from, working): (&Parameters, Rc<Working>),
        shape: Shape,
        tolerance: f64,
    ) -> Result<Point<Parameters>> {
        let likelihood = self.laplace(shape, working)?;
        let enough = |_: &Evaluation, promised: f64| Ok(promised < tolerance);
        let found = ascend(
            &likelihood,
            likelihood.evaluate(from.clone())?,
            &self.free(),
            &enough,
        )?;
        self.reached.replace(Some(found.at.clone()));
        Ok(point(found.at, found.converged))
    }

    fn smoothest(&self, working: &Rc<Working>, from: &Parameters) -> Result<Parameters> {
        let likelihood = self.models.likelihood(working, Dispersion::Known(1.0))?;
        let mut zero = likelihood.without_variances(|_| false);
        for k in self.scales(|given| given != Smoothness::Estimated) {
            zero.scales[k] = from.scales[k];
        }
        self.inside(&likelihood, &zero)
    }

    fn rescaled(&self, from: &Parameters, ratio: f64) -> Parameters {
        let (mut to, by) = (from.clone(), ratio.sqrt().recip());
        self.free().scales.iter().for_each(|&k| to.scales[k] *= by);
        to.factors.iter_mut().for_each(|factor| *factor *= by);
        to
    }

    fn inherited(&self, working: &Rc<Working>) -> Result<Option<Parameters>> {
        let Some(start) = self.scout.start().filter(|_| self.scout.is_settled()) else {
            return Ok(None);
        };
        let likelihood = self.models.likelihood(working, Dispersion::Profiled)?;
        self.tied(&likelihood, self.inside(&likelihood, start)?)
            .map(Some)
    }

    fn has_process(&self) -> bool {
        self.models.model.process().is_some()
    }

    fn even_split(&self, working: &Rc<Working>) -> Result<Option<Parameters>> {
        let model = self.models.model;
        if !self.has_process() {
            return Ok(None);
        }
        let likelihood = self.models.likelihood(working, Dispersion::Profiled)?;
        let mut split = likelihood.start();
        for k in self.free().scales {
            if !matches!(
                model.design.spec.terms[model.scales[k].component],
                Term::Effects { .. }
            ) {
                split.scales[k] = 0.0;
            }
        }
        self.inside(&likelihood, &split).map(Some)
    }

    fn snap(&self, from: Point<Parameters>) -> Result<Point<Parameters>> {
        let (solved, shape) = (&from.laplace.mode.solved, from.laplace.shape);
        let likelihood = self.laplace(shape, Rc::clone(solved))?;
        let is_same = |at: &Evaluation| {
            let laplace = at.laplace.as_ref();
            at.parameters == from.parameters
                && laplace.is_some_and(|own| Rc::ptr_eq(own, &from.laplace))
        };
        let at = match self.reached.take().filter(is_same) {
            Some(at) => at,
            None => {
                let known = Dispersion::Known(shape.dispersion);
                let working = self.models.likelihood(solved, known)?;
                working
                    .evaluate(from.parameters)?
                    .with_laplace(from.laplace)
            }
        };
        Ok(point(
            snap(&likelihood, at, &self.free().scales)?,
            from.converged,
        ))
    }

    fn is_tied(&self) -> bool {
        !self
            .scales(|given| matches!(given, Smoothness::Df(_)))
            .is_empty()
    }

    fn tie(&self, working: &Rc<Working>, from: &Parameters) -> Result<(Parameters, f64)> {
        let tied = self.tied(
            &self.models.likelihood(working, Dispersion::Known(1.0))?,
            from.clone(),
        )?;
        let changes = tied
            .scales
            .iter()
            .zip(&from.scales)
            .map(|(a, b)| (a - b).abs() / a.max(*b));
        let change = changes.fold(0.0, f64::max);
        Ok((tied, change))
    }
}
