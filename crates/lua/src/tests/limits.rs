//! Scripts that try to take too much.

use std::time::Duration;

use super::{LIMITS, MockHost, expect, run, run_with};
use crate::{Limits, MAX_DEPTH, MAX_SCRIPT_BYTES, Sandbox};

const STEPS: &str = "steps";
const MEMORY: &str = "more memory than the limit";

/// Ways to run the function `f`, most of which try to outlive its error.
const WRAPPERS: [&str; 8] = [
    "f()",
    "pcall(f) return 1",
    "while true do pcall(f) end",
    "xpcall(f, f) return 1",
    "xpcall(error, f) return 1",
    "while true do coroutine.resume(coroutine.create(f)) end",
    "pcall(coroutine.wrap(f)) return 1",
    "pcall(string.gsub, 'x', 'x', f) return 1",
];

#[track_caller]
fn expect_stop(body: &str, reason: &str) {
    let sandbox = &mut Sandbox::new(LIMITS);
    for wrapper in WRAPPERS {
        expect(sandbox, &format!("local function f() {body} end {wrapper}"), reason);
    }
    assert_eq!(run(sandbox, "return 1"), "1");
}

#[test]
fn endless_work_is_stopped() {
    for body in [
        "while true do end",
        "return f()",
        "while true do redis.pcall('fail') end",
        "local function g() coroutine.wrap(g)() end while true do pcall(g) end",
        "string.find(('a'):rep(40), ('a*'):rep(20) .. 'b')",
        "string.match(('a'):rep(1e5), '.-b')",
        "string.gsub(('('):rep(1e5), '%b()', '')",
        "for _ in ('a'):rep(1e4):gmatch('[' .. ('b'):rep(1e4) .. ']') do end",
        "string.gsub(('a'):rep(1e4), '', ('%0'):rep(1e4))",
        "table.insert({}, -2^31, 1)",
        "local t = {} for i = 1, 1e5 do t[i] = -i end table.sort(t)",
        "local t = {} for i = 1, 1e5 do t[i] = i end table.sort(t, rawequal)",
        "local t = {} for i = 1, 100 do t = {t, t} end cjson.encode(t)",
        "cjson.encode_sparse_array(false, 0) cjson.encode({[2^31] = 1})",
        "local t = {} for i = 1, 100 do t[i] = t end cmsgpack.pack(t)",
        r"cmsgpack.unpack('\221\255\255\255\255' .. ('\192'):rep(1e6))",
        "struct.pack(('x'):rep(1e6))",
        "while true do cjson.new() end",
    ] {
        expect_stop(body, STEPS);
    }
}

#[test]
fn a_hunger_for_memory_is_stopped() {
    for body in [
        "string.rep('x', 2^40)",
        "local s = 'x' while true do s = s .. s end",
        "local t = {} for i = 1, 1e9 do t[i] = {1, 2, 3, 4, 5, 6, 7, 8} end",
        "local s = ('x'):rep(1e6) string.gsub(('a'):rep(100), 'a', s)",
        "local s = ('x'):rep(1e6) table.concat({s, s, s, s, s, s, s, s, s})",
        "local s = ('x'):rep(1e6) redis.pcall(s, s, s, s, s, s, s, s, s)",
        "local s = ('x'):rep(1e6) cmsgpack.pack({s, s, s, s, s, s, s, s, s})",
        "local s = ('x'):rep(1e6) struct.pack('sssssssss', s, s, s, s, s, s, s, s, s)",
    ] {
        expect_stop(body, MEMORY);
    }
}

#[test]
fn the_clock_stops_what_the_steps_do_not() {
    let limits = Limits { steps: usize::MAX, time: Duration::from_millis(20), ..LIMITS };
    let source = "local s = ('x'):rep(1e6) while true do pcall(function() return s < s end) end";
    expect(&mut Sandbox::new(limits), source, "time limit of 20ms");
}

#[test]
fn making_the_arguments_counts_against_the_limits() {
    let sandbox = &mut Sandbox::new(Limits { steps: 1000, ..LIMITS });
    let script = sandbox.compile(b"return 1").unwrap();
    let input = crate::Input { keys: &[], arguments: &[vec![0; 20_000].into()], seed: 0 };
    let reply = sandbox.run(&script, input, &mut MockHost::default()).err().unwrap();
    assert!(reply.ends_with(b"limit of 1000 steps"));
}

#[test]
fn a_halt_cannot_be_caught() {
    for wrapper in WRAPPERS {
        let source = format!("local function f() redis.pcall('halt') end {wrapper}");
        let mut host = MockHost::default();
        assert!(run_with(&mut Sandbox::new(LIMITS), &mut host, &source, 0).contains("stopped"));
        assert_eq!(host.calls, 1, "{wrapper}");
    }
}

#[test]
fn a_script_gets_few_calls_after_a_guess() {
    let (sandbox, mut host) = (&mut Sandbox::new(LIMITS), MockHost::default());
    let reply = run_with(sandbox, &mut host, "repeat until redis.call('guess')", 0);
    assert!(reply.contains("stopped") && (1000..2000).contains(&host.calls), "{}", host.calls);
}

