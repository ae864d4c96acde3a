//! The checks that every kind of model must pass. A new kind joins by adding a line to `battery!`.

use crate::harness::Db;

struct Kind {
    name: &'static str,
    /// The model's input, made from `events` and `labels`.
    input: &'static str,
    /// A fit of `input`, and of `labels` if it needs them.
    fit: &'static str,
    /// Applies `model` to `input`.
    apply: &'static str,
    /// The input's columns that hold codes, and the others.
    codes: &'static [&'static str],
    others: &'static str,
    /// What the fit says of a single patient, if it cannot use one.
    one_patient: Option<&'static str>,
}

const SIGNATURE: Kind = Kind {
    name: "signature",
    input: "SELECT * FROM temporal_graph(events, 30, 90)",
    fit: "signature_fit(input, 5)",
    apply: "signature_transform(input, model)",
    codes: &["source", "target"],
    others: "patient_id, weight",
    one_patient: None,
};

const CLASSIFIER: Kind = Kind {
    name: "classifier",
    input: "SELECT * FROM event_counts(events)",
    fit: "classifier_fit(input, labels)",
    apply: "classifier_predict(input, model)",
    codes: &["feature"],
    others: "patient_id, weight",
    one_patient: Some("needs both classes"),
};

const CHRONO: Kind = Kind {
    name: "chrono",
    input: "SELECT * FROM events WHERE code NOT LIKE '%other%'",
    fit: "chrono_fit(input, 3, max_codes => 30)",
    apply: "chrono_predict(input, model, elapsed => 90)",
    codes: &["code"],
    others: "patient_id, time",
    one_patient: None,
};

const RISK: Kind =
    Kind { name: "risk", apply: "risk_explain(input, model)", one_patient: CLASSIFIER.one_patient, ..CHRONO };

macro_rules! battery {
    ($($module:ident: $kind:expr,)*) => {$(
        mod $module {
            use super::*;
            battery!(@checks $kind; shuffled_rows_and_threads, save_and_load, damaged_models, unseen_codes, empty_input,
                one_patient, identical_patients, alone_or_in_a_batch, no_ids_and_honest_info);
        }
    )*};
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
    simple_chrono: Kind { fit: "chrono_fit(input, 3, 'simple', max_codes => 30)", apply: "chrono_backtest(input, model, rule => 'product')", ..CHRONO },
    guided_signature: Kind { fit: "signature_fit(input, 5, 0.1, labels)", one_patient: CLASSIFIER.one_patient, ..SIGNATURE },
    pattern: Kind { name: "pattern", fit: "pattern_fit(input, 0.2, 2)", apply: "pattern_transform(input, model)", ..CHRONO },
    motif: Kind { name: "motif", fit: "motif_fit(input, 4, 5, 7)", apply: "motif_transform(input, model)", ..CHRONO },
    risk_counts: Kind { fit: "risk_fit(input, labels, 'counts')", ..RISK },
    risk_patterns: Kind { fit: "risk_fit(input, labels, 'patterns', max_length => 2)", ..RISK },
    risk_motifs: Kind { fit: "risk_fit(input, labels, 'motifs', k => 4)", ..RISK },
    risk_hinge: Kind { fit: "risk_fit(input, labels, 'hinge', k => 4)", ..RISK },
    risk_guided: Kind { fit: "risk_fit(input, labels, 'guided', k => 4)", ..RISK },
    hinge: CLASSIFIER,
    logistic: Kind { fit: "classifier_fit(input, labels, 'logistic', l1_ratio => 0.5)", ..CLASSIFIER },
}

const EVENTS: &str = "SELECT 'id' || patient_id AS patient_id, time, code FROM simulate_ehr(120)";

impl Kind {
    fn prepare(&self, threads: usize, events: &str) -> Db {
        let db = Db::with_threads(threads);
        db.run(&format!("CREATE TABLE events AS {events}; CREATE TABLE input AS {}", self.input));
        db.run("CREATE TABLE labels AS SELECT patient_id, bool_or(code = 'dx:hypertension') AS label FROM events GROUP BY 1");
        db
    }

    fn fitted(&self) -> Db {
        let db = self.prepare(2, EVENTS);
        db.run(&format!("CREATE TABLE model AS SELECT * FROM {}", self.fit));
        db
    }

    fn applied(&self, input: &str, model: &str) -> String {
        format!("SELECT * FROM {}", self.apply.replace("input", input).replace("model", model))
    }

    fn renamed(&self) -> String {
        let codes = self.codes.iter().map(|code| format!("'new ' || {code} AS {code}"));
        format!("SELECT {}, {} FROM input", self.others, codes.collect::<Vec<_>>().join(", "))
    }
}

