//! The stores' conformance suite, against real cloud servers.

use std::sync::Arc;

use tacit_store::{CloudStore, Retrying};

use crate::site::Variables;
use crate::{azurite, minio};

fn check(scheme: &str, bucket: &str, variables: &Variables) {
    let checked = tacit_store::conformance::check(&|| {
        let store = CloudStore::connect(scheme, bucket, "some/prefix", variables.clone());
        // MinIO hangs up after it refuses a put, which can fail the connection's next request.
        Arc::new(Retrying(Arc::new(store.expect("a client"))))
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
