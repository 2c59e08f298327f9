//! What a script can reach, and what it leaves behind.

use super::{LIMITS, expect, run};
use crate::Sandbox;

#[test]
fn nothing_leads_out_of_the_sandbox() {
    let sandbox = &mut Sandbox::new(LIMITS);
    let names = "os io debug package require module dofile loadfile load loadstring print getfenv \
                 setfenv newproxy collectgarbage gcinfo";
    for name in names.split(' ') {
        expect(sandbox, &format!("return {name}"), &format!("global variable '{name}'"));
        assert_eq!(run(sandbox, &format!("return rawget(_G, '{name}')")), "nil");
    }
    assert_eq!(run(sandbox, "return {type(string.dump), type(('').dump)}"), "[nil nil]");
}

#[test]
fn bytecode_is_refused() {
    let mut sandbox = Sandbox::new(LIMITS);
    let bytecode = sandbox.compile(b"return 1").unwrap().bytecode;
    for prefix in ["", "\u{feff}", "#!lua\n"] {
        let error = sandbox.compile(&[prefix.as_bytes(), &bytecode].concat()).err().unwrap();
        assert!(error.starts_with(b"ERR Error compiling script"));
    }
}

#[test]
fn no_shared_table_can_be_changed() {
    let sandbox = &mut Sandbox::new(LIMITS);
    for table in "_G redis string table math bit cjson cmsgpack struct coroutine".split(' ') {
        for change in ["T.x = 1", "T.type = nil", "rawset(T, 'x', 1)", "table.insert(T, 1)"] {
            expect(sandbox, &change.replace('T', table), "modify a readonly table");
        }
        expect(sandbox, &format!("setmetatable({table}, nil)"), "protected metatable");
        assert_eq!(run(sandbox, &format!("return type(getmetatable({table}))")), "boolean");
    }
    expect(sandbox, "x = 1", "modify a readonly table");
    expect(sandbox, "coroutine.wrap(function() x = 1 end)()", "modify a readonly table");
    assert_eq!(run(sandbox, "return type(getmetatable(''))"), "boolean");
}

#[test]
fn a_run_starts_afresh() {
    let sandbox = &mut Sandbox::new(LIMITS);
    let look = "return {KEYS[1], #ARGV, false, math.random(1e9), cjson.encode(1/3)}";
    let first = run(sandbox, look);
    let meddle = "KEYS[1] = 'x' ARGV[1] = 'y' redis.setresp(3) math.randomseed(5)
        cjson.encode_number_precision(2) cjson.new().encode = nil return 1";
    assert_eq!(run(sandbox, meddle), "1");
    assert_eq!(run(sandbox, look), first);
}

#[test]
fn a_caught_error_is_a_plain_value() {
    let sandbox = &mut Sandbox::new(LIMITS);
    for catch in ["pcall(f)", "xpcall(f, tostring)", "coroutine.resume(coroutine.create(f))"] {
        let source = format!("local f = function() bit.bnot() end return (select(2, {catch}))");
        let message = "user_script:1: bad argument #1 to 'bnot' (number expected, got no value)";
        assert_eq!(run(sandbox, &source), message);
    }
}
