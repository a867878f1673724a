//! The parameters at which the likelihood is greatest.

pub mod newton;
pub mod restarts;
pub mod scan;
