//! An S3 bucket, set up from the `AWS_…` environment variables.

use std::sync::Arc;

use datafusion::common::config_err;
use datafusion::error::Result;
use object_store::ObjectStore;

#[cfg(not(feature = "s3"))]
pub fn open(_: &str) -> Result<Arc<dyn ObjectStore>> {
    config_err!("this build cannot reach s3://; build it with --features s3")
}

#[cfg(feature = "s3")]
pub fn open(bucket: &str) -> Result<Arc<dyn ObjectStore>> {
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let has = |key| builder.get_config_value(&key).is_some();
    let is_true = |setting: &str| ["1", "true", "on", "yes", "y"].contains(&setting.to_lowercase().as_str());
    // Given none of these, the library would try the cloud's metadata address on its own.
    let has_credential_source = has(Key::AccessKeyId)
        || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
        || has(Key::ContainerCredentialsRelativeUri)
        || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile))
        || has(Key::MetadataEndpoint)
        || builder.get_config_value(&Key::SkipSignature).is_some_and(|skips| is_true(&skips));
    if !has_credential_source {
        return config_err!("no credentials for s3://{bucket}; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    }
    // The library's 30 seconds cover a whole download, and a CSV file is one download.
    let timeout = std::env::var("AWS_TIMEOUT").unwrap_or("1h".into());
    Ok(Arc::new(builder.with_config(Key::Client(object_store::ClientConfigKey::Timeout), timeout).build()?))
}
