//! phenosql inside a context that another program, the host, has set up.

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
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::harness::Db;

#[test]
fn registering_twice_keeps_the_hosts_planner_and_tables() {
    #[derive(Debug, Default)]
    struct CountingPlanner(AtomicUsize);

    #[async_trait]
    impl QueryPlanner for CountingPlanner {
        async fn create_physical_plan(
            &self,
            plan: &LogicalPlan,
            session: &dyn Session,
        ) -> Result<Arc<dyn ExecutionPlan>> {
            self.0.fetch_add(1, Ordering::Relaxed);
            DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await
        }
    }

    let planner = Arc::new(CountingPlanner::default());
    let context = SessionContext::from(
        SessionStateBuilder::new_with_default_features().with_query_planner(planner.clone()).build(),
    );
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(context.sql("CREATE VIEW mine AS SELECT 1 AS patient_id, 1 AS time, 'a' AS code")).unwrap();
    phenosql::register(&context);
    let rule_count = context.state().optimizers().len();
    phenosql::register(&context);
    assert_eq!(context.state().optimizers().len(), rule_count);
    assert_eq!(Db::on(context).text("SELECT * FROM event_counts(mine)"), "1 a 1.0");
    assert!(planner.0.load(Ordering::Relaxed) > 0);
}

#[test]
fn memory_is_accounted_and_a_dropped_query_stops_and_frees_it() {
    let with_memory_limit = |megabytes: usize| {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(megabytes << 20, 1.0).build_arc().unwrap();
        Db::on(phenosql::session_with(SessionConfig::new(), runtime))
    };
    let endless_fit =
        "SELECT * FROM signature_fit(temporal_graph(simulate_ehr(2000), 30, 90), 500, tol => 0, max_iter => 100000)";
    with_memory_limit(1).fails(endless_fit, "raise the memory limit");

    let db = with_memory_limit(4000);
    let reserved = || db.context.runtime_env().memory_pool.reserved();
    db.runtime.block_on(async {
        let wait_until = async |condition: &dyn Fn() -> bool| {
            while !condition() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let is_solving = || reserved() > 50 << 20;
        let query = db.context.sql(endless_fit).await.unwrap();
        tokio::select! {
            outcome = query.collect() => panic!("the fit ended: {:?}", outcome.err()),
            () = wait_until(&is_solving) => {}
        }
        tokio::time::timeout(Duration::from_secs(60), wait_until(&|| reserved() == 0)).await.unwrap();
    });
}
