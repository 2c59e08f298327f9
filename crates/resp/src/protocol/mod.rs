//! RESP2 and RESP3: requests, replies, and Redis's syntax for numbers, patterns and events. No I/O.

pub(crate) mod event_classes;
mod glob;
mod inline;
mod number;
mod outbox;
mod parser;
mod reply;
mod request;

pub(crate) use self::{glob::*, number::*, outbox::*, parser::*, reply::*, request::*};
