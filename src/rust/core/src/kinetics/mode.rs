//! The search for the conditional mode of one series, and its expansion there by differences.

use super::expansion::{Expansion, Mode, PopulationPrior, Quadratic};
use super::newton::Point;
use super::problem::Problem;
use super::series::{OneSeries, SeriesFit, Trajectories};
use super::surface::unless_overflow;
use crate::error::{Error, Result};
use crate::linalg::vector::{dot, largest};
use nalgebra::{DMatrix, DVector};

const STEP: f64 = 2e-4;
const LAMBDA_STEP: f64 = 2e-3;
const MOST_STEPS: usize = 60;

/// A series' likelihood at many points, with one solution for each set of rates in the matrix.
pub struct Evaluator<'a> {
    series: OneSeries<'a>,
    prior: &'a PopulationPrior<'a>,
    values: Vec<f64>,
    bases: Vec<Trajectories>,
    /// The rates of each basis, end to end.
    keys: Vec<f64>,
    /// The mean at the centre of an expansion, from which nearby fits begin.
    mean: Vec<f64>,
    /// For each point in turn the residuals, the excess and `L`.
    samples: Vec<f64>,
}

impl<'a> Evaluator<'a> {
    pub fn new(series: OneSeries<'a>, prior: &'a PopulationPrior<'a>) -> Self {
        let count = (prior.local.len() + 1) * (prior.local.len() + 2) / 2;
        Self {
            series,
            prior,
            values: series.problem.values(prior.point),
            bases: Vec::with_capacity(count),
            keys: Vec::with_capacity(count * series.problem.matrix_rates),
            mean: Vec::new(),
            samples: Vec::with_capacity(count * (series.rows().len() + 2)),
        }
    }

    /// Moves to `point`, and gives its lambda and the position of its basis.
    fn prepare(&mut self, point: &[f64]) -> Result<(f64, usize)> {
        let (problem, values) = (self.series.problem, &mut self.values);
        for &at in self.prior.local.iter().filter(|at| **at < problem.last()) {
            values[at] = problem.parameters[at].value(point[at]);
        }
        let lambda = (self.prior.lambda)(values, point[values.len()]);
        let rates = &values[..problem.matrix_rates];
        let same = |k: &usize| (0..rates.len()).all(|j| self.keys[k * rates.len() + j] == rates[j]);
        if let Some(known) = (0..self.bases.len()).find(same) {
            return Ok((lambda, known));
        }
        self.bases
            .push(self.series.basis(values, lambda.is_finite())?);
        self.keys.extend_from_slice(rates);
        Ok((lambda, self.bases.len() - 1))
    }

    pub fn fit(&mut self, point: &[f64]) -> Result<SeriesFit> {
        let (lambda, at) = self.prepare(point)?;
        self.series.fit(&self.bases[at], &self.values, lambda)
    }

    /// The variances count once for each contrast, so that `L` does not depend on their unit.
    fn sample(&mut self, point: &[f64]) -> Result<()> {
        let ((lambda, at), series) = (self.prepare(point)?, self.series);
        if series.plain_residuals(&self.bases[at], &self.values, &mut self.samples) {
            self.samples.extend_from_slice(&[0.0; 2]);
            return Ok(());
        }
        let fit = series.fit_from(&self.bases[at], &self.values, lambda, &self.mean)?;
        let share = series.contrasts() as f64 / series.rows().len() as f64;
        let amounts = fit.log_information[0] - fit.log_information[1];
        self.samples.extend(fit.residuals);
        self.samples.extend([
            fit.excess,
            share * fit.log_variances + fit.log_forcing + amounts,
        ]);
        if self.mean.is_empty() {
            self.mean = fit.mean;
        }
        Ok(())
    }

    /// Makes `point` the centre of the samples that follow.
    fn centre_on(&mut self, point: &[f64]) -> Result<()> {
        self.bases.clear();
        self.keys.clear();
        self.mean.clear();
        self.samples.clear();
        self.sample(point)
    }

    /// `g(u)`, or infinity.
    fn height(&mut self, centre: &[f64], standard: &[f64]) -> Result<f64> {
        if unless_overflow(self.centre_on(centre))?.is_none() {
            return Ok(f64::INFINITY);
        }
        let (residuals, rest) = self.samples.split_at(self.samples.len() - 2);
        Ok((dot(residuals, residuals) + rest[0]) / self.prior.variance
            + rest[1]
            + dot(standard, standard))
    }

