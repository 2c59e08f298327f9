//! Snapshots: what they show, the room that they take, and going back to them.

use super::model::*;
use super::*;
use crate::WriteBack::{ForDatabase, Off, Timed};

async fn shown(fs: &FileSystem, name: &str) -> State {
    state(fs, &[".snapshots", name]).await
}

async fn assert_all_shown(fs: &FileSystem, taken: &[(String, State)]) {
    let listed: Vec<_> = fs.snapshots().await.unwrap().into_iter().map(|it| it.name).collect();
    assert!(listed.iter().eq(taken.iter().map(|it| &it.0)));
    for (name, state) in taken {
        assert!(shown(fs, name).await == *state, "{name}");
    }
}

async fn remove_all(fs: &FileSystem) {
    for (path, (mode, ..)) in state(fs, &[]).await.iter().rev() {
        let (mut held, path) = (Held(fs, Vec::new()), path[1..].split('/').collect::<Vec<_>>());
        let (name, folder) = path.split_last().unwrap();
        let is_directory = Kind::from_raw_mode(*mode as _) == Kind::Directory;
        fs.remove(held.find(folder).await.unwrap(), name.as_bytes(), is_directory).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_shows_its_moment_through_calls_reverts_deletions_and_restarts_and_leaves_nothing() {
    for (seed, writeback) in (1..).zip([Off, Timed, Off, ForDatabase]) {
        let (mut site, random) = (small_site(), &mut ChaCha8Rng::seed_from_u64(seed));
        let (mut fs, mut taken) = (site.open(writeback).await, Vec::<(String, State)>::new());
        let empty = site.db.stats().file_keys;
        for (round, some) in calls(seed, 240).chunks(10).enumerate() {
            for call in some {
                perform(&fs, call).await;
            }
            let (now, chosen) = (state(&fs, &[]).await, random.random_range(0..taken.len().max(1)));
            match random.random_range(0..8) {
                0 | 1 if taken.len() > 1 => {
                    fs.delete_snapshot(&taken.remove(chosen).0).await.unwrap();
                    assert!(state(&fs, &[]).await == now);
                }
                2 | 3 if !taken.is_empty() => {
                    fs.revert_to_snapshot(&taken[chosen].0).await.unwrap();
                    assert!(state(&fs, &[]).await == taken[chosen].1, "seed {seed}, round {round}");
                }
                4 => {
                    fs.close().await.unwrap();
                    site.restart();
                    fs = site.open(writeback).await;
                }
                _ => {
                    fs.create_snapshot(&round.to_string()).await.unwrap();
                    taken.push((round.to_string(), now));
                }
            }
            if round % 3 == 2 {
                assert_all_shown(&fs, &taken).await;
            }
        }
        remove_all(&fs).await;
        assert_all_shown(&fs, &taken).await;
        for (name, _) in &taken {
            fs.delete_snapshot(name).await.unwrap();
        }
        fs.close().await.unwrap();
        assert_eq!(site.db.stats().file_keys, empty + 1, "only the last serial number is left");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revert_or_a_deletion_that_crashes_after_any_record_is_whole_or_not_at_all() {
    let calls = calls(5, 45);
    let states = expected(&calls).await.1;
    let [first, second, last] = [15, 30, 45].map(|at| &states[at]);
    assert!(first != second && second != last);
    for reverts in [true, false] {
        for records in 1.. {
            let mut site = small_site();
            let fs = site.open(Timed).await;
            for (at, call) in calls.iter().enumerate() {
                if at == 15 || at == 30 {
                    fs.create_snapshot(&at.to_string()).await.unwrap();
                }
                perform(&fs, call).await;
            }
            fs.sync_names().await.unwrap();
            let work = async {
                let done = if reverts {
                    fs.revert_to_snapshot("15").await
                } else {
                    fs.delete_snapshot("15").await
                };
                done.unwrap();
            };
            let has_ended = site.crash_after(records, work).await;
            let fs = site.fs().await;
            let (now, has_both) = (state(&fs, &[]).await, fs.snapshots().await.unwrap().len() == 2);
            let is_done = if reverts { now == *first } else { !has_both };
            assert!((is_done || !has_ended) && (now == *last || reverts && is_done), "{records}");
            assert!(shown(&fs, "30").await == *second);
            assert!(!has_both || shown(&fs, "15").await == *first);
            if has_ended {
                break;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_takes_room_only_for_what_changes_and_reads_cost_what_the_trees_do() {
    let site = Site::new(32 << 20, 4096, None).on_demand();
    let (fs, size) = (site.fs().await, 2500 * 4096);
    let (ino, file) = create(&fs, ROOT, "large").await.unwrap();
    fs.write(&file, 0, &vec![1; size]).await.unwrap();
    fs.sync(&file).await.unwrap();
    let used = || site.db.stats().used_bytes;
    let before = used();
    assert!(site.cost(fs.create_snapshot("old")).await < 8 && used() == before);
    fs.write(&file, 4096, &[2; 4096]).await.unwrap();
    fs.sync(&file).await.unwrap();
    assert!((4096..4400).contains(&(used() - before)));

    let mut held = Held(&fs, Vec::new());
    let old = held.find(&[".snapshots", "old", "large"]).await.unwrap();
    for page in [0, 1] {
        let cost = async |ino| site.cost(fs.read(ino, page * 4096, 4096)).await;
        assert_eq!([cost(old).await, cost(ino).await], [1, 1]);
    }
    assert_eq!(errno(fs.change(old, Changes::default(), Some(0)).await), Some(Errno::ROFS));
    assert_eq!(errno(fs.link(old, ROOT, b"copy").await), Some(Errno::ROFS));
    assert_eq!(errno(fs.create_snapshot("old").await), Some(Errno::EXIST));
    assert_eq!(errno(fs.revert_to_snapshot("old").await), Some(Errno::BUSY));

    assert_eq!(fs.change(ino, Changes::default(), Some(10)).await.unwrap().pages, 1);
    assert!(fs.read(old, 0, size).await.unwrap() == vec![1; size] && used() < before + 4400);
    assert_eq!(fs.seek(old, 0, true).await, Ok(size as u64));
    fs.delete_snapshot("old").await.unwrap();
    assert!(used() < 400);
    assert_eq!(errno(fs.read(old, 0, 1).await), Some(Errno::STALE));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_fills_a_batch_finds_room_for_an_inode_whose_old_version_stays_in_a_full_block()
 {
    for pages in [7, 15] {
        let site = Site::new(8 << 20, 4096, None);
        let fs = site.fs().await;
        let (ino, file) = create(&fs, ROOT, "file").await.unwrap();
        for round in 0..45 {
            fs.create_snapshot(&round.to_string()).await.unwrap();
            fs.write(&file, 0, &vec![round; pages * 4096]).await.unwrap();
            fs.sync(&file).await.unwrap();
        }
        assert!(fs.read(ino, 0, usize::MAX).await.unwrap() == vec![44; pages * 4096]);
    }
}

#[tokio::test]
async fn a_salvage_never_shows_a_later_version_in_place_of_one_that_is_lost() {
    let (mut site, before, _) = closed_with_files().await;
    site.restart();
    let fs = site.fs().await;
    fs.create_snapshot("old").await.unwrap();
    for number in (0..60).step_by(3) {
        let ino = fs.look_up(ROOT, format!("file {number}").as_bytes()).await.unwrap().ino;
        fs.write(&fs.open_file(ino).unwrap(), 0, &[0; 20_000]).await.unwrap();
    }
    fs.close().await.unwrap();
    site.db.close().unwrap();
    let folder = site._folder.path();
    let buckets = std::fs::read_dir(folder.join("store/bucket")).unwrap();
    buckets.for_each(|bucket| std::fs::remove_file(bucket.unwrap().path()).unwrap());

    let new =
        Vault::new(Location::Directory(folder.join("new")), Home::at(folder.join("keys"))).unwrap();
    let (damaged, mut named) = (site.vault.repository.snapshot_of_damaged().unwrap(), Vec::new());
    let repairing = |image: &mut _, lost: Vec<_>| repair(image, &lost, (7, 7)).map(|it| named = it);
    new.salvage(damaged.into(), Default::default(), repairing, &|_, _, _| ()).unwrap();
    assert!(named.iter().any(|it| it.path.as_deref() == Some(b"/.snapshots")));
    let (fs, mut lost) = (FileSystem::open(new.open().unwrap(), 0, 0).await.unwrap(), 0);
    for name in (0..60).step_by(3).map(|number| format!("file {number}")) {
        let mut held = Held(&fs, Vec::new());
        let read =
            async { fs.read(held.find(&[".snapshots", "old", &name]).await?, 0, 20_000).await };
        match read.await {
            Ok(found) => assert!(found == before[format!("/{name}").as_bytes()].1),
            Err(error) => lost += usize::from(error == Error::Lost),
        }
    }
    assert!(lost > 0);
}
