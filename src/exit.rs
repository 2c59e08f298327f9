//! The exit statuses, which scripts may rely on.

use std::fmt::Display;

use tacit_log::Error as Log;
use tacit_store::Error as Store;

#[derive(Clone, Copy, Debug)]
pub enum Exit {
    Other = 1,
    Usage = 2,
    Key = 3,
    Damage = 4,
    Unreachable = 5,
    InUse = 6,
    Absent = 7,
    Format = 8,
    Loss = 9,
}

pub const HELP: &str = "\
Exit status: 0 success, 1 any other error, 2 bad arguments or config, 3 key or passphrase, 4 damage or \
rollback, 5 store unreachable, 6 store in use or taken over, 7 no store or backup, 8 newer format, 9 \
some data is lost.";

/// An error with its own status.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Failure(Exit, String);

impl Exit {
    pub fn because(self, cause: impl Display) -> Failure {
        Failure(self, format!("{cause:#}"))
    }

    pub fn of(error: &anyhow::Error) -> Self {
        let own = |cause: &(dyn std::error::Error + 'static)| match (
            cause.downcast_ref(),
            cause.downcast_ref(),
            cause.downcast_ref(),
        ) {
            (Some(Failure(exit, _)), ..) => Some(*exit),
            (_, Some(tacit_db::Error::Log(error)), _)
            | (.., Some(tacit_cluster::Error::Log(error))) => Some(Self::of_log(error)),
            (_, Some(tacit_db::Error::Settings(_)), _) => Some(Self::Usage),
            (.., Some(tacit_cluster::Error::Lost(_))) => Some(Self::Damage),
            _ => cause.downcast_ref().map(Self::of_log),
        };
        error.chain().find_map(own).unwrap_or(Self::Other)
    }

    fn of_log(error: &Log) -> Self {
        match error {
            Log::Key(_) | Log::NoKey(_) | Log::WrongKey(_) | Log::NewerKey(_) => Self::Key,
            Log::Damaged(_) | Log::BeyondRepair(_) | Log::RolledBack { .. } | Log::Forked(_) => {
                Self::Damage
            }
            Log::NotEmpty { .. } | Log::Vanished { .. } | Log::Replaced { .. } => Self::Damage,
            Log::Store(Store::Failed(_) | Store::Refused(_)) => Self::Unreachable,
            Log::Fenced | Log::Contended | Log::Locked => Self::InUse,
            Log::NoStore(_) | Log::NoBackup(_) | Log::Unfinished(_) => Self::Absent,
            Log::Format(_) => Self::Format,
            _ => Self::Other,
        }
    }
}

/// The error for arguments that cannot work, alone or together.
pub fn usage(cause: impl Display) -> Failure {
    Exit::Usage.because(cause)
}
