//! The square-root information filter (Paige and Saunders 1977), from the last row to the first.
//!
//! What the later rows say about the current state is the set of equations U x = z with weights d,
//! U unit upper triangular, in units of sigma^2. It starts empty, so the diffuse start is exact,
//! and in this direction neither T nor Q is inverted. Covariates and the response are columns of
//! z; what the state cannot explain of them goes to one least-squares problem. The cost of a row
//! is O(m^3 + m^2 p + p^2) for m states and p covariates.

use super::lanes::{active, each, Lanes, LogProduct};
use super::model::{Dynamics, Series, StateSpace};
use super::rotation::{Rotation, Triangle, EMPTY};
use super::Smoother;
use crate::linalg::nonnegative::RootProblem;
use nalgebra::DMatrix;

pub type Square<L, const M: usize> = [[L; M]; M];

/// U above its diagonal, and d.
#[derive(Clone, Copy)]
pub struct StateInformation<L, const M: usize> {
    pub unit: Square<L, M>,
    pub weights: [L; M],
}

impl<L: Lanes, const M: usize> StateInformation<L, M> {
    #[inline(always)]
    fn empty(zero: L) -> Self {
        Self {
            unit: [[zero; M]; M],
            weights: [zero.splat(EMPTY); M],
        }
    }
}

/// The equations `next` x' + `previous` x = offset, with independent errors of these variances.
/// `next` is unit upper triangular. After the filter's step they give x' given x and all the data.
#[derive(Clone, Copy)]
pub struct Link<L, const M: usize> {
    pub next: Square<L, M>,
    pub previous: Square<L, M>,
    pub variances: [L; M],
}

pub struct Filter<'a, L, const M: usize> {
    model: &'a StateSpace<'a>,
    size: usize,
    zero: L,
    /// 1 / lambda
    ratio: L,
    pub information: StateInformation<L, M>,
    /// z, for each column.
    pub targets: Vec<[L; M]>,
    /// The right-hand sides of the last link, for each column.
    pub offsets: Vec<[L; M]>,
    /// The regression of the response on the covariates; `None` skips it.
    pub regression: Option<Triangle<L>>,
    /// The right-hand sides of equations that are about to be added.
    pending: Vec<[L; M]>,
    leftover: Vec<L>,
    /// |V| times the product of the weights, where sigma^2 V is var(y | initial state).
    pub determinant: LogProduct<L>,
}

impl<'a, L: Lanes, const M: usize> Filter<'a, L, M> {
    #[inline(always)]
    pub fn new(smoother: &'a Smoother<'a>, lambda: L) -> Self {
        let model = &smoother.model;
        let (zero, one) = (lambda.splat(0.0), lambda.splat(1.0));
        let columns = model.covariates.len() + 1;
        let (mut regression, mut leftover) = (Triangle::new(columns, zero), vec![zero; columns]);
        for row in smoother.within.iter().flat_map(|root| root.row_iter()) {
            for (lanes, &value) in leftover.iter_mut().zip(&row) {
                *lanes = zero.splat(value);
            }
            regression.absorb(&mut leftover, one);
        }
        Self {
            model,
            size: model.size(),
            zero,
            ratio: one / lambda,
            information: StateInformation::empty(zero),
            targets: vec![[zero; M]; columns],
            offsets: vec![[zero; M]; columns],
            regression: Some(regression),
            pending: vec![[zero; M]; columns],
            leftover,
            determinant: LogProduct::new(one),
        }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        let m = active::<M>(self.size);
        for i in 0..m {
            self.information.weights[i] = self.zero.splat(EMPTY);
            for j in i + 1..m {
                self.information.unit[i][j] = self.zero;
            }
        }
        for target in &mut self.targets {
            *target = [self.zero; M];
        }
    }

    /// Adds the equation `row` x = `leftover`.
    #[inline(always)]
    fn absorb(&mut self, mut row: [L; M], mut weight: L) {
        let m = active::<M>(self.size);
        let StateInformation { unit, weights } = &mut self.information;
        let mut rotations = [Rotation::unset(self.zero); M];
        for j in 0..m {
            rotations[j] = Rotation::by_weight(&mut weights[j], &mut weight, row[j]);
            rotations[j].apply_to(&mut unit[j], &mut row, j + 1..m);
        }
        for (target, value) in self.targets.iter_mut().zip(&mut self.leftover) {
            for j in 0..m {
                rotations[j].apply(&mut target[j], value);
            }
        }
        if let Some(regression) = &mut self.regression {
            regression.absorb(&mut self.leftover, weight);
        }
    }

    /// Replaces the information by the equations `rows` x = `targets`, made triangular.
    #[inline(always)]
    fn replace(&mut self, rows: &Square<L, M>) {
        let weights = self.information.weights;
        std::mem::swap(&mut self.targets, &mut self.pending);
        self.clear();
        each::<M>(
            self.size,
            #[inline(always)]
            |i| {
                for (value, pending) in self.leftover.iter_mut().zip(&self.pending) {
                    *value = pending[i];
                }
                self.absorb(rows[i], weights[i]);
            },
        );
    }

    #[inline(always)]
    pub fn observe(&mut self, row: usize) {
        let (model, zero) = (self.model, self.zero);
        if model.weights[row] == 0.0 {
            return;
        }
        let m = active::<M>(self.size);
        let mut equation = [zero; M];
        for (value, &h) in equation.iter_mut().zip(&model.observation(row)[..m]) {
            *value = zero.splat(h);
        }
        for (column, value) in self.leftover.iter_mut().enumerate() {
            *value = zero.splat(model.column(column)[row]);
        }
        self.absorb(equation, zero.splat(model.weights[row]));
    }

