//! A crash at any request to the store, and again during recovery, loses nothing acknowledged.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tacit_store::Request;

use super::oracle::Model;
use super::sim::{Disk, Sim, Tap, rng};
use super::workload::{Answer, Op, Script, set};

type Images = Arc<Mutex<Vec<Disk>>>;

/// A tap that copies the disk before and after each request that could change the store. A crash
/// at any other request leaves one of the same disks.
fn photographer(disk: &Disk) -> (Arc<Tap>, Images) {
    let (tap, images) = (Arc::<Tap>::default(), Images::default());
    for hook in [&tap.before, &tap.after] {
        let (disk, images) = (disk.clone(), Arc::clone(&images));
        *hook.lock() = Some(Box::new(move |request| {
            if !matches!(request, Request::Get(_) | Request::List(_) | Request::Records(_)) {
                let (image, mut images) = (disk.copy(), images.lock());
                if images.last().is_none_or(|last| !same(last, &image)) {
                    images.push(image);
                }
            }
            Ok(())
        }));
    }
    (tap, images)
}

fn same(a: &Disk, b: &Disk) -> bool {
    let names = |disk: &Disk| {
        disk.store.with_objects(|objects| objects.keys().cloned().collect::<BTreeSet<_>>())
    };
    *a.pin.lock() == *b.pin.lock() && names(a) == names(b)
}

/// Recovers, and then again from a crash at each step of that. Returns how many crashes it tried.
fn check(image: &Disk, allowed: &[Answer], seed: u64) -> usize {
    let (tap, second_images) = photographer(image);
    let mut sim = Sim::open_tapped(image, seed, tap).unwrap();
    // The first background job raises the floor and deletes the orphans.
    sim.step();
    let second_images = std::mem::take(&mut *second_images.lock());
    (*sim.tap.before.lock(), *sim.tap.after.lock()) = (None, None);
    let found = sim.one(Op::Dump).unwrap();
    assert!(allowed.contains(&found), "crash {seed} lost or invented something");
    for second in &second_images {
        assert!(
            Sim::open(second, !seed).one(Op::Dump).unwrap() == found,
            "a second crash after crash {seed}"
        );
    }
    second_images.len()
}

#[test]
fn no_crash_loses_an_acknowledged_write() {
    let disk = Disk::new(256, 16 << 10).with_pieces(2, 60);
    let (tap, images) = photographer(&disk);
    let mut sim = Sim::open_tapped(&disk, 1, tap).unwrap();
    let (mut rng, mut model) = (rng(3), Model::default());
    let (mut crashes, mut second_crashes) = (0, 0);
    for round in 0..27 {
        let random = std::iter::repeat_with(|| Script::random(&mut rng, 14, 1000, 400));
        // The longest keys and scripts would make the run many times longer.
        let mut scripts: Vec<Script> =
            random.filter(|script| format!("{script:?}").len() < 2500).take(8).collect();
        if round == 12 {
            // Too large for one epoch, so it is staged while checkpoints and collection go on.
            scripts = vec![Script((100..170).map(|number| set(number, round)).collect())];
        }
        while !scripts.is_empty() {
            let ticket = sim.submit(scripts.clone());
            let settled = sim.wait(&ticket).len();
            // Until a reply has left, its epoch may be there or not, but only whole.
            let before = model.dump(1000);
            scripts.drain(..settled).for_each(|script| drop(model.run(&script, 1000)));
            let allowed = [before, model.dump(1000)];
            for image in std::mem::take(&mut *images.lock()) {
                crashes += 1;
                second_crashes += check(&image, &allowed, 1000 + crashes);
            }
            check(&disk.copy(), &allowed[1..], 100 + round as u64);
        }
    }
    assert!(crashes > 150 && second_crashes > 1000, "{crashes} and {second_crashes}");
    assert!(disk.names("log").len() < sim.stats().log_records as usize, "nothing was collected");
}
