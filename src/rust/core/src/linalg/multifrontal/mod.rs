//! The multifrontal factor `R` of a sparse matrix `A`, with `R'R = A'A`.
//!
//! [`Structure`] is the symbolic phase, [`Triangular`] the numeric one. Orthogonal steps keep the
//! digits that a Cholesky factor of `B'B + lambda S` can lose; where it loses none, that is quicker.

mod cholesky;
mod front;
mod gram;
mod inverse;
mod merging;
mod ordering;
mod reach;
mod root;
mod structure;
mod triangular;

pub use cholesky::assemble;
pub use front::Accumulator;
pub use gram::Gram;
pub use ordering::{Cliques, Nodes};
pub use reach::Reach;
pub use root::SquareRoot;
pub use structure::{too_large, Front, Structure, MAX_ENTRIES};
pub use triangular::Triangular;
