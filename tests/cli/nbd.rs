//! `tacit nbd`, spoken to byte by byte.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use super::{assert_has, fails, file, machine, succeeds};

const SIZE: u64 = 4 << 20;
const READ: u16 = 0;
const WRITE: u16 = 1;
const FLUSH: u16 = 3;
const TRIM: u16 = 4;
const WRITE_ZEROES: u16 = 6;
const NO_HOLE: u16 = 2;
const FAST_ZERO: u16 = 16;
const EINVAL: u32 = 22;
const ENOSPC: u32 = 28;

struct Client(UnixStream);

impl Client {
    fn greeted(socket: &Path) -> Self {
        let mut client = Self(UnixStream::connect(socket).unwrap());
        client.0.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        assert_eq!(client.take(18), b"NBDMAGICIHAVEOPT\0\x03");
        client.send(&[&3_u32.to_be_bytes()]);
        client
    }

    fn ready(socket: &Path) -> Self {
        let mut client = Self::greeted(socket);
        let replies = client.option(7, &[0; 6]);
        assert_eq!(replies[0].1[2..10], SIZE.to_be_bytes());
        assert_eq!(replies.iter().map(|(kind, _)| *kind).collect::<Vec<_>>(), [3, 3, 1]);
        client
    }

    fn send(&mut self, parts: &[&[u8]]) {
        self.0.write_all(&parts.concat()).unwrap();
    }

