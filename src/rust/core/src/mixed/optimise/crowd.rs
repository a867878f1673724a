//! Steps and scans for many scales, one for each level of a curve, in time proportional to their
//! number. Each level moves as if the others stood still, but for their effect on `sigma^2`.

use super::chart::{Free, ScaleAxis};
use crate::error::Result;
use crate::mixed::likelihood::derivatives::Derivatives;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::search::Dispersion;

struct Level {
    index: usize,
    axis: ScaleAxis,
    gradient: f64,
    curvature: f64,
    /// The information that it shares with `log sigma^2`.
    shared: f64,
}

pub struct CrowdChart {
    levels: Vec<Level>,
    /// The information of `log sigma^2`; infinite if that is known.
    contrasts: f64,
}

/// An earlier point of an ascent, from which secants give the true curvatures.
pub struct Footprint {
    scales: Vec<f64>,
    edf: Vec<f64>,
    penalties: Vec<f64>,
}

impl Footprint {
    pub fn new(at: &Evaluation, derivatives: &Derivatives) -> Self {
        let edf = derivatives.traces.edf.clone();
        let pairs = edf.iter().zip(&derivatives.gradient);
        Self {
            scales: at.parameters.scales.clone(),
            penalties: pairs
                .map(|(edf, gradient)| (edf - gradient) * at.variance())
                .collect(),
            edf,
        }
    }

    /// The slope of the deviance in a log variance, if `sigma^2` were `variance`.
    fn gradient(&self, index: usize, variance: f64) -> f64 {
        self.edf[index] - self.penalties[index] / variance
    }
}

impl CrowdChart {
    pub fn new(
        likelihood: &Likelihood,
        (at, derivatives): (&Evaluation, &Derivatives),
        free: &Free,
        before: Option<&Footprint>,
    ) -> Self {
        let movable = derivatives
            .crowd
            .iter()
            .filter(|scale| free.scales.binary_search(&scale.index).is_ok());
        let levels = movable.map(|scale| {
            let (index, gradient) = (scale.index, derivatives.gradient[scale.index]);
            let axis = ScaleAxis::new(likelihood, &at.parameters, derivatives, index);
            let mut curvature = axis.slope.powi(2) * scale.own.min(axis.softest) + axis.bend;
            if let Some(before) = before {
                let step = 2.0 * (at.parameters.scales[index] / before.scales[index]).ln();
                let secant = (gradient - before.gradient(index, at.variance())) / step;
                let observed = axis.slope.powi(2) * secant - 2.0 * gradient / axis.x.sinh().powi(2);
                if (1e-6..1.0).contains(&step.abs()) {
                    curvature = observed.clamp(0.1 * curvature, 4.0 * curvature);
                }
            }
            let shared = axis.slope * scale.with_joint[derivatives.joint.len()];
            Level {
                index,
                gradient: axis.slope * gradient,
                curvature,
                shared,
                axis,
            }
        });
        let profiled = likelihood.response.dispersion == Dispersion::Profiled;
        Self {
            levels: levels.collect(),
            contrasts: if profiled {
                at.contrasts
            } else {
                f64::INFINITY
            },
        }
    }

    /// Moves each level by at most `radius`. Returns the promised gain, and the longest step.
    pub fn step(&self, radius: f64, to: &mut Parameters) -> (f64, f64) {
        let inside = self.levels.iter().filter(|level| {
            level.gradient.abs() < level.curvature * radius.min(0.5 * level.axis.x)
        });
        let (pull, taken) = inside.fold((0.0, 0.0), |(pull, taken), level| {
            let weight = level.shared / level.curvature;
            (
                pull + weight * level.gradient,
                taken + weight * level.shared,
            )
        });
        let shift = pull / (self.contrasts - taken).max(0.3 * self.contrasts);
        let (mut promised, mut moved, mut longest) = (0.0, 0.0, 0.0_f64);
        for Level {
            index,
            axis,
            gradient,
            curvature,
            shared,
        } in &self.levels
        {
            let step = (-(gradient + shared * shift) / curvature).clamp(-radius, radius);
            let step = step.clamp(axis.bounds.0 - axis.x, axis.bounds.1 - axis.x);
            to.scales[*index] = axis.unit * (axis.x + step).sinh();
            promised -= step * (gradient + 0.5 * curvature * step);
            (moved, longest) = (moved + shared * step, longest.max(step.abs()));
        }
        (
            promised + (0.5 * moved * moved / self.contrasts).min(promised.abs()),
            longest,
        )
    }
}

/// The step in the log variance of a scan.
const STRIDE: f64 = 1.5;

/// Moves each of `scales` that has a better peak to it, if any has. All are scanned at once, and
/// the deviance of each is the integral of its gradient with `sigma^2` held.
pub fn better_peaks(
    likelihood: &Likelihood,
    at: &Evaluation,
    scales: &[usize],
) -> Result<Option<Parameters>> {
    let scale_at = |index: usize, step: i32| {
        likelihood.balance.scales[index] * (0.5 * STRIDE * f64::from(step)).exp()
    };
    let mut grid: Vec<(i32, Footprint)> = Vec::new();
    for (first, direction) in [(0, -1), (1, 1)] {
        for step in (0..24).map(|count| first + direction * count) {
            let mut parameters = at.parameters.clone();
            scales
                .iter()
                .for_each(|&index| parameters.scales[index] = scale_at(index, step));
            let there = likelihood.evaluate(parameters)?;
            let there = Footprint::new(&there, &*there.derivatives()?);
            // With `sigma^2` held, a rising deviance cannot fall by more than the penalty.
            let spent = |&index: &usize| match direction {
                1 => {
                    there.penalties[index] < 0.2 * there.edf[index] * at.variance()
                        || there.edf[index] < 1e-6
                }
                _ => there.edf[index] < 0.01,
            };
            let done = scales.iter().all(spent);
            grid.push((step, there));
            if done {
                break;
            }
        }
    }
    grid.sort_by_key(|point| point.0);
    let mut moved = at.parameters.clone();
    for &index in scales {
        let slopes: Vec<f64> = grid
            .iter()
            .map(|point| point.1.gradient(index, at.variance()))
            .collect();
        let mut profile = vec![0.0];
        slopes.windows(2).for_each(|pair| {
            profile.push(profile[profile.len() - 1] + 0.5 * STRIDE * (pair[0] + pair[1]))
        });
        let lowest = |range: std::ops::Range<usize>| {
            range
                .min_by(|&a, &b| profile[a].total_cmp(&profile[b]))
                .unwrap_or(0)
        };
        let above =
            grid.partition_point(|point| scale_at(index, point.0) < at.parameters.scales[index]);
        let (near, best) = (
            lowest(above.saturating_sub(1)..grid.len().min(above + 1)),
            lowest(0..grid.len()),
        );
        if best.abs_diff(near) > 1 {
            moved.scales[index] = scale_at(index, grid[best].0);
        }
    }
    Ok((moved != at.parameters).then_some(moved))
}
