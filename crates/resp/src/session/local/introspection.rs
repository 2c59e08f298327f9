//! COMMAND and the HELP subcommands, which all read the table.

use bytes::Bytes;

use crate::protocol::{Failure, Glob, Outcome, Reply, is};
use crate::session::dispatch::{Entry, Index};
use crate::spec::{ALL, ONE, Spec};

/// Bounds the reply, which is far larger than the request.
const MAX_NAMES: usize = 4096;

fn top_level(index: &Index) -> impl Iterator<Item = &Entry> {
    index.entries.iter().filter(|entry| !entry.command.spec.name.contains('|'))
}

/// The entries that the words after the subcommand name, or all if there are none.
fn named<'a>(index: &'a Index, args: &[Bytes]) -> Outcome<Vec<Option<&'a Entry>>> {
    match args.get(2..).unwrap_or_default() {
        [] => Ok(top_level(index).map(Some).collect()),
        names if names.len() > MAX_NAMES => Err(Failure::new("ERR too many command names")),
        names => Ok(names.iter().map(|name| index.find(name)).collect()),
    }
}

impl Entry {
    /// The ACL categories that follow from the flags and the group.
    fn categories(&self) -> impl Iterator<Item = &'static str> {
        let has = |flag| self.command.spec.has_flag(flag);
        let categories = [
            ("@keyspace", self.group == "generic"),
            ("@read", has("readonly")),
            ("@write", has("write")),
            ("@string", self.group == "string"),
            ("@hash", self.group == "hash"),
            ("@list", self.group == "list"),
            ("@set", self.group == "set"),
            ("@sortedset", self.group == "sorted-set"),
            ("@bitmap", self.group == "bitmap"),
            ("@hyperloglog", self.group == "hyperloglog"),
            ("@geo", self.group == "geo"),
            ("@stream", self.group == "stream"),
            ("@pubsub", self.group == "pubsub"),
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

    fn info(&self, index: &Index) -> Reply {
        let Spec { name, arity, flags, keys, .. } = self.command.spec;
        // Clients of a Redis cluster route by a shard channel as by a key.
        let keys = match name {
            "spublish" => ONE,
            "ssubscribe" | "sunsubscribe" => ALL,
            _ => keys,
        };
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
            match index.children(self).map(|child| child.info(index)).collect::<Vec<_>>() {
                none if none.is_empty() => Reply::Set(none),
                children => Reply::Array(children),
            },
        ])
    }

    fn docs(&self, index: &Index) -> (Reply, Reply) {
        let mut fields = vec![
            ("summary", Reply::bulk(self.command.spec.summary)),
            ("group", Reply::bulk(self.group)),
        ];
        let children: Vec<_> = index.children(self).map(|child| child.docs(index)).collect();
        if !children.is_empty() {
            fields.push(("subcommands", Reply::Map(children)));
        }
        (Reply::bulk(self.command.spec.name), Reply::fields(fields))
    }
}

pub fn count(index: &Index) -> Outcome {
    Ok(Reply::count(top_level(index).count()))
}

pub fn info(index: &Index, args: &[Bytes]) -> Outcome {
    let entries = named(index, args)?.into_iter();
    Ok(Reply::Array(entries.map(|entry| entry.map_or(Reply::Null, |it| it.info(index))).collect()))
}

pub fn docs(index: &Index, args: &[Bytes]) -> Outcome {
    Ok(Reply::Map(named(index, args)?.into_iter().flatten().map(|it| it.docs(index)).collect()))
}

pub fn list(index: &Index, args: &[Bytes]) -> Outcome {
    let mut listed: Vec<&Entry> = index.entries.iter().collect();
    match &args[2..] {
        [] => {}
        [option, filter, value] if is(option, "filterby") => {
            if is(filter, "pattern") {
                let glob = Glob::new(&value.to_ascii_lowercase());
                listed.retain(|entry| glob.matches(entry.command.spec.name.as_bytes()));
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
    Ok(Reply::Array(listed.iter().map(|entry| Reply::bulk(entry.command.spec.name)).collect()))
}

pub fn getkeys(index: &Index, args: &[Bytes]) -> Outcome {
    let request = &args[2..];
    let entry = index.resolve(request).or(Err(Failure::new("ERR Invalid command specified")))?;
    let spec = &entry.command.spec;
    if !spec.keys.exist() {
        return Err(Failure::new("ERR The command has no key arguments"));
    }
    if !spec.accepts(request.len()) {
        return Err(Failure::new("ERR Invalid number of arguments specified for command"));
    }
    let keys: Vec<_> = spec.keys.of(request).cloned().map(Reply::Bulk).collect();
    // Only a script may have no key.
    if keys.is_empty() && !spec.runs_script() {
        return Err(Failure::new("ERR Invalid arguments specified for command"));
    }
    Ok(Reply::Array(keys))
}

pub fn help(index: &Index, args: &[Bytes]) -> Outcome {
    let children = index.find(&args[0]).into_iter().flat_map(|entry| index.children(entry));
    let lines = children.map(|child| &child.command.spec).map(|spec| {
        Reply::bulk(format!("{}: {}", spec.name.replace('|', " ").to_uppercase(), spec.summary))
    });
    Ok(Reply::Array(lines.collect()))
}
