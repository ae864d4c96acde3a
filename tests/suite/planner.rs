//! DataFusion's traps, and life inside a host's context.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::harness::Db;

fn with_events() -> Db {
    let db = Db::new();
    db.run("CREATE TABLE e AS SELECT * FROM simulate_ehr(40); COPY (SELECT *, 1 AS extra FROM e) TO '{tmp}/e.parquet'");
    db
}

fn physical_plan(db: &Db, query: &str) -> String {
    db.rows(&format!("EXPLAIN {query}")).pop().unwrap().pop().unwrap()
}

#[test]
fn a_filter_without_columns_samples_the_output_not_the_input() {
    let db = with_events();
    db.run("CREATE TABLE whole AS SELECT * FROM temporal_graph(e, 30, 90)");
    let all = db.number("SELECT count(*) FROM whole");
    for sampled in [
        "SELECT * FROM temporal_graph(e, 30, 90) WHERE random() < 0.5",
        "SELECT * FROM (SELECT * FROM temporal_graph(e, 30, 90) WHERE random() < 0.5) WHERE weight > 0",
        "SELECT * FROM temporal_graph(e, 30, 90) g WHERE patient_id * 0 + random() < 0.5 AND patient_id > 0",
    ] {
        db.run(&format!("CREATE OR REPLACE TABLE part AS {sampled}"));
        assert!((0.4..0.6).contains(&(db.number("SELECT count(*) FROM part") / all)), "{sampled}");
        assert_eq!(db.text("SELECT * FROM part EXCEPT SELECT * FROM whole"), "", "{sampled}");
    }
}

#[test]
fn a_patient_filter_reaches_the_scan_but_never_passes_a_fit() {
    let db = with_events();
    db.run("CREATE TABLE cohort AS SELECT DISTINCT patient_id, DATE '2018-01-01' AS index_time FROM e");
    let graph = "temporal_graph(observation_window('{tmp}/e.parquet', cohort, 900), 30, 90)";
    let plan = physical_plan(&db, &format!("SELECT * FROM {graph} WHERE patient_id = 7"));
    assert!(
        plan.contains("projection=[patient_id, time, code], file_type=parquet, predicate=patient_id@0 = 7"),
        "{plan}"
    );
    for call in [graph.to_owned(), format!("signature_embed({graph}, 3)"), "assign_folds(cohort, 3)".into()] {
        db.run(&format!("CREATE OR REPLACE TABLE whole AS SELECT * FROM {call}"));
        let filtered = |from: &str| db.text(&format!("SELECT * FROM {from} WHERE patient_id IN (7, 30)"));
        assert_eq!(filtered(&call), filtered("whole"));
    }
}

#[test]
fn joins_subqueries_and_limits_see_the_whole_output() {
    let db = with_events();
    db.run("CREATE TABLE whole AS SELECT * FROM event_counts('{tmp}/e.parquet')");
    for query in [
        "SELECT count(*), sum(weight) FROM @ c JOIN (VALUES (3), (5)) v(id) ON c.patient_id = v.id",
        "SELECT weight FROM @ c ORDER BY weight DESC LIMIT 3",
        "SELECT count(*) FROM @ c WHERE patient_id = (SELECT max(patient_id) FROM @)",
        "SELECT count(*) FROM e WHERE EXISTS (SELECT 1 FROM @ c WHERE c.patient_id = e.patient_id AND weight > 12)",
        "SELECT count(*) FROM e JOIN @ USING (patient_id)",
        "SELECT sum(w) FROM (SELECT (SELECT count(*) FROM e WHERE e.code = c.feature) AS w FROM @ c)",
        "SELECT count(*) FROM (SELECT * FROM @ LIMIT 5)",
        "SELECT max(w) FROM @ AS c(p, f, w) WHERE p = 2",
    ] {
        let with = |relation| db.text(&query.replace('@', relation));
        assert_eq!(with("event_counts('{tmp}/e.parquet')"), with("whole"), "{query}");
    }
}

