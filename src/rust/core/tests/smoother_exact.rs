//! The smoother against answers computed in 100-digit arithmetic.

use mixspline_core::numeric::sort::sort;
use mixspline_core::process::{transition, Step};
use mixspline_core::search::{choose, Criterion, Local};
use mixspline_core::smoother::*;
use nalgebra::{DMatrix, DVector};
use serde_json::Value;

fn numbers(value: &Value) -> Vec<f64> {
    let values = value.as_array().into_iter().flatten();
    values.map(|v| v.as_f64().unwrap_or(f64::NAN)).collect()
}

/// The largest difference, which is infinite unless the missing values agree.
fn distance(found: &[f64], expected: &[f64], scale: impl Fn(f64) -> f64) -> f64 {
    let difference = |(a, b): (&f64, &f64)| match (a.is_nan(), b.is_nan()) {
        (true, true) => 0.0,
        (false, false) => (a - b).abs() / scale(*b),
        _ => f64::INFINITY,
    };
    assert_eq!(found.len(), expected.len());
    found
        .iter()
        .zip(expected)
        .map(difference)
        .fold(0.0, f64::max)
}

/// Each error as a multiple of its tolerance.
fn errors(case: &Value, closed_form: bool, tolerance: f64) -> Vec<(&'static str, f64)> {
    let sorted = sort(&numbers(&case["t"])).unwrap();
    let arrange = |value: &Value| -> Vec<f64> {
        let values = numbers(value);
        sorted.order.iter().map(|&i| values[i as usize]).collect()
    };
    // A polynomial spline reproduces constants, and its callers centre the response.
    let offset = case["order"].as_f64().and(case["y"][0].as_f64());
    let centre = |values: Vec<f64>| -> Vec<f64> {
        values.iter().map(|y| y - offset.unwrap_or(0.0)).collect()
    };
    let (times, weights) = (&sorted.values, arrange(&case["w"]));
    let response = centre(arrange(&case["y"]));
    let (b, h) = (
        DVector::from(numbers(&case["b"])),
        DVector::from(numbers(&case["h"])),
    );
    let m = DMatrix::from_fn(h.len(), h.len(), |i, j| case["M"][i][j].as_f64().unwrap());
    let transitions =
        |from: f64, to: f64| transition(&m, &b, to - from).map(|t| (t.matrix, t.noise));
    let series = [Series::diffuse(times, h.len())];
    let schedule = Schedule::new(times, &series, true);
    let steps = schedule.intervals.iter().map(|&(from, to)| {
        let (matrix, noise) = transitions(from, to).unwrap();
        Step::new(&matrix, &noise)
    });
    let general = Dynamics::General {
        schedule: &schedule,
        steps: &steps.collect::<Vec<_>>(),
        observe: std::slice::from_ref(&h),
        observed: &[],
    };
    let polynomial = Polynomial::new(h.len(), 1.0);
    let smoother = Smoother::new(StateSpace {
        times,
        weights: &weights,
        response: &response,
        covariates: &[],
        series: &series,
        dynamics: if closed_form {
            Dynamics::Polynomial(&polynomial)
        } else {
            general
        },
    })
    .unwrap();
    assert_eq!(smoother.rank() as u64, case["rank"]);

    let (lambda, expected) = (case["lambda"].as_f64().unwrap(), &case["expected"]);
    let off = |found: f64, expected: &Value| (found - expected.as_f64().unwrap()).abs() / 1e-5;
    let allowed = tolerance * DVector::from(response.clone()).variance().sqrt();
    let (local, fitted) = (
        Local::at(&smoother, &[lambda]).unwrap()[0],
        smoother.fitted(lambda).unwrap(),
    );
    let new_times = numbers(&case["new_t"]);
    let predict = |g: &DVector<f64>| {
        let query = |&time| StateQuery {
            series: 0,
            time,
            target: Target::State(g.as_slice()),
            covariates: &[],
        };
        let queries: Vec<_> = new_times.iter().map(query).collect();
        let result = smoother.unit_posterior(&[lambda], &queries, Spread::Variance, &transitions);
        let Posterior {
            mean,
            spread,
            sigma2,
            ..
        } = result.unwrap().remove(0);
        (
            mean,
            spread
                .iter()
                .map(|v| (v * sigma2).sqrt())
                .collect::<Vec<_>>(),
        )
    };
    let (level, level_se) = predict(&h);
    let mut errors = vec![
        (
            "loglik",
            off(local.evaluation.restricted(), &expected["loglik"]),
        ),
        (
            "leverages",
            off(fitted.leverages.iter().sum(), &expected["edf"]),
        ),
        (
            "fitted",
            distance(
                &fitted.values,
                &centre(arrange(&expected["fitted"])),
                |_| allowed,
            ),
        ),
        (
            "level",
            distance(&level, &centre(numbers(&expected["new_fit"])), |_| allowed),
        ),
        (
            "se",
            distance(&level_se, &numbers(&expected["new_se"]), |se| 1e-6 * se),
        ),
        ("edf", off(local.edf(), &expected["edf"])),
    ];
    if !expected["new_slope"].is_null() {
        let (slope, slope_se) = predict(&m.tr_mul(&h));
        let unit = allowed / (times[times.len() - 1] - times[0]);
        let scale = |slope: f64| unit + 10.0 * tolerance * slope.abs();
        errors.push((
            "slope",
            distance(&slope, &numbers(&expected["new_slope"]), scale),
        ));
        let expected = numbers(&expected["new_slope_se"]);
        errors.push(("slope se", distance(&slope_se, &expected, |se| 1e-6 * se)));
    }
    if !case["reml"].is_null() {
        let best = choose(&smoother, Criterion::Reml).unwrap();
        let local = Local::at(&smoother, &[best]).unwrap()[0];
        errors.push((
            "best loglik",
            off(local.evaluation.restricted(), &case["reml"]["loglik"]),
        ));
        errors.push(("best edf", off(local.edf(), &case["reml"]["edf"])));
    }
    errors
}

#[test]
fn meets_every_exact_case() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../tests/testthat/exact");
    let (mut count, mut failures) = (0, Vec::new());
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy();
        let case: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let tolerance = if name == "y_offset" { 1e-6 } else { 1e-8 };
        for closed_form in [false, true] {
            if closed_form && case["order"].is_null() {
                continue;
            }
            for (what, error) in errors(&case, closed_form, tolerance) {
                if error > 1.0 || error.is_nan() {
                    failures.push(format!(
                        "{name}, closed form {closed_form}: {what} {error:.1e}"
                    ));
                }
            }
        }
        count += 1;
    }
    assert_eq!(count, 29);
    assert!(failures.is_empty(), "{failures:#?}");
}
