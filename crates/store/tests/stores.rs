//! The conformance suite on every store that needs no server, and what is particular to each.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use tacit_store::*;

#[test]
fn memory_conforms() {
    let store = Arc::new(MemoryStore::default());
    conformance::check(&|| store.clone()).unwrap();
}

#[test]
fn directory_conforms() {
    let root = tempfile::tempdir().unwrap();
    conformance::check(&|| Arc::new(DirectoryStore::new(root.path()))).unwrap();
}

#[test]
fn cloud_adapter_conforms_through_the_wrappers() {
    let objects = Arc::new(object_store::memory::InMemory::new());
    let meter = Arc::new(Meter::default());
    conformance::check(&|| {
        let cloud = Arc::new(CloudStore::new(objects.clone()).unwrap());
        Arc::new(Retrying(Arc::new(Observed::new(cloud, meter.clone()))))
    })
    .unwrap();
    // On a busy machine a late request gets a second copy.
    assert!((4..=8).contains(&meter.traffic().range_reads));
}

#[test]
fn cloud_reports_a_hole_in_the_log() {
    let store = CloudStore::new(Arc::new(object_store::memory::InMemory::new())).unwrap();
    (1..=3).for_each(|number| store.append(number, Bytes::from("r")).unwrap());
    store.trim(2..3, &[]).unwrap();
    assert!(matches!(store.records(2, 10), Err(Error::NotFound(_))));
}

/// Makes a store overwrite, as some S3 look-alikes do, by deleting a name just before it is made.
struct Overwrites(Arc<MemoryStore>);

impl Observer for Overwrites {
    fn before(&self, request: &Request<'_>) -> Result<()> {
        match request {
            Request::Create(name, _) => self.0.delete(&[name.to_string()]),
            _ => Ok(()),
        }
    }
}

#[test]
fn probe_refuses_a_store_that_overwrites() {
    let memory = Arc::new(MemoryStore::default());
    let store: &dyn Store = &Observed::new(memory.clone(), Arc::new(Overwrites(memory.clone())));
    assert!(store.probe("probe/x").unwrap_err().to_string().contains("put-if-absent"));
    assert!(memory.list("probe").unwrap().is_empty());
}

struct LosesFirstAnswer(AtomicUsize);

impl Observer for LosesFirstAnswer {
    fn after(&self, _: &Request<'_>, _: usize) -> Result<()> {
        match self.0.fetch_add(1, Ordering::Relaxed) {
            0 => Err(Error::Failed("timed out".into())),
            _ => Ok(()),
        }
    }
}

#[test]
fn a_write_whose_answer_is_lost_still_succeeds() {
    let flaky =
        Observed::new(Arc::new(MemoryStore::default()), Arc::new(LosesFirstAnswer(0.into())));
    let store: &dyn Store = &Retrying(Arc::new(flaky));
    store.create_once("a/b", Bytes::from("x")).unwrap();
    assert_eq!(store.get("a/b").unwrap(), b"x");
}

/// A log of five 100-byte records, and the file that holds the last four.
fn five_records(root: &Path) -> PathBuf {
    let store = DirectoryStore::new(root);
    (1..=5).for_each(|n| store.append(n, vec![n as u8; 100].into()).expect("append"));
    root.join("log/0000000000000001")
}

fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).expect("read");
    bytes[at] ^= 1;
    fs::write(path, bytes).expect("write");
}

#[test]
fn a_torn_last_record_ends_the_log_and_can_be_replaced() {
    let root = tempfile::tempdir().unwrap();
    flip(&five_records(root.path()), 3 * 116 + 50);
    let store = DirectoryStore::new(root.path());
    assert_eq!(store.records(2, 10).unwrap().len(), 3);
    store.append(5, Bytes::from("new")).unwrap();
    assert_eq!(store.records(5, 10).unwrap(), [Bytes::from("new")]);
}

#[test]
fn a_broken_record_before_the_last_is_damage_and_not_the_end() {
    for at in [116, 116 + 9, 116 + 50] {
        let root = tempfile::tempdir().unwrap();
        flip(&five_records(root.path()), at);
        let store = DirectoryStore::new(root.path());
        assert!(matches!(store.records(2, 10), Err(Error::Damaged(_))));
        assert!(matches!(store.append(3, Bytes::from("new")), Err(Error::Damaged(_))));
    }
}

