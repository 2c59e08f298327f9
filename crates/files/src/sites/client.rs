//! A mount's side.
//!
//! Writes are sent without waiting, and a sync reports what became of them. When the holder changes,
//! a call that only reads is asked again. Any other fails, and so do the writes that were not synced.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use borsh::BorshDeserialize;
use bytes::Bytes;
use futures::future::join_all;
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use rustix::io::Errno;
use tacit_sites::{Service, Site, Stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::{Answer, Message, encode, framed};
use crate::fs::CAPABILITY;
use crate::tree::Call;
use crate::{Error, Result};

/// How long a call waits for a holder. A takeover takes about a third of it.
const HOLDER_TIMEOUT: Duration = Duration::from_secs(15);
/// Writes that nobody syncs are synced this often, so that few are in doubt at a takeover.
const SYNC_EVERY: Duration = Duration::from_secs(2);
/// The bytes of writes that may wait to be sent.
const QUEUED_BYTES: usize = 4 << 20;
const TRIES: usize = 3;

pub struct Client {
    site: Site,
    owner: (u32, u32),
    page_size: AtomicU64,
    state: Mutex<State>,
    /// Held while a session is made.
    dialling: tokio::sync::Mutex<()>,
    queued: Arc<Semaphore>,
}

#[derive(Default)]
struct State {
    session: Option<Session>,
    files: HashMap<u64, File>,
}

type Outgoing = (Bytes, Option<OwnedSemaphorePermit>);
type Reply = oneshot::Receiver<std::result::Result<Vec<u8>, i32>>;

/// One stream to a holder.
struct Session {
    outbox: mpsc::UnboundedSender<Outgoing>,
    sent: u64,
    waiting: HashMap<u64, oneshot::Sender<std::result::Result<Vec<u8>, i32>>>,
}

/// An inode that is open here.
#[derive(Default)]
struct File {
    opens: u64,
    /// The writes that have been sent, and how many of them have been synced or have failed.
    written: u64,
    settled: u64,
    /// How often writes have failed, and the last cause.
    losses: u64,
    cause: Option<Error>,
    /// Whether it is known to have no capability. The holder is asked once while it is open.
    lacks_capability: bool,
    /// Held during a sync, so that none returns before an earlier one's failure is known.
    sync_lock: Arc<tokio::sync::Mutex<()>>,
}

/// One opening of a file. It is told once of each loss since then.
pub struct RemoteFile {
    client: Arc<Client>,
    ino: u64,
    losses: AtomicU64,
}

fn holder_is_gone() -> Error {
    tacit_db::Error::Unknown("the site that held the store is gone".into()).into()
}

impl Session {
    fn send(&mut self, bytes: Bytes, permit: Option<OwnedSemaphorePermit>) {
        self.outbox.send((bytes, permit)).ok();
        self.sent += 1;
    }

    fn ask(&mut self, bytes: Bytes) -> Reply {
        let (answer, reply) = oneshot::channel();
        self.waiting.insert(self.sent, answer);
        self.send(bytes, None);
        reply
    }
}

impl File {
    fn lose(&mut self, cause: Error) {
        (self.losses, self.cause) = (self.losses + 1, Some(cause));
    }
}

fn bytes(message: &Message) -> Bytes {
    encode(message).into()
}

/// `None` if the session ended first.
async fn result<T: BorshDeserialize>(reply: Option<Reply>) -> Option<Result<T>> {
    let answer = reply?.await.ok()?.map_err(Errno::from_raw_os_error);
    let decoded = answer.and_then(|bytes| borsh::from_slice(&bytes).map_err(|_| Errno::IO));
    Some(decoded.map_err(Error::from))
}

impl Client {
    pub async fn join(site: Site, owner: (u32, u32)) -> Result<Arc<Self>> {
        let (page_size, state, dialling) = Default::default();
        let queued = Arc::new(Semaphore::new(QUEUED_BYTES));
        let client = Arc::new(Self { site, owner, page_size, state, dialling, queued });
        client.connect().await?;
        tokio::spawn(Self::sync_periodically(Arc::downgrade(&client)));
        Ok(client)
    }

    pub fn page_size(&self) -> u64 {
        self.page_size.load(Ordering::Relaxed)
    }

    /// Makes a session unless there is one.
    async fn connect(self: &Arc<Self>) -> Result<()> {
        let dial = async {
            let dialling = self.dialling.lock().await;
            if self.state.lock().session.is_some() {
                return None;
            }
            Some((self.site.dial(Service::Files).await, dialling))
        };
        let Ok(dialled) = timeout(HOLDER_TIMEOUT, dial).await else {
            let error =
                tacit_db::Error::Unavailable("no site that holds the store can be reached".into());
            tracing::error!("a request failed with an I/O error: {error}");
            return Err(error.into());
        };
        let Some((stream, dialling)) = dialled else { return Ok(()) };
        let (outbox, messages) = mpsc::unbounded_channel();
        let mut session = Session { outbox, sent: 0, waiting: HashMap::new() };
        let hello = session.ask(bytes(&Message::Hello(self.owner.0, self.owner.1)));
        {
            let mut state = self.state.lock();
            state.files.keys().for_each(|&ino| session.send(bytes(&Message::Open(ino)), None));
            state.session = Some(session);
        }
        tokio::spawn(Arc::clone(self).run_session(stream, messages));
        drop(dialling);
        self.page_size
            .store(result(Some(hello)).await.ok_or_else(holder_is_gone)??, Ordering::Relaxed);
        Ok(())
    }

    async fn run_session(
        self: Arc<Self>,
        Stream { io, lost }: Stream,
        mut messages: mpsc::UnboundedReceiver<Outgoing>,
    ) {
        let (mut sink, mut frames) = framed(io).split::<Bytes>();
        let send = async {
            while let Some((bytes, _permit)) = messages.recv().await
                && sink.send(bytes).await.is_ok()
            {}
        };
        let receive = async {
            while let Some(Ok(frame)) = frames.next().await
                && let Ok((number, result)) = borsh::from_slice::<Answer>(&frame)
            {
                let waiting =
                    self.state.lock().session.as_mut().and_then(|it| it.waiting.remove(&number));
                waiting.map(|answer| answer.send(result));
            }
        };
        tokio::select! {
            biased;
            () = receive => {}
            () = lost.cancelled() => {}
            () = send => {}
        }
        let mut state = self.state.lock();
        state.session = None;
        for file in state.files.values_mut().filter(|file| file.written > file.settled) {
            tracing::error!(
                "writes that were not synced may be lost, because the store's holder is gone"
            );
            file.settled = file.written;
            file.lose(holder_is_gone());
        }
    }

    pub async fn ask<T: BorshDeserialize>(self: &Arc<Self>, call: Call) -> Result<T> {
        let (&Call::Xattr(ino, ref name) | &Call::SetXattr(ino, ref name, ..)) = &call else {
            return self.ask_holder(call).await;
        };
        if name != CAPABILITY {
            return self.ask_holder(call).await;
        }
        let is_query = !call.may_change();
        if is_query && self.state.lock().files.get(&ino).is_some_and(|file| file.lacks_capability) {
            return Err(Errno::NODATA.into());
        }
        let answer = self.ask_holder(call).await;
        let is_absent = answer.as_ref().is_err_and(|error| error.errno() == Errno::NODATA);
        self.state.lock().files.entry(ino).and_modify(|file| file.lacks_capability = is_absent);
        answer
    }

    async fn ask_holder<T: BorshDeserialize>(self: &Arc<Self>, call: Call) -> Result<T> {
        let (may_change, message) = (call.may_change(), bytes(&Message::Call(call)));
        for _ in 0..TRIES {
            self.connect().await?;
            let reply =
                self.state.lock().session.as_mut().map(|session| session.ask(message.clone()));
            let is_final = may_change && reply.is_some();
            match result(reply).await {
                Some(result) => return result,
                None if is_final => break,
                None => {}
            }
        }
        tracing::error!("a request failed with an I/O error: {}", holder_is_gone());
        Err(holder_is_gone())
    }

    pub fn open(self: &Arc<Self>, ino: u64) -> RemoteFile {
        let State { session, files } = &mut *self.state.lock();
        let file = files.entry(ino).or_default();
        file.opens += 1;
        if let Some(session) = session.as_mut().filter(|_| file.opens == 1) {
            session.send(bytes(&Message::Open(ino)), None);
        }
        RemoteFile { client: Arc::clone(self), ino, losses: file.losses.into() }
    }

    async fn sync_periodically(client: Weak<Self>) {
        loop {
            sleep(SYNC_EVERY).await;
            let Some(client) = client.upgrade() else { return };
            client.sync_all().await.ok();
        }
    }

    pub async fn sync_all(self: &Arc<Self>) -> Result<()> {
        let is_dirty = |(&ino, file): (&u64, &File)| (file.written > file.settled).then_some(ino);
        let dirty: Vec<u64> = self.state.lock().files.iter().filter_map(is_dirty).collect();
        join_all(dirty.into_iter().map(async |ino| self.open(ino).sync().await))
            .await
            .into_iter()
            .collect()
    }
}

impl RemoteFile {
    fn with_file<T>(&self, act: impl FnOnce(&mut File, Option<&mut Session>) -> T) -> T {
        let State { session, files } = &mut *self.client.state.lock();
        act(files.entry(self.ino).or_default(), session.as_mut())
    }

    fn report_loss(&self, file: &File) -> Result<()> {
        let is_unreported = self.losses.swap(file.losses, Ordering::Relaxed) != file.losses;
        file.cause.clone().filter(|_| is_unreported).map_or(Ok(()), Err)
    }

    pub async fn write(&self, start: Option<u64>, data: Vec<u8>) -> Result<()> {
        let permit = Arc::clone(&self.client.queued)
            .acquire_many_owned(data.len().min(QUEUED_BYTES) as u32)
            .await;
        let message = bytes(&Message::Write(self.ino, start, data));
        self.client.connect().await?;
        self.with_file(|file, session| {
            self.report_loss(file)?;
            session.ok_or_else(holder_is_gone)?.send(message, permit.ok());
            file.written += 1;
            Ok(())
        })
    }

    /// The same opening, which is told of the same losses without using them up.
    pub fn duplicate(&self) -> Self {
        let duplicate = self.client.open(self.ino);
        duplicate.losses.store(self.losses.load(Ordering::Relaxed), Ordering::Relaxed);
        duplicate
    }

    pub async fn sync(&self) -> Result<()> {
        let _guard = self.with_file(|file, _| Arc::clone(&file.sync_lock)).lock_owned().await;
        let (written, reply) = self.with_file(|file, session| {
            let session = session.filter(|_| file.written > file.settled);
            (file.written, session.map(|session| session.ask(bytes(&Message::Sync(self.ino)))))
        });
        // If the session ends, it counts the loss.
        let synced = result::<()>(reply).await;
        self.with_file(|file, _| {
            file.settled = file.settled.max(written);
            synced.and_then(Result::err).into_iter().for_each(|error| file.lose(error));
            self.report_loss(file)
        })
    }
}

impl Drop for RemoteFile {
    fn drop(&mut self) {
        let State { session, files } = &mut *self.client.state.lock();
        let file = files.entry(self.ino).or_default();
        file.opens -= 1;
        if file.opens == 0 {
            files.remove(&self.ino);
            session
                .iter_mut()
                .for_each(|session| session.send(bytes(&Message::Close(self.ino)), None));
        }
    }
}
