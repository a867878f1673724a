//! Curves as a basis, a penalty on it, and their split into fixed and random parts.

pub mod basis;
pub mod curve;
pub mod detail;
pub mod penalty;
