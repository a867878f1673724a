//! The polynomial smoothing spline with fixed covariates, from and to the user's units.
//!
//! Inside, the rows are sorted, x spans one, the weights are at most one, and the response and the
//! covariates lie within [-1, 1]. A `SortedScatter` holds all that does not depend on the response.

mod curve;
mod family;
mod fit;
mod grid;
mod lspline;
mod predict;
mod profile;
mod projection;

pub use fit::{Choice, ScatterFit, Summary};
pub use predict::{interpolation_variance, CurveQuery};
pub use profile::{Profile, Together};

use super::{Polynomial, MAX_ORDER};
use crate::error::{Error, Result};
use crate::numeric::runtime;
use crate::numeric::runtime::{require_memory, FEWER_ROWS};
use crate::numeric::sort::{extremes, sort};
use crate::process::Operator;
use crate::search::Dispersion;
use grid::{Grid, Pool};
use lspline::LSpline;
use projection::Projection;
use std::borrow::Cow;
use std::sync::OnceLock;

/// Rows in a task for one thread.
const TASK_SIZE: usize = 1 << 16;

/// The user's rows, in any order. All values are finite.
#[derive(Clone, Copy)]
pub struct Scatter<'a> {
    pub x: &'a [f64],
    /// Not negative.
    pub weights: Option<&'a [f64]>,
    /// By columns.
    pub covariates: &'a [f64],
    pub order: usize,
    /// Of that order. If set, it replaces the derivative in the penalty.
    pub operator: Option<&'a Operator>,
    pub dispersion: Dispersion,
}

/// value = centre + scale * scaled value
#[derive(Clone, Copy)]
struct Units {
    centre: f64,
    scale: f64,
}

/// The user's row for each row of the grid; `None` if they are the same.
type Rows = Option<Vec<u32>>;

pub struct SortedScatter<'a> {
    problem: Scatter<'a>,
    polynomial: Polynomial,
    rows: Rows,
    grid: Grid<'a>,
    /// One row for each knot, where ties are so many that this pays.
    ties: Option<Pool>,
    /// Bins that guide the search, where the rows are many.
    bins: OnceLock<Option<Pool>>,
    projection: Projection,
    lspline: Option<LSpline>,
    weight_scale: f64,
    log_weights: f64,
    /// The user's column and the scaling of each covariate that is not aliased.
    kept: Vec<(usize, Units)>,
}

/// The values in the order of `rows`, scaled into [-1, 1], with a `shift` if that is allowed.
fn standardise(values: &[f64], rows: Option<&[u32]>, shift: bool) -> Result<(Vec<f64>, Units)> {
    let (low, high) = match rows {
        Some(rows) if rows.len() < values.len() => extremes(
            &rows
                .iter()
                .map(|&row| values[row as usize])
                .collect::<Vec<_>>(),
        ),
        _ => extremes(values),
    };
    let (centre, scale) = match shift {
        true => (0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low),
        false => (0.0, high.max(-low)),
    };
    let inverse = if scale >= f64::MIN_POSITIVE {
        1.0 / scale
    } else {
        0.0
    };
    let mut scaled = vec![0.0; rows.map_or(values.len(), <[u32]>::len)];
    let fill = |(first, chunk): (usize, &mut [f64])| match rows {
        Some(rows) => {
            for (value, &row) in chunk.iter_mut().zip(&rows[first..]) {
                *value = (values[row as usize] - centre) * inverse;
            }
        }
        None => {
            for (value, source) in chunk.iter_mut().zip(&values[first..]) {
                *value = (source - centre) * inverse;
            }
        }
    };
    if scaled.len() <= TASK_SIZE {
        fill((0, &mut scaled));
    } else {
        let tasks = (0..).step_by(TASK_SIZE).zip(scaled.chunks_mut(TASK_SIZE));
        runtime::map(tasks.collect(), fill)?;
    }
    Ok((scaled, Units { centre, scale }))
}

impl<'a> Scatter<'a> {
    fn covariate(&self, column: usize) -> &'a [f64] {
        &self.covariates[column * self.x.len()..][..self.x.len()]
    }

    pub fn covariate_count(&self) -> usize {
        self.covariates.len() / self.x.len().max(1)
    }

    fn has_constant(&self) -> bool {
        self.operator
            .is_none_or(|operator| operator.polynomials() > 0)
    }

    fn check(&self) -> Result<()> {
        if !(1..=MAX_ORDER).contains(&self.order) {
            return Err(Error::Limit(format!(
                "`order` must be between 1 and {MAX_ORDER}, not {}.",
                self.order
            )));
        }
        if u32::try_from(self.x.len()).is_err() {
            return Err(Error::Limit(format!("The limit is {} rows.", u32::MAX)));
        }
        let kernel = self
            .operator
            .map_or(0, |operator| 32 * operator.order() + 96);
        let each = 56 + 10 * self.covariate_count() + kernel;
        require_memory(&[(self.x.len(), each)], FEWER_ROWS)
    }
}

impl<'a> SortedScatter<'a> {
    pub fn new(problem: Scatter<'a>) -> Result<Self> {
        problem.check()?;
        if problem.x.is_sorted() {
            return Self::from_sorted(problem, problem.weights, None, problem.x.into());
        }
        let sorted = sort(problem.x)?;
        Self::from_sorted(
            problem,
            problem.weights,
            Some(sorted.order),
            sorted.values.into(),
        )
    }

    /// The same rows with other weights, without sorting them again. Rows of weight zero stay out.
    pub fn reweight<'b>(&'b self, weights: &'b [f64]) -> Result<SortedScatter<'b>> {
        let problem = Scatter {
            weights: Some(weights),
            ..self.problem
        };
        SortedScatter::from_sorted(
            problem,
            Some(weights),
            self.rows.clone(),
            self.grid.times[..].into(),
        )
    }

