//! The degrees of freedom of Student's t, where many rows have high leverage.
//!
//! The search for the shape holds the crowding, which in truth moves with the tail. So it ends a
//! little off the peak of the likelihood that fits with a given tail report. Parabolas find that.

use super::search::Search;
use super::starts::Start;
use super::{Point, Shape, Solver};
use crate::error::Result;

const MOST_PROBES: usize = 12;
const FIRST_STEP: f64 = 0.02;
/// A gain in deviance that says nothing about the tail.
pub(super) const IDLE: f64 = 1e-3;

/// Where to look next, given the deviance at increasing tails, of which the `best` is least.
fn next_tail(known: &[(f64, f64)], best: usize, most: f64) -> Option<f64> {
    let (here, last) = (known[best].0, known.len() - 1);
    let stride =
        |other: Option<&(f64, f64)>| other.map_or(FIRST_STEP, |o| 2.0 * (o.0 - here).abs());
    if best == 0 && here > 0.0 {
        return Some((here - stride(known.get(1))).max(0.0));
    }
    if best == last && here < most {
        return Some((here + stride(known[..best].last())).min(most));
    }
    let [a, b, c] = *known.get(best.checked_sub(1)?..)?.first_chunk()?;
    let (left, right) = ((b.1 - a.1) / (b.0 - a.0), (c.1 - b.1) / (c.0 - b.0));
    let bend = (right - left) / (c.0 - a.0);
    let step = -0.5 * (left / bend + b.0 - a.0);
    (bend * step * step > IDLE).then_some(here + step)
}

impl<S: Solver> Search<'_, S> {
    /// The maximum near `point` for the tail of this `shape`.
    pub(super) fn at_tail(
        &self,
        point: &Point<S::Parameters>,
        shape: Shape,
    ) -> Result<Point<S::Parameters>> {
        let start = Start {
            holds_tail: true,
            ..self.start_at(point, shape)?
        };
        self.maximise(start, self.observations.tolerance().max(1e-8))
    }

    pub(super) fn with_best_tail(
        &self,
        point: Point<S::Parameters>,
    ) -> Result<Point<S::Parameters>> {
        let (observations, laplace) = (self.observations, &point.laplace);
        // About the slope that was left out. The curvature grows with the rows.
        let slope = observations.family.shortfall(laplace.shape) * laplace.crowding();
        let matters = slope * slope > 0.1 * IDLE * observations.count();
        let Some(range) = observations.tail_range.filter(|_| matters) else {
            return Ok(point);
        };
        // A steeper one holds the tail at its bound.
        if self
            .shape_slopes(&observations.coordinates(laplace.shape), &point)?
            .gradient[1]
            < -slope
        {
            return Ok(point);
        }
        let mut points = vec![point];
        loop {
            let place = |point: &Point<_>| (point.laplace.shape.tail, self.reported(point));
            let known: Vec<_> = points.iter().map(place).collect();
            let best = (0..known.len()).fold(0, |a, b| if known[b].1 < known[a].1 { b } else { a });
            let is_open = known.len() <= MOST_PROBES && !self.interpolates(&points[best]);
            let Some(tail) = next_tail(&known, best, range.most).filter(|_| is_open) else {
                return Ok(points.swap_remove(best));
            };
            let mut shape = Shape {
                tail,
                ..points[best].laplace.shape
            };
            if let Some(other) = points.get(if best == 0 { 1 } else { best - 1 }) {
                let (own, other) = (points[best].laplace.shape, other.laplace.shape);
                let share = (tail - own.tail) / (other.tail - own.tail);
                shape.dispersion *= (other.dispersion / own.dispersion)
                    .powf(share)
                    .clamp(0.5, 2.0);
            }
            let found = self.at_tail(&points[best], shape)?;
            points.insert(known.partition_point(|own| own.0 < tail), found);
        }
    }
}
