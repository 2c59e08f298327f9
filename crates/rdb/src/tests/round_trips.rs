//! What is written is read back. `tests/e2e/import.rs` has Redis read it.

use super::*;

#[test]
fn real_data_comes_back_from_a_snapshot_and_from_payloads() {
    for server in SERVERS {
        let data = read(&sample(server)).unwrap();
        assert!(read(&write(&data)).unwrap() == data, "{server}");
        for (key, (whole, _)) in &data.keys {
            assert!(restore(&dump(whole)).unwrap() == *whole, "{server}: {key:?}");
        }
        assert_eq!(restore_libraries(&dump_libraries(&data.libraries)).unwrap(), data.libraries);
    }
}

#[test]
fn large_collections_come_in_parts_that_join_again() {
    let names = || (0..20_000).map(|number| Bytes::from(format!("member {number}")));
    let entries = (1..).zip(names()).map(|(ms, name)| {
        let field = if ms % 7 == 0 { "other" } else { "usual" };
        StreamItem::Entry(id(ms * ms * ms, 9 - ms % 10), vec![field.into(), name])
    });
    let state =
        StreamState { last_id: StreamId::MAX, entries_added: 1 << 40, ..Default::default() };
    for contents in [
        Contents::List(names().collect()),
        Contents::Set(names().collect()),
        Contents::Hash(names().zip(names()).collect()),
        Contents::SortedSet(names().zip((0..).map(Score::from)).collect()),
        Contents::Stream(entries.chain([StreamItem::State(state)]).collect()),
    ] {
        let whole = Whole::Collection(contents);
        let (payload, mut writer) = (dump(&whole), Writer::new(Vec::new()));
        let parts = restore_in_parts(&payload, "key".into(), Some(5)).unwrap();
        assert!(parts.map(|part| writer.add(&part.unwrap()).unwrap()).count() > 2);
        let data = read(&writer.finish().unwrap()).unwrap();
        assert!(data.keys.into_iter().eq([((0, "key".into()), (whole, Some(5)))]));
    }
}

#[test]
fn a_streams_words_come_back_at_each_length_where_their_encoding_changes() {
    for len in
        [0, 63, 64, 125, 126, 4095, 4096, 16377, 16378, 16379, 2_097_145, 2_097_146, 2_097_147]
    {
        let entry = StreamItem::Entry(id(1, 1), vec![vec![7; len].into(); 2]);
        let state = StreamState { last_id: id(1, 1), entries_added: 1, ..Default::default() };
        let whole = Whole::Collection(Contents::Stream(vec![entry, StreamItem::State(state)]));
        assert!(restore(&dump(&whole)).unwrap() == whole, "{len}");
    }
}
