//! MinIO, a real S3 server.

use std::path::Path;
use std::process::Command;

use tacit_harness::{Process, command, eventually, run};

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

/// Lets unsigned requests use the bucket.
pub fn allow_unsigned(port: u16) {
    let resources = [format!("arn:aws:s3:::{BUCKET}"), format!("arn:aws:s3:::{BUCKET}/*")];
    let policy = serde_json::json!({
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": resources}],
    });
    set_policy(port, &policy);
}

/// The policy in the manual, for unsigned requests.
pub fn manuals_policy() -> serde_json::Value {
    let manual = include_str!("../../docs/operations.md");
    let policy =
        manual.split("```json").nth(1).and_then(|rest| rest.split("```").next()).expect("a policy");
    let policy = policy.replace("BUCKET", BUCKET).replace("PREFIX", crate::site::PREFIX);
    let mut policy: serde_json::Value = serde_json::from_str(&policy).expect("JSON");
    for statement in policy["Statement"].as_array_mut().expect("statements") {
        statement["Principal"] = "*".into();
    }
    policy
}

/// Makes the bucket's versioning `Enabled` or `Suspended`.
pub fn set_versioning(port: u16, status: &str) {
    let mut put = put(port, &format!("{BUCKET}?versioning="));
    put.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
    put.args(["--header", "content-type: application/xml", "--data"]);
    run(put.arg(format!(
        "<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>"
    )));
}

/// Sets the bucket's policy.
pub fn set_policy(port: u16, policy: &serde_json::Value) {
    let mut put = put(port, &format!("{BUCKET}?policy="));
    put.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
    run(put.args(["--json", &policy.to_string()]));
}

/// A signed request, for what `object_store` has no call for.
fn put(port: u16, path: &str) -> Command {
    let mut curl = command("curl");
    curl.args(["--disable", "--fail-with-body", "--max-time", "60", "--request", "PUT"]);
    curl.args(["--aws-sigv4", &format!("aws:amz:{REGION}:s3")]);
    curl.args(["--user", &format!("{USER}:{PASSWORD}")]);
    curl.arg(format!("http://127.0.0.1:{port}/{path}"));
    curl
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
