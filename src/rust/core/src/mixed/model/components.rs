//! The random terms as columns of the model, with their priors and variance parameters.

use super::confined::confined_maps;
use super::prior::{Adaptive, Law, Levels, ShapeParameter, SurfaceLaw};
use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::select;
use crate::mixed::design::adaptation::Adaptation;
use crate::mixed::design::columns::{Block, Design, SMALL_BLOCK};
use crate::mixed::design::relation::{Relation, Relationship};
use crate::mixed::design::spec::{CurveTerm, Smoothness, SurfaceTerm, Symbol, Term};
use nalgebra::DMatrix;
use std::ops::Range;
use std::sync::Arc;

const CROWD: usize = 16;

/// The variance parameters of a component.
#[derive(Clone)]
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
    /// If not empty, each level's own map in place of that one, with the count of columns up to
    /// its last. Then `size` is only the largest.
    pub confined: Vec<(DMatrix<f64>, usize)>,
    /// Its prior, and the places of that prior's parameters among the shapes.
    pub law: Arc<dyn Law>,
    pub shapes: Range<usize>,
    /// Where this is singular, the raw columns have more levels than the model's.
    pub relationship: Option<Arc<Relationship>>,
    /// From a level's columns to the effects that users named; empty for a curve.
    pub to_reported: DMatrix<f64>,
    /// Whether a level is a dense block, and if not, how many consecutive columns a row meets.
    pub dense: bool,
    pub band: usize,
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

impl Scale {
    /// Whether there is a variance to estimate.
    pub fn is_free(&self) -> bool {
        self.smoothness == Smoothness::Estimated && !self.columns.is_empty()
    }
}

impl Component {
    pub fn columns(&self) -> Range<usize> {
        self.start..self.first_of(self.levels)
    }

    /// The first column of a level.
    fn first_of(&self, level: usize) -> usize {
        let before = level
            .checked_sub(1)
            .and_then(|last| self.confined.get(last));
        self.start + before.map_or(level * self.size, |own| own.1)
    }

    /// Each level of the raw columns as a combination of its own levels, unless they are the same.
    pub fn loadings(&self) -> Option<&SparseRows> {
        self.relationship.as_ref()?.loadings.as_ref()
    }

    pub fn raw_columns(&self) -> Range<usize> {
        let levels = self.loadings().map_or(self.levels, SparseRows::nrows);
        self.raw_start..self.raw_start + levels * self.map.nrows()
    }

    /// Adds its (raw column, column, value) to those of the model's map.
    pub fn add_map(&self, entries: &mut Vec<(usize, usize, f64)>) {
        let firsts = self.raw_columns().step_by(self.map.nrows()).enumerate();
        for (level, first) in firsts {
            if let Some((own, _)) = self.confined.get(level) {
                for (raw, row) in (first..).zip(own.row_iter()) {
                    let columns = (self.first_of(level)..).zip(&row);
                    entries.extend(columns.map(|(j, &value)| (raw, j, value)));
                }
                continue;
            }
            let mut add = |(own, loading): (usize, f64)| {
                for row in 0..self.map.nrows() {
                    let entry = |(j, value)| {
                        (
                            first + row,
                            self.start + own * self.size + j,
                            loading * value,
                        )
                    };
                    entries.extend(self.map.row(row).map(entry));
                }
            };
            match self.loadings() {
                Some(loadings) => loadings.row(level).for_each(add),
                None => add((level, 1.0)),
            }
        }
    }

    /// Levels of `block` that share a `penalty`, and any `relationship`. Its places come later.
    fn of_levels(
        block: &Block,
        (map, penalty): (SparseRows, SparseRows),
        dense: bool,
        relationship: Option<Arc<Relationship>>,
        adaptation: Option<Arc<Adaptation>>,
    ) -> Self {
        let levels = relationship
            .as_ref()
            .map_or(block.levels, |own| own.root.size());
        let law = Levels {
            count: levels,
            penalty,
            dense: dense || block.whole,
            relationship: relationship.clone(),
        };
        Self {
            start: 0,
            levels,
            size: map.ncols(),
            variance: Variance::Scales(0..0),
            raw_start: block.start,
            map,
            confined: Vec::new(),
            shapes: 0..0,
            to_reported: DMatrix::zeros(0, 0),
            dense,
            band: if dense {
                0
            } else {
                law.penalty.columns(law.penalty.nrows() / 2).len()
            },
            whole: block.whole,
            law: match adaptation {
                Some(adaptation) => Arc::new(Adaptive {
                    levels: law,
                    adaptation,
                }),
                None => Arc::new(law),
            },
            relationship,
        }
    }
}

fn curve_component(
    design: &Design,
    block: &Block,
    term: &CurveTerm,
    relationship: Option<Arc<Relationship>>,
) -> Component {
    let curve = &design.spec.curves[term.curve].0;
    // Beside fixed effects any complement of the unpenalised part gives the same fit, so the
    // sparse one serves. Beside random ones it has to be the orthogonal complement.
    let map = if term.random {
        SparseRows::from_dense(&(curve.map.to_dense() - &curve.null * &curve.centring))
    } else {
        curve.map.clone()
    };
    let dense = term.random || map.ncols() <= SMALL_BLOCK;
    Component::of_levels(
        block,
        (map, curve.root.clone()),
        dense,
        relationship,
        term.adaptation.clone(),
    )
}

