//! How table functions are planned: what reaches their inputs, when they run, and what `EXPLAIN` shows.

use std::sync::Arc;

use datafusion::physical_plan::collect;

use crate::harness::Db;

fn with_events() -> Db {
    let db = Db::new();
    db.run(
        "CREATE TABLE events AS SELECT * FROM simulate_ehr(40);
         COPY (SELECT *, 1 AS extra FROM events) TO '{tmp}/events.parquet'",
    );
    db
}

fn physical_plan(db: &Db, query: &str) -> String {
    db.rows(&format!("EXPLAIN {query}")).pop().unwrap().pop().unwrap()
}

#[test]
fn a_patient_filter_reaches_the_scan_but_never_passes_a_fit() {
    let db = with_events();
    db.run("CREATE TABLE cohort AS SELECT DISTINCT patient_id, DATE '2018-01-01' AS index_time FROM events");
    let graph = "temporal_graph(observation_window('{tmp}/events.parquet', cohort, 900), 30, 90)";
    let plan = physical_plan(&db, &format!("SELECT * FROM {graph} WHERE patient_id = 7"));
    assert!(
        plan.contains("projection=[patient_id, time, code], file_type=parquet, predicate=patient_id@0 = 7"),
        "{plan}"
    );
    for call in [graph.to_owned(), format!("signature_embed({graph}, 3)"), "assign_folds(cohort, 3)".into()] {
        db.run(&format!("CREATE OR REPLACE TABLE whole AS SELECT * FROM {call}"));
        let filtered = |relation: &str| db.text(&format!("SELECT * FROM {relation} WHERE patient_id IN (7, 30)"));
        assert_eq!(filtered(&call), filtered("whole"));
    }
}

#[test]
fn a_plan_gives_the_same_rows_each_time_that_it_runs() {
    let db = with_events();
    let sql = format!(
        "SELECT * FROM signature_embed(temporal_graph((SELECT DISTINCT * FROM '{}/events.parquet'), 30, 90), 3)",
        db.folder.path().display()
    );
    db.runtime.block_on(async {
        let plan = db.context.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
        let first = collect(Arc::clone(&plan), db.context.task_ctx()).await.unwrap();
        assert_eq!(first[0].num_rows(), 120);
        assert_eq!(collect(plan, db.context.task_ctx()).await.unwrap(), first);
    });
}

#[test]
fn planning_computes_nothing() {
    let db = Db::new();
    let fit = "SELECT * FROM signature_fit(temporal_graph(simulate_ehr(100000000), 30, 90), 1024)";
    db.run(&format!("CREATE VIEW model AS {fit}"));
    let plan = physical_plan(&db, "SELECT * FROM signature_edges(model)");
    assert!(plan.contains("temporal_graph(events, r => 30, delta => 90, ties => 'split', stats => false)"), "{plan}");
}

#[test]
fn explain_analyze_shows_each_functions_metrics() {
    let db = with_events();
    let plan = db.text("EXPLAIN ANALYZE SELECT * FROM signature_embed(temporal_graph(events, 30, 90), 3)");
    for metric in ["output_rows=120", "iterations=", "wall_time=", "samples=40", "fused_with_parent=1"] {
        assert!(plan.contains(metric), "{metric} in {plan}");
    }
}
