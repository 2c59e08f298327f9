//! What scripts may rely on from the first release: flags, exit statuses and machine-read output.
//!
//! A test describes this build in lines, and a file in `tests/released` has the lines of the release.
//! More lines pass, and a missing one fails. `docs/internals/testing.md` says how a release adds
//! its own.

mod flags;
mod output;
mod statuses;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

/// Checks that `lines` has all of the list `name`, and leaves them in `target/tmp/released`.
#[track_caller]
pub fn assert_keeps(name: &str, lines: impl IntoIterator<Item = String>) {
    let (name, lines) = (format!("{name}.txt"), BTreeSet::from_iter(lines));
    let current = Path::new(env!("CARGO_TARGET_TMPDIR")).join("released");
    fs::create_dir_all(&current).unwrap();
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    fs::write(current.join(&name), text).unwrap();

    let list = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(&name);
    let released = fs::read_to_string(list).unwrap();
    assert!(!released.is_empty(), "{name} is empty");
    let missing: Vec<_> = released.lines().filter(|line| !lines.contains(*line)).collect();
    assert!(missing.is_empty(), "this build lacks these lines of {name}:\n{}", missing.join("\n"));
}

/// The path and the type of every value inside `value`.
pub fn fields(path: &str, value: &Value) -> Vec<(String, &'static str)> {
    let (kind, mut inner) = match value {
        Value::Null => ("null", Vec::new()),
        Value::Bool(_) => ("boolean", Vec::new()),
        Value::Number(number) if number.is_f64() => ("number", Vec::new()),
        Value::Number(_) => ("integer", Vec::new()),
        Value::String(_) => ("string", Vec::new()),
        Value::Array(items) => {
            let path = format!("{path}[]");
            ("array", items.iter().flat_map(|item| fields(&path, item)).collect())
        }
        Value::Object(object) => {
            let field = |(name, value)| fields(&format!("{path}.{name}"), value);
            ("object", object.iter().flat_map(field).collect())
        }
    };
    inner.push((path.to_owned(), kind));
    inner
}
