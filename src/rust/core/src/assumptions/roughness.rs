//! Whether a curve's variance `q` changes along x, or from one group to another.
//!
//! For a window of x, the slopes by its `log q` of the sum of squares and of the determinant are
//! the roughness that the curve shows there and what it should show. Their ratio is close to a
//! mean square, so Bartlett's test compares the windows. It makes little of a flat stretch, where noise
//! keeps that ratio above a quarter, and the likelihood ratio for a variance in each window makes
//! much. Groups are compared by their likelihoods.

use super::errors::Errors;
use super::filter::{evaluate, Parts, Setting};
use super::minimum::{around, minimise, Minimum, Place};
use super::series::{Arrangement, Merging, Series};
use super::{clear, Course, Finding, Rows, DOUBTFUL};
use crate::error::Result;
use crate::numeric::runtime::check_interrupt;
use crate::numeric::tails::log_chi_squared;

const WINDOWS: usize = 12;
/// How many of those are compared as one, and the share of the level that each such test has.
const WIDTHS: [usize; 5] = [6, 4, 3, 2, 1];
const WIDTH_SHARE: f64 = 0.2;
/// The share of the likelihood ratio. The tests overlap so much that the sum can be above one.
const RATIO_SHARE: f64 = 0.4;
/// The degrees of freedom that each of its windows should have.
const WINDOW_DF: f64 = 3.5;
/// With more degrees of freedom the test would tell a sine's bends from its straight parts.
const MOST_DF: f64 = 60.0;
const STEPS: usize = 6;
/// Fellner's steps fall short, so each goes this many times as far.
const STRIDE: f64 = 1.5;
const NUDGE: f64 = 1e-3;
const FEWEST_POINTS: usize = 8;
/// Enough for `MOST_DF`. Longer series may have a bin for every `BIN_ROWS` rows.
const AMPLE_BINS: f64 = 200.0;
const BIN_ROWS: f64 = 32.0;

/// What multiplies a curve's variance, from each x on.
pub struct Profile {
    pub variable: usize,
    steps: Vec<(f64, f64)>,
}

impl Profile {
    pub fn at(&self, x: f64) -> f64 {
        self.steps[self.steps.partition_point(|step| step.0 <= x).max(1) - 1].1
    }
}

fn deviances(series: &Series, order: usize, places: &[Place]) -> Vec<f64> {
    let setting = |place: &Place| Setting {
        variance: place[0].exp(),
        ..Setting::default()
    };
    let parts = evaluate(series, order, places.iter().map(setting));
    parts.iter().map(|own| own.known()).collect()
}

/// The best log variance for errors of variance one.
pub fn own_variance(series: &Series, order: usize, guess: f64) -> Minimum {
    let starts = around([guess, 0.0], 1.25 * order as f64);
    minimise(
        |places| deviances(series, order, places),
        &starts,
        [true, false],
    )
}

/// Bins far finer than the curves, or than the windows of a curve that is very rough.
fn binned(rows: &Rows, errors: &Errors, course: &Course) -> Result<Series> {
    let arrangement = Arrangement::new(rows, course)?;
    let count = arrangement.runs.len() as f64;
    let ample = AMPLE_BINS.max(errors.values.len() as f64 / count / BIN_ROWS);
    // The fraction keeps evenly spaced points off the edges.
    let bins = (5.0 * course.edf / count + 24.0).min(ample).ceil() + 0.37;
    Ok(arrangement.series(errors, Merging::Bins(bins.recip()), course.order + 1))
}

/// One series, cut into windows with about equal degrees of freedom.
struct Windows {
    series: Series,
    order: usize,
    variance: f64,
}

impl Windows {
    fn new(mut series: Series, order: usize, edf: f64) -> Self {
        let guess = series.log_variance_for(order, edf);
        let variance = own_variance(&series, order, guess).place[0].exp();
        let masses = series.points.windows(2).map(|pair| {
            let size =
                pair[0].root * pair[1].root * (pair[1].x - pair[0].x).powi(2 * order as i32 - 1);
            (0.35 * (variance * size).powf(0.5 / order as f64)).min(1.0)
        });
        let masses: Vec<f64> = masses.collect();
        let (total, mut before): (f64, _) = (masses.iter().sum(), 0.0);
        for (point, mass) in series.points[1..].iter_mut().zip(masses) {
            // The offset keeps evenly spaced points off the edges.
            let place = WINDOWS as f64 * (before + 0.487 * mass) / total;
            point.window = (place as u32).min(WINDOWS as u32 - 1);
            before += mass;
        }
        Self {
            series,
            order,
            variance,
        }
    }

    /// The roughness that each of `count` windows shows and what it should, and the deviance.
    fn roughness(&self, count: usize) -> (Vec<(f64, f64)>, f64) {
        let setting = |window: usize| Setting {
            variance: self.variance,
            raised: Some((window as u32, NUDGE.exp())),
            ..Setting::default()
        };
        let parts = evaluate(&self.series, self.order, (0..=count).map(setting));
        let slopes = |own: &Parts| {
            let changes = [
                parts[count].rss - own.rss,
                own.log_determinant - parts[count].log_determinant,
            ];
            changes.map(|change| (change / NUDGE).max(1e-9)).into()
        };
        (
            parts[..count].iter().map(slopes).collect(),
            parts[count].known(),
        )
    }

