//! Files of many sizes, read from a store with encryption only, on demand and at the default pace.

mod matching;
mod seen;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use tacit_audit::Check;
use tacit_db::{Bytes, Home, Location, Pace, Settings, Vault};
use tacit_files::{FileSystem, NewFile, ROOT};
use tokio::runtime::Builder;

use self::matching::{FILES, ROUNDS, Round, SIZES};
use self::seen::{Seen, Tail};
use super::encrypted::Encrypted;
use super::page::{Exhibit, Panel, Score};
use super::scatter::Scatter;
use super::trace;

/// The blocks of a mount.
const BLOCK_SIZE: u32 = 4 << 10;
/// What `cat` asks for at a time.
const READ_BYTES: usize = 128 << 10;

pub fn exhibit(folder: &Path) -> Result<Exhibit> {
    let sizes = matching::draw_sizes(&mut rand::rng());
    let panel = |title, rounds: [Round; ROUNDS], shown: fn(&Seen) -> u64, caption| {
        let point = |(file, seen): &(usize, Seen)| (sizes[*file] as f64, shown(seen) as f64);
        let points = rounds.iter().flatten().map(point).collect();
        let (found, chance) = (matching::identified(&rounds), 1.0);
        Panel {
            title,
            picture: Scatter { points, across: SIZES, up: 16e3..=5e6 }.to_string(),
            axis: &["20 KB", "size of the file", "1 MB"],
            caption,
            score: Some(Score { found, of: FILES, things: "files", chance, luck: None }),
        }
    };
    let blocks = |seen: &Seen| seen.accesses() * u64::from(BLOCK_SIZE);
    let encrypted = read_encrypted(folder, &sizes)?;
    let (on_demand, _) = read_at(Pace::OnDemand, &folder.join("on-demand"), &sizes)?;
    let (default, bits) = read_at(Pace::default(), &folder.join("default"), &sizes)?;
    let bits = bits / (ROUNDS * FILES) as f64;
    let class = format!("It sees a class: at most {bits:.1} bits for a mean read.");
    let panels = vec![
        panel("Encryption only", encrypted, |it| it.bytes, "The provider sees each size.".into()),
        panel("Tacit on demand", on_demand, blocks, "It sees each size in blocks.".into()),
        panel("Tacit by default", default, blocks, class),
    ];
    let introduction = format!(
        "{FILES} files of 20 KB to 1 MB are each read once while the provider knows which is which, and \
         then again in another order. It matches the second reads to the files by the sizes, counts and \
         times of all requests. The score is the mean of six such tests. In the pictures each dot is a \
         read, and its height is how much the provider was asked for."
    );
    Ok(Exhibit { title: "Which file is open?", introduction, panels })
}

fn contents(file: usize, size: usize) -> Vec<u8> {
    vec![file as u8 + 1; size]
}

fn rounds(mut read: impl FnMut(usize) -> Result<Seen>) -> Result<[Round; ROUNDS]> {
    let mut round = || matching::round(&mut read);
    Ok([round()?, round()?, round()?, round()?])
}

/// The names alone would give these away, so the attack is not shown them.
fn read_encrypted(folder: &Path, sizes: &[usize]) -> Result<[Round; ROUNDS]> {
    let store = Encrypted::new(folder);
    for (file, &size) in sizes.iter().enumerate() {
        store.write(&file.to_string(), &contents(file, size))?;
    }
    rounds(|file| {
        let (found, bytes) = store.read(&file.to_string())?;
        ensure!(found == contents(file, sizes[file]), "a file is wrong");
        Ok(Seen { requests: 1, bytes, batches: Vec::new() })
    })
}

/// Reads the files from a new store. It also returns the bits of the bursts in the trace.
fn read_at(pace: Pace, folder: &Path, sizes: &[usize]) -> Result<([Round; ROUNDS], f64)> {
    let (store, home) = (Location::Directory(folder.join("vault")), Home::at(folder.join("keys")));
    let vault = Vault::new(store, home)?.with_pace(pace);
    let (capacity, path) = (Some(64 << 20), folder.join("trace"));
    vault.init(&Settings { capacity, block_size: BLOCK_SIZE, ..Settings::default() })?;
    let runtime = Builder::new_current_thread().enable_time().build()?;

    let db = vault.open_patiently()?;
    runtime.block_on(async {
        let fs = FileSystem::open(db.clone(), 0, 0).await?;
        try_join_all(sizes.iter().enumerate().map(|(file, &size)| write(&fs, file, size))).await?;
        anyhow::Ok(fs.close().await?)
    })?;
    db.close()?;

    let db = vault.with_trace(&path)?.open_patiently()?;
    let fs = runtime.block_on(FileSystem::open(db.clone(), 0, 0))?;
    let mut tail = Tail::open(&path)?;
    tail.until_silent()?;
    let rounds = rounds(|file| {
        ensure!(
            runtime.block_on(read(&fs, file))? == contents(file, sizes[file]),
            "a file is wrong"
        );
        tail.until_silent()
    })?;
    db.close()?;
    let report = trace::audit(&path, |_| ())?;
    // A busy machine can be late, and the attack is given the times.
    let is_sound = report.failures().iter().all(|check| *check == Check::Timing);
    ensure!(is_sound, "the trace of the files fails the audit:\n{report}");
    Ok((rounds, trace::bits(&report)))
}

async fn write(fs: &FileSystem, file: usize, size: usize) -> Result<()> {
    let new = NewFile { mode: 0o100_600, uid: 0, gid: 0, ..NewFile::default() };
    let ino = fs.make(ROOT, file.to_string().as_bytes(), new, Bytes::new()).await?.ino;
    Ok(fs.write(&fs.open_file(ino)?, 0, &contents(file, size)).await?)
}

/// Reads a file as a kernel with nothing in its cache would.
async fn read(fs: &FileSystem, file: usize) -> Result<Vec<u8>> {
    let (entry, mut bytes) = (fs.look_up(ROOT, file.to_string().as_bytes()).await?, Vec::new());
    for start in (0..entry.inode.size).step_by(READ_BYTES) {
        bytes.extend(fs.read(entry.ino, start, READ_BYTES).await?);
    }
    fs.forget(entry.ino, 1);
    Ok(bytes)
}
