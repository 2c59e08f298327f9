//! Where a call on files runs: straight on the database, or on the write-back buffer.

use std::sync::Arc;

use tacit_db::Db;
use tokio::sync::{RwLock, RwLockWriteGuard};

use crate::Result;
use crate::engine::{Engine, only};
use crate::step::{Done, Step};
use crate::writeback::Buffer;

pub struct Executor {
    pub engine: Arc<Engine>,
    pub writeback: Option<Arc<Buffer>>,
    /// Whether the tree is sound, which it is not in the middle of a revert. Each call holds it for reading.
    is_sound: RwLock<bool>,
}

/// While this lasts no call runs, and none is buffered.
pub struct Exclusive<'a> {
    pub is_sound: RwLockWriteGuard<'a, bool>,
}

fn check(is_sound: bool) -> Result<()> {
    let cause = "a revert to a snapshot is not finished. Run it again, or mount again";
    if is_sound { Ok(()) } else { Err(tacit_db::Error::Unavailable(cause.into()).into()) }
}

impl Executor {
    pub fn new(db: Db) -> Self {
        Self { engine: Arc::new(Engine::new(db)), writeback: None, is_sound: RwLock::new(true) }
    }

    /// Runs `count` transactions in order. Some of those after one that fails may be left out.
    pub async fn run_each<T: Send + 'static>(
        &self,
        count: usize,
        code: impl Fn(usize, &mut Step<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Vec<Result<Done<T>>> {
        let is_sound = self.is_sound.read().await;
        if let Err(error) = check(*is_sound) {
            self.engine.log_failure(Some(&error));
            return vec![Err(error)];
        }
        let Some(writeback) = &self.writeback else { return self.on_engine(count, code).await };
        let code = Arc::new(code);
        let mut results = writeback.run_each(count, code.clone()).await;
        drop(is_sound);
        // Near the end of the room, it must be the call itself that finds none.
        let first = results.len();
        if first < count && results.last().is_none_or(Result::is_ok) {
            let rest = move |number, step: &mut Step<'_>| code(first + number, step);
            results.extend(self.run_each_directly(count - first, rest).await);
        }
        results
    }

    pub async fn run<T: Send + 'static>(
        &self,
        code: impl Fn(&mut Step<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Done<T>> {
        only(self.run_each(1, move |_, step| code(step)).await)
    }

    /// The same past the write-back buffer, for work on more keys than that should hold.
    pub async fn run_directly<T: Send + 'static>(
        &self,
        code: impl Fn(&mut Step<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Done<T>> {
        match self.writeback {
            Some(_) => only(self.run_each_directly(1, move |_, step| code(step)).await),
            None => self.run(code).await,
        }
    }

    async fn run_each_directly<T: Send + 'static>(
        &self,
        count: usize,
        code: impl Fn(usize, &mut Step<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Vec<Result<Done<T>>> {
        match self.exclusive().await.and_then(|it| check(*it.is_sound).map(|()| it)) {
            Ok(_exclusive) => self.on_engine(count, code).await,
            Err(error) => vec![Err(error)],
        }
    }

    async fn on_engine<T: Send + 'static>(
        &self,
        count: usize,
        code: impl Fn(usize, &mut Step<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Vec<Result<Done<T>>> {
        let each = move |number, stored: &mut crate::stored::Stored<'_, '_>| {
            Step::run(stored, |step| code(number, step))
        };
        self.engine.run_each(count, each).await
    }

    /// Waits for the calls that are under way, makes them durable, and keeps others away.
    pub async fn exclusive(&self) -> Result<Exclusive<'_>> {
        let is_sound = self.is_sound.write().await;
        self.drain().await?;
        self.writeback.iter().for_each(|writeback| writeback.forget_what_is_stored());
        Ok(Exclusive { is_sound })
    }

    /// Lets calls run again, after a revert of which it was not known whether it had begun or ended.
    pub async fn note_sound(&self) {
        if !*self.is_sound.read().await {
            *self.is_sound.write().await = true;
        }
    }

    /// Makes every call that has returned durable.
    pub async fn drain(&self) -> Result<()> {
        match &self.writeback {
            Some(writeback) => writeback.settle(true).await,
            None => Ok(()),
        }
    }
}
