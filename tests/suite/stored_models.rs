//! Models that a release wrote, and what they gave then for `events.parquet` beside them.

use crate::harness::Db;

#[test]
fn version_1_models_give_what_they_gave_when_stored() {
    let db = Db::new();
    db.run("CREATE VIEW events AS SELECT * FROM 'tests/models/v1/events.parquet'");
    for (kind, call, keys, value) in [
        ("signature", "signature_transform(temporal_graph(events, 30, 90), @)", "patient_id, feature", "weight"),
        ("classifier", "classifier_predict(event_counts(events), @)", "patient_id", "probability"),
        ("guided_signature", "signature_transform(temporal_graph(events, 30, 90), @)", "patient_id, feature", "weight"),
        ("pattern", "pattern_transform(events, @)", "patient_id, feature", "weight"),
        ("motif", "motif_transform(events, @)", "patient_id, feature", "weight"),
        (
            "risk",
            "risk_predict(events, @, (SELECT DISTINCT patient_id, DATE '2018-01-01' AS index_time FROM events))",
            "patient_id",
            "probability",
        ),
        ("chrono", "chrono_predict(events, @, 90)", "patient_id, code", "probability"),
    ] {
        let now = call.replace('@', &format!("'tests/models/v1/{kind}.parquet'"));
        let agree = format!(
            "SELECT bool_and(coalesce(abs(a.{value} - b.{value}) < 1e-6 * (1 + b.{value}), false))
             FROM {now} a FULL JOIN 'tests/models/v1/{kind}_output.parquet' b USING ({keys})"
        );
        assert_eq!(db.text(&agree), "true", "{kind}");
    }
}
