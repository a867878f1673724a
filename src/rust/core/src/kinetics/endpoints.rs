//! The figures that summarise the course of an output under the equation alone.
//!
//! A disappearance time is that of the output's own species, from their initial amounts or else
//! from a pulse, with nothing formed from other species: `log(2) / k` for a metabolite.

use super::problem::{Output, Problem};
use super::solution::Regimen;
use super::surface::unless_overflow;
use crate::error::Result;
use crate::numeric::brent::root;
use nalgebra::{DMatrix, DVector};

/// The ratio of neighbouring times in a search.
const GROWTH: f64 = 1.4;
/// How many times the span of the data a search covers. A varying matrix is costly to follow.
const HORIZON: [f64; 2] = [1e10, 300.0];

#[derive(Clone, Copy)]
pub enum Endpoint {
    /// The time until this share is left.
    Disappearance(f64),
    Area,
    Peak,
    PeakTime,
    FormationFraction,
}

pub struct Course<'a> {
    pub problem: &'a Problem<'a>,
    pub output: &'a Output,
    pub origin: f64,
    pub span: f64,
    pub regimen: &'a Regimen,
}

impl Course<'_> {
    /// NaN where there is no such thing.
    pub fn endpoint(&self, which: Endpoint, values: &[f64], amounts: &[f64]) -> Result<f64> {
        let found = match which {
            Endpoint::Disappearance(share) => self.disappearance(values, amounts, share),
            Endpoint::Area => self.area(values, amounts),
            Endpoint::Peak => self
                .peak(values, amounts)
                .map(|peak| peak.1 * self.output.scale(values)),
            Endpoint::PeakTime => self.peak(values, amounts).map(|peak| peak.0 - self.origin),
            Endpoint::FormationFraction => self.formation(values),
        };
        Ok(unless_overflow(found)?.unwrap_or(f64::NAN))
    }

    fn matrix(&self, values: &[f64], time: f64) -> Result<DMatrix<f64>> {
        self.problem
            .dynamics
            .matrix(&values[..self.problem.matrix_rates], time)
    }

    /// The wait at which a search begins, and the one at which it ends.
    fn waits(&self, values: &[f64]) -> Result<[f64; 2]> {
        let fastest = self.matrix(values, self.origin + 0.01 * self.span)?.amax();
        let horizon = HORIZON[usize::from(self.problem.dynamics.is_varying())];
        Ok([0.01 * self.span.min(1.0 / fastest), horizon * self.span])
    }

    fn state_at(
        &self,
        values: &[f64],
        start: (f64, &[f64]),
        regimen: &Regimen,
        time: f64,
    ) -> Result<Vec<f64>> {
        let mut found = Vec::new();
        self.problem
            .solve(values, start, regimen, &[time], |_, state| {
                found = state.to_vec()
            })?;
        Ok(found)
    }

    fn disappearance(&self, values: &[f64], amounts: &[f64], share: f64) -> Result<f64> {
        let own = |state: usize| f64::from(self.output.vector[state] != 0.0);
        let mut pulse = self.regimen.total(amounts);
        pulse
            .iter_mut()
            .enumerate()
            .for_each(|(state, amount)| *amount *= own(state));
        if self.output.vector.iter().filter(|h| **h != 0.0).count() == 1 {
            pulse = (0..amounts.len()).map(own).collect();
        }
        let (whole, none) = (self.output.seen(&pulse), Regimen::default());
        if whole == 0.0 {
            return Ok(f64::NAN);
        }
        let ([mut wait, longest], mut before) = (self.waits(values)?, 0.0);
        while wait < longest {
            let start = (self.origin + before, &pulse[..]);
            let after = |wait: f64| self.state_at(values, start, &none, self.origin + wait);
            let next = after(wait)?;
            if self.output.seen(&next) / whole <= share {
                let excess = |wait: f64| Ok(self.output.seen(&after(wait)?) / whole - share);
                return root(excess, before, wait, 1e-14 * wait);
            }
            (pulse, before, wait) = (next, wait, 2.0 * wait);
        }
        Ok(f64::INFINITY)
    }

    /// `-h'M^-1` times all that is given, over the states that lie between the two.
    fn area(&self, values: &[f64], amounts: &[f64]) -> Result<f64> {
        if self.problem.dynamics.is_varying() {
            return Ok(f64::NAN);
        }
        let m = self.matrix(values, self.origin)?;
        let given = DVector::from(self.regimen.total(amounts));
        let (upstream, reached) = (
            linked(&m.transpose(), &self.output.vector),
            linked(&m, &given),
        );
        let states: Vec<usize> = (0..given.len())
            .filter(|&i| upstream[i] && reached[i])
            .collect();
        if states.is_empty() {
            return Ok(0.0);
        }
        let m = m.select_rows(&states).select_columns(&states);
        let slowest = m
            .complex_eigenvalues()
            .iter()
            .fold(f64::MIN, |most, root| root.re.max(most));
        let decays = slowest < -1e-14 * m.amax();
        let integral = m
            .lu()
            .solve(&-given.select_rows(&states))
            .filter(|_| decays);
        let h = self.output.vector.select_rows(&states);
        Ok(integral.map_or(f64::INFINITY, |x| h.dot(&x) * self.output.scale(values)))
    }

    /// The time and the height of the highest point: at a jump, or where the slope is zero.
    fn peak(&self, values: &[f64], amounts: &[f64]) -> Result<(f64, f64)> {
        let (size, [first, longest]) = (amounts.len(), self.waits(values)?);
        let varying = self.problem.dynamics.is_varying();
        let mut times = Vec::new();
        for from in [self.origin].into_iter().chain(self.regimen.times()) {
            let end = self.regimen.next_after(from);
            let (mut wait, reach) = (first, if varying { 4.0 * self.span } else { longest });
            times.push(from);
            while wait < reach && from + wait < end {
                times.push(from + wait);
                wait *= GROWTH;
            }
            // Just before the next jump.
            times.extend(end.is_finite().then_some(end - 1e-9 * (end - from)));
        }
        times.sort_by(f64::total_cmp);
        times.dedup();
        let (start, mut states) = ((self.origin, amounts), Vec::new());
        self.problem
            .solve(values, start, self.regimen, &times, |_, state| {
                states.push(state.to_vec())
            })?;
        let slope = |time: f64, state: &[f64]| {
            let mut change =
                self.matrix(values, time)? * DVector::from_column_slice(&state[..size]);
            self.regimen
                .sources
                .iter()
                .zip(&state[size..])
                .for_each(|(&into, rate)| change[into] += rate);
            Ok(self.output.seen(change.as_slice()))
        };
        let heights: Vec<f64> = states.iter().map(|state| self.output.seen(state)).collect();
        let top = heights
            .iter()
            .fold(f64::MIN, |most, height| height.max(most));
        if heights[times.len() - 1] >= top - 1e-7 * top.abs() {
            return Ok((f64::NAN, f64::NAN));
        }
        let mut best = (f64::NAN, f64::MIN);
        for k in (0..times.len() - 1)
            .filter(|&k| heights[k].max(heights[k + 1]) >= top - 0.2 * top.abs())
        {
            let (mut own, [from, to]) = ((times[k], heights[k]), [times[k], times[k + 1]]);
            let smooth = self.regimen.next_after(from) > to;
            if smooth
                && heights[k + 1] != 0.0
                && slope(from, &states[k])? > 0.0
                && slope(to, &states[k + 1])? < 0.0
            {
                let at = |time: f64| self.state_at(values, start, self.regimen, time);
                let time = root(
                    |time| slope(time, &at(time)?),
                    from,
                    to,
                    1e-14 * (to - from + to.abs()),
                )?;
                own = (time, self.output.seen(&at(time)?));
            }
            best = if own.1 > best.1 { own } else { best };
        }
        Ok(best)
    }

    /// The share of its one precursor's loss that forms the output's species, if some goes elsewhere
    /// and none comes back.
    fn formation(&self, values: &[f64]) -> Result<f64> {
        let (m, h) = (
            self.matrix(values, self.origin + self.span)?,
            &self.output.vector,
        );
        let own = |state: &usize| h[*state] != 0.0;
        let formed = |from: usize| {
            (0..h.len())
                .filter(own)
                .map(|to| m[(to, from)])
                .sum::<f64>()
        };
        let precursors: Vec<usize> = (0..h.len())
            .filter(|j| !own(j) && formed(*j) > 0.0)
            .collect();
        Ok(match precursors[..] {
            [one]
                if !linked(&m, h)[one] && m[(one, one)] < 0.0 && formed(one) != -m[(one, one)] =>
            {
                formed(one) / -m[(one, one)]
            }
            _ => f64::NAN,
        })
    }
}

/// The states that `m` leads to from those where `from` is not zero, themselves included.
fn linked(m: &DMatrix<f64>, from: &DVector<f64>) -> Vec<bool> {
    let size = from.len();
    (0..size).fold(
        from.iter().map(|v| *v != 0.0).collect(),
        |reached: Vec<bool>, _| {
            (0..size)
                .map(|i| reached[i] || (0..size).any(|j| reached[j] && m[(i, j)] != 0.0))
                .collect()
        },
    )
}
