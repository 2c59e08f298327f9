//! MinIO, a real S3 server.

use std::path::Path;

use tacit_harness::{Process, command, eventually};

use crate::site::Variables;

/// The bucket that each server starts with.
pub const BUCKET: &str = "tacit";
const USER: &str = "tacit-test";
const PASSWORD: &str = "tacit-test-password";
const REGION: &str = "us-east-1";

/// Starts a server that keeps its files in `folder`, and makes its bucket.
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
    let mut create = command("curl");
    create.args(["--disable", "--fail", "--max-time", "60", "--request", "PUT"]);
    create.args(["--aws-sigv4", &format!("aws:amz:{REGION}:s3")]);
    create.args(["--user", &format!("{USER}:{PASSWORD}")]);
    create.arg(format!("http://127.0.0.1:{}/{BUCKET}", server.port()));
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

/// The settings that reach a server at `port`, which may be a relay's.
pub fn variables(port: u16) -> Variables {
    vec![
        ("AWS_ACCESS_KEY_ID".into(), USER.into()),
        ("AWS_SECRET_ACCESS_KEY".into(), PASSWORD.into()),
        ("AWS_REGION".into(), REGION.into()),
        ("AWS_ENDPOINT_URL".into(), format!("http://127.0.0.1:{port}").into()),
        ("AWS_ALLOW_HTTP".into(), "true".into()),
    ]
}
