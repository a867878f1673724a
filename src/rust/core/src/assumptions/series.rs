//! Partial residuals, as series of points in order along one variable.

use super::errors::Errors;
use super::{Course, Rows};
use crate::error::Result;
use std::borrow::Cow;
use std::ops::Range;

const STRETCHES: usize = 4;

/// A row, or the weighted mean of several.
#[derive(Clone, Copy)]
pub struct Point {
    /// From zero to one.
    pub x: f64,
    pub y: f64,
    /// The root of its weight.
    pub root: f64,
    /// The residual in `y`, times that root.
    pub residual: f64,
    /// Multiplies the variance of the spline on the way to this point.
    pub roughness: f64,
    /// Which part of the range it is in.
    pub window: u32,
}

/// Which neighbours become one point.
#[derive(Clone, Copy)]
pub enum Merging {
    Nothing,
    Ties,
    /// Runs that have at most this share of a series' rows, and of its range.
    Bins(f64),
}

/// The rows of each series of a course, in order.
pub struct Arrangement<'a> {
    order: Cow<'a, [u32]>,
    x: Cow<'a, [f64]>,
    pub runs: Vec<Range<usize>>,
    origin: f64,
    scale: f64,
    curves: Vec<&'a [f64]>,
}

impl<'a> Arrangement<'a> {
    pub fn new(rows: &'a Rows, course: &Course) -> Result<Self> {
        let (sorted, study) = (rows.sorted(course.variable)?, rows.study);
        let (x, count) = (&sorted.values, sorted.values.len());
        let mut all = Self {
            order: sorted.order[..].into(),
            x: x[..].into(),
            runs: std::iter::once(0..count).collect(),
            origin: x[0],
            scale: (x[count - 1] - x[0]).max(f64::MIN_POSITIVE).recip(),
            curves: course.curves.iter().map(|&k| study.curves[k]).collect(),
        };
        if let Some(levels) = course.group.map(|group| study.groups[group]) {
            let mut next = vec![0; levels.iter().max().map_or(0, |&last| last as usize + 1)];
            levels.iter().for_each(|&level| next[level as usize] += 1);
            (1..next.len()).for_each(|level| next[level] += next[level - 1]);
            let runs = next.windows(2).map(|ends| ends[0]..ends[1]);
            all.runs = runs.filter(|run| !run.is_empty()).collect();
            let (order, places) = (all.order.to_mut(), all.x.to_mut());
            for (&row, &value) in sorted.order.iter().zip(x) {
                let place = &mut next[levels[row as usize] as usize - 1];
                (order[*place], places[*place]) = (row, value);
                *place += 1;
            }
        }
        Ok(all)
    }

    /// The row at a place, and its x from zero to one.
    #[inline(always)]
    pub fn at(&self, place: usize) -> (usize, f64) {
        (
            self.order[place] as usize,
            (self.x[place] - self.origin) * self.scale,
        )
    }

    /// Whether the row at a place differs in x from the one before by more than rounding.
    #[inline(always)]
    fn moves(&self, place: usize) -> bool {
        (self.x[place] - self.x[place - 1]) > 1e-15 * self.x[place].abs()
    }

    pub fn distinct(&self, run: &Range<usize>) -> usize {
        1 + (run.start + 1..run.end)
            .filter(|&place| self.moves(place))
            .count()
    }

    /// Visits the points of one run, in order.
    #[inline(always)]
    pub fn for_points(
        &self,
        run: &Range<usize>,
        errors: &Errors,
        merging: Merging,
        mut visit: impl FnMut(Point),
    ) {
        let (most, width) = match merging {
            Merging::Bins(share) => (
                (share * run.len() as f64) as usize,
                share * (self.x[run.end - 1] - self.x[run.start]),
            ),
            _ => (0, 0.0),
        };
        let (mut place, per_unit) = (run.start, errors.unit.recip());
        while place < run.end {
            let (first, start) = (place, self.at(place).1);
            let [mut weight, mut shift, mut curve, mut score] = [0.0; 4];
            loop {
                let (row, x) = self.at(place);
                let root = errors.root(row);
                weight += root * root;
                shift += root * root * (x - start);
                score += root * errors.values[row];
                curve += root * root * self.curves.iter().map(|curve| curve[row]).sum::<f64>();
                place += 1;
                let is_full = || place - first >= most || self.x[place] - self.x[first] > width;
                if place == run.end
                    || matches!(merging, Merging::Nothing)
                    || is_full() && self.moves(place)
                {
                    break;
                }
            }
            let (root, inverse) = if weight == 1.0 {
                (1.0, 1.0)
            } else {
                (weight.sqrt(), weight.recip())
            };
            visit(Point {
                x: start + shift * inverse,
                y: (curve * per_unit + score) * inverse,
                root,
                residual: score * root * inverse,
                roughness: 1.0,
                window: 0,
            });
        }
    }

    /// Those series that have more distinct x than `order`.
    pub fn series(&self, errors: &Errors, merging: Merging, order: usize) -> Series {
        let (mut points, mut runs) = (Vec::new(), Vec::new());
        for run in self.runs.iter().filter(|run| self.distinct(run) > order) {
            let start = points.len();
            self.for_points(run, errors, merging, |point| points.push(point));
            runs.push(start..points.len());
        }
        Series { points, runs }
    }
}

pub struct Series {
    pub points: Vec<Point>,
    pub runs: Vec<Range<usize>>,
}

impl Series {
    pub fn only(&self, run: usize) -> Self {
        Self {
            points: self.points[self.runs[run].clone()].to_vec(),
            runs: std::iter::once(0..self.runs[run].len()).collect(),
        }
    }

    /// An evenly spread sixteenth of the points, or at least `fewest`: whole series if they are many,
    /// and otherwise stretches.
    pub fn thinned(self, fewest: usize) -> Self {
        let kept = fewest.max(self.points.len() / 16);
        if 4 * self.points.len() <= 5 * kept {
            return self;
        }
        let (mut points, mut runs) = (Vec::new(), Vec::new());
        let stride = self.points.len().div_ceil(kept);
        let (stride, part) = if self.runs.len() >= 10 * stride {
            (stride, 1)
        } else {
            (1, stride)
        };
        for run in self.runs.iter().step_by(stride) {
            let (start, block) = (points.len(), run.len().div_ceil(STRETCHES));
            let stretch = (block / part).max(50).min(block);
            for block in self.points[run.clone()].chunks(block) {
                points.extend(block.iter().take(stretch));
            }
            runs.push(start..points.len());
        }
        Self { points, runs }
    }

    /// The points less this many free powers of x in each series.
    pub fn contrasts(&self, powers: usize) -> f64 {
        self.points.len() as f64 - (powers * self.runs.len()) as f64
    }

    /// The logarithm of the mean over the series of their weight times a power of their range.
    pub fn log_size(&self, power: i32) -> f64 {
        let size = |run: &Range<usize>| {
            let points = &self.points[run.clone()];
            let weight: f64 = points.iter().map(|point| point.root * point.root).sum();
            weight * (points[points.len() - 1].x - points[0].x).powi(power)
        };
        (self.runs.iter().map(size).sum::<f64>() / self.runs.len() as f64).ln()
    }

    /// Roughly the log variance at which the splines have these degrees of freedom in all.
    pub fn log_variance_for(&self, order: usize, edf: f64) -> f64 {
        let each = (edf / self.runs.len() as f64 - 0.5 * order as f64).max(1.0);
        2.0 * order as f64 * (each / 0.35).ln() - self.log_size(2 * order as i32 - 1)
    }
}
