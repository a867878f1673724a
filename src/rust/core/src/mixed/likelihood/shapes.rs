//! The traces `tr(C^-1 dS)` of the shape parameters, summed as the selected inverse is visited.

use super::evaluation::Evaluation;
use crate::linalg::panel::Panel;
use crate::linalg::vector::dot;
use crate::mixed::model::prior::Slope;
use crate::mixed::model::Model;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub struct ShapeTraces<'a> {
    model: &'a Model<'a>,
    /// Each slope, with the first column of its component.
    slopes: Vec<(usize, &'a Slope)>,
    /// (front, slope, row), in that order.
    rows: Arc<Vec<(u32, u32, u32)>>,
    place: Vec<usize>,
    pub sums: Vec<f64>,
}

impl<'a> ShapeTraces<'a> {
    pub fn new(at: &'a Evaluation<'a>) -> Self {
        let (model, structure, mut rows) = (at.model, &at.model.structure, Vec::new());
        let slopes = at
            .prior
            .slopes()
            .map(|(index, slope)| (model.components[index].start, slope));
        let slopes: Vec<_> = slopes.collect();
        for (index, (first, slope)) in slopes.iter().enumerate() {
            for row in 0..slope.rows.nrows() {
                let columns = slope
                    .rows
                    .columns(row)
                    .iter()
                    .chain(slope.change.columns(row));
                let leading = columns
                    .map(|j| first + j)
                    .min_by_key(|&j| structure.position[j]);
                rows.extend(
                    leading.map(|j| (structure.front_of[j] as u32, index as u32, row as u32)),
                );
            }
        }
        rows.sort_unstable();
        Self {
            model,
            place: vec![0; if rows.is_empty() { 0 } else { model.ncols() }],
            sums: vec![0.0; slopes.len()],
            slopes,
            rows: Arc::new(rows),
        }
    }

    fn rows_of(&self, front: usize) -> Range<usize> {
        let before = |front| {
            self.rows
                .partition_point(|entry| (entry.0 as usize) < front)
        };
        before(front)..before(front + 1)
    }

    pub fn reads(&self, front: usize) -> bool {
        !self.rows_of(front).is_empty()
    }

    /// `form` multiplies two rows, given by their places in the front, through the inverse.
    fn add(&mut self, front: usize, mut form: impl FnMut(&[(usize, f64)], &[(usize, f64)]) -> f64) {
        let own = self.rows[self.rows_of(front)].iter();
        if own.clone().next().is_some() {
            let columns = self.model.structure.fronts[front]
                .columns
                .iter()
                .enumerate();
            columns.for_each(|(at, &j)| self.place[j] = at);
        }
        let mut sides = [Vec::new(), Vec::new()];
        for &(_, index, row) in own {
            let (first, slope) = self.slopes[index as usize];
            for (side, rows) in sides.iter_mut().zip([&slope.rows, &slope.change]) {
                side.clear();
                side.extend(
                    rows.row(row as usize)
                        .map(|(j, value)| (self.place[first + j], value)),
                );
            }
            self.sums[index as usize] += 2.0 * form(&sides[0], &sides[1]);
        }
    }

    /// Less the derivatives of `log det S`.
    pub fn finish(self) -> Vec<f64> {
        let all = self.sums.iter().zip(self.slopes);
        all.map(|(sum, (_, slope))| sum - slope.share).collect()
    }

    pub fn add_root(&mut self, front: usize, root: &Panel) {
        let (mut one, mut other) = (Vec::new(), Vec::new());
        self.add(front, |left, right| {
            root.combine_rows(left.iter().copied(), &mut one);
            root.combine_rows(right.iter().copied(), &mut other);
            dot(&one, &other)
        });
    }

    pub fn add_covariance(&mut self, front: usize, covariance: &Panel) {
        self.add(front, |left, right| sparse_form(covariance, left, right));
    }
}

/// `left' matrix right`.
pub fn sparse_form(matrix: &Panel, left: &[(usize, f64)], right: &[(usize, f64)]) -> f64 {
    let image = |&(i, weight): &(usize, f64)| {
        let row = matrix.row(i);
        weight * right.iter().map(|&(j, value)| value * row[j]).sum::<f64>()
    };
    left.iter().map(image).sum()
}
