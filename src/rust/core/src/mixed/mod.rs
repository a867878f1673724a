//! The sparse mixed-model solver.
//!
//! ```text
//! y = X beta + Z Lambda u + e,    var(D u) = sigma^2 I,    var(e) = sigma^2 R.
//! ```
//!
//! `D` stacks the roots of the penalties, and `Lambda` holds the relative standard deviations
//! (`1 / sqrt(lambda)` for a curve), so a zero variance is an ordinary value. The data pass
//! through these stages, and only the first three depend on n:
//!
//! `spec` -> `design` (raw columns) -> `rows`, `layout` -> `compress` -> `fixed`, `model` ->
//! `equations` (one QR for each value of the parameters) -> `derivatives` -> `newton`, `search` ->
//! `fit`, `coefficients`, `posterior`, `simulate`. `many` and `spectral` share this work among responses.

mod bootstrap;
mod chunk;
mod coefficients;
mod components;
mod compress;
mod derivatives;
mod design;
mod equations;
mod fit;
mod fixed;
mod forms;
mod information;
mod kenward_roger;
mod layout;
mod many;
mod mixture;
mod model;
mod newton;
mod posterior;
mod ratio;
mod ratio_spectrum;
mod residual;
mod residual_information;
mod rows;
mod scan;
mod search;
mod simulate;
mod spec;
mod spectral;
mod traces;

pub use bootstrap::{Bootstrap, Replicates};
pub use design::Design;
pub use equations::{Equations, Evaluation, Parameters};
pub use fit::{fit, Fit};
pub use kenward_roger::KenwardRoger;
pub use layout::Layout;
pub use many::{fit_many, posterior_many};
pub use model::Model;
pub use posterior::Query;
pub use ratio::simulate_ratio;
pub use rows::{Moving, Piece, Rows};
pub use search::Method;
pub use spec::{Autoregression, CurveTerm, FixedColumn, Frame, Smoothness, Spec, Symbol, Term};
