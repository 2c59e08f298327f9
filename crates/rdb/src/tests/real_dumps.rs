//! What real servers have written.

use super::*;

/// Puts in order what a server keeps in none, and clears what depends on when the dump was made.
fn settle(whole: &mut Whole) {
    match whole {
        Whole::Collection(Contents::Hash(pairs)) => pairs.sort(),
        Whole::Collection(Contents::Set(members)) => members.sort(),
        Whole::Collection(Contents::SortedSet(members)) => members.sort_by_key(|it| it.0.clone()),
        Whole::Collection(Contents::Stream(items)) => {
            for item in items {
                match item {
                    StreamItem::Consumer(_, consumer) => {
                        assert!(std::mem::take(&mut consumer.seen) > 1_600_000_000_000);
                    }
                    StreamItem::Group(group) => group.entries_read = None,
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

fn expected_stream(is_redis_6: bool) -> Contents {
    let last_id = id(u64::MAX, 1);
    let group =
        |name: &'static str, last_id| Group { name: name.into(), last_id, entries_read: None };
    let consumer = |name: &'static str| {
        StreamItem::Consumer("nurses".into(), Consumer { name: name.into(), seen: 0 })
    };
    let pending = |id, consumer: &'static str, delivered, deliveries| {
        let entry = PendingEntry { id, consumer: consumer.into(), delivered, deliveries };
        StreamItem::Pending("nurses".into(), entry)
    };
    let (max_deleted_id, entries_added) = if is_redis_6 { (id(0, 0), 4) } else { (id(3, 0), 5) };
    Contents::Stream(vec![
        StreamItem::Entry(id(1, 5), words("ward east")),
        StreamItem::Entry(id(2, 0), words("ward 7")),
        StreamItem::Entry(id(3, 1), words("bed 4 bed 5")),
        StreamItem::Entry(last_id, words(&format!("note {}", "i".repeat(16378)))),
        StreamItem::Group(group("idle", id(0, 0))),
        StreamItem::Group(group("nurses", id(3, 0))),
        consumer("ann"),
        consumer("bob"),
        consumer("cy"),
        pending(id(2, 0), "ann", 1000, 1),
        pending(id(3, 0), "bob", 2000, 7),
        StreamItem::State(StreamState { last_id, max_deleted_id, entries_added }),
    ])
}

fn expected(is_redis_6: bool) -> Data {
    let [a, b, c, d, e, f, g, h] = [
        ("a", 20000),
        ("b", 70),
        ("c", 300),
        ("d", 20000),
        ("e", 5000),
        ("f", 5000),
        ("g", 100),
        ("h", 5000),
    ]
    .map(|(letter, len)| letter.repeat(len));
    let pairs = |text: &str| words(text).as_chunks().0.iter().cloned().map(Into::into).collect();
    let scored = |text: &str| {
        let score =
            |text: &[u8]| Score::new(str::from_utf8(text).unwrap().parse().unwrap()).unwrap();
        let pairs: Vec<(Bytes, Bytes)> = pairs(text);
        Contents::SortedSet(pairs.into_iter().map(|(name, text)| (name, score(&text))).collect())
    };
    let strings = [
        ("text", "no known allergies"),
        ("i8", "-128"),
        ("i16", "32767"),
        ("i32", "-2147483648"),
        ("i64", "9223372036854775807"),
        ("padded", "007"),
        ("long", &a),
        ("expiring", "soon"),
    ];
    let integers = "0 12 13 -1 127 128 -4096 4096 -32769 8388608 -2147483649 9223372036854775807";
    let emptied = StreamState {
        last_id: id(9, 9),
        entries_added: u64::from(!is_redis_6),
        ..StreamState::default()
    };
    let collections = [
        ("list", Contents::List(words(&format!("{integers} {b} {c} {d} end")))),
        ("set:16", Contents::Set(words("-2 1"))),
        ("set:32", Contents::Set(words("-70000 1"))),
        ("set:64", Contents::Set(words("-5000000000 1"))),
        ("set:small", Contents::Set(words("a b"))),
        ("set:large", Contents::Set(words(&format!("a {e}")))),
        ("hash:small", Contents::Hash(pairs("age 36 name Ada"))),
        ("hash:large", Contents::Hash(pairs(&format!("{f} {g} name Ada")))),
        ("sorted:small", scored("a -inf b -3 c 0.1 d inf")),
        ("sorted:large", scored(&format!("a 1e300 {h} 2.5"))),
        ("stream", expected_stream(is_redis_6)),
        ("stream:empty", Contents::Stream(vec![StreamItem::State(emptied)])),
    ];
    let mut data = Data::default();
    let strings = strings.map(|(key, value)| (key, Whole::String(value.to_owned().into())));
    for (key, whole) in
        strings.into_iter().chain(collections.map(|(key, it)| (key, Whole::Collection(it))))
    {
        let expiry = match key {
            "expiring" => Some(4_102_444_800_123),
            "hash:large" => Some(4_102_444_800_456),
            _ => None,
        };
        data.keys.insert((0, key.into()), (whole, expiry));
    }
    data.keys.insert((0, b"\xff\0"[..].into()), (Whole::String(Bytes::new()), None));
    data.keys.insert((15, "text".into()), (Whole::String("fifteen".into()), None));
    let library =
        "#!lua name=wards\nredis.register_function('first', function() return 'east' end)";
    data.libraries.extend((!is_redis_6).then_some(library.into()));
    data
}

#[test]
fn each_servers_dump_gives_what_the_server_was_sent() {
    for server in SERVERS {
        assert!(is_snapshot(&sample(server)));
        let (mut found, expected) =
            (read(&sample(server)).unwrap(), expected(server == "redis-6.2"));
        found.keys.values_mut().for_each(|(whole, _)| settle(whole));
        for (key, value) in &expected.keys {
            assert!(found.keys.get(key) == Some(value), "{server}: {key:?}");
        }
        assert!(found == expected, "{server}");
    }
}

#[test]
fn what_tacit_cannot_hold_is_refused_with_its_key() {
    for (name, database, key, cause) in [
        ("module", 2, "faces", "its type is vectorset, which belongs to a module"),
        ("array", 0, "beds", "the type array"),
        ("database-16", 16, "far", "only the databases 0 to 15"),
        ("field-expiry-packed", 0, "visit", "fields have expiries"),
        ("field-expiry-plain", 0, "visit", "fields have expiries"),
        ("field-expiry-valkey", 0, "visit", "fields have expiries"),
    ] {
        let bytes = sample(name);
        let mut reader = Reader::new(&bytes[..]).unwrap();
        let error = reader.find_map(Result::err).unwrap().to_string();
        assert!(error.contains(cause), "{name}: {error}");
        assert_eq!(reader.key(), Some((database, &key.into())));
        assert!(reader.next().is_none());
    }
    assert!(matches!(read(&sample("appendonly.aof.1.base")), Err(Error::AppendOnly)));
}

#[test]
fn an_entry_that_was_released_stays_pending_with_no_consumers_name() {
    let data = read(&sample("released-entry")).unwrap();
    let (Whole::Collection(Contents::Stream(items)), _) = &data.keys[&(0, "jobs".into())] else {
        panic!("it is not a stream")
    };
    let entry = PendingEntry { id: id(1, 1), consumer: Bytes::new(), delivered: 0, deliveries: 1 };
    assert!(items.contains(&StreamItem::Pending("all".into(), entry)));
}

#[test]
fn only_the_mark_of_redis_cli_may_follow_a_dump() {
    let followed = |rest: &str| read(&[&sample("redis-7.0"), rest.as_bytes()].concat());
    assert!(followed(&"0a".repeat(20)).is_ok());
    assert!(matches!(followed("*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n"), Err(Error::AppendOnly)));
    assert!(matches!(followed("REDIS0010"), Err(Error::Damaged(_))));
    assert!(!is_snapshot(b"REDIS0010,name\n"));
}
