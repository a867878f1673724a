//! How the levels of a group are related, where their effects are not independent.

use super::residual::Autoregression;
use crate::error::{Error, Result};
use crate::linalg::multifrontal::SquareRoot;
use crate::linalg::sparse::SparseRows;
use std::sync::Arc;

pub enum Relation {
    Known(Arc<Relationship>),
    /// The effects are a part of the errors, so fitted values leave them out.
    Process(Arc<Process>),
    /// Each level is a gap in a grid of errors. A row stands in for it, and has a fixed effect of
    /// its own, which leaves the likelihood that of the other rows. Those are in one more level,
    /// which has no effect.
    Gaps,
}

/// A covariance between levels, given by its inverse among some *free* ones.
pub struct Relationship {
    pub precision: SparseRows,
    pub root: SquareRoot,
    /// If the covariance is singular, each level as a combination of the free ones.
    pub loadings: Option<SparseRows>,
}

impl Relationship {
    pub fn new(label: &str, precision: SparseRows, loadings: Option<SparseRows>) -> Result<Self> {
        let root = SquareRoot::of_products(&precision)?.ok_or_else(|| {
            Error::input(format!(
                "The `precision` of `{label}` is not positive definite, so it is the inverse of no \
                 relationship. Check it, or give the relationship itself as `covariance`."
            ))
        })?;
        Ok(Self {
            precision,
            root,
            loadings,
        })
    }
}

/// A latent autoregression, whose rows are the levels.
pub struct Process {
    pub autoregression: Autoregression,
    /// The lengths of the runs of levels that have a variance each.
    pub sizes: Vec<usize>,
}
