//! Mounts and their locks, over streams that a test can cut.

use std::future::{pending, ready};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tacit_db::{Db, Home, Location, Settings, Vault};
use tacit_sites::{FarEnd, Stream};
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::lock_server::GRACE;
use super::{Client, Host, Lock, LockMode, LockOwner, Locks};
use crate::tree::Call;
use crate::{Entry, Errno, Error, FileSystem, NewFile, ROOT, Result};

const SHARED: Option<LockMode> = Some(LockMode::Shared);
const EXCLUSIVE: Option<LockMode> = Some(LockMode::Exclusive);
const MOMENT: Duration = Duration::from_millis(200);

struct Holder {
    _folder: TempDir,
    db: Db,
    /// The present tenure, and what ends its streams.
    tenure: Arc<Mutex<(Host, CancellationToken)>>,
}

struct Mount {
    client: Arc<Client>,
    locks: Locks,
    is_in_touch: watch::Sender<bool>,
    /// What ends its side of the stream, unseen by the holder, and what ends both.
    link: Arc<Mutex<[CancellationToken; 2]>>,
}

impl Holder {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Location::Directory(folder.path().join("store"));
        let vault = Vault::new(store, Home::at(folder.path().join("keys"))).unwrap();
        vault.init(&Settings { capacity: Some(4 << 20), ..Settings::default() }).unwrap();
        let db = vault.open().unwrap();
        let tenure = Arc::new(Mutex::new((Host::new(db.clone()), CancellationToken::new())));
        Self { _folder: folder, db, tenure }
    }

    /// Another takes over, which knows only what is in the store.
    fn replace(&self) {
        let new = (Host::new(self.db.clone()), CancellationToken::new());
        std::mem::replace(&mut *self.tenure.lock(), new).1.cancel();
    }

    async fn mount(&self) -> Mount {
        let (is_in_touch, link) = (watch::Sender::new(true), Arc::<Mutex<[_; 2]>>::default());
        let shared = (is_in_touch.subscribe(), Arc::clone(&link), Arc::clone(&self.tenure));
        let dial = move || {
            let (mut is_in_touch, link, tenure) = shared.clone();
            let dialled = async move {
                is_in_touch.wait_for(|&it| it).await.unwrap();
                let (host, over) = tenure.lock().clone();
                let [(near, mut up), (mut down, far)] =
                    [(); 2].map(|()| tokio::io::duplex(1 << 16));
                let both = over.child_token();
                let own = both.child_token();
                *link.lock() = [own.clone(), both.clone()];
                let stream = |io, lost| Stream { io: Box::new(io), lost, far_end: FarEnd::Here };
                tokio::spawn(host.serve(stream(far, both.clone())));
                let near = stream(near, own.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        () = own.cancelled() => both.cancelled().await,
                        _ = tokio::io::copy_bidirectional(&mut up, &mut down) => {}
                    }
                });
                near
            };
            dialled.boxed()
        };
        let client = Client::join(Box::new(dial), (0, 0)).await.unwrap();
        Mount { locks: Locks(Arc::clone(&client)), client, is_in_touch, link }
    }
}

fn lock(id: u64, bytes: Range<u64>, mode: Option<LockMode>) -> Lock {
    Lock { bytes, mode, pid: 77, ..Lock::none(ROOT, LockOwner { id, is_flock: false }) }
}

impl Mount {
    async fn try_take(&self, lock: Lock) -> std::result::Result<(), Errno> {
        self.locks.take(lock, false, pending::<()>()).await.map(drop).map_err(|it| it.errno())
    }

    async fn wait(&self, lock: Lock) -> std::result::Result<(), Errno> {
        self.locks.take(lock, true, pending::<()>()).await.map(drop).map_err(|it| it.errno())
    }

    async fn make(&self, name: &str) -> Result<u64> {
        let new = NewFile { mode: 0o100_644, uid: 0, gid: 0, device: 0, umask: 0 };
        self.client
            .ask(Call::Make(ROOT, name.into(), new, Vec::new()))
            .await
            .map(|it: Entry| it.ino)
    }

