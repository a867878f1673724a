//! Everything about the equations that outlasts a change of the response, weights or parameters.
//!
//! The columns of the model are the components', then the fixed effects, then the response.

pub mod components;
pub mod conditions;
mod confined;
pub mod fixed;
pub mod parameters;
mod pattern;
pub mod prior;
mod room;
mod span;

use super::design::columns::{Design, Scaling};
use super::design::layout::Layout;
use super::design::relation::{Process, Relation};
use super::design::residual::Whitening;
use super::design::rows::Rows;
use crate::error::Result;
use crate::linalg::multifrontal::{Accumulator, Structure, Triangular};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::sandwich;
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS};
use components::{components, Component, Scale, Variance};
use conditions::Conditions;
use fixed::Fixed;
use nalgebra::DMatrix;
use parameters::{multipliers, Multiplier, Parameters};
use pattern::{assign, cliques, light_fronts, nodes, raw_map, reach, unstructured_levels};
use prior::{Prior, Role, ShapeParameter, WavePlaces};
use room::require_room;
use std::ops::Range;
use std::sync::Arc;

/// Compression is all by reflections up to this many multiplications, and can be up to the next.
const CHEAP_ORTHOGONAL: f64 = 3e6;
const FEASIBLE_ORTHOGONAL: f64 = 5e10;

/// Multiplications in a factorisation below which reflections cost no more than their overheads.
const CHEAP_FACTOR: f64 = 3e4;

/// With so few rows, reflections are cheap however the levels are related.
const FEW_ROWS: usize = 100;

pub struct Model<'a> {
    pub design: &'a Design<'a>,
    pub layout: Layout,
    pub fixed: Fixed,
    pub components: Vec<Component>,
    pub scales: Vec<Scale>,
    pub shapes: Vec<ShapeParameter>,
    /// A row for each raw column, giving its coefficient from the model's.
    pub map: SparseRows,
    pub structure: Structure,
    /// At the start of the shapes.
    pub prior: Arc<Prior>,
    /// For each column, what multiplies it in `Lambda`.
    pub multiplier_of: Vec<Multiplier>,
    /// For each front, where the levels of unstructured terms start, and their factor.
    pub unstructured: Vec<Vec<(usize, usize)>>,
    /// The raw fronts that each front takes.
    pub raw_fronts: Vec<Vec<usize>>,
    /// Whether a front's subtree holds no band, so that what it leaves over is like data.
    pub light: Vec<bool>,
    /// Whether to avoid cross-products of the data.
    pub orthogonal: bool,
    /// Whether to try the normal equations first.
    pub squares: bool,
    /// The cross-product of the raw columns, in which the fixed effects were analysed, and without
    /// `squares` the compressed rows that it came from.
    pub products: SparseRows,
    pub compressed: Option<Triangular>,
    /// The response in those, and whether they have the design's own whitening.
    pub response: (&'a [f64], Scaling),
    pub reference_is_whitened: bool,
    /// If the mean must have a shape.
    pub conditions: Option<Conditions>,
}

impl<'a> Model<'a> {
    /// `query` makes room for the variances of its rows. `orthogonal` asks for no cross-products.
    pub fn new(
        design: &'a Design<'a>,
        y: &'a [f64],
        orthogonal: bool,
        query: Option<&Layout>,
    ) -> Result<Self> {
        Self::build(design, y, (orthogonal, false), query)
    }

    /// The same for all but the variance of a random curve away from its level's own rows. Where
    /// levels have fewer rows than knots, this has far fewer columns.
    pub fn confined(
        design: &'a Design<'a>,
        y: &'a [f64],
        orthogonal: bool,
        query: Option<&Layout>,
    ) -> Result<Self> {
        Self::build(design, y, (orthogonal, true), query)
    }

