//! Rows in the raw columns, made a chunk at a time and never stored.
//!
//! A row is a sum of *pieces*: a row and its predecessor for autoregression, two levels for a
//! difference, the terms of the chain rule for a derivative. Each piece fills one *segment* of
//! consecutive columns in each block.

use super::design::{Block, Content, Design, Scaling};
use super::spec::{Frame, Symbol};
use crate::error::Result;
use crate::qr::dot;
use crate::runtime;
use crate::simd::vectorised;
use std::ops::Range;

pub const CHUNK: usize = 128;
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
    product: [f64; CHUNK],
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

/// The rows of one chunk.
#[derive(Clone, Copy)]
pub enum Members<'a> {
    Run { start: usize, len: usize },
    List(&'a [u32]),
}

impl Members<'_> {
    fn len(self) -> usize {
        match self {
            Self::Run { len, .. } => len,
            Self::List(rows) => rows.len(),
        }
    }

    /// Calls `apply` on each element of `out` with its row's element of `from`.
    #[inline(always)]
    fn update<T: Copy, U>(self, out: &mut [U], from: &[T], apply: impl Fn(&mut U, T)) {
        match self {
            Self::Run { start, len } => {
                for (out, &value) in out.iter_mut().zip(&from[start..start + len]) {
                    apply(out, value);
                }
            }
            Self::List(rows) => {
                for (out, &row) in out.iter_mut().zip(rows) {
                    apply(out, from[row as usize]);
                }
            }
        }
    }
}

/// How much of a chunk to fill.
#[derive(Clone, Copy)]
pub enum Detail<'a> {
    Columns,
    Values,
    /// The `product` with these raw coefficients, leaving derived features out.
    Product(&'a [f64]),
}

