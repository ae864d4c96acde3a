//! `phenosql._native`, the extension module behind the Python package in `python/phenosql`.
//!
//! Tables cross in both directions through the Arrow C stream interface, so it depends on no version of PyArrow.

mod errors;
mod export;
mod import;
mod session;
mod values;

use std::ffi::OsString;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `phenosql` command, and returns its exit code.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| phenosql::cli::main(arguments, None))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::errors::{DataError, Error, ResourceError, ScriptError};
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::session::{Answer, Session};
}
