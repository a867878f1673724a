//! The deviance near one point, as a quadratic in coordinates that suit variances.
//!
//! Standard deviations move as `unit * sinh(x)`: like a logarithm while a term is large, and
//! linearly once it is small. A zero variance is then an ordinary stationary point, which steps
//! reach quickly and leave if the gradient turns.

use super::shapes::{normalise, shape_axis, ShapeAxis};
use crate::linalg::dense::{lower_triangle, Eigen};
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::balance::TOP;
use crate::mixed::likelihood::derivatives::Derivatives;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::WavePlaces;
use crate::mixed::model::Model;
use crate::search::Dispersion;
use nalgebra::{DMatrix, DVector};

/// `x` stays this far from zero, where gradients still have digits. Exact zeros come afterwards.
const FLOOR: f64 = 1e-5;

/// What an ascent may move: these scales, and all else but one source of variation.
#[derive(Clone)]
pub struct Free {
    pub scales: Vec<usize>,
    pub held_factor: Option<usize>,
    /// One whose shapes are held.
    pub held_component: Option<usize>,
    pub holds_correlation: bool,
}

impl Free {
    pub fn all(scales: Vec<usize>) -> Self {
        Self {
            scales,
            held_factor: None,
            held_component: None,
            holds_correlation: false,
        }
    }

    /// Those of [`Model::waves`] that may move. Where GCV or `df` sets the scale, they would undo it.
    pub fn waves<'a>(&'a self, model: &'a Model) -> impl Iterator<Item = WavePlaces> + 'a {
        model.waves().filter(|places| {
            let scale = places.scales.start;
            self.scales.contains(&scale)
                || matches!(model.scales[scale].smoothness, Smoothness::Lambda(_))
        })
    }
}

/// The coordinate of one scale, which is `unit * sinh(x)`.
pub struct ScaleAxis {
    pub unit: f64,
    pub x: f64,
    pub bounds: (f64, f64),
    /// The derivative of the log variance by `x`.
    pub slope: f64,
    /// The curvature of the coordinate itself, where the gradient holds the variance down.
    pub bend: f64,
    /// The curvature in the log variance that should not be exceeded.
    pub softest: f64,
}

impl ScaleAxis {
    pub fn new(
        likelihood: &Likelihood,
        at: &Parameters,
        derivatives: &Derivatives,
        index: usize,
    ) -> Self {
        Self::of(
            at.scales[index],
            (derivatives.gradient[index], derivatives.traces.edf[index]),
            likelihood.model.scales[index].levels as f64,
            (
                FLOOR,
                likelihood.balance.top * likelihood.balance.scales[index],
            ),
        )
    }

    /// For a standard deviation with this `gradient` and `total` edf, and the largest value `top`.
    pub fn of(
        scale: f64,
        (gradient, total): (f64, f64),
        levels: f64,
        (floor, top): (f64, f64),
    ) -> Self {
        // A small term has edf = (scale / unit)^2 for each level; a large one is logarithmic.
        let edf = total / levels;
        let informed = edf > 1e-4 * FLOOR * FLOOR;
        let sinh = if informed {
            (edf * (1.0 + edf).powi(3)).sqrt()
        } else {
            1.0
        };
        let (unit, x) = (scale / sinh, sinh.asinh());
        let top = (top / unit).asinh();
        // Far below its best value a scale's deviance is edf * log(v) + penalty / v, on which Newton
        // gains one unit of log(v) a step. A softer curvature reaches that minimum at once.
        let far_below = total > 1.0 && gradient < -0.1 * total;
        Self {
            unit,
            x,
            bounds: if informed {
                (floor.min(x), top.max(x))
            } else {
                (x, x)
            },
            slope: 2.0 / x.tanh(),
            bend: 2.0 * gradient.max(0.0) / (sinh * sinh),
            softest: if far_below {
                -gradient / (-gradient / total).ln_1p()
            } else {
                f64::INFINITY
            },
        }
    }
}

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
    /// The standard deviation of a direction of a surface is `unit * sinh(x)`.
    Weight {
        index: usize,
        unit: f64,
    },
    Shape(usize),
    Residual(usize),
}

pub struct Chart<'a> {
    model: &'a Model<'a>,
    /// The free scales of surfaces, which follow their weights.
    surfaces: Vec<usize>,
    coordinates: Vec<Coordinate>,
    origin: Vec<f64>,
    bounds: Vec<(f64, f64)>,
    pub gradient: DVector<f64>,
    pub hessian: DMatrix<f64>,
}

/// The derivative of the deviance with respect to `Lambda Lambda'`, in its eigenvectors.
pub fn covariance_score(slope: &DMatrix<f64>, factor: &DMatrix<f64>) -> Option<Eigen> {
    let score = factor.tr_solve_lower_triangular(&slope.transpose())?;
    Eigen::of(&((&score + score.transpose()) * 0.5)).ok()
}

