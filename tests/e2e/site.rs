//! A store of some kind, and a machine that uses it.

use std::ffi::OsString;
use std::path::Path;

use tacit_harness::{Client, Process, Relay, Tacit, assert_sound, eventually, run};
use tacit_store::{CloudStore, DirectoryStore, Store};

use crate::{azurite, minio};

/// A cloud client's settings.
pub type Variables = Vec<(OsString, OsString)>;

/// A store so small that a few hundred accesses bring evictions, checkpoints and collections.
pub const SMALL: [&str; 4] = ["--capacity", "512KiB", "--block-size", "256"];
const BINARY: &str = env!("CARGO_BIN_EXE_tacit");
pub const PREFIX: &str = "vault";

pub struct Site {
    pub tacit: Tacit,
    /// The store as its provider sees it.
    pub objects: Box<dyn Store>,
    server: Option<Process>,
}

impl Site {
    pub fn directory() -> Self {
        Self::local(Tacit::new(BINARY))
    }

    /// A directory store in `folder`, with `TACIT_HOME` elsewhere.
    pub fn directory_in(folder: &Path) -> Self {
        Self::local(Tacit::new(BINARY).with_store(folder.join(PREFIX).display().to_string()))
    }

    pub fn minio() -> Self {
        Self::cloud(minio::start(), "s3", minio::BUCKET, minio::variables)
    }

    /// A store on a MinIO server that keeps its files in `folder`.
    pub fn minio_in(folder: &Path) -> Self {
        Self::cloud(minio::start_in(folder), "s3", minio::BUCKET, minio::variables)
    }

    /// A store on MinIO that Tacit reaches only through a relay.
    pub fn minio_behind(relay: impl FnOnce(u16) -> Relay) -> (Self, Relay) {
        let mut site = Self::minio();
        let relay = relay(site.server_port());
        site.tacit = site.tacit.with_variables(minio::variables(relay.port()));
        (site, relay)
    }

    /// A store of `tacit store`, which Tacit reaches only through a relay.
    pub fn daemon() -> (Self, Relay) {
        let tacit = Tacit::new(BINARY);
        let (daemon, host) = (tacit.daemon(), tacit.folder().to_owned());
        let relay = Relay::to(daemon.port());
        let objects = Box::new(DirectoryStore::new(&host.join("daemon/stores/vault")));
        (
            Self { tacit: tacit.admitted_by(&host, relay.port()), objects, server: Some(daemon) },
            relay,
        )
    }

    pub fn azurite() -> Self {
        Self::cloud(azurite::start(), "az", azurite::CONTAINER, azurite::variables)
    }

    fn local(tacit: Tacit) -> Self {
        let objects = Box::new(DirectoryStore::new(Path::new(tacit.store())));
        Self { tacit, objects, server: None }
    }

    fn cloud(server: Process, scheme: &str, bucket: &str, variables: fn(u16) -> Variables) -> Self {
        let variables = variables(server.port());
        let objects = CloudStore::connect(scheme, bucket, PREFIX, variables.clone());
        let tacit = Tacit::new(BINARY).with_store(format!("{scheme}://{bucket}/{PREFIX}"));
        Self {
            tacit: tacit.with_variables(variables),
            objects: Box::new(objects.expect("a cloud client")),
            server: Some(server),
        }
    }

    /// The port of the store's own server.
    pub fn server_port(&self) -> u16 {
        self.server.as_ref().expect("a cloud store").port()
    }

    /// Makes a [`SMALL`] store, and serves it.
    pub fn serve_small(&self) -> Process {
        run(self.tacit.command("init").args(SMALL));
        self.tacit.serve(&[])
    }

    /// Waits until a server under load has evicted and checkpointed all that it has logged so
    /// far, and has collected those records and the next.
    pub fn wait_for_collection(&self, server: &Process) {
        let mut client = Client::connect(server.port());
        let before = client.info();
        let logged = before.number("tacit_log_records");
        // A floor's name ends with the last record that recovery can do without. The lower floors
        // are the last thing that a collection deletes.
        let start = |name: &String| u64::from_str_radix(name.rsplit('-').next()?, 16).ok();
        eventually("a collection", || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            let floors = self.objects.list("floor").expect("a listing");
            start(floors.first()?).filter(|&start| start > logged)
        });
        assert!(client.info().number("tacit_evictions") > before.number("tacit_evictions"));
    }

    /// Checks a trace. A busy machine can fail the check of timing, so that one does not count.
    #[track_caller]
    pub fn audit_all_but_timing(&self, trace: &str) {
        let audit = self.tacit.bare("audit").arg(trace).output().expect("an audit");
        assert_sound(&String::from_utf8(audit.stdout).expect("text"));
    }
}
