//! The settings of a bucket on MinIO.

use tacit_harness::minio::put;
pub use tacit_harness::minio::{BUCKET, start, start_in, variables};
use tacit_harness::run;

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
    let manual = include_str!("../../docs/guide/s3.md");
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
