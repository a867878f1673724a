//! Reads the rows that the mixed solver is asked to predict.

use crate::fields::{Fields, Shape};
use crate::mixed_input::{read_frame, Columns};
use crate::mixture::read_spread;
use extendr_api::scalar::Rbool;
use extendr_api::AsTypedSlice;
use mixspline_core::error::Result;
use mixspline_core::mixed::posterior::Sums;
use mixspline_core::mixed::{Design, Frame, Layout, Moving, Piece, Query, Rows, Term};
use mixspline_core::smoother::Spread;

pub const QUERY: Shape = Shape::new(
    "query",
    &[
        "nrows",
        "pieces",
        "terms",
        "spread",
        "shared",
        "sum_index",
        "sum_weights",
        "block",
        "members",
        "weights",
        "steps",
        "loadings",
        "fixed_only",
    ],
);
const PIECE: Shape = Shape::new(
    "piece of a query",
    &[
        "nrows",
        "variables",
        "groups",
        "scale",
        "moving_variables",
        "moving_curves",
    ],
);

fn read_piece<'a>(piece: &'a Fields, frame: &'a Frame<'a>) -> Result<Piece<'a>> {
    let variables = piece
        .indices("moving_variables")?
        .into_iter()
        .map(Moving::Variable);
    let curves = piece
        .indices("moving_curves")?
        .into_iter()
        .map(Moving::Curve);
    Ok(Piece {
        scale: piece.optional("scale", Fields::reals)?,
        partial: variables.chain(curves).collect(),
        ..Piece::plain(frame)
    })
}

/// For each term, one flag or one for each of its effects.
pub fn read_included(query: &Fields) -> Result<Vec<Vec<bool>>> {
    let terms = query.each("terms", |flags| flags.as_typed_slice())?;
    let flags = |term: &&[Rbool]| term.iter().map(Rbool::is_true).collect();
    Ok(terms.iter().map(flags).collect())
}

fn with_rows<T>(
    design: &Design,
    asked: &Fields,
    body: impl FnOnce(&Rows) -> Result<T>,
) -> Result<T> {
    let pieces = asked.lists("pieces", |piece| Fields::new(piece, &PIECE))?;
    let frames = pieces.iter().map(read_frame).collect::<Result<Vec<_>>>()?;
    let pieces = pieces
        .iter()
        .zip(&frames)
        .map(|(piece, frame)| read_piece(piece, frame));
    body(&Rows::new(
        design,
        asked.count("nrows")?,
        pieces.collect::<Result<_>>()?,
    ))
}

/// Gives `body` the rows that are `asked` for and, if variances are wanted, their layout. Every row
/// also has the sum of any that are `shared`.
pub fn with_query<T>(
    design: &Design,
    asked: &Fields,
    body: impl FnOnce(&Query, Option<&Layout>) -> Result<T>,
) -> Result<T> {
    let shared = asked.optional("shared", |asked, name| {
        with_rows(
            design,
            &Fields::new(asked.element(name)?, &QUERY)?,
            |rows| Ok(rows.transpose_times(&[vec![1.0; rows.len]])?.concat()),
        )
    })?;
    with_rows(design, asked, |rows| {
        let layout = (read_spread(asked)? == Spread::Variance)
            .then(|| Layout::new(rows))
            .transpose()?;
        let query = Query {
            rows,
            terms: &read_included(asked)?,
            shared: shared.as_deref(),
            block: asked.optional("block", Fields::count)?,
            sums: asked.optional("sum_index", |asked, name| {
                Ok(Sums {
                    index: asked.integers(name)?,
                    weights: asked.reals("sum_weights")?,
                })
            })?,
        };
        body(&query, layout.as_ref())
    })
}

/// Only the spread of a random curve needs all of its columns.
pub fn columns_for(design: &Design, query: &Query, asked: &Fields) -> Result<Columns> {
    let mut terms = design.spec.terms.iter().zip(query.terms);
    let is_own = |(term, kept): (&Term, &Vec<bool>)| {
        kept[0] && matches!(term, Term::Curve(curve) if curve.random)
    };
    Ok(
        match read_spread(asked)? != Spread::None && terms.any(is_own) {
            true => Columns::Whole,
            false => Columns::Confined,
        },
    )
}
