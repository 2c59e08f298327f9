//! A mount's side.
//!
//! Writes are sent without waiting, and a sync reports what became of them. Each new session starts by
//! claiming the mount's locks, and a call that only reads is asked again. The changes that have no answer
//! are sent again if the holder has its receipts for them. A new holder has none, so then they fail, and
//! so do the writes that were not synced.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use borsh::BorshDeserialize;
use bytes::Bytes;
use futures::future::join_all;
use parking_lot::Mutex;
use rand::RngExt;
use rustix::io::Errno;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::time::sleep;

use super::contact::Contact;
use super::lock_server::Verdict;
use super::locks::OwnLocks;
use super::table::{Lock, MountId};
use super::unanswered::Unanswered;
use super::{Change, Dialer, Hello, LOCKS_ARE_LOST, Message, Outcome, Welcome, encode};
use crate::fs::CAPABILITY;
use crate::tree::Call;
use crate::{Error, Result};

/// Writes that nobody syncs are synced this often, so that few are in doubt at a takeover.
const SYNC_EVERY: Duration = Duration::from_secs(2);
/// The bytes of writes that may wait for the holder to take them.
const QUEUED_BYTES: usize = 4 << 20;

pub struct Client {
    pub(super) dialer: Dialer,
    pub(super) owner: (u32, u32),
    pub(super) page_size: AtomicU64,
    pub(super) state: Mutex<State>,
    pub(super) contact: watch::Sender<Contact>,
    queued: Arc<Semaphore>,
}

pub(super) struct State {
    pub session: Option<Session>,
    /// How many have been made.
    pub sessions: u64,
    pub locks: OwnLocks,
    pub has_left: bool,
    files: HashMap<u64, File>,
    unanswered: Unanswered,
    /// The id of the receipts of the holder that those were sent to.
    receipts: Option<u64>,
}

pub(super) type Reply = oneshot::Receiver<Outcome>;

/// One stream to a holder.
pub(super) struct Session {
    outbox: mpsc::UnboundedSender<Bytes>,
    pub sent: u64,
    /// Until the holder has answered its first message, it carries no change.
    is_welcome: bool,
    waiting: HashMap<u64, Waiter>,
}

/// What waits for an answer.
enum Waiter {
    /// A caller, unless it has given up, and the lock that the answer may set.
    Caller(Option<oneshot::Sender<Outcome>>, Option<Lock>),
    /// The change with this serial number.
    Change(u64),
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
    tacit_db::Error::Unknown("the site that held the store is gone, or out of reach".into()).into()
}

impl Session {
    pub fn send(&mut self, bytes: Bytes) {
        self.outbox.send(bytes).ok();
        self.sent += 1;
    }

    fn ask(&mut self, bytes: Bytes) -> Reply {
        self.ask_to_set(bytes, None)
    }

    pub fn ask_to_set(&mut self, bytes: Bytes, lock: Option<Lock>) -> Reply {
        let (answer, reply) = oneshot::channel();
        self.waiting.insert(self.sent, Waiter::Caller(Some(answer), lock));
        self.send(bytes);
        reply
    }

    fn send_change(&mut self, serial: u64, bytes: Bytes) {
        self.waiting.insert(self.sent, Waiter::Change(serial));
        self.send(bytes);
    }
}

impl State {
    /// Starts a session with the mount's locks and open files.
    pub fn greet(&mut self, outbox: mpsc::UnboundedSender<Bytes>, owner: (u32, u32)) {
        self.sessions += 1;
        let OwnLocks { mount, registration, .. } = self.locks;
        let claims = self.locks.held.all().collect();
        let open = self.files.iter().filter(|(_, file)| file.opens > 0).map(|(&ino, _)| ino);
        let open = Vec::from_iter(BTreeSet::from_iter(open.chain(self.unanswered.written())));
        let hello = Hello { owner, mount, session: self.sessions, claims, registration, open };
        let session = Session { outbox, sent: 0, is_welcome: false, waiting: HashMap::new() };
        self.session.insert(session).send(bytes(&Message::Hello(hello)));
    }

