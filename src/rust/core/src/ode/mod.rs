//! Linear systems `dx = M x dt + b dW`: their transitions, and what can be seen of them.

mod flow;
mod propagator;
pub mod structure;
mod system;
mod varying;

pub use flow::{transition, Flow, Transition};
pub use propagator::Propagator;
pub use system::{Dynamics, MatrixFunction};
