//! Recording what the store sees.

use std::sync::Arc;

use tacit_audit::{Event, Ranges};
use tacit_store::{Observer, Request};

/// Where the events of a trace go, if there is one. Clones share it.
#[derive(Clone, Default)]
pub struct Recorder(Option<Arc<dyn Fn(Event) + Send + Sync>>);

impl Recorder {
    pub fn new(sink: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(sink)))
    }

    pub fn record(&self, event: impl FnOnce() -> Event) {
        if let Some(sink) = &self.0 {
            sink(event());
        }
    }
}

/// Whether nothing of it reaches the store.
fn is_void(request: &Request<'_>) -> bool {
    matches!(request, Request::Get([]) | Request::Delete([]))
}

impl Observer for Recorder {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        use tacit_audit::Request as Seen;

        if is_void(request) {
            return Ok(());
        }
        let seen = |ranges: &tacit_store::Ranges| Ranges {
            name: ranges.name.to_string(),
            len: ranges.len as u64,
            offsets: ranges.offsets.clone(),
        };
        self.record(|| {
            Event::Request(match request.clone() {
                Request::Get(names) => Seen::Get(names.to_vec()),
                Request::Ranges(batch) => Seen::Ranges(batch.iter().map(seen).collect()),
                Request::Create(name, bytes) => Seen::Create(name.into(), bytes as u64),
                Request::Delete(names) => Seen::Delete(names.to_vec()),
                Request::List(folder) => Seen::List(folder.into()),
                Request::Append(number, bytes) => Seen::Append(number, bytes as u64),
                Request::Records(from) => Seen::Records(from),
                Request::Trim(numbers) => Seen::Trim(numbers.end),
            })
        });
        Ok(())
    }

    fn after(&self, request: &Request<'_>, received: usize) -> tacit_store::Result<()> {
        if is_void(request) {
            return Ok(());
        }
        self.record(|| {
            if matches!(request, Request::Get(_)) { Event::Fetched } else { Event::Answer }
        });
        if matches!(request, Request::List("hold")) && received > 0 {
            self.record(|| Event::Held);
        }
        Ok(())
    }
}
