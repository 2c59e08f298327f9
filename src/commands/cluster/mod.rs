//! `tacit cluster`.

pub mod backups;
mod client;
mod dev;
mod gateway;
mod import;
mod init;
mod node;
pub mod options;
mod reshard;
mod selftest;
mod unlock;

use anyhow::Result;
use tacit_cluster::Role;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a whole cluster on this machine.
    Dev(dev::Args),
    /// Make a cluster, and write the config and certificates for its machines.
    Init(init::Args),
    /// Write a certificate for a gateway, with its own name and rights.
    Client(client::Args),
    /// Serve a cluster to Redis clients, from a trusted machine.
    Gateway(gateway::Args),
    /// Run one balancer.
    Balancer(node::Args),
    /// Run one shard.
    Shard(node::Args),
    /// Give the key to shards that have proved that they run in confidential VMs.
    Unlock(unlock::Args),
    /// Load a CSV, TSV or JSON Lines file while the shards are stopped: all of it, or none.
    Import(import::Args),
    /// Change the number of shards, or the room for records, while the shards are stopped.
    Reshard(reshard::Args),
    /// Check this build's balancer and shard. Under valgrind, it shows that they are constant-time.
    Selftest(selftest::Args),
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Dev(args) => args.threads.run(dev::run(args)),
        Command::Init(args) => init::run(args),
        Command::Client(args) => client::run(args),
        Command::Gateway(args) => options::Threads::default().run(gateway::run(args)),
        Command::Balancer(args) => args.threads.run(node::run(args, Role::Balancer)),
        Command::Shard(args) => args.threads.run(node::run(args, Role::Shard)),
        Command::Unlock(args) => options::Threads::default().run(unlock::run(args)),
        Command::Import(args) => import::run(args),
        Command::Reshard(args) => reshard::run(args),
        Command::Selftest(args) => selftest::run(args),
    }
}
