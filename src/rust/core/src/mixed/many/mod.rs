//! Many responses on the same rows. They share the design, the model and, where it applies, the
//! spectrum; each has its own parameters. Responses and results are stored column by column.

mod spectral;

use super::design::columns::Design;
use super::design::layout::Layout;
use super::likelihood::Likelihood;
use super::model::parameters::Parameters;
use super::model::Model;
use super::optimise::{estimate, Method};
use super::report::fit::{fit, report, MixedFit};
use super::report::posterior::{self, Query};
use crate::error::Result;
use crate::numeric::runtime::map_responses;
use spectral::Spectrum;

/// Values of the response in a task for one thread, when each column takes microseconds.
const TASK_VALUES: usize = 2048;

fn per_task(spectrum: &Option<Spectrum>, nrows: usize) -> usize {
    spectrum.as_ref().map_or(1, |_| TASK_VALUES.div_ceil(nrows))
}

/// Fits each column of `y` and writes its fitted values. One column's failure spares the others.
pub fn fit_many(
    design: &Design,
    y: &[f64],
    method: Method,
    fitted: &mut [f64],
) -> Result<Vec<Result<MixedFit>>> {
    let columns: Vec<&[f64]> = y.chunks(design.spec.frame.nrows).collect();
    let model = Model::confined(design, columns[0], false, None)?;
    let spectrum = match method {
        Method::Reml => Spectrum::new(&Likelihood::new(&model)?, columns.len()),
        Method::Gcv => None,
    };
    let tasks = (columns.len(), per_task(&spectrum, columns[0].len()));
    map_responses(tasks, fitted, |index, fitted| {
        let y = columns[index];
        let quick = spectrum.as_ref().map(|spectrum| spectrum.fit(y, fitted));
        if let Some(fit) = quick.transpose()?.flatten() {
            return Ok(fit);
        }
        let likelihood = Likelihood::of_response(&model, y)?;
        match report(&likelihood, estimate(&likelihood, method, &())?, fitted)? {
            (fit, true) => Ok(fit),
            (_, false) => fit(design, y, method, fitted),
        }
    })
}

/// Writes, for each column of `y` at its own parameters, the means of the query's rows, and after
/// them their variances if the query's `layout` is given.
pub fn posterior_many(
    model: &Model,
    (y, parameters): (&[f64], &[Parameters]),
    (query, layout): (&Query, Option<&Layout>),
    output: &mut [f64],
) -> Result<()> {
    let columns: Vec<&[f64]> = y.chunks(model.design.spec.frame.nrows).collect();
    let whole =
        query.terms.iter().flatten().all(|&wanted| wanted) && model.fixed.blind_direction.is_none();
    let spectrum = if whole && layout.is_none() {
        Spectrum::new(&Likelihood::new(model)?, columns.len())
    } else {
        None
    };
    let tasks = (columns.len(), per_task(&spectrum, columns[0].len()));
    let outcomes = map_responses(tasks, output, |index, output| {
        let (y, parameters) = (columns[index], &parameters[index]);
        let (mean, variance) = output.split_at_mut(query.rows.len);
        let quick = |spectrum: &Spectrum| spectrum.raw_coefficients(y, parameters.scales[0]);
        if let Some(raw) = spectrum.as_ref().and_then(quick) {
            return query.rows.times(&raw, mean);
        }
        let at = Likelihood::of_response(model, y)?.evaluate(parameters.clone())?;
        posterior::mean(&at, query, mean)?;
        layout.map_or(Ok(()), |layout| {
            let alone = std::iter::once(Ok((1.0, at.clone())));
            posterior::variance(&at, alone, (query, layout), variance)
        })
    })?;
    outcomes.into_iter().collect()
}
