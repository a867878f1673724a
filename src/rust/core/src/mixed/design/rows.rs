//! Rows in the raw columns, made a chunk at a time and never stored.
//!
//! A row is a sum of *pieces*: a row and its predecessor for autoregression, two levels for a
//! difference, the terms of the chain rule for a derivative. Each piece fills one *segment* of
//! consecutive columns in each block, or several for a surface.

use super::chunk::{chunks, Detail, CHUNK};
use super::columns::{Block, Content, Design, Scaling};
use super::spec::{Frame, Symbol};
use crate::error::Result;
use crate::linalg::vector::{add_multiple, dot};
use crate::numeric::runtime;
use std::ops::Range;

/// The rows in one task for a thread.
pub const TASK: usize = 1 << 13;

/// What a partial derivative is taken with respect to.
#[derive(Clone, Copy, PartialEq)]
pub enum Moving {
    /// A variable, where it is a factor of a product.
    Variable(usize),
    /// The argument of a curve.
    Curve(usize),
}

#[derive(Clone)]
pub struct Piece<'a> {
    pub frame: &'a Frame<'a>,
    /// The row of the frame to use for each row, if not the same.
    pub source: Option<&'a [u32]>,
    /// A multiplier for each row.
    pub scale: Option<&'a [f64]>,
    /// A partial derivative: an entry for each differentiation.
    pub partial: Vec<Moving>,
    pub response: Option<(&'a [f64], Scaling)>,
}

impl<'a> Piece<'a> {
    pub fn plain(frame: &'a Frame<'a>) -> Self {
        Self {
            frame,
            source: None,
            scale: None,
            partial: Vec::new(),
            response: None,
        }
    }

    pub fn order(&self, moving: Moving) -> usize {
        self.partial
            .iter()
            .filter(|&&other| other == moving)
            .count()
    }

    /// Whether a product with these factors has a derivative other than zero.
    fn keeps(&self, factors: impl Iterator<Item = Moving> + Clone) -> bool {
        self.partial.iter().all(|&moving| {
            let linear = matches!(moving, Moving::Variable(_));
            factors.clone().any(|factor| factor == moving) && !(linear && self.order(moving) > 1)
        })
    }

    pub fn keeps_feature(&self, feature: &[Symbol]) -> bool {
        self.keeps(feature.iter().map(|symbol| match *symbol {
            Symbol::Variable(variable) => Moving::Variable(variable),
            Symbol::Unpenalised { curve, .. } => Moving::Curve(curve),
        }))
    }

    fn fills(&self, block: &Block) -> bool {
        match &block.content {
            _ if block
                .group
                .is_some_and(|group| group >= self.frame.groups.len()) =>
            {
                false
            }
            Content::Product { margins, by } => self.keeps(
                by.map(Moving::Variable)
                    .into_iter()
                    .chain(margins.iter().copied().map(Moving::Curve)),
            ),
            Content::Basis { curve, by } => self.keeps(
                by.map(Moving::Variable)
                    .into_iter()
                    .chain([Moving::Curve(*curve)]),
            ),
            Content::Features(features) => features.iter().any(|f| self.keeps_feature(f)),
            Content::Response => self.response.is_some(),
        }
    }
}

pub struct Segment<'a> {
    pub piece: usize,
    pub block: &'a Block,
    /// Which of the block's strips it is.
    pub strip: usize,
    /// Its entries among those of a row.
    pub entries: Range<usize>,
}

pub struct Rows<'a> {
    pub design: &'a Design<'a>,
    pub len: usize,
    pub segments: Vec<Segment<'a>>,
    pub pieces: Vec<Piece<'a>>,
}

impl<'a> Rows<'a> {
    pub fn new(design: &'a Design<'a>, len: usize, pieces: Vec<Piece<'a>>) -> Self {
        let (mut segments, mut end) = (Vec::new(), 0);
        for (index, piece) in pieces.iter().enumerate() {
            for block in design.blocks.iter().filter(|block| piece.fills(block)) {
                for strip in 0..block.strips.len() {
                    end += block.width;
                    segments.push(Segment {
                        piece: index,
                        block,
                        strip,
                        entries: end - block.width..end,
                    });
                }
            }
        }
        Self {
            design,
            len,
            segments,
            pieces,
        }
    }

    /// Leaves the derived features out.
    pub fn direct(mut self) -> Self {
        for segment in &mut self.segments {
            segment.entries.end = segment.entries.start + segment.block.direct;
        }
        self
    }

    /// Keeps only the block of basis functions that starts at this raw column.
    pub fn only_basis(mut self, start: usize) -> Self {
        self.segments.retain(|segment| segment.block.start == start);
        self
    }