    /// Sends the changes that have no answer again, if this holder can tell which it has taken.
    pub fn resume(&mut self, welcome: &Welcome) {
        self.locks.registration = welcome.registration;
        let is_closed = |ino: &u64| self.files.get(ino).is_none_or(|file| file.opens == 0);
        let closed: BTreeSet<_> = self.unanswered.written().filter(is_closed).collect();
        if self.receipts.replace(welcome.receipts) != Some(welcome.receipts) {
            self.abandon_changes();
        }
        let Some(session) = &mut self.session else { return };
        session.is_welcome = true;
        self.unanswered.messages().for_each(|(serial, bytes)| session.send_change(serial, bytes));
        closed.into_iter().for_each(|ino| session.send(bytes(&Message::Close(ino))));
    }

    /// Sends a change, and keeps it until it is answered. With no session it waits for the next.
    fn change(&mut self, change: Change, room: Option<OwnedSemaphorePermit>) -> Reply {
        let (serial, bytes, reply) = self.unanswered.add(change, room);
        if let Some(session) = self.session.as_mut().filter(|it| it.is_welcome) {
            session.send_change(serial, bytes);
        }
        reply
    }

    /// Takes the answers in the holder's order, so that both have the same locks.
    pub fn take_answer(&mut self, number: u64, outcome: Outcome) {
        match self.session.as_mut().and_then(|it| it.waiting.remove(&number)) {
            Some(Waiter::Caller(answer, lock)) => {
                let answered = outcome.as_deref().unwrap_or_default();
                if let (Some(lock), Ok(Verdict::Clear(_))) = (lock, borsh::from_slice(answered)) {
                    self.locks.held.set(self.locks.mount, &lock);
                }
                answer.map(|answer| answer.send(outcome));
            }
            Some(Waiter::Change(serial)) => self.unanswered.answer(serial, outcome),
            None => {}
        }
    }

    pub fn end_session(&mut self, refusal: Option<Errno>) {
        self.session = None;
        if refusal == Some(LOCKS_ARE_LOST) {
            self.locks.lose_all();
            tracing::error!(
                "this mount was out of touch for too long, and has lost its locks. Nothing can be changed \
                 through it until their owners have unlocked or closed those files. They were taken by \
                 the processes {:?}",
                self.locks.losers()
            );
        }
        if refusal.is_some() {
            self.abandon_changes();
        }
    }

    /// Fails all that waits.
    pub fn give_up(&mut self) {
        self.abandon_changes();
        let Some(session) = &mut self.session else { return };
        let mut locking = Vec::new();
        for (&number, waiter) in &mut session.waiting {
            if let Waiter::Caller(answer, lock) = waiter {
                locking.extend(answer.take().and(lock.as_ref()).map(|_| number));
            }
        }
        locking.into_iter().for_each(|number| session.send(bytes(&Message::Interrupt(number))));
    }

