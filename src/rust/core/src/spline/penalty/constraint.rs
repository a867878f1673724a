//! Linear constraints `C a = v` on B-spline coefficients (Welham, slides 26 and 29).
//!
//! Each constraint is solved for one coefficient, by Gauss-Jordan elimination on the few columns
//! that the constraints involve, so the map from the free coefficients stays sparse.

use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::{add_multiple, largest};
use crate::numeric::runtime::check_interrupt;
use crate::spline::basis::{design, Basis, LocalBasis, Padding};
use nalgebra::DMatrix;

/// Relative to the size of its terms, a constraint's value below this is rounding error.
const ROUNDING: f64 = 1e-13;
/// A row of unit size that elimination shrinks below this depends on the others.
const DEPENDENT: f64 = 1e-10;

pub enum Constraint {
    Natural,
    Periodic,
    Through {
        x: f64,
        value: f64,
        deriv: usize,
    },
    /// A column for each constraint `c'a = 0` on the coefficients of the user's basis.
    Matrix(DMatrix<f64>),
}

/// The condition that the sum of `weight * a[column]` over `entries` is `value`.
pub struct Condition {
    entries: Vec<(usize, f64)>,
    pub value: f64,
    /// The sum of the sizes of the terms from which the weights were computed.
    size: f64,
}

impl Condition {
    pub fn new(entries: impl IntoIterator<Item = (usize, f64)>, value: f64) -> Self {
        let entries: Vec<_> = entries.into_iter().filter(|e| e.1 != 0.0).collect();
        let size = entries.iter().map(|entry| entry.1.abs()).sum();
        Self {
            entries,
            value,
            size,
        }
    }

    /// The same condition on the weights of a combination of `splines`, each of size about one.
    pub fn restrict(&self, splines: &[Vec<f64>]) -> Self {
        let weight = |spline: &Vec<f64>| {
            let sum: f64 = self
                .entries
                .iter()
                .map(|&(j, weight)| weight * spline[j])
                .sum();
            let is_rounding = sum.abs() <= ROUNDING * self.size * largest(spline);
            if is_rounding {
                0.0
            } else {
                sum
            }
        };
        Self::new(splines.iter().map(weight).enumerate(), self.value)
    }

    /// Whether the `index`-th unknown takes part.
    pub fn involves(&self, index: usize) -> bool {
        self.entries.iter().any(|entry| entry.0 == index)
    }
}

/// The outer `m - 1` coefficients of the `m`-th derivative vanish at each end.
fn natural(basis: &Basis) -> Result<Vec<Condition>> {
    let order = basis.natural_order()?;
    let derivative = basis.splines.derivative_map(order);
    let rows = (0..order - 1).flat_map(|i| [i, derivative.nrows() - 1 - i]);
    Ok(rows
        .map(|i| Condition::new(derivative.row(i), 0.0))
        .collect())
}

/// The derivatives below the degree agree at the two ends.
fn periodic(basis: &Basis) -> Vec<Condition> {
    let splines = &basis.splines;
    let (count, knots) = (splines.intervals().count(), splines.scaled_knots());
    let condition = |j: usize| {
        if splines.uniform || splines.padding == Padding::Periodic {
            return Condition::new([(j, 1.0), (j + count, -1.0)], 0.0);
        }
        let [mut start, mut end] = [0, 1].map(|_| vec![0.0; splines.width()]);
        splines.piece(0, (knots[0], 0.0), j, &mut start);
        splines.piece(count - 1, (knots[count], 0.0), j, &mut end);
        let end = (count - 1..).zip(end.into_iter().map(|value| -value));
        Condition::new(start.into_iter().enumerate().chain(end), 0.0)
    };
    (0..splines.degree).map(condition).collect()
}

fn from_matrix(basis: &Basis, matrix: &DMatrix<f64>) -> Result<Vec<Condition>> {
    let (rows, size) = (matrix.nrows(), basis.size());
    if rows != size {
        return Err(Error::input(format!(
            "A constraint matrix needs a row for each of the {size} basis functions, but it has \
             {rows}."
        )));
    }
    let coordinates = basis.coordinates();
    let norm = |i| coordinates.values(i).iter().map(|value| value.abs()).sum();
    let norms: Vec<f64> = (0..size).map(norm).collect();
    let condition = |column: &[f64]| Condition {
        size: column
            .iter()
            .zip(&norms)
            .map(|(c, norm)| c.abs() * norm)
            .sum(),
        ..Condition::new(
            coordinates.transpose_times(column).into_iter().enumerate(),
            0.0,
        )
    };
    Ok(matrix.as_slice().chunks(size).map(condition).collect())
}

