//! Making a record durable, and then pinning it.

use std::sync::Arc;

use tacit_store::Store;

use crate::{Error, Mark, Pinner, Replay, Result, SealedRecord};

/// Proof that a record is in the log and pinned. Reads and replies need one.
///
/// Only [`Appender::append`] makes one, and the reads of the record's intent use it up.
///
/// ```
/// fn mark(durable: tacit_log::Durable) -> tacit_log::Mark { durable.mark() }
/// ```
/// ```compile_fail,E0423
/// fn forge(mark: tacit_log::Mark) -> tacit_log::Durable { tacit_log::Durable(mark) }
/// ```
/// ```compile_fail,E0599
/// fn copy(durable: tacit_log::Durable) -> tacit_log::Durable { durable.clone() }
/// ```
#[derive(Debug)]
#[must_use = "nothing that depends on the record may leave without this"]
pub struct Durable(Mark);

impl Durable {
    /// The record.
    pub fn mark(&self) -> Mark {
        self.0
    }
}

/// Adds records to a store's log.
#[derive(Clone)]
pub struct Appender {
    /// The store.
    pub store: Arc<dyn Store>,
    /// Where the pin goes.
    pub pinner: Arc<dyn Pinner>,
}

impl Appender {
    /// Appends and pins a record. After any error but [`Error::Fenced`], try the same record again.
    pub fn append(&self, record: &SealedRecord) -> Result<Durable> {
        let number = record.mark().number;
        let refused = match self.store.append(number, record.bytes.clone()) {
            Err(tacit_store::Error::Exists(_)) => true,
            appended => appended.map(|()| false)?,
        };
        if refused {
            // The record in the way may be this one, from a try whose answer was lost.
            match self.store.records(number, 1).map(|mut found| found.pop()) {
                Ok(Some(found)) if found == record.bytes => {}
                Ok(Some(_)) => return Err(Error::Fenced),
                _ if self.is_under_manifest(number)? => return Err(Error::Fenced),
                Ok(None) => {
                    let cause = format!("the store refused record {number}, but does not hold one");
                    return Err(tacit_store::Error::Failed(cause).into());
                }
                Err(error) => return Err(error.into()),
            }
        }
        // A slow new writer may find a number free only because its record was collected.
        if record.pin.fence == record.pin.record && self.is_under_manifest(number)? {
            return Err(Error::Fenced);
        }
        self.pinner.save(&record.pin)?;
        Ok(Durable(record.mark()))
    }

    fn is_under_manifest(&self, number: u64) -> Result<bool> {
        Ok(number <= Replay::manifest_number(&*self.store)?)
    }
}