#[test]
fn a_plan_gives_the_same_rows_each_time_that_it_runs() {
    let db = with_events();
    let sql = format!(
        "SELECT * FROM signature_embed(temporal_graph((SELECT DISTINCT * FROM '{}/e.parquet'), 30, 90), 3)",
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
fn a_cte_can_be_used_twice_and_a_call_can_be_repeated_by_recursion() {
    let db = with_events();
    let twice = "WITH g AS (SELECT * FROM temporal_graph('{tmp}/e.parquet', 30, 90)) SELECT * FROM signature_transform(g, signature_fit(g, 3))";
    assert_eq!(db.text(twice), db.text("SELECT * FROM signature_embed(temporal_graph(e, 30, 90), 3)"));
    let rounds = "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r, event_counts('{tmp}/e.parquet') c
                  WHERE n < 3 AND c.patient_id = 1 AND c.feature = (SELECT min(code) FROM e WHERE patient_id = 1)) SELECT n FROM r";
    assert_eq!(db.text(rounds), "0 | 1 | 2 | 3");
}

#[test]
fn a_key_is_not_unique_after_unnest() {
    let db = Db::new();
    db.table("t", "p, x", "(1, 10), (1, 20), (1, 30)");
    for unnested in [
        "SELECT p, unnest(l) v FROM (SELECT p, array_agg(x) l FROM t GROUP BY p)",
        "SELECT p, unnest(array_agg(x)) v FROM t GROUP BY p",
    ] {
        db.run(&format!("CREATE OR REPLACE VIEW w AS {unnested}"));
        for (query, expected) in [
            ("SELECT count(*) FROM @ a JOIN @ b ON a.p = b.p", "9"),
            ("SELECT count(a.v) FROM @ a LEFT JOIN @ b ON a.p = b.p", "9"),
            ("SELECT DISTINCT p FROM @ a", "1"),
            ("SELECT p, count(*) FROM @ a GROUP BY p", "1 3"),
            ("SELECT count(*) FROM @ a GROUP BY p, v", "1 | 1 | 1"),
            ("SELECT v FROM @ a ORDER BY p, v DESC LIMIT 1", "30"),
        ] {
            assert_eq!(db.text(&format!("WITH u AS ({unnested}) {}", query.replace('@', "u"))), expected, "{query}");
            assert_eq!(db.text(&query.replace('@', &format!("({unnested})"))), expected, "{query}");
            assert_eq!(db.text(&query.replace('@', "w")), expected, "{query}");
        }
        assert_eq!(db.text(&format!("{unnested} ORDER BY p, v DESC LIMIT 1")), "1 30");
    }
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
    let plan = db.text("EXPLAIN ANALYZE SELECT * FROM signature_embed(temporal_graph(e, 30, 90), 3)");
    for metric in ["output_rows=120", "iterations=", "wall_time=", "samples=40", "fused_with_parent=1"] {
        assert!(plan.contains(metric), "{metric} in {plan}");
    }
}

#[test]
fn a_relation_can_be_given_in_every_way() {
    let db = with_events();
    db.run("CREATE VIEW v AS SELECT * FROM e; CREATE SCHEMA s; CREATE TABLE s.\"Mixed.Case\" AS SELECT * FROM e");
    let expected = db.text("SELECT * FROM event_counts(e)");
    for relation in [
        "v",
        "E",
        "s.\"Mixed.Case\"",
        "(SELECT * FROM e)",
        "simulate_ehr(40)",
        "'{tmp}/e.parquet'",
        "'{tmp}/*.parquet'",
        "events => e",
        "'{tmp}' || '/'",
    ] {
        assert_eq!(db.text(&format!("SELECT * FROM EVENT_COUNTS({relation})")), expected, "{relation}");
    }
    let shadowed = "WITH e AS (SELECT 1 AS patient_id, 1 AS time, 'x' AS code) SELECT * FROM event_counts(e)";
    assert_eq!(db.text(shadowed), "1 x 1.0");
}

#[test]
fn a_union_that_widens_its_types_is_followed() {
    let union = "(SELECT 1::INT AS patient_id, 1::INT AS time, 'a' AS code UNION ALL SELECT 5000000000, 0.5, 'b')";
    assert_eq!(Db::new().text(&format!("SELECT * FROM event_counts({union})")), "1 a 1.0 | 5000000000 b 1.0");
}

#[test]
fn registering_twice_keeps_the_hosts_planner_and_tables() {
    #[derive(Debug, Default)]
    struct Counting(AtomicUsize);

    #[async_trait]
    impl QueryPlanner for Counting {
        async fn create_physical_plan(
            &self,
            plan: &LogicalPlan,
            session: &dyn Session,
        ) -> Result<Arc<dyn ExecutionPlan>> {
            self.0.fetch_add(1, Ordering::Relaxed);
            DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await
        }
    }

    let host = Arc::new(Counting::default());
    let context =
        SessionContext::from(SessionStateBuilder::new_with_default_features().with_query_planner(host.clone()).build());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(context.sql("CREATE VIEW mine AS SELECT 1 AS patient_id, 1 AS time, 'a' AS code")).unwrap();
    phenosql::register(&context);
    let rules = context.state().optimizers().len();
    phenosql::register(&context);
    assert_eq!(context.state().optimizers().len(), rules);
    assert_eq!(Db::on(context).text("SELECT * FROM event_counts(mine)"), "1 a 1.0");
    assert!(host.0.load(Ordering::Relaxed) > 0);
}

#[test]
fn memory_is_accounted_and_a_dropped_query_stops_and_frees_it() {
    let limited = |megabytes: usize| {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(megabytes << 20, 1.0).build_arc().unwrap();
        Db::on(phenosql::session_with(SessionConfig::new(), runtime))
    };
    let fit =
        "SELECT * FROM signature_fit(temporal_graph(simulate_ehr(2000), 30, 90), 500, tol => 0, max_iter => 100000)";
    limited(1).fails(fit, "raise the memory limit");

    let db = limited(4000);
    let reserved = || db.context.runtime_env().memory_pool.reserved();
    db.runtime.block_on(async {
        let wait_until = async |condition: &dyn Fn() -> bool| {
            while !condition() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let is_solving = || reserved() > 50 << 20;
        tokio::select! {
            outcome = db.context.sql(fit).await.unwrap().collect() => panic!("the fit ended: {:?}", outcome.err()),
            () = wait_until(&is_solving) => {}
        }
        tokio::time::timeout(Duration::from_secs(60), wait_until(&|| reserved() == 0)).await.unwrap();
    });
}
