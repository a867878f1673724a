//! Curves as a basis, a penalty on it, its knots, and their split into fixed and random parts.

pub mod basis;
pub mod curve;
pub mod knots;
pub mod penalty;
pub mod positivity;
pub mod surface;
