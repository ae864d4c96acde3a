//! The `chrono_*` functions, which fit and apply the chronological model.
//!
//! The model is a mixture: it sorts patients into groups, each with its own chances of showing a code at a visit, of
//! one code following another, and of a code recurring after some time. It can then predict a patient's next visit.
//!
//! [`training`] reads the arguments and the input of a fit, and [`model`] stores and loads the result.
//! [`parameters`] and [`forecast`] hold what several functions share, and the other modules declare the functions. The
//! mathematics is in [`phenosql_kernels::chrono`].

mod cross_validate;
mod describe;
mod due;
mod fit;
mod forecast;
mod model;
mod parameters;
mod predict;
mod training;

pub use cross_validate::CROSS_VALIDATE;
pub use describe::{TRANSITIONS, TRENDS};
pub use due::DUE;
pub use fit::{ASSIGN, CLUSTER, FIT};
pub use predict::{BACKTEST, PREDICT};
