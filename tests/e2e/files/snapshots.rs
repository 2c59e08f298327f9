//! `tacit snapshot`, beside each kind of server and with none.

use std::fs::File;
use std::io::Write;

use tacit_harness::{Tacit, eventually, run};

use super::small;
use crate::site::Site;

fn snapshot(tacit: &Tacit, verb: &str, name: &str) -> Result<(), String> {
    let output = tacit.command(&format!("snapshot {verb}")).arg(name).output().expect("tacit");
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

fn names(tacit: &Tacit) -> Vec<String> {
    let listed = run(&mut tacit.command("snapshot list"));
    listed.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn one_has_buffered_writes_is_read_only_and_a_revert_reaches_the_kernels_caches() {
    for options in ["rw", "writeback"] {
        let site = Site::directory();
        let (tacit, mount) = (&site.tacit, small(&site, &["-o", options]));
        mount.sh("mkdir dir; echo old > dir/changed; echo old > dir/removed; ! ls .snapshots/first 2> /dev/null");
        let mut open = File::create(mount.path().join("open")).expect("a file");
        open.write_all(b"buffered\n").expect("a write");
        snapshot(tacit, "create", "first").expect("a snapshot");
        assert!(snapshot(tacit, "create", "first").is_err_and(|it| it.contains("already")));
        let shown =
            mount.sh("echo newer > dir/changed; rm dir/removed; echo new > dir/added; cat dir/*
            ls -A . .snapshots; cd .snapshots/first; cat open dir/*
            for try in 'touch new' 'rm open' 'tee open' 'mkdir ../own' 'chmod 600 open'; do
                $try 2>&1 < /dev/null | grep -c Read-only || true
            done | xargs");
        let listed = ".:\ndir\nopen\n\n.snapshots:\nfirst\n";
        assert_eq!(shown, format!("new\nnewer\n{listed}buffered\nold\nold\n1 1 1 1 1\n"));

        assert!(snapshot(tacit, "revert", "first").is_err_and(|it| it.contains("has a file open")));
        drop(open);
        snapshot(tacit, "create", "second").expect("a snapshot");
        mount.sh("[ ! -e dir/removed ]");
        eventually("a revert", || snapshot(tacit, "revert", "first").ok());
        let shown = mount
            .sh("cat dir/changed dir/removed; [ ! -e dir/added ]; cat .snapshots/second/dir/*");
        assert_eq!(shown, "old\nold\nnew\nnewer\n");
        snapshot(tacit, "delete", "second").expect("a deletion");
        mount.sh("[ ! -e .snapshots/second ]");
        assert!(snapshot(tacit, "delete", "second").is_err_and(|it| it.contains("no snapshot")));
    }
}

#[test]
fn a_directory_comes_back_whole_though_a_program_was_in_it_when_it_was_removed() {
    let site = Site::directory();
    let mount = small(&site, &[]);
    mount.sh("mkdir -p removed replaced; echo old | tee removed/file replaced/file");
    snapshot(&site.tacit, "create", "first").expect("a snapshot");
    let mut held = Vec::new();
    for look in ["cat removed/file replaced/file", "ls -l > /dev/null; cat */*"] {
        held.extend(
            ["removed", "replaced"].map(|it| File::open(mount.path().join(it)).expect("a folder")),
        );
        mount.sh("rm -r removed replaced/file; mkdir new; mv -T new replaced");
        eventually("a revert", || snapshot(&site.tacit, "revert", "first").ok());
        assert_eq!(mount.sh(look), "old\nold\n");
    }
}

#[test]
fn they_work_with_no_mount_and_go_with_a_backup_and_a_rebuild() {
    let site = Site::directory();
    let (tacit, mount) = (&site.tacit, small(&site, &["--snapshots", "2hourly,1daily"]));
    eventually("the schedule", || (names(tacit).len() >= 2).then_some(()));
    assert!(names(tacit)[0].starts_with("hourly-2") && names(tacit)[1].starts_with("daily-2"));
    mount.sh("echo old > file");
    mount.unmount();
    snapshot(tacit, "create", "alone").expect("a snapshot");
    tacit.mount(&[]).sh("echo new > file; sync file");
    let server = tacit.serve(&[]);
    snapshot(tacit, "create", "served").expect("a snapshot");
    server.stop();

    let [backups, restored] = ["backups", "restored"].map(|name| tacit.folder().join(name));
    run(tacit.command("backup").arg(&backups));
    let restore = |date| {
        tacit
            .bare("restore")
            .args([&backups, &restored])
            .args(["--backup", date, "--block-size=1024"])
            .output()
    };
    assert_eq!(restore("2001-01-01").expect("tacit").status.code(), Some(7));
    assert!(restore("2999-01-01").expect("tacit").status.success());
    let other = tacit.on_another_machine().with_store(restored.display().to_string());
    snapshot(&other, "revert", "alone").expect("a revert");
    assert_eq!(other.mount(&[]).sh("cat file .snapshots/served/file"), "old\nnew\n");
}

#[test]
fn listing_them_makes_no_tree() {
    let tacit = &Site::directory().tacit;
    run(&mut tacit.command("init"));
    assert!(names(tacit).is_empty() && snapshot(tacit, "revert", "none").is_err());
    assert_eq!(run(&mut tacit.command("export")), "");
}

#[test]
fn a_guest_takes_them_and_a_file_that_is_open_elsewhere_stops_a_revert() {
    let site = Site::directory();
    let holder = small(&site, &["--shared"]);
    let machine = site.tacit.on_another_machine();
    let guest = machine.mount(&["--shared"]);
    holder.sh("echo old > file");
    snapshot(&machine, "create", "first").expect("a snapshot");
    assert_eq!(guest.sh("echo new > file; cat .snapshots/first/file"), "old\n");
    let open = File::open(guest.path().join("file")).expect("a file");
    guest.sh("ls");
    assert!(
        snapshot(&site.tacit, "revert", "first").is_err_and(|it| it.contains("has a file open"))
    );
    drop(open);
    eventually("a revert", || snapshot(&site.tacit, "revert", "first").ok());
    assert_eq!([holder.sh("cat file"), guest.sh("cat file")], ["old\n"; 2]);
}
