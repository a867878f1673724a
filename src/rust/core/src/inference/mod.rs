//! Inference from a fit.

pub mod turning;
