//! A request, as the words that the client sent.

use bytes::Bytes;
use smallvec::SmallVec;

/// A command's name and then its arguments.
pub(crate) type Request = SmallVec<[Bytes; 3]>;

/// Whether `argument` is `word`, in any letter case.
pub(crate) fn is(argument: &[u8], word: &str) -> bool {
    argument.eq_ignore_ascii_case(word.as_bytes())
}

/// The memory that a request's arguments take.
pub(crate) fn footprint(request: &[Bytes]) -> usize {
    request.iter().map(|argument| size_of::<Bytes>() + argument.len()).sum()
}
