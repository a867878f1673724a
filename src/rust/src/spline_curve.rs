//! A `Curve` to and from the plain list, its spec, that a fit stores.

use crate::fields::{kind_of, unknown, Fields, Shape};
use crate::host::respond;
use crate::output::{r_integers, r_matrix, r_reals};
use crate::spline_basis::{read_basis_kind, read_constraint, read_operator, read_penalty, BASIS};
use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use mixspline_core::linalg::sparse::SparseRows;
use mixspline_core::numeric::runtime::{require_memory, FEWER_EFFECTS};
use mixspline_core::spline::basis::{BSplines, Beyond, Bridge, Kernel, LocalBasis, Padding};
use mixspline_core::spline::curve::polynomial::{Orthogonal, PolynomialSpline};
use mixspline_core::spline::curve::{lspline, Curve};

const SPEC: Shape = Shape::new(
    "curve",
    &[
        "basis",
        "knots",
        "offset",
        "null",
        "has_constant",
        "reported",
        "map",
        "root",
        "centring",
    ],
)
.keeping(&[
    "range",
    "complete",
    "pinned_level",
    "null_labels",
    "max_deriv",
    "process",
    "adaptation",
]);
const B_SPLINES: Shape = Shape::new("basis", &["kind", "degree", "padding", "taylor"]);
const BRIDGE: Shape = Shape::new("basis", &["kind", "operator"]);
const SPARSE: Shape = Shape::new("sparse matrix", &["ncol", "lengths", "columns", "values"]);
const POLYNOMIAL: Shape = Shape::new("spline", &["basis", "penalty", "constraints", "orthogonal"]);

const ORTHOGONAL: [(&str, Orthogonal); 3] = [
    ("knots", Orthogonal::Knots),
    ("coefficients", Orthogonal::Coefficients),
    ("distinct", Orthogonal::Distinct),
];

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
        lengths = r_integers(&lengths),
        columns = r_integers(&columns),
        values = r_reals(&values)
    )
}

fn read_sparse(matrix: &Robj) -> Result<SparseRows> {
    let fields = Fields::new(matrix, &SPARSE)?;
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

fn read_local_basis(basis: &Robj, knots: &[f64]) -> Result<Box<dyn LocalBasis>> {
    match kind_of(basis)?.as_str() {
        "bridge" => {
            let operator = read_operator(Fields::new(basis, &BRIDGE)?.element("operator")?)?;
            Ok(Box::new(Bridge::new(knots, &operator)?))
        }
        "bsplines" => {
            let basis = Fields::new(basis, &B_SPLINES)?;
            let (degree, padding) = (basis.count("degree")?, basis.choice("padding", &PADDINGS)?);
            let taylor = basis.optional("taylor", Fields::count)?;
            let beyond = taylor.map_or(Beyond::Wrap, Beyond::Taylor);
            Ok(Box::new(BSplines::new(knots, degree, padding, beyond)?))
        }
        kind => Err(unknown(kind)),
    }
}

/// The elements that `read_curve` needs, apart from `knots`.
fn r_curve(curve: &Curve, basis: List) -> List {
    list!(
        basis = basis,
        offset = curve.offset.as_deref().map_or_else(|| ().into(), r_reals),
        null = r_matrix(&curve.null),
        has_constant = curve.has_constant,
        reported = r_matrix(&curve.reported),
        map = r_sparse(&curve.map),
        root = r_sparse(&curve.root),
        centring = r_matrix(&curve.centring)
    )
}

pub fn read_curve(spec: &Robj) -> Result<Curve> {
    let spec = Fields::new(spec, &SPEC)?;
    let needs = [
        (spec.reals("knots")?.len(), 200),
        (spec.reals("null")?.len(), 16),
    ];
    require_memory(&needs, FEWER_EFFECTS)?;
    let curve = Curve {
        basis: read_local_basis(spec.element("basis")?, spec.reals("knots")?)?,
        offset: spec.optional("offset", Fields::reals)?.map(Vec::from),
        null: spec.matrix("null")?,
        has_constant: spec.flag("has_constant")?,
        reported: spec.matrix("reported")?,
        map: read_sparse(spec.element("map")?)?,
        root: read_sparse(spec.element("root")?)?,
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
        let fields = Fields::new(&model, &POLYNOMIAL)?;
        let basis = Fields::new(fields.element("basis")?, &BASIS)?;
        let model = PolynomialSpline {
            family: read_basis_kind(&basis)?,
            knots: basis.reals("knots")?,
            degree: basis.count("degree")?,
            penalty: read_penalty(fields.element("penalty")?)?,
            constraints: fields.lists("constraints", read_constraint)?,
            orthogonal: fields.choice("orthogonal", &ORTHOGONAL)?,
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

/// The curve's `basis` is left for R to fill with the operator.
#[extendr]
fn rust_lspline_curve(operator: Robj, knots: &[f64], stand_in: bool, distinct: &[f64]) -> Robj {
    respond(|| {
        let (curve, kept) =
            lspline::build(&read_operator(&operator)?, (knots, stand_in), distinct)?;
        Ok(list!(
            curve = r_curve(&curve, List::new(0)),
            kept = r_positions(&kept)
        ))
    })
}

/// Which of the functions that an operator annihilates are not aliased at the `distinct` x.
#[extendr]
fn rust_visible_functions(operator: Robj, distinct: &[f64]) -> Robj {
    respond(|| {
        let operator = read_operator(&operator)?;
        let kernel = Kernel::new(&operator, distinct)?;
        Ok(r_positions(&kernel.sample(distinct)?.orthonormal.kept))
    })
}

#[extendr]
fn rust_mixed_form(spec: Robj, x: &[f64]) -> Robj {
    respond(|| {
        let form = read_curve(&spec)?.mixed_form(x)?;
        Ok(list!(
            X = r_matrix(&form.fixed),
            Z = r_matrix(&form.random),
            offset = form.offset.as_deref().map_or_else(|| ().into(), r_reals)
        ))
    })
}

#[extendr]
fn rust_unpenalised(spec: Robj, x: &[f64]) -> Robj {
    respond(|| Ok(r_matrix(&read_curve(&spec)?.unpenalised(x)?)))
}

extendr_module! {
    mod spline_curve;
    fn rust_polynomial_curve;
    fn rust_lspline_curve;
    fn rust_visible_functions;
    fn rust_mixed_form;
    fn rust_unpenalised;
}
