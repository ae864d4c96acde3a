//! The object store through which a staged `COPY` writes its scratch files.
//!
//! When a write fails, DataFusion's CSV and JSON writers keep only the text of the error, or nothing of it at all. This
//! store passes each call to the local file system and remembers the first write that failed, so that a full disk can
//! be recognised by its [`io::ErrorKind`]. It has a URL scheme to itself, so the query's reads do not pass through it.

use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use async_trait::async_trait;
use datafusion::datasource::object_store::{ObjectStoreRegistry, ObjectStoreUrl};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::stream::BoxStream;
use futures::{FutureExt, TryFutureExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use url::Url;

use super::failure::io_cause;

const SCHEME: &str = "phenosql-staging";

/// The URL by which a plan writes to the absolute `path` through this store.
pub fn staging_url(path: &std::path::Path) -> Option<String> {
    Some(format!("{SCHEME}://local{}", Url::from_file_path(path).ok()?.path()))
}

/// The first write that failed. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct FirstWriteError(Arc<OnceLock<(io::ErrorKind, String)>>);

impl FirstWriteError {
    /// Returns a copy of `context` in which [`staging_url`]s can be written, with any failure recorded in `self`.
    pub fn watch(&self, context: &TaskContext) -> Result<Arc<TaskContext>, DataFusionError> {
        let mut runtime = RuntimeEnv::clone(&context.runtime_env());
        let local = runtime.object_store(ObjectStoreUrl::local_filesystem())?;
        let staging = Arc::new(StagingStore { local, first_error: self.clone() });
        runtime.object_store_registry = Arc::new(StagingRegistry { staging, others: runtime.object_store_registry });
        Ok(Arc::new(TaskContext::new(
            context.task_id(),
            context.session_id(),
            context.session_config().clone(),
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            Arc::new(runtime),
        )))
    }

    pub fn get(&self) -> Option<io::Error> {
        self.0.get().map(|(kind, message)| io::Error::new(*kind, message.as_str()))
    }

    fn record(&self, error: &object_store::Error) {
        self.0.get_or_init(|| match io_cause(error) {
            Some(cause) => (cause.kind(), cause.to_string()),
            None => (io::ErrorKind::Other, error.to_string()),
        });
    }
}

/// Adds the staging store to a session's stores, without changing the session.
#[derive(Debug)]
struct StagingRegistry {
    staging: Arc<dyn ObjectStore>,
    others: Arc<dyn ObjectStoreRegistry>,
}

impl ObjectStoreRegistry for StagingRegistry {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.others.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>, DataFusionError> {
        if url.scheme() == SCHEME { Ok(Arc::clone(&self.staging)) } else { self.others.get_store(url) }
    }
}

#[derive(Debug)]
struct StagingStore {
    local: Arc<dyn ObjectStore>,
    first_error: FirstWriteError,
}

impl fmt::Display for StagingStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(SCHEME)
    }
}

#[async_trait]
impl ObjectStore for StagingStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.local.put_opts(location, payload, options).await.inspect_err(|error| self.first_error.record(error))
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let started = self.local.put_multipart_opts(location, options).await;
        let upload = started.inspect_err(|error| self.first_error.record(error))?;
        Ok(Box::new(StagingUpload { upload, first_error: self.first_error.clone() }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.local.get_opts(location, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.local.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.local.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.local.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.local.copy_opts(from, to, options).await
    }
}

/// A large file, which is written in parts.
#[derive(Debug)]
struct StagingUpload {
    upload: Box<dyn MultipartUpload>,
    first_error: FirstWriteError,
}

#[async_trait]
impl MultipartUpload for StagingUpload {
    fn put_part(&mut self, payload: PutPayload) -> UploadPart {
        let first_error = self.first_error.clone();
        self.upload.put_part(payload).inspect_err(move |error| first_error.record(error)).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.upload.complete().await.inspect_err(|error| self.first_error.record(error))
    }

    async fn abort(&mut self) -> Result<()> {
        self.upload.abort().await
    }
}

#[tokio::test]
async fn a_failed_write_of_csv_keeps_its_kind() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file");
    std::fs::write(&file, "").unwrap();
    let context = datafusion::prelude::SessionContext::new();
    for (target, expected_kind) in
        [(folder.path().join("a b.csv"), None), (file.join("out.csv"), Some(io::ErrorKind::NotADirectory))]
    {
        let sql = format!("COPY (SELECT 1 AS x) TO '{}'", staging_url(&target).unwrap());
        let plan = context.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
        let write_error = FirstWriteError::default();
        let outcome = datafusion::physical_plan::collect(plan, write_error.watch(&context.task_ctx()).unwrap()).await;
        assert_eq!(write_error.get().map(|error| error.kind()), expected_kind);
        assert_eq!(outcome.is_ok(), expected_kind.is_none());
        assert_eq!(target.exists(), expected_kind.is_none());
    }
}
