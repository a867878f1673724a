//! Whether the estimates of a round have knots enough.

use super::spots::spot_knots;
use super::term::Residuals;
use super::{Round, Stage, Verdict};
use crate::error::Result;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::optimise::Scout;
use crate::spline::knots::{refine, Placement};

impl Round<'_> {
    /// What the next round needs, if the search has been stopped for that.
    pub fn early_verdict(&self) -> Option<Verdict> {
        self.verdict.take()
    }

    /// What the next round needs, unless the estimates `at` have knots enough.
    pub fn verdict(&self, at: &Evaluation) -> Result<Option<Verdict>> {
        if !self.has_stopped() && !self.curves.is_empty() {
            let residuals = Residuals::new(at, &at.effects())?;
            let mut placements = self.placements(at, &residuals, &at.parameters.scales);
            for (placement, (curve, sorted)) in placements.iter_mut().zip(&self.curves) {
                for (demand, term) in placement.demands.iter_mut().zip(self.terms(at, curve)) {
                    demand.fitted = Some(term.fitted(at, sorted, &residuals, curve.order)?);
                }
            }
            let (refined, mut start) = (refine(&mut placements)?, at.parameters.clone());
            if self.add_spots(at, &residuals, &mut placements, &mut start) || refined {
                self.stop(placements, start, Stage::Open);
            }
        }
        Ok(self.verdict.take())
    }

    /// Gives adaptive curves knots where runs of residuals show a peak, and has the next round
    /// `start` its search for their smoothness afresh. True if there were any.
    fn add_spots(
        &self,
        at: &Evaluation,
        residuals: &Residuals,
        placements: &mut [Placement],
        start: &mut Parameters,
    ) -> bool {
        let mut found = false;
        for places in at.model.waves() {
            for (placement, (curve, sorted)) in placements.iter_mut().zip(&self.curves) {
                let terms = self.terms(at, curve);
                let Some(term) = terms.iter().find(|term| term.component == places.component)
                else {
                    continue;
                };
                let levels = term.points(sorted, residuals, &vec![0.0; at.model.nrows()], 0.0);
                let more = spot_knots(&levels, &placement.knots);
                if !more.is_empty() {
                    placement.knots.extend(more);
                    placement.knots.sort_by(f64::total_cmp);
                    places.reset(start, 0.0);
                    found = true;
                }
            }
        }
        found
    }
}
