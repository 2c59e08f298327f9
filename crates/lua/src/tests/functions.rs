//! What function libraries do otherwise than in Redis, and their limits.

use super::{LIMITS, MockHost, call, expect, run, show};
use crate::{Input, Library, MAX_SCRIPT_BYTES, Sandbox, Value};

fn load(sandbox: &mut Sandbox, body: &str) -> Result<Library, String> {
    let library = sandbox.compile_library(format!("#!lua name=l\n{body}").as_bytes());
    library.map_err(|error| show(&Value::Error(error)))
}

#[test]
fn a_call_starts_afresh_in_any_sandbox() {
    let body = "local count, seen = 0, {}
        redis.register_function('f', function()
            count = count + 1 seen[#seen + 1] = 1 return {count, #seen, math.random(1e9)}
        end)";
    let sandbox = &mut Sandbox::new(LIMITS);
    let library = load(sandbox, body).unwrap();
    let first = call(sandbox, &library);
    assert!(first.starts_with("[1 1 "));
    assert_eq!(call(sandbox, &library), first);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(call(&mut Sandbox::new(LIMITS), &library), first));
    });
}

#[test]
fn scripts_and_functions_leave_nothing_for_each_other() {
    let sandbox = &mut Sandbox::new(LIMITS);
    let library =
        load(sandbox, "redis.register_function('f', function() return KEYS end)").unwrap();
    for _ in 0..2 {
        let look = "return {KEYS[1], redis.replicate_commands(), type(redis.register_function)}";
        assert_eq!(run(sandbox, look), "[key 1 nil]");
        assert!(call(sandbox, &library).contains("nonexistent global variable 'KEYS'"));
        assert!(load(sandbox, "return math").is_err());
    }
}

#[test]
fn the_tables_of_the_body_cannot_be_changed_later() {
    let sandbox = &mut Sandbox::new(LIMITS);
    for change in ["r.log = 1", "rawset(r, 'log', 1)", "table.insert(r, 1)"] {
        let body = format!("local r = redis r.register_function('f', function() {change} end)");
        let library = load(sandbox, &body).unwrap();
        assert!(call(sandbox, &library).contains("readonly table"));
    }
}

#[test]
fn a_function_is_found_by_its_name_in_any_case() {
    let sandbox = &mut Sandbox::new(LIMITS);
    let body = "redis.register_function('ab', function() return 1 end)
        redis.register_function{
            function_name = 'AB', callback = function() return 2 end, flags = {'no-writes'}}";
    let library = load(sandbox, body).unwrap();
    assert!(library.code().starts_with(b"#!lua name=l\nredis."));
    assert!(library.functions()[0].may_write() && !library.functions()[1].may_write());
    let input = Input { keys: &[], arguments: &[], seed: 0 };
    let replies = ["ab", "AB", "Ab", "c"].map(|name| {
        let reply = sandbox.call(&library, name, input, &mut MockHost::default());
        show(&reply.unwrap_or_else(Value::Error))
    });
    assert_eq!(replies, ["1", "2", "1", "ERR Function not found"]);
}

#[test]
fn libraries_and_functions_keep_to_the_limits() {
    let sandbox = &mut Sandbox::new(LIMITS);
    let described = "local text = ('x'):rep(1e6) for i = 1, 100 do redis.register_function{
        function_name = i, callback = redis.log, description = text} end";
    for (body, reason) in [
        ("local i = 0 while true do i = i + 1 end", "timeout"),
        ("local s = 'x' while true do s = s .. s end", "more memory"),
        (described, "more memory"),
        (&" ".repeat(MAX_SCRIPT_BYTES), "64 KiB"),
    ] {
        assert!(load(sandbox, body).err().unwrap().contains(reason), "{body:.100}");
    }
    for (work, reason) in [("while true do end", "steps"), ("redis.pcall('halt')", "stopped")] {
        let body =
            format!("redis.register_function('f', function() pcall(function() {work} end) end)");
        let library = load(sandbox, &body).unwrap();
        assert!(call(sandbox, &library).contains(reason));
    }
    expect(sandbox, "return 'alive'", "alive");
}
