//! The checks that every kind of model must pass. A new kind joins by adding a line to `battery!`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use datafusion::catalog::TableProvider;

use crate::harness::Db;

/// How to fit and apply one kind of model. The SQL refers to the tables `events`, `labels`, `input` and `model`.
struct Kind {
    /// The kind, as `model_info` reports it.
    name: &'static str,
    /// The query that makes the model's input from `events`.
    input: &'static str,
    /// The call that fits a model to `input`, and to `labels` if it needs them.
    fit: &'static str,
    /// The call that applies `model` to `input`.
    apply: &'static str,
    /// The input's columns that hold codes.
    code_columns: &'static [&'static str],
    /// The input's remaining columns, as a SELECT list.
    other_columns: &'static str,
    /// The error from fitting a single patient, if the model needs more.
    one_patient_error: Option<&'static str>,
}

const SIGNATURE: Kind = Kind {
    name: "signature",
    input: "SELECT * FROM temporal_graph(events, 30, 90)",
    fit: "signature_fit(input, 5)",
    apply: "signature_transform(input, model)",
    code_columns: &["source", "target"],
    other_columns: "patient_id, weight",
    one_patient_error: None,
};

const CLASSIFIER: Kind = Kind {
    name: "classifier",
    input: "SELECT * FROM event_counts(events)",
    fit: "classifier_fit(input, labels)",
    apply: "classifier_predict(input, model)",
    code_columns: &["feature"],
    other_columns: "patient_id, weight",
    one_patient_error: Some("needs both classes"),
};

const CHRONO: Kind = Kind {
    name: "chrono",
    input: "SELECT * FROM events WHERE code NOT LIKE '%other%'",
    fit: "chrono_fit(input, 3, max_codes => 30)",
    apply: "chrono_predict(input, model, elapsed => 90)",
    code_columns: &["code"],
    other_columns: "patient_id, time",
    one_patient_error: None,
};

const RISK: Kind = Kind {
    name: "risk",
    apply: "risk_explain(input, model)",
    one_patient_error: CLASSIFIER.one_patient_error,
    ..CHRONO
};

/// Two codes in five have a value, which depends on the day.
const WITH_VALUES: Kind = Kind {
    input: "SELECT *, CASE WHEN length(code) % 5 < 2 THEN 1 + (day(time) + month(time)) / 7.0 END AS numeric_value
            FROM events WHERE code NOT LIKE '%other%'",
    other_columns: "patient_id, time, numeric_value",
    ..RISK
};

/// Declares a module for each kind, with one test for each check.
macro_rules! battery {
    ($($module:ident: $kind:expr,)*) => {
        const KINDS: &[Kind] = &[$($kind),*];
        $(mod $module {
            use super::*;
            battery!(@checks $kind; shuffled_rows_and_threads, save_and_load, damaged_models, unseen_codes, empty_input,
                one_patient, identical_patients, alone_or_in_a_batch, no_patient_ids_and_accurate_info);
        })*
    };
    (@checks $kind:expr; $($check:ident),*) => {$(
        #[test]
        fn $check() {
            super::$check(&$kind);
        }
    )*};
}

