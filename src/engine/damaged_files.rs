//! Decides whether a panic is the fault of a damaged Parquet file.
//!
//! The Parquet library trusts the lengths in a file, and panics on some that are wrong. A panic does not say what
//! caused it, so the files are read again without the rest of the query. They are to blame only if that fails too.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionContext;
use futures::{FutureExt, TryStreamExt};

use super::failure::{DAMAGED_FILE, panic_message};

type Scan = Arc<dyn ExecutionPlan>;

tokio::task_local! {
    /// The Parquet scans that have been planned within the innermost [`blaming_damaged_files`]. They belong to the task
    /// and not to the session, because a session can run several statements at once.
    static PLANNED_SCANS: Arc<Mutex<Vec<Scan>>>;
}

/// Runs `statement`, a future that both plans and executes a query. If it panics and one of the Parquet files in its
/// plans cannot be read, the result is an error that says so. Any other panic continues to unwind.
pub async fn blaming_damaged_files<T, E: From<DataFusionError>>(
    context: &SessionContext,
    statement: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let planned_scans = Arc::default();
    let watched = PLANNED_SCANS.scope(Arc::clone(&planned_scans), Box::pin(statement));
    let panic = match AssertUnwindSafe(watched).catch_unwind().await {
        Ok(outcome) => return outcome,
        Err(panic) => panic,
    };
    let scans = std::mem::take(&mut *planned_scans.lock().unwrap_or_else(PoisonError::into_inner));
    if !any_fails_alone(scans, &context.task_ctx()).await? {
        resume_unwind(panic);
    }
    Err(DataFusionError::Execution(format!("{DAMAGED_FILE} ({})", panic_message(&*panic))).into())
}

/// Tells the enclosing [`blaming_damaged_files`], if there is one, of a plan that is about to run.
pub fn record_scans(plan: &Arc<dyn ExecutionPlan>) {
    if let Ok(planned_scans) = PLANNED_SCANS.try_with(Arc::clone) {
        planned_scans.lock().unwrap_or_else(PoisonError::into_inner).extend(parquet_scans(plan));
    }
}

/// Whether any Parquet file beneath `plan` is damaged. This reads all of them, so call it only after a panic.
pub async fn reads_damaged_file(plan: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<bool> {
    any_fails_alone(parquet_scans(plan), context).await
}

fn parquet_scans(plan: &Arc<dyn ExecutionPlan>) -> Vec<Scan> {
    let mut scans = Vec::new();
    let mut pending = vec![plan];
    while let Some(node) = pending.pop() {
        pending.extend(node.children());
        if as_parquet_scan(node).is_some() {
            scans.push(Arc::clone(node));
        }
    }
    scans
}

fn as_parquet_scan(node: &Arc<dyn ExecutionPlan>) -> Option<(&FileScanConfig, &ParquetSource)> {
    node.downcast_ref::<DataSourceExec>()?.downcast_to_file_source()
}

/// Reads each scan's files again, without the filters and expressions that the query has pushed into the scan.
async fn any_fails_alone(scans: Vec<Scan>, context: &Arc<TaskContext>) -> Result<bool> {
    for scan in &scans {
        let Some((files, source)) = as_parquet_scan(scan) else { continue };
        let mut bare_source = ParquetSource::new(source.table_schema().clone())
            .with_table_parquet_options(source.table_parquet_options().clone());
        // Reusing the scan's reader factory means that a damaged page index is read again too.
        if let Some(readers) = source.parquet_file_reader_factory() {
            bare_source = bare_source.with_parquet_file_reader_factory(Arc::clone(readers));
        }
        let bare_scan = FileScanConfigBuilder::new(files.object_store_url.clone(), Arc::new(bare_source))
            .with_file_groups(files.file_groups.clone());
        let batches = execute_stream(DataSourceExec::from_data_source(bare_scan.build()), Arc::clone(context))?;
        let outcome = AssertUnwindSafe(batches.try_for_each(|_| async { Ok(()) })).catch_unwind().await;
        if !matches!(outcome, Ok(Ok(()))) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[tokio::test]
async fn a_panic_is_blamed_on_a_file_only_if_it_cannot_be_read() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("rows.parquet");
    let context = SessionContext::new().enable_url_table();
    context.sql(&format!("COPY (VALUES (1), (2)) TO '{}'", file.display())).await.unwrap().collect().await.unwrap();
    let rows = context.sql(&format!("SELECT * FROM '{}'", file.display())).await.unwrap();
    let plan = rows.create_physical_plan().await.unwrap();
    let panicking_statement = || {
        blaming_damaged_files::<(), DataFusionError>(&context, async {
            record_scans(&plan);
            panic!("on purpose")
        })
    };
    assert!(AssertUnwindSafe(panicking_statement()).catch_unwind().await.is_err());

    let length = std::fs::read(&file).unwrap().len();
    std::fs::write(&file, vec![0; length]).unwrap();
    assert_eq!(panicking_statement().await.unwrap_err().message(), format!("{DAMAGED_FILE} (on purpose)"));
}
