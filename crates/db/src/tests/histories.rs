//! Interleaved transactions have a serial order, which a search over all orders finds.

use rand::RngExt;
use rand_chacha::ChaCha20Rng;

use super::client::{Client, Fate, explain};
use super::model::check_nothing_leaks;
use super::oracle::Model;
use super::sim::{Disk, Sim, rng};
use super::workload::Op;
use crate::executor::Mode;

/// Runs the clients in a random interleaving, to their ends or to a crash.
fn interleave(sim: &mut Sim, rng: &mut ChaCha20Rng, clients: &mut [Client]) {
    let crash_at = rng.random_range(0..1500u32) as usize;
    for time in 0.. {
        assert!(time < 100_000, "the clients wait for ever");
        clients.iter_mut().for_each(|client| client.take_results(time, false));
        let running = |client: &&mut Client| client.fate == Fate::Running;
        if time == crash_at {
            clients.iter_mut().filter(running).for_each(Client::cut_off);
            *sim = Sim::open(&sim.disk.copy(), rng.random());
        }
        if clients.iter_mut().filter(running).count() == 0 {
            return;
        }
        let session = rng.random_range(0..clients.len() as u64);
        let client = &mut clients[session as usize];
        if client.fate != Fate::Running || rng.random_bool(0.3) {
            sim.step();
        } else if rng.random_bool(0.003) {
            client.cut_off();
            sim.cancel(session);
        } else if !client.is_waiting() {
            client.send(rng, time, |requests| sim.send(session, Mode::Apply, requests));
        }
    }
}

#[test]
fn random_interleavings_with_crashes_are_strictly_serializable() {
    let (mut committed, mut conflicts) = (0, 0);
    for seed in 0..4 {
        let disk = Disk::new(4096, 128 << 10).with_pieces(4, 300);
        let (mut rng, mut sim, mut model) = (rng(seed), Sim::open(&disk, seed), Model::default());
        for round in 0..400 {
            let largest = if round % 20 == 0 { 60_000 } else { 300 };
            let mut clients: Vec<_> = (0..6).map(|_| Client::random(&mut rng, largest)).collect();
            let aborts = sim.stats().aborts;
            interleave(&mut sim, &mut rng, &mut clients);
            conflicts += sim.stats().aborts.saturating_sub(aborts);
            assert_eq!(sim.stats().open_transactions, 0);
            let counted: Vec<_> =
                clients.iter().filter(|one| one.fate != Fate::Discarded).collect();
            committed += counted.len();
            let explained = explain(&model, &counted, &sim.one(Op::Dump).unwrap());
            model = explained.unwrap_or_else(|| panic!("seed {seed}, round {round} has no order"));
        }
        check_nothing_leaks(&mut sim);
    }
    assert!(committed > 5000 && conflicts > 500, "{committed}, {conflicts}");
}
