//! The rates of `A -> B -> nothing`, with B observed, against its closed form.

use approx::assert_relative_eq;
use mixspline_core::kinetics::{fit, Marginal, Observations, Problem, Rate};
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
    check(&Problem {
        dynamics: &System::Affine {
            constant: DMatrix::zeros(2, 2),
            slopes,
        },
        observe: vec![DVector::from(vec![0.0, 1.0])],
        forcing: DVector::from(vec![1.0, 0.0]),
        rates: (0..2)
            .map(|index| Rate::reaction(index, data.time_scales()))
            .collect(),
        lambda,
        tolerance: Problem::TOLERANCE,
    });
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
            let rates = problem.values(&found.points[0]);
            assert_relative_eq!(
                found.evaluation.rss,
                squares(&data, &rates),
                max_relative = 1e-9
            );
            assert_eq!(found.swaps, [[0, 1]]);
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
        let rates = problem.values(&fit(problem, &data, false).unwrap().points[0]);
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
