//! A mount's side.
//!
//! Writes are sent without waiting, and a sync reports what became of them. When the holder changes,
//! a call that only reads is asked again. Any other fails, and so do the writes that were not synced.
//! Each new session starts by claiming the mount's locks.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use borsh::BorshDeserialize;
use bytes::Bytes;
use futures::future::join_all;
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use rand::RngExt;
use rustix::io::Errno;
use tacit_sites::Stream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::lock_server::Verdict;
use super::locks::OwnLocks;
use super::table::{Lock, MountId};
use super::{Answer, Dialer, Hello, LOCKS_ARE_LOST, Message, Welcome, encode, framed};
use crate::fs::CAPABILITY;
use crate::tree::Call;
use crate::{Error, Result};

/// How long a call waits for a holder. A takeover takes about a third of it.
const HOLDER_TIMEOUT: Duration = Duration::from_secs(15);
/// Writes that nobody syncs are synced this often, so that few are in doubt at a takeover.
const SYNC_EVERY: Duration = Duration::from_secs(2);
/// The bytes of writes that may wait to be sent.
const QUEUED_BYTES: usize = 4 << 20;
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
const TRIES: usize = 3;

pub struct Client {
    dialer: Dialer,
    owner: (u32, u32),
    page_size: AtomicU64,
    pub(super) state: Mutex<State>,
    /// Held while a session is made.
    dialling: tokio::sync::Mutex<()>,
    queued: Arc<Semaphore>,
}

pub(super) struct State {
    pub session: Option<Session>,
    /// How many have been made.
    pub sessions: u64,
    pub locks: OwnLocks,
    has_left: bool,
    files: HashMap<u64, File>,
}

type Outgoing = (Bytes, Option<OwnedSemaphorePermit>);
type Outcome = std::result::Result<Vec<u8>, i32>;
type Reply = oneshot::Receiver<Outcome>;

/// One stream to a holder.
pub(super) struct Session {
    outbox: mpsc::UnboundedSender<Outgoing>,
    pub sent: u64,
    /// Who waits for each answer, and the lock that it may set.
    waiting: HashMap<u64, (oneshot::Sender<Outcome>, Option<Lock>)>,
}

/// An inode that is open here, or has a loss to report.
#[derive(Default)]
struct File {
    opens: u64,
    /// The writes that have been sent, and how many of them have been synced or have failed.
    written: u64,
    settled: u64,
    /// How often writes have failed, and the last cause.
    losses: u64,
    cause: Option<Error>,
    /// Whether no program's sync has reported the last time.
    has_unreported_loss: bool,
    /// Whether it is known to have no capability. The holder is asked once while it is open.
    lacks_capability: bool,
    /// Held during a sync, so that none returns before an earlier one's failure is known.
    sync_lock: Arc<tokio::sync::Mutex<()>>,
}

/// One opening of a file. It is told once of each loss since then. A sync also reports an earlier loss
/// that no sync has.
pub struct RemoteFile {
    client: Arc<Client>,
    ino: u64,
    losses: AtomicU64,
}

fn holder_is_gone() -> Error {
    tacit_db::Error::Unknown("the site that held the store is gone".into()).into()
}

impl Session {
    pub fn send(&mut self, bytes: Bytes, permit: Option<OwnedSemaphorePermit>) {
        self.outbox.send((bytes, permit)).ok();
        self.sent += 1;
    }

    fn ask(&mut self, bytes: Bytes) -> Reply {
        self.ask_to_set(bytes, None)
    }

    pub fn ask_to_set(&mut self, bytes: Bytes, lock: Option<Lock>) -> Reply {
        let (answer, reply) = oneshot::channel();
        self.waiting.insert(self.sent, (answer, lock));
        self.send(bytes, None);
        reply
    }
}

impl State {
    /// Takes the answers in the holder's order, so that both have the same locks.
    fn take_answer(&mut self, number: u64, outcome: Outcome) {
        let waiting = self.session.as_mut().and_then(|it| it.waiting.remove(&number));
        let Some((answer, lock)) = waiting else { return };
        let answered = outcome.as_deref().unwrap_or_default();
        if let (Some(lock), Ok(Verdict::Clear(_))) = (lock, borsh::from_slice(answered)) {
            self.locks.held.set(self.locks.mount, &lock);
        }
        answer.send(outcome).ok();
    }

    fn end_session(&mut self) {
        self.session = None;
        for file in self.files.values_mut().filter(|file| file.written > file.settled) {
            tracing::error!(
                "writes that were not synced may be lost, because the store's holder is gone"
            );
            file.settled = file.written;
            file.lose(holder_is_gone());
        }
    }
}

