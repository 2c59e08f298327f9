//! The usual test suites of a file system.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::small;
use crate::site::Site;

/// The two accounts exist on every Debian.
const PJDFSTEST: &str = r#"
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}
[settings]
# Several ticks of the clock that ext4 takes its times from.
naptime = 0.04
[dummy_auth]
entries = [["nobody", "nogroup"], ["daemon", "daemon"]]
"#;

const FSX: &str = "
flen = 400000
[weights]
close_open = 1
invalidate = 2
fsync = 1
fdatasync = 1
punch_hole = 2
posix_fallocate = 1
sendfile = 1
copy_file_range = 1
";

#[test]
fn pjdfstest_by_default() {
    pjdfstest("suid,dev,allow_other");
}

#[test]
fn pjdfstest_with_writeback() {
    pjdfstest("suid,dev,allow_other,writeback");
}

fn pjdfstest(options: &str) {
    let site = Site::directory();
    let folder = site.tacit.folder();
    fs::set_permissions(folder, Permissions::from_mode(0o755)).expect("a folder");
    fs::write(folder.join("pjdfstest.toml"), PJDFSTEST).expect("a file");
    let mount = small(&site, &["--block-size", "4096", "-o", options]);
    // The same run on ext4 says which cases can pass here.
    let passed = mount.sh(r#"
        passed() { pjdfstest -c ../pjdfstest.toml -p "$1" > ../log || { cat ../log >&2; false; }; awk '$NF == "ok" { print $1 }' ../log | sort; }
        mkdir ../ext4 && truncate -s 256M ../image && mkfs.ext4 -q ../image && mount -o loop ../image ../ext4
        trap 'umount ../ext4' EXIT
        passed "$(realpath ../ext4)" > ../ext4.ok
        passed "$PWD" > ../tacit.ok
        comm -23 ../ext4.ok ../tacit.ok; wc -l < ../tacit.ok"#);
    let (missing, count) = passed.trim_end().rsplit_once('\n').unwrap_or(("", passed.trim_end()));
    // It is skipped, because the C library knows no limit on links for any FUSE file system.
    assert_eq!(missing, "link::link_count_max");
    assert!(count.parse::<u32>().is_ok_and(|count| count >= 340), "{count}");
    println!("{count} cases passed");
}

#[test]
fn fsx() {
    for (seed, block_size, options) in
        [(1, "16384", "rw"), (2, "192", "rw"), (3, "4096", "writeback"), (4, "192", "writeback")]
    {
        let site = Site::directory();
        fs::write(site.tacit.folder().join("fsx.toml"), FSX).expect("a file");
        let mount = site.tacit.mount(&[
            "--create",
            "--capacity",
            "8MiB",
            "--block-size",
            block_size,
            "-o",
            options,
        ]);
        let sum = mount
            .sh(&format!("fsx -f ../fsx.toml -P .. -N 2000 -S {seed} file >&2; sha256sum file"));
        mount.unmount();
        assert_eq!(site.tacit.mount(&[]).sh("sha256sum file"), sum);
    }
}
