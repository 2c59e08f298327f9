//! `export` and `import` of files and the disk.

use tacit_db::{Bytes, Db, Home, Location, Vault};
use tacit_files::{Changes, FileSystem, NewFile, ROOT, SetXattr, Time, Volume};

use super::*;

const TIMES: &str = r#""accessed_ns":"1","modified_ns":"-2","changed_ns":"3""#;

/// An export that has one of each kind of line.
fn sample_export() -> String {
    let lines = r#"{"key":"a","value":"record"}
{"file":"/","type":"directory","mode":"0755","uid":0,"gid":0,TIMES,"names":4}
{"file":"/a","type":"directory","mode":"2750","uid":12,"gid":34,TIMES,"names":1}
{"file":"/a/hurt","type":"regular","mode":"0600","uid":1,"gid":2,TIMES,"size":9000000,"stored":4,"lost":[[1048576,2097152]],"xattrs":[["user.a",""],["user.b",{"base64":"/w=="}]]}
{"file":"/a/hurt","offset":0,"data_base64":"b25l"}
{"file":"/a/hurt","offset":3145728,"data_base64":"Mg=="}
{"file":"/hard","link_to":"/a/hurt"}
{"file":"/null","type":"character_device","mode":"0666","uid":0,"gid":0,TIMES,"device":259}
{"file":{"base64":"L/8="},"type":"symlink","mode":"0777","uid":0,"gid":0,TIMES,"target":"a/hurt"}
{"disk":true,"size":8388608,"stored":1,"lost":[[512,1024]]}
{"disk":true,"offset":3145728,"data_base64":"/w=="}
"#;
    lines.replace("TIMES", TIMES)
}

fn open(tacit: &Tacit) -> Db {
    let store = Location::Directory(tacit.store().into());
    Vault::new(store, Home::at(tacit.home())).unwrap().open().unwrap()
}

fn import(tacit: &Tacit, text: &str) -> Command {
    let mut import = tacit.command("import");
    import.arg(file(tacit, "all.jsonl", text)).arg("--create");
    import
}

#[tokio::test]
async fn each_kind_of_line_comes_back_the_same_at_any_block_size() {
    for block_size in ["128", "192", "4KiB", "16KiB"] {
        let tacit = machine();
        let imported =
            succeeds(import(&tacit, &sample_export()).args(["--block-size", block_size]));
        assert_has(&imported.err, "Imported 1 record, 5 files and a disk.");
        let exported = succeeds(&mut tacit.command("export"));
        assert_eq!(exported.out, sample_export(), "{block_size}");
        assert_eq!(exported.err, "Exported 1 record, 5 files and a disk.\n");

        let db = open(&tacit);
        let fs = FileSystem::open(db.clone(), 0, 0).await.unwrap();
        let (folder, hard) =
            (fs.look_up(ROOT, b"a").await.unwrap(), fs.look_up(ROOT, b"hard").await.unwrap());
        assert_eq!(fs.look_up(folder.ino, b"hurt").await.unwrap().ino, hard.ino);
        assert_eq!((fs.attributes(ROOT).await.unwrap().links, folder.inode.parent), (3, ROOT));
        assert_eq!((hard.inode.links, hard.inode.pages, hard.inode.modified), (2, 2, Time(-2)));
        assert_eq!(fs.read(hard.ino, 0, 4).await.unwrap(), b"one\0");
        assert_eq!(fs.read(hard.ino, 1 << 20, 1).await, Err(tacit_files::Error::Lost));
        assert_eq!(fs.xattr(hard.ino, b"user.b").await.unwrap(), &b"\xff"[..]);
        let new = NewFile { mode: 0o100_644, uid: 0, gid: 0, ..NewFile::default() };
        assert_eq!(fs.make(ROOT, b"new", new, Bytes::new()).await.unwrap().ino, 6);
        let volume = Volume::open(db.clone(), None).await.unwrap();
        assert_eq!(volume.read((3 << 20) - 1, 3).await.unwrap(), b"\0\xff\0");
        assert_eq!(volume.read(1023, 1).await, Err(tacit_files::Error::Lost));
        db.close().unwrap();
    }
}

#[tokio::test]
async fn written_files_move_to_another_block_size_and_back() {
    let source = machine();
    succeeds(source.command("init").args(["--capacity=16MiB", "--block-size=4KiB"]));
    let (db, new) =
        (open(&source), NewFile { mode: 0o100_640, uid: 5, gid: 6, ..NewFile::default() });
    let fs = FileSystem::open(db.clone(), 0, 0).await.unwrap();
    let bytes: Vec<u8> = (0..2_500_000u32).map(|n| (n % 251) as u8).collect();
    for name in ["large", "unnamed"] {
        let ino = fs.make(ROOT, name.as_bytes(), new, Bytes::new()).await.unwrap().ino;
        let file = fs.open_file(ino).unwrap();
        fs.write(&file, 1 << 40, &bytes).await.and(fs.sync(&file).await).unwrap();
        fs.change(ino, Changes::default(), Some(1 << 41)).await.unwrap();
        fs.set_xattr(ino, b"user.x", Some(vec![0; 64 << 10].into()), SetXattr::Either)
            .await
            .unwrap();
    }
    fs.remove(ROOT, b"unnamed", false).await.unwrap();
    db.close().unwrap();

    let mut text = succeeds(&mut source.command("export")).out;
    assert_eq!(text.lines().count(), 2 + 3);
    for block_size in ["192", "4KiB"] {
        let copy = machine();
        succeeds(import(&copy, &text).args(["--block-size", block_size]));
        text = succeeds(&mut copy.command("export")).out;
        let db = open(&copy);
        let fs = FileSystem::open(db.clone(), 0, 0).await.unwrap();
        let large = fs.look_up(ROOT, b"large").await.unwrap();
        assert_eq!((large.inode.size, large.inode.mode, large.inode.uid), (1 << 41, new.mode, 5));
        let read = fs.read(large.ino, (1 << 40) - 1, bytes.len() + 2).await.unwrap();
        assert!(read == [&[0][..], &bytes, &[0]].concat());
        assert!(large.inode.pages * fs.page_size() < 2_600_000);
        assert_eq!(fs.list(ROOT, None).await.unwrap().len(), 1);
        db.close().unwrap();
    }
}

