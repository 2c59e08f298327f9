//! The stores' conformance suite, against real cloud servers.

use std::sync::Arc;

use tacit_harness::{Relay, Rewrite};
use tacit_store::CloudStore;

use crate::site::Variables;
use crate::{azurite, minio};

fn check(scheme: &str, bucket: &str, variables: &Variables) {
    let checked = tacit_store::conformance::check(&|| {
        let store = CloudStore::connect(scheme, bucket, "some/prefix", variables.clone());
        // MinIO hangs up after it refuses a put, which can fail the connection's next request.
        Arc::new(store.expect("a client"))
    });
    assert_eq!(checked, Ok(()));
}

#[test]
fn minio_conforms() {
    let server = minio::start();
    check("s3", minio::BUCKET, &minio::variables(server.port()));
}

#[test]
fn azurite_conforms() {
    let server = azurite::start();
    check("az", azurite::CONTAINER, &azurite::variables(server.port()));
}

/// GCS's XML interface follows S3's but for the header of a conditional put, which a relay translates.
#[test]
fn the_gcs_client_conforms_on_minio() {
    let server = minio::start();
    minio::allow_unsigned(server.port());
    let translate = Rewrite { name: "x-goog-if-generation-match", line: "If-None-Match: *\r\n" };
    let relay = Relay::rewriting(server.port(), translate);
    let account = serde_json::json!({
        "gcs_base_url": format!("http://127.0.0.1:{}", relay.port()),
        "disable_oauth": true,
        "client_email": "",
        "private_key": "",
        "private_key_id": "",
    });
    let variables = vec![
        ("GOOGLE_SERVICE_ACCOUNT_KEY".into(), account.to_string().into()),
        ("GOOGLE_SKIP_SIGNATURE".into(), "true".into()),
        ("GOOGLE_ALLOW_HTTP".into(), "true".into()),
    ];
    check("gs", minio::BUCKET, &variables);
}
