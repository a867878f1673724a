use super::*;
use approx::assert_relative_eq;

const SHAPE: Shape = Shape {
    dispersion: 0.7,
    tail: 0.3,
};

fn binomial(link: Link) -> Box<dyn Family> {
    Box::new(Binomial { link, quasi: false })
}

#[test]
fn rows_hold_the_derivatives_of_their_deviance() {
    let cases: [(Box<dyn Family>, f64, &[f64]); 8] = [
        (Box::new(Poisson { quasi: false }), 3.0, &[-2.0, 1.5]),
        (
            Box::new(NegativeBinomial { theta: None }),
            3.0,
            &[-2.0, 4.0],
        ),
        (binomial(Link::Logit), 0.4, &[-3.0, 2.0]),
        (binomial(Link::Probit), 0.4, &[-35.0, -3.0, 2.0, 31.0]),
        (binomial(Link::Cloglog), 0.4, &[-3.0, 2.0]),
        (Box::new(Gamma), 3.0, &[-1.0, 2.0]),
        (Box::new(LogGaussian), 3.0, &[-1.0, 0.3, 0.6, 2.0]),
        (Box::new(Student { df: None }), 3.0, &[2.5, 3.3]),
    ];
    for (family, y, etas) in cases {
        for &eta in etas {
            let at = |shift: f64| family.row(Datum { y, weight: 2.5 }, eta + shift, SHAPE);
            let slope = |part: fn(Row) -> f64| (part(at(1e-5)) - part(at(-1e-5))) / 2e-5;
            let (here, bend) = (at(0.0), -slope(|row| row.score));
            assert_relative_eq!(
                -2.0 * here.score,
                slope(|row| row.deviance),
                max_relative = 1e-6
            );
            assert!(here.weight > 0.0);
            if bend > 0.0 {
                assert_relative_eq!(here.weight, bend, max_relative = 1e-6);
            }
            if family.curvature() != Curvature::Expected {
                assert_relative_eq!(
                    here.slope,
                    slope(|row| row.weight),
                    max_relative = 1e-4,
                    epsilon = 1e-8
                );
            }
        }
    }
}

/// The total probability and the expected squared score, by the sum over a grid of responses.
fn moments(family: &dyn Family, shape: Shape, weight: f64, grid: (f64, f64, usize)) -> (f64, f64) {
    let (first, step, count) = grid;
    (0..count).fold((0.0, 0.0), |(total, squares), i| {
        let datum = Datum {
            y: first + step * i as f64,
            weight,
        };
        let row = family.row(datum, 0.4, shape);
        let mass =
            (-0.5 * (row.deviance / shape.dispersion + family.saturated(datum, shape))).exp();
        (
            total + mass,
            squares + mass * row.score.powi(2) / (row.information * shape.dispersion),
        )
    })
}

#[test]
fn densities_sum_to_one_and_have_their_expected_information() {
    let counts = Shape {
        dispersion: 1.0,
        ..SHAPE
    };
    let cases: [(Box<dyn Family>, _, _, _, _); 8] = [
        (
            Box::new(Poisson { quasi: false }),
            counts,
            1.0,
            (0.0, 1.0, 60),
            1.0,
        ),
        (
            Box::new(NegativeBinomial { theta: None }),
            counts,
            1.0,
            (0.0, 1.0, 200),
            1.0,
        ),
        (
            Box::new(NegativeBinomial { theta: None }),
            Shape::PLAIN,
            1.0,
            (0.0, 1.0, 60),
            1.0,
        ),
        (
            binomial(Link::Probit),
            counts,
            32.0,
            (0.0, 1.0 / 32.0, 33),
            1.0,
        ),
        (
            binomial(Link::Cloglog),
            counts,
            32.0,
            (0.0, 1.0 / 32.0, 33),
            1.0,
        ),
        (Box::new(Gamma), SHAPE, 3.0, (0.005, 0.01, 4000), 0.01),
        (Box::new(LogGaussian), SHAPE, 3.0, (-10.0, 0.1, 200), 0.1),
        (
            Box::new(Student { df: None }),
            SHAPE,
            3.0,
            (-500.0, 0.1, 10_000),
            0.1,
        ),
    ];
    for (family, shape, weight, grid, width) in cases {
        let (total, squares) = moments(&*family, shape, weight, grid);
        assert_relative_eq!(total * width, 1.0, max_relative = 1e-7);
        assert_relative_eq!(squares * width, 1.0, max_relative = 1e-7);
    }
}
