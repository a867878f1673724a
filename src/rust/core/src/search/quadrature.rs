//! The posterior of one variance ratio, as three weighted values to average a fit over.
//!
//! With t the log of the ratio, the restricted likelihood has the log determinant
//! `L(t) = sum log(1 + mu e^t)`, whose slope is the term's effective degrees of freedom. So a prior
//! that is flat in those has the density `L''(t)`, and likelihoods on a grid of t are all that the
//! posterior needs. It is then replaced by its Gauss rule, which keeps five moments. The cost is
//! 10 to 25 evaluations of the likelihood.

use super::{Dispersion, Objective};
use crate::error::Result;
use crate::linalg::dense::Eigen;
use nalgebra::DMatrix;

const MAX_GRID: usize = 200;

/// How closely a posterior is followed.
#[derive(Clone, Copy)]
pub struct Resolution {
    /// The step with which its curvature is first measured.
    pub first_step: f64,
    /// The standard deviation in t below which it counts as a point.
    pub sharp: f64,
    /// The share of it that may lie beyond each end of the grid.
    pub negligible: f64,
}

impl Resolution {
    /// For nodes. A sharper posterior changes an interval by well under one per cent.
    pub const FINE: Self = Self {
        first_step: 1.0,
        sharp: 0.1,
        negligible: 1e-4,
    };
    /// For its middle.
    pub const ROUGH: Self = Self {
        negligible: 1e-2,
        ..Self::FINE
    };
    /// For its whole mass too, which a sharp one also has.
    pub const INTEGRAL: Self = Self {
        sharp: 0.0,
        ..Self::ROUGH
    };
}

/// The quantity in which the prior is flat.
#[derive(Clone, Copy, PartialEq)]
pub enum Flatness {
    DegreesOfFreedom,
    /// The cube of one more than those, which is nearly the variance itself.
    CubedFreedom,
    /// Flat in a small variance and in the log of a large one. For the effects of a few levels
    /// this gives the spread of Student's t, where the other prior would add nothing.
    LogDeterminant,
    /// The logistic distribution function of t over this scale.
    Logistic(f64),
}

impl Flatness {
    /// For a whole curve. The dispersion is known for counts and proportions, whose rows tell so
    /// little that the likelihood often cannot see real detail. Their prior leaves it more room.
    pub fn of_curve(dispersion: Dispersion) -> Self {
        match dispersion {
            Dispersion::Profiled => Self::DegreesOfFreedom,
            Dispersion::Known(_) => Self::CubedFreedom,
        }
    }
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
    /// The values of t that can be evaluated.
    pub range: (f64, f64),
    pub contrasts: f64,
    pub prior: Flatness,
    pub resolution: Resolution,
}

/// An inner point of the grid.
struct GridPoint {
    t: f64,
    /// The quantity whose moments the nodes keep.
    position: f64,
    /// Roughly how much of the prior lies to each side.
    beyond: [f64; 2],
    likelihood: f64,
    mass: f64,
}

/// On a grid whose step is at most one standard deviation, which is empty if it is sharp.
pub struct Posterior {
    cells: Vec<GridPoint>,
    step: f64,
    /// The deviance at which the cells' likelihood is one.
    least: f64,
    prior: Flatness,
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl Axis<'_> {
    fn on_grid(&self, first: f64, step: f64, samples: &[DevianceParts]) -> Posterior {
        let inner = samples.windows(3).map(|three| three[1].deviance);
        let least = inner.fold(f64::MAX, f64::min);
        let cell = |(index, three): (usize, &[DevianceParts])| {
            let t = first + (index + 1) as f64 * step;
            let [down, here, up] = [0, 1, 2].map(|i| three[i].log_determinant);
            let edf = (0.5 * (up - down) / step).max(f64::MIN_POSITIVE);
            let beyond = [edf, (edf + 1.0).min(self.contrasts - edf)];
            let gain = ((up - here) - (here - down)) / step;
            let (position, width, beyond) = match self.prior {
                Flatness::DegreesOfFreedom => (edf, gain, beyond),
                Flatness::CubedFreedom => {
                    let density = (1.0 + edf).powi(2);
                    (edf, density * gain, beyond.map(|share| density * share))
                }
                Flatness::LogDeterminant => (here, edf * step, beyond),
                Flatness::Logistic(scale) => {
                    let [below, above] = [t, -t].map(|t| logistic(t / scale));
                    (t, below * above * step / scale, [below, above])
                }
            };
            let likelihood = (0.5 * (least - three[1].deviance)).exp();
            GridPoint {
                t,
                position,
                beyond,
                likelihood,
                mass: likelihood * width.max(0.0),
            }
        };
        Posterior {
            cells: samples.windows(3).enumerate().map(cell).collect(),
            step,
            least,
            prior: self.prior,
        }
    }