impl File {
    fn lose(&mut self, cause: Error) {
        (self.losses, self.cause) = (self.losses + 1, Some(cause));
        self.has_unreported_loss = true;
    }
}

pub(super) fn bytes(message: &Message) -> Bytes {
    encode(message).into()
}

/// `None` if the session ended first.
pub(super) async fn result<T: BorshDeserialize>(reply: Option<Reply>) -> Option<Result<T>> {
    let answer = reply?.await.ok()?.map_err(Errno::from_raw_os_error);
    let decoded = answer.and_then(|bytes| borsh::from_slice(&bytes).map_err(|_| Errno::IO));
    Some(decoded.map_err(Error::from))
}

impl Client {
    pub async fn join(dialer: Dialer, owner: (u32, u32)) -> Result<Arc<Self>> {
        let (page_size, dialling, files) = Default::default();
        let locks = OwnLocks::new(MountId(rand::rng().random()));
        let state = Mutex::new(State { session: None, sessions: 0, locks, has_left: false, files });
        let queued = Arc::new(Semaphore::new(QUEUED_BYTES));
        let client = Arc::new(Self { dialer, owner, page_size, state, dialling, queued });
        client.connect().await?;
        tokio::spawn(Self::sync_periodically(Arc::downgrade(&client)));
        tokio::spawn(Self::stay_connected(Arc::downgrade(&client)));
        Ok(client)
    }

    pub fn page_size(&self) -> u64 {
        self.page_size.load(Ordering::Relaxed)
    }

    /// Makes a session unless there is one.
    pub(super) async fn connect(self: &Arc<Self>) -> Result<()> {
        self.make_session().await.unwrap_or_else(|| {
            let error =
                tacit_db::Error::Unavailable("no site that holds the store can be reached".into());
            tracing::error!("a request failed with an I/O error: {error}");
            Err(error.into())
        })
    }

    /// `None` if no holder can be reached.
    async fn make_session(self: &Arc<Self>) -> Option<Result<()>> {
        loop {
            let dial = async {
                let dialling = self.dialling.lock().await;
                if self.state.lock().session.is_some() {
                    return None;
                }
                Some(((self.dialer)().await, dialling))
            };
            let Some((stream, dialling)) = timeout(HOLDER_TIMEOUT, dial).await.ok()? else {
                return Some(Ok(()));
            };
            let (outbox, messages) = mpsc::unbounded_channel();
            let welcome = self.greet(Session { outbox, sent: 0, waiting: HashMap::new() });
            tokio::spawn(Arc::clone(self).run_session(stream, messages));
            drop(dialling);
            match result::<Welcome>(Some(welcome)).await {
                Some(Err(error)) if error.errno() == LOCKS_ARE_LOST => {}
                welcome => return Some(welcome.unwrap_or_else(|| Err(holder_is_gone())).map(drop)),
            }
        }
    }

    /// Starts a session with the mount's locks and open files.
    fn greet(&self, mut session: Session) -> Reply {
        let state = &mut *self.state.lock();
        state.sessions += 1;
        let OwnLocks { mount, registration, .. } = state.locks;
        let claims = state.locks.held.all().collect();
        let hello =
            Hello { owner: self.owner, mount, session: state.sessions, claims, registration };
        let welcome = session.ask(bytes(&Message::Hello(hello)));
        let open = state.files.iter().filter(|(_, file)| file.opens > 0);
        open.for_each(|(&ino, _)| session.send(bytes(&Message::Open(ino)), None));
        state.session = Some(session);
        welcome
    }

    async fn run_session(
        self: Arc<Self>,
        Stream { io, lost, .. }: Stream,
        mut messages: mpsc::UnboundedReceiver<Outgoing>,
    ) {
        let (mut sink, mut frames) = framed(io).split::<Bytes>();
        // A holder that refuses the session closes the stream, and its answer must still be read.
        let send = async {
            while let Some((bytes, _permit)) = messages.recv().await
                && sink.send(bytes).await.is_ok()
            {}
            std::future::pending().await
        };
        let receive = async {
            while let Some(Ok(frame)) = frames.next().await
                && let Ok((number, outcome)) = borsh::from_slice::<Answer>(&frame)
            {
                let mut state = self.state.lock();
                match (number, &outcome) {
                    (0, Err(errno)) => return Some(*errno),
                    (0, Ok(welcome)) => {
                        let Welcome { page_size, registration } =
                            borsh::from_slice(welcome).ok()?;
                        self.page_size.store(page_size, Ordering::Relaxed);
                        state.locks.registration = registration;
                    }
                    _ => {}
                }
                state.take_answer(number, outcome);
            }
            None
        };
        let refusal = tokio::select! {
            biased;
            refusal = receive => refusal,
            () = lost.cancelled() => None,
            never = send => never,
        };
        let mut state = self.state.lock();
        if refusal == Some(LOCKS_ARE_LOST.raw_os_error()) {
            state.locks.lose_all();
            tracing::error!(
                "this mount was out of touch for too long, and has lost its locks. Nothing can be changed \
                 through it until their owners have unlocked or closed those files. They were taken by \
                 the processes {:?}",
                state.locks.losers()
            );
        }
        refusal.into_iter().for_each(|errno| state.take_answer(0, Err(errno)));
        state.end_session();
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
        self.state
            .lock()
            .files
            .entry(ino)
            .and_modify(|file| file.lacks_capability = is_absent && file.opens > 0);
        answer
    }

