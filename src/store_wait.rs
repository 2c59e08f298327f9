//! How long a mount or a disk waits for its store.

use std::time::Duration;

use crate::options::parse_duration;

#[derive(clap::Args)]
pub struct StoreWait {
    /// Give I/O errors once the store has been away for this long [default: wait until it is back].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    store_wait: Option<Duration>,
}

impl StoreWait {
    /// Has requests wait for the store until the server is `stopped`, so that it can always end.
    pub async fn until(&self, set_limit: impl Fn(Duration), stopped: impl Future<Output = ()>) {
        set_limit(self.store_wait.unwrap_or(Duration::MAX));
        stopped.await;
        set_limit(Duration::ZERO);
    }
}
