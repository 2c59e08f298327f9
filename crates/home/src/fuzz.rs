//! Damaged codes, as a person might type them.

use tacit_harness::fuzz_text;
use tacit_log::MasterKey;

use crate::{Fingerprint, RecoveryKey};

#[test]
fn fuzzed_codes_are_refused_or_mean_what_they_say() {
    let key = RecoveryKey(MasterKey::from_bytes([7; 32].into())).text();
    fuzz_text(&[&**key, "1207-9f3a-77c1-0b5e-d2aa"], 20_000, |text| {
        assert!(text.parse::<RecoveryKey>().ok().is_none_or(|read| read.text() == key));
        if let Ok(fingerprint) = text.parse::<Fingerprint>() {
            assert_eq!(fingerprint.to_string().parse(), Ok(fingerprint));
        }
    });
}
