//! DUMP and RESTORE. The servers' payloads differ, so each restores those of both.

use super::{Differences, Pair, collect, commands, compare_also_in_multi};

/// The string `v` in version 10 of the format, with its checksum.
const PAYLOAD: &str = r#""\x00\x01\x76\x0a\x00\x91\x08\xce\xb2\x19\x38\x8a\xce""#;

const SCRIPT: &str = r#"
DUMP none; RESTORE k 0 PAYLOAD; GET k; TTL k; ^DUMP k; RESTORE k 0 PAYLOAD
RESTORE k 900000 PAYLOAD replace; ~PTTL k; RESTORE k 8000000000000 PAYLOAD REPLACE ABSTTL; PEXPIRETIME k
RESTORE k 1 PAYLOAD ABSTTL REPLACE; EXISTS k; RESTORE k 1 PAYLOAD ABSTTL; EXISTS k; RPUSH l a
RESTORE l 0 PAYLOAD REPLACE IDLETIME 5; TYPE l; RESTORE f 0 PAYLOAD FREQ 5; RESTORE k -1 PAYLOAD
RESTORE k x PAYLOAD; RESTORE k 0 PAYLOAD x; RESTORE k 0 x; RESTORE k 0 ""; RESTORE l 0 x
RESTORE k 0 x IDLETIME -1; RESTORE k 0 x FREQ 256; RESTORE k 0 x IDLETIME 1 FREQ 1
RESTORE k 0 "\x00\x01v\x0a\x00checksum"; EXISTS k
EVAL "return redis.call('restore', 'c', 0, redis.call('dump', 'l'))" 0; GET c
"#;

pub fn script() -> String {
    SCRIPT.replace("PAYLOAD", PAYLOAD)
}

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(&script());
}

/// Scripts that make the key `k` in each of the encodings of Redis, and scripts that read it.
fn values() -> Vec<(String, &'static str)> {
    let many = |item: fn(u32) -> String| (0..600).map(item).collect::<Vec<_>>().join(" ");
    let long = "v".repeat(20_000);
    let (list, hash, set) = ("LRANGE k 0 -1", "%HGETALL k", "%SMEMBERS k");
    let (sorted_set, stream) = ("ZRANGE k 0 -1 WITHSCORES", "?XINFO STREAM k FULL COUNT 0");
    let entries = many(|n| format!("XADD k {}-* f{} {n};", n / 3 + 1, n / 50));
    let groups = "XGROUP CREATE k g 0; XGROUP CREATE k h $; XGROUP CREATECONSUMER k h idle
        XREADGROUP GROUP g ann COUNT 3 STREAMS k >; XREADGROUP GROUP g bob COUNT 2 STREAMS k >
        XCLAIM k g bob 0 1-1; XDEL k 1-2 7-0";
    vec![
        (r#"SET k """#.into(), "GET k"),
        (r#"SET k "\x00\xff\r\n""#.into(), "GET k"),
        ("SET k -12".into(), "GET k"),
        ("SET k 2000000000".into(), "GET k"),
        (format!("SET k {long}"), "GET k"),
        (r#"RPUSH k a "" 7 -4000 70000 9223372036854775807 007"#.into(), list),
        (format!("RPUSH k {} {long}", many(|n| format!("{n:040}"))), list),
        ("HSET k a 1 2 b".into(), hash),
        (format!("HSET k {} {long} {long}", many(|n| format!("f{n} {n}"))), hash),
        ("SADD k 1 -2 3".into(), set),
        ("SADD k 1 70000 -9223372036854775808".into(), set),
        (format!("SADD k {} {long}", many(|n| format!("m{n}"))), set),
        ("ZADD k 1 a -2.5 b inf c -inf 7 1e100 e".into(), sorted_set),
        (format!("ZADD k {} 3 {long}", many(|n| format!("{}.25 m{n}", n % 7))), sorted_set),
        ("PFADD k a b c".into(), "PFCOUNT k; PFADD k a; PFADD k d; PFCOUNT k"),
        (format!("PFADD k {}", many(|n| format!("a{n} b{n} c{n} d{n} e{n}"))), "PFCOUNT k"),
        ("XGROUP CREATE k g $ MKSTREAM".into(), stream),
        (
            format!("XADD k 1 a 1 b {long}; XADD k 2 a 2; XTRIM k MAXLEN 0; XADD k 3 c {long}"),
            stream,
        ),
        (format!("{entries}{groups}"), stream),
    ]
}

#[test]
fn each_server_restores_the_payloads_of_both() {
    let (pair, mut differences) = (Pair::start(), Differences::default());
    let clients = &mut pair.connect("2");
    for (make, check) in values() {
        differences.begin(format!("{make:.40}"));
        collect(&mut differences, clients, &commands(&format!("DEL k; {make}")), 100);
        let payloads = clients.each_mut().map(|client| contents(&client.call(&["DUMP", "k"])));
        for (manner, from) in [("exchanged", [1, 0]), ("each its own", [0, 1])] {
            let name = format!("{make:.40}: {manner}");
            let restored = [0, 1].map(|at| {
                let restore = [b"RESTORE", &b"k"[..], b"0", &payloads[from[at]], b"REPLACE"];
                clients[at].call(&restore).escape_ascii().to_string()
            });
            for reply in restored {
                differences.compare(&format!("RESTORE {name}"), "", &[r"+OK\r\n".into(), reply]);
            }
            differences.begin_afresh(name);
            collect(&mut differences, clients, &commands(check), 100);
        }
    }
    differences.assert_none();
}

/// The bytes of a bulk string, or nothing for any other reply.
pub fn contents(reply: &[u8]) -> Vec<u8> {
    let body = reply.splitn(2, |&byte| byte == b'\n').nth(1).unwrap_or_default();
    body.strip_suffix(b"\r\n").unwrap_or_default().to_vec()
}
