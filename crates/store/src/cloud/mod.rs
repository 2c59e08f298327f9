//! S3, GCS and Azure, through `object_store`.

mod errors;
pub(crate) mod providers;

use std::ffi::OsString;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use self::errors::translate;
use crate::retry::{NO_ANSWER, cloud_request};
use crate::runtime::ClientRuntime;
use crate::{Error, Ranges, Result, Store, record_name, trimmed_names};

/// Range reads in flight at once.
const PARALLEL_RANGES: usize = 128;
/// Whole objects or records in flight at once.
const PARALLEL_OBJECTS: usize = 32;
/// How long any request may take, and the rate by which a large one may take longer.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_A_SECOND: usize = 32 << 10;
const RESERVED_BYTES: u64 = 64 << 20;

/// A prefix in a cloud bucket. Each record of the log is one object.
///
/// It sends a request again after a passing error.
pub struct CloudStore {
    objects: Arc<dyn ObjectStore>,
    runtime: ClientRuntime,
    watch: Arc<providers::RetentionWatch>,
}

impl CloudStore {
    /// Wraps any `object_store` back end that supports [`PutMode::Create`].
    pub fn new(objects: Arc<dyn ObjectStore>) -> Result<Self> {
        Ok(Self { objects, runtime: ClientRuntime::new()?, watch: Arc::default() })
    }

    /// Connects to an `s3`, `gs` or `az` bucket, configured by the provider's usual `variables`.
    pub fn connect(
        scheme: &str,
        bucket: &str,
        prefix: &str,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        let bucket = providers::connect(scheme, bucket, variables)?;
        Ok(Self { watch: bucket.watch(), ..Self::new(Arc::new(PrefixStore::new(bucket, prefix)))? })
    }

