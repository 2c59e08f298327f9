//! FUNCTION and FCALL. Libraries are in the store, and change in transactions like any data.

use std::sync::Arc;

use bytes::Bytes;
use tacit_db::{Error, gather};
use tacit_lua::{Function, Library};

use super::calls::Calls;
use super::{READ_ONLY, input, is_read_only};
use crate::commands::{Context, dumps};
use crate::protocol::{Failure, Glob, Outcome, Reply, is, parse_integer};

/// The libraries that can be used, by name, and why another cannot. Only one that this server has not
/// compiled yet is read.
fn usable(cx: &mut Context) -> Outcome<(Vec<Arc<Library>>, Option<Failure>)> {
    let stored = cx.txn.libraries();
    let (mut compiled, mut fault) = (cx.scripts.libraries.lock(), None);
    let new: Vec<_> =
        stored.iter().filter(|(_, version)| !compiled.contains_key(version)).collect();
    let codes = gather(new.iter().map(|(name, _)| match cx.txn.library(name) {
        Err(Error::Lost) => Ok(None),
        read => read,
    }))?;
    for ((name, version), code) in new.into_iter().zip(codes) {
        let lost = || {
            Failure::quoting(
                "ERR the library '",
                name,
                "' was lost. Load it with REPLACE, or delete it",
            )
        };
        match code.ok_or_else(lost).and_then(|code| compile(cx, &code)) {
            Ok(library) => drop(compiled.insert(*version, library)),
            Err(failure) => fault = Some(failure),
        }
    }
    // Some of the others are those of a transaction that has not committed yet.
    if compiled.len() > 2 * stored.len() + 16 {
        compiled.retain(|version, _| stored.iter().any(|(_, own)| own == version));
    }
    Ok((stored.iter().filter_map(|(_, version)| compiled.get(version).cloned()).collect(), fault))
}

/// Every library, by name.
fn libraries(cx: &mut Context) -> Outcome<Vec<Arc<Library>>> {
    let (libraries, fault) = usable(cx)?;
    fault.map_or(Ok(libraries), Err)
}

fn compile(cx: &Context, code: &[u8]) -> Outcome<Arc<Library>> {
    cx.scripts.sandbox.lock().compile_library(code).map(Arc::new).map_err(Failure::Command)
}

fn find<'l>(libraries: &'l [Arc<Library>], name: &[u8]) -> Option<(&'l Library, &'l Function)> {
    let mut all =
        libraries.iter().flat_map(|it| it.functions().iter().map(move |own| (&**it, own)));
    all.find(|(_, function)| is(name, &function.name))
}

/// FCALL and FCALL_RO.
pub fn fcall(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (libraries, fault) = usable(cx)?;
    let (library, function) = find(&libraries, &args[1])
        .ok_or(fault.unwrap_or(Failure::new("ERR Function not found")))?;
    parse_integer(&args[2]).ok_or(Failure::new("ERR Bad number of keys provided"))?;
    let input = input(cx, args)?;
    if is_read_only(cx) && function.may_write() {
        return Err(READ_ONLY);
    }
    let scripts = cx.scripts;
    let mut calls = Calls::new(cx, input.keys, function.may_write());
    let result = scripts.sandbox.lock().call(library, &function.name, input, &mut calls);
    calls.conclude(result)
}

/// Fails if a new library, or one of its functions, has the name of one that stays.
fn check_names(
    mut kept: Vec<Arc<Library>>,
    new: &[Arc<Library>],
    replaces: bool,
    quote: &str,
) -> Outcome<()> {
    kept.retain(|old| !(replaces && new.iter().any(|it| it.name() == old.name())));
    for library in new {
        let mut functions = library.functions().iter();
        let fault = if kept.iter().any(|old| old.name() == library.name()) {
            format!("ERR Library {quote}{}{quote} already exists", library.name())
        } else if let Some(taken) = functions.find(|it| find(&kept, it.name.as_bytes()).is_some()) {
            format!("ERR Function {} already exists", taken.name)
        } else {
            kept.push(library.clone());
            continue;
        };
        return Err(Failure::Command(fault.into()));
    }
    Ok(())
}

fn store(cx: &mut Context, library: &Library) -> Outcome<()> {
    Ok(cx.txn.set_library(library.name().as_bytes(), Some(library.code().clone()))?)
}

