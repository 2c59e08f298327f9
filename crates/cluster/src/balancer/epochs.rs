//! The loop that runs a balancer's epochs.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tacit_batch::{Admission, Epoch, Intake, Router, most_frames, width};
use tacit_oblivious::Rows;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::inbox::{Inbox, LastEpoch};
use super::sessions::{Event, Waiting};
use super::shards::ShardClients;
use crate::wire::bytes_of;
use crate::{Config, Error, RETRY_PAUSE, Result, off_runtime};

/// An idle balancer greets its shards this often, to notice a dead one and to unlock a new one.
const IDLE: Duration = Duration::from_secs(1);

struct Balancer {
    clients: ShardClients,
    inbox: Inbox,
    width: usize,
    shards: usize,
}

pub async fn run(config: &Config, clients: ShardClients, queue: UnboundedReceiver<Event>) {
    let (width, shards) = (width(config.value_size), config.shards.len());
    let mut balancer =
        Balancer { clients, inbox: Inbox::new(queue, most_frames(width)), width, shards };
    let mut trouble = None;
    loop {
        let router = balancer.wait_for_shards(trouble).await;
        let Some(cause) = balancer.serve(Arc::new(router)).await else { return };
        tracing::warn!("{cause}");
        trouble = Some(cause);
    }
}

impl Balancer {
    /// Refuses all that comes until every shard has answered. At the start it holds it instead.
    async fn wait_for_shards(&mut self, mut trouble: Option<String>) -> Router {
        let mut pause = Duration::ZERO;
        loop {
            let clients = &mut self.clients;
            let mut greeting = pin!(async move {
                sleep(pause).await;
                clients.greet(&[]).await
            });
            let greeted = loop {
                tokio::select! {
                    greeted = &mut greeting => break greeted,
                    Some(event) = self.inbox.next(), if trouble.is_some() => event.refuse(trouble.as_deref().unwrap_or_default()),
                }
            };
            match greeted {
                Ok(router) => {
                    trouble.inspect(|_| tracing::info!("every shard is answering"));
                    return router;
                }
                Err(cause) if trouble.as_ref() == Some(&cause) => {}
                Err(cause) => {
                    tracing::warn!("{cause}");
                    trouble = Some(cause);
                }
            }
            pause = RETRY_PAUSE;
        }
    }

    /// Runs epochs until a shard fails, and returns why. `None` if the server has gone.
    async fn serve(&mut self, router: Arc<Router>) -> Option<String> {
        let mut last = LastEpoch::default();
        loop {
            let outcome = match timeout(IDLE, self.inbox.next()).await {
                Ok(None) => return None,
                Err(_) => self.clients.greet(&[]).await.map(drop),
                Ok(Some(Event::Join(session, seen))) => match self.clients.greet(&seen).await {
                    Ok(_) => {
                        session.welcome(self.clients.positions(), self.clients.shard_rows());
                        Ok(())
                    }
                    // The fault may lie in what this one gateway claims.
                    Err(cause) => {
                        Event::Join(session, seen).refuse(&cause);
                        self.clients.greet(&[]).await.map(drop)
                    }
                },
                Ok(Some(Event::Frames(first))) => {
                    let bundles = self.inbox.gather(first, last).await;
                    let (frames, start) =
                        (bundles.iter().map(|waiting| waiting.count).sum(), Instant::now());
                    let outcome = self.epoch(bundles, &router, last).await;
                    last = LastEpoch { frames, time: start.elapsed() };
                    outcome
                }
            };
            if let Err(cause) = outcome {
                return Some(cause);
            }
        }
    }

    /// Answers the bundles, with one message for each session.
    async fn epoch(
        &mut self,
        bundles: Vec<Waiting>,
        router: &Arc<Router>,
        last: LastEpoch,
    ) -> std::result::Result<(), String> {
        let outcome = self.replies(&bundles, Arc::clone(router), last).await;
        let (mut sessions, mut start) = (HashMap::new(), 0);
        for Waiting { session, count, permit, .. } in bundles {
            let (_, permits, ranges) =
                sessions.entry(session.id).or_insert((session, Vec::new(), Vec::new()));
            permits.push(permit);
            ranges.push(start..start + count);
            start += count;
        }
        let positions = self.clients.positions();
        for (session, permits, ranges) in sessions.into_values() {
            let own = |replies: &Rows| {
                let mut bytes = Vec::with_capacity(
                    ranges.iter().map(|own| size_of_val(replies.slice(own.clone()))).sum(),
                );
                ranges.into_iter().for_each(|own| replies.declassify(own, &mut bytes));
                (bytes.into(), positions.clone())
            };
            session.answer(permits, outcome.as_ref().map(own).map_err(Error::clone));
        }
        match outcome {
            Err(Error::Unknown(cause) | Error::Unavailable(cause)) => Err(cause),
            _ => Ok(()),
        }
    }

    async fn replies(
        &mut self,
        bundles: &[Waiting],
        router: Arc<Router>,
        last: LastEpoch,
    ) -> Result<Rows> {
        self.clients.recount(last.time).await.map_err(Error::Unavailable)?;
        let mut intake = Intake::new(self.width, bundles.iter().map(|waiting| waiting.count).sum());
        let frames: Vec<_> = bundles
            .iter()
            .map(|waiting| (waiting.session.client, waiting.frames.clone()))
            .collect();
        let (intake, lookups) = off_runtime(move || {
            for (client, frames) in frames {
                intake
                    .add(&router, client, &frames)
                    .expect("its session has checked a bundle's length");
            }
            let lookups = intake.lookups(&router);
            (intake, lookups)
        })
        .await;
        let grants = match lookups.is_empty() {
            true => lookups,
            false => self.round(lookups, Error::Unavailable).await?,
        };
        let room = self.clients.room();
        let (admission, frames) = off_runtime(move || {
            let mut frames = intake.authorize(&grants);
            (Admission::new(&mut frames, room), frames)
        })
        .await;
        let (mut replies, room) = (self.round(frames, Error::Unknown).await?, self.clients.room());
        Ok(off_runtime(move || {
            admission.finish(&mut replies, room);
            replies
        })
        .await)
    }

    /// Takes frames to the shards and back. `failed` says what a shard's failure means.
    async fn round(&mut self, frames: Rows, failed: fn(String) -> Error) -> Result<Rows> {
        let (width, shards) = (self.width, self.shards);
        let (epoch, mut rows, batches) = off_runtime(move || -> Result<_> {
            let (epoch, rows) = Epoch::new(frames, shards)?;
            let size = epoch.batch_size();
            let batches = (0..shards)
                .map(|shard| bytes_of(&rows, shard * size..(shard + 1) * size))
                .collect();
            Ok((epoch, rows, batches))
        })
        .await?;
        if rows.is_empty() {
            return Ok(Rows::zeroed(width, 0));
        }
        let responses = self.clients.apply(batches).await.map_err(failed)?;
        Ok(off_runtime(move || {
            rows.truncate(0);
            for responses in responses {
                rows.classify(&responses).expect("the link has checked their length");
            }
            epoch.finish(rows)
        })
        .await)
    }
}
