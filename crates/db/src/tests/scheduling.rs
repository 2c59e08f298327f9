//! The oblivious scheduling of "ObliviStore: High Performance Oblivious Distributed Cloud Data
//! Store" (NDSS 2013): on demand, the order and the times of requests follow from the public counts
//! and the store's own delays.

use rand::RngExt;
use tacit_audit::Request;

use super::privacy::{WORKLOADS, Workload, warm_disk};
use super::server::{SECOND, Server};
use super::sim::{Disk, rng};
use crate::{Pace, Role};

/// What the store sees of clients that each wait for their replies, and whose pipelines have the
/// same lengths for every workload.
pub fn view(disk: &Disk, seed: u64, workload: Workload) -> Vec<(u64, Request)> {
    let mut server = Server::open(&disk.copy(), &Pace::OnDemand, seed);
    server.store_delay = 100..9000;
    let (mut lengths, mut draws) = (rng(5), rng(seed));
    let results = server.drive(5, 2 * SECOND, |_| {
        (0..lengths.random_range(1..12))
            .map(|_| (Role::Alone, workload(draws.random()).into()))
            .collect()
    });
    assert!(results.len() > 100 && results.iter().all(Result::is_ok));
    server.view()
}

#[test]
fn equal_counts_give_the_same_requests_at_the_same_times() {
    let disk = warm_disk();
    let reference = view(&disk, 10, WORKLOADS[0].1);
    for (seed, (name, workload)) in (11..).zip(&WORKLOADS[1..]) {
        let other = view(&disk, seed, *workload);
        assert_eq!(other.iter().zip(&reference).find(|(a, b)| a != b), None, "{name}");
        assert_eq!(other.len(), reference.len(), "{name}");
    }
}
