//! The shortest `z` with `n_i' z >= b_i`, by the dual method of Goldfarb and Idnani (1983).
//!
//! Inequalities come one at a time, so a caller need form only those that it finds violated. With
//! `N` the active normals, `z = N mu` and `mu >= 0`. Only the triangle of `N'N = T'T` is kept, so
//! the normals stay sparse, and a step costs the square of their number.

use super::vector::{add_multiple, dot, largest};
use std::rc::Rc;

/// A normal with less than this outside the span of the active ones lies in it.
const DEPENDENT: f64 = 1e-9;
/// What is left of a vector has lost digits if it is shorter than this, and is projected again.
const CANCELLED: f64 = 1e-2;

/// Entries of a normal that are fewer than this apart are kept in one run.
const GAP: usize = 8;

/// A sparse vector of length one, as dense runs and where they start, and the `length` that it had.
pub struct Normal {
    runs: Vec<(usize, Vec<f64>)>,
    pub length: f64,
}

impl Normal {
    pub fn new(dense: &[f64]) -> Self {
        let length = dot(dense, dense).sqrt();
        let places: Vec<usize> = (0..dense.len()).filter(|&j| dense[j] != 0.0).collect();
        let runs = places.chunk_by(|a, b| b - a < GAP).map(|run| {
            let values = dense[run[0]..=run[run.len() - 1]].iter();
            (run[0], values.map(|value| value / length).collect())
        });
        Self {
            runs: runs.collect(),
            length,
        }
    }

    pub fn dot(&self, vector: &[f64]) -> f64 {
        let runs = self.runs.iter();
        runs.map(|(start, run)| dot(run, &vector[*start..][..run.len()]))
            .sum()
    }

    fn add_to(&self, vector: &mut [f64], weight: f64) {
        for (start, run) in &self.runs {
            add_multiple(&mut vector[*start..][..run.len()], weight, run);
        }
    }
}

/// An inequality that holds with equality, under the caller's `index`.
pub struct Active {
    pub index: usize,
    pub normal: Rc<Normal>,
    pub multiplier: f64,
    /// Its column of `T`.
    column: Vec<f64>,
}

pub struct LeastDistance {
    pub point: Vec<f64>,
    pub active: Vec<Active>,
}

impl LeastDistance {
    pub fn new(size: usize) -> Self {
        Self {
            point: vec![0.0; size],
            active: Vec::new(),
        }
    }

    /// `Q' vector`, where `N = Q T`.
    fn coordinates(&self, vector: &[f64]) -> Vec<f64> {
        let mut solved = Vec::with_capacity(self.active.len() + 1);
        for (i, own) in self.active.iter().enumerate() {
            let known = dot(&own.column[..i], &solved);
            solved.push((own.normal.dot(vector) - known) / own.column[i]);
        }
        solved
    }

    /// `T^-1 coordinates`.
    fn weights(&self, mut coordinates: Vec<f64>) -> Vec<f64> {
        for (i, own) in self.active[..coordinates.len()].iter().enumerate().rev() {
            coordinates[i] /= own.column[i];
            let weight = coordinates[i];
            add_multiple(&mut coordinates[..i], -weight, &own.column[..i]);
        }
        coordinates
    }

    /// Takes from `vector` its projection `N r = Q t`, and returns `t` and `r`.
    pub fn remove_span(&self, vector: &mut [f64]) -> (Vec<f64>, Vec<f64>) {
        let (mut t, mut r) = (vec![0.0; self.active.len()], vec![0.0; self.active.len()]);
        let before = dot(vector, vector);
        for _ in 0..2 {
            let coordinates = self.coordinates(vector);
            add_multiple(&mut t, 1.0, &coordinates);
            let weights = self.weights(coordinates);
            add_multiple(&mut r, 1.0, &weights);
            for (own, weight) in self.active.iter().zip(weights) {
                own.normal.add_to(vector, -weight);
            }
            if dot(vector, vector) > CANCELLED * CANCELLED * before {
                break;
            }
        }
        (t, r)
    }

