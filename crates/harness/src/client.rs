//! A blocking Redis client that leaves replies as they came.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use crate::PATIENCE;

/// One connection to a server on loopback.
pub struct Client(BufReader<TcpStream>);

/// The fields of a reply to INFO.
#[derive(Debug)]
pub struct Info(BTreeMap<String, String>);

impl Info {
    /// A field that must be a whole number.
    #[track_caller]
    pub fn number(&self, field: &str) -> u64 {
        match self.0.get(field).map(|value| value.parse()) {
            Some(Ok(number)) => number,
            _ => panic!("INFO has no number {field}: {self:?}"),
        }
    }
}

impl Client {
    /// Connects to a server that must be listening.
    #[track_caller]
    pub fn connect(port: u16) -> Self {
        Self::try_connect(port).expect("a connection")
    }

    /// Connects to a server that may be gone.
    pub fn try_connect(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// A command as it is sent. Join several to make a pipeline.
    pub fn encode(args: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let mut bytes = format!("*{}\r\n", args.len()).into_bytes();
        for arg in args.iter().map(AsRef::as_ref) {
            bytes.extend_from_slice(format!("${}\r\n", arg.len()).as_bytes());
            bytes.extend_from_slice(arg);
            bytes.extend_from_slice(b"\r\n");
        }
        bytes
    }

    /// Sends a command, and does not wait for its reply.
    #[track_caller]
    pub fn send(&mut self, args: &[impl AsRef<[u8]>]) {
        self.send_raw(&Self::encode(args));
    }

    /// Sends bytes as they are.
    #[track_caller]
    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.try_send_raw(bytes).expect("the server to take the request");
    }

    /// Sends bytes to a server that may have closed the connection.
    pub fn try_send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    /// Reads one whole RESP2 or RESP3 reply. A closed connection is `UnexpectedEof`.
    pub fn read(&mut self) -> io::Result<Vec<u8>> {
        read_reply(&mut self.0)
    }

    /// Sends a command and reads its reply.
    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Vec<u8> {
        self.send(args);
        self.read().expect("a reply")
    }

    /// Calls INFO.
    #[track_caller]
    pub fn info(&mut self) -> Info {
        let reply = self.call(&["INFO"]);
        let text = String::from_utf8_lossy(&reply);
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        Info(fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

fn read_reply(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut reply = Vec::new();
    let mut values = 1;
    while values > 0 {
        values -= 1;
        let start = reply.len();
        input.read_until(b'\n', &mut reply)?;
        let [kind, text @ .., b'\r', b'\n'] = &reply[start..] else {
            return Err(ErrorKind::UnexpectedEof.into());
        };
        // A null has the length -1, and nothing follows it.
        match (kind, String::from_utf8_lossy(text).parse::<u64>()) {
            (b'$' | b'=' | b'!', Ok(len)) => {
                let read = input.take(len + 2).read_to_end(&mut reply)?;
                if read as u64 != len + 2 {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
            }
            (b'*' | b'~' | b'>', Ok(len)) => values += len,
            (b'%', Ok(pairs)) => values += 2 * pairs,
            (b'|', Ok(pairs)) => values += 2 * pairs + 1,
            _ => {}
        }
    }
    Ok(reply)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_read_whole_and_alone() {
        let replies = ["+OK\r\n", "$-1\r\n", "$2\r\n\r\n\r\n", "%1\r\n:1\r\n*2\r\n_\r\n*0\r\n"];
        let joined = replies.concat();
        let mut input = joined.as_bytes();
        for reply in replies.map(str::as_bytes) {
            assert_eq!(read_reply(&mut input).unwrap(), reply);
            let cut = read_reply(&mut &reply[..reply.len() - 1]);
            assert_eq!(cut.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    }
}
