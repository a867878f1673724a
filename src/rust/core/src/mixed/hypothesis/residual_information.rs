//! The expected information between residual parameters.
//!
//! With the whitening `W`, `K_i = dW W^-1`, `N_i = K_i + K_i'` and the whitened hat matrix `H`,
//!
//! ```text
//! tr(P V_i P V_j) = tr(N_i N_j) - 2 tr(H N_i N_j) + tr(H N_i H N_j).
//! ```
//!
//! The last term is a derivative of `tr(H N_i)`. Under autoregression `N_i` is dense within a
//! series, so the middle one is summed over the columns of a root of `H`. Columns that share no
//! series go through the rows together, which keeps the cost linear in the number of subjects.

use super::information::Direction;
use crate::error::Result;
use crate::linalg::dense::lower_triangle;
use crate::linalg::vector::dot;
use crate::mixed::design::residual::Whitening;
use crate::mixed::design::rows::Rows;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::model::Model;
use crate::numeric::random::{seeded, sign};
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_ROWS};
use nalgebra::{DMatrix, DVector};

/// Rows times passes beyond which columns that do share a series are merged too, with random
/// signs. That errs by about `sqrt(edf / passes)` in a sum of the order of n.
const EXACT_WORK: usize = 3_000_000;
const FEWEST_PASSES: usize = 4;
/// A parameter that keeps less than this share of its information is lost in rounding error.
const LOST: f64 = 1e-5;

pub struct ResidualInformation<'a> {
    whitening: &'a Whitening<'a>,
    /// `dW` for each parameter.
    slopes: Vec<Whitening<'a>>,
    /// `tr(P V_i)`.
    pub scores: Vec<f64>,
    /// `tr(N_i N_j)` and `tr(H N_i N_j)`.
    whole: DMatrix<f64>,
    fitted: DMatrix<f64>,
}

impl ResidualInformation<'_> {
    /// `tr(H N_i)` with the equations solved at `at`, and `W` and `dW` held.
    pub fn hat_traces(&self, at: &Evaluation) -> Result<DVector<f64>> {
        let forms = at.row_forms()?;
        let trace = |slope| 2.0 * self.whitening.trace(&forms, slope);
        Ok(self.slopes.iter().map(trace).collect::<Vec<_>>().into())
    }

    /// Adds the first two terms to the third, in the last rows and columns of `information`.
    pub fn complete(&self, information: &mut DMatrix<f64>) {
        let count = self.slopes.len();
        let first = information.nrows() - count;
        let mut own = information.view_mut((first, first), (count, count));
        own += &self.whole - 2.0 * &self.fitted;
        for i in (0..count)
            .filter(|&i| own[(i, i)] < LOST * self.whole[(i, i)])
            .collect::<Vec<_>>()
        {
            own[(i, i)] = 0.0;
        }
    }
}

/// A colour for each column, such that two columns of `R1^-1` of one colour reach no common
/// series. A column reaches the rows of the fronts below it.
fn colours(model: &Model, series: &[u32]) -> Vec<usize> {
    let (fronts, count) = (&model.structure.fronts, series.iter().max().unwrap_or(&0));
    let (mut next, mut colours) = (vec![0; *count as usize + 1], vec![0; model.ncols()]);
    let mut reached: Vec<Vec<u32>> = vec![Vec::new(); fronts.len()];
    for (index, front) in fronts.iter().enumerate() {
        let mut own = std::mem::take(&mut reached[index]);
        for &raw in &model.raw_fronts[index] {
            let rows = &model.layout.order[model.layout.ranges[raw].clone()];
            own.extend(rows.iter().map(|&row| series[row as usize]));
        }
        own.sort();
        own.dedup();
        let first = own.iter().map(|&s| next[s as usize]).max().unwrap_or(0);
        own.iter()
            .for_each(|&s| next[s as usize] = first + front.pivots);
        for (offset, &column) in front.columns[..front.pivots].iter().enumerate() {
            colours[column] = first + offset;
        }
        front.parent.inspect(|&parent| reached[parent].extend(own));
    }
    colours.pop();
    colours
}

