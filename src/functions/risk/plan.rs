//! The arguments that `risk_fit` and `cross_validate` share.

use phenosql_kernels::features::featurizer::FeatureSettings;
use phenosql_kernels::pipeline::{Grid, PRESET_NAMES, PRESETS, Preset, RiskFit, Settings};
use phenosql_kernels::records::Scale;

use super::cohort_reader::{self, Windowing};
use crate::engine::{Arguments, Column, Duration, Job, Kind, Others, Parameter, Result, Shape, Value, fail};
use crate::functions::signature::fit::{self as signature, STRENGTH};
use crate::functions::temporal_graph::{TIES, ties};
use crate::functions::{classifier, motif, pattern};
use crate::relations::clock::Clock;
use crate::relations::columns::{INDEX_TIME_OF_LABELS, LABEL, PATIENT_ID, SAMPLE_WEIGHT, WHOLE};
use crate::relations::covariates::COVARIATES;
use crate::relations::events;
use crate::relations::model::K;
use crate::relations::ranges;
use crate::relations::values;
use crate::relations::window::{GAP, INCLUSIVE, Window};

const LABELS: Shape = Shape {
    columns: &[PATIENT_ID, INDEX_TIME_OF_LABELS, LABEL, SAMPLE_WEIGHT, Column::required("fold", &WHOLE).optional()],
    others: Others::Ignored,
};
pub const LABELS_PARAMETER: Parameter = Parameter::required("labels", Kind::Relation(&LABELS));
pub const METHOD: Parameter = Parameter::with_default("method", Kind::Choice(&PRESET_NAMES), Value::Choice("auto"));
pub const OPTIONS: [Parameter; 29] = Parameter::join(&[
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
    &[Parameter::optional("values", Kind::Choice(&["states", "none"])).named_only(), ranges::PARAMETER.named_only()],
]);

/// The checked arguments of a call.
pub struct Plan {
    pub windowing: Windowing,
    /// There is one for each method. Options that are lists stand at their first values until they are tuned.
    pub settings: Vec<Settings>,
    pub grid: Grid,
    /// Whether values become states, which every method can see as codes.
    pub has_states: bool,
    /// Whether the values on the events are read at all.
    pub reads_values: bool,
}

impl Plan {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let clock = events::clock(arguments.schema("events"))?;
        cohort_reader::check_keys(arguments, "labels")?;

        let presets: Vec<_> = arguments.all("method").into_iter().filter_map(Preset::named).collect();
        let is_used = |option| presets.iter().any(|preset| uses(preset, option, arguments));
        let learns_scale = |preset: &Preset| preset.learns_scale && !arguments.has("r") && !arguments.has("delta");
        let is_needed = |option| presets.iter().any(|preset| uses(preset, option, arguments) && !learns_scale(preset));
        let rs = durations(arguments, clock, "r", 30.0, is_needed("r"))?;
        let delta = durations(arguments, clock, "delta", 90.0, is_needed("delta"))?[0];
        // Unless told otherwise, a motif reaches as far as an edge does.
        let default_bin = Duration::Number(if is_used("bin") { delta / arguments.count("width") as f64 } else { 1.0 });
        let features = FeatureSettings {
            scale: Scale { r: rs[0], delta, ties: ties(arguments) },
            learns_scale: false,
            signatures: signature::options(arguments),
            min_support: arguments.optional("min_support"),
            patterns: pattern::options(arguments, 5000)?,
            motifs: motif::options(arguments, arguments.optional("bin").unwrap_or(default_bin))?,
        };
        let classifier = classifier::options(arguments);
        let grid = Grid {
            rs,
            ks: arguments.all("k"),
            lambdas: arguments.all("lambda"),
            fold_count: arguments.count("inner_folds"),
            max_samples: arguments.count("tune_samples"),
        };
        let settings_for = |&preset: &&'static Preset| Settings {
            preset,
            features: FeatureSettings { learns_scale: learns_scale(preset), ..features },
            classifier,
        };
        let settings = presets.iter().map(settings_for).collect();

        let has_states = arguments.optional("values") == Some("states");
        if has_states && !values::has_values(arguments) {
            fail!("`values` => 'states' needs a column numeric_value in `events`");
        }
        if arguments.has("ranges") && !has_states {
            fail!("`ranges` are for states; add values => 'states'");
        }
        let summarises_values = !arguments.has("values") && presets.iter().any(|preset| preset.uses_values());
        let reads_values = values::has_values(arguments) && (has_states || summarises_values);
        if reads_values {
            values::require_numbers(arguments)?;
        }
        Ok(Self { windowing: windowing(arguments, clock)?, settings, grid, has_states, reads_values })
    }

    pub fn report_unused_options(&self, job: &Job) {
        let arguments = &job.arguments;
        let is_used = |option| self.settings.iter().any(|settings| uses(settings.preset, option, arguments));
        let given = OPTIONS.iter().map(|option| option.name).filter(|&option| arguments.is_given(option));
        let unused: Vec<_> = given.filter(|&option| !is_used(option)).collect();
        if !unused.is_empty() {
            let methods: Vec<_> = self.settings.iter().map(|settings| settings.preset.name).collect();
            job.notify(&format!("ignored `{}`, which '{}' does not use", unused.join("`, `"), methods.join("' or '")));
        }
        let presets = self.settings.iter().map(|settings| settings.preset);
        let without_values: Vec<_> = presets.filter(|preset| !preset.uses_values()).map(|preset| preset.name).collect();
        if values::has_values(arguments) && !arguments.has("values") && !without_values.is_empty() {
            job.notify(&format!(
                "'{}' ignored the values in numeric_value; add values => 'states' to use them, or choose 'auto'",
                without_values.join("' and '")
            ));
        }
    }
}