#[test]
fn deep_recursion_is_an_error() {
    let sandbox = &mut Sandbox::new(LIMITS);
    for source in [
        "local function f() return 1 + f() end f()",
        "local function f() assert(pcall(f)) end f()",
        "local function f() string.gsub('x', '(x)', f) end f()",
        "local function f() coroutine.wrap(f)() end f()",
        "local function f() table.sort({1, 2}, f) end f()",
        "tostring(setmetatable({}, {__tostring = tostring}))",
    ] {
        expect(sandbox, source, "stack overflow");
    }
    expect(sandbox, "string.find(('a'):rep(3e5), ('a?'):rep(3e5))", "pattern too complex");
    expect(sandbox, &format!("return {}", "(".repeat(1000)), "too many syntax levels");
}

#[test]
fn tables_nest_to_a_limit_in_replies_and_json() {
    let sandbox = &mut Sandbox::new(LIMITS);
    let nest = |depth, then| format!("local t = 1 for i = 1, {depth} do t = {{t}} end {then}");
    expect(sandbox, &nest(MAX_DEPTH, "return cjson.decode(cjson.encode(t))"), "[[1]]");
    expect(sandbox, &nest(MAX_DEPTH + 1, "return t"), "nests more than");
    expect(sandbox, &nest(MAX_DEPTH + 1, "cjson.encode(t)"), "excessive nesting");
    expect(sandbox, "cjson.decode(('['):rep(128) .. (']'):rep(128))", "recursion limit");
    expect(sandbox, r"return cmsgpack.unpack(('\145'):rep(127) .. '\1')", "[[1]]");
    expect(sandbox, r"cmsgpack.unpack(('\145'):rep(128) .. '\1')", "nests more than");
    expect(sandbox, r"cmsgpack.unpack(('\129'):rep(1e6))", "nests more than");
    expect(sandbox, "cjson.decode_max_depth(1) cjson.decode('[{}]')", "nested too deeply");
    expect(sandbox, "local t = {} t.map = {[t] = t} return t", "nests more than");
    expect(sandbox, "local t = {} for i = 1, 100 do t = {t, t} end return t", STEPS);
    expect(sandbox, "local s = ('x'):rep(2e6) return {s, s, s, s, s}", MEMORY);
}

#[test]
fn many_values_at_once_work_or_fail_cleanly() {
    let sandbox = &mut Sandbox::new(LIMITS);
    let with = |count, then: &str| {
        format!("local t = {{}} for i = 1, {count} do t[i] = 'v' .. i end {then}")
    };
    assert_eq!(run(sandbox, &with(7800, "return redis.call(unpack(t))")), "7800");
    expect(sandbox, &with(7999, "return redis.call(unpack(t))"), "too many");
    expect(sandbox, &with(5000, "pcall(pcall, function() error(t) end, unpack(t)) return 1"), "1");
    let packed = "return redis.call(cmsgpack.unpack(cmsgpack.pack(unpack(t))))";
    assert_eq!(run(sandbox, &with(7000, packed)), "7000");
    for many in [r"cmsgpack.unpack(('\161x'):rep(N))", "struct.unpack(('c'):rep(N), ('x'):rep(N))"]
    {
        for count in 7900..8002 {
            let reply =
                run(sandbox, &format!("return #{{{}}}", many.replace('N', &count.to_string())));
            assert!(reply.parse().is_ok_and(|len: i32| len >= count) || reply.contains("too many"));
        }
        let nested =
            format!("assert(pcall(function() {many} end, unpack(t)))").replace('N', "7000");
        expect(sandbox, &with(7000, &nested), "too many");
    }
    expect(sandbox, "return unpack({}, 0, 2^31 - 1)", "too many results");
    expect(sandbox, "return unpack({}, -2^40, 2^40)", "too many results");
    let iterators = "local t = {} for i = 1, 9000 do t[i] = ('x'):gmatch('x') end return t[1]()";
    assert_eq!(run(sandbox, iterators), "x");
    assert_eq!(run(sandbox, "return #string.rep('', 2^31)"), "0");
}

#[test]
fn running_out_of_memory_at_any_point_is_a_stop() {
    let source = "local t = {} for i = 1, 1e9 do
        t[i] = {cjson.decode(cjson.encode({i, {a = 'b' .. i}})), (('ab' .. i):gsub('%a', tostring)),
            cmsgpack.unpack(cmsgpack.pack({i, {a = 'c' .. i}})), cjson.new().encode(i),
            struct.unpack('s', struct.pack('s', 'd' .. i)),
            select(2, pcall(redis.call, 'fail', i)), coroutine.wrap(function() end),
            coroutine.resume(coroutine.create(function(...) error(...) end), i), ('x'):gmatch('x')}
    end";
    for memory in (100_000..140_000).step_by(101) {
        expect(&mut Sandbox::new(Limits { memory, ..LIMITS }), source, MEMORY);
    }
}

#[test]
fn a_long_script_is_refused() {
    let sandbox = &mut Sandbox::new(LIMITS);
    let longest = "return 1".to_owned() + &" ".repeat(MAX_SCRIPT_BYTES - 8);
    assert_eq!(run(sandbox, &longest), "1");
    expect(sandbox, &(longest + " "), "longer than the limit of 64 KiB");
}