/// The rows of the data, not whitened, times `Lambda solution`.
pub fn rows_times(at: &Evaluation, solution: Vec<f64>) -> Result<Vec<f64>> {
    let (model, mut out) = (at.model, vec![0.0; at.model.nrows()]);
    let raw = model
        .map
        .times(&at.parameters.times(model, solution, false));
    Rows::plain(model.design).times(&raw, &mut out)?;
    Ok(out)
}

/// The lower triangle of `tr(H N_i N_j)`.
fn fitted_traces(at: &Evaluation, slopes: &[Whitening]) -> Result<DMatrix<f64>> {
    let (spec, count) = (&at.model.design.spec, slopes.len());
    let mut sums = DMatrix::zeros(count, count);
    let Some(series) = spec.residual.series() else {
        let forms = at.row_forms()?;
        for (i, slope) in slopes.iter().enumerate() {
            sums[(i, i)] = 4.0 * slope.trace(&forms, slope);
        }
        return Ok(sums);
    };
    let (colours, mut signs) = (colours(at.model, &series), seeded(0));
    let needed = colours.iter().max().map_or(0, |last| last + 1);
    let passes = needed.min((EXACT_WORK / at.model.nrows()).max(FEWEST_PASSES));
    for pass in 0..passes {
        let mut probe = vec![0.0; at.model.ncols()];
        let members = probe.iter_mut().zip(&colours);
        for (value, _) in members.filter(|member| member.1 % passes == pass) {
            *value = sign(&mut signs);
        }
        at.factor.solve(&at.model.structure, &mut probe);
        let column = rows_times(at, probe)?;
        let image = |slope| at.data.whitening.symmetrised(slope, &column);
        let images: Vec<_> = slopes.iter().map(image).collect();
        lower_triangle(count).for_each(|(i, j)| sums[(i, j)] += dot(&images[i], &images[j]));
    }
    Ok(sums)
}

pub fn residual_information<'a>(
    at: &'a Evaluation<'a>,
    directions: &[Direction],
) -> Result<ResidualInformation<'a>> {
    let (spec, whitening) = (&at.model.design.spec, &at.data.whitening);
    let slope = |direction: &Direction| match direction {
        Direction::Residual(i) => Some(whitening.derivative(&at.parameters.residual, *i)),
        _ => None,
    };
    require_memory(
        &[(at.model.nrows(), 32 * at.parameters.residual.len())],
        FEWER_ROWS,
    )?;
    let slopes: Vec<Whitening> = directions.iter().filter_map(slope).collect();
    let count = slopes.len();
    let mut all = ResidualInformation {
        whitening,
        slopes,
        scores: Vec::new(),
        whole: DMatrix::zeros(count, count),
        fitted: DMatrix::zeros(count, count),
    };
    if count == 0 {
        return Ok(all);
    }
    let diagonal = |slope: &Whitening| whitening.relative_diagonal(slope);
    let (band, hat) = (
        whitening.covariance(&at.parameters.residual),
        all.hat_traces(at)?,
    );
    for (i, slope) in all.slopes.iter().enumerate() {
        check_interrupt()?;
        let own = diagonal(slope);
        all.scores.push(hat[i] - 2.0 * own.iter().sum::<f64>());
        let first = if spec.residual.is_correlated() { 0 } else { i };
        for (j, other) in all.slopes.iter().enumerate().take(i + 1).skip(first) {
            let across = slope.trace(&band, other);
            all.whole[(i, j)] = 2.0 * (dot(&own, &diagonal(other)) + across);
        }
    }
    all.fitted = fitted_traces(at, &all.slopes)?;
    all.whole.fill_upper_triangle_with_lower_triangle();
    all.fitted.fill_upper_triangle_with_lower_triangle();
    Ok(all)
}
