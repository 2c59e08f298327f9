//! A [`Tree`] of files as a FUSE mount.
//!
//! The kernel checks permissions. Unless the store is shared, it also keeps the locks, and may cache
//! names, attributes and pages for long.

mod adapter;
mod convert;
mod generations;
mod handles;
mod killed;
mod listing;
mod locks;
mod options;
mod point;
mod split_pages;
mod state;
mod user;

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use fuser::Session;
use tacit_files::Tree;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use self::adapter::Adapter;
pub use self::options::{Options, Owner};
pub use self::point::{MountPoint, check_access};
use self::state::State;

/// A mounted file system.
pub struct Mount {
    point: MountPoint,
    device: u64,
    state: Arc<State>,
    unmounter: fuser::SessionUnmounter,
    ended: oneshot::Receiver<io::Result<()>>,
}

impl Mount {
    /// Mounts `fs`, whose requests run on `runtime`. It blocks until the kernel has answered.
    pub fn new(
        fs: Tree,
        point: MountPoint,
        options: &Options,
        runtime: Handle,
    ) -> io::Result<Self> {
        let state = State::new(fs, options, runtime);
        let mut session =
            Session::new(Adapter(Arc::clone(&state)), point.path(), &options.config())?;
        state.notifier.get_or_init(|| session.notifier());
        if cfg!(target_os = "linux") {
            let device = session.as_fd().try_clone_to_owned()?;
            state.killed.device.get_or_init(|| device.into());
        }
        let (unmounter, (end, ended)) = (session.unmount_callable(), oneshot::channel());
        std::thread::Builder::new().name("fuse".into()).spawn(move || end.send(session.run()))?;
        Ok(Self { device: point.device()?, point, state, unmounter, ended })
    }

    /// Takes the mount out of the directory, and returns its top folder. It is served for as long as a
    /// process has that or a file in it. The descriptor asks the file system nothing, even when it closes.
    #[cfg(target_os = "linux")]
    pub fn detach(self) -> io::Result<std::os::fd::OwnedFd> {
        use rustix::fs::{Mode, OFlags, open};
        let top = open(self.point.path(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        point::detach(self.point.path())?;
        Ok(top?)
    }

    /// Waits until somebody else has unmounted it. Once this has returned, only drop the mount.
    pub async fn ended(&mut self) -> io::Result<()> {
        (&mut self.ended).await.map_err(io::Error::other)?
    }

    /// Has the kernel hand over the pages that programs changed through `mmap`, and unmounts, even
    /// if files are open. It blocks.
    pub fn unmount(mut self) -> io::Result<()> {
        self.state.mappable().into_iter().for_each(|ino| self.state.write_back_pages(ino));
        // After a lazy unmount the path may lead to another file system, which must stay.
        match self.point.device() {
            Ok(device) if device != self.device => Ok(()),
            _ => self.unmounter.unmount(),
        }
    }
}
