//! Members and fields that are too long for the directory.

use tacit_harness::Value;

use crate::Fixture;

#[test]
fn long_members_are_in_blocks_and_in_order_and_free_their_room() {
    let mut server = Fixture::start();
    let members: Vec<_> =
        (0..20).map(|number| format!("{}{number:02}", "j".repeat(9000))).collect();
    let client = &mut server.connect();
    for member in members.iter().rev() {
        for command in
            [&["ZADD", "z", "0", member][..], &["SADD", "s", member], &["HSET", "h", member, "v"]]
        {
            assert_eq!(client.call(command), b":1\r\n");
        }
    }
    let stats = server.db.stats();
    assert!(stats.used_bytes > 60 * 9000 && stats.directory_bytes < 80 * 400, "{stats:?}");
    server.restart();
    let client = &mut server.connect();
    for (rank, member) in members.iter().enumerate().take(4) {
        assert_eq!(
            client.call(&["ZRANK", "z", &members[19]]),
            format!(":{}\r\n", 19 - rank).as_bytes()
        );
        assert_eq!(Value::parse(&client.call(&["ZPOPMIN", "z"])).items()[0].text(), member);
        assert_eq!(client.call(&["HGET", "h", member]), b"$1\r\nv\r\n");
    }
    for command in ["SMEMBERS s", "HKEYS h"] {
        let reply = Value::parse(&client.call(&command.split(' ').collect::<Vec<_>>()));
        let mut found: Vec<_> = reply.items().iter().map(Value::text).collect();
        found.sort_unstable();
        assert!(found == members, "{command}");
    }
    client.call(&["DEL", "z", "s", "h"]);
    assert_eq!(server.db.stats().used_bytes, 0);
}

#[test]
fn a_scan_refuses_a_pattern_that_is_too_long_or_too_slow() {
    let server = Fixture::start();
    let client = &mut server.connect();
    client.call(&["SADD", "s", &"a".repeat(20_000)]);
    let mut scan = |pattern: &str| {
        String::from_utf8_lossy(&client.call(&["SSCAN", "s", "0", "MATCH", pattern])).into_owned()
    };
    assert!(scan(&format!("{}*", "a".repeat(8191))).contains("$20000"));
    assert!(scan(&format!("{}*", "a".repeat(8192))).contains("limit of 8 KiB"));
    assert!(scan(&format!("*{}b", "a".repeat(4000))).contains("too long to match"));
}
