//! Which combinations of a series' unknown initial states the data can estimate.
//!
//! They span the row space of T, whose rows are h'X(t, origin) over the unknown states. The
//! likelihood uses an orthonormal basis of that space, so its determinants are pseudo-determinants.

use super::lanes::{active, dispatch, LaneWork, Lanes};
use super::model::{Dynamics, Series, StateSpace};
use super::rotation::Triangle;
use super::unforced::{advance, combination, Unforced, UnforcedPass};
use crate::error::{Error, Result};
use crate::numeric::runtime::{check_interrupt, interrupted_at};
use crate::numeric::sort::extremes;
use nalgebra::DMatrix;

/// Relative sizes below this are rounding error.
const NEGLIGIBLE: f64 = 1e-11;

#[derive(Clone)]
pub struct Start {
    /// Orthonormal columns for what can be estimated.
    pub basis: DMatrix<f64>,
    /// Orthonormal columns for what is neither known nor estimable.
    pub hidden: DMatrix<f64>,
    /// Set where every unknown state is plainly estimable.
    pub unforced: Option<Unforced>,
}

/// Finds R with R'R = T'T, for all the states.
struct InitialRoot<'a>(&'a StateSpace<'a>, &'a Series);

impl LaneWork for InitialRoot<'_> {
    type Output = DMatrix<f64>;

    #[inline(always)]
    fn run<L: Lanes, const M: usize>(self, zero: L) -> DMatrix<f64> {
        let Self(model, series) = self;
        let m = active::<M>(model.size());
        let mut triangle = Triangle::new(m, zero);
        let mut flow = [[0.0; M]; M];
        for (i, row) in flow.iter_mut().enumerate() {
            row[i] = 1.0;
        }
        for row in series.rows.clone().take_while(|&row| !interrupted_at(row)) {
            if let Some(step) = model.step(series, row) {
                advance(&mut flow, step.matrix(m), m);
            }
            if model.weights[row] > 0.0 {
                let mut equation = combination(&model.observation(row)[..m], &flow).map(
                    #[inline(always)]
                    |value| zero.splat(value),
                );
                triangle.absorb(&mut equation[..m], zero.splat(1.0));
            }
        }
        triangle.root(0)
    }
}

impl Start {
    /// Every state is unknown and estimable.
    pub fn free(size: usize) -> Self {
        Self {
            basis: DMatrix::identity(size, size),
            hidden: DMatrix::zeros(size, 0),
            unforced: None,
        }
    }

    pub fn new(model: &StateSpace, series: &Series) -> Result<Self> {
        let m = model.size();
        let free: Vec<usize> = (0..m).filter(|&j| series.known[j].is_none()).collect();
        let mut start = Self::free(m);
        start.basis = start.basis.select_columns(&free);
        // Enough distinct times determine a polynomial, and it has no parameters to compare.
        if matches!(model.dynamics, Dynamics::Polynomial(_)) {
            return Ok(start);
        }
        let (unforced, natural) = dispatch(
            m,
            UnforcedPass {
                model,
                series,
                free: &free,
            },
        );
        check_interrupt()?;
        let least = |j: usize| (NEGLIGIBLE * natural[free[j]]).max(1e-100);
        let heaviest = extremes(&model.weights[series.rows.clone()]).1.sqrt();
        start.unforced = unforced
            .filter(|fit| (0..free.len()).all(|j| fit.problem.root[(j, j)] > heaviest * least(j)));
        if free.is_empty() || start.unforced.is_some() {
            return Ok(start);
        }
        let mut scaled = dispatch(m, InitialRoot(model, series)).select_columns(&free);
        check_interrupt()?;
        if !scaled.norm().is_finite() {
            return Err(Error::Numerical(
                "The solutions of this system overflow within the range of the data.".into(),
            ));
        }
        let mut lengths = vec![1.0; free.len()];
        for (j, mut column) in scaled.column_iter_mut().enumerate() {
            let length = column.norm();
            if length > least(j) {
                lengths[j] = length;
                column /= length;
            } else {
                column.fill(0.0);
            }
        }
        let svd = scaled.svd(false, true);
        let rank = svd.rank(NEGLIGIBLE);
        if let Some(directions) = svd.v_t.filter(|_| rank < free.len()) {
            // The unseen directions come first, so that the rest of Q is their complement.
            let count = free.len();
            let directions = DMatrix::from_fn(count, count, |i, j| {
                directions[(count - 1 - j, i)] / lengths[i]
            });
            let q = directions.qr().q();
            start.hidden = &start.basis * q.columns(0, count - rank);
            start.basis = &start.basis * q.columns(count - rank, rank);
        }
        Ok(start)
    }
}
