//! What the variances of random terms that a query leaves out do to its uncertainty.
//!
//! Those terms are error, as the whole plots of a split plot are. With `S_m` the slopes of a
//! variance `v` along uncorrelated parameters of variance one, Satterthwaite's degrees of freedom
//! are `2 v^2 / sum S_m^2`. Twice the squared slopes of the mean add to `v`, as in Kenward and
//! Roger's adjustment. For fixed effects alone, that adjustment itself serves.

use super::information::{expected_information, Direction};
use super::kenward_roger::{kenward_roger, uncorrelated};
use crate::error::Result;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::layout::Layout;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::components::Variance;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::report::coefficients::{coefficient_functionals, require_functionals};
use crate::mixed::report::posterior::{self, query_functionals, Query};
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_RESULTS};
use crate::search::add_member;
use nalgebra::DMatrix;

/// The relative change of `V` in a forward difference.
const STEP: f64 = 1e-3;

pub struct ErrorStrata {
    /// The estimates, and then a step along each direction.
    pub steps: Vec<Parameters>,
    /// A column for each uncorrelated parameter: its weight on `V` itself, and on each direction.
    pub loadings: DMatrix<f64>,
}

/// Each is a covariance matrix of the rows, or its diagonal if they have a layout.
pub struct Adjustment {
    pub inflation: Vec<f64>,
    pub slopes: Vec<Vec<f64>>,
}

/// For the components that are not `included`, if any has an estimated variance.
pub fn error_strata(
    likelihood: &Likelihood,
    estimates: &Parameters,
    included: &[bool],
) -> Result<Option<ErrorStrata>> {
    let model = likelihood.model;
    let left_out = |direction: &Direction| match direction {
        Direction::Scale { index, .. } => {
            included.get(model.scales[*index].component) == Some(&false)
        }
        Direction::Factor { index, .. } => {
            let owns = |variance: &Variance| matches!(variance, Variance::Factor(k) if k == index);
            let mut components = model.components.iter().zip(included);
            components.any(|(component, kept)| !kept && owns(&component.variance))
        }
        _ => false,
    };
    if !included.contains(&false) {
        return Ok(None);
    }
    let information = expected_information(likelihood, estimates, left_out)?;
    let base = &information.at.parameters;
    let moved = information.directions.iter().map(|d| d.moved(base, STEP));
    Ok((!information.directions.is_empty()).then(|| ErrorStrata {
        steps: std::iter::once(base.clone()).chain(moved).collect(),
        loadings: DMatrix::from_columns(&uncorrelated(&information)),
    }))
}

fn spread_size(query: &Query, layout: Option<&Layout>, copies: usize) -> Result<usize> {
    let size = query.count() * query.depth(layout);
    require_memory(&[(size, 8 * copies)], FEWER_RESULTS)?;
    Ok(size)
}

impl ErrorStrata {
    pub fn adjustment(
        &self,
        likelihood: &Likelihood,
        (query, layout): (&Query, Option<&Layout>),
    ) -> Result<Adjustment> {
        let (count, size) = (
            query.count(),
            spread_size(query, layout, 2 * self.steps.len())?,
        );
        let mut spreads = DMatrix::zeros(size, self.steps.len());
        let mut means = DMatrix::zeros(count, self.steps.len());
        let mut first = None;
        for (j, step) in self.steps.iter().enumerate() {
            let at = likelihood.evaluate(step.clone())?;
            // A direction holds the residual variance.
            let held = *first.get_or_insert(at.variance()) / at.variance();
            let (alone, mut spread) = (
                std::iter::once(Ok((held, at.clone()))),
                spreads.column_mut(j),
            );
            posterior::spread(&at, alone, (query, layout), spread.as_mut_slice())?;
            posterior::mean(&at, query, means.column_mut(j).as_mut_slice())?;
        }
        for matrix in [&mut spreads, &mut means] {
            let base = matrix.column(0).into_owned();
            for mut column in matrix.column_iter_mut().skip(1) {
                column.axpy(-1.0 / STEP, &base, 1.0 / STEP);
            }
        }
        means.column_mut(0).fill(0.0);
        let (mut inflation, zeros) = (vec![0.0; size], vec![0.0; size]);
        for shift in (means * &self.loadings).column_iter() {
            add_member(
                &mut inflation,
                &zeros[..count],
                2.0,
                (shift.as_slice(), &zeros),
            );
        }
        let slopes = self
            .loadings
            .column_iter()
            .map(|m| (&spreads * m).data.into());
        Ok(Adjustment {
            inflation,
            slopes: slopes.collect(),
        })
    }
}

/// `F A F'` or its diagonal blocks, for the last columns of the `functionals` but the response's.
fn fixed_forms(functionals: &SparseRows, matrix: &DMatrix<f64>, out: &mut [f64]) -> Result<()> {
    let (count, first) = (
        functionals.nrows(),
        functionals.ncols() - 1 - matrix.nrows(),
    );
    let fixed = |row: usize| {
        let entries = functionals.row(row).filter(|entry| entry.0 >= first);
        entries.map(|(j, value)| (j - first, value))
    };
    let block = out.len() / count.max(1);
    for row in 0..count {
        check_interrupt()?;
        for (other, out) in (row - row % block..).zip(&mut out[row * block..][..block]) {
            let image = |j: usize| fixed(row).map(|(i, a)| a * matrix[(i, j)]).sum::<f64>();
            *out = fixed(other).map(|(j, b)| b * image(j)).sum();
        }
    }
    Ok(())
}

/// Kenward and Roger's, for a query that includes no penalised term.
pub fn fixed_adjustment(
    likelihood: &Likelihood,
    at: &Evaluation,
    (query, layout): (&Query, Option<&Layout>),
) -> Result<Adjustment> {
    require_functionals(at.model, at.model.fixed.rank(), 4)?;
    let parts = kenward_roger(likelihood, at, coefficient_functionals(at.model, false))?;
    let size = spread_size(
        query,
        layout,
        parts.slopes.len() + parts.slope_roots.len() + 1,
    )?;
    let functionals = query_functionals(at.model, query)?;
    let forms = |matrix: &DMatrix<f64>| {
        let mut out = vec![0.0; size];
        fixed_forms(&functionals, matrix, &mut out).map(|()| out)
    };
    let of_crowd = parts.slope_roots.iter().map(|root| root * root.transpose());
    let slopes = parts.slopes.into_iter().chain(of_crowd);
    Ok(Adjustment {
        inflation: forms(&(parts.adjusted - parts.covariance))?,
        slopes: slopes.map(|slope| forms(&slope)).collect::<Result<_>>()?,
    })
}
