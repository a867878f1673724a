//! Few knots in place of one at every x.
//!
//! A spline on fewer knots is the full one less the variance that its values there leave. For order
//! `m` that is at most the error of the polynomial through the nearest `m` knots `t`, which for a
//! process of unit variance is
//!
//! ```text
//! v(x) = prod (x - t)^2 c / (m!^2 span),        c = the squared norm of a B-spline of unit mass.
//! ```
//!
//! A *cell* is the rows of one curve in one interval. Its *loss* is `sum w v / lambda`, and its
//! *gain* `(sum r sqrt(v / lambda))^2`, with `r` the weighted residuals over sigma. Restoring that
//! variance would raise the log-likelihood by half of `sum (gain - loss)`: a sum with mean zero and
//! variance `sum loss^2 / 2`. Intervals are split until both are small.

use crate::error::Result;
use crate::linalg::vector::{dot, sum_pairs};
use crate::numeric::runtime::check_interrupt;

/// The standard deviation of the log-likelihood's error that is accepted, and that is aimed for so
/// as to leave room for a smaller lambda. The promise to users is an error under 0.05.
const ACCEPTED: f64 = 0.013;
const AIM: f64 = 0.009;
/// The error that is accepted as the residuals show it.
const BIAS: f64 = 0.03;
/// The share of `v` that a spline of order two loses, and more than one of a higher order does.
const SPLINE_SHARE: f64 = 0.45;
/// An interval is cut into no more parts at once, so that the parts follow the density of x.
const MOST_PARTS: f64 = 16.0;

/// The curves of one term, on the sorted rows.
pub struct Demand {
    /// Empty for a single curve.
    pub levels: Vec<u32>,
    pub level_count: usize,
    /// `w / lambda`.
    pub strengths: Vec<f64>,
    /// Unless the residuals are those of another lambda.
    pub fitted: Option<FittedCells>,
}

pub struct FittedCells {
    /// `r / sqrt(lambda)`.
    pub scores: Vec<f64>,
    /// The mean leverage of other terms, and that of each level's own curve. Both lower the gain.
    pub absorbed: f64,
    pub leverages: Vec<f64>,
}

pub struct Placement<'a> {
    /// Sorted.
    pub x: &'a [f64],
    pub order: usize,
    /// The polynomial's error stands for that of an L-spline only in intervals this short.
    pub longest: f64,
    pub demands: Vec<Demand>,
    /// They span x. If the curve is periodic, the last is beyond it.
    pub knots: Vec<f64>,
}

/// Sums over the cells of one interval.
#[derive(Clone, Copy, Default)]
struct Interval {
    /// Of the squared loss, or of a third of the gain where that is more.
    risk: f64,
    /// Of the gain less its expectation.
    excess: f64,
    /// The row with the most variance, if any is between the knots.
    central: Option<usize>,
}

/// Sums over the rows of one cell, of `w v`, `r sqrt(v)` and `sqrt(w v)`, with `v` over lambda.
#[derive(Clone, Copy, Default)]
struct Cell {
    loss: f64,
    score: f64,
    mass: f64,
}

impl Interval {
    fn add(
        &mut self,
        Cell { loss, score, mass }: Cell,
        fitted: Option<&FittedCells>,
        level: usize,
    ) {
        self.risk += loss.max(score * score / 3.0).powi(2);
        if let Some(fitted) = fitted {
            let expected = (1.0 - fitted.absorbed) * (loss - fitted.leverages[level] * mass * mass);
            self.excess += score * score - expected.max(0.0);
        }
    }
}

