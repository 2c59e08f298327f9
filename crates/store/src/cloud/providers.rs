//! A provider's client, set up from environment variables.

use std::ffi::OsString;
use std::str::FromStr;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ClientOptions, ObjectStore, RetryConfig};

use super::errors::describe;
use crate::{Error, Result};

pub fn connect(
    scheme: &str,
    bucket: &str,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<Box<dyn ObjectStore>> {
    // The client's own retries would multiply those of `crate::retry`.
    let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    // Each request has a time limit of its own.
    let client =
        ClientOptions::new().with_connect_timeout(Duration::from_secs(3)).with_timeout_disabled();
    macro_rules! configured {
        ($builder:ty, $prefixes:expr) => {
            settings(variables, &$prefixes).fold(
                <$builder>::new().with_retry(retry).with_client_options(client),
                |builder, (key, value)| builder.with_config(key, value),
            )
        };
    }
    // The bucket is set last, since a variable such as AWS_BUCKET may be there for another program.
    let built = match scheme {
        "s3" => {
            let builder = configured!(AmazonS3Builder, ["aws_"]);
            check_virtual_host(&builder, bucket)?;
            builder.with_bucket_name(bucket).build().map(|store| Box::new(store) as _)
        }
        "gs" => {
            let builder = configured!(GoogleCloudStorageBuilder, ["google_"]);
            builder.with_bucket_name(bucket).build().map(|store| Box::new(store) as _)
        }
        "az" => {
            let builder = configured!(MicrosoftAzureBuilder, ["azure_", "identity_endpoint"]);
            builder.with_container_name(bucket).build().map(|store| Box::new(store) as _)
        }
        _ => return Err(Error::Refused(format!("{scheme}:// is not a kind of store"))),
    };
    built.map_err(|error| Error::Refused(describe(&error)))
}

/// With a virtual host, the endpoint alone chooses the bucket.
fn check_virtual_host(builder: &AmazonS3Builder, bucket: &str) -> Result<()> {
    use AmazonS3ConfigKey::{Endpoint, S3Endpoint, VirtualHostedStyleRequest};
    let style = builder.get_config_value(&VirtualHostedStyleRequest).unwrap_or_default();
    let is_virtual = ["1", "true", "on", "yes", "y"].contains(&&*style.to_ascii_lowercase());
    match builder.get_config_value(&S3Endpoint).or(builder.get_config_value(&Endpoint)) {
        Some(endpoint) if is_virtual && !endpoint.contains(&format!("//{bucket}.")) => {
            Err(Error::Refused(format!(
                "with AWS_VIRTUAL_HOSTED_STYLE_REQUEST, the endpoint's host must start with {bucket}"
            )))
        }
        _ => Ok(()),
    }
}

/// Picks one provider's settings out of environment variables.
fn settings<K: FromStr>(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    prefixes: &[&str],
) -> impl Iterator<Item = (K, String)> {
    variables.into_iter().filter_map(move |(name, value)| {
        let name = name.to_str()?.to_ascii_lowercase();
        let key = prefixes.iter().any(|it| name.starts_with(it)).then(|| name.parse().ok())??;
        Some((key, value.into_string().ok()?))
    })
}
