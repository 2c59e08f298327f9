//! Locks between the mounts of one store.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::FileExt;

use tacit_harness::{Mounted, Signal, Tacit, command, eventually, run};

use super::small;
use crate::site::Site;

/// The holder, its guest, and the guest's machine.
fn two_mounts(site: &Site) -> (Mounted, Mounted, Tacit) {
    let (north, elsewhere) = (small(site, &["--shared"]), site.tacit.on_another_machine());
    (north, elsewhere.mount(&["--shared"]), elsewhere)
}

fn open(mount: &Mounted, name: &str) -> File {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options.open(mount.path().join(name)).expect("a file")
}

fn is_locked(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

#[test]
fn sqlite_writers_on_two_machines_lose_no_row_with_any_journal() {
    let site = Site::directory();
    let (north, south, _machine) = two_mounts(&site);
    for mode in ["delete", "persist", "wal"] {
        let sqlite = format!(
            "sqlite3 -bail -cmd '.timeout 60000' -cmd 'pragma journal_mode={mode}' {mode}.db"
        );
        north.sh(&format!("{sqlite} 'create table t(n, b); create index i on t(n)'"));
        // Each process keeps its files open over several transactions.
        let insert =
            "insert into t select value, randomblob(900) from generate_series(1, 10);".repeat(2);
        // After 10 s of waiting for the other machine, one with a write-ahead log gives up at the start.
        let script = format!(
            "for n in 1 2; do until out=$({sqlite} '{insert}' 2>&1); do
                echo \"$out\" >&2; [[ $out == *'locking protocol'* ]]
            done; done"
        );
        std::thread::scope(|scope| {
            for mount in [&north, &south] {
                scope.spawn(|| mount.sh(&script));
            }
        });
        for mount in [&north, &south] {
            let found =
                mount.sh(&format!("{sqlite} 'pragma integrity_check; select count(*) from t'"));
            assert_eq!(found, format!("{mode}\nok\n80\n"));
        }
    }
    [south, north].into_iter().for_each(Mounted::unmount);
}

#[test]
fn a_lock_shows_what_the_last_owner_wrote_to_any_open_file() {
    let site = Site::directory();
    let (north, south, _machine) = two_mounts(&site);
    north.sh("head -c 8 /dev/zero > count");
    std::thread::scope(|scope| {
        for mount in [&north, &south] {
            scope.spawn(|| {
                let (guard, count, mut bytes) =
                    (open(mount, "guard"), open(mount, "count"), [0; 8]);
                for _ in 0..20 {
                    guard.lock().expect("the lock");
                    count.read_exact_at(&mut bytes, 0).expect("a read");
                    count
                        .write_all_at(&(u64::from_le_bytes(bytes) + 1).to_le_bytes(), 0)
                        .expect("a write");
                    guard.unlock().expect("no lock");
                }
            });
        }
    });
    assert_eq!(fs::read(south.path().join("count")).expect("a read"), 40u64.to_le_bytes());
}

#[test]
fn record_locks_guard_a_mapping_and_end_with_any_descriptor() {
    let site = Site::directory();
    let (north, south, _machine) = two_mounts(&site);
    let program = r#"
import fcntl, mmap, os, struct, sys
def is_free(fd, start):
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, start)
    except BlockingIOError:
        return False
    fcntl.lockf(fd, fcntl.LOCK_UN, 1, start)
    return True
here, there = (os.open(path, os.O_RDWR) for path in ("file", sys.argv[1]))
maps = [mmap.mmap(fd, 1) for fd in (here, there)]
for fd, page in [*zip((here, there), maps)] * 3:
    fcntl.lockf(fd, fcntl.LOCK_EX)
    page[0] += 1
    fcntl.lockf(fd, fcntl.LOCK_UN)
fcntl.lockf(here, fcntl.LOCK_SH, 5, 10)
print(maps[0][0], is_free(there, 14), is_free(there, 15))
asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
kind, _, start, length, _ = struct.unpack("hhqqi4x", fcntl.fcntl(there, fcntl.F_GETLK, asked))
print(kind == fcntl.F_RDLCK, start, length)
os.close(os.open("file", os.O_RDONLY))
print(is_free(there, 14))
own = os.open("file", os.O_RDWR)
fcntl.fcntl(own, fcntl.F_OFD_SETLK, asked)
os.close(os.dup(own))
print(is_free(here, 0))
os.close(own)
print(is_free(here, 0))
"#;
    let there = south.path().join("file");
    let printed = north
        .sh(&format!("head -c 1 /dev/zero > file; python3 -c '{program}' {}", there.display()));
    assert_eq!(printed, "6 False True\nTrue 10 5\nTrue\nFalse\nTrue\n");
}

