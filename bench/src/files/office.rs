//! Everyday work on many small files: on a local store, and on S3 at a distance.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tacit_harness::{Mounted, Relay, Tacit, command, minio, run};

use super::systems::write_every_bucket;
use super::tree::{FILES_IN_EACH, plant};
use crate::measure::{medians, time, verdict};
use crate::site::Site;

const ROUND_TRIP: Duration = Duration::from_millis(20);
const NEAR_FOLDERS: usize = 90;
const FAR_FOLDERS: usize = 4;
/// With write-back a few files would show only the last sync.
const FAR_WRITEBACK_FOLDERS: usize = 40;
const WRITEBACK: [&str; 2] = ["-o", "writeback"];

/// The seconds that a script takes in a new folder under `top`, and then until all is durable.
fn seconds(top: &Path, script: &str) -> Result<f64> {
    let folder = tempfile::tempdir_in(top)?.keep();
    run(&mut command("sync"));
    // Tacit takes the first, and the others the second.
    let script = format!("{script}; sync .; sync -f . {:?}", top.join(".."));
    Ok(time(|| run(command("bash").args(["-euc", &script]).current_dir(folder))).0)
}

fn on_mount(mount: Mounted, script: &str) -> Result<f64> {
    let taken = seconds(mount.path(), script)?;
    mount.unmount();
    Ok(taken)
}

fn rsync(from: &Path) -> String {
    format!("rsync -a {:?} .", from.join("tree"))
}

pub fn near(site: &Site) -> Result<()> {
    let (gocryptfs, source) = (site.gocryptfs()?, site.machine());
    let from = source.folder();
    plant(from, NEAR_FOLDERS)?;
    let commit = "git init -q ../repo; git --git-dir=../repo/.git --work-tree=. add .; cd ../repo
        git -c user.name=bench -c user.email=bench@localhost commit -qm tree; git gc -q";
    run(command("bash").args(["-euc", commit]).current_dir(from.join("tree")));
    let clone = format!("git clone -q --no-local {:?} clone", from.join("repo"));
    let files = NEAR_FOLDERS * FILES_IN_EACH;
    println!(
        "| {files} small files | Seconds | Times the plain disk | Target | Result |\n|---|--:|--:|--:|---|"
    );
    for (name, script, targets) in
        [("rsync -a", rsync(from), [35.0, 5.0]), ("git clone", clone, [15.0, 3.0])]
    {
        let tacit = site.store("512MiB");
        write_every_bucket(&tacit)?;
        let [plain, peer, own, writeback] = medians(site.rounds, || {
            let (plain, peer) = (seconds(from, &script)?, on_mount(gocryptfs.mount(), &script)?);
            Ok([
                plain,
                peer,
                on_mount(tacit.mount(&[]), &script)?,
                on_mount(tacit.mount(&WRITEBACK), &script)?,
            ])
        })?;
        println!("| `{name}`: the plain disk | {plain:.2} | | | |");
        println!("| gocryptfs | {peer:.2} | {:.1} | | |", peer / plain);
        for ((label, taken), target) in
            [("Tacit", own), ("Tacit, `-o writeback`", writeback)].into_iter().zip(targets)
        {
            let ratio = taken / plain;
            println!(
                "| {label} | {taken:.2} | {ratio:.1} | {target} | {} |",
                verdict(ratio <= target)
            );
        }
    }
    Ok(())
}

fn with_whole_copy(tacit: &Tacit, args: &[&str]) -> Result<Mounted> {
    let mut mount = tacit.mount(args);
    mount.process.wait_for_line("the local copy is whole").context("the mount stopped")?;
    Ok(mount)
}

pub fn far(site: &Site) -> Result<()> {
    let (folder, [few, many]) =
        (tempfile::tempdir_in(&site.folder)?, [(); 2].map(|()| site.machine()));
    plant(few.folder(), FAR_FOLDERS)?;
    plant(many.folder(), FAR_WRITEBACK_FOLDERS)?;
    let server = minio::start_in(folder.path());
    let relay = Relay::to(server.port());
    let tacit = site.machine().with_store(format!("s3://{}/files", minio::BUCKET));
    let tacit = tacit.with_variables(minio::variables(relay.port()));
    // Enough to write every bucket, and a folder to list.
    let mount = tacit.mount(&["--create"]);
    let (few_files, many_files) =
        (FAR_FOLDERS * FILES_IN_EACH, FAR_WRITEBACK_FOLDERS * FILES_IN_EACH);
    mount.sh(&format!(
        "mkdir listed; for n in $(seq {few_files}); do head -c 3000 /dev/urandom > listed/$n; done"
    ));
    mount.sh("for n in {1..8}; do head -c 16M /dev/urandom > large; done; rm large");
    mount.unmount();
    relay.delay(ROUND_TRIP);

    let trips = |seconds: f64| seconds / ROUND_TRIP.as_secs_f64();
    let [copy, writeback, list] = medians(site.rounds, || {
        let copy = on_mount(with_whole_copy(&tacit, &[])?, &rsync(few.folder()))?;
        let writeback = on_mount(with_whole_copy(&tacit, &WRITEBACK)?, &rsync(many.folder()))?;
        let mount = tacit.mount(&["--cache-size=0"]);
        std::thread::sleep(Duration::from_secs(3));
        let list = time(|| run(command("ls").arg("-l").arg(mount.path().join("listed")))).0;
        mount.unmount();
        Ok([trips(copy) / few_files as f64, trips(writeback) / many_files as f64, trips(list)])
    })?;
    println!("| 20 ms from S3 | Round trips | Target | Result |\n|---|--:|--:|---|");
    for (name, trips, target) in [
        (format!("`rsync -a` of {few_files} files with a whole copy, for each"), copy, 6.0),
        (format!("The same of {many_files} with `-o writeback`"), writeback, 0.5),
        (format!("First `ls -l` of {few_files} files, with no copy"), list, 60.0),
    ] {
        println!("| {name} | {trips:.2} | {target} | {} |", verdict(trips <= target));
    }
    Ok(())
}
