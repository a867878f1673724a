//! A local maximum of the restricted likelihood, by trust-region steps on the average information.
//!
//! Standard deviations move as `unit * sinh(x)`: like a logarithm while a term is large, and
//! linearly once it is small. A zero variance is then an ordinary stationary point, which steps
//! reach quickly and leave if the gradient turns. Secant updates make the last steps superlinear.

use crate::error::Result;
use crate::mixed::likelihood::derivatives::{lower_triangle, Derivatives};
use crate::mixed::likelihood::equations::{Equations, Evaluation, Parameters, TOP};
use crate::numeric::runtime::{check_interrupt, report_progress};
use nalgebra::{DMatrix, DVector};

const MAX_ITERATIONS: usize = 300;
const MAX_STEP: f64 = 2.5;
/// `x` stays this far from zero, where gradients still have digits. Exact zeros come afterwards.
const FLOOR: f64 = 1e-5;

enum Coordinate {
    Scale {
        index: usize,
        unit: f64,
    },
    /// A diagonal entry is `unit * sinh(x)`; one below it is `x * unit * cosh` of the diagonal's.
    Entry {
        factor: usize,
        row: usize,
        column: usize,
        unit: f64,
    },
    Residual(usize),
}

/// The deviance near one point, as a quadratic in local coordinates.
struct Chart {
    coordinates: Vec<Coordinate>,
    origin: Vec<f64>,
    bounds: Vec<(f64, f64)>,
    gradient: DVector<f64>,
    hessian: DMatrix<f64>,
}

/// The derivative of the deviance with respect to `Lambda Lambda'`, in its eigenvectors.
pub fn covariance_score(
    slope: &DMatrix<f64>,
    factor: &DMatrix<f64>,
) -> Option<nalgebra::SymmetricEigen<f64, nalgebra::Dyn>> {
    let score = factor.tr_solve_lower_triangular(&slope.transpose())?;
    let score = (&score + score.transpose()) * 0.5;
    score
        .iter()
        .all(|v| v.is_finite())
        .then(|| score.try_symmetric_eigen(1e-14, 1000))?
}

impl Chart {
    fn new(
        equations: &Equations,
        at: &Parameters,
        derivatives: &Derivatives,
        free: &[usize],
    ) -> Self {
        let natural = derivatives.gradient.len();
        let count = natural - at.scales.len() + free.len();
        let mut chart = Self {
            coordinates: Vec::new(),
            origin: Vec::new(),
            bounds: Vec::new(),
            gradient: DVector::zeros(count),
            hessian: DMatrix::zeros(count, count),
        };
        let mut jacobian = DMatrix::zeros(natural, count);
        let mut slopes = DVector::zeros(count);
        for (i, &index) in free.iter().enumerate() {
            // A small term has edf = (scale / unit)^2 for each level; a large one is logarithmic.
            let edf = derivatives.traces.edf[index] / equations.model.scales[index].levels as f64;
            let informed = edf > 1e-4 * FLOOR * FLOOR;
            let sinh = if informed {
                (edf * (1.0 + edf).powi(3)).sqrt()
            } else {
                1.0
            };
            let (unit, x) = (at.scales[index] / sinh, sinh.asinh());
            let top = (TOP * equations.balance[index] / unit).asinh();
            let bounds = if informed {
                (FLOOR.min(x), top.max(x))
            } else {
                (x, x)
            };
            chart.push(Coordinate::Scale { index, unit }, x, bounds);
            jacobian[(index, i)] = 2.0 / x.tanh();
            chart.hessian[(i, i)] = 2.0 * derivatives.gradient[index].max(0.0) / (sinh * sinh);
        }
        let mut first = at.scales.len();
        for (index, (factor, unit)) in at.factors.iter().zip(equations.factor_units()).enumerate() {
            let (size, start) = (factor.nrows(), chart.origin.len());
            let mut moves = Vec::new();
            for (row, column) in lower_triangle(size) {
                let x = (factor[(column, column)] / unit).asinh();
                let mut moved = DMatrix::zeros(size, size);
                if row == column {
                    moved.set_column(column, &(factor.column(column) * x.tanh()));
                }
                moved[(row, column)] = unit * x.cosh();
                let (origin, limit) = if row == column {
                    (x, TOP.asinh().max(x.abs()))
                } else {
                    (factor[(row, column)] / moved[(row, column)], f64::INFINITY)
                };
                let i = chart.origin.len();
                let coordinate = Coordinate::Entry {
                    factor: index,
                    row,
                    column,
                    unit,
                };
                chart.push(coordinate, origin, (-limit, limit));
                let half = &moved * factor.transpose();
                for (entry, (a, b)) in lower_triangle(size).enumerate() {
                    jacobian[(first + entry, i)] = half[(a, b)] + half[(b, a)];
                }
                slopes[i] = 2.0 * derivatives.slopes[index].dot(&moved);
                moves.push(moved);
            }
            // The curvature of Lambda Lambda' itself, in directions where the score holds it down.
            if let Some(mut score) = covariance_score(&derivatives.slopes[index], factor) {
                score.eigenvalues.apply(|value| *value = value.max(0.0));
                let score = score.recompose();
                for (a, one) in moves.iter().enumerate() {
                    let image = &score * one;
                    for (b, other) in moves.iter().enumerate() {
                        chart.hessian[(start + a, start + b)] = 2.0 * image.dot(other);
                    }
                }
            }
            first += moves.len();
        }
        for (index, bounds) in equations
            .model
            .design
            .spec
            .residual_bounds()
            .into_iter()
            .enumerate()
        {
            jacobian[(first + index, chart.origin.len())] = 1.0;
            chart.push(Coordinate::Residual(index), at.residual[index], bounds);
        }
        // Profile out the residual variance.
        let information = &derivatives.information;
        let shared = information.view((0, natural), (natural, 1));
        let mut profiled = information.view((0, 0), (natural, natural))
            - shared * shared.transpose() / information[(natural, natural)];
        // Far below its best value a scale's deviance is edf * log(v) + penalty / v, on which Newton
        // gains one unit of log(v) a step. Soften the curvature so as to reach that minimum at once.
        for &index in free {
            let (gradient, edf) = (derivatives.gradient[index], derivatives.traces.edf[index]);
            if edf > 1.0 && gradient < -0.1 * edf {
                let wanted = -gradient / (-gradient / edf).ln_1p();
                let softening = (wanted / profiled[(index, index)]).min(1.0).sqrt();
                profiled.row_mut(index).scale_mut(softening);
                profiled.column_mut(index).scale_mut(softening);
            }
        }
        chart.hessian += jacobian.tr_mul(&(profiled * &jacobian));
        chart.gradient = jacobian.tr_mul(&derivatives.gradient) + slopes;
        chart
    }

