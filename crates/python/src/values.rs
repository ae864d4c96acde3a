//! Python's values as `$name`.

use phenosql::Variable;
use pyo3::prelude::*;

/// From the pair of a kind and a value that `_values.py` makes.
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
