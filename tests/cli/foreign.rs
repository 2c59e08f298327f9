//! Stores that other programs, or other users, have had their hands on.

use std::os::unix::fs::{MetadataExt, chown};

use super::*;

const FOLDERS: [&str; 14] = [
    "", "backup", "bucket", "call", "claim", "floor", "hold", "key", "log", "pack", "partial",
    "piece", "run", "spread",
];

/// What file managers, editors and tools that sync leave behind.
fn litter(place: &Path) {
    for folder in FOLDERS.map(|folder| place.join(folder)) {
        fs::create_dir_all(folder.join("@eaDir")).unwrap();
        let own = files_in(&folder).into_keys().find(|path| path.parent() == Some(&folder));
        let own = own.map(|path| path.file_name().unwrap().to_str().unwrap().to_owned());
        let copies =
            own.iter().flat_map(|it| [format!("._{it}"), format!("{it} (1)"), format!("{it}~")]);
        let others = [".DS_Store", "Thumbs.db", "1", "added", "a-b", "a-b-c", "ffff-1-ffff-2"];
        for name in copies.chain(others.map(String::from)) {
            fs::write(folder.join(name), "not Tacit's").unwrap();
        }
    }
}

fn litter_count(place: &Path) -> usize {
    files_in(place).values().filter(|bytes| *bytes == b"not Tacit's").count()
}

#[test]
fn foreign_files_break_no_command_and_are_left_alone() {
    let tacit = with_elements();
    let (backups, before) = (tacit.folder().join("backups"), contents(&tacit));
    succeeds(tacit.command("backup").arg(&backups));
    let places = [Path::new(tacit.store()), &backups];
    places.into_iter().for_each(litter);
    let counts = places.map(litter_count);

    tacit.serve(&[]).stop();
    for command in ["info", "check", "repair", "stores", "grow", "key rotate"] {
        succeeds(&mut tacit.command(command));
    }
    succeeds(tacit.command("backup").arg(&backups).arg("--keep=1"));
    succeeds(tacit.bare("check").arg(&backups));
    succeeds(tacit.bare("restore").arg(&backups).arg(tacit.folder().join("new")));
    assert!(contents(&tacit) == before);
    assert_eq!(places.map(litter_count), counts);
}

#[test]
fn what_root_makes_in_another_users_folders_is_that_users() {
    const NOBODY: u32 = 65_534;
    fn all(folder: &Path) -> Vec<PathBuf> {
        let inside =
            fs::read_dir(folder).into_iter().flatten().flat_map(|it| all(&it.unwrap().path()));
        inside.chain([folder.to_owned()]).collect()
    }
    let tacit = with_elements();
    let cache = tacit.folder().join("cache");
    fs::create_dir_all(&cache).unwrap();
    let paths = || [all(tacit.home()), all(Path::new(tacit.store())), all(&cache)].concat();
    // Anybody else can make only files of their own.
    let owner = if rustix::process::geteuid().is_root() {
        NOBODY
    } else {
        rustix::process::geteuid().as_raw()
    };
    fs::remove_dir_all(tacit.home().join("locations")).unwrap();
    paths().iter().for_each(|path| chown(path, Some(owner), None).unwrap());
    for command in ["info", "head", "check", "key rotate"] {
        succeeds(&mut tacit.command(command));
    }
    succeeds(tacit.command("backup").arg(tacit.folder().join("backups")));
    tacit.serve(&["--cache-size", "64MiB"]).stop();
    let strays: Vec<_> =
        paths().into_iter().filter(|path| path.metadata().unwrap().uid() != owner).collect();
    assert!(strays.is_empty(), "{strays:?}");
}
