//! The prior of the random effects, `var(D u) = sigma^2 I`, with the precision `S = D'D`.
//!
//! Each component has a [`Law`], which gives its part of `D`. That may depend on *shape* parameters:
//! the correlations of a process, the weights of a surface's penalties, or the waves of an adaptive
//! curve. A new kind of prior is one more implementation.

mod adaptive;
mod levels;
mod process;
mod surface;

pub use adaptive::{Adaptive, WavePlaces};
pub use levels::Levels;
pub use surface::SurfaceLaw;

use super::components::Component;
use crate::error::Result;
use crate::linalg::multifrontal::{Cliques, Structure};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::sandwich;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A transform of a correlation, within these bounds.
    Correlation { bounds: (f64, f64) },
    /// The log weight `w` of one of several penalties, whose `lambda` is `exp(w) / (unit scale^2)`.
    /// One that is `given` is not estimated.
    Weight { unit: f64, given: Option<f64> },
    /// A random coefficient in the log of a smoothness that varies.
    Wave,
    /// The spread of those, or the determinant that goes with it. An ascent holds both.
    Spread,
}

#[derive(Clone)]
pub struct ShapeParameter {
    /// The scale of the columns that it acts on. A law counts from its own first.
    pub scale: usize,
    pub start: f64,
    pub role: Role,
}

impl ShapeParameter {
    pub fn is_given(&self) -> bool {
        matches!(self.role, Role::Weight { given: Some(_), .. })
    }

    /// Whether it is a parameter of the likelihood that tests and intervals allow for.
    pub fn is_estimated(&self) -> bool {
        !self.is_given() && !matches!(self.role, Role::Wave | Role::Spread)
    }
}

/// The prior of one component. Its columns count from zero.
pub trait Law: Send + Sync {
    fn shapes(&self) -> Vec<ShapeParameter> {
        Vec::new()
    }

    /// Adds sets of columns, from `first` on, such that any row of any root is within one.
    fn pattern(&self, first: usize, cliques: &mut Cliques);

    fn root(&self, shapes: &[f64]) -> Result<Root>;
}

/// Multiplies by `R^-1` or, if the flag is set, by its transpose, for a square `R` with `R'R = S`.
pub type Solver = Box<dyn Fn(&mut [f64], bool) + Send + Sync>;

/// The derivative of `S` by one shape parameter, which is `rows' change + change' rows`.
pub struct Slope {
    pub rows: SparseRows,
    pub change: SparseRows,
    /// The derivative of `log det S`.
    pub share: f64,
}

impl Slope {
    pub fn times(&self, effects: &[f64]) -> Vec<f64> {
        let mut image = self.rows.transpose_times(&self.change.times(effects));
        let other = self.change.transpose_times(&self.rows.times(effects));
        image
            .iter_mut()
            .zip(other)
            .for_each(|(sum, term)| *sum += term);
        image
    }
}

/// A component's part of `D`, at given shapes.
pub struct Root {
    pub rows: SparseRows,
    pub log_determinant: f64,
    pub slopes: Vec<Slope>,
    solver: Solver,
    products: OnceLock<Result<SparseRows>>,
}

impl Root {
    fn new(rows: SparseRows, log_determinant: f64, slopes: Vec<Slope>, solver: Solver) -> Self {
        Self {
            rows,
            log_determinant,
            slopes,
            solver,
            products: OnceLock::new(),
        }
    }

    /// Multiplies by `R^-1`, which gives independent effects their prior.
    pub fn solve(&self, effects: &mut [f64]) {
        (self.solver)(effects, false);
    }

    pub fn solve_transposed(&self, effects: &mut [f64]) {
        (self.solver)(effects, true);
    }

    /// Multiplies by `S^-1`.
    pub fn covary(&self, effects: &mut [f64]) {
        self.solve_transposed(effects);
        self.solve(effects);
    }

    /// `S`.
    pub fn products(&self) -> Result<&SparseRows> {
        let products = self.products.get_or_init(|| sandwich(&self.rows, None));
        products.as_ref().map_err(Clone::clone)
    }
}

/// At given shapes.
pub struct Prior {
    /// `D`.
    pub rows: SparseRows,
    by_front: OnceLock<Vec<SparseRows>>,
    products: OnceLock<Result<SparseRows>>,
    /// The diagonal of `D'D`, and its log determinant.
    pub squares: Vec<f64>,
    pub log_determinant: f64,
    /// One for each component.
    pub roots: Vec<Arc<Root>>,
}

/// The blocks along the diagonal of a matrix with `ncols` columns.
fn diagonal(blocks: &[&SparseRows], ncols: usize) -> SparseRows {
    let entries = blocks.iter().map(|block| block.entry_count()).sum();
    let (mut all, mut first) = (SparseRows::with_capacity(ncols, entries), 0);
    for block in blocks {
        all.append(block, first, 1.0);
        first += block.ncols();
    }
    all
}

impl Prior {
    /// Components without shapes keep the roots of an `earlier` prior.
    pub fn new(
        components: &[Component],
        ncols: usize,
        shapes: &[f64],
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let root = |(index, component): (usize, &Component)| match earlier {
            Some(earlier) if component.shapes.is_empty() => Ok(Arc::clone(&earlier.roots[index])),
            _ => component
                .law
                .root(&shapes[component.shapes.clone()])
                .map(Arc::new),
        };
        let roots: Vec<Arc<Root>> = components
            .iter()
            .enumerate()
            .map(root)
            .collect::<Result<_>>()?;
        let rows = diagonal(
            &roots.iter().map(|root| &root.rows).collect::<Vec<_>>(),
            ncols,
        );
        let mut squares = vec![0.0; ncols];
        (0..rows.nrows())
            .flat_map(|row| rows.row(row))
            .for_each(|(j, value)| squares[j] += value * value);
        Ok(Self {
            squares,
            products: OnceLock::new(),
            by_front: OnceLock::new(),
            rows,
            log_determinant: roots.iter().map(|root| root.log_determinant).sum(),
            roots,
        })
    }

    /// `D'D`, within the fronts of the model's `structure`.
    pub fn products(&self, structure: &Structure) -> Result<&SparseRows> {
        let products = self.products.get_or_init(|| {
            let blocks: Vec<_> = self
                .roots
                .iter()
                .map(|root| root.products())
                .collect::<Result<_>>()?;
            let mut all = diagonal(&blocks, self.rows.ncols());
            (all.nrows()..all.ncols()).for_each(|_| all.push_row([]));
            Ok(structure.within_fronts(&all))
        });
        products.as_ref().map_err(Clone::clone)
    }

    /// The rows of `D` that each front of the model's `structure` takes.
    pub fn by_front(&self, structure: &Structure) -> &[SparseRows] {
        self.by_front
            .get_or_init(|| structure.distribute(&self.rows))
    }

    /// For each shape parameter, its component and its slope.
    pub fn slopes(&self) -> impl Iterator<Item = (usize, &Slope)> {
        let roots = self.roots.iter().enumerate();
        roots.flat_map(|(index, root)| root.slopes.iter().map(move |slope| (index, slope)))
    }
}
