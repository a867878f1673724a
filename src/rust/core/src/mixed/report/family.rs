//! From a design and the observations of a family to estimates.

use super::fit::{report, MixedFit};
use crate::error::{Error, Result};
use crate::family::{estimate, Fitted, Observations};
use crate::mixed::design::columns::Design;
use crate::mixed::knots::{Round, Verdict};
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::Model;
use crate::mixed::optimise::family::FamilySolver;
use crate::mixed::optimise::Estimates;

pub type FamilyFit = (MixedFit, Fitted<Parameters>);

/// As `fit_round`, with the linear predictor less any offset for the fitted values. The design must
/// have the weights of the observations' start.
pub fn fit_family_round(
    design: &Design,
    observations: &Observations,
    round: &Round,
    fitted: &mut [f64],
) -> Result<std::result::Result<FamilyFit, Verdict>> {
    let mut orthogonal = false;
    loop {
        let model = Model::confined(design, &observations.start.0.response, orthogonal, None)?;
        let solver = FamilySolver::new(&model, observations, round);
        let Some(found) = estimate(observations, &solver)? else {
            let lost = Error::Numerical("The search for the variances found no maximum.".into());
            return round.early_verdict().map(Err).ok_or(lost);
        };
        let likelihood = solver.models.likelihood(&found.working, found.dispersion)?;
        let at = likelihood.evaluate(likelihood.with_own_limits(&found.parameters))?;
        if let Some(verdict) = round.verdict(&at)? {
            return Ok(Err(verdict));
        }
        let inflation = found.shape.dispersion / at.sigma().powi(2);
        let estimates = Estimates {
            at,
            converged: found.converged,
            exact: false,
        };
        let (mut fit, accurate) = report(&likelihood, estimates, fitted)?;
        if accurate || std::mem::replace(&mut orthogonal, true) {
            fit.log_likelihood = found.log_likelihood;
            fit.inflate(inflation);
            return Ok(Ok((fit, found)));
        }
    }
}

impl MixedFit {
    /// Multiplies every variance, since the family's dispersion is not quite its working model's.
    fn inflate(&mut self, ratio: f64) {
        self.sigma *= ratio.sqrt();
        self.terms
            .iter_mut()
            .for_each(|term| term.covariance *= ratio);
        let variances = self.terms.iter_mut().flat_map(|term| &mut term.variances);
        for (variance, error) in variances.chain(&mut self.residual_variances) {
            (*variance, *error) = (*variance * ratio, *error * ratio);
        }
    }
}
