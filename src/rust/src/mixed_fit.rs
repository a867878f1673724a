//! The mixed solver's entry points. A fitted problem also holds `parameters` and `orthogonal`.

use crate::family::fit_mixed;
use crate::fields::{Fields, Shape};
use crate::host::respond;
use crate::mixed_input::{
    read_design, read_method, respond_at_estimates, with_equations, Columns, PROBLEM,
};
use crate::mixed_relations::{read_autoregression, read_process};
use crate::output::{filled, r_matrix, r_reals};
use extendr_api::prelude::*;
use mixspline_core::mixed::{
    coefficients, fit, leverages, simulate, MixedFit, NoisyProcess, Parameters, Residual, Whitening,
};

const NORMALS: Shape = Shape::new("set of draws", &["noise", "draws"]);
const SERIES: Shape = Shape::new(
    "autoregression",
    &[
        "order",
        "lag",
        "regular",
        "across",
        "sets",
        "ceiling",
        "parameters",
    ],
)
.keeping(&["unit"]);

const GRID: Shape = Shape::new(
    "grid",
    &[
        "cell",
        "order",
        "lag",
        "regular",
        "across",
        "sets",
        "ceiling",
        "sizes",
        "parameters",
    ],
)
.keeping(&["unit"]);

pub fn r_parameters(parameters: &Parameters) -> List {
    let factors = parameters
        .factors
        .iter()
        .map(|factor| list!(factor = r_matrix(factor)));
    list!(
        scales = &parameters.scales[..],
        factors = List::from_values(factors),
        shapes = &parameters.shapes[..],
        residual = &parameters.residual[..]
    )
}

pub fn r_fit(fit: &MixedFit, fitted: Robj) -> List {
    let (variance, error): (Vec<f64>, Vec<f64>) = fit.variances().copied().unzip();
    let effects = fit.terms.iter().filter(|term| !term.covariance.is_empty());
    let effects = effects.map(|term| {
        list!(
            covariance = r_matrix(&term.covariance),
            effects = r_matrix(&term.effects)
        )
    });
    list!(
        fitted = fitted,
        parameters = r_parameters(&fit.parameters),
        orthogonal = fit.orthogonal,
        converged = fit.converged,
        loglik = fit.log_likelihood,
        sigma = fit.sigma,
        edf = fit.edf,
        rank = fit.rank as i32,
        coefficients = &fit.coefficients[..],
        variance = variance,
        variance_se = error,
        lambda = fit
            .terms
            .iter()
            .flat_map(|term| term.lambdas.clone())
            .collect::<Vec<_>>(),
        term_edf = fit
            .terms
            .iter()
            .flat_map(|term| term.edf.clone())
            .collect::<Vec<_>>(),
        effects = List::from_values(effects.collect::<Vec<_>>()),
        phi = fit
            .phi
            .iter()
            .flat_map(|phi| [phi.0, phi.1])
            .collect::<Vec<_>>()
    )
}

#[extendr]
fn rust_mixed_fit(problem: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem, &PROBLEM)?;
        if problem.has("family") {
            return fit_mixed(&problem, None);
        }
        let (design, y) = (read_design(&problem)?, problem.reals("y")?);
        let (fitted, fit) = filled(y.len(), |out| fit(&design, y, read_method(&problem)?, out))?;
        Ok(r_fit(&fit, fitted))
    })
}

#[extendr]
fn rust_mixed_leverage(problem: Robj) -> Robj {
    respond_at_estimates(problem, |_, at| Ok(r_reals(&leverages(at)?)))
}

#[extendr]
fn rust_mixed_covariance(problem: Robj) -> Robj {
    respond_at_estimates(problem, |_, at| {
        Ok(r_matrix(&coefficients::coefficient_covariance(at)?))
    })
}

/// `normals` has the standard normal `noise` and, for new random effects, `draws`.
#[extendr]
fn rust_mixed_simulate(problem: Robj, normals: Robj) -> Robj {
    respond(|| {
        let (problem, normals) = (
            Fields::new(&problem, &PROBLEM)?,
            Fields::new(&normals, &NORMALS)?,
        );
        let (noise, draws) = (
            normals.reals("noise")?,
            normals.optional("draws", Fields::reals)?,
        );
        let design = read_design(&problem)?;
        with_equations(&problem, &design, (None, Columns::Whole), |_, at| {
            let simulated = filled(noise.len(), |out| {
                out.copy_from_slice(noise);
                simulate(at, out, draws)
            });
            Ok(simulated?.0)
        })
    })
}

#[extendr]
fn rust_mixed_effect_count(problem: Robj) -> Robj {
    respond(|| Ok(read_design(&Fields::new(&problem, &PROBLEM)?)?.effect_count() as f64))
}

/// Frees the columns of `values`, which are for these `rows`, of their autocorrelation.
#[extendr]
fn rust_whiten(series: Robj, rows: &[i32], values: &[f64]) -> Robj {
    respond(|| {
        let series = Fields::new(&series, &SERIES)?;
        let residual = Residual::new(Some(read_autoregression(&series)?), None);
        let (nrows, parameters) = (series.reals("lag")?.len(), series.reals("parameters")?);
        let whitening = Whitening::of_rows(&residual, nrows, None, parameters);
        let rows: Vec<usize> = rows.iter().map(|&row| row as usize - 1).collect();
        let (whitened, ()) = filled(values.len(), |out| {
            whitening.times_within(&rows, values, out);
            Ok(())
        })?;
        Ok(whitened)
    })
}

/// The same on a grid, whose process has these `shares` of the variance of the rows.
#[extendr]
fn rust_whiten_grid(grid: Robj, shares: &[f64], values: &[f64]) -> Robj {
    respond(|| {
        let grid = Fields::new(&grid, &GRID)?;
        let errors = NoisyProcess {
            process: read_process(&grid)?,
            parameters: grid.reals("parameters")?,
            cells: grid.indices("cell")?,
            shares,
        };
        Ok(filled(values.len(), |out| errors.whiten(values, out))?.0)
    })
}

extendr_module! {
    mod mixed_fit;
    fn rust_mixed_fit;
    fn rust_mixed_leverage;
    fn rust_mixed_covariance;
    fn rust_mixed_simulate;
    fn rust_mixed_effect_count;
    fn rust_whiten;
    fn rust_whiten_grid;
}
