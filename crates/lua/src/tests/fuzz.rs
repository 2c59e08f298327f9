//! Damaged JSON, patterns and first lines of scripts.

use bytes::Bytes;
use tacit_harness::fuzz;

use super::{LIMITS, MockHost, show};
use crate::script::split_shebang;
use crate::{Input, Sandbox};

/// Runs a script that must answer 1, with each damaged sample as its argument.
fn holds(source: &str, samples: &[&str]) {
    let mut sandbox = Sandbox::new(LIMITS);
    let script = sandbox.compile(source.as_bytes()).unwrap();
    fuzz(samples, 5000, |bytes| {
        let input = Input { keys: &[], arguments: &[Bytes::copy_from_slice(bytes)], seed: 0 };
        match sandbox.run(&script, input, &mut MockHost::default()) {
            Ok(value) => assert_eq!(show(&value), "1", "{}", bytes.escape_ascii()),
            Err(error) => assert!(error.escape_ascii().to_string().contains("limit"), "{error:?}"),
        }
    });
}

#[test]
fn fuzzed_json_is_refused_or_can_be_read_again() {
    let script = "local read, value = pcall(cjson.decode, ARGV[1])
        local written, text = pcall(cjson.encode, value)
        return (not (read and written) or type(cjson.decode(text)) == type(value)) and 1";
    holds(script, &[r#"{"a":[1,-2.5e3,true,null],"\u00e9\ud83d\ude00":{"b":"c\n"}}"#, "[[],{}]"]);
}

#[test]
fn a_fuzzed_pattern_is_refused_or_matches_inside_its_text() {
    let script = "local text = 'key:17 (a b) = 3.5'
        local ok, first, last = pcall(string.find, text, ARGV[1])
        return (not (ok and first) or first >= 1 and last <= #text) and 1";
    holds(script, &["^(%a+):(%d-)%s*%b()", "%f[%w][^%s=]+.?()$", "(.)%1*[a-z%]]"]);
}

#[test]
fn a_fuzzed_first_line_is_refused_or_leaves_the_rest() {
    fuzz(&["#!lua flags=no-writes,allow-oom\nreturn 1"], 50_000, |bytes| {
        assert!(split_shebang(bytes).ok().is_none_or(|(_, rest)| bytes.ends_with(rest)));
    });
}
