//! All the rows of a response, and the Gaussian model that stands in for them near a linear predictor.
//!
//! A response on the edge of its range, such as a group of zeros, could draw `eta` to infinity.
//! Each such row is therefore *tethered*: its log-likelihood gains `eta` times a ten-billionth of a
//! typical weight, towards the inside. Every mode is then finite.

use super::{Curvature, Datum, Family, Row, Scale, Shape, TailRange};
use crate::error::{Error, Result};
use crate::numeric::runtime::{self, require_memory, FEWER_ROWS};
use crate::search::Dispersion;
use std::ops::Range;
use std::rc::Rc;

const TETHER: f64 = 1e-10;
/// A working response further than this from `eta` would swamp the digits of the others.
const REACH: f64 = 1e6;
/// The rows in one task for a thread.
const TASK: usize = 1 << 13;

#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub y: &'a [f64],
    /// Positive.
    pub weights: Option<&'a [f64]>,
    pub offset: Option<&'a [f64]>,
    /// The part of each weight that repeats the row, where the rest is a number of trials.
    pub copies: Option<&'a [f64]>,
}

impl Data<'_> {
    pub fn rows(&self) -> Range<usize> {
        0..self.y.len()
    }

    #[inline]
    pub fn datum(&self, row: usize) -> Datum {
        Datum {
            y: self.y[row],
            weight: self.weights.map_or(1.0, |weights| weights[row]),
        }
    }

    #[inline]
    pub fn offset(&self, row: usize) -> f64 {
        self.offset.map_or(0.0, |offset| offset[row])
    }

    pub fn mean_weight(&self) -> f64 {
        self.weights.map_or(1.0, |weights| {
            weights.iter().sum::<f64>() / weights.len() as f64
        })
    }

    pub fn weighted_mean(&self, value: impl Fn(usize) -> f64) -> f64 {
        let terms = self.rows().map(|row| self.datum(row).weight * value(row));
        terms.sum::<f64>() / (self.mean_weight() * self.y.len() as f64)
    }

    /// A stride that leaves a few thousand rows.
    pub fn sampling_step(&self) -> usize {
        (self.y.len() / 2048) | 1
    }
}

/// The Gaussian model with the same score as the family at `eta`. Neither has the offset.
#[derive(Default)]
pub struct Working {
    pub eta: Vec<f64>,
    pub response: Vec<f64>,
    pub weights: Vec<f64>,
    /// The derivatives of the logarithms of the weights, if they are the observed ones.
    pub slopes: Vec<f64>,
    pub deviance: f64,
}

impl Working {
    /// Pearson's statistic, if the weights are the expected ones.
    pub fn squares_about(&self, eta: &[f64]) -> f64 {
        let rows = self.weights.iter().zip(&self.response).zip(eta);
        rows.map(|((weight, z), eta)| weight * (z - eta).powi(2))
            .sum()
    }
}

pub struct Observations<'a> {
    pub family: &'a dyn Family,
    pub data: Data<'a>,
    /// Where the search begins.
    pub start: (Rc<Working>, Shape),
    pub tail_range: Option<TailRange>,
    tether: f64,
    /// The sum of `Family::saturated`, if no shape is estimated.
    constant: Option<f64>,
}

/// What threads may share of the observations.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub family: &'a dyn Family,
    pub data: Data<'a>,
    tether: f64,
    reach: f64,
}

impl Rows<'_> {
    /// With the tether, and with weights that are never zero.
    #[inline]
    pub fn at(&self, index: usize, eta: f64, shape: Shape) -> Row {
        let (datum, eta) = (self.data.datum(index), eta + self.data.offset(index));
        let (mut row, pull) = (
            self.family.row(datum, eta, shape),
            self.tether * self.family.edge(datum.y),
        );
        let floor = self.tether / (1.0 + eta.abs());
        row.deviance -= 2.0 * pull * eta;
        row.score += pull;
        row.weight = (row.weight + floor).max(row.score.abs() / self.reach);
        row.information = (row.information + floor).max(row.score.abs() / self.reach);
        row
    }

    /// The sum of `term` over every `step`th row.
    pub fn sum(&self, step: usize, term: impl Fn(usize) -> f64 + Sync) -> Result<f64> {
        let count = self.data.y.len();
        let part = |first: usize| {
            (first..count.min(first + TASK * step))
                .step_by(step)
                .map(&term)
                .sum::<f64>()
        };
        let parts = runtime::map((0..count).step_by(TASK * step).collect(), part)?;
        Ok(parts.iter().sum())
    }
}