#[test]
fn a_directory_that_goes_away_is_not_made_again_and_works_when_it_returns() {
    let parent = tempfile::tempdir().unwrap();
    let (root, away) = (parent.path().join("vault"), parent.path().join("away"));
    let store = DirectoryStore::new(&root);
    store.prepare().unwrap();
    (1..=3).for_each(|number| store.append(number, Bytes::from("old")).unwrap());
    fs::rename(&root, &away).unwrap();
    assert!(matches!(store.append(4, Bytes::from("new")), Err(Error::Failed(_))));
    assert!(matches!(store.create("a/b", Bytes::new()), Err(Error::Failed(_))));
    assert!(matches!(store.list("a"), Err(Error::Failed(_))));
    fs::rename(&away, &root).unwrap();
    store.append(4, Bytes::from("new")).unwrap();
    assert_eq!(store.records(3, 10).unwrap(), [Bytes::from("old")]);
    assert_eq!(store.records(4, 10).unwrap(), [Bytes::from("new")]);
}

#[test]
fn a_takeover_never_builds_on_a_record_that_a_rival_voided() {
    let root = tempfile::tempdir().unwrap();
    let segment = five_records(root.path());
    let late = DirectoryStore::new(root.path());
    assert_eq!(late.records(2, 10).unwrap().len(), 4);
    // The rival read the segment before record 5 was in it, and put its fence there.
    flip(&segment, 3 * 116 + 50);
    DirectoryStore::new(root.path()).append(5, Bytes::from("fence")).unwrap();
    flip(&segment, 3 * 116 + 50);
    assert!(matches!(late.append(6, Bytes::from("fence")), Err(Error::Failed(_))));
    assert!(late.records(6, 1).unwrap().is_empty());
}

#[test]
fn a_file_that_was_put_back_is_read_after_a_refresh() {
    let root = tempfile::tempdir().unwrap();
    let store = Retrying(Arc::new(DirectoryStore::new(root.path())));
    store.create("a/b", Bytes::from("bad")).unwrap();
    let batch = [Ranges { name: "a/b".into(), len: 3, offsets: vec![0] }];
    assert_eq!(store.read_ranges(&batch).unwrap(), b"bad");
    fs::write(root.path().join("copy"), "new").unwrap();
    fs::rename(root.path().join("copy"), root.path().join("a/b")).unwrap();
    store.refresh();
    assert_eq!(store.read_ranges(&batch).unwrap(), b"new");
}

#[test]
fn a_deleted_bucket_is_written_over_unless_it_has_another_link() {
    use std::os::unix::fs::MetadataExt;

    let root = tempfile::tempdir().unwrap();
    let (store, path) = (DirectoryStore::new(root.path()), |name| root.path().join(name));
    let filled = |byte, extra: usize| Bytes::from(vec![byte; (1 << 20) + extra]);
    let names = ["b/linked", "b/old"].map(String::from);
    names.iter().for_each(|name| store.create(name, filled(1, 1)).unwrap());
    fs::hard_link(path("b/linked"), path("copy")).unwrap();
    let old = fs::File::open(path("b/old")).unwrap();
    store.delete(&names).unwrap();
    assert_eq!(store.list("b").unwrap(), [""; 0]);

    for (name, extra) in [("b/shorter", 0), ("b/new", 1), ("b/newer", 1)] {
        store.create(name, filled(2, extra)).unwrap();
        assert!(store.get(name).unwrap() == filled(2, extra));
        let is_reused = fs::metadata(path(name)).unwrap().ino() == old.metadata().unwrap().ino();
        assert_eq!(is_reused, name == "b/new");
    }
    assert!(fs::read(path("copy")).unwrap() == filled(1, 1));
    store.delete(&["b/new".to_owned()]).unwrap();
    drop(store);
    assert_eq!(fs::read_dir(path("partial")).unwrap().count(), 0);
}

#[test]
fn a_link_in_the_store_never_leads_a_write_out_of_it() {
    let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let (store, filled) =
        (DirectoryStore::new(root.path()), |byte| Bytes::from(vec![byte; 1 << 20]));
    let redirect = |folder: &str| {
        for path in fs::read_dir(root.path().join(folder)).unwrap().map(|it| it.unwrap().path()) {
            fs::remove_file(&path).unwrap();
            std::os::unix::fs::symlink(&outside, path).unwrap();
        }
    };
    fs::write(&outside, filled(7)).unwrap();
    for (before, after) in [("b", "partial"), ("partial", "partial")] {
        store.create("b/old", filled(1)).unwrap();
        redirect(before);
        store.delete(&["b/old".to_owned()]).unwrap();
        redirect(after);
        store.create(&format!("b/{before}"), filled(2)).unwrap();
        assert!(fs::read(&outside).unwrap() == filled(7));
    }
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the test is of real pauses")]
fn a_connected_store_gives_an_error_time_to_pass() {
    let root = tempfile::tempdir().unwrap();
    let store = Location::Directory(root.path().join("unmounted")).connect(root.path()).unwrap();
    let start = std::time::Instant::now();
    assert!(matches!(store.create("a", Bytes::new()), Err(Error::Failed(_))));
    assert!(start.elapsed().as_millis() >= 350);
}
