//! The leverages of the cubic spline, from the information that each side has about each row.
//!
//! An information matrix is held as its determinant and its adjugate, which is that times the
//! covariance. A diffuse start is then all zeros, and no step has a subtraction.

use super::Cubic;
use crate::error::Result;

#[derive(Clone, Copy, Default)]
struct Information {
    level: f64,
    cross: f64,
    slope: f64,
    determinant: f64,
}

impl Information {
    /// `noise` is the variance that the slope gains over the gap.
    #[inline(always)]
    fn predicted(self, gap: f64, noise: f64) -> Self {
        let (third, added) = (gap * gap / 3.0, self.determinant * noise);
        let (growth, cross) = (self.level + gap * self.cross, self.cross + gap * self.slope);
        let share = (1.0 + noise * (growth + third * (self.slope + 0.25 * added))).recip();
        Self {
            level: share * (growth + gap * cross + added * third),
            cross: share * (cross + 0.5 * added * gap),
            slope: share * (self.slope + added),
            determinant: share * self.determinant,
        }
    }

    #[inline(always)]
    fn updated(self, weight: f64) -> Self {
        Self {
            slope: self.slope + weight,
            determinant: self.determinant + weight * self.level,
            ..self
        }
    }

    /// With that from the other side, whose slope has the opposite sign.
    fn level_variance(&self, other: &Self) -> f64 {
        let shared =
            self.level * other.slope + self.slope * other.level + 2.0 * self.cross * other.cross;
        (self.level + other.level) / (self.determinant + other.determinant + shared)
    }
}

impl Cubic<'_> {
    pub fn leverages(&self, lambda: f64) -> Result<Vec<f64>> {
        let (count, ratio) = (self.times.len(), lambda.recip());
        let weight = |row: usize| self.weights.get(row).copied().unwrap_or(1.0);
        // What is known before each row, from the start and from the end.
        let sides = self.on_halves([(), ()], |half, ()| {
            let (mut known, mut last) = (Information::default(), self.times[half.row(0)]);
            let before = |row: usize| {
                let gap = (self.times[row] - last).abs() * self.scale;
                let before = known.predicted(gap, gap * ratio);
                (known, last) = (before.updated(weight(row)), self.times[row]);
                before
            };
            (0..count)
                .map(|step| half.row(step))
                .map(before)
                .collect::<Vec<_>>()
        })?;
        let rows = sides[0].iter().zip(sides[1].iter().rev()).enumerate();
        let leverage = |(row, (left, right)): (usize, (&Information, _))| {
            weight(row) * left.updated(weight(row)).level_variance(right)
        };
        Ok(rows.map(leverage).collect())
    }
}
