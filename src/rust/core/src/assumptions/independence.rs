//! Correlation between neighbours in a series.
//!
//! A curve that may have absorbed it is fitted again with autoregressive errors, and the test is the
//! signed root of the likelihood ratio. One with many points for each degree of freedom has left
//! it in the residuals, whose own correlation is then the score of the same likelihood.

use super::errors::Errors;
use super::filter::{evaluate, Setting};
use super::minimum::{minimise, spanning, Minimum, Place};
use super::roughness::{own_variance, Profile};
use super::series::{Arrangement, Merging, Series};
use super::subjects::Fault;
use super::waves;
use super::{Course, Finding, Rows};
use crate::error::Result;
use crate::linalg::vector::{dot, sum_pairs};
use crate::numeric::runtime::check_interrupt;
use crate::numeric::tails::log_normal;

/// The points for each degree of freedom from which a curve cannot absorb correlation.
const STIFF: f64 = 25.0;
/// The points from which a group's curve has its own smoothness.
const LONG: usize = 20;
/// The least points that stand for a long series with a rough curve, and for many series.
const SAMPLES: (usize, usize) = (400, 4000);
/// The signed root above which waves are sought.
const SUSPECT: f64 = 1.3;
const FEWEST_CONTRASTS: f64 = 8.0;
/// The share of the level that goes to negative correlation, which is rare and does less harm.
const NEGATIVE: f64 = 0.1;

/// Other faults that the test allows for.
pub struct Allowance {
    pub profiles: Vec<Profile>,
    pub subjects: Option<Fault>,
}

#[derive(Clone, Copy, Default)]
pub struct Serial {
    pub finding: Option<Finding>,
    pub tied: bool,
    /// The deviance that a positive correlation gains.
    pub ratio: f64,
    /// Between neighbouring residuals.
    correlation: f64,
}

impl Serial {
    /// The sum of the squared correlations of one residual with all.
    pub fn redundancy(&self) -> f64 {
        let square = self.correlation.abs().min(0.95).powi(2);
        (1.0 + square) / (1.0 - square)
    }

    pub fn or_weaker(self, other: Self) -> Self {
        let log_p = |own: &Self| {
            own.finding
                .map_or(f64::NEG_INFINITY, |finding| finding.log_p)
        };
        if log_p(&other) > log_p(&self) {
            other
        } else {
            self
        }
    }
}

/// Sums over the residuals of neighbouring points.
#[derive(Default)]
struct Links {
    points: f64,
    count: f64,
    squares: f64,
    products: f64,
    squared_products: f64,
    /// Whether most gaps are about the least, as on a grid, where correlation can be negative.
    regular: bool,
}

impl Links {
    fn new(arrangement: &Arrangement, errors: &Errors) -> Self {
        let (mut sums, mut least, mut shortest) = (Self::default(), f64::INFINITY, 0.0);
        for run in &arrangement.runs {
            let mut before: Option<(f64, f64)> = None;
            arrangement.for_points(run, errors, Merging::Ties, |point| {
                sums.points += 1.0;
                sums.squares += point.residual * point.residual;
                if let Some((x, residual)) = before.replace((point.x, point.residual)) {
                    let (product, gap) = (residual * point.residual, point.x - x);
                    sums.count += 1.0;
                    sums.products += product;
                    sums.squared_products += product * product;
                    if gap < 0.85 * least {
                        (least, shortest) = (gap, 0.0);
                    }
                    shortest += f64::from(u8::from(gap < 1.15 * least));
                }
            });
        }
        sums.regular = shortest > 0.4 * sums.count;
        sums
    }

    fn correlation(&self) -> f64 {
        self.products / self.count * self.points / self.squares.max(f64::MIN_POSITIVE)
    }

    /// How much more the products vary than those of normal errors with one variance.
    fn inflation(&self) -> f64 {
        let fourth = self.squared_products / self.count * (self.points / self.squares).powi(2);
        (fourth / (1.0 + 2.0 * self.correlation().powi(2).min(1.0))).max(1.0)
    }
}

/// The signed root of the likelihood ratio for phi, and its estimate. With `edf` each series has a
/// spline.
fn signed_root(series: &Series, order: usize, edf: Option<f64>) -> (f64, f64) {
    let deviance = |places: &[Place]| {
        let setting = |place: &Place| Setting {
            variance: edf.map_or(0.0, |_| place[0].exp()),
            phi: place[1].tanh(),
            ..Setting::default()
        };
        let parts = evaluate(series, order, places.iter().map(setting));
        parts
            .iter()
            .map(|own| own.profiled(series.contrasts(order)))
            .collect::<Vec<_>>()
    };
    let (null, wider) = match edf {
        None => {
            let value = deviance(&[[0.0; 2]])[0];
            (
                Minimum {
                    place: [0.0; 2],
                    value,
                },
                minimise(deviance, &[[0.0; 2]], [false, true]),
            )
        }
        Some(edf) => {
            let guess = series.log_variance_for(order, edf);
            let stiff = series.log_variance_for(order, 0.0);
            let starts = spanning(stiff - 2.0, guess + 2.5 * order as f64);
            let null = minimise(deviance, &starts, [true, false]);
            // The other maximum has a stiff curve and a high correlation.
            let rough = null.place[0];
            let between = |share: f64, correlation| [stiff + share * (rough - stiff), correlation];
            let starts = [
                null.place,
                between(0.9, 0.3),
                between(0.7, 0.6),
                between(0.4, 0.6),
                between(0.0, 0.6),
                between(0.7, 1.2),
                between(0.4, 1.2),
                between(0.0, 1.5),
            ];
            (null, minimise(deviance, &starts, [true; 2]))
        }
    };
    let root = (null.value - wider.value).max(0.0).sqrt();
    (root.copysign(wider.place[1]), wider.place[1].tanh())
}

