//! What `reqsign` needs of this machine to load credentials: files, programs, HTTP and hashes.

use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use aws_lc_rs::{digest, hmac};
use bytes::Bytes;
use object_store::ClientConfigKey;
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Env, Error, ErrorKind, FileRead, HttpSend, Result,
};

use super::{Variables, client_options, unusable};

const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const MOST_OUTPUT_BYTES: u64 = 1 << 20;

/// A context that reads these variables and files, and nothing else.
pub fn files(variables: &Variables) -> Context {
    let named = variables.by_name().into_iter().map(|(name, value)| (name.into(), value.into()));
    Context::new().with_env(Environment(named.collect())).with_file_read(Host)
}

/// A whole context. Its requests obey the settings with this prefix, such as a proxy.
pub fn context(variables: &Variables, prefix: &str) -> crate::Result<Context> {
    let setting = |(name, value): (String, String)| {
        Some((name.strip_prefix(prefix)?.parse::<ClientConfigKey>().ok()?, value))
    };
    let options = (variables.settings(&[prefix]).filter_map(setting))
        .fold(client_options(), |options, (key, value)| options.with_config(key, value));
    // A credentials file may name a local agent that has no TLS.
    let options = options.with_allow_http(true).with_timeout(REQUEST_LIMIT);
    let http = Http(ReqwestConnector::default().connect(&options).map_err(unusable)?);
    Ok(files(variables).with_http_send(http).with_command_execute(Host).with_crypto(Host))
}

/// Why `source` gave no credentials.
pub fn failure(source: &str, error: &Error) -> crate::Error {
    let text = error.to_string();
    // A parser quotes what it could not read, which may be a secret.
    let cause = text.split_once(": ").filter(|(head, _)| head.contains("parse"));
    let cause = cause.map_or(&text[..], |(head, _)| head).trim_end_matches([':', ' ']);
    let text = format!("cannot load credentials from {source}: {cause}");
    match error.kind() {
        ErrorKind::Unexpected | ErrorKind::RateLimited => crate::Error::Failed(text),
        _ => crate::Error::Refused(text),
    }
}

/// `object_store` panics on a credential that a header cannot carry.
pub fn check_header(credential: &str) -> crate::Result<()> {
    let why = "the credentials have a character that cannot be sent";
    let is_sendable = credential.bytes().all(|byte| byte.is_ascii_graphic());
    is_sendable.then_some(()).ok_or_else(|| crate::Error::Refused(why.to_owned()))
}

/// The library's own would print its values.
struct Environment(std::collections::HashMap<String, String>);

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Environment")
    }
}

impl Env for Environment {
    fn var(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    fn vars(&self) -> std::collections::HashMap<String, String> {
        self.0.clone()
    }

    fn home_dir(&self) -> Option<std::path::PathBuf> {
        self.var("HOME").map(Into::into)
    }
}

#[derive(Debug)]
struct Http(HttpClient);

impl HttpSend for Http {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let host = request.uri().host().unwrap_or_default().to_owned();
        let failed = |error| Error::unexpected(format!("{host} gave no answer")).with_source(error);
        let response = self.0.execute(request.map(Into::into)).await.map_err(failed)?;
        let (head, body) = response.into_parts();
        Ok(http::Response::from_parts(head, body.bytes().await.map_err(failed)?))
    }
}

#[derive(Debug)]
struct Host;

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|error| Error::config_invalid(format!("{path}: {error}")))
    }
}

/// A program that is ended if nothing waits for it any more.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// Its standard error is dropped, since it would go into logs and might hold a secret.
async fn run(program: &str, args: &[&str]) -> io::Result<CommandOutput> {
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = Running(command.spawn()?);
    let mut pipe = child.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.take(MOST_OUTPUT_BYTES);
    let read = tokio::task::spawn_blocking(move || {
        let mut stdout = Vec::new();
        pipe.read_to_end(&mut stdout).map(|_| stdout)
    });
    let stdout = read.await??;
    loop {
        if let Some(status) = child.0.try_wait()? {
            let stderr = b"run it by hand to see why".to_vec();
            return Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr });
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

impl CommandExecute for Host {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let failed = |error| Error::config_invalid(format!("cannot run {program}: {error}"));
        run(program, args).await.map_err(failed)
    }
}

fn sized<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}

/// SHA-1 only names the files of SSO's cache.
impl CryptoProvider for Host {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}
