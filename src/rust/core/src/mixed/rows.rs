//! Rows in the raw columns, made a chunk at a time and never stored.
//!
//! A row is a sum of *pieces*: a row and its predecessor for autoregression, two levels for a
//! difference, the terms of the chain rule for a derivative. Each piece fills one *segment* of
//! consecutive columns in each block.

use super::design::{Block, Content, Design, Scaling};
use super::spec::{Frame, Symbol};
use crate::error::Result;
use crate::runtime;
use std::ops::Range;

pub const CHUNK: usize = 128;
/// The rows in one task for a thread.
pub const TASK: usize = 1 << 15;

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

    fn order(&self, moving: Moving) -> usize {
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

    fn keeps_feature(&self, feature: &[Symbol]) -> bool {
        self.keeps(feature.iter().map(|symbol| match *symbol {
            Symbol::Variable(variable) => Moving::Variable(variable),
            Symbol::Unpenalised { curve, .. } => Moving::Curve(curve),
        }))
    }

    fn fills(&self, block: &Block) -> bool {
        match &block.content {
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
    /// Its entries among those of a row.
    pub entries: Range<usize>,
}

pub struct Rows<'a> {
    pub design: &'a Design<'a>,
    pub len: usize,
    pub segments: Vec<Segment<'a>>,
    pieces: Vec<Piece<'a>>,
}

#[derive(Clone)]
struct BasisValues {
    x: [f64; CHUNK],
    first: [u32; CHUNK],
    values: Vec<f64>,
}

/// Up to `CHUNK` rows: the first raw column of each segment, and the value of each entry.
pub struct Chunk {
    pub len: usize,
    pub first: Vec<[u32; CHUNK]>,
    pub values: Vec<[f64; CHUNK]>,
    curves: Vec<BasisValues>,
}

impl Chunk {
    /// The first column of a segment, if all rows agree on it.
    pub fn shared_first(&self, segment: usize) -> Option<usize> {
        let first = &self.first[segment][..self.len];
        let differing = first
            .iter()
            .fold(0, |bits, column| bits | (column ^ first[0]));
        (differing == 0).then_some(first[0] as usize)
    }
}

#[inline(always)]
fn update<T: Copy, U>(out: &mut [U], from: &[T], rows: &[u32], apply: impl Fn(&mut U, T)) {
    for (out, &row) in out.iter_mut().zip(rows) {
        apply(out, from[row as usize]);
    }
}

/// Calls `visit` with the indices in `range`, a chunk at a time.
pub fn for_each_chunk(range: Range<usize>, mut visit: impl FnMut(&[u32])) {
    for start in range.clone().step_by(CHUNK) {
        let rows: [u32; CHUNK] = std::array::from_fn(|i| (start + i) as u32);
        visit(&rows[..CHUNK.min(range.end - start)]);
    }
}

impl<'a> Rows<'a> {
    pub fn new(design: &'a Design<'a>, len: usize, pieces: Vec<Piece<'a>>) -> Self {
        let (mut segments, mut end) = (Vec::new(), 0);
        for (index, piece) in pieces.iter().enumerate() {
            for block in design.blocks.iter().filter(|block| piece.fills(block)) {
                end += block.width;
                segments.push(Segment {
                    piece: index,
                    block,
                    entries: end - block.width..end,
                });
            }
        }
        Self {
            design,
            len,
            segments,
            pieces,
        }
    }

    /// The rows of the data as they stand.
    pub fn plain(design: &'a Design<'a>) -> Self {
        let frame = &design.spec.frame;
        Self::new(design, frame.nrows, vec![Piece::plain(frame)])
    }

    pub fn chunk(&self) -> Chunk {
        let entries = self
            .segments
            .last()
            .map_or(0, |segment| segment.entries.end);
        let space = |width: usize| BasisValues {
            x: [0.0; CHUNK],
            first: [0; CHUNK],
            values: vec![0.0; CHUNK * width],
        };
        let curves = self.design.spec.curves.iter();
        Chunk {
            len: 0,
            first: vec![[0; CHUNK]; self.segments.len()],
            values: vec![[0.0; CHUNK]; entries],
            curves: curves.map(|curve| space(curve.0.basis.width())).collect(),
        }
    }

    /// Fills `chunk.first` for `rows`, and `chunk.values` too if `with_values`.
    pub fn fill(&self, rows: &[u32], with_values: bool, chunk: &mut Chunk) {
        let len = rows.len();
        chunk.len = len;
        let mut indirect = [0; CHUNK];
        for (index, piece) in self.pieces.iter().enumerate() {
            let source = piece.source.map_or(rows, |source| {
                update(&mut indirect, source, rows, |out, row| *out = row);
                &indirect[..len]
            });
            let curves = self.design.spec.curves.iter().zip(&mut chunk.curves);
            for (curve, ((shape, variable), at)) in curves.enumerate() {
                update(
                    &mut at.x,
                    piece.frame.variables[*variable],
                    source,
                    |out, x| *out = x,
                );
                shape.basis.locate(&at.x[..len], &mut at.first[..len]);
                if with_values {
                    let values = &mut at.values[..len * shape.basis.width()];
                    let deriv = piece.order(Moving::Curve(curve));
                    shape
                        .basis
                        .evaluate(&at.x[..len], &at.first[..len], deriv, values);
                }
            }
            let mut scale = [1.0; CHUNK];
            if let Some(values) = piece.scale.filter(|_| with_values) {
                update(&mut scale, values, rows, |out, value| *out = value);
            }
            for (segment, first) in self.segments.iter().zip(&mut chunk.first) {
                if segment.piece != index {
                    continue;
                }
                let block = segment.block;
                first[..len].fill(block.start as u32);
                if let Some(group) = block.group {
                    let skip =
                        |out: &mut u32, level: i32| *out += (level - 1) as u32 * block.size as u32;
                    update(first, piece.frame.groups[group], source, skip);
                }
                if let Content::Basis { curve, .. } = block.content {
                    let within = &chunk.curves[curve].first[..len];
                    first
                        .iter_mut()
                        .zip(within)
                        .for_each(|(out, within)| *out += within);
                }
                if with_values {
                    let out = &mut chunk.values[segment.entries.clone()];
                    self.evaluate(piece, block, source, &scale[..len], &chunk.curves, out);
                }
            }
        }
    }

    fn evaluate(
        &self,
        piece: &Piece,
        block: &Block,
        source: &[u32],
        scale: &[f64],
        curves: &[BasisValues],
        out: &mut [[f64; CHUNK]],
    ) {
        let len = source.len();
        let standardise = |out: &mut [f64], values: &[f64], scaling: Scaling| {
            let inverse = 1.0 / scaling.spread;
            update(out, values, source, |out, value| {
                *out *= (value - scaling.centre) * inverse
            });
        };
        let multiply = |out: &mut [f64], variable: usize, scaling: Scaling| {
            if piece.order(Moving::Variable(variable)) == 0 {
                standardise(out, piece.frame.variables[variable], scaling);
            } else {
                out.iter_mut().for_each(|out| *out /= scaling.spread);
            }
        };
        out.iter_mut()
            .for_each(|entry| entry[..len].copy_from_slice(scale));
        match &block.content {
            Content::Basis { curve, by } => {
                for (k, entry) in out.iter_mut().enumerate() {
                    let values = curves[*curve].values.chunks_exact(block.width);
                    entry[..len]
                        .iter_mut()
                        .zip(values)
                        .for_each(|(out, row)| *out *= row[k]);
                    by.inspect(|&by| multiply(entry, by, Scaling::NONE));
                }
            }
            Content::Features(features) => {
                for (feature, entry) in features.iter().zip(out) {
                    if !piece.keeps_feature(feature) {
                        entry.fill(0.0);
                        continue;
                    }
                    for symbol in feature {
                        match *symbol {
                            Symbol::Variable(v) => multiply(entry, v, self.design.scalings[v]),
                            Symbol::Unpenalised { curve, index } => {
                                let shape = &self.design.spec.curves[curve].0;
                                let null = &shape.null.as_slice()[index * shape.null.nrows()..];
                                let width = shape.basis.width();
                                curves[curve].multiply(width, null, &mut entry[..len]);
                            }
                        }
                    }
                }
            }
            Content::Response => {
                piece
                    .response
                    .inspect(|&(y, scaling)| standardise(&mut out[0], y, scaling));
            }
        }
    }

    /// Writes the product of the rows with a vector of raw coefficients.
    pub fn times(&self, coefficients: &[f64], out: &mut [f64]) -> Result<()> {
        let tasks = out.chunks_mut(TASK).enumerate().collect();
        runtime::map(tasks, |(task, out): (usize, &mut [f64])| {
            let (mut chunk, start) = (self.chunk(), task * TASK);
            for_each_chunk(start..start + out.len(), |rows| {
                self.fill(rows, true, &mut chunk);
                let out = &mut out[rows[0] as usize - start..][..rows.len()];
                out.fill(0.0);
                for (segment, first) in self.segments.iter().zip(&chunk.first) {
                    let varies = segment.block.size * segment.block.levels > segment.block.width;
                    for (k, values) in chunk.values[segment.entries.clone()].iter().enumerate() {
                        let terms = out.iter_mut().zip(values);
                        if varies {
                            for ((out, value), &first) in terms.zip(first) {
                                *out += value * coefficients[first as usize + k];
                            }
                        } else {
                            let coefficient = coefficients[segment.block.start + k];
                            terms.for_each(|(out, value)| *out += value * coefficient);
                        }
                    }
                }
            });
        })?;
        Ok(())
    }

    /// Calls `visit` with every (row, raw column, value).
    pub fn for_each_entry(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let mut chunk = self.chunk();
        for_each_chunk(0..self.len, |rows| {
            self.fill(rows, true, &mut chunk);
            for (segment, first) in self.segments.iter().zip(&chunk.first) {
                for (k, values) in chunk.values[segment.entries.clone()].iter().enumerate() {
                    for ((&row, &first), &value) in rows.iter().zip(first).zip(values) {
                        visit(row as usize, first as usize + k, value);
                    }
                }
            }
        });
    }
}

impl BasisValues {
    /// Multiplies `out` by the curve with these coefficients.
    fn multiply(&self, width: usize, coefficients: &[f64], out: &mut [f64]) {
        let mut apply = |width: usize| {
            let rows = self.values.chunks_exact(width).zip(&self.first);
            for (out, (values, &first)) in out.iter_mut().zip(rows) {
                let local = &coefficients[first as usize..][..width];
                *out *= values.iter().zip(local).map(|(a, b)| a * b).sum::<f64>();
            }
        };
        // Cubics are the usual case, and a known width unrolls the sum.
        match width {
            4 => apply(4),
            _ => apply(width),
        }
    }
}
