//! The smoothing spline with new weights, and with a known dispersion.

use approx::assert_relative_eq;
use mixspline_core::numeric::random::{normals, seeded};
use mixspline_core::search::Dispersion;
use mixspline_core::smoother::scatter::{Choice, Scatter, SortedScatter};

fn example(order: usize, check: impl Fn(Scatter, &[f64])) {
    let mut generator = seeded(order as u64);
    let (x, noise) = (normals(&mut generator, 90), normals(&mut generator, 90));
    let y: Vec<f64> = x
        .iter()
        .zip(noise)
        .map(|(x, e)| 50.0 * (2.0 * x).sin() + 9.0 * e)
        .collect();
    let weights: Vec<f64> = (0..90).map(|row| 3.0 + f64::from(row % 3)).collect();
    let dispersion = Dispersion::Profiled;
    check(
        Scatter {
            x: &x,
            weights: Some(&weights),
            covariates: &[],
            order,
            operator: None,
            dispersion,
        },
        &y,
    );
}

fn fitted(scatter: &SortedScatter, y: &[f64], choice: Choice) -> (Vec<f64>, [f64; 3]) {
    let mut values = y.to_vec();
    let summary = scatter.fit(y, choice, false, &mut values).unwrap().summary;
    (values, [summary.lambda, summary.sigma, summary.loglik])
}

#[test]
fn new_weights_give_the_fit_of_a_new_sort() {
    for order in 1..4 {
        example(order, |scatter, y| {
            let weights: Vec<f64> = (0..90).map(|row| f64::from(row % 7)).collect();
            let sorted = SortedScatter::new(scatter).unwrap();
            let fresh = SortedScatter::new(Scatter {
                weights: Some(&weights),
                ..scatter
            })
            .unwrap();
            assert_eq!(
                fitted(&sorted.reweight(&weights).unwrap(), y, Choice::Reml),
                fitted(&fresh, y, Choice::Reml)
            );
        });
    }
}

#[test]
fn a_known_dispersion_gives_the_normal_likelihood() {
    for order in 1..4 {
        example(order, |scatter, y| {
            let (_, [lambda, sigma, loglik]) =
                fitted(&SortedScatter::new(scatter).unwrap(), y, Choice::Reml);
            let known = |ratio: f64, choice| {
                let dispersion = Dispersion::Known(ratio * sigma * sigma);
                fitted(
                    &SortedScatter::new(Scatter {
                        dispersion,
                        ..scatter
                    })
                    .unwrap(),
                    y,
                    choice,
                )
                .1
            };
            assert_relative_eq!(
                &known(1.0, Choice::Reml)[..],
                &[lambda, sigma, loglik][..],
                max_relative = 1e-6
            );
            let loss = 0.5 * (90 - order) as f64 * (4_f64.ln() + 0.25 - 1.0);
            assert_relative_eq!(
                known(4.0, Choice::Lambda(lambda))[2],
                loglik - loss,
                epsilon = 1e-8
            );
            assert!(known(4.0, Choice::Reml)[0] > lambda);
        });
    }
}
