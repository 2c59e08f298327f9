//! Durable Redis on loopback, under the same YCSB operations as NoPriv.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

use std::io::{self, BufRead, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

use crate::measure::{Meter, Sample, Trial};
use crate::suite::{Suite, random};
use crate::table::Row;
use crate::ycsb::{self, Fields, Operation, Ycsb};

/// The outstanding requests are spread over this many pipelines, as redis-benchmark's are.
const CONNECTIONS: u32 = 50;
const LOAD_PIPELINE: usize = 500;
/// Redis at its durable best: it syncs before each reply, and never stops to rewrite its file.
const SETTINGS: [[&str; 2]; 5] = [
    ["--bind", "127.0.0.1"],
    ["--save", ""],
    ["--appendonly", "yes"],
    ["--appendfsync", "always"],
    ["--auto-aof-rewrite-percentage", "0"],
];

/// A running `redis-server`, which is killed when this is dropped.
pub struct Redis {
    child: Child,
    address: SocketAddr,
    runtime: Runtime,
}

impl Redis {
    /// Starts a server with its files in `folder`. Returns `None` if Redis is not installed.
    pub fn start(folder: &Path) -> Result<Option<Self>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new("redis-server");
        command.args(SETTINGS.as_flattened()).args(["--port", &address.port().to_string()]);
        command.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped());
        let child = match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            child => child.context("cannot start redis-server")?,
        };
        let mut redis = Self { child, address, runtime };
        redis.wait_until_ready()?;
        Ok(Some(redis))
    }

    /// Only the server's own word shows that the port is its own, and not another process's.
    fn wait_until_ready(&mut self) -> Result<()> {
        let mut last = String::new();
        for line in io::BufReader::new(self.child.stdout.as_mut().expect("a pipe")).lines() {
            last = line?;
            if last.contains("Ready to accept connections") {
                return Ok(());
            }
        }
        bail!("redis-server stopped before it was ready. Its last line was {last:?}")
    }

    pub fn load(&self, ycsb: &Ycsb, seed: u64) -> Result<()> {
        self.runtime.block_on(async {
            let mut connection = Connection::open(self.address).await?;
            for part in ycsb.contents(seed) {
                for records in part.chunks(LOAD_PIPELINE) {
                    for record in records {
                        connection.queue(&[b"SET", &record.key, &record.value]);
                    }
                    connection.exchange().await?;
                }
            }
            Ok(())
        })
    }

    /// Keeps as many requests outstanding as the trial has clients.
    pub fn measure(&self, ycsb: &Ycsb, trial: Trial<'_>) -> Result<Sample> {
        let (meter, connections) = (&Meter::new()?, trial.clients.min(CONNECTIONS));
        let clients = (0..connections).map(|number| async move {
            let depth = (trial.clients + number) / connections;
            let mut random = random(trial.seed, number.into());
            let mut connection = Connection::open(self.address).await?;
            while !meter.is_over() {
                let start = Instant::now();
                for _ in 0..depth {
                    match ycsb.draw(trial.workload, number, &mut random) {
                        Operation::Read(record) => connection.queue(&[b"GET", &ycsb::key(record)]),
                        Operation::Update(record, stamp) => connection.queue(&[
                            b"SET",
                            &ycsb::key(record),
                            &Fields { record, stamp }.encode(),
                        ]),
                        Operation::Scan(..) | Operation::Insert(_) => bail!("Redis has no scans"),
                    }
                }
                connection.exchange().await?;
                meter.committed(depth.into(), start);
            }
            Ok(())
        });
        let sample = self.runtime.block_on(meter.run(trial, clients, || 0))?;
        Ok(Sample { accesses_per_commit: None, ..sample })
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        // Both fail only if the child is gone already.
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

struct Connection {
    stream: BufReader<TcpStream>,
    requests: Vec<u8>,
    queued: usize,
}

impl Connection {
    async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await.context("cannot reach redis-server")?;
        stream.set_nodelay(true)?;
        let stream = BufReader::with_capacity(256 << 10, stream);
        Ok(Self { stream, requests: Vec::new(), queued: 0 })
    }

    fn queue(&mut self, words: &[&[u8]]) {
        self.queued += 1;
        self.header(b'*', words.len());
        for word in words {
            self.header(b'$', word.len());
            self.requests.extend_from_slice(word);
            self.requests.extend_from_slice(b"\r\n");
        }
    }

    fn header(&mut self, kind: u8, length: usize) {
        self.requests.push(kind);
        self.requests.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.requests.extend_from_slice(b"\r\n");
    }

    /// Sends what is queued, and checks that each reply is OK or a whole record.
    async fn exchange(&mut self) -> Result<()> {
        self.stream.write_all(&self.requests).await?;
        self.requests.clear();
        let record = format!("${}\r\n", Fields::BYTES);
        let (mut line, mut value) = (Vec::new(), [0; Fields::BYTES + 2]);
        for _ in 0..std::mem::take(&mut self.queued) {
            line.clear();
            self.stream.read_until(b'\n', &mut line).await?;
            if line == record.as_bytes() {
                self.stream.read_exact(&mut value).await?;
            } else {
                ensure!(line == b"+OK\r\n", "Redis answered \"{}\"", line.escape_ascii());
            }
        }
        Ok(())
    }
}