impl Constraint {
    pub fn conditions(&self, basis: &Basis) -> Result<Vec<Condition>> {
        match *self {
            Self::Natural => natural(basis),
            Self::Periodic => Ok(periodic(basis)),
            Self::Matrix(ref matrix) => from_matrix(basis, matrix),
            Self::Through { x, value, deriv } => {
                let degree = basis.splines.degree;
                if deriv > degree {
                    return Err(Error::input(format!(
                        "A spline of degree {degree} has no derivative of order {deriv} to \
                         constrain."
                    )));
                }
                let row = design(&basis.splines, &[x], deriv);
                Ok(vec![Condition::new(row.row(0), value)])
            }
        }
    }
}

/// The solutions of a set of conditions: `particular + map * (the free unknowns)`.
pub struct Solutions {
    pub free: Vec<usize>,
    pub map: SparseRows,
    /// `None` if the conditions contradict each other.
    pub particular: Option<Vec<f64>>,
}

pub fn solve(conditions: &[Condition], size: usize) -> Result<Solutions> {
    let entries = conditions.iter().flat_map(|condition| &condition.entries);
    let mut columns: Vec<usize> = entries.map(|entry| entry.0).collect();
    columns.sort_unstable();
    columns.dedup();
    let width = columns.len();
    // Rows of unit size over `columns`, each followed by its value.
    let dense_row = |condition: &Condition| {
        let mut row = vec![0.0; width + 1];
        for &(j, weight) in &condition.entries {
            row[columns.partition_point(|&column| column < j)] += weight;
        }
        row[width] = condition.value;
        let norm = Some(largest(&row[..width])).filter(|&norm| norm > 0.0);
        row.iter()
            .map(|value| value / norm.unwrap_or(1.0))
            .collect()
    };
    let mut pending: Vec<Vec<f64>> = conditions.iter().map(dense_row).collect();
    let value_scale = pending
        .iter()
        .fold(0.0, |most, row| row[width].abs().max(most));
    let mut solved: Vec<(usize, Vec<f64>)> = Vec::new();
    loop {
        check_interrupt()?;
        let cells = (0..pending.len()).flat_map(|i| (0..width).map(move |j| (i, j)));
        let magnitude = |&(i, j): &(usize, usize)| pending[i][j].abs();
        let best = cells.max_by(|a, b| magnitude(a).total_cmp(&magnitude(b)));
        let Some((i, pivot)) = best.filter(|cell| magnitude(cell) > DEPENDENT) else {
            break;
        };
        let row = pending.swap_remove(i);
        let row: Vec<f64> = row.iter().map(|value| value / row[pivot]).collect();
        for other in pending
            .iter_mut()
            .chain(solved.iter_mut().map(|s| &mut s.1))
        {
            let weight = -other[pivot];
            add_multiple(other, weight, &row);
        }
        solved.push((pivot, row));
    }

    let mut equations = vec![None; size];
    solved
        .iter()
        .for_each(|(pivot, row)| equations[columns[*pivot]] = Some(row));
    let free: Vec<usize> = (0..size).filter(|&j| equations[j].is_none()).collect();
    let mut position = vec![0; size];
    free.iter()
        .enumerate()
        .for_each(|(at, &j)| position[j] = at);
    let mut map = SparseRows::new(free.len());
    for (j, equation) in equations.iter().enumerate() {
        match equation {
            None => map.push_row([(position[j], 1.0)]),
            Some(row) => {
                let others = columns.iter().zip(*row).filter(|entry| *entry.0 != j);
                map.push_row(others.map(|(&column, weight)| (position[column], -weight)));
            }
        }
    }
    let consistent = pending
        .iter()
        .all(|row| row[width].abs() <= DEPENDENT * value_scale);
    let values = equations
        .iter()
        .map(|row| row.map_or(0.0, |row| row[width]));
    Ok(Solutions {
        particular: consistent.then(|| values.collect()),
        free,
        map,
    })
}
