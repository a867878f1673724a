//! Sine waves of few points each, which a spline's prior describes so badly that correlated errors
//! have the greater likelihood. Unlike those, a wave stands out of the whitened periodogram.

use super::series::{Point, Series};
use crate::linalg::vector::{add_multiple, dot};
use std::f64::consts::TAU;

/// A series with more points has too many in each of the waves that are sought.
const LONGEST: usize = 1000;
const MOST_CYCLES: f64 = 48.0;
/// In cycles over a series.
const SPACING: f64 = 1.0 / 3.0;
/// One series' spline does justice to a slower wave. Many with the same one show its faults.
const SLOW: f64 = 1.75;

/// One series after whitening, less its line.
struct Whitened<'a> {
    points: &'a [Point],
    phi: f64,
    line: [Vec<f64>; 2],
    response: Vec<f64>,
}

fn whiten(points: &[Point], phi: f64, values: impl Iterator<Item = f64>, out: &mut Vec<f64>) {
    let mut before = 0.0;
    out.clear();
    out.extend(points.iter().zip(values).map(|(point, value)| {
        point.root * value - phi * std::mem::replace(&mut before, point.root * value)
    }));
    out[0] *= (1.0 - phi * phi).sqrt();
}

impl<'a> Whitened<'a> {
    fn new(points: &'a [Point], phi: f64) -> Self {
        let mut columns: Vec<Vec<f64>> = Vec::new();
        let sources: [fn(&Point) -> f64; 3] = [|_| 1.0, |point| point.x, |point| point.y];
        for source in sources {
            let mut column = Vec::new();
            whiten(points, phi, points.iter().map(source), &mut column);
            for earlier in &columns {
                let share = dot(earlier, &column);
                add_multiple(&mut column, -share, earlier);
            }
            if columns.len() < 2 {
                let length = dot(&column, &column).sqrt();
                column.iter_mut().for_each(|value| *value /= length);
            }
            columns.push(column);
        }
        let [level, slope, response] = columns.try_into().expect("there are three sources");
        Self {
            points,
            phi,
            line: [level, slope],
            response,
        }
    }

    /// The coefficients of a `wave`'s (sine, cosine), and the sum of squares that they explain.
    fn fit(&self, wave: &[(f64, f64)], [sine, cosine]: &mut [Vec<f64>; 2]) -> ([f64; 2], f64) {
        whiten(self.points, self.phi, wave.iter().map(|own| own.0), sine);
        whiten(self.points, self.phi, wave.iter().map(|own| own.1), cosine);
        let [s, c] = [&*sine, &*cosine].map(|own| self.line.each_ref().map(|line| dot(line, own)));
        let ridge = 1e-9 * (dot(sine, sine) + dot(cosine, cosine));
        let ss = dot(sine, sine) - dot(&s, &s) + ridge;
        let cc = dot(cosine, cosine) - dot(&c, &c) + ridge;
        let sc = dot(sine, cosine) - dot(&s, &c);
        let sides = [dot(sine, &self.response), dot(cosine, &self.response)];
        let solved = [cc * sides[0] - sc * sides[1], ss * sides[1] - sc * sides[0]];
        let coefficients = solved.map(|own| own / (ss * cc - sc * sc));
        (coefficients, dot(&coefficients, &sides))
    }
}

fn wave(points: &[Point], frequency: f64) -> Vec<(f64, f64)> {
    points
        .iter()
        .map(|point| (frequency * point.x).sin_cos())
        .collect()
}

/// Takes out the greatest wave if it stands out, and gives its number of cycles. The series share
/// its frequency, but not its size or phase.
fn remove_greatest(series: &mut Series, phi: f64) -> Option<f64> {
    let (count, contrasts) = (series.runs.len() as f64, series.contrasts(2));
    let each = series.points.len() as f64 / count;
    let range =
        |run: &std::ops::Range<usize>| series.points[run.end - 1].x - series.points[run.start].x;
    let step = TAU * SPACING * count / series.runs.iter().map(range).sum::<f64>();
    let mut powers = vec![0.0; ((each / 3.0).min(MOST_CYCLES) / SPACING) as usize];
    let (mut total, mut scratch) = (0.0, Default::default());
    for run in &series.runs {
        let own = Whitened::new(&series.points[run.clone()], phi);
        total += dot(&own.response, &own.response);
        let turns = wave(own.points, step);
        let mut values = turns.clone();
        for power in &mut powers {
            *power += own.fit(&values, &mut scratch).1;
            for (value, turn) in values.iter_mut().zip(&turns) {
                *value = (
                    value.0 * turn.1 + value.1 * turn.0,
                    value.1 * turn.1 - value.0 * turn.0,
                );
            }
        }
    }
    let best =
        (1..powers.len().saturating_sub(1)).max_by(|&a, &b| powers[a].total_cmp(&powers[b]))?;
    // By chance the greatest gains about 2 log(waves) beyond its degrees of freedom.
    let gain = -(contrasts - count) * (1.0 - powers[best] / total).max(1e-300).ln();
    if gain.is_nan() || gain < 2.0 * (count + count.sqrt() + each.ln()) {
        return None;
    }
    let (before, after) = (
        powers[best - 1] - powers[best],
        powers[best + 1] - powers[best],
    );
    let offset = if before.max(after) < 0.0 {
        0.5 * (before - after) / (before + after)
    } else {
        0.0
    };
    let steps = best as f64 + 1.0 + offset;
    for run in &series.runs {
        let points = &mut series.points[run.clone()];
        let values = wave(points, step * steps);
        let [a, b] = Whitened::new(points, phi).fit(&values, &mut scratch).0;
        points
            .iter_mut()
            .zip(values)
            .for_each(|(point, own)| point.y -= a * own.0 + b * own.1);
    }
    Some(SPACING * steps)
}

/// Takes out up to three waves that stand out of errors with this correlation, and tells whether
/// any could have passed for that.
pub fn remove(series: &mut Series, phi: f64) -> bool {
    let count = series.runs.len();
    if series.points.len() > LONGEST * count || series.contrasts(6) <= 0.0 {
        return false;
    }
    let most = if count == 1 { 3 } else { 1 };
    let removed = std::iter::from_fn(|| remove_greatest(series, phi)).take(most);
    removed.filter(|&cycles| count > 1 || cycles > SLOW).count() > 0
}