    async fn cut_off(&self) {
        self.is_in_touch.send_replace(false);
        self.link.lock()[1].cancel();
        sleep(MOMENT).await;
    }

    fn come_back(&self) {
        self.is_in_touch.send_replace(true);
    }
}

#[tokio::test]
async fn ranges_conflict_split_and_convert_as_in_one_kernel() {
    let holder = Holder::new();
    let (north, south) = (holder.mount().await, holder.mount().await);
    north.try_take(lock(1, 0..100, EXCLUSIVE)).await.unwrap();
    north.try_take(lock(1, 10..20, SHARED)).await.unwrap();
    north.locks.release(lock(1, 40..50, None)).await;
    // The same number on another mount is another owner.
    for (bytes, mode, result) in [
        (10..20, SHARED, Ok(())),
        (10..21, SHARED, Err(Errno::AGAIN)),
        (19..20, EXCLUSIVE, Err(Errno::AGAIN)),
        (40..50, EXCLUSIVE, Ok(())),
        (99..101, SHARED, Err(Errno::AGAIN)),
        (100..Lock::WHOLE.end, EXCLUSIVE, Ok(())),
        (7..7, SHARED, Err(Errno::INVAL)),
    ] {
        assert_eq!(south.try_take(lock(1, bytes.clone(), mode)).await, result, "{bytes:?}");
    }
    for (mount, pid) in [(&north, 77), (&south, 0)] {
        let found = mount.locks.test(lock(2, 60..61, SHARED), pending::<()>()).await.unwrap();
        assert!(found == Some(Lock { pid, ..lock(1, 50..100, EXCLUSIVE) }));
    }
    let flock =
        Lock { owner: LockOwner { id: 2, is_flock: true }, ..lock(2, Lock::WHOLE, EXCLUSIVE) };
    assert_eq!(south.try_take(flock.clone()).await, Ok(()));
    assert_eq!(north.try_take(flock).await, Err(Errno::AGAIN));
}

#[tokio::test]
async fn shared_memory_is_locked_by_one_mount_at_a_time() {
    let holder = Holder::new();
    let (north, south) = (holder.mount().await, holder.mount().await);
    let mapped = |id, bytes| Lock { excludes_other_mounts: true, ..lock(id, bytes, SHARED) };
    assert_eq!(north.try_take(mapped(1, 128..129)).await, Ok(()));
    assert_eq!(north.try_take(mapped(2, 128..129)).await, Ok(()));
    assert_eq!(south.try_take(mapped(1, 0..1)).await, Err(Errno::AGAIN));
}

#[tokio::test]
async fn a_wait_ends_with_the_lock_a_signal_or_a_deadlock() {
    let holder = Holder::new();
    let (north, south) = (holder.mount().await, holder.mount().await);
    north.try_take(lock(1, 0..1, EXCLUSIVE)).await.unwrap();
    south.try_take(lock(1, 1..2, EXCLUSIVE)).await.unwrap();
    let interrupted = south.locks.take(lock(2, 0..1, SHARED), true, sleep(MOMENT)).await;
    assert!(interrupted == Err(Errno::INTR.into()));
    let (waited, ()) = tokio::join!(south.wait(lock(1, 0..1, EXCLUSIVE)), async {
        sleep(MOMENT).await;
        assert_eq!(north.wait(lock(1, 1..2, SHARED)).await, Err(Errno::DEADLK));
        north.locks.release(lock(1, 0..1, None)).await;
    });
    assert_eq!(waited, Ok(()));
    assert_eq!(south.locks.strongest(&lock(2, 0..1, None)), None);
    assert!(
        north.locks.take(lock(1, 0..1, SHARED), true, ready(())).await == Err(Errno::INTR.into())
    );
}

#[tokio::test]
async fn a_grant_tells_whether_another_mount_has_changed_anything() {
    let holder = Holder::new();
    let (north, south) = (holder.mount().await, holder.mount().await);
    let take =
        async || north.locks.take(lock(1, 0..1, SHARED), false, pending::<()>()).await.unwrap();
    let (first, ino) = (take().await, north.make("own").await.unwrap());
    assert!(take().await == first);
    let file = south.client.open(ino);
    file.write(Some(0), vec![1]).await.and(file.sync().await).unwrap();
    assert!(take().await > first);
}

