//! `serve --prefetch`.

use super::*;

/// Reads a hundred keys in order five times, and returns the fewest accesses that this took.
fn scan(client: &mut Client) -> u64 {
    let keys: Vec<String> = (0..100).map(|number| format!("key{:02}", number * 37 % 100)).collect();
    for key in &keys {
        assert_eq!(client.call(&["SET", key, &key.repeat(20)]), b"+OK\r\n");
    }
    let pass = |_| {
        let before = client.info().number("tacit_accesses");
        for key in (0..100).map(|number| format!("key{number:02}")) {
            let expected = format!("$100\r\n{}\r\n", key.repeat(20));
            assert_eq!(client.call(&["GET", &key]), expected.as_bytes());
        }
        client.info().number("tacit_accesses") - before
    };
    (0..5).map(pass).min().unwrap()
}

#[test]
fn on_demand_every_read_costs_one_access_unless_prefetch_is_asked_for() {
    let tacit = with_store();
    let server = tacit.serve(&["--pace", "on-demand"]);
    assert!(!server.log().contains("Prefetch is on"));
    assert_eq!(scan(&mut Client::connect(server.port())), 100);
}

#[test]
fn prefetch_says_what_it_shows_and_counts_its_merges_and_hits() {
    let tacit = with_store();
    let server = tacit.serve(&["--pace", "on-demand", "--prefetch"]);
    assert_has(&server.log(), "Prefetch is on, so the number of accesses");
    let client = &mut Client::connect(server.port());
    assert!(scan(client) < 20);
    let info = client.info();
    assert!(
        info.number("tacit_super_block_merges") > 80 && info.number("tacit_prefetch_hits") > 50
    );
    assert_eq!(info.number("tacit_super_block_breaks"), 0);
    let text = String::from_utf8(client.call(&["INFO", "tacit"])).unwrap();
    assert_has(&text, "tacit_prefetch_hit_rate:1.000\r\n");
}

#[test]
fn in_bursts_prefetch_is_off_unless_it_is_asked_for_and_then_says_what_it_shows() {
    let tacit = with_store();
    for (flags, mode) in [(&[][..], "off"), (&["--prefetch"], "adaptive")] {
        let server = tacit.serve(flags);
        let info = Client::connect(server.port()).call(&["INFO", "tacit"]);
        assert_has(&String::from_utf8(info).unwrap(), &format!("tacit_prefetch:{mode}\r\n"));
        assert_eq!(server.log().contains("in a lower size class"), mode != "off");
        server.stop();
    }
}

#[test]
fn a_disk_prefetches_by_default_on_demand_and_not_in_bursts() {
    let tacit = machine();
    for (flags, is_on) in [
        (&["--create", "--size", "4MiB"][..], false),
        (&["--pace", "on-demand"], true),
        (&[], true),
        (&["--pace", "burst"], false),
    ] {
        let (server, _) = tacit.nbd(flags);
        assert_eq!(server.log().contains("Prefetch is on"), is_on, "{flags:?}");
        server.stop();
    }
}

#[test]
fn a_clocked_pace_prefetches_unless_told_not_to() {
    let tacit = with_store();
    for (flags, mode) in
        [(&["--pace", "fixed"][..], "adaptive"), (&["--prefetch=off"], "off"), (&[], "adaptive")]
    {
        let server = tacit.serve(flags);
        let info = Client::connect(server.port()).call(&["INFO", "tacit"]);
        assert_has(&String::from_utf8(info).unwrap(), &format!("tacit_prefetch:{mode}\r\n"));
        assert!(!server.log().contains("Prefetch is on"));
        server.stop();
    }
}
