//! A shape as the formula asks for it: the sign of a derivative of the mean, at every x.

use super::columns::Design;
use super::rows::{Moving, Piece, Rows};
use super::spec::Frame;
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::largest;
use crate::spline::positivity::Pieces;

/// `sign` times the derivative of this `order` by `variable` is nowhere negative, in any cell.
pub struct Inequality {
    pub variable: usize,
    pub order: usize,
    pub sign: f64,
    /// If it is the coefficient of this variable that has the shape.
    pub by: Option<usize>,
    /// Whether the random terms count.
    pub random: bool,
    /// The curves in that variable that count.
    pub curves: Vec<usize>,
    /// The mean is a polynomial of this `degree` between the `breaks`, and beyond them.
    pub breaks: Vec<f64>,
    pub degree: usize,
    /// For each variable and each group, its value in every cell.
    pub variables: Vec<Vec<f64>>,
    pub groups: Vec<Vec<i32>>,
}

fn repeated<T: Copy>(columns: &[Vec<T>], times: usize) -> Vec<Vec<T>> {
    let each = |&value: &T| std::iter::repeat_n(value, times);
    let column = |column: &Vec<T>| column.iter().flat_map(each).collect();
    columns.iter().map(column).collect()
}

impl Inequality {
    pub fn cells(&self) -> usize {
        self.variables[self.variable].len()
    }

    /// The conditions on the Taylor coefficients of one cell. Calls `visit` with every (coefficient,
    /// raw column, value), cell after cell. No coefficient depends on the units of a variable.
    pub fn expand(&self, design: &Design, mut visit: impl FnMut(usize, usize, f64)) -> SparseRows {
        let (pieces, spec) = (Pieces::new(&self.breaks), &design.spec);
        let count = pieces.centres.len();
        let (mut variables, groups) = (
            repeated(&self.variables, count),
            repeated(&self.groups, count),
        );
        variables[self.variable] = pieces.centres.repeat(self.cells());
        let frame = Frame {
            nrows: count * self.cells(),
            variables: variables.iter().map(Vec::as_slice).collect(),
            groups: groups.iter().map(Vec::as_slice).collect(),
        };
        let lowest = self.order.min(self.degree);
        let size = self.degree - lowest + 1;
        let unit = |by: usize| largest(spec.frame.variables[by]);
        let mut scale = self.sign * self.by.map_or(1.0, unit) * pieces.span.powi(lowest as i32);
        for power in 0..size {
            let partials = self.partials(lowest + power).into_iter();
            let parts = partials.map(|partial| Piece {
                partial,
                ..Piece::plain(&frame)
            });
            Rows::new(design, frame.nrows, parts.collect())
                .for_each_entry(|row, raw, value| visit(row * size + power, raw, scale * value));
            scale *= pieces.span / (power + 1) as f64;
        }
        match lowest < self.order {
            true => pieces.rising_steps(),
            false => pieces.nonnegative(size - 1),
        }
    }

    /// The partial derivatives whose sum is the whole one of this `order`.
    fn partials(&self, order: usize) -> Vec<Vec<Moving>> {
        let along = |&curve: &usize| vec![Moving::Curve(curve); order];
        let mut partials: Vec<_> = self.curves.iter().map(along).collect();
        match order {
            0 => partials.truncate(1),
            1 => partials.push(vec![Moving::Variable(self.variable)]),
            _ => (),
        }
        for partial in &mut partials {
            partial.extend(self.by.map(Moving::Variable));
        }
        partials
    }
}
