//! Resolves the paths and URLs that users write.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use url::Url;

use super::remote::Remote;
use super::s3;

/// What a path or a URL refers to.
#[derive(Clone, Debug)]
pub enum Location {
    Local(PathBuf),
    Remote(Remote),
}

impl Location {
    /// Resolves a path or a URL. A URL uses the store that is registered for it. An S3 bucket is registered on first
    /// use.
    pub fn of(runtime: &RuntimeEnv, path: &str) -> Result<Self> {
        let Some((scheme, rest)) = path.split_once("://") else { return Ok(Self::Local(path.into())) };
        if scheme == "file" {
            let local = Url::parse(path).ok().and_then(|url| url.to_file_path().ok());
            return local.map(Self::Local).ok_or_else(|| plan_datafusion_err!("'{path}' is not a file's URL"));
        }
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let Ok(url) = ObjectStoreUrl::parse(format!("{scheme}://{bucket}")) else {
            return plan_err!("'{path}' is not a path or a URL");
        };
        let store = match runtime.object_store(&url) {
            Ok(store) => store,
            Err(_) if scheme == "s3" => {
                let store = s3::open(bucket)?;
                runtime.register_object_store(url.as_ref(), Arc::clone(&store));
                store
            }
            Err(_) => return plan_err!("cannot reach '{path}': only local paths and s3:// are supported"),
        };
        let key = object_store::path::Path::parse(key).map_err(|error| plan_datafusion_err!("{error}"))?;
        Ok(Self::Remote(Remote { store, bucket: url, key }))
    }
}
