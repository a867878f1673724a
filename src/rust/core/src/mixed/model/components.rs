//! The random terms as columns of the model, with their priors and variance parameters.

use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::columns::{Design, SMALL_BLOCK};
use crate::mixed::design::spec::{CurveTerm, Smoothness, Symbol, Term};
use nalgebra::DMatrix;
use std::ops::Range;

const CROWD: usize = 16;

/// The variance parameters of a component.
pub enum Variance {
    /// Relative standard deviations: one for all levels, or one for each.
    Scales(Range<usize>),
    /// The index of a lower-triangular relative covariance factor.
    Factor(usize),
}

/// `levels * size` consecutive columns of the model, level by level: one for each term.
pub struct Component {
    pub start: usize,
    pub levels: usize,
    pub size: usize,
    pub variance: Variance,
    /// The first raw column of level zero, and a level's raw coefficients by its columns.
    pub raw_start: usize,
    pub map: SparseRows,
    /// The root of the prior precision of one level.
    pub root: SparseRows,
    /// Runs of its rows that each have a weight, with the place of that among the parameters.
    pub blocks: Vec<(usize, Range<usize>)>,
    /// From a level's columns to the effects that users named; empty for a curve.
    pub to_reported: DMatrix<f64>,
    /// Whether a level is a dense block rather than a band.
    pub dense: bool,
    /// Whether all its levels are one such block.
    pub whole: bool,
}

/// A relative standard deviation, and the columns that it scales.
pub struct Scale {
    pub component: usize,
    pub columns: Range<usize>,
    pub levels: usize,
    pub smoothness: Smoothness,
    /// Whether it is one of so many in its component that they are handled together.
    pub crowded: bool,
    /// The number of unpenalised functions in each of its curves; `None` for other effects.
    pub unpenalised: Option<usize>,
}

impl Component {
    pub fn columns(&self) -> Range<usize> {
        self.start..self.start + self.levels * self.size
    }
}

fn curve_component(
    design: &Design,
    block: usize,
    term: &CurveTerm,
    (first_scale, first_block): (usize, usize),
) -> Component {
    let (curve, block) = (&design.spec.curves[term.curve].0, &design.blocks[block]);
    // Beside fixed effects any complement of the unpenalised part gives the same fit, so the
    // sparse one serves. Beside random ones it has to be the orthogonal complement.
    let map = if term.random {
        SparseRows::from_dense(&(curve.map.to_dense() - &curve.null * &curve.centring))
    } else {
        curve.map.clone()
    };
    Component {
        start: 0,
        levels: block.levels,
        size: map.ncols(),
        variance: Variance::Scales(first_scale..first_scale + term.smoothness.len()),
        raw_start: block.start,
        whole: block.whole,
        dense: term.random || map.ncols() <= SMALL_BLOCK,
        map,
        root: curve.root.clone(),
        blocks: (first_block..).zip(curve.blocks.iter().cloned()).collect(),
        to_reported: DMatrix::zeros(0, 0),
    }
}

/// Unstructured effects may take any basis, so they take an orthonormal one in the features.
fn effects_component(
    design: &Design,
    group: usize,
    columns: &[Vec<Symbol>],
    variance: Variance,
) -> Result<Component> {
    let (block, _) = design.expand(Some(group), &[]);
    let mut reported = DMatrix::zeros(block.size, columns.len());
    for (j, symbols) in columns.iter().enumerate() {
        let (_, pieces) = design.expand(Some(group), symbols);
        pieces
            .into_iter()
            .for_each(|(feature, value)| reported[(feature, j)] += value);
    }
    let (basis, triangle) = reported.qr().unpack();
    let to_reported = triangle
        .is_square()
        .then(|| triangle.try_inverse())
        .flatten();
    Ok(Component {
        start: 0,
        levels: block.levels,
        size: columns.len(),
        variance,
        raw_start: block.start,
        map: SparseRows::from_dense(&basis),
        root: SparseRows::from_dense(&DMatrix::identity(columns.len(), columns.len())),
        to_reported: to_reported.ok_or(Error::input("A random term repeats a column."))?,
        blocks: Vec::new(),
        dense: true,
        whole: block.whole,
    })
}

pub fn components(design: &Design) -> Result<(Vec<Component>, Vec<Scale>)> {
    let (mut components, mut scales) = (Vec::new(), Vec::new());
    let (mut start, mut curves, mut factors, mut blocks) = (0, 0, 0, 0);
    for term in &design.spec.terms {
        let (mut component, smoothness) = match term {
            Term::Curve(term) => {
                curves += 1;
                (
                    curve_component(design, curves - 1, term, (scales.len(), blocks)),
                    &term.smoothness[..],
                )
            }
            Term::Effects { group, columns } if columns.len() == 1 => {
                let variance = Variance::Scales(scales.len()..scales.len() + 1);
                (
                    effects_component(design, *group, columns, variance)?,
                    &[Smoothness::Estimated][..],
                )
            }
            Term::Effects { group, columns } => {
                factors += 1;
                (
                    effects_component(design, *group, columns, Variance::Factor(factors - 1))?,
                    &[][..],
                )
            }
        };
        component.start = start;
        for (index, &smoothness) in smoothness.iter().enumerate() {
            let Variance::Scales(all) = &component.variance else {
                continue;
            };
            let levels = component.levels / all.len();
            let first = start + index * levels * component.size;
            scales.push(Scale {
                component: components.len(),
                columns: first..first + levels * component.size,
                levels,
                smoothness,
                crowded: all.len() > CROWD,
                unpenalised: match term {
                    Term::Curve(term) => Some(design.spec.curves[term.curve].0.null.ncols()),
                    Term::Effects { .. } => None,
                },
            });
        }
        start = component.columns().end;
        blocks += component.blocks.len();
        components.push(component);
    }
    Ok((components, scales))
}