    fn build(
        design: &'a Design<'a>,
        y: &'a [f64],
        (orthogonal, confined): (bool, bool),
        query: Option<&Layout>,
    ) -> Result<Self> {
        let spec = &design.spec;
        require_room(design)?;
        let response = (y, Scaling::of(y));
        let whitening = Whitening::new(design, spec.weights, &spec.residual.start());
        let layout = Layout::new(&whitening.rows(design, response))?;
        let limit = if orthogonal {
            FEASIBLE_ORTHOGONAL
        } else {
            CHEAP_ORTHOGONAL
        };
        // Related levels make the equations far wider than the data are.
        let related = spec
            .relations
            .iter()
            .any(|own| !matches!(own.1, Relation::Gaps));
        let is_cheap = layout.orthogonal_cost() <= limit;
        let (insisted, orthogonal) = (
            orthogonal,
            is_cheap && (orthogonal || !related || spec.frame.nrows <= FEW_ROWS),
        );
        // One band is quick by reflections, and may have more knots than squaring could bear.
        let one_band = design.blocks.len() <= 3
            && design.blocks[0].levels == 1
            && design.blocks[0].strips.len() == 1
            && spec.residual.parameter_count() == 0;
        let squares = !(one_band || (insisted && orthogonal))
            && (related || layout.structure.cost() > CHEAP_FACTOR);

        // Aliasing does not depend on the weights, and very uneven ones would disguise it.
        let usable = whitening.is_even();
        let whitening = if usable {
            whitening
        } else {
            Whitening::identity(&spec.residual)
        };
        let rows = whitening.rows(design, response);
        let compressed = (!squares)
            .then(|| layout.compress(&rows, orthogonal))
            .transpose()?;
        let products = match &compressed {
            Some(compressed) => layout.products_of(compressed)?,
            None => layout.cross_products(&rows)?,
        };
        let fixed = Fixed::new(design, &products)?;

        // A shape reaches beyond the rows of a level.
        let confined = confined && !spec.inequalities.iter().any(|own| own.random);
        let (components, scales, shapes) = components(design, confined)?;
        let map = raw_map(design, &components, &fixed);
        require_memory(&[(1, layout.structure.bytes(3))], FEWER_EFFECTS)?;
        let reached = reach(&map, &layout);
        let queried = query.map_or(Vec::new(), |query| reach(&map, query));
        let cliques = cliques(&components, reached.iter().chain(&queried));
        let mut nodes = nodes(design, &components, &fixed);
        nodes.separable = design.is_separable() && !related;
        let structure = Structure::analyse(&nodes, &cliques)?;

        require_memory(&[(1, structure.bytes(4))], FEWER_EFFECTS)?;
        let start: Vec<f64> = shapes.iter().map(|shape| shape.start).collect();
        let prior = Arc::new(Prior::new(&components, map.ncols(), &start, None)?);
        let multiplier_of = multipliers(&components, &scales, map.ncols());
        let mut model = Self {
            design,
            layout,
            unstructured: unstructured_levels(&structure, &multiplier_of),
            raw_fronts: assign(&structure, &reached),
            light: light_fronts(&structure, &components, map.ncols()),
            fixed,
            components,
            scales,
            shapes,
            map,
            prior,
            multiplier_of,
            structure,
            orthogonal,
            squares,
            products,
            compressed,
            response,
            reference_is_whitened: usable,
            conditions: None,
        };
        if !spec.inequalities.is_empty() {
            model.conditions = Some(Conditions::new(&model, &spec.inequalities)?);
        }
        Ok(model)
    }

    /// The entry in `scales` of a column, if any.
    pub fn scale_of(&self, column: usize) -> Option<usize> {
        match self.multiplier_of[column] {
            Multiplier::Scale(index) => Some(index as usize),
            _ => None,
        }
    }

    /// Whether a scale is that of a surface, whose directions' weights make it redundant.
    pub fn has_weights(&self, scale: usize) -> bool {
        let mut own = self.shapes.iter().filter(|shape| shape.scale == scale);
        own.any(|shape| matches!(shape.role, Role::Weight { .. }))
    }

    /// Whether a scale is that of a curve, a surface or a latent process.
    pub fn is_smooth(&self, scale: usize) -> bool {
        let own = &self.scales[scale];
        own.unpenalised.is_some() || !self.components[own.component].shapes.is_empty()
    }