    fn abandon_changes(&mut self) {
        self.unanswered.abandon();
        for file in self.files.values_mut().filter(|file| file.written > file.settled) {
            tracing::error!("writes that were not synced may be lost: {}", holder_is_gone());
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

/// `None` if no answer will come.
pub(super) async fn result<T: BorshDeserialize>(reply: Option<Reply>) -> Option<Result<T>> {
    let answer = reply?.await.ok()?.map_err(Errno::from_raw_os_error);
    let decoded = answer.and_then(|bytes| borsh::from_slice(&bytes).map_err(|_| Errno::IO));
    Some(decoded.map_err(Error::from))
}

impl Client {
    pub async fn join(dialer: Dialer, owner: (u32, u32)) -> Result<Arc<Self>> {
        let (page_size, (session, sessions, has_left, files, unanswered, receipts)) =
            Default::default();
        let locks = OwnLocks::new(MountId(rand::rng().random()));
        let state =
            Mutex::new(State { session, sessions, locks, has_left, files, unanswered, receipts });
        let (contact, queued) =
            (watch::Sender::new(Contact::new()), Arc::new(Semaphore::new(QUEUED_BYTES)));
        let client = Arc::new(Self { dialer, owner, page_size, state, contact, queued });
        tokio::spawn(Self::stay_connected(Arc::downgrade(&client)));
        tokio::spawn(Self::give_up_in_time(Arc::downgrade(&client)));
        client.connect().await?;
        tokio::spawn(Self::sync_periodically(Arc::downgrade(&client)));
        Ok(client)
    }

    pub fn page_size(&self) -> u64 {
        self.page_size.load(Ordering::Relaxed)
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
        if call.may_change() {
            self.connect().await?;
            let reply = {
                let state = &mut *self.state.lock();
                state.locks.check_all()?;
                state.change(Change::Call(call), None)
            };
            return result(Some(reply)).await.unwrap_or_else(|| {
                tracing::error!("a request failed with an I/O error: {}", holder_is_gone());
                Err(holder_is_gone())
            });
        }
        let read = if let Call::Read(ino, ..) = call { Some(ino) } else { None };
        let message = bytes(&Message::Call(call));
        loop {
            self.connect().await?;
            let reply = {
                let State { session, locks, .. } = &mut *self.state.lock();
                read.map_or(Ok(()), |ino| locks.check_file(ino))?;
                session.as_mut().map(|session| session.ask(message.clone()))
            };
            if let Some(result) = result(reply).await {
                return result;
            }
        }
    }

    pub fn open(self: &Arc<Self>, ino: u64) -> RemoteFile {
        let State { session, files, .. } = &mut *self.state.lock();
        let file = files.entry(ino).or_default();
        file.opens += 1;
        if let Some(session) = session.as_mut().filter(|_| file.opens == 1) {
            session.send(bytes(&Message::Open(ino)));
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
    fn with_file<T>(&self, act: impl FnOnce(&mut File) -> T) -> T {
        act(self.client.state.lock().files.entry(self.ino).or_default())
    }

    fn report_loss(&self, file: &File) -> Result<()> {
        let is_unreported = self.losses.swap(file.losses, Ordering::Relaxed) != file.losses;
        file.cause.clone().filter(|_| is_unreported).map_or(Ok(()), Err)
    }

    pub async fn write(&self, start: Option<u64>, data: Vec<u8>) -> Result<()> {
        let permit = Arc::clone(&self.client.queued)
            .acquire_many_owned(data.len().min(QUEUED_BYTES) as u32)
            .await;
        self.client.connect().await?;
        let state = &mut *self.client.state.lock();
        let file = state.files.entry(self.ino).or_default();
        state.locks.check_all()?;
        self.report_loss(file)?;
        file.written += 1;
        drop(state.change(Change::Write(self.ino, start, data), permit.ok()));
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
        let earlier = self.with_file(|file| {
            file.cause.clone().filter(|_| std::mem::take(&mut file.has_unreported_loss))
        });
        synced.and(earlier.map_or(Ok(()), Err))
    }

    async fn sync_since_opened(&self) -> Result<()> {
        let _guard = self.with_file(|file| Arc::clone(&file.sync_lock)).lock_owned().await;
        let (written, reply) = {
            let state = &mut *self.client.state.lock();
            let &mut File { written, settled, .. } = state.files.entry(self.ino).or_default();
            (written, (written > settled).then(|| state.change(Change::Sync(self.ino), None)))
        };
        // Whatever abandons it counts the loss.
        let synced = result::<()>(reply).await;
        self.with_file(|file| {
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
            session.iter_mut().for_each(|session| session.send(bytes(&Message::Close(self.ino))));
        }
    }
}
