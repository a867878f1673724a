//! Tests of fixed effects and of variances.

pub mod bootstrap;
pub mod information;
pub mod kenward_roger;
pub mod profile;
mod quantity;
pub mod ratio;
pub mod ratio_spectrum;
pub mod residual_information;
mod shape_information;
pub mod shaped;
pub mod strata;