impl<'a> Observations<'a> {
    pub fn new(family: &'a dyn Family, data: Data<'a>) -> Result<Self> {
        require_memory(&[(data.y.len(), 240)], FEWER_ROWS)?;
        let (mut eta, shape) = family.start(&data);
        let sample = data.rows().step_by(data.sampling_step());
        let log_weight = |row: usize| {
            family
                .row(data.datum(row), eta[row], shape)
                .information
                .ln()
        };
        let typical = (sample.clone().map(log_weight).sum::<f64>() / sample.len() as f64).exp();
        let has_edge = family.curvature() != Curvature::Expected;
        let mut observations = Self {
            family,
            data,
            start: (Rc::default(), shape),
            tail_range: family.tail_range(&data),
            tether: TETHER * typical * f64::from(has_edge),
            constant: None,
        };
        eta.iter_mut()
            .enumerate()
            .for_each(|(row, eta)| *eta -= data.offset(row));
        observations.start.0 = observations.expected(eta, shape)?;
        if !(observations.start.0.deviance.is_finite()
            && typical.is_normal()
            && shape.dispersion.is_normal())
        {
            return Err(Error::Limit(
                "The response or the offset is too large or too small for this family in double \
                 precision. Rescale the response, and give an offset on the scale of the link."
                    .into(),
            ));
        }
        if !observations.has_shape() {
            observations.constant = Some(observations.saturated(shape)?);
        }
        Ok(observations)
    }

    pub(super) fn rows(&self) -> Rows<'a> {
        Rows {
            family: self.family,
            data: self.data,
            tether: self.tether,
            reach: if self.tether > 0.0 {
                REACH
            } else {
                f64::INFINITY
            },
        }
    }

    pub fn count(&self) -> f64 {
        self.data.y.len() as f64
    }

    /// If some responses are at an edge of their range, the least distance of any other from one,
    /// times its weight: one for counts that have zeros and ones. Otherwise zero.
    pub fn grain(&self) -> f64 {
        let data = || self.data.rows().map(|row| self.data.datum(row));
        let is_edge = |y: f64| self.family.edge(y) != 0.0;
        let reached = |edge: &f64| is_edge(*edge) && self.data.y.contains(edge);
        let nearest = |edge: f64| {
            let others = data().filter(move |datum| datum.y != edge);
            others.map(move |datum| datum.weight * (datum.y - edge).abs())
        };
        let distances = [0.0, 1.0].into_iter().filter(reached).flat_map(nearest);
        distances.reduce(f64::min).unwrap_or(0.0)
    }

    /// The gain in deviance that is not worth a step. Many rows make one dearer, and shorter.
    pub fn tolerance(&self) -> f64 {
        (3e-19 * self.count().powi(3)).clamp(1e-11, 2e-5)
    }

    /// Whether anything but the variances is estimated.
    pub fn has_shape(&self) -> bool {
        self.family.scale() != Scale::One || self.tail_range.is_some()
    }

    /// For searches of a working model. Profiling stands in for a shape that would follow them.
    pub fn working_dispersion(&self) -> Dispersion {
        match self.has_shape() {
            true => Dispersion::Profiled,
            false => Dispersion::Known(1.0),
        }
    }

    /// A quasi-likelihood takes the Gaussian constant, which serves to compare fits of one dispersion.
    pub fn saturated(&self, shape: Shape) -> Result<f64> {
        let Rows { family, data, .. } = self.rows();
        match self.constant {
            Some(constant) => Ok(constant),
            None if family.scale() == Scale::Pearson => Ok(self.count() * shape.dispersion.ln()),
            None => self.rows().sum(1, |row| {
                let (Datum { y, weight }, copies) = (
                    data.datum(row),
                    data.copies.map_or(1.0, |copies| copies[row]),
                );
                copies
                    * family.saturated(
                        Datum {
                            y,
                            weight: weight / copies,
                        },
                        shape,
                    )
            }),
        }
    }

    /// What the tethers have added to the deviance at `eta`.
    pub fn tethered(&self, eta: &[f64]) -> f64 {
        let pull =
            |row: usize| self.family.edge(self.data.y[row]) * (eta[row] + self.data.offset(row));
        -2.0 * self.tether * self.data.rows().map(pull).sum::<f64>()
    }

    /// With the weights of Newton's method.
    pub fn observed(&self, eta: Vec<f64>, shape: Shape) -> Result<Rc<Working>> {
        self.linearised(eta, shape, false)
    }

    /// With those of Fisher's scoring.
    pub fn expected(&self, eta: Vec<f64>, shape: Shape) -> Result<Rc<Working>> {
        self.linearised(eta, shape, self.family.curvature() != Curvature::Canonical)
    }

    fn linearised(&self, eta: Vec<f64>, shape: Shape, expected: bool) -> Result<Rc<Working>> {
        let [mut response, mut weights, mut slopes] = [(); 3].map(|()| vec![0.0; eta.len()]);
        let (rows, outputs) = (
            self.rows(),
            response.chunks_mut(TASK).zip(weights.chunks_mut(TASK)),
        );
        let tasks = outputs
            .zip(slopes.chunks_mut(TASK))
            .zip(eta.chunks(TASK))
            .enumerate();
        let parts = runtime::map(
            tasks.collect(),
            |(task, (((response, weights), slopes), eta))| {
                let mut deviance = 0.0;
                for (i, &eta) in eta.iter().enumerate() {
                    let row = rows.at(task * TASK + i, eta, shape);
                    weights[i] = if expected {
                        row.information
                    } else {
                        row.weight
                    };
                    let variance = weights[i].recip();
                    response[i] = eta + row.score * variance;
                    slopes[i] = row.slope * variance;
                    deviance += row.deviance;
                }
                deviance
            },
        )?;
        Ok(Rc::new(Working {
            eta,
            response,
            weights,
            slopes: if expected { Vec::new() } else { slopes },
            deviance: parts.iter().sum(),
        }))
    }
}
