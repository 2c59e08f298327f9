//! A real CSV file, and a real Redis's data, go in and come back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tacit_harness::{Client, Process, Tacit, redis_server, redis_tool, run};

use crate::site::Site;

/// The IEEE's register of medium blocks of MAC addresses, from Debian's `ieee-data`. It has
/// thousands of rows, CRLF, quoted commas and line breaks, and text in several scripts.
const REGISTER: &str = "/usr/share/ieee-data/mam.csv";
const KEY_COLUMN: &str = "Assignment";
const SIZE: [&str; 2] = ["--capacity", "8MiB"];

type Row = BTreeMap<String, String>;

on_each_store!(a_real_csv_file_comes_back);

fn parse_row(json: &str) -> Row {
    serde_json::from_str(json).expect("a JSON object of texts")
}

fn parse_export(line: &str) -> (String, Row) {
    let record: Value = serde_json::from_str(line).expect("a line of JSON");
    let text = |field: &str| record[field].as_str().expect("a text");
    (text("key").to_owned(), parse_row(text("value")))
}

fn a_real_csv_file_comes_back(site: Site) {
    let mut file = csv::Reader::from_path(REGISTER).expect("the file from the package ieee-data");
    let rows = file.deserialize::<Row>().map(|row| row.expect("a row"));
    let rows: BTreeMap<_, _> = rows.map(|row| (row[KEY_COLUMN].clone(), row)).collect();
    assert!(rows.len() > 4_000);

    run(site.tacit.command("init").args(SIZE));
    run(site.tacit.command("import").args([REGISTER, "--keep-case", "--key-column", KEY_COLUMN]));

    let server = site.tacit.serve(&[]);
    let mut client = Client::connect(server.port());
    assert_eq!(client.call(&["DBSIZE"]), format!(":{}\r\n", rows.len()).as_bytes());
    assert!(client.info().number("tacit_evictions") > 0);
    for (key, row) in rows.iter().step_by(400) {
        let found = run(redis_tool("redis-cli", server.port()).args(["GET", key]));
        assert_eq!(&parse_row(&found), row);
    }

    // The export runs beside the server.
    let export = run(&mut site.tacit.command("export"));
    assert_eq!(export.lines().count(), rows.len());
    for (found, row) in export.lines().map(parse_export).zip(rows) {
        assert_eq!(found, row);
    }
    server.stop();

    let copy = Site::directory().tacit;
    let file = copy.folder().join("export.jsonl");
    fs::write(&file, &export).expect("a file for the export");
    run(copy.command("init").args(SIZE));
    run(copy.command("import").arg(&file));
    assert!(run(&mut copy.command("export")) == export, "the copy differs");
}

fn sample_dump(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/dumps").join(name)
}

/// Redis, with a copy of a dump loaded. It checks the inside of each packed value.
fn redis_with(dump: &Path) -> (Process, tempfile::TempDir) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    fs::copy(dump, folder.path().join("dump.rdb")).expect("a copy of the dump");
    let path = folder.path().to_str().expect("a path of text");
    let flags = ["--dir", path, "--enable-debug-command", "yes", "--sanitize-dump-payload", "yes"];
    (redis_server(&flags), folder)
}

/// Redis with every type, and with enough keys and elements for several scans and parts.
fn full_redis() -> (Process, tempfile::TempDir) {
    let (redis, folder) = redis_with(&sample_dump("redis-7.0.rdb"));
    let script = "for i = 1, 3000 do
        redis.call('SET', 'key:' .. i, i)
        redis.call('RPUSH', 'many:list', i)
        redis.call('ZADD', 'many:sorted', i / 7, 'member:' .. i)
        redis.call('XADD', 'many:stream', '*', 'field:' .. i % 3, i)
    end
    redis.call('SET', 'vast', string.rep('x', 1000000))";
    let mut client = Client::connect(redis.port());
    assert_eq!(client.call(&["SELECT", "4"]), b"+OK\r\n");
    assert_eq!(client.call(&["EVAL", script, "0"]), b"$-1\r\n");
    (redis, folder)
}

/// All that a server has. The digest covers values, and whether they expire.
fn state_of(redis: &Process) -> [String; 5] {
    let mut client = Client::connect(redis.port());
    [
        "DEBUG DIGEST",
        "FUNCTION LIST WITHCODE",
        "XINFO STREAM stream FULL",
        "XINFO STREAM stream:empty FULL",
        "FCALL first 0",
    ]
    .map(|line| client.call(&line.split(' ').collect::<Vec<_>>()))
    .map(|reply| {
        // How entries are split into nodes is not part of the data.
        let text = String::from_utf8(reply).expect("a text");
        let Some((before, rest)) = text.split_once("radix-tree-keys") else { return text };
        before.to_owned() + rest.split_once("last-generated-id").expect("the stream's state").1
    })
}

