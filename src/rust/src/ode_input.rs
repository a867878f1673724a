//! The model of a differential equation, as `call_ode()` describes it.

use crate::fields::{Fields, Shape};
use crate::host::respond;
use crate::ode_system::{columns, dynamics};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::kinetics::{
    Dose, Estimate, Observations, Output, Parameter, PowerChoice, Problem, Regimen, Treatment,
};
use mixspline_core::numeric::runtime::{require_memory, FEWER_ROWS};
use mixspline_core::process::System;
use mixspline_core::smoother::Series;
use std::sync::Arc;

#[rustfmt::skip]
const MODEL: Shape = Shape::new("model", &[
    "times", "weights", "response", "observed", "groups", "known", "origins", "counts", "doses",
    "outputs", "forcing", "fixed", "start", "signed", "volume_sizes", "nonnegative", "held_lambda",
    "logarithm", "power", "constant", "effects", "random",
    "points", "swaps", "lambda", "lambda_unit", "departures",
]);
const OUTPUTS: Shape = Shape::new("outputs", &["vectors", "volumes"]);
const DOSES: Shape = Shape::new("doses", &["series", "time", "amount", "into", "duration"]);
const EFFECTS: Shape = Shape::new("effects", &["rates", "means", "sds", "values"]);

/// As `Fields::indices`, where zero stands for none.
pub fn optional_positions(fields: &Fields, name: &str) -> Result<Vec<Option<usize>>> {
    Ok(fields
        .integers(name)?
        .iter()
        .map(|&i| (i as usize).checked_sub(1))
        .collect())
}

pub fn column_vectors(fields: &Fields, name: &str) -> Result<Vec<Vec<f64>>> {
    Ok(columns(&fields.matrix(name)?)
        .into_iter()
        .map(|column| column.data.into())
        .collect())
}

pub fn outputs(fields: &Fields) -> Result<Vec<Output>> {
    let fields = Fields::new(fields.element("outputs")?, &OUTPUTS)?;
    let pairs = columns(&fields.matrix("vectors")?)
        .into_iter()
        .zip(optional_positions(&fields, "volumes")?);
    Ok(pairs
        .map(|(vector, volume)| Output { vector, volume })
        .collect())
}

/// One for each of `count` series of a system with `size` states.
pub fn regimens(fields: &Fields, count: usize, size: usize) -> Result<Vec<Regimen>> {
    let mut each = vec![Vec::new(); count];
    if let Some(doses) = fields.optional("doses", Fields::element)? {
        let doses = Fields::new(doses, &DOSES)?;
        let (time, amount, duration) = (
            doses.reals("time")?,
            doses.reals("amount")?,
            doses.reals("duration")?,
        );
        for (k, (series, into)) in doses
            .indices("series")?
            .into_iter()
            .zip(doses.indices("into")?)
            .enumerate()
        {
            each[series].push(Dose {
                time: time[k],
                amount: amount[k],
                into,
                duration: duration[k],
            });
        }
    }
    Ok(each
        .into_iter()
        .map(|doses| Regimen::new(doses, size))
        .collect())
}

fn effects(model: &Fields) -> Result<Option<Fields>> {
    model.optional_with("effects", |effects| Fields::new(effects, &EFFECTS))
}

fn data(model: &Fields, varying: bool) -> Result<Observations> {
    let (times, weights) = (model.reals("times")?, model.reals("weights")?);
    require_memory(&[(times.len(), 200)], FEWER_ROWS)?;
    let (response, observed) = (model.reals("response")?, model.indices("observed")?);
    let rows: Vec<_> = (0..times.len())
        .map(|i| (times[i], weights[i], response[i], observed[i]))
        .collect();
    let (known, origins, mut first) = (model.matrix("known")?, model.reals("origins")?, 0);
    let series = model
        .integers("counts")?
        .iter()
        .enumerate()
        .map(|(k, &count)| {
            first += count as usize;
            Series {
                rows: first - count as usize..first,
                origin: origins[k],
                known: known
                    .column(k)
                    .iter()
                    .map(|&v| v.is_finite().then_some(v))
                    .collect(),
            }
        });
    let mut data = Observations::new(&rows, series.collect(), varying);
    data.groups = model.indices("groups")?;
    let covariates = effects(model)?
        .map(|effects| column_vectors(&effects, "values"))
        .transpose()?;
    let mut covariates = covariates.into_iter().flatten();
    let treatments = regimens(model, origins.len(), known.nrows())?
        .into_iter()
        .map(|regimen| {
            Arc::new(Treatment {
                regimen,
                covariates: covariates.next().unwrap_or_default(),
            })
        });
    data.treatments = treatments.collect();
    Ok(data)
}

fn problem<'a>(
    dynamics: &'a System<'a>,
    model: &Fields,
    data: &Observations,
) -> Result<Problem<'a>> {
    let (scales, start) = (data.time_scales(), model.optional("start", Fields::reals)?);
    let (signed, sizes) = (
        model.flags("signed")?,
        model.optional("volume_sizes", Fields::reals)?,
    );
    let rate = |(j, &fixed): (usize, &f64)| match (start, sizes) {
        _ if fixed.is_finite() => Parameter::fixed(fixed),
        (_, Some(sizes)) if j >= signed.len() => Parameter::volume(sizes[j - signed.len()]),
        (Some(start), _) => Parameter::near(start[j], signed[j], scales[1]),
        (None, _) => Parameter::reaction(j, scales),
    };
    let rates = model.reals("fixed")?.iter().enumerate().map(rate).collect();
    let forcing = model.reals("forcing")?.to_vec();
    let mut problem = Problem::new(dynamics, outputs(model)?, forcing, rates, signed.len());
    problem.lambda = model.optional("held_lambda", Fields::real)?;
    problem.nonnegative = model.flag("nonnegative")?;
    if let Some(effects) = effects(model)? {
        for (k, rate) in effects.indices("rates")?.into_iter().enumerate() {
            problem.add_effect(rate, effects.reals("means")?[k], effects.reals("sds")?[k]);
        }
    }
    for rate in model.indices("random")? {
        problem.add_spread(rate);
    }
    let (logarithm, constant) = (model.flag("logarithm")?, model.flag("constant")?);
    let power = model
        .optional("power", Fields::reals)?
        .map(|power| PowerChoice {
            power: power.first().copied(),
            constant,
        });
    problem.set_errors(data, logarithm, power);
    if problem.last() > problem.rates || logarithm {
        problem.add_sigma(data);
    }
    Ok(problem)
}

pub fn estimate(model: &Fields) -> Result<Estimate> {
    Ok(Estimate {
        points: column_vectors(model, "points")?,
        swaps: model
            .indices("swaps")?
            .chunks_exact(2)
            .map(|pair| [pair[0], pair[1]])
            .collect(),
        lambda_unit: model.optional("lambda_unit", Fields::real)?.unwrap_or(1.0),
        departures: model
            .optional("departures", column_vectors)?
            .unwrap_or_default(),
    })
}

/// Reads the system and the model, and gives them to `work`.
pub fn with_problem<T: Into<Robj>>(
    system: Robj,
    model: Robj,
    work: impl FnOnce(&Problem, &Observations, &Fields) -> Result<T>,
) -> Robj {
    respond(|| {
        let (dynamics, model) = (dynamics(&system)?, Fields::new(&model, &MODEL)?);
        let data = data(&model, dynamics.is_varying())?;
        work(&problem(&dynamics, &model, &data)?, &data, &model)
    })
}