/// A random curve with independent levels, if those need far fewer columns than it has.
fn confined_component(design: &Design, term: &Term, block: &Block) -> Result<Option<Component>> {
    let maps = match term {
        Term::Curve(own)
            if own.random
                && own.adaptation.is_none()
                && design.spec.relation_in(term).is_none() =>
        {
            confined_maps(&design.spec, own)?
        }
        _ => None,
    };
    Ok(maps.map(|maps| {
        let (size, mut count) = (maps.iter().map(DMatrix::ncols).fold(1, usize::max), 0);
        let with_end = |map: DMatrix<f64>| {
            count += map.ncols();
            (map, count)
        };
        let shape = SparseRows::from_entries(block.size, size, Vec::new());
        Component {
            confined: maps.into_iter().map(with_end).collect(),
            law: Arc::new(Levels::independent(count)),
            ..Component::of_levels(block, (shape, SparseRows::new(0)), true, None, None)
        }
    }))
}

fn surface_component(block: &Block, term: &SurfaceTerm) -> (Component, Vec<Smoothness>) {
    let law = SurfaceLaw {
        surface: Arc::clone(&term.surface),
        levels: block.levels,
        lambdas: term.lambdas.clone(),
    };
    let (smoothness, parts) = (
        law.smoothness(),
        (term.surface.map.clone(), SparseRows::new(0)),
    );
    let component = Component {
        law: Arc::new(law),
        dense: false,
        band: term.surface.map.ncols(),
        ..Component::of_levels(block, parts, true, None, None)
    };
    (component, smoothness)
}

/// Unstructured effects may take any basis, so they take an orthonormal one in the features.
fn effects_component(
    design: &Design,
    (group, columns): (usize, &[Vec<Symbol>]),
    relationship: Option<Arc<Relationship>>,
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
    let parts = (
        SparseRows::from_dense(&basis),
        select(columns.len(), 0..columns.len()),
    );
    Ok(Component {
        to_reported: to_reported.ok_or(Error::input("A random term repeats a column."))?,
        ..Component::of_levels(block, parts, true, relationship, None)
    })
}

/// The component of a term, and the smoothness of each scale. Unstructured effects have none.
fn component(
    design: &Design,
    term: &Term,
    block: &Block,
    confined: bool,
) -> Result<(Component, Vec<Smoothness>)> {
    let relation = design.spec.relation_in(term);
    let relationship = match relation {
        Some(Relation::Known(relationship)) => Some(Arc::clone(relationship)),
        _ => None,
    };
    Ok(match term {
        Term::Curve(own) => {
            let small = confined
                .then(|| confined_component(design, term, block))
                .transpose()?;
            let whole = || curve_component(design, block, own, relationship);
            (
                small.flatten().unwrap_or_else(whole),
                own.smoothness.clone(),
            )
        }
        Term::Surface(term) => surface_component(block, term),
        Term::Effects { group, columns } => {
            let mut component = effects_component(design, (*group, columns), relationship)?;
            let smoothness = match relation {
                Some(Relation::Gaps) => {
                    let count = design.spec.free_levels(term);
                    (component.levels, component.law) =
                        (count, Arc::new(Levels::independent(count)));
                    vec![Smoothness::Lambda(0.0)]
                }
                Some(Relation::Process(process)) => {
                    component.law = process.clone();
                    (component.dense, component.band) = (false, component.levels);
                    vec![Smoothness::Estimated; process.sizes.len()]
                }
                _ => vec![Smoothness::Estimated; usize::from(columns.len() == 1)],
            };
            (component, smoothness)
        }
    })
}

pub fn components(
    design: &Design,
    confined: bool,
) -> Result<(Vec<Component>, Vec<Scale>, Vec<ShapeParameter>)> {
    let (mut components, mut scales, mut shapes) = (Vec::new(), Vec::new(), Vec::new());
    let (spec, mut start, mut curves, mut factors) = (&design.spec, 0, 0, 0);
    for term in &spec.terms {
        let (mut component, smoothness) =
            component(design, term, &design.blocks[curves], confined)?;
        curves += usize::from(!matches!(term, Term::Effects { .. }));
        let own = component.law.shapes();
        (component.start, component.shapes) = (start, shapes.len()..shapes.len() + own.len());
        shapes.extend(own.into_iter().map(|shape| ShapeParameter {
            scale: scales.len() + shape.scale,
            ..shape
        }));
        component.variance = match smoothness.len() {
            0 => Variance::Factor(factors),
            count => Variance::Scales(scales.len()..scales.len() + count),
        };
        factors += usize::from(smoothness.is_empty());
        let mut first = 0;
        for (index, &own) in smoothness.iter().enumerate() {
            let levels = match spec.relation_in(term) {
                Some(Relation::Process(process)) => process.sizes[index],
                _ => component.levels / smoothness.len(),
            };
            scales.push(Scale {
                component: components.len(),
                columns: component.first_of(first)..component.first_of(first + levels),
                levels,
                smoothness: own,
                crowded: smoothness.len() > CROWD && component.shapes.is_empty(),
                unpenalised: match term {
                    Term::Curve(term) => Some(spec.curves[term.curve].0.null.ncols()),
                    Term::Surface(term) => Some(term.surface.null.ncols()),
                    Term::Effects { .. } => None,
                },
            });
            first += levels;
        }
        start = component.columns().end;
        components.push(component);
    }
    Ok((components, scales, shapes))
}