impl Placement<'_> {
    /// Writes `sqrt(v)` for some x in an interval.
    fn deviations(&self, interval: usize, x: &[f64], out: &mut Vec<f64>) {
        let (knots, m) = (&self.knots, self.order);
        let (mut first, mut last) = (interval, interval + 1);
        while last - first + 1 < m.min(knots.len()) {
            let before = first
                .checked_sub(1)
                .map_or(f64::MAX, |i| knots[interval] - knots[i]);
            let after = knots
                .get(last + 1)
                .map_or(f64::MAX, |knot| knot - knots[interval + 1]);
            (first, last) = if before < after {
                (first - 1, last)
            } else {
                (first, last + 1)
            };
        }
        let (near, span) = (&knots[first..=last], knots[last] - knots[first]);
        let norm = (m as f64 - 0.22).sqrt();
        let scale = (SPLINE_SHARE * norm / span).sqrt() / (1..=m).product::<usize>() as f64;
        out.clear();
        match m {
            1 => out.extend(
                x.iter()
                    .map(|x| ((x - near[0]) * (near[1] - x) / span).sqrt()),
            ),
            2 => out.extend(x.iter().map(|x| scale * (x - near[0]) * (near[1] - x))),
            _ => out.extend(
                x.iter()
                    .map(|x| near.iter().fold(scale, |all, knot| all * (x - knot).abs())),
            ),
        }
    }

    fn rows_within(&self, interval: usize) -> std::ops::Range<usize> {
        let (low, high) = (self.knots[interval], self.knots[interval + 1]);
        self.x.partition_point(|&x| x <= low)..self.x.partition_point(|&x| x < high)
    }

    fn intervals(&self) -> Vec<Interval> {
        let most = self.demands.iter().map(|demand| demand.level_count).max();
        let (mut cells, mut deviations) = (vec![Cell::default(); most.unwrap_or(0)], Vec::new());
        let measure = |index: usize| {
            let (rows, mut interval) = (self.rows_within(index), Interval::default());
            if rows.is_empty() {
                return interval;
            }
            self.deviations(index, &self.x[rows.clone()], &mut deviations);
            let middle = 0.5 * (self.knots[index] + self.knots[index + 1]);
            interval.central = Some(self.nearest(rows.clone(), middle));
            for demand in &self.demands {
                let (strengths, fitted) = (&demand.strengths[rows.clone()], demand.fitted.as_ref());
                let scores = fitted.map_or(&[][..], |fitted| &fitted.scores[rows.clone()]);
                let Some(levels) = demand.levels.get(rows.clone()) else {
                    let cell = Cell {
                        loss: sum_pairs(&deviations, strengths, |d, s| d * d * s),
                        score: dot(&deviations, scores),
                        mass: sum_pairs(&deviations[..scores.len()], strengths, |d, s| {
                            d * s.sqrt()
                        }),
                    };
                    interval.add(cell, fitted, 0);
                    continue;
                };
                for (i, (&level, deviation)) in levels.iter().zip(&deviations).enumerate() {
                    let cell = &mut cells[level as usize];
                    cell.loss += deviation * deviation * strengths[i];
                    if let Some(score) = scores.get(i) {
                        cell.score += deviation * score;
                        cell.mass += deviation * strengths[i].sqrt();
                    }
                }
                let mut count =
                    |level: usize| interval.add(std::mem::take(&mut cells[level]), fitted, level);
                match levels.len() < demand.level_count {
                    true => levels.iter().for_each(|&level| count(level as usize)),
                    false => (0..demand.level_count).for_each(count),
                }
            }
            interval
        };
        (0..self.knots.len() - 1).map(measure).collect()
    }

    fn nearest(&self, rows: std::ops::Range<usize>, target: f64) -> usize {
        let above = rows.start + self.x[rows.clone()].partition_point(|&x| x < target);
        let (below, above) = (above.max(rows.start + 1) - 1, above.min(rows.end - 1));
        if target - self.x[below] <= self.x[above] - target {
            below
        } else {
            above
        }
    }

    /// Into how many parts to cut an interval so that each has at most this risk, and their risk.
    fn parts(&self, interval: &Interval, allowed: f64) -> (f64, f64) {
        if interval.risk <= allowed {
            return (1.0, interval.risk);
        }
        let power = 4 * self.order as i32;
        let parts = (interval.risk / allowed)
            .powf(f64::from(power).recip())
            .ceil();
        (parts, interval.risk / parts.powi(power - 1))
    }

    /// Adds knots at the x nearest to even cuts, keeping them apart. True if it added any.
    fn split(&mut self, intervals: &[Interval], allowed: f64) -> bool {
        let mut knots = vec![self.knots[0]];
        for (index, interval) in intervals.iter().enumerate() {
            let (low, high) = (self.knots[index], self.knots[index + 1]);
            let wanted = self
                .parts(interval, allowed)
                .0
                .max(((high - low) / self.longest).ceil());
            if let Some(central) = interval.central.filter(|_| wanted > 1.0) {
                // The last cuts should be into many parts, which round up by little.
                let parts = if wanted > MOST_PARTS {
                    (wanted / MOST_PARTS).ceil().min(MOST_PARTS)
                } else {
                    wanted
                };
                let (width, rows, before) =
                    ((high - low) / parts, self.rows_within(index), knots.len());
                for cut in 1..parts as usize {
                    let x = self.x[self.nearest(rows.clone(), low + cut as f64 * width)];
                    knots.extend(
                        ((x - knots[knots.len() - 1]).min(high - x) > 0.3 * width).then_some(x),
                    );
                }
                knots.extend((knots.len() == before).then(|| self.x[central]));
            }
            knots.push(high);
        }
        std::mem::replace(&mut self.knots, knots).len() < self.knots.len()
    }

    fn is_too_coarse(&self, intervals: &[Interval]) -> bool {
        let mut widths = self
            .knots
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .zip(intervals);
        widths.any(|(width, interval)| width > self.longest && interval.central.is_some())
    }

    /// The greatest risk of an interval.
    pub fn worst(&self) -> f64 {
        self.intervals()
            .iter()
            .fold(0.0, |worst, interval| interval.risk.max(worst))
    }

    /// Splits intervals until none has more than this risk.
    pub fn resolve(&mut self, allowed: f64) -> Result<()> {
        while self.split(&self.intervals(), allowed) {
            check_interrupt()?;
        }
        Ok(())
    }
}

