//! The holder's side.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::future::ready;
use futures::{FutureExt, SinkExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;
use tacit_db::Db;
use tacit_sites::Stream;
use tokio::sync::{OnceCell, mpsc};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::lock_server::{LockServer, MOST_MOUNTS, Seat};
use super::open_file::InodeRef;
use super::receipts::{Receipt, Receipts};
use super::table::MountId;
use super::{Change, Message, Notice, Outcome, Serial, Welcome, encode, framed, outcome};
use crate::fs::Mode;
use crate::tree::Call;
use crate::{Entry, Error, FileSystem, Result};

/// A file that a name led to stays for this long, so that one which is replaced can still be opened.
const ENTRY_GRACE: Duration = Duration::from_secs(5);
/// The files of a mount with no session stay open for this long, and those with no name take room.
const OPEN_GRACE: Duration = Duration::from_secs(600);
/// A read that fails is answered after this long, unless the tenure ends. The next holder is then asked.
const ENDING: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A session locks its mount's.
type SharedReceipts = Arc<tokio::sync::Mutex<Receipts>>;

/// The holder's file system, which the first mount opens. Clones share it.
#[derive(Clone)]
pub struct Host {
    db: Db,
    server: Arc<OnceCell<Arc<LockServer>>>,
    receipts: Arc<Mutex<HashMap<MountId, SharedReceipts>>>,
}

async fn perform(fs: FileSystem, call: Call) -> Result<Vec<u8>> {
    let _held = match call.subject() {
        Some(ino) => Some(InodeRef::new(&fs, ino).await?),
        None => None,
    };
    let (gives_entry, answer) = (call.gives_entry(), call.perform(&fs).await?);
    if gives_entry && let Ok(Entry { ino, .. }) = borsh::from_slice(&answer) {
        let inode_ref = InodeRef(fs, ino);
        tokio::spawn(sleep(ENTRY_GRACE).map(|()| drop(inode_ref)));
    }
    Ok(answer)
}

/// Takes a change in, unless it has come before.
async fn take_change(
    (fs, seat): (&FileSystem, &Arc<Seat>),
    receipts: &mut Receipts,
    (serial, change): (Serial, Change),
) -> Receipt {
    if let Some(receipt) = receipts.find(serial) {
        return receipt;
    }
    match change {
        Change::Write(ino, start, data) => {
            receipts.files.entry(ino).or_default().write(fs, ino, start, &data).await;
            seat.note_change();
            receipts.start(serial, ready(Ok(Vec::new())))
        }
        Change::Sync(ino) => {
            let sync = receipts.files.entry(ino).or_default().sync(fs);
            receipts.start(serial, sync.map_ok(|()| Vec::new()))
        }
        Change::Call(call) => {
            let seat = Arc::clone(seat);
            receipts.start(serial, perform(fs.clone(), call).inspect(move |_| seat.note_change()))
        }
    }
}

/// Lets go of a mount's files, unless it has another session in time.
async fn release_later(
    server: Weak<LockServer>,
    receipts: Weak<tokio::sync::Mutex<Receipts>>,
    session: u64,
) {
    sleep(OPEN_GRACE).await;
    if let Some((server, receipts)) = server.upgrade().zip(receipts.upgrade())
        && let Ok(mut receipts) = receipts.try_lock_owned()
        && receipts.session == session
    {
        receipts.release_files(&server.fs).await;
    }
}

/// Tells a mount when an outage starts or ends, since each has its own limit on waiting.
async fn tell_of_outages(db: Db, notices: mpsc::WeakUnboundedSender<Notice>) {
    let mut told = false;
    while let Some(notices) = sleep(LOOK_EVERY).map(|()| notices.upgrade()).await {
        let outage = db.stats().outage;
        if std::mem::replace(&mut told, outage) != outage {
            notices.send(Notice::Outage(outage)).ok();
        }
    }
}

impl Host {
    /// It opens nothing yet.
    pub fn new(db: Db) -> Self {
        Self { db, server: Arc::default(), receipts: Arc::default() }
    }

    /// Serves one mount until its stream ends.
    pub async fn serve(self, Stream { io, lost, .. }: Stream) {
        let ((mut sink, frames), (answers, mut outbox)) =
            (framed(io).split::<Bytes>(), mpsc::unbounded_channel());
        let send = async move {
            while let Some(answer) = outbox.recv().await {
                sink.send(encode(&answer).into()).await.ok()?;
            }
            Some(())
        };
        tokio::spawn(lost.clone().run_until_cancelled_owned(send));
        tokio::spawn(tell_of_outages(self.db.clone(), answers.downgrade()));
        // What is under way is never cut off, so that the file system keeps track of it.
        let over = lost.child_token();
        let (_guard, frames) = (over.drop_guard_ref(), frames.take_until(over.cancelled()));
        self.take(frames.map(|frame| borsh::from_slice(&frame.ok()?).ok()), answers, &over).await;
    }

    fn receipts_of(&self, mount: MountId) -> SharedReceipts {
        let mut all = self.receipts.lock();
        if all.len() > MOST_MOUNTS {
            all.retain(|&other, receipts| other == mount || receipts.try_lock().is_err());
        }
        Arc::clone(all.entry(mount).or_insert_with(Receipts::new))
    }

    async fn take(
        &self,
        messages: impl futures::Stream<Item = Option<Message>>,
        answers: mpsc::UnboundedSender<Notice>,
        over: &CancellationToken,
    ) -> Option<()> {
        let mut messages = Box::pin(messages);
        let answer =
            move |number, outcome: Outcome| answers.send(Notice::Answer(number, outcome)).ok();
        let Message::Hello(hello) = messages.next().await?? else { return None };
        let open_fs = async || {
            let (fs, registered) =
                FileSystem::open_as(self.db.clone(), hello.owner, Mode::Shared).await?;
            Result::Ok(LockServer::new(fs, registered))
        };
        let joined = async {
            let server = self.server.get_or_try_init(open_fs).await?;
            Result::Ok((server, Arc::new(server.join(&hello, over.clone()).await?)))
        };
        let (server, seat) = joined.await.map_err(|it| answer(0, outcome(Err(it)))).ok()?;
        let (fs, shared) = (&server.fs, self.receipts_of(hello.mount));
        let mut receipts = shared.lock().await;
        receipts.session = hello.session;
        let release = release_later(Arc::downgrade(server), Arc::downgrade(&shared), hello.session);
        tokio::spawn(over.clone().cancelled_owned().then(|()| release));
        let (page_size, registration) = (fs.page_size(), seat.registration);
        answer(0, Ok(encode(&Welcome { page_size, registration, receipts: receipts.id })));
        receipts.files.retain(|ino, _| hello.open.binary_search(ino).is_ok());
        for &ino in &hello.open {
            receipts.files.entry(ino).or_default().get(fs, ino).await.ok();
        }
        let mut interrupts = HashMap::<u64, CancellationToken>::new();
        for number in 1.. {
            let (message, answer) = (messages.next().await??, answer.clone());
            match message {
                Message::Hello(..) => break,
                Message::Open(ino) => {
                    drop(receipts.files.entry(ino).or_default().get(fs, ino).await)
                }
                Message::Close(ino) => drop(receipts.files.remove(&ino)),
                Message::Call(call) => {
                    let (performed, over) = (perform(fs.clone(), call), over.clone());
                    tokio::spawn(async move {
                        let result = performed.await;
                        if matches!(result, Err(Error::Store(_))) {
                            over.run_until_cancelled(sleep(ENDING)).await?;
                        }
                        answer(number, outcome(result))
                    });
                }
                Message::Change(serial, change) => {
                    let receipt = take_change((fs, &seat), &mut receipts, (serial, change)).await;
                    tokio::spawn(async move { answer(number, receipt.await) });
                }
                Message::Lock(lock, intent) => {
                    let (seat, interrupt) = (Arc::clone(&seat), over.child_token());
                    interrupts.retain(|_, interrupt| !interrupt.is_cancelled());
                    interrupts.insert(number, interrupt.clone());
                    let is_over = over.clone();
                    // With no answer, the mount asks the next session.
                    let answer = move |verdict: Result<_>| {
                        if !is_over.is_cancelled() {
                            answer(number, outcome(verdict.map(|verdict| encode(&verdict))));
                        }
                    };
                    tokio::spawn(async move {
                        let _guard = interrupt.clone().drop_guard();
                        seat.lock((number, lock, intent), interrupt, answer).await;
                    });
                }
                Message::Interrupt(request) => {
                    interrupts.get(&request).inspect(|interrupt| interrupt.cancel());
                }
                Message::Leave => {
                    self.receipts.lock().remove(&hello.mount);
                    receipts.files.clear();
                    return answer(number, outcome(seat.leave().await.map(|()| Vec::new())));
                }
            }
        }
        None
    }

    /// Makes the buffered writes of every site durable.
    pub async fn close(&self) -> Result<()> {
        self.receipts.lock().clear();
        match self.server.get() {
            Some(server) => server.fs.close().await,
            None => Ok(()),
        }
    }
}
