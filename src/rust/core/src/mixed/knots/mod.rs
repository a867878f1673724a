//! Default knots: a few that stand in for one at every x.
//!
//! A fit on provisional knots leaves partial residuals, in which the smoother finds each curve's
//! lambda at any resolution. That says where knots are needed, and where to start. The caller
//! builds the model again, round after round, until a fit has all the knots that it needs.

mod detail;
mod pilot;
mod spots;
mod term;
mod verdict;

pub use detail::unresolved_detail;

use super::design::rows::Rows;
use super::design::spec::{CurveTerm, Smoothness, Spec, Term};
use super::likelihood::evaluation::Evaluation;
use super::likelihood::Likelihood;
use super::model::components::Variance;
use super::model::parameters::Parameters;
use super::optimise::{nearby_maximum, Scout};
use crate::error::Result;
use crate::linalg::vector::add_multiple;
use crate::numeric::runtime;
use crate::numeric::sort::{extremes, sort, Sorted};
use crate::process::Operator;
use crate::search::{Dip, Outline};
use crate::spline::knots::{refine, Placement};
use pilot::{pilot, smooth};
use std::cell::RefCell;
use term::{OpenTerm, Residuals};

/// A pilot's maximum is followed up if it comes this near the best deviance.
const NEAR: f64 = 2.0;
/// One whose log lambda is closer than this to the model's own is the same maximum.
const SAME: f64 = 2.0;
/// Knots whose intervals have less risk than this give a better lambda than a pilot does.
const RESOLVED: f64 = 0.01;

/// The gain in deviance for each row from which unfitted detail misleads the other terms.
const UNFITTED: f64 = 0.05;

/// Below this a second thread costs more than it saves.
const THREADED_ROWS: usize = 2000;

/// An open curve, one of its scales, and what the pilot found for that.
type Piloted = (usize, usize, Outline);

/// A curve whose knots stand in for one at every x.
pub struct OpenCurve<'a> {
    pub index: usize,
    pub order: usize,
    pub operator: Option<Operator>,
    /// If so, the knots span one period.
    pub periodic: bool,
    pub knots: &'a [f64],
}

/// What earlier rounds have established about the start.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Open,
    /// The pilots saw good partial residuals and no other maximum, and need not look again.
    Scouted,
    /// It is at the global maximum, but for the change of knots.
    Settled,
}

/// The knots of each open curve for the next round, and where to start it.
pub struct Verdict {
    pub knots: Vec<Vec<f64>>,
    pub start: Parameters,
    pub stage: Stage,
}

pub struct Round<'a> {
    curves: Vec<(OpenCurve<'a>, Sorted)>,
    spec: &'a Spec<'a>,
    /// The first round has none, and its knots were chosen blindly.
    start: Option<Parameters>,
    stage: Stage,
    verdict: RefCell<Option<Verdict>>,
}

