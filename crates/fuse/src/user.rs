//! Who has made a request, for the one check of groups that the kernel leaves to the file system.

use fuser::Request;
use tacit_files::{Changes, Result, Time, Tree};

const SETGID: u32 = 0o2000;

#[derive(Clone, Copy)]
pub struct User {
    uid: Option<u32>,
    gid: Option<u32>,
    thread: u32,
}

impl User {
    pub fn of(request: &Request) -> Self {
        Self { uid: request.uid(), gid: request.gid(), thread: request.pid() }
    }

    fn is_in(self, group: u32) -> bool {
        let status = std::fs::read(format!("/proc/{}/status", self.thread)).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let others = status.lines().find_map(|line| line.strip_prefix("Groups:")).unwrap_or("");
        self.gid == Some(group) || others.split_whitespace().any(|it| it.parse() == Ok(group))
    }

    /// As with `chmod`, a new access control list must not let a file run as a group that its owner is
    /// not in.
    pub async fn drop_foreign_setgid(self, fs: &Tree, ino: u64) -> Result<()> {
        let inode = fs.attributes(ino).await?;
        if inode.mode & SETGID == 0 || self.uid == Some(0) || self.is_in(inode.gid) {
            return Ok(());
        }
        let permissions = Some(inode.mode & !SETGID);
        let changes = Changes { permissions, at: Time::now(), ..Changes::default() };
        fs.change(ino, changes, None).await.map(drop)
    }
}
