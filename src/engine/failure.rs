//! Errors, before they are given the name of the function that met them.

use std::any::Any;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

#[derive(Debug)]
pub enum Failure {
    /// The function's own complaint.
    Invalid(String),
    /// A fault in a file, even if it is found while planning.
    BadData(String),
    OutOfMemory(String),
    /// From an input or from DataFusion, and passed on as it is.
    Upstream(DataFusionError),
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Returns a [`Failure::Invalid`].
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::engine::Failure::Invalid(format!($($message)*)))
    };
}
pub(crate) use fail;

impl Failure {
    pub fn in_planning(self, function: &str) -> DataFusionError {
        self.named(function, DataFusionError::Plan)
    }

    pub fn in_execution(self, function: &str) -> DataFusionError {
        self.named(function, DataFusionError::Execution)
    }

    fn named(self, function: &str, phase: fn(String) -> DataFusionError) -> DataFusionError {
        match self {
            Self::Invalid(message) => phase(format!("{function}: {message}")),
            Self::BadData(message) => DataFusionError::Execution(format!("{function}: {message}")),
            Self::OutOfMemory(message) => DataFusionError::ResourcesExhausted(format!("{function}: {message}")),
            Self::Upstream(error) => error,
        }
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        Self::Upstream(error)
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<phenosql_kernels::Error> for Failure {
    fn from(error: phenosql_kernels::Error) -> Self {
        match error {
            phenosql_kernels::Error::OutOfMemory(message) => Self::OutOfMemory(message),
            other => Self::Invalid(other.to_string()),
        }
    }
}

pub const OUR_FAULT: &str = "this is a fault in phenosql; please report it";
/// The Parquet library trusts the lengths in a file, and panics on some that are wrong.
pub const DAMAGED_FILE: &str = "a Parquet file seems to be damaged";

pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()
}
