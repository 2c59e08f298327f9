//! How long a mount or a disk waits for its store.

use std::time::Duration;

use tacit_db::Db;

use crate::options::parse_duration;

#[derive(clap::Args)]
pub struct StoreWait {
    /// Give I/O errors once the store has been away for this long [default: wait until it is back].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    store_wait: Option<Duration>,
}

impl StoreWait {
    /// Has requests wait for the store until the server is `stopped`, so that it can always end.
    pub async fn until(&self, db: &Db, stopped: impl Future<Output = ()>) {
        db.set_store_wait(self.store_wait.unwrap_or(Duration::MAX));
        stopped.await;
        db.set_store_wait(Duration::ZERO);
    }
}
