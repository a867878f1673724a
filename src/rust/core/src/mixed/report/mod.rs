//! What users read from a fit: estimates, predictions and simulated responses.

pub mod coefficients;
mod coordinates;
pub mod errors;
pub mod family;
pub mod fit;
pub mod mixture;
pub mod posterior;
pub mod residuals;
pub mod scores;
mod selection;
pub mod shaped;
pub mod shapes;
pub mod simulate;
pub mod terms;
mod uncertainty;
