//! The entry points of the hypothesis tests.

use crate::fields::{r_matrix, Fields};
use crate::host::respond;
use crate::mixed_spec::{read_design, with_estimates};
use extendr_api::prelude::*;

#[extendr]
fn rust_kenward_roger(problem: Robj) -> Robj {
    respond(|| {
        let problem = Fields::new(&problem)?;
        with_estimates(&problem, &read_design(&problem)?, None, |equations, at| {
            let parts = equations.kenward_roger(at)?;
            Ok(list!(
                estimates = parts.estimates,
                covariance = r_matrix(&parts.covariance),
                adjusted = r_matrix(&parts.adjusted),
                slopes = List::from_values(parts.slopes.iter().map(r_matrix)),
                to_reported = r_matrix(&parts.to_reported)
            ))
        })
    })
}

extendr_module! {
    mod hypothesis;
    fn rust_kenward_roger;
}