#[test]
fn the_files_and_the_disk_of_the_first_release_are_exported() {
    for (name, first) in [("files", r#"{"file":"/","#), ("volume", r#"{"disk":true,"#)] {
        let (mut export, copy) = (golden::copy_of(name), machine());
        let passphrase =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/v1/files/passphrase");
        export = export.with_variables([("TACIT_PASSPHRASE_FILE", passphrase)]);
        let exported = succeeds(&mut export.command("export")).out;
        assert!(exported.starts_with(first), "{exported:.99}");
        succeeds(&mut import(&copy, &exported));
        assert!(succeeds(&mut copy.command("export")).out == exported, "{name}");
    }
}

#[test]
fn an_export_as_an_editor_saves_it_gives_the_same_store() {
    let tacit = machine();
    let saved =
        format!("\u{feff}{}", sample_export().replace('\n', "\r\n\r\n").replace("\":", "\": "));
    succeeds(&mut import(&tacit, &saved));
    assert_eq!(succeeds(&mut tacit.command("export")).out, sample_export());
    assert_eq!(json(&mut tacit.command("info")).1["geometry"]["block_size"], 4096);
}

#[test]
fn a_damaged_export_is_refused_with_its_line_and_makes_no_store() {
    let (tacit, whole) = (machine(), sample_export());
    let without = |number: usize| {
        let lines = whole.lines().zip(1..).filter(|line| line.1 != number);
        lines.map(|line| format!("{}\n", line.0)).collect()
    };
    for (text, cause) in [
        (without(2), "line 2: no earlier line has the directory"),
        (without(4), "line 4: data must come straight after"),
        (without(6), "line 4: it has 4 bytes of data, and 3 follow"),
        (without(7), "line 2: the directory has 4 names, and 3 follow"),
        (without(11), "line 10: it has 1 bytes of data, and 0 follow"),
        (whole.replace("/null", "/hard"), "line 8: an earlier line has the same path"),
        (whole.replace("/null", "/.."), "line 8: a name must have"),
        (whole.replace("/null", "//null"), "line 8: a name must have"),
        (whole.replace("/null", "/hard/x"), "line 8: no earlier line has the directory"),
        (whole.replace(r#"to":"/a/hurt"#, r#"to":"/a"#), "line 7: a directory cannot have"),
        (whole.replace("3145728", "2"), "line 6: the data is out of order"),
        (whole.replace("3145728", &u64::MAX.to_string()), "line 6: the data goes past the size"),
        (whole.replace("[512,1024]", "[512,512]"), "line 10: lost ranges"),
        (whole.replace("2750", "2790"), "line 3: the mode is not octal"),
        (whole.replace("character_device", "door"), "line 8: the type is none of"),
        (whole.replace(r#""uid":12,"#, ""), "line 3: the field uid is missing"),
        (whole.replace(r#""device":"#, r#""size":"#), "line 8: the line has a field that belongs"),
    ] {
        fails(&mut import(&tacit, &text), cause);
    }
    assert!(!Path::new(tacit.store()).exists());
}

#[test]
fn an_import_never_replaces_files_or_a_disk_and_is_all_or_nothing() {
    let (tacit, whole) = (machine(), sample_export());
    let only = |kind: &str| {
        whole.split_inclusive('\n').filter(|line| line[2..].starts_with(kind)).collect::<String>()
    };
    for (kind, cause) in [("file", "has files already"), ("disk", "has a disk already")] {
        succeeds(&mut import(&tacit, &only(kind)));
        fails_after_opening(&mut import(&tacit, &(only("key") + &only(kind))), 1, cause);
    }
    // A store that was mounted and has no file exports its top directory alone.
    let top = only("file").lines().next().unwrap().replace("\"names\":4", "\"names\":0");
    succeeds(&mut import(&tacit, &top));
    assert_eq!(succeeds(&mut tacit.command("export")).out, only("file") + &only("disk"));

    let (small, data) = (with_store(), "AAAA".repeat(2 << 20));
    let large = format!("{{\"disk\":true,\"size\":9999999,\"stored\":{}}}\n", 6 << 20)
        + &format!("{{\"disk\":true,\"offset\":0,\"data_base64\":\"{data}\"}}\n");
    let mut process = Process::spawn(&mut import(&small, &(only("key") + &only("file") + &large)));
    assert!(!process.wait().success());
    assert_has(&process.log(), "the store would be full");
    assert_eq!(succeeds(&mut small.command("export")).out, "");
}
