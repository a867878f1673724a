//! The entry points of the hypothesis tests.

use crate::family::with_observations;
use crate::fields::{kind_of, unknown, Fields, Shape};
use crate::host::respond;
use crate::mixed_input::{
    read_design, read_method, read_model, read_parameters, respond_at_estimates, Columns, PROBLEM,
};
use crate::output::{filled, r_matrix, r_reals};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::mixed::coefficients::{coefficient_functionals, require_functionals};
use mixspline_core::mixed::{
    conditioned_estimates, kenward_roger, profile_limits, simulate_ratio, spectrum, Bootstrap,
    KenwardRoger, Likelihood, Observed, Replicates, KNOWN_DISPERSION,
};
use mixspline_core::numeric::random::Replication;
use mixspline_core::search::Dispersion;

const ZERO_VARIANCE: Shape = Shape::new("test", &["scale", "errors", "nsim", "seed"]);
const RATIO: Shape = Shape::new("test", &["kind", "large", "nsim", "seed"]);
const LACK_OF_FIT: Shape = Shape::new("test", &["kind", "replicates", "nsim", "seed"]);
const REPLICATES: Shape = Shape::new(
    "set of replicates",
    &["cells", "count", "weights", "residuals", "edf"],
)
.keeping(&["squares", "statistic", "df"]);

fn r_adjustment(parts: &KenwardRoger) -> List {
    list!(
        covariance = r_matrix(&parts.covariance),
        adjusted = r_matrix(&parts.adjusted),
        slopes = List::from_values(parts.slopes.iter().map(r_matrix)),
        slope_roots = List::from_values(parts.slope_roots.iter().map(r_matrix))
    )
}

/// For the coefficients of the well-conditioned fixed columns.
#[extendr]
fn rust_adjust_coefficients(problem: Robj) -> Robj {
    respond_at_estimates(problem, |likelihood, at| {
        require_functionals(at.model, at.model.fixed.rank(), 4)?;
        let functionals = coefficient_functionals(at.model, false);
        Ok(list!(
            estimates = conditioned_estimates(at, &functionals),
            to_reported = r_matrix(&at.model.to_reported()),
            sigma = at.sigma(),
            adjustment = r_adjustment(&kenward_roger(likelihood, at, functionals)?)
        ))
    })
}

/// The lower and upper limit of each variance and correlation, where the deviance rises by `cutoff`.
/// A working model may come with the `observed` problem that it stands for, and its `tail`.
#[extendr]
fn rust_profile_limits(problem: Robj, observed: Robj, tail: f64, cutoff: f64) -> Robj {
    respond_at_estimates(problem, |likelihood, at| {
        let find = |observed: Option<Observed>| {
            profile_limits(likelihood, &at.parameters, observed, cutoff)
        };
        let limits = match observed.is_null() {
            true => find(None)?,
            false => with_observations(&Fields::new(&observed, &PROBLEM)?, |own| {
                find(Some((own.family, own.data, tail)))
            })?,
        };
        Ok(r_reals(&limits.concat()))
    })
}

/// The well-conditioned fixed columns, and `log det(X'X)` of the reported ones less theirs.
#[extendr]
fn rust_fixed_space(problem: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        let design = read_design(&problem)?;
        let model = read_model(&problem, &design, (None, Columns::Confined))?;
        let size = design.spec.frame.nrows * model.fixed.rank();
        let (columns, ()) = filled(size, |out| model.fixed_columns(out))?;
        Ok(list!(
            columns = columns,
            log_determinant = model.fixed.log_determinant()
        ))
    })
}

/// `test` has the index of a `scale`, the parameters of the `errors`, `nsim` and a `seed`.
#[extendr]
fn rust_simulate_ratio(problem: Robj, test: Robj) -> Robj {
    respond(|| {
        let (problem, test) = (
            Fields::new(&problem, &PROBLEM)?,
            Fields::new(&test, &ZERO_VARIANCE)?,
        );
        let design = read_design(&problem)?;
        let model = read_model(&problem, &design, (None, Columns::Confined))?;
        let likelihood = Likelihood::new(&model)?;
        let spectrum = spectrum(
            &likelihood,
            test.index("scale")?,
            &read_parameters(test.element("errors")?)?,
        )?;
        let replication = read_replication(&test)?;
        let contrasts = match design.spec.dispersion {
            Dispersion::Profiled => likelihood.contrasts,
            Dispersion::Known(_) => KNOWN_DISPERSION,
        };
        Ok(r_reals(&simulate_ratio(&spectrum, contrasts, replication)?))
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
        let fields = Fields::new(&replicates, &REPLICATES)?;
        let (replicates, residuals) = (read_replicates(&fields)?, fields.reals("residuals")?);
        Ok(list!(
            squares = replicates.squares(residuals).1,
            statistic = replicates.ratio(residuals, fields.real("edf")?)
        ))
    })
}

/// Draws from a fitted problem, to compare it with a `large` one or to test its lack of fit.
#[extendr]
fn rust_bootstrap(problem: Robj, test: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        let design = read_design(&problem)?;
        let model = &read_model(&problem, &design, (None, Columns::Confined))?;
        let bootstrap = |test: &Fields| -> Result<Bootstrap> {
            Ok(Bootstrap {
                model,
                parameters: read_parameters(problem.element("parameters")?)?,
                replication: read_replication(test)?,
            })
        };
        let sample = match kind_of(&test)?.as_str() {
            "ratio" => {
                let test = Fields::new(&test, &RATIO)?;
                let large = Fields::new(test.element("large")?, &PROBLEM)?;
                let design = read_design(&large)?;
                let large = read_model(&large, &design, (None, Columns::Confined))?;
                bootstrap(&test)?.likelihood_ratios(&large)
            }
            "lack_of_fit" => {
                let test = Fields::new(&test, &LACK_OF_FIT)?;
                let replicates = Fields::new(test.element("replicates")?, &REPLICATES)?;
                bootstrap(&test)?
                    .lack_of_fit(&read_replicates(&replicates)?, read_method(&problem)?)
            }
            kind => Err(unknown(kind)),
        };
        Ok(r_reals(&sample?))
    })
}

extendr_module! {
    mod mixed_hypothesis;
    fn rust_adjust_coefficients;
    fn rust_profile_limits;
    fn rust_fixed_space;
    fn rust_simulate_ratio;
    fn rust_pure_error;
    fn rust_bootstrap;
}
