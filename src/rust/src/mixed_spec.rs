//! Reads the mixed solver's problem, parameters and queries. R counts from one; the core from zero.

use crate::curve::read_curve;
use crate::fields::Fields;
use extendr_api::AsTypedSlice;
use mixspline_core::error::{Error, Result};
use mixspline_core::mixed::{
    Autoregression, CurveTerm, Design, Evaluation, FixedColumn, Frame, Layout, Likelihood, Method,
    Model, Moving, Parameters, Piece, Residual, Smoothness, Spec, Strata, Symbol, Term,
};
use mixspline_core::search::Dispersion;

fn index(fields: &Fields, name: &str) -> Result<usize> {
    Ok(fields.count(name)? - 1)
}

fn indices(fields: &Fields, name: &str) -> Result<Vec<usize>> {
    let values = fields.optional(name, Fields::integers)?.unwrap_or_default();
    Ok(values.iter().map(|&value| value as usize - 1).collect())
}

pub fn read_frame(fields: &Fields) -> Result<Frame<'_>> {
    Ok(Frame {
        nrows: fields.count("nrows")?,
        variables: fields.each("variables", |value| value.as_typed_slice())?,
        groups: fields.each("groups", |value| value.as_integer_slice())?,
    })
}

fn read_symbols(product: &Fields) -> Result<Vec<Symbol>> {
    let mut symbols: Vec<Symbol> = indices(product, "variables")?
        .into_iter()
        .map(Symbol::Variable)
        .collect();
    if product.has("curve") {
        symbols.push(Symbol::Unpenalised {
            curve: index(product, "curve")?,
            index: index(product, "unpenalised")?,
        });
    }
    Ok(symbols)
}

fn read_fixed(column: &Fields) -> Result<FixedColumn> {
    let group = column.optional("group", index)?;
    let contrast = match group {
        Some(_) => indices(column, "levels")?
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

fn read_term(term: &Fields) -> Result<Term> {
    if !term.has("curve") {
        return Ok(Term::Effects {
            group: index(term, "group")?,
            columns: term
                .lists("columns")?
                .iter()
                .map(read_symbols)
                .collect::<Result<_>>()?,
        });
    }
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
    Ok(Term::Curve(CurveTerm {
        label: term.text("label")?.to_owned(),
        curve: index(term, "curve")?,
        group: term.optional("group", index)?,
        by: term.optional("by", index)?,
        smoothness: each.unwrap_or(vec![smoothness; term.count("variances")?]),
        random: term.flag("random")?,
    }))
}

pub fn read_design(problem: &Fields) -> Result<Design<'_>> {
    let curve = |curve: &Fields| Ok((read_curve(&curve.list("spec")?)?, index(curve, "variable")?));
    let autoregression = problem.optional("lag", Fields::reals)?.map(|lag| {
        let order = indices(problem, "order")?
            .into_iter()
            .map(|row| row as u32)
            .collect();
        Ok(Autoregression::new(order, lag, problem.flag("regular")?))
    });
    let (frame, levels) = (read_frame(problem)?, problem.integers("levels")?);
    let strata = problem
        .optional("variance_group", index)?
        .map(|group| Strata {
            levels: frame.groups[group],
            count: levels[group] as usize,
        });
    Ok(Design::new(Spec {
        frame,
        levels: levels.iter().map(|&count| count as usize).collect(),
        curves: problem
            .lists("curves")?
            .iter()
            .map(curve)
            .collect::<Result<_>>()?,
        fixed: problem
            .lists("fixed")?
            .iter()
            .map(read_fixed)
            .collect::<Result<_>>()?,
        terms: problem
            .lists("terms")?
            .iter()
            .map(read_term)
            .collect::<Result<_>>()?,
        weights: problem.optional("weights", Fields::reals)?,
        residual: Residual::new(autoregression.transpose()?, strata),
        dispersion: Dispersion::Profiled,
    }))
}

pub fn read_method(problem: &Fields) -> Result<Method> {
    match problem.text("method")? {
        "REML" => Ok(Method::Reml),
        "GCV" => Ok(Method::Gcv),
        _ => Err(Error::input("`method` must be \"REML\" or \"GCV\".")),
    }
}

pub fn read_parameters(parameters: &Fields) -> Result<Parameters> {
    let factors = parameters.lists("factors")?;
    Ok(Parameters {
        scales: parameters.reals("scales")?.to_vec(),
        factors: factors
            .iter()
            .map(|factor| factor.matrix("factor"))
            .collect::<Result<_>>()?,
        blocks: Vec::new(),
        residual: parameters.reals("residual")?.to_vec(),
    })
}

pub fn read_piece<'a>(piece: &'a Fields, frame: &'a Frame<'a>) -> Result<Piece<'a>> {
    let variables = indices(piece, "moving_variables")?
        .into_iter()
        .map(Moving::Variable);
    let curves = indices(piece, "moving_curves")?
        .into_iter()
        .map(Moving::Curve);
    Ok(Piece {
        scale: piece.optional("scale", Fields::reals)?,
        partial: variables.chain(curves).collect(),
        ..Piece::plain(frame)
    })
}

/// Rebuilds the equations of a fitted problem at its estimates. `query` is the layout of rows
/// whose variances are wanted.
pub fn with_estimates<T>(
    problem: &Fields,
    design: &Design,
    query: Option<&Layout>,
    body: impl for<'a> FnOnce(&Likelihood<'a>, &Evaluation<'a>) -> Result<T>,
) -> Result<T> {
    let y = problem.reals("y")?;
    let model = Model::new(design, y, problem.flag("orthogonal")?, query)?;
    let likelihood = Likelihood::new(&model)?;
    body(
        &likelihood,
        &likelihood.evaluate(read_parameters(&problem.list("parameters")?)?)?,
    )
}
