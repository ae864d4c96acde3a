//! The one way in for SQL text. The command, Python, the cluster and Rust programs all run it through a [`Session`].

pub(crate) mod diagnosis;
mod fault;
mod runner;
pub(crate) mod script;
mod statement;
mod tables;
pub(crate) mod variables;
mod workers;

pub use fault::{Fault, Status};
pub use runner::{Answer, Rewriter, Session, resources};
pub use variables::Variable;
pub use workers::{STACK_BYTES, Stopper, Work, Workers};
