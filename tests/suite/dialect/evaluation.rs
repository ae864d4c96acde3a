//! When a statement is evaluated.

use crate::harness::Db;

#[tokio::test]
async fn a_write_is_done_though_its_count_is_never_read() {
    let session = phenosql::Session::new();
    session.sql("CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2)").await.unwrap();
    assert_eq!(session.sql("FROM t").await.unwrap().count().await.unwrap(), 2);
}

#[test]
fn a_view_computes_the_present_time_when_it_is_read() {
    let db = Db::new();
    db.run("CREATE VIEW v AS FROM simulate_ehr(3, seed => CAST(EXTRACT(EPOCH FROM now()) * 1e6 AS BIGINT))");
    assert_ne!(db.text("FROM v"), db.text("FROM v"));
}
