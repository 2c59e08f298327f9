//! COMMAND and the HELP subcommands, which all read the table.

use bytes::Bytes;

use super::{Entry, Spec, find, is, resolve, rows};
use crate::clients::Client;
use crate::glob::Glob;
use crate::reply::{Failure, Outcome, Reply};

/// Bounds the reply, which is far larger than the request.
const MAX_NAMES: usize = 4096;

fn entries() -> impl Iterator<Item = &'static Entry> {
    rows().filter_map(|(_, spec)| find(spec.name.as_bytes()))
}

fn top_level() -> impl Iterator<Item = &'static Entry> {
    entries().filter(|entry| !entry.spec.name.contains('|'))
}

/// The entries that the words after the subcommand name, or all if there are none.
fn named(args: &[Bytes]) -> Outcome<Vec<Option<&'static Entry>>> {
    match args.get(2..).unwrap_or_default() {
        [] => Ok(top_level().map(Some).collect()),
        names if names.len() > MAX_NAMES => Err(Failure::new("ERR too many command names")),
        names => Ok(names.iter().map(|name| find(name)).collect()),
    }
}

impl Entry {
    fn children(&self) -> impl Iterator<Item = &'static Entry> {
        self.subcommands.iter().filter_map(|spec| find(spec.name.as_bytes()))
    }

    /// The ACL categories that follow from the flags and the group.
    fn categories(&self) -> impl Iterator<Item = &'static str> {
        let has = |flag| self.spec.has_flag(flag);
        let categories = [
            ("@keyspace", self.group == "generic"),
            ("@read", has("readonly")),
            ("@write", has("write")),
            ("@string", self.group == "string"),
            ("@hash", self.group == "hash"),
            ("@list", self.group == "list"),
            ("@set", self.group == "set"),
            ("@sortedset", self.group == "sorted-set"),
            ("@scripting", self.group == "scripting"),
            ("@blocking", has("blocking")),
            ("@admin", has("admin")),
            ("@fast", has("fast")),
            ("@slow", !has("fast")),
            ("@connection", self.group == "connection"),
            ("@transaction", self.group == "transactions"),
        ];
        categories.into_iter().filter_map(|(name, applies)| applies.then_some(name))
    }

    fn info(&self) -> Reply {
        let Spec { name, arity, flags, keys, .. } = *self.spec;
        Reply::Array(vec![
            Reply::bulk(name),
            Reply::count(arity),
            Reply::Set(flags.split_whitespace().map(Reply::Status).collect()),
            Reply::count(keys.first),
            Reply::count(keys.last),
            Reply::count(keys.step),
            Reply::Set(self.categories().map(Reply::Status).collect()),
            // Tips and key specifications serve cluster clients.
            Reply::Set(Vec::new()),
            Reply::Set(Vec::new()),
            match self.children().map(Entry::info).collect::<Vec<_>>() {
                none if none.is_empty() => Reply::Set(none),
                children => Reply::Array(children),
            },
        ])
    }

    fn docs(&self) -> (Reply, Reply) {
        let mut fields =
            vec![("summary", Reply::bulk(self.spec.summary)), ("group", Reply::bulk(self.group))];
        if !self.subcommands.is_empty() {
            fields.push(("subcommands", Reply::Map(self.children().map(Entry::docs).collect())));
        }
        (Reply::bulk(self.spec.name), Reply::fields(fields))
    }
}

pub fn count(_: &mut Client, _: &[Bytes]) -> Outcome {
    Ok(Reply::count(top_level().count()))
}

pub fn info(_: &mut Client, args: &[Bytes]) -> Outcome {
    let entries = named(args)?.into_iter();
    Ok(Reply::Array(entries.map(|entry| entry.map_or(Reply::Null, Entry::info)).collect()))
}

pub fn docs(_: &mut Client, args: &[Bytes]) -> Outcome {
    Ok(Reply::Map(named(args)?.into_iter().flatten().map(Entry::docs).collect()))
}

pub fn list(_: &mut Client, args: &[Bytes]) -> Outcome {
    let mut listed: Vec<&Entry> = entries().collect();
    match &args[2..] {
        [] => {}
        [option, filter, value] if is(option, "filterby") => {
            if is(filter, "pattern") {
                let glob = Glob::new(&value.to_ascii_lowercase());
                listed.retain(|entry| glob.matches(entry.spec.name.as_bytes()));
            } else if is(filter, "aclcat") {
                listed.retain(|entry| entry.categories().any(|name| is(value, &name[1..])));
            } else if is(filter, "module") {
                listed.clear();
            } else {
                return Err(Failure::SYNTAX);
            }
        }
        _ => return Err(Failure::SYNTAX),
    }
    Ok(Reply::Array(listed.iter().map(|entry| Reply::bulk(entry.spec.name)).collect()))
}

pub fn getkeys(_: &mut Client, args: &[Bytes]) -> Outcome {
    let request = &args[2..];
    let spec = resolve(request).map_err(|_| Failure::new("ERR Invalid command specified"))?;
    if !spec.keys.exist() {
        return Err(Failure::new("ERR The command has no key arguments"));
    }
    if !spec.accepts(request.len()) {
        return Err(Failure::new("ERR Invalid number of arguments specified for command"));
    }
    let keys: Vec<_> = spec.keys.of(request).cloned().map(Reply::Bulk).collect();
    // Only a script may have no key.
    if keys.is_empty() && !spec.name.starts_with("eval") {
        return Err(Failure::new("ERR Invalid arguments specified for command"));
    }
    Ok(Reply::Array(keys))
}

pub fn help(_: &mut Client, args: &[Bytes]) -> Outcome {
    let lines = find(&args[0]).into_iter().flat_map(|entry| &entry.subcommands).map(|spec| {
        Reply::bulk(format!("{}: {}", spec.name.replace('|', " ").to_uppercase(), spec.summary))
    });
    Ok(Reply::Array(lines.collect()))
}