    pub fn posterior(&self) -> Result<Posterior> {
        let (interior, (bottom, top)) = (self.estimate.is_finite(), self.range);
        let centre = if interior { self.estimate } else { self.inside };
        let centre = centre.max(bottom + 1.0).min(top - 1.0);
        let around = |step: f64| (self.profile)(&[centre - step, centre, centre + step]);
        let mut step = self.resolution.first_step;
        let mut samples = around(step)?;
        let bend = samples[0].deviance - 2.0 * samples[1].deviance + samples[2].deviance;
        if interior && bend > 2.0 {
            step *= (2.0 / bend).sqrt();
            if step < self.resolution.sharp {
                return Ok(self.on_grid(centre, step, &[]));
            }
            samples = around(step)?;
        }
        let mut first = centre - step;
        loop {
            let posterior = self.on_grid(first, step, &samples);
            let (low, high) = (&posterior.cells[0], &posterior.cells[samples.len() - 3]);
            let below = f64::from(low.t - step > bottom) * low.likelihood * low.beyond[0];
            let above = f64::from(high.t + step < top) * high.likelihood * high.beyond[1];
            let enough = self.resolution.negligible * posterior.mass();
            if below.max(above) <= enough || samples.len() >= MAX_GRID {
                return Ok(posterior);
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
}

impl Posterior {
    fn mass(&self) -> f64 {
        self.cells.iter().map(|cell| cell.mass).sum()
    }

    pub fn step(&self) -> f64 {
        self.step
    }

    /// Minus twice the log of the likelihood's integral over the prior.
    pub fn deviance(&self) -> f64 {
        self.least - 2.0 * self.mass().ln()
    }

    /// The t of a position.
    fn locate(&self, position: f64) -> f64 {
        // Degrees of freedom are close to a power of the variance.
        let straight = |position: f64| match self.prior {
            Flatness::DegreesOfFreedom | Flatness::CubedFreedom => {
                position.max(f64::MIN_POSITIVE).ln()
            }
            _ => position,
        };
        let next = self.cells.iter().position(|cell| cell.position >= position);
        let next = next.unwrap_or(self.cells.len() - 1);
        let (a, b) = (&self.cells[next.saturating_sub(1)], &self.cells[next]);
        let from = straight(a.position);
        let share = (straight(position) - from) / (straight(b.position) - from);
        a.t + (b.t - a.t) * if share > 0.0 { share.min(1.0) } else { 0.0 }
    }

    /// The t of the mean position, unless the estimate alone will do.
    pub fn middle(&self) -> Option<f64> {
        let moment: f64 = self.cells.iter().map(|c| c.mass * c.position).sum();
        (self.mass() > 0.0).then(|| self.locate(moment / self.mass()))
    }

    /// The t of the mean position in each of `count` slices of equal mass, unless the estimate
    /// alone will do.
    pub fn slices(&self, count: usize) -> Option<Vec<f64>> {
        let (each, mut means, mut below) = (self.mass() / count as f64, vec![0.0; count], 0.0);
        for cell in &self.cells {
            let above = below + cell.mass / each;
            for (slice, mean) in (0..).zip(&mut means) {
                let overlap = above.min(f64::from(slice + 1)) - below.max(f64::from(slice));
                *mean += overlap.max(0.0) * cell.position;
            }
            below = above;
        }
        (each > 0.0).then(|| means.into_iter().map(|mean| self.locate(mean)).collect())
    }

    /// Pairs of t and weight, or none if the estimate alone will do.
    pub fn nodes(&self) -> Vec<(f64, f64)> {
        let rule = gauss_rule(&self.cells).into_iter().flatten();
        rule.map(|(at, weight)| (self.locate(at), weight)).collect()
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
pub fn over_lambda(
    objective: &dyn Objective,
    lambda: f64,
    dispersion: Dispersion,
) -> Result<Vec<(f64, f64)>> {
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
        range: (f64::NEG_INFINITY, 10.0 - least.ln()),
        contrasts: objective.evaluate(&[lambda])?[0].contrasts as f64,
        prior: Flatness::of_curve(dispersion),
        resolution: Resolution::FINE,
    };
    let nodes = axis.posterior()?.nodes().into_iter();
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
                range: (f64::NEG_INFINITY, 40.0),
                resolution: Resolution::FINE,
                contrasts: 100.0,
                prior: Flatness::DegreesOfFreedom,
            };
            let moment = |power: i32| -> f64 {
                let grid = (0..1000).map(|i| (f64::from(i) + 0.5) / 1000.0);
                grid.map(|b| b.powi(5 + power) * (-0.5 * b * squares).exp())
                    .sum()
            };
            let nodes = axis.posterior().unwrap().nodes();
            let mean: f64 = nodes.iter().map(|(t, w)| w / (1.0 + t.exp())).sum();
            assert_relative_eq!(mean, moment(1) / moment(0), max_relative = 0.04);
        }
    }
}
