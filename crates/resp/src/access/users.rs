//! The users, and their rights.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::password::{Password, Verifier};
use crate::protocol::{Failure, Glob, Outcome};
use crate::spec::{ClusterOp, Spec};

/// The commands that name no key, and leave out those that `Caller::may_list` rejects.
const LISTINGS: [&str; 3] = ["keys", "scan", "range"];

pub(crate) struct User {
    pub name: String,
    pub password: Password,
    /// The keys that the user may touch. `None` is all of them.
    pub patterns: Option<Vec<Glob>>,
    pub read_only: bool,
}

impl User {
    pub fn may_touch(&self, key: &[u8]) -> bool {
        self.patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|glob| glob.matches(key)))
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
        Ok(())
    }

    fn may_run(&self, spec: &Spec) -> bool {
        let has_all_rights = !self.read_only && self.patterns.is_none();
        if spec.cluster_op == Some(ClusterOp::Grant) {
            return has_all_rights;
        }
        // All users share the scripts.
        if let Some(subcommand) = spec.name.strip_prefix("script|") {
            return has_all_rights || matches!(subcommand, "load" | "exists" | "help");
        }
        // Any other data command with no key works on all of them, as FLUSHALL and DBSIZE do.
        let is_confined = spec.keys.exist() || !spec.is_data || LISTINGS.contains(&spec.name);
        (is_confined || self.patterns.is_none()) && !(self.read_only && spec.has_flag("write"))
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