/// Whether an option has any effect on a method, in a call with these arguments.
fn uses(preset: &Preset, option: &str, arguments: &Arguments) -> bool {
    let is_tuned = |option| arguments.all::<Value>(option).len() > 1 && preset.uses(option);
    match option {
        // The default of `bin` comes from `delta`.
        "delta" if preset.uses("bin") && !arguments.has("bin") => true,
        "c" | "l1_ratio" => preset.has_linear_part(),
        "loss" => preset.is_linear() || arguments.choice("loss") == "logistic",
        "inner_folds" | "tune_samples" => ["r", "k", "lambda"].into_iter().any(is_tuned),
        // An option that no featurizer claims, such as `length`, belongs to the pipeline as a whole.
        _ => preset.uses(option) || !PRESETS.iter().any(|other| other.uses(option)),
    }
}

/// The values of an option that is one duration or a list of them, in days or in the unit of a numeric time.
fn durations(
    arguments: &Arguments,
    clock: Clock,
    option: &str,
    default_days: f64,
    is_needed: bool,
) -> Result<Vec<f64>> {
    match &arguments.all(option)[..] {
        [] if is_needed && !clock.is_calendar() => {
            fail!("time is a number, so `{option}` has no default; give it in the same unit")
        }
        [] => Ok(vec![default_days]),
        given => given.iter().map(|&duration| clock.length(option, duration)).collect(),
    }
}

fn windowing(arguments: &Arguments, clock: Clock) -> Result<Windowing> {
    let window = Window::new(arguments, clock)?;
    let has_index_time = |relation| arguments.column_type(relation, "index_time").is_some();
    let is_window_given = arguments.has("length") || arguments.has("inclusive") || window.gap != Window::WHOLE.gap;
    Ok(match (has_index_time("events"), has_index_time("labels"), is_window_given) {
        (_, false, true) => {
            fail!("`length`, `gap` and `inclusive` are measured from an index_time, and `labels` has none")
        }
        (_, false, false) => Windowing::None,
        (true, true, false) => Windowing::Beforehand,
        (_, true, _) => Windowing::ByModel(window),
    })
}

/// The values that a fit ended with, for those settings that its method uses and that users compare between fits.
pub fn chosen_settings(Settings { preset, features, .. }: &Settings, fit: &RiskFit) -> Vec<(&'static str, f64)> {
    let of_featurizers = [
        ("r", fit.scale.r),
        ("delta", fit.scale.delta),
        ("k", features.signatures.k as f64),
        ("lambda", features.signatures.lambda),
    ];
    // A blend has no single `c`, since each of its members is tuned apart.
    let c = preset.is_linear().then_some(("c", fit.trained.report.c));
    of_featurizers.into_iter().filter(|(option, _)| preset.uses(option)).chain(c).collect()
}
