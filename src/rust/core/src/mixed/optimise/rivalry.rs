//! Which terms could do each other's work, and so give the likelihood several maxima.
//!
//! A term's *signal* is the sum of squares of its fitted values, less what the fixed effects take,
//! over `sigma^2`. Another term takes about the projection of those values on its own columns, and
//! correlated errors take what is smooth in time. Dropping the term saves its share of the
//! determinant, and costs what nothing else takes.

use crate::error::Result;
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::{add_multiple, dot};
use crate::mixed::design::residual::Whitening;
use crate::mixed::design::rows::Rows;
use crate::mixed::design::spec::Term;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::model::components::{Component, Variance};
use std::ops::Range;

/// The correlation of errors that have taken over a term.
pub const STRONG_CORRELATION: f64 = 0.95;

/// Of one component.
pub struct Rivalry {
    pub edf: f64,
    /// The share of its signal that each component, and then the errors, could take.
    pub shares: Vec<f64>,
    pub signal: f64,
    contrasts: f64,
}

impl Rivalry {
    pub fn taken(&self) -> f64 {
        self.shares.iter().sum::<f64>().min(1.0)
    }

    /// Whether a model without it could come near.
    pub fn is_dispensable(&self) -> bool {
        let loss = self.contrasts * (self.signal * (1.0 - self.taken()) / self.contrasts).ln_1p();
        loss < 10.0 + self.edf * (4.0 + (self.signal / self.edf.max(1.0)).ln_1p())
    }
}

/// For each raw column, the sizes of its products within its block. That stands in for the
/// cross-product in a projection, and is exact for a factor.
fn lumped(products: &SparseRows, blocks: &[Range<usize>]) -> Vec<f64> {
    let mut sums = vec![0.0; products.ncols()];
    for block in blocks {
        for raw in block.clone() {
            let within = products.row(raw).filter(|entry| block.contains(&entry.0));
            sums[raw] = within.map(|entry| entry.1.abs()).sum::<f64>() + f64::MIN_POSITIVE;
        }
    }
    sums
}

/// The share of some fitted values that strongly correlated errors would take.
fn smooth_share(at: &Evaluation, raw: &[f64]) -> Result<f64> {
    let (design, mut values) = (at.model.design, vec![0.0; at.model.nrows()]);
    if !design.spec.residual.is_correlated() {
        return Ok(0.0);
    }
    Rows::plain(design).times(raw, &mut values)?;
    let whitened = Whitening::new(
        design,
        None,
        &design.spec.residual.with_correlation(STRONG_CORRELATION),
    )
    .times(&values);
    let directions = design.spec.residual.direction_count() as i32;
    let left = dot(&whitened, &whitened) * (1.0 - STRONG_CORRELATION.powi(2)).powi(directions);
    Ok((1.0 - left / dot(&values, &values)).max(0.0))
}

pub fn rivalries(at: &Evaluation) -> Result<Vec<Rivalry>> {
    let (model, effects, derivatives) = (at.model, at.effects(), at.derivatives()?);
    let blocks: Vec<_> = model
        .components
        .iter()
        .map(Component::raw_columns)
        .collect();
    let (lumped, terms) = (lumped(&model.products, &blocks), &model.design.spec.terms);
    let weights = at
        .response
        .weights()
        .filter(|_| !model.reference_is_whitened)
        .unwrap_or(&[1.0]);
    let weight =
        (weights.iter().map(|weight| weight.ln()).sum::<f64>() / weights.len() as f64).exp();
    let rivalry = |index: usize| {
        let (component, mut own) = (&model.components[index], vec![0.0; effects.len()]);
        own[component.columns()].copy_from_slice(&effects[component.columns()]);
        let mut raw = model.map.times(&own);
        let fixed = model
            .fixed
            .projection(&model.products.transpose_times(&raw));
        add_multiple(&mut raw, -1.0, &fixed);
        let image = model.products.transpose_times(&raw);
        let squares = dot(&raw, &image).max(f64::MIN_POSITIVE);
        let share = |other: usize| match (&terms[index], &terms[other]) {
            _ if other == index => 0.0,
            // A random curve is orthogonal to its own level's line.
            (Term::Effects { group, .. }, Term::Curve(curve))
                if curve.random && curve.group == Some(*group) =>
            {
                0.0
            }
            _ => {
                blocks[other]
                    .clone()
                    .map(|j| image[j] * image[j] / lumped[j])
                    .sum::<f64>()
                    / squares
            }
        };
        Ok(Rivalry {
            edf: match &component.variance {
                Variance::Scales(scales) => derivatives.traces.edf[scales.clone()].iter().sum(),
                Variance::Factor(k) => {
                    derivatives.traces.unstructured[*k].dot(&at.parameters.factors[*k])
                }
            },
            shares: (0..terms.len())
                .map(share)
                .chain([smooth_share(at, &raw)?])
                .collect(),
            signal: weight * squares / at.variance(),
            contrasts: at.contrasts,
        })
    };
    (0..terms.len()).map(rivalry).collect()
}
