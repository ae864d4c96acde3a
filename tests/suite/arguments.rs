use crate::harness::Db;

#[test]
fn bad_calls_are_refused_at_planning_with_the_cause_and_the_fix() {
    let db = Db::new();
    db.table("e", "patient_id, time, code", "(1, DATE '2020-01-01', 'a')");
    db.table("n", "patient_id, time, code", "(1, 5, 'a')");
    db.table("g", "patient_id, source, target, weight", "(1, 'a', 'b', 1.0)");
    db.table("f", "patient_id, feature, weight", "(1, 'a', 1.0)");
    db.table("c", "patient_id, index_time, label", "(1, DATE '2020-01-01', true)");
    for (call, expected) in [
        ("temporal_graph(e, 30)", "temporal_graph: `delta` is missing"),
        ("temporal_graph(e, 30, 90, tie => 'both')", "there is no argument `tie`; did you mean `ties`?"),
        (
            "temporal_graph(e, 30, 90, colour => 1)",
            "use temporal_graph(events, r, delta, ties => 'split', stats => false)",
        ),
        ("temporal_graph(e, 30, 90, 'half')", "`ties` must be 'split', 'both' or 'none', not the text 'half'"),
        ("temporal_graph(e, 30, 90, r => 5)", "`r` is given twice"),
        ("temporal_graph(e, r => 30, 90)", "90 follows a named argument"),
        ("temporal_graph(e, 0, 90)", "above 0, not 0"),
        ("temporal_graph(e, 30, -1)", "of 0 or more, not -1"),
        ("temporal_graph(e, 'NaN'::DOUBLE, 90)", "not NaN"),
        ("temporal_graph(e, NULL, 90)", "not NULL"),
        ("temporal_graph(e, random(), 90)", "random() is not a constant"),
        ("temporal_graph(e, 30, INTERVAL '3 months')", "`delta` is in months or years"),
        ("temporal_graph(n, INTERVAL '3 days', 90)", "`r` is an INTERVAL, but time is a number"),
        ("temporal_graph(g, 30, 90)", "`events` has no column time, only patient_id, source, target, weight"),
        ("temporal_graph(nowhere, 30, 90)", "there is no table nowhere"),
        ("temporal_graph('nowhere.parquet', 30, 90)", "no Parquet or CSV file found at 'nowhere.parquet'"),
        ("temporal_graph(5, 30, 90)", "`events` must be a table"),
        ("temporal_graph(*, 30, 90)", "`events` must be a table"),
        (
            "event_counts((SELECT 1 patient_id, '2020-01-01' AS time, 'a' code))",
            "column time of `events` is Utf8, but must be a date",
        ),
        ("event_counts((SELECT 1.5 patient_id, 1 AS time, 'a' code))", "column patient_id of `events` is Float64"),
        ("event_counts((SELECT 1 patient_id, 1 AS time, 250.0 code))", "column code of `events` is Float64"),
        ("event_counts((SELECT * FROM e JOIN c ON true))", "more than one column named patient_id"),
        ("signature_fit(g, 1025)", "signature_fit: `k` must be a whole number from 1 to 1024, not 1025"),
        ("signature_fit(g, 2.5)", "not 2.5"),
        ("signature_fit(g, 2, lambda => -1)", "`lambda` must be a number from 0"),
        ("event_counts(e, 5)", "too many arguments without a name"),
        ("signature_fit(g, 2, 0.1, regularizer => 'hinge')", "`regularizer` => 'hinge' needs `labels`"),
        ("risk_fit(e, c, 'forest')", "`method` must be 'counts', 'patterns'"),
        ("risk_fit(e, c, ['counts'])", "`method` must be"),
        ("cross_validate(e, c, ['counts'], k => [])", "`k` has 0 items"),
        ("cross_validate(n, (SELECT 1 patient_id, true label), 'guided')", "time is a number, so `r` has no default"),
        ("risk_fit(e, (SELECT 1 patient_id, true label), 'counts', length => 5)", "`labels` has none"),
        ("risk_fit(observation_window(e, c, 5), (SELECT 1 patient_id, true label), 'counts')", "observation_window"),
        ("risk_fit(e, c, 'counts', covariates => f)", "`labels` has index_time but `covariates` has not"),
        ("match_controls(c, ['ward'])", "`strata` has 'ward'"),
        ("motif_fit(e, 100, 1000)", "past the limit"),
        ("signature_embed(g, 2, 0.1, sparsity => 0.3)", "contradicts `sparsity`"),
        ("signature_edges(g)", "`model` has no column kind"),
        ("classifier_fit(f, c)", "`labels` has index_time but `features` has not"),
        ("classifier_predict(f, signature_fit(g, 1), c)", "observation_window"),
        (
            "classifier_fit(f, (SELECT '1' patient_id, true label))",
            "patient_id is Int64 in `features` but Utf8 in `labels`",
        ),
        ("classifier_fit(f, (SELECT 1 patient_id, 'yes' label))", "column label of `labels` is Utf8"),
        ("observation_window(n, c, 5)", "time of `events` is Int64 but index_time of `cohort` is Date32"),
        ("observation_window(e, e, 5)", "`cohort` has no column index_time"),
        ("observation_window(e, c, 5, gap => -1)", "`gap` must be"),
        (
            "observation_window(e, (SELECT 1 patient_id, arrow_cast(now(), 'Timestamp(s, \"Asia/Tokyo\")') index_time), 5)",
            "give both a time zone",
        ),
        ("assign_folds(c, 1)", "`folds` must be a whole number from 2"),
        ("simulate_ehr(1e12)", "`patients` must be a whole number from 0 to 100000000"),
        ("read_meds(e)", "`folder` must be a 'path'"),
        ("(SELECT temporal_graph_agg(code, time, 0, 90) FROM e)", "temporal_graph_agg: `r` must be"),
        ("(SELECT temporal_graph_agg(code, time, 30, patient_id) FROM e)", "`delta` must be a constant"),
        ("(SELECT temporal_graph_agg(code, time, 30, INTERVAL '1 year') FROM e)", "`delta` is in months or years"),
        ("(SELECT temporal_graph_agg(time, code, 30, 90) FROM e)", "`code` is Date32"),
        ("(SELECT roc_auc(label) FROM c)", "use roc_auc(label, score)"),
        ("(SELECT roc_auc(feature, weight) FROM f)", "roc_auc: `label` is Utf8"),
        ("(SELECT icd_category(4280, 9))", "has lost its leading zeros"),
    ] {
        db.is_refused(&format!("SELECT * FROM {call}"), expected);
    }
}

