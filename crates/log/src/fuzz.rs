//! Damaged names and packs. The command line's tests damage whole stores.

use bytes::Bytes;
use tacit_harness::{fuzz, fuzz_text};
use tacit_store::{MemoryStore, Store};

use crate::lease::ReadLeases;
use crate::*;

#[test]
fn fuzzed_names_are_passed_over_or_read_back() {
    let id = ObjectId { fence: 7, snapshot: 300, salt: Salt([5; 16]) };
    let names = [id.name(BUCKETS, 9), pair_name("pack", (1, 40)), "hold/18c2f-28-0505".into()];
    fuzz_text(&names, 20_000, |name| {
        if let Some(id) = ObjectId::parse(name) {
            assert_eq!(ObjectId::parse(&id.name(BUCKETS, 9)), Some(id));
        }
        let store = MemoryStore::default();
        store.create(name, Bytes::new()).unwrap();
        assert!(pack::list(&store).unwrap().iter().all(|pack| pack.name() == name));
        assert!(ReadLeases::read(&store, 1).is_ok());
    });
}

#[test]
fn a_fuzzed_pack_is_refused_or_holds_what_it_says() {
    let pack = pack::join(&["first".into(), "".into(), "third".into()]);
    fuzz(&[pack], 50_000, |bytes| {
        if let Ok(records) = pack::unpack(pack::PackName { first: 4, last: 6 }, bytes) {
            assert_eq!((records.len(), &pack::join(&records)[..]), (3, bytes));
        }
    });
}
