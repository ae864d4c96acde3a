//! What `phenosql-cluster` needs in order to take a plan apart and run it elsewhere.
//!
//! Everything that the cluster must know about a particular function or argument is answered here.

use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

pub use crate::dialect::{Keyless, reading, shared_tables};
use crate::engine::{Basis, Notices};
pub use crate::engine::{Function, Recipe};
use crate::functions;
pub use crate::functions::FitInParts;
pub use crate::relations::coverage::FEWEST_TO_REFUSE;
pub use crate::sources::Current;

/// Looks up a table function of SQL, or a step of a [`FitInParts`].
pub fn function(name: &str) -> Result<&'static Function> {
    let mut known = functions::ALL.tables.iter().chain(FitInParts::steps()).copied();
    known
        .find(|function| function.name == name)
        .ok_or_else(|| plan_datafusion_err!("this build has no function {name}"))
}

/// Whether the call's output is many times the size of its input, so that it should be made where it is used.
pub fn expands_input(call: &Recipe) -> bool {
    functions::EXPANDING.iter().any(|function| function.name == call.function.name)
}

/// Returns the position among the call's inputs of its list of patients, if the call checks their records against a
/// model. Such a call refuses an input that has nothing for them, unless they are fewer than [`FEWEST_TO_REFUSE`].
pub fn checked_patient_list(call: &Recipe) -> Option<usize> {
    let list = match call.function.basis {
        Basis::PatientAndModel | Basis::PatientAndPopulation => call.function.patient_list()?,
        Basis::Patient | Basis::Everyone => return None,
    };
    call.relations.iter().position(|name| name == list)
}

/// Passes a notice from `source` to the session's listener.
pub fn notify(context: &SessionContext, source: &str, message: &str) {
    Notices::of(&context.copied_config()).tell(source, message);
}
