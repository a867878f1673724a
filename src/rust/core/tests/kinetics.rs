//! The rates of `A -> B -> nothing`, with B observed, against its closed form.

use approx::assert_relative_eq;
use mixspline_core::kinetics::{
    fit, Dose, Marginal, Misfit, Observations, Output, Parameter, Problem, Regimen,
};
use mixspline_core::numeric::random::{normals, seeded};
use mixspline_core::process::System;
use mixspline_core::smoother::Series;
use nalgebra::{DMatrix, DVector};

fn amount_of_b(rates: &[f64], time: f64) -> f64 {
    rates[0] / (rates[0] - rates[1]) * ((-rates[1] * time).exp() - (-rates[0] * time).exp())
}

fn observations(seed: u64, noise: f64) -> Observations {
    let row = |(k, error): (usize, f64)| {
        let time = 0.02 * (k + 1).pow(2) as f64;
        (
            time,
            1.0,
            4.0 * amount_of_b(&[1.5, 0.3], time) + noise * error,
            0,
        )
    };
    let rows: Vec<_> = normals(&mut seeded(seed), 24)
        .into_iter()
        .enumerate()
        .map(row)
        .collect();
    let series = Series {
        rows: 0..rows.len(),
        origin: 0.0,
        known: vec![None, Some(0.0)],
    };
    Observations::new(&rows, vec![series], false)
}

fn with_problem(data: &Observations, lambda: Option<f64>, check: impl Fn(&Problem)) {
    let slopes = vec![
        DMatrix::from_row_slice(2, 2, &[-1.0, 0.0, 1.0, 0.0]),
        DMatrix::from_row_slice(2, 2, &[0.0, 0.0, 0.0, -1.0]),
    ];
    let system = System::Affine {
        constant: DMatrix::zeros(2, 2),
        slopes,
    };
    let output = Output {
        vector: DVector::from(vec![0.0, 1.0]),
        volume: None,
    };
    let rates = (0..2).map(|index| Parameter::reaction(index, data.time_scales()));
    let mut problem = Problem::new(&system, vec![output], vec![1.0, 0.0], rates.collect(), 2);
    problem.lambda = lambda;
    check(&problem);
}

/// With the dose at its least-squares value.
fn squares(data: &Observations, rates: &[f64]) -> f64 {
    let shape = DVector::from_vec(
        data.times
            .iter()
            .map(|&time| amount_of_b(rates, time))
            .collect(),
    );
    let y = DVector::from_column_slice(&data.response);
    (&y - &shape * (shape.dot(&y) / shape.norm_squared())).norm_squared()
}

#[test]
fn without_forcing_the_estimate_is_that_of_least_squares() {
    for data in (0..10).map(|seed| observations(seed, 0.1)) {
        with_problem(&data, Some(f64::INFINITY), |problem| {
            let found = fit(problem, &data, false).unwrap();
            let rates = problem.values(&found.estimate.points[0]);
            assert_relative_eq!(found.rss, squares(&data, &rates), max_relative = 1e-9);
            assert_eq!(found.estimate.swaps, [[0, 1]]);
            for j in 0..2 {
                let [down, up] = [1.0 - 1e-5, 1.0 + 1e-5].map(|factor| {
                    let mut moved = rates.clone();
                    moved[j] *= factor;
                    squares(&data, &moved).ln()
                });
                assert!(((up - down) / 2e-5).abs() < 1e-3, "slope in rate {j}");
            }
        });
    }
}

#[test]
fn noiseless_data_give_the_true_rates() {
    let data = observations(0, 0.0);
    with_problem(&data, None, |problem| {
        let rates = problem.values(&fit(problem, &data, false).unwrap().estimate.points[0]);
        assert_relative_eq!(&rates[..], &[1.5, 0.3][..], max_relative = 1e-6);
    });
}

#[test]
fn the_criterion_with_forcing_matches_dense_algebra() {
    let (data, lambda) = (observations(1, 0.1), 0.7);
    with_problem(&data, Some(lambda), |problem| {
        let (point, times) = (problem.guess(), &data.times);
        let rates = problem.values(&point);
        // The covariance is the integral of a product of impulse responses, by the midpoint rule.
        let covariance = DMatrix::from_fn(24, 24, |i, j| {
            let step = times[i].min(times[j]) / 4000.0;
            let product = |k: i32| {
                let time = (f64::from(k) + 0.5) * step;
                amount_of_b(&rates, times[i] - time) * amount_of_b(&rates, times[j] - time)
            };
            f64::from(i == j) + (0..4000).map(product).sum::<f64>() * step / lambda
        });
        let cholesky = covariance.cholesky().unwrap();
        let shape = DVector::from_fn(24, |i, _| amount_of_b(&rates, times[i]));
        let (y, weighted) = (
            DVector::from_column_slice(&data.response),
            cholesky.solve(&shape),
        );
        let rss = y.dot(&cholesky.solve(&y)) - weighted.dot(&y).powi(2) / weighted.dot(&shape);
        let determinants =
            cholesky.ln_determinant() + (weighted.dot(&shape) / shape.norm_squared()).ln();
        let found = Marginal::new(problem, &data)
            .unwrap()
            .value(&point)
            .unwrap();
        assert_relative_eq!(
            found,
            rss * (determinants / 23.0).exp(),
            max_relative = 1e-6
        );
    });
}

#[test]
fn boluses_and_infusions_add_up_as_their_closed_forms_do() {
    with_problem(&observations(0, 0.0), None, |problem| {
        let dose = |time, amount, into, duration| Dose {
            time,
            amount,
            into,
            duration,
        };
        let doses = vec![
            dose(1.0, 2.0, 0, 0.0),
            dose(0.5, 6.0, 1, 3.0),
            dose(2.0, 1.0, 1, 0.25),
        ];
        let (rates, times) = ([1.5, 0.3], [0.2, 1.0, 2.1, 3.5, 40.0]);
        let infused = |rate: f64, from: f64, to: f64, time: f64| {
            let left = |start: f64| (-0.3 * (time - start).max(0.0)).exp();
            rate / 0.3 * (left(to) - left(from))
        };
        let mut visited = 0;
        let check = |k: usize, state: &[f64]| {
            let time: f64 = times[k];
            let oral = 2.0 * amount_of_b(&rates, (time - 1.0).max(0.0));
            let truth = oral + infused(2.0, 0.5, 3.5, time) + infused(4.0, 2.0, 2.25, time);
            assert_relative_eq!(state[1], truth, max_relative = 1e-12);
            visited += 1;
        };
        problem
            .solve(
                &rates,
                (0.0, &[0.0; 2]),
                &Regimen::new(doses, 2),
                &times,
                check,
            )
            .unwrap();
        assert_eq!(visited, times.len());
    });
}

#[test]
fn the_likelihood_by_series_has_the_maximum_of_the_smoother() {
    let mut data = observations(2, 0.05);
    for (y, time) in data.response.iter_mut().zip(&data.times) {
        *y += 0.4 * (1.5 * time).sin();
    }
    for lambda in [None, Some(0.7), Some(f64::INFINITY)] {
        with_problem(&data, lambda, |problem| {
            let mut by_series = problem.clone();
            by_series.add_sigma(&data);
            let [first, second] = [problem, &by_series].map(|own| fit(own, &data, false).unwrap());
            assert_relative_eq!(first.loglik[1], second.loglik[1], epsilon = 1e-5);
            assert_relative_eq!(&first.loglik[..], &second.loglik[..], epsilon = 1e-2);
            assert_relative_eq!(&first.fitted[..], &second.fitted[..], epsilon = 1e-3);
        });
    }
}
