use crate::harness::Db;

fn info(db: &Db, model: &str, key: &str) -> f64 {
    db.number(&format!("SELECT value FROM model_info({model}) WHERE key = '{key}'"))
}

fn with_graph(patients: usize) -> Db {
    let db = Db::new();
    db.run(&format!("CREATE TABLE e AS SELECT * FROM simulate_ehr({patients})"));
    db.run("CREATE TABLE g AS SELECT * FROM temporal_graph(e, 30, 90)");
    db
}

#[test]
fn embed_is_fit_then_transform_from_events_or_from_a_stored_graph() {
    let db = with_graph(200);
    let embedded = db.text("SELECT * FROM signature_embed(temporal_graph(e, 30, 90), 12, 0.01)");
    assert!(embedded == db.text("SELECT * FROM signature_embed(g, 12, sparsity => 0.01)"));
    assert!(
        embedded == db.text("SELECT * FROM signature_transform(temporal_graph(e, 30, 90), signature_fit(g, 12, 0.01))")
    );
    assert!(embedded != db.text("SELECT * FROM signature_embed(g, 12, 0.01, seed => 1)"));
    let sums = "SELECT count(*) AS n, round(sum(weight), 12) AS total, min(weight) >= 0 AS ok FROM signature_embed(g, 12) GROUP BY patient_id";
    assert_eq!(db.text(&format!("SELECT DISTINCT * FROM ({sums})")), "12 1.0 true");
}

/// Large enough for a pilot, several tiles and several stripes.
#[test]
fn a_large_fit_does_not_depend_on_threads() {
    let seal = "SELECT text FROM signature_fit(temporal_graph(simulate_ehr(5000), 30, 90), 10) WHERE part = 'seal'";
    assert_eq!(Db::with_threads(1).text(seal), Db::with_threads(2).text(seal));
}

#[test]
fn a_query_between_graph_and_fit_is_not_passed_over() {
    let db = with_graph(60);
    db.run("CREATE TABLE w AS SELECT *, DATE '2019-01-01' + CAST(value AS INT) AS index_time FROM e, range(2)");
    for query in [
        "SELECT patient_id, target AS source, source AS target, weight FROM temporal_graph(e, 30, 90)",
        "SELECT patient_id, source, target, sqrt(weight) AS weight FROM temporal_graph(e, 30, 90)",
        "SELECT * FROM temporal_graph(e, 30, 90) WHERE source <> target",
        "SELECT patient_id, source, target, weight FROM temporal_graph(w, 30, 90)",
    ] {
        db.run(&format!("CREATE OR REPLACE TABLE stored AS {query}"));
        let edges = |graph: &str| db.text(&format!("SELECT * FROM signature_edges(signature_fit({graph}, 3))"));
        assert!(edges(&format!("({query})")) == edges("stored"));
    }
}

#[test]
fn edges_coefficients_and_info_agree_with_their_definitions_in_sql() {
    let db = with_graph(80);
    db.run("CREATE TABLE m AS SELECT * FROM signature_fit(g, 4); CREATE TABLE a AS SELECT * FROM signature_transform(g, m)");
    db.run("CREATE TABLE kept AS SELECT * FROM g JOIN (SELECT source, target FROM g GROUP BY 1, 2 HAVING count(*) >= 5) c USING (source, target)");
    let error = "SELECT sum(power(coalesce(w.weight, 0) - coalesce(r.weight, 0), 2)) / sum(power(w.weight, 2))
        FROM kept w FULL JOIN (
          SELECT patient_id, source, target, sum(a.weight * b.weight) AS weight
          FROM a JOIN signature_edges(m) b USING (feature) GROUP BY 1, 2, 3
        ) r ON w.patient_id = r.patient_id AND w.source = r.source AND w.target = r.target";
    assert!((db.number(error) - info(&db, "m", "relative_error")).abs() < 1e-5);
    let dropped = "SELECT 1 - (SELECT sum(weight * weight) FROM kept) / sum(weight * weight) FROM g";
    assert!((db.number(dropped) - info(&db, "m", "dropped_share")).abs() < 1e-9);
    let usage = "SELECT feature, round(avg(weight), 3), round(power(sum(weight), 2) / sum(weight * weight), 1) FROM a GROUP BY 1";
    assert_eq!(
        db.text("SELECT DISTINCT feature, round(share, 3), round(patients, 1) FROM signature_edges(m)"),
        db.text(usage)
    );
    assert!(db.text("SELECT feature FROM signature_edges(m) ORDER BY share DESC LIMIT 1").ends_with("_1"));
}

#[test]
fn sparsity_trades_error_for_fewer_edges_and_max_edges_keeps_the_heaviest() {
    let db = with_graph(300);
    db.run("CREATE TABLE plain AS SELECT * FROM signature_fit(g, 8, 0); CREATE TABLE sparse AS SELECT * FROM signature_fit(g, 8, 0.1)");
    assert!(info(&db, "sparse", "nonzeros") < 0.1 * info(&db, "plain", "nonzeros"));
    assert!(info(&db, "sparse", "relative_error") > info(&db, "plain", "relative_error"));
    let heaviest = db.text("SELECT source, target FROM g GROUP BY 1, 2 ORDER BY sum(weight * weight) DESC LIMIT 7");
    assert_eq!(
        db.text("SELECT DISTINCT source, target FROM signature_edges(signature_fit(g, 2, max_edges => 7))"),
        heaviest
    );
    db.fails("SELECT * FROM signature_fit(g, 8, 1000)", "leaves no edge in any signature; lower `lambda`");
}

