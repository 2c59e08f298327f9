//! The attack of `tacit audit` on a real mount: what the store sees of `cat` does not identify the file.

#[path = "../../../src/evidence/files/matching.rs"]
mod matching;
#[path = "../../../src/evidence/files/seen.rs"]
mod seen;

use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use tacit_harness::{Relay, command, run};

use self::seen::Tail;
use crate::site::Site;

/// The control. Prefetch would add noise to its counts.
const ON_DEMAND: [&str; 2] = ["--pace=on-demand", "--prefetch=off"];

/// How many of the 40 files the attack identifies on a new store, which is mounted with `args`.
fn identified(site: &Site, args: &[&str]) -> f64 {
    let sizes = matching::draw_sizes(&mut ChaCha20Rng::seed_from_u64(1));
    let mount = site.tacit.mount(&[args, &["--create"]].concat());
    let write = |(file, size)| format!("head -c {size} <(yes) >{file} &\n");
    mount.sh(&(sizes.iter().enumerate().map(write).collect::<String>() + "wait"));
    mount.unmount();

    let trace = site.tacit.folder().join("trace");
    // Each round has a new mount, so nothing is cached.
    let rounds = std::array::from_fn(|_| {
        let mount =
            site.tacit.mount(&[args, &["--trace", trace.to_str().expect("a path")]].concat());
        let mut tail = Tail::open(&trace).expect("a trace");
        tail.until_silent().expect("silence");
        let round = matching::round(|file| {
            let contents = run(command("cat").arg(mount.path().join(file.to_string())));
            assert_eq!(contents.matches('y').count(), sizes[file].div_ceil(2));
            tail.until_silent()
        });
        mount.unmount();
        round.expect("a round")
    });
    site.audit_all_but_timing(trace.to_str().expect("a path"));
    let found = matching::identified(&rounds);
    println!("{found:.1} of {} with {args:?}", matching::FILES);
    found
}

#[test]
fn on_demand_most_files_are_identified() {
    assert!(identified(&Site::directory(), &ON_DEMAND) > 20.0);
}

#[test]
fn by_default_at_most_a_quarter_are() {
    assert!(identified(&Site::directory(), &[]) <= 10.0);
}

/// With a whole local copy the store would see nothing of `cat`, so this site keeps none.
fn far_away() -> (Site, Relay) {
    let (mut site, relay) =
        Site::minio_behind(|port| Relay::delaying(port, Duration::from_millis(20)));
    site.tacit = site.tacit.with_variables([("TACIT_CACHE_SIZE", "0")]);
    (site, relay)
}

#[test]
fn slow_on_demand_most_are_identified_on_a_far_store() {
    assert!(identified(&far_away().0, &ON_DEMAND) > 20.0);
}

#[test]
fn slow_by_default_at_most_a_quarter_are_on_a_far_store() {
    assert!(identified(&far_away().0, &[]) <= 10.0);
}