battery! {
    signature: SIGNATURE,
    sparse_signature: Kind { fit: "signature_fit(input, 5, 0.1)", ..SIGNATURE },
    bayesian_chrono: CHRONO,
    simple_chrono: Kind {
        fit: "chrono_fit(input, 3, 'simple', max_codes => 30)",
        apply: "chrono_backtest(input, model, rule => 'product')",
        ..CHRONO
    },
    guided_signature: Kind {
        fit: "signature_fit(input, 5, 0.1, labels)",
        one_patient_error: CLASSIFIER.one_patient_error,
        ..SIGNATURE
    },
    pattern: Kind {
        name: "pattern",
        fit: "pattern_fit(input, 0.2, 2)",
        apply: "pattern_transform(input, model)",
        ..CHRONO
    },
    motif: Kind { name: "motif", fit: "motif_fit(input, 4, 5, 7)", apply: "motif_transform(input, model)", ..CHRONO },
    risk_counts: Kind { fit: "risk_fit(input, labels, 'counts')", ..RISK },
    risk_patterns: Kind { fit: "risk_fit(input, labels, 'patterns', max_length => 2)", ..RISK },
    risk_motifs: Kind { fit: "risk_fit(input, labels, 'motifs', k => 4)", ..RISK },
    risk_signature: Kind { fit: "risk_fit(input, labels, 'signature', k => 3, c => 1)", ..RISK },
    risk_similarity: Kind { fit: "risk_fit(input, labels, 'similarity', k => 3, c => 1)", ..RISK },
    risk_logistic: Kind { fit: "risk_fit(input, labels, 'logistic', k => 3)", ..RISK },
    risk_edges: Kind { fit: "risk_fit(input, labels, 'edges', c => 1)", ..RISK },
    risk_hinge: Kind { fit: "risk_fit(input, labels, 'hinge', k => 4)", ..RISK },
    risk_guided: Kind { fit: "risk_fit(input, labels, 'guided', k => 4)", ..RISK },
    risk_trees: Kind { fit: "risk_fit(input, labels, 'trees')", ..WITH_VALUES },
    risk_auto: Kind { fit: "risk_fit(input, labels, 'auto', k => 3)", ..WITH_VALUES },
    risk_states: Kind { fit: "risk_fit(input, labels, 'counts', values => 'states')", ..WITH_VALUES },
    state: Kind {
        name: "state",
        fit: "state_fit(input)",
        // An unseen code passes through, so those are left out of the comparison.
        apply: "(SELECT * FROM state_transform(input, model) WHERE code NOT LIKE 'new %')",
        one_patient_error: None,
        ..WITH_VALUES
    },
    hinge: CLASSIFIER,
    logistic: Kind { fit: "classifier_fit(input, labels, 'logistic', l1_ratio => 0.5)", ..CLASSIFIER },
}

#[test]
fn every_risk_method_is_in_the_battery() {
    // The error for an unknown method lists the known ones, each in quotes.
    let call = "FROM risk_fit(simulate_ehr(1), (SELECT 1 AS patient_id, true AS label), 'unknown')";
    let error = Db::new().try_plan(call).unwrap_err().to_string();
    let (_, choices) = error.split_once("`method` must be").unwrap();
    let methods: Vec<_> = choices.split('\'').skip(1).step_by(2).take_while(|&method| method != "unknown").collect();
    assert!(methods.len() >= 11, "{error}");
    for method in methods {
        let fit = format!("risk_fit(input, labels, '{method}'");
        assert!(KINDS.iter().any(|kind| kind.fit.starts_with(&fit)), "add '{method}' to `battery!`");
    }
}

/// The ids are text, so that they can be searched for in a model.
const EVENTS: &str = "SELECT 'id' || patient_id AS patient_id, time, code FROM simulate_ehr(120)";

impl Kind {
    /// Returns a session with the tables `events`, `input` and `labels`.
    fn prepare(&self, threads: usize, events: &str) -> Db {
        let db = Db::with_threads(threads);
        db.run(&format!("CREATE TABLE events AS {events}; CREATE TABLE input AS {}", self.input));
        db.run(
            "CREATE TABLE labels AS
             SELECT patient_id, bool_or(code = 'dx:hypertension') AS label FROM events GROUP BY 1",
        );
        db
    }