fn new_store() -> Tacit {
    let tacit = Site::directory().tacit;
    run(tacit.command("init").args(["--capacity", "16MiB"]));
    tacit
}

/// Redis, with the export of a store loaded.
fn redis_from(tacit: &Tacit) -> (Process, tempfile::TempDir) {
    let path = tacit.folder().join("out.rdb");
    run(tacit.command("export").args(["--format", "rdb", "--output"]).arg(&path));
    redis_with(&path)
}

fn expiry_in(redis: &Process) -> i64 {
    let printed = run(redis_tool("redis-cli", redis.port()).args(["PEXPIRETIME", "expiring"]));
    printed.trim().parse().expect("a time")
}

#[test]
fn a_dump_goes_in_and_redis_loads_the_export() {
    let ((first, folder), tacit) = (full_redis(), new_store());
    assert_eq!(Client::connect(first.port()).call(&["SAVE"]), b"+OK\r\n");
    run(tacit.command("import").arg(folder.path().join("dump.rdb")));
    let (second, _folder) = redis_from(&tacit);
    assert_eq!(state_of(&second), state_of(&first));
    assert_eq!(expiry_in(&second), expiry_in(&first));
}

#[test]
fn a_server_that_refuses_sync_is_imported_by_its_address() {
    let ((first, _folder), tacit) = (full_redis(), new_store());
    let user = "ACL SETUSER mover on >p@ss/word ~* +@all -sync -psync -config -keys";
    assert_eq!(run(redis_tool("redis-cli", first.port()).args(user.split(' '))), "OK\n");
    let address = format!("redis://mover:p%40ss%2Fword@127.0.0.1:{}", first.port());
    run(tacit.command("import").arg(&address));
    let (second, _folder) = redis_from(&tacit);
    assert_eq!(state_of(&second), state_of(&first));
    assert!((expiry_in(&second) - expiry_in(&first)).abs() < 60_000);

    let one = new_store();
    run(one.command("import").arg(address + "/15"));
    let export = run(&mut one.command("export"));
    let keys: Vec<_> = export.lines().filter(|line| line.starts_with(r#"{"key"#)).collect();
    assert_eq!(keys, [r#"{"key":"text","db":15,"value":"fifteen"}"#]);
}

#[test]
fn a_servers_refusal_is_explained_without_the_password() {
    let (redis, tacit) =
        (redis_server(&["--requirepass", "hunter2", "--databases", "32"]), new_store());
    let place = format!("127.0.0.1:{}", redis.port());
    run(redis_tool("redis-cli", redis.port()).args("-a hunter2 -n 20 SET far away".split(' ')));
    for (login, variable, cause) in [
        ("", "", "the server needs a password"),
        (":hunter3@", "", "refused the user's name or password"),
        (":hunter2@", "", "database 20: Tacit has only the databases 0 to 15"),
        ("", "hunter2", "database 20: Tacit has only the databases 0 to 15"),
    ] {
        let mut import = tacit.command("import");
        import.arg(format!("redis://{login}{place}")).env("REDISCLI_AUTH", variable);
        let output = import.output().expect("the command to run");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains(&format!("nothing was imported from redis://{place}: ")), "{said}");
        assert!(
            !output.status.success() && said.contains(cause) && !said.contains("hunter"),
            "{said}"
        );
    }
}

#[test]
fn a_server_is_imported_over_tls_only_if_its_certificate_is_trusted() {
    let tacit = new_store();
    let write = |name: &str, text: String| {
        let path = tacit.folder().join(name);
        fs::write(&path, text).expect("a file");
        path.display().to_string()
    };
    let pair = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a key");
    let own = pair();
    let (certificate, other) =
        (write("own.pem", own.cert.pem()), write("other.pem", pair().cert.pem()));
    let key = write("key.pem", own.signing_key.serialize_pem());
    let redis = Process::on_free_port("Ready to accept connections", |port| {
        let mut redis = tacit_harness::command("redis-server");
        redis.args(["--bind", "127.0.0.1", "--port", "0", "--tls-port", &port.to_string()]);
        redis.args(["--tls-cert-file", &certificate, "--tls-key-file", &key]);
        redis.args(["--tls-auth-clients", "no", "--save", ""]).current_dir(tacit.folder());
        redis
    });
    run(redis_tool("redis-cli", redis.port()).args([
        "--tls",
        "--cacert",
        &certificate,
        "SET",
        "a",
        "b",
    ]));
    let import = |roots: &str| {
        let mut import = tacit.command("import");
        import.arg(format!("rediss://127.0.0.1:{}", redis.port())).env("SSL_CERT_FILE", roots);
        import.output().expect("the command to run")
    };
    assert!(String::from_utf8_lossy(&import(&other).stderr).contains("certificate"));
    assert!(import(&certificate).status.success());
    assert_eq!(run(&mut tacit.command("export")), "{\"key\":\"a\",\"value\":\"b\"}\n");
}