    /// Moves the variance of each of `count` windows towards its own maximum (Fellner 1986), and
    /// gives the deviance that this gains.
    fn adapt(&mut self, count: usize) -> f64 {
        let (mut first, mut least) = (None, f64::INFINITY);
        for _ in 0..STEPS {
            let (windows, deviance) = self.roughness(count);
            first = first.or(Some(deviance));
            let gain = least - deviance;
            least = least.min(deviance);
            if gain < 0.05 {
                break;
            }
            let factor = |own: &(f64, f64)| (own.0 / own.1).powf(STRIDE).clamp(0.02, 20.0);
            let factors: Vec<f64> = windows.iter().map(factor).collect();
            for point in &mut self.series.points {
                point.roughness *= factors[point.window as usize];
            }
        }
        first.map_or(0.0, |first| first - least)
    }

    /// The likelihood ratio for a variance in each of `count` windows.
    fn ratio(&self, count: usize) -> f64 {
        let mut series = self.series.only(0);
        series
            .points
            .iter_mut()
            .for_each(|point| point.window /= (WINDOWS / count) as u32);
        Self { series, ..*self }.adapt(count)
    }

    /// `most` limits the degrees of freedom of the penalised part.
    fn log_p(&self, most: f64) -> f64 {
        let windows = self.roughness(WINDOWS).0;
        let sum = |some: &[(f64, f64)]| {
            some.iter()
                .fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1))
        };
        let (shown, expected) = sum(&windows);
        // tr(H^2) / tr(H), from a stiff curve to an interpolant.
        let filled = (expected / self.series.points.len() as f64).powi(2);
        let overlap = 1.0 - 0.5 * (1.0 - filled) / self.order as f64;
        let df = (expected.min(most) / overlap).min(MOST_DF);
        let bartlett = |&width: &usize| {
            let parts = windows
                .chunks(width)
                .map(sum)
                .filter(|own| own.1 > 0.02 * expected);
            let parts: Vec<_> = parts.collect();
            let (count, mut statistic, mut correction) = (parts.len() as f64, 0.0, -1.0 / df);
            for own in parts {
                let (own_df, ratio) = (df * own.1 / expected, own.0 / own.1 * expected / shown);
                statistic += own_df * (ratio - 1.0 - ratio.ln());
                correction += 1.0 / own_df;
            }
            let statistic = statistic / (1.0 + correction / (3.0 * (count - 1.0)));
            (count > 1.0 && df >= count)
                .then(|| log_chi_squared(statistic, count - 1.0) - WIDTH_SHARE.ln())
        };
        let ratio = [6, 4, 3, 2]
            .into_iter()
            .find(|&count| df >= WINDOW_DF * count as f64)
            .map(|count| {
                let ratio = self.ratio(count) * df * overlap / expected;
                log_chi_squared(ratio, count as f64 - 1.0) - RATIO_SHARE.ln()
            });
        WIDTHS
            .iter()
            .filter_map(bartlett)
            .chain(ratio)
            .fold(0.0, f64::min)
    }

    fn profile(mut self, variable: usize) -> Profile {
        self.adapt(WINDOWS);
        let pairs = self.series.points.windows(2);
        let mut steps: Vec<_> = pairs.map(|pair| (pair[0].x, pair[1].roughness)).collect();
        steps.dedup_by_key(|step| step.1);
        Profile { variable, steps }
    }
}

/// The test along x, and how the variance changes where it clearly fails or the curve is adaptive.
pub fn along(rows: &Rows, errors: &Errors) -> Result<(Option<Finding>, Vec<Profile>)> {
    let (courses, mut tests, mut profiles) = (&rows.study.smoothness, Vec::new(), Vec::new());
    for (index, course) in courses.iter().enumerate() {
        let series = binned(rows, errors, course)?;
        let (count, order) = (series.runs.len(), course.order);
        for run in (0..count).filter(|&run| series.runs[run].len() >= FEWEST_POINTS) {
            check_interrupt()?;
            let windows = Windows::new(series.only(run), order, course.edf / count as f64);
            let log_p = windows.log_p(course.edf - order as f64);
            if !course.adaptive {
                tests.push((log_p, index, windows));
            } else if log_p < DOUBTFUL {
                profiles.push(windows.profile(course.variable));
            }
        }
    }
    let Some(found) = Finding::among(tests.iter().map(|test| Some(test.0))) else {
        return Ok((None, profiles));
    };
    let (_, alternative, windows) = tests.swap_remove(found.alternative);
    profiles.extend(clear(Some(found)).map(|_| windows.profile(courses[alternative].variable)));
    Ok((
        Some(Finding {
            alternative,
            ..found
        }),
        profiles,
    ))
}

pub fn between(rows: &Rows, errors: &Errors) -> Result<Option<Finding>> {
    let test = |course: &Course| {
        check_interrupt()?;
        let (series, order) = (binned(rows, errors, course)?, course.order);
        let count = series.runs.len();
        Ok((count > 1).then(|| {
            let guess = series.log_variance_for(order, course.edf);
            let shared = own_variance(&series, order, guess);
            let own =
                (0..count).map(|run| own_variance(&series.only(run), order, shared.place[0]).value);
            // Bartlett's correction, for mean squares with the curves' degrees of freedom.
            let df = (course.edf / count as f64 - order as f64).max(2.0);
            let correction = 1.0 + (1.0 + 1.0 / count as f64) / (3.0 * df);
            log_chi_squared(
                (shared.value - own.sum::<f64>()) / correction,
                count as f64 - 1.0,
            )
        }))
    };
    let tests: Result<Vec<_>> = rows.study.roughness.iter().map(test).collect();
    Ok(Finding::among(tests?))
}
