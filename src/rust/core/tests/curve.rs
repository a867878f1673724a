//! The pieces of a curve against calculus.

use approx::assert_relative_eq;
use mixspline_core::linalg::vector::dot;
use mixspline_core::process::Operator;
use mixspline_core::spline::basis::{
    design, distinct, BSplines, Basis, BasisKind, Beyond, Bridge, LocalBasis, Padding,
};
use mixspline_core::spline::penalty::Penalty;

const KNOTS: [f64; 7] = [0.0, 1e-9, 0.3, 0.31, 1.0, 1.7, 2.0];

#[test]
fn every_point_falls_in_its_interval_however_clustered_the_knots() {
    let knots: Vec<f64> = (0..200).map(|i| 1.2_f64.powi(i)).collect();
    let steps = BSplines::new(&knots, 0, Padding::Repeated, Beyond::Taylor(0)).unwrap();
    let x: Vec<f64> = knots
        .iter()
        .flat_map(|&knot| [0.99 * knot, knot, 1.1 * knot])
        .collect();
    let mut first = vec![0; x.len()];
    steps.locate(&x, &mut first);
    for (x, first) in x.iter().zip(first) {
        assert_eq!(
            first as usize,
            knots[1..199].iter().filter(|&knot| knot <= x).count()
        );
    }
}

#[test]
fn distinct_values_are_sorted_whether_few_or_many() {
    for levels in [7, 20_000] {
        let x: Vec<f64> = (0..60_000).map(|i| f64::from(i * 7919 % levels)).collect();
        assert!(distinct(&x)
            .unwrap()
            .into_iter()
            .eq((0..levels).map(f64::from)));
    }
}

#[test]
fn the_root_gives_a_polynomial_the_integral_of_its_squared_derivative() {
    for padding in [Padding::Repeated, Padding::Spaced] {
        let basis = Basis::new(BasisKind::BSpline, &KNOTS, 5, padding).unwrap();
        let quintic = basis.splines.monomial(0.0, 1.0, 5);
        let slope = design(&basis.splines, &[1.5], 1).times(&quintic)[0];
        assert_relative_eq!(slope, 5.0 * 1.5_f64.powi(4), max_relative = 1e-12);
        let rows = Penalty::Derivative(2)
            .factor(&basis)
            .unwrap()
            .root
            .times(&quintic);
        assert_relative_eq!(dot(&rows, &rows), 400.0 * 128.0 / 7.0, max_relative = 1e-10);
    }
}

#[test]
fn the_bridge_reproduces_a_curve_that_the_operator_maps_to_a_constant() {
    // (D^2 + D)(x + exp(-x)) = 1. The rate is one, so the states need no scaling.
    let bridge = Bridge::new(&KNOTS, &Operator::new(vec![0.0, 1.0], None).unwrap()).unwrap();
    let states = KNOTS.map(|x| [x + (-x).exp_m1(), -(-x).exp_m1()]).concat();
    let value = design(&bridge, &[0.6], 0).times(&states)[0];
    assert_relative_eq!(value, (-0.6_f64).exp() - 0.4, max_relative = 1e-12);
    let rows = bridge.root().times(&states);
    assert_relative_eq!(dot(&rows, &rows), 2.0, max_relative = 1e-10);
}
