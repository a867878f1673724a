//! How fitted curves respond to the rates, and to the errors of the rows.

use super::curve::{Curves, Group, Request};
use super::newton::{moved, DIFFERENCE};
use crate::error::Result;
use crate::numeric::random::{normals, seeded};
use crate::smoother::Spread;
use nalgebra::DMatrix;

/// The influence of a row is local, so rows this far apart can share a probe.
const PROBES: usize = 96;

impl Curves<'_> {
    /// The derivative of each mean in the coordinate of each free rate, at constant smoothness.
    /// Without forcing it is taken at zero residuals, as in nonlinear least squares.
    pub fn sensitivity(&self, request: &Request, lambda: f64) -> Result<DMatrix<f64>> {
        let (problem, free) = (self.problem, self.problem.free());
        let mut slopes = DMatrix::zeros(request.times.len(), free.len());
        for group in self
            .groups(request)
            .into_iter()
            .filter(|_| !free.is_empty())
        {
            let (members, mut data) = (&group.members[..], group.data);
            if lambda.is_infinite() && group.informed {
                data.response =
                    problem.unforced(group.pinned.as_ref().unwrap_or(&data), group.point)?;
            }
            let moving = problem.lambda.is_none() && lambda.is_finite() && group.informed;
            let top = |point: &[f64]| match moving {
                true => {
                    problem.with_smoother(&data, point, |smoother, _| Ok(smoother.lambda_range().1))
                }
                false => Ok(1.0),
            };
            let smoothness = lambda / top(group.point)?;
            for (column, &rate) in free.iter().enumerate() {
                for by in [DIFFERENCE, -DIFFERENCE] {
                    let point = &moved(group.point, rate, by);
                    let mut mean = self.given(request, members, point)?;
                    if group.informed {
                        let lambdas = [smoothness * top(point)?];
                        let own = self.smoothed(
                            (request, members),
                            (&data, point),
                            &lambdas,
                            Spread::None,
                        )?;
                        mean.iter_mut()
                            .zip(&own[0].mean)
                            .for_each(|(sum, own)| *sum += own);
                    }
                    for (&k, mean) in members.iter().zip(mean) {
                        slopes[(k, column)] += mean * 0.5 / by;
                    }
                }
            }
        }
        Ok(slopes)
    }

    /// The variance that the errors alone give each mean, per unit sigma^2. The mean is linear in
    /// the rows, so this is a sum of squares over probes that each hold a few rows' errors.
    pub fn sampling_variance(&self, request: &Request, lambda: f64) -> Result<Vec<f64>> {
        let mut variances = vec![0.0; request.times.len()];
        for Group {
            mut data,
            point,
            members,
            ..
        } in self.groups(request)
        {
            data.treatments.fill(Default::default());
            let known = data
                .series
                .iter_mut()
                .flat_map(|run| run.known.iter_mut().flatten());
            known.for_each(|amount| *amount = 0.0);
            let signs = normals(&mut seeded(1), data.times.len());
            let longest = data
                .series
                .iter()
                .map(|run| run.rows.len())
                .max()
                .unwrap_or(0);
            for probe in 0..longest.min(PROBES) {
                data.response.fill(0.0);
                for row in data
                    .series
                    .iter()
                    .flat_map(|run| run.rows.clone().skip(probe).step_by(PROBES))
                {
                    data.response[row] = signs[row].signum() / data.weights[row].sqrt();
                }
                let found =
                    self.smoothed((request, &members), (&data, point), &[lambda], Spread::None)?;
                members
                    .iter()
                    .zip(&found[0].mean)
                    .for_each(|(&k, mean)| variances[k] += mean * mean);
            }
        }
        Ok(variances)
    }
}
