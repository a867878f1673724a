//! The likelihood against dense algebra, and its gradient against differences, on random models.

mod example;

use super::optimise::estimate;
use super::*;
use crate::linalg::dense::lower_triangle;
use crate::search::Dispersion;
use approx::assert_relative_eq;
use example::Example;
use nalgebra::DVector;

const SEEDS: u64 = 64;

/// Runs `check` on each example, with its likelihood and parameters away from the estimates.
fn for_examples(check: impl Fn(&Example, &Likelihood, Parameters)) {
    for example in (0..SEEDS).map(Example::new) {
        let design = example.design();
        let model = Model::new(&design, &example.y, false, None).unwrap();
        let likelihood = Likelihood::new(&model).unwrap();
        check(&example, &likelihood, example.scatter(likelihood.start()));
    }
}

#[test]
fn the_likelihood_and_fitted_values_match_dense_algebra() {
    for_examples(|example, likelihood, parameters| {
        let at = likelihood.evaluate(parameters).unwrap();
        let dense = example.dense(likelihood.model, &at.parameters, &example.weights);
        let mut fitted = example.y.clone();
        at.write_fitted(&at.effects(), &mut fitted).unwrap();
        assert_relative_eq!(at.log_likelihood(), dense.log_likelihood, epsilon = 1e-8);
        assert_relative_eq!(
            DVector::from(fitted),
            &dense.hat * DVector::from(example.y.clone()),
            epsilon = 1e-8
        );
        let leverages = DVector::from(at.leverages().unwrap());
        assert_relative_eq!(leverages, dense.hat.diagonal(), epsilon = 1e-8);
        assert_relative_eq!(
            at.traces().unwrap().total_edf,
            dense.hat.trace(),
            epsilon = 1e-8
        );
    });
}

#[test]
fn new_weights_and_a_new_response_keep_the_model() {
    for_examples(|example, likelihood, parameters| {
        let mut other = example.clone();
        other.y.reverse();
        other
            .weights
            .iter_mut()
            .for_each(|weight| *weight = weight.powi(-3));
        let reweighted = Likelihood::reweighted(likelihood.model, Some(&other.weights), &other.y);
        let at = reweighted.unwrap().evaluate(parameters).unwrap();
        let dense = other.dense(likelihood.model, &at.parameters, &other.weights);
        assert_relative_eq!(at.log_likelihood(), dense.log_likelihood, epsilon = 1e-8);
    });
}

#[test]
fn the_gradient_matches_differences() {
    for_examples(|_, likelihood, parameters| {
        let found = likelihood
            .evaluate(parameters.clone())
            .unwrap()
            .derivatives()
            .unwrap();
        let check = |expected: f64, change: &dyn Fn(&mut Parameters, f64)| {
            let [down, up] = [-1e-4, 1e-4].map(|step| {
                let mut moved = parameters.clone();
                change(&mut moved, step);
                likelihood.evaluate(moved).unwrap().deviance
            });
            assert_relative_eq!(
                expected,
                (up - down) / 2e-4,
                epsilon = 2e-6,
                max_relative = 2e-6
            );
        };
        for k in 0..parameters.scales.len() {
            check(found.gradient[k], &|p, step| {
                p.scales[k] *= (0.5 * step).exp()
            });
        }
        for (k, slope) in found.slopes.iter().enumerate() {
            for entry in lower_triangle(slope.nrows()) {
                check(2.0 * slope[entry], &|p, step| p.factors[k][entry] += step);
            }
        }
        let first = found.gradient.len() - parameters.residual.len();
        for k in 0..parameters.shapes.len() {
            check(
                found.gradient[first - parameters.shapes.len() + k],
                &|p, step| p.shapes[k] += step,
            );
        }
        for k in 0..parameters.residual.len() {
            check(found.gradient[first + k], &|p, step| p.residual[k] += step);
        }
    });
}

#[test]
fn nothing_nearby_beats_the_estimate() {
    for_examples(|example, likelihood, _| {
        let best = estimate(likelihood, Method::Reml, &()).unwrap();
        assert!(best.converged);
        let nearby = example.scatter(best.at.parameters.clone());
        assert!(best.at.deviance <= likelihood.evaluate(nearby).unwrap().deviance + 1e-7);
    });
}

#[test]
fn knowing_the_estimated_dispersion_changes_no_estimate() {
    for mut example in (0..16).map(Example::new) {
        example.dispersion = Dispersion::Profiled;
        let (mut profiled, mut known) = (example.y.clone(), example.y.clone());
        let first = fit(&example.design(), &example.y, Method::Reml, &mut profiled).unwrap();
        example.dispersion = Dispersion::Known(first.sigma.powi(2));
        let second = fit(&example.design(), &example.y, Method::Reml, &mut known).unwrap();
        assert_relative_eq!(first.log_likelihood, second.log_likelihood, epsilon = 1e-7);
        assert_relative_eq!(&profiled[..], &known[..], epsilon = 1e-4);
        assert!(second.residual_variances[0].1.is_nan());
    }
}
