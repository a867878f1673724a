//! Slopes and curves of the subjects' own, by the likelihood ratio for their variance.
//!
//! Each subject has a free level, and for the curves a free line, so the ratio does not depend on
//! the variances that the fit already has. Half of chi-squared on one degree of freedom bounds its
//! tail (Crainiceanu and Ruppert 2004).

use super::errors::Errors;
use super::filter::{evaluate, Setting};
use super::minimum::{around, minimise, Place};
use super::series::{Arrangement, Merging, Series};
use super::{Finding, Law, Rows};
use crate::error::Result;
use crate::linalg::vector::{add_multiple, dot};
use crate::numeric::runtime::check_interrupt;
use crate::numeric::tails::log_normal;

const FEWEST_CONTRASTS: f64 = 6.0;
/// The least points that stand for all when the errors are correlated too.
const SAMPLE: usize = 4000;
/// A family's working model has each subject's level shrunk, which adds up to about this share to
/// the mean square of the slopes. So that is the variance under the null.
const LINEARISATION: f64 = 0.12;

#[derive(Clone, Copy)]
pub struct Fault {
    course: usize,
    pub group: Option<usize>,
    pub curved: bool,
}

#[derive(Clone, Copy)]
pub struct Departures<'a> {
    rows: &'a Rows<'a>,
    pub slopes: Option<Finding>,
    pub curves: Option<Finding>,
    /// The most deviance that both gain together.
    pub ratio: f64,
}

impl Departures<'_> {
    /// The wider of the departures whose log p-value is below the `limit`.
    pub fn fault(&self, limit: f64) -> Option<Fault> {
        let [curves, slopes] =
            [self.curves, self.slopes].map(|own| own.filter(|own| own.log_p < limit));
        let course = curves.or(slopes)?.alternative;
        Some(Fault {
            course,
            group: self.rows.study.subjects[course].group,
            curved: curves.is_some(),
        })
    }

    pub fn or_weaker(self, other: Self) -> Self {
        let weaker = |one: Option<Finding>, two: Option<Finding>| {
            one.map(|one| two.filter(|two| two.log_p > one.log_p).unwrap_or(one))
        };
        Self {
            slopes: weaker(self.slopes, other.slopes),
            curves: weaker(self.curves, other.curves),
            ..self
        }
    }
}

/// Gives every series the same weight. Under a family, those of most weight have their means
/// shrunk downwards, and so seem to vary most.
fn equalise(series: &mut Series) {
    for run in &series.runs {
        let points = &mut series.points[run.clone()];
        let weight: f64 = points.iter().map(|point| point.root * point.root).sum();
        let size = (weight / points.len() as f64).sqrt();
        points
            .iter_mut()
            .for_each(|point| (point.root, point.y) = (point.root / size, point.y * size));
    }
}

/// The deviance that a variance gains, for slopes if only one power is `free`, and else for curves.
/// Under the null it adds the share `tolerated` to their mean square.
fn ratio(series: &Series, free: usize, correlated: bool, tolerated: f64) -> Option<f64> {
    let contrasts = series.contrasts(free);
    if series.runs.len() < 2
        || contrasts < FEWEST_CONTRASTS
        || contrasts <= series.runs.len() as f64
    {
        return None;
    }
    // At this variance a subject's data say about as much as the prior does.
    let balance = if free == 1 {
        2.5 - series.log_size(2)
    } else {
        6.2 - series.log_size(3)
    };
    let variance = |log_excess: f64| log_excess.exp() + tolerated * balance.exp();
    let deviance = |places: &[Place]| {
        let setting = |&[log_excess, correlation]: &Place| Setting {
            phi: correlation.tanh(),
            variance: if free == 1 { 0.0 } else { variance(log_excess) },
            slope: (free == 1).then(|| variance(log_excess)),
            raised: None,
        };
        let parts = evaluate(series, 2, places.iter().map(setting));
        parts
            .iter()
            .map(|own| own.profiled(contrasts))
            .collect::<Vec<_>>()
    };
    // The least start is a third of a standard error from the null.
    let least = balance - 0.5 * (series.runs.len() as f64).ln() - 0.75;
    let mut starts = around([least + 3.0, 0.0], 1.5);
    starts[0][0] = f64::NEG_INFINITY;
    if correlated {
        let null = minimise(deviance, &starts[..1], [false, true]);
        let starts = [around([balance, null.place[1]], 2.0), starts].concat();
        return Some((null.value - minimise(deviance, &starts, [true; 2]).value).max(0.0));
    }
    let values = deviance(&starts);
    let best = (1..starts.len()).min_by(|&a, &b| values[a].total_cmp(&values[b]))?;
    if best == 1 && values[1] > values[0] {
        return Some(0.0);
    }
    Some((values[0] - minimise(deviance, &starts[best..=best], [true, false]).value).max(0.0))
}

