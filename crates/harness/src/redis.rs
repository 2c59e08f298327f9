//! Redis's own server and tools.

use std::path::Path;
use std::process::Command;

use crate::{Process, command};

/// Starts `redis-server` in a temporary folder, with snapshots off.
#[track_caller]
pub fn redis_server(args: &[&str]) -> Process {
    redis_server_in(&std::env::temp_dir(), args)
}

/// Starts `redis-server` in a temporary folder under `parent`, with snapshots off.
#[track_caller]
pub fn redis_server_in(parent: &Path, args: &[&str]) -> Process {
    let folder = tempfile::tempdir_in(parent).expect("a temporary folder");
    let process = Process::on_free_port("Ready to accept connections", |port| {
        let mut redis = command("redis-server");
        redis.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        redis.args(args).current_dir(&folder);
        redis
    });
    process.owning(folder)
}

/// `redis-cli` or `redis-benchmark`, pointed at a port on loopback.
pub fn redis_tool(tool: &str, port: u16) -> Command {
    let mut tool = command(tool);
    tool.args(["-h", "127.0.0.1", "-p", &port.to_string()]);
    tool
}
