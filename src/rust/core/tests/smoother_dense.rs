//! The general smoother against dense kriging: two series, one with a partly known start, two
//! observed species, ties, a weight of zero and a covariate.

use approx::assert_relative_eq;
use mixspline_core::process::{transition, Step};
use mixspline_core::smoother::*;
use nalgebra::{DMatrix, DVector};
use std::f64::consts::TAU;

const LAMBDA: f64 = 0.3;
const KNOWN: f64 = 2.0;
/// Enough for the smoother to work in several blocks.
const ROWS: usize = 300;
const FIRST_SERIES: usize = 12;

fn pair(first: f64, second: f64) -> DVector<f64> {
    DVector::from_vec(vec![first, second])
}

fn flow(from: f64, to: f64) -> (DMatrix<f64>, DMatrix<f64>) {
    let step = transition(
        &DMatrix::from_row_slice(2, 2, &[-0.8, 0.1, 0.8, -0.3]),
        &pair(1.0, 0.2),
        to - from,
    )
    .unwrap();
    (step.matrix, step.noise)
}

/// g'x(time) + covariate * beta, in one series. Both series start at time zero.
#[derive(Clone)]
struct Point {
    series: usize,
    time: f64,
    g: DVector<f64>,
    covariate: f64,
}

impl Point {
    /// The loadings on the three unknown initial states and beta, and the known part of the mean.
    fn mean(&self) -> ([f64; 4], f64) {
        let loading = flow(0.0, self.time).0.tr_mul(&self.g);
        match self.series {
            0 => ([loading[1], 0.0, 0.0, self.covariate], KNOWN * loading[0]),
            _ => ([0.0, loading[0], loading[1], self.covariate], 0.0),
        }
    }

    /// Per unit q. The noise after the origin is independent of that before it.
    fn covariance(&self, other: &Self) -> f64 {
        if self.series != other.series || self.time * other.time <= 0.0 {
            0.0
        } else if self.time.abs() > other.time.abs() {
            other.covariance(self)
        } else {
            let variance = flow(0.0, self.time).1 * self.time.signum();
            other
                .g
                .dot(&(flow(self.time, other.time).0 * variance * &self.g))
        }
    }
}

fn kernel(rows: &[Point], columns: &[Point]) -> DMatrix<f64> {
    DMatrix::from_fn(rows.len(), columns.len(), |i, j| {
        rows[i].covariance(&columns[j]) / LAMBDA
    })
}

fn means(points: &[Point]) -> (DMatrix<f64>, DVector<f64>) {
    (
        DMatrix::from_fn(points.len(), 4, |i, j| points[i].mean().0[j]),
        DVector::from_fn(points.len(), |i, _| points[i].mean().1),
    )
}

#[test]
fn agrees_with_dense_kriging() {
    let observe = [pair(1.0, 0.0), pair(0.0, 1.0)];
    let observed: Vec<usize> = (0..ROWS).map(|row| usize::from(row % 3 > 0)).collect();
    let point = |row: usize| Point {
        series: usize::from(row >= FIRST_SERIES),
        time: match row.checked_sub(FIRST_SERIES) {
            None => 0.4 * (row / 2 + 1) as f64,
            Some(later) => 0.002 * (later as f64).powf(1.3),
        },
        g: observe[observed[row]].clone(),
        covariate: (row as f64).cos(),
    };
    let points: Vec<Point> = (0..ROWS).map(point).collect();
    let times: Vec<f64> = points.iter().map(|point| point.time).collect();
    let covariate: Vec<f64> = points.iter().map(|point| point.covariate).collect();
    let response: Vec<f64> = (0..ROWS)
        .map(|row| ((row * row) as f64).sin() + times[row])
        .collect();
    let mut weights: Vec<f64> = (0..ROWS).map(|row| 0.5 + (row % 4) as f64).collect();
    weights[ROWS - 1] = 0.0;
    let series = [
        Series {
            rows: 0..FIRST_SERIES,
            origin: 0.0,
            known: vec![Some(KNOWN), None],
        },
        Series {
            rows: FIRST_SERIES..ROWS,
            origin: 0.0,
            known: vec![None, None],
        },
    ];
    let schedule = Schedule::new(&times, &series, true);
    let steps = schedule.intervals.iter().map(|&(from, to)| flow(from, to));
    let steps: Vec<Step> = steps
        .map(|(matrix, noise)| Step::new(&matrix, &noise))
        .collect();
    let covariates = [covariate.as_slice()];
    let smoother = Smoother::new(StateSpace {
        times: &times,
        weights: &weights,
        response: &response,
        covariates: &covariates,
        series: &series,
        dynamics: Dynamics::General {
            schedule: &schedule,
            steps: &steps,
            observe: &observe,
            observed: &observed,
        },
    })
    .unwrap();

    let (n, data) = (ROWS - 1, &points[..ROWS - 1]);
    let errors = DMatrix::from_diagonal(&DVector::from_fn(n, |i, _| 1.0 / weights[i]));
    let factor = (kernel(data, data) + errors).cholesky().unwrap();
    let (x, known) = means(data);
    let y = DVector::from_column_slice(&response[..n]) - known;
    let information = x.tr_mul(&factor.solve(&x));
    let inverse = information.clone().try_inverse().unwrap();
    let fixed = &inverse * x.tr_mul(&factor.solve(&y));
    let scores = factor.solve(&(&y - &x * &fixed));
    let gaussian = |count: usize| {
        let count = count as f64;
        -0.5 * (count * ((TAU * y.dot(&scores) / count).ln() + 1.0) + factor.ln_determinant())
    };
    let restricted = gaussian(n - 4) - 0.5 * information.determinant().ln();
    let evaluation = smoother.evaluate(&[LAMBDA]).unwrap()[0];
    assert_relative_eq!(evaluation.restricted(), restricted, epsilon = 1e-8);
    assert_relative_eq!(evaluation.profile(), gaussian(n), epsilon = 1e-8);

    let mean = |at: &[Point]| means(at).0 * &fixed + means(at).1 + kernel(at, data) * &scores;
    let fitted = DVector::from(smoother.fitted(LAMBDA).unwrap().values);
    assert_relative_eq!(fitted, mean(&points), epsilon = 1e-9);

    let places = [
        (1, 5.0),
        (0, 0.8),
        (1, -0.5),
        (0, 0.1),
        (1, 0.33),
        (1, -1.2),
        (1, 3.0),
        (0, 9.0),
    ];
    let new = places.map(|(series, time)| Point {
        series,
        time,
        g: pair(time, 1.0),
        covariate: 0.5,
    });
    let query = |index: usize| StateQuery {
        series: new[index].series,
        time: new[index].time,
        target: Target::State(new[index].g.as_slice()),
        covariates: &[0.5],
    };
    let predict = |queries: &[StateQuery], spread| {
        let results = smoother.unit_posterior(&[1.0, LAMBDA], queries, spread, &|from, to| {
            Ok(flow(from, to))
        });
        results.unwrap().remove(1)
    };
    let found = predict(
        &(0..new.len()).map(query).collect::<Vec<_>>(),
        Spread::Covariance,
    );
    let cross = kernel(data, &new);
    let loadings = means(&new).0 - factor.solve(&cross).tr_mul(&x);
    let covariance = kernel(&new, &new) - cross.tr_mul(&factor.solve(&cross))
        + &loadings * inverse * loadings.transpose();
    assert_relative_eq!(DVector::from(found.mean), mean(&new), epsilon = 1e-9);
    let found = DMatrix::from_vec(new.len(), new.len(), found.spread) * found.sigma2;
    assert_relative_eq!(
        found,
        covariance * evaluation.sigma2(),
        epsilon = 1e-9,
        max_relative = 1e-9
    );

    // The forcing is the sum of the later scores, each carried back to the time.
    let forcing = StateQuery {
        series: 0,
        time: 1.0,
        target: Target::Costate(&[1.0, 0.2]),
        covariates: &[],
    };
    let later = data[..FIRST_SERIES]
        .iter()
        .zip(&scores)
        .filter(|(point, _)| point.time > 1.0);
    let terms = later
        .map(|(point, score)| score * point.g.dot(&(flow(1.0, point.time).0 * pair(1.0, 0.2))));
    assert_relative_eq!(
        predict(&[forcing], Spread::None).mean[0],
        terms.sum::<f64>() / LAMBDA,
        epsilon = 1e-9
    );
}

