//! Backup, restore and rotation on real stores, under load and with kills.

use tacit_harness::{Process, eventually, run};

use crate::ledger::Ledger;
use crate::minio;
use crate::site::{SMALL, Site};

on_each_store!(a_killed_backup_restore_or_rotation_is_finished_by_the_next);

fn a_killed_backup_restore_or_rotation_is_finished_by_the_next(mut site: Site) {
    let server = site.serve_small();
    let load = Ledger::new("writer").start(server.port());
    load.wait_for(1500);
    let [backups, new] = ["backups", "new"].map(|name| format!("{}-{name}", site.tacit.store()));
    run(site.tacit.command("backup").arg(&backups));
    run(&mut site.tacit.command("check"));
    let mut ledger = load.stop();
    server.stop();

    let mut rotation = Process::spawn(&mut site.tacit.command("key rotate"));
    eventually("the new key", || site.objects.get("key/0001").ok());
    rotation.kill();
    ledger.check(site.tacit.serve(&[]).port());
    run(&mut site.tacit.command("key rotate"));

    let mut backup = site.tacit.command("backup");
    backup.args([&backups, "--keep=1"]);
    let mut restore = site.tacit.bare("restore");
    restore.args([&backups, &new]);
    for command in [&mut backup, &mut restore] {
        for milliseconds in (0..).step_by(15) {
            let mut process = Process::spawn(command);
            std::thread::sleep(std::time::Duration::from_millis(milliseconds));
            process.kill();
            if process.wait().success() || process.log().contains("already a store") {
                break;
            }
            assert!(!process.log().contains("error"), "{}", process.log());
        }
    }
    site.tacit = site.tacit.with_store(new);
    run(&mut site.tacit.command("check"));
    ledger.check(site.tacit.serve(&[]).port());
}

#[test]
fn the_manuals_policy_is_enough_and_a_clocked_server_says_its_cost() {
    let mut site = Site::minio();
    minio::set_policy(site.server_port(), &minio::manuals_policy());
    site.tacit = site.tacit.with_variables([("AWS_SKIP_SIGNATURE", "true")]);
    run(site.tacit.command("init").args(SMALL));
    let server = site.tacit.serve(&["--pace=fixed", "--interval=10ms", "--read-batch-size=12"]);
    assert!(
        server.log().contains("This pace costs about ")
            && server.log().contains(" USD a month, busy or idle")
    );
    site.wait_for_collection(&server);
    run(&mut site.tacit.command("check"));
    server.stop();
}
