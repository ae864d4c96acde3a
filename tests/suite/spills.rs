//! Spills go through the host's disk manager.

use std::path::Path;
use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::disk_manager::{DiskManager, DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SpillFile, TempFileFactory};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use tempfile::TempDir;

use crate::harness::Db;

const QUERY: &str = "SELECT * FROM event_counts(events)";
/// These take 4.8 MB in compact form, and a function holds an eighth of the memory limit before it spills.
const EVENTS: &str = "CREATE VIEW events AS
    SELECT value % 1000 AS patient_id, value AS time, value % 7 AS code FROM range(400000)";
const MEMORY_LIMIT: usize = 8 << 20;

/// Returns a context that spills into `folder`, up to `quota` bytes.
fn spilling_into(folder: &Path, quota: u64) -> (Db, Arc<DiskManager>) {
    let disk = DiskManager::builder()
        .with_mode(DiskManagerMode::Directories(vec![folder.to_owned()]))
        .with_max_temp_directory_size(quota);
    context_with(MEMORY_LIMIT, disk)
}

fn context_with(memory_limit: usize, disk: DiskManagerBuilder) -> (Db, Arc<DiskManager>) {
    let resources =
        RuntimeEnvBuilder::new().with_memory_limit(memory_limit, 1.0).with_disk_manager_builder(disk).build_arc();
    // With one partition there is no repartitioning, which could spill on its own account.
    let config = SessionConfig::new().with_target_partitions(1).with_batch_size(1000);
    let db = Db::on(phenosql::session_with(config, resources.unwrap()));
    db.run(EVENTS);
    let disk = Arc::clone(&db.context.runtime_env().disk_manager);
    (db, disk)
}

#[test]
fn a_spill_past_the_quota_is_out_of_resources() {
    let folder = TempDir::new().unwrap();
    let (db, _) = spilling_into(folder.path(), 100_000);
    let error = db.try_run(QUERY).unwrap_err();
    assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)), "{error}");
    let message = error.to_string();
    assert!(message.contains(folder.path().to_str().unwrap()), "{message}");
    assert!(message.contains("max_temp_directory_size"), "{message}");
}

#[test]
fn a_spill_within_the_quota_gives_the_unspilled_answer_and_frees_its_space() {
    let folder = TempDir::new().unwrap();
    let (db, disk) = spilling_into(folder.path(), 100 << 20);
    assert_eq!(db.text(QUERY), Db::new().run(EVENTS).text(QUERY));
    assert!(db.text(&format!("EXPLAIN ANALYZE {QUERY}")).contains("spilled_bytes="));
    assert_eq!(disk.used_disk_space(), 0);
}

#[test]
fn a_spill_in_use_is_counted_but_cannot_be_opened() {
    let folder = TempDir::new().unwrap();
    let (db, disk) = spilling_into(folder.path(), 100 << 20);
    db.runtime.block_on(async {
        // The output is many batches long, so the function is still waiting to send when the first has arrived.
        let query = "SELECT * FROM event_counts((SELECT patient_id, time, time % 997 AS code FROM events))";
        let mut batches = db.context.sql(query).await.unwrap().execute_stream().await.unwrap();
        batches.next().await.unwrap().unwrap();
        assert!(disk.used_disk_space() > 4_000_000);
        let [managed_folder] = disk.temp_dir_paths().try_into().unwrap();
        assert!(managed_folder.starts_with(folder.path()));
        assert_eq!(std::fs::read_dir(managed_folder).unwrap().count(), 0);
    });
}

/// Stands for a host's own storage for spills.
struct CustomStorage(Arc<DiskManager>);

impl TempFileFactory for CustomStorage {
    fn create_temp_file(&self, description: &str) -> Result<Arc<dyn SpillFile>> {
        self.0.create_tmp_file(description)
    }
}

#[test]
fn the_input_stays_in_memory_if_the_host_has_no_local_folder() {
    let expected = Db::new().run(EVENTS).text(QUERY);
    let storage = CustomStorage(Arc::new(DiskManager::builder().build().unwrap()));
    for mode in [DiskManagerMode::Disabled, DiskManagerMode::Custom(Arc::new(storage))] {
        // The events fit in this limit, but not in the eighth of it past which they would spill.
        let (db, _) = context_with(3 * MEMORY_LIMIT, DiskManager::builder().with_mode(mode));
        assert_eq!(db.text(QUERY), expected);
        assert!(!db.text(&format!("EXPLAIN ANALYZE {QUERY}")).contains("spilled_bytes="));
    }
}
