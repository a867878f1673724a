//! Sine waves of few points each, which a spline's prior describes so badly that correlated errors
//! have the greater likelihood. Unlike those, a wave stands out of the whitened periodogram.

use super::series::{Point, Series};
use crate::linalg::vector::{add_multiple, dot};
use crate::numeric::simd::vectorised;
use std::f64::consts::TAU;

/// A series with more points has too many in each of the waves that are sought.
const LONGEST: usize = 1000;
const MOST_CYCLES: f64 = 48.0;
/// In cycles over a series.
const SPACING: f64 = 1.0 / 3.0;
/// One series' spline does justice to a slower wave. Many with the same one show its faults.
const SLOW: f64 = 1.75;

/// One series after whitening, less its line.
struct Whitened {
    phi: f64,
    line: [Vec<f64>; 2],
    response: Vec<f64>,
}

/// A sine and a cosine at some points.
type Wave = [Vec<f64>; 2];

#[inline(always)]
fn whiten(phi: f64, weighted: &[f64], out: &mut Vec<f64>) {
    out.clear();
    out.push(weighted[0] * (1.0 - phi * phi).sqrt());
    out.extend(
        weighted[1..]
            .iter()
            .zip(weighted)
            .map(|(now, before)| now - phi * before),
    );
}

impl Whitened {
    fn new(points: &[Point], phi: f64) -> Self {
        let mut columns: Vec<Vec<f64>> = Vec::new();
        let sources: [fn(&Point) -> f64; 3] = [|_| 1.0, |point| point.x, |point| point.y];
        for source in sources {
            let weighted: Vec<_> = points
                .iter()
                .map(|point| point.root * source(point))
                .collect();
            let mut column = Vec::new();
            whiten(phi, &weighted, &mut column);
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
            phi,
            line: [level, slope],
            response,
        }
    }

    /// The coefficients of a weighted `wave`'s (sine, cosine), and the sum of squares that they explain.
    #[inline(always)]
    fn fit(&self, wave: &Wave, [sine, cosine]: &mut Wave) -> ([f64; 2], f64) {
        whiten(self.phi, &wave[0], sine);
        whiten(self.phi, &wave[1], cosine);
        let s = [dot(&self.line[0], sine), dot(&self.line[1], sine)];
        let c = [dot(&self.line[0], cosine), dot(&self.line[1], cosine)];
        let squares = [dot(sine, sine), dot(cosine, cosine)];
        let ridge = 1e-9 * (squares[0] + squares[1]);
        let ss = squares[0] - dot(&s, &s) + ridge;
        let cc = squares[1] - dot(&c, &c) + ridge;
        let sc = dot(sine, cosine) - dot(&s, &c);
        let sides = [dot(sine, &self.response), dot(cosine, &self.response)];
        let solved = [cc * sides[0] - sc * sides[1], ss * sides[1] - sc * sides[0]];
        let coefficients = solved.map(|own| own / (ss * cc - sc * sc));
        (coefficients, dot(&coefficients, &sides))
    }
}

fn wave(points: &[Point], frequency: f64) -> Wave {
    let values = points.iter().map(|point| (frequency * point.x).sin_cos());
    let both: (Vec<_>, Vec<_>) = values.unzip();
    both.into()
}

fn weighted(points: &[Point], wave: &Wave) -> Wave {
    wave.each_ref().map(|own| {
        own.iter()
            .zip(points)
            .map(|(value, point)| value * point.root)
            .collect()
    })
}

/// Adds the frequency of `turn` to that of a wave.
#[inline(always)]
fn quicken([sines, cosines]: &mut Wave, turn: &Wave) {
    for ((sine, cosine), (s, c)) in sines
        .iter_mut()
        .zip(cosines)
        .zip(turn[0].iter().zip(&turn[1]))
    {
        (*sine, *cosine) = (*sine * c + *cosine * s, *cosine * c - *sine * s);
    }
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
        let points = &series.points[run.clone()];
        let (own, turn) = (Whitened::new(points, phi), wave(points, step));
        total += dot(&own.response, &own.response);
        let mut values = weighted(points, &turn);
        vectorised(
            #[inline(always)]
            || {
                for power in &mut powers {
                    *power += own.fit(&values, &mut scratch).1;
                    quicken(&mut values, &turn);
                }
            },
        );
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
        let [a, b] = Whitened::new(points, phi)
            .fit(&weighted(points, &values), &mut scratch)
            .0;
        for (i, point) in points.iter_mut().enumerate() {
            point.y -= a * values[0][i] + b * values[1][i];
        }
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
