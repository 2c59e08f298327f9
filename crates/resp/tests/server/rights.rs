//! Logging in, and what each user may then do.

use std::io::ErrorKind;
use std::time::Duration;

use tacit_resp::hash_password;

use crate::{Fixture, config, read, run, small};

pub const USERS: &str = r#"
[users.default]
password = "secret"

[users.nurse]
password = "secret"
keys = ["chart:*", "ward:?"]

[users.auditor]
password = "secret"
read_only = true
"#;

const NOAUTH: &str = "-NOAUTH Authentication required.";
const WRONGPASS: &str = "-WRONGPASS invalid username-password pair or user is disabled.";
const NO_KEY: &str =
    "-NOPERM this user has no permissions to access one of the keys used as arguments";

fn no_command(name: &str) -> String {
    format!("-NOPERM this user has no permissions to run the '{name}' command")
}

#[test]
fn a_guest_can_do_nothing_but_log_in() {
    let server = Fixture::configured(USERS);
    let client = &mut server.connect();
    let commands =
        "PING; GET a; SET a 1; KEYS *; MULTI; BEGIN; WATCH a; INFO; CLIENT LIST; COMMAND";
    for command in commands.split("; ") {
        assert_eq!(run(client, command), NOAUTH, "{command}");
    }
    assert!(run(client, "HELLO 3").starts_with("-NOAUTH HELLO must be called"));
    assert!(run(client, "EXEC").ends_with(&NOAUTH[1..]));
    assert_eq!(server.db.stats().accesses, 0);
}

#[test]
fn a_change_of_user_takes_effect_at_its_place_in_a_pipeline() {
    let server = Fixture::configured(USERS);
    let steps = [
        ("AUTH wrong", WRONGPASS),
        ("AUTH nobody secret", WRONGPASS),
        ("AUTH nurse secret more", "-ERR syntax error"),
        ("SET a 1", NOAUTH),
        ("AUTH secret", "+OK"),
        ("SET a 2", "+OK"),
        ("AUTH nurse wrong", WRONGPASS),
        ("ACL WHOAMI", "$7 default"),
        ("GET a", "$1 2"),
        ("AUTH nurse secret", "+OK"),
        ("GET a", NO_KEY),
        ("ACL WHOAMI", "$5 nurse"),
        ("RESET", "+RESET"),
        ("GET chart:1", NOAUTH),
    ];
    let (commands, replies): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
    assert_eq!(run(&mut server.connect(), &commands.join("; ")), replies.join("; "));
}

#[test]
fn hello_logs_in_with_a_hashed_password_or_changes_nothing() {
    let hash = hash_password("zoë 1".as_bytes()).unwrap();
    let server = Fixture::configured(&format!("{USERS}[users.doctor]\npassword = '{hash}'"));
    let client = &mut server.connect();
    for offer in ["doctor secret", &format!("doctor {hash}"), "nurse 'zoë 1'", "nobody 'zoë 1'"] {
        let replies = run(client, &format!("HELLO 3 AUTH {offer} SETNAME x; GET a"));
        assert_eq!(replies, format!("{WRONGPASS}; {NOAUTH}"));
    }
    assert!(run(client, "HELLO 3 AUTH doctor 'zoë 1' nonsense; GET a").ends_with(NOAUTH));
    let replies = run(client, "HELLO 3 AUTH doctor 'zoë 1'; CLIENT GETNAME; ACL WHOAMI");
    assert!(replies.starts_with("%7 ") && replies.ends_with("; _; $6 doctor"), "{replies}");
}

#[test]
fn a_transaction_cannot_change_its_user() {
    let server = Fixture::configured(USERS);
    let client = &mut server.log_in("nurse");
    let refusal = "-ERR Command not allowed inside a transaction";
    assert_eq!(run(client, "BEGIN; AUTH secret; ROLLBACK"), format!("+OK; {refusal}; +OK"));
    assert_eq!(run(client, "MULTI; HELLO 2 AUTH default secret"), format!("+OK; {refusal}"));
    assert_eq!(run(client, "DISCARD; ACL WHOAMI"), "+OK; $5 nurse");
}

#[test]
fn every_key_of_a_command_must_match_a_pattern() {
    let server = Fixture::configured(USERS);
    let nurse = &mut server.log_in("nurse");
    assert_eq!(run(nurse, "MSET chart:1 pay:1 ward:a 2; GET chart:1"), "+OK; $5 pay:1");
    for command in ["GET ward:ab", "MGET chart:1 pay:1", "RENAME chart:1 pay:1", "DEL chart:1 ''"] {
        assert_eq!(run(nurse, command), NO_KEY, "{command}");
    }
    assert_eq!(run(nurse, "MULTI; DEL chart:1; GET pay:1"), format!("+OK; +QUEUED; {NO_KEY}"));
    assert!(run(nurse, "EXEC").starts_with("-EXECABORT"));
    assert_eq!(run(nurse, "WATCH pay:1"), NO_KEY);
    assert_eq!(run(nurse, "MULTI; DEL chart:1; EXEC; EXISTS chart:1"), "+OK; +QUEUED; *-1; :1");
}

