//! The fit of series with rates of their own, or with errors that are not plain.
//!
//! A global search of the pooled model, with stand-in weights, gives the starts and settles which
//! of several equivalent solutions is meant. `Laplace` then descends without forcing, and with it.

use super::equivalents::Equivalents;
use super::fit::{require_freedom, Estimate, KineticFit};
use super::laplace::Laplace;
use super::marginal::Marginal;
use super::newton::{distance, with_last, Minimum, Misfit, Point};
use super::observations::Observations;
use super::problem::Problem;
use super::report::summarise;
use super::series::OneSeries;
use super::squares::Squares;
use super::surface::{Surface, FINE};
use crate::error::{Error, Result};

/// The pooled search takes about this many rows, from at least this many series.
const SEARCH_ROWS: usize = 96;
const SEARCH_SERIES: usize = 8;
/// A spread whose coordinate ends below this is on its way to zero.
const VANISHED: f64 = 0.16;
/// The coordinate of a sigma that is a thousandth of the response.
const PRECISE: f64 = -7.0;

/// A copy of the data that is enough for the pooled model.
fn pooled_data(problem: &Problem, data: &Observations) -> Observations {
    let each = data.times.len().div_ceil(data.series.len());
    let runs = SEARCH_SERIES.max(SEARCH_ROWS / each);
    problem
        .errors
        .stand_in(data)
        .coarse(SEARCH_ROWS, runs, problem.dynamics.is_varying())
}

/// The rates of the pooled model's best minima, each as the solution to report.
fn pooled_starts(problem: &Problem, sample: &Observations) -> Result<Vec<Point>> {
    let pooled = problem.pooled();
    let marginal = Marginal::new(&pooled, sample)?;
    let mut starts: Vec<Point> = Vec::new();
    if !pooled.free().is_empty() {
        let found = marginal.survey()?;
        for point in marginal.contenders(&found) {
            let mut minima = vec![Squares(&marginal).descend(point, FINE, &[])?];
            marginal.choose_solution(&mut minima)?;
            let mut point = minima.swap_remove(0).point;
            // A rate that pooling leaves as good as zero or infinite would stay there.
            for (z, rate) in point
                .iter_mut()
                .zip(&pooled.parameters)
                .take(pooled.matrix_rates)
            {
                *z = z.clamp(rate.likely[0] - 2.0, rate.likely[1] + 1.0);
            }
            if starts.iter().all(|old| distance(old, &point) > 0.3) {
                starts.push(point);
            }
        }
    }
    starts.extend(starts.is_empty().then(|| pooled.guess()));
    Ok(starts)
}

/// The mean variance that the forcing adds to a row, over that of its error, when lambda is one.
pub fn lambda_unit(problem: &Problem, data: &Observations, point: &[f64]) -> Result<f64> {
    let sums = problem.map_series(data.series.len(), |problem, index| {
        let point = problem.expected(point, &data.treatments[index].covariates);
        OneSeries::new(problem, data, index).forcing_variance(&point)
    })?;
    let unit = sums.iter().sum::<f64>() / data.times.len() as f64;
    Ok(if unit.is_normal() {
        unit * problem.errors.unit(&problem.values(point))
    } else {
        1.0
    })
}

/// The whole point for the pooled `rates`, with the sigma that leaves them nothing to explain.
fn full_start(problem: &Problem, data: &Observations, rates: &[f64]) -> Result<Point> {
    let mut point = problem.guess();
    point[..problem.rates].copy_from_slice(&rates[..problem.rates]);
    for (&at, size) in problem
        .errors
        .ratios
        .iter()
        .zip(&problem.errors.group_sizes(data)[1..])
    {
        point[at] = 0.5 * size.ln();
    }
    let mut shared = problem.clone();
    shared.spreads.clear();
    (0..shared.rates).for_each(|j| shared.parameters[j] = shared.parameters[j].held_at(point[j]));
    let mut point = Laplace::new(&shared, data, 1.0, &[]).with_best_sigma(point)?;
    if let Some(at) = problem.sigma.filter(|_| !problem.spreads.is_empty()) {
        point[at] = (point[at] - 0.4).max(problem.parameters[at].bounds[0]);
    }
    Ok(point)
}

fn require_positive_means(problem: &Problem, data: &Observations) -> Result<()> {
    for index in 0..data.series.len() {
        let series = OneSeries::new(problem, data, index);
        let basis = series.basis(&problem.values(&problem.guess()), false)?;
        let first = series.empty_rows(&basis).position(|empty| empty);
        if let Some(row) = first {
            return Err(Error::Input(format!(
                "At time {} nothing has reached what is measured, so its logarithm has no mean. \
                 Leave out such rows, or use `mean_power()` in place of the logarithm.",
                data.times[series.rows().start + row]
            )));
        }
    }
    Ok(())
}

/// With next to no noise the likelihood has a spike at a spread of zero, which is too narrow for
/// differences. So each spread in turn, from the least, is tried there.
fn enter_spikes(laplace: &Laplace, mut best: Minimum) -> Result<Minimum> {
    let Some(sigma) = laplace.problem.sigma.filter(|&at| best.point[at] < PRECISE) else {
        return Ok(best);
    };
    let mut spreads: Vec<usize> = laplace
        .problem
        .spreads
        .iter()
        .map(|spread| spread.at)
        .collect();
    spreads.sort_by(|&a, &b| best.point[a].abs().total_cmp(&best.point[b].abs()));
    for count in 1..=spreads.len() {
        let (mut start, mut bounds) = (best.point.clone(), laplace.bounds(&best.point));
        start[sigma] = PRECISE;
        for &at in &spreads[..count] {
            (start[at], bounds[at]) = (0.0, [0.0; 2]);
        }
        let found = laplace.descend(start, &bounds, laplace.resolution(), &[])?;
        best = if found.value < best.value {
            found
        } else {
            best
        };
    }
    Ok(best)
}