#[tokio::test]
async fn locks_outlast_a_stream_and_a_holder() {
    let holder = Holder::new();
    let (north, south, gone) = (holder.mount().await, holder.mount().await, holder.mount().await);
    north.try_take(lock(1, 0..2, EXCLUSIVE)).await.unwrap();
    gone.try_take(lock(1, 5..6, EXCLUSIVE)).await.unwrap();
    gone.client.close().await.unwrap();
    let began = Instant::now();

    // The holder still has the old stream.
    north.link.lock()[0].cancel();
    sleep(MOMENT).await;
    north.make("first").await.unwrap();
    assert_eq!(south.try_take(lock(1, 0..1, SHARED)).await, Err(Errno::AGAIN));

    north.cut_off().await;
    north.locks.release(lock(1, 1..2, None)).await;
    holder.replace();
    let mut asked = Box::pin(south.try_take(lock(1, 0..1, SHARED)));
    assert!(timeout(5 * MOMENT, &mut asked).await.is_err());
    north.come_back();
    assert_eq!(asked.await, Err(Errno::AGAIN));
    assert_eq!(south.try_take(lock(1, 1..6, EXCLUSIVE)).await, Ok(()));
    north.make("second").await.unwrap();
    assert!(began.elapsed() < GRACE, "the holder waited for a mount that had left");
}

/// `north` is out of touch while `south` takes its lock and gives it back.
async fn a_mount_that_lost_its_lock_changes_nothing(before: fn(&Holder), after: fn(&Holder)) {
    let holder = Holder::new();
    let (north, south) = (holder.mount().await, holder.mount().await);
    let (locked, other) = (north.make("locked").await.unwrap(), north.make("other").await.unwrap());
    let (file, own) = (north.client.open(other), Lock { ino: locked, ..lock(1, 0..1, EXCLUSIVE) });
    north.try_take(own.clone()).await.unwrap();
    let began = Instant::now();
    north.cut_off().await;
    before(&holder);
    south.wait(own.clone()).await.unwrap();
    assert!(began.elapsed() >= GRACE);
    south.locks.release(own.clone()).await;
    after(&holder);

    north.come_back();
    // The first may leave before the mount knows, and is then dropped by the holder.
    assert_eq!(north.make("early").await.map_err(|it| it.errno()), Err(Errno::IO));
    assert_eq!(north.make("late").await, Err(Error::LocksLost));
    assert_eq!(file.write(Some(0), vec![1]).await, Err(Error::LocksLost));
    assert_eq!(north.client.ask::<Vec<u8>>(Call::Read(locked, 0, 1)).await, Err(Error::LocksLost));
    assert_eq!(north.client.ask(Call::Read(other, 0, 1)).await, Ok(Vec::<u8>::new()));
    assert_eq!(north.try_take(own.clone()).await, Err(Errno::IO));
    north.locks.release(own.clone()).await;
    north.try_take(own).await.unwrap();
    north.make("early").await.unwrap();
}

#[tokio::test]
async fn a_silent_mount_loses_its_locks_and_changes_nothing_until_it_lets_go() {
    let [stays, changes]: [fn(&Holder); 2] = [|_| {}, Holder::replace];
    tokio::join!(
        a_mount_that_lost_its_lock_changes_nothing(stays, stays),
        a_mount_that_lost_its_lock_changes_nothing(changes, stays),
        a_mount_that_lost_its_lock_changes_nothing(stays, changes),
    );
}

#[tokio::test]
async fn a_silent_mount_keeps_a_lock_that_nobody_wants() {
    let holder = Holder::new();
    let (north, south) = (holder.mount().await, holder.mount().await);
    north.try_take(lock(1, 0..1, EXCLUSIVE)).await.unwrap();
    north.cut_off().await;
    sleep(GRACE).await;
    south.try_take(lock(1, 1..2, EXCLUSIVE)).await.unwrap();
    north.come_back();
    north.make("file").await.unwrap();
    assert_eq!(south.try_take(lock(1, 0..1, SHARED)).await, Err(Errno::AGAIN));
}

