//! One shard's log: duplicates, replays, fencing, snapshots and damage.

use tacit_log::encode;

use super::*;
use crate::Error;
use crate::shard::ShardWriter;
use crate::wire::Batch;

const SENDER: &str = "balancer-0";

fn take_over(site: &Site) -> Result<ShardWriter> {
    ShardWriter::take_over(site.storage(site.owner.layout()?, 0))
}

fn next(site: &Site, writer: &ShardWriter, calls: &[(&str, Action<'_>)]) -> Batch {
    let position = encode(&writer.position());
    Batch { incarnation: 1, sequence: rand::random(), position, requests: site.batch(calls) }
}

fn apply(site: &Site, writer: &mut ShardWriter, calls: &[(&str, Action<'_>)]) -> Result<Bytes> {
    writer.apply("balancer-1", &next(site, writer, calls), || true)
}

/// A response holds the record as it was before the batch.
fn holds(site: &Site, writer: &mut ShardWriter, key: &str, value: &str) -> bool {
    let responses = apply(site, writer, &[(key, Action::Get)]).unwrap();
    responses.windows(value.len()).any(|bytes| bytes == value.as_bytes())
}

/// Writes until a snapshot has been saved.
fn write_past_a_snapshot(site: &Site, writer: &mut ShardWriter) {
    let calls = vec![("filler", set("filling")); 2500];
    apply(site, writer, &calls).unwrap();
    writer.save_if_due();
    writer.finish_saving();
}

#[test]
fn a_duplicate_gets_its_first_answer_and_is_not_applied_again() {
    let site = Site::new(100, 1);
    let mut writer = take_over(&site).unwrap();
    let batch = next(&site, &writer, &[("key", set("the first value"))]);
    let first = writer.apply(SENDER, &batch, || true).unwrap();
    apply(&site, &mut writer, &[("key", set("the second value"))]).unwrap();

    // The answer comes from memory, then from the log, and then from a snapshot.
    for stage in 0..3 {
        if stage == 2 {
            write_past_a_snapshot(&site, &mut writer);
        }
        if stage > 0 {
            writer = take_over(&site).unwrap();
        }
        let before = writer.position();
        assert_eq!(writer.apply(SENDER, &batch, || true).unwrap(), first);
        assert_eq!(writer.position(), before);
        assert!(holds(&site, &mut writer, "key", "the second value"));
    }
}

#[test]
fn an_older_batch_is_refused_even_from_an_earlier_run_of_its_sender() {
    let site = Site::new(100, 1);
    let mut writer = take_over(&site).unwrap();
    let old = next(&site, &writer, &[("key", set("the first value"))]);
    writer.apply(SENDER, &old, || true).unwrap();
    for incarnation in [1, 2] {
        let new = next(&site, &writer, &[("key", set("the second value"))]);
        writer.apply(SENDER, &Batch { incarnation, ..new }, || true).unwrap();
        writer = take_over(&site).unwrap();
        assert_fails(writer.apply(SENDER, &old, || true), "refused a replayed batch");
        assert!(holds(&site, &mut writer, "key", "the second value"));
    }
}

#[test]
fn a_malformed_batch_changes_nothing() {
    let site = Site::new(100, 1);
    let mut writer = take_over(&site).unwrap();
    let (sound, before) = (next(&site, &writer, &[("key", set("value"))]), writer.position());
    let cut = Batch { requests: sound.requests.slice(1..), ..sound.clone() };
    for batch in [cut, Batch { position: vec![1], ..sound }] {
        assert!(matches!(writer.apply(SENDER, &batch, || true), Err(Error::Refused(_))));
    }
    assert_eq!(writer.position(), before);
}

#[test]
fn a_successor_has_all_that_was_answered_and_fences_its_predecessor() {
    let site = Site::new(100, 1);
    let mut old = take_over(&site).unwrap();
    apply(&site, &mut old, &[("key", set("acknowledged"))]).unwrap();
    let mut new = take_over(&site).unwrap();
    // The successor deletes the records that stood in its predecessor's way.
    write_past_a_snapshot(&site, &mut new);
    let late = apply(&site, &mut old, &[("key", set("too late"))]);
    assert_eq!(late.err(), Some(Error::Log(tacit_log::Error::Fenced)));
    assert!(holds(&site, &mut take_over(&site).unwrap(), "key", "acknowledged"));
}

#[test]
fn snapshots_keep_the_store_small() {
    let site = Site::new(100, 1);
    let mut writer = take_over(&site).unwrap();
    apply(&site, &mut writer, &[("key", set("from the start"))]).unwrap();
    // Each logs 320 kB, and a directory gives its log up in segments of 4 MiB.
    (0..60).for_each(|_| write_past_a_snapshot(&site, &mut writer));
    let bytes: usize = files_in(&site.store()).values().map(Vec::len).sum();
    assert!(bytes < 10 << 20, "{bytes}");
    assert!(holds(&site, &mut take_over(&site).unwrap(), "key", "from the start"));
}

#[test]
fn a_changed_or_missing_object_never_loses_a_record_unnoticed() {
    let site = Site::new(100, 1);
    let mut writer = take_over(&site).unwrap();
    apply(&site, &mut writer, &[("old", set("in the snapshot"))]).unwrap();
    write_past_a_snapshot(&site, &mut writer);
    apply(&site, &mut writer, &[("new", set("in the log"))]).unwrap();
    apply(&site, &mut writer, &[("new", Action::Get)]).unwrap();
    let (seen, files, mut noticed) = (writer.position(), files_in(&site.store()), 0);
    for (path, is_missing) in files.keys().flat_map(|path| [(path, false), (path, true)]) {
        let mut damaged = files.clone();
        let mut bytes = damaged.remove(path).unwrap();
        if let (false, Some(last)) = (is_missing, bytes.last_mut()) {
            *last ^= 1;
            damaged.insert(path.clone(), bytes);
        }
        site.restore(&damaged);
        match take_over(&site).and_then(|writer| writer.check(&seen).map(|()| writer)) {
            Ok(mut writer) => {
                assert!(holds(&site, &mut writer, "old", "in the snapshot"), "{path:?}");
                assert!(holds(&site, &mut writer, "new", "in the log"), "{path:?}");
            }
            Err(_) => noticed += 1,
        }
    }
    // The manifest, a piece and two records, at the least.
    assert!(noticed >= 8, "{noticed}");
}
