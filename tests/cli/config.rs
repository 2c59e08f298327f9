//! `serve --config`, `hash-password` and the audit log's file.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;

use tacit_harness::{Signal, command, eventually};

use super::*;

const AUDIT: &str = "[audit]\npath = 'audit.jsonl'\n";

fn serve_with(tacit: &Tacit, config: &str) -> Process {
    tacit.serve(&["--config", file(tacit, "tacit.toml", config).to_str().unwrap()])
}

fn hash_password(tacit: &Tacit, input: impl AsRef<[u8]>) -> Command {
    let mut hash = command(env!("CARGO_BIN_EXE_tacit"));
    hash.arg("hash-password").stdin(File::open(file(tacit, "password", input)).unwrap());
    hash
}

#[test]
fn files_saved_on_windows_give_a_user_whose_secrets_stay_out_of_the_log() {
    let tacit = with_store();
    let hash = succeeds(&mut hash_password(&tacit, "\u{feff}private-zoë \r\n")).out;
    assert!(hash.starts_with("$argon2id$"));
    let config = format!("\u{feff}{AUDIT}[users.zoe]\npassword = \"{}\"\n", hash.trim_end());
    let mut server = serve_with(&tacit, &config.replace('\n', "\r\n"));

    let mut client = Client::connect(server.port());
    for (request, reply) in [
        (&["SET", "private-key", "private-value"][..], "-NOAUTH"),
        (&["AUTH", "private-name", "private-guess"], "-WRONGPASS"),
        (&["AUTH", "zoe", "private-zoë "], "+OK"),
        (&["SET", "private-key", "private-value"], "+OK"),
        (&["INCR", "private-key"], "-ERR"),
        (&["private-command", "private-key"], "-ERR"),
    ] {
        assert!(client.call(request).starts_with(reply.as_bytes()), "{request:?}");
    }
    client.send_raw(b"GET 'private-key\r\n");
    assert!(client.read().unwrap().starts_with(b"-ERR Protocol error"));
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code(), Some(0));
    assert!(!server.log().contains("private-"), "{}", server.log());
    let audit = fs::read_to_string(tacit.folder().join("audit.jsonl")).unwrap();
    assert_eq!((audit.matches("private-key").count(), audit.matches("private-").count()), (3, 3));
}

#[test]
fn hash_password_refuses_what_is_not_one_password() {
    let tacit = machine();
    fails(&mut hash_password(&tacit, "\n"), "no password");
    fails(&mut hash_password(&tacit, "a\nb\n"), "more than one line");
    fails(&mut hash_password(&tacit, b"\xff\xfea\0"), "not UTF-8");
    fails(&mut hash_password(&tacit, "a".repeat(100_000)), "4,096 bytes");
}

