//! S3, GCS and Azure, through `object_store`.

mod errors;
pub(crate) mod providers;
mod upload;

use std::ffi::OsString;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{GetOptions, ObjectStore, PutMode};
use parking_lot::Mutex;

use self::errors::translate;
use crate::retry::{Kind, Link, Motion};
use crate::runtime::ClientRuntime;
use crate::{Billing, Error, Ranges, Result, Store, record_name, trimmed_names};

/// Range reads in flight at once.
const PARALLEL_RANGES: usize = 128;
/// Whole objects or records in flight at once.
const PARALLEL_OBJECTS: usize = 32;
const RESERVED_BYTES: u64 = 64 << 20;

/// A prefix in a cloud bucket. Each record of the log is one object.
///
/// It sends a request again after a passing error, and a second copy of one that is late.
pub struct CloudStore {
    objects: Arc<dyn ObjectStore>,
    link: Arc<Link>,
    /// The last batch of ranges that failed, and those of them that had arrived.
    unfinished: Mutex<Option<(Vec<Ranges>, Arrived)>>,
    runtime: ClientRuntime,
    watch: Arc<providers::RetentionWatch>,
}

/// For each range of a batch, its bytes if they have come.
type Arrived = Vec<Option<Vec<u8>>>;

impl CloudStore {
    /// Wraps any `object_store` back end that supports [`PutMode::Create`].
    pub fn new(objects: Arc<dyn ObjectStore>) -> Result<Self> {
        let (link, unfinished) = (Arc::new(Link::new()), Mutex::default());
        Ok(Self {
            objects,
            link,
            unfinished,
            runtime: ClientRuntime::new()?,
            watch: Arc::default(),
        })
    }

    /// Connects to an `s3`, `gs` or `az` bucket, configured by the provider's usual `variables`.
    pub fn connect(
        scheme: &str,
        bucket: &str,
        prefix: &str,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        Self::connect_billed(scheme, bucket, prefix, variables, &Billing::default())
    }

    /// The same, with every HTTP request added to `billing`.
    pub fn connect_billed(
        scheme: &str,
        bucket: &str,
        prefix: &str,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        billing: &Billing,
    ) -> Result<Self> {
        let bucket = providers::connect(scheme, bucket, variables, billing.tally(scheme))?;
        Ok(Self { watch: bucket.watch(), ..Self::new(Arc::new(PrefixStore::new(bucket, prefix)))? })
    }

