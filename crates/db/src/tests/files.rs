//! The keys of files beside those of records, across checkpoints and crashes.

use rand::RngExt;

use super::model::{check_all, check_nothing_leaks};
use super::oracle::Model;
use super::sim::{Disk, Sim, rng};
use super::workload::{Op, Script, key};
use crate::Prefetch;

#[test]
fn cuts_and_clears_keep_to_their_own_keys_after_any_crash() {
    for (seed, mode) in (0..).zip([Prefetch::Off, Prefetch::Static]) {
        let disk = Disk::new(4096, 128 << 10).with_pieces(8, 150).with_prefetch(mode, 4 << 10);
        let (mut rng, mut sim, mut model) = (rng(seed), Sim::open(&disk, seed), Model::default());
        for round in 0..120 {
            let mut draw = || {
                let (first, len) = (rng.random_range(100..400), rng.random_range(0..300));
                match rng.random_range(0..100) {
                    0 => Op::Clear.into(),
                    1..5 => Op::Cut(key(first), key(first + len / 5)).into(),
                    5..25 => Script::random(&mut rng, 30, 1000, 600),
                    _ => Op::Store(key(first), vec![round; len as usize].into()).into(),
                }
            };
            let scripts: Vec<Script> = (0..30).map(|_| draw()).collect();
            for (script, result) in scripts.iter().zip(sim.run(&scripts)) {
                assert!(result == model.run(script, 1000));
            }
            let files = model.run(&Op::DumpFiles.into(), 1000);
            assert!(Sim::open(&disk.copy(), seed).one(Op::DumpFiles) == files, "round {round}");
            if round % 10 == 9 {
                assert!(sim.one(Op::DumpFiles) == files);
                sim = Sim::open(&disk, rng.random());
                check_all(&mut sim, &model);
            }
        }
        assert!(sim.stats().file_keys > 50);
        sim.one(Op::Cut(key(0), key(999))).unwrap();
        check_nothing_leaks(&mut sim);
    }
}