    fn push(&mut self, coordinate: Coordinate, origin: f64, bounds: (f64, f64)) {
        self.coordinates.push(coordinate);
        self.origin.push(origin);
        self.bounds.push(bounds);
    }

    fn moved(&self, from: &Parameters, step: &DVector<f64>) -> Parameters {
        let (mut to, mut cosh) = (from.clone(), 1.0);
        for ((coordinate, origin), step) in self.coordinates.iter().zip(&self.origin).zip(step) {
            let x = origin + step;
            match *coordinate {
                Coordinate::Scale { index, unit } => to.scales[index] = unit * x.sinh(),
                Coordinate::Entry {
                    factor,
                    row,
                    column,
                    unit,
                } if row == column => {
                    let x = x.abs().max(0.1 * FLOOR).copysign(x);
                    (to.factors[factor][(row, row)], cosh) = (unit * x.sinh(), x.cosh());
                }
                Coordinate::Entry {
                    factor,
                    row,
                    column,
                    unit,
                } => {
                    to.factors[factor][(row, column)] = unit * cosh * x;
                }
                Coordinate::Residual(index) => to.residual[index] = x,
            }
        }
        to
    }

    /// The Levenberg step of size at most `radius`, within the bounds. `None` if `hessian` is
    /// indefinite and `strict`.
    fn step(&self, hessian: &DMatrix<f64>, radius: f64, strict: bool) -> Option<DVector<f64>> {
        let room = |i: usize| {
            (
                self.bounds[i].0 - self.origin[i],
                self.bounds[i].1 - self.origin[i],
            )
        };
        let movable = |&i: &usize| {
            let (down, up) = room(i);
            (if self.gradient[i] > 0.0 { -down } else { up }) > 1e-3 * FLOOR
                && self.gradient[i] != 0.0
        };
        let moving: Vec<usize> = (0..self.origin.len()).filter(movable).collect();
        // Ratios below a diagonal have no natural size, so they may move in proportion.
        let reach = |i: usize| match self.coordinates[i] {
            Coordinate::Entry { row, column, .. } if row != column => self.origin[i].abs().max(1.0),
            _ => 1.0,
        };
        let gradient = self.gradient.select_rows(&moving);
        let mut system = hessian.select_rows(&moving).select_columns(&moving);
        let diagonal = system.diagonal();
        let mut damping = 0.0;
        for _ in 0..200 {
            for (at, &i) in moving.iter().enumerate() {
                system[(at, at)] = diagonal[at] * (1.0 + 1e-11) + damping / reach(i).powi(2);
            }
            match system.clone().cholesky() {
                Some(factor) => {
                    let (solved, mut step) =
                        (factor.solve(&gradient), DVector::zeros(self.origin.len()));
                    if moving
                        .iter()
                        .zip(&solved)
                        .all(|(&i, x)| x.abs() <= radius * reach(i))
                    {
                        for (&i, x) in moving.iter().zip(&solved) {
                            step[i] = (-x).clamp(room(i).0, room(i).1);
                        }
                        return Some(step);
                    }
                }
                None if strict => return None,
                None => (),
            }
            let least = gradient
                .iter()
                .fold(f64::MAX, |least, g| least.min(g.abs()));
            damping = (2.0 * damping)
                .max(0.05 * least / radius)
                .max(1e-14 * gradient.amax());
        }
        None
    }
}

