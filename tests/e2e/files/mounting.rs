//! Starting and stopping a mount.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use tacit_harness::{Mounted, Signal, command, run};

use super::small;
use crate::site::Site;

#[test]
fn sigterm_unmounts_a_busy_mount_and_stores_what_was_buffered() {
    let site = Site::directory();
    let mut mount = small(&site, &[]);
    let mut file = File::create(mount.path().join("open")).expect("a file");
    file.write_all(b"never synced").expect("a write");
    mount.process.signal(Signal::TERM);
    assert!(mount.process.wait().success(), "{}", mount.process.log());
    assert_eq!(mount.sh("ls -A"), "");
    drop((file, mount));

    let mount = site.tacit.mount(&["-o", "ro,noexec", "-o", "fsname=records"]);
    assert_eq!(mount.sh("cat open; findmnt -no SOURCE ."), "never syncedrecords\n");
    let refusal = fs::write(mount.path().join("open"), "x").expect_err("a read-only mount");
    assert_eq!(refusal.kind(), ErrorKind::ReadOnlyFilesystem);
}

#[test]
fn a_mount_neither_covers_another_nor_unmounts_it() {
    let (site, other) = (Site::directory(), Site::directory());
    let mut first = small(&site, &[]);
    let mut again = other.tacit.command("mount");
    let refusal = again.arg(first.path()).arg("--create").output().expect("a run");
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("something is mounted there"));

    let _keeps_it_alive = File::create(first.path().join("open")).expect("a file");
    run(command("fusermount3").arg("-uz").arg(first.path()));
    let second = Mounted::start(&mut again, first.path(), "Mounted on ");
    first.process.signal(Signal::TERM);
    assert!(first.process.wait().success(), "{}", first.process.log());
    second.sh("mountpoint .");
}

#[test]
fn a_hang_up_is_a_clean_stop_except_under_nohup() {
    let site = Site::directory();
    let mut mount = small(&site, &[]);
    let (path, mut file) =
        (mount.path().to_owned(), File::create(mount.path().join("open")).expect("a file"));
    file.write_all(b"never synced").expect("a write");
    mount.process.signal(Signal::HUP);
    assert!(mount.process.wait().success(), "{}", mount.process.log());
    drop((file, mount));

    let mut nohup = command("nohup");
    nohup.args([env!("CARGO_BIN_EXE_tacit"), "mount", site.tacit.store()]).arg(&path);
    let mut mount =
        Mounted::start(nohup.env("TACIT_HOME", site.tacit.home()), &path, "Mounted on ");
    mount.process.signal(Signal::HUP);
    assert_eq!(mount.sh("cat open"), "never synced");
    mount.process.signal(Signal::USR1);
    assert!(mount.process.wait_for_line("super blocks: ").is_some());
    mount.sh("touch still-mounted; mountpoint .");
}

#[test]
fn a_directory_or_an_option_that_cannot_work_makes_no_store() {
    let site = Site::directory();
    let (folder, store) = (site.tacit.folder(), Path::new(site.tacit.store()));
    for path in [&folder.join("empty"), &folder.join("cache"), store, site.tacit.home()] {
        fs::create_dir_all(path).expect("a folder");
    }
    for (path, option, cause) in [
        (&*folder.join("absent"), "rw", "No such file"),
        (folder, "rw", "not empty"),
        (store, "rw", "the store is there"),
        (site.tacit.home(), "rw", "TACIT_HOME is there"),
        (&folder.join("cache"), "rw", "the cache folder is there"),
        (&folder.join("empty"), "allow_others", "no mount option \"allow_others\""),
    ] {
        let output =
            site.tacit.command("mount").arg(path).args(["--create", "-o", option]).output();
        let printed = String::from_utf8(output.expect("a run").stderr).expect("text");
        assert!(printed.contains(cause), "{cause:?} is not in {printed}");
        assert_eq!(fs::read_dir(store).expect("a folder").count(), 0);
    }
}

#[test]
fn an_ordinary_user_mounts_through_fusermount() {
    let site = Site::directory();
    let folder = site.tacit.folder();
    // If this process wrote it, another test's child could still have it open, and it would not run.
    run(command("cp").arg(env!("CARGO_BIN_EXE_tacit")).arg(folder.join("tacit")));
    fs::create_dir(folder.join("mount")).expect("a folder");
    run(command("chown").args(["-R", "65534:65534"]).arg(folder));
    // In a namespace of its own, /dev/fuse is open to all, as it is on most machines.
    let script = r#"
        mkdir dev && mount -t tmpfs tmpfs dev && mknod -m 666 dev/fuse c 10 229
        mount --bind dev/fuse /dev/fuse
        exec setpriv --reuid 65534 --regid 65534 --clear-groups bash -euc '
            TACIT_HOME=keys ./tacit mount store mount --create --capacity 16MiB & server=$!
            until mountpoint -q mount; do kill -0 $server; sleep 0.05; done
            echo text > mount/file && echo "Wrote $(stat -c %u mount/file) $(cat mount/file)"
            kill $server && wait $server && ! mountpoint -q mount'"#;
    let mut user = command("unshare");
    user.args(["--mount", "bash", "-euc", script]).current_dir(folder);
    let mut mounted = Mounted::start(&mut user, &folder.join("mount"), "Wrote 65534 text");
    assert!(mounted.process.wait().success(), "{}", mounted.process.log());
}

#[test]
fn with_allow_root_another_user_sees_no_name_that_is_cached() {
    for (option, sees) in [("allow_other", "6\n6\n"), ("allow_root", "refused\nrefused\n")] {
        let site = Site::directory();
        let mount = small(&site, &["-o", option]);
        let script = "mkdir folder; echo chart > folder/name; stat folder/name > /dev/null
            look() { setpriv --reuid 65534 --regid 65534 --clear-groups stat -c %s $1 || echo refused; }
            look folder/name; cd folder; look name; cat name";
        assert_eq!(mount.sh(script), format!("{sees}chart\n"));
    }
}
