//! Damaged and hostile bytes.

use tacit_harness::fuzz;

use super::*;

#[test]
fn a_wrong_version_or_checksum_is_told_from_bad_data() {
    let mut flipped = sealed(b"\0\x01a", 10);
    flipped[2] ^= 1;
    for payload in [flipped, sealed(b"\0\x01a", 99), b"short".to_vec()] {
        assert!(matches!(restore(&payload), Err(Error::Payload)));
        assert!(matches!(restore_libraries(&payload), Err(Error::Payload)));
    }
    assert!(matches!(restore_libraries(&sealed(b"\0\x01a", 10)), Err(Error::Damaged(_))));
}

#[test]
fn bad_values_are_refused_for_their_fault() {
    for (body, fault) in [
        (&b""[..], "cut short"),
        (b"\x01\0", "is empty"),
        (b"\x02\x02\x01a\x01a", "twice"),
        (b"\x04\x02\x01a\x01b\x01a\x01c", "twice"),
        (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x01\0\x01\0", "twice"),
        (b"\x05\x01\x01a\0\0\0\0\0\0\xf8\x7f", "not a number"),
        (b"\x03\x01\x01a\x03nan", "not a number"),
        (b"\x10\x0a\x0a\0\0\0\x01\0\x81a\x02\xff", "malformed"),
        (b"\x01\x81\xff\xff\xff\xff\xff\xff\xff\xff\x01a", "cut short"),
        (b"\0\x80\x04\0\0\0a", "cut short"),
        (b"\0\x80\x04\0\0\x01a", "67108865 bytes, over the 64 MiB limit"),
        (b"\0\xc3\x02\x80\x01\0\0\0\0a", "does not expand"),
        (b"\0\xc3\x02\x05\0a", "does not expand"),
        (b"\x63", "type 99"),
    ] {
        let error = restore(&sealed(body, 10)).err().unwrap().to_string();
        assert!(error.contains(fault), "{body:?}: {error}");
    }
}

#[test]
fn a_small_payload_cannot_stand_for_a_vast_stream() {
    use crate::write::{Listpack, Output};
    let mut pack = Listpack::default();
    [1000, 0, 1].into_iter().for_each(|integer| pack.push_integer(integer));
    pack.push_text(&vec![0; 1 << 20]);
    pack.push_integer(0);
    for ms in 1..=1000 {
        [2, ms, 0, 7, 4].into_iter().for_each(|integer| pack.push_integer(integer));
    }
    let mut body = vec![19, 1];
    body.put_string(&[0; 16]);
    body.put_string(&pack.join(&Listpack::default()));
    assert!(matches!(restore(&sealed(&body, 10)), Err(Error::Limit(_))));
}

#[test]
fn a_payload_of_more_elements_than_a_transaction_has_memory_for_is_refused() {
    // A list, and its length in four bytes.
    let list = |len: u32| [&[1, 0x80], &len.to_be_bytes()[..], &vec![0; len as usize]].concat();
    assert!(restore(&sealed(&list(1000), 10)).is_ok());
    assert!(matches!(restore(&sealed(&list(1_100_000), 10)), Err(Error::Limit(_))));
}

#[test]
fn a_snapshot_skips_an_empty_collection_with_its_expiry() {
    let body = b"REDIS0009\xfc\x01\0\0\0\0\0\0\0\x02\x01e\0\0\x01k\x01v\xff\0\0\0\0\0\0\0\0";
    let keys = read(body).unwrap().keys;
    assert!(keys.into_iter().eq([((0, "k".into()), (Whole::String("v".into()), None))]));
}

#[test]
fn a_modules_own_data_is_refused_by_name() {
    let error = read(b"REDIS0009\xf7\x81\x00\x10\x83\x6b\x4f\xbf\x00\x01").err().unwrap();
    assert!(matches!(error, Error::ModuleData(name) if name == "ABCDa0-_A"));
}

#[test]
fn a_snapshot_that_is_cut_or_changed_anywhere_is_refused() {
    let whole = sample("redis-7.0");
    for at in 0..whole.len() {
        assert!(read(&whole[..at]).is_err(), "{at}");
        let mut changed = whole.clone();
        changed[at] ^= 0x10;
        assert!(read(&changed).is_err(), "{at}");
    }
}

#[test]
fn fuzzed_snapshots_are_refused_or_can_be_written() {
    let names = SERVERS.into_iter().chain(["released-entry", "module", "field-expiry-packed"]);
    // With no checksum, more of them are taken.
    let unsummed = |bytes: Vec<u8>| [&bytes[..bytes.len() - 8], &[0; 8]].concat();
    fuzz(&names.map(sample).map(unsummed).collect::<Vec<_>>(), 20_000, |bytes| {
        if let Ok(data) = read(bytes) {
            assert!(read(&write(&data)).unwrap().keys.keys().eq(data.keys.keys()));
        }
    });
}

#[test]
fn fuzzed_payloads_are_refused_or_settle_after_one_dump() {
    let wholes = read(&sample("redis-7.0")).unwrap().keys.into_values();
    let mut bodies: Vec<_> =
        wholes.map(|(whole, _)| dump(&whole)).map(|it| it[..it.len() - 10].to_vec()).collect();
    bodies.extend(
        [
            &b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x01\0\x02\0"[..],
            b"\x0c\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf2\xff",
            b"\x10\x0c\x0c\0\0\0\x02\0\x81a\x02\x07\x01\xff",
            b"\xf5\x03lua",
        ]
        .map(Vec::from),
    );
    fuzz(&bodies, 50_000, |body| {
        let payload = sealed(body, 12);
        restore_libraries(&payload).ok();
        if let Ok(whole) = restore(&payload) {
            let once = dump(&whole);
            assert_eq!(dump(&restore(&once).unwrap()), once);
        }
    });
}