impl<'a> Round<'a> {
    pub fn new(
        spec: &'a Spec<'a>,
        curves: Vec<OpenCurve<'a>>,
        (start, stage): (Option<Parameters>, Stage),
    ) -> Result<Self> {
        let with_order = |curve: OpenCurve<'a>| {
            let x = spec.frame.variables[spec.curves[curve.index].1];
            let (low, high) = extremes(curve.knots);
            let sorted = match curve.periodic {
                true => sort(
                    &x.iter()
                        .map(|x| low + (x - low).rem_euclid(high - low))
                        .collect::<Vec<_>>(),
                ),
                false => sort(x),
            };
            Ok((curve, sorted?))
        };
        Ok(Self {
            curves: curves.into_iter().map(with_order).collect::<Result<_>>()?,
            spec,
            start,
            stage,
            verdict: RefCell::new(None),
        })
    }

    fn terms(&self, at: &Evaluation, curve: &OpenCurve) -> Vec<OpenTerm<'a>> {
        let all = self.spec.terms.iter().zip(&at.model.components).enumerate();
        let own = all.filter_map(
            |(index, (term, component))| match (term, &component.variance) {
                (
                    Term::Curve(CurveTerm {
                        curve: own,
                        group,
                        by,
                        adaptation,
                        ..
                    }),
                    Variance::Scales(scales),
                ) if *own == curve.index => Some(OpenTerm {
                    component: index,
                    scales: scales.clone(),
                    levels: group.map(|group| self.spec.frame.groups[group]),
                    level_count: component.levels,
                    by: by.map(|by| self.spec.frame.variables[by]),
                    local: adaptation.as_ref().and_then(|adaptation| {
                        let x = self.spec.frame.variables[self.spec.curves[*own].1];
                        adaptation.scales(&at.parameters.shapes[component.shapes.clone()], x)
                    }),
                }),
                _ => None,
            },
        );
        own.collect()
    }

    fn placements(
        &self,
        at: &Evaluation,
        residuals: &Residuals,
        scales: &[f64],
    ) -> Vec<Placement<'_>> {
        // A given `df` moves lambda to make up for what the knots lack, and the likelihood has a
        // slope there. That adds an error of the first order.
        let margins = at.model.scales.iter().map(|scale| match scale.smoothness {
            Smoothness::Df(_) => 4.0,
            _ => 1.0,
        });
        let scales: &Vec<f64> = &margins
            .zip(scales)
            .map(|(margin, scale)| margin * scale)
            .collect();
        let all = self.curves.iter().map(|(curve, sorted)| Placement {
            x: &sorted.values,
            order: curve.order,
            longest: curve
                .operator
                .as_ref()
                .map_or(f64::INFINITY, |operator| 2.0 / operator.rate()),
            demands: self
                .terms(at, curve)
                .iter()
                .map(|term| term.demand(sorted, residuals, scales))
                .collect(),
            knots: curve.knots.to_vec(),
        });
        all.collect()
    }

    fn stop(&self, placements: Vec<Placement>, start: Parameters, stage: Stage) {
        let knots = placements
            .into_iter()
            .map(|placement| placement.knots)
            .collect();
        self.verdict.replace(Some(Verdict {
            knots,
            start,
            stage,
        }));
    }

    /// For each estimated scale of an open curve. `taken` has, for each component, fitted values that
    /// were taken from the response beforehand, and is given those that its pilot would add.
    fn pilots(
        &self,
        at: &Evaluation,
        residuals: &Residuals,
        taken: &mut [Vec<f64>],
    ) -> Result<Vec<Piloted>> {
        let (model, effects, derivatives) = (at.model, at.effects(), at.derivatives()?);
        let (traces, scales, spread) = (
            &derivatives.traces,
            &at.parameters.scales,
            at.response.scaling.spread,
        );
        let (variance, contrasts, mut tasks) = (at.variance(), at.contrasts, Vec::new());
        for (place, (curve, _)) in self.curves.iter().enumerate() {
            let estimated = |term: &OpenTerm| {
                model.scales[term.scales.start].smoothness == Smoothness::Estimated
                    && term.local.is_none()
            };
            let terms = self.terms(at, curve).into_iter().filter(estimated);
            tasks.extend(
                terms.map(|term| (place, std::mem::take(&mut taken[term.component]), term)),
            );
        }
        // Without the fixed effects, whose features would be folded into the basis.
        let random = [
            &effects[..model.first_fixed()],
            &vec![0.0; model.fixed.rank() + 1],
        ]
        .concat();
        let (raw, curves) = (model.map.times(&random), &self.curves);
        let fly = |(place, mut taken, term): (usize, Vec<f64>, OpenTerm<'a>)| {
            let ((curve, sorted), mut own) = (&curves[place], vec![0.0; model.nrows()]);
            Rows::plain(model.design)
                .only_basis(model.components[term.component].raw_start)
                .times(&raw, &mut own)?;
            let mut whole = own.clone();
            add_multiple(&mut whole, spread.recip(), &taken);
            let absorbed = term.absorbed(traces, (curve.order, own.len()));
            let levels = term.points(sorted, residuals, &whole, absorbed);
            let lambdas: Vec<f64> = scales[term.scales.clone()]
                .iter()
                .map(|scale| scale.powi(-2))
                .collect();
            let process = (curve.order, curve.operator.as_ref());
            let outlines = pilot(&levels, process, &lambdas, variance)?;
            let is_plain = term.by.is_none() && term.level_count == 1;
            let large = |dip: &&Dip| {
                is_plain
                    && dip.lambda > 0.0
                    && (dip.value < -UNFITTED * contrasts || !taken.is_empty())
            };
            if let Some(dip) = outlines[0].dips.first().filter(large) {
                taken.resize(own.len(), 0.0);
                for (&row, value) in sorted
                    .order
                    .iter()
                    .zip(smooth(&levels[0], process, dip.lambda)?)
                {
                    taken[row as usize] = (value - own[row as usize]) * spread;
                }
            }
            Ok((place, taken, term, outlines))
        };
        let flown = match model.nrows() < THREADED_ROWS {
            true => tasks.into_iter().map(fly).collect(),
            false => runtime::map(tasks, fly)?,
        };
        let mut found = Vec::new();
        for one in flown {
            let (place, values, term, outlines) = one?;
            taken[term.component] = values;
            found.extend(
                term.scales
                    .zip(outlines)
                    .map(|(scale, outline)| (place, scale, outline)),
            );
        }
        Ok(found)
    }

    /// Much unfitted detail misleads every other term, and through them the pilot. So it is taken
    /// from the response, and both are estimated again, which on few knots is cheap.
    fn backfit(
        &self,
        at: &Evaluation,
        mut taken: Vec<Vec<f64>>,
        mut start: Parameters,
    ) -> Result<Parameters> {
        for _ in 0..2 {
            let mut y = at.response.values().to_vec();
            taken
                .iter()
                .for_each(|values| add_multiple(&mut y, -1.0, values));
            let likelihood = Likelihood::reweighted(at.model, at.response.weights(), &y)?;
            let rest = nearby_maximum(&likelihood, at.parameters.clone())?;
            let (piloted, residuals) = (
                start.scales.clone(),
                Residuals::new(&rest, &rest.effects())?,
            );
            start = rest.parameters.clone();
            for (_, index, outline) in self.pilots(&rest, &residuals, &mut taken)? {
                let best = outline.dips.first().filter(|dip| dip.lambda > 0.0);
                start.scales[index] = best.map_or(piloted[index], |dip| {
                    scale_of(dip.lambda, 0.0).max(1e-3 * piloted[index])
                });
            }
        }
        Ok(start)
    }
}