    /// Returns the model fitted to `EVENTS`. The checks share it, because fitting takes much of their time.
    fn model(&self) -> Arc<dyn TableProvider> {
        static MODELS_BY_FIT: Mutex<BTreeMap<&str, Arc<dyn TableProvider>>> = Mutex::new(BTreeMap::new());
        if let Some(model) = MODELS_BY_FIT.lock().unwrap().get(self.fit) {
            return Arc::clone(model);
        }
        let db = self.prepare(2, EVENTS);
        db.run(&format!("CREATE TABLE model AS SELECT * FROM {}", self.fit));
        let model = db.runtime.block_on(db.context.table_provider("model")).unwrap();
        MODELS_BY_FIT.lock().unwrap().insert(self.fit, Arc::clone(&model));
        model
    }

    /// Returns a prepared session that also has the table `model`.
    fn fitted(&self) -> Db {
        let db = self.prepare(2, EVENTS);
        db.context.register_table("model", self.model()).unwrap();
        db
    }

    /// Returns the query that applies `model` to `input`, each of which is any relation.
    fn apply_query(&self, input: &str, model: &str) -> String {
        format!("SELECT * FROM {}", self.apply.replace("input", input).replace("model", model))
    }

    /// Returns a query for the input with every code changed to one that the model has not seen.
    fn unseen_codes_query(&self) -> String {
        let codes = self.code_columns.iter().map(|code| format!("'new ' || {code} AS {code}"));
        format!("SELECT {}, {} FROM input", self.other_columns, codes.collect::<Vec<_>>().join(", "))
    }
}

fn shuffled_rows_and_threads(kind: &Kind) {
    let outputs = |db: &Db| [db.text("SELECT * FROM model"), db.text(&kind.apply_query("input", "model"))];
    let expected = outputs(&kind.fitted());
    for threads in [1, 2, 5] {
        let db = kind.prepare(threads, EVENTS);
        db.run(
            "SET datafusion.execution.batch_size = 500; SET datafusion.execution.soft_max_rows_per_output_file = 700",
        );
        for table in ["input", "labels"] {
            db.run(&format!(
                "COPY (SELECT * FROM {table} t ORDER BY md5(concat(patient_id, random())))
                 TO '{{tmp}}/{table}/' STORED AS PARQUET"
            ));
            db.run(&format!("DROP TABLE {table}; CREATE VIEW {table} AS SELECT * FROM '{{tmp}}/{table}'"));
        }
        db.run(&format!("CREATE TABLE model AS SELECT * FROM {}", kind.fit));
        assert!(outputs(&db) == expected, "{threads} threads");
    }
}

fn save_and_load(kind: &Kind) {
    let db = kind.fitted();
    db.run("COPY (SELECT * FROM model ORDER BY md5(key || text)) TO '{tmp}/model.parquet'");
    let path = format!("'{}/model.parquet'", db.folder.path().display());
    assert_eq!(
        kind.prepare(1, EVENTS).text(&kind.apply_query("input", &path)),
        db.text(&kind.apply_query("input", "model"))
    );
}

fn damaged_models(kind: &Kind) {
    let db = kind.fitted();
    let mut cases = vec![
        ("SELECT * FROM model LIMIT 20".to_owned(), "rows missing"),
        ("SELECT * FROM model WHERE false".into(), "the model has no rows"),
        ("SELECT * FROM model UNION ALL SELECT * FROM model".into(), "repeated rows"),
        ("SELECT * REPLACE (version + 1 AS version) FROM model".into(), "newer phenosql"),
        ("SELECT * REPLACE (upper(key) AS key) FROM model".into(), "damaged"),
        ("SELECT * REPLACE (array_reverse(numbers || [1.0]) AS numbers) FROM model".into(), "damaged"),
    ];
    for part in db.rows("SELECT DISTINCT part FROM model").concat() {
        let first_row = format!("(SELECT min(key || text) FROM model WHERE part = '{part}')");
        cases.push((
            format!("SELECT * FROM model WHERE part <> '{part}' OR key || text <> {first_row}"),
            "rows missing",
        ));
    }
    for (model, expected) in cases {
        db.run(&format!("CREATE OR REPLACE VIEW broken AS {model}"));
        db.fails(&kind.apply_query("input", "broken"), expected);
        db.fails("SELECT * FROM model_info(broken)", expected);
    }
    let other = if kind.name == SIGNATURE.name { CLASSIFIER } else { SIGNATURE };
    db.context.register_table("other", other.model()).unwrap();
    db.fails(
        &kind.apply_query("input", "other"),
        &format!("this is a {} model, not a {} model", other.name, kind.name),
    );
}

