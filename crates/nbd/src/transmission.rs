//! Requests and their replies, which leave in the order that they are ready.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tacit_files::{Errno, Volume};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::{MAX_PAYLOAD, Server, Stream, require};

const REQUEST_MAGIC: u32 = 0x2560_9513;
const REPLY_MAGIC: u32 = 0x6744_6698;

const READ: u16 = 0;
const WRITE: u16 = 1;
const DISCONNECT: u16 = 2;
const FLUSH: u16 = 3;
const TRIM: u16 = 4;
const WRITE_ZEROES: u16 = 6;

const FUA: u16 = 1;
const NO_HOLE: u16 = 1 << 1;
const FAST_ZERO: u16 = 1 << 4;

const EIO: u32 = 5;
const EINVAL: u32 = 22;
const ENOSPC: u32 = 28;
const ENOTSUP: u32 = 95;

/// What even the smallest request takes of the room for those in flight.
const LEAST_ROOM: u32 = 4096;
/// Zeros that may leave no hole are written in parts of this length.
const ZEROS_BYTES: u32 = 4 << 20;
const BUFFER_BYTES: usize = 256 << 10;
/// A client that stops halfway through a message holds room that others need.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a client has to close its side, after the last reply.
const LINGER_TIME: Duration = Duration::from_secs(1);

struct Request {
    flags: u16,
    command: u16,
    start: u64,
    len: u32,
    data: Vec<u8>,
}

type Reply = (u64, Result<Vec<u8>, u32>, [OwnedSemaphorePermit; 2]);

impl Request {
    async fn run(self, volume: &Volume) -> Result<Vec<u8>, u32> {
        let Self { flags, command, start, len, data } = self;
        let allowed = if command == WRITE_ZEROES { FUA | NO_HOLE | FAST_ZERO } else { FUA };
        let is_inside = start.checked_add(len.into()).is_some_and(|end| end <= volume.size());
        let result = match command {
            _ if flags & !allowed != 0 => return Err(EINVAL),
            READ if len <= MAX_PAYLOAD => volume.read(start, len as usize).await,
            WRITE => volume.write(start, data.into()).await.map(|()| Vec::new()),
            FLUSH => Ok(Vec::new()),
            TRIM if !is_inside => return Err(EINVAL),
            WRITE_ZEROES if !is_inside => return Err(ENOSPC),
            WRITE_ZEROES if flags & NO_HOLE != 0 && flags & FAST_ZERO != 0 => return Err(ENOTSUP),
            WRITE_ZEROES if flags & NO_HOLE != 0 => {
                write_zeros(volume, start, len).await.map(|()| Vec::new())
            }
            TRIM | WRITE_ZEROES => volume.zero(start, len.into()).await.map(|()| Vec::new()),
            _ => return Err(EINVAL),
        };
        result.map_err(|error| match error.errno() {
            Errno::INVAL => EINVAL,
            Errno::NOSPC => ENOSPC,
            _ => EIO,
        })
    }
}

async fn write_zeros(volume: &Volume, start: u64, len: u32) -> tacit_files::Result<()> {
    let zeros = Bytes::from(vec![0; len.min(ZEROS_BYTES) as usize]);
    for done in (0..len).step_by(ZEROS_BYTES as usize) {
        let part = zeros.slice(..(len - done).min(ZEROS_BYTES) as usize);
        volume.write(start + u64::from(done), part).await?;
    }
    Ok(())
}

pub async fn run(stream: Box<dyn Stream>, server: Server) -> io::Result<()> {
    let ((input, output), (replies, queue)) = (tokio::io::split(stream), unbounded_channel());
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    tokio::try_join!(receive(&mut input, server, replies), send(output, queue))?;
    // Closing with requests unread resets the connection, and the replies on their way are lost.
    timeout(LINGER_TIME, tokio::io::copy_buf(&mut input, &mut tokio::io::sink())).await.ok();
    Ok(())
}

async fn receive(
    mut input: impl AsyncBufRead + Unpin,
    Server { volume, room, stopping }: Server,
    replies: UnboundedSender<Reply>,
) -> io::Result<()> {
    let own_room = Arc::new(Semaphore::new(MAX_PAYLOAD as usize));
    loop {
        // A client may be idle between its requests for as long as it likes.
        if stopping.run_until_cancelled(input.fill_buf()).await.transpose()?.is_none() {
            return Ok(());
        }
        let header = async {
            let magic = input.read_u32().await?;
            require(magic == REQUEST_MAGIC, "a request has the wrong magic number")?;
            let (flags, command) = (input.read_u16().await?, input.read_u16().await?);
            let (cookie, start) = (input.read_u64().await?, input.read_u64().await?);
            io::Result::Ok((flags, command, cookie, start, input.read_u32().await?))
        };
        let (flags, command, cookie, start, len) = timeout(STALL_TIMEOUT, header).await??;
        if command == DISCONNECT {
            return Ok(());
        }
        require(
            command != WRITE || len <= MAX_PAYLOAD,
            "a write is longer than the limit of 32 MiB",
        )?;
        let payload = match command {
            READ | WRITE if len <= MAX_PAYLOAD => len,
            WRITE_ZEROES if flags & NO_HOLE != 0 => len.min(ZEROS_BYTES),
            _ => 0,
        };
        let take = async |room: &Arc<Semaphore>| {
            Arc::clone(room)
                .acquire_many_owned(payload.max(LEAST_ROOM))
                .await
                .map_err(io::Error::other)
        };
        let permit = [take(&own_room).await?, take(&room).await?];
        let mut data = vec![0; if command == WRITE { len as usize } else { 0 }];
        for part in data.chunks_mut(BUFFER_BYTES) {
            timeout(STALL_TIMEOUT, input.read_exact(part)).await??;
        }
        let (request, volume, replies) =
            (Request { flags, command, start, len, data }, volume.clone(), replies.clone());
        tokio::spawn(
            async move { replies.send((cookie, request.run(&volume).await, permit)).ok() },
        );
    }
}

/// Ends when no more requests will come, and all have their replies.
async fn send(
    output: impl AsyncWrite + Unpin,
    mut queue: UnboundedReceiver<Reply>,
) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, output);
    while let Some((cookie, result, _room)) = queue.recv().await {
        let (error, data) = result.map_or_else(|error| (error, Vec::new()), |data| (0, data));
        let head =
            [&REPLY_MAGIC.to_be_bytes()[..], &error.to_be_bytes(), &cookie.to_be_bytes()].concat();
        for part in [&head[..]].into_iter().chain(data.chunks(BUFFER_BYTES)) {
            timeout(STALL_TIMEOUT, output.write_all(part)).await??;
        }
        if queue.is_empty() {
            timeout(STALL_TIMEOUT, output.flush()).await??;
        }
    }
    output.shutdown().await
}
