//! Multifrontal sparse QR: the only factorisation that the mixed solver uses.
//!
//! [`Structure`] is the symbolic phase, [`Triangular`] the numeric one. Orthogonal steps keep the
//! digits that a Cholesky factor of `B'B + lambda S` would lose.

mod front;
mod gram;
mod inverse;
mod structure;
mod triangular;

pub use front::Accumulator;
pub use gram::Gram;
pub use structure::{too_large, Cliques, Front, Structure, MAX_ENTRIES};
pub use triangular::Triangular;
