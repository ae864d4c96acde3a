//! Temporal studies of health records in SQL, as an extension of Apache DataFusion.
//!
//! A [`Session`] runs the same SQL as the `phenosql` command. To work with a DataFusion context instead, [`session()`]
//! builds a ready one, and [`register`] adds the functions to your own.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), phenosql::Fault> {
//! let graphs = phenosql::Session::new().sql("SELECT * FROM temporal_graph(simulate_ehr(10), 30, 90)").await?;
//! assert!(graphs.count().await? > 0);
//! # Ok(())
//! # }
//! ```

#[doc(hidden)]
pub mod cli;
mod context;
mod dialect;
mod engine;
mod functions;
#[doc(hidden)]
pub mod portable;
mod relations;
mod report;
mod session;
mod sources;
mod spreadsheet;
mod storage;

pub use context::{on_notice, register, register_functions, session, session_with};
pub use datafusion;
pub use session::{Answer, Fault, Session, Status, Variable, resources};
#[doc(hidden)]
pub use session::{Rewriter, STACK_BYTES, Stopper, Work, Workers};
