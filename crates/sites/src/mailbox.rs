//! Frames: sealed objects of one size, each bound to its tenure, link, direction and number.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use futures::FutureExt;
use parking_lot::Mutex;
use tacit_home::{Home, PinFile};
use tacit_log::{
    Error, Keys, Kind, Mark, PREFIX_BYTES, Pin, Pinner, Result, Salt, TAG_BYTES, encode,
};
use tacit_store::{Error as StoreError, Store, retry_async};
use tokio::time::timeout;

const FOLDER: &str = "mail";
pub const FRAME_BYTES: usize = 32 << 10;
/// What is left of those, after the seal and a [`Frame`]'s other fields.
pub const PAYLOAD_BYTES: usize = FRAME_BYTES - PREFIX_BYTES - TAG_BYTES - 87;
/// How long a request is tried.
const PATIENCE: Duration = Duration::from_secs(8);
/// How long a request for a link outlasts the next, so that no guest who is slow to ask reuses its name.
const LINK_REQUEST_STAYS: Duration = Duration::from_secs(5);
/// A writer that does not share takes none, and no more than this pile up.
const MOST_LINK_REQUESTS: usize = 128;

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct Frame {
    /// From a holder: the last record that anything in the frame can depend on.
    pub pin: Pin,
    pub header: Header,
    pub payload: Vec<u8>,
}

/// What a frame says of the link itself.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct Header {
    /// How many more were sent together with it.
    pub ahead: u8,
    pub role: Role,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Role {
    /// It is part of no burst.
    #[default]
    Plain,
    /// Its sender has closed the link.
    Last,
    /// The guest's half of a round.
    Request,
    /// The holder's half, with the frames that each side sends in the next round. 0 ends the burst.
    Answer { next: u8 },
}

/// The route of a link's frames in one direction.
#[derive(Clone, Copy, BorshSerialize)]
pub struct Route {
    pub fence: Mark,
    /// The guest draws the one, which names the frames, and the holder the other. So neither can be
    /// shown a frame from an earlier link.
    pub nonce: [u8; 16],
    pub token: [u8; 16],
    pub is_from_holder: bool,
}

fn fence_prefix(fence: Mark) -> String {
    format!("{FOLDER}/{:016x}-", fence.number)
}

fn request_name(fence: Mark, number: u64) -> String {
    match number {
        0 => format!("{}knock", fence_prefix(fence)),
        _ => format!("{}knock{number:x}", fence_prefix(fence)),
    }
}

impl Route {
    pub fn prefix(&self) -> String {
        format!("{}{}-", fence_prefix(self.fence), hex::encode(self.nonce))
    }

    pub fn name(&self, number: u64) -> String {
        format!("{}{}-{number:x}", self.prefix(), u8::from(self.is_from_holder))
    }
}

pub struct Mailbox {
    store: Arc<dyn Store>,
    keys: Arc<Keys>,
    home: Home,
    /// The file that keeps what holders have told this site, and the number of the record in it.
    holder_pin: Mutex<(PinFile, u64)>,
    /// As a holder: the number of its fence, and that of the next request for a link.
    awaited_request: Mutex<(u64, u64)>,
    is_patient: AtomicBool,
}

impl Mailbox {
    pub fn new((store, keys, home): (Arc<dyn Store>, Arc<Keys>, Home)) -> Result<Arc<Self>> {
        let file = home.holder_pin(keys.id());
        let number = file.load()?.map_or(0, |pin| pin.record.number);
        let (holder_pin, awaited_request) = (Mutex::new((file, number)), Mutex::default());
        let is_patient = AtomicBool::new(false);
        Ok(Arc::new(Self { store, keys, home, holder_pin, awaited_request, is_patient }))
    }

    pub fn be_patient(&self) {
        self.is_patient.store(true, Ordering::Relaxed);
    }

    /// Whether its site has no client that needs to know soon of a holder that is silent.
    pub fn is_patient(&self) -> bool {
        self.is_patient.load(Ordering::Relaxed)
    }

