//! A cloud store that cannot be used is refused with the cause.

use std::process::Command;

use tacit_harness::{Client, Link, Process, Relay, Rewrite, Tacit, run};

use crate::minio;
use crate::site::{SMALL, Site};

/// Runs a command that must fail, and checks that it names the cause.
#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let mut process = Process::spawn(command);
    assert!(matches!(process.wait().code(), Some(1..=8)));
    assert!(process.log().contains(cause), "the error does not say {cause:?}");
}

fn serve(tacit: &Tacit) -> Command {
    let mut serve = tacit.command("serve");
    serve.args(["--listen", "127.0.0.1:0"]);
    serve
}

#[test]
fn a_store_that_ignores_put_if_absent() {
    const CAUSE: &str = "does not enforce put-if-absent";
    let strip = Rewrite { name: "If-None-Match", line: "" };
    let (mut site, _relay) = Site::minio_behind(|port| Relay::rewriting(port, strip));
    // A signature covers the header, so MinIO would notice that it is gone.
    minio::allow_unsigned(site.server_port());
    site.tacit = site.tacit.with_variables([("AWS_SKIP_SIGNATURE", "true")]);
    assert_refused(site.tacit.command("init").args(SMALL), CAUSE);

    // A store that was made over a sound link is probed again whenever it is opened.
    let direct = || minio::variables(site.server_port());
    run(site.tacit.command("init").args(SMALL).envs(direct()));
    assert_refused(&mut serve(&site.tacit), CAUSE);
    let tacit = site.tacit.on_another_machine().with_variables(direct());
    let server = tacit.serve(&[]);
    assert_eq!(Client::connect(server.port()).call(&["SET", "key", "value"]), b"+OK\r\n");
}

#[test]
fn wrong_credentials() {
    let site = Site::minio();
    run(site.tacit.command("init").args(SMALL));
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        for mut command in [serve(&site.tacit), site.tacit.command("export")] {
            assert_refused(command.env(name, "mistyped"), "refused the credentials");
        }
    }
}

#[test]
fn a_missing_bucket() {
    let mut site = Site::minio();
    site.tacit = site.tacit.with_store("s3://absent/vault");
    assert_refused(site.tacit.command("init").args(SMALL), "bucket or container does not exist");
    assert_refused(serve(&site.tacit).arg("--create"), "bucket or container does not exist");
    assert_refused(&mut serve(&site.tacit), "bucket or container does not exist");
}

#[test]
fn an_endpoint_that_hangs_up() {
    let (site, relay) = Site::minio_behind(Relay::to);
    relay.set(Link::Cut);
    assert_refused(serve(&site.tacit).arg("--create"), &format!("127.0.0.1:{}", relay.port()));
}
