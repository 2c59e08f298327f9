//! The file systems that are compared, each of which can be mounted again and again.

use anyhow::Result;
use tacit_db::{Db, Home, Location, Vault};
use tacit_harness::{Mounted, Tacit, command, run};
use tempfile::TempDir;

use crate::site::Site;

impl Site {
    /// A store that `mount --create` has made.
    pub fn store(&self, capacity: &str) -> Tacit {
        let tacit = self.machine();
        tacit.mount(&["--create", "--capacity", capacity]).unmount();
        tacit
    }

    pub fn gocryptfs(&self) -> Result<Gocryptfs> {
        let folder = tempfile::tempdir_in(&self.folder)?;
        ["cipher", "plain"]
            .iter()
            .try_for_each(|it| std::fs::create_dir(folder.path().join(it)))?;
        std::fs::write(folder.path().join("password"), "of no consequence")?;
        let init = ["-init", "-passfile", "password", "cipher"];
        run(command("gocryptfs").args(init).current_dir(folder.path()));
        Ok(Gocryptfs(folder))
    }
}

pub struct Gocryptfs(TempDir);

impl Gocryptfs {
    pub fn mount(&self) -> Mounted {
        let mut server = command("sh");
        let script = "exec gocryptfs -fg -nosyslog -passfile password cipher plain >&2";
        server.args(["-c", script]).current_dir(self.0.path());
        Mounted::start(&mut server, &self.0.path().join("plain"), "mounted and ready")
    }
}

pub fn open(tacit: &Tacit) -> Result<Db> {
    let store = Location::Directory(tacit.store().into());
    Ok(Vault::new(store, Home::at(tacit.home()))?.open_patiently()?)
}

/// A bucket that was never written costs no read, so rates count only once there is none.
pub fn write_every_bucket(tacit: &Tacit) -> Result<()> {
    let db = open(tacit)?;
    while db.stats().unwritten_buckets > 0 {
        db.transact(|txn| (0..1000).try_for_each(|_| txn.charge(b"padding")))?;
    }
    Ok(db.close()?)
}
