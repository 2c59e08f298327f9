//! The loads that redis-benchmark drives, and the keys that they expect.

use anyhow::{Context, Result, ensure};
use tacit_harness::{Client, redis_tool, run};

/// The length of every value.
pub const VALUE_BYTES: usize = 160;
/// Bounds a measurement whose pilot was too quick for the tool to time.
const MOST_PER_SECOND: u64 = 1_000_000;

/// One way to drive a server.
pub struct Load {
    /// What a table calls it.
    pub name: &'static str,
    /// The least fraction of the peer's rate that Tacit aims for.
    pub target: (u32, u32),
    pub connections: u64,
    pub pipeline: u64,
    /// The requests in the short run that warms a server up and sizes a measurement.
    pub pilot: u64,
    pub value_bytes: usize,
}

/// The loads that have targets, fastest first.
pub const LOADS: [Load; 3] = [
    Load {
        name: "50 connections, pipeline 64",
        target: (2, 5),
        connections: 50,
        pipeline: 64,
        pilot: 19_200,
        value_bytes: VALUE_BYTES,
    },
    Load {
        name: "50 connections, no pipeline",
        target: (1, 2),
        connections: 50,
        pipeline: 1,
        pilot: 1_000,
        value_bytes: VALUE_BYTES,
    },
    Load {
        name: "1 connection",
        target: (1, 3),
        connections: 1,
        pipeline: 1,
        pilot: 50,
        value_bytes: VALUE_BYTES,
    },
];

/// The first of them, with its target on demand.
pub const ON_DEMAND: Load =
    Load { name: "50 connections, pipeline 64, on demand", target: (1, 2), ..LOADS[0] };

/// Enough to fill every batch of a fixed pace, although a reply takes two intervals. Its peer is
/// Tacit on demand.
pub const SATURATING: Load =
    Load { name: "150 connections, pipeline 64", connections: 150, ..LOADS[0] };

impl Load {
    /// The rate of redis-benchmark's `test` over about `seconds`.
    ///
    /// The tool takes only a count, and the time that a sync takes differs tenfold between disks.
    pub fn rate(&self, port: u16, test: &str, keys: u64, seconds: u64) -> Result<f64> {
        let [guess, _] = self.drive(port, test, keys, self.pilot)?;
        Ok(self.drive(port, test, keys, (guess as u64).clamp(1, MOST_PER_SECOND) * seconds)?[0])
    }

    /// Runs redis-benchmark, which fails on any error reply. Returns its rate and mean latency in seconds.
    pub fn drive(&self, port: u16, test: &str, keys: u64, requests: u64) -> Result<[f64; 2]> {
        let mut benchmark = redis_tool("redis-benchmark", port);
        benchmark.args(["--csv", "-t", test]);
        for (option, value) in [
            ("-c", self.connections),
            ("-P", self.pipeline),
            ("-n", requests.next_multiple_of(self.connections * self.pipeline)),
            ("-r", keys),
            ("-d", self.value_bytes as u64),
        ] {
            benchmark.args([option, &value.to_string()]);
        }
        let report = run(&mut benchmark);
        let cell = |at| report.lines().last()?.split(',').nth(at)?.trim_matches('"').parse().ok();
        let figures = cell(1).zip(cell(2)).map(|(rate, ms): (f64, f64)| [rate, ms / 1e3]);
        figures.with_context(|| format!("redis-benchmark printed no rate: {report}"))
    }
}

/// Sets every key that `redis-benchmark -r keys` can name.
pub fn fill(port: u16, keys: u64) -> Result<()> {
    const CONNECTIONS: usize = 8;
    const PIPELINE: usize = 500;
    let value = "v".repeat(VALUE_BYTES);
    let set = |number| Client::encode(&["SET", &format!("key:{number:012}"), &value]);
    let mut clients = [(); CONNECTIONS].map(|()| Client::connect(port));
    let mut numbers = 0..keys;
    while !numbers.is_empty() {
        let sent = clients.each_mut().map(|client| {
            let commands: Vec<_> = numbers.by_ref().take(PIPELINE).map(set).collect();
            client.send_raw(&commands.concat());
            commands.len()
        });
        for (client, count) in clients.iter_mut().zip(sent) {
            for _ in 0..count {
                let reply = client.read()?;
                ensure!(reply == b"+OK\r\n", "a SET got {}", reply.escape_ascii());
            }
        }
    }
    Ok(())
}

/// Fills Tacit, and writes every bucket: one that was never written costs no read.
pub fn prepare(port: u16, keys: u64) -> Result<()> {
    const MOST_RUNS: usize = 100;
    eprintln!("Loading {keys} keys, and running until every bucket is written");
    fill(port, keys)?;
    let mut client = Client::connect(port);
    for _ in 0..MOST_RUNS {
        if client.info().number("tacit_unwritten_buckets") == 0 {
            return Ok(());
        }
        LOADS[0].rate(port, "set", keys, 1)?;
    }
    anyhow::bail!("some buckets are still unwritten")
}
