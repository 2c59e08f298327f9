//! The `tacit` binary, with a trusted folder and a store of its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Mounted, Process, command, run};

/// One user's machine: a temporary `TACIT_HOME`, and the store that its commands name.
pub struct Tacit {
    binary: PathBuf,
    folder: TempDir,
    home: PathBuf,
    store: String,
    variables: Vec<(OsString, OsString)>,
}

impl Tacit {
    /// Uses a directory store in a temporary folder. The store is not made yet.
    pub fn new(binary: impl AsRef<Path>) -> Self {
        Self::new_in(binary, &std::env::temp_dir())
    }

    /// As [`Tacit::new`], with the temporary folder under `parent`.
    pub fn new_in(binary: impl AsRef<Path>, parent: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).expect("a temporary folder");
        Self {
            binary: binary.as_ref().to_owned(),
            home: folder.path().join("home"),
            store: folder.path().join("vault").display().to_string(),
            variables: Vec::new(),
            folder,
        }
    }

    /// Uses another store.
    pub fn with_store(self, store: impl Into<String>) -> Self {
        Self { store: store.into(), ..self }
    }

    /// Adds environment variables. A later value replaces an earlier one.
    pub fn with_variables(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.variables.extend(variables.into_iter().map(|(k, v)| (k.into(), v.into())));
        self
    }

    /// A second machine, with the same store and a copy of this one's `TACIT_HOME`.
    pub fn on_another_machine(&self) -> Self {
        let parent = self.folder().parent().expect("the folder of temporary folders");
        let other = Self::new_in(&self.binary, parent).with_store(&self.store);
        run(command("cp").arg("-Rp").args([&self.home, &other.home]));
        other.with_variables(self.variables.clone())
    }

    /// A temporary folder for the test's own files. It holds `home` and `vault` too.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// `TACIT_HOME`.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The store, as the command line names it.
    pub fn store(&self) -> &str {
        &self.store
    }

    /// `tacit SUBCOMMAND`, with its environment. The subcommand may be two words.
    pub fn bare(&self, subcommand: &str) -> Command {
        let mut tacit = command(&self.binary);
        tacit.args(subcommand.split(' ')).env("TACIT_HOME", &self.home);
        tacit.env("XDG_CACHE_HOME", self.folder().join("cache")).envs(self.variables.clone());
        tacit
    }

    /// `tacit SUBCOMMAND STORE`.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut tacit = self.bare(subcommand);
        tacit.arg(&self.store);
        tacit
    }

    /// Starts `tacit serve` on a free port, and waits until it is ready.
    #[track_caller]
    pub fn serve(&self, args: &[&str]) -> Process {
        for_clients(self.command("serve").args(args))
    }

    /// Starts `tacit mount` on a directory of this machine's.
    #[track_caller]
    pub fn mount(&self, args: &[&str]) -> Mounted {
        let path = self.folder().join("mount");
        std::fs::create_dir(&path).ok();
        Mounted::start(self.command("mount").arg(&path).args(args), &path, "Mounted on ")
    }

    /// Starts `tacit nbd`, and returns its socket too.
    #[track_caller]
    pub fn nbd(&self, args: &[&str]) -> (Process, PathBuf) {
        let socket = self.folder().join("nbd.socket");
        let mut server =
            Process::spawn(self.command("nbd").arg("--socket").arg(&socket).args(args));
        server.wait_for_line("Ready for NBD clients").expect("it stopped before it was ready");
        (server, socket)
    }

    /// Starts `tacit store` on a free port, for the folder `daemon` of this machine's.
    #[track_caller]
    pub fn daemon(&self) -> Process {
        let folder = self.folder().join("daemon");
        if !folder.exists() {
            run(self.bare("store").arg(&folder).args(["--admit", "first"]));
        }
        Process::announcing(
            self.bare("store").arg(folder).args(["--listen", "127.0.0.1:0"]),
            "Ready for store clients on 127.0.0.1:",
        )
    }

    /// Uses the store `vault` of a [`Tacit::daemon`] that is at `port`, on the machine whose folder is `host`.
    #[track_caller]
    pub fn admitted_by(self, host: &Path, port: u16) -> Self {
        let file = run(self.bare("store").arg(host.join("daemon")).args(["--admit", "test"]));
        let access = self.home.join("access");
        std::fs::create_dir_all(&access).expect("a folder for access files");
        std::fs::write(access.join(format!("127.0.0.1-{port}.pem")), file).expect("an access file");
        self.with_store(format!("tacit://127.0.0.1:{port}/vault"))
    }

    /// Starts `tacit worker` for the server whose `--workers` is at `port`, and waits until it has joined.
    #[track_caller]
    pub fn worker(&self, port: u16) -> Process {
        let mut worker =
            Process::spawn(self.command("worker").arg(format!("--server=127.0.0.1:{port}")));
        worker.wait_for_line("INFO working for").expect("it stopped before it had joined");
        worker
    }

    /// Starts `tacit cluster dev` on a free port, and waits until it is ready.
    #[track_caller]
    pub fn dev(&self, args: &[&str]) -> Process {
        for_clients(self.command("cluster dev").args(args))
    }
}

/// Starts a server for Redis clients on a free port, and waits until it is ready.
#[track_caller]
pub fn for_clients(server: &mut Command) -> Process {
    Process::announcing(
        server.args(["--listen", "127.0.0.1:0"]),
        "Ready for Redis clients on 127.0.0.1:",
    )
}
