//! Runs statements through the library, and discards their results. The benchmark uses it to time the Rust API.

use futures::TryStreamExt;

#[tokio::main]
async fn main() -> Result<(), phenosql::Fault> {
    let session = phenosql::Session::new();
    phenosql::on_notice(session.context(), |_| {});
    for statement in std::env::args().skip(1) {
        session.sql(&statement).await?.execute_stream().await?.try_for_each(|_| async { Ok(()) }).await?;
    }
    Ok(())
}
