//! Azurite, Microsoft's emulator of Azure Blob Storage.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use tacit_harness::{Process, command, run};

use crate::site::Variables;

/// The container that each server starts with.
pub const CONTAINER: &str = "tacit";
const ACCOUNT: &str = "tacittest";
const KEY: &[u8] = b"a key that is good only in tests";

/// Starts a server that keeps its blobs in memory, and makes its container.
pub fn start() -> Process {
    let mut azurite = command("azurite-blob");
    azurite.args(["--blobHost", "127.0.0.1", "--blobPort", "0"]);
    azurite.args(["--disableTelemetry", "--inMemoryPersistence", "--silent"]);
    azurite.env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{}", BASE64_STANDARD.encode(KEY)));
    let server = Process::announcing(&mut azurite, "listens on http://127.0.0.1:");
    create_container(server.port());
    server
}

/// `object_store` cannot make a container, so this signs the one request with the shared key.
fn create_container(port: u16) {
    const VERSION: &str = "x-ms-version:2023-11-03";
    // The method, eleven standard headers that are all absent, and then the resource.
    let gap = "\n".repeat(12);
    let text = format!("PUT{gap}{VERSION}\n/{ACCOUNT}/{ACCOUNT}/{CONTAINER}\nrestype:container");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, KEY), text.as_bytes());
    let signature = BASE64_STANDARD.encode(signature);
    let mut create = command("curl");
    create.args(["--disable", "--fail-with-body", "--max-time", "60", "--request", "PUT"]);
    create.args(["--header", VERSION]);
    create.args(["--header", &format!("Authorization: SharedKey {ACCOUNT}:{signature}")]);
    run(create.arg(format!("{}/{CONTAINER}?restype=container", endpoint(port))));
}

fn endpoint(port: u16) -> String {
    format!("http://127.0.0.1:{port}/{ACCOUNT}")
}

/// The settings that reach a server at `port`.
pub fn variables(port: u16) -> Variables {
    vec![
        ("AZURE_STORAGE_ACCOUNT_NAME".into(), ACCOUNT.into()),
        ("AZURE_STORAGE_ACCOUNT_KEY".into(), BASE64_STANDARD.encode(KEY).into()),
        ("AZURE_STORAGE_ENDPOINT".into(), endpoint(port).into()),
        ("AZURE_ALLOW_HTTP".into(), "true".into()),
    ]
}
