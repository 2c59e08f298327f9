#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test, as it should")]

mod model;
mod snapshots;
mod writeback;

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tacit_db::{Db, Home, Location, Pace, Settings, Vault};
use tempfile::TempDir;

use crate::*;

const FILE: NewFile = NewFile { mode: 0o100_644, uid: 0, gid: 0, device: 0, umask: 0 };
const DIRECTORY: NewFile = NewFile { mode: 0o40_755, ..FILE };

struct Site {
    _folder: TempDir,
    vault: Vault,
    db: Db,
}

impl Site {
    fn new(capacity: u64, block_size: u32, directory: Option<u64>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Location::Directory(folder.path().join("store"));
        let vault = Vault::new(store, Home::at(folder.path().join("keys"))).unwrap();
        vault
            .init(&Settings {
                capacity: Some(capacity),
                block_size,
                directory,
                ..Settings::default()
            })
            .unwrap();
        Self { db: vault.open().unwrap(), vault, _folder: folder }
    }

    /// The same at the pace at which the store can count each call's accesses.
    fn on_demand(mut self) -> Self {
        self.vault = self.vault.with_pace(Pace::OnDemand);
        self.restart();
        self
    }

    /// Whatever is only buffered is lost, as in a crash.
    fn restart(&mut self) {
        self.db.close().unwrap();
        self.db = self.vault.open().unwrap();
    }

    async fn fs(&self) -> FileSystem {
        FileSystem::open(self.db.clone(), 0, 0).await.unwrap()
    }

    /// The accesses that `work` takes.
    async fn cost<T>(&self, work: impl Future<Output = Result<T>>) -> u64 {
        let before = self.db.stats().accesses;
        work.await.unwrap();
        self.db.stats().accesses - before
    }
}

async fn create(fs: &FileSystem, dir: u64, name: &str) -> Result<(u64, Handle)> {
    let ino = fs.make(dir, name.as_bytes(), FILE, Default::default()).await?.ino;
    Ok((ino, fs.open_file(ino)?))
}

async fn contents(fs: &FileSystem, name: &str) -> Vec<u8> {
    let ino = fs.look_up(ROOT, name.as_bytes()).await.unwrap().ino;
    fs.read(ino, 0, usize::MAX).await.unwrap()
}

fn errno<T>(result: Result<T>) -> Option<Errno> {
    result.err().map(|error| error.errno())
}

