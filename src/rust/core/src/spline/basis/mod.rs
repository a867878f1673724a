//! The bases that users name (Welham, slides 6, 12, 17, 21 and 28).
//!
//! Each is held as a pair of maps between its coefficients and those of B-splines on the same
//! knots, so that all computing is done with B-splines.

mod bridge;
mod bspline;
mod distinct;
mod intervals;
mod kernel;
mod local;
mod metric;

pub use bridge::Bridge;
pub use bspline::{BSplines, Beyond, Padding};
pub use distinct::{distinct, distinct_phases, few_distinct};
pub use intervals::raw_powers;
use intervals::{frame, Intervals};
pub use kernel::Kernel;
pub use local::{design, LocalBasis};
pub use metric::{support, Metric, Orthonormal};

use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::{product, select};
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS, FEWER_RESULTS};
use nalgebra::DMatrix;

/// The most functions for which a dense square matrix is formed.
const MAX_DENSE: usize = 3000;

pub fn check_dense(size: usize) -> Result<()> {
    if size > MAX_DENSE {
        return Err(Error::Limit(format!(
            "This needs a dense matrix for {size} basis functions, but the limit is {MAX_DENSE}. \
             Use fewer knots."
        )));
    }
    require_memory(&[(size * size, 64)], FEWER_EFFECTS)
}

#[derive(Clone, Copy, PartialEq)]
pub enum BasisKind {
    BSpline,
    /// `1, x, ..., x^p`, then `(x - knot)_+^p` for each interior knot.
    Power,
    /// B-splines, of which the outer `(p - 1) / 2` at each end are absorbed into their neighbours
    /// to meet the natural end conditions.
    Natural,
}

pub struct Basis {
    pub family: BasisKind,
    pub splines: BSplines,
}

impl Basis {
    /// Only `Padding::Spaced` gives the B-spline and natural bases the coefficients that users see.
    pub fn new(family: BasisKind, knots: &[f64], degree: usize, padding: Padding) -> Result<Self> {
        let splines = BSplines::new(knots, degree, padding, Beyond::Taylor(degree))?;
        let mut basis = Self { family, splines };
        if family == BasisKind::Natural {
            basis.splines.beyond = Beyond::Taylor(basis.natural_order()? - 1);
        }
        Ok(basis)
    }

    /// `m`, where natural splines have degree `2m - 1`.
    pub fn natural_order(&self) -> Result<usize> {
        let degree = self.splines.degree;
        let order = degree.div_ceil(2);
        if degree % 2 == 0 {
            return Err(Error::input(format!(
                "A natural spline has an odd degree, but this one has degree {degree}."
            )));
        }
        if self.splines.scaled_knots().len() < order {
            return Err(Error::input(format!(
                "A natural spline of degree {degree} needs at least {order} knots."
            )));
        }
        Ok(order)
    }

    /// How many B-splines at each end have no coefficient of their own.
    fn absorbed(&self) -> usize {
        match self.family {
            BasisKind::Natural => self.splines.degree / 2,
            _ => 0,
        }
    }

    pub fn size(&self) -> usize {
        self.splines.size() - 2 * self.absorbed()
    }

    /// The map from B-spline coefficients to this basis's, for curves in its span.
    pub fn coordinates(&self) -> SparseRows {
        let (splines, degree) = (&self.splines, self.splines.degree);
        if self.family != BasisKind::Power {
            return select(splines.size(), (self.absorbed()..).take(self.size()));
        }
        let mut map = SparseRows::new(splines.size());
        let mut values = vec![0.0; degree + 1];
        let mut factorial = 1.0;
        for power in 0..=degree {
            factorial *= power.max(1) as f64;
            splines.piece(0, (splines.scaled(0.0), 0.0), power, &mut values);
            map.push_row(values.iter().map(|value| value / factorial).enumerate());
        }
        // A truncated power's coefficient is the jump of the top derivative over p!.
        let unit = splines.factor.powi(degree as i32) / factorial;
        let mut jumps = SparseRows::new(splines.intervals().count());
        (1..jumps.ncols()).for_each(|i| jumps.push_row([(i - 1, -unit), (i, unit)]));
        let jumps = product(&jumps, &splines.derivative_map(degree));
        (0..jumps.nrows()).for_each(|i| map.push_row(jumps.row(i)));
        map
    }

