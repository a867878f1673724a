//! The cubic spline's own filter against the general one, over several blocks of rows.

use approx::assert_relative_eq;
use mixspline_core::search::Dispersion;
use mixspline_core::smoother::scatter::{Choice, Scatter, SortedScatter};

#[test]
fn agrees_with_the_general_filter() {
    let rows = || (0..9000).map(f64::from);
    let x: Vec<f64> = rows()
        .map(|i| (0.37 * i * i) % 70001.0)
        .map(f64::round)
        .collect();
    let y: Vec<f64> = rows()
        .zip(&x)
        .map(|(i, x)| (x / 5000.0).sin() + (i * i).cos())
        .collect();
    let weights: Vec<f64> = rows().map(|i| 1.0 + i % 5.0).collect();
    let fit = |weights: &[f64]| {
        let problem = Scatter {
            dispersion: Dispersion::Profiled,
            x: &x,
            weights: Some(weights),
            covariates: &[],
            order: 2,
            operator: None,
        };
        let mut fitted = vec![0.0; x.len()];
        let design = SortedScatter::new(problem).unwrap();
        (
            design
                .fit(&y, Choice::Lambda(1e11), true, &mut fitted)
                .unwrap(),
            fitted,
        )
    };
    // Weights as uneven as the second set go to the general filter. The light row's own
    // contribution to the fit is negligible in both.
    let [(cubic, cubic_fitted), (general, general_fitted)] = [1e-8, 1e-12].map(|light| {
        let mut weights = weights.clone();
        weights[100] = light;
        fit(&weights)
    });
    assert_relative_eq!(cubic_fitted[..], general_fitted[..], epsilon = 1e-8);
    assert_relative_eq!(
        cubic.coefficients[..],
        general.coefficients[..],
        max_relative = 1e-7
    );
    assert_relative_eq!(cubic.summary.edf, general.summary.edf, epsilon = 1e-7);
    assert_relative_eq!(
        cubic.summary.sigma,
        general.summary.sigma,
        max_relative = 1e-9
    );
    let ratios = cubic
        .covariance
        .unwrap()
        .component_div(&general.covariance.unwrap());
    assert!(
        ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-7),
        "{ratios}"
    );
}