impl<'a> Chart<'a> {
    pub fn new(
        likelihood: &Likelihood<'a>,
        at: &Parameters,
        derivatives: &Derivatives,
        free: &Free,
    ) -> Self {
        let natural = derivatives.gradient.len();
        let model = likelihood.model;
        let scales = free.scales.iter();
        let scales =
            scales.filter(|&&index| !model.scales[index].crowded && !model.has_weights(index));
        let count = natural - at.scales.len() + scales.clone().count();
        let mut chart = Self {
            model,
            surfaces: free
                .scales
                .iter()
                .copied()
                .filter(|&index| model.has_weights(index))
                .collect(),
            coordinates: Vec::new(),
            origin: Vec::new(),
            bounds: Vec::new(),
            gradient: DVector::zeros(count),
            hessian: DMatrix::zeros(count, count),
        };
        let mut jacobian = DMatrix::zeros(natural, count);
        let mut slopes = DVector::zeros(count);
        let information = &derivatives.information;
        let joint = derivatives.joint.len();
        let mut profiled = information.view((0, 0), (joint, joint)).into_owned();
        if likelihood.response.dispersion == Dispersion::Profiled {
            let shared = information.view((0, joint), (joint, 1));
            profiled -= shared * shared.transpose() / information[(joint, joint)];
        }
        let mut soften = |natural: usize, softest: f64| {
            let place = derivatives.joint.partition_point(|&other| other < natural);
            let softening = (softest / profiled[(place, place)].abs()).min(1.0).sqrt();
            profiled.row_mut(place).scale_mut(softening);
            profiled.column_mut(place).scale_mut(softening);
        };
        for (i, &index) in scales.enumerate() {
            let axis = ScaleAxis::new(likelihood, at, derivatives, index);
            chart.push(
                Coordinate::Scale {
                    index,
                    unit: axis.unit,
                },
                axis.x,
                axis.bounds,
            );
            (jacobian[(index, i)], chart.hessian[(i, i)]) = (axis.slope, axis.bend);
            soften(index, axis.softest);
        }
        let mut first = at.scales.len();
        for (index, (factor, unit)) in at
            .factors
            .iter()
            .zip(likelihood.balance.factors.iter().copied())
            .enumerate()
        {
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
                let held = free.held_factor == Some(index);
                chart.push(
                    coordinate,
                    origin,
                    if held {
                        (origin, origin)
                    } else {
                        (-limit, limit)
                    },
                );
                let half = &moved * factor.transpose();
                for (entry, (a, b)) in lower_triangle(size).enumerate() {
                    jacobian[(first + entry, i)] = half[(a, b)] + half[(b, a)];
                }
                slopes[i] = 2.0 * derivatives.slopes[index].dot(&moved);
                moves.push(moved);
            }
            // The curvature of Lambda Lambda' itself, in directions where the score holds it down.
            if let Some(score) = covariance_score(&derivatives.slopes[index], factor) {
                let score = score.map(|value| value.max(0.0));
                for (a, one) in moves.iter().enumerate() {
                    let image = &score * one;
                    for (b, other) in moves.iter().enumerate() {
                        chart.hessian[(start + a, start + b)] = 2.0 * image.dot(other);
                    }
                }
            }
            first += moves.len();
        }
        for (index, &origin) in at.shapes.iter().enumerate() {
            let i = chart.origin.len();
            match shape_axis(likelihood, (at, derivatives), free, (index, first)) {
                ShapeAxis::Held => chart.push(Coordinate::Shape(index), origin, (origin, origin)),
                ShapeAxis::Correlation { bounds } => {
                    jacobian[(first, i)] = 1.0;
                    chart.push(Coordinate::Shape(index), origin, bounds);
                }
                ShapeAxis::Wave(bend) => {
                    (jacobian[(first, i)], chart.hessian[(i, i)]) = (1.0, bend);
                    chart.push(Coordinate::Shape(index), origin, (f64::MIN, f64::MAX));
                }
                ShapeAxis::Weight(axis) => {
                    (jacobian[(first, i)], chart.hessian[(i, i)]) = (-axis.slope, axis.bend);
                    soften(first, axis.softest);
                    chart.push(
                        Coordinate::Weight {
                            index,
                            unit: axis.unit,
                        },
                        axis.x,
                        axis.bounds,
                    );
                }
            }
            first += 1;
        }
        for (index, bounds) in likelihood
            .model
            .design
            .spec
            .residual
            .bounds()
            .into_iter()
            .enumerate()
        {
            jacobian[(first + index, chart.origin.len())] = 1.0;
            let (origin, held) = (
                at.residual[index],
                index < model.design.spec.residual.correlation_count() && free.holds_correlation,
            );
            chart.push(
                Coordinate::Residual(index),
                origin,
                if held { (origin, origin) } else { bounds },
            );
        }
        chart.gradient = jacobian.tr_mul(&derivatives.gradient) + slopes;
        let jacobian = jacobian.select_rows(&derivatives.joint);
        chart.hessian += jacobian.tr_mul(&(profiled * &jacobian));
        chart
    }

    fn push(&mut self, coordinate: Coordinate, origin: f64, bounds: (f64, f64)) {
        self.coordinates.push(coordinate);
        self.origin.push(origin);
        self.bounds.push(bounds);
    }

    pub fn moved(&self, from: &Parameters, step: &DVector<f64>) -> Parameters {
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
                Coordinate::Weight { index, unit } => {
                    let scale = from.scales[self.model.shapes[index].scale];
                    to.shapes[index] = 2.0 * (scale / (unit * x.sinh())).ln();
                }
                Coordinate::Shape(index) => to.shapes[index] = x,
                Coordinate::Residual(index) => to.residual[index] = x,
            }
        }
        self.surfaces
            .iter()
            .for_each(|&scale| normalise(self.model, scale, &mut to));
        to
    }

    /// The Levenberg step of size at most `radius`, within the bounds. `None` if `hessian` is
    /// indefinite and `strict`.
    pub fn step(&self, hessian: &DMatrix<f64>, radius: f64, strict: bool) -> Option<DVector<f64>> {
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
