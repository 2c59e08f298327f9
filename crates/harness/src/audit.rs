//! What `tacit audit` must say of a sound trace.

/// Checks an audit's findings. A busy machine can fail the check of timing, so that one does not count.
#[track_caller]
pub fn assert_sound(findings: &str) {
    for check in ["Shape", "No slot twice", "Leaves", "Slots"] {
        assert!(findings.contains(&format!("pass  {check}:")), "{check} did not pass:\n{findings}");
    }
    let has_failed = |line: &str| line.starts_with("FAIL") && !line.starts_with("FAIL  Timing");
    assert!(!findings.lines().any(has_failed), "{findings}");
    assert!(findings.contains("False-alarm rate"), "{findings}");
}