    /// Whether any segment needs the values of a curve's basis.
    pub(super) fn uses(&self, curve: usize) -> bool {
        self.segments.iter().any(|segment| match &segment.block.content {
            Content::Basis { curve: own, .. } => *own == curve,
            Content::Product { margins, .. } => margins.contains(&curve),
            Content::Features(features) => features.iter().flatten().any(|symbol| matches!(symbol, Symbol::Unpenalised { curve: own, .. } if *own == curve)),
            Content::Response => false,
        })
    }

    /// The rows of the data as they stand.
    pub fn plain(design: &'a Design<'a>) -> Self {
        let frame = &design.spec.frame;
        Self::new(design, frame.nrows, vec![Piece::plain(frame)])
    }

    /// Writes the product of the rows with a vector of raw coefficients.
    pub fn times(&self, coefficients: &[f64], out: &mut [f64]) -> Result<()> {
        let mut folded = coefficients.to_vec();
        for derived in self.design.derived() {
            let own = folded[derived.start..].iter_mut().zip(derived.coefficients);
            own.for_each(|(sum, share)| *sum += share * coefficients[derived.column]);
        }
        let tasks = out.chunks_mut(TASK).enumerate().collect();
        runtime::map(tasks, |(task, out): (usize, &mut [f64])| {
            let (mut chunk, start) = (self.chunk(), task * TASK);
            for ((_, rows), out) in chunks(start..start + out.len()).zip(out.chunks_mut(CHUNK)) {
                self.fill(rows, Detail::Product(&folded), &mut chunk);
                out.copy_from_slice(&chunk.product[..out.len()]);
            }
        })?;
        Ok(())
    }

    /// For each of `vectors`, the sum of the rows with these weights.
    pub fn transpose_times(&self, vectors: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        // Each task has sums of its own, so there are few where those are long.
        let size = vectors.len() * self.design.ncols();
        let share = self
            .len
            .div_ceil((self.len / TASK.max(8 * size)).clamp(1, 8))
            .max(1);
        let starts = (0..self.len.max(1)).step_by(share);
        let tasks = starts.map(|start| start..self.len.min(start + share));
        let mut parts =
            runtime::map(tasks.collect(), |rows| self.direct_sums(vectors, rows))?.into_iter();
        let mut products = parts.next().unwrap_or(Ok(Vec::new()))?;
        for part in parts {
            let pairs = products.iter_mut().zip(part?);
            pairs.for_each(|(sum, part)| add_multiple(sum, 1.0, &part));
        }
        for derived in self.design.derived() {
            for product in &mut products {
                product[derived.column] = dot(derived.coefficients, &product[derived.start..]);
            }
        }
        Ok(products)
    }

    /// The same for a `range` of the rows, without the derived features.
    fn direct_sums(&self, vectors: &[Vec<f64>], range: Range<usize>) -> Result<Vec<Vec<f64>>> {
        let (mut products, mut chunk) = (
            vec![vec![0.0; self.design.ncols()]; vectors.len()],
            self.chunk(),
        );
        for (start, rows) in chunks(range) {
            if start % TASK < CHUNK {
                runtime::check_interrupt()?;
            }
            self.fill(rows, Detail::Values, &mut chunk);
            for (index, segment) in self.segments.iter().enumerate() {
                let (shared, entries) = (
                    chunk.shared_first(index),
                    &chunk.values[segment.entries.clone()],
                );
                for (vector, product) in vectors.iter().zip(&mut products) {
                    let weights = &vector[start..start + chunk.len];
                    if let Some(first) = shared {
                        product[first..]
                            .iter_mut()
                            .zip(entries)
                            .for_each(|(sum, values)| *sum += dot(weights, values));
                        continue;
                    }
                    for (i, (weight, &first)) in weights.iter().zip(&chunk.first[index]).enumerate()
                    {
                        let sums = product[first as usize..].iter_mut().zip(entries);
                        sums.for_each(|(sum, values)| *sum += weight * values[i]);
                    }
                }
            }
        }
        Ok(products)
    }

    /// Calls `visit` with every (row, raw column, value).
    pub fn for_each_entry(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let mut chunk = self.chunk();
        for (start, rows) in chunks(0..self.len) {
            self.fill(rows, Detail::Values, &mut chunk);
            for (segment, first) in self.segments.iter().zip(&chunk.first) {
                for (k, values) in chunk.values[segment.entries.clone()].iter().enumerate() {
                    for i in 0..chunk.len {
                        visit(start + i, first[i] as usize + k, values[i]);
                    }
                }
            }
        }
    }
}
