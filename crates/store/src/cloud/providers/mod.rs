//! A provider's client, set up from environment variables and the provider's own files.

mod aws;
mod bucket;
mod google;
mod host;
mod metered;
mod retention;
mod session;
mod spacing;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::azure::MicrosoftAzureBuilder;
use object_store::{ClientOptions, RetryConfig};

pub use self::aws::profile_endpoint;
pub use self::bucket::Bucket;
use self::metered::MeteredConnector;
pub use self::retention::RetentionWatch;
use self::session::{Client, Sessions, Source};
use super::errors::describe;
use crate::billing::Tally;
use crate::{Error, Result};

pub fn connect(
    scheme: &str,
    bucket: &str,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
    tally: Tally,
) -> Result<Bucket> {
    let (variables, http) = (Variables::new(variables), MeteredConnector(tally));
    // Each sets the bucket last, since a variable such as AWS_BUCKET may be there for another program.
    let (source, limits_changes) = match scheme {
        "s3" => aws::source(bucket, &variables, http)?,
        "gs" => (google::source(bucket, &variables, http)?, true),
        "az" => (azure_source(bucket, &variables, http), false),
        _ => return Err(Error::Refused(format!("{scheme}:// is not a kind of store"))),
    };
    Ok(Bucket::new(format!("{scheme}://{bucket}"), Sessions::new(source)?, limits_changes))
}

fn azure_source(container: &str, variables: &Variables, http: MeteredConnector) -> Source {
    let builder = variables.settings(&["azure_", "identity_endpoint"]).fold(
        MicrosoftAzureBuilder::new().with_retry(no_retries()).with_client_options(client_options()),
        |builder, (key, value)| builder.with_config(key, value),
    );
    let builder = builder.with_container_name(container).with_http_connector(http);
    Source::Builtin(Arc::new(move || Ok(Client::new(builder.clone().build().map_err(unusable)?))))
}

/// The client's own retries would multiply those of `crate::retry`.
fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// Each request has a time limit of its own.
fn client_options() -> ClientOptions {
    ClientOptions::new().with_connect_timeout(Duration::from_secs(3)).with_timeout_disabled()
}

fn unusable(error: object_store::Error) -> Error {
    Error::Refused(describe(&error))
}

/// Environment variables, in the order given. Some are secrets.
struct Variables(Vec<(String, String)>);

impl Variables {
    fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let text = |(name, value): (OsString, OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Self(variables.into_iter().filter_map(text).collect())
    }

    /// Those that are not empty.
    fn by_name(&self) -> BTreeMap<&str, &str> {
        let set = self.0.iter().filter(|(_, value)| !value.is_empty());
        set.map(|(name, value)| (&name[..], &value[..])).collect()
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.by_name().get(name).copied()
    }

    /// Picks out one provider's settings.
    fn settings<K: FromStr>(&self, prefixes: &[&str]) -> impl Iterator<Item = (K, String)> {
        self.0.iter().filter_map(move |(name, value)| {
            let name = name.to_ascii_lowercase();
            let key =
                prefixes.iter().any(|it| name.starts_with(it)).then(|| name.parse().ok())??;
            Some((key, value.clone()))
        })
    }
}

/// Reads a switch as `object_store` does.
fn is_on(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&&*value.to_ascii_lowercase())
}
