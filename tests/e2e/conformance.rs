//! The stores' conformance suite, against real cloud servers.

use std::sync::Arc;

use tacit_store::CloudStore;

use crate::site::Variables;
use crate::{azurite, minio};

fn check(scheme: &str, bucket: &str, variables: &Variables) {
    let connect = || CloudStore::connect(scheme, bucket, "some/prefix", variables.clone());
    let checked = tacit_store::conformance::check(&|| Arc::new(connect().expect("a client")));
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
