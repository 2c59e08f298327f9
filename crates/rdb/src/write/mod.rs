//! Writing, in the plainest encodings that Redis 7.0 reads. It chooses its own as it loads them.

mod collection;
mod listpack;
mod output;
mod snapshot;
mod stream;

pub use collection::CollectionWriter;
#[cfg(test)]
pub use listpack::Listpack;
pub use output::Output;
pub use snapshot::Writer;