    /// Runs a request on the store's own threads, so that callers need no runtime and may have one.
    fn run<T, F>(&self, request: impl FnOnce(Arc<dyn ObjectStore>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.runtime.run(request(Arc::clone(&self.objects)))
    }

    /// Fetches objects side by side, with `None` for each that is missing.
    fn fetch(&self, names: Vec<String>) -> Result<Vec<Option<Vec<u8>>>> {
        self.run(|objects| {
            let fetches = stream::iter(names).map(move |name| {
                let objects = Arc::clone(&objects);
                async move {
                    match cloud_request(|| download(&*objects, &name)).await {
                        Err(Error::NotFound(_)) => Ok(None),
                        bytes => bytes.map(Some),
                    }
                }
            });
            fetches.buffered(PARALLEL_OBJECTS).try_collect()
        })
    }
}

/// Gives a request the time that `bytes` take on a slow link. One limit for all would either let a dead
/// connection linger, or cut a large bucket off at every try.
async fn within<T>(bytes: usize, request: impl Future<Output = T>) -> Result<T> {
    let limit = TIME_LIMIT + Duration::from_secs((bytes / SLOWEST_BYTES_A_SECOND) as u64);
    let late = |_| Error::Failed(format!("{NO_ANSWER} in {} s", limit.as_secs()));
    tokio::time::timeout(limit, request).await.map_err(late)
}

/// Reads an object piece by piece, and sets no room aside for the length that the store claims.
async fn download(objects: &dyn ObjectStore, name: &str) -> Result<Vec<u8>> {
    let failed = |error| translate(name, &error);
    let found = within(0, objects.get(&Path::from(name))).await?.map_err(failed)?;
    let mut whole = Vec::with_capacity(found.meta.size.min(RESERVED_BYTES) as usize);
    let mut pieces = found.into_stream();
    while let Some(piece) = within(0, pieces.try_next()).await?.map_err(failed)? {
        whole.try_reserve(piece.len()).map_err(|_| Error::Damaged(format!("{name} has no end")))?;
        whole.extend_from_slice(&piece);
    }
    Ok(whole)
}

/// Reads one range, while `in_flight` bytes share the link.
async fn read_range(
    objects: &dyn ObjectStore,
    name: &str,
    range: Range<u64>,
    in_flight: usize,
) -> Result<Bytes> {
    let read = within(in_flight, objects.get_range(&Path::from(name), range)).await?;
    read.map_err(|error| translate(name, &error))
}

async fn put(objects: &dyn ObjectStore, name: &str, bytes: Bytes) -> Result<()> {
    let (path, len, mode) = (Path::from(name), bytes.len(), PutMode::Create.into());
    let put = within(len, objects.put_opts(&path, bytes.into(), mode)).await?;
    put.map(drop).map_err(|error| translate(name, &error))
}

/// Deletes objects in order, and returns how many went before the first passing error. That is
/// reported only if none did, so a long list gets through a store that fails now and then.
async fn delete_some(objects: &dyn ObjectStore, paths: Vec<Path>) -> Result<usize> {
    let (count, mut done) = (paths.len(), 0);
    let mut results = objects.delete_stream(stream::iter(paths).map(Ok).boxed());
    while let Some(result) = within(0, results.next()).await? {
        match result.map_err(|error| translate("an object", &error)) {
            Ok(_) | Err(Error::NotFound(_)) => done += 1,
            Err(Error::Failed(_)) if done > 0 => return Ok(done),
            Err(error) => return Err(error),
        }
    }
    Ok(count)
}

async fn list(objects: &dyn ObjectStore, folder: &str) -> Result<Vec<String>> {
    let mut listing = objects.list(Some(&Path::from(folder)));
    let (mut names, failed) = (Vec::new(), |error| translate(folder, &error));
    while let Some(object) = within(0, listing.try_next()).await?.map_err(failed)? {
        names.push(object.location.to_string());
    }
    names.sort_unstable();
    Ok(names)
}

impl Store for CloudStore {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        let name = name.to_owned();
        self.run(|objects| async move { cloud_request(|| download(&*objects, &name)).await })
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        let found = self.fetch(names.to_vec())?.into_iter().zip(names);
        found.map(|(bytes, name)| bytes.ok_or(Error::NotFound(name.clone()))).collect()
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        // One request for each range: `get_ranges` would fetch the bytes between them too.
        let wanted: Vec<(Arc<str>, Range<u64>)> = batch
            .iter()
            .flat_map(|r| r.offsets.iter().map(|&at| (Arc::clone(&r.name), at..at + r.len as u64)))
            .collect();
        let longest = batch.iter().map(|ranges| ranges.len).max().unwrap_or(0);
        let bytes = longest * wanted.len().min(PARALLEL_RANGES);
        let parts: Vec<Bytes> = self.run(|objects| {
            let reads =
                stream::iter(wanted).map(move |(name, range)| {
                    let objects = Arc::clone(&objects);
                    async move {
                        cloud_request(|| read_range(&*objects, &name, range.clone(), bytes)).await
                    }
                });
            reads.buffered(PARALLEL_RANGES).try_collect()
        })?;
        let owners = batch.iter().flat_map(|r| std::iter::repeat_n(r, r.offsets.len()));
        match owners.zip(&parts).find(|(ranges, part)| part.len() != ranges.len) {
            Some((ranges, _)) => Err(ranges.cut_short()),
            None => Ok(parts.concat()),
        }
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        let name = name.to_owned();
        self.run(
            |objects| async move { cloud_request(|| put(&*objects, &name, bytes.clone())).await },
        )
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        let paths: Vec<_> = names.iter().map(|name| Path::from(name.as_str())).collect();
        self.run(|objects| async move {
            let mut done = 0;
            while done < paths.len() {
                done += cloud_request(|| delete_some(&*objects, paths[done..].to_vec())).await?;
            }
            Ok(())
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let folder = folder.to_owned();
        self.run(|objects| async move { cloud_request(|| list(&*objects, &folder)).await })
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        self.create(&record_name(number), record)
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

    fn has_object_per_record(&self) -> bool {
        true
    }

    fn retention(&self) -> crate::Retention {
        self.watch.retention()
    }
}