    async fn ask_holder<T: BorshDeserialize>(self: &Arc<Self>, call: Call) -> Result<T> {
        let read = if let Call::Read(ino, ..) = call { Some(ino) } else { None };
        let (may_change, message) = (call.may_change(), bytes(&Message::Call(call)));
        for _ in 0..TRIES {
            self.connect().await?;
            let reply = {
                let State { session, locks, .. } = &mut *self.state.lock();
                read.map_or(Ok(()), |ino| locks.check_file(ino))?;
                if may_change {
                    locks.check_all()?;
                }
                session.as_mut().map(|session| session.ask(message.clone()))
            };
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
        let State { session, files, .. } = &mut *self.state.lock();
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

    /// Makes a new session soon after one ends, with or without locks, so that the store cannot tell which.
    async fn stay_connected(client: Weak<Self>) {
        loop {
            sleep(RECONNECT_PAUSE).await;
            let Some(client) = client.upgrade().filter(|it| !it.state.lock().has_left) else {
                return;
            };
            if client.make_session().await.is_some_and(|made| made.is_err()) {
                sleep(SYNC_EVERY).await;
            }
        }
    }

    /// Makes the writes durable, and gives up all locks.
    pub async fn close(self: &Arc<Self>) -> Result<()> {
        let synced = self.sync_all().await;
        let reply = {
            let state = &mut *self.state.lock();
            state.has_left = true;
            state.locks.lose_all();
            state.session.as_mut().map(|session| session.ask(bytes(&Message::Leave)))
        };
        result::<()>(reply).await;
        synced
    }

    pub async fn sync_all(self: &Arc<Self>) -> Result<()> {
        let is_dirty = |(&ino, file): (&u64, &File)| (file.written > file.settled).then_some(ino);
        let dirty: Vec<u64> = self.state.lock().files.iter().filter_map(is_dirty).collect();
        join_all(dirty.into_iter().map(async |ino| self.open(ino).sync_since_opened().await))
            .await
            .into_iter()
            .collect()
    }
}

impl RemoteFile {
    fn with_file<T>(&self, act: impl FnOnce(&mut File, Option<&mut Session>) -> T) -> T {
        let State { session, files, .. } = &mut *self.client.state.lock();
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
        let State { session, files, locks, .. } = &mut *self.client.state.lock();
        let file = files.entry(self.ino).or_default();
        locks.check_all()?;
        self.report_loss(file)?;
        session.as_mut().ok_or_else(holder_is_gone)?.send(message, permit.ok());
        file.written += 1;
        Ok(())
    }

    /// A sync that uses up no loss, since a forked child's close goes unheard.
    pub async fn sync_for_close(&self) -> Result<()> {
        let duplicate = self.client.open(self.ino);
        duplicate.losses.store(self.losses.load(Ordering::Relaxed), Ordering::Relaxed);
        duplicate.sync_since_opened().await
    }

    pub async fn sync(&self) -> Result<()> {
        let synced = self.sync_since_opened().await;
        let earlier = self.with_file(|file, _| {
            file.cause.clone().filter(|_| std::mem::take(&mut file.has_unreported_loss))
        });
        synced.and(earlier.map_or(Ok(()), Err))
    }

    async fn sync_since_opened(&self) -> Result<()> {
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
        let State { session, files, .. } = &mut *self.client.state.lock();
        let file = files.entry(self.ino).or_default();
        file.opens -= 1;
        if file.opens == 0 {
            file.lacks_capability = false;
            if !file.has_unreported_loss {
                files.remove(&self.ino);
            }
            session
                .iter_mut()
                .for_each(|session| session.send(bytes(&Message::Close(self.ino)), None));
        }
    }
}
