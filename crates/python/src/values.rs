//! Converts the parameters of `Session.sql` into the values of SQL's `$name` variables.

use phenosql::Variable;
use pyo3::prelude::*;

/// Converts the `(kind, value)` pair that `encode_parameter` in `_values.py` returns.
pub fn variable(pair: &Bound<PyAny>) -> PyResult<Variable> {
    let (kind, value): (String, Bound<PyAny>) = pair.extract()?;
    Ok(match kind.as_str() {
        "null" => Variable::Null,
        "spelled" => Variable::Spelled(value.extract()?),
        "text" => Variable::Text(value.extract()?),
        "list" => Variable::List(value.try_iter()?.map(|item| variable(&item?)).collect::<PyResult<_>>()?),
        _ => Variable::Typed(kind, value.extract()?),
    })
}
