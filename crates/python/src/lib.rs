//! `phenosql._native`. Tables cross as Arrow IPC, one batch at a time, so it depends on no version of PyArrow.

mod session;
mod values;

use std::ffi::OsString;

use phenosql::{Fault, Status};
use pyo3::create_exception;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

create_exception!(phenosql, Error, PyException, "A statement failed.");
create_exception!(phenosql, ScriptError, Error, "The SQL is at fault.");
create_exception!(phenosql, DataError, Error, "The data is at fault.");
create_exception!(phenosql, ResourceError, Error, "Memory or disk ran out.");

fn raised(fault: impl Into<Fault>) -> PyErr {
    let Fault { status, message } = fault.into();
    match status {
        Status::BadScript => ScriptError::new_err(message),
        Status::BadData => DataError::new_err(message),
        Status::OutOfResources => ResourceError::new_err(message),
        _ => Error::new_err(message),
    }
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| phenosql::cli::main(arguments, None))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::session::{Answer, Session};
    #[pymodule_export]
    use super::{DataError, Error, ResourceError, ScriptError, main};
}