    /// The prior's equations over the gap that leads to `row`.
    #[inline(always)]
    fn fill(&self, link: &mut Link<L, M>, row: usize, gap: f64) {
        let (m, zero) = (active::<M>(self.size), self.zero);
        match self.model.dynamics {
            Dynamics::Polynomial(polynomial) => {
                let gap = gap * polynomial.scale;
                let mut odd_power = gap;
                for k in 0..m {
                    let i = m - 1 - k;
                    link.variances[i] =
                        self.ratio * zero.splat(odd_power * polynomial.variances[k]);
                    odd_power *= gap * gap;
                    let mut power = 1.0;
                    for j in 0..=k {
                        let value = power * polynomial.coefficients[k][j];
                        link.next[i][i + j] = zero.splat(if j % 2 == 0 { value } else { -value });
                        link.previous[i][i + j] = zero.splat(-value);
                        power *= gap;
                    }
                }
            }
            Dynamics::General {
                schedule, steps, ..
            } => {
                let (next, previous, variances) = steps[schedule.index[row]].equations(m);
                for i in 0..m {
                    link.variances[i] = self.ratio * zero.splat(variances[i]);
                    for j in 0..m {
                        link.next[i][j] = zero.splat(next[i * m + j]);
                        link.previous[i][j] = zero.splat(previous[i * m + j]);
                    }
                }
            }
        }
    }

    /// Moves from the state at `row` to the one before, if any time lies between them, and shows
    /// the link to `keep`.
    #[inline(always)]
    pub fn retreat(&mut self, series: &Series, row: usize, keep: impl FnOnce(&Link<L, M>)) {
        let gap = self.model.times[row] - series.before(self.model.times, row);
        if gap == 0.0 {
            return;
        }
        let (m, zero) = (active::<M>(self.size), self.zero);
        let mut link = Link {
            next: [[zero; M]; M],
            previous: [[zero; M]; M],
            variances: [zero; M],
        };
        self.fill(&mut link, row, gap);
        let mut rotations = [[Rotation::unset(zero); M]; M];
        let mut rows = [[zero; M]; M];
        each::<M>(
            m,
            #[inline(always)]
            |count| {
                let i = m - 1 - count;
                let mut equation = self.information.unit[i];
                equation[i] = zero.splat(1.0);
                for j in i..m {
                    let rotation = Rotation::by_variance(
                        &mut link.variances[j],
                        &mut self.information.weights[i],
                        equation[j],
                        &mut self.determinant.mantissa,
                    );
                    rotation.apply_to(&mut link.next[j], &mut equation, j + 1..m);
                    rotation.apply_to(&mut link.previous[j], &mut rows[i], 0..m);
                    rotations[i][j] = rotation;
                }
                self.determinant.normalise();
            },
        );
        for (target, offset) in self.targets.iter_mut().zip(&mut self.offsets) {
            *offset = [zero; M];
            for i in (0..m).rev() {
                for j in i..m {
                    rotations[i][j].apply(&mut offset[j], &mut target[i]);
                }
            }
        }
        match self.model.dynamics {
            // Taking the last equation first has kept the rows unit upper triangular.
            Dynamics::Polynomial(_) => {
                for (i, row) in rows.iter().enumerate().take(m) {
                    self.information.unit[i][i + 1..m].copy_from_slice(&row[i + 1..m]);
                }
            }
            Dynamics::General { .. } => self.replace(&rows),
        }
        keep(&link);
    }

    /// After `begin`, what the sum of squares gains if none of the `count` unknowns is negative.
    #[inline(always)]
    pub fn cost_of_signs(&self, count: usize, lane: usize) -> f64 {
        let (unit, targets) = (
            &self.information.unit,
            &self.targets[self.targets.len() - 1],
        );
        let mut free = [0.0; M];
        for i in (0..count).rev() {
            let later: f64 = (i + 1..count)
                .map(|j| unit[i][j].lane(lane) * free[j])
                .sum();
            free[i] = targets[i].lane(lane) - later;
        }
        if !free.iter().any(|value| *value < 0.0) {
            return 0.0;
        }
        let mut problem = RootProblem::zeros(count);
        for i in 0..count {
            let root = self.information.weights[i].lane(lane).sqrt();
            (problem.root[(i, i)], problem.target[i]) = (root, root * targets[i].lane(lane));
            for (j, entry) in unit[i].iter().enumerate().take(count).skip(i + 1) {
                problem.root[(i, j)] = root * entry.lane(lane);
            }
        }
        problem.misfit(&problem.nonnegative())
    }

    /// Substitutes x = known + `basis` a at the origin, which leaves the information about a.
    #[inline(always)]
    pub fn begin(&mut self, series: &Series, basis: &DMatrix<f64>) {
        let (m, zero) = (active::<M>(self.size), self.zero);
        let response = self.targets.len() - 1;
        let mut rows = [[zero; M]; M];
        for (i, row) in rows.iter_mut().enumerate().take(m) {
            self.information.unit[i][i] = zero.splat(1.0);
            for j in i..m {
                let coefficient = self.information.unit[i][j];
                let target = &mut self.targets[response][i];
                *target = target.minus(coefficient, zero.splat(series.known[j].unwrap_or(0.0)));
                for k in 0..basis.ncols() {
                    row[k] = row[k].plus(coefficient, zero.splat(basis[(j, k)]));
                }
            }
        }
        self.replace(&rows);
    }
}
