//! Redis's data, from a dump or from a running server.

mod address;
mod download;
pub mod dump;

use anyhow::anyhow;
use tacit_rdb::Error;

pub use self::address::Address;
pub use self::download::Download;
use super::quoted;

/// Says why some data is refused, in which database and key if it is in one, and what to do.
fn refusal(error: &Error, place: Option<(u64, &[u8])>) -> anyhow::Error {
    let advice = match error {
        Error::AppendOnly => dump::FOR_APPEND_ONLY,
        Error::Damaged(_) | Error::Payload => "Save or copy it again",
        Error::Version(_) | Error::UnknownType(_) => "It reads those of Redis 6 to 8.8, and Valkey",
        Error::Database(_) => "Move its keys to one of those, with MOVE or SWAPDB",
        Error::ModuleData(_) => {
            "To take the keys alone, import from the running server, by its redis:// address"
        }
        Error::Io(_) => return anyhow!("cannot read the file: {error}"),
        _ => "Change or delete it in Redis, and import again",
    };
    let place =
        place.map(|(database, key)| format!("key {} in database {database}: ", quoted(key)));
    anyhow!("{}{error}. {advice}", place.unwrap_or_default())
}
