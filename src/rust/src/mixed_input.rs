//! Reads the mixed solver's problem and its parameters, and rebuilds the equations of a fitted one.

use crate::family::read_dispersion;
use crate::fields::{kind_of, unknown, Fields, Shape};
use crate::host::respond;
use crate::mixed_adaptation::read_adaptation;
use crate::mixed_relations::{read_autoregression, read_relation, read_surface};
use crate::mixed_shapes::read_inequality;
use crate::spline_curve::read_curve;
use extendr_api::{AsTypedSlice, Robj};
use mixspline_core::error::Result;
use mixspline_core::mixed::{
    CurveTerm, Design, Evaluation, FixedColumn, Frame, Layout, Likelihood, Method, Model,
    Parameters, Residual, Smoothness, Spec, Strata, Symbol, Term,
};
use mixspline_core::spline::curve::Curve;
use std::sync::Arc;

pub const PROBLEM: Shape = Shape::new(
    "mixed model",
    &[
        "nrows",
        "variables",
        "groups",
        "levels",
        "curves",
        "fixed",
        "terms",
        "y",
        "weights",
        "method",
        "variance_group",
        "order",
        "lag",
        "regular",
        "across",
        "sets",
        "ceiling",
        "relations",
        "inequalities",
        "parameters",
        "orthogonal",
        "estimates",
        "family",
        "dispersion",
    ],
)
.keeping(&["unit", "loglik"]);
const CURVE: Shape =
    Shape::new("curve", &["spec", "variable"]).keeping(&["term", "label", "max_deriv", "knots"]);
const FIXED: Shape = Shape::new(
    "fixed effect",
    &[
        "variables",
        "curve",
        "unpenalised",
        "group",
        "levels",
        "values",
    ],
)
.keeping(&["labels", "name"]);
const EFFECT: Shape = Shape::new("random effect", &["variables", "curve", "unpenalised"])
    .keeping(&["labels", "name"]);
const EFFECTS_TERM: Shape = Shape::new("term", &["kind", "group", "columns"])
    .keeping(&["random", "label", "text", "names"]);
const CURVE_TERM: Shape = Shape::new(
    "term",
    &[
        "kind",
        "label",
        "curve",
        "group",
        "by",
        "lambda",
        "df",
        "lambdas",
        "variances",
        "random",
        "adaptive",
    ],
)
.keeping(&["text", "names"]);
const PARAMETERS: Shape = Shape::new(
    "set of parameters",
    &["scales", "factors", "shapes", "residual"],
);
const FACTOR: Shape = Shape::new("factor", &["factor"]);
pub fn read_frame(fields: &Fields) -> Result<Frame<'_>> {
    Ok(Frame {
        nrows: fields.count("nrows")?,
        variables: fields.each("variables", |value| value.as_typed_slice())?,
        groups: fields.each("groups", |value| value.as_integer_slice())?,
    })
}

fn read_symbols(product: &Fields) -> Result<Vec<Symbol>> {
    let mut symbols: Vec<Symbol> = product
        .indices("variables")?
        .into_iter()
        .map(Symbol::Variable)
        .collect();
    let functions = product
        .indices("curve")?
        .into_iter()
        .zip(product.indices("unpenalised")?);
    symbols.extend(functions.map(|(curve, index)| Symbol::Unpenalised { curve, index }));
    Ok(symbols)
}

fn read_fixed(column: &Robj) -> Result<FixedColumn> {
    let column = &Fields::new(column, &FIXED)?;
    let group = column.optional("group", Fields::index)?;
    let contrast = match group {
        Some(_) => column
            .indices("levels")?
            .into_iter()
            .zip(column.reals("values")?.iter().copied())
            .collect(),
        None => vec![(0, 1.0)],
    };
    Ok(FixedColumn {
        group,
        contrast,
        symbols: read_symbols(column)?,
    })
}

fn read_term(term: &Robj, curves: &[(Curve, usize)]) -> Result<Term> {
    match kind_of(term)?.as_str() {
        "curve" => read_curve_term(&Fields::new(term, &CURVE_TERM)?).map(Term::Curve),
        "surface" => read_surface(term, curves).map(Term::Surface),
        "effects" => {
            let term = Fields::new(term, &EFFECTS_TERM)?;
            let effect = |column: &Robj| read_symbols(&Fields::new(column, &EFFECT)?);
            Ok(Term::Effects {
                group: term.index("group")?,
                columns: term.lists("columns", effect)?,
            })
        }
        kind => Err(unknown(kind)),
    }
}

