//! Frameworks do real jobs on their default settings and Tacit's, and queues outlive a crash.
//!
//! The tests themselves are in `tests/clients/frameworks`. Each finds the port in `TACIT_PORT`.

use std::path::Path;
use std::process::Command;

use tacit_harness::{Process, Tacit, command, run};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/frameworks");

fn python(args: &[&str]) -> Command {
    let mut python = command(Path::new(FOLDER).join(".venv/bin/python"));
    python.args(args);
    python
}

/// Serves a new store, and points `program` at it.
fn serve_for(program: &mut Command) -> (Tacit, Process) {
    let tacit = Tacit::new(env!("CARGO_BIN_EXE_tacit"));
    let server = tacit.serve(&["--create"]);
    program.current_dir(FOLDER).env("TACIT_PORT", server.port().to_string());
    (tacit, server)
}

fn passes(program: &mut Command) {
    let (_tacit, server) = serve_for(program);
    run(program);
    server.stop();
}

fn loses_no_job(queue: &str) {
    let program = &mut python(&["queues.py", queue, "--crash"]);
    let (tacit, mut server) = serve_for(program);
    let mut test = Process::spawn(program);
    test.wait_for_line("Kill the server now").expect("the queue to fill");
    server.kill();

    let address = format!("--listen=127.0.0.1:{}", server.port());
    let ready = "Ready for Redis clients on 127.0.0.1:";
    let server = Process::announcing(tacit.command("serve").arg(address), ready);
    assert!(test.wait().success());
    server.stop();
}

macro_rules! queues {
    ($($queue:ident),+) => {$(
        mod $queue {
            #[test]
            fn runs_jobs() {
                super::passes(&mut super::python(&["queues.py", stringify!($queue)]));
            }

            #[test]
            fn loses_no_job_to_kill_9() {
                super::loses_no_job(stringify!($queue));
            }
        }
    )+};
}

queues!(bullmq, celery, rq, sidekiq);

#[test]
fn django_cache_and_sessions() {
    passes(&mut python(&["test_django.py"]));
}

#[test]
fn channels() {
    passes(&mut python(&["test_channels.py"]));
}

#[test]
fn socket_io() {
    passes(command("node").arg("socket-io.test.js"));
}