/// The series of a course as the likelihood sees them, their order, and any splines' degrees of freedom.
fn refitted(
    arrangement: &Arrangement,
    errors: &Errors,
    course: &Course,
    allowance: &Allowance,
) -> (Series, usize, Option<f64>) {
    let (mut order, mut edf) = (
        course.order,
        (!course.curves.is_empty()).then_some(course.edf),
    );
    if let Some(fault) = allowance
        .subjects
        .filter(|fault| fault.group == course.group)
    {
        (order, edf) = (order.max(2), edf.or(fault.curved.then_some(course.edf)));
    }
    let mut series = arrangement.series(errors, Merging::Ties, order);
    if edf.is_some() || allowance.subjects.is_some() {
        let (count, fewest) = (
            series.points.len(),
            if series.runs.len() == 1 {
                SAMPLES.0
            } else {
                SAMPLES.1
            },
        );
        series = series.thinned(fewest);
        edf = edf.map(|edf| edf * series.points.len() as f64 / count as f64);
    }
    let Some(total) = edf else {
        return (series, order, edf);
    };
    let is_along =
        |profile: &&Profile| profile.variable == course.variable && !course.curves.is_empty();
    if let Some(profile) = allowance.profiles.iter().find(is_along) {
        series
            .points
            .iter_mut()
            .for_each(|point| point.roughness = profile.at(point.x));
    }
    let count = series.runs.len();
    if count > 1 && !course.random && series.points.len() >= LONG * count {
        let guess = series.log_variance_for(order, total);
        for run in 0..count {
            let factor = (own_variance(&series.only(run), order, guess).place[0] - guess).exp();
            let points = &mut series.points[series.runs[run].clone()];
            points
                .iter_mut()
                .for_each(|point| point.roughness *= factor);
        }
    }
    (series, order, edf)
}

fn along(
    rows: &Rows,
    errors: &Errors,
    course: &Course,
    allowance: &Allowance,
) -> Result<Option<(f64, Serial)>> {
    check_interrupt()?;
    let arrangement = Arrangement::new(rows, course)?;
    let (links, nrows) = (Links::new(&arrangement, errors), errors.values.len() as f64);
    let z = if !course.random && links.count >= STIFF * course.edf.max(1.0) {
        // The curve's leverage on a neighbour is about that on the point itself.
        (links.correlation() + course.edf / links.points) * links.count.sqrt()
    } else {
        let (mut series, order, edf) = refitted(&arrangement, errors, course, allowance);
        if series.contrasts(order) < FEWEST_CONTRASTS {
            return Ok(None);
        }
        let (z, phi) = signed_root(&series, order, edf);
        match z > SUSPECT && !course.curves.is_empty() && waves::remove(&mut series, phi) {
            true => signed_root(&series, order, edf).0.clamp(0.0, z),
            false => z,
        }
    };
    let ratio = z.max(0.0).powi(2);
    // Other terms can make residuals copies of each other, or lower their correlation.
    let others = (nrows - errors.df() - course.edf).max(0.0);
    let z = z * ((1.0 - others / links.points).max(0.25) / links.inflation()).sqrt();
    let log_p = match links.regular {
        true => {
            let lowered = others / links.count.sqrt();
            (log_normal(z) - (1.0 - NEGATIVE).ln()).min(log_normal(-z - lowered) - NEGATIVE.ln())
        }
        false => log_normal(z),
    };
    let serial = Serial {
        finding: None,
        tied: links.points < nrows,
        ratio,
        correlation: links.correlation(),
    };
    Ok(Some((log_p, serial)))
}

/// The log p-value against positive correlation of neighbouring rows. The sum of their products is
/// scaled by their own size, so it is normal whatever the variances and the tails.
pub fn in_row_order(errors: &Errors) -> f64 {
    let (before, after) = (
        &errors.values[..errors.values.len() - 1],
        &errors.values[1..],
    );
    let squares = sum_pairs(before, after, |a, b| (a * b).powi(2));
    log_normal(dot(before, after) / squares.sqrt().max(f64::MIN_POSITIVE))
}

pub fn test(rows: &Rows, errors: &Errors, allowance: &Allowance) -> Result<Serial> {
    let courses = rows.study.independence.iter();
    let tests = courses.map(|course| along(rows, errors, course, allowance));
    let tests = tests.collect::<Result<Vec<_>>>()?;
    let finding = Finding::among(tests.iter().map(|test| test.map(|test| test.0)));
    let best = finding.and_then(|finding| tests[finding.alternative]);
    Ok(best.map_or_else(Serial::default, |best| Serial { finding, ..best.1 }))
}