pub fn load(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (options, code) = (&args[2..args.len() - 1], &args[args.len() - 1]);
    if let Some(option) = options.iter().find(|option| !is(option, "replace")) {
        return Err(Failure::quoting("ERR Unknown option given: ", option, ""));
    }
    let library = compile(cx, code)?;
    check_names(usable(cx)?.0, std::slice::from_ref(&library), !options.is_empty(), "'")?;
    store(cx, &library)?;
    Ok(Reply::bulk(library.name().to_owned()))
}

pub fn delete(cx: &mut Context, args: &[Bytes]) -> Outcome {
    if !cx.txn.libraries().iter().any(|(name, _)| *name == args[2]) {
        return Err(Failure::new("ERR Library not found"));
    }
    cx.txn.set_library(&args[2], None)?;
    Ok(Reply::OK)
}

fn delete_all(cx: &mut Context) -> Outcome {
    cx.txn.libraries().iter().try_for_each(|(name, _)| cx.txn.set_library(name, None))?;
    Ok(Reply::OK)
}

pub fn flush(cx: &mut Context, args: &[Bytes]) -> Outcome {
    match &args[2..] {
        [mode] if !is(mode, "sync") && !is(mode, "async") => {
            Err(Failure::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"))
        }
        [] | [_] => delete_all(cx),
        _ => Err(Failure::subcommand(args)),
    }
}

pub fn dump(cx: &mut Context, _: &[Bytes]) -> Outcome {
    let codes: Vec<_> = libraries(cx)?.iter().map(|library| library.code().clone()).collect();
    Ok(Reply::Bulk(tacit_rdb::dump_libraries(&codes)))
}

pub fn restore(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (flushes, replaces) = match &args[3..] {
        [] => (false, false),
        [policy] if ["append", "flush", "replace"].iter().any(|name| is(policy, name)) => {
            (is(policy, "flush"), is(policy, "replace"))
        }
        [_] => {
            return Err(Failure::new(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
        _ => return Err(Failure::subcommand(args)),
    };
    let codes = tacit_rdb::restore_libraries(&args[2]).map_err(|error| dumps::refusal(&error))?;
    let new = codes.iter().map(|code| compile(cx, code)).collect::<Outcome<Vec<_>>>()?;
    check_names(if flushes { Vec::new() } else { usable(cx)?.0 }, &new, replaces, "")?;
    if flushes {
        delete_all(cx)?;
    }
    new.iter().try_for_each(|library| store(cx, library)).map(|()| Reply::OK)
}

pub fn list(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (mut with_code, mut glob, mut words) = (false, None, args[2..].iter());
    while let Some(word) = words.next() {
        if !with_code && is(word, "withcode") {
            with_code = true;
        } else if glob.is_none() && is(word, "libraryname") {
            let pattern =
                words.next().ok_or(Failure::new("ERR library name argument was not given"))?;
            glob = Some(Glob::new(&pattern.to_ascii_lowercase()));
        } else {
            return Err(Failure::quoting("ERR Unknown argument ", word, ""));
        }
    }
    let mut libraries = libraries(cx)?;
    libraries.retain(|it| {
        glob.as_ref().is_none_or(|glob| glob.matches(it.name().to_lowercase().as_bytes()))
    });
    let function = |function: &Function| {
        Reply::fields([
            ("name", Reply::bulk(function.name.clone())),
            ("description", function.description.clone().into()),
            ("flags", Reply::Set(function.flags.iter().map(|flag| Reply::Status(flag)).collect())),
        ])
    };
    let library = |library: &Arc<Library>| {
        let fields = [
            ("library_name", Reply::bulk(library.name().to_owned())),
            ("engine", Reply::bulk("LUA")),
            ("functions", Reply::Array(library.functions().iter().map(function).collect())),
        ];
        let code = with_code.then(|| ("library_code", Reply::Bulk(library.code().clone())));
        Reply::fields(fields.into_iter().chain(code))
    };
    Ok(Reply::Array(libraries.iter().map(library).collect()))
}

pub fn stats(cx: &mut Context, _: &[Bytes]) -> Outcome {
    let libraries = libraries(cx)?;
    let functions: usize = libraries.iter().map(|library| library.functions().len()).sum();
    let counts = [
        ("libraries_count", Reply::count(libraries.len())),
        ("functions_count", Reply::count(functions)),
    ];
    let engines = Reply::fields([("LUA", Reply::fields(counts))]);
    Ok(Reply::fields([("running_script", Reply::Null), ("engines", engines)]))
}
