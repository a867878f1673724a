//! Reads autoregressions, relations between levels, and surfaces.

use crate::fields::{kind_of, unknown, Fields, Shape};
use extendr_api::Robj;
use mixspline_core::error::Result;
use mixspline_core::linalg::sparse::SparseRows;
use mixspline_core::mixed::{Autoregression, Process, Relation, Relationship, SurfaceTerm};
use mixspline_core::spline::curve::Curve;
use mixspline_core::spline::surface::{Margin, Measure, Surface};
use std::sync::Arc;

const ACROSS: Shape =
    Shape::new("second direction", &["previous", "lag", "regular"]).keeping(&["unit"]);
const PROCESS: Shape = Shape::new(
    "process",
    &[
        "kind", "group", "order", "lag", "regular", "across", "sets", "ceiling", "sizes",
    ],
)
.keeping(&["unit"]);
const GAPS: Shape = Shape::new("set of gaps", &["kind", "group"]);
const KNOWN: Shape = Shape::new(
    "relationship",
    &["kind", "group", "label", "precision", "loadings"],
);
const ENTRIES: Shape = Shape::new(
    "sparse matrix",
    &["nrows", "ncols", "rows", "columns", "values"],
);
const SURFACE: Shape = Shape::new(
    "term",
    &[
        "kind", "label", "margins", "measures", "group", "by", "lambdas",
    ],
)
.keeping(&["text", "names", "random", "variances"]);
const MEASURE: Shape = Shape::new("measure", &["coefficients", "knots"]);

fn from_zero(fields: &Fields, name: &str) -> Result<Vec<u32>> {
    Ok(fields
        .integers(name)?
        .iter()
        .map(|&i| i as u32 - 1)
        .collect())
}

pub fn read_autoregression(fields: &Fields) -> Result<Autoregression> {
    let mut found = Autoregression::new(
        from_zero(fields, "order")?,
        fields.reals("lag")?,
        fields.flag("regular")?,
    );
    if let Some(across) = fields.optional("across", Fields::element)? {
        let across = Fields::new(across, &ACROSS)?;
        found = found.across(
            from_zero(&across, "previous")?,
            across.reals("lag")?,
            across.flag("regular")?,
        );
    }
    if let Some(ceiling) = fields.optional("ceiling", Fields::real)? {
        found = found.below(ceiling);
    }
    Ok(match fields.optional("sets", from_zero)? {
        Some(sets) => found.in_sets(sets),
        None => found,
    })
}

/// Of a `symmetric` matrix, one triangle is given.
fn read_sparse(matrix: &Robj, symmetric: bool) -> Result<SparseRows> {
    let matrix = Fields::new(matrix, &ENTRIES)?;
    let places = matrix
        .integers("rows")?
        .iter()
        .zip(matrix.integers("columns")?);
    let entries = places
        .zip(matrix.reals("values")?)
        .map(|((&i, &j), &value)| (i as usize - 1, j as usize - 1, value));
    let mirrored = entries
        .clone()
        .filter(|entry| symmetric && entry.0 != entry.1);
    Ok(SparseRows::from_distinct(
        matrix.count("nrows")?,
        matrix.count("ncols")?,
        entries.chain(mirrored.map(|(i, j, value)| (j, i, value))),
    ))
}

pub fn read_process(fields: &Fields) -> Result<Process> {
    Ok(Process {
        autoregression: read_autoregression(fields)?,
        sizes: fields
            .integers("sizes")?
            .iter()
            .map(|&size| size as usize)
            .collect(),
    })
}

pub fn read_relation(relation: &Robj) -> Result<(usize, Relation)> {
    match kind_of(relation)?.as_str() {
        "gaps" => Ok((
            Fields::new(relation, &GAPS)?.index("group")?,
            Relation::Gaps,
        )),
        "process" => {
            let fields = Fields::new(relation, &PROCESS)?;
            let process = read_process(&fields)?;
            Ok((fields.index("group")?, Relation::Process(Arc::new(process))))
        }
        "known" => {
            let fields = Fields::new(relation, &KNOWN)?;
            let relationship = Relationship::new(
                fields.text("label")?,
                read_sparse(fields.element("precision")?, true)?,
                fields.optional_with("loadings", |own| read_sparse(own, false))?,
            )?;
            Ok((
                fields.index("group")?,
                Relation::Known(Arc::new(relationship)),
            ))
        }
        kind => Err(unknown(kind)),
    }
}

/// NaN among the `lambdas` leaves one to be estimated.
pub fn read_surface(term: &Robj, curves: &[(Curve, usize)]) -> Result<SurfaceTerm> {
    let term = Fields::new(term, &SURFACE)?;
    let (own, lambdas) = (term.indices("margins")?, term.reals("lambdas")?);
    let measures = term.lists("measures", |measure| Fields::new(measure, &MEASURE))?;
    let is_rigid = |k: usize| {
        let mut given = lambdas[k..].iter().step_by(own.len());
        given.all(|&lambda| lambda == f64::INFINITY)
    };
    let is_empty = |k: usize| is_rigid(k) && curves[own[k]].0.null.is_empty();
    let vanishes = (0..own.len()).all(is_rigid) || (0..own.len()).any(is_empty);
    let margin = |(k, measure): (usize, _)| {
        Ok(Margin {
            curve: &curves[own[k]].0,
            measure: read_measure(measure)?,
            rigid: !vanishes && is_rigid(k),
        })
    };
    let margins: Vec<Margin> = measures
        .iter()
        .enumerate()
        .map(margin)
        .collect::<Result<_>>()?;
    Ok(SurfaceTerm {
        surface: Arc::new(Surface::new(term.text("label")?, &margins)?),
        margins: own,
        group: term.optional("group", Fields::index)?,
        by: term.optional("by", Fields::index)?,
        lambdas: lambdas
            .iter()
            .map(|&lambda| if vanishes { f64::INFINITY } else { lambda })
            .map(|lambda| (lambda >= 0.0).then_some(lambda))
            .collect(),
    })
}

fn read_measure(measure: &Fields) -> Result<Measure<'_>> {
    match measure.optional("coefficients", Fields::count)? {
        Some(count) => Ok(Measure::Coefficients(count)),
        None => measure.reals("knots").map(Measure::Range),
    }
}
