//! The sparse mixed-model solver.
//!
//! ```text
//! y = X beta + Z Lambda u + e,    var(D u) = sigma^2 I,    var(e) = sigma^2 R.
//! ```
//!
//! `D` stacks the roots of the penalties, and `Lambda` holds the relative standard deviations
//! (`1 / sqrt(lambda)` for a curve), so a zero variance is an ordinary value. The data pass
//! through these stages, and each uses only those before it:
//!
//! `design` (rows, and their compression) -> `model` (columns and priors) -> `likelihood` (one
//! factor for each value of the parameters) -> `optimise` -> `knots` -> `report` -> `hypothesis`,
//! `many`.

mod design;

mod model;

mod likelihood;

mod optimise;

mod knots;

mod report;

mod hypothesis;

mod many;

pub use design::adaptation::Adaptation;
pub use design::columns::Design;
pub use design::inequality::Inequality;
pub use design::layout::Layout;
pub use design::relation::{Process, Relation, Relationship};
pub use design::residual::{Autoregression, Residual, Strata, Whitening};
pub use design::rows::{Moving, Piece, Rows};
pub use design::spec::{
    CurveTerm, FixedColumn, Frame, Smoothness, Spec, SurfaceTerm, Symbol, Term,
};
pub use hypothesis::bootstrap::{Bootstrap, Replicates};
pub use hypothesis::kenward_roger::{conditioned_estimates, kenward_roger, KenwardRoger};
pub use hypothesis::profile::{profile_limits, Observed};
pub use hypothesis::ratio::{simulate_ratio, KNOWN_DISPERSION};
pub use hypothesis::ratio_spectrum::spectrum;
pub use hypothesis::shaped::shape_statistics;
pub use hypothesis::strata::{error_strata, fixed_adjustment, Adjustment, ErrorStrata};
pub use knots::{unresolved_detail, OpenCurve, Round, Stage, Verdict};
pub use likelihood::evaluation::Evaluation;
pub use likelihood::Likelihood;
pub use many::{fit_many, posterior_many};
pub use model::parameters::Parameters;
pub use model::Model;
pub use optimise::Method;
pub use report::coefficients;
pub use report::errors::{leverages, NoisyProcess};
pub use report::family::fit_family_round;
pub use report::fit::{fit, fit_round, MixedFit};
pub use report::mixture::mixture;
pub use report::posterior::{self, Query};
pub use report::residuals::{term_values, whitened_fit, whitened_variable};
pub use report::scores::variance_scores;
pub use report::shaped::{interval_shares, obeys};
pub use report::simulate::simulate;
pub use report::terms::{prediction_errors, term_correction};

#[cfg(test)]
mod tests;