/// Sets to zero the spreads that are as good as that, and makes the others positive.
fn tidy_spreads(laplace: &Laplace, mut best: Minimum) -> Result<Minimum> {
    let problem = laplace.problem;
    for spread in &problem.spreads {
        best.point[spread.at] = best.point[spread.at].abs();
        if best.point[spread.at] < VANISHED {
            let mut point = best.point.clone();
            point[spread.at] = 0.0;
            let value = laplace.value(&point)?;
            if laplace.gain(value, best.value) < laplace.resolution() {
                (best.point, best.value) = (point, value);
            }
        }
    }
    Ok(best)
}

pub fn fit(problem: &Problem, data: &Observations) -> Result<KineticFit> {
    let mut unforced = problem.clone();
    unforced.lambda = Some(f64::INFINITY);
    let others = problem.free().len() - problem.free_coefficients().len() - 1;
    let freedom = Laplace::new(problem, data, 1.0, &[]).freedom();
    require_freedom(freedom - (others - problem.spreads.len()) as f64, data)?;
    if problem.errors.logarithm {
        require_positive_means(problem, data)?;
    }
    let sample = pooled_data(problem, data);
    let (best, search) = unforced_minimum(&unforced, data, &sample)?;
    let mut best = enter_spikes(&search, best)?;
    let mut unit = 1.0;
    if problem.lambda.is_none() {
        unit = lambda_unit(problem, data, &best.point)?;
    }
    let laplace = Laplace::new(problem, data, unit, &[]).following(&search, &best.point)?;
    let mut points = Vec::new();
    match problem.lambda {
        Some(given) if given.is_finite() => best = laplace.settle(best.point)?,
        None => {
            if let Some(forced) = laplace.forced(&best)? {
                points.extend(problem.spreads.is_empty().then(|| best.point.clone()));
                best = forced;
            }
        }
        Some(_) => (),
    }
    let best = tidy_spreads(&laplace, best)?;
    points.insert(0, best.point.clone());
    let mut fit = summarise(&laplace, &best)?;
    let swaps = find_equivalents(problem, &sample, &best.point, &mut fit)?;
    fit.estimate = Estimate {
        points,
        swaps,
        lambda_unit: unit,
        departures: laplace.departures(&best.point)?,
    };
    Ok(fit)
}

/// The rates that give the typical curve of `point`: the solution to report, and the others.
fn typical_solutions(
    problem: &Problem,
    sample: &Observations,
    point: &[f64],
) -> Result<(Point, Equivalents)> {
    let (mut pooled, point) = (
        problem.pooled(),
        with_last(&point[..=problem.rates], f64::INFINITY),
    );
    pooled.nonnegative = false;
    let typical = sample.with_response(pooled.unforced(sample, &point)?);
    let marginal = Marginal::new(&pooled, &typical)?;
    let mut minima = vec![Minimum {
        value: marginal.value(&point)?,
        point,
        converged: true,
    }];
    let found = marginal.choose_solution(&mut minima)?;
    Ok((minima.swap_remove(0).point, found))
}

/// The minimum without forcing. Random rates break the symmetry between equivalent solutions, so a
/// descent can cross from the one to report to another. It is then tried again from the first.
fn unforced_minimum<'a>(
    problem: &'a Problem<'a>,
    data: &'a Observations,
    sample: &Observations,
) -> Result<(Minimum, Laplace<'a>)> {
    let descend = |rates: &[f64]| {
        let laplace = Laplace::new(problem, data, 1.0, &[]);
        Ok::<_, Error>((
            laplace.approach(full_start(problem, data, rates)?)?,
            laplace,
        ))
    };
    let mut found = Vec::new();
    for rates in pooled_starts(problem, sample)? {
        let own = descend(&rates)?;
        if !own.0.value.is_finite() {
            continue;
        }
        let crossed = |point: &[f64]| {
            let chosen = typical_solutions(problem, sample, point)?.0;
            Ok::<_, Error>((distance(&chosen[..problem.rates], point) > 0.1).then_some(chosen))
        };
        let again = crossed(&own.0.point)?
            .map(|rates| descend(&rates))
            .transpose()?;
        found.push(match again {
            Some(again) if again.0.value.is_finite() && crossed(&again.0.point)?.is_none() => again,
            _ => own,
        });
    }
    let best = found
        .into_iter()
        .min_by(|a, b| a.0.value.total_cmp(&b.0.value));
    best.ok_or_else(|| {
        Error::Numerical("No rates were found at which every series has a likelihood.".into())
    })
}

/// Records the other rates that give the typical curve, and returns the pairs that they exchange.
fn find_equivalents(
    problem: &Problem,
    sample: &Observations,
    point: &[f64],
    fit: &mut KineticFit,
) -> Result<Vec<[usize; 2]>> {
    let (chosen, mut found) = typical_solutions(problem, sample, point)?;
    found.others.push(chosen);
    found.drop_ridges(point, &problem.pooled().free(), &fit.covariance);
    fit.equivalents = found
        .others
        .iter()
        .map(|other| other[..problem.rates].to_vec())
        .collect();
    let values = problem.values(point);
    let ordered = |[i, j]: [usize; 2]| {
        if values[i] < values[j] {
            [j, i]
        } else {
            [i, j]
        }
    };
    Ok(found.swaps.into_iter().map(ordered).collect())
}
