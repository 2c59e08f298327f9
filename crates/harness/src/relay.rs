//! A faulty network between a client and a server, both on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// What a relay does with traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Passes it on.
    Up,
    /// Closes each connection that carries any.
    Cut,
    /// Holds it, with the connections open, and delivers it late when the link is up again.
    Silent,
}

/// A change to one header of a request.
#[derive(Clone, Copy)]
pub struct Rewrite {
    /// The header's name.
    pub name: &'static str,
    /// The line that takes its place, with its CRLF, or nothing.
    pub line: &'static str,
}

/// How a relay reads what clients send.
#[derive(Clone, Copy)]
enum Reading {
    Bytes,
    /// As HTTP/1.1 requests whose bodies have a `Content-Length`.
    Requests(Option<Rewrite>),
}

/// What happens to some requests.
#[derive(Default)]
struct Troubles {
    /// One in this many is held for this long.
    hang: Option<(u64, Duration)>,
    /// The most that pass in a second, when this one began, and how many have come in it.
    throttle: Option<(u64, Instant, u64)>,
    requests: u64,
    troubled: u64,
}

impl Troubles {
    /// How long the next request is held, or `None` if it is throttled.
    fn next(&mut self) -> Option<Duration> {
        self.requests += 1;
        let is_throttled = self.throttle.as_mut().is_some_and(|(most, second, count)| {
            if now() >= *second + Duration::from_secs(1) {
                (*second, *count) = (now(), 0);
            }
            *count += 1;
            count > most
        });
        let hang = self.hang.filter(|(every, _)| self.requests.is_multiple_of(*every));
        self.troubled += u64::from(is_throttled || hang.is_some());
        (!is_throttled).then_some(hang.unwrap_or_default().1)
    }
}

const SLOW_DOWN: &str = "<Error><Code>SlowDown</Code></Error>";

/// Passes connections on to a port on loopback.
pub struct Relay {
    port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    /// `None` once the relay is dropped.
    link: Mutex<Option<Link>>,
    changed: Condvar,
    target: AtomicU16,
    /// What it adds in each direction.
    delay: Mutex<Duration>,
    /// The bytes a second of all connections in both directions, and when those so far are through.
    cap: Mutex<Option<(u64, Instant)>>,
    /// Whether that counts only what clients send.
    caps_only_uplink: AtomicBool,
    troubles: Mutex<Troubles>,
    bytes: AtomicU64,
}

impl Shared {
    fn link(&self) -> MutexGuard<'_, Option<Link>> {
        self.link.lock().expect("the link's state")
    }

    fn set(&self, link: Option<Link>) {
        *self.link() = link;
        self.changed.notify_all();
    }

    fn delay(&self) -> Duration {
        *self.delay.lock().expect("the delay")
    }

    fn troubles(&self) -> MutexGuard<'_, Troubles> {
        self.troubles.lock().expect("the troubles")
    }

    /// Counts bytes, and waits for their turn under the cap.
    fn carry(&self, len: usize, is_uplink: bool) {
        self.bytes.fetch_add(len as u64, Ordering::Relaxed);
        if !is_uplink && self.caps_only_uplink.load(Ordering::Relaxed) {
            return;
        }
        let through = self.cap.lock().expect("the cap").as_mut().map(|(rate, through)| {
            *through = now().max(*through) + Duration::from_secs_f64(len as f64 / *rate as f64);
            *through
        });
        thread::sleep(
            through.map_or(Duration::ZERO, |through| through.saturating_duration_since(now())),
        );
    }
}

#[expect(clippy::disallowed_methods, reason = "real sockets run on the real clock")]
fn now() -> Instant {
    Instant::now()
}

impl Relay {
    /// Starts a relay in front of `port`.
    pub fn to(port: u16) -> Self {
        Self::start(port, Reading::Bytes, Duration::ZERO)
    }

    /// Starts a relay that adds this time to each round trip, and does not limit the rate.
    pub fn delaying(port: u16, round_trip: Duration) -> Self {
        Self::start(port, Reading::Bytes, round_trip / 2)
    }

    /// Starts a relay that changes one header of each HTTP/1.1 request.
    pub fn rewriting(port: u16, rewrite: Rewrite) -> Self {
        Self::start(port, Reading::Requests(Some(rewrite)), Duration::ZERO)
    }

    /// Starts a relay for HTTP/1.1, which can [throttle](Self::throttle) and [hang](Self::hang) requests.
    pub fn http(port: u16) -> Self {
        Self::start(port, Reading::Requests(None), Duration::ZERO)
    }

