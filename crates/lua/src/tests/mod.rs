//! The sandbox against a small host. The end-to-end tests compare its replies with Redis's.

mod functions;
mod fuzz;
mod isolation;
mod limits;
mod patterns;
mod recorded;

use std::time::Duration;

use bytes::Bytes;

use crate::{Answer, Host, Input, Library, Limits, Sandbox, Value};

/// Small, and with no clock to speak of, so that a busy machine changes no result.
const LIMITS: Limits = Limits { steps: 2_000_000, time: Duration::from_secs(600), memory: 8 << 20 };

/// Does what each command's name says, and counts the calls.
#[derive(Default)]
struct MockHost {
    calls: usize,
}

impl Host for MockHost {
    fn call(&mut self, request: &[Bytes], _: bool) -> Answer {
        self.calls += 1;
        match &request[0][..] {
            b"halt" => Answer::Halt,
            b"guess" => Answer::Guess(Value::Null),
            b"fail" => Answer::Reply(Value::Error("WRONG it failed".into())),
            _ => Answer::Reply(Value::Integer(request.len() as i64)),
        }
    }

    fn permits(&mut self, request: &[Bytes]) -> Option<bool> {
        (request[0] == "get").then_some(true)
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Bulk(text) | Value::Error(text) => String::from_utf8_lossy(text).into_owned(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(" "))
        }
        _ => "other".to_owned(),
    }
}

/// A script's reply or error, as text.
fn run_with(sandbox: &mut Sandbox, host: &mut MockHost, source: &str, seed: u64) -> String {
    let input = Input { keys: &["key".into()], arguments: &[], seed };
    let result = sandbox.compile(source.as_bytes()).and_then(|it| sandbox.run(&it, input, host));
    show(&result.unwrap_or_else(Value::Error))
}

fn run(sandbox: &mut Sandbox, source: &str) -> String {
    run_with(sandbox, &mut MockHost::default(), source, 0)
}

/// The reply or error of the function `f` in a library, as text.
fn call(sandbox: &mut Sandbox, library: &Library) -> String {
    let input = Input { keys: &["key".into()], arguments: &["argument".into()], seed: 0 };
    show(&sandbox.call(library, "f", input, &mut MockHost::default()).unwrap_or_else(Value::Error))
}

#[track_caller]
fn expect(sandbox: &mut Sandbox, source: &str, part: &str) {
    let reply = run(sandbox, source);
    assert!(reply.contains(part), "{source:.300}\n gave {reply:.300}");
}

#[test]
fn random_numbers_follow_from_the_seed() {
    let sandbox = &mut Sandbox::new(LIMITS);
    let source = "return {math.random(1e9), math.random(-1e9, 1e9), math.random() * 1e9}";
    let mut draw = |source: &str, seed| run_with(sandbox, &mut MockHost::default(), source, seed);
    assert_eq!(draw(source, 1), draw(source, 1));
    assert_ne!(draw(source, 1), draw(source, 2));
    let seeded = format!("math.randomseed(7) {source}");
    assert_eq!(draw(&seeded, 1), draw(&seeded, 2));
}

#[test]
fn a_script_is_the_same_with_a_byte_order_mark_and_crlf() {
    let sandbox = &mut Sandbox::new(LIMITS);
    expect(sandbox, "\u{feff}#!lua flags=no-writes\r\n\r\nerror('x')\r\n", "user_script:3: x");
}

#[test]
fn an_error_of_any_type_is_a_reply() {
    let sandbox = &mut Sandbox::new(LIMITS);
    expect(sandbox, "error({})", "ERR the script raised a table");
    expect(sandbox, "error(true)", "ERR true script: ");
    expect(sandbox, "error(cjson.null)", "ERR ");
    expect(sandbox, "\nreturn redis.call('fail')", "WRONG it failed script: ");
    expect(sandbox, "\nreturn redis.call('fail')", "on @user_script:2.");
}