    /// The B-spline coefficients of this basis's functions, a column for each.
    pub fn functions(&self) -> Result<SparseRows> {
        match self.family {
            BasisKind::Power => self.truncated_powers(),
            _ => Ok(self.absorb_ends()),
        }
    }

    fn truncated_powers(&self) -> Result<SparseRows> {
        check_dense(self.size())?;
        let (splines, degree) = (&self.splines, self.splines.degree);
        let mut columns = SparseRows::new(splines.size());
        for power in 0..=degree {
            columns.push_row(splines.monomial(0.0, 1.0, power).into_iter().enumerate());
        }
        for i in 1..splines.intervals().count() {
            let knot = splines.scaled_knots()[i];
            columns.push_row((i + degree..splines.size()).map(|j| {
                let arguments = splines.blossom_knots(j).iter();
                (j, arguments.map(|t| (t - knot) / splines.factor).product())
            }));
        }
        Ok(columns.transpose())
    }

    /// The outer `m - 1` coefficients of a natural spline's `m`-th derivative vanish, and each of
    /// these conditions gives one coefficient of the spline from the `m` inside it.
    fn absorb_ends(&self) -> SparseRows {
        let (outer, size) = (self.absorbed(), self.splines.size());
        let mut rows = vec![Vec::new(); size];
        (0..self.size()).for_each(|j| rows[outer + j].push((j, 1.0)));
        if outer > 0 {
            let conditions = self.splines.derivative_map(outer + 1);
            let last = conditions.nrows() - 1;
            let steps = (0..outer).rev();
            for (condition, target) in steps.flat_map(|i| [(i, i), (last - i, size - 1 - i)]) {
                let pivot = conditions.values(condition)[target - condition];
                let mut sum = std::collections::BTreeMap::new();
                for (j, weight) in conditions.row(condition) {
                    for &(column, value) in &rows[j] {
                        *sum.entry(column).or_insert(0.0) -= weight / pivot * value;
                    }
                }
                rows[target] = sum.into_iter().collect();
            }
        }
        let mut map = SparseRows::new(self.size());
        rows.into_iter().for_each(|row| map.push_row(row));
        map
    }

    /// The design matrix. Truncated powers are evaluated directly, which keeps their zeros exact.
    pub fn evaluate(&self, x: &[f64], deriv: usize) -> Result<DMatrix<f64>> {
        let each = 16 * self.size() + 80 * self.splines.width();
        require_memory(&[(x.len(), each)], FEWER_RESULTS)?;
        if self.family != BasisKind::Power {
            return Ok(product(&design(&self.splines, x, deriv), &self.functions()?).to_dense());
        }
        let (knots, degree) = (self.splines.intervals().knots(), self.splines.degree);
        let derivative = |x: f64, power: usize| match power.checked_sub(deriv) {
            Some(rest) => (rest + 1..=power).product::<usize>() as f64 * x.powi(rest as i32),
            None => 0.0,
        };
        Ok(DMatrix::from_fn(x.len(), self.size(), |i, j| match j {
            _ if j <= degree => derivative(x[i], j),
            _ if x[i] >= knots[j - degree] => derivative(x[i] - knots[j - degree], degree),
            _ => 0.0,
        }))
    }

    pub fn check_same_span(&self, other: &Self) -> Result<()> {
        let [ours, theirs] = [self, other].map(|basis| basis.splines.intervals().knots());
        let slack = |knot: f64| 4.0 * f64::EPSILON * knot.abs() + 1e-12 * self.splines.frame().1;
        let same_knot = |(a, b): (&f64, &f64)| (a - b).abs() <= slack(*a);
        let cause = if self.splines.degree != other.splines.degree {
            "their degrees differ"
        } else if ours.len() != theirs.len() || !ours.iter().zip(theirs).all(same_knot) {
            "their knots differ"
        } else if self.size() != other.size() {
            "only one of them is natural"
        } else {
            return Ok(());
        };
        Err(Error::input(format!(
            "The two bases do not span the same space: {cause}."
        )))
    }

    /// `A` such that this basis's design matrix is that of `to` times `A`.
    pub fn change_to(&self, to: &Self) -> Result<DMatrix<f64>> {
        self.check_same_span(to)?;
        check_dense(self.size())?;
        if self.family == to.family {
            return Ok(DMatrix::identity(self.size(), self.size()));
        }
        Ok(product(&to.coordinates(), &self.functions()?).to_dense())
    }
}
