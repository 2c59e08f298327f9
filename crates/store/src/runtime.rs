//! A runtime for a client whose callers block, and may themselves be inside another.

use std::sync::mpsc;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Error, Result};

pub struct ClientRuntime {
    handle: Handle,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

impl ClientRuntime {
    pub fn new() -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).thread_name("tacit-store").enable_all().build();
        let runtime = runtime
            .map_err(|error| Error::Failed(format!("cannot start the store's client: {error}")))?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// Runs code that spawns tasks.
    #[cfg(feature = "daemon")]
    pub fn within<T>(&self, code: impl FnOnce() -> T) -> T {
        let _inside = self.handle.enter();
        code()
    }

    /// Blocks until `work` is done.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (done, result) = mpsc::sync_channel(1);
        self.handle.spawn(async move { done.send(work.await).is_ok() });
        result.recv().unwrap_or_else(|_| {
            Err(Error::Refused("the store's client cannot use these settings".into()))
        })
    }
}

impl Drop for ClientRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
