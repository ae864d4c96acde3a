//! What `phenosql-cluster` needs, to take a plan apart and run it elsewhere.

use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

pub use crate::dialect::{Keyless, reading, shared_tables};
pub use crate::engine::{Function, Recipe};
pub use crate::relations::coverage::FEWEST_TO_REFUSE;
pub use crate::sources::Current;
use crate::{engine, functions};

/// One of SQL's, or a step of a fit in parts.
pub fn function(name: &str) -> Result<&'static Function> {
    let mut all = functions::ALL.tables.iter().chain(&functions::FIT_IN_PARTS).copied();
    all.find(|own| own.name == name).ok_or_else(|| plan_datafusion_err!("this build has no function {name}"))
}

pub fn notify(context: &SessionContext, source: &str, message: &str) {
    engine::Notices::of(&context.copied_config()).tell(source, message);
}
