//! `backup`, `check` and `restore` on a cluster.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tacit_harness::{Cluster, eventually};

use super::cluster::{once, retried};
use super::*;

const KEYS: usize = 30;

fn mset(writer: usize, value: u64) -> String {
    (0..KEYS).fold("MSET".into(), |words, key| format!("{words} {writer}:{key} {value}"))
}

/// The one value that all of a writer's keys have.
#[track_caller]
fn value_of(gateway: &Process, writer: usize) -> u64 {
    let words =
        (0..KEYS).fold("MGET".into(), |words: String, key| format!("{words} {writer}:{key}"));
    let reply = once(gateway, &words);
    let values: Vec<&str> = reply.split(' ').skip(2).step_by(2).collect();
    assert_eq!(values, [values[0]; KEYS]);
    values[0].parse().unwrap()
}

fn restore_on(other: &Tacit, backups: &Path) -> Command {
    let mut restore = other.bare("restore");
    restore.arg(backups).arg(other.store());
    restore
}

#[test]
fn backups_under_load_restore_whole_commands_with_only_the_recovery_key() {
    let tacit = machine();
    let cluster = Cluster::direct(&tacit, [2, 3], &["--records", "200", "--value-size", "16"]);
    let gateways = ["0", "1"].map(|index| cluster.gateway(&["--balancer", index]));
    let (backups, is_done) = (tacit.folder().join("backups"), AtomicBool::new(false));
    let acknowledged = [0, 1].map(|_| AtomicU64::new(0));
    let now = || acknowledged.each_ref().map(|count| count.load(Ordering::SeqCst));
    let mut taken = Vec::new();
    std::thread::scope(|scope| {
        for (writer, gateway) in gateways.iter().enumerate() {
            let (is_done, acknowledged) = (&is_done, &acknowledged[writer]);
            scope.spawn(move || {
                for value in (1..5000).take_while(|_| !is_done.load(Ordering::SeqCst)) {
                    retried(gateway, &mset(writer, value));
                    acknowledged.store(value, Ordering::SeqCst);
                }
            });
        }
        for round in 1..=3 {
            let before = eventually("writes", || {
                Some(now()).filter(|it| it.iter().all(|n| *n > 20 * round))
            });
            let (status, printed) =
                json(tacit.command("backup").arg(&backups).args(["--keep", "2"]));
            taken.push((status, printed, before, json(&mut tacit.command("check")).0));
        }
        is_done.store(true, Ordering::SeqCst);
    });
    let paper = succeeds(&mut tacit.command("key show")).out;
    assert_eq!(taken[2].1["deleted"], 1);

    for (status, printed, before, checked) in taken.split_off(1) {
        assert_eq!((status, checked), (0, 0));
        let other = machine();
        assert_eq!(fails(&mut restore_on(&other, &backups), "tacit key recover"), 3);
        let paper = file(&other, "paper", &paper);
        succeeds(other.bare("key recover").arg(&backups).arg("--from").arg(paper));
        assert_eq!(
            json(other.bare("info").arg(&backups)).1["backups"].as_array().unwrap().len(),
            2
        );
        succeeds(other.bare("check").arg(&backups));
        succeeds(restore_on(&other, &backups).args(["--backup", &printed["backup"].to_string()]));
        succeeds(&mut other.command("check"));
        let restored = Cluster::direct(&other, [1, 3], &[]);
        let gateway = restored.gateway(&[]);
        retried(&gateway, "GET any");
        assert!((0..2).all(|writer| value_of(&gateway, writer) >= before[writer]));
    }
}

#[test]
fn a_flipped_bit_in_a_cluster_or_its_backup_is_found_and_never_restored() {
    let (tacit, flip) = (golden::copy_of("cluster"), |path: &Path, bytes: &[u8]| {
        let mut changed = bytes.to_vec();
        changed[bytes.len() - 1] ^= 1;
        fs::write(path, changed).unwrap();
    });
    let (backups, new) = (tacit.folder().join("backups"), tacit.folder().join("new"));
    let restore = || {
        let mut restore = tacit.bare("restore");
        restore.arg(&backups).arg(&new);
        restore
    };
    assert_eq!(json(&mut tacit.command("check")).1["sound"], true);
    succeeds(tacit.command("backup").arg(&backups));
    for (path, bytes) in files_in(&backups) {
        flip(&path, &bytes);
        let status = Process::spawn(tacit.bare("check").arg(&backups)).wait().code();
        assert_eq!(status, Some(4), "{}", path.display());
        assert_eq!(Process::spawn(&mut restore()).wait().code(), Some(4), "{}", path.display());
        assert!(!new.join("store").exists());
        fs::write(path, bytes).unwrap();
    }
    let is_piece = |path: &Path| path.parent().unwrap().ends_with("piece");
    for (path, bytes) in files_in(tacit.store()).into_iter().filter(|(path, _)| is_piece(path)) {
        flip(&path, &bytes);
        let (status, printed) = json(&mut tacit.command("check"));
        assert_eq!(status, 4);
        assert_has(&printed["damage"][0].to_string(), path.file_name().unwrap().to_str().unwrap());
        let elsewhere = tacit.folder().join("elsewhere");
        fails_after_opening(tacit.command("backup").arg(elsewhere), 4, "fails authentication");
        fs::write(path, bytes).unwrap();
    }

    fails_after_opening(restore().args(["--capacity", "1GiB"]), 2, "cluster reshard");
    fails_after_opening(restore().args(["--backup", "9"]), 7, "number 9");
    fails_after_opening(tacit.bare("salvage").arg(&backups).arg(&new), 1, "is a cluster's");
    succeeds(&mut restore());
    fails_after_opening(&mut restore(), 1, "already");
    let tacit = tacit.with_store(new.to_str().unwrap());
    golden::assert_has_the_clusters_records(&tacit.dev(&[]));
}
