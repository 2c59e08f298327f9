//! Workers do what the proxy would, in messages whose sizes show nothing.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::RngExt;
use rand_chacha::ChaCha20Rng;

use super::server::Server;
use super::sim::{Disk, rng};
use super::workload::{Op, get, set};
use crate::{Pace, Worker, Workers};

/// A worker on the same thread, which may die before or after its work.
pub struct LocalWorker {
    worker: Worker,
    death_rate: f64,
    rng: Mutex<ChaCha20Rng>,
    /// The bytes of each request and its answer.
    pub sizes: Mutex<Vec<[usize; 2]>>,
}

impl LocalWorker {
    pub fn new(disk: &Disk, death_rate: f64, seed: u64) -> Arc<Self> {
        let worker = Worker::new(disk.identity().keys, disk.striped(disk.store.clone()));
        Arc::new(Self { worker, death_rate, rng: rng(seed).into(), sizes: Mutex::default() })
    }
}

impl Workers for LocalWorker {
    fn count(&self) -> u64 {
        1
    }

    fn bytes(&self) -> u64 {
        self.sizes.lock().iter().flatten().sum::<usize>() as u64
    }

    fn ask(&self, request: Vec<u8>, _: Duration) -> Option<Vec<u8>> {
        let lives = || !self.rng.lock().random_bool(self.death_rate);
        let answer = lives().then(|| self.worker.run(&request).ok())?.filter(|_| lives())?;
        self.sizes.lock().push([request.len(), answer.len()]);
        Some(answer)
    }
}

#[test]
fn the_messages_of_two_workloads_differ_only_as_the_random_paths_do() {
    let run = |workload: fn(u32) -> Op, seed| {
        let disk = Disk::new(2048, 96 << 10);
        let (mut server, worker) =
            (Server::open(&disk, &Pace::OnDemand, seed), LocalWorker::new(&disk, 0.0, 0));
        while server.stats().unwritten_buckets > 0 {
            server.one(get(0)).unwrap();
        }
        server.add_workers(worker.clone(), &disk);
        (0..1500).for_each(|number| drop(server.one(workload(number)).unwrap()));
        assert!(server.audit().failures().is_empty(), "{}", server.audit());
        std::mem::take(&mut *worker.sizes.lock())
    };
    let (writes, misses) = (run(|number| set(number, 100), 1), run(|_| get(7), 2));
    assert!(writes.len() > 1510, "no eviction went to the worker");
    assert_eq!(writes, misses);
}

#[test]
fn a_worker_on_a_copy_of_the_store_takes_nothing_with_it() {
    let disk = Disk::new(2048, 96 << 10);
    let (mut server, astray) = (Server::open(&disk, &Pace::OnDemand, 1), disk.copy());
    server.add_workers(LocalWorker::new(&astray, 0.0, 0), &disk);
    (0..500).for_each(|number| drop(server.one(set(number, 100)).unwrap()));
    assert!(!astray.names("bucket").is_empty());
    let dump = server.one(Op::Dump).unwrap();
    assert!(Server::open(&disk, &Pace::OnDemand, 2).one(Op::Dump).unwrap() == dump);
}