#[test]
fn arguments_can_be_named_in_any_order_and_be_constant_expressions() {
    let db = Db::new();
    let plain = db.text("SELECT * FROM temporal_graph(simulate_ehr(3, 0), 30, 90, 'split')");
    let named = "temporal_graph(DELTA => INTERVAL '45 days' + INTERVAL '45 days', ties => NULL, r => 3 * 10, events => simulate_ehr(patients => 3))";
    assert_eq!(db.text(&format!("SELECT * FROM {named}")), plain);
}

#[test]
fn empty_input_gives_empty_output() {
    let db = Db::new();
    db.run("CREATE TABLE none AS SELECT *, time AS index_time, true AS label FROM simulate_ehr(0)");
    db.run("CREATE TABLE e AS SELECT * FROM simulate_ehr(3)");
    for call in [
        "temporal_graph(none, 30, 90)",
        "temporal_graph((SELECT * FROM e WHERE false), 30, 90)",
        "event_counts(none)",
        "assign_folds(none)",
        "observation_window(e, none, 30)",
        "observation_window(none, (SELECT patient_id, time AS index_time FROM e), 30)",
        "(SELECT temporal_graph_agg(code, time, 30, 90), roc_auc(label, 1) FROM none GROUP BY patient_id)",
    ] {
        assert_eq!(db.text(&format!("SELECT * FROM {call}")), "", "{call}");
    }
    assert_eq!(db.text("SELECT temporal_graph_agg(code, time, 30, 90) FROM none"), "NULL");
}