    fn start(target: u16, reading: Reading, delay: Duration) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let port = listener.local_addr().expect("the relay's address").port();
        let shared = Arc::new(Shared {
            link: Mutex::new(Some(Link::Up)),
            changed: Condvar::new(),
            target: target.into(),
            delay: delay.into(),
            cap: Mutex::default(),
            caps_only_uplink: AtomicBool::new(false),
            troubles: Mutex::default(),
            bytes: AtomicU64::new(0),
        });
        let relay = Self { port, shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| shared.link().is_some()) {
                // A connection that cannot be passed on is closed, which tells its client.
                client.and_then(|client| join(client, reading, &shared)).ok();
            }
        });
        relay
    }

    /// The port that clients connect to.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Passes new connections on to another port. With 0 it closes them.
    pub fn redirect(&self, port: u16) {
        self.shared.target.store(port, Ordering::SeqCst);
    }

    /// Changes the time that a [`Relay::delaying`] adds to each round trip.
    pub fn delay(&self, round_trip: Duration) {
        *self.shared.delay.lock().expect("the delay") = round_trip / 2;
    }

    /// Limits all its traffic together to these bytes a second.
    pub fn cap(&self, rate: u64) {
        *self.shared.cap.lock().expect("the cap") = Some((rate, now()));
    }

    /// The same for what clients send, with no limit on the answers.
    pub fn cap_uplink(&self, rate: u64) {
        self.shared.caps_only_uplink.store(true, Ordering::Relaxed);
        self.cap(rate);
    }

    /// Answers 503 to the requests beyond this many in each second.
    pub fn throttle(&self, rate: u64) {
        self.shared.troubles().throttle = Some((rate, now(), 0));
    }

    /// Holds one request in `every` for this long. It then passes on, even if its client has gone.
    pub fn hang(&self, every: u64, time: Duration) {
        self.shared.troubles().hang = Some((every, time));
    }

    /// How many requests a [`Relay::http`] has had.
    pub fn requests(&self) -> u64 {
        self.shared.troubles().requests
    }

    /// How many requests it has throttled or held.
    pub fn troubled(&self) -> u64 {
        self.shared.troubles().troubled
    }

    /// The bytes that it has passed on, in both directions.
    pub fn bytes(&self) -> u64 {
        self.shared.bytes.load(Ordering::Relaxed)
    }

    /// Changes what happens to traffic from now on.
    pub fn set(&self, link: Link) {
        self.shared.set(Some(link));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.set(None);
        // Wakes the thread that accepts, so that it ends.
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).ok();
    }
}

/// Starts a thread for each direction of one connection.
fn join(client: TcpStream, reading: Reading, shared: &Arc<Shared>) -> io::Result<()> {
    let target = shared.target.load(Ordering::SeqCst);
    let server = Arc::new(TcpStream::connect((Ipv4Addr::LOCALHOST, target))?);
    let client = Arc::new(client);
    for (from, to, is_uplink) in [(&client, &server, true), (&server, &client, false)] {
        to.set_nodelay(true)?;
        let from = Arc::clone(from);
        let mut gate = Gate { to: Arc::clone(to), shared: Arc::clone(shared), is_uplink };
        let shared = Arc::clone(shared);
        thread::spawn(move || {
            let mut input = BufReader::with_capacity(64 << 10, &*from);
            // However one direction ends, both do.
            match reading {
                Reading::Requests(rewrite) if is_uplink => {
                    let fate = || shared.troubles().next();
                    copy_requests(rewrite, fate, &mut input, (&mut gate, &mut &*from)).ok()
                }
                _ if !shared.delay().is_zero() => copy_late(input, &mut gate).ok(),
                _ => io::copy(&mut input, &mut gate).map(drop).ok(),
            };
            from.shutdown(Shutdown::Both).ok();
            gate.to.shutdown(Shutdown::Both).ok();
        });
    }
    Ok(())
}

/// A socket that is written to only while the link is up.
struct Gate {
    to: Arc<TcpStream>,
    is_uplink: bool,
    shared: Arc<Shared>,
}

impl Write for Gate {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let silent = |link: &mut Option<Link>| *link == Some(Link::Silent);
        let link = *self.shared.changed.wait_while(self.shared.link(), silent).expect("the link");
        match link {
            Some(Link::Up) => {
                (&*self.to).write(bytes).inspect(|&len| self.shared.carry(len, self.is_uplink))
            }
            _ => Err(io::ErrorKind::ConnectionReset.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn copy_late(mut input: impl Read + Send, gate: &mut Gate) -> io::Result<()> {
    let ((line, arrivals), shared) = (mpsc::channel(), Arc::clone(&gate.shared));
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut buffer = vec![0; 1 << 20];
            while let Ok(len @ 1..) = input.read(&mut buffer)
                && line.send((now() + shared.delay(), buffer[..len].to_vec())).is_ok()
            {}
        });
        arrivals.into_iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(now()));
            gate.write_all(&bytes)
        })
    })
}

/// Copies requests to the server, each after the time that `fate` gives. With none it answers 503.
fn copy_requests(
    rewrite: Option<Rewrite>,
    fate: impl Fn() -> Option<Duration>,
    input: &mut impl BufRead,
    (server, client): (&mut impl Write, &mut impl Write),
) -> io::Result<()> {
    let (mut line, mut head, mut len) = (String::new(), String::new(), 0);
    while input.read_line(&mut line)? > 0 {
        let (name, value) = line.split_once(':').unwrap_or_default();
        if name.eq_ignore_ascii_case("content-length") {
            len = value.trim().parse().map_err(io::Error::other)?;
        }
        head += rewrite.filter(|it| name.eq_ignore_ascii_case(it.name)).map_or(&line, |it| it.line);
        if line == "\r\n" {
            let (head, mut body) =
                (std::mem::take(&mut head), input.take(std::mem::take(&mut len)));
            if let Some(time) = fate() {
                thread::sleep(time);
                server.write_all(head.as_bytes())?;
                io::copy(&mut body, server)?;
            } else {
                io::copy(&mut body, &mut io::sink())?;
                let head = format!("HTTP/1.1 503 Slow Down\r\nContent-Length: {}", SLOW_DOWN.len());
                client.write_all(format!("{head}\r\n\r\n{SLOW_DOWN}").as_bytes())?;
            }
        }
        line.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_stripped_from_every_request_but_not_from_a_body() {
        let request =
            |header| format!("PUT / HTTP/1.1\r\n{header}Content-Length: 6\r\n\r\nx: 1\r\n");
        let mut output = Vec::new();
        copy_requests(
            Some(Rewrite { name: "x", line: "" }),
            || Some(Duration::ZERO),
            &mut request("X: *\r\n").repeat(2).as_bytes(),
            (&mut output, &mut io::sink()),
        )
        .unwrap();
        assert_eq!(output, request("").repeat(2).as_bytes());
    }
}