fn read_curve_term(term: &Fields) -> Result<CurveTerm> {
    let smoothness = match (
        term.optional("lambda", Fields::real)?,
        term.optional("df", Fields::real)?,
    ) {
        (Some(lambda), _) => Smoothness::Lambda(lambda),
        (None, Some(df)) => Smoothness::Df(df),
        (None, None) => Smoothness::Estimated,
    };
    // Tests hold the levels of a curve at separate values; NaN leaves one to be estimated.
    let each = term.optional("lambdas", Fields::reals)?.map(|lambdas| {
        let given = lambdas
            .iter()
            .map(|&lambda| (lambda >= 0.0).then_some(lambda));
        given
            .map(|lambda| lambda.map_or(Smoothness::Estimated, Smoothness::Lambda))
            .collect()
    });
    Ok(CurveTerm {
        label: term.text("label")?.to_owned(),
        curve: term.index("curve")?,
        group: term.optional("group", Fields::index)?,
        by: term.optional("by", Fields::index)?,
        smoothness: each.unwrap_or(vec![smoothness; term.count("variances")?]),
        random: term.flag("random")?,
        adaptation: term
            .optional_with("adaptive", read_adaptation)?
            .map(Arc::new),
    })
}

pub fn read_design(problem: &Fields) -> Result<Design<'_>> {
    let curve = |curve: &Robj| {
        let curve = Fields::new(curve, &CURVE)?;
        Ok((
            read_curve(curve.element("spec")?)?,
            curve.index("variable")?,
        ))
    };
    let autoregression = problem.has("lag").then(|| read_autoregression(problem));
    let (frame, levels) = (read_frame(problem)?, problem.integers("levels")?);
    let strata = problem
        .optional("variance_group", Fields::index)?
        .map(|group| Strata {
            levels: frame.groups[group],
            // A query may have added levels to the group, which have no variance.
            count: frame.groups[group]
                .iter()
                .fold(0, |most, &level| most.max(level as usize)),
        });
    let curves = problem.lists("curves", curve)?;
    let relations = problem.optional("relations", |fields, name| {
        fields.lists(name, read_relation)
    });
    let inequalities = problem.optional("inequalities", |fields, name| {
        fields.lists(name, read_inequality)
    });
    Ok(Design::new(Spec {
        frame,
        levels: levels.iter().map(|&count| count as usize).collect(),
        fixed: problem.lists("fixed", read_fixed)?,
        terms: problem.lists("terms", |term| read_term(term, &curves))?,
        curves,
        relations: relations?.unwrap_or_default(),
        inequalities: inequalities?.unwrap_or_default(),
        weights: problem.optional("weights", Fields::reals)?,
        residual: Residual::new(autoregression.transpose()?, strata),
        dispersion: read_dispersion(problem)?,
    }))
}

pub fn read_method(problem: &Fields) -> Result<Method> {
    problem.choice("method", &[("REML", Method::Reml), ("GCV", Method::Gcv)])
}

pub fn read_parameters(parameters: &Robj) -> Result<Parameters> {
    let parameters = Fields::new(parameters, &PARAMETERS)?;
    let factor = |factor: &Robj| Fields::new(factor, &FACTOR)?.matrix("factor");
    Ok(Parameters {
        scales: parameters.reals("scales")?.to_vec(),
        factors: parameters.lists("factors", factor)?,
        shapes: parameters
            .optional("shapes", Fields::reals)?
            .unwrap_or_default()
            .to_vec(),
        residual: parameters.reals("residual")?.to_vec(),
    })
}

/// The columns that random curves have.
#[derive(Clone, Copy)]
pub enum Columns {
    Whole,
    /// As in [`Model::confined`].
    Confined,
}

/// The model of a fitted problem, with its first response. `query` is the layout of rows whose
/// variances are wanted.
pub fn read_model<'a>(
    problem: &'a Fields,
    design: &'a Design,
    (query, columns): (Option<&Layout>, Columns),
) -> Result<Model<'a>> {
    let build = match columns {
        Columns::Whole => Model::new,
        Columns::Confined => Model::confined,
    };
    let y = &problem.reals("y")?[..design.spec.frame.nrows];
    build(design, y, problem.flag("orthogonal")?, query)
}

/// Rebuilds the equations of a fitted problem at its estimates.
pub fn with_equations<T>(
    problem: &Fields,
    design: &Design,
    (query, columns): (Option<&Layout>, Columns),
    body: impl for<'a> FnOnce(&Likelihood<'a>, &Evaluation<'a>) -> Result<T>,
) -> Result<T> {
    assert!(
        !problem.has("family"),
        "a posterior is that of the working model"
    );
    let model = read_model(problem, design, (query, columns))?;
    let likelihood = Likelihood::new(&model)?;
    let parameters = read_parameters(problem.element("parameters")?)?;
    body(&likelihood, &likelihood.evaluate(parameters)?)
}

/// The whole of an entry point that needs only the equations of a fitted `problem`.
pub fn respond_at_estimates<T: Into<Robj>>(
    problem: Robj,
    body: impl for<'a> FnOnce(&Likelihood<'a>, &Evaluation<'a>) -> Result<T>,
) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        let design = read_design(&problem)?;
        with_equations(&problem, &design, (None, Columns::Confined), body)
    })
}
