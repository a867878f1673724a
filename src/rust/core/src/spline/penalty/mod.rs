//! Penalties (Welham, slides 10, 16, 22 and 26), each as a square root and an exact null space.
//!
//! The penalty of the spline with B-spline coefficients `a` is `|root a|^2`, in the user's units.
//! Only a user's matrix is ever factorised; the other roots are banded and built directly.

pub mod constraint;
mod derivative;
mod matrix;

pub(super) use derivative::gauss_legendre;

use super::basis::{check_dense, Basis, BasisKind, LocalBasis};
use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::{product, select};
use nalgebra::DMatrix;

pub enum Penalty {
    /// The sum of squared differences of this order.
    Difference(usize),
    /// The same, around the circle of coefficients of a periodic spline.
    CyclicDifference(usize),
    /// The integral over the range of the squared derivative of this order.
    Derivative(usize),
    /// The same, with rows of its own for each interval, which can then be weighted.
    LocalDerivative(usize),
    /// The sum of squared coefficients, apart from those of a power basis's polynomial.
    Ridge,
    Matrix(DMatrix<f64>),
}

pub struct FactoredPenalty {
    pub root: SparseRows,
    /// The null space holds the polynomials with this many coefficients,
    pub polynomials: usize,
    /// and these other splines.
    pub others: Vec<Vec<f64>>,
}

/// `rows` differences of `period` coefficients out of `size`, wrapping after the last.
fn differences(order: usize, rows: usize, period: usize, size: usize) -> SparseRows {
    let mut weights = vec![0.0; period.min(order + 1)];
    let mut weight = 1.0;
    for k in 0..=order {
        weights[k % period] += weight;
        weight = -weight * (order - k) as f64 / (k + 1) as f64;
    }
    let mut root = SparseRows::new(size);
    for i in 0..rows {
        let (straight, wrapped) = weights.split_at(weights.len().min(period - i));
        let entries = (0..).zip(wrapped).chain((i..).zip(straight));
        root.push_row(entries.map(|(j, &weight)| (j, weight)));
    }
    root
}

fn factor_differences(basis: &Basis, order: usize) -> Result<FactoredPenalty> {
    let (size, splines) = (basis.size(), &basis.splines);
    if order >= size {
        return Err(Error::input(format!(
            "Differences of order {order} need more than {order} basis functions, but there are \
             {size}. Use more knots."
        )));
    }
    // The null space is the polynomials in the index, and equal spacing makes them polynomials in x.
    let polynomials = order.min(match basis.family {
        BasisKind::Power => 0,
        _ if !splines.uniform => 1,
        BasisKind::Natural => basis.natural_order()?,
        BasisKind::BSpline => splines.degree + 1,
    });
    let others = (polynomials..order).map(|power| {
        let index = (0..size).map(|j| 2.0 * j as f64 / (size - 1) as f64 - 1.0);
        let coefficients: Vec<f64> = index.map(|z| z.powi(power as i32)).collect();
        Ok(basis.functions()?.times(&coefficients))
    });
    let root = differences(order, size - order, size, size);
    Ok(FactoredPenalty {
        root: product(&root, &basis.coordinates()),
        polynomials,
        others: others.collect::<Result<_>>()?,
    })
}

impl Penalty {
    pub fn factor(&self, basis: &Basis) -> Result<FactoredPenalty> {
        let splines = &basis.splines;
        let (root, polynomials) = match *self {
            Self::Difference(order) => return factor_differences(basis, order),
            Self::Matrix(ref matrix) => return matrix::factor(basis, matrix),
            Self::Derivative(order) => (derivative::root(splines, order, false)?, order),
            Self::LocalDerivative(order) => (derivative::root(splines, order, true)?, order),
            Self::CyclicDifference(order) => {
                let period = splines.intervals().count();
                let root = differences(order, period, period, splines.size());
                (root, order.min(1))
            }
            Self::Ridge => {
                let free = usize::from(basis.family == BasisKind::Power) * (splines.degree + 1);
                let penalised = select(basis.size(), free..basis.size());
                (product(&penalised, &basis.coordinates()), free)
            }
        };
        Ok(FactoredPenalty {
            root,
            polynomials,
            others: Vec::new(),
        })
    }

    /// The matrix that gives each curve, written in `to`, the penalty that it has in `from`.
    pub fn matrix(&self, from: &Basis, to: &Basis) -> Result<DMatrix<f64>> {
        from.check_same_span(to)?;
        check_dense(to.size())?;
        let size = to.size();
        let factored = self.factor(from)?;
        // In its own basis a penalty on coefficients needs no round trip through B-splines.
        let root = match *self {
            _ if from.family != to.family => None,
            Self::Matrix(ref matrix) => return Ok(matrix.clone()),
            Self::Difference(order) => Some(differences(order, size - order, size, size)),
            Self::Ridge => Some(select(size, factored.polynomials..size)),
            _ => None,
        };
        let root = match root {
            Some(root) => root,
            None if to.family == BasisKind::Power => {
                let kept = select(size, factored.polynomials..size);
                let penalised = product(&to.functions()?, &product(&kept.transpose(), &kept));
                product(&factored.root, &penalised)
            }
            None => product(&factored.root, &to.functions()?),
        };
        Ok(product(&root.transpose(), &root).to_dense())
    }
}
