//! Damaged JSON, MessagePack, records, patterns and first lines.

use bytes::Bytes;
use tacit_harness::fuzz;

use super::{LIMITS, MockHost, show};
use crate::function::{is_name, split_metadata};
use crate::script::split_shebang;
use crate::{Input, Sandbox};

/// Runs a script that must answer 1, with each damaged sample as its argument.
fn holds(source: &str, samples: &[impl AsRef<[u8]>]) {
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
fn fuzzed_messagepack_is_refused_or_can_be_read_again() {
    let script = "pcall(function() cmsgpack.unpack(ARGV[1]) end)
        local read, offset, value = pcall(cmsgpack.unpack_one, ARGV[1])
        return (not read or offset < #ARGV[1]
            and type(cmsgpack.unpack(cmsgpack.pack(value))) == type(value)) and 1";
    let samples: [&[u8]; 3] = [
        b"\x83\xa1a\x94\x01\xff\xc0\xc3\xcb\x3f\xf1\0\0\0\0\0\0\xd9\x02hi\x91\x80\xca\x3f\xc0\0\0",
        b"\xdc\0\x03\xcd\x01\0\xd2\x80\0\0\0\xcf\0\0\0\x01\0\0\0\0\xda\0\x01x",
        b"\xdf\0\0\0\x01\xdb\0\0\0\x01k\xdd\0\0\0\x01\xde\0\0",
    ];
    holds(script, &samples);
}

#[test]
fn a_fuzzed_record_is_refused_or_read_inside_its_data() {
    let script = "local format, data = ARGV[1]:match('^([^|]*)|?(.*)$')
        pcall(struct.size, format)
        pcall(struct.unpack, format, data, -2)
        local read, fields = pcall(function() return {struct.unpack(format, data)} end)
        if read then pcall(struct.pack, format, unpack(fields)) end
        return (not read or fields[#fields] <= #data + 1) and 1";
    let samples = [
        ">Bc0sxi3<H|\x02hiname\0-abcde",
        "!4bi3!dfI16c2 lT|0123456789012345678901234567890123456789012345678901234567890123456789",
    ];
    holds(script, &samples);
}

#[test]
fn a_fuzzed_first_line_of_a_library_is_refused_or_names_it() {
    fuzz(&["#!lua name=jobs_1\nreturn 1", "#!LUA 'name=a' name=\"b\"\r\n"], 50_000, |bytes| {
        let split = split_metadata(bytes).ok();
        assert!(split.is_none_or(|(name, rest)| is_name(name.as_bytes()) && bytes.ends_with(rest)));
    });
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
