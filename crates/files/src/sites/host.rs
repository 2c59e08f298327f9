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

use super::{Answer, Message, encode, framed};
use crate::tree::Call;
use crate::{Entry, Error, FileSystem, Handle, Result};

/// A file that a name led to stays for this long, so that one which is replaced can still be opened.
const ENTRY_GRACE: Duration = Duration::from_secs(5);

/// The holder's file system, which the first mount opens. Clones share it.
#[derive(Clone)]
pub struct Host {
    db: Db,
    fs: Arc<OnceCell<FileSystem>>,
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
        Self { db, fs: Arc::default() }
    }

    /// Serves one mount until its stream ends.
    pub async fn serve(self, Stream { io, lost }: Stream) {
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
        let frames = frames.take_until(lost.cancelled_owned());
        self.take(frames.map(|frame| borsh::from_slice(&frame.ok()?).ok()), answers).await;
    }

    async fn take(
        &self,
        messages: impl futures::Stream<Item = Option<Message>>,
        answers: mpsc::UnboundedSender<Answer>,
    ) -> Option<()> {
        let (mut messages, mut open) = (Box::pin(messages), HashMap::<u64, OpenFile>::new());
        let answer = move |number, result: Result<Vec<u8>>| {
            answers.send((number, result.map_err(|error| error.errno().raw_os_error()))).ok()
        };
        let Message::Hello(uid, gid) = messages.next().await?? else { return None };
        let fs = self.fs.get_or_try_init(|| FileSystem::open(self.db.clone(), uid, gid)).await;
        answer(0, fs.clone().map(|fs| encode(&fs.page_size())));
        let fs = fs.ok()?;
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
                    let performed = perform(fs.clone(), call);
                    tokio::spawn(async move { answer(number, performed.await) });
                }
            }
        }
        None
    }

    /// Makes the buffered writes of every site durable.
    pub async fn close(&self) -> Result<()> {
        match self.fs.get() {
            Some(fs) => fs.close().await,
            None => Ok(()),
        }
    }
}
