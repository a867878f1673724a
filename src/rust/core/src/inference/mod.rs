//! Inference from a fit.

pub mod mixture;

pub mod turning;
