//! The test that a mean has its shapes, by what they add to the penalised sum of squares.
//!
//! The effects that have them form a convex cone. So no true mean gives greater statistics than one
//! at its tip, where every condition binds, and the null distribution is
//! drawn there. The test is conservative for a mean that rises or bends clearly in places.

use crate::error::Result;
use crate::mixed::design::inequality::Inequality;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::face::Projector;
use crate::mixed::model::conditions::Conditions;
use crate::numeric::random::Replication;

/// For a model that is not held to the `inequalities`: the statistic over sigma^2, and its draws.
pub fn shape_statistics(
    at: &Evaluation,
    inequalities: &[Inequality],
    replication: Replication,
) -> Result<(f64, Vec<f64>)> {
    let conditions = Conditions::new(at.model, inequalities)?;
    let mut projector = Projector::new(at, &conditions);
    let mut statistic = |solution: &[f64]| {
        let found = projector.project(solution)?;
        Ok(found.map_or(0.0, |found| found.1.cost() / at.variance()))
    };
    let (observed, sd) = (statistic(&at.solve())?, at.variance().sqrt());
    let draws = replication.in_turn(|generator| {
        let error = at.drawn_error(generator);
        statistic(&error.iter().map(|error| sd * error).collect::<Vec<_>>())
    })?;
    Ok((observed, draws))
}