#[test]
fn min_patients_counts_patients_not_samples() {
    let db = Db::new();
    let rows = "(1, 1, 'a', 'b', 1), (1, 2, 'a', 'b', 1), (1, 2, 'c', 'd', 1), (2, 1, 'c', 'd', 1)";
    db.table("g", "patient_id, index_time, source, target, weight", rows);
    assert_eq!(db.text("SELECT source FROM signature_edges(signature_fit(g, 1, min_patients => 2))"), "c");
    db.fails("SELECT * FROM signature_fit(g, 1, min_patients => 3)", "no edge occurs in 3 patients");
}

#[test]
fn the_user_is_told_of_doubtful_fits() {
    let db = with_graph(6);
    db.run("SELECT * FROM signature_fit(g, 6)")
        .told("rest on fewer than 5 patients, and may show their records: 6 of 6");
    let stranger = "(SELECT * FROM g UNION ALL SELECT 99, 'x', 'x', 1)";
    db.run(&format!("SELECT * FROM signature_transform({stranger}, signature_fit(g, 2))"))
        .told("mix of an empty graph: 1 of 7");
    db.run("SELECT * FROM signature_fit(g, 9)").told("signatures with no edges");
    db.run("SELECT * FROM signature_fit(g, 2, max_iter => 1)").told("stopped after 1 iteration without converging");
}

#[test]
fn bad_weights_are_errors() {
    let db = Db::new();
    for (weight, expected) in [
        ("-1", "edge of weight -1"),
        ("'NaN'::DOUBLE", "edge of weight NaN"),
        ("'inf'::DOUBLE", "edge of weight inf"),
        ("0", "every weight is zero"),
    ] {
        db.fails(
            &format!("SELECT * FROM signature_fit((SELECT 1 patient_id, 'a' source, 'b' target, {weight} weight), 1)"),
            expected,
        );
    }
}

#[test]
fn a_classifier_refuses_the_features_of_another_fit() {
    let db = with_graph(300);
    db.run("CREATE TABLE l AS SELECT patient_id, bool_or(code = 'dx:copd') AS label FROM e GROUP BY 1");
    db.run("CREATE TABLE m AS SELECT * FROM classifier_fit(signature_embed(g, 8, 0.1), l)");
    let other = "signature_embed((SELECT * FROM g WHERE patient_id > 150), 8, 0.1)";
    db.fails(&format!("SELECT * FROM classifier_predict({other}, m)"), "another vocabulary");
}

#[test]
fn labels_shape_signatures_and_an_unlabelled_sample_is_embedded_as_it_is_transformed() {
    let db = with_graph(120);
    db.run("CREATE TABLE l AS SELECT patient_id, CASE WHEN patient_id < 100 THEN bool_or(code = 'dx:copd') END AS label FROM e GROUP BY 1");
    let plain = db.text("SELECT * FROM signature_embed(g, 4)");
    for regularizer in ["similarity", "logistic", "hinge", "guided"] {
        let call = |lambda| format!("(g, 4, {lambda}, l, regularizer => '{regularizer}')");
        assert!(db.text(&format!("SELECT * FROM signature_transform(g, signature_fit{})", call(0.1))) != plain);
        assert!(db.text(&format!("SELECT * FROM signature_embed{}", call(0.0))) == plain, "{regularizer}");
    }
    let unlabelled = |from: &str| {
        db.text(&format!("SELECT patient_id, feature, round(weight, 4) FROM {from} WHERE patient_id >= 100"))
    };
    assert!(
        unlabelled("signature_embed(g, 4, 0.1, l)")
            == unlabelled("signature_transform(g, signature_fit(g, 4, 0.1, l))")
    );
    db.run("CREATE TABLE links AS SELECT a.patient_id, b.patient_id AS other_id, 1 AS weight FROM l a JOIN l b USING (label)");
    let error =
        |arguments: &str| info(&db, &format!("signature_fit(g, 4, 1, {arguments}, tol => 1e-7)"), "relative_error");
    assert!((error("links => links") - error("l, regularizer => 'similarity'")).abs() < 1e-3);
    db.fails(
        "SELECT * FROM signature_fit(g, 4, 0.1, (SELECT patient_id + 500 AS patient_id, label FROM l))",
        "no sample of `graph` has a label",
    );
}

#[test]
fn a_hierarchy_must_be_a_tree_over_the_inputs_codes() {
    let db = with_graph(60);
    db.table("two", "code, parent", "('dx:copd', 'a'), ('dx:copd', 'b')")
        .fails("SELECT * FROM signature_fit(g, 3, hierarchy => two)", "two parents");
    db.table("other", "code, parent", "('428', 'a')")
        .fails("SELECT * FROM signature_fit(g, 3, hierarchy => other)", "none of the input's codes");
}
