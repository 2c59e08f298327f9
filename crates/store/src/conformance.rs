//! One suite of checks that every [`Store`] must pass.

use std::sync::{Arc, Barrier};

use bytes::Bytes;

use crate::{Error, Ranges, Result, Store};

/// Makes a new, independent connection to the store under test.
pub type Connect<'a> = &'a (dyn Fn() -> Arc<dyn Store> + Sync);

/// Checks an empty store against the contract of [`Store`].
///
/// # Panics
/// If the store breaks the contract.
pub fn check(connect: Connect<'_>) -> Result<()> {
    let store = connect();
    store.probe("probe/conformance")?;
    objects(&*store)?;
    ranges(&*store)?;
    let next = log(connect)?;
    let next = paused_writer(connect, next)?;
    races(connect, next)
}

fn filled(byte: u64, len: usize) -> Bytes {
    vec![byte as u8; len].into()
}

fn objects(store: &dyn Store) -> Result<()> {
    let names = ["a/1", "a/2", "ab/1", "top"].map(String::from);
    assert_eq!(store.list("a")?, [""; 0]);
    assert!(matches!(store.get("a/1"), Err(Error::NotFound(_))));
    for (index, name) in names.iter().enumerate().rev() {
        store.create(name, filled(7, index))?;
    }
    assert!(matches!(store.create("a/2", filled(8, 1)), Err(Error::Exists(_))));
    assert!(matches!(store.create_once("a/2", filled(8, 1)), Err(Error::Exists(_))));
    store.create_once("a/2", filled(7, 1))?;
    assert_eq!(store.get_all(&names)?, [0, 1, 2, 3].map(|len| vec![7; len]));
    assert_eq!(store.list("a")?, names[..2]);
    store.delete(&names[1..])?;
    store.delete(&names[1..])?;
    store.delete(&[])?;
    assert_eq!(store.list("a")?, names[..1]);
    assert!(matches!(store.get_all(&names), Err(Error::NotFound(_))));
    Ok(())
}

fn ranges(store: &dyn Store) -> Result<()> {
    let ranges = |name: &str, len, offsets: &[u64]| Ranges {
        name: name.into(),
        len,
        offsets: offsets.to_vec(),
    };
    store.create("r/up", (0..=255).collect())?;
    store.create("r/down", (0..=255).rev().collect())?;
    let batch = [ranges("r/up", 2, &[0, 2, 254]), ranges("r/down", 3, &[10])];
    assert_eq!(store.read_ranges(&batch)?, [0, 1, 2, 3, 254, 255, 245, 244, 243]);
    assert!(store.read_ranges(&[])?.is_empty());
    for name in ["r/down", "r/lost"] {
        store.put_back(name, filled(9, 20))?;
        assert_eq!(store.read_ranges(&[ranges(name, 2, &[10])])?, [9, 9]);
    }
    assert!(store.read_ranges(&[ranges("r/up", 2, &[255])]).is_err());
    store.delete(&["r/down".to_owned()])?;
    assert!(matches!(store.read_ranges(&batch), Err(Error::NotFound(_))));
    Ok(())
}

fn read_log(store: &dyn Store, from: u64) -> Result<Vec<Bytes>> {
    let mut all = Vec::new();
    loop {
        match store.records(from + all.len() as u64, usize::MAX)? {
            more if more.is_empty() => return Ok(all),
            more => all.extend(more),
        }
    }
}

fn log(connect: Connect<'_>) -> Result<u64> {
    let store = connect();
    assert!(store.records(1, 10)?.is_empty());
    let sizes = (1..=40).map(|number| filled(number, if number % 8 == 0 { 3 << 20 } else { 100 }));
    let written: Vec<Bytes> = sizes.collect();
    for (number, record) in (1..).zip(&written) {
        store.append(number, record.clone())?;
    }
    assert!(read_log(&*connect(), 1)? == written);
    assert!(store.records(7, 1)? == written[6..7]);
    assert!(matches!(store.append(40, filled(0, 1)), Err(Error::Exists(_))));
    assert!(matches!(connect().append(12, filled(0, 1)), Err(Error::Exists(_))));

    store.trim(1..35, &[1])?;
    assert!(store.records(1, 1)? == written[..1]);
    assert!(store.records(10, 1).unwrap_or_default().is_empty(), "a trimmed record remains");
    assert!(read_log(&*connect(), 35)? == written[34..]);
    Ok(41)
}

/// A writer that sleeps through a takeover and a trim must not be able to append.
fn paused_writer(connect: Connect<'_>, first: u64) -> Result<u64> {
    let (old, new) = (connect(), connect());
    let fence = first + 3;
    for number in first..fence {
        old.append(number, filled(1, 50))?;
    }
    for number in fence..fence + 6 {
        new.append(number, filled(2, 3 << 20))?;
    }
    new.trim(first..fence + 5, &[first, fence])?;
    assert!(matches!(old.append(fence, filled(1, 50)), Err(Error::Exists(_))));
    assert!(old.records(fence, 1)? == [filled(2, 3 << 20)]);
    new.append(fence + 6, filled(2, 50))?;
    Ok(fence + 7)
}

/// Of writers that race for a number, one wins, and everyone then reads the winner's record.
fn races(connect: Connect<'_>, first: u64) -> Result<()> {
    const WRITERS: u64 = 3;
    let writers: Vec<_> = (0..WRITERS).map(|_| connect()).collect();
    let start = Barrier::new(writers.len());
    for number in first..first + 12 {
        let results: Vec<Result<()>> = std::thread::scope(|scope| {
            let racers: Vec<_> = (0..WRITERS)
                .zip(&writers)
                .map(|(id, store)| {
                    let start = &start;
                    scope.spawn(move || {
                        start.wait();
                        store.append(number, filled(id, 64))
                    })
                })
                .collect();
            racers.into_iter().map(|racer| racer.join().expect("a writer panicked")).collect()
        });
        let stored = read_log(&*connect(), number)?;
        assert_eq!(stored.len(), 1, "no writer's record stands: {results:?}");
        for (id, result) in (0..).zip(results) {
            assert!(result.is_err() || stored[0] == filled(id, 64), "a loser was told that it won");
        }
    }
    Ok(())
}