/// Interpolation is approached from the `present` scale, round by round.
fn scale_of(lambda: f64, present: f64) -> f64 {
    if lambda > 0.0 {
        lambda.sqrt().recip()
    } else {
        1e4 * present
    }
}

impl Scout for Round<'_> {
    fn start(&self) -> Option<&Parameters> {
        self.start.as_ref()
    }

    /// Far below the error that the knots are allowed.
    fn tolerance(&self) -> f64 {
        if self.curves.is_empty() {
            0.0
        } else {
            1e-6
        }
    }

    fn is_eager(&self) -> bool {
        !self.curves.is_empty() && self.stage == Stage::Open
    }

    fn is_settled(&self) -> bool {
        self.stage == Stage::Settled
    }

    fn covers(&self, component: usize) -> bool {
        let is_open = |index: usize| {
            self.curves
                .iter()
                .any(|(curve, _)| curve.index == index && !curve.periodic)
        };
        matches!(&self.spec.terms[component], Term::Curve(term) if is_open(term.curve))
    }

    fn propose(&self, at: &Evaluation, best: f64) -> Result<Vec<Parameters>> {
        if self.has_stopped() || self.curves.is_empty() {
            return Ok(Vec::new());
        }
        let (effects, present) = (at.effects(), &at.parameters);
        let residuals = Residuals::new(at, &effects)?;
        let is_best = at.deviance <= best;
        let mut placements = self.placements(at, &residuals, &present.scales);
        let blind =
            |placement: &Placement| is_best && self.start.is_none() && placement.worst() > RESOLVED;
        let blind: Vec<bool> = placements.iter().map(blind).collect();

        // `next` takes each pilot's word, and `roughest` makes room for all that is to be tried.
        let (mut next, mut roughest, mut starts) =
            (present.clone(), present.scales.clone(), Vec::new());
        let mut unfitted = 0.0;
        let mut taken = vec![Vec::new(); at.model.components.len()];
        let (mut crowd, derivatives) = (present.clone(), at.derivatives()?);
        let (mut together, mut shoulders) = (present.clone(), 0);
        for (place, index, Outline { dips, shoulder }) in self.pilots(at, &residuals, &mut taken)? {
            let (own, crowded) = (present.scales[index], at.model.scales[index].crowded);
            let fading = derivatives.traces.edf[index] < at.model.scales[index].levels as f64
                && derivatives.gradient[index] >= 0.0;
            unfitted -= dips.first().map_or(0.0, |dip| dip.value);
            let before = starts.len();
            for (rank, dip) in dips.iter().enumerate() {
                let scale = scale_of(dip.lambda, own).max(1e-3 * own);
                let same = 2.0 * (scale / own).ln().abs() < SAME || (fading && scale < own);
                let behind = at.deviance + dip.value - best;
                if rank == 0 && (blind[place] || (!same && behind < -NEAR)) {
                    (next.scales[index], roughest[index]) =
                        (scale, if blind[place] { scale } else { scale.max(own) });
                }
                if !same && behind < if crowded { 0.0 } else { NEAR } {
                    roughest[index] = roughest[index].max(scale);
                    match crowded {
                        true if rank == 0 => crowd.scales[index] = scale,
                        true => (),
                        false => starts.push(present.with_scale(index, scale)),
                    }
                }
            }
            // The other terms stand still for a pilot. When they move, a shoulder can be a peak.
            let is_new = !crowded && starts.len() == before;
            if let Some(dip) = shoulder.filter(|dip| is_new && at.deviance + dip.value < best) {
                let scale = scale_of(dip.lambda, own);
                (roughest[index], together.scales[index]) = (roughest[index].max(scale), scale);
                starts.push(present.with_scale(index, scale));
                shoulders += 1;
            }
        }
        starts.extend((shoulders > 1).then_some(together));
        starts.extend((crowd != *present).then_some(crowd));
        if !is_best && starts.is_empty() {
            return Ok(starts);
        }
        if is_best && taken.iter().any(|values| !values.is_empty()) {
            next = self.backfit(at, taken, next)?;
            roughest.clone_from(&next.scales);
        }
        if roughest != present.scales {
            placements = self.placements(at, &residuals, &roughest);
        }
        if refine(&mut placements)? {
            let scouted = is_best && starts.is_empty() && unfitted < 0.2 * UNFITTED * at.contrasts;
            self.stop(
                placements,
                next,
                if scouted { Stage::Scouted } else { Stage::Open },
            );
        }
        Ok(starts)
    }

    fn has_stopped(&self) -> bool {
        self.verdict.borrow().is_some()
    }
}
