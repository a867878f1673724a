//! Linear systems `dx = M x dt + b dW`: their transitions, and what can be seen of them.

mod exponential;
mod flow;
pub mod observability;
mod operator;
mod propagator;
mod step;
mod system;
mod varying;

pub use flow::{transition, Flow, Transition};
pub use operator::{Operator, Process};
pub use propagator::Propagator;
pub use step::Step;
pub use system::{MatrixFunction, System};

pub const MAX_STATES: usize = 16;
