//! The users, and their rights.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::password::{Password, Verifier};
use crate::protocol::{Failure, Glob, Outcome};
use crate::spec::{ClusterOp, Spec};

/// The commands that name no key, and leave out those that `Caller::may_list` rejects.
const LISTINGS: [&str; 3] = ["keys", "scan", "range"];

/// The commands that show or change what all users share, and need every right.
pub(super) const FOR_OPERATORS: [&str; 15] = [
    "client|kill",
    "client|unblock",
    "config|resetstat",
    "config|set",
    "function|delete",
    "function|dump",
    "function|flush",
    "function|kill",
    "function|load",
    "function|restore",
    "monitor",
    "script|flush",
    "script|kill",
    "slowlog|get",
    "slowlog|reset",
];

/// The names that a user is confined to.
pub(crate) struct Patterns(Vec<(String, Glob)>);

impl Patterns {
    /// Gives `None` for all names.
    pub fn new(patterns: Option<&Vec<String>>) -> Option<Patterns> {
        let patterns = patterns.filter(|all| !all.iter().any(|pattern| pattern == "*"))?;
        Some(Patterns(patterns.iter().map(|it| (it.clone(), Glob::new(it.as_bytes()))).collect()))
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.0.iter().any(|(_, glob)| glob.matches(name))
    }
}

pub(crate) struct User {
    pub name: String,
    pub password: Password,
    /// The keys that the user may touch. `None` is all of them.
    pub patterns: Option<Patterns>,
    /// The same for channels.
    pub channels: Option<Patterns>,
    pub read_only: bool,
}

impl User {
    pub fn may_touch(&self, key: &[u8]) -> bool {
        self.patterns.as_ref().is_none_or(|patterns| patterns.matches(key))
    }

    pub fn check(&self, spec: &Spec, request: &[Bytes]) -> Outcome<()> {
        if !self.may_run(spec) {
            let name = spec.name;
            let text = format!("NOPERM this user has no permissions to run the '{name}' command");
            return Err(Failure::Command(text.into()));
        }
        if !spec.keys.of(request).all(|key| self.may_touch(key)) {
            return Err(Failure::new(
                "NOPERM this user has no permissions to access one of the keys used as arguments",
            ));
        }
        // As in Redis, a pattern must be one of the user's own, letter for letter.
        let allows = |own: &Patterns, name: &Bytes| match spec.name {
            "psubscribe" => own.0.iter().any(|(pattern, _)| pattern.as_bytes() == name),
            _ => own.matches(name),
        };
        if self
            .channels
            .as_ref()
            .is_some_and(|own| !spec.channels.of(request).all(|it| allows(own, it)))
        {
            return Err(Failure::new(
                "NOPERM this user has no permissions to access one of the channels used as arguments",
            ));
        }
        Ok(())
    }

    fn may_run(&self, spec: &Spec) -> bool {
        let has_all_rights = !self.read_only && self.patterns.is_none();
        if spec.cluster_op == Some(ClusterOp::Grant) {
            return has_all_rights;
        } else if FOR_OPERATORS.contains(&spec.name) {
            let shows_messages = matches!(spec.name, "monitor" | "slowlog|get");
            return has_all_rights && (self.channels.is_none() || !shows_messages);
        }
        // Any other data command with no key works on all of them, as FLUSHALL and DBSIZE do.
        let is_confined = spec.keys.exist()
            || spec.channels.exist()
            || !spec.is_data
            || ["script|", "function|"].iter().any(|parent| spec.name.starts_with(parent))
            || LISTINGS.contains(&spec.name);
        (is_confined || self.patterns.is_none()) && !(self.read_only && spec.changes_something())
    }
}

pub(crate) struct Users {
    by_name: HashMap<Bytes, Arc<User>>,
    pub verifier: Verifier,
}

impl Users {
    pub fn new(users: Vec<User>) -> Users {
        let verifier = Verifier::new(users.iter().map(|user| &user.password));
        let named = users.into_iter().map(|user| (user.name.clone().into(), Arc::new(user)));
        Users { by_name: named.collect(), verifier }
    }

    pub fn find(&self, name: &[u8]) -> Option<Arc<User>> {
        self.by_name.get(name).cloned()
    }
}
