//! The parameters that several `chrono_*` functions share.

use phenosql_kernels::chrono::Rule;

use crate::engine::{Kind, Parameter, Value};
use crate::relations::events::EVENTS;

/// The observations, which are events whose code may be null to mark a visit at which nothing was observed.
pub const OBS: Parameter = Parameter::required("obs", Kind::Relation(&EVENTS));

/// The number of groups, or a list of numbers to try.
pub const K: Parameter = crate::relations::model::K.or_list();
const PRIOR_STRENGTH: Kind = Kind::Number(1e-6, 1e6);
/// The optional parameters of a fit.
pub const FIT_OPTIONS: [Parameter; 12] = [
    Parameter::with_default("variant", Kind::Choice(&["bayesian", "simple"]), Value::Choice("bayesian")),
    Parameter::optional("visit", Kind::Span),
    Parameter::with_default("max_codes", Kind::Integer(1, 100_000), Value::Integer(500)),
    Parameter::optional("starts", Kind::Integer(1, 10_000)),
    Parameter::optional("sweeps", Kind::Integer(1, 1_000_000)),
    Parameter::SEED,
    Parameter::optional("alpha", PRIOR_STRENGTH),
    Parameter::optional("beta", PRIOR_STRENGTH),
    Parameter::optional("gamma", PRIOR_STRENGTH),
    Parameter::optional("delta", Kind::Scale),
    Parameter::optional("eta", PRIOR_STRENGTH),
    Parameter::with_default("timing", Kind::Flag, Value::Flag(true)),
];

/// Chooses how a model's counts are turned into the probability of a code at the next visit.
pub const RULE: Parameter =
    Parameter::with_default("rule", Kind::Choice(&["calibrated", "product"]), Value::Choice("calibrated"));

/// Parses a value of [`RULE`].
pub fn parse_rule(name: &str) -> Rule {
    match name {
        "calibrated" => Rule::Calibrated,
        "product" => Rule::Product,
        other => unreachable!("'{other}' passed for a rule"),
    }
}