/// `count` of the sorted, distinct `x`, spread so that they lose little whatever lambda is.
pub fn spread(x: &[f64], order: usize, count: usize) -> Vec<f64> {
    if x.len() <= count {
        return x.to_vec();
    }
    // The largest gaps matter most, so the sample keeps their ends.
    let (stride, wide) = (
        x.len().div_ceil(10 * count),
        (x[x.len() - 1] - x[0]) / (4 * count) as f64,
    );
    let is_edge =
        |i: usize| i == 0 || i + 1 == x.len() || (x[i] - x[i - 1]).max(x[i + 1] - x[i]) > wide;
    let sample: Vec<f64> = (0..x.len())
        .filter(|&i| i % stride == 0 || is_edge(i))
        .map(|i| x[i])
        .collect();
    let length = x[x.len() - 1] - x[0];
    let demand = Demand {
        levels: Vec::new(),
        level_count: 1,
        strengths: vec![length.powi(1 - 2 * order as i32); sample.len()],
        fitted: None,
    };
    let mut placement = Placement {
        x: &sample,
        order,
        longest: f64::INFINITY,
        demands: vec![demand],
        knots: vec![x[0], x[x.len() - 1]],
    };
    while placement.knots.len() < count {
        let (mut intervals, before) = (placement.intervals(), placement.knots.len());
        intervals.retain(|interval| interval.central.is_some());
        intervals.sort_by(|a, b| b.risk.total_cmp(&a.risk));
        let wanted = (count - placement.knots.len()).min(placement.knots.len().div_ceil(3));
        let halves = intervals
            .iter()
            .take(wanted)
            .filter(|interval| interval.risk >= 1e-3 * intervals[0].risk);
        placement
            .knots
            .extend(halves.filter_map(|interval| Some(sample[interval.central?])));
        if placement.knots.len() == before {
            break;
        }
        placement.knots.sort_by(f64::total_cmp);
    }
    placement.knots
}

/// Adds knots to some curves if they have too few, and says whether it did.
pub fn refine(curves: &mut [Placement]) -> Result<bool> {
    let (mut refined, mut aim) = (false, AIM);
    // Residuals lift the mean risk above the squared loss.
    let mut demands = curves.iter().flat_map(|curve| &curve.demands);
    let lift = if demands.any(|demand| demand.fitted.is_some()) {
        1.15
    } else {
        1.0
    };
    loop {
        check_interrupt()?;
        let all: Vec<_> = curves.iter().map(Placement::intervals).collect();
        let sum = |part: fn(&Interval) -> f64| all.iter().flatten().map(part).sum::<f64>();
        let error = (0.5 * sum(|interval| interval.risk) / lift).sqrt();
        if 0.5 * sum(|interval| interval.excess).abs() > BIAS {
            aim = aim.min(0.6 * error);
        }
        let enough = if refined || aim < AIM {
            1.2 * aim
        } else {
            ACCEPTED
        };
        let pairs = || curves.iter().zip(&all);
        if error <= enough && !pairs().any(|(curve, intervals)| curve.is_too_coarse(intervals)) {
            return Ok(refined);
        }
        // The risk of each part at which all together have about the risk that is aimed for.
        let total = 2.0 * aim * aim * lift;
        let left = |allowed: f64| -> f64 {
            pairs()
                .flat_map(|(curve, intervals)| {
                    intervals
                        .iter()
                        .map(move |interval| curve.parts(interval, allowed).1)
                })
                .sum()
        };
        let (mut low, mut high) = (1e-8 * total, total);
        for _ in 0..10 {
            let middle = (low * high).sqrt();
            *(if left(middle) > total {
                &mut high
            } else {
                &mut low
            }) = middle;
        }
        let mut added = false;
        for (curve, intervals) in curves.iter_mut().zip(&all) {
            added |= curve.split(intervals, low);
        }
        if !added {
            return Ok(refined);
        }
        refined = true;
    }
}
