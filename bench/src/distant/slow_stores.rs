//! How long work takes on a bucket that is slow, throttled or away, and how much of it fails.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::Rng;
use tacit_harness::{Client, Link, Process, Relay, Tacit, minio};

use super::{LocalCopy, ROUND_TRIP, make_store, print_header};
use crate::measure::time;
use crate::site::Site;

const COPIED_BYTES: usize = 30_000_000;
const READ_BYTES: usize = 5_000_000;
const SETS: usize = 20_000;

#[derive(Clone, Copy)]
enum Fault {
    None,
    /// In MB a second.
    Uplink(u64),
    Tail,
    Throttling,
    Away,
}

#[derive(Clone, Copy)]
enum Work {
    Copy,
    Cat,
    Appends,
    Sets,
    Increments,
    Mget,
}

/// Each work comes first with no fault, which shows what MinIO and the distance alone cost.
const ROWS: [(Work, &str, &[Fault]); 6] = {
    use Fault::{Away, None, Tail, Throttling, Uplink};
    [
        (Work::Appends, "20 synced appends", &[None, Away]),
        (Work::Mget, "An MGET of 500 keys, a restart, and another", &[None, Throttling]),
        (Work::Cat, "Reading 5 MB", &[None, Tail]),
        (Work::Increments, "200 INCRs in turn", &[None, Tail]),
        (Work::Sets, "20,000 pipelined SETs", &[None, Uplink(2)]),
        (Work::Copy, "A copy of 30 MB", &[None, Uplink(10), Uplink(5), Uplink(2)]),
    ]
};

impl Fault {
    fn name(self) -> String {
        match self {
            Self::None => "No fault".to_owned(),
            Self::Uplink(rate) => format!("An uplink of {rate} MB/s"),
            Self::Tail => "One request in 200 takes 5 s".to_owned(),
            Self::Throttling => "503 above 250 requests a second".to_owned(),
            Self::Away => "Away for 10 s".to_owned(),
        }
    }

    /// The seconds that `work` takes under it, and the failures that it counts.
    fn during(self, relay: &Relay, work: impl FnOnce() -> usize) -> (f64, usize) {
        std::thread::scope(|scope| {
            match self {
                Self::None => {}
                Self::Uplink(rate) => relay.cap_uplink(rate * 1_000_000),
                Self::Tail => relay.hang(200, Duration::from_secs(5)),
                Self::Throttling => relay.throttle(250),
                Self::Away => {
                    relay.set(Link::Cut);
                    scope.spawn(|| {
                        std::thread::sleep(Duration::from_secs(10));
                        relay.set(Link::Up);
                    });
                }
            }
            time(work)
        })
    }
}

fn random(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rand::rng().fill_bytes(&mut bytes);
    bytes
}

fn append(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    file.write_all(bytes).and_then(|()| file.sync_all())
}

/// Sends commands in pipelines of this length, and counts those that get an error or no reply.
fn failures(server: &Process, commands: &[Vec<String>], pipeline: usize) -> usize {
    let mut client = Client::connect(server.port());
    let send = |commands: &[Vec<String>]| {
        client.send_raw(&commands.iter().flat_map(|it| Client::encode(it)).collect::<Vec<_>>());
        commands.iter().filter(|_| !client.read().is_ok_and(|it| !it.starts_with(b"-"))).count()
    };
    commands.chunks(pipeline).map(send).sum()
}

impl Work {
    fn is_on_files(self) -> bool {
        matches!(self, Self::Copy | Self::Cat | Self::Appends)
    }

    fn on_files(self, far: &Tacit, copy: LocalCopy, how: (Fault, &Relay)) -> Result<(f64, usize)> {
        let mut mount = far.mount(&[]);
        copy.wait_for(&mut mount.process)?;
        let (new, bytes) = (mount.path().join("new"), random(COPIED_BYTES));
        let figures = how.0.during(how.1, || match self {
            Self::Copy => append(&new, &bytes).is_err().into(),
            Self::Cat => {
                (!fs::read(mount.path().join("old")).is_ok_and(|it| it.len() == READ_BYTES)).into()
            }
            _ => (0..20).filter(|_| append(&new, b"line\n").is_err()).count(),
        });
        ensure!(!new.exists() || fs::remove_file(&new).is_ok(), "the mount has not recovered");
        mount.unmount();
        Ok(figures)
    }

    fn on_records(
        self,
        far: &Tacit,
        copy: LocalCopy,
        how: (Fault, &Relay),
    ) -> Result<(f64, usize)> {
        let mut server = far.serve(&[]);
        copy.wait_for(&mut server)?;
        let keys = |count| (0..count).map(|number: usize| format!("key:{number}"));
        let sets: Vec<_> = keys(SETS).map(|key| vec!["SET".into(), key, "v".repeat(160)]).collect();
        let mget = [["MGET".to_owned()].into_iter().chain(keys(500)).collect()];
        let figures = how.0.during(how.1, || match self {
            Self::Sets => failures(&server, &sets, SETS),
            Self::Increments => failures(&server, &vec![vec!["INCR".into(), "n".into()]; 200], 1),
            _ => {
                let before = failures(&server, &mget, 1);
                server.kill();
                server = far.serve(&[]);
                before + failures(&server, &mget, 1)
            }
        });
        server.stop();
        Ok(figures)
    }
}

pub fn measure(site: &Site) -> Result<()> {
    let folder = tempfile::tempdir_in(&site.folder)?;
    let bucket = minio::start_in(folder.path());
    let [records, files] = ["records", "files"].map(|name| {
        let machine = site.machine().with_store(format!("s3://{}/{name}", minio::BUCKET));
        machine.with_variables(minio::variables(bucket.port()))
    });
    make_store(&records, &["--capacity=16MiB", "--directory-size=2MiB"])?;
    make_store(&files, &["--capacity=48MiB", "--block-size=4KiB"])?;
    let mount = files.mount(&[]);
    append(&mount.path().join("old"), &random(READ_BYTES))?;
    mount.unmount();

    print_header(&["Work", "The store"], ["seconds", "failures"]);
    for (work, name, faults) in ROWS {
        for &fault in faults {
            let mut cells = String::new();
            for &copy in LocalCopy::all() {
                let distance = Relay::delaying(bucket.port(), ROUND_TRIP);
                let relay = Relay::http(distance.port());
                let near = if work.is_on_files() { &files } else { &records };
                let far = copy.machine(near).with_variables(minio::variables(relay.port()));
                let (seconds, failures) = match work.is_on_files() {
                    true => work.on_files(&far, copy, (fault, &relay))?,
                    false => work.on_records(&far, copy, (fault, &relay))?,
                };
                cells += &format!(" {seconds:.1} | {failures} |");
            }
            println!("| {name} | {} |{cells}", fault.name());
        }
    }
    Ok(())
}
