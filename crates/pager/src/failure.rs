//! Leaving work that has lost a page.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tacit_log::Error;

struct Failure(Error);

/// Unwinds without the panic hook, so nothing is printed.
pub(crate) fn raise(error: Error) -> ! {
    resume_unwind(Box::new(Failure(error)))
}

/// The pager's error, if that is what an unwinding carries.
pub fn failure_in(payload: &(dyn Any + Send)) -> Option<Error> {
    payload.downcast_ref::<Failure>().map(|failure| failure.0.clone())
}

/// Runs work on paged structures. If their pager fails, so does this, and they are of no more use.
pub fn guard<T, E: From<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| match failure_in(&*payload) {
        Some(error) => Err(error.into()),
        None => resume_unwind(payload),
    })
}