    /// The `weights` are copied. Those of the problem only tell which rows to predict.
    fn from_sorted(
        problem: Scatter<'a>,
        weights: Option<&[f64]>,
        mut rows: Rows,
        mut times: Cow<'a, [f64]>,
    ) -> Result<Self> {
        if let Some(weights) = weights.filter(|weights| weights.contains(&0.0)) {
            let all = rows.unwrap_or_else(|| (0..times.len() as u32).collect());
            let pairs = all.into_iter().zip(times.iter());
            let kept: (_, Vec<f64>) = pairs
                .filter(|&(row, _)| weights[row as usize] > 0.0)
                .unzip();
            (rows, times) = (Some(kept.0), kept.1.into());
        }
        let order = problem.order;
        let steps = times.iter().zip(times.iter().skip(1));
        let knots = times.len().min(1) + steps.filter(|(from, to)| from < to).count();
        if knots <= order {
            return Err(Error::input(format!(
                "A spline of order {order} needs at least {} distinct values of x with positive \
                 weight, and there are {knots}.",
                order + 1
            )));
        }
        let polynomial = Polynomial::new(order, 1.0 / (times[times.len() - 1] - times[0]));
        if !polynomial.scale.powi(2 * order as i32 - 1).is_normal() {
            return Err(Error::range_of_x());
        }
        let (given, mut weights, mut weight_scale) = (weights, Vec::new(), 1.0);
        if let Some(given) = given {
            weight_scale = extremes(given).1;
            let source = |row: usize| rows.as_ref().map_or(row, |rows| rows[row] as usize);
            let scaled = |row| (given[source(row)] / weight_scale).max(1e-100);
            weights = (0..times.len()).map(scaled).collect();
        }
        let (mut covariates, mut kept) = (Vec::new(), Vec::new());
        for column in 0..problem.covariate_count() {
            let (values, scaling) = standardise(
                problem.covariate(column),
                rows.as_deref(),
                problem.has_constant(),
            )?;
            // Anything less is a constant with rounding error.
            if scaling.scale > 1e-14 * scaling.centre.abs() {
                covariates.push(values);
                kept.push((column, scaling));
            }
        }
        let lspline = problem
            .operator
            .map(|operator| LSpline::new(operator, &times, polynomial.scale));
        let mut design = Self {
            lspline: lspline.transpose()?,
            projection: Projection::new(&times, order, polynomial.scale),
            log_weights: log_product(&weights),
            grid: Grid::new(&polynomial, times, weights, covariates),
            problem,
            polynomial,
            rows,
            ties: None,
            bins: OnceLock::new(),
            weight_scale,
            kept,
        };
        if let Some(lspline) = &design.lspline {
            design.grid.follow(lspline)?;
        }
        design.drop_aliased()?;
        if design.nobs() <= design.rank() {
            return Err(Error::input(format!(
                "The model has {} fixed effects and only {} observations, which leaves nothing to \
                 estimate a variance from.",
                design.rank(),
                design.nobs()
            )));
        }
        if 2 * knots <= design.nobs() {
            design.ties = design.pool(&design.grid, 1, 0.0);
        }
        Ok(design)
    }

    /// As `Pool::new`, unless the unpenalised functions change too much within `width`.
    fn pool(&self, source: &Grid, count: usize, width: f64) -> Option<Pool> {
        let mut pool = Pool::new(&self.polynomial, source, count, width);
        if let Some(lspline) = &self.lspline {
            pool.grid
                .follow(Some(lspline).filter(|lspline| lspline.rate * width < 0.1)?)
                .ok()?;
        }
        Some(pool)
    }

    /// Drops each covariate that the polynomial and the earlier ones explain, as `lm()` does.
    fn drop_aliased(&mut self) -> Result<()> {
        if self.kept.is_empty() {
            return Ok(());
        }
        let mut root = self.residual_root()?;
        let mut independent = Vec::new();
        for (j, values) in self.grid.covariates.iter().enumerate() {
            let weighted = values.iter().enumerate();
            let squares: f64 = weighted.map(|(row, z)| self.grid.weight(row) * z * z).sum();
            let length = root.column(j).norm();
            independent.push(length > 1e-7 * squares.sqrt());
            if independent[j] {
                let direction = root.column(j) / length;
                root -= &direction * direction.tr_mul(&root);
            }
        }
        let mut flags = independent.iter().chain(&independent);
        self.kept.retain(|_| flags.next() == Some(&true));
        self.grid.covariates.retain(|_| flags.next() == Some(&true));
        Ok(())
    }

    pub fn nobs(&self) -> usize {
        self.grid.times.len()
    }

    /// The number of estimable fixed effects.
    pub fn rank(&self) -> usize {
        self.problem.order + self.kept.len()
    }

    pub fn knots(&self) -> usize {
        self.projection.norms[0] as usize
    }

    /// The user's lambda for an inner lambda of one.
    fn lambda_unit(&self) -> f64 {
        self.weight_scale
            / self
                .polynomial
                .scale
                .powi(2 * self.problem.order as i32 - 1)
    }

    fn source(&self, row: usize) -> usize {
        self.rows.as_ref().map_or(row, |rows| rows[row] as usize)
    }
}

/// The sum of the logarithms of weights between 1e-100 and one.
fn log_product(weights: &[f64]) -> f64 {
    let products = weights.chunks(3).map(|chunk| chunk.iter().product::<f64>());
    products.map(f64::ln).sum()
}
