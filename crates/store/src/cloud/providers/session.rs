//! Keeping credentials good, by making a new client when the old one's may not be.
//!
//! That is before they expire, after a refusal, and after the machine has slept: `object_store` times
//! its tokens on a clock that stops meanwhile. A new client also leaves dead connections behind.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use object_store::ObjectStore;
use parking_lot::Mutex;

use crate::{Error, Result};

/// Credentials are renewed this long before they expire, or at half their life if that is later.
const RENEW_AHEAD: Duration = Duration::from_secs(300);
/// The two clocks may drift this far apart. `object_store` renews a token at least a minute ahead.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// The pause between loads that do not help doubles from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(15));
/// A program that gives credentials may wait for its user.
const LOAD_LIMIT: Duration = Duration::from_secs(60);

type Objects = Arc<dyn ObjectStore>;
type Lazy<T> = LazyLock<T, Box<dyn FnOnce() -> T + Send>>;

/// A provider's client, with one set of credentials.
pub struct Client {
    pub objects: Objects,
    /// One that deletes each object with a request of its own, where there is a choice.
    pub single_deletes: Option<Lazy<Result<Objects>>>,
    pub refuses_bulk_deletes: AtomicBool,
    expires: Option<SystemTime>,
}

impl Client {
    pub fn new(objects: impl ObjectStore) -> Self {
        Self {
            objects: Arc::new(objects),
            single_deletes: None,
            refuses_bulk_deletes: AtomicBool::new(false),
            expires: None,
        }
    }

    pub fn with_single_deletes(
        self,
        make: impl FnOnce() -> Result<Objects> + Send + 'static,
    ) -> Self {
        Self { single_deletes: Some(LazyLock::new(Box::new(make))), ..self }
    }

    pub fn expiring(self, expires: Option<SystemTime>) -> Self {
        Self { expires, ..self }
    }
}

/// What makes clients.
#[derive(Clone)]
pub enum Source {
    /// The client finds its own credentials.
    Builtin(Arc<dyn Fn() -> Result<Client> + Send + Sync>),
    /// They are loaded first.
    Loaded(Arc<dyn Fn() -> BoxFuture<'static, Result<Client>> + Send + Sync>),
}

/// A time by both clocks. Only the wall clock runs while the machine sleeps.
#[derive(Clone, Copy)]
struct Moment {
    steady: Instant,
    wall: SystemTime,
}

impl Moment {
    #[expect(clippy::disallowed_methods, reason = "credentials expire in real time")]
    fn now() -> Self {
        Self { steady: Instant::now(), wall: SystemTime::now() }
    }
}

struct Session {
    client: Arc<Client>,
    began: Moment,
    is_refused: bool,
}

impl Session {
    fn is_usable(&self, now: Moment) -> bool {
        let by_wall = now.wall.duration_since(self.began.wall).unwrap_or_default();
        let slept = by_wall.saturating_sub(now.steady.duration_since(self.began.steady));
        slept < LONGEST_SLEEP && self.client.expires.is_none_or(|at| now.wall < at)
    }

    fn is_due(&self, now: Moment) -> bool {
        let left = |from| self.client.expires.map(|at| at.duration_since(from).unwrap_or_default());
        let ends_soon = (left(self.began.wall).zip(left(now.wall)))
            .is_some_and(|(life, left)| left <= RENEW_AHEAD.min(life / 2));
        self.is_refused || ends_soon || !self.is_usable(now)
    }
}

type Load = Shared<BoxFuture<'static, Result<Arc<Client>>>>;

#[derive(Default)]
struct State {
    session: Option<Session>,
    /// The latest load, and when it ended, if it has.
    load: Option<Load>,
    loaded_at: Option<Instant>,
    pause: Duration,
}

/// The current client of a bucket.
pub struct Sessions {
    source: Source,
    state: Arc<Mutex<State>>,
    clock: Arc<dyn Fn() -> Moment + Send + Sync>,
}

impl Sessions {
    /// Reports bad settings at once, where that takes no credentials.
    pub fn new(source: Source) -> Result<Self> {
        let session = match &source {
            Source::Builtin(make) => {
                Some(Session { client: Arc::new(make()?), began: Moment::now(), is_refused: false })
            }
            Source::Loaded(_) => None,
        };
        let state = Arc::new(Mutex::new(State { session, ..State::default() }));
        Ok(Self { source, state, clock: Arc::new(Moment::now) })
    }

    /// The client to use now. It waits for a new one only if the old one is of no use.
    pub async fn client(&self) -> Result<Arc<Client>> {
        let load = {
            let (now, mut state) = ((self.clock)(), self.state.lock());
            let usable = state.session.as_ref().filter(|it| it.is_usable(now));
            match usable.map(|it| (Arc::clone(&it.client), it.is_due(now))) {
                Some((client, is_due)) => {
                    if is_due {
                        drop(self.load(&mut state, now));
                    }
                    return Ok(client);
                }
                None => self.load(&mut state, now),
            }
        };
        load.await
    }

    /// The store has refused this client. Returns another to try, if there is one by now.
    pub async fn replace(&self, refused: &Arc<Client>) -> Result<Option<Arc<Client>>> {
        let load = {
            let mut state = self.state.lock();
            match &mut state.session {
                Some(newer) if !Arc::ptr_eq(&newer.client, refused) => {
                    return Ok(Some(Arc::clone(&newer.client)));
                }
                session => session.iter_mut().for_each(|it| it.is_refused = true),
            }
            self.load(&mut state, (self.clock)())
        };
        Ok(Some(load.await?).filter(|client| !Arc::ptr_eq(client, refused)))
    }

