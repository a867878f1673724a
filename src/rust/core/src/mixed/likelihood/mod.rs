//! The restricted likelihood and its derivatives, at given parameters.

pub mod derivatives;
pub mod equations;
pub mod traces;
