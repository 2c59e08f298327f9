//! Several mounts of one store.

use std::fs::{self, File};
use std::io::{Read, Write};

use tacit_harness::{Client, Signal, eventually};

use super::small;
use crate::site::Site;

on_each_store!(what_one_site_closes_the_next_to_open_sees);

fn what_one_site_closes_the_next_to_open_sees(site: Site) {
    let (north, elsewhere) = (small(&site, &["--shared"]), site.tacit.on_another_machine());
    let south = elsewhere.mount(&["--shared"]);
    south.sh("test ! -e note");
    for (round, (writer, reader)) in
        [(&north, &south), (&south, &north)].repeat(2).into_iter().enumerate()
    {
        let text = round.to_string().repeat([10, 9000, 9000, 3][round]);
        fs::write(writer.path().join("note"), &text).expect("a write");
        assert_eq!(reader.sh("cat note"), text);
        writer.sh(&format!("mv note note~; echo {round} > note; chmod 60{round} note"));
        assert_eq!(
            reader.sh("cat note; stat -c %a note; ls"),
            format!("{round}\n60{round}\nnote\nnote~\n")
        );
    }
    let sum = south.sh("head -c 5M /dev/urandom | tee large | sha256sum");
    assert_eq!(north.sh("sha256sum < large"), sum);

    std::thread::scope(|scope| {
        for mount in [&north, &south] {
            scope.spawn(|| mount.sh("for n in $(seq 8); do echo line >> log; : >> new$n; done"));
        }
    });
    assert_eq!(north.sh("grep -cx line log"), "16\n");

    std::thread::scope(|scope| {
        scope.spawn(|| north.sh("for n in $(seq 12); do echo $n > next; mv next note; done"));
        south.sh("for n in $(seq 12); do cat note; done");
    });

    // Each kernel alone would allow its own move.
    north.sh("mkdir a b");
    let (a, b) = (north.path().display(), south.path().display());
    north.sh(&format!(
        "exec 3< {b}/a 4< {b}; mv {a}/a {a}/b/; ! mv /dev/fd/4/b /dev/fd/3/; test -d b/a"
    ));

    let free = || north.sh("stat -f -c %a .").trim().parse::<u64>().expect("a number");
    let (before, mut open) = (free(), File::open(south.path().join("large")).expect("a file"));
    open.read_exact(&mut [0]).expect("a byte");
    north.sh("rm large");
    assert_eq!(open.read_to_end(&mut Vec::new()).expect("the rest"), (5 << 20) - 1);
    drop(open);
    eventually("its room", || (free() > before + 5000).then_some(()));
    [south, north].into_iter().for_each(tacit_harness::Mounted::unmount);
}

#[test]
fn an_append_is_neither_split_by_another_nor_reordered() {
    let site = Site::directory();
    let (north, elsewhere) = (small(&site, &["--shared"]), site.tacit.on_another_machine());
    let south = elsewhere.mount(&["--shared"]);
    std::thread::scope(|scope| {
        for (mount, letter) in [(&north, 'n'), (&south, 's')] {
            let line = letter.to_string().repeat(999);
            let script = format!("for n in $(seq 300); do echo {line}; sleep 0.002; done >> log");
            scope.spawn(move || mount.sh(&script));
        }
    });
    assert_eq!(north.sh("grep -cxE 'n{999}|s{999}' log"), "600\n");
    south.sh("head -c 16M /dev/urandom > ../large
        dd if=../large of=large bs=16M oflag=direct,append conv=notrunc
        cmp large ../large");
}

#[test]
fn a_mount_outlives_its_holder_and_is_told_what_was_not_synced() {
    let site = Site::directory();
    let mut holder =
        site.tacit.serve(&["--shared", "--create", "--capacity=16MiB", "--block-size=4KiB"]);
    let machines = [(); 2].map(|()| site.tacit.on_another_machine());
    let mount = machines[0].mount(&["--shared"]);
    mount.sh("echo closed > kept");
    let [mut unsynced, mut synced, mut deleted] = ["unsynced", "synced", "deleted"]
        .map(|name| File::create(mount.path().join(name)).expect("a file"));
    synced.write_all(b"one").and_then(|()| synced.sync_all()).expect("a sync");
    unsynced.write_all(b"one").expect("a write");
    mount.sh("rm deleted");

    holder.signal(Signal::STOP);
    unsynced.write_all(b"lost").expect("a buffered write");
    // The child closes its copy of each descriptor, which must not use the error up.
    assert_eq!(mount.sh("cat kept; echo other > newer"), "closed\n");
    holder.kill();
    assert_eq!(unsynced.sync_all().err().and_then(|error| error.raw_os_error()), Some(5));
    synced.write_all(b" two").and_then(|()| synced.sync_all()).expect("a sync");
    assert!(deleted.write_all(b"stray").and_then(|()| deleted.sync_all()).is_err());
    assert_eq!(mount.sh("cat newer synced"), "other\none two");

    let server = machines[1].serve(&["--shared"]);
    assert_eq!(Client::connect(server.port()).call(&["INCR", "count"]), b":1\r\n");
    drop((unsynced, synced, deleted));
    mount.unmount();
}
