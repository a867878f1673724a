//! The rows of the model in raw columns, and their compression. Only this stage depends on n.

pub mod adaptation;
pub mod chunk;
pub mod columns;
pub mod compress;
pub mod forms;
pub mod inequality;
pub mod layout;
mod products;
pub mod relation;
pub mod residual;
pub mod rows;
pub mod spec;
