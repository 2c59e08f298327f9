//! S3: its settings, and credentials from a profile.

use std::ffi::OsString;
use std::sync::Arc;

use futures::FutureExt;
use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use reqsign_aws_core::{
    Credential, DefaultCredentialProvider, ProcessCredentialProvider, Profile, SharedConfig,
};
use reqsign_core::{Context, ProvideCredential};

use super::metered::MeteredConnector;
use super::session::{Client, Source};
use super::{Variables, client_options, host, is_on, no_retries, unusable};
use crate::{Error, Result};

/// A profile with any of these says where its credentials come from.
const SOURCES: [&str; 5] =
    ["aws_access_key_id", "credential_process", "role_arn", "sso_session", "sso_start_url"];
/// Services with S3's API that allow one change a second to one name.
const LIMIT_CHANGES: [&str; 2] = [".r2.cloudflarestorage.com", "storage.googleapis.com"];

/// Returns where clients come from, and whether the service limits the changes to one name.
pub fn source(
    bucket: &str,
    variables: &Variables,
    http: MeteredConnector,
) -> Result<(Source, bool)> {
    let (builder, profile) = configure(variables)?;
    let builder = builder.with_bucket_name(bucket).with_http_connector(http);
    check_virtual_host(&builder, bucket)?;
    let limits_changes =
        endpoint(&builder).is_some_and(|it| LIMIT_CHANGES.iter().any(|host| it.contains(host)));
    let source = if profile.as_ref().is_some_and(has_credentials) {
        from_profile(builder, host::context(variables, "aws_")?)
    } else if !names_credentials(&builder)
        && variables.get("AWS_EC2_METADATA_DISABLED").is_some_and(is_on)
    {
        return Err(Error::Refused(
            "no AWS credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY"
                .to_owned(),
        ));
    } else {
        Source::Builtin(Arc::new(move || client(builder.clone())))
    };
    Ok((source, limits_changes))
}

/// The endpoint, if the profile that is in use gives one.
pub fn profile_endpoint(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Option<String> {
    configure(&Variables::new(variables)).ok()?.1?.endpoint_url().map(str::to_owned)
}

/// Applies the variables. Unless they give credentials, a profile fills in what they leave out.
fn configure(variables: &Variables) -> Result<(AmazonS3Builder, Option<Profile>)> {
    let mut builder = variables.settings(&["aws_"]).fold(
        AmazonS3Builder::new().with_retry(no_retries()).with_client_options(client_options()),
        |builder, (key, value)| builder.with_config(key, value),
    );
    if names_credentials(&builder) {
        return Ok((builder, None));
    }
    let unreadable = |why: String| Error::Refused(format!("cannot read the AWS profile: {why}"));
    // It waits for nothing, since files are read on this thread.
    let profile = SharedConfig::new().load(&host::files(variables)).now_or_never();
    let profile = profile.ok_or_else(|| unreadable("it is not ready".to_owned()))?;
    let profile = profile.map_err(|error| unreadable(error.to_string()))?;
    if !has_credentials(&profile) {
        if variables.get("AWS_PROFILE").is_none_or(|name| name == "default") {
            return Ok((builder, None));
        }
        // A misspelt name must not lead to the machine's own role.
        if ["region", "endpoint_url"].iter().all(|key| profile.get(key).is_none()) {
            let name = profile.name();
            return Err(Error::Refused(format!(
                "AWS_PROFILE names the profile {name}, which is missing or empty"
            )));
        }
    }
    if let Some(region) = profile.region() {
        builder = builder.with_config(Key::DefaultRegion, region);
    }
    if let Some(url) = profile.endpoint_url().filter(|_| endpoint(&builder).is_none()) {
        builder = builder.with_endpoint(url);
    }
    Ok((builder, Some(profile)))
}

fn has_credentials(profile: &Profile) -> bool {
    SOURCES.iter().any(|key| profile.get(key).is_some())
}

/// Whether the variables choose one of the sources that `object_store` reads itself.
fn names_credentials(builder: &AmazonS3Builder) -> bool {
    let has = |key| builder.get_config_value(&key).is_some();
    has(Key::AccessKeyId)
        || has(Key::SecretAccessKey)
        || has(Key::WebIdentityTokenFile) && has(Key::RoleArn)
        || has(Key::ContainerCredentialsRelativeUri)
        || has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile)
        || has(Key::MetadataEndpoint)
        || builder.get_config_value(&Key::SkipSignature).is_some_and(|it| is_on(&it))
}

fn endpoint(builder: &AmazonS3Builder) -> Option<String> {
    builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint))
}

/// With a virtual host, the endpoint alone chooses the bucket.
fn check_virtual_host(builder: &AmazonS3Builder, bucket: &str) -> Result<()> {
    let style = builder.get_config_value(&Key::VirtualHostedStyleRequest).unwrap_or_default();
    match endpoint(builder) {
        Some(endpoint) if is_on(&style) && !endpoint.contains(&format!("//{bucket}.")) => {
            Err(Error::Refused(format!(
                "with AWS_VIRTUAL_HOSTED_STYLE_REQUEST, the endpoint's host must start with {bucket}"
            )))
        }
        _ => Ok(()),
    }
}

fn client(builder: AmazonS3Builder) -> Result<Client> {
    let objects = builder.clone().build().map_err(unusable)?;
    let single =
        builder.with_credentials(Arc::clone(objects.credentials())).with_disable_bulk_delete(true);
    Ok(Client::new(objects)
        .with_single_deletes(move || Ok(Arc::new(single.build().map_err(unusable)?))))
}

/// Reads the profile anew for each client. A source that fails never gives way to another identity.
fn from_profile(builder: AmazonS3Builder, context: Context) -> Source {
    // It keeps a refreshed SSO token, so it outlives the clients.
    let chain = DefaultCredentialProvider::builder();
    let chain = chain.no_env().no_web_identity().no_process().no_ecs().no_imds().build();
    let shared = Arc::new((builder, context, chain));
    Source::Loaded(Arc::new(move || {
        let shared = Arc::clone(&shared);
        let load = async move {
            let (builder, context, chain) = &*shared;
            let found = credential(context, chain).await;
            let found = found.map_err(|error| host::failure("the AWS profile", &error))?;
            let (key_id, token) = (found.access_key_id, found.session_token);
            token.iter().chain([&key_id]).try_for_each(|it| host::check_header(it))?;
            let keys = AwsCredential { key_id, secret_key: found.secret_access_key, token };
            let keys = Arc::new(StaticCredentialProvider::new(keys));
            let expires = found.expires_in.map(|at| at.as_system_time());
            Ok(client(builder.clone().with_credentials(keys))?.expiring(expires))
        };
        load.boxed()
    }))
}

async fn credential(
    context: &Context,
    chain: &DefaultCredentialProvider,
) -> reqsign_core::Result<Credential> {
    let mut found = chain.provide_credential(context).await?;
    // The chain would hide why a process failed.
    if found.is_none()
        && let Some(command) = SharedConfig::new().load(context).await?.get("credential_process")
    {
        let process = ProcessCredentialProvider::new().with_command(command);
        found = process.provide_credential(context).await?;
    }
    found.ok_or_else(|| reqsign_core::Error::config_invalid("it has no complete credentials"))
}
