//! Linear systems `dx = M x dt + b dW`: their transitions, and what can be seen of them.

mod flow;

pub use flow::{transition, Flow, Transition};