/// A range within `limit`, whose ends often lie at or next to those of pages.
fn range(random: &mut ChaCha8Rng, page: usize, limit: usize) -> (usize, usize) {
    let mut place = || match random.random_range(0..limit) {
        any if random.random() => any,
        any => (any / page * page + random.random_range(0..3)).saturating_sub(1).min(limit),
    };
    let (a, b) = (place(), place());
    (a.min(b), a.abs_diff(b) >> [0, 0, 4, 10][random.random_range(0..4)])
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_holds_what_a_vector_does_through_holes_cuts_and_restarts() {
    for (seed, block_size) in [(1, 192), (2, 4096), (3, 8192)] {
        let (mut site, mut random) =
            (Site::new(4 << 20, block_size, None), ChaCha8Rng::seed_from_u64(seed));
        let (mut fs, mut model) = (site.fs().await, Vec::new());
        let (ino, mut file) = create(&fs, ROOT, "file").await.unwrap();
        let page = fs.page_size() as usize;
        for _ in 0..150 {
            let (start, len) = range(&mut random, page, 8 * page);
            let held = start.min(model.len())..model.len().min(start + len);
            match random.random_range(0..20) {
                0..8 if len > 0 => {
                    model.resize(model.len().max(start + len), 0);
                    random.fill_bytes(&mut model[start..start + len]);
                    fs.write(&file, start as u64, &model[start..start + len]).await.unwrap();
                }
                8..10 => {
                    model.resize(start + len, 0);
                    fs.change(ino, Changes::default(), Some((start + len) as u64)).await.unwrap();
                }
                10..12 => {
                    model[held].fill(0);
                    fs.punch(ino, start as u64, len as u64).await.unwrap();
                }
                12 => {
                    fs.close().await.unwrap();
                    site.restart();
                    fs = site.fs().await;
                    assert!(contents(&fs, "file").await == model);
                    file = fs.open_file(ino).unwrap();
                }
                13 => fs.sync(&file).await.unwrap(),
                _ => assert!(fs.read(ino, start as u64, len).await.unwrap() == model[held]),
            }
            assert_eq!(fs.attributes(ino).await.unwrap().size, model.len() as u64);
        }
        assert_eq!(fs.change(ino, Changes::default(), Some(0)).await.unwrap().pages, 0);
        assert!(site.db.stats().used_bytes < 300, "only two inodes are left");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_volume_holds_what_a_vector_does() {
    for (seed, block_size) in [(1, 1024), (2, 4096)] {
        let (mut site, mut random) =
            (Site::new(1 << 20, block_size, None), ChaCha8Rng::seed_from_u64(seed));
        let mut model = vec![0; 300 << 10];
        let mut volume = Volume::open(site.db.clone(), Some(model.len() as u64)).await.unwrap();
        for _ in 0..200 {
            let (start, len) = range(&mut random, 4096, model.len());
            let part = &mut model[start..start + len];
            match random.random_range(0..12) {
                0..5 => {
                    random.fill_bytes(part);
                    volume.write(start as u64, part.to_vec().into()).await.unwrap();
                }
                5..8 => {
                    part.fill(0);
                    volume.zero(start as u64, len as u64).await.unwrap();
                }
                8 => {
                    site.restart();
                    volume = Volume::open(site.db.clone(), None).await.unwrap();
                    assert!(volume.read(0, model.len()).await.unwrap() == model);
                }
                _ => assert!(volume.read(start as u64, len).await.unwrap() == part),
            }
        }
        assert_eq!(errno(volume.read(volume.size(), 1).await), Some(Errno::INVAL));
        assert_eq!(errno(volume.zero(1, u64::MAX).await), Some(Errno::NOSPC));
        assert!(matches!(Volume::open(site.db.clone(), Some(512)).await, Err(Error::Size(_))));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_costs_one_access_and_zeroing_any_number_costs_one() {
    let site = Site::new(8 << 20, 4096, None).on_demand();
    let volume = Volume::open(site.db.clone(), Some(1 << 40)).await.unwrap();
    assert_eq!(site.cost(volume.write(0, vec![1; 4 << 20].into())).await, 1024);
    for start in [0, 1 << 30] {
        assert_eq!(site.cost(volume.read(start, 8 << 12)).await, 8);
    }
    assert_eq!(site.cost(volume.zero(4096, 1 << 39)).await, 1);
    assert_eq!(site.db.stats().used_bytes, 4096);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_pays_once_for_each_value_that_it_reads_or_writes() {
    let site = Site::new(256 << 20, 4096, None).on_demand();
    let fs = site.fs().await;
    let (ino, file) = create(&fs, ROOT, "first").await.unwrap();
    let write = async |start| fs.write(&file, start, b"some bytes").await.and(fs.sync(&file).await);
    let costs = [
        site.cost(fs.make(ROOT, b"second", FILE, "target".into())).await,
        site.cost(fs.look_up(ROOT, b"first")).await,
        site.cost(write(0)).await,
        site.cost(write(3)).await,
        site.cost(fs.link(ino, ROOT, b"third")).await,
        site.cost(fs.rename((ROOT, b"third"), (ROOT, b"second"), Rename::Replace, None)).await,
        site.cost(fs.change(ino, Changes::default(), Some(2))).await,
        site.cost(fs.remove(ROOT, b"first", false)).await,
    ];
    assert_eq!(costs, [5, 2, 3, 4, 5, 9, 6, 6]);
    assert_eq!(site.cost(fs.attributes(ino)).await, 0);

    // The kernel asks for this one before every write.
    let (name, set) =
        (b"security.capability", |name, value| fs.set_xattr(ino, name, value, SetXattr::Either));
    assert_eq!(site.cost(set(b"user.a", Some("1".into()))).await, 3);
    set(name, Some("2".into())).await.unwrap();
    assert_eq!(fs.xattr(ino, name).await.unwrap(), "2");
    set(name, None).await.unwrap();
    let is_absent = async {
        assert_eq!(errno(fs.xattr(ino, name).await), Some(Errno::NODATA));
        Ok(())
    };
    assert_eq!(site.cost(is_absent).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_with_no_name_lasts_while_it_is_in_use_and_no_longer() {
    let mut site = Site::new(4 << 20, 4096, None);
    let fs = site.fs().await;
    let empty = site.db.stats().file_keys;
    for name in ["forgotten", "left over"] {
        let (ino, file) = create(&fs, ROOT, name).await.unwrap();
        fs.set_xattr(ino, b"user.note", Some("x".into()), SetXattr::Create).await.unwrap();
        fs.remove(ROOT, name.as_bytes(), false).await.unwrap();
        fs.write(&file, 0, &[7; 50_000]).await.unwrap();
        fs.sync(&file).await.unwrap();
        assert!(fs.read(ino, 0, usize::MAX).await.unwrap() == [7; 50_000]);
        assert_eq!(errno(fs.link(ino, ROOT, b"again").await), Some(Errno::NOENT));
        if name == "forgotten" {
            fs.forget(ino, 1);
            fs.reaped().await;
            assert_eq!(site.db.stats().file_keys, empty);
        }
    }
    site.restart();
    assert!(site.db.stats().file_keys > empty);
    site.fs().await;
    assert_eq!(site.db.stats().file_keys, empty);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_store_says_so_and_can_be_emptied() {
    let site = Site::new(2 << 20, 4096, Some(32 << 10));
    let fs = site.fs().await;
    let (ino, file) = create(&fs, ROOT, "large").await.unwrap();
    let mut written = 0;
    while fs
        .write(&file, written, &[1; 20_000])
        .await
        .inspect_err(|error| assert_eq!(error.errno(), Errno::NOSPC))
        .is_ok()
    {
        written += 20_000;
    }
    fs.sync(&file).await.unwrap();
    let kept = contents(&fs, "large").await;
    assert!(written > 2_000_000 && kept.len() as u64 >= written && !kept.contains(&0));
    fs.change(ino, Changes::default(), Some(written - 30_000)).await.unwrap();

    // Now it is the key directory that fills.
    let mut made = Vec::new();
    while let Ok((ino, _)) = create(&fs, ROOT, &made.len().to_string()).await {
        made.push(ino);
    }
    assert_eq!(errno(create(&fs, ROOT, "one more").await), Some(Errno::NOSPC));
    for (name, ino) in made.into_iter().enumerate() {
        fs.remove(ROOT, name.to_string().as_bytes(), false).await.unwrap();
        fs.forget(ino, 1);
    }
    fs.remove(ROOT, b"large", false).await.unwrap();
    fs.forget(ino, 2);
    let (_, file) = create(&fs, ROOT, "next").await.unwrap();
    fs.write(&file, 0, &[2; 1 << 20]).await.unwrap();
    fs.sync(&file).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn every_write_that_is_accepted_is_kept_when_the_key_directory_fills() {
    for piece in [5000, 128 << 10, 3 << 20] {
        let site = Site::new(8 << 20, 4096, Some(16 << 10));
        let fs = site.fs().await;
        let ((_, file), mut accepted) = (create(&fs, ROOT, "file").await.unwrap(), 0);
        while fs.write(&file, accepted as u64, &vec![1; piece]).await.is_ok() {
            accepted += piece;
        }
        let kept = contents(&fs, "file").await;
        assert!(kept.len() >= accepted.max(1 << 20) && !kept.contains(&0), "{piece}");
    }
}

/// Has Redis clients take most of the room in the key directory.
fn crowd(db: &Db) {
    for number in 0..3 {
        db.set(&[number; 4000], "").unwrap();
    }
}

#[tokio::test]
async fn a_loss_that_no_sync_has_reported_is_reported_to_a_later_descriptor() {
    let site = Site::new(8 << 20, 4096, Some(16 << 10));
    let fs = site.fs().await;
    let (ino, file) = create(&fs, ROOT, "file").await.unwrap();
    fs.write(&file, 0, &vec![1; 1 << 20]).await.unwrap();
    crowd(&site.db);
    assert_eq!(errno(fs.sync_for_close(&file).await), Some(Errno::NOSPC));
    fs.sync_for_close(&file).await.unwrap_err();
    fs.forget(ino, 1);
    let later = fs.open_file(fs.look_up(ROOT, b"file").await.unwrap().ino).unwrap();
    assert_eq!(errno(fs.sync_for_close(&later).await), None);
    assert_eq!(errno(fs.sync(&later).await), Some(Errno::NOSPC));
    assert_eq!(errno(fs.sync(&later).await), None);
}

#[tokio::test]
async fn buffered_writes_that_find_no_room_are_reported_to_each_open_file() {
    let site = Site::new(8 << 20, 4096, Some(16 << 10));
    let fs = site.fs().await;
    let (ino, file) = create(&fs, ROOT, "file").await.unwrap();
    let other = fs.open_file(ino).unwrap();
    fs.write(&file, 0, &vec![1; 1 << 20]).await.unwrap();
    crowd(&site.db);
    assert_eq!(
        [errno(fs.sync(&file).await), errno(fs.sync(&other).await)],
        [Some(Errno::NOSPC); 2]
    );
    assert_eq!(errno(fs.sync(&file).await), None);
    let kept = contents(&fs, "file").await;
    assert!((1..1 << 20).contains(&kept.len()) && !kept.contains(&0));
    assert!(!fs.open_file(ino).unwrap().is_intact());
}

#[tokio::test(flavor = "multi_thread")]
async fn renames_keep_links_and_parents_right() {
    let site = Site::new(4 << 20, 4096, None);
    let fs = site.fs().await;
    let directory = async |dir, name: &str| {
        fs.make(dir, name.as_bytes(), DIRECTORY, Default::default()).await.unwrap().ino
    };
    let (a, b) = (directory(ROOT, "a").await, directory(ROOT, "b").await);
    let (moved, _) = (directory(a, "moved").await, directory(b, "empty").await);
    create(&fs, a, "file").await.unwrap();
    let state = async || {
        let [a, b, moved] =
            [fs.attributes(a).await, fs.attributes(b).await, fs.attributes(moved).await]
                .map(Result::unwrap);
        (a.links, b.links, moved.parent)
    };
    let refusals = [
        fs.rename((ROOT, b"a"), (ROOT, b"b"), Rename::Replace, None).await,
        fs.rename((a, b"file"), (b, b"empty"), Rename::Replace, None).await,
        fs.rename((a, b"moved"), (b, b"empty"), Rename::Refuse, None).await,
        fs.rename((a, b"moved"), (b, b"absent"), Rename::Exchange, None).await,
    ];
    assert_eq!(
        refusals.map(errno),
        [Errno::NOTEMPTY, Errno::ISDIR, Errno::EXIST, Errno::NOENT].map(Some)
    );
    assert_eq!(state().await, (3, 3, a));
    fs.rename((a, b"moved"), (b, b"empty"), Rename::Replace, None).await.unwrap();
    assert_eq!(state().await, (2, 3, b));
    fs.rename((a, b"file"), (b, b"empty"), Rename::Exchange, None).await.unwrap();
    assert_eq!(state().await, (3, 2, a));
}

#[tokio::test(flavor = "multi_thread")]
async fn records_files_and_the_volume_do_not_meet() {
    let mut site = Site::new(4 << 20, 4096, None);
    let (fs, volume) = (site.fs().await, Volume::open(site.db.clone(), Some(8192)).await.unwrap());
    let (_, file) = create(&fs, ROOT, "file").await.unwrap();
    fs.write(&file, 0, &[1; 9000]).await.and(fs.sync(&file).await).unwrap();
    volume.write(0, vec![2; 8192].into()).await.unwrap();
    site.db.set(b"key", "value").unwrap();
    assert_eq!(site.db.transact(|txn| Ok(txn.key_count())), Ok(1));
    let used = site.db.stats().used_bytes;
    let clear = |txn: &mut tacit_db::Txn<'_>| {
        txn.clear();
        Ok(())
    };
    site.db.transact(clear).unwrap();
    assert_eq!(site.db.stats().used_bytes, used - 9);
    site.restart();
    assert_eq!(site.db.stats().keys, 0);
    assert!(contents(&site.fs().await, "file").await == [1; 9000]);
    assert!(
        Volume::open(site.db.clone(), None).await.unwrap().read(0, 8192).await.unwrap()
            == [2; 8192]
    );
}

#[test]
fn times_keep_their_nanoseconds_on_both_sides_of_1970() {
    for nanos in [0, 1, -1, -1_500_000_000, 1 << 80, -(1 << 80)] {
        assert_eq!(Time::from(std::time::SystemTime::from(Time(nanos))), Time(nanos));
    }
}

/// Stands for a byte that cannot be read.
const LOST: u8 = 0xee;

/// Every path under the top directory, with its inode and contents.
async fn walk(fs: &FileSystem) -> std::collections::BTreeMap<Vec<u8>, (Inode, Vec<u8>)> {
    let (mut all, mut directories) = (std::collections::BTreeMap::new(), vec![(ROOT, Vec::new())]);
    while let Some((dir, path)) = directories.pop() {
        for Listed { name, .. } in fs.list(dir, None).await.unwrap() {
            let Entry { ino, inode, .. } = fs.look_up(dir, &name).await.unwrap();
            let path = [&path[..], b"/", &name].concat();
            let is_directory = inode.kind() == Kind::Directory;
            let mut contents = Vec::new();
            for start in (0..inode.size).step_by(4096).filter(|_| !is_directory) {
                let page = fs.read(ino, start, 4096).await;
                assert!(page.is_ok() || page == Err(Error::Lost));
                contents.extend(page.unwrap_or(vec![LOST; 4096.min(inode.size - start) as usize]));
            }
            directories.extend(is_directory.then(|| (ino, path.clone())));
            all.insert(path, (inode, contents));
        }
    }
    all
}

type Tree = std::collections::BTreeMap<Vec<u8>, (Inode, Vec<u8>)>;

/// A store with files in three directories, all that it holds, and the two inner directories.
async fn closed_with_files() -> (Site, Tree, [u64; 2]) {
    let site = Site::new(2 << 20, 4096, None);
    let (fs, mut random) = (site.fs().await, ChaCha8Rng::seed_from_u64(1));
    let top = fs.make(ROOT, b"top", DIRECTORY, Default::default()).await.unwrap().ino;
    let inner = fs.make(top, b"inner", DIRECTORY, Default::default()).await.unwrap().ino;
    for number in 0..60 {
        let (ino, file) =
            create(&fs, [ROOT, top, inner][number % 3], &format!("file {number}")).await.unwrap();
        let mut data = vec![0; random.random_range(1..20_000)];
        random.fill_bytes(&mut data);
        fs.write(&file, 0, &data).await.unwrap();
        fs.sync(&file).await.unwrap();
        if number == 1 {
            fs.link(ino, ROOT, b"link").await.unwrap();
        }
    }
    let before = walk(&fs).await;
    site.db.close().unwrap();

    (site, before, [top, inner])
}

#[track_caller]
fn assert_only_named_losses(before: &Tree, after: &Tree, damaged_files: &[DamagedFile]) {
    for (path, (inode, mut contents)) in before.clone() {
        let names = [&b"/link"[..], b"/top/file 1"];
        let named = if names.contains(&&path[..]) { names[0] } else { &path };
        let Some(damaged) =
            damaged_files.iter().find(|damaged| damaged.path.as_deref() == Some(named))
        else {
            assert!(after[&path] == (inode, contents));
            continue;
        };
        let (saved, saved_contents) = &after[&path];
        contents.resize(saved.size as usize, 0);
        damaged
            .bytes
            .iter()
            .for_each(|range| contents[range.start as usize..range.end as usize].fill(LOST));
        assert!(
            *saved_contents == contents && saved.size >= inode.size && saved.links == inode.links
        );
        assert_eq!(saved.uid == 7, damaged.inode);
    }
}

#[tokio::test]
async fn a_repair_names_each_hurt_file_whose_lost_bytes_fail_until_they_are_written() {
    let (site, before, _) = closed_with_files().await;
    site.vault.open().and_then(|db| db.close()).unwrap();
    let buckets = std::fs::read_dir(site._folder.path().join("store/bucket")).unwrap();
    buckets.for_each(|bucket| std::fs::remove_file(bucket.unwrap().path()).unwrap());
    let mut damaged_files = Vec::new();
    let make_up = |index: tacit_db::FileIndex<'_>, lost: Vec<_>| {
        let inodes;
        (inodes, damaged_files) = make_up_inodes(index, &lost, (7, 7));
        inodes
    };
    site.vault.repository.repair((None, false), make_up, &|_, _, _| ()).unwrap();
    let fs = FileSystem::open(site.vault.open().unwrap(), 0, 0).await.unwrap();
    let after = walk(&fs).await;
    assert!(after.keys().eq(before.keys()) && damaged_files.iter().any(|it| it.inode));
    assert_only_named_losses(&before, &after, &damaged_files);

    // An export carries the marks to a store with another page size.
    let quiet = &|_, _, _| ();
    let exported =
        site.vault.snapshot().unwrap().export_with_files(quiet, |_| tacit_db::Result::Ok(()));
    let copy = Site::new(4 << 20, 8192, None);
    let (mut importer, mut writes) =
        (Importer::new(Destination::of(&copy.db).unwrap()), Vec::new());
    let add = |item| {
        writes.extend(importer.add(1, item).unwrap());
        tacit_db::Result::Ok(())
    };
    export(&exported.unwrap().0, add).unwrap();
    let mut load = copy.db.load();
    writes
        .into_iter()
        .chain(importer.finish().unwrap())
        .for_each(|it| load.add_file_write(it).unwrap());
    load.commit().unwrap();
    let copied = walk(&copy.fs().await).await;
    assert!(copied.keys().eq(after.keys()));
    assert!(copied.values().map(|file| &file.1).eq(after.values().map(|file| &file.1)));

    let is_in_top = |it: &&DamagedFile| it.path.as_ref().is_some_and(|it| it.starts_with(b"/file"));
    let is_hurt = |it: &&DamagedFile| it.bytes.first().is_some_and(|it| it.end - it.start > 300);
    let hurt: Vec<_> = damaged_files.iter().filter(is_in_top).filter(is_hurt).collect();
    assert!(hurt.len() > 4);
    for (number, damaged) in hurt.into_iter().enumerate() {
        let (name, at) = (&damaged.path.as_ref().unwrap()[1..], damaged.bytes[0].start);
        let ino = fs.look_up(ROOT, name).await.unwrap().ino;
        let (file, byte) = (fs.open_file(ino).unwrap(), number as u8 % 2);
        match byte {
            0 => fs.punch(ino, at + 100, 100).await.unwrap(),
            _ => fs.write(&file, at + 100, &[byte; 100]).await.unwrap(),
        }
        fs.sync(&file).await.unwrap();
        assert_eq!(fs.read(ino, at + 100, 100).await, Ok(vec![byte; 100]));
        for beside in [at + 99, at + 200] {
            assert_eq!(fs.read(ino, beside, 1).await, Err(Error::Lost));
        }
        fs.remove(ROOT, name, false).await.unwrap();
    }
}

#[tokio::test]
async fn a_salvage_names_each_hurt_file_and_leaves_a_tree_that_works() {
    let (site, before, [top, inner]) = closed_with_files().await;
    let (folder, quiet) = (site._folder.path(), &|_, _, _| ());
    let mut buckets =
        std::fs::read_dir(folder.join("store/bucket")).unwrap().map(|entry| entry.unwrap().path());
    for (round, destroyed) in [0, 6, usize::MAX].into_iter().enumerate() {
        buckets.by_ref().take(destroyed).for_each(|bucket| std::fs::remove_file(bucket).unwrap());
        let new = Vault::new(
            Location::Directory(folder.join(round.to_string())),
            Home::at(folder.join("keys")),
        )
        .unwrap();
        let mut damaged_files = Vec::new();
        let repairing = |image: &mut _, lost: Vec<_>| {
            repair(image, &lost, (7, 7)).map(|found| damaged_files = found)
        };
        let changes =
            tacit_db::Rebuild { block_size: (round == 0).then_some(1024), ..Default::default() };
        new.salvage(
            site.vault.repository.snapshot_of_damaged().unwrap().into(),
            changes,
            repairing,
            quiet,
        )
        .unwrap();
        let fs = FileSystem::open(new.open().unwrap(), 0, 0).await.unwrap();
        let after = walk(&fs).await;
        assert!(
            after.keys().eq(before.keys())
                && (round == 1 || damaged_files.is_empty() == (round == 0))
        );
        assert_only_named_losses(&before, &after, &damaged_files);
        for number in (2..60).step_by(3) {
            fs.remove(inner, format!("file {number}").as_bytes(), false).await.unwrap();
        }
        fs.remove(top, b"inner", true).await.unwrap();
    }
}

#[test]
fn a_salvage_drops_an_import_that_was_not_finished() {
    use tacit_db::FileWrite;

    use crate::keys::{Part, VOLUME, key, page};

    let site = Site::new(2 << 20, 4096, None);
    let mut load = site.db.load();
    for (part, word) in [(Part::Importing, 1000), (Part::ImportCount, 1)] {
        load.add_file_write(FileWrite::Number(key(VOLUME, part, b""), word)).unwrap();
    }
    load.add_file_write(FileWrite::Value(page(1000, 0), vec![1; 100].into())).unwrap();
    load.commit().unwrap();
    site.db.close().unwrap();

    let folder = site._folder.path();
    let new =
        Vault::new(Location::Directory(folder.join("new")), Home::at(folder.join("keys"))).unwrap();
    let (damaged, mut named) = (site.vault.repository.snapshot_of_damaged().unwrap(), Vec::new());
    let repairing = |image: &mut _, lost: Vec<_>| repair(image, &lost, (7, 7)).map(|it| named = it);
    new.salvage(damaged.into(), Default::default(), repairing, &|_, _, _| ()).unwrap();
    assert!(named.is_empty());
    let db = new.open().unwrap();
    let upload = Upload::start(&db).unwrap();
    assert!(!upload.is_resumed() && !upload.destination.has_files);
}

#[tokio::test]
async fn lost_bytes_cannot_be_read_until_they_are_replaced() {
    const SIZE: usize = 40_000;
    let (site, mut random) =
        (Site::new(2 << 20, 4096, None).on_demand(), ChaCha8Rng::seed_from_u64(2));
    let volume = Volume::open(site.db.clone(), Some(SIZE as u64)).await.unwrap();
    let executor = executor::Executor::new(site.db.clone());
    for _ in 0..10 {
        let mut model = vec![Some(0); SIZE];
        volume.zero(0, SIZE as u64).await.unwrap();
        for (start, end) in [(100, 9000), (12_288, 16_384), (16_384, 30_000)] {
            let key = lost::key(keys::VOLUME, end as u64);
            executor.run(move |step| step.keys.set_number(&key, start as u64)).await.unwrap();
            model[start..end].fill(None);
        }
        for _ in 0..8 {
            let ((start, len), byte) = (range(&mut random, 4096, SIZE), random.random_range(0..2));
            let len = len.min(5000 << byte);
            match byte {
                0 => volume.zero(start as u64, len as u64).await.unwrap(),
                _ => volume.write(start as u64, vec![byte; len].into()).await.unwrap(),
            }
            model[start..start + len].fill(Some(byte));
            let mut start = 0;
            for run in model.chunk_by(|a, b| a.is_some() == b.is_some()) {
                let kept: Option<Vec<u8>> = run.iter().copied().collect();
                if kept.is_none() {
                    for end in [start, start + run.len() - 1] {
                        assert_eq!(errno(volume.read(end as u64, 1).await), Some(Errno::IO));
                    }
                }
                assert_eq!(volume.read(start as u64, run.len()).await.ok(), kept);
                start += run.len();
            }
        }
    }
}