    /// Runs a request on the store's own threads, so that callers need no runtime and may have one.
    fn run<T, F>(&self, request: impl FnOnce(Arc<dyn ObjectStore>, Arc<Link>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.runtime.run(request(Arc::clone(&self.objects), Arc::clone(&self.link)))
    }

    /// Fetches objects side by side, with `None` for each that is missing.
    fn fetch(&self, names: Vec<String>) -> Result<Vec<Option<Vec<u8>>>> {
        self.run(|objects, link| {
            let fetches = stream::iter(names).map(move |name| {
                let (objects, link) = (Arc::clone(&objects), Arc::clone(&link));
                async move {
                    match read(&*objects, &link, &name, None).await {
                        Err(Error::NotFound(_)) => Ok(None),
                        bytes => bytes.map(Some),
                    }
                }
            });
            fetches.buffered(PARALLEL_OBJECTS).try_collect()
        })
    }

    /// Fetches the ranges that have not arrived, until one fails. They leave in the batch's order.
    fn fetch_ranges(&self, batch: &[Ranges], mut parts: Arrived) -> Result<(Arrived, Result<()>)> {
        // One request for each range: `get_ranges` would fetch the bytes between them too.
        let wanted: Vec<_> = batch
            .iter()
            .flat_map(|r| r.offsets.iter().map(|&at| (Arc::clone(&r.name), at..at + r.len as u64)))
            .enumerate()
            .filter(|(index, _)| parts[*index].is_none())
            .collect();
        self.run(|objects, link| async move {
            let reads = stream::iter(wanted).map(move |(index, (name, range))| {
                let (objects, link) = (Arc::clone(&objects), Arc::clone(&link));
                async move { Ok((index, read(&*objects, &link, &name, Some(range)).await?)) }
            });
            let keep = |(index, part): (usize, Vec<u8>)| {
                parts[index] = Some(part);
                std::future::ready(Ok(()))
            };
            let result = reads.buffer_unordered(PARALLEL_RANGES).try_for_each(keep).await;
            Ok((parts, result))
        })
    }

    fn put(&self, kind: Kind, name: String, bytes: Bytes, mode: PutMode) -> Result<()> {
        self.run(|objects, link| async move {
            link.request(kind, |motion| put(&*objects, &name, &bytes, mode.clone(), motion)).await
        })
    }
}

/// Reads an object, or a range of it.
async fn read(
    objects: &dyn ObjectStore,
    link: &Link,
    name: &str,
    range: Option<Range<u64>>,
) -> Result<Vec<u8>> {
    link.request(Kind::Read, |motion| download(objects, name, range.clone(), motion)).await
}

/// Reads piece by piece, and sets little room aside for the length that the store claims.
async fn download(
    objects: &dyn ObjectStore,
    name: &str,
    range: Option<Range<u64>>,
    motion: Motion,
) -> Result<Vec<u8>> {
    let failed = |error| translate(name, &error);
    let most = range.as_ref().map_or(u64::MAX, |range| range.end - range.start);
    let options = GetOptions::new().with_range(range);
    let found = objects.get_opts(&Path::from(name), options).await.map_err(failed)?;
    let mut whole = Vec::with_capacity(found.meta.size.min(most).min(RESERVED_BYTES) as usize);
    let mut pieces = found.into_stream();
    while let Some(piece) = pieces.try_next().await.map_err(failed)? {
        if (whole.len() + piece.len()) as u64 > most || whole.try_reserve(piece.len()).is_err() {
            return Err(Error::Damaged(format!("{name} has no end")));
        }
        whole.extend_from_slice(&piece);
        motion.add(piece.len());
    }
    Ok(whole)
}

async fn put(
    objects: &dyn ObjectStore,
    name: &str,
    bytes: &Bytes,
    mode: PutMode,
    motion: Motion,
) -> Result<()> {
    let (path, body) = (Path::from(name), upload::body(bytes));
    let put = objects.put_opts(&path, body.clone(), mode.into());
    upload::watch(&body, &motion, put).await.map(drop).map_err(|error| translate(name, &error))
}

/// Deletes objects in order, and returns how many went before the first passing error. That is
/// reported only if none did, so a long list gets through a store that fails now and then.
async fn delete_some(objects: &dyn ObjectStore, paths: Vec<Path>, motion: Motion) -> Result<usize> {
    let (count, mut done) = (paths.len(), 0);
    let mut results = objects.delete_stream(stream::iter(paths).map(Ok).boxed());
    while let Some(result) = results.next().await {
        match result.map_err(|error| translate("an object", &error)) {
            Ok(_) | Err(Error::NotFound(_)) => done += 1,
            Err(Error::Failed(_)) if done > 0 => return Ok(done),
            Err(error) => return Err(error),
        }
        motion.add(1);
    }
    Ok(count)
}

async fn list(objects: &dyn ObjectStore, folder: &str, motion: Motion) -> Result<Vec<String>> {
    let mut listing = objects.list(Some(&Path::from(folder)));
    let (mut names, failed) = (Vec::new(), |error| translate(folder, &error));
    while let Some(object) = listing.try_next().await.map_err(failed)? {
        motion.add(object.location.as_ref().len());
        names.push(object.location.to_string());
    }
    names.sort_unstable();
    Ok(names)
}

impl Store for CloudStore {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        let name = name.to_owned();
        self.run(|objects, link| async move { read(&*objects, &link, &name, None).await })
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        let found = self.fetch(names.to_vec())?.into_iter().zip(names);
        found.map(|(bytes, name)| bytes.ok_or(Error::NotFound(name.clone()))).collect()
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        let kept = self.unfinished.lock().take_if(|(failed, _)| failed == batch);
        let none = || vec![None; batch.iter().map(|ranges| ranges.offsets.len()).sum()];
        let (parts, result) = self.fetch_ranges(batch, kept.map_or_else(none, |it| it.1))?;
        if let Err(error) = result {
            // After any other error the object may be repaired, so none of it is kept.
            if matches!(error, Error::Failed(_) | Error::Refused(_)) {
                *self.unfinished.lock() = Some((batch.to_vec(), parts));
            }
            return Err(error);
        }
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        let owners = batch.iter().flat_map(|r| std::iter::repeat_n(r, r.offsets.len()));
        match owners.zip(&parts).find(|(ranges, part)| part.len() != ranges.len) {
            Some((ranges, _)) => Err(ranges.cut_short()),
            None => Ok(parts.concat()),
        }
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.put(Kind::Create(bytes.len()), name.to_owned(), bytes, PutMode::Create)
    }

    fn put_back(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.put(Kind::Create(bytes.len()), name.to_owned(), bytes, PutMode::Overwrite)
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        let paths: Vec<_> = names.iter().map(|name| Path::from(name.as_str())).collect();
        self.run(|objects, link| async move {
            let mut done = 0;
            while done < paths.len() {
                let send = |motion| delete_some(&*objects, paths[done..].to_vec(), motion);
                done += link.request(Kind::Delete, send).await?;
            }
            Ok(())
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let folder = folder.to_owned();
        self.run(|objects, link| async move {
            link.request(Kind::Read, |motion| list(&*objects, &folder, motion)).await
        })
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        self.put(Kind::Append(record.len()), record_name(number), record, PutMode::Create)
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        let names = (from..).take(limit.min(PARALLEL_OBJECTS)).map(record_name).collect();
        let found = self.fetch(names)?;
        if found.first().is_some_and(Option::is_none) && found.iter().any(Option::is_some) {
            // Either a writer added several records meanwhile, or this one is lost.
            return Ok(vec![self.get(&record_name(from))?.into()]);
        }
        Ok(found.into_iter().map_while(|record| record.map(Bytes::from)).collect())
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        self.delete(&trimmed_names(numbers, keep))
    }

    fn moved(&self) -> u64 {
        self.link.moved.bytes()
    }

    fn refresh(&self) {
        self.unfinished.lock().take();
    }

    fn has_object_per_record(&self) -> bool {
        true
    }

    fn retention(&self) -> crate::Retention {
        self.watch.retention()
    }
}
