//! The entry points of `check_assumptions()`.

use crate::fields::{kind_of, unknown, Fields, Shape};
use crate::host::respond;
use crate::mixed_input::respond_at_estimates;
use crate::output::{filled, r_integers, r_reals};
use extendr_api::prelude::*;
use extendr_api::AsTypedSlice;
use mixspline_core::assumptions::{examine, Course, Finding, Law, Spread, Study, MOST_ORDER};
use mixspline_core::error::Result;
use mixspline_core::mixed::{term_values, whitened_fit, whitened_variable};

const STUDY: Shape = Shape::new(
    "study",
    &[
        "residuals",
        "roots",
        "leverages",
        "variables",
        "groups",
        "curves",
        "law",
        "response",
        "means",
        "trials",
        "copies",
        "independence",
        "variance",
        "smoothness",
        "roughness",
        "subjects",
    ],
);
const COURSE: Shape = Shape::new(
    "course",
    &[
        "variable", "group", "curves", "order", "edf", "random", "adaptive",
    ],
)
.keeping(&["label", "series", "across", "term", "refit"]);
const SPREAD: Shape = Shape::new("spread", &["kind", "index"]).keeping(&["label"]);

fn read_course(course: &Robj) -> Result<Course> {
    let course = Fields::new(course, &COURSE)?;
    Ok(Course {
        variable: course.index("variable")?,
        group: course.optional("group", Fields::index)?,
        curves: course.indices("curves")?,
        order: course.count("order")?.clamp(1, MOST_ORDER),
        edf: course.optional("edf", Fields::real)?.unwrap_or(0.0),
        random: course.optional("random", Fields::flag)?.unwrap_or(false),
        adaptive: course.optional("adaptive", Fields::flag)?.unwrap_or(false),
    })
}

fn read_spread(spread: &Robj) -> Result<Spread> {
    let index = Fields::new(spread, &SPREAD)?.index("index")?;
    match kind_of(spread)?.as_str() {
        "along" => Ok(Spread::Along(index)),
        "growing" => Ok(Spread::Growing(index)),
        "between" => Ok(Spread::Between(index)),
        kind => Err(unknown(kind)),
    }
}

fn read_law(study: &Fields) -> Result<Law<'_>> {
    match study.text("law")? {
        "gaussian" => Ok(Law::Gaussian {
            response: study.optional("response", Fields::reals)?,
        }),
        "counts" => Ok(Law::Counts {
            means: study.reals("means")?,
            trials: study.optional("trials", Fields::reals)?,
            copies: study.optional("copies", Fields::reals)?,
        }),
        "other" => Ok(Law::Other),
        kind => Err(unknown(kind)),
    }
}

/// The p-value of each test, NaN if it was not made, and its most telling alternative.
#[extendr]
fn rust_examine(study: Robj) -> Robj {
    respond(|| {
        let study = Fields::new(&study, &STUDY)?;
        let found = examine(&Study {
            residuals: study.reals("residuals")?,
            roots: study.optional("roots", Fields::reals)?,
            leverages: study.reals("leverages")?,
            variables: study.each("variables", |values| values.as_typed_slice())?,
            groups: study.each("groups", |levels| levels.as_integer_slice())?,
            curves: study.each("curves", |values| values.as_typed_slice())?,
            law: read_law(&study)?,
            independence: study.lists("independence", read_course)?,
            variance: study.lists("variance", read_spread)?,
            smoothness: study.lists("smoothness", read_course)?,
            roughness: study.lists("roughness", read_course)?,
            subjects: study.lists("subjects", read_course)?,
        })?;
        let all = [
            found.independence,
            found.variance,
            found.smoothness,
            found.roughness,
            found.slopes,
            found.curves,
            found.distribution,
        ];
        let p_value = |own: Option<Finding>| own.map_or(f64::NAN, |own| own.log_p).exp();
        let alternative = |own: Option<Finding>| own.map_or(0, |own| own.alternative as i32 + 1);
        Ok(list!(
            p = r_reals(&all.map(p_value)),
            alternative = r_integers(&all.map(alternative)),
            tied = found.tied,
            row_order = found.row_order.exp()
        ))
    })
}

/// A fitted problem's whitened rows, with the values of some `terms` and some whitened `variables`.
#[extendr]
fn rust_whitened_fit(problem: Robj, terms: &[i32], variables: &[i32]) -> Robj {
    respond_at_estimates(problem, |_, at| {
        let rows = whitened_fit(at)?;
        let values = |&term: &i32| {
            let own = filled(rows.roots.len(), |out| {
                term_values(at, term as usize - 1, out)
            });
            own.map(|own| own.0)
        };
        let whitened = |&variable: &i32| r_reals(&whitened_variable(at, variable as usize - 1));
        Ok(list!(
            residuals = r_reals(&rows.residuals),
            roots = r_reals(&rows.roots),
            leverages = r_reals(&rows.leverages),
            curves = List::from_values(terms.iter().map(values).collect::<Result<Vec<_>>>()?),
            variables = List::from_values(variables.iter().map(whitened))
        ))
    })
}

extendr_module! {
    mod assumptions;
    fn rust_examine;
    fn rust_whitened_fit;
}
