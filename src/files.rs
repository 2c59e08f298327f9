//! The files of a store that a server has open, and the work on their snapshots.

use std::time::Duration;

use anyhow::Result;
use rustix::process::{getegid, geteuid};
use tacit_db::Db;
use tacit_files::{Errno, FileSystem, Snapshot, Tree, WriteBack};
use tacit_sites::Site;
use tokio::sync::OnceCell;

use crate::control::{Listener, Reply, Request};
use crate::schedule::Schedule;
use crate::terminal;

const STANDBY_LOOKS_EVERY: Duration = Duration::from_millis(100);

enum Source {
    Own(Db, WriteBack),
    Shared(Site),
}

/// The tree is opened when it is first needed, so a server for Redis clients alone makes none.
pub struct Files {
    source: Source,
    tree: OnceCell<Tree>,
}

impl Files {
    pub fn own(db: &Db, writeback: WriteBack) -> Self {
        Self { source: Source::Own(db.clone(), writeback), tree: OnceCell::new() }
    }

    pub fn shared(site: &Site) -> Self {
        Self { source: Source::Shared(site.clone()), tree: OnceCell::new() }
    }

    fn has_store(&self) -> bool {
        !matches!(&self.source, Source::Own(db, _) if db.stats().is_standby)
    }

    /// Waits for as long as this is a standby.
    pub async fn until_taken_over(&self) {
        while !self.has_store() {
            tokio::time::sleep(STANDBY_LOOKS_EVERY).await;
        }
    }

    pub async fn tree(&self) -> tacit_files::Result<&Tree> {
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        let open = async || match &self.source {
            Source::Own(db, writeback) => {
                FileSystem::open_with(db.clone(), (uid, gid), *writeback).await.map(Tree::from)
            }
            Source::Shared(site) => Tree::shared(site.clone(), uid, gid).await,
        };
        self.tree.get_or_try_init(open).await
    }

    /// The same for programs, which wait for the store.
    pub async fn tree_to_mount(&self) -> tacit_files::Result<&Tree> {
        if let Source::Shared(site) = &self.source {
            site.be_patient();
        }
        self.tree().await
    }

    pub async fn perform(&self, request: Request) -> Reply {
        let performed = async {
            // Opening the tree would make one, and discard an import that was interrupted.
            if let (Source::Own(db, _), None) = (&self.source, self.tree.get()) {
                let all = Snapshot::all_in(db.clone()).await?;
                match &request {
                    Request::List => return Ok(all),
                    Request::Delete(_) | Request::Revert(_) if all.is_empty() => {
                        return Err(Errno::NOENT.into());
                    }
                    _ => {}
                }
            }
            let tree = self.tree().await?;
            match request.clone() {
                Request::List => return tree.snapshots().await,
                Request::Create(name) => tree.create_snapshot(name).await?,
                Request::Delete(name) => tree.delete_snapshot(name).await?,
                Request::Revert(name) => tree.revert_to_snapshot(name).await?,
            }
            Ok(Vec::new())
        };
        let listed = performed.await.map_err(|error| explain(&error, &request))?;
        Ok(listed.into_iter().map(|Snapshot { name, time }| (name, time)).collect())
    }

    /// Answers `tacit snapshot` and keeps to the schedule, for as long as `work` lasts.
    pub async fn beside(
        &self,
        schedule: &Schedule,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let listener = match &self.source {
            Source::Own(db, _) => Listener::bind(&db.info().key_path, false),
            Source::Shared(site) => Listener::bind(&site.db().info().key_path, true),
        };
        let answer = async {
            match listener {
                Ok(it) => it.serve(|| self.has_store(), async |it| self.perform(it).await).await,
                Err(error) => terminal::warn(format_args!(
                    "`tacit snapshot` cannot reach this server: {error}"
                )),
            }
        };
        let others = async {
            tokio::join!(answer, schedule.keep(self));
            std::future::pending().await
        };
        tokio::select! {
            ended = work => ended,
            never = others => never,
        }
    }
}

fn explain(error: &tacit_files::Error, request: &Request) -> String {
    let (Request::Create(name) | Request::Delete(name) | Request::Revert(name)) = request else {
        return error.to_string();
    };
    match error.errno() {
        Errno::EXIST => format!("there is a snapshot named {name:?} already"),
        Errno::NOENT => format!("there is no snapshot named {name:?}. `tacit snapshot list` shows them"),
        Errno::BUSY => "nothing was reverted, because a program has a file open. Close it, on every machine \
                        that mounts the store, or stop `tacit postgres`. `fuser -vm DIR` shows which program uses a mount"
            .to_owned(),
        Errno::NOSPC => {
            "the store has no room for that. Run `tacit grow` or delete a snapshot, and run this again".to_owned()
        }
        _ if *error == tacit_files::Error::Lost => {
            format!("the snapshot {name:?} lost attributes when the store was damaged. Copy what it has left instead")
        }
        _ => error.to_string(),
    }
}
