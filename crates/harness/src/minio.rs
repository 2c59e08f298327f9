//! MinIO, a real S3 server.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::{Process, command, eventually};

/// The bucket that each server starts with.
pub const BUCKET: &str = "tacit";
const USER: &str = "tacit-test";
const PASSWORD: &str = "tacit-test-password";
const REGION: &str = "us-east-1";

/// Starts a server that keeps its files in `folder`, and makes its bucket if that is new.
pub fn start_in(folder: &Path) -> Process {
    let server = Process::on_free_port("API: http://127.0.0.1:", |port| {
        let mut minio = command("minio");
        minio.args(["server", "--address", &format!("127.0.0.1:{port}"), "--certs-dir"]);
        minio.args([folder.join("certs"), folder.join("data")]).envs([
            ("MINIO_ROOT_USER", USER),
            ("MINIO_ROOT_PASSWORD", PASSWORD),
            ("MINIO_BROWSER", "off"),
            ("MINIO_CALLHOME_ENABLE", "off"),
            ("MINIO_UPDATE", "off"),
        ]);
        minio
    });
    if folder.join("data").join(BUCKET).exists() {
        return server;
    }
    let mut create = put(server.port(), BUCKET);
    eventually("MinIO to make a bucket", || {
        Process::spawn(&mut create).wait().success().then_some(())
    });
    server
}

/// Starts a server in a temporary folder.
pub fn start() -> Process {
    let folder = tempfile::tempdir().expect("a temporary folder");
    start_in(folder.path()).owning(folder)
}

/// A signed request, for what `object_store` has no call for.
pub fn put(port: u16, path: &str) -> Command {
    let mut curl = command("curl");
    curl.args(["--disable", "--fail-with-body", "--max-time", "60", "--request", "PUT"]);
    curl.args(["--aws-sigv4", &format!("aws:amz:{REGION}:s3")]);
    curl.args(["--user", &format!("{USER}:{PASSWORD}")]);
    curl.arg(format!("http://127.0.0.1:{port}/{path}"));
    curl
}

/// The settings that reach a server at `port`, which may be a relay's.
pub fn variables(port: u16) -> Vec<(OsString, OsString)> {
    vec![
        ("AWS_ACCESS_KEY_ID".into(), USER.into()),
        ("AWS_SECRET_ACCESS_KEY".into(), PASSWORD.into()),
        ("AWS_REGION".into(), REGION.into()),
        ("AWS_ENDPOINT_URL".into(), format!("http://127.0.0.1:{port}").into()),
        ("AWS_ALLOW_HTTP".into(), "true".into()),
    ]
}