impl Equations<'_> {
    /// Moves the scales in `free`, the factors and the residual parameters. The flag says whether
    /// it converged.
    pub fn ascend(&self, mut at: Evaluation, free: &[usize]) -> Result<(Evaluation, bool)> {
        if free.is_empty() && at.parameters.factors.is_empty() && at.parameters.residual.is_empty()
        {
            return Ok((at, true));
        }
        let (mut radius, mut stalls) = (MAX_STEP, 0);
        let mut last: Option<(DVector<f64>, DVector<f64>)> = None;
        let mut secant: Option<DMatrix<f64>> = None;
        for iteration in 1..=MAX_ITERATIONS {
            check_interrupt()?;
            let reached = self.log_likelihood(&at);
            report_progress(&format!(
                "REML iteration {iteration}: log-likelihood {reached:.4}"
            ));
            let chart = Chart::new(self, &at.parameters, &*self.derivatives(&at)?, free);
            secant = last
                .take()
                .filter(|(step, _)| step.amax() < 0.5)
                .map(|(step, gradient)| {
                    let known = secant.take().unwrap_or_else(|| &chart.hessian * 0.0);
                    let missed = &chart.gradient - gradient - (&chart.hessian + &known) * &step;
                    let along = missed.dot(&step);
                    if along.abs() > 1e-3 * missed.norm() * step.norm() {
                        known + &missed * missed.transpose() / along
                    } else {
                        known
                    }
                });
            // Below this, differences of the deviance are rounding error.
            let noise =
                1e-14 * (at.log_determinant.abs() + self.contrasts * (10.0 + at.rss.ln().abs()));
            loop {
                let corrected = secant.as_ref().map(|secant| &chart.hessian + secant);
                let hessian = corrected.as_ref().unwrap_or(&chart.hessian);
                let Some(step) = chart.step(hessian, radius, corrected.is_some()) else {
                    if secant.take().is_some() {
                        continue;
                    }
                    return Ok((at, false));
                };
                let promised = -step.dot(&(&chart.gradient + hessian * &step * 0.5));
                // The last step would move fitted values by sigma * sqrt(2 * promised / n).
                if promised.abs() < (1e-13 * self.contrasts).min(1e-7) && self.contrasts > 5e3 {
                    return Ok((at, true));
                }
                let trial = self.evaluate(chart.moved(&at.parameters, &step))?;
                let gained = at.deviance - trial.deviance;
                if gained > 0.05 * promised.abs() || (promised.abs() < noise && gained > -noise) {
                    stalls = if gained.max(promised) < noise.max(1e-10) {
                        stalls + 1
                    } else {
                        0
                    };
                    if promised.abs() < 1e-12 || stalls == 3 {
                        return Ok((trial, true));
                    }
                    if gained > 0.5 * promised {
                        radius = (2.0 * radius).min(MAX_STEP);
                    }
                    (at, last) = (trial, Some((step, chart.gradient)));
                    break;
                }
                if secant.take().is_none() {
                    radius = 0.3 * radius.min(step.amax());
                }
                if radius < 1e-7 || promised.abs() < noise {
                    // No step helps: a maximum, to the precision that the deviance has.
                    let full = chart.step(&chart.hessian, 0.1, false);
                    return Ok((
                        at,
                        full.is_some_and(|step| -step.dot(&chart.gradient) < 1e-3),
                    ));
                }
            }
        }
        Ok((at, false))
    }
}
