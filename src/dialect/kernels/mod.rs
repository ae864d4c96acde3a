//! Functions that rewritten expressions call. Users never name them.
//!
//! None coerces its arguments: whoever builds a call converts them first.

mod calendar;
mod casts;
mod checked;
mod floats;
mod intervals;
mod kernel;
mod lists;
mod sliding;
mod strptime;
mod text;
mod zones;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;

pub use calendar::{DATE_DIFF, TRUNCATE};
pub use casts::{AS_DOUBLE, CAST, cast_array, lenient_cast, null_of, strict_cast};
pub use checked::{ADD, DIVIDE, MULTIPLY, REQUIRE, SUBTRACT};
pub use floats::{FLOAT_RANK, RANKED_FLOAT};
pub use intervals::{INTERVAL, INTERVAL_SECONDS, LENGTH, SCALE_INTERVAL};
pub use kernel::Kernel;
pub use lists::INTERPOLATE;
pub use sliding::{all as all_sliding, sliding};
pub use text::{LIKE_PATTERN, SIMILAR_PATTERN};
pub use zones::{INSTANT, LOCAL_TIME};

const ALL: &[&Kernel] = &[
    &calendar::AGE,
    &DATE_DIFF,
    &TRUNCATE,
    &AS_DOUBLE,
    &CAST,
    &casts::TRY_CAST,
    &FLOAT_RANK,
    &RANKED_FLOAT,
    &INTERPOLATE,
    &INSTANT,
    &LOCAL_TIME,
    &strptime::STRPTIME,
    &ADD,
    &SUBTRACT,
    &MULTIPLY,
    &DIVIDE,
    &REQUIRE,
    &INTERVAL_SECONDS,
    &SCALE_INTERVAL,
    &lists::MODE,
    &lists::QUANTILE,
    &LIKE_PATTERN,
    &SIMILAR_PATTERN,
    &text::REGEXP_EXTRACT,
];

/// Lists every kernel. They are registered so that a plan which calls them can be sent to a cluster.
pub fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    ALL.iter().map(|&&kernel| Arc::new(ScalarUDF::from(kernel)))
}