    /// About the centre of the samples: by central differences, and forward ones across
    /// coordinates. Without `curvature` it is by forward differences alone.
    fn expand(&mut self, centre: &[f64], curvature: bool) -> Result<Expansion> {
        let (prior, rows) = (self.prior, self.series.rows().len());
        let (local, size, length) = (prior.local, prior.local.len(), rows + 2);
        let step = |i: usize| {
            if local[i] + 1 == centre.len() {
                LAMBDA_STEP
            } else {
                STEP
            }
        };
        let mut point = centre.to_vec();
        let mut sample = |own: &mut Self, moves: &[(usize, f64)]| {
            moves
                .iter()
                .for_each(|&(i, sign)| point[local[i]] += sign * step(i));
            let start = own.samples.len();
            own.sample(&point)?;
            moves
                .iter()
                .for_each(|&(i, _)| point[local[i]] = centre[local[i]]);
            Ok::<_, Error>(start)
        };
        self.samples.truncate(length);
        for i in 0..size {
            sample(self, &[(i, 1.0)])?;
        }
        // The derivatives of each element of a sample, with a column for each coordinate or pair.
        let mut derivatives = vec![0.0; length * size * (1 + size * usize::from(curvature))];
        let (first, second) = derivatives.split_at_mut(length * size);
        for i in 0..size {
            let (up, scale) = ((i + 1) * length, 1.0 / step(i));
            let down = if curvature {
                sample(self, &[(i, -1.0)])?
            } else {
                0
            };
            for k in 0..length {
                let change = self.samples[up + k] - self.samples[down + k];
                first[i * length + k] = change * scale * if curvature { 0.5 } else { 1.0 };
            }
            for j in (0..i + 1).filter(|_| curvature) {
                let both = if i == j {
                    down
                } else {
                    sample(self, &[(i, 1.0), (j, 1.0)])?
                };
                let (all, scale) = (&self.samples, scale / step(j));
                for k in 0..length {
                    let bend = match i == j {
                        true => all[up + k] + all[both + k] - 2.0 * all[k],
                        false => all[both + k] - all[up + k] - all[(j + 1) * length + k] + all[k],
                    };
                    second[(i + size * j) * length + k] = bend * scale;
                    second[(j + size * i) * length + k] = bend * scale;
                }
            }
        }
        Ok(assemble(
            prior,
            centre.to_vec(),
            &self.samples[..length],
            first,
            second,
        ))
    }

    /// The expansion at the mode, by Newton's method from the best of the `starts`. Far from the
    /// mode its steps are those of Gauss and Newton, which cost less.
    pub fn at_mode(
        &mut self,
        expected: &[f64],
        starts: Vec<Vec<f64>>,
        far: bool,
    ) -> Result<Expansion> {
        let (prior, mut mode) = (self.prior, Mode::new(self.prior));
        let (mut standard, mut height) = (vec![0.0; prior.spreads.len()], f64::INFINITY);
        let mut centred = false;
        for start in starts.into_iter().filter(|start| !start.is_empty()) {
            let found = self.height(&prior.at(expected, &start), &start)?;
            centred = found < height;
            if centred {
                (standard, height) = (start, found);
            }
        }
        let (mut centre, mut curvature) =
            (prior.at(expected, &standard), !far || standard.is_empty());
        for count in 0..MOST_STEPS {
            if !centred {
                self.centre_on(&centre)?;
            }
            let expansion = self.expand(&centre, curvature)?;
            expansion.deviance(prior, expected, true, &mut mode);
            let length = largest(&mode.shift);
            let stiffness = expansion.information.trace() / prior.variance;
            let arrived =
                length < prior.near && stiffness * length.powi(3) < 100.0 * prior.near.powi(2);
            let (mut share, before) = ((1.0 / length).min(1.0), height);
            while !(arrived && curvature)
                && height == before
                && share * length > 1e-7
                && share > 1e-8
            {
                let towards = |(from, to): (&f64, &f64)| from + share * (to - from);
                let trial: Vec<f64> = standard.iter().zip(&mode.standard).map(towards).collect();
                let point = prior.at(expected, &trial);
                let found = self.height(&point, &trial)?;
                if found < height {
                    (standard, centre, height) = (trial, point, found);
                }
                share *= 0.3;
            }
            centred = height < before;
            if curvature && !centred {
                return Ok(expansion);
            }
            curvature |= length < 0.25 || count > 4;
        }
        Err(Error::Numerical(
            "The rates of a series did not settle.".into(),
        ))
    }
}

