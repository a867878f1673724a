//! What the search under a family asks of a solver.

use super::{Laplace, Shape, Solved, Working};
use crate::error::Result;
use std::rc::Rc;

/// Variances with their likelihood.
#[derive(Clone)]
pub struct Point<P> {
    pub parameters: P,
    pub laplace: Rc<Laplace>,
    pub converged: bool,
}

/// Of a working model.
pub struct Maxima<P> {
    /// The best first, then any that the true likelihood might prefer.
    pub found: Vec<P>,
    /// The deviance that the best has gained on the start.
    pub gain: f64,
}

/// A solver of Gaussian models, whose rows keep their layout as their weights change.
pub trait Solver {
    /// The variances, relative to the dispersion.
    type Parameters: Clone;

    fn solve(&self, working: &Rc<Working>, at: &Self::Parameters) -> Result<Solved>;

    /// Roughly a maximum of the working model, with its effective degrees of freedom.
    fn approach(
        &self,
        working: &Rc<Working>,
        from: Option<&Self::Parameters>,
    ) -> Result<(Self::Parameters, f64)>;

    /// `None` if the model must be built again, which ends the search.
    fn maxima(
        &self,
        working: &Rc<Working>,
        from: &Self::Parameters,
    ) -> Result<Option<Maxima<Self::Parameters>>>;

    /// The nearest maximum of the Laplace likelihood for this `shape`, to a `tolerance` in deviance.
    fn climb(
        &self,
        from: (&Self::Parameters, Rc<Working>),
        shape: Shape,
        tolerance: f64,
    ) -> Result<Point<Self::Parameters>>;

    /// The same parameters with every estimated variance all but zero.
    fn smoothest(&self, working: &Rc<Working>, from: &Self::Parameters)
        -> Result<Self::Parameters>;

    /// The same variances, where they are estimated, relative to a dispersion `ratio` times as great.
    fn rescaled(&self, from: &Self::Parameters, _ratio: f64) -> Self::Parameters {
        from.clone()
    }

    /// The estimates of a model so like this one that no other maximum need be sought.
    fn inherited(&self, _: &Rc<Working>) -> Result<Option<Self::Parameters>> {
        Ok(None)
    }

    /// Whether the errors have a latent process, with a value for each row.
    fn has_process(&self) -> bool {
        false
    }

    /// Where a latent process competes with the family's own noise: parameters that give each about
    /// half, and the curves nothing. A search that has given it all to one cannot return.
    fn even_split(&self, _: &Rc<Working>) -> Result<Option<Self::Parameters>> {
        Ok(None)
    }

    /// The same point, exactly on any boundary that it has all but reached.
    fn snap(&self, point: Point<Self::Parameters>) -> Result<Point<Self::Parameters>>;

    /// Whether some smoothness is given as degrees of freedom, and so follows the weights.
    fn is_tied(&self) -> bool;

    /// The parameters with those degrees of freedom, and the greatest relative change.
    fn tie(
        &self,
        working: &Rc<Working>,
        from: &Self::Parameters,
    ) -> Result<(Self::Parameters, f64)>;
}