#[test]
fn a_signal_ends_the_wait_for_a_lock_and_a_close_ends_the_lock() {
    let site = Site::directory();
    let (north, south, _machine) = two_mounts(&site);
    let held = open(&north, "guard");
    held.lock().expect("the lock");
    let statuses =
        "flock -w 0.5 guard true || echo $?; timeout -s KILL 0.5 flock guard true || echo $?";
    assert_eq!(south.sh(statuses), "1\n137\n");
    drop(held);
    south.sh("flock guard true; for n in $(seq 10); do flock -n guard true; done");
}

#[test]
fn a_lock_outlasts_its_holder_and_a_dead_machines_lock_is_released() {
    let site = Site::directory();
    let (mut north, south, _machine) = two_mounts(&site);
    let third = site.tacit.on_another_machine();
    let east = third.mount(&["--shared"]);
    let (mut kept, dead) = (open(&south, "kept"), open(&north, "dead"));
    kept.lock().and(dead.lock()).expect("the locks");
    north.process.kill();
    eventually("a new holder", || fs::read_dir(east.path()).ok()?.next()?.ok());
    assert!(is_locked(&open(&east, "kept")));
    assert!(!is_locked(&open(&east, "dead")));
    kept.write_all(b"still mine").and_then(|()| kept.unlock()).expect("a write");
    assert_eq!(east.sh("flock -n kept cat kept"), "still mine");
}

/// It tries two changes when its machine wakes, and again once that knows what has happened.
const SLEEPER: &str = r#"
import fcntl, os, time
guard, data = open("guard", "w"), os.open("data", os.O_WRONLY | os.O_CREAT)
folder = os.path.dirname(os.getcwd())
fcntl.flock(guard, fcntl.LOCK_EX)
open(folder + "/locked", "w").close()
for note in ("/woken", "/told"):
    while os.path.exists(folder + "/locked") and not os.path.exists(folder + note):
        time.sleep(0.05)
    for change in (lambda: os.write(data, b"stale") and os.fsync(data), lambda: os.unlink("data")):
        try:
            change()
        except OSError as error:
            print(error.errno)
"#;

#[test]
fn a_machine_that_wakes_without_its_lock_writes_nothing() {
    let site = Site::directory();
    let (mut north, south, _machine) = two_mounts(&site);
    // It is a process of its own, since any child of this one would wait to close a stopped mount's files.
    let (folder, mut python) = (site.tacit.folder(), command("python3"));
    python.args(["-c", SLEEPER]).current_dir(north.path());
    let sleeper = std::thread::spawn(move || run(&mut python));
    eventually("the lock", || folder.join("locked").exists().then_some(()));
    north.process.signal(Signal::STOP);
    eventually("a new holder", || fs::read_dir(south.path()).ok()?.next()?.ok());
    south.sh("flock guard sh -c 'echo newer > data'");

    fs::write(folder.join("woken"), "").expect("a note");
    north.process.signal(Signal::CONT);
    north.process.wait_for_line("has lost its locks").expect("a message");
    fs::write(folder.join("told"), "").expect("a note");
    assert_eq!(sleeper.join().expect("the program"), "5\n".repeat(4));
    assert_eq!(north.sh("flock guard sh -c 'echo again >> data'; cat data"), "newer\nagain\n");
}
