//! Files on a shared store. The holder has the one file system, and every mount calls it.

mod client;
mod host;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_sites::Io;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

pub use self::client::{Client, RemoteFile};
pub use self::host::Host;
use crate::tree::Call;

/// More than the longest read, write or listing.
const MAX_FRAME_BYTES: usize = 64 << 20;

/// What a mount sends. The holder has taken each in before it looks at the next.
#[derive(BorshSerialize, BorshDeserialize)]
enum Message {
    /// The first, with the owner and group for a new file system. The answer is the page size.
    Hello(u32, u32),
    /// The inode is in use until it is closed. Neither has an answer, nor has a write.
    Open(u64),
    Close(u64),
    /// With no start, it appends.
    Write(u64, Option<u64>, Vec<u8>),
    /// It fails if any write to the inode has since the last.
    Sync(u64),
    Call(Call),
}

/// The number of a message, counting from zero, and its result or its errno.
type Answer = (u64, Result<Vec<u8>, i32>);

fn framed(io: Box<dyn Io>) -> Framed<Box<dyn Io>, LengthDelimitedCodec> {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(io)
}

pub fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value).expect("writing to memory cannot fail")
}