/// The chunks that make up `range`, each with its first row.
pub fn chunks(range: Range<usize>) -> impl Iterator<Item = (usize, Members<'static>)> {
    let run = move |start: usize| Members::Run {
        start,
        len: CHUNK.min(range.end - start),
    };
    range
        .clone()
        .step_by(CHUNK)
        .map(move |start| (start, run(start)))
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

    /// Leaves the derived features out.
    pub fn direct(mut self) -> Self {
        for segment in &mut self.segments {
            segment.entries.end = segment.entries.start + segment.block.direct;
        }
        self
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
            product: [0.0; CHUNK],
            first: vec![[0; CHUNK]; self.segments.len()],
            values: vec![[0.0; CHUNK]; entries],
            curves: curves.map(|curve| space(curve.0.basis.width())).collect(),
        }
    }

    pub fn fill(&self, rows: Members, detail: Detail, chunk: &mut Chunk) {
        chunk.len = rows.len();
        chunk.product.fill(0.0);
        for index in 0..self.pieces.len() {
            vectorised(
                #[inline(always)]
                || self.fill_piece(index, rows, detail, chunk),
            );
        }
    }

    #[inline(always)]
    fn fill_piece(&self, index: usize, rows: Members, detail: Detail, chunk: &mut Chunk) {
        let (piece, len) = (&self.pieces[index], chunk.len);
        let (mut indirect, mut scale, mut source) = ([0; CHUNK], [1.0; CHUNK], rows);
        if let Some(others) = piece.source {
            rows.update(&mut indirect, others, |out, row| *out = row);
            source = Members::List(&indirect[..len]);
        }
        if let Some(values) = piece.scale {
            rows.update(&mut scale, values, |out, value| *out = value);
        }
        let curves = self.design.spec.curves.iter().zip(&mut chunk.curves);
        for (curve, ((shape, variable), at)) in curves.enumerate() {
            source.update(&mut at.x, piece.frame.variables[*variable], |out, x| {
                *out = x
            });
            shape.basis.locate(&at.x[..len], &mut at.first[..len]);
            if !matches!(detail, Detail::Columns) {
                let values = &mut at.values[..len * shape.basis.width()];
                let deriv = piece.order(Moving::Curve(curve));
                shape
                    .basis
                    .evaluate(&at.x[..len], &at.first[..len], deriv, values);
            }
        }
        let segments = self.segments.iter().zip(&mut chunk.first);
        for (segment, first) in segments.filter(|(segment, _)| segment.piece == index) {
            let (block, first) = (segment.block, &mut first[..len]);
            first.fill(block.start as u32);
            if let Some(group) = block.group {
                let skip =
                    |out: &mut u32, level: i32| *out += (level - 1) as u32 * block.size as u32;
                source.update(first, piece.frame.groups[group], skip);
            }
            let (out, product) = (
                &mut chunk.values[segment.entries.clone()],
                &mut chunk.product[..len],
            );
            if let Content::Basis { curve, by } = block.content {
                let (at, mut scale) = (&chunk.curves[curve], scale);
                first
                    .iter_mut()
                    .zip(&at.first)
                    .for_each(|(out, within)| *out += within);
                by.inspect(|&by| piece.multiply(&mut scale, source, by, Scaling::NONE));
                match detail {
                    Detail::Columns => (),
                    Detail::Values => at.spread(&scale[..len], out),
                    Detail::Product(coefficients) => {
                        at.multiply(block.width, coefficients, first, &mut scale);
                        product
                            .iter_mut()
                            .zip(&scale)
                            .for_each(|(sum, term)| *sum += term);
                    }
                }
            } else if !matches!(detail, Detail::Columns) {
                let count = if matches!(detail, Detail::Values) {
                    out.len()
                } else {
                    block.direct
                };
                let out = &mut out[..count];
                out.fill(scale);
                self.evaluate_features(piece, block, source, &chunk.curves, out);
                let Detail::Product(coefficients) = detail else {
                    continue;
                };
                for (k, values) in out.iter().enumerate() {
                    let (terms, shared) = (
                        product.iter_mut().zip(values),
                        coefficients[block.start + k],
                    );
                    if block.group.is_none() {
                        terms.for_each(|(sum, value)| *sum += value * shared);
                    } else {
                        for ((sum, value), &first) in terms.zip(&*first) {
                            *sum += value * coefficients[first as usize + k];
                        }
                    }
                }
            }
        }
    }

    /// Multiplies `out` by the features or the response of a block.
    #[inline(always)]
    fn evaluate_features(
        &self,
        piece: &Piece,
        block: &Block,
        source: Members,
        curves: &[BasisValues],
        out: &mut [[f64; CHUNK]],
    ) {
        let Content::Features(features) = &block.content else {
            piece
                .response
                .inspect(|&(y, scaling)| standardise(&mut out[0], source, y, scaling));
            return;
        };
        for (feature, entry) in features.iter().zip(out) {
            if !piece.keeps_feature(feature) {
                entry.fill(0.0);
                continue;
            }
            for symbol in feature {
                match *symbol {
                    Symbol::Variable(v) => {
                        piece.multiply(entry, source, v, self.design.scalings[v])
                    }
                    Symbol::Unpenalised { curve, index } => {
                        let (shape, at) = (&self.design.spec.curves[curve].0, &curves[curve]);
                        let null = &shape.null.as_slice()[index * shape.null.nrows()..];
                        at.multiply(shape.basis.width(), null, &at.first[..source.len()], entry);
                    }
                }
            }
        }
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
        let (mut products, mut chunk) = (
            vec![vec![0.0; self.design.ncols()]; vectors.len()],
            self.chunk(),
        );
        for (start, rows) in chunks(0..self.len) {
            if start % TASK == 0 {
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

#[inline(always)]
fn standardise(out: &mut [f64], rows: Members, values: &[f64], scaling: Scaling) {
    let inverse = 1.0 / scaling.spread;
    rows.update(out, values, |out, value| {
        *out *= (value - scaling.centre) * inverse
    });
}

impl Piece<'_> {
    /// Multiplies `out` by a standardised variable, or by its derivative.
    #[inline(always)]
    fn multiply(&self, out: &mut [f64], rows: Members, variable: usize, scaling: Scaling) {
        if self.order(Moving::Variable(variable)) == 0 {
            standardise(out, rows, self.frame.variables[variable], scaling);
        } else {
            out.iter_mut().for_each(|out| *out /= scaling.spread);
        }
    }
}

// Cubics are the usual case, and in these a width known to be four unrolls the loops.
impl BasisValues {
    /// Multiplies `out` by the curve whose local coefficients start at `first`.
    #[inline(always)]
    fn multiply(&self, width: usize, coefficients: &[f64], first: &[u32], out: &mut [f64]) {
        #[inline(always)]
        fn apply(
            width: usize,
            values: &[f64],
            coefficients: &[f64],
            first: &[u32],
            out: &mut [f64],
        ) {
            for ((out, values), &first) in out.iter_mut().zip(values.chunks_exact(width)).zip(first)
            {
                let (local, mut sum) = (&coefficients[first as usize..][..width], 0.0);
                for k in 0..width {
                    sum += values[k] * local[k];
                }
                *out *= sum;
            }
        }
        match width {
            4 => apply(4, &self.values, coefficients, first, out),
            _ => apply(width, &self.values, coefficients, first, out),
        }
    }

    /// Writes the values times `scale`, one function to each element of `out`.
    #[inline(always)]
    fn spread(&self, scale: &[f64], out: &mut [[f64; CHUNK]]) {
        #[inline(always)]
        fn apply(values: &[f64], scale: &[f64], out: &mut [[f64; CHUNK]]) {
            for (i, (values, scale)) in (0..CHUNK).zip(values.chunks_exact(out.len()).zip(scale)) {
                for (entry, value) in out.iter_mut().zip(values) {
                    entry[i] = scale * value;
                }
            }
        }
        match out.len() {
            4 => apply(&self.values, scale, &mut out[..4]),
            _ => apply(&self.values, scale, out),
        }
    }
}
