//! Replies that were recorded from Redis 7.0.15. Each line of a file is a case, ` => `, and the
//! reply. In a case, `\N` is a line break.

use super::{LIMITS, call, run, show};
use crate::{Library, Sandbox, Value};

/// What leads each script.
const HEX: &str = "local function hex(s) \
                   return (s:gsub('.', function(c) return ('%02x'):format(c:byte()) end)) end ";

fn compare(cases: &str, mut answer: impl FnMut(&mut Sandbox, &str) -> String) {
    let sandbox = &mut Sandbox::new(LIMITS);
    let differences = cases.lines().filter_map(|line| {
        let (case, expected) = line.split_once(" => ").unwrap();
        let reply = answer(sandbox, &case.replace(r"\N", "\n"));
        (reply != expected).then(|| format!("{line}\n  but gave {reply}\n"))
    });
    let differences: String = differences.collect();
    assert!(differences.is_empty(), "{differences}");
}

fn list(library: &Library) -> String {
    let functions = library.functions().iter().map(|function| {
        let description = show(&function.description.clone().map_or(Value::Null, Value::Bulk));
        format!(" {} {description} [{}]", function.name, function.flags.join(" "))
    });
    library.name().to_owned() + &functions.collect::<String>()
}

/// Errors are recorded without the script's SHA-1 and what follows it.
#[test]
fn scripts() {
    compare(include_str!("recorded/scripts.txt"), |sandbox, case| {
        let reply = run(sandbox, &format!("{HEX}{case}"));
        reply.split(" script: ").next().unwrap().to_owned()
    });
}

#[test]
fn loading_libraries() {
    compare(include_str!("recorded/libraries.txt"), |sandbox, case| {
        let library = sandbox.compile_library(case.as_bytes());
        library.map_or_else(|error| show(&Value::Error(error)), |library| list(&library))
    });
}

#[test]
fn calling_functions() {
    compare(include_str!("recorded/functions.txt"), |sandbox, case| {
        let code = format!(
            "#!lua name=l\nlocal r = redis\n\
             r.register_function('f', function(k, a, ...) {case} end)"
        );
        let library = sandbox.compile_library(code.as_bytes()).unwrap();
        call(sandbox, &library)
    });
}
