//! Pages that a program changes through `mmap`, which the kernel keeps to itself for a while.

use tacit_harness::{Mounted, Process, Signal, command};

use super::small;
use crate::site::Site;

const SUM: &str = "head -c 24M /dev/zero | tr '\\0' x | sha256sum";

/// Fills a new file through a mapping, closes it, runs `then`, and lives on.
fn fill(mount: &Mounted, then: &str) -> Process {
    let script = format!(
        "import ctypes, os, signal, sys
libc, size = ctypes.CDLL(None), 24 << 20
libc.mmap.restype = ctypes.c_void_p
file = os.open('mapped', os.O_RDWR | os.O_CREAT)
os.ftruncate(file, size)
pages = ctypes.c_void_p(libc.mmap(None, ctypes.c_size_t(size), 3, 1, file, ctypes.c_long(0)))
os.close(file)
ctypes.memset(pages, ord('x'), size)
{then}
print('filled', file=sys.stderr, flush=True)
signal.pause()"
    );
    let mut program =
        Process::spawn(command("python3").args(["-c", &script]).current_dir(mount.path()));
    program.wait_for_line("filled").expect("a mapping");
    program
}

#[test]
fn a_clean_stop_stores_them() {
    let site = Site::directory();
    let mut mount = small(&site, &[]);
    let program = fill(&mount, "");
    mount.process.signal(Signal::TERM);
    assert!(mount.process.wait().success(), "{}", mount.process.log());
    drop((program, mount));
    let mount = site.tacit.mount(&[]);
    assert_eq!(mount.sh("sha256sum < mapped"), mount.sh(SUM));
}

#[test]
fn a_sparse_copy_has_them() {
    // The pages change the file's time as they arrive, which tar reports with status 1.
    let tar = "{ tar -cS mapped || test $? = 1; } | tar -xO | sha256sum";
    for copy in [tar, "cp mapped ../copy; sha256sum < ../copy"] {
        let site = Site::directory();
        let mount = small(&site, &[]);
        let _program = fill(&mount, "");
        assert_eq!(mount.sh(copy), mount.sh(SUM));
    }
}

#[test]
fn on_a_shared_store_an_fsync_after_the_unmapping_stores_them() {
    let site = Site::directory();
    let mut mount = small(&site, &["--shared"]);
    let then =
        "libc.munmap(pages, ctypes.c_size_t(size)); os.fsync(os.open('mapped', os.O_RDONLY))";
    let program = fill(&mount, then);
    mount.process.kill();
    drop((program, mount));
    let mount = site.tacit.mount(&[]);
    assert_eq!(mount.sh("sha256sum < mapped"), mount.sh(SUM));
}
