//! Key material that never goes to swap.

use std::sync::Once;

use zeroize::Zeroizing;

/// A page to itself, since the system locks and unlocks whole pages.
#[repr(align(4096))]
struct Page(Zeroizing<[u8; 32]>);

/// 32 bytes that are locked in memory, and wiped when they are dropped.
pub(crate) struct Secret {
    // It is unlocked before it is freed.
    _lock: Option<region::LockGuard>,
    page: Box<Page>,
}

impl Secret {
    /// `fill` writes it in place, so that no copy is left elsewhere.
    pub fn new(fill: impl FnOnce(&mut [u8; 32])) -> Self {
        static WARNED: Once = Once::new();
        let mut page = Box::new(Page(Zeroizing::new([0; 32])));
        let lock = region::lock(page.0.as_ptr(), page.0.len()).inspect_err(|error| {
            WARNED.call_once(|| {
                tracing::warn!("keys may be swapped out. Raise `ulimit -l` to lock them: {error}");
            });
        });
        fill(&mut page.0);
        Self { _lock: lock.ok(), page }
    }

    pub fn bytes(&self) -> &[u8; 32] {
        &self.page.0
    }
}
