//! How much the smoothness of each adaptive curve varies: the spread of its waves.
//!
//! An ascent finds the waves at a given spread. The quadratic about them says what spread the data
//! ask for, and the two steps take turns until they agree.

use super::chart::Free;
use super::newton::{ascend, Optimum};
use crate::error::Result;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::waves::Waves;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::components::Variance;
use crate::mixed::model::parameters::Parameters;
use crate::numeric::brent;

/// The first spread is wide, so that a curve that a constant lambda has flattened can rise.
const FIRST_SPREAD: f64 = 3.0;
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
    fn take(&mut self, waves: &Waves, next: &mut Parameters) -> Result<f64> {
        let here = next.shapes[waves.places.end].ln();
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
            next.shapes[waves.places.start..waves.places.end + 2].fill(0.0);
        } else {
            waves.set(spread, next);
        }
        Ok(asked.abs().min(longest))
    }
}

fn settle<'a>(
    likelihood: &Likelihood<'a>,
    mut next: Parameters,
    free: &Free,
    tolerance: f64,
) -> Result<Optimum<'a>> {
    let all: Vec<_> = free.waves(likelihood.model).collect();
    let first = Turns {
        last: None,
        longest: LONGEST_TURN,
    };
    let (mut turns, mut change) = (vec![first; all.len()], LONGEST_TURN);
    for count in 1.. {
        let is_last = change < AGREED || count == MOST_TURNS;
        let within = if is_last { tolerance } else { change * change };
        let enough = |_: &Evaluation, promised: f64| Ok(promised < within);
        let mut found = ascend(likelihood, likelihood.evaluate(next)?, free, &enough)?;
        if is_last {
            found.converged &= change < AGREED;
            return Ok(found);
        }
        (next, change) = (found.at.parameters.clone(), 0.0);
        for ((_, places), turns) in all.iter().zip(&mut turns) {
            if next.shapes[places.end] > 0.0 {
                let waves = Waves::new(&found.at, places.clone())?;
                change = change.max(turns.take(&waves, &mut next)?);
            }
        }
    }
    unreachable!("the last turn returns")
}

/// From a maximum at given spreads to the one over all, if there are adaptive curves.
pub fn adapt<'a>(
    likelihood: &Likelihood<'a>,
    mut best: Optimum<'a>,
    free: &Free,
    tolerance: f64,
) -> Result<Optimum<'a>> {
    let model = likelihood.model;
    if model.is_adapted(&best.at.parameters) {
        best = settle(likelihood, best.at.parameters, free, tolerance)?;
    }
    let (mut woken, balance) = (best.at.parameters.clone(), &likelihood.balance.scales);
    for (component, places) in free.waves(model) {
        if let (Variance::Scales(scales), 0.0) = (&component.variance, woken.shapes[places.end]) {
            woken.shapes[places.end] = FIRST_SPREAD;
            for &k in free.scales.iter().filter(|k| scales.contains(k)) {
                if best.at.derivatives()?.traces.edf[k] < 0.5 * model.scales[k].levels as f64 {
                    woken.scales[k] = woken.scales[k].max(0.02 * balance[k]);
                }
            }
        }
    }
    if woken == best.at.parameters {
        return Ok(best);
    }
    let found = settle(likelihood, woken, free, tolerance)?;
    let gains = model.is_adapted(&found.at.parameters) && found.at.deviance < best.at.deviance;
    Ok(if gains { found } else { best })
}
