//! Files on a shared store. The holder has the one file system, and every mount calls it.

mod client;
mod host;
mod lock_server;
mod locks;
mod table;
#[cfg(test)]
mod tests;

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
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Welcome {
    page_size: u64,
    registration: Option<u64>,
}

/// What a mount sends. The holder has taken each in before it looks at the next.
#[derive(BorshSerialize, BorshDeserialize)]
enum Message {
    /// The first. The answer is a [`Welcome`].
    Hello(Hello),
    /// The inode is in use until it is closed. Neither has an answer, nor has a write.
    Open(u64),
    Close(u64),
    /// With no start, it appends.
    Write(u64, Option<u64>, Vec<u8>),
    /// It fails if any write to the inode has since the last.
    Sync(u64),
    Call(Call),
    Lock(Lock, Intent),
    /// The request for a lock that had this number is to wait no longer. Only that has an answer.
    Interrupt(u64),
    /// The last.
    Leave,
}

/// The number of a message, counting from zero, and its result or its errno.
type Answer = (u64, Result<Vec<u8>, i32>);

fn framed(io: Box<dyn Io>) -> Framed<Box<dyn Io>, LengthDelimitedCodec> {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(io)
}

pub fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value).expect("writing to memory cannot fail")
}
