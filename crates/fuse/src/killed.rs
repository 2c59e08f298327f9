//! Letting a program be killed while its request waits for the store.
//!
//! The kernel keeps a killed program until its request is answered. It tells of any signal alike, and of
//! none while a dying program closes its files, so a request that waits looks at its program itself.
//! Only a program that dies gets an early answer: one that lived on would repeat a call which may yet
//! take effect. The request is never cut off, since it would lose track of its transaction.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use fuser::Request;
use tacit_files::Errno;
use tokio::sync::watch;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Linux marks each thread with a pending SIGKILL for any signal that ends its process, and then with
/// the flag `PF_SIGNALED` while it exits.
const SIGKILL_BIT: u64 = 1 << 8;
const SIGNALED_FLAG: u64 = 0x400;

/// A request, and the thread that waits for it.
#[derive(Clone, Copy)]
pub struct Caller {
    id: u64,
    thread: u32,
    changes: bool,
}

impl Caller {
    pub fn of(request: &Request) -> Self {
        Self { id: request.request_id().0, thread: request.pid(), changes: false }
    }

    /// The same for a request that changes a name, an attribute or a file's bytes.
    pub fn changing(request: &Request) -> Self {
        Self { changes: true, ..Self::of(request) }
    }

    async fn is_killed(self) {
        let path = || format!("/proc/{}/stat", self.thread);
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if std::fs::read(path()).is_ok_and(|stat| is_dying(&stat) == Some(true)) {
                return;
            }
        }
    }
}

/// Reads fields 9 and 31 of a thread's `stat`. Its name, which is the second, may hold any bytes.
fn is_dying(stat: &[u8]) -> Option<bool> {
    let rest = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let field = |number: usize| rest.split_whitespace().nth(number - 3)?.parse::<u64>().ok();
    Some(field(9)? & SIGNALED_FLAG != 0 || field(31)? & SIGKILL_BIT != 0)
}

/// The requests whose programs were killed.
#[derive(Default)]
pub struct Killed {
    /// The mount's `/dev/fuse`.
    pub device: OnceLock<File>,
    /// Those that change something and are still under way. The kernel has given up their locks.
    changing: watch::Sender<BTreeSet<u64>>,
}

impl Killed {
    /// Runs a request, and answers it early if its program is killed. It starts only once the changes of
    /// programs that were killed before it are over, or those could undo it.
    pub async fn watch(&self, caller: Caller, request: impl Future<Output = ()>) {
        let mut request = pin!(async {
            if self.has_changes() {
                let is_next = |ids: &BTreeSet<u64>| ids.range(..caller.id).next().is_none();
                self.changing.subscribe().wait_for(is_next).await.ok();
            }
            request.await;
        });
        tokio::select! {
            biased;
            () = &mut request => return,
            () = caller.is_killed() => {}
        }
        self.changing.send_if_modified(|ids| caller.changes && ids.insert(caller.id));
        self.answer(caller);
        request.await;
        self.changing.send_if_modified(|ids| ids.remove(&caller.id));
    }

    /// Whether a change is under way that the kernel takes for failed.
    pub fn has_changes(&self) -> bool {
        !self.changing.borrow().is_empty()
    }

    /// Sends a bare header: its length, the error and the request. The kernel refuses the later answer.
    fn answer(&self, caller: Caller) {
        let error = -Errno::INTR.raw_os_error();
        let header = [&16u32.to_ne_bytes()[..], &error.to_ne_bytes(), &caller.id.to_ne_bytes()];
        self.device.get().map(|mut device| device.write_all(&header.concat()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fatal_signal_counts() {
        let stat = |flags: u64, pending: u64| {
            let (before, between) = ("S 1 1 1 0 -1", "0 ".repeat(21));
            is_dying(format!("7 (a) 9 (b) {before} {flags} {between}{pending} 0").as_bytes())
        };
        let (exiting, alarm) = (0x4, 1 << 13);
        assert_eq!([stat(exiting, 0), stat(0, alarm)], [Some(false); 2]);
        assert_eq!([stat(exiting | SIGNALED_FLAG, 0), stat(0, SIGKILL_BIT)], [Some(true); 2]);
        assert_eq!(is_dying(b"7 (cut"), None);
    }
}
