//! The arguments that `risk_fit` and `cross_validate` share.

use phenosql_kernels::records::Scale;
use phenosql_kernels::risk::{Fit, Grid, Method, Settings};

use super::input::{self, Cut};
use crate::engine::{Arguments, Column, Duration, Job, Kind, Others, Parameter, Result, Shape, Value, fail};
use crate::functions::signature::fit::{self as signature, STRENGTH};
use crate::functions::temporal_graph::{TIES, ties};
use crate::functions::{classifier, motif, pattern};
use crate::relations::clock::Clock;
use crate::relations::columns::{INDEX_TIME_OF_LABELS, LABEL, PATIENT_ID, SAMPLE_WEIGHT, WHOLE};
use crate::relations::events;
use crate::relations::features::FEATURES;
use crate::relations::model::K;
use crate::relations::window::{GAP, INCLUSIVE, Window};

const LABELS: Shape = Shape {
    columns: &[PATIENT_ID, INDEX_TIME_OF_LABELS, LABEL, SAMPLE_WEIGHT, Column::required("fold", &WHOLE).optional()],
    others: Others::Ignored,
};
pub const LABELS_PARAMETER: Parameter = Parameter::required("labels", Kind::Relation(&LABELS));
pub const METHOD: Parameter = Parameter::required("method", Kind::Choice(&Method::NAMES));
pub const COVARIATES: Parameter = Parameter::optional("covariates", Kind::Relation(&FEATURES));
pub const OPTIONS: [Parameter; 27] = Parameter::join(&[
    &[
        Parameter::optional("r", Kind::Scale).or_list(),
        Parameter::optional("delta", Kind::Span),
        Parameter::with_default("k", K.kind, Value::Integer(20)).or_list(),
        Parameter::with_default("lambda", STRENGTH, Value::Number(0.1)).or_list(),
        COVARIATES,
        Parameter::optional("length", Kind::Reach),
        GAP,
        Parameter { default: None, ..INCLUSIVE },
        Parameter::with_default("inner_folds", Kind::Integer(2, 100), Value::Integer(3)),
        Parameter::with_default("tune_samples", Kind::Integer(20, i64::MAX), Value::Integer(20_000)),
        TIES,
        Parameter::optional("min_support", Kind::Support),
        Parameter::with_default("width", motif::WIDTH, Value::Integer(12)),
        Parameter::optional("bin", Kind::Scale),
        Parameter { default: Some(Value::Choice("logistic")), ..classifier::LOSS },
        classifier::C,
        classifier::L1_RATIO,
    ],
    &pattern::OPTIONS,
    &signature::OPTIONS,
]);

pub struct Plan {
    pub cut: Cut,
    /// One for each method.
    pub settings: Vec<Settings>,
    pub grid: Grid,
}

impl Plan {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let clock = events::clock(arguments.schema("events"))?;
        input::check_keys(arguments, "labels")?;

        let methods: Vec<_> = arguments.all("method").into_iter().filter_map(Method::named).collect();
        let uses_graphs = methods.iter().any(|method| method.uses_graphs());
        let rs = durations(arguments, clock, "r", 30.0, uses_graphs)?;
        let needs_bin = methods.contains(&Method::Motifs) && !arguments.has("bin");
        let delta = durations(arguments, clock, "delta", 90.0, uses_graphs || needs_bin)?[0];
        // Unless told otherwise, a motif reaches as far as an edge does.
        let usual_bin = Duration::Number(if needs_bin { delta / arguments.count("width") as f64 } else { 1.0 });
        let settings = Settings {
            method: methods[0],
            scale: Scale { r: rs[0], delta, ties: ties(arguments.choice("ties")) },
            signatures: signature::options(arguments),
            min_support: arguments.optional("min_support"),
            patterns: pattern::options(arguments, 5000)?,
            motifs: motif::options(arguments, arguments.optional("bin").unwrap_or(usual_bin))?,
            classifier: classifier::options(arguments),
        };
        let (ks, lambdas) = (arguments.all("k"), arguments.all("lambda"));
        let grid = Grid {
            rs,
            ks,
            lambdas,
            folds: arguments.count("inner_folds"),
            max_samples: arguments.count("tune_samples"),
        };
        let settings = methods.into_iter().map(|method| Settings { method, ..settings }).collect();
        Ok(Self { cut: cut(arguments, clock)?, settings, grid })
    }

    pub fn report_unused_options(&self, job: &Job) {
        let arguments = &job.arguments;
        let is_used = |name| self.settings.iter().any(|settings| uses(settings.method, name, arguments));
        let unused =
            OPTIONS.iter().map(|option| option.name).filter(|&name| arguments.is_given(name) && !is_used(name));
        if let names @ [_, ..] = &unused.collect::<Vec<_>>()[..] {
            let methods: Vec<_> = self.settings.iter().map(|settings| settings.method.name()).collect();
            job.notify(&format!("ignored `{}`, which '{}' does not use", names.join("`, `"), methods.join("' or '")));
        }
    }
}

fn uses(method: Method, option: &str, arguments: &Arguments) -> bool {
    let is_tuned = |name| arguments.all::<Value>(name).len() > 1 && uses(method, name, arguments);
    match option {
        "r" | "ties" | "min_patients" | "max_edges" => method.uses_graphs(),
        "delta" => method.uses_graphs() || (method == Method::Motifs && !arguments.has("bin")),
        "k" | "sparsity" | "max_iter" | "tol" => method.uses_k(),
        "lambda" => method.uses_lambda(),
        "min_support" | "max_length" | "max_gap" | "max_patterns" => method == Method::Patterns,
        "width" | "bin" => method == Method::Motifs,
        "loss" => method != Method::Guided || arguments.choice("loss") == "logistic",
        "inner_folds" | "tune_samples" => ["r", "k", "lambda"].into_iter().any(is_tuned),
        _ => true,
    }
}

fn durations(arguments: &Arguments, clock: Clock, name: &str, usual_days: f64, is_needed: bool) -> Result<Vec<f64>> {
    match &arguments.all(name)[..] {
        [] if is_needed && !clock.is_calendar() => {
            fail!("time is a number, so `{name}` has no default; give it in the same unit")
        }
        [] => Ok(vec![usual_days]),
        given => given.iter().map(|&duration| clock.length(name, duration)).collect(),
    }
}

fn cut(arguments: &Arguments, clock: Clock) -> Result<Cut> {
    let (window, has_index) =
        (Window::new(arguments, clock)?, |relation| arguments.column_type(relation, "index_time").is_some());
    let is_given = arguments.has("length") || arguments.has("inclusive") || window.gap != Window::WHOLE.gap;
    Ok(match (has_index("events"), has_index("labels"), is_given) {
        (_, false, true) => {
            fail!("`length`, `gap` and `inclusive` are measured from an index_time, and `labels` has none")
        }
        (_, false, false) => Cut::None,
        (true, true, false) => Cut::Beforehand,
        (_, true, _) => Cut::Own(window),
    })
}

/// The settings that a method has a use for.
pub fn describe(settings: &Settings, fit: &Fit) -> Vec<(&'static str, f64)> {
    let Settings { method, scale, signatures, .. } = *settings;
    let all = [
        ("r", scale.r, method.uses_graphs()),
        ("delta", scale.delta, method.uses_graphs()),
        ("k", signatures.k as f64, method.uses_k()),
        ("lambda", signatures.lambda, method.uses_lambda()),
        // Each of the guided method's views has its own.
        ("c", fit.c, method != Method::Guided),
    ];
    all.into_iter().filter(|own| own.2).map(|(name, value, _)| (name, value)).collect()
}
