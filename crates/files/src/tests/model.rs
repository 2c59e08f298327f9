//! Random calls by path, and all that a tree shows.

use std::collections::BTreeMap;

use super::*;

/// By path: mode, links, contents and extended attributes.
pub type State = BTreeMap<String, (u32, u32, Vec<u8>, Vec<(Vec<u8>, Vec<u8>)>)>;
type Path = Vec<&'static str>;

#[derive(Clone, Debug)]
pub enum Call {
    Make(Path, u32),
    Write(Path, u64, usize, u8),
    Truncate(Path, u64),
    Punch(Path, u64, u64),
    Allocate(Path, u64, u64),
    Chmod(Path, u32),
    Xattr(Path, Option<u8>),
    Link(Path, Path),
    Remove(Path, bool),
    Rename(Path, Path),
}

/// Few names, so that most calls find their file.
pub fn calls(seed: u64, count: usize) -> Vec<Call> {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let paths: [&[&str]; 7] =
        [&["a"], &["b"], &["d", "a"], &["d", "b"], &["e", "a"], &["d"], &["e"]];
    let mut all = vec![Call::Make(vec!["d"], DIRECTORY.mode), Call::Make(vec!["a"], FILE.mode)];
    while all.len() < count {
        let [file, other, dir] =
            [0..5, 0..5, 5..7].map(|it| paths[random.random_range(it)].to_vec());
        let (start, len) = range(random, 4096, 50_000);
        all.push(match random.random_range(0..24) {
            0..5 => Call::Make(file, FILE.mode),
            5 => Call::Make(dir, DIRECTORY.mode),
            6..13 => Call::Write(file, start as u64, len + 1, random.random_range(1..=255)),
            13..15 => Call::Truncate(file, len as u64),
            15 => Call::Punch(file, start as u64, len as u64),
            16 => Call::Allocate(file, start as u64, len as u64),
            17 => Call::Chmod(file, random.random_range(0..0o777)),
            18 => Call::Xattr(file, random.random::<bool>().then(|| random.random())),
            19 => Call::Link(file, other),
            20 => Call::Remove(file, false),
            21 => Call::Remove(dir, true),
            22 => Call::Rename(dir, paths[random.random_range(5..7)].to_vec()),
            _ => Call::Rename(file, other),
        });
    }
    all
}

/// The inodes that are in use, as a kernel would have them.
pub struct Held<'a>(pub &'a FileSystem, pub Vec<u64>);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|&ino| self.0.forget(ino, 1));
    }
}

impl Held<'_> {
    pub async fn find(&mut self, path: &[&str]) -> Result<u64> {
        let mut ino = ROOT;
        for name in path {
            ino = self.0.look_up(ino, name.as_bytes()).await?.ino;
            self.1.push(ino);
        }
        Ok(ino)
    }

    async fn place(&mut self, path: &Path) -> Result<(u64, &'static [u8])> {
        Ok((self.find(&path[..path.len() - 1]).await?, path[path.len() - 1].as_bytes()))
    }
}

/// A file that is written or changed is closed afterwards.
pub async fn perform(fs: &FileSystem, call: &Call) -> Option<Errno> {
    let held = &mut Held(fs, Vec::new());
    let performed = async {
        match call {
            Call::Make(path, mode) => {
                let ((dir, name), new) = (held.place(path).await?, NewFile { mode: *mode, ..FILE });
                held.1.push(fs.make(dir, name, new, Default::default()).await?.ino);
            }
            &Call::Write(ref path, start, len, byte) => {
                let file = fs.open_file(held.find(path).await?)?;
                fs.write(&file, start, &vec![byte; len]).await?;
                fs.sync_for_close(&file).await?;
            }
            Call::Truncate(path, size) => {
                fs.change(held.find(path).await?, Changes::default(), Some(*size)).await?;
            }
            Call::Punch(path, start, len) => fs.punch(held.find(path).await?, *start, *len).await?,
            Call::Allocate(path, start, len) => {
                fs.allocate(held.find(path).await?, *start, *len, false).await?;
            }
            Call::Chmod(path, bits) => {
                let (ino, permissions) = (held.find(path).await?, Some(*bits));
                fs.change(ino, Changes { permissions, ..Changes::default() }, None).await?;
                fs.sync_for_close(&fs.open_file(ino)?).await?;
            }
            Call::Xattr(path, byte) => {
                let value = byte.map(|byte| vec![byte; byte.into()].into());
                fs.set_xattr(held.find(path).await?, b"user.a", value, SetXattr::Either).await?;
            }
            Call::Link(old, new) => {
                let (ino, (dir, name)) = (held.find(old).await?, held.place(new).await?);
                held.1.push(fs.link(ino, dir, name).await?.ino);
            }
            Call::Remove(path, is_directory) => {
                let (dir, name) = held.place(path).await?;
                fs.remove(dir, name, *is_directory).await?;
            }
            Call::Rename(old, new) => {
                let (from, to) = (held.place(old).await?, held.place(new).await?);
                fs.rename(from, to, Rename::Replace, None).await?;
            }
        }
        Ok(())
    };
    errno(performed.await)
}

/// All that is below a directory.
pub async fn state(fs: &FileSystem, top: &[&str]) -> State {
    let (mut held, mut all) = (Held(fs, Vec::new()), State::new());
    let mut left = vec![(held.find(top).await.unwrap(), String::new())];
    while let Some((dir, path)) = left.pop() {
        for Listed { name, ino: listed, .. } in fs.list(dir, None).await.unwrap() {
            let Entry { ino, inode } = fs.look_up(dir, &name).await.unwrap();
            held.1.push(ino);
            assert_eq!(listed, ino);
            let (path, mut xattrs) = (format!("{path}/{}", name.escape_ascii()), Vec::new());
            for name in fs.xattrs(ino).await.unwrap() {
                xattrs.push((name.clone(), fs.xattr(ino, &name).await.unwrap().into()));
            }
            if inode.kind() == Kind::Directory {
                assert_eq!(inode.parent, dir);
                left.push((ino, path.clone()));
            }
            let contents = fs.read(ino, 0, usize::MAX).await.unwrap();
            all.insert(path, (inode.mode, inode.links, contents, xattrs));
        }
    }
    all
}

/// What each call gives with no write-back and no snapshot, and the tree before the first and after each.
pub async fn expected(calls: &[Call]) -> (Vec<Option<Errno>>, Vec<State>) {
    let site = small_site();
    let (fs, mut results, mut states) = (site.fs().await, Vec::new(), vec![State::new()]);
    for call in calls {
        results.push(perform(&fs, call).await);
        let is_same = results.last() != Some(&None);
        states.push(if is_same { states[states.len() - 1].clone() } else { state(&fs, &[]).await });
    }
    assert!(results.iter().filter(|it| it.is_none()).count() > calls.len() / 4);
    (results, states)
}

pub fn small_site() -> Site {
    Site::new(8 << 20, 4096, None).on_demand()
}

impl Site {
    pub async fn open(&self, writeback: WriteBack) -> FileSystem {
        FileSystem::open_with(self.db.clone(), (0, 0), writeback).await.unwrap()
    }

    /// Does `work`, and crashes once it has logged so many records. Returns whether it ended first.
    pub async fn crash_after(&mut self, records: u64, work: impl Future<Output = ()>) -> bool {
        let last = self.db.stats().log_records + records;
        let logged = async {
            while self.db.stats().log_records < last {
                tokio::task::yield_now().await;
            }
        };
        let has_ended = tokio::select! { biased; () = logged => false, () = work => true };
        self.restart();
        has_ended
    }
}
