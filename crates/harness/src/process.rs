//! Child processes that do not outlive their test.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::{NamedTempFile, TempDir};

use crate::eventually;

/// How the variables start that could point a child at a real account or a real store.
const FOREIGN_PREFIXES: [&str; 8] =
    ["AWS_", "AZURE_", "AZURITE_", "GOOGLE_", "MINIO_", "PG", "REDISCLI_", "TACIT_"];
/// How many ports a server is offered, since another process may take a free one first.
const PORT_TRIES: usize = 3;

/// A command with no standard input, and none of the caller's cloud or proxy settings.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_ascii_uppercase();
        if upper.ends_with("_PROXY") || FOREIGN_PREFIXES.iter().any(|p| upper.starts_with(p)) {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let program = command.get_program().to_owned();
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => missing(&program, &error),
    };
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{program:?} ended with {}:\n{out}{err}", output.status);
    out.into_owned()
}

#[track_caller]
fn missing(program: &OsStr, error: &std::io::Error) -> ! {
    panic!("cannot run {program:?}: {error}. .ci/e2e installs the tools that the tests need")
}

/// A child, usually a server on loopback. It is killed when dropped.
pub struct Process {
    child: Child,
    port: u16,
    log: NamedTempFile,
    folder: Option<TempDir>,
}

impl Process {
    /// Starts a command, and keeps all that it prints.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().expect("a temporary file");
        let handle = || log.as_file().try_clone().expect("a file handle");
        match command.stdout(handle()).stderr(handle()).spawn() {
            Ok(child) => Self { child, port: 0, log, folder: None },
            Err(error) => missing(command.get_program(), &error),
        }
    }

    /// Starts a server that ends a line with `ready` and its port, and waits for that line.
    #[track_caller]
    pub fn announcing(command: &mut Command, ready: &str) -> Self {
        let mut process = Self::spawn(command);
        let port = process.wait_for_line(ready).and_then(|rest| rest.parse().ok());
        process.port = port.expect("the server stopped before it named its port");
        process
    }

    /// Starts a server that must be told a free port, and waits until it prints `ready`.
    #[track_caller]
    pub fn on_free_port(ready: &str, command: impl Fn(u16) -> Command) -> Self {
        let mut log = String::new();
        for _ in 0..PORT_TRIES {
            let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|l| l.local_addr());
            let port = free.expect("a free port").port();
            let mut process = Self::spawn(&mut command(port));
            if process.wait_for_line(ready).is_some() {
                process.port = port;
                return process;
            }
            log = process.log();
        }
        panic!("the server stopped before it was ready:\n{log}")
    }

    /// Keeps a temporary folder until the process is gone.
    pub fn owning(mut self, folder: TempDir) -> Self {
        self.folder = Some(folder);
        self
    }

    /// Waits for a whole line with `text`, and returns the rest of it. `None` if the child exits.
    #[track_caller]
    pub fn wait_for_line(&mut self, text: &str) -> Option<String> {
        eventually(text, || {
            let exited = self.status().is_some();
            let log = self.log();
            let rest = log.split_once(text).and_then(|(_, rest)| rest.split_once('\n'));
            let line = rest.map(|(line, _)| line.trim().to_owned());
            (exited || line.is_some()).then_some(line)
        })
    }

    /// The port that the server listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The port that it listens on for workers.
    #[track_caller]
    pub fn workers_port(&mut self) -> u16 {
        let port = self.wait_for_line("Listening for workers on 127.0.0.1:");
        port.and_then(|port| port.parse().ok()).expect("a port for workers")
    }

    /// The sum of the metrics that start with `name`, of a server that was given `--metrics`.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let (log, mut page) = (self.log(), String::new());
        let address = log.lines().find_map(|line| line.strip_prefix("Metrics and health on "));
        let mut stream = TcpStream::connect(address.expect("metrics")).expect("a connection");
        stream.write_all(b"GET /metrics HTTP/1.1\r\nhost: test\r\n\r\n").expect("a request");
        stream.read_to_string(&mut page).expect("an answer");
        let lines = page.lines().filter(|line| line.starts_with(name));
        let values = lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        values.reduce(|sum, value| sum + value).expect("such a metric")
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What the child has printed so far, on standard output and standard error.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).expect("the child's log")).into_owned()
    }

    /// How the child ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child's status")
    }

    /// Sends a signal to a child that must still be running. After `STOP` it waits until that has stopped.
    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        // Once a child has been waited for, its id may belong to another process.
        assert_eq!(self.status(), None, "the child has already ended");
        let id = Pid::from_child(&self.child);
        kill_process(id, signal).expect("a signal to the child");
        if signal == Signal::STOP {
            let look = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            eventually("the child to stop", || waitid(WaitId::Pid(id), look).expect("its status"));
        }
    }

    /// Ends the child as `kill -9` does, and waits until it is gone.
    pub fn kill(&mut self) {
        // Both fail only if the child is gone already.
        self.child.kill().ok();
        self.child.wait().ok();
    }

    /// Waits for the child to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the child to end", || self.status())
    }

    /// Sends SIGTERM, and checks that the child ends cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        let status = self.wait();
        assert!(status.success(), "SIGTERM ended the child with {status}");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = std::fs::read(&self.log).unwrap_or_default();
            eprintln!("--- process {} printed:\n{}", self.id(), String::from_utf8_lossy(&log));
        }
    }
}