    fn take(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    fn word(&mut self) -> u32 {
        u32::from_be_bytes(self.take(4).try_into().unwrap())
    }

    /// The kind and the data of each reply.
    fn option(&mut self, option: u32, data: &[u8]) -> Vec<(u32, Vec<u8>)> {
        self.send(&[b"IHAVEOPT", &option.to_be_bytes(), &(data.len() as u32).to_be_bytes(), data]);
        let mut replies: Vec<(u32, _)> = Vec::new();
        while replies.last().is_none_or(|(kind, _)| [2, 3].contains(kind)) {
            let [_, _, _, kind, len] = [(); 5].map(|()| self.word());
            replies.push((kind, self.take(len as usize)));
        }
        replies
    }

    fn ask(&mut self, (flags, command): (u16, u16), start: u64, len: u32, data: &[u8]) {
        let kind = [flags, command].map(u16::to_be_bytes);
        self.send(&[
            b"\x25\x60\x95\x13",
            kind.as_flattened(),
            b"a cookie",
            &start.to_be_bytes(),
            &len.to_be_bytes(),
            data,
        ]);
    }

    fn call(
        &mut self,
        kind: (u16, u16),
        start: u64,
        len: u32,
        data: &[u8],
    ) -> Result<Vec<u8>, u32> {
        self.ask(kind, start, len, data);
        let (magic, error, cookie) = (self.word(), self.word(), self.take(8));
        assert_eq!((magic, &cookie[..]), (0x6744_6698, &b"a cookie"[..]));
        if error == 0 {
            Ok(self.take(if kind.1 == READ { len as usize } else { 0 }))
        } else {
            Err(error)
        }
    }

    fn is_closed(&mut self) -> bool {
        self.0.read_to_end(&mut Vec::new()).map_or_else(
            |error| error.kind() == std::io::ErrorKind::ConnectionReset,
            |len| len == 0,
        )
    }
}

#[test]
fn an_answered_write_outlives_a_kill() {
    let tacit = machine();
    let (mut server, socket) = tacit.nbd(&["--create", "--size", "4MiB"]);
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut client = Client::ready(&socket);
    assert_eq!(client.call((0, WRITE), 4090, 12, b"across pages"), Ok(vec![]));
    assert_eq!(client.call((1, WRITE_ZEROES), 4096, 1, b""), Ok(vec![]));
    assert_eq!(client.call((0, FLUSH), 0, 0, b""), Ok(vec![]));
    server.kill();

    let (server, socket) = tacit.nbd(&[]);
    assert_eq!(
        Client::ready(&socket).call((0, READ), 4089, 14, b"").unwrap(),
        b"\0across\0pages\0"
    );
    server.stop();
    assert!(!socket.exists());

    let (exported, copy) = (succeeds(&mut tacit.command("export")), machine());
    assert_eq!(exported.err, "Exported 0 records and a disk.\n");
    let path = file(&copy, "all.jsonl", exported.out);
    succeeds(copy.command("import").arg(path).args(["--create", "--block-size=192"]));
    let (_server, socket) = copy.nbd(&[]);
    let disk = Client::ready(&socket).call((0, READ), 0, SIZE as u32, b"").unwrap();
    assert!(disk == [&[0; 4090][..], b"across\0pages", &vec![0; SIZE as usize - 4102]].concat());
}

#[test]
fn a_new_store_holds_its_whole_disk() {
    let tacit = machine();
    let (_server, socket) = tacit.nbd(&["--create", "--size", "4MiB"]);
    let mut client = Client::ready(&socket);
    for byte in [1, 2] {
        assert_eq!(client.call((0, WRITE), 0, SIZE as u32, &vec![byte; SIZE as usize]), Ok(vec![]));
    }
    assert_eq!(client.call((0, WRITE), 5, 1, b"x"), Ok(vec![]));
    assert_eq!(client.call((0, WRITE_ZEROES), 6, 5000, b""), Ok(vec![]));
    assert_eq!(client.call((0, READ), 4, 3, b"").unwrap(), b"\x02x\0");
}

#[test]
fn zeros_take_room_only_if_they_may_leave_no_hole() {
    let tacit = machine();
    let (_server, socket) = tacit.nbd(&["--create", "--size", "4MiB", "--capacity", "1MiB"]);
    let mut client = Client::ready(&socket);
    assert_eq!(client.call((0, WRITE), 0, 3, b"abc"), Ok(vec![]));
    assert_eq!(client.call((NO_HOLE, WRITE_ZEROES), 1, 9000, b""), Ok(vec![]));
    assert_eq!(client.call((0, READ), 0, 3, b"").unwrap(), b"a\0\0");
    assert_eq!(client.call((NO_HOLE, WRITE_ZEROES), 0, SIZE as u32, b""), Err(ENOSPC));
    assert_eq!(client.call((0, WRITE_ZEROES), 0, SIZE as u32, b""), Ok(vec![]));
}

#[test]
fn a_stop_answers_the_requests_that_are_under_way() {
    let tacit = machine();
    let (server, socket) = tacit.nbd(&["--create", "--size", "4MiB"]);
    let (mut client, _idle) = (Client::ready(&socket), Client::greeted(&socket));
    // This is more than a socket holds, so the server has begun to read it.
    client.ask((0, WRITE), 0, SIZE as u32, &vec![1; SIZE as usize]);
    server.stop();
    assert_eq!(client.take(16), b"\x67\x44\x66\x98\0\0\0\0a cookie");
    assert!(client.is_closed());
}

/// Over TCP, a reset would also discard the replies that are still on their way.
#[test]
fn a_request_that_comes_too_late_for_a_stop_does_not_reset_the_connection() {
    let tacit = machine();
    let (mut server, socket) = tacit.nbd(&["--create", "--size", "4MiB"]);
    let (mut client, mut idle) = (Client::ready(&socket), Client::greeted(&socket));
    client.ask((0, READ), 0, SIZE as u32, b"");
    client.take(16);
    server.signal(tacit_harness::Signal::TERM);
    assert!(idle.is_closed());
    assert!(!socket.exists());
    client.ask((0, FLUSH), 0, 0, b"");
    client.take(SIZE as usize);
    assert!(server.wait().success());
    client.0.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn a_wrong_request_gets_an_error_and_a_malformed_one_closes_its_connection_only() {
    let tacit = machine();
    let (server, socket) = tacit.nbd(&["--create", "--size", "4MiB"]);
    let mut client = Client::ready(&socket);
    for (kind, start, len, data, error) in [
        ((0, READ), SIZE, 1, &b""[..], EINVAL),
        ((0, READ), u64::MAX, 2, b"", EINVAL),
        ((0, READ), 0, u32::MAX, b"", EINVAL),
        ((0, WRITE), SIZE - 1, 2, b"ab", ENOSPC),
        ((0x80, WRITE), 0, 2, b"ab", EINVAL),
        ((0, TRIM), SIZE, 1, b"", EINVAL),
        ((0, WRITE_ZEROES), 0, u32::MAX, b"", ENOSPC),
        ((NO_HOLE, WRITE_ZEROES), 0, u32::MAX, b"", ENOSPC),
        ((NO_HOLE | FAST_ZERO, WRITE_ZEROES), 0, 1, b"", 95),
        ((0, 99), 0, 0, b"", EINVAL),
    ] {
        assert_eq!(client.call(kind, start, len, data), Err(error), "{kind:?} {start} {len}");
    }

    let mut other = Client::greeted(&socket);
    for (option, data, error) in
        [(8, &b""[..], 1), (7, b"\xff\xff\xff\xff", 3), (6, &[0; 7], 3), (3, b"x", 3)]
    {
        assert_eq!(other.option(option, data), [(1 << 31 | error, vec![])], "{option}");
    }
    other.send(&[b"IHAVEOPT", &[0xff; 8]]);
    assert!(other.is_closed());
    let mut other = Client::ready(&socket);
    other.send(&[&[0xab; 28]]);
    assert!(other.is_closed());
    let mut other = Client::ready(&socket);
    other.ask((0, WRITE), 0, u32::MAX, b"");
    assert!(other.is_closed());
    assert_eq!(client.call((0, READ), 0, 2, b""), Ok(vec![0, 0]));
    tacit_harness::eventually("a line in the log", || {
        server.log().contains("wrong magic number").then_some(())
    });
}

#[test]
fn fuzzed_conversations_end_and_harm_no_other() {
    let tacit = machine();
    let (server, socket) = tacit.nbd(&["--create", "--size", "4MiB"]);
    let option = |option: u8, data: &[u8]| {
        [b"IHAVEOPT\0\0\0", &[option, 0, 0, 0, data.len() as u8][..], data].concat()
    };
    let request = |command: u16, data: &[u8]| {
        let place = [0, 4090, 12].map(u32::to_be_bytes);
        [b"\x25\x60\x95\x13\0\0\0", &[command as u8][..], b"a cookie", place.as_flattened(), data]
            .concat()
    };
    let requests = [READ, TRIM, WRITE_ZEROES, FLUSH].map(|command| request(command, b"")).concat();
    let requests = [request(WRITE, b"across pages"), requests].concat();
    let go = [option(3, b""), option(7, b"\0\0\0\x01a\0\x01\0\x03")].concat();
    let samples =
        [go, option(1, b"name")].map(|start| [&[0, 0, 0, 3], &*start, &requests].concat());
    tacit_harness::fuzz(&samples, 500, |bytes| {
        let mut client = Client(UnixStream::connect(&socket).unwrap());
        client.0.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        client.0.write_all(bytes).and_then(|()| client.0.shutdown(std::net::Shutdown::Write)).ok();
        let ended = client.0.read_to_end(&mut Vec::new()).err().map(|error| error.kind());
        assert!(ended.is_none_or(|kind| kind == std::io::ErrorKind::ConnectionReset));
    });
    assert_eq!(Client::ready(&socket).call((0, WRITE), 0, 1, b"x"), Ok(vec![]));
    assert!(!server.log().contains("panicked"), "{}", server.log());
}

#[test]
fn a_client_that_reads_no_replies_holds_up_no_other() {
    let tacit = machine();
    let (_server, socket) = tacit.nbd(&["--create", "--size", "4MiB"]);
    let (mut stalled, mut other) = (Client::ready(&socket), Client::ready(&socket));
    (0..30).for_each(|_| stalled.ask((0, READ), 0, SIZE as u32, b""));
    stalled.take(1);
    assert_eq!(other.call((0, READ), 0, 2, b""), Ok(vec![0, 0]));
    // It was not served by the first being closed.
    assert_eq!(stalled.take(SIZE as usize).len(), SIZE as usize);
}

#[test]
fn a_socket_or_a_size_that_cannot_work_is_refused() {
    let tacit = machine();
    let nbd = |socket: &Path, args: &[&str]| {
        let mut nbd = tacit.command("nbd");
        nbd.arg("--socket").arg(socket).args(args);
        nbd
    };
    fails(
        &mut nbd(&file(&tacit, "precious", "data"), &["--create", "--size", "1M"]),
        "not a socket",
    );
    assert_eq!(fails(&mut nbd(&tacit.folder().join("socket"), &["--create"]), "needs a --size"), 2);
    assert!(!Path::new(tacit.store()).exists());
    let (server, socket) = tacit.nbd(&["--create", "--size", "4MiB"]);
    fails(&mut nbd(&socket, &[]), "another server is using it");
    server.stop();
    let printed = nbd(&socket, &["--size", "1MiB"]).output().unwrap().stderr;
    assert_has(&String::from_utf8(printed).unwrap(), "never shrinks");
    let (server, _) = tacit.nbd(&["--size", "1GiB"]);
    assert_has(&server.log(), "larger than the store");
}
