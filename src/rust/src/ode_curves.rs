//! The curves of a fitted differential equation. `model` has its rates alone, and working rows.

use crate::fields::{Fields, Shape};
use crate::host::call_r;
use crate::mixture::{r_lambdas, read_spread};
use crate::ode_input::{
    column_vectors, estimate, optional_positions, outputs, regimens, with_problem,
};
use crate::output::{r_matrix, r_reals};
use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use mixspline_core::kinetics::{Case, Curves, Request};
use mixspline_core::numeric::runtime::{require_memory, FEWER_RESULTS};
use mixspline_core::search::quadrature::over_lambda;
use mixspline_core::search::Dispersion;
use mixspline_core::smoother::Spread;

#[rustfmt::skip]
const REQUEST: Shape = Shape::new("request", &[
    "cases", "series", "times", "targets", "outputs", "deriv", "mix", "costate", "spread",
    "lambdas", "shared", "pinned",
]);
const CASES: Shape = Shape::new(
    "cases",
    &["parents", "coordinates", "origins", "added", "doses"],
);

fn cases(request: &Fields, size: usize) -> Result<Vec<Case>> {
    let fields = Fields::new(request.element("cases")?, &CASES)?;
    let (parents, origins) = (
        optional_positions(&fields, "parents")?,
        fields.reals("origins")?,
    );
    let starts = column_vectors(&fields, "coordinates")?
        .into_iter()
        .zip(column_vectors(&fields, "added")?);
    let each = starts
        .zip(regimens(&fields, parents.len(), size)?)
        .enumerate();
    let case = |(k, ((coordinates, added), regimen))| Case {
        parent: parents[k],
        origin: origins[k],
        coordinates,
        added,
        regimen,
    };
    Ok(each.map(case).collect())
}

#[extendr]
fn rust_ode_curves(system: Robj, model: Robj, request: Robj) -> Robj {
    with_problem(system, model, |problem, data, _| {
        let (fields, size) = (Fields::new(&request, &REQUEST)?, problem.forcing.len());
        let (times, spread) = (fields.reals("times")?, read_spread(&fields)?);
        let lambdas = fields.reals("lambdas")?;
        require_memory(
            &[(times.len(), 300 + spread.bytes(times.len(), lambdas.len()))],
            FEWER_RESULTS,
        )?;
        let mix = fields.optional("mix", Fields::matrix)?;
        let request = Request {
            cases: &cases(&fields, size)?,
            series: &fields.indices("series")?,
            times,
            targets: &fields.indices("targets")?,
            outputs: &outputs(&fields)?,
            deriv: fields.count("deriv")?,
            mix: mix.as_ref(),
            costate: fields.flag("costate")?,
        };
        let mut pinned = vec![Vec::new(); data.series.len()];
        fields
            .indices("pinned")?
            .iter()
            .for_each(|at| pinned[at / size].push(at % size));
        let curves = Curves {
            problem,
            data,
            pinned: &pinned,
            shared: fields.flag("shared")?,
        };
        let mut posteriors = curves.posterior(&request, lambdas, spread)?;
        let mut sensitivity = Robj::from(());
        if request.costate && spread == Spread::Variance {
            posteriors[0].spread = curves.sampling_variance(&request, lambdas[0])?;
        } else if spread != Spread::None {
            sensitivity = r_matrix(&curves.sensitivity(&request, lambdas[0])?);
        }
        let posteriors = posteriors.into_iter().map(|p| {
            list!(
                mean = r_reals(&p.mean),
                spread = r_reals(&p.spread),
                sigma2 = p.sigma2
            )
        });
        Ok(list!(
            posteriors = List::from_values(posteriors.collect::<Vec<_>>()),
            sensitivity = sensitivity
        ))
    })
}

#[extendr]
fn rust_ode_mixture(system: Robj, model: Robj) -> Robj {
    with_problem(system, model, |problem, data, model| {
        let (point, lambda) = (&estimate(model)?.points[0], model.real("lambda")?);
        let nodes = problem.with_smoother(data, point, |smoother, _| {
            over_lambda(smoother, lambda, Dispersion::Profiled)
        });
        Ok(r_lambdas(nodes?))
    })
}

/// Calls an R function that gives `count` random numbers.
fn draw(normals: &Function, count: usize) -> Result<Vec<f64>> {
    let drawn = call_r(normals, &[(count as f64).into()])?;
    drawn.as_real_vector().ok_or(Error::Interrupted)
}

#[extendr]
fn rust_ode_paths(system: Robj, model: Robj, cases: Robj, nsim: i32, normals: Function) -> Robj {
    with_problem(system, model, |problem, data, _| {
        let coordinates = column_vectors(&Fields::new(&cases, &CASES)?, "coordinates")?;
        let paths = problem.paths(data, &coordinates, nsim as usize, &|count| {
            draw(&normals, count)
        })?;
        Ok(r_matrix(&paths))
    })
}

extendr_module! {
    mod ode_curves;
    fn rust_ode_curves;
    fn rust_ode_mixture;
    fn rust_ode_paths;
}
