//! A problem's `family`, for either solver, and what its fit adds to a Gaussian one.

use crate::fields::{unknown, Fields, Shape};
use crate::mixed_fit::r_fit;
use crate::mixed_input::read_design;
use crate::mixed_knots::{r_verdict, with_round};
use crate::output::{filled, r_reals};
use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::family::{
    Binomial, Data, Family, Fitted, Gamma, Link, LogGaussian, LogVariance, NegativeBinomial,
    Observations, Poisson, Student,
};
use mixspline_core::mixed::{fit_family_round, Round, Stage};
use mixspline_core::search::Dispersion;

const FAMILY: Shape = Shape::new(
    "family",
    &["family", "link", "theta", "df", "offset", "copies"],
);
const LINKS: [(&str, Link); 3] = [
    ("logit", Link::Logit),
    ("probit", Link::Probit),
    ("cloglog", Link::Cloglog),
];

/// A working model gives its `dispersion` if that is known.
pub fn read_dispersion(problem: &Fields) -> Result<Dispersion> {
    let known = problem.optional("dispersion", Fields::real)?;
    Ok(known.map_or(Dispersion::Profiled, Dispersion::Known))
}

fn read_family(fields: &Fields) -> Result<Box<dyn Family>> {
    let name = fields.text("family")?;
    let quasi = name.starts_with("quasi");
    Ok(match name {
        "poisson" | "quasipoisson" => Box::new(Poisson { quasi }),
        "binomial" | "quasibinomial" => Box::new(Binomial {
            link: fields.choice("link", &LINKS)?,
            quasi,
        }),
        "negative_binomial" => Box::new(NegativeBinomial {
            theta: fields.optional("theta", Fields::real)?,
        }),
        "student_t" => Box::new(Student {
            df: fields.optional("df", Fields::real)?,
        }),
        "Gamma" => Box::new(Gamma),
        "gaussian" => Box::new(LogGaussian),
        "log_variance" => Box::new(LogVariance),
        other => return Err(unknown(other)),
    })
}

pub fn with_observations<T>(
    problem: &Fields,
    body: impl FnOnce(&Observations) -> Result<T>,
) -> Result<T> {
    let fields = Fields::new(problem.element("family")?, &FAMILY)?;
    let data = Data {
        y: problem.reals("y")?,
        weights: problem.optional("weights", Fields::reals)?,
        offset: fields.optional("offset", Fields::reals)?,
        copies: fields.optional("copies", Fields::reals)?,
    };
    body(&Observations::new(&*read_family(&fields)?, data)?)
}

/// Adds the `working` model, which a problem can take in place of its family, and the `tail`.
pub fn with_family<P>(fit: List, found: &Fitted<P>) -> List {
    let working = list!(
        y = r_reals(&found.working.response),
        weights = r_reals(&found.working.weights),
        dispersion = match found.dispersion {
            Dispersion::Known(known) => known.into(),
            Dispersion::Profiled => Robj::from(()),
        }
    );
    let added = [
        ("working", working.into()),
        ("tail", found.shape.tail.into()),
        ("converged", found.converged.into()),
    ];
    let kept = fit.iter().filter(|element| element.0 != "converged");
    List::from_pairs(kept.chain(added).collect::<Vec<(&str, Robj)>>())
}

/// One `round` of the mixed solver, or the fit on the knots that are given.
pub fn fit_mixed(problem: &Fields, round: Option<&Robj>) -> Result<List> {
    with_observations(problem, |observations| {
        let mut design = read_design(problem)?;
        design.spec.weights = Some(&observations.start.0.weights);
        let fit = |round: &Round| {
            let fill = |out: &mut [f64]| fit_family_round(&design, observations, round, out);
            let (fitted, outcome) = filled(design.spec.frame.nrows, fill)?;
            Ok(outcome.map_or_else(r_verdict, |(fit, found)| {
                with_family(r_fit(&fit, fitted), &found)
            }))
        };
        match round {
            Some(round) => with_round(&design.spec, round, fit),
            None => fit(&Round::new(&design.spec, Vec::new(), (None, Stage::Open))?),
        }
    })
}
