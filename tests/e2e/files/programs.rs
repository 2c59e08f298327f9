//! Everyday programs. Each is checked again after a new mount, so that no cache can hide a fault.

use std::fs::{self, File, TryLockError};

use tacit_harness::{Signal, eventually, run};

use super::small;
use crate::site::Site;

on_each_store!(a_tree_comes_back_as_it_was_copied);

/// All that can be told of each file under the current directory.
const DESCRIBE: &str = "find . -mindepth 1 | sort | while read -r f; do
    stat -c '%N %F %a %u %g %h %y %t:%T' \"$f\"; getfattr -hd \"$f\"
    if [[ -f $f ]]; then sha256sum \"$f\"; fi
done";

fn a_tree_comes_back_as_it_was_copied(site: Site) {
    let mount = small(&site, &[]);
    let original = mount.sh(&format!(
        "mkdir ../tree && cd ../tree && mkdir -p a/b 'with space'
        head -c 3000000 /dev/urandom > a/large && ln a/large hard && : > empty
        echo x > $(printf 'n%.0s' {{1..255}}) && ln -s ../nowhere a/soft
        mkfifo pipe && mknod device c 1 3 && truncate -s 5M sparse && echo end >> sparse
        setfattr -n user.note -v text a/large && setfattr -n user.empty a/b
        chown 12:34 empty && chmod 2750 a/b && touch -d '1955-03-04 05:06:07.123456789' a
        cp -a . ../mount && {DESCRIBE}"
    ));
    mount.unmount();
    let mount = site.tacit.mount(&[]);
    assert_eq!(mount.sh(DESCRIBE), original);
    assert_eq!(mount.sh("du -k sparse"), "4\tsparse\n");

    let (copy, exported) = (Site::directory(), site.tacit.folder().join("all.jsonl"));
    run(site.tacit.command("export").arg("--output").arg(&exported));
    run(copy.tacit.command("import").arg(&exported).args(["--create", "--block-size=1KiB"]));
    let imported = copy.tacit.mount(&[]);
    assert_eq!(imported.sh(DESCRIBE), original);
    assert_eq!(imported.sh("du -k sparse"), "4\tsparse\n");
    for mount in [mount, imported] {
        assert_eq!(mount.sh("find . -mindepth 1 -delete && ls -A"), "");
    }
}

#[test]
fn sqlite_with_either_journal_and_writers_that_compete() {
    let site = Site::directory();
    let mount = small(&site, &[]);
    for mode in ["delete", "wal"] {
        mount.sh(&format!(
            "sqlite3 {mode}.db 'pragma journal_mode={mode}; create table t(n, b); create index i on t(n)'
            write() {{ for n in {{1..15}}; do
                sqlite3 -cmd '.timeout 60000' {mode}.db 'insert into t select value, randomblob(900) from generate_series(1, 40)'
            done; }}
            write & first=$!; write; wait $first
            sqlite3 {mode}.db 'delete from t where n > 30; vacuum'"
        ));
    }
    mount.unmount();
    let mount = site.tacit.mount(&[]);
    for mode in ["delete", "wal"] {
        let query = "pragma journal_mode; pragma integrity_check; select count(*) from t";
        assert_eq!(mount.sh(&format!("sqlite3 {mode}.db '{query}'")), format!("{mode}\nok\n900\n"));
    }
}

#[test]
fn git_commits_collects_and_checks() {
    let site = Site::directory();
    let mount = small(&site, &[]);
    let head = mount.sh(concat!(
        "git init -q . && git config user.name test && git config user.email test@example.com
        cp -r '",
        env!("CARGO_MANIFEST_DIR"),
        "/crates/db' . && git add . && git commit -qm first
        git mv db/src moved && echo more >> moved/lib.rs && git commit -qam second
        git gc -q --aggressive --prune=now && git rev-parse HEAD"
    ));
    mount.unmount();
    let check = "git fsck --full --strict && git status --porcelain && git rev-parse HEAD";
    assert_eq!(site.tacit.mount(&[]).sh(check), head);
}

#[test]
fn an_open_file_outlives_its_name_and_keeps_its_lock() {
    let site = Site::directory();
    let mount = small(&site, &[]);
    assert_eq!(
        mount.sh("exec 3>f 4<f; echo -n one >&3; rm f; echo two >&3; ls; cat <&4"),
        "onetwo\n"
    );
    let open = || File::create(mount.path().join("locked")).expect("a file");
    let held = open();
    held.lock().expect("a lock");
    assert!(matches!(open().try_lock(), Err(TryLockError::WouldBlock)));
    drop(held);
    // A child that another test is starting may have the file open for a moment longer.
    eventually("the lock to end", || open().try_lock().ok());
}

#[test]
fn a_large_directory_is_listed_whole_while_it_is_emptied() {
    let site = Site::directory();
    let mount = site.tacit.mount(&["--create", "--capacity", "16MiB", "--block-size", "512"]);
    mount.sh("seq 4200 | xargs -P 8 -n 600 touch");
    let names = fs::read_dir(mount.path()).expect("a listing");
    let removed =
        names.map(|entry| fs::remove_file(entry.expect("a name").path()).expect("a file"));
    assert_eq!((removed.count(), mount.sh("ls -A")), (4200, String::new()));
}

#[test]
fn the_audit_passes_on_the_trace_of_a_mount_that_prefetches() {
    let fixed = ["--pace", "fixed", "--rate", "4000", "--interval", "10ms"];
    for pace in
        [&["--prefetch"][..], &["--prefetch", "-o", "writeback"], &["--pace=on-demand"], &fixed]
    {
        let site = Site::directory();
        let trace = site.tacit.folder().join("trace").display().to_string();
        let sizes = ["--create", "--capacity", "16MiB", "--block-size", "4096", "--trace", &trace];
        let mut mount = site.tacit.mount(&[&sizes, pace].concat());
        // A prefetch takes only padding, and a read of four blocks leaves the narrowest batch none.
        mount.sh("head -c 2M /dev/urandom > large; sync large
            for n in {1..3}; do dd if=large of=copy iflag=direct bs=4k status=none; done
            for n in {1..20}; do echo $n >> hot; done
            cmp large copy && rm large");
        mount.process.signal(Signal::TERM);
        assert!(mount.process.wait().success());
        let log = mount.process.log();
        assert!(log.contains("super blocks: ") && !log.contains(" 0 hits"), "{log}");
        site.audit_all_but_timing(&trace);
    }
}
