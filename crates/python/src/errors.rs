//! The package's exceptions, which match the command's exit codes.

use phenosql::{Fault, Status};
use pyo3::create_exception;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

create_exception!(phenosql, Error, PyException, "A statement failed.");
create_exception!(phenosql, ScriptError, Error, "The SQL is at fault.");
create_exception!(phenosql, DataError, Error, "The data is at fault.");
create_exception!(phenosql, ResourceError, Error, "Memory or disk ran out.");

pub fn to_exception(fault: impl Into<Fault>) -> PyErr {
    let Fault { status, message } = fault.into();
    match status {
        Status::BadScript => ScriptError::new_err(message),
        Status::BadData => DataError::new_err(message),
        Status::OutOfResources => ResourceError::new_err(message),
        Status::Failed | Status::Interrupted | Status::Terminated => Error::new_err(message),
    }
}
