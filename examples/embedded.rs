//! Adds phenosql to a DataFusion context of your own: `cargo run --example embedded`.

use datafusion::prelude::SessionContext;
use phenosql::{Fault, Session};

#[tokio::main]
async fn main() -> Result<(), Fault> {
    let context = SessionContext::new();
    let session = Session::on(context.clone());

    // Any table of yours with patient_id, time and code will do.
    let events = session.sql("SELECT * FROM simulate_ehr(1000)").await?;
    context.register_table("events", events.into_view())?;

    let strongest_edges = "
        SELECT feature, source, target, weight
        FROM signature_edges(signature_fit(temporal_graph(events, 30, 90), k => 10, lambda => 0.1))
        WHERE source <> target ORDER BY weight DESC LIMIT 10";
    Ok(session.sql(strongest_edges).await?.show().await?)
}