/// y = a exp(r t) + b exp(-r t), with the curve and its slope for states. Where r t is large, one
/// solution outgrows the other.
#[test]
fn infinite_lambda_is_least_squares_on_the_solutions() {
    let times: Vec<f64> = (0..ROWS).map(|row| (row / 2) as f64 / 150.0).collect();
    let weights: Vec<f64> = (0..ROWS).map(|row| (row % 4) as f64).collect();
    let response: Vec<f64> = (0..ROWS).map(|row| ((row * row) as f64).sin()).collect();
    for (rate, first) in [
        (1.0, None),
        (1.0, Some(KNOWN)),
        (16.0, None),
        (16.0, Some(KNOWN)),
    ] {
        let series = [Series {
            rows: 0..ROWS,
            origin: 0.0,
            known: vec![first, None],
        }];
        let schedule = Schedule::new(&times, &series, true);
        let system = DMatrix::from_row_slice(2, 2, &[0.0, 1.0, rate * rate, 0.0]);
        let step = |&(from, to): &(f64, f64)| {
            let step = transition(&system, &pair(0.0, 1.0), to - from).unwrap();
            Step::new(&step.matrix, &step.noise)
        };
        let steps: Vec<Step> = schedule.intervals.iter().map(step).collect();
        let observe = [pair(1.0, 0.0)];
        let smoother = Smoother::new(StateSpace {
            times: &times,
            weights: &weights,
            response: &response,
            covariates: &[],
            series: &series,
            dynamics: Dynamics::General {
                schedule: &schedule,
                steps: &steps,
                observe: &observe,
                observed: &[],
            },
        })
        .unwrap();

        let weighted = |value: &dyn Fn(f64) -> f64| {
            DVector::from_fn(ROWS, |row, _| {
                weights[row].sqrt() * value(rate * times[row])
            })
        };
        let mut y = weighted(&|_| 1.0).component_mul(&DVector::from_column_slice(&response));
        let falling = weighted(&|t| (-t).exp());
        // The slope loads on sinh(r t) / r, and the level on cosh(r t) = sinh(r t) + exp(-r t).
        let mut columns = vec![weighted(&|t| t.sinh() / rate)];
        match first {
            Some(level) => y -= falling * level,
            None => columns.push(falling),
        }
        let (q, r) = DMatrix::from_columns(&columns).qr().unpack();
        let found = smoother.evaluate(&[f64::INFINITY]).unwrap()[0];
        let log_weights: f64 = weights.iter().filter(|w| **w > 0.0).map(|w| w.ln()).sum();
        assert_relative_eq!(
            found.rss,
            (&y - &q * q.tr_mul(&y)).norm_squared(),
            max_relative = 1e-11
        );
        assert_relative_eq!(
            found.log_determinant + log_weights,
            r.determinant().powi(2).ln(),
            epsilon = 1e-7
        );
        assert_eq!(found.contrasts, 3 * ROWS / 4 - columns.len());
    }
}
