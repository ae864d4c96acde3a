use crate::harness::Db;

#[test]
fn metrics_equal_scikit_learns_on_tied_scores() {
    let differences = "SELECT greatest(abs(o.auc - e.auc), abs(o.ap - e.ap), abs(o.brier - e.brier), abs(c['f1'] - f1),
                                       abs(c['accuracy'] - accuracy), abs(c['ppv'] - ppv), abs(c['tpr'] - tpr)) < 1e-14
        FROM (SELECT grp, roc_auc(label, score) auc, average_precision(label, score) ap, brier_score(label, score) brier,
                     confusion(label, score > 0.5) c
              FROM 'tests/reference/scores.csv' GROUP BY grp) o
        JOIN 'tests/reference/metrics.csv' e USING (grp) WHERE o.auc + o.ap + o.brier + c['f1'] + c['ppv'] IS NOT NULL";
    assert_eq!(Db::new().text(differences), "true | true | true | true");
}

#[test]
fn the_interval_equals_delongs_definition_over_all_pairs() {
    let db = Db::new();
    db.run("CREATE TABLE s AS SELECT row_number() OVER () AS id, * FROM 'tests/reference/scores.csv' WHERE grp = 2");
    db.run("CREATE TABLE pairs AS SELECT p.id p, n.id n, (signum(p.score - n.score) + 1) / 2 AS win FROM s p, s n WHERE p.label > n.label");
    let part = |side| format!("(SELECT var_samp(v) / count(*) FROM (SELECT avg(win) v FROM pairs GROUP BY {side}))");
    let margin = db.number(&format!("SELECT 1.959963984540054 * sqrt({} + {})", part("p"), part("n")));
    let auc = db.number("SELECT avg(win) FROM pairs");
    for (field, expected) in [("auc", auc), ("low", auc - margin), ("high", auc + margin)] {
        assert!((db.number(&format!("SELECT roc_auc_ci(label, score)['{field}'] FROM s")) - expected).abs() < 1e-12);
    }
}

#[test]
fn confusion_counts_and_rates() {
    let db = Db::new();
    db.table("t", "y, p", "(1, true), (1, false), (1, false), (1, false), (-1, true), (-1, true), (-1, false), (-1, false), (-1, false), (NULL, true)");
    let expected = "{tp: 1, fp: 2, fn: 3, tn: 3, accuracy: 0.4444444444444444, ppv: 0.3333333333333333, fnr: 0.75, fpr: 0.4, \
                    tnr: 0.6, tpr: 0.25, f1: 0.2857142857142857}";
    assert_eq!(db.text("SELECT confusion(predicted => p, label => y) FROM t"), expected);
    db.told("confusion: skipped 1 row with a null label or predicted");
}

#[test]
fn undefined_metrics_are_null_and_bad_input_is_an_error() {
    let db = Db::new();
    db.table("t", "y, s", "(false, 0.25), (false, 0.75)");
    let all =
        "roc_auc(y, s), roc_auc_ci(y, s)['auc'], average_precision(y, s), brier_score(y, s), confusion(y, false)['f1']";
    assert_eq!(db.text(&format!("SELECT {all} FROM t")), "NULL NULL NULL 0.3125 NULL");
    assert_eq!(db.text(&format!("SELECT {all} FROM t WHERE s > 1")), "NULL NULL NULL NULL NULL");
    assert_eq!(db.text("SELECT roc_auc_ci(s > 0.5, s) FROM t"), "{auc: 1.0, low: NULL, high: NULL}");
    assert_eq!(db.text("SELECT roc_auc(s > 0.5, s) OVER (ORDER BY s) FROM t"), "1.0 | NULL");
    db.fails("SELECT roc_auc(y, 'NaN'::DOUBLE) FROM t", "a score is NaN");
    db.fails("SELECT roc_auc(s, s) FROM t", "label has the value 0.25");
    db.fails("SELECT brier_score(y, s * 2) FROM t", "a probability is 1.5");
    db.fails("SELECT confusion(y, s) FROM t", "predicted has the value 0.25");
}
