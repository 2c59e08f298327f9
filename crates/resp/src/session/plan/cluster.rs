//! The requests that a cluster refuses, before any frame is sent.

use bytes::Bytes;
use tacit_cluster::{Gateway, check_client_name};

use crate::protocol::{Failure, Outcome, is};
use crate::session::dispatch::{Command, Handler};
use crate::spec::{ClusterOp, Spec};

const SERVED: &str = "It has GET, SET, DEL, EXISTS, MGET and MSET";

/// Refuses what a cluster cannot do. The request's arity has been checked.
pub(super) fn check(gateway: &Gateway, command: &Command, request: &[Bytes]) -> Outcome<()> {
    let Command { spec, handler, .. } = command;
    let refuse = |text: String| Err(Failure::Command(format!("ERR {text}").into()));
    let Some(op) = spec.cluster_op else {
        let needs_store = spec.has_flag("pubsub")
            || ["script", "function"].iter().any(|it| spec.name.starts_with(it));
        let is_local = matches!(handler, Handler::Local(_)) && !needs_store;
        if is_local || matches!(spec.name, "quit" | "reset" | "select") {
            return Ok(());
        }
        return refuse(format!("a cluster has no '{}' command. {SERVED}", spec.name));
    };
    let (size, most) = (gateway.value_size(), gateway.most_calls());
    match op {
        ClusterOp::Set if request.len() > 3 => {
            refuse("on a cluster SET takes no options, and keys do not expire".into())
        }
        ClusterOp::SetMany if request.len().is_multiple_of(2) => Err(Failure::arity(spec.name)),
        ClusterOp::Set | ClusterOp::SetMany
            if request[2..].iter().step_by(2).any(|value| value.len() > size) =>
        {
            refuse(format!("the value is longer than this cluster's limit of {size} bytes"))
        }
        ClusterOp::Grant if granted(request).is_none() => {
            refuse("a grant is READ, WRITE or READWRITE".into())
        }
        ClusterOp::Grant => {
            check_client_name(&request[2]).or_else(|error| refuse(error.to_string()))
        }
        _ if request.len() > most && spec.keys.of(request).count() > most => {
            refuse(format!("the command has more than this cluster's limit of {most} keys"))
        }
        _ => Ok(()),
    }
}

/// Whether GRANT or REVOKE leaves the client able to read, and to write.
pub(crate) fn granted(request: &[Bytes]) -> Option<(bool, bool)> {
    let Some(word) = request.get(3) else { return Some((false, false)) };
    let rights = [("read", (true, false)), ("write", (false, true)), ("readwrite", (true, true))];
    rights.into_iter().find(|(name, _)| is(word, name)).map(|(_, rights)| rights)
}

/// The commands behind a MULTI or BEGIN that a cluster refused.
///
/// A client that sent them without waiting meant all or none to take effect, so none does. One that
/// waited has seen the refusal, and its connection goes on as before.
#[derive(Clone, Copy, Default)]
pub(super) enum RefusedTransaction {
    #[default]
    No,
    /// No request has followed the refusal yet.
    Maybe,
    Yes,
}

impl RefusedTransaction {
    /// Refuses such a data command. `has_waited` if every earlier one has its reply.
    pub fn check(&mut self, spec: &Spec, has_waited: bool) -> Outcome<()> {
        *self = match (spec.name, *self) {
            ("exec" | "discard" | "commit" | "rollback" | "reset", _) => Self::No,
            (_, Self::Yes) => Self::Yes,
            (_, Self::Maybe) if !has_waited => Self::Yes,
            ("multi" | "begin", _) => Self::Maybe,
            _ => Self::No,
        };
        match self {
            Self::Yes if spec.cluster_op.is_some() => Err(Failure::new(
                "ERR not run, because it is in a transaction, and a cluster has none. Send a \
                 pipeline with no MULTI. DISCARD ends this one",
            )),
            _ => Ok(()),
        }
    }
}
