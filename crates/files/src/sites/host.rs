//! The holder's side.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, SinkExt, StreamExt};
use rustix::io::Errno;
use tacit_db::Db;
use tacit_sites::Stream;
use tokio::sync::{OnceCell, mpsc};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::lock_server::LockServer;
use super::{Answer, Message, Welcome, encode, framed};
use crate::tree::Call;
use crate::{Entry, Error, FileSystem, Handle, Result};

/// A file that a name led to stays for this long, so that one which is replaced can still be opened.
const ENTRY_GRACE: Duration = Duration::from_secs(5);

/// The holder's file system, which the first mount opens. Clones share it.
#[derive(Clone)]
pub struct Host {
    db: Db,
    server: Arc<OnceCell<Arc<LockServer>>>,
}

/// One use of an inode.
struct InodeRef(FileSystem, u64);

impl InodeRef {
    async fn new(fs: &FileSystem, ino: u64) -> Result<Self> {
        fs.acquire(ino).await.map(|()| Self(fs.clone(), ino))
    }
}

impl Drop for InodeRef {
    fn drop(&mut self) {
        self.0.forget(self.1, 1);
    }
}

/// A file that a mount has open, and the first failure that the mount has not been told of.
#[derive(Default)]
struct OpenFile {
    file: Option<Arc<(Handle, InodeRef)>>,
    failure: Option<Error>,
}

impl OpenFile {
    /// An outage may have kept it from being opened.
    async fn get(&mut self, fs: &FileSystem, ino: u64) -> Result<Arc<(Handle, InodeRef)>> {
        if let Some(file) = &self.file {
            return Ok(Arc::clone(file));
        }
        let inode_ref = InodeRef::new(fs, ino).await?;
        Ok(Arc::clone(self.file.insert(Arc::new((fs.open_file(ino)?, inode_ref)))))
    }

    async fn write(
        &mut self,
        fs: &FileSystem,
        ino: u64,
        start: Option<u64>,
        data: &[u8],
    ) -> Result<()> {
        let file = &self.get(fs, ino).await?.0;
        match start {
            Some(start) => fs.write(file, start, data).await,
            None => fs.append(file, data).await,
        }
    }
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

impl Host {
    /// It opens nothing yet.
    pub fn new(db: Db) -> Self {
        Self { db, server: Arc::default() }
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
        // What is under way is never cut off, so that the file system keeps track of it.
        let over = lost.child_token();
        let (_guard, frames) = (over.drop_guard_ref(), frames.take_until(over.cancelled()));
        self.take(frames.map(|frame| borsh::from_slice(&frame.ok()?).ok()), answers, &over).await;
    }

    async fn take(
        &self,
        messages: impl futures::Stream<Item = Option<Message>>,
        answers: mpsc::UnboundedSender<Answer>,
        over: &CancellationToken,
    ) -> Option<()> {
        let (mut messages, mut open) = (Box::pin(messages), HashMap::<u64, OpenFile>::new());
        let answer = move |number, result: Result<Vec<u8>>| {
            answers.send((number, result.map_err(|error| error.errno().raw_os_error()))).ok()
        };
        let Message::Hello(hello) = messages.next().await?? else { return None };
        let open_fs = async || {
            let (fs, registered) = FileSystem::open_as(self.db.clone(), hello.owner, true).await?;
            Result::Ok(LockServer::new(fs, registered))
        };
        let joined = async {
            let server = self.server.get_or_try_init(open_fs).await?;
            Result::Ok((&server.fs, Arc::new(server.join(&hello, over.clone()).await?)))
        };
        let (fs, seat) = joined.await.map_err(|error| answer(0, Err(error))).ok()?;
        answer(
            0,
            Ok(encode(&Welcome { page_size: fs.page_size(), registration: seat.registration })),
        );
        let mut interrupts = HashMap::<u64, CancellationToken>::new();
        for number in 1.. {
            let (message, answer) = (messages.next().await??, answer.clone());
            match message {
                Message::Hello(..) => break,
                Message::Open(ino) => drop(open.entry(ino).or_default().get(fs, ino).await),
                Message::Close(ino) => drop(open.remove(&ino)),
                Message::Write(ino, start, data) => {
                    let file = open.entry(ino).or_default();
                    // Going on after a failure would leave a hole.
                    if file.failure.is_none() {
                        file.failure = file.write(fs, ino, start, &data).await.err();
                        seat.note_change();
                    }
                }
                Message::Sync(ino) => {
                    let OpenFile { file, failure } = open.entry(ino).or_default();
                    let (fs, file) = (fs.clone(), file.clone().ok_or(Errno::STALE.into()));
                    let file = failure.take().map_or(file, Err);
                    let sync = async move { fs.sync(&file?.0).await.map(|()| Vec::new()) };
                    tokio::spawn(async move { answer(number, sync.await) });
                }
                Message::Call(call) => {
                    let (may_change, seat) = (call.may_change(), Arc::clone(&seat));
                    let performed = perform(fs.clone(), call);
                    tokio::spawn(async move {
                        let result = performed.await;
                        may_change.then(|| seat.note_change());
                        answer(number, result)
                    });
                }
                Message::Lock(lock, intent) => {
                    let (seat, interrupt) = (Arc::clone(&seat), over.child_token());
                    interrupts.retain(|_, interrupt| !interrupt.is_cancelled());
                    interrupts.insert(number, interrupt.clone());
                    let is_over = over.clone();
                    // With no answer, the mount asks the next session.
                    let answer = move |verdict: Result<_>| {
                        if !is_over.is_cancelled() {
                            answer(number, verdict.map(|verdict| encode(&verdict)));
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
                Message::Leave => return answer(number, seat.leave().await.map(|()| Vec::new())),
            }
        }
        None
    }

    /// Makes the buffered writes of every site durable.
    pub async fn close(&self) -> Result<()> {
        match self.server.get() {
            Some(server) => server.fs.close().await,
            None => Ok(()),
        }
    }
}
