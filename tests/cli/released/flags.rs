//! Commands, arguments, flags, defaults and variables.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::assert_keeps;
use crate::*;

/// The text of a note such as `[default: 30s]`.
fn note<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("[{name}: "))?.1.split_once(']')?.0)
}

/// Each entry of a command's short help, on one line, with the heading that it is under.
fn entries(help: &str) -> Vec<(&str, String)> {
    let (mut heading, mut entries) = ("", Vec::<(&str, String)>::new());
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        match line.len() - line.trim_start().len() {
            0 => heading = line,
            _ if heading.starts_with("Usage:") => {}
            1..=6 => entries.push((heading, line.trim().to_owned())),
            _ => entries.last_mut().unwrap().1 += &format!("  {}", line.trim()),
        }
    }
    entries
}

/// The variable of a flag, if the command names it when its value is bad. No path is bad.
fn variable(tacit: &Tacit, words: &str, long: &str) -> Option<String> {
    let name = format!("TACIT_{}", long.replace('-', "_").to_uppercase());
    // The unknown flag keeps the command from running.
    let mut command = tacit.bare(&format!("{words} --no-such-flag"));
    let output = command.env(&name, OsStr::from_bytes(b"\xff")).output().unwrap();
    String::from_utf8_lossy(&output.stderr).contains(&name).then_some(name)
}

/// Describes a command such as `tacit key`, and all below it.
fn describe(tacit: &Tacit, command: &str, lines: &mut Vec<String>) {
    let words = command.strip_prefix("tacit ");
    let ask = words.map_or("-h".to_owned(), |words| format!("{words} -h"));
    let help = succeeds(&mut tacit.bare(&ask)).out;
    // A further argument or flag that must be given is a break too.
    let usage = help.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap();
    let needed = usage.split(' ').filter(|word| word.starts_with(['<', '-']));
    let needed: Vec<_> =
        needed.map(|word| if word.starts_with('<') { "VALUE" } else { word }).collect();
    lines.push(format!("{command}: needs [{}]", needed.join(" ")));

    let mut arguments = 0;
    for (heading, entry) in entries(&help) {
        let (form, text) = entry.split_once("  ").unwrap_or((&entry, ""));
        let name = match heading {
            "Commands:" if form == "help" => continue,
            "Commands:" => {
                describe(tacit, &format!("{command} {form}"), lines);
                continue;
            }
            "Arguments:" => {
                arguments += 1;
                let name = format!("argument {arguments}");
                lines.push(format!(
                    "{command}: {name} is {}",
                    form.trim_matches(['<', '>', '[', ']'])
                ));
                name
            }
            _ => {
                let (names, value) = form.split_at(form.find(['<', '[']).unwrap_or(form.len()));
                let takes = match value.chars().next() {
                    None => "no value",
                    Some('<') => "a value",
                    Some(_) => "a value or none",
                };
                let names: Vec<_> = names.trim().split(", ").collect();
                lines.extend(names.iter().map(|name| format!("{command}: {name} takes {takes}")));
                names[names.len() - 1].to_owned()
            }
        };
        let mut add = |fact: String| lines.push(format!("{command}: {name} {fact}"));
        if let Some(default) = note(text, "default") {
            add(format!("defaults to {default}"));
        }
        for value in note(text, "possible values").into_iter().flat_map(|all| all.split(", ")) {
            add(format!("may be {value}"));
        }
        let flag = words.zip(name.strip_prefix("--"));
        if let Some(variable) = flag.and_then(|(words, long)| variable(tacit, words, long)) {
            add(format!("is also {variable}"));
        }
    }
}

#[test]
fn every_command_and_flag_is_kept_with_its_default_and_its_variable() {
    let mut lines = Vec::new();
    describe(&machine(), "tacit", &mut lines);
    assert_keeps("flags", lines);
}

#[test]
fn variables_give_the_store_the_passphrase_and_other_paths() {
    let tacit = machine();
    let (passphrase, output) =
        (file(&tacit, "passphrase", "long enough"), tacit.folder().join("out"));
    let store = tacit.store().to_owned();
    let tacit = tacit.with_variables([("TACIT_STORE", store)]);
    succeeds(tacit.bare("init").args(SMALL).env("TACIT_PASSPHRASE_FILE", passphrase));
    assert!(trusted(&tacit, "key").exists(), "the key is not under TACIT_HOME");

    let export = |passphrase| {
        let mut export = tacit.bare("export");
        export.env("TACIT_PASSPHRASE_COMMAND", format!("echo {passphrase}"));
        export.env("TACIT_OUTPUT", &output);
        export
    };
    assert_eq!(fails(&mut export("another one"), "passphrase"), 3);
    succeeds(&mut export("long enough"));
    assert!(output.exists());
}
