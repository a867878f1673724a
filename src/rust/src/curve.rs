//! A `Curve` to and from the plain list, its spec, that a fit stores.

use crate::basis::{read_constraint, read_family, read_operator, read_penalty, unknown};
use crate::fields::{r_matrix, Fields};
use crate::host::respond;
use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use mixspline_core::linalg::sparse::SparseRows;
use mixspline_core::numeric::runtime::{require_memory, FEWER_EFFECTS};
use mixspline_core::spline::basis::{BSplines, Beyond, Bridge, Kernel, LocalBasis, Padding};
use mixspline_core::spline::curve::polynomial::{Orthogonal, PolynomialSpline};
use mixspline_core::spline::curve::{lspline, Curve};

const PADDINGS: [(&str, Padding); 3] = [
    ("repeated", Padding::Repeated),
    ("spaced", Padding::Spaced),
    ("periodic", Padding::Periodic),
];

fn r_sparse(matrix: &SparseRows) -> List {
    let rows = 0..matrix.nrows();
    let lengths: Vec<i32> = rows
        .clone()
        .map(|i| matrix.columns(i).len() as i32)
        .collect();
    let entries = rows.flat_map(|i| matrix.row(i));
    let (columns, values): (Vec<i32>, Vec<f64>) = entries.map(|(j, v)| (j as i32, v)).unzip();
    list!(
        ncol = matrix.ncols() as i32,
        lengths = lengths,
        columns = columns,
        values = values
    )
}

fn read_sparse(fields: &Fields) -> Result<SparseRows> {
    require_memory(&[(fields.reals("values")?.len(), 40)], FEWER_EFFECTS)?;
    let mut matrix = SparseRows::new(fields.count("ncol")?);
    let columns = fields.integers("columns")?.iter().map(|&j| j as usize);
    let mut entries = columns.zip(fields.reals("values")?.iter().copied());
    for &length in fields.integers("lengths")? {
        matrix.push_row(entries.by_ref().take(length as usize));
    }
    Ok(matrix)
}

fn r_splines(splines: &BSplines) -> List {
    let padding = PADDINGS.iter().find(|entry| entry.1 == splines.padding);
    let taylor = match splines.beyond {
        Beyond::Taylor(degree) => Robj::from(degree as i32),
        Beyond::Wrap => ().into(),
    };
    list!(
        degree = splines.degree as i32,
        padding = padding.map_or("", |entry| entry.0),
        taylor = taylor
    )
}

fn read_local_basis(basis: &Fields, knots: &[f64]) -> Result<Box<dyn LocalBasis>> {
    if let Some(operator) = basis.optional("operator", Fields::list)? {
        return Ok(Box::new(Bridge::new(knots, &read_operator(&operator)?)?));
    }
    let name = basis.text("padding")?;
    let padding = PADDINGS.iter().find(|entry| entry.0 == name);
    let padding = padding.ok_or_else(|| unknown(name))?.1;
    let beyond = basis
        .optional("taylor", Fields::count)?
        .map_or(Beyond::Wrap, Beyond::Taylor);
    Ok(Box::new(BSplines::new(
        knots,
        basis.count("degree")?,
        padding,
        beyond,
    )?))
}

/// The elements that `read_curve` needs, apart from `knots`.
fn r_curve(curve: &Curve, basis: List) -> List {
    list!(
        basis = basis,
        offset = curve
            .offset
            .as_deref()
            .map_or_else(|| ().into(), Robj::from),
        null = r_matrix(&curve.null),
        has_constant = curve.has_constant,
        reported = r_matrix(&curve.reported),
        map = r_sparse(&curve.map),
        root = r_sparse(&curve.root),
        centring = r_matrix(&curve.centring)
    )
}

pub fn read_curve(spec: &Fields) -> Result<Curve> {
    let needs = [
        (spec.reals("knots")?.len(), 200),
        (spec.reals("null")?.len(), 16),
    ];
    require_memory(&needs, FEWER_EFFECTS)?;
    let curve = Curve {
        basis: read_local_basis(&spec.list("basis")?, spec.reals("knots")?)?,
        offset: spec.optional("offset", Fields::reals)?.map(Vec::from),
        null: spec.matrix("null")?,
        has_constant: spec.flag("has_constant")?,
        reported: spec.matrix("reported")?,
        map: read_sparse(&spec.list("map")?)?,
        root: read_sparse(&spec.list("root")?)?,
        blocks: Vec::new(),
        centring: spec.matrix("centring")?,
    };
    if curve.map.nrows() != curve.basis.size() {
        return Err(Error::input(
            "This curve's knots do not match its coefficients.",
        ));
    }
    Ok(curve)
}

#[extendr]
fn rust_polynomial_curve(model: Robj, x: &[f64]) -> Robj {
    respond(|| {
        let fields = Fields::new(&model)?;
        let basis = fields.list("basis")?;
        let constraints = fields.lists("constraints")?;
        let model = PolynomialSpline {
            family: read_family(&basis)?,
            knots: basis.reals("knots")?,
            degree: basis.count("degree")?,
            penalty: read_penalty(&fields.list("penalty")?)?,
            constraints: constraints
                .iter()
                .map(read_constraint)
                .collect::<Result<_>>()?,
            orthogonal: match fields.text("orthogonal")? {
                "knots" => Orthogonal::Knots,
                "coefficients" => Orthogonal::Coefficients,
                _ => Orthogonal::Distinct,
            },
        };
        let built = model.build(x)?;
        Ok(list!(
            curve = r_curve(&built.curve, r_splines(&built.splines)),
            polynomials = built.polynomials as i32,
            pinned_level = built.pinned_level
        ))
    })
}

fn r_positions(indices: &[usize]) -> Vec<i32> {
    indices.iter().map(|&index| index as i32 + 1).collect()
}

#[extendr]
fn rust_lspline_curve(operator: Robj, knots: &[f64], distinct: &[f64]) -> Robj {
    respond(|| {
        let (curve, kept) =
            lspline::build(&read_operator(&Fields::new(&operator)?)?, knots, distinct)?;
        Ok(list!(
            curve = r_curve(&curve, list!(operator = operator)),
            kept = r_positions(&kept)
        ))
    })
}

/// Which of the functions that an operator annihilates are not aliased at the `distinct` x.
#[extendr]
fn rust_visible_functions(operator: Robj, distinct: &[f64]) -> Robj {
    respond(|| {
        let operator = read_operator(&Fields::new(&operator)?)?;
        let kernel = Kernel::new(&operator, distinct)?;
        Ok(r_positions(&kernel.sample(distinct)?.orthonormal.kept))
    })
}

#[extendr]
fn rust_mixed_form(spec: Robj, x: &[f64]) -> Robj {
    respond(|| {
        let form = read_curve(&Fields::new(&spec)?)?.mixed_form(x)?;
        Ok(list!(
            X = r_matrix(&form.fixed),
            Z = r_matrix(&form.random),
            offset = form.offset.map_or_else(|| ().into(), Robj::from)
        ))
    })
}

extendr_module! {
    mod curve;
    fn rust_polynomial_curve;
    fn rust_lspline_curve;
    fn rust_visible_functions;
    fn rust_mixed_form;
}
