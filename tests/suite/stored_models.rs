//! Models that an earlier release stored must still give the output that is stored beside them.

use crate::harness::Db;

#[test]
fn version_1_models_give_what_they_gave_when_stored() {
    let db = Db::new();
    db.run("CREATE VIEW events AS SELECT * FROM 'tests/models/v1/events.parquet'");
    for (kind, call, keys, value) in [
        ("signature", "signature_transform(temporal_graph(events, 30, 90), {model})", "patient_id, feature", "weight"),
        ("classifier", "classifier_predict(event_counts(events), {model})", "patient_id", "probability"),
        (
            "guided_signature",
            "signature_transform(temporal_graph(events, 30, 90), {model})",
            "patient_id, feature",
            "weight",
        ),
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
        let output = call.replace("{model}", &format!("'tests/models/v1/{kind}.parquet'"));
        let all_rows_agree = format!(
            "SELECT bool_and(coalesce(abs(actual.{value} - stored.{value}) < 1e-6 * (1 + stored.{value}), false))
             FROM {output} actual FULL JOIN 'tests/models/v1/{kind}_output.parquet' stored USING ({keys})"
        );
        assert_eq!(db.text(&all_rows_agree), "true", "{kind}");
    }
}
