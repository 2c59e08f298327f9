//! A golden store that the command line cannot make small: one that crashed in the middle of a
//! doubling, with a checkpoint of several pieces, buckets on three stores, and a cloud's log.

use std::fs;
use std::path::{Path, PathBuf};

use tacit_log::ReconfigRequest;
use tacit_store::MemoryStore;

use super::sim::{Disk, Sim};
use super::workload::{Answer, Op, Script, get, key, set};
use tacit_epoch::Reconfig;

fn new_disk() -> Disk {
    let mut disk = Disk::new(256, 16 << 10).with_pieces(2, 300);
    disk.layout.piece_room = 9 << 10;
    disk
}

/// Each of its stores, and the folder that has that store's objects.
fn stores<'a>(disk: &'a Disk, version: &str) -> [(&'a MemoryStore, PathBuf); 3] {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/golden");
    let folder = |name| golden.join(version).join("doubling").join(name);
    let [second, third] = &disk.others;
    [(&disk.store, folder("first")), (second, folder("second")), (third, folder("third"))]
}

/// Puts every kind of change in the log.
fn write_history(sim: &mut Sim) {
    let long = |number: u32| format!("{number:0>200}").into();
    let mut run = |ops: Vec<Op>| drop(sim.one(Script(ops)).unwrap());
    run(vec![set(999, 5), Op::Store("a".into(), "1".into()), Op::Store("b".into(), "2".into())]);
    run(vec![Op::Clear]);
    run(vec![Op::Cut("b".into(), "c".into())]);
    run(vec![Op::Put("hash".into(), "field".into(), "value".into()), set(500, 600)]);
    run((0..48).map(|number| Op::Set(long(number), "long".into(), None)).collect());
    // The directory has no room to stage these deletes, so it marks their keys.
    run((0..40).map(|number| set(number, 9)).chain((0..45).map(long).map(Op::Delete)).collect());
    run(vec![Op::Expire(key(1), Some(2000)), Op::Expire(key(2), Some(1 << 50))]);
    sim.clock.unix = 70_000;
    sim.one(get(3)).unwrap();
}

fn contents(sim: &mut Sim) -> Answer {
    sim.one(Script(vec![Op::Dump, Op::DumpFiles])).unwrap()
}

#[test]
#[ignore = "tests/golden/make runs it"]
fn make_the_golden_store() {
    let disk = new_disk();
    let mut sim = Sim::open(&disk, 1);
    sim.run(&vec![set(0, 100).into(); 700]);
    sim.reconfigure(disk.spread_over(&[0, 1], 0, false));
    write_history(&mut sim);
    let order = Some(ReconfigRequest::Grow { blocks: 512 });
    sim.reconfigure(Reconfig { request: order, ..Reconfig::default() });
    // The top level has been rewritten in the new generation, and some leaves have not.
    let is_new = |name: &String| name.starts_with("bucket/10101");
    while !disk.names("bucket").iter().any(is_new) {
        assert!(sim.step());
    }
    sim.one(get(3)).unwrap();
    for (store, folder) in stores(&disk, &std::env::var("TACIT_GOLDEN_VERSION").unwrap()) {
        for (name, bytes) in store.with_objects(|objects| objects.clone()) {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }
}

#[test]
fn the_golden_store_opens_whole_and_finishes_its_doubling() {
    let disk = new_disk();
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for (store, folder) in stores(&disk, "v1") {
        for path in entries(&folder).flat_map(|inner| entries(&inner)) {
            let name = path.strip_prefix(&folder).unwrap().to_str().unwrap().to_owned();
            store.with_objects(|objects| objects.insert(name, fs::read(&path).unwrap().into()));
        }
    }
    let mut fresh = Sim::open(&new_disk(), 2);
    write_history(&mut fresh);
    let expected = contents(&mut fresh);
    assert_eq!(expected.len(), 2 * (1 + 1 + 3 + 39 + 1));

    // Its clock is before the expiry, so only the logged change can have removed that key.
    let mut sim = Sim::open(&disk, 3);
    assert!(contents(&mut sim) == expected);
    sim.drain();
    assert_eq!(sim.stats().capacity, 512 * 128);
    assert!(contents(&mut Sim::open(&disk, 4)) == expected);
}
