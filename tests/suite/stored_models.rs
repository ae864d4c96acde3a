//! Models that an earlier release stored must still give the output that is stored beside them.

use crate::harness::Db;

/// Runs `call` with the model `name` of `folder` in place of `{model}`, and compares its column `value` with the stored one.
fn assert_stored_output(db: &Db, folder: &str, (name, call, keys, value): (&str, &str, &str, &str)) {
    let output = call.replace("{model}", &format!("'{folder}/{name}.parquet'"));
    let all_rows_agree = format!(
        "SELECT bool_and(coalesce(abs(actual.{value} - stored.{value}) < 1e-6 * (1 + stored.{value}), false))
         FROM {output} actual FULL JOIN '{folder}/{name}_output.parquet' stored USING ({keys})"
    );
    assert_eq!(db.text(&all_rows_agree), "true", "{name}");
}

#[test]
fn version_1_models_give_what_they_gave_when_stored() {
    let db = Db::new();
    db.run("CREATE VIEW events AS SELECT * FROM 'tests/models/v1/events.parquet'");
    let signature_transform = "signature_transform(temporal_graph(events, 30, 90), {model})";
    for case in [
        ("signature", signature_transform, "patient_id, feature", "weight"),
        ("guided_signature", signature_transform, "patient_id, feature", "weight"),
        ("classifier", "classifier_predict(event_counts(events), {model})", "patient_id", "probability"),
        ("pattern", "pattern_transform(events, {model})", "patient_id, feature", "weight"),
        ("motif", "motif_transform(events, {model})", "patient_id, feature", "weight"),
        (
            "risk",
            "risk_predict(events, {model}, (SELECT DISTINCT patient_id, DATE '2018-01-01' AS index_time FROM events))",
            "patient_id",
            "probability",
        ),
        ("chrono", "chrono_predict(events, {model}, 90)", "patient_id, code", "probability"),
    ] {
        assert_stored_output(&db, "tests/models/v1", case);
    }
}

/// The state model is in its first format, and is here because it needs these events' values.
#[test]
fn version_2_models_give_what_they_gave_when_stored() {
    let db = Db::new();
    db.run("CREATE VIEW events AS FROM 'tests/models/v2/events.parquet'");
    db.run("CREATE VIEW people AS FROM 'tests/models/v2/people.parquet'");
    db.run("CREATE VIEW samples AS SELECT patient_id, DATE '2018-01-01' AS index_time FROM people");
    let risk_predict = "risk_predict(events, {model}, samples, people)";
    for case in [
        ("auto", risk_predict, "patient_id", "probability"),
        ("trees", risk_predict, "patient_id", "probability"),
        ("counts_of_states", risk_predict, "patient_id", "probability"),
        ("classifier", "classifier_predict(value_summaries(events), {model})", "patient_id", "probability"),
        ("state", "event_counts(state_transform(events, {model}))", "patient_id, feature", "weight"),
    ] {
        assert_stored_output(&db, "tests/models/v2", case);
    }
}