impl Expansion {
    /// Where to seek the mode for other parameters of the population: at the rates that the series
    /// had, and where the expansion predicts if its coordinates are `alike`.
    pub fn starts(
        &self,
        problem: &Problem,
        prior: &PopulationPrior,
        expected: &[f64],
        alike: bool,
    ) -> Vec<Vec<f64>> {
        let random = &prior.local[..prior.spreads.len()];
        let standard = |point: &[f64]| {
            let each = random
                .iter()
                .zip(&prior.spreads)
                .map(|(&at, spread)| (point[at] - expected[at]) / spread);
            each.map(|u| {
                if u.is_finite() {
                    u.clamp(-10.0, 10.0)
                } else {
                    0.0
                }
            })
            .collect()
        };
        let mut starts = vec![standard(&self.centre)];
        if alike {
            let mut mode = Mode::new(prior);
            self.deviance(prior, expected, true, &mut mode);
            starts.push(mode.standard);
        }
        // Two rates in the opposite order to the population's may be on a mirror image of the mode.
        for (count, &j) in random
            .iter()
            .enumerate()
            .filter(|(_, j)| **j < problem.matrix_rates)
        {
            for &i in &random[..count] {
                let faster = |point: &[f64]| {
                    problem.parameters[i].value(point[i]) > problem.parameters[j].value(point[j])
                };
                if faster(&self.centre) != faster(expected) {
                    starts.extend(
                        problem
                            .mirror_images(&self.centre, [i, j])
                            .iter()
                            .map(|point| standard(point)),
                    );
                }
            }
        }
        starts
    }
}

/// From a sample and its `first` and `second` derivatives, of which the second may be empty.
fn assemble(
    prior: &PopulationPrior,
    centre: Point,
    here: &[f64],
    first: &[f64],
    second: &[f64],
) -> Expansion {
    let (size, length, rows) = (prior.local.len(), here.len(), here.len() - 2);
    let (residuals, curved) = (&here[..rows], !second.is_empty());
    let slope = |i: usize| &first[i * length..][..rows];
    let bend = |i: usize, j: usize| &second[(i + size * j) * length..][..rows];
    let scalar = |k: usize| Quadratic {
        value: here[k],
        slope: DVector::from_fn(size, |i, _| first[i * length + k]),
        bend: DMatrix::from_fn(size, size, |i, j| {
            second
                .get((i + size * j) * length + k)
                .map_or(0.0, |v| 0.5 * v)
        }),
    };
    let (mut squares, mut information) = (scalar(rows), DMatrix::zeros(size, size));
    squares.value += dot(residuals, residuals);
    for i in 0..size {
        squares.slope[i] += 2.0 * dot(slope(i), residuals);
        for j in 0..i + 1 {
            let linear = dot(slope(i), slope(j));
            let full = squares.bend[(i, j)]
                + linear
                + if curved {
                    dot(bend(i, j), residuals)
                } else {
                    0.0
                };
            (information[(i, j)], information[(j, i)]) = (linear, linear);
            (squares.bend[(i, j)], squares.bend[(j, i)]) = (full, full);
        }
    }
    let mut expansion = Expansion {
        determinant: scalar(rows + 1),
        drift: DVector::zeros(size),
        jacobian: DMatrix::from_fn(rows, prior.spreads.len(), |k, i| first[i * length + k]),
        centre,
        squares,
        information,
    };
    if curved {
        let (conditional, mut weighted) = (expansion.conditional(prior), vec![0.0; rows]);
        for a in 0..prior.spreads.len() {
            for (k, sum) in weighted.iter_mut().enumerate() {
                *sum = (0..prior.spreads.len())
                    .map(|b| first[b * length + k] * conditional[(b, a)])
                    .sum();
            }
            for k in 0..size {
                expansion.drift[k] += 2.0 * dot(bend(a, k), &weighted) / prior.variance;
            }
        }
    }
    expansion
}
