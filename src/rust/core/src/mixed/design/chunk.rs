//! Evaluates the rows of a design a chunk at a time, each entry for all its rows together.

use super::columns::{Block, Content, Scaling};
use super::rows::{Moving, Piece, Rows};
use super::spec::Symbol;
use crate::numeric::simd::vectorised;
use std::ops::Range;

pub const CHUNK: usize = 128;

#[derive(Clone)]
struct BasisValues {
    used: bool,
    x: [f64; CHUNK],
    first: [u32; CHUNK],
    values: Vec<f64>,
}

/// Up to `CHUNK` rows: the first raw column of each segment, and the value of each entry.
pub struct Chunk {
    pub len: usize,
    pub first: Vec<[u32; CHUNK]>,
    pub values: Vec<[f64; CHUNK]>,
    pub product: [f64; CHUNK],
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

impl Rows<'_> {
    pub fn chunk(&self) -> Chunk {
        let entries = self
            .segments
            .last()
            .map_or(0, |segment| segment.entries.end);
        let space = |used: bool, width: usize| BasisValues {
            used,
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
            curves: curves
                .enumerate()
                .map(|(index, curve)| space(self.uses(index), curve.0.basis.width()))
                .collect(),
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
        for (curve, ((shape, variable), at)) in curves.enumerate().filter(|entry| entry.1 .1.used) {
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
            if let Some((curve, leading, by)) = block.content.curves() {
                let (at, mut scale) = (&chunk.curves[curve], scale);
                // A strip of a surface is its last margin, times one function of each other.
                let (mut strip, mut stride) =
                    (segment.strip, self.design.spec.curves[curve].0.basis.size());
                for &margin in leading.iter().rev() {
                    let (basis, own) = (
                        &self.design.spec.curves[margin].0.basis,
                        &chunk.curves[margin],
                    );
                    let (width, k) = (basis.width(), strip % basis.width());
                    let firsts = first.iter_mut().zip(&own.first);
                    firsts.for_each(|(out, within)| *out += (within + k as u32) * stride as u32);
                    let values = scale[..len].iter_mut().zip(own.values.chunks_exact(width));
                    values.for_each(|(out, values)| *out *= values[k]);
                    (strip, stride) = (strip / width, stride * basis.size());
                }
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
