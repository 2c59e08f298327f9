//! The server of `tacit://`.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_net::{Endpoint, Peer, peer_of};
use tokio::net::TcpListener;
use tonic::{Request, Response, Status};

use super::AccessControl;
use super::wire::store_server::{self, StoreServer};
use super::wire::{self, Action, MAX_MESSAGE_BYTES, Record, Slots, StoreRequest, StoreResponse};
use crate::location::is_plain_path;
use crate::{DirectoryStore, Error, Ranges, Result, Store};

/// The sessions that are remembered. One that is forgotten only starts a new segment of the log.
const SESSIONS: usize = 256;

/// Serves the directory stores in one folder to the clients that it admits.
pub struct Daemon {
    endpoint: Endpoint,
    sessions: Arc<Sessions>,
}

struct Sessions {
    access: AccessControl,
    /// The one that was used last comes first.
    recent: Mutex<VecDeque<Session>>,
}

struct Session {
    id: u64,
    root: PathBuf,
    store: Arc<DirectoryStore>,
}

impl Daemon {
    /// A daemon for the folder that `access` guards.
    pub fn new(access: AccessControl) -> Result<Self> {
        let endpoint = access.endpoint()?;
        Ok(Self { endpoint, sessions: Arc::new(Sessions { access, recent: Mutex::default() }) })
    }

    /// Serves until the future is dropped. Every write that was answered is durable.
    pub async fn serve(self, listener: TcpListener) -> Result<()> {
        let (server, incoming) = (self.endpoint.server(), self.endpoint.accept(listener));
        let service = StoreServer::new(self).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let served = server.serve_with_incoming(service, incoming).await;
        served.map_err(|error| Error::Failed(format!("the daemon stopped: {error}")))
    }
}

#[tonic::async_trait]
impl store_server::Store for Daemon {
    async fn ask(&self, request: Request<StoreRequest>) -> tonic::Result<Response<StoreResponse>> {
        let (peer, sessions) = (peer_of(&request)?, Arc::clone(&self.sessions));
        let work =
            tokio::task::spawn_blocking(move || sessions.answer(&peer, request.into_inner()));
        let answer = work.await.map_err(|error| Status::internal(error.to_string()))?;
        answer.map(Response::new).map_err(wire::status)
    }
}

fn plain(name: &str) -> Result<&str> {
    let refusal = || Error::Refused("a name is not a plain relative path".to_owned());
    is_plain_path(name).then_some(name).ok_or_else(refusal)
}

impl Sessions {
    fn store(&self, id: u64, path: &str) -> Result<Arc<DirectoryStore>> {
        let (root, mut sessions) = (self.access.stores().join(plain(path)?), self.recent.lock());
        let known = sessions.iter().position(|it| it.id == id && it.root == root);
        let session = known.and_then(|at| sessions.remove(at)).unwrap_or_else(|| {
            // A session that has gone must not keep deleted files open.
            let other = sessions.iter().find(|it| it.root == root);
            let store = other.map_or_else(|| DirectoryStore::new(&root), |it| it.store.sibling());
            Session { id, root, store: store.into() }
        });
        let store = Arc::clone(&session.store);
        sessions.push_front(session);
        sessions.truncate(SESSIONS);
        Ok(store)
    }

    fn answer(
        &self,
        peer: &Peer,
        StoreRequest { session, path, action }: StoreRequest,
    ) -> Result<StoreResponse> {
        self.access.check(peer)?;
        let (store, mut answer) = (self.store(session, &path)?, StoreResponse::default());
        let unknown = || Error::Refused("it does not know this request. Upgrade it".to_owned());
        match action.ok_or_else(unknown)? {
            Action::Prepare(()) => store.prepare()?,
            Action::Get(name) => answer.parts.push(store.get(plain(&name)?)?.into()),
            Action::ReadRanges(batch) => {
                answer.parts.push(store.read_ranges(&ranges(batch.objects)?)?.into());
            }
            Action::Create(object) => store.create(plain(&object.name)?, object.bytes)?,
            Action::PutBack(object) => store.put_back(plain(&object.name)?, object.bytes)?,
            Action::Delete(wire::Names { names }) => {
                names.iter().try_for_each(|name| plain(name).map(drop))?;
                store.delete(&names)?;
            }
            Action::List(folder) => answer.names = store.list(plain(&folder)?)?,
            Action::Append(record) => append(&store, record)?,
            Action::Records(span) => {
                let limit = span.end.saturating_sub(span.start).try_into().unwrap_or(usize::MAX);
                answer.parts = store.records(span.start, limit)?;
            }
            Action::Trim(span) => store.trim(span.start..span.end, &span.keep)?,
            Action::Refresh(()) => store.refresh(),
            Action::Room(()) => answer.room = store.room()?,
        }
        Ok(answer)
    }
}

fn ranges(objects: Vec<Slots>) -> Result<Vec<Ranges>> {
    let mut room = MAX_MESSAGE_BYTES as u64;
    let convert = |Slots { name, len, offsets }| {
        let bytes = len.checked_mul(offsets.len().max(1) as u64);
        let too_large = || Error::Refused("a batch of ranges is over 2 GiB".to_owned());
        room = bytes.and_then(|bytes| room.checked_sub(bytes)).ok_or_else(too_large)?;
        Ok(Ranges { name: plain(&name)?.into(), len: len as usize, offsets })
    };
    objects.into_iter().map(convert).collect()
}

fn append(store: &DirectoryStore, Record { number, bytes, after }: Record) -> Result<()> {
    let stored = || store.records(number.saturating_sub(1), 1).map(|mut found| found.pop());
    let is_stale = |after: Bytes| stored().is_ok_and(|stored| stored != Some(after));
    if after.is_some_and(is_stale) {
        return Err(Error::Failed("another server is taking this store over".to_owned()));
    }
    store.append(number, bytes)
}
