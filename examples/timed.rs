//! Runs statements through the library, and drains their results. The benchmark times the Rust API with it.

use futures::TryStreamExt;
use phenosql::datafusion::error::Result;

#[tokio::main]
async fn main() -> Result<()> {
    let context = phenosql::session();
    phenosql::on_notice(&context, |_| {});
    for statement in std::env::args().skip(1) {
        context.sql(&statement).await?.execute_stream().await?.try_for_each(|_| async { Ok(()) }).await?;
    }
    Ok(())
}