    /// Runs blocking work, and again for a while if the store fails.
    async fn retry<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(&Self) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (work, mut cause) = (Arc::new(work), "the store is not answering".to_owned());
        let attempt = || {
            let (mailbox, work) = (Arc::clone(self), Arc::clone(&work));
            let done = tokio::task::spawn_blocking(move || work(&mailbox));
            done.map(|done| {
                done.unwrap_or_else(|error| Err(StoreError::Failed(error.to_string()).into()))
            })
        };
        let tries = retry_async(attempt, |error| {
            let Error::Store(StoreError::Failed(why)) = error else { return false };
            cause.clone_from(why);
            true
        });
        let done = timeout(PATIENCE, tries).await;
        done.unwrap_or_else(|_| Err(StoreError::Failed(cause).into()))
    }

    pub async fn send(self: &Arc<Self>, route: Route, number: u64, frame: Frame) -> Result<()> {
        let (salt, context) = (Salt::fresh(&mut rand::rng()), encode(&(route, number)));
        let sealed = Bytes::from(self.keys.seal(Kind::Frame, salt, &context, |out| {
            out.extend(encode(&frame));
            assert!(out.len() <= FRAME_BYTES - TAG_BYTES, "a payload fits its frame");
            out.resize(FRAME_BYTES - TAG_BYTES, 0);
        }));
        self.retry(move |it| Ok(it.store.create_once(&route.name(number), sealed.clone())?)).await
    }

    /// Reads a frame, if it is there. What a holder's says of the log is remembered first.
    pub async fn receive(self: &Arc<Self>, route: Route, number: u64) -> Result<Option<Frame>> {
        self.retry(move |it| {
            let name = route.name(number);
            let Some(mut sealed) = it.store.find(&name)? else { return Ok(None) };
            let mut text =
                it.keys.open(Kind::Frame, &encode(&(route, number)), &mut sealed, &name)?;
            let frame = Frame::deserialize(&mut text).map_err(|_| Error::malformed(&name))?;
            let (file, holder_pin) = &mut *it.holder_pin.lock();
            if frame.pin.record.number > *holder_pin {
                file.save(&frame.pin)?;
                *holder_pin = frame.pin.record.number;
            }
            Ok(Some(frame))
        })
        .await
    }

    /// The last record that this machine has written.
    pub async fn pin(self: &Arc<Self>) -> Result<Pin> {
        self.retry(|it| Ok(it.home.pin(it.keys.id()).load()?.unwrap_or_default())).await
    }

    /// The numbers of the requests for a link that are in the store, in order.
    fn link_requests(&self, fence: Mark) -> Result<Vec<u64>> {
        let number = |name: &String| {
            let digits = name.rsplit_once("knock")?.1;
            let number = u64::from_str_radix(digits, 16).unwrap_or(0);
            (request_name(fence, number) == *name).then_some(number)
        };
        let mut numbers: Vec<_> = self.store.list(FOLDER)?.iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Asks the holder with this fence for a link, unless another guest takes that turn.
    ///
    /// Requests are numbered, since GCS and R2 allow one change a second to one name. They need no seal:
    /// only a guest with the key can use the link that it gets.
    pub async fn request_link(self: &Arc<Self>, fence: Mark, nonce: [u8; 16]) -> Result<bool> {
        let earlier = self.retry(move |it| it.link_requests(fence)).await?;
        if earlier.len() >= MOST_LINK_REQUESTS {
            return Ok(false);
        }
        let name = request_name(fence, earlier.last().map_or(0, |last| last.saturating_add(1)));
        self.retry(move |it| match it.store.create_once(&name, nonce.to_vec().into()) {
            Err(StoreError::Exists(_) | StoreError::NotFound(_)) => Ok(false),
            created => Ok(created.map(|()| true)?),
        })
        .await
    }

    /// The nonce of the next guest who is asking, if one is.
    pub async fn take_link_request(self: &Arc<Self>, fence: Mark) -> Result<Option<[u8; 16]>> {
        let (_, number) = (*self.awaited_request.lock()).max((fence.number, 0));
        let name = request_name(fence, number);
        let Some(nonce) = self.retry(move |it| Ok(it.store.find(&name)?)).await? else {
            return Ok(None);
        };
        *self.awaited_request.lock() = (fence.number, number + 1);
        if number > 0 {
            tokio::spawn(Arc::clone(self).delete_link_requests(fence, number));
        }
        Ok(nonce.try_into().ok())
    }

    /// Deletes those before `kept`, which stays to show guests the next number.
    async fn delete_link_requests(self: Arc<Self>, fence: Mark, kept: u64) {
        tokio::time::sleep(LINK_REQUEST_STAYS).await;
        let numbers = self.retry(move |it| it.link_requests(fence)).await.unwrap_or_default();
        let taken = numbers.into_iter().filter(|&number| number < kept);
        self.delete(taken.map(|number| request_name(fence, number)).collect()).await;
    }

    /// What is left behind does no harm, and goes with the next sweep.
    pub async fn delete(self: Arc<Self>, names: Vec<String>) {
        self.retry(move |it| Ok(it.store.delete(&names)?)).await.ok();
    }

    /// Deletes all frames to and from earlier holders, and all of this link if there is one.
    pub async fn sweep(self: Arc<Self>, fence: Mark, link: Option<Route>) {
        let mut names = self.retry(|it| Ok(it.store.list(FOLDER)?)).await.unwrap_or_default();
        let (tenure, link) = (fence_prefix(fence), link.as_ref().map(Route::prefix));
        // Any file whose name does not start with a fence is somebody else's.
        let is_own = |name: &str| name.find('-') == tenure.find('-');
        names.retain(|name| {
            *name < tenure && is_own(name)
                || link.as_ref().is_some_and(|link| name.starts_with(link))
        });
        self.delete(names).await;
    }
}
