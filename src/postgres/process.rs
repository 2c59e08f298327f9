//! PostgreSQL's processes: starting the first, and seeing that none is left.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{self, Pid, Signal, WaitOptions};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::signal::unix::{self, SignalKind};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// How long they have to end by themselves, which frees their shared memory and completes the log.
const GRACE: Duration = Duration::from_secs(2);
const MOST_BYTES_KEPT: u64 = 8 << 10;

pub struct Processes {
    first: Child,
    /// Told when a child has ended.
    endings: unix::Signal,
    /// The children that this process had before, such as a shell's `tee`.
    others: Vec<Pid>,
    /// What they print before PostgreSQL has its log in the store.
    output: JoinHandle<Vec<u8>>,
}

fn children() -> Vec<Pid> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let own = sysinfo::Pid::from_u32(std::process::id());
    let only_parents = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, only_parents);
    let children = system.processes().values().filter(|it| it.parent() == Some(own));
    children.filter_map(|it| Pid::from_raw(it.pid().as_u32().cast_signed())).collect()
}

impl Processes {
    /// Call it on the main thread: the child's signal for its parent's death comes when the thread ends.
    pub fn start(mut command: Command) -> Result<Self> {
        // Each backend has a session of its own. If the first process is killed, they come to this one.
        process::set_child_subreaper(Some(process::getpid()))?;
        let (endings, others) = (unix::signal(SignalKind::child())?, children());
        let (mut reader, writer) = io::pipe()?;
        // In a group of its own, it does not get the terminal's signals.
        let first = command.process_group(0).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        let output = spawn_blocking(move || {
            let mut kept = Vec::new();
            reader.by_ref().take(MOST_BYTES_KEPT).read_to_end(&mut kept).ok();
            io::copy(&mut reader, &mut io::sink()).ok();
            kept
        });
        Ok(Self { first, endings, others, output })
    }

    /// Waits for the first to end.
    pub async fn ended(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.first.try_wait()? {
                return Ok(status);
            }
            self.endings.recv().await;
        }
    }

    /// Starts a fast shutdown, which ends the sessions and writes a checkpoint.
    pub fn shut_down(&mut self) {
        self.signal(Signal::INT);
    }

    fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, its id may be another's.
        if matches!(self.first.try_wait(), Ok(None)) {
            process::kill_process(Pid::from_child(&self.first), signal).ok();
        }
    }

    /// Sends a signal to each that is a child of this process, again and again until none is left.
    async fn signal_until_gone(&self, signal: Option<Signal>) {
        loop {
            let left: Vec<_> =
                children().into_iter().filter(|it| !self.others.contains(it)).collect();
            if left.is_empty() {
                return;
            }
            for child in left {
                signal.map(|signal| process::kill_process(child, signal));
                process::waitpid(Some(child), WaitOptions::NOHANG).ok();
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Ends all that still run, as a crash would, and returns what they have printed.
    pub async fn end(mut self) -> String {
        self.signal(Signal::QUIT);
        timeout(GRACE, self.signal_until_gone(None)).await.ok();
        self.signal_until_gone(Some(Signal::KILL)).await;
        let output = timeout(GRACE, self.output).await.ok().and_then(Result::ok);
        String::from_utf8_lossy(&output.unwrap_or_default()).trim().to_owned()
    }
}
