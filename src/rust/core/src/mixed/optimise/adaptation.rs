//! How much the smoothness of each adaptive curve varies: the spread of its waves.
//!
//! An ascent finds the waves at a given spread. The quadratic about them says what spread the data
//! ask for, and the two steps take turns until they agree.

use super::chart::Free;
use super::newton::{ascend, Optimum};
use crate::error::{Error, Result};
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::waves::Waves;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::WavePlaces;
use crate::numeric::brent;

/// The spreads with which to start: from the plain fit, and from a rough one.
const FIRST_SPREADS: (f64, f64) = (3.0, 10.0);
/// The share of its columns, or else of the rows, that a rough fit takes as degrees of freedom.
const ROUGH: f64 = 0.6;
/// With so little of the response's variance left, the curve is through the data.
const EXACT: f64 = 1e-14;
/// A start is given up once its turns change so little, and it is so far behind in deviance.
const HOPELESS: (f64, f64) = (0.3, 4.0);
/// A smaller one changes lambda by a tenth, and is none. A greater could outrun the precision.
const SPREADS: (f64, f64) = (0.1, 16.0);
/// Changes in its logarithm: the most in a turn, and what counts as none.
const LONGEST_TURN: f64 = 0.8;
const AGREED: f64 = 2e-3;
const MOST_TURNS: usize = 100;

/// The search for one spread, on the log scale.
#[derive(Clone)]
struct Turns {
    /// The last spread, and the change in it that was asked for.
    last: Option<(f64, f64)>,
    /// It halves when the changes reverse, so that turns end even if the quadratics disagree.
    longest: f64,
}

impl Turns {
    /// Gives `next` the spread that the `waves` ask for, and returns the size of that change.
    fn take(
        &mut self,
        (waves, places): (&Waves, &WavePlaces),
        next: &mut Parameters,
    ) -> Result<f64> {
        let here = places.spread(next).ln();
        let (low, high) = (
            here - LONGEST_TURN,
            (here + LONGEST_TURN).min(SPREADS.1.ln()),
        );
        let asked = brent::minimum(|log| Ok(waves.deviance(log.exp())), low, high, 1e-6)? - here;
        let mut reach = 1.0;
        if let Some((before, earlier)) = self.last.replace((here, asked)) {
            // The turns alone converge linearly. A secant through the last two sees where to.
            let secant = (here - before) / (earlier - asked);
            reach = if secant > 0.0 { secant.min(4.0) } else { 2.0 };
            self.longest *= if earlier * asked < 0.0 { 0.5 } else { 1.2 };
        }
        let longest = self.longest.min(LONGEST_TURN);
        let spread = (here + (reach * asked).clamp(-longest, longest))
            .min(high)
            .exp();
        if spread < SPREADS.0 {
            places.reset(next, 0.0);
        } else {
            waves.set(places, spread, next);
        }
        Ok(asked.abs().min(longest))
    }
}

/// Where a stretch of the data has no noise, the likelihood has no bound.
fn is_exact(at: &Evaluation) -> bool {
    at.variance() < EXACT
}

struct Search<'a, 'b> {
    likelihood: &'b Likelihood<'a>,
    free: &'b Free,
    tolerance: f64,
}

impl<'a> Search<'a, '_> {
    /// `None` if it has no hope to beat the deviance of a `rival`, or goes beyond double precision.
    fn settle(&self, start: Parameters, rival: f64) -> Result<Option<Optimum<'a>>> {
        match self.take_turns(start, rival) {
            Err(Error::Numerical(_)) => Ok(None),
            other => other,
        }
    }

    fn take_turns(&self, mut next: Parameters, rival: f64) -> Result<Option<Optimum<'a>>> {
        let (likelihood, first) = (
            self.likelihood,
            Turns {
                last: None,
                longest: LONGEST_TURN,
            },
        );
        let all = self
            .free
            .waves(likelihood.model)
            .map(|places| (places, first.clone()));
        let (mut all, mut change, mut count): (Vec<_>, _, _) = (all.collect(), LONGEST_TURN, 0);
        loop {
            count += 1;
            let is_last = change < AGREED || count == MOST_TURNS;
            let within = if is_last {
                self.tolerance
            } else {
                change * change
            };
            let enough = |at: &Evaluation, promised: f64| Ok(promised < within || is_exact(at));
            let mut found = ascend(likelihood, likelihood.evaluate(next)?, self.free, &enough)?;
            if is_last || is_exact(&found.at) {
                found.converged &= count < MOST_TURNS;
                return Ok(Some(found));
            }
            if change < HOPELESS.0 && found.at.deviance > rival + HOPELESS.1 {
                return Ok(None);
            }
            (next, change) = (found.at.parameters.clone(), 0.0);
            for (places, turns) in &mut all {
                if places.spread(&next) > 0.0 {
                    let waves = Waves::new(&found.at, places)?;
                    change = change.max(turns.take((&waves, places), &mut next)?);
                }
            }
        }
    }

    /// Replaces the `best` if the search from `start` beats it.
    fn attempt(
        &self,
        start: Parameters,
        places: &WavePlaces,
        best: &mut Optimum<'a>,
    ) -> Result<()> {
        let is_better = |found: &Optimum| {
            places.spread(&found.at.parameters) > 0.0 && found.at.deviance < best.at.deviance
        };
        if let Some(found) = self.settle(start, best.at.deviance)?.filter(is_better) {
            *best = found;
        }
        Ok(())
    }

    /// Raises the scales of a curve until it follows all that its knots can, a narrow peak included.
    fn roughened(&self, mut start: Parameters, places: &WavePlaces) -> Result<Parameters> {
        let (likelihood, model) = (self.likelihood, self.likelihood.model);
        let own = || {
            places
                .scales
                .clone()
                .filter(|k| self.free.scales.contains(k))
        };
        let columns = own().map(|k| model.scales[k].columns.len()).sum::<usize>();
        for power in 0..8 {
            own()
                .for_each(|k| start.scales[k] = 5.0_f64.powi(power) * likelihood.balance.scales[k]);
            let traces = likelihood.evaluate(start.clone())?.traces()?;
            if own().map(|k| traces.edf[k]).sum::<f64>() >= ROUGH * columns as f64
                || traces.total_edf >= ROUGH * model.nrows() as f64
            {
                break;
            }
        }
        Ok(start)
    }
}

/// From a maximum at given spreads to the one over all. Each curve that is still constant is tried
/// in turn, from where it is and from a rough fit.
pub fn adapt<'a>(
    likelihood: &Likelihood<'a>,
    mut best: Optimum<'a>,
    free: &Free,
    tolerance: f64,
) -> Result<Optimum<'a>> {
    let search = Search {
        likelihood,
        free,
        tolerance,
    };
    if likelihood.model.is_adapted(&best.at.parameters) {
        best = search
            .settle(best.at.parameters.clone(), f64::INFINITY)?
            .unwrap_or(best);
    }
    for places in free.waves(likelihood.model) {
        let mut start = best.at.parameters.clone();
        if places.spread(&start) > 0.0 || is_exact(&best.at) {
            continue;
        }
        let mut rough = search.roughened(start.clone(), &places)?;
        places.reset(&mut start, FIRST_SPREADS.0);
        places.reset(&mut rough, FIRST_SPREADS.1);
        search.attempt(start, &places, &mut best)?;
        search.attempt(rough, &places, &mut best)?;
    }
    Ok(best)
}
