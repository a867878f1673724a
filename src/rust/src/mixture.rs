//! Mixtures over smoothing parameters, for every solver.

use crate::fields::{Fields, Shape};
use crate::host::respond;
use crate::output::filled;
use extendr_api::prelude::*;
use extendr_api::AsTypedSlice;
use mixspline_core::error::{Error, Result};
use mixspline_core::search::add_member;
use mixspline_core::smoother::Spread;

const MIXTURE: Shape = Shape::new("mixture", &["weights", "means", "spreads", "centre"]);

pub fn read_spread(query: &Fields) -> Result<Spread> {
    let kinds = [
        ("none", Spread::None),
        ("variance", Spread::Variance),
        ("covariance", Spread::Covariance),
    ];
    query.choice("spread", &kinds)
}

pub fn r_lambdas(nodes: Vec<(f64, f64)>) -> List {
    let (lambdas, weights): (Vec<f64>, Vec<f64>) = nodes.into_iter().unzip();
    list!(lambdas = lambdas, weights = weights)
}

/// The mean squared error about `centre`. The `spreads` are all variances or all covariances.
#[extendr]
fn rust_mixture_spread(mixture: Robj) -> Robj {
    respond(|| {
        let mixture = Fields::new(&mixture, &MIXTURE)?;
        let (weights, centre) = (mixture.reals("weights")?, mixture.reals("centre")?);
        let means = mixture.each::<f64>("means", |value| value.as_typed_slice())?;
        let spreads = mixture.each::<f64>("spreads", |value| value.as_typed_slice())?;
        let size = spreads.first().map_or(0, |spread| spread.len());
        if [means.len(), spreads.len()] != [weights.len(); 2]
            || means.iter().any(|mean| mean.len() != centre.len())
            || spreads.iter().any(|spread| spread.len() != size)
        {
            return Err(Error::input("The members of this mixture differ in size."));
        }
        let (total, ()) = filled(size, |total| {
            for ((&weight, mean), spread) in weights.iter().zip(means).zip(spreads) {
                add_member(total, centre, weight, (mean, spread));
            }
            Ok(())
        })?;
        Ok(total)
    })
}

extendr_module! {
    mod mixture;
    fn rust_mixture_spread;
}