    /// A column of `Q`.
    pub fn direction(&self, place: usize) -> Vec<f64> {
        let (mut unit, mut direction) = (vec![0.0; place + 1], vec![0.0; self.point.len()]);
        unit[place] = 1.0;
        for (own, weight) in self.active.iter().zip(self.weights(unit)) {
            own.normal.add_to(&mut direction, weight);
        }
        direction
    }

    /// Makes an inequality inactive, and returns its multiplier.
    fn release(&mut self, place: usize) -> f64 {
        let released = self.active.remove(place);
        let mut rotations: Vec<(f64, f64)> = Vec::new();
        for own in &mut self.active[place..] {
            let column = &mut own.column[place..];
            for (i, (cosine, sine)) in rotations.iter().enumerate() {
                let (a, b) = (column[i], column[i + 1]);
                (column[i], column[i + 1]) = (cosine * a + sine * b, cosine * b - sine * a);
            }
            let last = rotations.len();
            let length = column[last].hypot(column[last + 1]);
            rotations.push((column[last] / length, column[last + 1] / length));
            column[last] = length;
            own.column.pop();
        }
        released.multiplier
    }

    /// Moves to the shortest point that also has `normal' z = bound`, which the present one falls
    /// short of. False if there is none.
    pub fn impose(&mut self, index: usize, normal: Rc<Normal>, bound: f64) -> bool {
        // Rounding can have moved the point off an active one.
        let place = self.active.iter().position(|own| own.index == index);
        let mut multiplier = place.map_or(0.0, |place| self.release(place));
        loop {
            let mut free = vec![0.0; self.point.len()];
            normal.add_to(&mut free, 1.0);
            let (mut column, rates) = self.remove_span(&mut free);
            let length = dot(&free, &free).sqrt();
            let full = match length > DEPENDENT {
                true => (bound - normal.dot(&self.point)).max(0.0) / (length * length),
                false => f64::INFINITY,
            };
            let least = DEPENDENT * largest(&rates);
            let falling = (0..rates.len()).filter(|&i| rates[i] > least);
            let blocking = falling
                .map(|i| (i, self.active[i].multiplier.max(0.0) / rates[i]))
                .min_by(|a, b| a.1.total_cmp(&b.1))
                .filter(|first| first.1 < full);
            let step = blocking.map_or(full, |first| first.1);
            if !step.is_finite() {
                return false;
            }
            if full.is_finite() {
                add_multiple(&mut self.point, step, &free);
            }
            for (own, rate) in self.active.iter_mut().zip(rates) {
                own.multiplier -= step * rate;
            }
            multiplier += step;
            let Some((place, _)) = blocking else {
                column.push(length);
                self.active.push(Active {
                    index,
                    normal,
                    multiplier,
                    column,
                });
                return true;
            };
            self.release(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::random::{normals, seeded};

    #[test]
    fn the_point_meets_the_conditions_of_karush_kuhn_and_tucker() {
        for seed in 0..200 {
            // More inequalities than dimensions, all of which hold at `inside`.
            let generator = &mut seeded(seed);
            let inside = normals(generator, 5);
            let all: Vec<_> = (0..30)
                .map(|_| Rc::new(Normal::new(&normals(generator, 5))))
                .collect();
            let slack = |i: usize, point: &[f64]| all[i].dot(point) - all[i].dot(&inside) + 0.1;
            let mut nearest = LeastDistance::new(5);
            while let Some(i) = (0..30).find(|&i| slack(i, &nearest.point) < -1e-12) {
                assert!(nearest.impose(i, Rc::clone(&all[i]), all[i].dot(&inside) - 0.1));
            }
            let mut rest = nearest.point.clone();
            for own in &nearest.active {
                assert!(own.multiplier >= 0.0 && slack(own.index, &nearest.point).abs() < 1e-10);
                own.normal.add_to(&mut rest, -own.multiplier);
            }
            assert!(largest(&rest) < 1e-10);
        }
    }
}
