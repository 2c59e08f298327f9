//! Seeing how far an upload has come.
//!
//! `object_store` reports nothing until the answer. But the HTTP client takes a reference to each part
//! of a body shortly before it writes it, and drops that once it has. So every so often one byte of the
//! body is a part with an allocation of its own, and the last of those that is shared shows the place.

use bytes::Bytes;
use object_store::PutPayload;

use crate::retry::{LOOK_EVERY, Motion};

/// The distance between those bytes. The client holds a few times as much.
const STEP: usize = 64 << 10;

/// A body whose parts are, in turn, one such byte and the rest of a step.
pub fn body(bytes: &Bytes) -> PutPayload {
    if bytes.len() <= STEP {
        return bytes.clone().into();
    }
    let parts = |step: &[u8]| [Bytes::copy_from_slice(&step[..1]), bytes.slice_ref(&step[1..])];
    bytes.chunks(STEP).flat_map(parts).filter(|part| !part.is_empty()).collect()
}

/// Counts the bytes of a body that have left, until the request that sends it ends.
pub async fn watch<T>(body: &PutPayload, motion: &Motion, request: impl Future<Output = T>) -> T {
    let (mut request, mut passed) = (std::pin::pin!(request), 0);
    loop {
        if let Ok(answer) = tokio::time::timeout(LOOK_EVERY, &mut request).await {
            return answer;
        }
        let parts: &[Bytes] = body.as_ref();
        let place = parts.iter().step_by(2).rposition(|marker| !marker.is_unique()).unwrap_or(0);
        motion.add(place.saturating_sub(passed) * STEP);
        passed = passed.max(place);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_has_the_same_bytes_at_any_length() {
        for len in [0, 1, STEP, STEP + 1, STEP + 2, 3 * STEP] {
            let bytes: Bytes = (0..len).map(|at| (at % 251) as u8).collect();
            assert_eq!(Bytes::from(body(&bytes)), bytes);
        }
    }
}
