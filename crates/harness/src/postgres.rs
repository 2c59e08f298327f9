//! `tacit postgres`, and PostgreSQL's own programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Process, Tacit, command, run};

/// That of the role `postgres`. It has all that could end a string of SQL.
pub const PASSWORD: &str = "it's \\ \"pass\"; wört";
/// What the server says before its port.
pub const READY: &str = "Ready for PostgreSQL clients on 127.0.0.1:";

/// One of the programs of Debian's PostgreSQL.
pub fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("Debian's PostgreSQL");
    versions.flatten().map(|it| it.path()).max().expect("a version").join("bin").join(name)
}

/// A client program that logs in to the server at `port`.
pub fn client(name: &str, port: u16) -> Command {
    let mut client = command(program(name));
    point_at(&mut client, port);
    client
}

/// Gives a program the variables from which libpq learns how to log in.
pub fn point_at(program: &mut Command, port: u16) -> &mut Command {
    program.env("PGPORT", port.to_string()).env("PGPASSWORD", PASSWORD);
    program.envs([("PGHOST", "127.0.0.1"), ("PGUSER", "postgres"), ("PGDATABASE", "postgres")])
}

/// `psql` with some statements, which prints bare rows and stops at an error.
pub fn psql(port: u16, statements: &str) -> Command {
    let mut psql = client("psql", port);
    psql.args(["--no-psqlrc", "--no-password", "--quiet", "--no-align", "--tuples-only"]);
    psql.args(["--command", statements]);
    psql
}

/// Runs statements that must succeed, and returns their rows.
#[track_caller]
pub fn sql(port: u16, statements: &str) -> String {
    run(&mut psql(port, statements)).trim().to_owned()
}

/// Starts the same PostgreSQL on its default settings and the plain disk. It needs root.
pub fn plain(parent: &Path, settings: &[&str]) -> Process {
    let folder = tempfile::tempdir_in(parent).expect("a temporary folder");
    std::fs::write(folder.path().join("password"), PASSWORD).expect("a file");
    run(command("chown").args(["-R", "postgres"]).arg(folder.path()));
    let as_postgres = |name| {
        let mut setpriv = command("setpriv");
        setpriv.args([
            "--reuid=postgres",
            "--regid=postgres",
            "--clear-groups",
            "--pdeathsig=QUIT",
        ]);
        setpriv.arg(program(name)).arg("-D").arg(folder.path().join("data")).current_dir("/");
        setpriv
    };
    let mut initdb = as_postgres("initdb");
    initdb.args(["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--pwfile"]);
    run(initdb.arg(folder.path().join("password")));
    let server = Process::on_free_port("ready to accept connections", |port| {
        let mut postgres = as_postgres("postgres");
        postgres.args(["-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]).args(settings);
        postgres
    });
    server.owning(folder)
}

impl Tacit {
    /// `tacit postgres` on a free port, with Debian's PostgreSQL and [`PASSWORD`].
    pub fn postgres_command(&self, args: &[&str]) -> Command {
        let mut server = self.command("postgres");
        server.env("TACIT_POSTGRES_BIN", program("")).env("TACIT_POSTGRES_PASSWORD", PASSWORD);
        server.env("TACIT_LISTEN", "127.0.0.1:0").args(args);
        server
    }

    /// Starts that, and waits until it is ready.
    #[track_caller]
    pub fn postgres(&self, args: &[&str]) -> Process {
        Process::announcing(&mut self.postgres_command(args), READY)
    }
}