#[test]
fn a_user_with_patterns_learns_nothing_of_the_rest() {
    let server = Fixture::configured(USERS);
    let (admin, nurse) = (&mut server.log_in("default"), &mut server.log_in("nurse"));
    run(admin, "CLIENT SETNAME payroll; MSET chart:1 1 pay:1 2");
    for name in ["dbsize", "flushdb", "flushall"] {
        assert_eq!(run(nurse, name), no_command(name));
    }
    let (list, info) = (run(nurse, "CLIENT LIST"), run(nurse, "INFO everything"));
    assert!(list.contains("user=nurse") && !list.contains("payroll"), "{list}");
    assert!(info.contains("redis_version") && !info.contains("keys=") && !info.contains("used_"));
    assert_eq!(run(admin, "CLIENT LIST").lines().count(), 2);
}

#[test]
fn a_read_only_user_reads_everything_and_writes_nothing() {
    let server = Fixture::configured(USERS);
    server.db.set(b"a", "1").unwrap();
    let auditor = &mut server.log_in("auditor");
    for command in ["set a 2", "del a", "getex a EX 1", "expire a 0", "incr a", "flushall"] {
        assert_eq!(run(auditor, command), no_command(command.split(' ').next().unwrap()));
    }
    assert_eq!(run(auditor, "GET a; DBSIZE; MULTI; TTL a; EXEC"), "$1 1; :1; +OK; +QUEUED; *1 :-1");
}

#[test]
fn listings_leave_out_the_keys_of_others() {
    let server = Fixture::configured(USERS);
    run(&mut server.log_in("default"), "MSET a 0 b 0 chart:1 x pay:1 0 ward:a y z 0");
    let nurse = &mut server.log_in("nurse");
    let own = "*2 $7 chart:1 $6 ward:a";
    assert_eq!(run(nurse, "KEYS *; SCAN 0 COUNT 2"), format!("{own}; *2 $1 0 {own}"));
    assert_eq!(run(nurse, "RANGE a z"), "*4 $7 chart:1 $1 x $6 ward:a $1 y");
    assert_eq!(run(nurse, "RANGE a z REV LIMIT 1"), "*2 $6 ward:a $1 y");
}

#[test]
fn a_script_has_the_rights_of_its_caller() {
    let server = Fixture::configured(USERS);
    server.db.set(b"pay:1", "high").unwrap();
    let (nurse, auditor) = (&mut server.log_in("nurse"), &mut server.log_in("auditor"));
    let call = |client: &mut _, words| {
        run(client, &format!("EVAL 'return redis.call(unpack(ARGV))' 0 {words}"))
    };
    assert_eq!(run(nurse, "EVAL 'return 1' 1 pay:1"), NO_KEY);
    assert!(call(nurse, "GET pay:1").starts_with(NO_KEY));
    assert!(call(nurse, "FLUSHALL").starts_with(&no_command("flushall")));
    assert_eq!(call(nurse, "KEYS *"), "*0");
    assert!(call(auditor, "DEL pay:1").starts_with(&no_command("del")));
    assert_eq!(call(auditor, "GET pay:1"), "$4 high");
    for client in [nurse, auditor] {
        assert!(run(client, "SCRIPT LOAD 'return 1'").starts_with("$40 "));
        assert_eq!(run(client, "SCRIPT FLUSH"), no_command("script|flush"));
    }
}

#[test]
fn a_guest_may_send_little_and_a_user_much() {
    let server = Fixture::configured(USERS);
    let value = "v".repeat(100_000);
    let endless = format!("*2\r\n$4\r\nAUTH\r\n$60000000\r\n{value}");
    for request in [endless, "PING\r\n".repeat(30_000)] {
        let guest = &mut server.connect();
        guest.send_raw(request.as_bytes());
        let last = std::iter::repeat_with(|| read(guest)).find(|reply| reply != NOAUTH);
        assert_eq!(last.unwrap(), "-ERR Protocol error: more than 64 KiB before authentication");
        assert_eq!(guest.read().unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }
    let client = &mut server.connect();
    let set = tacit_harness::Client::encode(&["SET", "a", &value]);
    client.send_raw(&[b"AUTH secret\r\n", &set[..]].concat());
    assert_eq!([read(client), read(client)], ["+OK"; 2]);
}

#[test]
fn a_guest_cannot_keep_its_connection() {
    let server = Fixture::launch(small(), |folder| {
        let mut config = config(folder, USERS);
        config.login_limit = Duration::from_secs(2);
        config
    });
    let user = &mut server.log_in("nurse");
    assert_eq!(server.connect().read().unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert_eq!(run(user, "PING"), "+PONG");
}
