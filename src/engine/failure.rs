//! The errors of a function. They become DataFusion's errors, with the function's name, when they leave the engine.

use std::any::Any;
use std::error::Error;
use std::io;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

#[derive(Debug)]
pub enum Failure {
    /// The function refuses its arguments or its input. This counts as a bad script in planning, and as bad data later.
    Invalid(String),
    /// A file is at fault. This counts as bad data even if it is found in planning.
    BadData(String),
    OutOfMemory(String),
    /// An error from an input or from DataFusion, which is passed on as it is.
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
    /// The error to report if `function` failed while the query was planned.
    pub fn in_planning(self, function: &str) -> DataFusionError {
        self.with_name(function, DataFusionError::Plan)
    }

    /// The error to report if `function` failed while the query ran.
    pub fn in_execution(self, function: &str) -> DataFusionError {
        self.with_name(function, DataFusionError::Execution)
    }

    fn with_name(self, function: &str, invalid_as: fn(String) -> DataFusionError) -> DataFusionError {
        match self {
            Self::Invalid(message) => invalid_as(format!("{function}: {message}")),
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

/// The innermost I/O error among `error` and its causes. Libraries wrap the operating system's error in others, some of
/// which are I/O errors of no particular kind.
pub fn io_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a io::Error> {
    let causes = std::iter::successors(Some(error), |&cause| match cause.downcast_ref::<io::Error>() {
        // An I/O error's `source` skips the error that it wraps.
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as &(dyn Error + 'static)),
        None => cause.source(),
    });
    causes.filter_map(|cause| cause.downcast_ref()).last()
}

/// The message for a panic that no file is to blame for.
pub const OUR_FAULT: &str = "this is a fault in phenosql; please report it";
/// The message for a panic that is traced to a file, as `damaged_files` explains.
pub const DAMAGED_FILE: &str = "a Parquet file seems to be damaged";

/// The error for a panic that no file is to blame for.
pub fn our_fault(panic_message: &str) -> DataFusionError {
    DataFusionError::External(format!("{OUR_FAULT}: {panic_message}").into())
}

pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()
}

#[test]
fn the_io_cause_is_found_through_wrappers_and_never_from_text() {
    let wrapped = io::Error::other(io::Error::from(io::ErrorKind::StorageFull));
    let error = DataFusionError::from(ArrowError::from(wrapped)).context("while writing");
    assert_eq!(io_cause(&error).map(io::Error::kind), Some(io::ErrorKind::StorageFull));
    assert!(io_cause(&DataFusionError::Execution("No space left on device (os error 28)".into())).is_none());
}
