//! A bucket as one lasting `ObjectStore`, whichever client serves it and however it likes its deletes.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::retention::RetentionWatch;
use super::session::{Client, Sessions};
use super::spacing::Spacing;
use crate::cloud::errors::{carry, delete_denial, is_refusal, rejects_request};

type Stream<T> = BoxStream<'static, Result<T>>;

/// What S3 deletes with one request.
const BULK_OBJECTS: usize = 1000;

#[derive(Clone)]
pub struct Bucket {
    name: Arc<str>,
    sessions: Arc<Sessions>,
    spacing: Option<Arc<Spacing>>,
    watch: Arc<RetentionWatch>,
}

impl Bucket {
    pub(super) fn new(name: String, sessions: Sessions, limits_changes: bool) -> Self {
        Self {
            name: name.as_str().into(),
            sessions: Arc::new(sessions),
            spacing: limits_changes.then(Arc::default),
            watch: Arc::new(RetentionWatch::new(name)),
        }
    }

    pub fn watch(&self) -> Arc<RetentionWatch> {
        Arc::clone(&self.watch)
    }

    /// Sends a request, and once more with new credentials if the store refuses the old.
    async fn send<T, F>(&self, request: impl Fn(Arc<Client>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let client = self.sessions.client().await.map_err(carry)?;
        let refusal = match request(Arc::clone(&client)).await {
            Err(error) if is_refusal(&error) => error,
            answer => return answer,
        };
        match self.sessions.replace(&client).await.map_err(carry)? {
            Some(client) => request(client).await,
            None => Err(refusal),
        }
    }

    fn note_recent(&self, path: &Path) {
        self.spacing.iter().for_each(|spacing| spacing.note(path));
    }

    /// Deletes up to [`BULK_OBJECTS`], and gives a result for each up to the first failure.
    async fn delete(self, paths: Vec<Path>) -> Result<Stream<Path>> {
        if let Some(spacing) = &self.spacing {
            spacing.wait(&paths).await;
        }
        let objects = Arc::clone(&self.sessions.client().await.map_err(carry)?.objects);
        let mut sample = self.watch.sample(&*objects, &paths).await;
        let results = self.send(|client| start_deleting(client, paths.clone())).await;
        let results = results.unwrap_or_else(|error| stream::iter([Err(error)]).boxed());
        let count = paths.len();
        let noted =
            results.zip(stream::iter(paths).enumerate()).then(move |(result, (at, path))| {
                let sample = sample.take_if(|_| at + 1 == count && result.is_ok());
                let (bucket, objects) = (self.clone(), Arc::clone(&objects));
                async move {
                    if let Some(sample) = sample {
                        bucket.watch.check(&*objects, sample).await;
                    }
                    bucket.note_delete(&path, result)
                }
            });
        Ok(noted.boxed())
    }

    fn note_delete(&self, path: &Path, result: Result<Path>) -> Result<Path> {
        if let Some(denial) = result.as_ref().err().and_then(delete_denial) {
            self.watch.note_denied(path);
            return Err(carry(denial));
        }
        if result.is_ok() {
            self.watch.note_deleted(path);
        }
        result
    }
}

/// Waits for a stream's first item, and fails if that does. `may_miss` excuses a missing object.
async fn started<T: Send + 'static>(mut items: Stream<T>, may_miss: bool) -> Result<Stream<T>> {
    match items.next().await {
        Some(Err(error)) if !(may_miss && matches!(error, Error::NotFound { .. })) => Err(error),
        Some(first) => Ok(stream::iter([first]).chain(items).boxed()),
        None => Ok(stream::empty().boxed()),
    }
}

/// Some services with S3's API reject the checksum header of a bulk delete, and some the whole request.
/// Each words that in its own way. So any rejection counts, if a plain delete then works.
async fn start_deleting(client: Arc<Client>, paths: Vec<Path>) -> Result<Stream<Path>> {
    let start = |objects: &Arc<dyn ObjectStore>, may_miss| {
        started(objects.delete_stream(stream::iter(paths.clone()).map(Ok).boxed()), may_miss)
    };
    let Some(single) = &client.single_deletes else { return start(&client.objects, true).await };
    if !client.refuses_bulk_deletes.load(Relaxed) {
        match start(&client.objects, false).await {
            Err(error) if rejects_request(&error) => {}
            results => return results,
        }
    }
    let single = (**single).clone().map_err(carry)?;
    let results = start(&single, true).await?;
    client.refuses_bulk_deletes.store(true, Relaxed);
    Ok(results)
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(&self, path: &Path, body: PutPayload, opts: PutOptions) -> Result<PutResult> {
        let put = self.send(|client| {
            let (body, opts) = (body.clone(), opts.clone());
            async move { client.objects.put_opts(path, body, opts).await }
        });
        let written = put.await?;
        self.watch.note_write(written.version.as_deref());
        self.note_recent(path);
        Ok(written)
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let get = self.send(|client| {
            let options = options.clone();
            async move { client.objects.get_opts(path, options).await }
        });
        let found = get.await?;
        if options.range.is_none() {
            self.note_recent(path);
        }
        Ok(found)
    }

    fn delete_stream(&self, paths: Stream<Path>) -> Stream<Path> {
        let bucket = self.clone();
        let chunks = paths.try_chunks(BULK_OBJECTS).map_err(|error| error.1);
        chunks.and_then(move |paths| bucket.clone().delete(paths)).try_flatten().boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> Stream<ObjectMeta> {
        let (bucket, prefix) = (self.clone(), prefix.cloned());
        let listing = async move {
            bucket.send(|client| started(client.objects.list(prefix.as_ref()), false)).await
        };
        listing.try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.send(|client| async move { client.objects.list_with_delimiter(prefix).await }).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.sessions.client().await.map_err(carry)?.objects.put_multipart_opts(path, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.sessions.client().await.map_err(carry)?.objects.copy_opts(from, to, options).await
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A client's own shows its keys.
impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
