//! A confidential cluster whose nodes are processes of their own.

use std::path::PathBuf;
use std::process::Command;

use crate::tacit::for_clients;
use crate::{Link, Process, Relay, Tacit, run};

/// A balancer or a shard.
pub struct Node {
    command: Command,
    ready: String,
    /// Its latest run.
    pub process: Process,
    relay: Option<Relay>,
}

impl Node {
    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.relay.as_ref().map_or(self.process.port(), Relay::port))
    }

    fn relay(&self) -> &Relay {
        self.relay.as_ref().expect("a cluster with relays")
    }

    /// Changes the link on which others reach it.
    pub fn set(&self, link: Link) {
        self.relay().set(link);
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&mut self) {
        self.relay().redirect(0);
        self.process.kill();
    }

    /// Starts it again on another port, and returns its last run, which may still be going.
    pub fn restart(&mut self) -> Process {
        let process = Process::announcing(&mut self.command, &self.ready);
        self.relay().redirect(process.port());
        std::mem::replace(&mut self.process, process)
    }
}

/// The nodes, and the machine that owns them.
pub struct Cluster<'a> {
    tacit: &'a Tacit,
    /// Its balancers.
    pub balancers: Vec<Node>,
    /// Its shards.
    pub shards: Vec<Node>,
}

impl<'a> Cluster<'a> {
    /// Runs `tacit cluster init` with `sizes`, and starts each node behind a relay.
    pub fn with_relays(tacit: &'a Tacit, [balancers, shards]: [usize; 2], sizes: &[&str]) -> Self {
        Self::start(tacit, [balancers, shards], sizes, true)
    }

    /// The same with no relays. Each node computes on one thread.
    pub fn direct(tacit: &'a Tacit, [balancers, shards]: [usize; 2], sizes: &[&str]) -> Self {
        Self::start(tacit, [balancers, shards], sizes, false)
    }

    fn start(tacit: &'a Tacit, counts: [usize; 2], sizes: &[&str], has_relays: bool) -> Self {
        let mut cluster = Self { tacit, balancers: Vec::new(), shards: Vec::new() };
        std::fs::remove_dir_all(cluster.dir()).ok();
        let [balancers, shards] = counts.map(|count| count.to_string());
        run(cluster
            .as_owner("cluster init")
            .args(["--trust-hosts", "--balancers", &balancers, "--shards", &shards])
            .args(sizes));
        // A node's port is known once it runs, and then goes into the config for those that call it.
        cluster.shards = cluster.start_all("shard", counts[1], has_relays);
        cluster.balancers = cluster.start_all("balancer", counts[0], has_relays);
        cluster
    }

    fn start_all(&self, role: &str, count: usize, has_relays: bool) -> Vec<Node> {
        let start = |index: usize| {
            let mut command = self.with_dir(&format!("cluster {role}"));
            command.args([
                "--index",
                &index.to_string(),
                "--listen",
                "127.0.0.1:0",
                "--threads",
                "1",
            ]);
            let ready = format!("Ready as {role} {index} on 127.0.0.1:");
            let process = Process::announcing(&mut command, &ready);
            Node { command, ready, relay: has_relays.then(|| Relay::to(process.port())), process }
        };
        let nodes: Vec<Node> = (0..count).map(start).collect();
        let addresses: Vec<String> = nodes.iter().map(Node::address).collect();
        run(self.as_owner("cluster init").args([format!("--{role}-address"), addresses.join(",")]));
        nodes
    }

    /// The folder with the config and the certificates.
    pub fn dir(&self) -> PathBuf {
        self.tacit.folder().join("cluster")
    }

    /// `tacit SUBCOMMAND --dir DIR`.
    pub fn with_dir(&self, subcommand: &str) -> Command {
        let mut command = self.tacit.bare(subcommand);
        command.arg("--dir").arg(self.dir());
        command
    }

    /// `tacit SUBCOMMAND --dir DIR STORE`.
    pub fn as_owner(&self, subcommand: &str) -> Command {
        let mut command = self.with_dir(subcommand);
        command.arg(self.tacit.store());
        command
    }

    /// Starts a gateway on a free port.
    #[track_caller]
    pub fn gateway(&self, args: &[&str]) -> Process {
        for_clients(self.with_dir("cluster gateway").args(args))
    }
}