fn unseen_codes(kind: &Kind) {
    let db = kind.fitted();
    let expected = db.text(&kind.apply_query("input", "model"));
    db.run(&format!("CREATE VIEW unseen AS {}", kind.unseen_codes_query()));
    db.run("CREATE VIEW mixed AS SELECT * FROM input UNION ALL BY NAME SELECT * FROM unseen WHERE patient_id < 'id2'");
    db.notices();
    assert_eq!(db.text(&kind.apply_query("mixed", "model")), expected);
    db.told("that the model does not know");
    db.fails(&kind.apply_query("unseen", "model"), "another vocabulary");
    assert!(!db.text(&kind.apply_query("unseen", "model, min_coverage => 0")).contains("NaN"));
}

fn empty_input(kind: &Kind) {
    let db = kind.fitted();
    db.run("DELETE FROM input");
    assert_eq!(db.text(&kind.apply_query("input", "model")), "");
    db.fails(&format!("SELECT * FROM {}", kind.fit), "is empty");
}

fn one_patient(kind: &Kind) {
    let db = kind.prepare(2, "SELECT * FROM simulate_ehr(1)");
    let sql = kind.apply_query("input", kind.fit);
    match kind.one_patient_error {
        Some(refusal) => db.fails(&sql, refusal),
        None => assert!(!db.rows(&sql).is_empty() && !db.text(&sql).contains("NaN")),
    }
}

fn identical_patients(kind: &Kind) {
    let db = kind.prepare(2, "SELECT value AS patient_id, time, code FROM simulate_ehr(1), range(60)");
    db.run("UPDATE labels SET label = patient_id % 3 = 0");
    db.run(&format!("CREATE TABLE output AS {}", kind.apply_query("input", kind.fit)));
    let distinct = db.rows("SELECT DISTINCT * EXCLUDE (patient_id) FROM output");
    assert_eq!(60 * distinct.len(), db.rows("SELECT * FROM output").len());
    assert!(!distinct.is_empty() && !distinct.concat().contains(&"NaN".to_owned()));
}

fn alone_or_in_a_batch(kind: &Kind) {
    let db = kind.fitted();
    db.run(&format!("CREATE TABLE batch AS {}", kind.apply_query("input", "model")));
    for patient in ["id1", "id77"] {
        let alone =
            db.text(&kind.apply_query(&format!("(SELECT * FROM input WHERE patient_id = '{patient}')"), "model"));
        assert_eq!(alone, db.text(&format!("SELECT * FROM batch WHERE patient_id = '{patient}'")));
    }
}

fn no_patient_ids_and_accurate_info(kind: &Kind) {
    let db = kind.fitted();
    assert_eq!(db.text("SELECT key FROM model JOIN labels ON patient_id IN (key, text)"), "");
    let info =
        db.text("SELECT * FROM model_info(model) WHERE key IN ('kind', 'converged', 'patients', 'format_version')");
    let format_version = if ["risk", "classifier"].contains(&kind.name) { 2 } else { 1 };
    assert_eq!(info, format!("converged true | format_version {format_version} | kind {} | patients 120", kind.name));
    // Cut points are quantiles, but every other kind reports two of these measures of its fit.
    let diagnostics = "SELECT count(*) FROM model_info(model)
        WHERE key IN ('iterations', 'relative_error', 'log_likelihood', 'divergence', 'min_support')";
    assert_eq!(db.text(diagnostics), if kind.name == "state" { "1" } else { "2" });
}
