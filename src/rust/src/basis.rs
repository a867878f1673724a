//! Bases, penalties and constraints from R, and the entry points that work on them.

use crate::fields::{r_matrix, Fields};
use crate::host::respond;
use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use mixspline_core::process::Operator;
use mixspline_core::spline::basis;
use mixspline_core::spline::basis::{Basis, BasisKind, Padding};
use mixspline_core::spline::penalty::constraint::Constraint;
use mixspline_core::spline::penalty::Penalty;

pub fn unknown(kind: &str) -> Error {
    Error::input(format!("This object has the unknown kind `{kind}`."))
}

pub fn read_family(basis: &Fields) -> Result<BasisKind> {
    match basis.text("kind")? {
        "bspline" => Ok(BasisKind::BSpline),
        "power" => Ok(BasisKind::Power),
        "natural" => Ok(BasisKind::Natural),
        kind => Err(unknown(kind)),
    }
}

fn read_basis(basis: &Robj) -> Result<Basis> {
    let basis = Fields::new(basis)?;
    let (knots, degree) = (basis.reals("knots")?, basis.count("degree")?);
    Basis::new(read_family(&basis)?, knots, degree, Padding::Spaced)
}

pub fn read_penalty(penalty: &Fields) -> Result<Penalty> {
    match penalty.text("kind")? {
        "difference" => penalty.count("order").map(Penalty::Difference),
        "cyclic" => penalty.count("order").map(Penalty::CyclicDifference),
        "derivative" => penalty.count("order").map(Penalty::Derivative),
        "ridge" => Ok(Penalty::Ridge),
        "matrix" => penalty.matrix("matrix").map(Penalty::Matrix),
        kind => Err(unknown(kind)),
    }
}

pub fn read_constraint(constraint: &Fields) -> Result<Constraint> {
    match constraint.text("kind")? {
        "natural" => Ok(Constraint::Natural),
        "periodic" => Ok(Constraint::Periodic),
        "through" => Ok(Constraint::Through {
            x: constraint.real("x")?,
            value: constraint.real("value")?,
            deriv: constraint.count("deriv")?,
        }),
        "matrix" => constraint.matrix("matrix").map(Constraint::Matrix),
        kind => Err(unknown(kind)),
    }
}

pub fn read_operator(operator: &Fields) -> Result<Operator> {
    match operator.optional("period", Fields::real)? {
        Some(period) => Operator::harmonics(period, operator.count("n")?, operator.count("trend")?),
        None => Operator::new(operator.reals("coef")?.to_vec(), None),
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
        let penalty = read_penalty(&Fields::new(&penalty)?)?;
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
        let copied = crate::fields::filled(values.len(), |out| {
            out.copy_from_slice(&values);
            Ok(())
        });
        Ok(copied?.0)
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
    mod basis;
    fn rust_basis_design;
    fn rust_change_basis;
    fn rust_penalty_matrix;
    fn rust_distinct;
    fn rust_few_distinct;
    fn rust_range;
}
