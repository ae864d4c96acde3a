//! Where files are, and how an output replaces the last one: wholly, or not at all.

mod folder;
mod local;
mod remote;
mod s3;
mod scratch;

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::parsers::CompressionTypeVariant;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::datasource::object_store::ObjectStoreUrl;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use url::Url;

pub use folder::{NULL_PARTITION, Run, STAGED_NULL, mark_as_written_by};
pub use local::{move_into_place, require_replaceable, write_file};
pub use remote::{Remote, published};
pub use scratch::Scratch;

#[derive(Clone, Debug)]
pub enum Location {
    Local(PathBuf),
    Remote(Remote),
}

impl Location {
    /// A URL's store is the one registered for it, or else S3.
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

/// A name in lower case without the suffix of its compression, and that compression.
pub fn compression_of(name: &str) -> (String, CompressionTypeVariant) {
    use CompressionTypeVariant::{BZIP2, GZIP, UNCOMPRESSED, XZ, ZSTD};
    let name = name.to_lowercase();
    let mut suffixes = [(".gz", GZIP), (".bz2", BZIP2), (".xz", XZ), (".zst", ZSTD)].into_iter();
    let found = suffixes.find_map(|(suffix, codec)| Some((name.strip_suffix(suffix)?.to_owned(), codec)));
    found.unwrap_or((name, UNCOMPRESSED))
}
