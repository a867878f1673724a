//! Bases, penalties and constraints from R, and the entry points that work on them.

use crate::fields::{kind_of, unknown, Fields, Shape};
use crate::host::respond;
use crate::output::{r_matrix, r_reals};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::process::Operator;
use mixspline_core::spline::basis;
use mixspline_core::spline::basis::{Basis, BasisKind, Padding};
use mixspline_core::spline::penalty::constraint::Constraint;
use mixspline_core::spline::penalty::Penalty;

pub const BASIS: Shape = Shape::new("basis", &["kind", "knots", "degree"]);
const BARE: Shape = Shape::new("penalty or constraint", &["kind"]);
const OF_ORDER: Shape = Shape::new("penalty", &["kind", "order"]);
const MATRIX: Shape = Shape::new("penalty or constraint", &["kind", "matrix"]);
const THROUGH: Shape = Shape::new("constraint", &["kind", "x", "value", "deriv"]);
const HARMONICS: Shape =
    Shape::new("operator", &["kind", "period", "n", "trend"]).keeping(&["order", "powers"]);
const COEFFICIENTS: Shape = Shape::new("operator", &["kind", "coef"]).keeping(&["order", "powers"]);

pub fn read_basis_kind(basis: &Fields) -> Result<BasisKind> {
    let kinds = [
        ("bspline", BasisKind::BSpline),
        ("power", BasisKind::Power),
        ("natural", BasisKind::Natural),
    ];
    basis.choice("kind", &kinds)
}

fn read_basis(basis: &Robj) -> Result<Basis> {
    let basis = Fields::new(basis, &BASIS)?;
    let (knots, degree) = (basis.reals("knots")?, basis.count("degree")?);
    Basis::new(read_basis_kind(&basis)?, knots, degree, Padding::Spaced)
}

pub fn read_penalty(penalty: &Robj) -> Result<Penalty> {
    let order = || Fields::new(penalty, &OF_ORDER)?.count("order");
    match kind_of(penalty)?.as_str() {
        "difference" => order().map(Penalty::Difference),
        "cyclic" => order().map(Penalty::CyclicDifference),
        "derivative" => order().map(Penalty::Derivative),
        "local derivative" => order().map(Penalty::LocalDerivative),
        "ridge" => Fields::new(penalty, &BARE).and(Ok(Penalty::Ridge)),
        "matrix" => Fields::new(penalty, &MATRIX)?
            .matrix("matrix")
            .map(Penalty::Matrix),
        kind => Err(unknown(kind)),
    }
}

pub fn read_constraint(constraint: &Robj) -> Result<Constraint> {
    let read = |shape| Fields::new(constraint, shape);
    match kind_of(constraint)?.as_str() {
        "natural" => read(&BARE).and(Ok(Constraint::Natural)),
        "periodic" => read(&BARE).and(Ok(Constraint::Periodic)),
        "through" => {
            let point = read(&THROUGH)?;
            Ok(Constraint::Through {
                x: point.real("x")?,
                value: point.real("value")?,
                deriv: point.count("deriv")?,
            })
        }
        "matrix" => read(&MATRIX)?.matrix("matrix").map(Constraint::Matrix),
        kind => Err(unknown(kind)),
    }
}

pub fn read_operator(operator: &Robj) -> Result<Operator> {
    match kind_of(operator)?.as_str() {
        "harmonics" => {
            let own = Fields::new(operator, &HARMONICS)?;
            Operator::harmonics(own.real("period")?, own.count("n")?, own.count("trend")?)
        }
        "coefficients" => {
            let own = Fields::new(operator, &COEFFICIENTS)?;
            Operator::new(own.reals("coef")?.to_vec(), None)
        }
        kind => Err(unknown(kind)),
    }
}

#[extendr]
fn rust_basis_design(basis: Robj, x: &[f64], deriv: i32) -> Robj {
    respond(|| Ok(r_matrix(&read_basis(&basis)?.evaluate(x, deriv as usize)?)))
}

#[extendr]
fn rust_change_basis(from: Robj, to: Robj) -> Robj {
    respond(|| Ok(r_matrix(&read_basis(&from)?.change_to(&read_basis(&to)?)?)))
}

#[extendr]
fn rust_penalty_matrix(penalty: Robj, from: Robj, to: Robj) -> Robj {
    respond(|| {
        let penalty = read_penalty(&penalty)?;
        Ok(r_matrix(
            &penalty.matrix(&read_basis(&from)?, &read_basis(&to)?)?,
        ))
    })
}

/// The sorted distinct values of `x`, wrapped if `period` is a number.
#[extendr]
fn rust_distinct(x: &[f64], period: Robj) -> Robj {
    respond(|| {
        let values = match period.as_real() {
            Some(period) => basis::distinct_phases(x, period)?,
            None => basis::distinct(x)?,
        };
        Ok(r_reals(&values))
    })
}

/// The same without a period, or `NULL` if there are more than `limit`.
#[extendr]
fn rust_few_distinct(x: &[f64], limit: i32) -> Robj {
    basis::few_distinct(x, limit as usize).map_or_else(|| ().into(), Robj::from)
}

#[extendr]
fn rust_range(x: &[f64]) -> Vec<f64> {
    <[f64; 2]>::from(mixspline_core::numeric::sort::extremes(x)).to_vec()
}

extendr_module! {
    mod spline_basis;
    fn rust_basis_design;
    fn rust_change_basis;
    fn rust_penalty_matrix;
    fn rust_distinct;
    fn rust_few_distinct;
    fn rust_range;
}
