//! `tacit import` of a folder.

use std::path::PathBuf;

use tacit_harness::{Process, Relay, command, eventually, run};

use crate::site::Site;

/// Prints all that an import keeps. Reading a link changes its access time, so those are left out.
const SHOW: &str = r#"
    find . -printf '%p %y %m %U %G %n %T@ %l\n' | sort
    find . -type f -print0 | sort -z | xargs -0 sha256sum
    find . ! -type l -print0 | sort -z | xargs -0 getfattr -dm -
    stat -c '%t %T' device; [ $(du -k sparse | cut -f1) -lt 100 ]"#;

/// A tree with one of everything, and a file of so many MiB. Returns what [`SHOW`] prints of it too.
fn tree(site: &Site, mebibytes: u32) -> (PathBuf, String) {
    let path = site.tacit.folder().join("tree");
    let script = format!(
        r#"mkdir -p "$0/dir/empty"; cd "$0"; head -c {mebibytes}M /dev/urandom > large
        for n in {{1..200}}; do head -c $((n * 37)) /dev/urandom > dir/$n; done
        ln dir/1 hard; ln -s dir/2 soft; ln -s nowhere dangling; mkfifo pipe; mknod device c 300 300
        truncate -s 1G sparse; echo middle | dd of=sparse bs=1M seek=5 conv=notrunc status=none; truncate -s 9M sparse
        touch $'caf\xe9 "x"'; chown 1234:4321 dir/3; chmod 4711 dir/3; touch -d 1960-01-01 dir/4
        setfattr -n user.a -v value dir/5; setfacl -m u:1234:r,d:g:99:rx dir
        ({SHOW}) | cat -v"#
    );
    let shown = run(command("bash").args(["-euc", &script]).arg(&path));
    (path, shown)
}

fn assert_imported(site: &Site, shown: &str) {
    run(&mut site.tacit.command("check"));
    assert_eq!(site.tacit.mount(&[]).sh(&format!("({SHOW}) | cat -v")), shown);
}

#[test]
fn a_tree_comes_whole_into_a_new_store_or_an_empty_one_and_never_over_files() {
    for is_new in [true, false] {
        let site = Site::directory();
        let (path, shown) = tree(&site, 2);
        if !is_new {
            run(&mut site.tacit.command("init"));
        }
        run(site.tacit.command("import").arg(&path).arg("--create"));
        let again = site.tacit.command("import").arg(&path).output().expect("tacit");
        assert!(String::from_utf8_lossy(&again.stderr).contains("has files already"));
        assert_imported(&site, &shown);
    }
}

/// Kills an import once it has moved so many bytes.
fn interrupt(site: &Site, (relay, bytes): (&Relay, u64), path: &PathBuf) {
    relay.cap_uplink(20 << 20);
    let (before, mut import) =
        (relay.bytes(), Process::spawn(site.tacit.command("import").arg(path).arg("--create")));
    eventually("the upload", || (relay.bytes() - before > bytes).then_some(()));
    import.kill();
    relay.cap_uplink(10 << 30);
}

#[test]
fn into_a_new_store_it_sends_each_object_once_though_it_is_killed() {
    let (site, relay) = Site::daemon();
    let (path, shown) = tree(&site, 20);
    interrupt(&site, (&relay, 50 << 20), &path);
    let before = relay.bytes();
    run(site.tacit.command("import").arg(&path).arg("--create"));
    let du = run(command("du").args(["-sb", "daemon"]).current_dir(site.tacit.folder()));
    let stored: u64 = du.split('\t').next().and_then(|it| it.parse().ok()).expect("a size");
    let second = relay.bytes() - before;
    assert!(second < stored - (15 << 20), "{second} of {stored}");
    // That counts both tries and both directions, so nothing much was read back either.
    assert!(5 * relay.bytes() < 6 * stored, "{} for {stored}", relay.bytes());
    assert_imported(&site, &shown);
}

#[test]
fn a_folder_that_has_changed_since_an_interruption_shares_no_object_with_the_first_try() {
    let (site, relay) = Site::daemon();
    let (path, _) = tree(&site, 2);
    interrupt(&site, (&relay, 50 << 20), &path);
    let first = site.objects.list("bucket").expect("a listing");
    let edit = format!("printf x | dd of=large conv=notrunc status=none; ({SHOW}) | cat -v");
    let shown = run(command("bash").args(["-euc", &edit]).current_dir(&path));
    run(site.tacit.command("import").arg(&path).arg("--create"));
    assert!(
        !first.is_empty()
            && site.objects.list("bucket").expect("a listing").iter().all(|it| !first.contains(it))
    );
    assert_imported(&site, &shown);
}

#[test]
fn slow_into_a_store_that_exists_it_goes_on_after_a_kill_and_shows_nothing_before() {
    let (mut site, relay) = Site::daemon();
    site.tacit = site.tacit.with_variables([("TACIT_CACHE_SIZE", "0")]);
    let (path, shown) = tree(&site, 40);
    run(site.tacit.command("init").args(["--capacity=64MiB", "--block-size=4096"]));
    interrupt(&site, (&relay, 120 << 20), &path);
    assert_eq!(run(&mut site.tacit.command("export")), "");
    let again = site.tacit.command("import").arg(&path).output().expect("tacit");
    let said = String::from_utf8_lossy(&again.stderr);
    assert!(
        again.status.success() && said.contains("Going on") && !said.contains("starts again"),
        "{said}"
    );
    assert_imported(&site, &shown);
}