#[tokio::test]
async fn no_lock_outlasts_a_mount_that_did_not_share() {
    let holder = Holder::new();
    let north = holder.mount().await;
    north.try_take(lock(1, 0..1, EXCLUSIVE)).await.unwrap();
    north.cut_off().await;
    FileSystem::open(holder.db.clone(), 0, 0).await.unwrap().close().await.unwrap();
    holder.replace();
    north.come_back();
    assert_eq!(north.make("file").await.map_err(|it| it.errno()), Err(Errno::IO));
    assert_eq!(north.make("file").await, Err(Error::LocksLost));
}

#[tokio::test]
async fn a_loss_at_a_takeover_is_reported_to_a_later_opening_too() {
    let holder = Holder::new();
    let north = holder.mount().await;
    let ino = north.make("file").await.unwrap();
    let file = north.client.open(ino);
    file.write(Some(0), vec![1]).await.unwrap();
    holder.replace();
    assert!(file.sync_for_close().await.is_err());
    drop(file);
    let later = north.client.open(ino);
    assert_eq!(later.sync().await.map_err(|it| it.errno()), Err(Errno::IO));
    assert_eq!(later.sync().await, Ok(()));
}

/// The link breaks at any point: before a change arrives, while it runs, or before its answer does.
#[tokio::test]
async fn changes_that_are_sent_again_take_effect_once() {
    let holder = Holder::new();
    let north = holder.mount().await;
    let ino = north.make("log").await.unwrap();
    let file = north.client.open(ino);
    north.client.ask::<Option<u64>>(Call::Remove(ROOT, "log".into(), false)).await.unwrap();
    for round in 0..12u8 {
        let changes = async {
            file.write(None, vec![round]).await.unwrap();
            let name = round.to_string();
            let (made, synced) = tokio::join!(north.make(&name), file.sync());
            made.and(synced).unwrap();
        };
        let cut = async {
            for _ in 0..round / 2 {
                tokio::task::yield_now().await;
            }
            north.link.lock()[usize::from(round % 2)].cancel();
        };
        tokio::join!(changes, cut);
    }
    assert!(north.client.state.lock().sessions > 6);
    let log = north.client.ask::<Vec<u8>>(Call::Read(ino, 0, 100)).await;
    assert_eq!(log, Ok(Vec::from_iter(0..12)));
}

#[tokio::test]
async fn a_change_is_not_sent_again_to_a_new_holder() {
    let holder = Holder::new();
    let north = holder.mount().await;
    let (made, ()) = tokio::join!(biased; north.make("file"), async { holder.replace() });
    assert!(made.is_err_and(|error| error.is_in_doubt()));
    north.make("other").await.unwrap();
}

#[tokio::test]
async fn a_mount_waits_for_its_holder_up_to_its_own_limit() {
    let holder = Holder::new();
    let (north, south) = (holder.mount().await, holder.mount().await);
    north.client.set_store_wait(Duration::ZERO);
    south.client.set_store_wait(Duration::MAX);
    let mut files = Vec::new();
    for (mount, name) in [(&north, "north"), (&south, "south")] {
        files.push(mount.client.open(mount.make(name).await.unwrap()));
        files[files.len() - 1].write(None, vec![1]).await.unwrap();
        mount.cut_off().await;
    }
    let (waited, ()) = tokio::join!(files[1].sync(), async {
        assert_eq!(files[0].sync().await.map_err(|it| it.errno()), Err(Errno::IO));
        assert!(north.make("refused").now_or_never().is_some_and(|made| made.is_err()));
        north.come_back();
        south.come_back();
    });
    assert_eq!(waited, Ok(()));
    while north.client.connect().await.is_err() {
        sleep(MOMENT).await;
    }
    north.make("refused").await.unwrap();
}
