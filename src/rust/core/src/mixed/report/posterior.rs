//! Posterior means, variances and covariances of linear functions of the effects.
//!
//! Variances cost one selected inverse and one pass over the rows asked for.

use super::coefficients::unpenalised_share;
use super::selection::projection;
use crate::error::Result;
use crate::linalg::multifrontal::Reach;
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::product;
use crate::linalg::vector::dot;
use crate::mixed::design::forms::CovarianceRoot;
use crate::mixed::design::layout::Layout;
use crate::mixed::design::rows::Rows;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::model::Model;
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_RESULTS};
use crate::search::add_member;
use nalgebra::DVector;

/// The rows to predict, and which terms they include.
pub struct Query<'a> {
    pub rows: &'a Rows<'a>,
    /// One flag for each term, or one for each of its effects.
    pub terms: &'a [Vec<bool>],
    /// Weights on the raw columns that every row also has, such as an average over blocks.
    pub shared: Option<&'a [f64]>,
    /// If the results are weighted sums of the rows, which then have no layout.
    pub sums: Option<Sums<'a>>,
    /// If covariances are wanted only within runs of so many results.
    pub block: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Sums<'a> {
    /// The sum that each row is in, counted from one, in ascending order.
    pub index: &'a [i32],
    pub weights: &'a [f64],
}

impl Query<'_> {
    /// The number of results.
    pub fn count(&self) -> usize {
        let last = self.sums.and_then(|sums| sums.index.last());
        last.map_or(self.rows.len, |&last| last as usize)
    }

    /// How many entries a spread has for each result.
    pub fn depth(&self, layout: Option<&Layout>) -> usize {
        layout.map_or(self.block.unwrap_or(self.count()), |_| 1)
    }

    /// The result that a row adds to, and its weight there.
    fn target(&self, row: usize) -> (usize, f64) {
        self.sums.map_or((row, 1.0), |sums| {
            (sums.index[row] as usize - 1, sums.weights[row])
        })
    }

    /// Calls `visit` with every (result, raw column, value).
    fn for_each_entry(&self, mut visit: impl FnMut(usize, usize, f64)) {
        self.rows.for_each_entry(|row, raw, value| {
            let (result, weight) = self.target(row);
            visit(result, raw, weight * value)
        });
        let Some(shared) = self.shared else { return };
        let mut totals = vec![0.0; self.count()];
        let targets = (0..self.rows.len).map(|row| self.target(row));
        targets.for_each(|(result, weight)| totals[result] += weight);
        for (raw, value) in shared.iter().enumerate().filter(|entry| *entry.1 != 0.0) {
            let totals = totals.iter().enumerate();
            totals.for_each(|(result, total)| visit(result, raw, total * value));
        }
    }

    fn times(&self, coefficients: &[f64], out: &mut [f64]) -> Result<()> {
        if self.sums.is_some() {
            out.fill(0.0);
            self.for_each_entry(|result, raw, value| out[result] += value * coefficients[raw]);
            return Ok(());
        }
        self.rows.times(coefficients, out)?;
        if let Some(shared) = self.shared {
            let value = dot(shared, coefficients);
            out.iter_mut().for_each(|out| *out += value);
        }
        Ok(())
    }
}

/// The rows as functionals of `(Lambda u, beta, y)`.
pub fn query_functionals(model: &Model, query: &Query) -> Result<SparseRows> {
    let (map, mut entries) = (
        product(&model.map, &projection(model, query.terms)?),
        Vec::new(),
    );
    query.for_each_entry(|row, raw, value| {
        entries.extend(map.row(raw).map(|(j, weight)| (row, j, value * weight)));
    });
    Ok(SparseRows::from_entries(
        query.count(),
        model.ncols(),
        entries,
    ))
}

fn query_coefficients(at: &Evaluation, projection: &SparseRows) -> Vec<f64> {
    at.raw_coefficients(&projection.times(&at.effects()))
}

/// Writes, term after term, what each adds to the means beyond the reported fixed effects.
pub fn parts(at: &Evaluation, query: &Query, out: &mut [f64]) -> Result<()> {
    let model = at.model;
    let effects = projection(model, query.terms)?.times(&at.effects());
    for (component, out) in model.components.iter().zip(out.chunks_mut(query.rows.len)) {
        let mut own = vec![0.0; effects.len()];
        own[component.columns()].copy_from_slice(&effects[component.columns()]);
        let (mut raw, share) = (model.map.times(&own), unpenalised_share(model, &own));
        for (raw, share) in raw.iter_mut().zip(share) {
            *raw = (*raw - share) * at.response.scaling.spread;
        }
        query.rows.times(&raw, out)?;
    }
    Ok(())
}

