//! The options before the first request. There is one export, and any name leads to it.

use std::io;

use bytes::{Buf, BufMut};
use tacit_files::Volume;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{MAX_PAYLOAD, Stream, Tls, require};

const OPTION_MAGIC: u64 = u64::from_be_bytes(*b"IHAVEOPT");
const REPLY_MAGIC: u64 = 0x0003_e889_0455_65a9;
const FIXED_NEWSTYLE: u32 = 1;
const NO_ZEROES: u32 = 2;
const MAX_OPTION_BYTES: u32 = 16 << 10;

const EXPORT_NAME: u32 = 1;
const ABORT: u32 = 2;
const LIST: u32 = 3;
const STARTTLS: u32 = 5;
const INFO: u32 = 6;
const GO: u32 = 7;

const REPLY_ACK: u32 = 1;
const REPLY_SERVER: u32 = 2;
const REPLY_INFO: u32 = 3;
const UNSUPPORTED: u32 = 1 << 31 | 1;
const INVALID: u32 = 1 << 31 | 3;
const TLS_REQUIRED: u32 = 1 << 31 | 5;

const INFO_EXPORT: u16 = 0;
const INFO_BLOCK_SIZE: u16 = 3;
/// HAS_FLAGS, SEND_FLUSH, SEND_FUA, SEND_TRIM, SEND_WRITE_ZEROES, CAN_MULTI_CONN and SEND_FAST_ZERO.
const TRANSMISSION_FLAGS: u16 = 1 | 1 << 2 | 1 << 3 | 1 << 5 | 1 << 6 | 1 << 8 | 1 << 11;

async fn reply(stream: &mut impl Stream, option: u32, kind: u32, data: &[u8]) -> io::Result<()> {
    let head = [option, kind, data.len() as u32].map(u32::to_be_bytes);
    stream.write_all(&[&REPLY_MAGIC.to_be_bytes(), head.as_flattened(), data].concat()).await?;
    stream.flush().await
}

/// A name, and a list of what the client wants to know.
fn is_query(mut data: &[u8]) -> bool {
    let name = data.try_get_u32().ok().and_then(|len| data.split_off(..len as usize));
    name.is_some() && data.try_get_u16().is_ok_and(|count| data.len() == 2 * usize::from(count))
}

/// Returns the stream for requests, unless the client leaves. With `tls`, nothing comes before that.
pub async fn run(
    mut stream: Box<dyn Stream>,
    mut tls: Option<Tls>,
    volume: &Volume,
) -> io::Result<Option<Box<dyn Stream>>> {
    stream
        .write_all(&[&b"NBDMAGICIHAVEOPT\0"[..], &[(FIXED_NEWSTYLE | NO_ZEROES) as u8]].concat())
        .await?;
    let flags = stream.read_u32().await?;
    require(flags & !NO_ZEROES == FIXED_NEWSTYLE, "the client does not speak fixed newstyle")?;
    let export = [&volume.size().to_be_bytes()[..], &TRANSMISSION_FLAGS.to_be_bytes()].concat();
    let offers_tls = tls.is_some();
    loop {
        require(stream.read_u64().await? == OPTION_MAGIC, "an option has the wrong magic number")?;
        let (option, len) = (stream.read_u32().await?, stream.read_u32().await?);
        require(len <= MAX_OPTION_BYTES, "an option is longer than the limit of 16 KiB")?;
        let mut data = vec![0; len as usize];
        stream.read_exact(&mut data).await?;
        let answer = match option {
            ABORT => return reply(&mut stream, option, REPLY_ACK, b"").await.map(|()| None),
            STARTTLS if let Some(Tls(acceptor)) = tls.take_if(|_| data.is_empty()) => {
                reply(&mut stream, option, REPLY_ACK, b"").await?;
                stream = Box::new(acceptor.accept(stream).await?);
                continue;
            }
            EXPORT_NAME => {
                require(tls.is_none(), "the client did not start TLS")?;
                let zeros = if flags & NO_ZEROES == 0 { &[0; 124][..] } else { &[] };
                stream.write_all(&[&export, zeros].concat()).await?;
                return stream.flush().await.map(|()| Some(stream));
            }
            STARTTLS if offers_tls || !data.is_empty() => INVALID,
            _ if tls.is_some() => TLS_REQUIRED,
            LIST if data.is_empty() => {
                reply(&mut stream, option, REPLY_SERVER, &[0; 4]).await.map(|()| REPLY_ACK)?
            }
            INFO | GO if is_query(&data) => {
                let mut sizes = INFO_BLOCK_SIZE.to_be_bytes().to_vec();
                let preferred = volume.page_size().next_power_of_two() as u32;
                [1, preferred, MAX_PAYLOAD].into_iter().for_each(|size| sizes.put_u32(size));
                for info in [[&INFO_EXPORT.to_be_bytes()[..], &export].concat(), sizes] {
                    reply(&mut stream, option, REPLY_INFO, &info).await?;
                }
                REPLY_ACK
            }
            LIST | INFO | GO => INVALID,
            _ => UNSUPPORTED,
        };
        reply(&mut stream, option, answer, b"").await?;
        if (option, answer) == (GO, REPLY_ACK) {
            return Ok(Some(stream));
        }
    }
}
