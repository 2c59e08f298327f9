//! INFO.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use tacit_cluster::Gateway;
use tacit_db::{DATABASES, Db};

use super::REDIS_VERSION;
use super::server::unix_time;
use crate::commands::pubsub::Topic;
use crate::protocol::{Outcome, Reply, is};
use crate::session::client::Client;
use crate::session::shared::{Backend, Shared};

/// The sections that show what all users together store and do.
const SHARED_USE: [&str; 5] = ["Clients", "Memory", "Stats", "Tacit", "Keyspace"];

const DATABASE_NAMES: [&str; DATABASES as usize] = [
    "db0", "db1", "db2", "db3", "db4", "db5", "db6", "db7", "db8", "db9", "db10", "db11", "db12",
    "db13", "db14", "db15",
];

pub(super) type Fields = Vec<(&'static str, String)>;

macro_rules! fields {
    ($($name:literal: $value:expr),* $(,)?) => { vec![$(($name, $value.to_string())),*] };
}
pub(super) use fields;

pub fn info(client: &mut Client, args: &[Bytes]) -> Outcome {
    let asked = |name: &str| args[1..].iter().any(|word| is(word, name));
    let all = args.len() == 1 || asked("all") || asked("default") || asked("everything");
    let mut texts = Vec::new();
    for (title, fields) in sections(&client.server) {
        let is_allowed = client.caller().sees_everything() || !SHARED_USE.contains(&title);
        if is_allowed && (all || asked(title)) {
            let lines = fields.iter().map(|(name, value)| format!("{name}:{value}\r\n"));
            texts.push(format!("# {title}\r\n{}", lines.collect::<String>()));
        }
    }
    Ok(Reply::Text(texts.join("\r\n")))
}

#[rustfmt::skip]
fn sections(server: &Shared) -> [(&'static str, Fields); 9] {
    let uptime = server.started.elapsed().as_secs();
    let is_standby = server.backend.is_standby();
    let [memory, tacit, keyspace] = match &server.backend {
        Backend::Store(db) => of_store(db),
        Backend::Cluster(gateway) => of_cluster(gateway),
    };
    [
        ("Server", fields! {
            "redis_version": REDIS_VERSION,
            "tacit_version": env!("CARGO_PKG_VERSION"),
            "redis_mode": "standalone",
            "os": std::env::consts::OS,
            "arch_bits": usize::BITS,
            "process_id": std::process::id(),
            "tcp_port": server.address.port(),
            "uptime_in_seconds": uptime,
            "uptime_in_days": uptime / 86_400,
        }),
        ("Clients", fields! {
            "connected_clients": server.clients.profiles.lock().len(),
            "maxclients": server.config.max_clients,
            "blocked_clients": server.queues.waiting(),
        }),
        ("Memory", memory),
        ("Persistence", fields! {
            "loading": u8::from(is_standby),
            "aof_enabled": 1,
            "rdb_changes_since_last_save": 0,
            "rdb_bgsave_in_progress": 0,
            "rdb_last_save_time": unix_time().as_secs(),
            "rdb_last_bgsave_status": "ok",
        }),
        ("Stats", fields! {
            "total_connections_received": server.clients.accepted.load(Ordering::Relaxed),
            "total_commands_processed": server.requests.load(Ordering::Relaxed),
            "rejected_connections": server.clients.rejected.load(Ordering::Relaxed),
            "pubsub_channels": server.hub.names(Topic::Channel).len(),
            "pubsub_patterns": server.hub.names(Topic::Pattern).len(),
        }),
        ("Replication", fields! { "role": if is_standby { "slave" } else { "master" }, "connected_slaves": 0 }),
        ("Cluster", fields! { "cluster_enabled": 0 }),
        ("Tacit", tacit),
        ("Keyspace", keyspace),
    ]
}

/// The sections Memory, Tacit and Keyspace.
#[rustfmt::skip]
fn of_store(db: &Db) -> [Fields; 3] {
    let (store, stats) = (db.info(), db.stats());
    let databases = DATABASE_NAMES.into_iter().zip(stats.databases).filter(|(_, (keys, _))| *keys > 0);
    let keyspace = databases.map(|(name, (keys, expiring))| (name, format!("keys={keys},expires={expiring},avg_ttl=0")));
    [
        fields! {
            "used_memory": stats.used_bytes,
            "maxmemory": memory_limit(db),
            "maxmemory_policy": "noeviction",
        },
        fields! {
            "tacit_pace": store.pace,
            "tacit_pace_rate": stats.rung.map_or(0.0, |rung| rung.rate().round()),
            "tacit_pace_behind": u8::from(stats.is_behind),
            "tacit_copy_room_bytes": stats.copy.room,
            "tacit_copy_bytes": stats.copy.bytes,
            "tacit_copy_whole": u8::from(stats.copy.is_whole),
            "tacit_repaired_objects": stats.copy.repaired,
            "tacit_late_batches": stats.late_batches,
            "tacit_outage": u8::from(stats.outage),
            "tacit_accesses": stats.accesses,
            "tacit_open_transactions": stats.open_transactions,
            "tacit_commits": stats.commits,
            "tacit_aborts": stats.aborts,
            "tacit_prefetch": store.prefetch,
            "tacit_prefetched": stats.prefetch.prefetched,
            "tacit_prefetch_hits": stats.prefetch.hits,
            "tacit_prefetch_hit_rate": format!("{:.3}", stats.prefetch.hit_rate()),
            "tacit_prefetch_saved_accesses": stats.prefetch.saved_accesses,
            "tacit_prefetch_extra_accesses": stats.prefetch.extra_accesses,
            "tacit_prefetch_cache_bytes": stats.prefetch.cached_bytes,
            "tacit_super_blocks": stats.prefetch.groups,
            "tacit_super_block_merges": stats.prefetch.merges,
            "tacit_super_block_breaks": stats.prefetch.breaks,
            "tacit_super_block_moves": stats.prefetch.moves,
            "tacit_evictions": stats.evictions,
            "tacit_unwritten_buckets": stats.unwritten_buckets,
            "tacit_log_records": stats.log_records,
            "tacit_slots_moved": stats.slots_moved,
            "tacit_range_reads": stats.traffic.range_reads,
            "tacit_bytes_read": stats.traffic.bytes_read,
            "tacit_bytes_written": stats.traffic.bytes_written,
            "tacit_capacity": stats.capacity,
            "tacit_used_bytes": stats.used_bytes,
            "tacit_directory_bytes": stats.directory_bytes,
            "tacit_directory_budget": stats.directory_budget,
            "tacit_workers": stats.workers,
            "tacit_worker_bytes": stats.worker_bytes,
            "tacit_draining": u8::from(stats.is_draining),
        },
        keyspace.collect(),
    ]
}

/// As in Redis, zero means that there is none.
pub(super) fn memory_limit(db: &Db) -> u64 {
    db.info().grows_to.map_or(db.stats().capacity, |_| 0)
}

/// The same for a cluster, where no node knows how many keys there are.
#[rustfmt::skip]
fn of_cluster(gateway: &Gateway) -> [Fields; 3] {
    let balancer = gateway.status().ok();
    let tacit = fields! {
        "tacit_outage": u8::from(balancer.is_none()),
        "tacit_balancer": balancer.map_or(-1, |index| index as i64),
        "tacit_value_size": gateway.value_size(),
    };
    [fields! { "maxmemory_policy": "noeviction" }, tacit, Vec::new()]
}