    /// Those of each adaptive curve.
    pub fn waves(&self) -> impl Iterator<Item = WavePlaces> + '_ {
        self.components
            .iter()
            .enumerate()
            .filter_map(|(component, own)| {
                let (shapes, first) = (own.shapes.clone(), own.shapes.start);
                let z = first
                    ..first
                        + shapes
                            .filter(|&i| self.shapes[i].role == Role::Wave)
                            .count();
                match own.variance.clone() {
                    Variance::Scales(scales) if !z.is_empty() => Some(WavePlaces {
                        component,
                        scales,
                        z,
                    }),
                    _ => None,
                }
            })
    }

    /// Whether the smoothness of any curve varies.
    pub fn is_adapted(&self, at: &Parameters) -> bool {
        self.waves().any(|places| places.spread(at) > 0.0)
    }

    /// The latent process among the errors, if any.
    pub fn process(&self) -> Option<(&Component, &Process)> {
        let spec = &self.design.spec;
        match spec.relation_in(spec.terms.last()?)? {
            Relation::Process(process) => Some((self.components.last()?, process)),
            _ => None,
        }
    }

    /// The columns of the terms that are a part of the errors.
    pub fn error_columns(&self) -> Range<usize> {
        let spec = &self.design.spec;
        let first = spec.terms.iter().position(|term| spec.is_error(term));
        first.map_or(self.first_fixed(), |index| self.components[index].start)..self.first_fixed()
    }

    pub fn nrows(&self) -> usize {
        self.design.spec.frame.nrows
    }

    pub fn ncols(&self) -> usize {
        self.map.ncols()
    }

    /// The first fixed effect's column.
    pub fn first_fixed(&self) -> usize {
        self.ncols() - 1 - self.fixed.rank()
    }

    /// The terms with an unstructured covariance, in the order of their factors.
    pub fn unstructured_components(&self) -> impl Iterator<Item = &Component> {
        self.components
            .iter()
            .filter(|c| matches!(c.variance, Variance::Factor(_)))
    }

    /// The raw fronts of `layout` that each front holds.
    pub fn assign(&self, layout: &Layout) -> Vec<Vec<usize>> {
        assign(&self.structure, &reach(&self.map, layout))
    }

    /// A cross-product of raw columns carried into the model's. `response` gives the last column in
    /// terms of the raw ones.
    pub fn carry_products(&self, products: &SparseRows, response: &[f64]) -> Result<SparseRows> {
        let mut map = SparseRows::new(self.ncols());
        for (raw, &value) in response.iter().enumerate() {
            map.push_row(self.map.row(raw).chain([(self.ncols() - 1, value)]));
        }
        sandwich(&map, Some(products))
    }

    /// Compressed rows carried into the model's columns and made triangular there.
    /// `response` gives the last column in terms of the raw ones.
    pub fn carry(&self, compressed: &Triangular, response: &[f64]) -> Result<Triangular> {
        let raw = &self.layout.structure;
        let supplier = || {
            let mut place = vec![0; self.ncols()];
            move |front: usize, target: &mut Accumulator| {
                let columns = self.structure.fronts[front].columns.iter().enumerate();
                columns.for_each(|(at, &column)| place[column] = at);
                for &raw_front in &self.raw_fronts[front] {
                    for row in compressed.rows(raw, raw_front) {
                        let out = target.push(0);
                        let entries = raw.fronts[raw_front].columns.iter().zip(row);
                        for (&column, &value) in entries.filter(|entry| *entry.1 != 0.0) {
                            self.map
                                .row(column)
                                .for_each(|(j, m)| out[place[j]] += value * m);
                            out[out.len() - 1] += value * response[column];
                        }
                    }
                }
            }
        };
        Triangular::factor_branches(&self.structure, |_| !self.orthogonal, supplier)
    }

    /// The matrix that takes coefficients of the well-conditioned columns to the reported ones.
    pub fn to_reported(&self) -> DMatrix<f64> {
        let rank = self.fixed.rank();
        let mut matrix = DMatrix::identity(rank, rank);
        let columns = matrix.as_mut_slice().chunks_mut(rank.max(1));
        columns.for_each(|column| self.fixed.report(column));
        matrix
    }

    /// Those columns, one after another.
    pub fn fixed_columns(&self, out: &mut [f64]) -> Result<()> {
        let mut columns = out.chunks_mut(self.design.spec.frame.nrows).enumerate();
        columns.try_for_each(|(j, column)| self.fixed_column(j, column))
    }

    pub fn fixed_column(&self, index: usize, out: &mut [f64]) -> Result<()> {
        let mut unit = vec![0.0; self.fixed.rank()];
        unit[index] = 1.0;
        Rows::plain(self.design).times(&self.fixed.by_raw.times(&unit), out)
    }
}