#[test]
fn a_faulty_file_is_refused_with_its_line_and_without_its_password() {
    let tacit = machine();
    let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
    file(&tacit, "cert.pem", ours.cert.pem());
    file(&tacit, "other.pem", other.signing_key.serialize_pem());
    std::os::unix::fs::symlink("vault/audit.jsonl", tacit.folder().join("link")).unwrap();
    let tls = |key| format!("[tls]\ncertificate = 'cert.pem'\nkey = '{key}'");
    for (text, line, cause) in [
        ("\n[user.a]\npassword = '271828'", 2, "unknown key `user`"),
        ("[users.a]\npassword = '271828'\nreadonly = true", 3, "unknown field `readonly`"),
        ("[users.a]\npassword = 271828", 2, "expected a string"),
        ("[users.a]\npassword = x271828", 2, "quoted"),
        ("[users.a]\npassword = \u{201c}271828\u{201d}", 2, "quoted"),
        ("[users]\na = '271828'", 2, "expected a table such as [users.NAME]"),
        ("\n[users.a]\nkeys = ['*']", 2, "missing field `password`"),
        ("[users.a]\npassword = ''", 2, "from 1 to 4,096 bytes"),
        ("[users.a]\npassword = '$argon2id$v=19$m=8,t=1,p=1$271828271828'", 2, "Argon2 hash"),
        ("[users.a]\npassword = '271828'\nkeys = 'a*'", 3, "expected a list such as"),
        ("[[users]]\npassword = '271828'", 1, "expected a table such as [users.NAME]"),
        ("[users.a]\npassword = '$2b$12$271828'", 2, "not Argon2"),
        ("[audit]\npath = ''", 2, "the path is empty"),
        ("[audit]\npath = 'tacit.toml'", 2, "holds something else"),
        ("[audit]\npath = 'link'", 2, "a link to a file that does not exist"),
        ("[users.a]\npassword = '271828'\n[users.a]", 3, "duplicate key"),
        ("[users.'a b']\npassword = '271828'", 1, "one word"),
        (&tls("none.pem"), 3, "cannot read"),
        (&tls("cert.pem"), 3, "no unencrypted private key"),
        (&tls("other.pem"), 3, "not the key of the first certificate"),
        ("[audit]\npath = 'none/audit.jsonl'", 2, "cannot keep the audit log"),
        ("[audit]\npath = 'vault/audit.jsonl'", 2, "inside the store"),
    ] {
        let args = ["--create".into(), "--config".into(), file(&tacit, "tacit.toml", text)];
        fails(serve(&tacit).args(&args), &format!("tacit.toml, line {line}: "));
        let message = String::from_utf8(serve(&tacit).args(args).output().unwrap().stderr).unwrap();
        assert_has(&message, cause);
        assert!(!message.contains("271828"), "{message}");
    }
    for (bytes, cause) in [(&b"\xff\xfe[\0"[..], "not UTF-8"), (b"[users]", "no [users.NAME]")] {
        fails(serve(&tacit).arg("--config").arg(file(&tacit, "tacit.toml", bytes)), cause);
    }
    fails(serve(&tacit).args(["--config", "none.toml"]), "cannot read none.toml");
    assert!(!Path::new(tacit.store()).exists());
}

#[test]
fn the_audit_log_is_private_and_is_rotated_by_a_signal() {
    let tacit = with_store();
    let (path, old) = (file(&tacit, "audit.jsonl", "{\"cut"), tacit.folder().join("audit.1"));
    let mut server = serve_with(&tacit, AUDIT);
    set(&server, "before", "1");
    fs::rename(&path, &old).unwrap();
    server.signal(Signal::HUP);
    server.wait_for_line("reopened the audit log").unwrap();
    set(&server, "after", "1");
    for (path, key, lines) in [(old, "before", 2), (path, "after", 1)] {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        let text = fs::read_to_string(path).unwrap();
        let last: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
        assert_eq!((text.lines().count(), &last["keys"][0]), (lines, &Value::from(key)));
    }
}

#[test]
fn nothing_runs_while_the_audit_log_cannot_be_written() {
    let tacit = with_store();
    // A limit on the size of files stands in for a full disk, and a sparse log goes past it.
    let mut shell = command("sh");
    shell.args(["-c", r#"trap '' XFSZ; ulimit -f 1048576; exec "$@""#, "sh"]);
    let serve = serve(&tacit);
    shell.arg(serve.get_program()).args(serve.get_args()).env("TACIT_HOME", tacit.home());
    shell.arg("--config").arg(file(&tacit, "tacit.toml", AUDIT));
    let server = Process::announcing(&mut shell, "Ready for Redis clients on 127.0.0.1:");
    let log = File::options().write(true).open(tacit.folder().join("audit.jsonl")).unwrap();
    let client = &mut Client::connect(server.port());
    let mut call = |request: &[&str]| String::from_utf8(client.call(request)).unwrap();
    assert_eq!(call(&["SET", "a", "logged"]), "+OK\r\n");

    assert_eq!([call(&["BEGIN"]), call(&["SET", "a", "half"])], ["+OK\r\n"; 2]);

    log.set_len(2 << 30).unwrap();
    let refusal = "-LOADING nothing was changed, because the audit log cannot be written\r\n";
    assert_eq!(call(&["SET", "b", "half"]), refusal);
    assert!(call(&["COMMIT"]).starts_with("-ABORTED"));
    assert_eq!([call(&["SET", "a", "unlogged"]), call(&["GET", "a"])], [refusal; 2]);
    assert_eq!(call(&["PING"]), "+PONG\r\n");
    eventually("a report", || server.log().contains("cannot write the audit log").then_some(()));

    log.set_len(0).unwrap();
    assert_eq!(call(&["GET", "a"]), "$6\r\nlogged\r\n");
}
