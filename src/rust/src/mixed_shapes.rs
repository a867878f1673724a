//! The shapes of a problem's curves, and the entry points that only they need.

use crate::fields::{Fields, Shape};
use crate::host::respond;
use crate::mixed_input::{read_design, read_frame, with_equations, Columns, PROBLEM};
use crate::mixed_query::{with_query, QUERY};
use crate::output::{filled, r_reals};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::mixed::{interval_shares, obeys, shape_statistics, Inequality};
use mixspline_core::numeric::random::Replication;

const INEQUALITY: Shape = Shape::new(
    "shape",
    &[
        "variable",
        "order",
        "sign",
        "by",
        "random",
        "curves",
        "breaks",
        "degree",
        "nrows",
        "variables",
        "groups",
    ],
);

pub fn read_inequality(inequality: &Robj) -> Result<Inequality> {
    let fields = Fields::new(inequality, &INEQUALITY)?;
    let cells = read_frame(&fields)?;
    Ok(Inequality {
        variable: fields.index("variable")?,
        order: fields.count("order")?,
        sign: fields.real("sign")?,
        by: fields.optional("by", Fields::index)?,
        random: fields.flag("random")?,
        curves: fields.indices("curves")?,
        breaks: fields.reals("breaks")?.to_vec(),
        degree: fields.count("degree")?,
        variables: cells.variables.iter().map(|own| own.to_vec()).collect(),
        groups: cells.groups.iter().map(|own| own.to_vec()).collect(),
    })
}

/// Whether the effects have the problem's shapes without being held to them.
#[extendr]
fn rust_obeys_shapes(problem: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        let mut design = read_design(&problem)?;
        let inequalities = std::mem::take(&mut design.spec.inequalities);
        with_equations(&problem, &design, (None, Columns::Confined), |_, at| {
            obeys(at, &inequalities)
        })
    })
}

/// One for each row of the query, as [`interval_shares`] gives them.
#[extendr]
fn rust_interval_shares(problem: Robj, query: Robj, critical: f64) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        let design = read_design(&problem)?;
        with_query(&design, &Fields::new(&query, &QUERY)?, |query, _| {
            with_equations(&problem, &design, (None, Columns::Whole), |_, at| {
                let fill = |out: &mut [f64]| interval_shares(at, query, critical, out);
                Ok(filled(query.count(), fill)?.0)
            })
        })
    })
}

/// The `statistic` of the test of the shapes, and a `sample` of `nsim` from its null distribution.
#[extendr]
fn rust_shape_statistics(problem: Robj, nsim: f64, seed: f64) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        let mut design = read_design(&problem)?;
        let inequalities = std::mem::take(&mut design.spec.inequalities);
        let (count, seed) = (nsim as usize, seed as u64);
        with_equations(&problem, &design, (None, Columns::Whole), |_, at| {
            let found = shape_statistics(at, &inequalities, Replication { count, seed })?;
            Ok(list!(statistic = found.0, sample = r_reals(&found.1)))
        })
    })
}

extendr_module! {
    mod mixed_shapes;
    fn rust_obeys_shapes;
    fn rust_interval_shares;
    fn rust_shape_statistics;
}
