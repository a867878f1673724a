//! The posterior of one variance ratio, as three weighted values to average a fit over.
//!
//! With t the log of the ratio, the restricted likelihood has the log determinant
//! `L(t) = sum log(1 + mu e^t)`, whose slope is the term's effective degrees of freedom. So a prior
//! that is flat in those has the density `L''(t)`, and likelihoods on a grid of t are all that the
//! posterior needs. It is then replaced by its Gauss rule, which keeps five moments. The cost is
//! 10 to 25 evaluations of the likelihood.

use super::Objective;
use crate::error::Result;
use crate::linalg::dense::Eigen;
use nalgebra::DMatrix;

/// A posterior this narrow in t changes an interval by well under one per cent.
const SHARP: f64 = 0.1;
/// The share of the posterior that may lie beyond each end of the grid.
const NEGLIGIBLE: f64 = 1e-4;
const MAX_GRID: usize = 200;

/// The quantity in which the prior is flat.
#[derive(Clone, Copy, PartialEq)]
pub enum Flatness {
    DegreesOfFreedom,
    /// Flat in a small variance and in the log of a large one. For the effects of a few levels
    /// this gives the spread of Student's t, where the other prior would add nothing.
    LogDeterminant,
}

/// The parts of minus twice the restricted log-likelihood, up to constants.
#[derive(Clone, Copy)]
pub struct DevianceParts {
    pub log_determinant: f64,
    pub deviance: f64,
}

pub struct Axis<'a> {
    /// The likelihood at some values of t; it is best given `batch` at a time.
    pub profile: &'a dyn Fn(&[f64]) -> Result<Vec<DevianceParts>>,
    pub batch: usize,
    /// The estimate of t, which is infinite on a boundary.
    pub estimate: f64,
    /// Where to start if it is.
    pub inside: f64,
    /// The greatest t that can be evaluated.
    pub top: f64,
    pub contrasts: f64,
    pub prior: Flatness,
}

/// An inner point of the grid.
struct GridPoint {
    t: f64,
    edf: f64,
    /// The quantity in which the prior is flat.
    position: f64,
    likelihood: f64,
    mass: f64,
}

impl Axis<'_> {
    fn cells(&self, first: f64, step: f64, samples: &[DevianceParts]) -> Vec<GridPoint> {
        let inner = &samples[1..samples.len() - 1];
        let best = inner.iter().map(|s| s.deviance).fold(f64::MAX, f64::min);
        let cell = |(index, three): (usize, &[DevianceParts])| {
            let [down, here, up] = [0, 1, 2].map(|i| three[i].log_determinant);
            let edf = (0.5 * (up - down) / step).max(f64::MIN_POSITIVE);
            let (position, width) = match self.prior {
                Flatness::DegreesOfFreedom => (edf, ((up - here) - (here - down)) / step),
                Flatness::LogDeterminant => (here, edf * step),
            };
            let likelihood = (0.5 * (best - three[1].deviance)).exp();
            GridPoint {
                t: first + (index + 1) as f64 * step,
                edf,
                position,
                likelihood,
                mass: likelihood * width.max(0.0),
            }
        };
        samples.windows(3).enumerate().map(cell).collect()
    }

    /// The posterior on a grid whose step is at most one standard deviation; empty if it is sharp.
    fn grid(&self) -> Result<Vec<GridPoint>> {
        let interior = self.estimate.is_finite();
        let centre = if interior { self.estimate } else { self.inside }.min(self.top - 1.0);
        let around = |step: f64| (self.profile)(&[centre - step, centre, centre + step]);
        let (mut step, mut samples) = (1.0, around(1.0)?);
        let bend = samples[0].deviance - 2.0 * samples[1].deviance + samples[2].deviance;
        if interior && bend > 2.0 {
            step = (2.0 / bend).sqrt();
            if step < SHARP {
                return Ok(Vec::new());
            }
            samples = around(step)?;
        }
        let mut first = centre - step;
        loop {
            let cells = self.cells(first, step, &samples);
            let (low, high) = (&cells[0], &cells[cells.len() - 1]);
            // Roughly what lies beyond each end.
            let below = low.likelihood * low.edf;
            let open = f64::from(high.t + step < self.top);
            let above = open * high.likelihood * (high.edf + 1.0).min(self.contrasts - high.edf);
            let total: f64 = cells.iter().map(|cell| cell.mass).sum();
            if below.max(above) <= NEGLIGIBLE * total || samples.len() >= MAX_GRID {
                return Ok(cells);
            }
            let start = if below > above {
                first -= self.batch as f64 * step;
                first
            } else {
                high.t + 2.0 * step
            };
            let points: Vec<f64> = (0..self.batch).map(|i| start + i as f64 * step).collect();
            let at = if below > above { 0 } else { samples.len() };
            samples.splice(at..at, (self.profile)(&points)?);
        }
    }

    /// Pairs of t and weight, or none if the estimate alone will do.
    pub fn nodes(&self) -> Result<Vec<(f64, f64)>> {
        let cells = self.grid()?;
        // Degrees of freedom are close to a power of the variance.
        let straight = |position: f64| match self.prior {
            Flatness::DegreesOfFreedom => position.max(f64::MIN_POSITIVE).ln(),
            Flatness::LogDeterminant => position,
        };
        let locate = |position: f64| {
            let next = cells.iter().position(|cell| cell.position >= position);
            let next = next.unwrap_or(cells.len() - 1).max(1);
            let (a, b) = (&cells[next - 1], &cells[next]);
            let from = straight(a.position);
            let share = (straight(position) - from) / (straight(b.position) - from);
            a.t + (b.t - a.t) * if share > 0.0 { share.min(1.0) } else { 0.0 }
        };
        let rule = gauss_rule(&cells).into_iter().flatten();
        Ok(rule.map(|(at, weight)| (locate(at), weight)).collect())
    }
}

