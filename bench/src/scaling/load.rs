//! The load that the parts share.

use anyhow::{Result, ensure};
use tacit_harness::Client;

use crate::measure::time;

/// Sets some keys to 160 bytes each, in pipelines.
pub fn load(client: &mut Client, keys: usize) -> Result<()> {
    let set = |key: usize| Client::encode(&["SET", &format!("key:{key}"), &"v".repeat(160)]);
    for first in (0..keys).step_by(1000) {
        client.send_raw(&(first..first + 1000).flat_map(set).collect::<Vec<_>>());
        for _ in 0..1000 {
            ensure!(client.read()? == b"+OK\r\n", "a SET failed");
        }
    }
    Ok(())
}

/// Loads until every bucket is written, and then for this many more evictions.
pub fn warm(client: &mut Client, evictions: u64) -> Result<()> {
    while client.info().number("tacit_unwritten_buckets") > 0 {
        load(client, 1000)?;
    }
    accesses_per_second(client, evictions).map(drop)
}

/// Loads for this many evictions.
pub fn accesses_per_second(client: &mut Client, evictions: u64) -> Result<f64> {
    let before = client.info();
    let (seconds, loaded) = time(|| {
        while client.info().number("tacit_evictions") < before.number("tacit_evictions") + evictions
        {
            load(client, 1000)?;
        }
        Ok(client.info().number("tacit_accesses") - before.number("tacit_accesses"))
    });
    loaded.map(|accesses| accesses as f64 / seconds)
}
