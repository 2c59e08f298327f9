//! Files on a shared store. The holder has the one file system, and every mount calls it.

mod client;
mod contact;
mod host;
mod lock_server;
mod locks;
mod open_file;
mod receipts;
mod table;
#[cfg(test)]
mod tests;
mod unanswered;

use borsh::{BorshDeserialize, BorshSerialize};
use futures::FutureExt;
use futures::future::BoxFuture;
use rustix::io::Errno;
use tacit_sites::{Io, Service, Site, Stream};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

pub use self::client::{Client, RemoteFile};
pub use self::host::Host;
use self::lock_server::Intent;
pub use self::locks::{Freshness, Locks};
use self::table::MountId;
pub use self::table::{Lock, LockMode, LockOwner};
use crate::tree::Call;

/// More than the longest read, write or listing.
const MAX_FRAME_BYTES: usize = 64 << 20;
/// The answer to a [`Hello`] whose claims are refused. The holder then takes nothing more from that stream.
const LOCKS_ARE_LOST: Errno = Errno::NOLCK;

/// What opens a stream to the holder, and waits for as long as there is none.
pub type Dialer = Box<dyn Fn() -> BoxFuture<'static, Stream> + Send + Sync>;

pub fn dialer(site: Site) -> Dialer {
    Box::new(move || {
        let site = site.clone();
        async move { site.dial(Service::Files).await }.boxed()
    })
}

/// What starts a session: one stream of a mount's.
#[derive(BorshSerialize, BorshDeserialize)]
struct Hello {
    /// The owner and group for a new file system.
    owner: (u32, u32),
    mount: MountId,
    /// It counts the mount's sessions from 1.
    session: u64,
    /// The locks that it has, and the registration under which it got them.
    claims: Vec<Lock>,
    registration: Option<u64>,
    /// The inodes that it has open, or is still writing to, in order.
    open: Vec<u64>,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Welcome {
    page_size: u64,
    registration: Option<u64>,
    /// The id of the holder's [receipts](receipts) for this mount.
    receipts: u64,
}

/// What a mount sends. The holder has taken each in before it looks at the next.
#[derive(BorshSerialize, BorshDeserialize)]
enum Message {
    /// The first. The answer is a [`Welcome`].
    Hello(Hello),
    /// The inode is in use until it is closed. Neither has an answer.
    Open(u64),
    Close(u64),
    /// One that only reads.
    Call(Call),
    Change(Serial, Change),
    Lock(Lock, Intent),
    /// The request for a lock that had this number is to wait no longer. Only that has an answer.
    Interrupt(u64),
    /// The last.
    Leave,
}

/// A request that must take effect once, however often it is sent.
#[derive(BorshSerialize, BorshDeserialize)]
enum Change {
    /// With no start, it appends. Its answer says only that it has been taken.
    Write(u64, Option<u64>, Vec<u8>),
    /// It fails if any write to the inode has since the last.
    Sync(u64),
    Call(Call),
}

/// A change's place among all of its mount's.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
struct Serial {
    number: u64,
    /// The mount sends none below this again.
    oldest: u64,
}

/// What the holder sends.
#[derive(BorshSerialize, BorshDeserialize)]
enum Notice {
    /// To the message of the session with this number, counting from zero.
    Answer(u64, Outcome),
    /// Whether its store has stopped answering.
    Outage(bool),
}

/// A result or an errno.
type Outcome = Result<Vec<u8>, i32>;

fn outcome(result: crate::Result<Vec<u8>>) -> Outcome {
    result.map_err(|error| error.errno().raw_os_error())
}

fn framed(io: Box<dyn Io>) -> Framed<Box<dyn Io>, LengthDelimitedCodec> {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(io)
}

pub fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value).expect("writing to memory cannot fail")
}