    /// Starts a load, or returns the last if it is under way or has only just ended.
    ///
    /// It is a task of its own, so that it outlasts a request that gives up.
    fn load(&self, state: &mut State, now: Moment) -> Load {
        let since = state.loaded_at.map(|at| now.steady.duration_since(at));
        if let Some(last) = state.load.as_ref().filter(|_| since.is_none_or(|it| it < state.pause))
        {
            return last.clone();
        }
        state.pause = match since {
            Some(since) if since < 2 * PAUSES.1 => PAUSES.1.min(2 * state.pause),
            _ => PAUSES.0,
        };
        let make = tokio::spawn(make(self.source.clone()));
        let (shared, clock) = (Arc::clone(&self.state), Arc::clone(&self.clock));
        let task = tokio::spawn(async move {
            let made = make.await.unwrap_or_else(|_| Err(interrupted())).map(Arc::new);
            let (began, mut state) = (clock(), shared.lock());
            state.loaded_at = Some(began.steady);
            if let Ok(client) = made.clone() {
                state.session = Some(Session { client, began, is_refused: false });
            }
            made
        });
        let load = task.map(|made| made.unwrap_or_else(|_| Err(interrupted()))).boxed().shared();
        (state.load, state.loaded_at) = (Some(load.clone()), None);
        load
    }
}

async fn make(source: Source) -> Result<Client> {
    match source {
        // It reads the system's certificates.
        Source::Builtin(make) => {
            tokio::task::spawn_blocking(move || make()).await.map_err(|_| interrupted())?
        }
        Source::Loaded(load) => tokio::time::timeout(LOAD_LIMIT, load()).await.map_err(|_| {
            Error::Failed(format!("no credentials came in {} s", LOAD_LIMIT.as_secs()))
        })?,
    }
}

fn interrupted() -> Error {
    Error::Failed("the loading of credentials was interrupted".to_owned())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use object_store::memory::InMemory;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    struct World {
        sessions: Sessions,
        now: Arc<Mutex<Moment>>,
        loads: Arc<AtomicU32>,
        is_down: Arc<AtomicBool>,
    }

    impl World {
        fn new(life: Option<Duration>) -> Self {
            let now = Arc::new(Mutex::new(Moment::now()));
            let (loads, is_down) = <(Arc<AtomicU32>, Arc<AtomicBool>)>::default();
            let seen = (now.clone(), loads.clone(), is_down.clone());
            let source = Source::Loaded(Arc::new(move || {
                seen.1.fetch_add(1, Relaxed);
                let client = Client::new(InMemory::new());
                let made = match seen.2.load(Relaxed) {
                    true => Err(Error::Failed("down".into())),
                    false => Ok(client.expiring(life.map(|life| seen.0.lock().wall + life))),
                };
                std::future::ready(made).boxed()
            }));
            let clock = now.clone();
            let clock = Arc::new(move || *clock.lock());
            Self {
                sessions: Sessions { clock, ..Sessions::new(source).unwrap() },
                now,
                loads,
                is_down,
            }
        }

        /// Lets time pass, and asks for a client. Returns it once any load has ended.
        async fn after(&self, awake: Duration, asleep: Duration) -> Result<Arc<Client>> {
            let before = *self.now.lock();
            *self.now.lock() =
                Moment { steady: before.steady + awake, wall: before.wall + awake + asleep };
            let client = self.sessions.client().await;
            let load = self.sessions.state.lock().load.clone();
            load.unwrap().await.ok();
            client
        }
    }

    #[tokio::test]
    async fn no_request_uses_a_client_from_before_a_sleep() {
        let world = World::new(None);
        let first = world.after(Duration::ZERO, Duration::ZERO).await.unwrap();
        assert!(Arc::ptr_eq(&first, &world.after(24 * HOUR, Duration::ZERO).await.unwrap()));
        assert!(!Arc::ptr_eq(&first, &world.after(Duration::ZERO, HOUR).await.unwrap()));
        assert_eq!(world.loads.load(Relaxed), 2);
    }

    #[tokio::test]
    async fn credentials_are_renewed_ahead_and_used_to_their_end_if_that_fails() {
        let (world, minute) = (World::new(Some(HOUR)), HOUR / 60);
        let after = |minutes| world.after(minute * minutes, Duration::ZERO);
        let first = after(0).await.unwrap();
        assert!(Arc::ptr_eq(&first, &after(56).await.unwrap()));
        let second = after(0).await.unwrap();
        assert!(!Arc::ptr_eq(&first, &second));
        world.is_down.store(true, Relaxed);
        assert!(Arc::ptr_eq(&second, &after(59).await.unwrap()));
        assert_eq!(after(1).await.err(), Some(Error::Failed("down".into())));
        world.is_down.store(false, Relaxed);
        assert!(after(1).await.is_ok());
    }

    #[tokio::test]
    async fn refusals_without_end_cause_few_loads() {
        let world = World::new(None);
        for _ in 0..600 {
            let client = world.after(Duration::from_millis(100), Duration::ZERO).await.unwrap();
            world.sessions.replace(&client).await.unwrap();
        }
        assert_eq!(world.loads.load(Relaxed), 8);
    }
}
