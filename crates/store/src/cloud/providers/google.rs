//! GCS: its settings, and the kinds of credentials file that `object_store` does not read.

use std::sync::Arc;

use futures::FutureExt;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use reqsign_core::ProvideCredential;
use reqsign_google::FileCredentialProvider;

use super::metered::MeteredConnector;
use super::session::{Client, Source};
use super::{Variables, client_options, host, no_retries, unusable};
use crate::{Error, Result};

/// Where `gcloud` saves the default credentials, under the home folder.
const DEFAULT_FILE: &str = ".config/gcloud/application_default_credentials.json";
/// The types of file whose contents are exchanged for a token here.
const EXCHANGED: [&str; 2] = ["external_account", "impersonated_service_account"];

pub fn source(bucket: &str, variables: &Variables, http: MeteredConnector) -> Result<Source> {
    let builder = GoogleCloudStorageBuilder::new();
    let builder = variables.settings(&["google_"]).fold(
        builder.with_retry(no_retries()).with_client_options(client_options()),
        |builder, (key, value)| builder.with_config(key, value),
    );
    let builder = builder.with_bucket_name(bucket).with_http_connector(http);
    let Some(path) = exchanged_file(&builder, variables) else {
        return Ok(Source::Builtin(Arc::new(move || client(builder.clone()))));
    };
    let context = host::context(variables, "google_")?;
    Ok(Source::Loaded(Arc::new(move || {
        let (builder, context, path) = (builder.clone(), context.clone(), path.clone());
        let load = async move {
            let found = FileCredentialProvider::new(&path).provide_credential(&context).await;
            let token =
                found.map_err(|error| host::failure(&path, &error))?.and_then(|it| it.token);
            let token = token.ok_or_else(|| Error::Refused(format!("{path} gave no token")))?;
            host::check_header(&token.access_token)?;
            let expires = token.expires_at.map(|at| at.as_system_time());
            Ok(client(builder.with_bearer_token(token.access_token))?.expiring(expires))
        };
        load.boxed()
    })))
}

fn client(builder: GoogleCloudStorageBuilder) -> Result<Client> {
    builder.build().map(Client::new).map_err(unusable)
}

/// The path of the default credentials, if they are in use and of a type in [`EXCHANGED`].
fn exchanged_file(builder: &GoogleCloudStorageBuilder, variables: &Variables) -> Option<String> {
    let others = [Key::ServiceAccount, Key::ServiceAccountKey, Key::BearerToken];
    if others.iter().any(|key| builder.get_config_value(key).is_some()) {
        return None;
    }
    let usual = || Some(format!("{}/{DEFAULT_FILE}", variables.get("HOME")?));
    let path = builder.get_config_value(&Key::ApplicationCredentials).or_else(usual)?;
    let file: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
    EXCHANGED.contains(&file["type"].as_str()?).then_some(path)
}