/// Three positions and weights, from the recurrence of the orthonormal polynomials (Golub and
/// Welsch 1969). `None` if the mass is all in fewer cells.
fn gauss_rule(cells: &[GridPoint]) -> Option<[(f64, f64); 3]> {
    let total: f64 = cells.iter().map(|cell| cell.mass).sum();
    let mean = cells.iter().map(|c| c.mass * c.position).sum::<f64>() / total;
    let mut current: Vec<f64> = cells.iter().map(|c| (c.mass / total).sqrt()).collect();
    let (mut previous, mut link) = (vec![0.0; cells.len()], 0.0);
    let mut jacobi = DMatrix::zeros(3, 3);
    for degree in 0..3 {
        let centred = || cells.iter().map(|cell| cell.position - mean).zip(&current);
        let middle: f64 = centred().map(|(x, p)| x * p * p).sum();
        jacobi[(degree, degree)] = middle;
        if degree < 2 {
            for (older, (x, p)) in previous.iter_mut().zip(centred()) {
                *older = (x - middle) * p - link * *older;
            }
            link = previous.iter().map(|p| p * p).sum::<f64>().sqrt();
            previous.iter_mut().for_each(|p| *p /= link);
            std::mem::swap(&mut previous, &mut current);
            (jacobi[(degree + 1, degree)], jacobi[(degree, degree + 1)]) = (link, link);
        }
    }
    let eigen = Eigen::of(&jacobi).ok().filter(|_| cells.len() >= 3)?;
    Some([0, 1, 2].map(|j| (mean + eigen.values[j], eigen.vectors[(0, j)].powi(2))))
}

/// Pairs of lambda and weight for a state-space model whose lambda was estimated as `lambda`.
pub fn over_lambda(objective: &dyn Objective, lambda: f64) -> Result<Vec<(f64, f64)>> {
    let profile = |points: &[f64]| {
        let lambdas: Vec<f64> = points.iter().map(|t| (-t).exp()).collect();
        let samples = objective
            .evaluate(&lambdas)?
            .into_iter()
            .map(|at| DevianceParts {
                log_determinant: at.log_determinant,
                deviance: -2.0 * at.restricted(),
            });
        Ok(samples.collect())
    };
    let (least, greatest) = objective.lambda_range();
    let axis = Axis {
        profile: &profile,
        batch: 4,
        estimate: -lambda.ln(),
        inside: -(if lambda > 0.0 {
            1e-5 * greatest
        } else {
            1e3 * least
        })
        .ln(),
        top: 10.0 - least.ln(),
        contrasts: objective.evaluate(&[lambda])?[0].contrasts as f64,
        prior: Flatness::DegreesOfFreedom,
    };
    let nodes = axis.nodes()?.into_iter();
    Ok(nodes.map(|(t, weight)| ((-t).exp(), weight)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;

    /// Ten effects with one eigenvalue and a known error variance: the shrinkage `b = 1 / (1 + e^t)`
    /// has the likelihood `b^5 exp(-b squares / 2)`, and the degrees of freedom are `10 (1 - b)`.
    #[test]
    fn keeps_the_mean_shrinkage_inside_and_on_the_boundary() {
        for squares in [4.0_f64, 30.0] {
            let sample = |t: &f64| DevianceParts {
                log_determinant: 10.0 * t.exp().ln_1p(),
                deviance: 10.0 * t.exp().ln_1p() + squares / (1.0 + t.exp()),
            };
            let axis = Axis {
                profile: &|points| Ok(points.iter().map(sample).collect()),
                batch: 1,
                estimate: (squares / 10.0 - 1.0).max(0.0).ln(),
                inside: 3.0,
                top: 40.0,
                contrasts: 100.0,
                prior: Flatness::DegreesOfFreedom,
            };
            let moment = |power: i32| -> f64 {
                let grid = (0..1000).map(|i| (f64::from(i) + 0.5) / 1000.0);
                grid.map(|b| b.powi(5 + power) * (-0.5 * b * squares).exp())
                    .sum()
            };
            let nodes = axis.nodes().unwrap();
            let mean: f64 = nodes.iter().map(|(t, w)| w / (1.0 + t.exp())).sum();
            assert_relative_eq!(mean, moment(1) / moment(0), max_relative = 0.04);
        }
    }
}
