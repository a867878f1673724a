//! Scales that a given `df` or GCV ties down, in turn with the parameters that REML estimates.
//!
//! Local steps bring the two into agreement. Only then is the global search made, and if that finds
//! a higher maximum, the steps go on from there.

use super::boundary::snap;
use super::chart::Free;
use super::newton::{ascend, Optimum};
use super::scan::Line;
use super::{maximise, Scout};
use crate::error::Result;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;

const MOST_SWEEPS: usize = 200;
const MOST_LOCAL_SWEEPS: usize = 25;
/// Each maximum may tie the scales where another is higher, and then none is an answer.
const MOST_SEARCHES: usize = 4;
/// Sweeps cannot settle on ascents that keep failing, and each of those takes its longest.
const MOST_FAILURES: usize = 3;
/// Local steps stop short of the top, so only a deviance this much lower is another maximum.
const ANOTHER: f64 = 1e-4;

pub struct Alternation<'a, 'b> {
    pub likelihood: &'b Likelihood<'a>,
    pub tied: &'b [usize],
    pub free: &'b [usize],
    pub by_gcv: bool,
}

impl<'a> Alternation<'a, '_> {
    /// Moves each tied scale, and returns the greatest relative change.
    fn sweep(&self, parameters: &mut Parameters, is_local: bool) -> Result<f64> {
        let (likelihood, mut change) = (self.likelihood, 0.0_f64);
        for &index in self.tied {
            let line = Line {
                likelihood,
                parameters,
                index,
            };
            let scale = match likelihood.model.scales[index].smoothness {
                Smoothness::Df(df) => line.scale_for_df(df)?,
                _ if is_local => line.step_for_gcv()?,
                _ => line.scale_for_gcv()?,
            };
            let old = std::mem::replace(&mut parameters.scales[index], scale);
            change = change.max((scale - old).abs() / scale.max(old).max(f64::MIN_POSITIVE));
        }
        Ok(change)
    }

    pub fn settle(
        &self,
        fresh: Parameters,
        scout: &dyn Scout,
        zero: Option<&Evaluation>,
    ) -> Result<Optimum<'a>> {
        let (likelihood, mut parameters) = (self.likelihood, fresh.clone());
        let free = Free::all(self.free.to_vec());
        let has_rest = !self.free.is_empty() || fresh.has_others();
        // GCV looks along the whole of each line whenever local steps have settled, and at first
        // unless an earlier round has.
        let mut local_sweeps = usize::from(
            self.by_gcv && scout.start().is_some() && (has_rest || self.tied.len() > 1),
        );
        // A scout knows the likelihood only, and must not move what GCV has chosen.
        let scout = if self.by_gcv { &() } else { scout };
        let (mut searches, mut failures) = (0, 0);
        for sweep in 0..MOST_SWEEPS {
            let change = self.sweep(&mut parameters, local_sweeps > 0)?;
            let agrees =
                local_sweeps == 0 && sweep > 0 && change < if self.by_gcv { 1e-4 } else { 1e-7 };
            let goes_on = self.by_gcv && change > 1e-5 && local_sweeps < MOST_LOCAL_SWEEPS;
            local_sweeps = if goes_on { local_sweeps + 1 } else { 0 };

            // While the scales still move, the rest need be no more precise than they are.
            let tolerance = if change > 1e-3 {
                1e-3 * change * change
            } else {
                0.0
            };
            let near = ascend(
                likelihood,
                likelihood.evaluate(parameters)?,
                &free,
                &|_, promised| Ok(promised < tolerance),
            )?;
            if !has_rest && (agrees || self.tied.len() == 1) {
                return Ok(near);
            }
            parameters = near.at.parameters.clone();
            failures += usize::from(!near.converged);
            if !agrees && failures < MOST_FAILURES {
                continue;
            }
            let mut start = fresh.clone();
            self.tied
                .iter()
                .for_each(|&k| start.scales[k] = parameters.scales[k]);
            let found = maximise(likelihood, start, self.free, scout, zero)?;
            if scout.has_stopped() {
                return Ok(found);
            }
            if found.at.deviance > near.at.deviance - ANOTHER {
                let mut at = snap(likelihood, near.at, self.free)?;
                if at.parameters != parameters {
                    parameters = at.parameters;
                    self.sweep(&mut parameters, true)?;
                    at = likelihood.evaluate(parameters)?;
                }
                return Ok(Optimum {
                    at,
                    converged: agrees && near.converged,
                });
            }
            (parameters, failures, searches) = (found.at.parameters, 0, searches + 1);
            if searches == MOST_SEARCHES {
                break;
            }
        }
        self.sweep(&mut parameters, true)?;
        Ok(Optimum {
            at: likelihood.evaluate(parameters)?,
            converged: false,
        })
    }
}
