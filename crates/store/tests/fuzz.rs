//! Damaged addresses and segments.

use std::fs;

use bytes::Bytes;
use tacit_harness::{fuzz, fuzz_text};
use tacit_store::*;

#[test]
fn fuzzed_addresses_are_refused_or_read_back_from_their_text() {
    let samples = ["s3://bucket/a/b", "gs://bucket", "az://box/a/", "tacit://[::1]:7379/a", "a/b"];
    fuzz_text(&samples, 50_000, |text| {
        if let Ok(location) = text.parse::<Location>() {
            assert_eq!(location.to_string().parse(), Ok(location), "{text:?}");
        }
    });
}

#[test]
fn a_fuzzed_segment_gives_its_own_records_or_an_error() {
    let folder = tempfile::tempdir().expect("a folder");
    let (root, record) = (folder.path(), |number: u64| Bytes::from(number.to_string().repeat(9)));
    let writer = DirectoryStore::new(root);
    (1..=6).for_each(|number| writer.append(number, record(number)).expect("an append"));
    let path = root.join("log/0000000000000001");
    let segment = fs::read(&path).expect("a segment");
    fuzz(&[&segment[..200]], 3000, |bytes| {
        fs::write(&path, bytes).expect("a write");
        let found = DirectoryStore::new(root).records(2, 9).unwrap_or_default();
        assert!(found.iter().zip(2..).all(|(found, number)| *found == record(number)));
    });

    fs::write(&path, [&segment[..25], &4_u64.to_le_bytes().repeat(500_000)].concat())
        .expect("a write");
    assert!(matches!(DirectoryStore::new(root).records(2, 9), Err(Error::Damaged(_))));
    fs::write(&path, &segment).expect("a write");
    fs::rename(&path, root.join("log/fffffffffffffffe")).expect("a rename");
    assert!(matches!(DirectoryStore::new(root).append(7, record(7)), Err(Error::Damaged(_))));
}
