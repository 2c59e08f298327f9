//! Redis's own tools, over TLS and with a password.

use std::fs;

use tacit_harness::{redis_tool, run};

use crate::site::Site;

const CONFIG: &str = r#"
[tls]
certificate = "cert.pem"
key = "key.pem"

[users.default]
password = "first"

[users.nurse]
password = "second"
keys = ["chart:*"]
"#;

#[test]
fn redis_cli_and_redis_benchmark_log_in_over_tls() {
    let site = Site::directory();
    let write = |name: &str, text: &str| {
        let path = site.tacit.folder().join(name);
        fs::write(&path, text).expect("a file");
        path.display().to_string()
    };
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).expect("a key");
    let certificate = write("cert.pem", &pair.cert.pem());
    write("key.pem", &pair.signing_key.serialize_pem());
    let config = write("tacit.toml", CONFIG);
    let server = site.tacit.serve(&["--create", "--capacity", "16MiB", "--config", &config]);
    let tool = |name, args: &str| {
        let mut tool = redis_tool(name, server.port());
        run(tool.args(["--tls", "--cacert", &certificate]).args(args.split(' ')))
    };

    assert!(tool("redis-cli", "GET chart:1").starts_with("NOAUTH"));
    assert_eq!(tool("redis-cli", "-a first SET chart:1 stable"), "OK\n");
    assert_eq!(tool("redis-cli", "-3 --user nurse --pass second GET chart:1"), "stable\n");
    assert!(tool("redis-cli", "--user nurse --pass second GET pay:1").starts_with("NOPERM"));
    tool("redis-benchmark", "-a first -t set -n 200 -c 5 -P 8 -d 20000");
    assert_eq!(tool("redis-cli", "-a first STRLEN key:__rand_int__"), "20000\n");
}
