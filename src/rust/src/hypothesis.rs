//! The entry points of the hypothesis tests.

use crate::curve::read_curve;
use crate::fields::{filled, r_matrix, Fields};
use crate::host::respond;
use crate::mixed::with_query;
use crate::mixed_spec::{read_design, read_method, read_parameters, with_estimates};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::mixed::coefficients::{coefficient_functionals, require_functionals};
use mixspline_core::mixed::posterior::query_functionals;
use mixspline_core::mixed::{
    conditioned_estimates, kenward_roger, simulate_ratio, spectrum, Bootstrap, Design,
    KenwardRoger, Likelihood, Model, Replicates,
};
use mixspline_core::numeric::random::Replication;
use mixspline_core::spline::basis::Metric;

fn r_adjustment(parts: &KenwardRoger) -> List {
    list!(
        covariance = r_matrix(&parts.covariance),
        adjusted = r_matrix(&parts.adjusted),
        slopes = List::from_values(parts.slopes.iter().map(r_matrix))
    )
}

/// For the coefficients of the well-conditioned fixed columns.
#[extendr]
fn rust_adjust_coefficients(problem: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem)?;
        with_estimates(&problem, &read_design(&problem)?, None, |likelihood, at| {
            require_functionals(at.model, at.model.fixed.rank(), 4)?;
            let functionals = coefficient_functionals(at.model, false);
            Ok(list!(
                estimates = conditioned_estimates(at, &functionals),
                to_reported = r_matrix(&at.model.to_reported()),
                adjustment = r_adjustment(&kenward_roger(likelihood, at, functionals)?)
            ))
        })
    })
}

#[extendr]
fn rust_adjust_rows(problem: Robj, query: Robj) -> Robj {
    respond(|| {
        let (problem, asked) = (Fields::new(&problem)?, Fields::new(&query)?);
        let design = read_design(&problem)?;
        with_query(&design, &asked, |query, _| {
            with_estimates(&problem, &design, None, |likelihood, at| {
                require_functionals(at.model, query.rows.len, 8)?;
                let functionals = query_functionals(at.model, query).to_dense().transpose();
                Ok(r_adjustment(&kenward_roger(likelihood, at, functionals)?))
            })
        })
    })
}

/// The `centring` that makes a curve's penalised part orthogonal to the rest over `x`.
#[extendr]
fn rust_centring(spec: Robj, x: &[f64]) -> Robj {
    respond(|| {
        let curve = read_curve(&Fields::new(&spec)?)?;
        let null = curve.null.as_slice().chunks(curve.null.nrows());
        let null: Vec<_> = null.map(<[f64]>::to_vec).collect();
        let metric = Metric::values(curve.basis.as_ref(), x)?;
        Ok(r_matrix(&metric.centring(&null, &curve.map)?))
    })
}

fn read_model<'a>(problem: &'a Fields, design: &'a Design) -> Result<Model<'a>> {
    Model::new(
        design,
        problem.reals("y")?,
        problem.flag("orthogonal")?,
        None,
    )
}

/// The well-conditioned fixed columns, and `log det(X'X)` of the reported ones less theirs.
#[extendr]
fn rust_fixed_space(problem: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem)?;
        let design = read_design(&problem)?;
        let model = read_model(&problem, &design)?;
        let size = design.spec.frame.nrows * model.fixed.rank();
        let (columns, ()) = filled(size, |out| model.fixed_columns(out))?;
        Ok(list!(
            columns = columns,
            log_determinant = model.fixed.log_determinant()
        ))
    })
}

/// `test` has the index of a `scale`, the `residual` parameters, `nsim` and a `seed`.
#[extendr]
fn rust_simulate_ratio(problem: Robj, test: Robj) -> Robj {
    respond(|| {
        let (problem, test) = (Fields::new(&problem)?, Fields::new(&test)?);
        let design = read_design(&problem)?;
        let model = read_model(&problem, &design)?;
        let likelihood = Likelihood::new(&model)?;
        let spectrum = spectrum(
            &likelihood,
            test.count("scale")? - 1,
            test.reals("residual")?,
        )?;
        simulate_ratio(&spectrum, likelihood.contrasts, read_replication(&test)?)
    })
}

fn read_replication(test: &Fields) -> Result<Replication> {
    Ok(Replication {
        count: test.count("nsim")?,
        seed: test.real("seed")? as u64,
    })
}

fn read_replicates(fields: &Fields) -> Result<Replicates<'_>> {
    Ok(Replicates {
        cells: fields.integers("cells")?,
        count: fields.count("count")?,
        weights: fields.optional("weights", Fields::reals)?,
    })
}

/// The pure error and the F ratio, for `replicates` with the `residuals` and `edf` of a fit.
#[extendr]
fn rust_pure_error(replicates: Robj) -> Robj {
    respond(|| {
        let fields = Fields::new(&replicates)?;
        let (replicates, residuals) = (read_replicates(&fields)?, fields.reals("residuals")?);
        Ok(list!(
            squares = replicates.squares(residuals).1,
            statistic = replicates.ratio(residuals, fields.real("edf")?)
        ))
    })
}

/// Draws from a fitted problem. `test` has `nsim`, a `seed`, and either a `large` problem to
/// compare with or the `replicates` for a test of lack of fit.
#[extendr]
fn rust_bootstrap(problem: Robj, test: Robj) -> Robj {
    respond(|| {
        let (problem, test) = (Fields::new(&problem)?, Fields::new(&test)?);
        let design = read_design(&problem)?;
        let bootstrap = Bootstrap {
            model: &read_model(&problem, &design)?,
            parameters: read_parameters(&problem.list("parameters")?)?,
            replication: read_replication(&test)?,
        };
        let Some(large) = test.optional("large", Fields::list)? else {
            let replicates = test.list("replicates")?;
            return bootstrap.lack_of_fit(&read_replicates(&replicates)?, read_method(&problem)?);
        };
        let design = read_design(&large)?;
        bootstrap.likelihood_ratios(&read_model(&large, &design)?)
    })
}

extendr_module! {
    mod hypothesis;
    fn rust_adjust_coefficients;
    fn rust_adjust_rows;
    fn rust_centring;
    fn rust_fixed_space;
    fn rust_simulate_ratio;
    fn rust_pure_error;
    fn rust_bootstrap;
}
