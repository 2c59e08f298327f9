//! What is durable when, with write-back and without.

use super::model::*;
use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn with_writeback_every_call_gives_what_it_does_without() {
    for (seed, when) in (0..3).zip([WriteBack::Timed, WriteBack::ForDatabase].repeat(2)) {
        let (calls, mut site) = (calls(seed, 150), small_site());
        let ((results, states), mut fs) = (expected(&calls).await, site.open(when).await);
        for (at, call) in calls.iter().enumerate() {
            assert_eq!(perform(&fs, call).await, results[at], "seed {seed}, {at}: {call:?}");
            // So calls meet keys that are buffered, remembered, and only in the store.
            if at % 7 == 6 {
                fs.sync_names().await.unwrap();
            }
            if at % 28 == 27 {
                site.restart();
                fs = site.open(when).await;
            } else if at % 5 == 0 {
                assert!(state(&fs, &[]).await == states[at + 1], "seed {seed}, {at}: {call:?}");
            }
        }
        fs.close().await.unwrap();
        site.restart();
        assert!(state(&site.fs().await, &[]).await == states[calls.len()]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_after_any_record_leaves_the_tree_after_a_call_no_earlier_than_is_promised() {
    let calls = calls(11, 20);
    let states = expected(&calls).await.1;
    for writeback in [WriteBack::Off, WriteBack::Timed] {
        for records in 1.. {
            let mut site = small_site();
            let (fs, mut durable, mut begun) = (site.open(writeback).await, 0, 0);
            let work = async {
                for call in &calls {
                    begun += 1;
                    perform(&fs, call).await;
                    if writeback == WriteBack::Off || begun % 3 == 0 {
                        fs.sync_names().await.unwrap();
                        durable = begun;
                    }
                }
            };
            let has_ended = site.crash_after(records, work).await;
            let found = state(&site.fs().await, &[]).await;
            assert!(states[durable..=begun].contains(&found), "{writeback:?}, {records} records");
            if has_ended {
                assert!(records > 5);
                break;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_writeback_new_files_wait_for_nothing_and_are_stored_unasked() {
    let mut site = small_site();
    let fs = site.open(WriteBack::Timed).await;
    perform(&fs, &Call::Make(vec!["d"], DIRECTORY.mode)).await;
    let (dir, before) = (fs.look_up(ROOT, b"d").await.unwrap().ino, site.db.stats().log_records);
    for number in 0..200 {
        let (_, file) = create(&fs, dir, &format!("{number}")).await.unwrap();
        fs.write(&file, 0, b"contents").await.unwrap();
        fs.sync_for_close(&file).await.unwrap();
    }
    assert!(site.db.stats().log_records - before < 50);
    let written = state(&fs, &[]).await;
    while site.db.stats().file_keys < 600 {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    site.restart();
    assert!(state(&site.fs().await, &[]).await == written);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_writeback_a_full_store_fails_the_call_itself_and_can_be_emptied() {
    let mut site = Site::new(1 << 20, 4096, None);
    let fs = site.open(WriteBack::Timed).await;
    let ((ino, file), mut size) = (create(&fs, ROOT, "large").await.unwrap(), 0);
    let refused = loop {
        match fs.write(&file, size, &[7; 4096]).await {
            Ok(()) => size += 4096,
            refused => break refused,
        }
    };
    assert_eq!(errno(refused), Some(Errno::NOSPC));
    fs.sync_names().await.unwrap();
    site.restart();
    let fs = site.open(WriteBack::Timed).await;
    assert!(contents(&fs, "large").await == vec![7; size as usize] && size > 900 << 10);
    fs.change(ino, Changes::default(), Some(0)).await.unwrap();
    create(&fs, ROOT, "next").await.unwrap();
    fs.close().await.unwrap();
    assert!(site.db.stats().used_bytes < 1000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_files_attributes_go_with_its_rename() {
    let mut site = small_site();
    let fs = site.fs().await;
    let ino = create(&fs, ROOT, "draft").await.unwrap().0;
    let changes = Changes { permissions: Some(0o600), at: Time::now(), ..Changes::default() };
    assert_eq!(site.cost(fs.change(ino, changes, None)).await, 0);
    fs.rename((ROOT, b"draft"), (ROOT, b"file"), Rename::Replace, None).await.unwrap();
    assert_eq!(site.cost(fs.close()).await, 0, "nothing is left to store");
    site.restart();
    assert_eq!(state(&site.fs().await, &[]).await["/file"].0, 0o100_600);
}

#[tokio::test(flavor = "multi_thread")]
async fn for_a_database_only_the_pages_that_change_are_stored() {
    let mut site = small_site();
    let fs = site.open(WriteBack::ForDatabase).await;
    let (ino, log) = create(&fs, ROOT, "log").await.unwrap();
    let mut bytes = vec![0; 16 * 4096];
    let mut cost_of = async |change: std::ops::Range<usize>, byte: u8| {
        bytes[change].fill(byte);
        let write = async { fs.write(&log, 0, &bytes).await.and(fs.sync(&log).await) };
        site.cost(write).await
    };
    cost_of(0..0, 0).await;
    assert_eq!(fs.attributes(ino).await.unwrap().pages, 0);
    assert!(cost_of(0..8 * 4096, 1).await >= 8);
    // The inode goes too if its time is a second old.
    assert!((1..=2).contains(&cost_of(5000..5001, 2).await));
    assert!((1..=2).contains(&cost_of(0..4096, 0).await), "zeros must replace a stored page");
    site.restart();
    let fs = site.fs().await;
    assert!(contents(&fs, "log").await == bytes);
    assert_eq!(fs.look_up(ROOT, b"log").await.unwrap().inode.pages, 8);
}