/// `correlated` gives both models autoregressive errors.
pub fn test<'a>(rows: &'a Rows<'a>, errors: &Errors, correlated: bool) -> Result<Departures<'a>> {
    let is_linearised = !matches!(rows.study.law, Law::Gaussian { .. });
    let mut ratios = Vec::new();
    for course in &rows.study.subjects {
        check_interrupt()?;
        let arrangement = Arrangement::new(rows, course)?;
        let merging = if correlated {
            Merging::Ties
        } else {
            Merging::Nothing
        };
        let gain = |free| {
            let mut series = arrangement.series(errors, merging, free);
            if correlated {
                series = series.thinned(SAMPLE);
            }
            if is_linearised {
                equalise(&mut series);
            }
            ratio(
                &series,
                free,
                correlated,
                if is_linearised { LINEARISATION } else { 0.0 },
            )
        };
        ratios.push([(course.order == 1).then(|| gain(1)).flatten(), gain(2)]);
    }
    let log_p = |ratio: f64| {
        if ratio > 0.0 {
            log_normal(ratio.sqrt())
        } else {
            0.0
        }
    };
    let among = |kind: usize| Finding::among(ratios.iter().map(|own| own[kind].map(log_p)));
    Ok(Departures {
        rows,
        slopes: among(0),
        curves: among(1),
        ratio: ratios
            .iter()
            .map(|own| own.iter().flatten().sum())
            .fold(0.0, f64::max),
    })
}

/// The errors less each subject's own line, or cubic.
pub fn remove<'a>(rows: &Rows, errors: &Errors<'a>, fault: Fault) -> Result<Errors<'a>> {
    let arrangement = Arrangement::new(rows, &rows.study.subjects[fault.course])?;
    let (mut left, mut basis) = (errors.clone(), Vec::new());
    for run in &arrangement.runs {
        let (members, x): (Vec<_>, Vec<_>) = run.clone().map(|place| arrangement.at(place)).unzip();
        let distinct = arrangement.distinct(run);
        let powers = if fault.curved {
            distinct.saturating_sub(1).clamp(2, 4)
        } else {
            2
        };
        let mut column: Vec<f64> = members.iter().map(|&row| errors.root(row)).collect();
        let mut values: Vec<f64> = members.iter().map(|&row| errors.values[row]).collect();
        basis.clear();
        for _ in 0..powers.min(distinct) {
            for earlier in basis.chunks(x.len()) {
                let share = dot(earlier, &column);
                add_multiple(&mut column, -share, earlier);
            }
            let length = dot(&column, &column).sqrt();
            column.iter_mut().for_each(|value| *value /= length);
            let share = dot(&column, &values);
            add_multiple(&mut values, -share, &column);
            basis.extend(&column);
            column
                .iter_mut()
                .zip(&x)
                .for_each(|(value, own)| *value *= own - x[0]);
        }
        for (i, &row) in members.iter().enumerate() {
            left.values[row] = values[i];
            left.leverages.to_mut()[row] = basis.chunks(x.len()).map(|own| own[i] * own[i]).sum();
        }
    }
    left.normalise();
    Ok(left)
}