/// Writes the means, and NaN where a row depends on an aliased fixed effect.
pub fn mean(at: &Evaluation, query: &Query, out: &mut [f64]) -> Result<()> {
    query.times(
        &query_coefficients(at, &projection(at.model, query.terms)?),
        out,
    )?;
    if let Some(direction) = &at.model.fixed.blind_direction {
        let (mut sum, mut size) = (vec![0.0; out.len()], vec![0.0; out.len()]);
        query.for_each_entry(|row, raw, value| {
            sum[row] += value * direction[raw];
            size[row] += direction[raw].abs() * value.abs().max(1e-6 * f64::from(value != 0.0));
        });
        let seen = out
            .iter_mut()
            .zip(sum.iter().zip(size))
            .filter(|(_, (sum, size))| sum.abs() > 1e-4 * size);
        seen.for_each(|(out, _)| *out = f64::NAN);
    }
    Ok(())
}

/// Writes the mean squared error about the means at `centre`, averaged over weighted values of
/// the parameters. `layout` is that of the query, for which the model must have made room.
///
/// The members are summed as roots over the coefficients, so that the rows are passed over once.
pub fn variance<'a>(
    centre: &Evaluation,
    mixture: impl Iterator<Item = Result<(f64, Evaluation<'a>)>>,
    (query, layout): (&Query, &Layout),
    out: &mut [f64],
) -> Result<()> {
    let included = projection(centre.model, query.terms)?;
    let map = product(&centre.model.map, &included);
    let middle = query_coefficients(centre, &included);
    let mut total = CovarianceRoot::for_each_front(layout);
    // The covariance of the raw coefficients with what the rows share.
    let mut with_shared = vec![0.0; query.shared.map_or(0, <[f64]>::len)];
    for member in mixture {
        let (weight, at) = member?;
        let mean = query_coefficients(&at, &included);
        if mean != middle {
            for (root, front) in total.iter_mut().zip(&layout.structure.fronts) {
                root.add(
                    weight,
                    front.columns.iter().map(|&raw| mean[raw] - middle[raw]),
                );
            }
        }
        let variance = at.sigma().powi(2);
        at.add_covariances((layout, &map), weight * variance, &mut total)?;
        if let Some(shared) = query.shared {
            let solved = at.regress(map.transpose_times(shared));
            let own = map.times(&at.parameters.times(at.model, solved, false));
            let shifts: Vec<f64> = mean.iter().zip(&middle).map(|(a, b)| a - b).collect();
            let shift = dot(shared, &shifts);
            for (total, (own, other)) in with_shared.iter_mut().zip(own.iter().zip(shifts)) {
                *total += weight * (variance * own + shift * other);
            }
        }
    }
    layout.bilinear_forms(
        query.rows,
        &total,
        &mut [((0..usize::MAX, 0..usize::MAX), out)],
    )?;
    if let Some(shared) = query.shared {
        let (own, mut cross) = (dot(shared, &with_shared), vec![0.0; out.len()]);
        query.rows.times(&with_shared, &mut cross)?;
        let pairs = out.iter_mut().zip(cross);
        pairs.for_each(|(out, cross)| *out += 2.0 * cross + own);
    }
    out.iter_mut()
        .for_each(|variance| *variance = variance.max(0.0));
    Ok(())
}

/// Writes the diagonal blocks of the matrix whose diagonal `variance` gives. Returns the variances
/// under each member.
fn covariance<'a>(
    centre: &Evaluation,
    mixture: impl Iterator<Item = Result<(f64, Evaluation<'a>)>>,
    query: &Query,
    out: &mut [f64],
) -> Result<Vec<f64>> {
    let (model, block) = (centre.model, query.depth(None).max(1));
    require_memory(&[(block, 24 * block)], FEWER_RESULTS)?;
    let functionals = query_functionals(model, query)?;
    let means = |at: &Evaluation| {
        DVector::from(functionals.times(&at.effects())) * centre.response.scaling.spread
    };
    let (middle, mut reach) = (means(centre), Reach::new(&model.structure));
    let (mut diagonals, mut entries) = (Vec::new(), Vec::new());
    out.fill(0.0);
    for member in mixture {
        let (weight, at) = member?;
        let (mean, sigma) = (means(&at), at.sigma());
        for (first, total) in (0..).step_by(block).zip(out.chunks_mut(block * block)) {
            check_interrupt()?;
            entries.clear();
            for row in 0..block {
                for (j, value) in functionals.row(first + row) {
                    at.parameters.for_row(model, j, |back, entry| {
                        entries.push((row, j - back, sigma * value * entry))
                    });
                }
            }
            let half = reach.half(&at.factor, block, &entries)?;
            let (own, rows) = (&half * half.transpose(), first..first + block);
            diagonals.extend(own.diagonal().iter());
            let member = (&mean.as_slice()[rows.clone()], own.as_slice());
            add_member(total, &middle.as_slice()[rows], weight, member);
        }
    }
    Ok(diagonals)
}

/// [`variance`] if the rows have a layout, and otherwise [`covariance`], whose `diagonals` it returns.
pub fn spread<'a>(
    centre: &Evaluation,
    mixture: impl Iterator<Item = Result<(f64, Evaluation<'a>)>>,
    (query, layout): (&Query, Option<&Layout>),
    out: &mut [f64],
) -> Result<Vec<f64>> {
    match layout {
        Some(layout) => variance(centre, mixture, (query, layout), out).map(|()| Vec::new()),
        None => covariance(centre, mixture, query, out),
    }
}