fn shuffled_rows_and_threads(kind: &Kind) {
    let outputs = |db: &Db| [db.text("SELECT * FROM model"), db.text(&kind.applied("input", "model"))];
    let expected = outputs(&kind.fitted());
    for threads in [1, 2, 5] {
        let db = kind.prepare(threads, EVENTS);
        db.run(
            "SET datafusion.execution.batch_size = 500; SET datafusion.execution.soft_max_rows_per_output_file = 700",
        );
        for table in ["input", "labels"] {
            db.run(&format!("COPY (SELECT * FROM {table} t ORDER BY md5(concat(patient_id, random()))) TO '{{tmp}}/{table}/' STORED AS PARQUET"));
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
    assert_eq!(kind.prepare(1, EVENTS).text(&kind.applied("input", &path)), db.text(&kind.applied("input", "model")));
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
        let first = format!("(SELECT min(key || text) FROM model WHERE part = '{part}')");
        cases.push((format!("SELECT * FROM model WHERE part <> '{part}' OR key || text <> {first}"), "rows missing"));
    }
    for (model, expected) in cases {
        db.run(&format!("CREATE OR REPLACE VIEW broken AS {model}"));
        db.fails(&kind.applied("input", "broken"), expected);
        db.fails("SELECT * FROM model_info(broken)", expected);
    }
    let other = if kind.name == SIGNATURE.name { CLASSIFIER } else { SIGNATURE };
    db.run(&format!(
        "CREATE TABLE other AS SELECT * FROM {}",
        other.fit.replace("input", &format!("({})", other.input))
    ));
    db.fails(&kind.applied("input", "other"), &format!("this is a {} model, not a {} model", other.name, kind.name));
}

fn unseen_codes(kind: &Kind) {
    let db = kind.fitted();
    let expected = db.text(&kind.applied("input", "model"));
    db.run(&format!("CREATE VIEW strange AS {}", kind.renamed()));
    db.run("CREATE VIEW mixed AS SELECT * FROM input UNION ALL BY NAME SELECT * FROM strange WHERE patient_id < 'id2'");
    db.notices();
    assert_eq!(db.text(&kind.applied("mixed", "model")), expected);
    db.told("that the model does not know");
    db.fails(&kind.applied("strange", "model"), "another vocabulary");
    assert!(!db.text(&kind.applied("strange", "model, min_coverage => 0")).contains("NaN"));
}

fn empty_input(kind: &Kind) {
    let db = kind.fitted();
    db.run("DELETE FROM input");
    assert_eq!(db.text(&kind.applied("input", "model")), "");
    db.fails(&format!("SELECT * FROM {}", kind.fit), "is empty");
}

fn one_patient(kind: &Kind) {
    let db = kind.prepare(2, "SELECT * FROM simulate_ehr(1)");
    let sql = kind.applied("input", kind.fit);
    match kind.one_patient {
        Some(refusal) => db.fails(&sql, refusal),
        None => assert!(!db.rows(&sql).is_empty() && !db.text(&sql).contains("NaN")),
    }
}

fn identical_patients(kind: &Kind) {
    let db = kind.prepare(2, "SELECT value AS patient_id, time, code FROM simulate_ehr(1), range(60)");
    db.run("UPDATE labels SET label = patient_id % 3 = 0");
    db.run(&format!("CREATE TABLE output AS {}", kind.applied("input", kind.fit)));
    let distinct = db.rows("SELECT DISTINCT * EXCLUDE (patient_id) FROM output");
    assert_eq!(60 * distinct.len(), db.rows("SELECT * FROM output").len());
    assert!(!distinct.is_empty() && !distinct.concat().contains(&"NaN".to_owned()));
}

fn alone_or_in_a_batch(kind: &Kind) {
    let db = kind.fitted();
    db.run(&format!("CREATE TABLE batch AS {}", kind.applied("input", "model")));
    for patient in ["id1", "id77"] {
        let alone = db.text(&kind.applied(&format!("(SELECT * FROM input WHERE patient_id = '{patient}')"), "model"));
        assert_eq!(alone, db.text(&format!("SELECT * FROM batch WHERE patient_id = '{patient}'")));
    }
}

fn no_ids_and_honest_info(kind: &Kind) {
    let db = kind.fitted();
    assert_eq!(db.text("SELECT key FROM model JOIN labels ON patient_id IN (key, text)"), "");
    let info =
        db.text("SELECT * FROM model_info(model) WHERE key IN ('kind', 'converged', 'patients', 'format_version')");
    let version = if ["risk", "classifier"].contains(&kind.name) { 2 } else { 1 };
    assert_eq!(info, format!("converged true | format_version {version} | kind {} | patients 120", kind.name));
    let fit = "SELECT count(*) FROM model_info(model) WHERE key IN ('iterations', 'relative_error', 'log_likelihood', 'divergence', 'min_support')";
    assert_eq!(db.text(fit), "2");
}
