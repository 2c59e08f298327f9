//! What programs expect of a Linux file system, beyond POSIX: each as on the disk that the test runs on.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use tacit_harness::{Mounted, command, eventually, run};

use super::small;
use crate::site::Site;

fn in_both_modes(test: impl Fn(&Site, Mounted)) {
    for options in ["allow_other,dev", "allow_other,dev,writeback"] {
        let site = Site::directory();
        fs::set_permissions(site.tacit.folder(), Permissions::from_mode(0o755)).expect("a folder");
        test(&site, small(&site, &["-o", options]));
    }
}

#[test]
fn access_control_lists_are_kept_inherited_and_enforced_as_on_ext4() {
    let script = r#"umask 022
        as() { setpriv --reuid "$1" --regid 4242 --clear-groups "${@:2}" 2> /dev/null || echo refused; }
        echo secret > private; chmod 600 private; chgrp 4242 private; setfacl -m u:1234:r private
        cp -a private copy; as 1234 cat copy; as 1235 cat copy
        chmod 600 private; as 1234 cat private
        mkdir team; setfacl -m d:u:1234:rwx,d:o::- team; mkdir team/inner; echo x > team/inner/file; ln -s x team/link
        as 1234 sh -c 'echo y >> team/inner/file'; as 1235 cat team/inner/file
        touch plain; setfacl -m u:1234:r plain; setfacl -b plain; getfattr -m - plain
        (umask 077; touch masked team/unmasked)
        touch setgid; chown 1234:0 setgid; chmod 2755 setgid; as 1234 setfacl -m u:1235:rx setgid"#;
    let show = "find . -mindepth 1 ! -type l | sort | xargs getfacl -n";
    in_both_modes(|site, mount| {
        let plain = mount.sh(&format!("mkdir ../plain; cd ../plain\n{script}\n{show}"));
        assert!(plain.starts_with("secret\nrefused\nrefused\nrefused\n#"), "{plain}");
        assert_eq!(mount.sh(&format!("{script}\n{show}")), plain);
        mount.unmount();
        assert!(plain.ends_with(&site.tacit.mount(&[]).sh(show)));
    });
}

#[test]
fn fallocate_sets_room_aside_zeroes_and_punches() {
    let script = "head -c 20000 /dev/zero | tr '\\0' x > file
        for mode in '-o 30000 -l 10000' '-n -o 50000 -l 5000' '-z -o 100 -l 9000' '-z -o 39000 -l 3000' '-p -o 15000 -l 2000'; do
            fallocate $mode file; stat -c %s file; sha256sum file
        done
        fallocate -l 1M whole; du -k whole; ! fallocate -l 100P huge 2> /dev/null";
    in_both_modes(|_, mount| {
        assert_eq!(mount.sh(script), mount.sh(&format!("mkdir ../plain; cd ../plain\n{script}")));
    });
}

#[test]
fn a_temporary_file_has_no_name_until_it_is_linked() {
    in_both_modes(|site, mount| {
        mount.sh(r#"python3 -c '
import os
kept, dropped = (os.open(".", os.O_TMPFILE | os.O_RDWR, 0o640) for _ in range(2))
os.write(kept, b"kept"), os.write(dropped, b"dropped")
assert os.listdir() == [] and os.fstat(kept).st_nlink == 0
os.link(f"/proc/self/fd/{kept}", "file", src_dir_fd=kept, follow_symlinks=True)'"#);
        mount.unmount();
        assert_eq!(
            site.tacit.mount(&[]).sh("ls -A; stat -c '%a %h' file; cat file"),
            "file\n640 1\nkept"
        );
    });
}

#[test]
fn it_can_be_the_upper_folder_of_an_overlay() {
    in_both_modes(|_, mount| {
        let shown = mount.sh("mkdir -p upper work ../merged ../lower/dir; cd ..
            for name in changed moved removed dir/inner; do echo old > lower/$name; done
            overlay() { mount -t overlay none -o lowerdir=lower,upperdir=mount/upper,workdir=mount/work merged; }
            overlay; trap 'umount merged' EXIT
            echo new >> merged/changed; mv merged/moved merged/here; rm -r merged/removed merged/dir; mkdir merged/dir
            umount merged; overlay; find merged -mindepth 1 | sort; cat merged/changed");
        assert_eq!(shown, "merged/changed\nmerged/dir\nmerged/here\nold\nnew\n");
    });
}

#[test]
fn a_listing_never_brings_back_a_name_that_was_removed_while_it_was_read() {
    in_both_modes(|site, mount| {
        mount.sh("touch {1000..1250}");
        mount.unmount();
        let mount = site.tacit.mount(&[]);
        let mut listing = fs::read_dir(mount.path()).expect("a listing");
        listing.next();
        (1200..1250)
            .for_each(|it| fs::remove_file(mount.path().join(it.to_string())).expect("a file"));
        assert!(listing.count() >= 200);
        assert_eq!(
            mount.sh("for n in {1000..1250}; do [ ! -e $n ] || echo; done | wc -l; cat 1250"),
            "201\n"
        );
    });
}

#[test]
fn the_helpers_for_fstab_mount_in_the_background_report_a_failure_and_store_all_before_unmounting()
{
    let site = Site::directory();
    let (folder, store) = (site.tacit.folder(), site.tacit.store());
    let (helper, point) = (folder.join("mount.fuse.tacit"), folder.join("point"));
    symlink(env!("CARGO_BIN_EXE_tacit"), &helper).and(fs::create_dir(&point)).expect("a folder");
    let unmounter = folder.join("umount.fuse.tacit");
    symlink(env!("CARGO_BIN_EXE_tacit"), &unmounter).expect("a link");
    let mount = |more: &str| {
        let (home, cache) = (site.tacit.home().display(), folder.join("cache"));
        let options = format!(
            "rw,_netdev,nofail,x-systemd.automount,home={home},cache={}{more}",
            cache.display()
        );
        let mut mount = command(&helper);
        mount
            .arg(store)
            .arg(&point)
            .args(["-n", "-o", &options, "-t", "fuse.tacit"])
            .output()
            .expect("the helper")
    };
    let failed = mount("");
    assert!(
        failed.status.code() == Some(32) && failed.stderr.starts_with(b"error: "),
        "{failed:?}"
    );
    let unmount = || {
        eventually("the unmount", || {
            command(&unmounter).arg(&point).status().ok().filter(|it| it.success())
        })
    };
    let mounted = mount(",create,capacity=8MiB,writeback,snapshots=2hourly,1daily");
    assert!(mounted.status.success(), "{mounted:?}");
    let source = run(command("findmnt").args(["-no", "SOURCE,FSTYPE"]).arg(&point));
    let written = fs::write(point.join("file"), "kept");
    unmount();
    let exported = run(&mut site.tacit.command("export"));
    assert!(written.is_ok() && source == format!("{store} fuse.tacit\n"), "{source}");
    assert!(exported.contains("a2VwdA=="));
    assert!(mount("").status.success());
    let read = fs::read_to_string(point.join("file"));
    unmount();
    assert_eq!(read.expect("a file"), "kept");
    eventually("the server to end", || {
        site.tacit.command("snapshot create").output().ok().filter(|it| it.status.success())
    });
}
